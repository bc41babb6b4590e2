"""What every path must do, whichever structure made it."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import modelsel_sm as ms
from modelsel_sm.criteria.registry import BY_NAME, unmet
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.paths import ladder
from modelsel_sm.structures import kernel, knn, ridge


def frame():
    rng = np.random.default_rng(3)
    x, z, w = rng.uniform(0, 2, (3, 48))
    g = np.resize(list("abc"), 48)
    mean = np.exp(x - z / 2)
    y = mean + rng.normal(0, 0.3, 48)
    count = rng.poisson(mean * rng.gamma(2, 1.5, 48))
    return pd.DataFrame({"x": x, "z": z, "w": w, "g": g, "y": y, "count": count})


D = frame()
WIDE, COUNTS = "y ~ x + z + w + g", "count ~ x + z + g"
ESTIMATORS = {"line": LinearRegression(), "near": KNeighborsRegressor(3)}
SELECTIONS = {
    "polynomial": lambda: ms.select("y ~ x + g", D, ms.Polynomial()),
    "trigonometric": lambda: ms.select("y ~ x", D, ms.Trigonometric()),
    "best subset": lambda: ms.select(WIDE, D, ms.BestSubset()),
    "two best": lambda: ms.select(WIDE, D, ms.BestSubset(nbest=2)),
    "all subsets": lambda: ms.select(WIDE, D, ms.BestSubset(nbest="all")),
    "pruned": lambda: ms.select(WIDE, D, ms.BestSubset(prune_by="bic")),
    "forward": lambda: ms.select(WIDE, D, ms.Stepwise("forward")),
    "two-way": lambda: ms.select(WIDE, D, ms.Stepwise()),
    "poisson curve": lambda: ms.select(
        "count ~ x", D, ms.Polynomial(max_degree=2), family="poisson"
    ),
    "quasi subsets": lambda: ms.select(
        COUNTS, D, ms.BestSubset(), family="quasipoisson"
    ),
    "negative binomial": lambda: ms.select(
        "count ~ x + z", D, ms.Stepwise("forward"), family="negative_binomial"
    ),
    "knn": lambda: ms.select("y ~ x + z", D, ms.KNN()),
    "ridge": lambda: ms.select(WIDE, D, ms.Ridge()),
    "spline": lambda: ms.select(WIDE, D, ms.Spline()),
    "poisson spline": lambda: ms.select(COUNTS, D, ms.Spline(), family="poisson"),
    "poisson ridge": lambda: ms.select(COUNTS, D, ms.Ridge([1, 9]), family="poisson"),
    "kernel": lambda: ms.select(WIDE, D, ms.Kernel()),
    "lasso": lambda: ms.select(WIDE, D, ms.Lasso()),
    "relaxed lasso": lambda: ms.select(
        COUNTS, D, ms.Lasso([0.1, 1], relax=True), family="poisson"
    ),
    "estimators": lambda: ms.select(WIDE, D, ms.Estimators(ESTIMATORS)),
    "list": lambda: ms.select(WIDE, D, [ms.BestSubset(), ms.KNN([3, 5])]),
    "searches": lambda: ms.select(WIDE, D, [ms.BestSubset(), ms.Stepwise()]),
    "formulas": lambda: ms.compare(["y ~ x", "y ~ x + z"], D),
    "fits": lambda: ms.compare(
        [
            smf.poisson("count ~ x", D).fit(disp=0),
            smf.glm(COUNTS, D, family=sm.families.Poisson()).fit(),
        ]
    ),
}
every_path = pytest.mark.parametrize("name", SELECTIONS)


@cache
def selection(name):
    return SELECTIONS[name]()


@every_path
def test_a_refit_of_a_refit_is_a_fit_to_those_rows(name):
    path = selection(name).path
    first, second = np.arange(4, 48), np.arange(40)
    twice = path.refit(first).refit(second)
    once = path.refit(first[second])
    assert list(twice.keys) == list(path.keys)
    assert twice.nobs == 40
    assert twice.labels == once.labels
    rows = path.sample.design.rows
    assert twice.predict(rows) == pytest.approx(once.predict(rows), rel=1e-6)


@every_path
def test_each_model_predicts_as_its_path_does(name):
    path = selection(name).path.refit(np.arange(44))
    predictions = path.predict(selection(name).path.sample.design.rows)
    for place, key in enumerate(path.keys):
        own = np.asarray(path.model(key).predict(D))
        assert own == pytest.approx(predictions[:, place], rel=1e-6)


@every_path
def test_every_criterion_that_a_path_offers_scores_it_and_its_refit(name):
    whole = selection(name).path
    criteria = BY_NAME | {"dee": ms.DEE(unlabelled=D), "bootstrap": ms.Bootstrap(5)}
    criteria["covariance_penalty"] = ms.CovariancePenalty(4)
    for path in (whole, whole.refit(np.arange(44))):
        offered = [c for c in criteria.values() if not unmet(c, path)]
        assert offered
        for criterion in offered:
            values = criterion.score(path).values
            assert values.shape == (len(path),), criterion.name
            assert np.isfinite(values).any(), criterion.name


def test_a_refitted_search_names_its_own_terms():
    refit = selection("best subset").path.refit(np.arange(30))
    alone = ms.select(WIDE, D[:30], ms.BestSubset())
    assert type(refit) is type(alone.path)
    assert refit.labels == alone.table.candidate.tolist()


@pytest.mark.parametrize("name", ["best subset", "forward", "formulas"])
def test_covariances_are_those_of_statsmodels(name):
    sel = selection(name)
    place = min(2, len(sel.table) - 1)
    formula = sel.table.formula[place]
    expected = smf.ols(formula, D).fit().cov_params()
    found = sel.path.cov_params(place).to_numpy()
    assert np.sort(found, axis=None) == pytest.approx(np.sort(expected, axis=None))


def test_a_glms_leverage_is_that_of_statsmodels():
    fit = smf.glm(COUNTS, D, family=sm.families.Poisson()).fit(tol=1e-13)
    path = ms.compare([COUNTS], D, family="poisson").path
    leverage = path.leverage(path.sample.design.rows)[:, 0] * fit.mu
    assert leverage == pytest.approx(fit.get_influence().hat_matrix_diag, rel=1e-5)


@every_path
def test_later_defaults_and_solvers_do_not_change_a_loaded_selection(name, monkeypatch):
    sel = selection(name)
    saved = pickle.dumps(sel)
    expected = sel.predict(D)
    for structure in ("polynomial", "trigonometric"):
        module = f"modelsel_sm.structures.{structure}"
        monkeypatch.setattr(f"{module}.default_width", lambda nobs: 2)
    monkeypatch.setattr(ladder.LadderPath, "ends_too_soon", lambda path: False)
    monkeypatch.setattr(knn, "_grid", lambda largest: np.array([7]))
    monkeypatch.setattr(ridge, "_grid", lambda *_: np.ones(1))
    monkeypatch.setattr(kernel, "_grid", lambda *_: np.ones(1))
    monkeypatch.setattr(kernel, "learn_similarity", None)
    for owner, method in [
        (ms.BestSubset, "search"),
        (ms.Stepwise, "search"),
        (Generalized, "solve"),
    ]:
        monkeypatch.setattr(owner, method, None)
    pd.testing.assert_frame_equal(pickle.loads(saved).predict(D), expected, rtol=1e-9)
