"""statsmodels 0.15 reads every spec as that of the engine which is set."""

import warnings

import numpy as np
import pytest
import statsmodels.formula
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import modelsel_sm as ms
from tests.helpers import close, values
from tests.models.fits import (
    least_squares_fits,
    poisson_fits,
    reloaded,
    sample,
    stock_poisson,
)

DATA = sample()


@pytest.fixture(autouse=True)
def _formulaic(monkeypatch):
    pytest.importorskip("formulaic")
    if not hasattr(statsmodels.formula, "options"):
        pytest.skip("statsmodels has one engine")
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")


def test_tests_of_terms():
    formula = "y ~ g * h + x"
    stock = smf.ols(formula, DATA).fit()
    for fit in [*least_squares_fits(formula, DATA), ms.extend(stock)]:
        for kind in (1, 2, 3):
            assert values(anova_lm(fit, typ=kind)) == close(anova_lm(stock, typ=kind))
        assert values(fit.wald_test_terms().table) == close(
            stock.wald_test_terms().table
        )
        expected = stock.t_test_pairwise("g").result_frame
        assert values(fit.t_test_pairwise("g").result_frame) == close(expected)
    expected = stock_poisson("k ~ g + x", DATA).wald_test_terms().table
    for fit in poisson_fits("k ~ g + x + I(2 * x)", DATA):
        assert values(fit.wald_test_terms().table) == close(expected, 1e-5)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_aliased_columns(kind):
    fit = ms.ols("y ~ x + I(2 * x) + z", DATA).fit()
    assert values(anova_lm(fit, typ=kind)) == close(
        anova_lm(smf.ols("y ~ x + z", DATA).fit(), typ=kind)
    )


@pytest.mark.parametrize("ordering", ["legacy", "degree", "none"])
@pytest.mark.parametrize(
    "terms",
    [
        "x + g",
        "x * C(g) + np.log(t)",
        "0 + g + I(x**2)",
        "center(z) + x:z + C(s)",
        "g:x + h",
        "x + flag",
    ],
)
def test_extend_and_compare(terms, ordering, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "ordering", ordering)
    data = DATA.assign(x=DATA.x.where(DATA.index != 7), flag=DATA.z > 0)
    stock = smf.ols(f"y ~ {terms}", data).fit()
    expected = values(stock.fittedvalues)
    new = data.dropna()
    with warnings.catch_warnings():
        if ordering != "legacy" or "flag" in terms:
            warnings.filterwarnings(
                "ignore", "The formula engine put the columns in another order"
            )
        fit = ms.extend(stock)
    assert values(reloaded(fit).predict(new)) == close(expected)
    assert np.sort(fit.bse) == close(np.sort(stock.bse))
    assert np.sort(anova_lm(fit, typ=3).sum_sq) == close(
        np.sort(anova_lm(stock, typ=3).sum_sq)
    )
    selection = ms.compare([stock], criteria="aic")
    assert values(selection.predict(new))[:, 0] == close(expected)
    assert selection.best().aic == close(stock.aic)
