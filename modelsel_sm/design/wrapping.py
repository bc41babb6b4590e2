"""Learn a variable that a structure wrote around those of the user's formula."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace

from modelsel_sm.data.columns import Kind
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.coding import AnyReader
from modelsel_sm.design.readers import Reader, learn_recipe
from modelsel_sm.formulas.evaluation import Recipe
from modelsel_sm.formulas.expression import Scope, columns_in
from modelsel_sm.formulas.first_edition import CURRENT_EDITION
from modelsel_sm.formulas.syntax import Variable, quote


def learn_wrapped(
    variable: Variable,
    rows: Rows,
    readers: Iterable[AnyReader],
    kinds: Mapping[str, Kind],
    scope: Scope,
) -> Reader:
    """Learn, say, ``poly(log(x), 2)`` so that ``log(x)`` means what it did before."""
    inner = [
        reader
        for reader in readers
        if isinstance(reader, Reader)
        and reader.variable.column is None
        and reader.variable.code in variable.code
    ]
    used = {name: kinds[name] for name in columns_in(variable, kinds)}
    edition = min((reader.edition for reader in inner), default=CURRENT_EDITION)
    integers = tuple(name for reader in inner for name in reader.integers)
    recipe = Recipe(variable, used, scope, edition, integers)
    positional = [reader for reader in inner if not reader.is_row_by_row]
    fixed = {reader.variable.code: reader for reader in positional}
    if not fixed:
        return learn_recipe(recipe, rows)

    # A lag cannot be taken again, now that rows are gone. Its values stand in for it.
    columns = {name: rows.columns[name] for name in used}
    columns |= {code: reader.values(rows) for code, reader in fixed.items()}
    stand_ins = Rows(columns, len(rows), rows.index)
    rewritten = variable._replace(code=_with_columns_for(fixed, variable.code))
    all_kinds: dict[str, Kind] = {**used, **dict.fromkeys(fixed, "numbers")}
    used_now = {name: all_kinds[name] for name in columns_in(rewritten, all_kinds)}
    recipe = replace(recipe, variable=rewritten, kinds=used_now)
    learned = learn_recipe(recipe, stand_ins)
    is_row_by_row = learned.is_row_by_row and used_now == used
    reader = replace(
        learned, variable=variable, kinds=used, is_row_by_row=is_row_by_row
    )
    rows.known[reader] = stand_ins.known[learned]
    return reader


def _with_columns_for(arguments: Iterable[str], code: str) -> str:
    """Rewrite a call so that these arguments are read from columns of the same name."""
    call = ast.parse(code, mode="eval").body
    nodes = call.args if isinstance(call, ast.Call) else []
    for position, node in enumerate(nodes):
        source = ast.get_source_segment(code, node)
        if source is not None and source in arguments:
            nodes[position] = ast.parse(quote(source), mode="eval").body
    return ast.unparse(call)
