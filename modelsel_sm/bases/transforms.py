"""What the stateful transforms share: a saved state, chunks, and a limit on size.

A *transform* is a function in a formula that learns from the training rows. On
x = [1, 2, 3], ``scale(x)`` learns the state ``{"mean": 2.0, "spread": 0.816}``. A
model keeps only that state, and restores a fresh transform from it to predict.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.saving import State
from modelsel_sm.support.arrays import FloatArray

Argument: TypeAlias = Any
"""Whatever the user wrote in the call of a transform."""

MOST_COLUMNS = 5000
"""The most columns or levels that one term may have."""


def check_width(argument: str, value: object, width: object) -> None:
    """Refuse an argument that asks for too many columns, before any is made."""
    if isinstance(width, Real) and not width <= MOST_COLUMNS:
        raise ValueError(
            f"{argument}={value!r} asks for more than {MOST_COLUMNS:,} levels or "
            "columns, which is the limit for one term. Use a smaller value."
        )


class Transform:
    """patsy's protocol for a stateful transform, and what this package adds to it."""

    has_fixed_span = False
    """Whether any training rows give the same span, so a fold need not learn again."""
    takes_gaps = False
    """Whether ``transform`` may be given missing values."""

    def memorize_chunk(self, *args: Argument, **options: Argument) -> None:
        raise NotImplementedError

    def memorize_finish(self) -> None:
        """Finish learning, now that the last chunk has come."""

    def transform(self, *args: Argument, **options: Argument) -> object:
        raise NotImplementedError

    def check_new(self, label: str, *args: Argument) -> None:
        """Warn if new values are ones on which the result is unreliable."""

    def state(self) -> State:
        """Return what was learned. Saved files hold the keys, so they never change."""
        raise NotImplementedError

    def restore(self, state: State) -> None:
        raise NotImplementedError


class ForeignTransform(Transform):
    """One of patsy's transforms, or the user's own.

    patsy's protocol has no way to ask for a state, so these can only be saved by their
    attributes. If their author renames one, older files no longer predict.
    """

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def memorize_chunk(self, /, *args: Argument, **options: Argument) -> None:
        self._inner.memorize_chunk(*args, **options)

    def memorize_finish(self) -> None:
        self._inner.memorize_finish()

    def transform(self, /, *args: Argument, **options: Argument) -> object:
        return self._inner.transform(*args, **options)

    def state(self) -> State:
        return vars(self._inner)

    def restore(self, state: State) -> None:
        self._inner.__dict__ = state


def new_transform(transform_class: type) -> Transform:
    """Make a transform that has learned nothing, whoever wrote its class."""
    made = transform_class()
    return made if isinstance(made, Transform) else ForeignTransform(made)


class WholeColumnTransform(Transform):
    """A transform that needs all of its values at once, as quantiles do.

    patsy may hand the rows over in chunks. They wait here until the last has come,
    and then go to ``memorize`` together with the call's other arguments.
    """

    def __init__(self) -> None:
        self._chunks: list[list[FloatArray]] = []

    def memorize(self, *args: Argument, **options: Argument) -> None:
        raise NotImplementedError

    def memorize_chunk(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> None:
        self._keep([x], args, options)

    def _keep(
        self,
        variables: Sequence[ArrayLike],
        args: tuple[Argument, ...],
        options: dict[str, Argument],
    ) -> None:
        # Copies, because a reader of chunks may fill the same buffer again.
        self._chunks.append([np.array(x, dtype=float) for x in variables])
        self._args = args
        self._options = options

    def memorize_finish(self) -> None:
        variables = [np.concatenate(parts) for parts in zip(*self._chunks, strict=True)]
        self.memorize(*variables, *self._args, **self._options)
        # patsy keeps this object for as long as the model, so let go of the rows.
        self._chunks = []
        del self._args, self._options
