"""Find out how a variable behaves by trying it.

A formula may call any Python function, so no list of names could say which terms are
lags, which fill gaps, or which need integers. Each question is an experiment instead:
shuffle the rows, leave the gaps in, or change the dtype, and see what comes out.

``x.cumsum()`` makes [1, 2, 3] into [1, 3, 6], and [3, 2, 1] into [3, 5, 6]. The second
is not the first reversed, so the variable is *positional*.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from modelsel_sm.data.columns import Column, Kind, missing
from modelsel_sm.data.rows import Rows
from modelsel_sm.formulas.evaluation import Recipe, values_of
from modelsel_sm.formulas.expression import Scope, columns_in, names_in
from modelsel_sm.formulas.first_edition import FIRST_EDITION
from modelsel_sm.formulas.operands import are_alike
from modelsel_sm.formulas.run import Memory
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import BoolArray


def find_recipe(
    variable: Variable, rows: Rows, kinds: Mapping[str, Kind], scope: Scope
) -> Recipe:
    """Settle how a variable is evaluated, from the rows as they were given."""
    used = {name: kinds[name] for name in columns_in(variable, kinds)}
    recipe = Recipe(variable, used, scope)
    if recipe.is_transparent:
        return recipe
    integers = tuple(name for name in recipe.kinds if rows.has_integers(name))
    columns = {name: rows.columns[name] for name in used}
    rows = replace(rows, columns=columns, known={})
    # Code that fails on all the rows may only be unable to take their gaps.
    for kept in (slice(None), np.flatnonzero(~recipe.gaps_in_inputs(rows))):
        trial_rows = rows.take(kept)
        if integers and _needs_integers(replace(recipe, integers=integers), trial_rows):
            recipe = replace(recipe, integers=integers)
        with suppress(ValueError):
            return replace(recipe, is_positional=_depends_on_order(recipe, trial_rows))
    # What is left may need the frame's own index, which only a positional term sees.
    by_label = replace(recipe, is_positional=True)
    return recipe if _try(by_label, rows) is None else by_label


def _try(recipe: Recipe, rows: Rows, integer_dtype: type = np.int64) -> Column | None:
    """Return the values, or None if that fails. Learning reports real faults."""
    run = recipe.learning_run(rows)
    try:
        return values_of(recipe.evaluate(run, rows, integer_dtype))
    except ValueError:
        return None


def _needs_integers(recipe: Recipe, rows: Rows) -> bool:
    """Whether floats change the meaning, as they do by turning "6" into "6.0"."""
    from_floats = _try(replace(recipe, integers=()), rows)
    from_integers = _try(recipe, rows)
    if from_integers is None or from_floats is None:
        return from_integers is not None
    if are_alike(from_floats, from_integers):
        return False
    # The difference may only be overflow, and Python's own integers have none.
    exact = _try(recipe, rows, object)
    return exact is None or not are_alike(from_floats, exact)


def _depends_on_order(recipe: Recipe, rows: Rows) -> bool:
    """Whether reordering the rows does more than reorder the values."""
    first = recipe.learning_run(rows)
    result = values_of(recipe.evaluate(first, rows))
    backwards = np.arange(len(rows))[::-1]
    shuffled = np.random.default_rng(0).permutation(len(rows))
    for order in (backwards, shuffled):
        # Summaries are replayed, since even a mean is rounded by order.
        run = recipe.replaying_run(rows, first.memory)
        try:
            reordered = values_of(recipe.evaluate(run, rows.take(order)))
        except ValueError:
            return True
        if not are_alike(result[order], reordered):
            return True
    return False


def missing_results(
    recipe: Recipe, rows: Rows, memory: Memory | None = None
) -> BoolArray:
    """Mark the rows for which a variable has no value, for want of an input.

    With ``memory`` it replays what it has learned, and otherwise it learns on the spot.
    """
    if recipe.is_positional:
        run = recipe.learning_run(rows, np.ones(len(rows), dtype=bool))
        is_missing = missing(values_of(recipe.evaluate(run, rows)))
        # The log of a negative stays, so that it is reported rather than dropped.
        return is_missing & np.logical_not(run.is_undefined)

    has_gap = recipe.gaps_in_inputs(rows)
    if recipe.variable.column is not None or not has_gap.any():
        return has_gap
    handles_missing = names_in(recipe.variable.code).handles_missing
    if recipe.edition == FIRST_EDITION:
        return has_gap & (not handles_missing)
    if memory is None:
        run = recipe.learning_run(rows)
    else:
        run = recipe.replaying_run(rows, memory)
    try:
        return has_gap & missing(values_of(recipe.evaluate(run, rows)))
    except ValueError:
        if handles_missing:
            raise
        # Code that cannot take a gap is given the complete rows alone.
        return has_gap
