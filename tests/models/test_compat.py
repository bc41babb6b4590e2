"""What ``models.compat`` assumes of statsmodels, checked on stock fits.

A failure here means that statsmodels changed something that it never promised.
"""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.base.wrapper import ResultsWrapper

from modelsel_sm.models import compat
from tests.models.fits import POISSON, sample

DATA = sample()
GAPPY = DATA.assign(x=DATA.x.mask(DATA.index == 2))
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.index % 9}}


def ols(**options):
    return smf.ols("y ~ x + g", DATA).fit(**options)


def poisson(**options):
    return smf.glm("k ~ x + z", DATA, family=POISSON, **options)


def test_a_wrapper_holds_the_bare_results():
    for fit in (ols(), poisson().fit(), smf.poisson("k ~ x", DATA).fit(disp=0)):
        bare = compat.unwrapped(fit)
        assert not isinstance(bare, ResultsWrapper)
        assert type(bare.params) is np.ndarray
        assert compat.unwrapped(bare) is bare


def test_a_formula_leaves_its_text_frame_and_spec():
    model = ols().model
    spec = compat.get_spec(model)
    assert list(spec.term_slices.values()) == [slice(0, 1), slice(1, 3), slice(3, 4)]
    assert model.formula == model.data.formula == "y ~ x + g"
    assert model.data.frame.equals(DATA)
    assert compat.get_spec(sm.OLS(model.endog, model.exog)) is None
    removed = vars(model.data).keys() - vars(compat.without_spec(model.data)).keys()
    assert len(removed) == 1


def test_a_formula_can_be_given_and_taken_away():
    fit = ols()
    model = sm.OLS(DATA.y, fit.model.data.orig_exog)
    compat.set_formula(model, "y ~ x + g", DATA, compat.get_spec(fit.model))
    np.testing.assert_allclose(model.fit().predict(DATA), fit.fittedvalues)
    plain = compat.without_formula(compat.unwrapped(fit))
    np.testing.assert_allclose(plain.predict(model.exog), fit.fittedvalues)


def test_a_model_remembers_its_options():
    model = poisson(exposure=DATA.t, var_weights=DATA.w)
    options = compat.constructor_options(model)
    np.testing.assert_allclose(options["exposure"], DATA.t)
    assert options["offset"] is None

    smaller = compat.with_columns(model, np.array([0, 2]))
    assert smaller.exog_names == ["Intercept", "z"]
    np.testing.assert_allclose(smaller.var_weights, DATA.w)

    model.extra = 7
    compat.pass_on_option(model, "extra")
    assert compat.constructor_options(model)["extra"] == 7


def test_a_glm_remembers_its_scale_option():
    assert compat.scale_option(poisson().fit(scale=2.0).model) == 2.0
    assert compat.scale_option(poisson().fit(scale="dev").model) == "dev"
    assert compat.scale_option(poisson().fit().model) is None
    assert compat.scale_option(ols().model) is None


def test_a_binomial_family_takes_its_trials_from_n():
    model = smf.glm("s + f ~ x", DATA, family=sm.families.Binomial())
    fit = model.fit()
    expected = model.loglike(fit.params)
    model.family.n = 1
    assert model.loglike(fit.params) != pytest.approx(expected)
    compat.set_trials(model)
    assert model.loglike(fit.params) == pytest.approx(expected)


def test_a_model_knows_its_labels():
    model = ols().model
    assert compat.has_labels(model)
    assert compat.row_labels(model).equals(DATA.index)
    assert compat.column_labels(model) == model.exog_names

    arrays = sm.OLS(model.endog, model.exog)
    assert not compat.has_labels(arrays)
    assert compat.row_labels(arrays) is None
    assert compat.column_labels(arrays) == []


def test_a_model_knows_the_rows_that_it_does_not_use():
    weights = DATA.w.mask(DATA.index == 5, 0)
    for model in (
        smf.wls("y ~ x", GAPPY, weights=weights),
        smf.glm("k ~ x", GAPPY, family=POISSON, var_weights=weights),
    ):
        assert compat.missing_rows(model) == [2]
        assert np.flatnonzero(~compat.used_rows(model)).tolist() == [2, 5]
    assert compat.used_rows(ols().model).all()


def test_rows_are_dropped_from_a_twin_alone():
    model = smf.ols("y ~ x", GAPPY)
    twin = compat.twin_model(model)
    compat.keep_rows(twin, np.arange(len(model.endog)) != 2)
    assert compat.missing_rows(twin) == [2, 3]
    assert compat.row_labels(twin)[:3].tolist() == [0, 1, 4]
    assert compat.row_labels(model)[:3].tolist() == [0, 1, 3]


def test_constraints_are_marked_and_can_be_restored():
    free = poisson().fit()
    assert not compat.has_constraints(free)
    assert compat.constraint_count(free) == 0

    fit = poisson().fit_constrained("x = z")
    assert compat.has_constraints(fit)
    assert compat.constraint_count(fit) == 1
    assert len(compat.inner_fit(fit).params) == 2

    compat.apply_settings(compat.unwrapped(free), compat.estimates_of(fit))
    assert str(free.constraints) == str(fit.constraints)
    assert free.df_resid == fit.df_resid


def test_a_least_squares_fit_leaves_these_on_its_model():
    # Our own fit must set the same ones, for statsmodels' results to read.
    left = vars(ols(method="qr").model).keys()
    assert {"rank", "normalized_cov_params", "wexog_singular_values", "effects"} <= left
    assert "pinv_wexog" in vars(ols().model)


def test_a_refit_after_a_lasso_is_marked():
    assert compat.is_regularized(ols().model.fit_regularized(alpha=0.1, refit=True))
    assert not compat.is_regularized(ols())


def test_a_robust_covariance_is_held_in_these_attributes():
    fit = compat.unwrapped(ols(**CLUSTERED))
    assert compat.inference(fit).keys() == {
        "cov_type",
        "cov_kwds",
        "cov_params_default",
        "use_t",
        "df_resid_inference",
        "n_groups",
    }
    assert compat.inference_df(fit) == 8
    assert compat.inference_df(ols()) == len(DATA) - 4

    plain = compat.unwrapped(ols())
    compat.apply_settings(plain, compat.estimates_of(fit))
    np.testing.assert_allclose(plain.conf_int(), fit.conf_int())


@pytest.mark.parametrize(
    "options",
    [
        CLUSTERED,
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}},
        {"cov_type": "fixed scale", "cov_kwds": {"scale": 3.0}},
    ],
)
def test_a_fit_remembers_its_options(options):
    fit = ols(**options)
    np.testing.assert_allclose(ols(**compat.fit_options(fit)).bse, fit.bse)


def test_a_glm_records_its_outcome():
    settings = compat.estimates_of(poisson().fit())["settings"]
    assert settings["converged"]
    assert settings["method"] == "IRLS"
    assert settings["mle_settings"] == {"optimizer": "IRLS"}
    assert settings["fit_history"]["iteration"] > 0


def test_removing_the_data_leaves_the_names_and_given_statistics():
    fit = compat.unwrapped(poisson().fit())
    assert fit.model.data.row_labels is fit.model.data._cache["row_labels"]
    assert len(fit._endog) == len(DATA)
    assert hasattr(fit, "_n_trials")
    compat.remove_data(fit)
    assert fit._endog is None
    assert fit.model.exog is None
    assert fit.model.data._cache["row_labels"] is None
    assert fit.model.exog_names == ["Intercept", "x", "z"]

    compat.set_statistics(fit, {"deviance": 1.5})
    assert fit.deviance == 1.5


def test_anova_reads_a_fit_from_its_own_module():
    fit = ols()
    readers = set()

    class Spy:
        def __getattr__(self, name):
            readers.add(compat.is_read_by_anova())
            return getattr(fit, name)

    for kind in (1, 2, 3):
        sm.stats.anova_lm(Spy(), typ=kind)
    assert readers == {True}
    assert Spy().nobs == len(DATA)
    assert readers == {True, False}


def test_the_frames_of_a_summary_can_be_formatted():
    tables = compat.simple_tables(ols().summary2())
    assert "Intercept" in tables[1].as_text()
