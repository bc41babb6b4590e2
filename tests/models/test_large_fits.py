"""The savings that only wide or tall GLMs get must leave their answers alone."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms
from modelsel_sm.families import Response, resolve_family
from modelsel_sm.fitting import generalized
from modelsel_sm.kernels.gram import MOST_DRIFT, Gram
from modelsel_sm.support import progress

FAMILIES = {
    "logit": families.Binomial(),
    "probit": families.Binomial(links.Probit()),
    "poisson": families.Poisson(),
    "gamma": families.Gamma(links.Log()),
}


def draw(name, eta, rng):
    mean = FAMILIES[name].fitted(np.asarray(eta))
    if name == "gamma":
        return rng.gamma(2, mean / 2)
    return rng.poisson(mean) if name == "poisson" else rng.binomial(1, mean)


def regression(name, rows, columns):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    x[:, 1:] += 0.5 * x[:, :-1]
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(y=draw(name, 0.4 * (x[:, 0] - x[:, 3]), rng))


def stock_fit(y, exog, name, **options):
    model = sm.GLM(y, exog, FAMILIES[name], **options)
    return model.fit(tol=1e-13, tol_criterion="params")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("shift", [0, 2000])
def test_a_tall_fit_is_that_of_statsmodels(name, shift):
    frame = regression(name, 40_000, 12)
    rng = np.random.default_rng(1)
    weights = rng.integers(1, 4, len(frame)) if shift else np.ones(len(frame))
    exog = sm.add_constant(frame.drop(columns="y"))
    expected = stock_fit(frame.y, exog, name, var_weights=weights)

    moved = frame.assign(x5=frame.x5 + shift)
    fit = ms.glm("y ~ .", moved, family=FAMILIES[name], weights=weights).fit()
    assert fit.converged
    assert_allclose(fit.params[1:], expected.params[1:], rtol=0, atol=2e-9)
    assert_allclose(fit.bse[1:], expected.bse[1:], rtol=1e-8)
    assert_allclose(fit.deviance, expected.deviance, rtol=1e-12)


@pytest.mark.parametrize("name", ["logit", "poisson"])
@pytest.mark.parametrize("rows", [[0, 17, 34], [1, 2, 3]])
def test_a_rare_level_separates_a_tall_fit(name, rows):
    frame = regression(name, 40_000, 12).assign(rare=0.0)
    frame.loc[rows, ["rare", "y"]] = 1, 0
    with pytest.warns(UserWarning, match="separat"):
        fit = ms.glm("y ~ .", frame, family=FAMILIES[name]).fit()
    rest = frame.drop(index=rows, columns="rare")
    expected = stock_fit(rest.y, sm.add_constant(rest.drop(columns="y")), name)
    assert_allclose(fit.params[:-1], expected.params, rtol=0, atol=1e-7)


def test_a_level_that_separates_only_some_rows_is_finite():
    frame = regression("logit", 40_000, 12).assign(rare=0.0)
    frame.loc[[0, 17, 34], ["rare", "y"]] = 1, 0
    frame.loc[1, ["rare", "y"]] = 1, 1
    fit = ms.glm("y ~ .", frame, family="binomial").fit()
    expected = stock_fit(frame.y, sm.add_constant(frame.drop(columns="y")), "logit")
    assert_allclose(fit.params, expected.params, rtol=0, atol=1e-7)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_step_of_a_wide_search_is_fitted_in_full(name):
    frame = regression(name, 2000, 22)
    structure = ms.Stepwise("backward")
    table = ms.select("y ~ .", frame, structure, family=FAMILIES[name]).table
    for formula, deviance in zip(table.formula, table.deviance, strict=True):
        model = sm.GLM.from_formula(formula, frame, family=FAMILIES[name])
        assert_allclose(deviance, model.fit(tol=1e-12).deviance, rtol=1e-11)


def curve(rows):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, rows)
    # The noise is greatest where the leverage is.
    rate = np.exp(np.sin(3 * x)) * rng.gamma(1 / (0.01 + x**8), 0.01 + x**8)
    return pd.DataFrame({"x": x, "y": rng.poisson(rate)})


def test_a_tall_ladder_has_the_deviances_and_leverages_of_statsmodels():
    frame = curve(36_000)
    structure = ms.Polynomial(max_degree=15)
    alone, paired = (
        ms.select("y ~ x", frame, structure, family="poisson", n_jobs=jobs)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(alone.table, paired.table, check_exact=True)

    path = paired.path
    blocks = list(path.fitter.diagnoses(path.column_sets))
    leverage = np.hstack([block.leverage for block in blocks])
    squares = np.hstack([block.squares for block in blocks])
    for degree in (1, 11, 15):
        exog = np.polynomial.legendre.legvander(frame.x, degree)
        expected = stock_fit(frame.y, exog, "poisson")
        assert_allclose(alone.table.deviance[degree], expected.deviance, rtol=1e-12)
        assert_allclose(leverage[degree], expected.get_hat_matrix_diag(), rtol=1e-7)
        assert_allclose(squares[degree], expected.resid_pearson**2, 1e-7, 1e-8)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_descent_does_not_crawl_on_rounding_error(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=1500)
    y = rng.random(1500) < 1 / (1 + np.exp(-np.sin(2 * x)))
    structure = ms.Polynomial(max_degree=22)
    frame = pd.DataFrame({"x": x, "y": y})
    path = ms.select("y ~ x", frame, structure, family="binomial", criteria="bic").path
    assert max(path.fitter.scored(step).steps for step in path.column_sets) < 150


def test_fits_and_diagnoses_report_progress(monkeypatch):
    counts = {}

    def tracked(items, label, unit, total):
        counts[label] = max(total, counts.get(label, 0))
        return progress.tracked(items, label, unit, total)

    monkeypatch.setattr(generalized, "tracked", tracked)
    ms.select("y ~ x", curve(200), ms.Polynomial(max_degree=4), family="poisson")
    assert counts["Fitting"] == counts["Diagnosing"] == 5


@pytest.mark.parametrize("seed", range(5))
def test_mended_products_stay_within_the_drift_in_every_direction(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((21, 900))
    # The first column rests on a few rows, whose weights will vanish.
    matrix[0, 5:] *= 1e-6
    weights = np.ones(900)
    earlier = Gram(matrix[:0:-1])
    earlier.renew(weights)
    gram = Gram(matrix)
    gram.inherit(earlier, np.array([-1, *range(19, -1, -1)]))
    reuses = 0
    for step in range(40):
        weights = weights * np.exp(0.03 * rng.standard_normal(900))
        weights[:5] /= 3 if step > 5 else 1
        gram.approach(weights)
        reuses += not gram.is_exact
        root = np.linalg.inv(np.linalg.cholesky(gram.products))
        ratios = np.linalg.eigvalsh(root @ (matrix * weights) @ matrix.T @ root.T)
        assert np.abs(ratios - 1).max() <= MOST_DRIFT
    assert reuses > 10


def exact_deviance(name, y, eta):
    y = mpmath.mpf(float(y))
    mean = mpmath.exp(float(eta))
    if name == "logit":
        return 2 * mpmath.log1p(1 / mean if y else mean)
    if name == "gamma":
        return 2 * (y / mean - 1 - mpmath.log(y / mean))
    return 2 * (mean - y + (y * mpmath.log(y / mean) if y else 0))


@pytest.mark.parametrize("name", ["logit", "poisson", "gamma"])
@pytest.mark.parametrize("error", [1e-4, 0.05, 1, 30])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_summed_deviances_keep_their_digits(name, error, is_weighted):
    rng = np.random.default_rng(3)
    noise = error * rng.standard_normal(300)
    weights = rng.uniform(0.1, 9, 300) if is_weighted else np.ones(300)
    if name == "logit":
        y = rng.integers(2, size=300).astype(float)
        eta = (1 - 2 * y) * 4 * np.log(error) + noise
    else:
        y = rng.integers(1, 50, 300).astype(float)
        eta = np.log(y) + noise
    likelihood = resolve_family(FAMILIES[name]).likelihood(Response.of(y, weights))
    with np.errstate(all="ignore"):
        deviance = likelihood(eta).deviance
    with mpmath.workdps(40):
        rows = [float(exact_deviance(name, *row)) for row in zip(y, eta, strict=True)]
    assert_allclose(deviance, weights @ rows, rtol=1e-11)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_fit_in_parts_is_that_of_statsmodels_on_any_threads(name, monkeypatch):
    frame = regression(name, 110_000, 19)
    weights = np.random.default_rng(3).integers(1, 4, len(frame))
    exog = sm.add_constant(frame.drop(columns="y"))
    expected = stock_fit(frame.y, exog, name, var_weights=weights, offset=frame.x1 / 50)
    formula = "y ~ . + offset(x1 / 50)"

    def fit_on(threads):
        target = "modelsel_sm.models.generalized.thread_count"
        monkeypatch.setattr(target, lambda n_jobs: threads)
        return ms.glm(formula, frame, family=FAMILIES[name], weights=weights).fit()

    fit = fit_on(3)
    assert_allclose(fit.params, expected.params, rtol=0, atol=2e-9)
    assert_allclose(fit.bse, expected.bse, rtol=1e-8)
    assert_allclose(fit.deviance, expected.deviance, rtol=1e-12)
    alone = fit_on(1)
    pd.testing.assert_series_equal(alone.params, fit.params, check_exact=True)
    pd.testing.assert_series_equal(alone.bse, fit.bse, check_exact=True)
