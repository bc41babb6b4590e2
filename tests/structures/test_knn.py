from fractions import Fraction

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


@pytest.mark.parametrize(
    ("rows", "columns"), [(40, 1), (900, 1), (40, 3), (900, 3), (900, 25)]
)
def test_predictions_and_cv_equal_scikit_learn(rows, columns):
    frame, new = noise(rows, columns), noise(50, columns, 1).drop(columns="y")
    folds, x = KFold(4, shuffle=True, random_state=0), frame.drop(columns="y")
    sel = ms.select(
        "y ~ .", frame, ms.KNN([1, 2, 7, 30]), criteria=ms.CrossValidation(folds)
    )
    for row in sel.table.itertuples():
        peer = make_pipeline(StandardScaler(), KNeighborsRegressor(row.k))
        expected = peer.fit(x, frame.y).predict(new)
        assert values(sel.predict(new)[row.candidate]) == close(expected, abs=1e-11)
        assert values(sel.model(row.candidate).predict(new)) == close(
            expected, abs=1e-11
        )
        assert row.cv == pytest.approx(
            -cross_val_score(
                peer, x, frame.y, cv=folds, scoring="neg_mean_squared_error"
            ).mean()
        )
        assert row.complexity == pytest.approx(rows / row.k)


def smoother(queries, points, weights, k):
    """The tie rule, written out for whole-number coordinates."""
    distances = cdist(queries, points, "sqeuclidean")
    kth = np.sort(distances, axis=1)[:, [k - 1]]
    nearer, tied = distances < kth, distances == kth
    shares = weights * (
        nearer
        + tied
        * (k - nearer.sum(axis=1, keepdims=True))
        / tied.sum(axis=1, keepdims=True)
    )
    return shares / shares.sum(axis=1, keepdims=True)


@given(
    st.integers(0, 2**32),
    st.sampled_from(
        [(30, 1, 8), (420, 1, 600), (30, 2, 4), (300, 2, 25), (300, 14, 2)]
    ),
)
def test_ties_weights_and_loo_follow_the_rule(seed, shape):
    (rows, columns, levels), rng = shape, np.random.default_rng(seed)
    x, y, w = (
        rng.integers(levels, size=(rows, columns)),
        rng.normal(size=rows),
        rng.uniform(0.5, 2, rows),
    )
    frame = pd.DataFrame(0.1 * x + 7).add_prefix("x").assign(y=y)
    sel = ms.select(
        "y ~ .",
        frame,
        ms.KNN([1, 2, 5, 17], standardize=False),
        weights=w,
        criteria="loo",
    )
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
        ms.select(
            "mpg ~ year + cylinders + C(origin)",
            f,
            ms.KNN(),
            criteria=["loo", "vc_bound"],
        )
        for f in (auto, shuffled)
    )
    assert_same_scores(a, b)
    assert values(a.best().predict(auto)) == close(
        b.best().predict(shuffled).loc[auto.index]
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_is_shared(order):
    sel = ms.select(
        "y ~ x", pd.DataFrame({"x": [0, 2], "y": [0, 10]})[::order], ms.KNN(1)
    )
    assert sel.model("k=1").predict({"x": 1}).item() == 5


def test_ties_lower_the_complexity():
    frame = noise(3000, 1).assign(x0=np.arange(3000) % 60)
    assert ms.select(
        "y ~ x0", frame, ms.KNN(5)
    ).table.complexity.item() == pytest.approx(60)


@pytest.mark.parametrize(
    ("rule", "d", "h"),
    [
        ("auto", 40, 40 / 50**0.2),
        ("cherkassky", 200**0.8 / 5, 200**0.8 / 5),
        ("hastie", 40, 40),
    ],
)
def test_the_complexity_rules_and_the_noise(rule, d, h):
    frame = noise(200, 2)
    sel = ms.select("y ~ .", frame, ms.KNN([1, 5], rule))
    assert (sel.table.complexity[0], sel.table.vc_dim[0]) == (
        pytest.approx(d),
        pytest.approx(h),
    )
    assert sel.sigma**2 == pytest.approx(sel.table.rss[0] / (200 - 40))
    assert (sel.table[["bic_fixed", "vc_bound", "aic_fixed"]].iloc[1] == np.inf).all()


@pytest.mark.parametrize("columns", [1, 2])
def test_the_default_range_reaches_past_the_best_k(columns):
    frame = noise(6000, columns).assign(y=lambda f: f.y + 0.3 * f.x0)
    table = ms.select("y ~ .", frame, ms.KNN(), criteria="loo").table
    assert 64 < table.k[table.loo.idxmin()] < table.k.max()


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"], [10, 20, 30, 40]])
def test_classes_equal_scikit_learn(labels):
    frame = noise(200, 2).assign(
        y=lambda f: pd.qcut(f.y + f.x0, len(labels), labels=labels).tolist()
    )
    x, new = frame[["x0", "x1"]], noise(40, 2, 1)[["x0", "x1"]]
    model = ms.select(
        "y ~ .", frame, ms.KNN(7, standardize=False), loss="zero_one"
    ).best()
    peer = KNeighborsClassifier(7).fit(x, frame.y)
    assert list(model.predict_proba(new).columns) == labels
    assert values(model.predict_proba(new)) == close(peer.predict_proba(new), abs=1e-12)
    assert list(model.predict(new)) == list(peer.predict(new))
    assert model.predict(new.assign(x0=[np.nan] + [0] * 39)).isna().sum() == 1


def by_exact_distances(queries, points, y, k, standardize=False):
    """Brute force in fractions, which no outlier can round."""
    exact = np.vectorize(Fraction, otypes=[object])
    variances = exact(points.var(axis=0)) if standardize else 1
    others = exact(points)
    orders = [
        np.argsort(((others - query) ** 2 / variances).sum(axis=1))
        for query in exact(queries)
    ]
    return np.array([[y[order[:size]].mean() for size in k] for order in orders])


def predictions(queries, points, y, k, standardize=False):
    frame = pd.DataFrame(points).add_prefix("x").assign(y=y)
    sel = ms.select("y ~ .", frame, ms.KNN(k, standardize=standardize), criteria="gcv")
    return values(sel.predict(pd.DataFrame(queries).add_prefix("x")))[:, ::-1]


SHAPES = [(40, 1), (600, 1), (40, 3), (600, 3), (40, 20), (150, 20)]


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("outliers", [0, 1, 15])
def test_outlying_rows_and_queries_equal_brute_force(
    rows, columns, standardize, outliers
):
    rng = np.random.default_rng(0)
    points = rng.random((rows, columns))
    points[:outliers, 0] = 1e12 if columns > 1 else 1e12 + 1e3 * rng.random(outliers)
    queries = np.vstack([rng.random((6, columns)), points[:2], points[-2:]])
    queries[:3, 0] = [-1e12, 1e11, -1e15]
    case = (queries, points, rng.normal(size=rows), [1, 3, 8], standardize)
    assert predictions(*case) == close(by_exact_distances(*case), abs=1e-12)


def test_a_column_that_an_outlier_squeezed_still_counts():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.random(400), rng.integers(1, 3, 400)])
    points[0, 0] = 1e13
    case = (points[:20], points, rng.normal(size=400), [1, 3, 8], True)
    assert predictions(*case) == close(by_exact_distances(*case), abs=1e-12)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_an_outlying_response_spoils_no_other_mean(rows, columns):
    rng = np.random.default_rng(0)
    points = rng.random((rows, columns))
    y = rng.normal(size=rows)
    y[points[:, 0].argmin()] = 1e15
    case = (rng.random((5, columns)), points, y, [1, 3, 8])
    assert predictions(*case) == close(by_exact_distances(*case), abs=1e-12)


@pytest.mark.parametrize(
    ("rows", "columns", "levels"),
    [(40, 1, 9), (500, 1, 400), (300, 3, 8), (300, 20, 2)],
)
@pytest.mark.parametrize("shift", [0, -0.4, 1e9])
@pytest.mark.parametrize("outlier", [0, 10**13])
def test_ties_survive_rounding_and_outliers(rows, columns, levels, shift, outlier):
    rng = np.random.default_rng(0)
    grid = rng.integers(levels, size=(rows, columns))
    grid[0, 0] += outlier
    part = rng.integers(3, size=grid.shape)
    # The same value is reached in several ways, as 0.3 is by 0.1 + 0.2.
    points = (grid - part) / 10 + part / 10 + shift
    y = rng.normal(size=rows)
    k = [1, 3, 8]
    expected = np.column_stack([smoother(grid[1:], grid, 1, size) @ y for size in k])
    assert predictions(points[1:], points, y, k) == close(expected, abs=1e-10)


@pytest.mark.parametrize(("columns", "levels"), [(2, 40), (2, 400), (16, 3)])
def test_ties_among_many_rows_follow_the_rule(columns, levels):
    rng = np.random.default_rng(0)
    grid = rng.integers(levels, size=(4000, columns))
    y = rng.normal(size=len(grid))
    k = [1, 7, 150]
    queries = grid[:600]
    expected = np.column_stack([smoother(queries, grid, 1, size) @ y for size in k])
    found = predictions(0.1 * queries + 7, 0.1 * grid + 7, y, k)
    assert found == close(expected, abs=1e-10)


@pytest.mark.parametrize("columns", [2, 20])
def test_threads_and_row_order_change_nothing_among_many_rows(columns):
    frame = noise(3000, columns).round(2)
    one, three, shuffled = (
        ms.select("y ~ .", rows, ms.KNN([1, 9, 100]), criteria="loo", n_jobs=jobs)
        for rows, jobs in [(frame, 1), (frame, 3), (frame[::-1], 3)]
    )
    pd.testing.assert_frame_equal(one.table, three.table, check_exact=True)
    assert_same_scores(one, shuffled)


@pytest.mark.parametrize("signal", [0, 0.3, 3, 30])
def test_the_default_range_is_the_first_doubling_that_is_wide_enough(signal):
    frame = noise(1500, 2)
    frame["y"] = np.random.default_rng(1).normal(size=1500) + signal * frame.x0
    table = ms.select("y ~ .", frame, ms.KNN(), criteria="gcv").table
    given = ms.select("y ~ .", frame, ms.KNN(table.k), criteria="gcv").table
    assert values(table.gcv) == close(values(given.gcv))
    largest = table.k.max()
    assert largest in (64, 128, 256, 512, 1024, 1500)
    assert largest == 1500 or 1.5 * table.k[table.gcv.idxmin()] <= largest
    if 64 < largest < 1500:
        half = [largest // 2, *table.k[table.k < largest // 2]]
        fewer = ms.select("y ~ .", frame, ms.KNN(half), criteria="gcv").table
        assert 1.5 * fewer.k[fewer.gcv.idxmin()] > largest // 2
