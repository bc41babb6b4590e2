"""Refuse models whose scores would not be on one scale."""

import numpy as np
import pandas as pd

from modelsel_sm.design.design import Design
from modelsel_sm.models.foreign import REML
from modelsel_sm.selection.members import Member
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import listing


def check_alike(first: Member, other: Member) -> None:
    pair = f"{first.label!r} and {other.label!r}"
    a = first.design
    b = other.design
    if a.rows is not b.rows or a.formula.response != b.formula.response:
        has_labels = "arrays" not in (first.given_as, other.given_as)
        _check_rows(pair, a, b, has_labels)
        _check_response(pair, a, b)
    _check_measures(pair, first, other)


def _check_rows(pair: str, a: Design, b: Design, has_labels: bool) -> None:
    ours = pd.Index(a.rows.index)
    theirs = pd.Index(b.rows.index)
    if a.nobs == b.nobs and (not has_labels or ours.equals(theirs)):
        return
    only = ours.symmetric_difference(theirs, sort=False)
    how = f"only one has {listing(only)}" if len(only) else "in another order or number"
    raise ValueError(
        f"{pair} were fitted to different rows ({a.nobs} and {b.nobs}; {how}). "
        "Pass formulas and data, so that all use the same rows."
    )


def _check_response(pair: str, a: Design, b: Design) -> None:
    if not _are_equal(a.y, b.y):
        ours = a.formula.response.label
        theirs = b.formula.response.label
        if ours == theirs:
            how = f"{ours} has other values, or other rows"
        else:
            how = f"{ours} and {theirs}"
        raise ValueError(
            f"{pair} have different responses ({how}), so their scores do not "
            "compare. Fit them to one response."
        )
    for name in ("weights", "trials"):
        if not _are_equal(getattr(a, name), getattr(b, name)):
            raise ValueError(
                f"{pair} have different {name}, so their scores do not compare. "
                f"Fit them with the same {name}."
            )


def _are_equal(ours: FloatArray | None, theirs: FloatArray | None) -> bool:
    """Compare values for each row, where None stands for ones."""
    left = 1.0 if ours is None else ours
    right = 1.0 if theirs is None else theirs
    return np.allclose(left, right, rtol=1e-12, atol=0)


def _check_measures(pair: str, first: Member, other: Member) -> None:
    ours = first.measure()
    theirs = other.measure()
    if REML in (ours, theirs) and (
        ours != theirs or not _has_same_columns(first.design, other.design)
    ):
        raise ValueError(
            f"{pair} cannot be compared, because a REML likelihood compares only with "
            "another that has the same fixed effects. Fit them with .fit(reml=False)."
        )
    if ours != theirs:
        raise ValueError(
            f"{pair} cannot be compared: their families give {ours} and {theirs}. "
            "Compare them by held-out error instead, one family at a time."
        )


def _has_same_columns(a: Design, b: Design) -> bool:
    # Even another coding of the same span shifts a restricted likelihood.
    ours = _sorted_columns(a)
    theirs = _sorted_columns(b)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=0)


def _sorted_columns(design: Design) -> FloatArray:
    matrix = design.matrix()
    return matrix[:, np.lexsort(matrix)]
