import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelsel_sm as ms
from tests.helpers import close, values
from tests.models.fits import POISSON, poisson_fits, reloaded, sample, stock_poisson

DATA = sample()
NEW = DATA.head(5)


@pytest.mark.parametrize(
    ("response", "family", "weights"),
    [
        ("k", "poisson", None),
        ("k", "poisson", "w"),
        ("k", "quasipoisson", None),
        ("k", "negative_binomial", None),
        ("cbind(s, f)", "binomial", None),
        ("cbind(s, f)", "binomial", "w"),
        ("w", sm.families.Gamma(sm.families.links.Log()), None),
    ],
)
@pytest.mark.parametrize("aliased", ["", "+ I(2 * x)"])
def test_a_constraint_is_an_offset(response, family, weights, aliased):
    options = {"family": family, "weights": weights}
    model = ms.glm(f"{response} ~ x + z {aliased} + offset(log(t))", DATA, **options)
    constrained = model.fit_constrained("z = 0.2")
    expected = ms.glm(
        f"{response} ~ x + offset(log(t) + 0.2 * z)", DATA, **options
    ).fit()
    for fit in (constrained, reloaded(constrained)):
        assert values(fit.params[:3]) == close([*expected.params, 0.2], 1e-6)
        assert values(fit.bse[:2]) == close(expected.bse, 1e-6)
        assert values(fit.pvalues[:2]) == close(expected.pvalues, 1e-4)
        for name in (
            "df_resid",
            "df_model",
            "complexity",
            "aic",
            "bic",
            "aicc",
            "scale",
        ):
            assert getattr(fit, name) == close(getattr(expected, name), 1e-6), name
        assert values(fit.predict(NEW)) == close(expected.predict(NEW), 1e-6)
        assert fit.converged
        assert "constraints" in fit.summary().as_latex()
        assert "converge" not in str(fit.summary2())


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_constraints_equal_statsmodels(cov_type):
    stock = smf.glm("k ~ x + z", DATA, family=POISSON, offset=np.log(DATA.t))
    expected = stock.fit_constrained("x + z = 1", cov_type=cov_type)
    model = ms.glm("k ~ x + z + offset(log(t))", DATA, family="poisson")
    fit = model.fit_constrained("x + z = 1", cov_type=cov_type)
    assert fit.cov_type == cov_type
    for name in ("params", "bse", "aic", "df_resid", "fittedvalues"):
        assert values(getattr(fit, name)) == close(getattr(expected, name), 1e-5)


def test_a_constraint_on_an_aliased_column():
    with pytest.raises(ValueError, match="constraints involve 'twice'"):
        ms.glm(
            "k ~ x + twice", DATA.assign(twice=2 * DATA.x), family="poisson"
        ).fit_constrained("twice = 1")


def test_predictions_with_an_offset():
    stock = stock_poisson("k ~ g + x", DATA, offset=np.log(DATA.t))
    average = stock.get_prediction(
        NEW, offset=values(np.log(NEW.t)), which="mean", average=True
    )
    own = stock.get_prediction(DATA, offset=values(np.log(DATA.t)))
    for fit in poisson_fits("k ~ g + x + offset(log(t))", DATA):
        found = fit.get_prediction(NEW, which="mean", average=True)
        assert values(found.summary_frame()) == close(average.summary_frame(), 1e-5)
        assert values(fit.get_prediction().summary_frame()) == close(
            own.summary_frame(), 1e-5
        )
        assert fit.get_prediction(which="mean").predicted == close(
            stock.fittedvalues, 1e-6
        )
        with pytest.raises(ValueError, match="no effect without which"):
            fit.get_prediction(NEW, average=True)


@pytest.mark.parametrize("names", [["exposure"], ["offset"], ["exposure", "offset"]])
def test_extend_keeps_exposure_and_offset(names):
    columns = {"exposure": "t", "offset": "w"}
    stock = stock_poisson(
        "k ~ g + x", DATA, **{name: DATA[columns[name]] for name in names}
    )
    given = {name: values(NEW[columns[name]]) for name in names}
    selection = ms.compare([stock], criteria="aic")
    assert values(selection.predict(NEW))[:, 0] == close(stock.predict(NEW))
    for fit in (ms.extend(stock), reloaded(ms.extend(stock)), selection.best()):
        assert fit.predict() == close(stock.predict())
        for options in ({}, given):
            assert values(fit.predict(NEW, **options)) == close(
                stock.predict(NEW, **options)
            )
            expected = stock.get_prediction(NEW, **options).summary_frame()
            assert values(fit.get_prediction(NEW, **options).summary_frame()) == close(
                expected
            )
        positional = (NEW, True, given.get("exposure"), given.get("offset"))
        assert values(fit.predict(*positional)) == close(stock.predict(*positional))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*not taken into account by margeff")
            try:
                expected = stock.get_margeff().margeff
            except NotImplementedError:
                with pytest.raises(NotImplementedError):
                    fit.get_margeff()
            else:
                assert fit.get_margeff().margeff == close(expected)


def test_extend_refuses_constrained_and_regularized_fits():
    models = [
        smf.glm("k ~ x + z", DATA, family=POISSON),
        ms.glm("k ~ x + z", DATA, family="poisson"),
    ]
    for model in models:
        with pytest.raises(ValueError, match="constraints"):
            ms.extend(model.fit_constrained("x = 0"))
    for model in [*models, smf.ols("y ~ x + z", DATA), ms.ols("y ~ x + z", DATA)]:
        for refit in (False, True):
            fit = model.fit_regularized(alpha=0.3, refit=refit)
            with pytest.raises(ValueError, match="fit_regularized"):
                ms.extend(fit)


def poisson_with_other_variance():
    family = sm.families.Poisson()
    family.variance = sm.families.varfuncs.Power(1.5)
    return family


@pytest.mark.parametrize(
    ("family", "scale"),
    [
        (POISSON, "X2"),
        (POISSON, "dev"),
        (POISSON, 2.5),
        (poisson_with_other_variance(), None),
    ],
)
def test_a_scale_and_a_variance_are_kept(family, scale):
    stock = smf.glm("k ~ x + z", DATA, family=family).fit(scale=scale, tol=1e-13)
    for made in (
        ms.extend(stock),
        ms.glm("k ~ x + z", DATA, family=family).fit(scale=scale),
    ):
        for fit in (made, reloaded(made)):
            for name in ("params", "bse", "scale", "pearson_chi2", "llf"):
                assert values(getattr(fit, name)) == close(
                    getattr(stock, name), 1e-5
                ), name


@pytest.mark.parametrize("family", ["negative_binomial", "quasipoisson"])
def test_remove_data(family):
    whole = ms.glm("k ~ g + x + offset(log(t))", DATA, family=family).fit()
    small = reloaded(whole)
    small.remove_data()
    for fit in (small, reloaded(small)):
        for name in (
            "params",
            "bse",
            "pvalues",
            "aic",
            "bic",
            "aicc",
            "vc_bound",
            "scale",
        ):
            assert values(getattr(fit, name)) == close(getattr(whole, name)), name
        assert values(fit.predict(NEW)) == close(whole.predict(NEW))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "quasipoisson"])
def test_threads_leave_the_warning_filters_alone(family):
    selections = [
        ms.select("k ~ g + x + z", DATA, ms.BestSubset(), family=family)
        for _ in range(8)
    ]
    filters = list(warnings.filters)
    errors = np.geterr()
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda selection: values(selection.best().pvalues), selections)
        )
    assert warnings.filters == filters
    assert np.geterr() == errors
    assert np.array(found) == close([found[0]] * 8)
