"""Sampled sums under constraints, against sums over every admissible subset."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import softmax

import modelsel_sm as ms
from modelsel_sm.kernels.subsets.admissible import Admissible
from modelsel_sm.paths import all_subsets, sampled_subsets
from tests.helpers import noise, values
from tests.structures.constrained import admissible_subsets, random_constraints, rule_of


def assert_within_errors(table, expected, most):
    errors = values(table.probability_se)
    assert 0 < errors.max() < most
    assert (np.abs(values(table.probability) - expected) <= 4 * errors + 1e-12).all()


@pytest.mark.parametrize("seed", range(8))
def test_each_form_of_the_rule_admits_the_same_subsets(seed):
    terms = ["x0", "x1", "x2", "x3", "x4", "x0:x1", "x1:x2", "x0:x1:x2"]
    frame = noise(20, 5, seed)
    options = random_constraints(terms, np.random.default_rng(seed))
    path = ms.select(f"y ~ {'+'.join(terms)}", frame, ms.BestSubset(**options)).path
    admissible = Admissible(path.terms.space(path.fitter))
    free = np.array(terms)[path.terms.free]
    members = np.array(list(itertools.product([False, True], repeat=len(free))))
    rule = rule_of(frame, terms, options)
    expected = [rule([*free[own], *options.get("include", ())]) for own in members]
    assert (admissible.open_terms(members) >= members).all(axis=1).tolist() == expected
    assert admissible.counts[-1] == sum(expected)


@pytest.mark.parametrize("by_chains", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_sample_agrees_with_every_fit(monkeypatch, family, by_chains):
    effort = sampled_subsets.Effort(0, 3e8, population=120, most_terms=1000)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort)
    monkeypatch.setattr(all_subsets, "_MOST_OPERATIONS", 0)
    if by_chains:
        monkeypatch.setattr(sampled_subsets, "_MOST_SCORED", 0)
    rng = np.random.default_rng(1)
    frame = noise(150, 11)
    frame["x1"] += 2 * frame.x0
    eta = 0.3 * (frame.x0 + frame.x2 + frame.x3) + 0.2 * frame.x4
    frame["y"] = rng.poisson(np.exp(eta))
    terms = list(frame.columns[:-1])
    options = {
        "include": ["x10"],
        "exclude": [("x2", "x3"), ("x9", "x10")],
        "requires": {"x4": ["x5"]},
        "max_correlation": 0.7,
    }
    subsets = admissible_subsets(terms, rule_of(frame, terms, options))
    scores = []
    for subset in subsets:
        x = sm.add_constant(frame[list(subset)].to_numpy())
        model = sm.OLS if family == "gaussian" else sm.Poisson
        scores.append(model(values(frame.y), x).fit(disp=False).aic)
    has_term = [[term in own for term in terms] for own in subsets]
    expected = softmax(-np.array(scores) / 2) @ has_term

    structure = ms.BestSubset(**options)
    sel = ms.select("y ~ .", frame, structure, family=family, criteria="aic")
    table = sel.inclusion()
    assert_within_errors(table, expected, 0.03)
    assert table.iloc[9].tolist() == ["x9", 0, 0]


def rival_blocks(count, seed):
    """Return data, constraints and each term's probability under AIC with sigma 1.

    The blocks are orthogonal, and so independent. In each, the first of four strong
    terms is kept apart from the next two, which together are about as good.
    """
    frame = noise(200, 4 * count, seed)
    x = np.linalg.qr(np.c_[np.ones(200), frame.iloc[:, :-1]])[0][:, 1:]
    rng = np.random.default_rng(seed)
    effects = np.tile([2**0.5 * 5, 5, 5, 1], count) + rng.normal(0, 0.15, 4 * count)
    effects[16:] /= 5
    y = values(frame.y) + x @ (effects - x.T @ values(frame.y))
    frame.iloc[:, :] = np.c_[x, y]
    members = np.array(list(itertools.product([False, True], repeat=4)))
    members = members[~(members[:, 0] & members[:, 1:3].any(axis=1))]
    gains = effects.reshape(count, 4) ** 2 / 2 - 1
    expected = softmax(gains @ members.T, axis=1) @ members
    exclude = [(f"x{4 * i}", f"x{4 * i + j}") for i in range(count) for j in (1, 2)]
    return frame, exclude, expected.ravel()


def test_chains_weigh_one_term_against_two_of_its_rivals(monkeypatch):
    effort = all_subsets.THOROUGH._replace(sampling=1e9)
    monkeypatch.setattr(all_subsets, "THOROUGH", effort)
    frame, exclude, expected = rival_blocks(16, 0)
    structure = ms.BestSubset(exclude=exclude)
    sel = ms.select("y ~ .", frame, structure, criteria="aic_fixed", sigma=1)
    assert_within_errors(sel.inclusion(), expected, 0.05)
