"""k nearest neighbours, for many k."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Saved
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import (
    GENERAL_ADVICE,
    SMOOTH_ADVICE,
    Advice,
    Columns,
    Description,
)
from modelsel_sm.core.path import HeldOut, Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.families.losses import resolve_loss
from modelsel_sm.kernels import risk
from modelsel_sm.models.neighbours import KNNModel, Smoother
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import check_count, check_option

_NOISE_K = 5
_FIRST_RANGE = 64
_CHEAP_PAIRS = 10**6
_MOST_PAIRS = 10**8
_ROWS_PER_NEIGHBOUR = 64
"""More rows take a larger k, and in many dimensions make each search dearer."""
_SQUARED = resolve_loss("squared", None, False)


@dataclass(frozen=True)
class KNN(Structure):
    """k-nearest-neighbour regression or classification, by Euclidean distance.

    A training row is its own neighbour. Rows tied at the k-th distance share the
    remaining weight. Every level of a factor has its own indicator.

    Parameters
    ----------
    k : int or iterable of int, optional
        The values to try. By default every k to 20 and then steps of a tenth, up to n
        or until the error has clearly turned upward.
    complexity : {"auto", "cherkassky", "hastie"}
        "auto" takes d as the smoother's trace and h = d/min(n, 50)^0.2. The others set
        both to n^0.8/k (equation 3.4 of the paper) or to n/k.
    standardize : bool, default True
        Whether to scale each column to unit variance.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ weight + year", auto, ms.KNN(k=range(1, 31)), criteria="loo"
    ... )
    >>> sel.best()
    KNNModel('mpg ~ weight + year', k=19)
    """

    k: int | Iterable[int] | None = None
    complexity: Literal["auto", "cherkassky", "hastie"] = "auto"
    standardize: bool = True

    def __post_init__(self) -> None:
        check_option("complexity", self.complexity, ("auto", "cherkassky", "hastie"))
        if self.k is None:
            return
        values = list(self.k) if isinstance(self.k, Iterable) else [self.k]
        if not values:  # refused in the same words as any other non-number
            check_count("k", None, 1)
        for k in values:
            check_count("k", k, 1)
        distinct = {int(k) for k in values}
        object.__setattr__(self, "k", tuple(sorted(distinct)))

    def fit(self, sample: Sample) -> Path:
        sample = sample.with_design(sample.design.as_inputs("KNN"))
        smoother = Smoother(sample.design, self.standardize, sample.n_jobs)
        if self.k is None:
            return self._fit_default_range(sample, smoother)
        k = np.array(self.k)
        nobs = sample.nobs
        if k[-1] > nobs and not sample.is_fold:
            raise ValueError(
                f"k={k[-1]} is more than the {nobs} rows. Use k={nobs} or less."
            )
        return NeighbourPath(self, sample, smoother, k[::-1])

    def _fit_default_range(self, sample: Sample, smoother: Smoother) -> Path:
        """Double the largest k until the best is well inside, or it costs too much."""
        nobs = sample.nobs
        if smoother.points.shape[1] == 1 or nobs**2 <= _CHEAP_PAIRS:
            return NeighbourPath(self, sample, smoother, _grid(nobs)[::-1])
        ranges = _doublings(nobs)
        # One search serves several ranges, and its sums are kept for all of them.
        reach = max(2 * _FIRST_RANGE, nobs // _ROWS_PER_NEIGHBOUR)
        searched = None
        for largest in ranges:
            if searched is None or largest > searched.k[0]:
                ends = [end for end in ranges if end <= reach]
                k = np.union1d(_grid(ends[-1]), ends)
                searched = NeighbourPath(self, sample, smoother, k[::-1])
                reach *= 8
            path = searched.narrowed(_grid(largest)[::-1])
            if 1.5 * path.promising_k <= largest:
                break
        return path

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return KNN(state["k"], self.complexity, self.standardize).fit(sample)


def _doublings(nobs: int) -> list[int]:
    """Return the values that the largest k may take by default."""
    most = min(nobs, _MOST_PAIRS // nobs)
    ranges = [_FIRST_RANGE]
    while ranges[-1] < most:
        ranges.append(min(2 * ranges[-1], most))
    return ranges


def _grid(largest: int) -> IntArray:
    """Return every k to 20, and then steps of a tenth, ending at ``largest``."""
    powers = np.arange(np.log(largest) * 11)  # enough, since 1.1¹¹ > e
    steps = np.round(20 * 1.1**powers).astype(int)
    k = np.concatenate([np.arange(1, 20), steps])
    return np.append(k[k < largest], largest)


class _Training(NamedTuple):
    """Sums over the training rows, for each k and last for the noise model."""

    loss: FloatArray
    rss: FloatArray
    trace: FloatArray


class NeighbourPath(Path, Saved):
    """The fit at each k, from the largest k down."""

    name = "KNN"

    def __init__(
        self, options: KNN, sample: Sample, smoother: Smoother, k: IntArray
    ) -> None:
        self._options = options
        self._smoother = smoother
        self.k = np.minimum(k, sample.nobs)  # a fold may have fewer rows than k
        super().__init__(sample, k.tolist())

    def state(self) -> saving.State:
        return {"k": self.keys}

    def narrowed(self, k: IntArray) -> "NeighbourPath":
        """Return the path of some of these k, with no new search."""
        path = NeighbourPath(self._options, self.sample, self._smoother, k)
        is_kept = np.append(np.isin(self.k, k), True)
        path._training = _Training(*(sums[is_kept] for sums in self._training))
        return path

    @cached_property
    def _training(self) -> _Training:
        """Sum over the training rows, never in a fold. The last entry is for noise."""
        sample = self.sample
        k = np.append(self.k, min(_NOISE_K, self.nobs))
        loss, rss, trace = np.zeros((3, len(k)))
        for positions, fitted, own in self._smoother.fitted(k):
            squares = _SQUARED(sample.y[positions], fitted)
            if sample.weights is None:
                rss += squares.sum(axis=0)
            else:
                rss += sample.weights[positions] @ squares
            trace += own.sum(axis=0)
            if not (sample.loss.is_squared or sample.loss.is_auc):
                loss += sample.losses(positions, fitted).sum(axis=0)
        rss[:] = sample.floored(rss)
        return _Training(rss if sample.loss.is_squared else loss, rss, trace)

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if self.sample.loss.is_auc:
            return super().empirical_risk
        return self._training.loss[:-1] / self.nobs

    @cached_property
    def complexity(self) -> FloatArray:
        if self._options.complexity == "auto":
            return self._training.trace[:-1]
        if self._options.complexity == "cherkassky":
            return self.nobs**0.8 / self.k  # equation 3.4 of the paper
        return self.nobs / self.k

    @cached_property
    def vc_dim(self) -> FloatArray:
        # h = d/n^0.2, with n capped at 50. The other two rules take h = d.
        is_auto = self._options.complexity == "auto"
        divisor = min(self.nobs, 50) ** 0.2 if is_auto else 1
        return self.complexity / divisor

    @property
    def promising_k(self) -> int:
        """The k with the least generalised cross-validation error."""
        _, rss, trace = self._training
        errors = risk.gcv(rss, trace, self.nobs)[:-1]
        return int(self.k[errors.argmin()])

    @property
    def interpolates(self) -> BoolArray:
        return self.k == 1

    @cached_property
    def noise(self) -> Noise | None:
        rss = self._training.rss[-1]
        trace = self._training.trace[-1]
        df = self.nobs - trace
        k = np.array([min(_NOISE_K, self.nobs)])

        def fitted() -> FloatArray:
            return self._smoother.predict(self.sample.design.rows, k)[:, 0]

        scale = rss / df if self.sample.is_least_squares else 1.0
        if df > 0.5:
            model = f"{k[0]} neighbours"
            return Noise(scale, df, trace, model, is_least_squares=False, fitted=fitted)
        return None

    def predict(self, rows: Rows) -> FloatArray:
        return self._smoother.predict(rows, self.k)

    def on(self, sample: Sample) -> Path:
        smoother = Smoother(sample.design, self._options.standardize, sample.n_jobs)
        return NeighbourPath(self._options, sample, smoother, np.array(self.keys))

    def leave_one_out(self) -> HeldOut:
        if self.sample.copies is not None:
            return super().leave_one_out()
        return self._smoother.left_out(self.k)

    def model(self, key: Hashable) -> KNNModel:
        k = self.k[self.keys.index(key)].item()
        return KNNModel(self.sample.design, k, self._options.standardize)

    @cached_property
    def labels(self) -> list[str]:
        return [f"k={k}" for k in self.keys]

    def describe(self) -> "_NeighbourDescription":
        return _NeighbourDescription(self)


class _NeighbourDescription(Description[NeighbourPath]):
    def advice(self) -> Advice:
        return SMOOTH_ADVICE if self.path.sample.is_regression else GENERAL_ADVICE

    def columns(self) -> Columns:
        formula = self.path.sample.design.inputs_text()
        return {"k": self.path.k, "formula": [formula] * len(self.path)}

    def edges(self) -> dict[int, str]:
        k = self.path.k
        if len(k) == 1:
            return {}
        edges = {}
        if k[0] < self.path.nobs:
            edges[0] = "widen k"
        if k[-1] > 2:
            edges[len(k) - 1] = "widen k"
        return edges
