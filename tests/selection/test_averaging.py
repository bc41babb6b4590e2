import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import minimize
from scipy.special import softmax

import modelsel_sm as ms
from tests import datasets
from tests.datasets import r_numbers
from tests.helpers import close, noise, values


@pytest.mark.parametrize(
    ("name", "prior"), [("uniform", None), ("uniform", 0.5), ("random", "size")]
)
def test_inclusion_and_means_equal_bms(name, prior):
    crime = datasets.load("MASS", "UScrime")
    sel = ms.select("y ~ .", crime, ms.BestSubset(), criteria="neg_log_evidence")
    inclusion = sel.inclusion(prior=prior)
    assert list(inclusion.term) == list(crime.columns[:-1])
    assert values(inclusion.probability) == close(r_numbers(f"inclusion {name}"), 1e-8)
    x = crime.iloc[:, :-1]
    # BMS shrinks each model's slopes by g/(1 + g).
    expected = (
        crime.y.mean() + (x - x.mean()) @ r_numbers(f"posterior means {name}") * 48 / 47
    )
    assert values(sel.average(prior=prior).predict(crime)) == close(expected, 1e-8)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("max_terms", [6, 3])
@pytest.mark.parametrize("intercept", [0, 1])
def test_weights_cover_every_admissible_subset(d, max_terms, intercept):
    d["total"] = d.z + d.x
    terms = ["x", "z", "g", "total", "x:g"]
    subsets = [
        ("w", *s)
        for m in range(max_terms)
        for s in itertools.combinations(terms, m)
        if "x:g" not in s or {"x", "g"} <= set(s)
    ]
    fits = [
        smf.wls(f"y ~ {intercept} + {' + '.join(s)}", d, weights=d.x).fit()
        for s in subsets
    ]
    weights = softmax([-fit.aic / 2 for fit in fits])
    sel = ms.select(
        f"y ~ {intercept} + w + {' + '.join(terms)}",
        d,
        ms.BestSubset("w", max_terms),
        criteria=["aic", "bic"],
        weights="x",
    )
    assert values(sel.inclusion().probability) == close(
        [weights[[t in s for s in subsets]].sum() for t in ["w", *terms]], abs=1e-12
    )
    average = sel.average()
    assert values(average.predict(d)) == close(
        weights @ np.array([fit.fittedvalues for fit in fits])
    )
    listed = [weights[subsets.index(terms)] for terms in sel.table.terms]
    assert values(sel.tidy().weight[: len(listed)]) == close(listed, abs=1e-12)
    assert values(average.weights) == close([*listed, 1 - sum(listed)], abs=1e-12)


def test_inclusion_over_two_to_the_25_orthogonal_subsets():
    x = np.linalg.qr(np.c_[np.ones(60), noise(60, 24).to_numpy()])[0][:, 1:]
    frame = noise(60, 25, 1).assign(**{f"x{i}": x[:, i] for i in range(25)})
    sel = ms.select("y ~ .", frame, ms.BestSubset(), criteria="aic_fixed", sigma=1)
    # With orthogonal columns and a known sigma, the terms are independent.
    assert values(sel.inclusion().probability) == close(
        1 / (1 + np.exp(1 - (frame.y.to_numpy() @ x) ** 2 / 2))
    )


@pytest.mark.parametrize(
    ("columns", "structure"),
    [(5, ms.Stepwise("forward")), (1001, ms.BestSubset(max_terms=2))],
)
def test_partial_weights_must_be_asked_for(columns, structure):
    sel = ms.select("y ~ .", noise(90, columns), structure, criteria="bic")
    assert sel.tidy().weight.isna().all()
    for method in (sel.inclusion, sel.average):
        with pytest.raises(ValueError, match="listed_only=True"):
            method()
    assert values(sel.average(listed_only=True).weights) == close(
        softmax(-sel.table.bic / 2)
    )


def test_the_posterior_table(d):
    formulas = ["y ~ 1", "y ~ x", "y ~ x + g", "y ~ x + g + z"]
    sel, fits = (
        ms.compare(formulas, d),
        [smf.ols(formula, d).fit() for formula in formulas],
    )
    factors = np.array(
        [
            25 ** ((23 - f.df_model) / 2) * (1 + 24 * (1 - f.rsquared)) ** -11.5
            for f in fits
        ]
    )
    table = sel.posterior(prior=dict(zip(formulas, [4, 3, 2, 1], strict=True)))
    assert values(table.bayes_factor) == close(factors / factors.max())
    assert values(table.probability) == close(
        factors * [4, 3, 2, 1] / (factors @ [4, 3, 2, 1])
    )
    assert values(table.occam_factor) == close(
        factors / np.exp([f.llf - fits[0].llf for f in fits])
    )
    assert values(sel.inclusion("neg_log_evidence").probability) == close(
        [factors[i:].sum() / factors.sum() for i in (1, 2, 3)]
    )
    with pytest.raises(ValueError, match="no weight for"):
        sel.posterior(prior={"y ~ x": 1})
    with pytest.raises(ValueError, match="with and without an intercept"):
        ms.compare(["y ~ x", "y ~ 0 + x"], d).posterior()


def test_stacking_minimises_the_held_out_error(d):
    formulas = ["y ~ x", "y ~ z", "y ~ g"]
    fits = [smf.ols(formula, d).fit() for formula in formulas]
    errors = np.array([fit.get_influence().resid_press for fit in fits])
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    expected = minimize(
        lambda w: np.mean((w @ errors) ** 2),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints=total,
        tol=1e-14,
    ).x
    sel = ms.compare(formulas, d, criteria="loo")
    assert values(sel.average().weights) == close(expected, abs=1e-6)
    assert values(sel.tidy().weight) == close(expected, abs=1e-6)
    assert values(sel.average().predict(d)) == close(
        expected @ np.array([fit.fittedvalues for fit in fits]), 1e-6
    )


def test_stacking_many_candidates_meets_the_conditions_for_a_minimum():
    frame = noise(30, 10)
    later = noise(200, 10, 1)
    sel = ms.select(
        "y ~ .", frame, ms.BestSubset(nbest="all"), criteria=ms.Holdout(data=later)
    )
    errors = values(sel.predict(later).sub(later.y, axis=0))
    weights = values(sel.average().weights)
    mixed = errors @ weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    # The loss is convex, so it is least where no step towards a candidate lowers it.
    assert (mixed @ errors).min() == pytest.approx(mixed @ mixed, rel=1e-7)


def test_too_many_candidates_to_stack_are_scored_in_small_memory():
    frame = noise(40, 13)
    later = noise(1500, 13, 1)
    tracemalloc.start()
    sel = ms.select(
        "y ~ .", frame, ms.BestSubset(nbest="all"), criteria=ms.Holdout(data=later)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28
    full = smf.ols(sel.table.formula.iloc[-1], frame).fit()
    assert sel.table.holdout.iloc[-1] == pytest.approx(
        np.mean((full.predict(later) - later.y) ** 2)
    )
    assert pickle.loads(pickle.dumps(sel)).tidy().weight.isna().all()
    with pytest.raises(ValueError, match="up to 4,096 candidates, and there are 8,192"):
        sel.average()
    assert sel.average("bic").weights.sum() == pytest.approx(1)
