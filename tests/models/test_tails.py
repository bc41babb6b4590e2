"""Ladders whose tails are set apart must be those that all the rows would give."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import modelsel_sm as ms
from modelsel_sm.fitting.generalized import Generalized

ROWS = 6000
FAMILIES = {
    "logit": families.Binomial(),
    "probit": families.Binomial(links.Probit()),
    "poisson": families.Poisson(),
    "gamma": families.Gamma(links.Log()),
}


def sample(name):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.standard_normal((ROWS, 2)), columns=["x", "z"])
    mean = FAMILIES[name].fitted(np.sin(2 * frame.x.to_numpy()))
    if name == "gamma":
        y = rng.gamma(2, mean / 2)
    else:
        y = rng.poisson(mean) if name == "poisson" else rng.binomial(1, mean)
    return frame.assign(y=y, w=rng.integers(1, 4, ROWS), o=0.1 * rng.random(ROWS))


@pytest.fixture
def solved(monkeypatch):
    """The sets of columns that were fitted on all the rows."""
    calls = []
    solve = Generalized._solve

    def counted(fitter, columns, *others):
        calls.append(columns)
        return solve(fitter, columns, *others)

    monkeypatch.setattr(Generalized, "_solve", counted)
    return calls


def ladder(formula, frame, name, degree=9, **options):
    structure = ms.Polynomial("x", max_degree=degree)
    return ms.select(formula, frame, structure, family=FAMILIES[name], **options)


@pytest.mark.parametrize("name", FAMILIES)
def test_fits_and_leverages_are_those_of_statsmodels(name, solved):
    frame = sample(name)
    formula = "y ~ x + z + I(2 * z) + offset(o)"
    selection = ladder(formula, frame, name, weights="w")
    assert len(solved) == 1

    path = selection.path
    blocks = path.fitter.diagnoses(path.column_sets)
    leverage = np.hstack([block.leverage for block in blocks])
    for degree in (1, 4, 9):
        powers = np.polynomial.hermite_e.hermevander(frame.x, degree)
        exog = np.column_stack([powers / powers.std(axis=0).clip(1), frame.z])
        model = sm.GLM(frame.y, exog, FAMILIES[name], frame.o, var_weights=frame.w)
        eta = path.fitter.scored(path.column_sets[degree]).eta
        # From its own start, statsmodels diverges in the tails.
        close = 0.999 * np.linalg.lstsq(exog, eta - frame.o, rcond=None)[0]
        expected = model.fit(close, method="newton", max_start_irls=0, tol=1e-11)
        assert_allclose(selection.table.deviance[degree], expected.deviance, 1e-12)
        assert_allclose(eta, exog @ expected.params + frame.o, 1e-6, 1e-6)
        hat = expected.get_hat_matrix_diag(observed=False)
        assert_allclose(leverage[degree], hat, rtol=1e-5)


def test_a_ladder_may_begin_with_no_column(solved):
    frame = sample("logit")
    table = ladder("y ~ 0 + x", frame, "logit").table
    assert len(solved) == 1
    exog = np.vander(frame.x / 3, 10)[:, :-1]
    expected = sm.GLM(frame.y, exog, FAMILIES["logit"]).fit(tol=1e-12)
    assert_allclose(table.deviance[9], expected.deviance, rtol=1e-11)


@pytest.mark.parametrize("count", [3, 1500], ids=["in the tails", "in the bulk"])
def test_a_level_without_events_separates_every_degree(count):
    frame = sample("logit").assign(rare=0.0)
    frame.loc[: count - 1, ["rare", "y"]] = 1, 0
    selection = ladder("y ~ x + rare", frame, "logit")
    assert selection.table.separated.all()

    rest = frame[count:]
    exog = np.vander(rest.x / 3, 10)
    expected = sm.GLM(rest.y, exog, FAMILIES["logit"]).fit(tol=1e-12)
    assert_allclose(selection.table.deviance[9], expected.deviance, rtol=1e-10)

    # Firth's coefficients solve Xᵀ(y − μ + h(½ − μ)) = 0.
    path = selection.path
    matrix = path.fitter.design.matrix()
    mean = expit(matrix @ path.coefficients[:, 9])
    q, _ = np.linalg.qr(matrix * np.sqrt(mean * (1 - mean))[:, None])
    adjusted = frame.y - mean + np.square(q).sum(axis=1) * (0.5 - mean)
    assert_allclose(adjusted @ matrix / np.linalg.norm(matrix, axis=0), 0, atol=1e-6)


def test_a_response_with_no_events_is_separated():
    frame = sample("poisson").assign(y=0)
    assert ladder("y ~ x", frame, "poisson", criteria="bic").table.separated.all()


def test_the_table_depends_on_neither_the_row_order_nor_the_threads():
    rng = np.random.default_rng(5)
    x = rng.standard_normal(30_000)
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(np.sin(2 * x)))})
    table = ladder("y ~ x", frame, "poisson", 18, n_jobs=1).table
    paired = ladder("y ~ x", frame, "poisson", 18, n_jobs=2).table
    pd.testing.assert_frame_equal(paired, table, check_exact=True)
    ordered = ladder("y ~ x", frame.sort_values("x"), "poisson", 18).table
    pd.testing.assert_frame_equal(ordered, table, rtol=1e-8)
