"""Ways to split the rows into training and held-out sets."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from modelsel_sm.core.path import Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.support.arrays import FloatArray, IntArray


class Splitter(Protocol):
    """An object with scikit-learn's ``split``."""

    def split(
        self, x: FloatArray, y: FloatArray, groups: IntArray | None, /
    ) -> Iterable[Split]: ...


def keeping_copies_together(
    sample: Sample, split: Callable[[Sample], list[Split]]
) -> list[Split]:
    """Split a sample's distinct rows, and let any copies follow them."""
    copies = sample.copies
    if copies is None:
        return split(sample)
    distinct = sample.take(copies.firsts, relearn=False)
    return [(copies.of(train), copies.of(test)) for train, test in split(distinct)]


def units_of(sample: Sample, groups: IntArray | None) -> IntArray:
    """Number what a bootstrap draws whole: a group, or else a row with its copies."""
    if groups is None:
        return (
            np.arange(sample.nobs) if sample.copies is None else sample.copies.numbers
        )
    distinct, units = np.unique(groups, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("groups has only one value, so every resample is the same.")
    return units


def resampled(units: IntArray, rng: np.random.Generator) -> Split:
    """Draw as many units as there are. Return their rows, in order, and the others.

    >>> resampled(np.array([0, 0, 1, 2]), np.random.default_rng(3))
    (array([0, 0, 1, 1, 3]), array([2]))
    """
    count = units.max() + 1
    times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)[units]
    return np.arange(len(units)).repeat(times_drawn), np.flatnonzero(times_drawn == 0)


def from_folds(fold_of: IntArray) -> list[Split]:
    held = (fold_of == fold for fold in range(fold_of.max() + 1))
    return [(np.flatnonzero(~is_held), np.flatnonzero(is_held)) for is_held in held]


def shuffled(
    nobs: int, strata: FloatArray | IntArray | None, rng: np.random.Generator
) -> IntArray:
    """Put the rows in random order within each stratum."""
    order = rng.permutation(nobs)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def spread(order: IntArray, count: int) -> IntArray:
    """Take rows evenly along an order, so that every stratum has its share."""
    middles = (np.arange(count) + 0.5) * len(order) / count
    return np.sort(order[middles.astype(int)])


def dealt(order: IntArray, folds: int) -> IntArray:
    """Deal the rows like cards, so that every fold has its share of each stratum."""
    fold_of = np.empty(len(order), dtype=np.int16 if folds < 2**15 else int)
    fold_of[order] = np.arange(len(order)) % folds
    return fold_of


def grouped(groups: IntArray, folds: int, rng: np.random.Generator) -> IntArray:
    """Give each group, largest first, to the fold that has the fewest rows so far."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("groups has only one value, so no group can be held out.")
    filled = [0] * min(folds, len(sizes))
    fold_of = np.empty(len(sizes), dtype=int)
    for group in shuffled(len(sizes), -sizes, rng).tolist():
        fold = filled.index(min(filled))
        fold_of[group] = fold
        filled[fold] += int(sizes[group])
    return fold_of[codes]


def forward_in_time(times: IntArray, folds: int) -> list[Split]:
    """Hold out each final period and train on all before it. Ties stay together."""
    distinct, ranks = np.unique(times, return_inverse=True)
    if len(distinct) <= folds:
        raise ValueError(
            f"folds={folds} needs {folds + 1} distinct times, "
            f"but there are {len(distinct)}. Use fewer folds."
        )
    length = len(distinct) // (folds + 1)
    splits: list[Split] = []
    for start in range(len(distinct) - folds * length, len(distinct), length):
        train = np.flatnonzero(ranks < start)
        test = np.flatnonzero((ranks >= start) & (ranks < start + length))
        splits.append((train, test))
    return splits


def from_splitter(
    splitter: Splitter, y: FloatArray, groups: IntArray | None
) -> list[Split]:
    """Ask an object with scikit-learn's ``split``."""
    splits = [
        (np.asarray(train), np.asarray(test))
        for train, test in splitter.split(np.zeros((len(y), 1)), y, groups)
    ]
    if not splits or any(
        not len(part) or part.max() >= len(y) for split in splits for part in split
    ):
        raise ValueError(
            f"{type(splitter).__name__} must give non-empty positions among the "
            f"{len(y)} usable rows. If it was made for the whole frame, drop the "
            "incomplete rows first."
        )
    # A splitter may also mark rows by a mask, or count them from the end.
    rows = np.arange(len(y))
    return [(rows[train], rows[test]) for train, test in splits]


def independent_folds(splits: list[Split]) -> float:
    """Return what to divide the folds' variance by, for the variance of their mean.

    That is the number of folds if no row is held out twice. Otherwise a row held out
    m times has m times the weight, which multiplies the variance by sum(m²)/sum(m).
    So repeats of K folds count as K.

    >>> halves = from_folds(np.array([0, 0, 1, 1]))
    >>> independent_folds(halves), independent_folds(halves * 20)
    (2.0, 2.0)
    """
    times_held_out = np.bincount(np.concatenate([test for _, test in splits]))
    sum_of_squares = times_held_out @ times_held_out
    count = float(len(splits) * times_held_out.sum() / sum_of_squares)
    # Folds that share most of their rows also agree too well, and show only the part
    # 1 − 1/count of the variance. This takes over where that part is below a half.
    return min(count, 2 * (count - 1))
