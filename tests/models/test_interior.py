"""Curves that outgrow their basis must still reach their least deviance."""

import pickle
from functools import cache

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms

DEGREE = 12
FAMILIES = {
    "logit": "binomial",
    "poisson": "poisson",
    "probit": families.Binomial(links.Probit()),
    "cloglog": families.Binomial(links.CLogLog()),
    "log": families.Binomial(links.Log()),
    "negative_binomial": "negative_binomial",
    "tweedie": families.Tweedie(var_power=1.5),
}


def sample(name, seed=0, rows=400):
    rng = np.random.default_rng(seed)
    x = np.exp(2.5 * rng.standard_normal(rows))
    if name in ("logit", "probit", "cloglog"):
        y = rng.binomial(1, x / (1 + x))
    elif name == "log":
        y = rng.binomial(1, 0.7 / (1 + x))
    else:
        y = rng.poisson(rng.gamma(2, 0.5, rows) * 3 / (1 + x))
    return pd.DataFrame({"x": x, "y": y})


def ladder(frame, name="logit", formula="y ~ x", structure=None):
    structure = structure or ms.Polynomial("x", max_degree=DEGREE)
    return ms.select(formula, frame, structure, family=FAMILIES[name], criteria="bic")


@cache
def selection_of(name):
    return ladder(sample(name), name)


def each(function, values):
    return np.array([function(value) for value in values])


def exact_bounds(name, y, columns, eta):
    """Bracket the least deviance over some columns, taking ``eta`` only as a hint.

    Any coefficients give an upper bound. By duality, any valid means m for which
    Xᵀ(y − m) = 0 give a lower one. Newton's method behind a faint barrier finds both.
    """

    def solved(weights, target):
        products = mpmath.matrix(((columns.T * weights) @ columns).tolist())
        params = mpmath.lu_solve(products, mpmath.matrix((target @ columns).tolist()))
        return columns @ np.array(list(params))

    def x_log_x(values):
        return each(lambda v: v * mpmath.log(v) if v else 0, values).sum()

    is_logit = name == "logit"
    side = 2 * y - 1 if is_logit else -1 * (y == 0)
    y = each(mpmath.mpf, y.tolist())
    saturated = 0 if is_logit else x_log_x(y) - y.sum()
    nearness = 1 / (1 + each(mpmath.mpf, eta.tolist()) ** 2)
    eta = solved(nearness, nearness * eta)
    for _ in range(40):
        odds = each(mpmath.exp, eta)
        mean = odds / (1 + odds) if is_logit else odds
        push = 1e-9 * side / (1 + np.abs(eta))
        weights = (mean / (1 + odds) if is_logit else mean) + push**2 / 1e-9
        step = solved(weights, y - mean + push)
        dual = mean - push + weights * step
        if dual.min() >= 0 and (dual.max() <= 1 or not is_logit):
            break
        eta = eta + step / max(1, 2 * np.abs(step / (1 + np.abs(eta))).max())
    else:
        pytest.fail("No lower bound lies near this fit.")
    if is_logit:
        upper = each(mpmath.log1p, odds).sum() - y @ eta
        lower = -x_log_x(dual) - x_log_x(1 - dual)
    else:
        upper = saturated + mean.sum() - y @ eta
        lower = saturated + dual.sum() - x_log_x(dual)
    return float(2 * lower), float(2 * upper)


def assert_is_least(selection, name, frame, columns_at):
    path = selection.path
    eta = path.fitter.scored(path.column_sets[-1]).eta
    assert np.abs(eta).max() > 1e13
    with mpmath.workdps(200):
        columns = each(columns_at, map(mpmath.mpf, frame.x))
        lower, upper = exact_bounds(name, frame.y.to_numpy(), columns, eta)
    assert_allclose(
        selection.table.deviance.iloc[-1], [lower, upper], rtol=0, atol=1e-5
    )


@pytest.mark.parametrize("name", ["logit", "poisson"])
def test_a_polynomial_reaches_the_least_deviance(name):
    def powers(x):
        return [x**k for k in range(DEGREE + 1)]

    assert_is_least(selection_of(name), name, sample(name), powers)


def test_so_does_one_through_the_origin():
    frame = sample("logit")
    selection = ladder(frame, formula="y ~ 0 + x")
    assert_is_least(
        selection, "logit", frame, lambda x: [x ** (k + 1) for k in range(DEGREE)]
    )


def test_so_do_cosines():
    frame = sample("logit")
    structure = ms.Trigonometric(max_harmonics=9, domain=(0, 4000))

    def cosines(x):
        return [mpmath.cospi(k * x / 4000) for k in range(10)]

    assert_is_least(ladder(frame, structure=structure), "logit", frame, cosines)


def test_so_do_fourier_terms():
    frame = sample("logit")
    structure = ms.Trigonometric(max_harmonics=7, period=5000)

    def waves(x):
        sines = [mpmath.sinpi(k * x / 2500) for k in range(1, 8)]
        return sines + [mpmath.cospi(k * x / 2500) for k in range(8)]

    assert_is_least(ladder(frame, structure=structure), "logit", frame, waves)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_fits_depend_on_neither_the_row_order_nor_the_units(name):
    table = selection_of(name).table
    assert table.converged.all()
    frame = sample(name).sort_values("x").eval("x = 1000 * x")
    assert_allclose(ladder(frame, name).table.bic, table.bic, rtol=1e-7)


def test_levels_on_different_scales_are_fitted_as_if_apart():
    first = sample("logit").assign(g="a")
    second = sample("logit", seed=1).assign(g="b").eval("x = 3 * x")
    both = ladder(pd.concat([first, second], ignore_index=True), formula="y ~ x * g")
    apart = selection_of("logit").table.deviance + ladder(second).table.deviance
    assert_allclose(both.table.deviance, apart, rtol=1e-7)


@pytest.mark.parametrize("level", ["a", "z"], ids=["reference", "other"])
def test_a_level_without_events_adds_nothing(level):
    pure = sample("logit", seed=2, rows=20).assign(g=level, y=0)
    frame = pd.concat([sample("logit").assign(g="m"), pure], ignore_index=True)
    table = ladder(frame, formula="y ~ x + g").table
    assert_allclose(table.deviance, selection_of("logit").table.deviance, rtol=1e-7)


def test_a_saved_selection_keeps_its_curves():
    path = selection_of("logit").path
    loaded = pickle.loads(pickle.dumps(selection_of("logit"))).path
    top = path.column_sets[-1]
    assert_allclose(loaded.fitter.scored(top).eta, path.fitter.scored(top).eta)
    assert_allclose(loaded.excess_complexity, path.excess_complexity)


def test_the_lead_scores_a_curve_by_the_model_that_it_returns():
    frame = sample("logit", rows=3000)
    sel = ms.select("y ~ x", frame, ms.Polynomial(max_degree=12), family="binomial")
    table = sel.table
    assert table.separated.any()
    for row in table[table.separated].itertuples():
        mean = sel.model(row.candidate).predict(frame)
        own = families.Binomial().deviance(frame.y, mean)
        assert row.robust_bic >= own + row.complexity * np.log(3000) - 1e-3


def test_the_default_range_ends_where_useless_degrees_separate():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(2500)
    frame = pd.DataFrame({"x": x, "y": x + rng.logistic(size=2500) > 0})
    sel = ms.select("y ~ x", frame, ms.Polynomial())
    count = len(sel.table)
    longer = ms.select("y ~ x", frame, ms.Polynomial(max_degree=count)).table
    assert longer.separated.tolist() == count * [False] + [True]
    assert_allclose(sel.table.deviance, longer.deviance[:count], rtol=1e-7)
    loaded = pickle.loads(pickle.dumps(sel))
    assert_allclose(loaded.predict(frame), sel.predict(frame))
    assert len(sel.path.refit(np.arange(2000))) == count
