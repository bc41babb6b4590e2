"""The one abstraction: all of a structure's candidates, able to predict and refit."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from modelsel_sm.core.abilities import Predictions
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.support.arrays import FloatArray, IntArray, Positions, row_blocks

Split: TypeAlias = tuple[IntArray, IntArray]
"""The positions of the training rows and of the held-out rows."""

HeldOut: TypeAlias = Iterator[tuple[Positions, FloatArray]]
"""Positions, with every candidate's predictions for them."""

Losses: TypeAlias = Callable[[Positions, FloatArray], FloatArray]
"""From positions and predictions for them, the loss of each prediction."""

_MOST_PREDICTIONS = 2**22


class Path(Predictions):
    """All the candidates of a structure, fitted to one sample, simplest first.

    A subclass gives ``predict`` and ``on``. The rest has defaults, which it may replace
    by shortcuts. It declares what more it can do by inheriting from ``ms.abilities``.

    Parameters
    ----------
    sample : Sample
    keys : sequence
        One for each candidate. Keys, not complexities, match candidates across folds.
    complexity : array_like, optional
        The degrees of freedom of each, if known.
    vc_dim : array_like, optional
        By default, the complexity.

    Examples
    --------
    >>> path = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=2)).path
    >>> list(path.keys), path.complexity.tolist()
    ([0, 1, 2], [1.0, 2.0, 3.0])
    >>> path.refit(np.arange(100)).nobs
    100
    """

    is_resamplable = True
    """Whether a key's held-out loss is a fair way to choose among the keys."""

    @abstractmethod
    def on(self, sample: Sample) -> "Path":
        """Fit the same keys, in the same order, to another sample."""

    def refit(self, rows: IntArray | None, y: FloatArray | None = None) -> "Path":
        """Fit again to the rows at these positions (None for all), or to a new y."""
        return self.on(self.sample.take(rows, y))

    def refits(self, splits: Sequence[Split]) -> Iterator["Path"]:
        """Fit again to the training rows of each split."""
        return (self.refit(train) for train, _ in splits)

    def condensed_errors(self) -> FloatArray | None:
        """Stand in for the weighted held-out errors of a path that ``refits`` gave.

        The result has a few rows, and its columns have the same sums of products.
        """
        return None

    def leave_one_out(self) -> HeldOut:
        """Predict each row from the others, less any of its ``sample.copies``."""
        copies = self.sample.copies
        for row in range(self.nobs) if copies is None else copies.firsts.tolist():
            positions = self.sample.copies_of(row)
            yield positions, predict_left_out(self, row).repeat(len(positions), axis=0)

    def predict_means(self, rows: Rows) -> FloatArray:
        """Like ``predict``, but with probabilities even where that gives bare votes."""
        return self.predict(rows)

    @cached_property
    def empirical_risk(self) -> FloatArray:
        """The mean training loss of each candidate."""
        return mean_losses(self, self.sample.design.rows, self.sample.losses)


def blocks_of(path: Predictions, rows: Rows) -> Iterable[slice]:
    """Divide rows so that memory does not grow with rows times candidates."""
    at_least = min(1024, _MOST_PREDICTIONS // len(path))
    return row_blocks(len(rows), len(path), at_least=at_least)


def predict_in_blocks(path: Predictions, rows: Rows) -> HeldOut:
    for block in blocks_of(path, rows):
        yield block, path.predict(rows.take(block))


def predict_for_loss(path: Predictions, rows: Rows) -> HeldOut:
    """Predict in blocks, or in just one if the loss compares rows with each other."""
    blocks = predict_in_blocks(path, rows)
    if not path.sample.loss.is_auc or not len(rows):
        return blocks
    return iter([(slice(None), np.concatenate([block for _, block in blocks]))])


def mean_losses(path: Predictions, rows: Rows, losses: Losses) -> FloatArray:
    with np.errstate(over="ignore"):
        blocks = predict_for_loss(path, rows)
        totals = [losses(*block).sum(axis=0) for block in blocks]
        return np.sum(totals, axis=0) / len(rows)


def predict_left_out(path: Path, row: int) -> FloatArray:
    """Predict one row from the others. Only a search learns its transforms again."""
    others = np.delete(np.arange(path.nobs), path.sample.copies_of(row))
    refitted = path.on(path.sample.take(others, relearn=path.is_searched))
    return refitted.predict(path.sample.design.rows.take(np.array([row])))
