"""The compiled search for neighbours, against a sort of all the distances."""

import threading

import numpy as np
import pytest
from numba import njit
from scipy.spatial.distance import cdist

from modelsel_sm.kernels.nearest import instructions
from modelsel_sm.kernels.nearest.screen import Screen
from modelsel_sm.kernels.nearest.search import Search, close_together
from modelsel_sm.support.threads import in_threads


def cloud(kind, rows, columns):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((rows, columns))
    if kind == "heavy tails":
        points /= rng.standard_normal((rows, 1)) ** 2
    elif kind == "far clusters":
        points[::2] += 1e6
    elif kind == "outlier":
        points[0, 0] = 1e40
    elif kind == "tiny":
        points *= 1e-100
    elif kind == "sphere":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[close_together(points)]


KINDS = ["normal", "heavy tails", "far clusters", "outlier", "tiny", "sphere"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [2, 5, 20])
@pytest.mark.parametrize("screens", [False, True])
@pytest.mark.parametrize("count", [1, 40, 700, 2501])
def test_the_nearest_come_in_order(kind, columns, screens, count):
    points = cloud(kind, 2501, columns)
    queries = np.vstack([points[::97], 0 * points[:1], 50 * points[-3:]])
    blur = np.zeros(len(queries))
    near, _ = Search(points).nearest(queries, blur, count, screens)
    distances = cdist(queries, points)
    found = np.take_along_axis(distances, near.astype(int), axis=1)
    np.testing.assert_allclose(found, np.sort(distances)[:, :count], rtol=1e-14)
    assert all(len(set(row)) == count for row in near.tolist())


@pytest.mark.parametrize("kind", KINDS)
def test_the_screen_loses_no_point_within_its_radius(kind):
    points = cloud(kind, 3001, 20)
    queries = points[::50]
    radii, words = Screen(points).shortlists(queries, 100)
    is_listed = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    is_within = cdist(queries, points, "sqeuclidean") <= radii[: len(queries), None]
    assert is_listed[: len(queries), :3001][is_within].all()
    assert not is_listed[:, 3001:].any()


def test_only_points_that_fill_many_dimensions_are_screened():
    full = cloud("normal", 20_000, 20)
    flat = cloud("normal", 20_000, 2) @ np.eye(2, 20)
    assert Search(full).should_screen(50)
    assert not Search(flat).should_screen(50)


def test_the_instructions_equal_numpy():
    @njit
    def run(team, group, limits):
        instructions.prefetch(limits, 1000)
        word = instructions.marks(team, group, limits)
        return word, instructions.lowest_bit(word)

    rng = np.random.default_rng(0)
    team = rng.integers(-9, 9, (7, instructions.TEAM)).astype(np.float32)
    group = rng.integers(-9, 9, (7, instructions.GROUP)).astype(np.float32)
    products = team.T @ group
    limits = products[:, 3].copy()
    places = np.flatnonzero(products <= limits[:, None]).tolist()
    assert run(team, group, limits) == (sum(2**i for i in places), places[0])


def test_threads_keep_the_order_and_stop_with_their_reader():
    assert list(in_threads(abs, range(-50, 0), 3)) == list(range(50, 0, -1))
    before = threading.active_count()
    started = []
    with pytest.raises(KeyboardInterrupt):
        for _ in in_threads(started.append, range(1000), 2):
            raise KeyboardInterrupt
    assert len(started) <= 5
    assert threading.active_count() <= before
