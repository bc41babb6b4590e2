"""Spline's numbers against mgcv, SciPy, statsmodels and dense algebra."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.interpolate import BSpline

import modelsel_sm as ms
from modelsel_sm.fitting import additive
from modelsel_sm.kernels.additive import knots, prior, reml
from modelsel_sm.kernels.additive.columns import Block, Spline, mirrored
from tests import datasets
from tests.helpers import close, values
from tests.reference import splines as reference
from tests.reference.spline_coverage import coverage

MGCV = json.loads(reference.ANSWERS.read_text())
AUTO = datasets.load("ISLR", "Auto")


@pytest.fixture
def _trusting(monkeypatch):
    """Take overdispersed counts at their word, as mgcv's Poisson family does."""
    monkeypatch.setattr(additive, "OVERDISPERSED", np.inf)


def assert_like_mgcv(family, fitter, within):
    """Check the fit, and return our standard errors over mgcv's."""
    sel, data = reference.select(family)
    model = sel.path.model(1)
    expected = MGCV[f"{fitter} {family}"]
    found = model.get_prediction(data[reference.CHECKED_ROWS])
    link = model.family.link
    eta = link(found.predicted_mean)
    se = found.se_mean / link.inverse_deriv(eta)
    assert values(model.edf) == close(expected["edf"], rel=within / 4, abs=within)
    assert np.abs((eta - expected["eta"]) / se).max() < within
    return se / expected["se"]


@pytest.mark.usefixtures("_trusting")
@pytest.mark.parametrize("family", reference.CASES)
def test_without_its_prior_it_finds_what_mgcv_does(family, monkeypatch):
    monkeypatch.setattr(prior, "_TO_KIND", 0)
    monkeypatch.setattr(prior, "_TO_CENTRE", 0)
    monkeypatch.setattr(reml, "_CAUTION", 1e-12)
    fitter = "gam" if family == "gaussian" else "bam"
    assert assert_like_mgcv(family, fitter, 0.005) == pytest.approx(1, rel=0.001)


@pytest.mark.usefixtures("_trusting")
@pytest.mark.parametrize("family", reference.CASES)
def test_with_its_prior_it_is_close_to_mgcvs_exact_reml(family):
    ratios = assert_like_mgcv(family, "gam", within=0.2)
    assert 0.98 < ratios.min() <= ratios.max() < 1.3


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_intervals_cover_the_truth_across_the_curve(family):
    assert coverage(family, rows=400, repeats=25) == close([0.95, 0.95], abs=0.04)


def scipy_basis(own, x):
    """B-splines, continued along their tangents."""
    splines = BSpline(np.pad(own, 3, "edge"), np.eye(len(own) + 2), 3)
    inside = x.clip(own[0], own[-1])
    return splines(inside) + (x - inside)[:, None] * splines(inside, 1)


@pytest.mark.parametrize("rows", [1, 7, 500])
def test_sparse_products_are_those_of_scipys_basis(rows):
    rng = np.random.default_rng(rows)
    dense = rng.standard_normal((rows, 3))
    inputs = rng.uniform(-1, 9, (3, rows))
    inputs[:, 0] = [0, 8, 1]
    every = [np.array([0, 0.01, 1, 2, 8]), np.array([2.0, 8]), np.arange(9.0)]
    splines = []
    start = 3
    for own in every:
        columns = slice(start, start + len(own) + 2)
        splines.append(Spline(own, columns))
        start = columns.stop
    block = Block.of(dense, splines, inputs)
    matrix = np.hstack([dense, *map(scipy_basis, every, inputs)])
    weights = rng.uniform(0, 2, rows)
    params = rng.standard_normal((start, 5))
    products = np.zeros((start, start))
    block.add_products(weights, products)
    assert mirrored(products) == close(matrix.T * weights @ matrix, abs=1e-9)
    assert block.times(params) == close(matrix @ params, abs=1e-10)
    assert block.times(params[:, 0]) == close(matrix @ params[:, 0], abs=1e-10)
    assert block.transposed(weights) == close(weights @ matrix, abs=1e-10)
    assert scipy_basis(every[0], inputs[0]) @ knots.line(every[0]) == close(
        inputs[0] / 8, abs=1e-12
    )


def columns_and_penalties(path):
    coding = path.fits.coding
    ((_, block),) = path.fits.basis.blocks(path.sample.design.rows)
    return block.times(coding.transform), coding.groups.spread(path.fits.penalties)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_every_candidate_solves_its_own_penalised_problem(family):
    formula = "cylinders ~ weight + horsepower + C(origin)"
    sel = ms.select(formula, AUTO, ms.Spline(), family=family, weights="year")
    columns, ridge = columns_and_penalties(sel.path)
    fitted = sel.predict(AUTO)
    for row, params in zip(sel.table.itertuples(), sel.path.fits.params.T, strict=True):
        mean = values(fitted[row.candidate])
        pull = values(AUTO.year * (AUTO.cylinders - mean)) @ columns
        assert pull == close(row.smoothing * ridge * params, rel=1e-5, abs=1e-3)
        products = columns.T * values(AUTO.year * (mean if family else 1)) @ columns
        hat = np.linalg.solve(products + np.diag(row.smoothing * ridge), products)
        assert row.complexity == pytest.approx(hat.trace())


def test_the_evidence_is_the_density_of_the_contrasts():
    data = AUTO[::5]
    sel = ms.select("mpg ~ weight + C(origin)", data, ms.Spline())
    columns, ridge = columns_and_penalties(sel.path)
    contrasts = np.linalg.svd(columns[:, :1])[0][:, 1:].T
    y = contrasts @ data.mpg
    spread = contrasts @ columns[:, 1:] / np.sqrt(ridge[1:])
    sigmas = np.geomspace(1, 20, 300)
    for row in sel.table.itertuples():
        unit = np.eye(len(y)) + spread @ spread.T / row.smoothing
        density = stats.multivariate_normal(cov=unit).pdf(y / sigmas[:, None])
        # The priors are 1/σ, and 1 for the intercept, whose column has length √n.
        total = (density / sigmas ** len(y)).sum() * np.log(sigmas[1] / sigmas[0])
        expected = -np.log(total / np.sqrt(len(data)))
        assert row.neg_log_evidence == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("family", [sm.families.Gaussian(), sm.families.Poisson()])
def test_with_everything_included_it_is_statsmodels_fit(family):
    formula = "cylinders ~ weight + C(origin) + offset(year / 100)"
    structure = ms.Spline(include=["weight", "C(origin)"])
    model = ms.select(formula, AUTO, structure, family=family).best()
    offset = AUTO.year / 100
    fit = smf.glm("cylinders ~ weight + C(origin)", AUTO, family=family, offset=offset)
    fit = fit.fit(tol=1e-12)
    expected = fit.get_prediction(AUTO, offset=values(offset))
    assert values(model.edf) == close([1, 1, 2])
    assert model.params.weight == pytest.approx(fit.params.weight)
    assert model.bse.weight == pytest.approx(fit.bse.weight, rel=1e-5)
    assert values(model.predict(AUTO)) == close(fit.fittedvalues, rel=1e-7)
    assert model.get_prediction(AUTO).se_mean == close(expected.se_mean, rel=1e-5)


def test_params_and_partial_effects_add_up_to_the_prediction():
    formula = "mpg ~ weight + horsepower * C(origin) + cylinders"
    model = ms.select(formula, AUTO, ms.Spline(["weight", "horsepower"])).best()
    new = pd.concat([AUTO, AUTO.assign(horsepower=2 * AUTO.horsepower)])
    terms = model.edf.index[1:]
    effects = {term: values(model.partial_effect(term, new).effect) for term in terms}
    predicted = values(model.predict(new))
    assert sum(effects.values()) + AUTO.mpg.mean() == close(predicted)
    for effect in effects.values():
        assert effect[: len(AUTO)].mean() == pytest.approx(0, abs=1e-9)

    params = model.params
    levels = params[[f"C(origin)[{level}]" for level in new.origin]]
    slopes = params[[f"horsepower:C(origin)[{level}]" for level in new.origin]]
    plain = params.Intercept + params.cylinders * new.cylinders + values(levels)
    plain += values(slopes) * new.horsepower
    assert values(plain) + effects["weight"] + effects["horsepower"] == close(predicted)
    assert model.edf.sum() == pytest.approx(model.complexity)
