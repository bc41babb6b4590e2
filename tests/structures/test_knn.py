import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import modelsel_sm as ms
from tests.helpers import assert_same_scores, close, noise, values


@pytest.mark.parametrize(("rows", "columns"), [(40, 1), (900, 1), (40, 3), (900, 3), (900, 25)])
def test_predictions_and_cv_equal_scikit_learn(rows, columns):
    frame, new = noise(rows, columns), noise(50, columns, 1).drop(columns="y")
    folds, x = KFold(4, shuffle=True, random_state=0), frame.drop(columns="y")
    sel = ms.select("y ~ .", frame, ms.KNN([1, 2, 7, 30]), criteria=ms.CrossValidation(folds))
    for row in sel.table.itertuples():
        peer = make_pipeline(StandardScaler(), KNeighborsRegressor(row.k))
        expected = peer.fit(x, frame.y).predict(new)
        assert values(sel.predict(new)[row.candidate]) == close(expected, abs=1e-11)
        assert values(sel.model(row.candidate).predict(new)) == close(expected, abs=1e-11)
        assert row.cv == pytest.approx(
            -cross_val_score(peer, x, frame.y, cv=folds, scoring="neg_mean_squared_error").mean()
        )
        assert row.complexity == pytest.approx(rows / row.k)


def smoother(queries, points, weights, k):
    """The tie rule, written out for whole-number coordinates."""
    distances = cdist(queries, points, "sqeuclidean")
    kth = np.sort(distances, axis=1)[:, [k - 1]]
    nearer, tied = distances < kth, distances == kth
    shares = weights * (
        nearer + tied * (k - nearer.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
    )
    return shares / shares.sum(axis=1, keepdims=True)


@given(
    st.integers(0, 2**32),
    st.sampled_from([(30, 1, 8), (420, 1, 600), (30, 2, 4), (300, 2, 25), (300, 14, 2)]),
)
def test_ties_weights_and_loo_follow_the_rule(seed, shape):
    (rows, columns, levels), rng = shape, np.random.default_rng(seed)
    x, y, w = (rng.integers(levels, size=(rows, columns)), rng.normal(size=rows), rng.uniform(0.5, 2, rows))
    frame = pd.DataFrame(0.1 * x + 7).add_prefix("x").assign(y=y)
    sel = ms.select("y ~ .", frame, ms.KNN([1, 2, 5, 17], standardize=False), weights=w, criteria="loo")
    for row in sel.table.itertuples():
        hat = smoother(x, x, w, row.k)
        assert values(sel.predict(frame)[row.candidate]) == close(hat @ y, abs=1e-10)
        assert row.complexity == pytest.approx(np.trace(hat))
        others = [np.arange(rows) != i for i in range(rows)]
        left_out = [smoother(x[~o], x[o], w[o], row.k)[0] @ y[o] for o in others]
        assert row.loo == pytest.approx(np.mean(w * (y - left_out) ** 2))


def test_row_order_and_reference_levels_do_not_matter(auto):
    shuffled = auto.sample(frac=1, random_state=0).assign(origin=lambda f: 5 - f.origin)
    a, b = (
        ms.select("mpg ~ year + cylinders + C(origin)", f, ms.KNN(), criteria=["loo", "vc_bound"])
        for f in (auto, shuffled)
    )
    assert_same_scores(a, b)
    assert values(a.best().predict(auto)) == close(b.best().predict(shuffled).loc[auto.index])


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_is_shared(order):
    sel = ms.select("y ~ x", pd.DataFrame({"x": [0, 2], "y": [0, 10]})[::order], ms.KNN(1))
    assert sel.model("k=1").predict({"x": 1}).item() == 5


def test_ties_lower_the_complexity():
    frame = noise(3000, 1).assign(x0=np.arange(3000) % 60)
    assert ms.select("y ~ x0", frame, ms.KNN(5)).table.complexity.item() == pytest.approx(60)


@pytest.mark.parametrize(
    ("rule", "d", "h"),
    [("auto", 40, 40 / 50**0.2), ("cherkassky", 200**0.8 / 5, 200**0.8 / 5), ("hastie", 40, 40)],
)
def test_the_complexity_rules_and_the_noise(rule, d, h):
    frame = noise(200, 2)
    sel = ms.select("y ~ .", frame, ms.KNN([1, 5], rule))
    assert (sel.table.complexity[0], sel.table.vc_dim[0]) == (pytest.approx(d), pytest.approx(h))
    assert sel.sigma**2 == pytest.approx(sel.table.rss[0] / (200 - 40))
    assert (sel.table[["bic_fixed", "vc_bound", "aic_fixed"]].iloc[1] == np.inf).all()


@pytest.mark.parametrize("columns", [1, 2])
def test_the_default_range_reaches_past_the_best_k(columns):
    frame = noise(6000, columns).assign(y=lambda f: f.y + 0.3 * f.x0)
    table = ms.select("y ~ .", frame, ms.KNN(), criteria="loo").table
    assert 64 < table.k[table.loo.idxmin()] < table.k.max()


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"], [10, 20, 30, 40]])
def test_classes_equal_scikit_learn(labels):
    frame = noise(200, 2).assign(y=lambda f: pd.qcut(f.y + f.x0, len(labels), labels=labels).tolist())
    x, new = frame[["x0", "x1"]], noise(40, 2, 1)[["x0", "x1"]]
    model = ms.select("y ~ .", frame, ms.KNN(7, standardize=False), loss="zero_one").best()
    peer = KNeighborsClassifier(7).fit(x, frame.y)
    assert list(model.predict_proba(new).columns) == labels
    assert values(model.predict_proba(new)) == close(peer.predict_proba(new), abs=1e-12)
    assert list(model.predict(new)) == list(peer.predict(new))
    assert model.predict(new.assign(x0=[np.nan] + [0] * 39)).isna().sum() == 1
