"""Checks of arguments, and the wording that errors and warnings share."""

import difflib
import math
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Any


def listing(values: Iterable[Any], limit: int = 5) -> str:
    """Quote the first few values for a message."""
    first = [
        getattr(value, "item", lambda v=value: v)()
        for value in islice(values, limit + 1)
    ]
    return ", ".join(map(repr, first[:limit])) + (", ..." if len(first) > limit else "")


def suggestion(name: str, known: Collection[str]) -> str:
    """Name the close matches to a misspelt name, or else what there is."""
    folded = {other.strip().casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, cutoff=0.6)
    if close:
        return f"Did you mean {listing(folded[match] for match in close)}?"
    return f"There are: {listing(known, 20)}." if known else "There are none."


def check_count(
    argument: str, value: Any, minimum: int, *, optional: bool = False
) -> None:
    """Require a whole number of at least ``minimum``."""
    if value is None and optional:
        return
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or int(value) < minimum
    ):
        raise ValueError(
            f"{argument}={value!r} must be a whole number, {minimum} or more."
        )


def check_positive(argument: str, value: Any, *, zero: bool = False) -> None:
    """Require a finite number above 0, or from 0 if ``zero``."""
    is_number = (
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    )
    if not is_number or value < 0 or (value == 0 and not zero):
        bound = "0 or more" if zero else "above 0"
        raise ValueError(f"{argument}={value!r} must be a finite number, {bound}.")


def check_option(argument: str, value: Any, options: Collection[str]) -> None:
    """Require one of a few words."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(
            f"{argument}={value!r} is not known. Use one of {listing(options, 30)}."
        )


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "modelsel_sm").startswith(
        "modelsel_sm"
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)
