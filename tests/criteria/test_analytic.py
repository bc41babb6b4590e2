import math

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, stats

import modelsel_sm as ms
from tests import datasets
from tests.helpers import close, values


def test_known_values(d):
    criteria = ["aic", "bic", "vc_bound", "fpe", "aic_fixed", "bic_fixed"]
    expected = [28.759089, 33.471304, 0.513183, 0.194671, 0.191262, 0.222016]
    for sel in (
        ms.compare(["y ~ x + g", "y ~ x + g + z + w"], d, criteria=criteria),
        ms.select("y ~ .", d, ms.BestSubset(), criteria=criteria),
    ):
        row = sel.table.set_index("complexity").loc[4]
        assert values(row[criteria]) == close(expected, abs=1e-6)
        assert sel.sigma**2 == pytest.approx(0.156634, abs=1e-6)
        assert sel.model(row.candidate).aic_fixed == pytest.approx(0.191262, abs=1e-6)


def test_the_other_formulas_by_hand(d):
    criteria = ["gcv", "cp", "aicc", "ebic", ms.EBIC(0.5, name="half"), "mdl"]
    row = (
        ms.select("y ~ .", d, ms.BestSubset(), criteria=criteria, sigma=0.5)
        .table.set_index("candidate")
        .loc["x + g"]
    )
    rss, aic, bic = 3.337222, 28.759089, 33.471304
    expected = [
        rss / 24 / (20 / 24) ** 2,
        rss / 0.25 - 16,
        aic + 60 / 18,
        bic + 2 * math.log(6),
        bic + math.log(6),
        bic / math.log(4) + math.log2(5 * 6),
    ]
    assert values(row[-6:]) == close(expected, abs=1e-5)
    assert row.rsquared_adj == pytest.approx(smf.ols("y ~ x + g", d).fit().rsquared_adj)


@pytest.mark.parametrize("formula", ["y ~ 0 + x + z", "y ~ 0 + g + x", "y ~ x"])
def test_weighted_totals_equal_statsmodels(d, formula):
    row, stock = (
        ms.compare([formula], d, weights="x", criteria=["aic", "bic"]).table.iloc[0],
        smf.wls(formula, d, weights=d.x).fit(),
    )
    assert values(row[["rss", "rsquared_adj", "aic", "bic"]]) == close(
        [stock.ssr, stock.rsquared_adj, stock.aic, stock.bic]
    )


def test_the_vc_bound_is_infinite_where_it_is_vacuous(d):
    table = ms.select(
        "y ~ x", d, ms.Polynomial(max_degree=23), criteria="vc_bound"
    ).table
    p = table.complexity / 24
    margin = 1 - np.sqrt(p - p * np.log(p) + np.log(24) / 48)
    assert values(table.vc_bound) == close(
        np.where(margin > 0, table.empirical_risk / margin, np.inf)
    )


def test_the_general_bounds_take_their_constants(d):
    bound = ms.VCBound(a1=0.5, a2=2, c=0.9, eta=0.1)
    epsilon = 0.5 * (4 * (math.log(2 * 24 / 4) + 1) - math.log(0.1 / 4)) / 24
    assert ms.compare(
        ["y ~ x + g"], d, criteria=bound
    ).table.vc_bound.item() == pytest.approx(3.337222 / 24 / (1 - 0.9 * epsilon**0.5))
    pima = datasets.load("MASS", "Pima.tr")
    sel = ms.compare(["type ~ glu"], pima, loss="zero_one", criteria="vc_bound")
    error = np.mean(
        (smf.logit("I(1 * (type == 'Yes')) ~ glu", pima).fit(disp=0).predict() > 0.5)
        != (pima.type == "Yes")
    )
    epsilon = 4 * (2 * (math.log(2 * 200 / 2) + 1) - math.log(0.05 / 4)) / 200
    assert sel.table.vc_bound.item() == pytest.approx(
        error + epsilon / 2 * (1 + math.sqrt(1 + 4 * error / epsilon))
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_evidence_equals_numerical_integration(d, is_weighted):
    d = d[:9]
    w = d.x.to_numpy() if is_weighted else np.ones(9)
    z = d.z.to_numpy() - np.average(d.z, weights=w)
    shape = stats.multivariate_normal(
        cov=np.diag(1 / w) + 9 * np.outer(z, z) / (w @ z**2)
    )
    intercepts, log_sigmas = np.linspace(-25, 30, 1500), np.linspace(-3, 4, 300)
    density = [
        shape.pdf((d.y.to_numpy() - intercepts[:, None]) / np.exp(s)) * np.exp(-9 * s)
        for s in log_sigmas
    ]
    evidence = integrate.trapezoid(integrate.trapezoid(density, intercepts), log_sigmas)
    sel = ms.compare(["y ~ z"], d, weights=w, criteria="neg_log_evidence")
    assert sel.table.neg_log_evidence.item() == pytest.approx(
        -np.log(evidence), abs=1e-4
    )


def test_dee_by_hand(auto):
    few = auto[::12]
    sel = ms.select(
        "mpg ~ weight",
        few,
        ms.Polynomial(max_degree=3),
        criteria=ms.DEE(auto.drop(columns="mpg")),
    )
    for row in sel.table.itertuples():
        seen, unseen = (
            np.vander(frame.weight / 3000, row.degree + 1) for frame in (few, auto)
        )
        trace = np.trace(np.linalg.solve(seen.T @ seen / 33, unseen.T @ unseen / 392))
        assert row.dee == pytest.approx(
            row.empirical_risk / (1 - row.complexity / 33) * (1 + trace / 33)
        )
    with pytest.raises(ValueError, match=r"DEE\(unlabelled=frame\)"):
        ms.select("mpg ~ weight", few, ms.Polynomial(), criteria="dee")


@pytest.mark.parametrize(
    ("loss", "function"),
    [("absolute", np.abs), (lambda y, p: (y - p) ** 4, lambda e: e**4)],
)
def test_other_losses(d, loss, function):
    sel, stock = (
        ms.compare(["y ~ x + g"], d, loss=loss, criteria="loo"),
        smf.ols("y ~ x + g", d).fit(),
    )
    assert values(sel.table[["empirical_risk", "loo"]].iloc[0]) == close(
        [
            function(stock.resid).mean(),
            function(stock.get_influence().resid_press).mean(),
        ]
    )
    assert "rss" not in sel.table
    with pytest.raises(ValueError, match="one loss for each row"):
        ms.compare(["y ~ x"], d, loss=lambda y, p: np.mean(y - p))
