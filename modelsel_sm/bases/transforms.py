"""What the stateful transforms share: learning from chunks, and a limit on size."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.support.arrays import FloatArray

MOST_COLUMNS = 5000
"""The most columns or levels that one term may have."""


def check_width(argument: str, value: object, width: object) -> None:
    """Refuse an argument that asks for too many columns, before any is made."""
    if isinstance(width, Real) and not width <= MOST_COLUMNS:
        raise ValueError(
            f"{argument}={value!r} asks for more than {MOST_COLUMNS:,} levels or "
            "columns, which is the limit for one term. Use a smaller value."
        )


class WholeColumnTransform:
    """A patsy transform that needs all of its values at once, as quantiles do.

    patsy may hand the rows over in chunks. They wait here until the last has come,
    and then go to ``memorize`` together with the call's other arguments.
    """

    def memorize(self, *args: Any, **options: Any) -> None:
        raise NotImplementedError

    def memorize_chunk(self, x: ArrayLike, *args: Any, **options: Any) -> None:
        self._keep([x], args, options)

    def _keep(
        self, variables: list[Any], args: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        # Copies, because a reader of chunks may fill the same buffer again.
        chunk = [np.array(x, dtype=float) for x in variables]
        vars(self).setdefault("_chunks", []).append(chunk)
        self._arguments = (args, options)

    def memorize_finish(self) -> None:
        # A saved model holds the attributes, so the rows must not stay among them.
        chunks: list[list[FloatArray]] = vars(self).pop("_chunks")
        args, options = vars(self).pop("_arguments")
        variables = [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
        self.memorize(*variables, *args, **options)
