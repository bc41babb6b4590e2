"""Follow a path through thousands of groups, while fitting only a few hundred.

A group stays at 0 while its gradient is below its threshold. So fit a stretch of
penalties on the groups that are in or nearly in, and then check all the others, for the
whole stretch, with one matrix product. Say 12 penalties were fitted, and an outsider
should have entered at the ninth. The first eight are exact and are kept, and the next
stretch starts from the eighth, with that outsider.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from modelsel_sm.kernels.lasso.groups import Groups
from modelsel_sm.support.arrays import BoolArray, FloatArray

_STRETCH = 16
_OUTSIDERS = 160
"""How many groups at 0 a stretch takes along."""
_ROUNDING = 1e-5
"""More than single precision loses of a product, over its vectors' lengths."""


class Step(NamedTuple):
    """The fit at one penalty."""

    params: FloatArray
    residual: Callable[[], FloatArray]
    """Returns what any column multiplies, to give minus the gradient of the loss."""
    outcome: Any
    """What its maker has to say of it."""


class Descent(Protocol):
    columns: FloatArray
    groups: Groups
    start: Step
    """The fit of the free columns alone."""

    def steps(
        self, is_chosen: BoolArray, start: Step, alphas: FloatArray
    ) -> Iterator[Step]:
        """Fit each penalty in turn, with all but the chosen groups held at 0."""


def follow(descent: Descent, alphas: FloatArray) -> Iterator[Step]:
    """Yield the fit at each of some falling penalties."""
    groups = descent.groups
    start = descent.start
    can_enter = np.isfinite(groups.l1)
    most_chosen = can_enter.sum() / 2
    if most_chosen > _OUTSIDERS and len(alphas):
        screen = _Screen(descent.columns, groups)
        urgency = screen.excess([start], alphas[:1])[0]
        is_chosen = groups.l1 == 0
        while len(alphas):
            is_chosen = _widened(is_chosen, urgency) & can_enter
            if is_chosen.sum() > most_chosen:
                break
            stretch = alphas[:_STRETCH]
            drafts = list(descent.steps(is_chosen, start, stretch))
            excess = screen.excess(drafts, stretch)
            is_wrong = ((excess > 1) & ~is_chosen).any(axis=1)
            kept = int(is_wrong.argmax()) if is_wrong.any() else len(drafts)
            urgency = excess[min(kept, len(drafts) - 1) :].max(axis=0)
            yield from drafts[:kept]
            if kept:
                alphas = alphas[kept:]
                start = drafts[kept - 1]
                is_chosen = (groups.l1 == 0) | (groups.norms(start.params) > 0)
    if len(alphas):
        yield from descent.steps(can_enter, start, alphas)


def _widened(is_chosen: BoolArray, urgency: FloatArray) -> BoolArray:
    """Add the most urgent of the other groups."""
    count = min(max(_OUTSIDERS, is_chosen.sum()), len(urgency) - 1)
    others = np.where(is_chosen, np.inf, -urgency)
    widened = is_chosen.copy()
    widened[np.argpartition(others, count)[:count]] = True
    return widened


class _Screen:
    """Gradients in single precision, which halves the time, and rounded up."""

    def __init__(self, columns: FloatArray, groups: Groups) -> None:
        self._columns = columns.astype(np.float32)
        self._groups = groups
        squares = np.einsum("ij,ij->i", self._columns, self._columns)
        self._slack = _ROUNDING * np.sqrt(groups.sums(squares))
        self._inverse_l1 = 1 / np.where(groups.l1 > 0, groups.l1, np.inf)

    def excess(self, steps: list[Step], alphas: FloatArray) -> FloatArray:
        """Return a row for each step: every group's gradient over its threshold."""
        residuals = np.array([step.residual() for step in steps])
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300
        gradients = self._columns @ (residuals / lengths).astype(np.float32).T
        excess = self._groups.norms(gradients).T.astype(float, order="C")
        excess += self._slack
        excess *= self._inverse_l1
        with np.errstate(over="ignore", invalid="ignore"):
            excess *= lengths / alphas[:, None]
        return excess
