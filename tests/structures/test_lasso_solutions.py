"""The lasso's fits are glmnet's and scikit-learn's, and meet their conditions."""

from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet, Ridge, lars_path
from sklearn.model_selection import PredefinedSplit

import modelsel_sm as ms
from modelsel_sm.kernels.lasso import screening
from tests import datasets
from tests.helpers import close, noise, values

LINES = (Path(__file__).parents[1] / "reference" / "lasso.tsv").read_text().splitlines()
GLMNET = {
    name: np.array(numbers, dtype=float)
    for name, *numbers in (line.split("\t") for line in LINES)
}
HITTERS = datasets.load("ISLR", "Hitters").dropna()[:260]
HITTERS = HITTERS.assign(rich=HITTERS.Salary > 425)
TERMS = (
    "Hits + Runs + RBI + Walks + CAtBat + CHits + CHmRun + CRuns + CRBI + PutOuts "
    "+ Assists + Errors"
)
LINKS = sm.families.links
CASES = {
    "gaussian": ("Salary", "AtBat", None, 100),
    "binomial": ("rich", "AtBat / 500", "binomial", 0.05),
    "poisson": ("HmRun", "log(AtBat)", "poisson", 1),
    "gamma": ("Salary", "log(AtBat)", sm.families.Gamma(LINKS.Log()), 0.1),
}


def fitted(data, structure, formula="y ~ .", **options):
    return ms.select(formula, data, structure, criteria="vc_bound", **options)


def standardised(frame):
    x = frame.drop(columns="y").to_numpy()
    return (x - x.mean(axis=0)) / x.std(axis=0)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("name", CASES)
def test_predictions_are_glmnets_with_weights_and_offsets(name, l1_ratio):
    response, offset, family, top = CASES[name]
    lasso = ms.Lasso(top * np.array([1, 0.1, 0.01]), l1_ratio=l1_ratio)
    formula = f"{response} ~ {TERMS} + offset({offset})"
    sel = ms.select(
        formula, HITTERS, lasso, criteria="aic", family=family, weights="Years"
    )
    found = sel.predict(HITTERS[:8]).to_numpy().T.ravel()
    assert found == close(GLMNET[f"{name} {l1_ratio}"], rel=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "binomial"])
def test_the_default_penalties_and_their_cv_are_glmnets(name):
    cv = ms.CrossValidation(PredefinedSplit(np.arange(260) % 5))
    formula = f"{CASES[name][0]} ~ {TERMS}"
    table = ms.select(formula, HITTERS, ms.Lasso(), criteria=cv).table
    some = table.iloc[[0, 19, 39, 59, 79, 99]]
    assert len(table) == 100
    assert values(some.alpha) == close(GLMNET[f"{name} grid"], rel=1e-7)
    assert values(some.cv) == close(GLMNET[f"{name} cv"], rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.02])
@pytest.mark.parametrize("shape", [(80, 10), (30, 700)])
def test_predictions_are_scikit_learns(shape, l1_ratio):
    data = noise(*shape)
    data["y"] += 2 * data.x0 - data.x1
    x = standardised(data)
    sel = fitted(data, ms.Lasso(l1_ratio=l1_ratio))
    predictions = sel.predict(data).to_numpy()
    for place in (0, 30, 70):
        alpha = sel.table.alpha[place]
        net = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6)
        net.fit(x, data.y)
        assert predictions[:, place] == close(net.predict(x), rel=0, abs=1e-7)
        assert sel.table.n_terms[place] == np.sum(np.abs(net.coef_) > 1e-12)


def test_spectra_follow_the_exact_homotopy():
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.arange(60) - np.linspace(0, 60, 12)[:, None]) / 15) ** 2))
    x = rng.random((50, 12)) @ peaks + 1e-4 * rng.standard_normal((50, 60))
    data = pd.DataFrame(x).add_prefix("x")
    data["y"] = x[:, 10] - x[:, 14] + 1e-3 * rng.standard_normal(50)
    z = standardised(data)
    centred = 1e4 * values(data.y - data.y.mean())
    knots, _, params = lars_path(z, centred, method="lasso", alpha_min=1e-4)
    sel = fitted(data, ms.Lasso(knots[1::10] / 1e4))
    expected = data.y.mean() + z @ params[:, 1::10] / 1e4
    assert sel.predict(data).to_numpy() == close(expected, rel=0, abs=1e-8)


def test_the_default_penalties_go_on_while_least_squares_is_far_off():
    data = noise(100, 5)
    data["x1"] = data.x0 + data.x1 / 1000
    data["y"] = data.x0 + 300 * (data.x1 - data.x0) + data.y / 100
    table = fitted(data, ms.Lasso()).table
    assert len(table) == 100
    assert table.rss[99] == pytest.approx(ms.ols("y ~ .", data).fit().ssr, rel=0.01)


def test_adaptive_weights_come_from_a_light_ridge():
    data = noise(60, 6)
    data["y"] += 2 * data.x0 - data.x1 + data.x2 / 3
    x = standardised(data)
    sizes = np.abs(Ridge(60 * (6 / 60) ** 2).fit(x, data.y).coef_)
    net = ElasticNet(0.02, l1_ratio=1, tol=1e-13).fit(x * sizes, data.y)
    model = fitted(data, ms.Lasso(0.02, adaptive=True)).best()
    assert values(model.predict(data)) == close(net.predict(x * sizes), abs=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("outsiders", [2, 20])
def test_screening_never_changes_a_fit(family, outsiders, monkeypatch):
    data = noise(40, 200)
    data["g"] = np.resize(list("abcd"), 40)
    data["y"] += data.x0 + data.x1 + 2 * (data.g == "a")
    if family == "binomial":
        data["y"] = data.y > 0
    lasso = ms.Lasso(include="x5")
    unscreened = fitted(data, lasso)
    monkeypatch.setattr(screening, "_OUTSIDERS", outsiders)
    screened = fitted(data, lasso)
    assert list(screened.table.terms) == list(unscreened.table.terms)
    expected = unscreened.predict(data)
    assert screened.predict(data).to_numpy() == close(expected, rel=0, abs=1e-6)


FAMILIES = [
    sm.families.Gaussian(),
    sm.families.Binomial(),
    sm.families.Binomial(LINKS.Probit()),
    sm.families.Binomial(LINKS.CLogLog()),
    sm.families.Poisson(),
    sm.families.Gamma(LINKS.Log()),
    sm.families.Gaussian(LINKS.Log()),
    sm.families.InverseGaussian(LINKS.Log()),
    sm.families.Tweedie(var_power=1.5),
    "negative_binomial",
]
MARGINS = {"x:g": ["x", "g"]}


def drawn(seed, family):
    rng = np.random.default_rng(seed)
    x, z, u, o = rng.standard_normal((4, 90))
    g = rng.permutation(np.resize(list("aabcd"), 90))
    data = pd.DataFrame({"x": 5 + x, "z": 30 * (x + z / 3), "u": u, "o": o / 5, "g": g})
    data["w"] = rng.uniform(0.5, 3, 90)
    eta = (x * (g == "a") + np.sin(2 * u) + (g == "b") + o / 3) / 2
    if isinstance(family, sm.families.Binomial):
        return data.assign(y=(eta + rng.logistic(size=90) > 0).astype(float))
    y = rng.gamma(4, np.exp(eta + 1) / 4)
    return data.assign(y=rng.poisson(2 * y) + 1.0)


def orthonormal_blocks(data, formula, intercept):
    """Return each term's columns beyond its margins, with weighted mean square 1."""
    matrix = patsy.dmatrix(formula, data)
    roots = np.sqrt(values(data.w / data.w.sum()))[:, None]
    columns = {
        name: np.asarray(matrix)[:, own] * roots
        for name, own in matrix.design_info.term_name_slices.items()
    }
    blocks = {}
    for name, own in columns.items():
        lower = [columns[margin] for margin in MARGINS.get(name, ())]
        if intercept and name != "Intercept":
            lower.append(roots)
        if lower:
            basis = orth(np.hstack(lower))
            own = own - basis @ (basis.T @ own)
        blocks[name] = orth(own) / roots
    return blocks


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(FAMILIES),
    l1_ratio=st.sampled_from([1, 0.9, 0.3]),
    include=st.sampled_from([(), ("z",), ("g",)]),
    intercept=st.booleans(),
)
def test_every_fit_meets_the_conditions_for_a_minimum(
    seed, family, l1_ratio, include, intercept
):
    data = drawn(seed, family)
    terms = "x * g + z + bs(u, df=4)" if intercept else "0 + g + x + z + bs(u, df=4)"
    lasso = ms.Lasso([0.3, 0.05, 0.01, 1e-4], l1_ratio=l1_ratio, include=include)
    formula = f"y ~ {terms} + offset(o)"
    sel = ms.select(formula, data, lasso, criteria="aic", weights="w", family=family)
    blocks = orthonormal_blocks(data, terms, intercept)
    design = patsy.dmatrix(terms, data, return_type="dataframe")
    ends = np.cumsum([block.shape[1] for block in blocks.values()])
    for row in sel.table.itertuples():
        model = sel.model(row.candidate)
        eta = values(design @ model.params[design.columns] + data.o)
        mean = values(model.predict(data))
        slope = model.family.link.inverse_deriv(eta)
        score = data.w * (data.y - mean) * slope / model.family.variance(mean)
        matrix = np.hstack(list(blocks.values()))
        params = np.linalg.lstsq(matrix, eta - data.o, rcond=None)[0]
        for name, own in zip(blocks, np.split(params, ends), strict=False):
            gradient = values(score) @ blocks[name] / data.w.sum()
            alpha = 0 if name in ("Intercept", *include) else row.alpha
            threshold = alpha * l1_ratio * len(own) ** 0.5
            length = np.linalg.norm(own)
            if length < 1e-10:
                assert np.linalg.norm(gradient) <= threshold + 1e-6, name
            else:
                pull = threshold * own / length + alpha * (1 - l1_ratio) * own
                assert gradient == close(pull, rel=0, abs=2e-6), name


@pytest.mark.parametrize(
    "family",
    [
        sm.families.Gamma(),
        sm.families.Poisson(LINKS.Identity()),
        sm.families.Binomial(LINKS.Log()),
    ],
)
def test_a_link_with_walls_reaches_the_constrained_minimum(family):
    data = drawn(1, family)[["x", "u", "y"]]
    x = np.c_[np.ones(90), standardised(data)]
    model = ms.select(
        "y ~ .", data, ms.Lasso(0.02), criteria="aic", family=family
    ).best()

    def objective(params):
        with np.errstate(all="ignore"):
            mean = family.link.inverse(x @ params)
        if mean.min() <= 0 or (data.y.max() == 1 and mean.max() >= 1):
            return np.inf
        return family.deviance(data.y, mean) / 180 + 0.02 * np.abs(params[1:]).sum()

    found = np.linalg.lstsq(x, family.link(model.predict(data)), rcond=None)[0]
    start = [family.link(data.y.mean()), 0, 0]
    options = {"xatol": 1e-9, "fatol": 1e-12}
    best = minimize(objective, start, method="Nelder-Mead", options=options)
    assert objective(found) <= best.fun + 1e-8


@pytest.mark.parametrize(
    ("options", "family", "extra", "rel"),
    [
        ({}, None, 0, 1e-5),
        ({"l1_ratio": 0.3, "include": "z"}, None, 0, 1e-5),
        ({"l1_ratio": 0.02, "include": "z"}, None, 60, 1e-5),
        ({"adaptive": True}, None, 0, 1e-5),
        ({"adaptive": True, "l1_ratio": 0.5}, None, 60, 1e-5),
        ({"l1_ratio": 0.7}, "quasipoisson", 0, 1e-3),
    ],
)
def test_complexity_is_the_divergence_of_the_fitted_values(options, family, extra, rel):
    data = drawn(0, None)[:40].drop(columns="o")
    data = data.join(noise(40, extra).drop(columns="y"))
    lasso = ms.Lasso([1, 0.3, 0.1], **options)

    def selection(y):
        formula = "y ~ . - w + x:g"
        return fitted(data.assign(y=y), lasso, formula, weights="w", family=family)

    sel = selection(data.y)
    before = sel.predict(data).to_numpy()
    step = 1e-4 if family else 1e-6
    divergence = sum(
        selection(data.y + step * nudge).predict(data).to_numpy()[row] - before[row]
        for row, nudge in enumerate(np.eye(40))
    )
    assert values(sel.table.complexity) == close(divergence / step, rel=rel)


def test_a_relaxed_fits_complexity_is_its_covariance_with_the_response():
    rng = np.random.default_rng(0)
    data = noise(60, 16)
    data["x1"] += data.x0 / 2
    mean = values(data.x0 + data.x1 / 4)
    path = fitted(data, ms.Lasso(0.15, relax=True)).path
    rows = path.sample.design.rows
    errors = rng.standard_normal((400, 60))
    fits = [path.refit(None, mean + error) for error in errors]
    moves = np.array([fit.predict(rows) for fit in fits]) - mean[:, None]
    covariance = np.einsum("ij,ijk->k", errors, moves) / 400
    complexity = np.mean([fit.complexity for fit in fits], axis=0)
    assert complexity == close(covariance, rel=0.08)
    assert complexity[-1] > 1.5 * complexity[0]


@pytest.mark.parametrize("is_collinear", [False, True])
def test_a_large_glm_keeps_its_digits_in_single_precision(is_collinear):
    data = noise(9000, 40)
    if is_collinear:
        data["x2"] = data.x3 + data.x2 / 1e4
    data["y"] = (data.x0 - data.x1 + 2 * data.y > 0).astype(float)
    x = standardised(data)
    path = fitted(data, ms.Lasso(), family="binomial").path
    alphas = np.array(path.keys)
    for fits, tolerance in ((path, 1e-7), (path.refit(np.arange(9000)), 1e-4)):
        means = fits.predict(fits.sample.design.rows)
        gradients = x.T @ (values(data.y)[:, None] - means) / 9000
        signs = np.sign([fits.params(place)[1][1:] for place in range(100)]).T
        assert (np.abs(gradients) < alphas + tolerance).all()
        assert np.abs(gradients - alphas * signs)[signs != 0].max() < tolerance
