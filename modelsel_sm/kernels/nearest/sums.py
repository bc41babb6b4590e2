"""Add up the loads of each query's neighbours, for every k in one walk outwards.

The k-th neighbour lies in a *run* of tied points, which is usually that point alone.
The points before the run count in full, and the run shares what they leave of k.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


class _Runs(NamedTuple):
    """For one query and each k from the least, the run that has the k-th neighbour."""

    k: IntArray
    columns: IntArray
    """Where each k's results go."""
    starts: IntArray
    stops: IntArray
    shares: FloatArray
    """How much of each of its points counts."""


def sum_loads(
    loads: FloatArray,
    is_ones: BoolArray,
    near: IntArray,
    is_tied: BoolArray,
    k: IntArray,
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return sums, shares, and the queries whose last run may go on past ``near``.

    The first row of ``loads`` has the counts. ``is_ones`` marks rows that are all 1.
    """
    sums = np.empty((len(loads), len(near), len(k)))
    shares = np.empty((len(near), len(k)))
    is_cut = np.empty(len(near), bool)
    order = k.argsort()
    starts, stops = np.empty((2, len(k)), int)
    runs = _Runs(k[order].astype(int), order, starts, stops, np.empty(len(k)))
    _sum(loads, is_ones, near, is_tied, runs, sums, shares, is_cut)
    return sums, shares, is_cut


@inner
def _total(load: FloatArray, near: IntArray, start: int, stop: int) -> float:
    total = 0.0
    for i in range(np.uintp(start), np.uintp(stop)):
        total += load[near[i]]
    return total


@inner
def _find_runs(
    counts: FloatArray, is_ones: bool, near: IntArray, is_tied: BoolArray, runs: _Runs
) -> None:
    passed = 0
    passed_count = 0.0
    for j in range(len(runs.k)):
        k = runs.k[j]
        if is_ones:
            passed = min(k, len(near))
            passed_count = float(passed)
        while passed_count < k and passed < len(near):
            passed_count += counts[near[np.uintp(passed)]]
            passed += 1
        start = passed - 1
        while start and is_tied[start - 1]:
            start -= 1
        stop = passed
        while stop < len(near) and is_tied[stop - 1]:
            stop += 1
        nearer = passed_count - _total(counts, near, start, passed)
        runs.starts[j] = start
        runs.stops[j] = stop
        runs.shares[j] = (k - nearer) / _total(counts, near, start, stop)


@inner
def _sum_load(load: FloatArray, near: IntArray, runs: _Runs, sums: FloatArray) -> None:
    nearer = 0.0
    passed = 0
    for j in range(len(runs.k)):
        nearer += _total(load, near, passed, runs.starts[j])
        passed = runs.starts[j]
        tied = _total(load, near, passed, runs.stops[j])
        sums[runs.columns[j]] = nearer + runs.shares[j] * tied


@entry_point
def _sum(
    loads: FloatArray,
    is_ones: BoolArray,
    near: IntArray,
    is_tied: BoolArray,
    runs: _Runs,
    sums: FloatArray,
    shares: FloatArray,
    is_cut: BoolArray,
) -> None:
    for query in range(len(near)):
        _find_runs(loads[0], is_ones[0], near[query], is_tied[query], runs)
        is_cut[query] = runs.stops[-1] == near.shape[1]
        for j in range(len(runs.k)):
            shares[query, runs.columns[j]] = 1.0 if runs.starts[j] else runs.shares[j]
        for row in range(len(loads)):
            if row and not (is_ones[0] and is_ones[row]):
                _sum_load(loads[row], near[query], runs, sums[row, query])
                continue
            for j in range(len(runs.k)):
                sums[row, query, runs.columns[j]] = runs.k[j]
