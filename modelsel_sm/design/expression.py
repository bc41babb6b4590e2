"""Run a factor's code, and remember whatever it learned from the training rows.

Every call that involves a column goes through a numbered *site*. While learning, a site keeps the
state of a stateful transform, or the value of a summary such as ``x.mean()``. Afterwards it replays
them, so ``I(x - x.mean())`` and ``ms.poly(x, 2)`` predict correctly.
"""

import ast
import builtins
import copy
import sys
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Number
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.design.columns import as_days, is_temporal
from modelsel_sm.design.functions import FORMULA_NAMES
from modelsel_sm.design.syntax import Factor

_MISSING_AWARE = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "is_na"}
_ROW_BY_ROW = {id(value) for value in FORMULA_NAMES.values()}
_SUMMARIES = (Number, np.generic, str, pd.Timestamp, pd.Timedelta)
_NEEDS_NUMBERS = {id(FORMULA_NAMES[name]) for name in ("log", "round", "cbind")}


def caller_namespace() -> Mapping[str, Any]:
    """Return the variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


class Names(NamedTuple):
    """What an expression mentions."""

    values: tuple[str, ...]
    quoted: tuple[str, ...]
    functions: tuple[str, ...]
    handles_missing: bool


def _quoted_name(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return str(name)
    return None


@lru_cache(maxsize=1024)
def names_in(code: str) -> Names:
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    words = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {word.id for word in words if isinstance(word.ctx, ast.Store)}
    free = [word for word in words if word.id not in bound]
    spoken = {w.id for w in words} | {n.attr for n in nodes if isinstance(n, ast.Attribute)}
    return Names(
        tuple(dict.fromkeys(word.id for word in free if id(word) not in called)),
        tuple(name for node in nodes if (name := _quoted_name(node)) is not None),
        tuple(dict.fromkeys(word.id for word in free if id(word) in called)),
        not _MISSING_AWARE.isdisjoint(spoken),
    )


def columns_in(factor: Factor, columns: Collection[str]) -> tuple[str, ...]:
    if factor.column is not None:
        return (factor.column,)
    names = names_in(factor.code)
    return tuple(dict.fromkeys([*(n for n in names.values if n in columns), *names.quoted]))


def is_built_in(name: str) -> bool:
    return name in FORMULA_NAMES or hasattr(builtins, name)


def snapshot(value: Any) -> Any:
    """Copy a caller's data, so that changing it later changes no prediction."""
    is_data = isinstance(value, list | dict | set | np.ndarray | pd.Series | pd.DataFrame)
    return copy.deepcopy(value) if is_data else value


class _Rewriter(ast.NodeTransformer):
    """Point columns and functions at their own tables, and send calls and sums through hooks."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.mentions = self.sites = self.nesting = 0
        self.is_plain = True

    def _column(self, name: str) -> ast.expr:
        self.mentions += 1
        return ast.Name(f"_column{self.columns.index(name)}_", ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_column = node.id in self.columns and isinstance(node.ctx, ast.Load)
        return self._column(node.id) if is_column else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (name := _quoted_name(node)) is not None:
            return self._column(name)
        if isinstance(node.func, ast.Name):
            node.func = ast.Subscript(
                ast.Name("_functions_", ast.Load()), ast.Constant(node.func.id), ast.Load()
            )
        before = self.mentions
        self.generic_visit(node)
        if self.mentions == before or self.nesting:
            return node
        self.sites += 1
        arguments = [ast.Constant(self.sites), node.func, *node.args]
        return ast.Call(ast.Name("_site_", ast.Load()), arguments, node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitAnd | ast.BitOr) and not self.nesting:
            hook = "_addend_" if isinstance(node.op, ast.Add | ast.Sub) else "_number_"
            node.left, node.right = _hook(hook, node.left), _hook(hook, node.right)
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_nested = isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp)
        before = self.mentions
        self.nesting += is_nested
        super().generic_visit(node)
        self.nesting -= is_nested
        reaches_inside = is_nested or isinstance(node, ast.Attribute | ast.Subscript)
        self.is_plain &= not (reaches_inside and self.mentions > before)
        return node


def _hook(name: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), [argument], [])


@lru_cache(maxsize=1024)
def _compile(code: str, columns: tuple[str, ...]) -> tuple[CodeType, bool]:
    rewriter = _Rewriter(columns)
    tree = ast.fix_missing_locations(rewriter.visit(ast.parse(code, mode="eval")))
    return compile(tree, "<formula>", "eval"), rewriter.is_plain


def _addend(value: Any) -> Any:
    """As in R, TRUE + TRUE is 2."""
    return value.astype(float) if getattr(value, "dtype", None) == np.bool_ else value


def _number(value: Any) -> Any:
    if getattr(getattr(value, "dtype", None), "kind", "") == "O":
        raise TypeError("arithmetic needs numbers, not text")
    return as_days(value) if is_temporal(value) else _addend(value)


@dataclass
class Run:
    """One evaluation of a factor."""

    factor: Factor
    scope: Mapping[str, Any]
    memory: dict[int, Any]
    is_learning: bool = False
    is_new: bool = False
    count: int = 0
    is_trusted: bool = field(default=True, init=False)
    """Whether everything called is known to treat each row by itself."""
    has_fixed_span: bool = field(default=True, init=False)

    def evaluate(self, columns: Mapping[str, Any]) -> Any:
        code, self.is_trusted = _compile(self.factor.code, tuple(columns))
        own_functions = {name: value for name, value in self.scope.items() if callable(value)}
        namespace = {
            **FORMULA_NAMES,
            **self.scope,
            **{f"_column{i}_": values for i, values in enumerate(columns.values())},
            "_functions_": ChainMap(own_functions, FORMULA_NAMES, vars(builtins)),
            "_site_": self._site,
            "_addend_": _addend,
            "_number_": _number,
        }
        with np.errstate(all="ignore"):
            return eval(code, namespace)

    def _site(self, site: int, function: Any, /, *args: Any, **options: Any) -> Any:
        transform_class = getattr(function, "__patsy_stateful_transform__", None)
        is_ufunc = isinstance(function, np.ufunc)
        if transform_class or is_ufunc or id(function) in _NEEDS_NUMBERS:
            args = tuple(as_days(arg) if is_temporal(arg) else arg for arg in args)
        if transform_class:
            return self._transform(site, transform_class(), args, options)
        if site in self.memory:
            return self.memory[site]
        result = function(*args, **options)
        is_short = isinstance(result, np.ndarray | pd.Series) and result.shape[:1] != (self.count,)
        if self.is_learning and (is_short or isinstance(result, _SUMMARIES)):
            self.memory[site], self.has_fixed_span = result, False
        self.is_trusted &= is_ufunc or id(function) in _ROW_BY_ROW
        return result

    def _transform(self, site: int, transform: Any, args: Any, options: Any) -> Any:
        if self.is_learning:
            transform.memorize_chunk(*args, **options)
            transform.memorize_finish()
            self.memory[site] = vars(transform)
            self.has_fixed_span &= getattr(transform, "has_fixed_span", False)
        else:
            transform.__dict__ = self.memory[site]
            if self.is_new and hasattr(transform, "check_new"):
                transform.check_new(self.factor.label, *args)
        return transform.transform(*args, **options)
