"""R's functions that make or reorder a factor: ``factor``, ``relevel`` and ``cut``."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import numpy as np
import pandas as pd
import patsy.builtins
from numpy.typing import ArrayLike

from modelsel_sm.bases.patsy_internals import DeclaredFactor
from modelsel_sm.bases.transforms import (
    Argument,
    Transform,
    WholeColumnTransform,
    check_width,
)
from modelsel_sm.data.columns import Level
from modelsel_sm.saving import State
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import listing


def whole_if_possible(level: Level) -> Level:
    """Show 6.0 as 6, since whole numbers go through the user's code as floats."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def as_list(values: Argument) -> list[Level]:
    """Return plain Python values, which print without NumPy's type names."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def factor(x: Argument, levels: Argument = None) -> DeclaredFactor:
    return patsy.builtins.C(x, levels=levels)


class Relevel(Transform):
    """R's ``relevel``: put first the level with this label, or at this position."""

    has_fixed_span = True
    takes_gaps = True

    def memorize_chunk(self, x: Argument, ref: str | float) -> None:
        declared = factor(x)
        if declared.levels is None:
            levels = pd.Categorical(declared.data).categories.tolist()
        else:
            levels = as_list(declared.levels)
        self.levels = list(map(whole_if_possible, levels))
        self.levels.insert(0, self.levels.pop(self._position(ref)))

    def _position(self, ref: str | float) -> int:
        count = len(self.levels)
        if isinstance(ref, Real) and not isinstance(ref, bool):
            if ref not in range(1, count + 1):
                raise ValueError(
                    f"ref={ref!r} is a position, so it must be from 1 to {count}. "
                    f"To name a level, quote it: '{ref}'."
                )
            return int(ref) - 1
        for position, level in enumerate(self.levels):
            as_in_r = str(level).upper() if isinstance(level, bool) else str(level)
            if str(ref) in (str(level), as_in_r):
                return position
        raise ValueError(
            f"ref={ref!r} is not a level. Use one of {listing(self.levels, 10)}."
        )

    def state(self) -> State:
        return {"levels": self.levels}

    def restore(self, state: State) -> None:
        self.levels = state["levels"]

    def transform(self, x: Argument, ref: str | float) -> DeclaredFactor:
        return factor(x, self.levels)


class Cut(WholeColumnTransform):
    """R's ``cut``.

    Given a number of intervals, the outer two also take new values beyond them.
    """

    def memorize(
        self,
        x: FloatArray,
        breaks: Argument,
        labels: Sequence[Level] | None = None,
        include_lowest: bool = False,
        right: bool = True,
    ) -> None:
        self.has_fixed_span = np.ndim(breaks) > 0
        if self.has_fixed_span:
            check_width("len(breaks)", len(breaks), len(breaks) - 1)
            edges = np.sort(np.asarray(breaks, float))
        else:
            edges = _even_edges(x, breaks)
        names = _interval_names(edges, right)
        self.labels = names if labels is None else as_list(labels)
        if not self.has_fixed_span:
            edges[[0, -1]] = -np.inf, np.inf
        elif include_lowest:
            end = 0 if right else -1
            edges[end] = np.nextafter(edges[end], -np.inf if right else np.inf)
        self.edges = edges
        self.right = right

    def state(self) -> State:
        return {
            "has_fixed_span": self.has_fixed_span,
            "labels": self.labels,
            "edges": self.edges,
            "right": self.right,
        }

    def restore(self, state: State) -> None:
        self.has_fixed_span = state["has_fixed_span"]
        self.labels = state["labels"]
        self.edges = state["edges"]
        self.right = state["right"]

    def transform(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> pd.Categorical:
        x = np.asarray(x, float)
        return pd.cut(x, self.edges, right=self.right, labels=self.labels)


def _even_edges(x: FloatArray, count: float) -> FloatArray:
    check_width("breaks", count, count)
    if count < 2:
        raise ValueError(
            f"breaks={count!r} must be 2 or more intervals, or their edges."
        )
    low = x.min()
    high = x.max()
    edges = np.linspace(low, high, int(count) + 1)
    # R moves the ends out by a thousandth of the range, so that both fall inside.
    edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return edges


def _interval_names(edges: FloatArray, right: bool) -> list[str]:
    """Name the intervals with the fewest digits, from 3, that tell the edges apart."""
    for digits in range(3, 17):
        texts = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(edges) > 1:
            template = "({},{}]" if right else "[{},{})"
            return [template.format(*pair) for pair in pairwise(texts)]
    raise ValueError("cut() needs breaks that differ.")
