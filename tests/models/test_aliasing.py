import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import modelsel_sm as ms
from tests.helpers import close, values
from tests.models.fits import least_squares_fits, poisson_fits, sample, stock_poisson

DATA = sample()
# The empty cell's column is the second of the interaction's four.
GAPPED = DATA[(DATA.g != "c") | (DATA.h != "q")]


def rss(formula, data):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        return smf.ols(formula, data).fit().ssr


@pytest.mark.parametrize("robust", [None, "hc3"])
@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_omits_an_aliased_term(kind, robust):
    expected = anova_lm(smf.ols("y ~ x + z", DATA).fit(), typ=kind, robust=robust)
    fits = least_squares_fits("y ~ x + I(2 * x) + z", DATA)
    for fit in [*fits, ms.extend(fits[0]), fits[0]._results]:
        table = anova_lm(fit, typ=kind, robust=robust)
        assert list(table.index) == list(expected.index)
        assert values(table) == close(expected)


def test_anova_with_an_empty_cell():
    additive = rss("y ~ g + h", GAPPED)
    interaction = additive - rss("y ~ g * h", GAPPED)
    for fit in least_squares_fits("y ~ g * h", GAPPED):
        for kind in (1, 2, 3):
            table = anova_lm(fit, typ=kind)
            assert list(table.df[["g", "h", "g:h"]]) == [2, 2, 3]
            assert table.sum_sq["g:h"] == close(interaction)
        assert anova_lm(fit, typ=2).sum_sq["g"] == close(
            rss("y ~ h", GAPPED) - additive
        )
        pair = anova_lm(ms.ols("y ~ g + h", GAPPED).fit(), fit)
        assert [pair.df_diff[1], pair.ss_diff[1]] == close([3, interaction])
        tests = fit.wald_test_terms(scalar=True).table
        assert tests.df_constraint["g:h"] == 3
        assert tests.pvalue["g:h"] == close(pair["Pr(>F)"][1])


def test_anova_with_part_of_a_factor_aliased():
    data = DATA.assign(is_b=DATA.g == "b")
    for fit in least_squares_fits("y ~ is_b + g + x", data):
        for kind in (1, 2, 3):
            assert anova_lm(fit, typ=kind).df["g"] == 1
        gain = rss("y ~ is_b + x", data) - rss("y ~ g + x", data)
        assert anova_lm(fit, typ=2).sum_sq["g"] == close(gain)


def test_wald_tests_of_a_glm_and_of_arrays():
    expected = stock_poisson("k ~ g + x + z", DATA).wald_test_terms(scalar=True).table
    for fit in poisson_fits("k ~ g + x + I(2 * x) + z", DATA):
        assert values(fit.wald_test_terms(scalar=True).table) == close(expected, 1e-5)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        stock = sm.OLS(DATA.y, DATA[["x", "z"]].assign(twice=2 * DATA.x)).fit()
    expected = sm.OLS(DATA.y, DATA[["x", "z"]]).fit().wald_test_terms(scalar=True).table
    assert values(ms.extend(stock).wald_test_terms(scalar=True).table) == close(
        expected
    )


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_extend_gives_shared_coefficients_to_the_first_column(kind):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        stock = smf.ols("y ~ x + I(2 * x) + z", DATA).fit(cov_type="HC1")
    fit = ms.extend(stock)
    expected = smf.ols("y ~ x + z", DATA).fit(cov_type="HC1")
    assert values(fit.params) == close(np.insert(values(expected.params), 2, 0))
    assert values(fit.bse.dropna()) == close(expected.bse)
    assert values(anova_lm(fit, typ=kind)) == close(anova_lm(expected, typ=kind))


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
        {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm.factorize()[0]}},
    ],
)
def test_robust_errors_count_the_rank(options):
    fit = ms.ols("y ~ x + I(2 * x) + z", DATA).fit(**options)
    stock = smf.ols("y ~ x + z", DATA).fit(**options)
    assert [fit.fvalue, fit.f_pvalue] == close([stock.fvalue, stock.f_pvalue])
    counts = ms.glm("k ~ x + I(2 * x) + z", DATA, family="poisson").fit(**options)
    stock_counts = smf.glm("k ~ x + z", DATA, family=sm.families.Poisson()).fit(
        **options
    )
    for ours, theirs in ((fit, stock), (counts, stock_counts)):
        assert values(ours.bse.dropna()) == close(theirs.bse, 1e-5)
        assert values(ours.conf_int().dropna()) == close(theirs.conf_int(), 1e-5)
        assert options["cov_type"] in str(ours.summary())


def test_diagnostics_count_the_rank():
    fit = ms.ols("y ~ x + I(2 * x) + z", DATA).fit()
    expected = smf.ols("y ~ x + z", DATA).fit().get_influence().summary_frame()
    assert values(fit.get_influence().summary_frame()) == close(expected, 1e-7)
    fit = ms.glm("k ~ x + I(2 * x) + z", DATA, family="poisson").fit()
    stock = stock_poisson("k ~ x + z", DATA)
    assert fit.get_influence().cooks_distance[0] == close(
        stock.get_influence().cooks_distance[0], 1e-5
    )
    extra = values(DATA[["w"]])
    assert fit.score_test(extra)[1] == close(stock.score_test(extra)[1], 1e-5)
    effects = fit.get_margeff().summary_frame().dropna()
    assert values(effects) == close(stock.get_margeff().summary_frame(), 1e-4)
    assert fit.plot_added_variable("z").axes
    with pytest.raises(ValueError, match="focus_exog=2 is aliased"):
        fit.plot_added_variable(2)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + I(2 * x) + z"])
def test_the_lagrange_multiplier_test(formula):
    smaller = ms.ols("y ~ x", DATA).fit()
    statistic, _, df = ms.ols(formula, DATA).fit().compare_lm_test(smaller)[:3]
    explained = 1 - rss("y ~ x + z", DATA) / rss("y ~ x", DATA)
    assert [statistic, df] == close([len(DATA) * explained, 1])
