"""Checks of arguments, and the wording that errors and warnings share."""

import difflib
import math
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Any


def listing(values: Iterable[object], limit: int = 5) -> str:
    """Quote the first few values for a message."""
    first = [_plain(value) for value in islice(values, limit + 1)]
    quoted = ", ".join(map(repr, first[:limit]))
    return f"{quoted}, ..." if len(first) > limit else quoted


def _plain(value: object) -> object:
    """Unwrap a NumPy scalar, so that it prints as 3 and not as np.int64(3)."""
    return value.item() if hasattr(value, "item") else value


def suggestion(name: str, known: Collection[str]) -> str:
    """Name the close matches to a misspelt name, or else what there is."""
    folded = {other.strip().casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, cutoff=0.6)
    if close:
        return f"Did you mean {listing(folded[match] for match in close)}?"
    return f"There are: {listing(known, 20)}." if known else "There are none."


def check_count(
    argument: str, value: object, minimum: int, *, optional: bool = False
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
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    is_finite = is_number and math.isfinite(value)
    if not is_finite or value < 0 or (value == 0 and not zero):
        bound = "0 or more" if zero else "above 0"
        raise ValueError(f"{argument}={value!r} must be a finite number, {bound}.")


def check_level(level: Any) -> None:
    """Require the coverage of an interval, or of a set of models."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level={level!r} must be between 0 and 1, such as 0.95.")


def check_option(argument: str, value: object, options: Collection[str]) -> None:
    """Require one of a few words."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(
            f"{argument}={value!r} is not known. Use one of {listing(options, 30)}."
        )


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    level = 2
    frame = sys._getframe(1)
    while frame.f_back:
        module = frame.f_globals.get("__name__", "modelsel_sm")
        if not module.startswith("modelsel_sm"):
            break
        level += 1
        frame = frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)
