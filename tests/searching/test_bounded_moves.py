"""A GLM's stepwise search skips fits by bounds, which must never skip the best move."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import modelsel_sm as ms
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.models.solver import Solver
from modelsel_sm.searching import bounded_moves
from modelsel_sm.searching.bounded_moves import BoundedMoves
from modelsel_sm.searching.choice import make_engine
from modelsel_sm.searching.engine import moved
from tests.helpers import close, noise, values

F = sm.families
FAMILIES = {
    "binomial": F.Binomial(),
    "poisson": F.Poisson(),
    "gamma": F.Gamma(F.links.Log()),
    "tweedie": F.Tweedie(F.links.Log(), var_power=1.5),
    "negative binomial": F.NegativeBinomial(alpha=0.7),
}


def skewed(kind, seed, rows):
    rng = np.random.default_rng(seed)
    frame = noise(rows, 6, seed).assign(g=rng.choice(list("abc"), rows))
    frame["x1"] += 2 * frame.x0
    eta = rng.choice([0.2, 1.5]) * (
        np.tanh(frame.x0) - np.tanh(frame.x2) + frame.x5 / 2
    )
    frame["x2"] = np.exp(frame.x2)
    frame["x3"] = 1.0 * (frame.x3 > 1.2)
    frame["x4"] = 2000 + frame.x4**3
    frame.loc[0, "x5"] *= rng.choice([1, 30])
    if kind == "binomial":
        return frame.assign(y=rng.binomial(1, expit(eta)))
    if kind == "gamma":
        return frame.assign(y=rng.gamma(2, np.exp(eta)))
    return frame.assign(y=rng.poisson(np.exp(eta)))


def bounds_until_settled(engine, current, added, dropped, most_small):
    """Return, for each move, every deviance that it is given on the way to its fit."""
    history = []
    advance = BoundedMoves._advance

    def recorded(moves, place):
        history.append(moves.totals.deviance.copy())
        return advance(moves, place)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounded_moves, "_MOST_SMALL_WORK", most_small)
        patch.setattr(BoundedMoves, "_advance", recorded)
        moves = engine.moves(current, added, dropped)
        for place in range(len(added) + len(dropped)):
            for _ in range(12 if most_small else 3):
                if not moves.is_settled[place]:
                    moves.refine(place)
    assert moves.is_settled.all()
    return np.array([*history, moves.totals.deviance]).T


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(FAMILIES)),
    st.sampled_from([80, 900]),
    st.sampled_from([0, np.inf]),
)
def test_no_bound_is_above_the_deviance(seed, kind, rows, most_small):
    frame = skewed(kind, seed, rows)
    rng = np.random.default_rng([seed, 1])
    weights = rng.integers(1, 4, rows)
    structure = ms.Stepwise("forward", max_terms=0)
    options = {"family": FAMILIES[kind], "weights": weights, "criteria": "aic"}
    path = ms.select("y ~ .", frame, structure, **options).path
    path.terms.max_free = 7
    engine = make_engine(path.terms, path.fitter)
    space = engine.space
    current = tuple(rng.permutation(7)[: rng.integers(7)].tolist())
    added, dropped = space.addable(current), space.droppable(current)
    bounds = bounds_until_settled(engine, current, added, dropped, most_small)
    assert not np.isnan(bounds).any()
    matrix = path.sample.design.matrix()
    for place, term in enumerate([*added, *dropped]):
        exog = matrix[:, space.columns(moved(current, term))]
        model = sm.GLM(frame.y, exog, FAMILIES[kind], var_weights=weights)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # statsmodels may stop short of the least deviance, but never below it.
            try:
                reached = model.fit(tol=1e-12).deviance
            except ValueError:  # it has diverged
                reached = np.inf
        assert not (bounds[place] > reached * (1 + 1e-8)).any()


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("seed", range(3))
def test_the_walk_is_that_of_fitting_every_move(kind, direction, seed, monkeypatch):
    frame = skewed(kind, seed, 300).assign(twin=lambda f: 3 * f.x0 * (seed == 0))

    def walk():
        options = {"family": FAMILIES[kind], "criteria": "aic"}
        return ms.select("y ~ . + g:x0", frame, ms.Stepwise(direction), **options)

    bounded = walk()
    family = type(bounded.path.fitter.family)
    monkeypatch.setattr(family, "has_steady_curvature", False)
    plain = walk().table
    assert bounded.table.candidate.tolist() == plain.candidate.tolist()
    assert bounded.table.stop.tolist() == plain.stop.tolist()
    assert bounded.table.separated.tolist() == plain.separated.tolist()
    assert values(bounded.table.deviance) == close(plain.deviance)


def test_most_moves_need_no_fit(monkeypatch):
    monkeypatch.setattr(bounded_moves, "_MOST_SMALL_WORK", 0)
    frame = noise(2000, 60).assign(y=lambda f: f.y + f.x0 / 4 > 0)
    fits = []
    solve = Generalized.solve
    monkeypatch.setattr(
        Generalized, "solve", lambda *arguments: fits.append(1) or solve(*arguments)
    )
    steps = len(ms.select("y ~ .", frame, ms.Stepwise()).table)
    assert steps > 40 and len(fits) < 4 * steps


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("intercept", ["1", "0"])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_listed_fits_are_statsmodels(kind, intercept, direction):
    frame = skewed(kind, 1, 300).assign(w=np.resize([1, 2, 5], 300))
    formula = f"y ~ {intercept} + x0 + x1 + x2 + x3 + x4 + offset(x5 / 50)"
    options = {"family": FAMILIES[kind], "weights": "w", "criteria": "aic"}
    sel = ms.select(formula, frame, ms.Stepwise(direction), **options)
    for _, own in sel.params.groupby("candidate"):
        exog = frame.assign(Intercept=1.0)[own.term]
        model = sm.GLM(
            frame.y, exog, FAMILIES[kind], offset=frame.x5 / 50, var_weights=frame.w
        )
        expected = model.fit(tol=1e-11, tol_criterion="params", maxiter=500).params
        assert values(own.estimate) == close(expected, 1e-8, 1e-10)


def test_a_small_backward_search_calls_the_solver_only_to_start(monkeypatch):
    frame = noise(1000, 20).assign(y=lambda f: f.y + f.iloc[:, :10].sum(axis=1) / 4 > 0)
    fits = []
    fit = Solver.fit
    monkeypatch.setattr(
        Solver, "fit", lambda *arguments: fits.append(1) or fit(*arguments)
    )
    table = ms.select("y ~ .", frame, ms.Stepwise("backward"), criteria="aic").table
    assert len(table) == 21 and len(fits) == 1
