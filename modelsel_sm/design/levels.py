"""Settle the levels of a factor, and their coding."""

from collections.abc import Sequence
from itertools import compress
from typing import TypeAlias

import numpy as np
from patsy import PatsyError

from modelsel_sm.bases.patsy_internals import contrast_matrix
from modelsel_sm.data import text
from modelsel_sm.data.columns import Level
from modelsel_sm.formulas.categories import as_list, whole_if_possible
from modelsel_sm.formulas.evaluation import Labelled
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import listing

Coding: TypeAlias = tuple[FloatArray, list[str]]
"""A contrast matrix, and the suffixes of its columns."""


def levels_found(variable: Variable, result: Labelled) -> list[Level]:
    """Return the levels that occur, in the order that was asked for, if any was."""
    categories = result.values.categories.tolist()
    counts = np.bincount(result.values.codes, minlength=len(categories))
    # As in R and patsy, truth values have both levels even if only one occurs.
    levels: list[Level] = [False, True]
    if result.kind != "booleans":
        levels = list(compress(categories, counts))
    if result.levels is not None:
        present = set(levels)
        return [level for level in as_list(result.levels) if level in present]
    if result.kind == "numbers" and variable.code.count("(") > 1:
        return list(map(whole_if_possible, levels))
    return levels


def codings(
    variable: Variable, levels: Sequence[Level], contrast: object
) -> list[Coding]:
    """Return the reduced and the full coding."""
    try:
        reduced = contrast_matrix(contrast, levels, is_full=False)
        full = contrast_matrix(contrast, levels, is_full=True)
    except (PatsyError, TypeError) as error:
        raise ValueError(
            f"Cannot code {variable.label}: {error}. Use one of patsy's contrasts, "
            f"such as Sum, or Treatment() with one of the levels {listing(levels)}."
        ) from error
    return [(coding.matrix, coding.column_suffixes) for coding in (reduced, full)]


def check_levels(
    variable: Variable, result: Labelled, levels: Sequence[Level], codes: IntArray
) -> None:
    """Refuse a column that became a factor by accident."""
    if result.kind == "text":
        if not result.is_declared:
            text.check_is_factor(variable.label, variable.code, levels, codes)
        if result.levels is None:
            text.check_one_spelling(variable.label, levels)
    elif variable.column is not None:
        text.check_is_not_identifier(variable.label, variable.code, levels, len(codes))
