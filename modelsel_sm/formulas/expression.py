"""What a variable's code mentions, and where those names are found."""

import ast
import builtins
import copy
import sys
from collections import ChainMap
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from modelsel_sm.formulas.functions import FORMULA_NAMES
from modelsel_sm.formulas.syntax import Variable

Scope: TypeAlias = Mapping[str, object]
"""The caller's own objects and functions, by name."""

_DATA = (list, dict, set, np.ndarray, pd.Series, pd.DataFrame)

# Models of the first edition keep a row with a gap under just these words.
_MISSING_AWARE = {
    "fillna",
    "isna",
    "isnull",
    "notna",
    "notnull",
    "isnan",
    "nan_to_num",
    "is_na",
}


def caller_namespace() -> Scope:
    """Return the names in scope for whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


class Names(NamedTuple):
    """What an expression mentions."""

    values: tuple[str, ...]
    quoted: tuple[str, ...]
    functions: tuple[str, ...]
    callees: tuple[tuple[str, ...], ...]
    """All that is called, such as ``("np", "log")``. It is empty if it has no name."""
    handles_missing: bool
    """Whether it plainly means to test or fill missing values."""


def quoted_name(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return str(name)
    return None


def _dotted_name(node: ast.expr) -> tuple[str, ...]:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


@lru_cache(maxsize=1024)
def names_in(code: str) -> Names:
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    called = set(map(id, callees))
    words = [node for node in nodes if isinstance(node, ast.Name)]
    # A lambda's arguments and a comprehension's targets are not looked up outside.
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {word.id for word in words if isinstance(word.ctx, ast.Store)}
    free = [word for word in words if word.id not in bound]
    spoken = {word.id for word in words}
    spoken |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return Names(
        values=tuple(dict.fromkeys(word.id for word in free if id(word) not in called)),
        quoted=tuple(name for node in nodes if (name := quoted_name(node)) is not None),
        functions=tuple(dict.fromkeys(word.id for word in free if id(word) in called)),
        callees=tuple(map(_dotted_name, callees)),
        handles_missing=not _MISSING_AWARE.isdisjoint(spoken),
    )


def columns_in(variable: Variable, columns: Collection[str]) -> tuple[str, ...]:
    if variable.column is not None:
        return (variable.column,)
    names = names_in(variable.code)
    plain = [name for name in names.values if name in columns]
    return tuple(dict.fromkeys([*plain, *names.quoted]))


def is_built_in(name: str) -> bool:
    return name in FORMULA_NAMES or hasattr(builtins, name)


def snapshot(value: object) -> object:
    """Copy a caller's data, so that changing it later changes no prediction."""
    return copy.deepcopy(value) if isinstance(value, _DATA) else value
