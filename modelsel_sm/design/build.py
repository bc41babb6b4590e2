"""From formulas and a frame to designs: find the names, settle the rows, then learn.

The order matters. For ``y ~ scale(x)`` with y = [1, NaN, 3] and x = [0, 100, 2], the
second row goes first, and so ``scale`` learns the mean 1, and not 34.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.data.blocks import columns_of, read_blocks
from modelsel_sm.data.columns import (
    FrameLike,
    Kind,
    Level,
    PerRow,
    Table,
    clean,
    missing,
)
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Frame, Reader, column_reader, learn_recipe
from modelsel_sm.formulas.evaluation import Recipe
from modelsel_sm.formulas.expression import (
    Scope,
    columns_in,
    is_built_in,
    names_in,
    snapshot,
)
from modelsel_sm.formulas.formula import Formula, distinct_variables, parse
from modelsel_sm.formulas.probes import find_recipe, missing_results
from modelsel_sm.formulas.syntax import Variable, quote
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import listing
from modelsel_sm.support.threads import one_blas_thread

_ARRAYS = (np.ndarray, pd.Series, pd.DataFrame, pd.Categorical, pd.Index, list)


def build_designs(
    texts: Sequence[str],
    data: FrameLike,
    namespace: Scope,
    *,
    weights: PerRow | None = None,
    subset: PerRow | slice | None = None,
    extras: Mapping[str, PerRow] | None = None,
    levels: Mapping[str, Sequence[Level]] | None = None,
) -> list[Design]:
    """Build one design for each formula, all on the rows that every formula can use.

    ``extras`` are other values for each row, such as groups, to carry along.
    ``levels`` repeats the levels of an earlier fit, whose text is then taken as it is.
    """
    table = Table(data)
    formulas = [_parse(text, table, namespace) for text in texts]
    variables = distinct_variables(chain.from_iterable(map(_all_variables, formulas)))
    everything, kinds, scope = _gather(variables, table, namespace)
    for formula, text in zip(formulas, texts, strict=True):
        _check_headers(formula, text, table)

    is_wanted = _subset_mask(subset, table)
    weights = _read_weights(weights, table, everything)
    # Columns that were cleaned in blocks have nothing to learn, and skip the recipes.
    ready = {name for block in everything.blocks for name in block.places}
    ready = set() if levels else ready
    recipes = {
        variable.code: find_recipe(variable, everything, kinds, scope)
        for variable in variables
        if variable.column not in ready
    }
    gaps = _gaps(recipes.values(), everything)
    if weights is not None:
        gaps["weights"] = ~(weights > 0)
    is_usable = is_wanted & ~np.logical_or.reduce(list(gaps.values()))
    _check_some_left(is_usable, gaps, table)

    index = table.frame.index
    dropped = index[:0]
    for key, values in (extras or {}).items():
        everything.columns[key] = read_extra(values, key, table, is_usable)
    rows = everything
    if not is_usable.all():
        rows = everything.take(np.flatnonzero(is_usable))
        rows.index = index[is_usable]
        dropped = index[is_wanted & ~is_usable]
        weights = None if weights is None else weights[is_usable]

    frame = Frame(everything, is_usable)
    readers = {}
    for variable in variables:
        if variable.column in ready:
            readers[variable] = column_reader(variable, kinds[variable.column], scope)
            continue
        with one_blas_thread() if variable.column is None else nullcontext():
            readers[variable] = learn_recipe(
                recipes[variable.code],
                rows,
                frame,
                is_strict=levels is None,
                levels=(levels or {}).get(variable.name),
            )
    designs = []
    for formula in formulas:
        for offset in formula.offsets:
            if readers[offset].levels is not None or readers[offset].width > 1:
                raise ValueError(f"{offset.label} must be one number for each row.")
        y, classes, trials = _response(readers[formula.response], rows)
        design = Design(
            formula, rows, readers, kinds, scope, y, weights, classes, trials, dropped
        )
        designs.append(replace(design, is_used=is_usable))
    # A row with no trials tells nothing.
    return [d if d.trials is None else d.keeping(d.trials > 0) for d in designs]


def read_labelled(design: Design, rows: Rows, data: FrameLike, argument: str) -> Design:
    """Add the response to the rows read from more data, such as a validation set."""
    table = Table(data, argument)
    response = design.formula.response
    everything, kinds, _ = _gather([response], table, design.scope)
    recipe = find_recipe(response, everything, kinds, design.scope)
    gaps = _gaps([recipe], everything) | _gaps_in_predictors(design, rows)
    is_usable = ~np.logical_or.reduce(list(gaps.values()))
    _check_some_left(is_usable, gaps, table)
    kept = np.flatnonzero(is_usable)
    answers = everything.take(kept)
    reader = design.readers.get(response)
    if (
        not isinstance(reader, Reader)
        or reader.levels is not None
        or recipe.is_positional
    ):
        reader = learn_recipe(recipe, answers, Frame(everything, is_usable))
    y, classes, trials = _response(reader, answers)
    if design.classes is not None and classes != design.classes:
        labels = y
        if classes is not None:
            labels = np.array(classes, dtype=object)[y.astype(int)]
        y = pd.Index(design.classes, dtype=object).get_indexer(labels).astype(float)
        if (y < 0).any():
            raise ValueError(
                f"{argument} has a class that the training rows lack: "
                f"{listing(labels[y < 0], 1)}. Remove its rows, or train on it."
            )
    return replace(design, rows=rows.take(kept), y=y, weights=None, trials=trials)


def _all_variables(formula: Formula) -> list[Variable]:
    return [formula.response, *formula.variables, *formula.offsets]


def _parse(text: str, table: Table, namespace: Scope) -> Formula:
    def spelled_out(match: re.Match[str]) -> str:
        name = namespace.get(match[1])
        return quote(name) if isinstance(name, str) else match[0]

    if isinstance(text, str) and "Q(" in text:
        # Q(variable) names a column indirectly. Quoted text may only look like that.
        pattern = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\bQ\((\w+)\)"""
        text = re.sub(pattern, spelled_out, text)
    columns = table.labels
    return parse(text, columns, lambda variable: columns_in(variable, columns))


def _check_headers(formula: Formula, text: str, table: Table) -> None:
    labels = [variable.label for variable in formula.variables]
    for name in [label for label in labels if "Unnamed: " in label]:
        if not name.startswith("Unnamed: ") or name in text or name not in table.labels:
            continue
        if table.column(name).isna().all():
            cause = "and no values, as when each line ends in a separator"
            remedy = "Drop it with data.dropna(axis=1, how='all')"
        elif name.startswith("Unnamed: 0"):
            cause = "in first place, which is usually a saved index"
            remedy = "Read the file with index_col=0"
        else:
            cause = "to say what its values are"
            remedy = "Give it a name"
        raise ValueError(
            f"'.' takes in {name!r}, a column with no header {cause}. "
            f"{remedy}, or leave it out by writing '. - `{name}`'."
        )


def _gather(
    variables: Sequence[Variable], table: Table, namespace: Scope
) -> tuple[Rows, dict[str, Kind], dict[str, object]]:
    """Clean the columns that the variables use, and copy the caller's objects."""
    plain = {variable.column for variable in variables if variable.column is not None}
    blocks = read_blocks(table, plain)
    rows = Rows(columns_of(blocks), len(table.frame), table.frame.index)
    kinds: dict[str, Kind] = {}
    for block in blocks:
        kinds |= dict.fromkeys(block.places, block.kind)
    scope: dict[str, object] = {}

    def keep(name: str, column: pd.Series) -> None:
        values, kind = clean(column, name)
        rows.columns[name] = values
        kinds[name] = kind

    def find(name: str, is_column: bool) -> None:
        if name in kinds:
            return
        value: Any = namespace.get(name)
        is_array = isinstance(value, _ARRAYS)
        is_matrix = isinstance(value, np.ndarray) and value.ndim == 2
        if name in table.labels:
            column = table.column(name)
            keep(name, column)
            if column.dtype.kind in "iu" and rows.columns[name].dtype.kind == "f":
                rows.nullable_integers |= {name}
        elif is_matrix and len(value) == len(rows):
            rows.columns[name] = value.astype(float)
            kinds[name] = "numbers"
        elif isinstance(value, pd.DataFrame) and len(value) == len(rows):
            raise ValueError(
                f"The formula reads from the frame {name!r}. "
                "Name its columns alone, and pass the frame itself as data."
            )
        elif is_array and np.ndim(value) and (is_column or len(value) == len(rows)):
            keep(name, table.aligned(value, repr(name)))
        elif is_column or not (name in namespace or is_built_in(name)):
            raise table.unknown(name)
        elif name in namespace:
            scope[name] = snapshot(value)

    for variable in variables:
        if variable.column in kinds:
            continue
        if variable.column is not None:
            find(variable.column, True)
            continue
        names = names_in(variable.code)
        for name in (*names.quoted, *names.values):
            is_known = name in table.labels or name in namespace or is_built_in(name)
            if not is_known:
                # Blame the whole of a misspelt Sepal.Lenght, and not its first word.
                dotted = re.search(rf"\b{name}(\.\w+)+(?![\w(])", variable.code)
                if dotted:
                    raise table.unknown(dotted[0])
            find(name, name in names.quoted)
        for name in names.functions:
            if callable(namespace.get(name)):
                scope[name] = namespace[name]
            elif not is_built_in(name):
                raise ValueError(
                    f"The function {name!r} in {variable.label} is not defined. "
                    "Import or define it where the formula is used."
                )
    return rows, kinds, scope


def _gaps(recipes: Iterable[Recipe], rows: Rows) -> dict[str, BoolArray]:
    """Mark the rows that each variable leaves unusable, under the name to blame."""
    gaps = {"": np.zeros(len(rows), dtype=bool)}
    for block in rows.blocks:
        gaps |= block.gaps()
    for recipe in recipes:
        is_missing = missing_results(recipe, rows)
        if not is_missing.any():
            continue
        if recipe.is_positional:
            gaps[recipe.variable.label] = is_missing
            continue
        for name in recipe.kinds:
            is_to_blame = is_missing & missing(rows.columns[name])
            gaps[name] = gaps.get(name, False) | is_to_blame
    return gaps


def _gaps_in_predictors(design: Design, rows: Rows) -> dict[str, BoolArray]:
    """Mark the new rows for which some term has no value."""
    readers = [
        reader
        for reader in design.readers.values()
        if isinstance(reader, Reader)
        and reader.variable != design.formula.response
        and reader.kinds.keys() <= rows.columns.keys()
    ]
    gaps = {reader.variable.label: reader.gaps(rows) for reader in readers}
    # In a comparison of fits, other columns belong to the other models.
    others = rows.columns.keys() - {name for reader in readers for name in reader.kinds}
    return gaps | {name: missing(rows.columns[name]) for name in others}


def _check_some_left(
    is_usable: BoolArray, gaps: Mapping[str, BoolArray], table: Table
) -> None:
    if is_usable.any():
        return
    counts = [(int(gap.sum()), name) for name, gap in gaps.items() if gap.any()]
    counts.sort(reverse=True)
    if not counts:
        raise ValueError("There are no rows to fit: the data, or its subset, is empty.")
    worst = ", ".join(f"{name!r} ({count})" for count, name in counts[:4])
    loss = f"The most rows are lost to {worst}."
    remedy = "Leave such a column out of the formula, or fill it in."
    # With one field too many in each line, pandas takes the first as the index.
    is_last_empty = counts[0] == (len(is_usable), next(reversed(table.labels), None))
    if is_last_empty and not isinstance(table.frame.index, pd.RangeIndex):
        remedy += (
            " If the file's lines end in a separator, read it with index_col=False."
        )
    raise ValueError(f"None of the {len(is_usable)} rows is complete. {loss} {remedy}")


def _subset_mask(subset: PerRow | slice | None, table: Table) -> BoolArray:
    index = table.frame.index
    if subset is None:
        return np.ones(len(index), dtype=bool)
    if isinstance(subset, slice):
        positions = pd.Series(range(len(index)), index)
        return np.isin(np.arange(len(index)), positions.loc[subset])
    is_name = isinstance(subset, str)
    if is_name or pd.api.types.infer_dtype(subset, skipna=True) == "boolean":
        flags, kind = clean(table.aligned(subset, "subset"), "subset")
        if kind != "booleans":
            raise ValueError(f"subset={subset!r} must name a column of booleans.")
        if isinstance(flags, pd.Categorical):
            return np.asarray(flags.codes > 0)
        return np.asarray(flags)
    labels = pd.Index(subset)
    unknown = labels.difference(index)
    if len(unknown) or not labels.is_unique:
        fault = "some repeat"
        if len(unknown):
            fault = f"{listing(unknown)} is not in the index"
        raise ValueError(
            f"subset must be booleans or distinct index labels, but {fault}."
        )
    return np.asarray(index.isin(labels))


def _read_weights(
    weights: PerRow | None, table: Table, rows: Rows
) -> FloatArray | None:
    if weights is None:
        return None
    values, kind = clean(table.aligned(weights, "weights"), "weights")
    if kind not in ("numbers", "booleans"):
        raise ValueError(
            f"weights must be numbers, but holds {kind} ({listing(values, 3)})."
        )
    values = np.asarray(values, dtype=float)
    if (is_bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(
            f"weights is negative or infinite in {rows.name(is_bad)}. "
            "Correct those weights, or use 0 to leave a row out."
        )
    return values


def read_extra(
    values: PerRow, key: str, table: Table, is_usable: BoolArray | bool = True
) -> IntArray:
    """Read groups, strata or times as codes in their sorted order."""
    cleaned, kind = clean(table.aligned(values, key), key)
    if kind == "text" and key.endswith("time"):
        raise ValueError(
            f"{key} is text ({listing(cleaned, 3)}), so its order is unclear. "
            "Convert it with pd.to_datetime or pd.to_numeric."
        )
    if (is_missing := missing(cleaned) & is_usable).any():
        rows = Rows({}, len(is_missing), table.frame.index).name(is_missing)
        raise ValueError(f"{key} is missing in {rows}. Fill it in, or drop those rows.")
    # Positions and most times are in order already, and hashing them is slow.
    if cleaned.dtype.kind in "iu" and (cleaned[1:] > cleaned[:-1]).all():
        return np.arange(len(cleaned))
    return pd.factorize(cleaned, sort=True)[0]


def _response(
    reader: Reader, rows: Rows
) -> tuple[FloatArray, tuple[Level, ...] | None, FloatArray | None]:
    """Return y, and its classes or its trials if it has any."""
    values = reader.values(rows)
    label = reader.variable.label
    if reader.levels is not None:
        return values.astype(float), reader.levels, None
    if reader.width == 1:
        return values, None, None
    if reader.width > 2 or (values < 0).any():
        raise ValueError(
            f"The response {label} must be one column, or two counts of successes and "
            "failures. Put arithmetic in I(), as in I(a + b) ~ x."
        )
    trials = values.sum(axis=1)
    return values[:, 0] / np.where(trials > 0, trials, 1), None, trials
