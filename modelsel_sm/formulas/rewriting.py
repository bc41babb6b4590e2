"""Compile a variable's code so that its columns, calls and operators go through hooks.

With ``x`` a column, ``I(x - x.mean())`` becomes::

    _site_(2, _functions_["I"], _operate_("sub", _column0_, _site_(1, _column0_.mean)))

Saved models refer to the numbers of the sites, so the numbering must never change.
"""

import ast
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from modelsel_sm.formulas.expression import quoted_name

_NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.Invert: "invert",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}


class Compiled(NamedTuple):
    code: CodeType
    is_plain: bool
    """Whether columns are only passed on whole, and never indexed or looked into."""


@lru_cache(maxsize=1024)
def compile_variable(code: str, columns: tuple[str, ...]) -> Compiled:
    rewriter = _Rewriter(columns)
    tree = ast.fix_missing_locations(rewriter.visit(ast.parse(code, mode="eval")))
    return Compiled(compile(tree, "<formula>", "eval"), rewriter.is_plain)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.mentions = 0
        self.sites = 0
        self.nesting = 0
        self.is_plain = True

    def _column(self, name: str) -> ast.expr:
        self.mentions += 1
        return ast.Name(f"_column{self.columns.index(name)}_", ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_column = node.id in self.columns and isinstance(node.ctx, ast.Load)
        return self._column(node.id) if is_column else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (name := quoted_name(node)) is not None:
            return self._column(name)
        # Functions have a table of their own, so a column may be called "log".
        if isinstance(node.func, ast.Name):
            table = ast.Name("_functions_", ast.Load())
            node.func = ast.Subscript(table, ast.Constant(node.func.id), ast.Load())
        before = self.mentions
        self.generic_visit(node)
        if self.mentions == before or self.nesting:
            return node
        self.sites += 1
        arguments = [ast.Constant(self.sites), node.func, *node.args]
        return ast.Call(ast.Name("_site_", ast.Load()), arguments, node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self._operation(node, node.op, [node.left, node.right])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._operation(node, node.op, [node.operand])

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return self._operation(node, node.ops[0], [node.left, *node.comparators])

    def _operation(
        self, node: ast.expr, operator: ast.AST, operands: list[ast.expr]
    ) -> ast.expr:
        name = _OPERATORS.get(type(operator))
        # The body of a lambda or a comprehension is ordinary Python.
        if name is None or self.nesting:
            return node
        arguments = [ast.Constant(name), *operands]
        return ast.Call(ast.Name("_operate_", ast.Load()), arguments, [])

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_nested = isinstance(node, _NESTED_SCOPES)
        before = self.mentions
        outer_nesting = self.nesting
        if is_nested:
            self.nesting += 1
        super().generic_visit(node)
        self.nesting = outer_nesting
        reaches_inside = is_nested or isinstance(node, ast.Attribute | ast.Subscript)
        if reaches_inside and self.mentions > before:
            self.is_plain = False
        return node
