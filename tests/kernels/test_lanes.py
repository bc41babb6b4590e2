"""Each vector intrinsic against NumPy, since they rest on numba's private API."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from modelsel_sm.kernels.subsets.compiling import spliced
from modelsel_sm.kernels.subsets.lanes import (
    LANES,
    each,
    if_less,
    load,
    magnitude,
    places,
    store,
    total,
)

A = np.array([-2.5, 0.0, 1.0, 3.0, np.inf, -np.inf, np.nan, 7.0])
B = np.array([4.0, 0.5, 1.0, -3.0, 2.0, 2.0, 1.0, np.nan])


def computed(function):
    """Compile a function of two vectors, and return its lanes at A and B."""
    compiled = spliced(function)

    @spliced
    def apply(rows):
        store(rows, 2, 0, compiled(load(rows, 0, 0), load(rows, 1, 0)))

    rows = np.array([A, B, np.zeros(LANES)])
    apply(rows)
    return rows[2]


def test_load_and_store_touch_only_their_lanes_at_any_alignment():
    matrix = np.arange(3.0 * 13).reshape(3, 13)
    expected = matrix.copy()
    expected[1, 2 : 2 + LANES] = matrix[2, 5 : 5 + LANES]
    spliced(lambda matrix: store(matrix, 1, 2, load(matrix, 2, 5)))(matrix)
    assert_array_equal(matrix, expected)


@pytest.mark.parametrize(
    "operation", [operator.add, operator.sub, operator.mul, operator.truediv]
)
def test_arithmetic(operation):
    assert_array_equal(computed(lambda a, b: operation(a, b)), operation(A, B))


@pytest.mark.parametrize("number", [1.5, 3])
def test_each(number):
    assert_array_equal(computed(lambda a, b: each(number)), np.full(LANES, number))


def test_places():
    assert_array_equal(computed(lambda a, b: places()), np.arange(LANES))


def test_if_less_is_false_for_ties_and_nan():
    chosen = computed(lambda a, b: if_less(a, b, places(), each(-1.0)))
    assert_array_equal(chosen, np.where(A < B, np.arange(LANES), -1))


def test_magnitude():
    assert_array_equal(computed(lambda a, b: magnitude(a)), np.abs(A))


def test_total():
    powers = (-2.0) ** np.arange(LANES)[None]
    assert spliced(lambda rows: total(load(rows, 0, 0)))(powers) == powers.sum()
