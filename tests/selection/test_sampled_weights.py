"""Weights over more subsets than can be taken in turn, against brute force."""

import itertools
import pickle
from functools import cache

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from scipy.special import softmax

import modelsel_sm as ms
from modelsel_sm.paths import all_subsets, sampled_subsets
from tests import datasets
from tests.helpers import close, noise, values

TERMS = ["x0", "x1", "x2", "x3", "x4", "x5", "copy", "g", "x0:g"]
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "gaussian": sm.families.Gaussian(),
}


@pytest.fixture
def little_work(monkeypatch):
    """Allow so little work that even a few terms are sampled."""
    effort = sampled_subsets.Effort(0, 3e8, population=200, most_terms=1000)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort)
    monkeypatch.setattr(all_subsets, "QUICK", effort)
    monkeypatch.setattr(all_subsets, "_MOST_OPERATIONS", 0)


@pytest.fixture
def by_chains(monkeypatch, little_work):
    monkeypatch.setattr(sampled_subsets, "_MOST_SCORED", 0)


@cache
def frame_for(family):
    rng = np.random.default_rng(4)
    frame = noise(150, 8).rename(columns={"x6": "kept", "x7": "exposure"})
    frame["x1"] += frame.x2
    frame["x3"] = np.exp(frame.x3)
    frame["copy"] = frame.x0 + 1e-4 * frame.y
    frame["g"] = rng.choice(list("abc"), 150)
    frame["exposure"] /= 4
    eta = 0.4 * frame.x0 + 0.2 * frame.x1 + 0.4 * (frame.g == "b") + frame.exposure
    frame["y"] = {
        "binomial": (2 * eta + rng.logistic(size=150) > 0).astype(int),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(2, np.exp(eta)),
        "gaussian": eta + rng.standard_normal(150),
    }[family]
    return frame


def selected(family, frame=None, exact="auto", **options):
    return ms.select(
        f"y ~ kept + {' + '.join(TERMS)} + offset(exposure)",
        frame_for(family) if frame is None else frame,
        ms.BestSubset("kept", max_terms=7, exact=exact),
        family=FAMILIES[family],
        criteria="aic",
        **options,
    )


@cache
def brute_force(family):
    """Return every admissible subset, with its AIC and fitted values."""
    frame = frame_for(family)
    matrix = patsy.dmatrix(f"kept + {' + '.join(TERMS)}", frame)
    slices = matrix.design_info.term_name_slices
    subsets = [
        ("kept", *subset)
        for count in range(7)
        for subset in itertools.combinations(TERMS, count)
        if "x0:g" not in subset or {"x0", "g"} <= set(subset)
    ]
    scores = []
    fitted = []
    for subset in subsets:
        x = np.hstack([matrix[:, slices[term]] for term in ("Intercept", *subset)])
        model = sm.GLM(values(frame.y), x, FAMILIES[family], values(frame.exposure))
        fit = model.fit(atol=1e-6)
        scale = fit.deviance / 150 if family in ("gamma", "gaussian") else 1
        scores.append(2 * x.shape[1] - 2 * model.loglike(fit.params, scale))
        fitted.append(fit.fittedvalues)
    return subsets, np.array(scores), np.array(fitted)


def inclusion_of(subsets, weights):
    return weights @ [[term in own for term in ["kept", *TERMS]] for own in subsets]


def assert_within_errors(estimates, errors, expected, most):
    assert 0 < values(errors).max() < most
    assert (np.abs(values(estimates) - expected) <= 4 * values(errors) + 1e-12).all()


@pytest.mark.parametrize("way", ["little_work", "by_chains"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_sample_agrees_with_every_fit(request, family, way):
    request.getfixturevalue(way)
    subsets, scores, fitted = brute_force(family)
    weights = softmax(-scores / 2)
    sel = selected(family)

    table = sel.inclusion()
    expected = inclusion_of(subsets, weights)
    assert_within_errors(table.probability, table.probability_se, expected, 0.02)
    assert table.iloc[0].tolist() == ["kept", 1, 0]

    listed = weights[[subsets.index(terms) for terms in sel.table.terms]]
    tidy = sel.tidy()
    assert_within_errors(tidy.weight, tidy.weight_se, listed, 0.01)
    average = sel.average()
    with_rest = [*listed, 1 - listed.sum()]
    assert_within_errors(average.weights, average.weights_se, with_rest, 0.02)

    mean = weights @ fitted
    between_models = np.sqrt(weights @ (fitted - mean) ** 2)
    gaps = values(average.predict(frame_for(family))) - mean
    assert (np.abs(gaps) < 0.4 * between_models).all()


def test_a_prior_reaches_the_sample(by_chains):
    subsets, scores, _ = brute_force("poisson")
    log_priors = np.log(0.2 / 0.8) * np.array(list(map(len, subsets)))
    expected = inclusion_of(subsets, softmax(log_priors - scores / 2))
    table = selected("poisson").inclusion(prior=0.2)
    assert_within_errors(table.probability, table.probability_se, expected, 0.02)


def test_stated_errors_match_the_spread_over_seeds(little_work):
    subsets, scores, _ = brute_force("binomial")
    expected = inclusion_of(subsets, softmax(-scores / 2))
    tables = [selected("binomial", rng=seed).inclusion() for seed in range(12)]
    gaps = np.array([table.probability - expected for table in tables])
    errors = np.array([table.probability_se for table in tables])
    assert 0.5 < np.sqrt(np.mean(gaps**2) / np.mean(errors**2)) < 1.4


@pytest.mark.parametrize("family", ["binomial", "quasipoisson", "negative_binomial"])
def test_sampled_evidence_agrees_with_the_full_table(little_work, family):
    frame = frame_for("binomial" if family == "binomial" else "poisson")
    formula = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + g"
    options = {"family": family, "criteria": "neg_log_evidence"}
    every = ms.select(formula, frame, ms.BestSubset(nbest="all"), **options)
    assert "probability_se" not in every.posterior()
    scores = every.table.set_index("candidate").neg_log_evidence
    expected = pd.Series(softmax(-scores), scores.index)
    table = ms.select(formula, frame, ms.BestSubset(), **options).posterior()
    listed = values(expected[table.candidate])
    assert_within_errors(table.probability, table.probability_se, listed, 0.01)


def test_sixty_terms_in_independent_blocks(monkeypatch):
    effort = all_subsets.THOROUGH._replace(sampling=1e9)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort)
    frame = noise(200, 60)
    x = np.linalg.qr(np.c_[np.ones(200), frame.iloc[:, :60]])[0][:, 1:]
    for column in np.flatnonzero(np.arange(60) % 6):
        x[:, column] = 0.9 * x[:, column - 1] + 0.4 * x[:, column]
    y = values(frame.y) + 4 * x[:, 3::12].sum(axis=1)
    frame.iloc[:, :] = np.c_[x, y]

    # With a known sigma, blocks that are orthogonal to each other are independent.
    members = np.array(list(itertools.product([False, True], repeat=6)))
    expected = []
    mean = y.mean()
    for block in np.split(x, 10, axis=1):
        fits = np.array(
            [block[:, m] @ np.linalg.pinv(block[:, m]) @ y for m in members]
        )
        weights = softmax((fits @ y - np.log(200) * members.sum(axis=1)) / 2)
        expected.extend(weights @ members)
        mean += weights @ fits

    search = ms.BestSubset(prune_by="bic_fixed")
    sel = ms.select("y ~ .", frame, search, criteria="bic_fixed", sigma=1)
    table = sel.inclusion()
    assert_within_errors(table.probability, table.probability_se, expected, 0.02)
    assert values(sel.average().predict(frame)) == close(mean, abs=0.03)


def test_a_sample_ignores_row_order_units_levels_and_saving(by_chains):
    frame = frame_for("poisson")
    other = frame[::-1].assign(x1=1e6 * frame.x1 + 3, g=frame.g.replace("a", "z"))
    sel = selected("poisson")
    average = pickle.loads(pickle.dumps(sel.average()))
    pd.testing.assert_series_equal(average.weights_se, sel.average().weights_se)
    for same in (selected("poisson", other), pickle.loads(pickle.dumps(sel))):
        pd.testing.assert_frame_equal(same.inclusion(), sel.inclusion(), atol=1e-6)


def test_separation_makes_the_error_large_and_is_named(little_work):
    cars = datasets.load("datasets", "mtcars")
    with pytest.warns(UserWarning, match="standard errors reach"):
        table = ms.select(
            "am ~ .", cars, ms.BestSubset(), family="binomial", criteria="aic"
        ).inclusion()
    assert table.probability_se.max() > 0.05


def test_a_criterion_that_reads_the_rows_gets_every_fit(little_work):
    class ByRisk(ms.AIC):
        def score(self, path):
            return ms.Scores(300 * path.empirical_risk + 2 * path.complexity)

    options = {"family": "poisson", "loss": "squared", "criteria": ByRisk()}
    formula = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + g"
    every, best = (
        ms.select(formula, frame_for("poisson"), ms.BestSubset(nbest=n), **options)
        for n in ("all", 1)
    )
    pd.testing.assert_frame_equal(best.inclusion(), every.inclusion(listed_only=True))


def test_an_exact_search_keeps_exact_sums(little_work):
    subsets, scores, _ = brute_force("poisson")
    table = selected("poisson", exact=True).inclusion()
    assert "probability_se" not in table
    expected = inclusion_of(subsets, softmax(-scores / 2))
    assert values(table.probability) == close(expected, 1e-5)


def test_too_much_doubt_for_the_work_is_refused(monkeypatch):
    effort = all_subsets.THOROUGH._replace(sampling=1e8)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort)
    sel = ms.select("y ~ .", noise(300, 100), ms.BestSubset(prune_by="ebic"))
    with pytest.raises(ValueError, match="listed_only=True"):
        sel.inclusion("aic")


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_a_wide_factor_is_summed_exactly():
    frame = noise(400, 4).assign(g=pd.Categorical(np.arange(400) % 50))
    frame["x3"] = np.sin(frame.g.cat.codes.astype(float))
    frame["y"] += 0.45 * np.cos(frame.g.cat.codes.astype(float)) + frame.x0 / 8
    terms = ["x0", "x1", "x2", "x3", "g"]
    members = np.array(list(itertools.product([False, True], repeat=5)))
    formulas = ["y ~ " + " + ".join(["1", *np.compress(m, terms)]) for m in members]
    fits = [sm.OLS.from_formula(formula, frame).fit() for formula in formulas]
    weights = softmax([-fit.aic / 2 for fit in fits])
    sel = ms.select("y ~ .", frame, ms.BestSubset(), criteria="aic")
    assert list(sel.inclusion()) == ["term", "probability"]
    assert values(sel.inclusion().probability) == close(weights @ members)
    fitted = np.array([fit.fittedvalues for fit in fits])
    assert values(sel.average().predict(frame)) == close(weights @ fitted, abs=1e-9)
    assert not sel.average().weights_se.any()
