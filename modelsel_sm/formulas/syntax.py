"""The words of a formula, and how a variable in R's spelling becomes Python.

A *variable* is R's word for one expression of a formula, numeric or not.
``log(`dose mg`)^2`` inside ``I()`` becomes the code ``log(Q("dose mg")) ** 2``. A
column's name reaches Python only as a string inside ``Q``, or as a plain identifier, so
a name is never run.
"""

import ast
import json
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from modelsel_sm.bases import patsy_internals
from modelsel_sm.formulas.precedence import bracket_as_r

_TOKEN = re.compile(
    r"""`[^`]*`
      | [rbf]?"(?:\\.|[^"\\])*" | [rbf]?'(?:\\.|[^'\\])*'
      | (?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?
      | [^\W\d][\w.]*
      | %in% | %/% | %% | \*\* | // | [<>=!]= | \S""",
    re.VERBOSE,
)

_R_SPELLINGS = {
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "as.factor": "factor",
    "as.numeric": "as_numeric",
    "is.na": "is_na",
    "Boundary.knots": "boundary_knots",
    "include.lowest": "include_lowest",
}


class Variable(NamedTuple):
    """One expression of a formula. Those with the same code are the same variable."""

    code: str
    """Python source, which is also how reported formulas spell it."""
    label: str
    """With plain column names, for tables."""
    name: str
    """For a fit's coefficients: the label, but with ``Q()`` where the user wrote it."""
    column: str | None = None
    """The column, if the variable is nothing more."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and self.code == other.code

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.code)

    def inside(self, template: str) -> "Variable":
        """Wrap this variable in a call, such as ``"offset({})"``."""
        return Variable(*map(template.format, (self.code, self.label, self.name)))


def tokenize(text: str) -> list[str]:
    return _TOKEN.findall(text)


def quote(column: str) -> str:
    """Spell a column so that both this package and patsy read it back."""
    is_plain = (
        column.isidentifier()
        and not keyword.iskeyword(column)
        and column != "Intercept"
    )
    # Python normalises identifiers, which would turn a micro sign into a Greek mu.
    if is_plain and not column.isascii():
        is_plain = column.isalnum() and unicodedata.is_normalized("NFKC", column)
    return column if is_plain else f"Q({json.dumps(column, ensure_ascii=False)})"


def column_variable(column: str) -> Variable:
    return Variable(quote(column), column, column, column)


def read_variable(tokens: Sequence[str], columns: Collection[str]) -> Variable:
    """Make a variable from its tokens."""
    pieces = _pieces(bracket_as_r(tokens) if len(tokens) > 1 else tokens, columns)
    if len(pieces) == 1 and isinstance(pieces[0], Variable):
        return pieces[0]
    if len(tokens) == 1 and tokens[0].isidentifier():
        return column_variable(tokens[0])

    # Columns stand in as identifiers while patsy spaces the code in its usual way.
    named: dict[str, Variable] = {}
    words = []
    for position, piece in enumerate(pieces):
        if isinstance(piece, Variable):
            stand_in = f"_column{position}_"
            named[stand_in] = piece
            words.append(stand_in)
        else:
            words.append(piece)
    source = " ".join(words)
    try:
        tree = ast.parse(source, mode="eval")
    except (RecursionError, MemoryError):
        raise too_deep(" ".join(tokens)) from None
    except SyntaxError:
        raise ValueError(
            f"Cannot read {' '.join(tokens)!r} in the formula. Put a name with spaces "
            "or symbols in backticks, as in `dose mg`, and an operator between terms. "
            "Inside a call, write Python: ~ for !, and g.isin(['a', 'b']) for %in%."
        ) from None
    _check_subscripts(tree)
    spaced = re.split(r"(\b_column\d+_\b)", patsy_internals.spaced(source))
    parts = [named.get(part) or Variable(part, part, part) for part in spaced]
    return joined("", parts)


def too_deep(text: str) -> ValueError:
    return ValueError(
        f"The expression '{text[:40]}...' has too many operations in a row or inside "
        "one another. Compute it as a column first, as with data[names].sum(axis=1)."
    )


def _check_subscripts(tree: ast.AST) -> None:
    """Refuse to pick an entry of one of R's vectors: R counts from 1, Python from 0."""
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(
                value=ast.Call(func=ast.Name(id="c" | "quantile" | "cbind" as name)),
                slice=ast.Constant(value=int()) | ast.UnaryOp() as position,
            ) if ast.unparse(position) != "0":
                raise ValueError(
                    f"{name}(...)[{ast.unparse(position)}] is ambiguous, because R "
                    "counts from 1 and Python from 0. Ask for that one value "
                    "directly."
                )


def joined(separator: str, variables: Sequence[Variable]) -> Variable:
    """Join variables into one, in each of their spellings."""
    return Variable(
        separator.join(variable.code for variable in variables),
        separator.join(variable.label for variable in variables),
        separator.join(variable.name for variable in variables),
    )


def _pieces(tokens: Sequence[str], columns: Collection[str]) -> list[Variable | str]:
    """Replace column names by their variables, and R's spellings by Python's."""
    pieces: list[Variable | str] = []
    position = 0
    while position < len(tokens):
        token = tokens[position]
        ahead = tokens[position + 1 : position + 4]
        position += 1
        if token.startswith("`") and len(token) > 1:
            pieces.append(column_variable(token[1:-1]))
        elif token == "Q" and len(ahead) == 3 and _is_literal_call(ahead):
            variable = column_variable(str(ast.literal_eval(ahead[1])))
            pieces.append(variable._replace(name=f"Q({ahead[1]})"))
            position += 3
        elif token in _R_SPELLINGS and (token not in columns or not token[0].isalpha()):
            pieces.append(_R_SPELLINGS[token])
        elif token[0].isalpha() or token[0] == "_":
            is_value = not (ahead and ahead[0] in ("(", "=")) and pieces[-1:] != ["."]
            pieces.extend(_split_dotted(token, columns, is_value))
        else:
            pieces.append(token)
    return pieces


def _is_literal_call(tokens: Sequence[str]) -> bool:
    opening, argument, closing = tokens
    is_literal = argument[0] in "\"'" or argument.isdigit()
    return opening == "(" and closing == ")" and is_literal


def _split_dotted(
    word: str, columns: Collection[str], is_value: bool
) -> list[Variable | str]:
    """Find the column at the start of a word such as ``Sepal.Length.mean``."""
    head = word if is_value else word.rpartition(".")[0]
    while head and head not in columns:
        head = head.rpartition(".")[0]
    if not head:
        return [word]
    rest = word[len(head) :]
    return [column_variable(head), rest] if rest else [column_variable(head)]
