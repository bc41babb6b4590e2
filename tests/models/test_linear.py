import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.regression.linear_model import OLSResults, RegressionResultsWrapper

import modelsel_sm as ms
from tests.datasets import r_numbers
from tests.helpers import close, values


def fits(d, **options):
    arrays = smf.ols("y ~ x + g", d).data
    return [
        ms.ols("y ~ x + g", d, **options).fit(),
        ms.extend(smf.ols("y ~ x + g", d).fit(), **options),
        ms.extend(sm.OLS(arrays.endog, arrays.exog).fit(), **options),
        ms.extend(sm.OLS(arrays.orig_endog, arrays.orig_exog).fit(), **options),
    ]


def test_the_criteria_of_one_fit(d):
    for fit in fits(d):
        assert isinstance(fit, RegressionResultsWrapper)
        assert isinstance(fit._results, OLSResults)
        found = [fit.ssr, fit.aic, fit.bic, fit.vc_bound, fit.fpe, fit.aic_fixed]
        assert found == close(
            [3.337222, 28.759089, 33.471304, 0.513183, 0.194671, 0.194671], abs=1e-6
        )
        found = [
            fit.gcv,
            fit.cp,
            fit.aicc,
            fit.empirical_risk,
            fit.complexity,
            fit.vc_dim,
            fit.sigma**2,
        ]
        assert found == close(
            [
                3.337222 * 24 / 400,
                4,
                28.759089 + 60 / 18,
                3.337222 / 24,
                4,
                4,
                3.337222 / 20,
            ],
            1e-6,
        )


def test_sigma_from_a_number_or_a_model(d):
    for sigma in (0.156634**0.5, smf.ols("y ~ x + g + z + w", d).fit()):
        for fit in fits(d, sigma=sigma):
            for same in (fit, fit.get_robustcov_results("HC1")):
                assert [same.aic_fixed, same.bic_fixed] == close(
                    [0.191262, 0.222016], abs=1e-6
                )
    with pytest.raises(ValueError, match="sigma=-1"):
        ms.ols("y ~ x", d, sigma=-1)


def test_the_summary_shows_the_criteria(d):
    summary = ms.ols("y ~ x + g", d, sigma=0.156634**0.5).fit().summary()
    assert all(
        text in str(summary)
        for text in ("vc_bound", "0.51318", "0.19126", "0.22202", "R-squared")
    )
    assert str(summary.tables[1]) == str(
        smf.ols("y ~ x + g", d).fit().summary().tables[1]
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "qr"},
        {"cov_type": "HC3"},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
        {
            "cov_type": "cluster",
            "cov_kwds": {"groups": np.arange(24) // 3},
            "use_t": True,
        },
    ],
)
@pytest.mark.parametrize("weights", [None, "x"])
def test_inference_equals_statsmodels(d, options, weights):
    stock = (
        smf.wls("y ~ z * g", d, weights=d.x) if weights else smf.ols("y ~ z * g", d)
    ).fit(**options)
    for fit in (
        ms.ols("y ~ z * g", d, weights=weights).fit(**options),
        ms.extend(stock),
        ms.compare([stock]).best(),
    ):
        for name in (
            "params",
            "bse",
            "pvalues",
            "fvalue",
            "rsquared_adj",
            "aic",
            "resid",
            "fittedvalues",
            "condition_number",
        ):
            assert values(getattr(fit, name)) == close(getattr(stock, name))
        assert values(fit.get_prediction(d[:3]).summary_frame()) == close(
            stock.get_prediction(d[:3]).summary_frame()
        )
        assert fit.t_test("z = 1").pvalue == close(stock.t_test("z = 1").pvalue)


def test_anova_and_diagnostics_equal_statsmodels(d):
    fit, stock = (make("y ~ z * g + x", d).fit() for make in (ms.ols, smf.ols))
    for kind in (1, 2, 3):
        assert values(sm.stats.anova_lm(fit, typ=kind)) == close(
            sm.stats.anova_lm(stock, typ=kind)
        )
    smaller = smf.ols("y ~ g", d).fit()
    assert values(sm.stats.anova_lm(smaller, fit)) == close(
        sm.stats.anova_lm(smaller, stock)
    )
    assert values(fit.get_influence().summary_frame()) == close(
        stock.get_influence().summary_frame(), 1e-7
    )
    assert values(fit.outlier_test()) == close(stock.outlier_test())
    assert values(fit.wald_test_terms(scalar=True).table) == close(
        stock.wald_test_terms(scalar=True).table
    )


def test_weighted_anova_and_influence_equal_r(auto):
    fit = ms.ols(
        "mpg ~ factor(origin) + horsepower + year", auto, weights=1 / auto.weight
    ).fit()
    assert values(sm.stats.anova_lm(fit).sum_sq) == close(r_numbers("wls anova"))
    assert fit.get_influence().hat_matrix_diag[:5] == close(r_numbers("wls leverage"))
    assert values(fit.get_influence().cooks_distance[0])[:5] == close(
        r_numbers("wls cooks")
    )
    assert [fit.aic + 2, fit.bic + np.log(392)] == close(r_numbers("wls aic bic"))


def test_extend_keeps_the_fits_rows_and_names(d):
    def shifted(v):
        return v + 1

    d.loc[2, "x"] = np.nan
    stock = smf.ols(
        "y ~ shifted(x) + bs(z, df=4) + C(g, Sum)", d, subset=d.index > 0
    ).fit()
    del shifted
    fit = ms.extend(stock)
    assert fit.params.to_dict() == stock.params.to_dict()
    assert values(fit.predict(d[3:])) == close(stock.fittedvalues[1:])
    assert not hasattr(stock, "vc_bound")


def test_extend_does_not_trust_a_frame_that_has_changed(d):
    stock = smf.ols("y ~ x + g", d).fit()
    d["x"] = d.z
    with pytest.warns(UserWarning, match="no longer gives its design matrix"):
        assert ms.extend(stock).vc_bound == pytest.approx(0.513183, abs=1e-6)


def test_extend_on_a_glm_keeps_its_event_and_exposure(d):
    d = d.assign(label=np.where(d.w > 0, "up", "down"), count=d.y.round())
    stock = smf.glm("label ~ z", d, family=sm.families.Binomial()).fit()
    fit = ms.extend(stock)
    assert (fit.event, fit.bic, fit.complexity) == (
        "down",
        pytest.approx(stock.bic_llf),
        2,
    )
    assert values(fit.predict(d)) == close(stock.predict(d))
    stock = smf.glm("count ~ z", d, family=sm.families.Poisson(), exposure=d.x).fit(
        cov_type="HC0"
    )
    fit = ms.extend(stock)
    assert values(fit.predict(d, exposure=d.x)) == close(stock.fittedvalues)
    assert [*fit.bse, fit.aic, fit.empirical_risk] == close(
        [*stock.bse, stock.aic, stock.deviance / 24]
    )


def test_glm_fit_takes_the_options_of_statsmodels(d):
    d["count"] = d.y.round()
    for options in ({"cov_type": "HC0"}, {"scale": "X2"}, {"method": "newton"}):
        stock = smf.glm("count ~ z + g", d, family=sm.families.Poisson()).fit(**options)
        assert values(
            ms.glm("count ~ z + g", d, family="poisson").fit(**options).bse
        ) == close(stock.bse, 1e-5)


def test_extend_refuses_other_things(d):
    for other in (
        smf.ols("y ~ x", d),
        smf.rlm("y ~ x", d).fit(),
        smf.quantreg("y ~ x", d).fit(),
    ):
        with pytest.raises(TypeError, match="OLS, WLS or GLM"):
            ms.extend(other)


def test_predict_refuses_options_with_no_effect(d):
    for fit in fits(d):
        with pytest.raises(ValueError, match="which='terms' is not known"):
            fit.predict(which="terms")
        with pytest.raises(TypeError, match="offset"):
            fit.predict(offset=d.x)
