"""Settle the levels of a categorical factor, and their coding."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from patsy import PatsyError
from patsy.contrasts import code_contrast_matrix

from modelsel_sm.arrays import FloatArray, IntArray
from modelsel_sm.checks import listing
from modelsel_sm.design import text
from modelsel_sm.design.categories import as_list, whole_if_possible
from modelsel_sm.design.evaluation import Labelled
from modelsel_sm.design.syntax import Factor

Coding: TypeAlias = tuple[FloatArray, list[str]]
"""A contrast matrix, and the suffixes of its columns."""


def levels_found(factor: Factor, result: Labelled) -> list[Any]:
    """Return the levels that occur, in the order that was asked for, if any was."""
    categories = result.values.categories.tolist()
    counts = np.bincount(result.values.codes, minlength=len(categories))
    # As in R and patsy, truth values have both levels even if only one occurs.
    levels = [False, True] if result.kind == "booleans" else list(compress(categories, counts))
    if result.levels is not None:
        present = set(levels)
        return [level for level in as_list(result.levels) if level in present]
    if result.kind == "numbers" and factor.code.count("(") > 1:
        return list(map(whole_if_possible, levels))
    return levels


def codings(factor: Factor, levels: Sequence[Any], contrast: Any) -> list[Coding]:
    """Return the reduced and the full coding."""
    try:
        matrices = [code_contrast_matrix(is_full, levels, contrast) for is_full in (False, True)]
    except (PatsyError, TypeError) as error:
        raise ValueError(
            f"Cannot code {factor.label}: {error}. Use one of patsy's contrasts, such "
            f"as Sum, or Treatment() with one of the levels {listing(levels)}."
        ) from error
    return [(coding.matrix, coding.column_suffixes) for coding in matrices]


def check_levels(factor: Factor, result: Labelled, levels: Sequence[Any], codes: IntArray) -> None:
    """Refuse a column that became a factor by accident."""
    if result.kind == "text":
        if not result.is_declared:
            text.check_is_factor(factor.label, factor.code, levels, codes)
        if result.levels is None:
            text.check_one_spelling(factor.label, levels)
    elif factor.column is not None:
        text.check_is_not_identifier(factor.label, factor.code, levels, len(codes))
