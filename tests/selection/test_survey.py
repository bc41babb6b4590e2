"""``select`` and ``assess`` with no structure."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.model_selection import KFold

import modelsel_sm as ms
from tests.datasets import load
from tests.helpers import close, noise, values

NAMES = ["BestSubset", "Lasso", "Ridge", "Spline", "Kernel"]
FOLDS = KFold(4, shuffle=True, random_state=0)


def curved(nobs=200):
    frame = noise(nobs, 4)
    return frame.assign(y=frame.x0 + 2 * frame.x1 * frame.x2 + frame.y)


@cache
def survey():
    return ms.select("y ~ .", curved(), criteria=ms.CrossValidation(FOLDS))


def words(sel):
    return " ".join(str(sel).split())


def test_each_structure_scores_as_it_does_alone():
    table = survey().table
    assert set(table.structure) == set(NAMES)
    for name in NAMES:
        folds = ms.CrossValidation(FOLDS)
        alone = ms.select("y ~ .", curved(), getattr(ms, name)(), criteria=folds).table
        own = table[table.structure == name]
        assert np.sort(own.cv) == close(np.sort(alone.cv))


def test_the_printout_has_the_best_of_each_and_fits_a_screen():
    sel = survey()
    lines = str(sel).splitlines()
    assert len(lines) <= 20
    assert max(map(len, lines)) <= 100
    best = sel.table.loc[sel.table.groupby("structure").cv.idxmin()]
    best = best.set_index("structure").candidate[NAMES]
    assert [line.split("  ")[0] for line in lines[3:8]] == best.tolist()
    assert repr(sel.summary()) == repr(sel) == repr(pickle.loads(pickle.dumps(sel)))
    assert sel._repr_html_().count("<tr>") == 6


def test_the_gain_and_its_error_come_from_the_paired_folds():
    sel = survey()
    frame = curved()
    table = sel.table
    simple = table.cv[~table.structure.isin(["Spline", "Kernel"])].idxmin()
    losses = []
    for train, test in FOLDS.split(frame):
        fold = sel.path.refit(train)
        predictions = fold.predict(fold.sample.design.read(frame.iloc[test]))
        errors = predictions[:, [table.cv.idxmin(), simple]].T - values(frame.y)[test]
        losses.append(np.mean(errors**2, axis=1))
    flexible, plain = np.transpose(losses)
    ratio = flexible.mean() / plain.mean()
    error = np.std(flexible - ratio * plain, ddof=1) / 2 / plain.mean()
    found = re.search(r"\(Kernel\) has (\d+)% less.* take ([\d.]+)%", words(sel))
    assert list(map(float, found.groups())) == close(
        [100 * (1 - ratio), 100 * error], abs=0.5
    )
    assert "misses a curve or an interaction" in words(sel)


def test_the_stack_is_the_best_shrunken_mixture_of_the_five_winners():
    sel = survey()
    frame = curved()
    places = sel.table.groupby("structure").cv.idxmin().to_numpy()
    errors = []
    for train, test in FOLDS.split(frame):
        fold = sel.path.refit(train)
        predictions = fold.predict(fold.sample.design.read(frame.iloc[test]))
        errors.append(predictions[:, places] - values(frame.y)[test, None])
    products = np.vstack(errors).T @ np.vstack(errors) / 200
    best = sel.tidy().query("selected").iloc[0]
    rows = min(200, 2 * (best.score / best.se) ** 2)
    products = (rows * products + 10 * np.diag(products.diagonal())) / (rows + 10)
    expected = minimize(
        lambda w: w @ products @ w,
        np.full(5, 0.2),
        bounds=5 * [(0, 1)],
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    for own in (sel, pickle.loads(pickle.dumps(sel))):
        assert values(own.average().weights)[places] == close(expected, abs=1e-4)


def test_on_a_straight_line_it_says_that_simple_will_do():
    frame = noise(150, 5)
    sel = ms.select("y ~ .", frame.assign(y=frame.y + 2 * frame.x0))
    assert sel.choices.criterion[0] == "cv"
    assert re.search("loses nothing|could be chance", words(sel))


@pytest.mark.parametrize("kind", ["labels", "poisson", "negative_binomial"])
def test_classes_and_counts(kind):
    frame = noise(260, 2)
    eta = 1.5 * np.cos(2 * frame.x0)
    rng = np.random.default_rng(1)
    if kind == "labels":
        mean = 1 / (1 + np.exp(-2 * eta))
        frame["y"] = np.where(rng.random(260) < mean, "yes", "no")
    else:
        mean = np.exp(eta)
        frame["y"] = rng.poisson(mean)
    family = None if kind == "labels" else kind
    sel = ms.select("y ~ .", frame[:200], family=family, criteria=ms.CrossValidation(3))
    assert "misses a curve" in words(sel)
    inside = frame[200:].query("abs(x0) < 2.5")
    for model in (sel.best(), sel.average()):
        error = np.mean((model.predict(inside) - mean[inside.index]) ** 2)
        assert error < mean.var() / 3


def test_wide_data_leave_out_splines():
    sel = ms.select("y ~ .", noise(25, 300), criteria=ms.CrossValidation(3))
    assert set(sel.table.structure) == set(NAMES) - {"Spline"}
    assert "Spline was left out" in words(sel)


def test_assess_judges_the_winner_and_the_stack():
    frame = curved(120)
    runs = ms.assess("y ~ .", frame, cv=KFold(2)).table
    sel = ms.select("y ~ .", frame[60:])
    expected = [
        np.mean((model.predict(frame[:60]) - frame.y[:60]) ** 2)
        for model in (sel.best(), sel.average())
    ]
    assert runs.criterion.tolist() == ["cv", "average(cv)"] * 2
    assert values(runs.risk[:2]) == close(expected, rel=1e-4)


def test_what_it_cannot_do_is_an_error():
    frame = pd.DataFrame({"x": range(30), "y": list("abc") * 10})
    with pytest.raises(ValueError, match="needs two classes"):
        ms.select("y ~ x", frame)
    with pytest.raises(ValueError, match="nothing to choose from"):
        ms.select("x ~ 1", frame)


def test_subsets_stop_at_one_term_for_seven_events():
    frame = noise(150, 8).assign(y=np.arange(150) < 30)
    table = ms.select("y ~ .", frame, criteria="aic").table
    assert table.n_terms[table.structure == "BestSubset"].max() == 4


def test_a_skewed_response_is_stacked_by_its_deviance():
    family = sm.families.Gamma(sm.families.links.Log())
    mammals = load("MASS", "mammals")
    sel = ms.select("brain ~ body", mammals, family=family)
    best, stack = (
        family.deviance(mammals.brain, model.predict(mammals))
        for model in (sel.best(), sel.average())
    )
    assert stack < 1.3 * best


def test_it_points_out_overdispersion_and_a_missing_constant():
    frame = noise(80, 1).assign(y=lambda d: np.round(np.exp(5 + d.y)))
    folds = ms.CrossValidation(3)
    counts = ms.select("y ~ x0", frame, family="poisson", criteria=folds)
    assert "times as much as its family allows" in words(counts)
    assert "or a constant" in words(ms.select("y ~ 0 + x0", frame, criteria=folds))


def test_an_error_inside_an_outer_fold_says_so():
    frame = noise(40, 1).assign(g=np.arange(40) % 2)
    with pytest.raises(ValueError, match="only one value") as error:
        ms.assess("y ~ x0", frame, cv=ms.CrossValidation(2, groups="g"))
    assert "inside one fold, on 20 of the 40 rows" in error.value.__notes__[0]
