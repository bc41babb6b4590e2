"""The algebra of formulas: from text to terms, and back.

``y ~ (x + z)^2 - z`` has the terms ``x`` and ``x:z``. The operators are those of R and
patsy. Sums are read in a loop, so a formula may have thousands of terms.

From the loosest to the tightest, the operators are::

    a + b, a - b    add or remove terms
    a * b, a / b    a + b + a:b, and a + a:b
    a %in% b        a:b
    a:b             each term of a with each term of b
    (a + b)^2       (a + b) * (a + b)
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple, TypeAlias

from modelsel_sm.formulas.precedence import bracket_depths, depth_change
from modelsel_sm.formulas.syntax import (
    Variable,
    column_variable,
    read_variable,
    tokenize,
)
from modelsel_sm.support.checks import suggestion

Term: TypeAlias = tuple[Variable, ...]

TermKey: TypeAlias = str | frozenset[str]
"""The same for terms that have the same variables, in any order."""

_POWERS = ("^", "**")
_OPERATORS = frozenset({"+", "-", "*", "/", ":", "%in%", "~", ")", *_POWERS})
_MOST_TERMS = 100_000


def term_key(term: Term) -> TermKey:
    # Most terms have one variable, and text is far quicker to hash than a set.
    if len(term) == 1:
        return term[0].code
    return frozenset([variable.code for variable in term])


def term_code(term: Term) -> str:
    return ":".join(variable.code for variable in term)


def term_label(term: Term) -> str:
    if len(term) == 1:
        return term[0].label
    return ":".join([variable.label for variable in term])


@dataclass(frozen=True)
class Formula:
    response: Variable
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Variable, ...] = ()

    @cached_property
    def variables(self) -> list[Variable]:
        """The variables of the terms, in order of appearance."""
        return distinct_variables(chain.from_iterable(self.terms))

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        kept = tuple(distinct(terms))
        return Formula(self.response, kept, self.intercept, self.offsets)

    def text(self, term_codes: Sequence[str] | None = None) -> str:
        """Write the formula out, with other terms if their codes are given."""
        codes = list(map(term_code, self.terms) if term_codes is None else term_codes)
        if not self.intercept or not codes:
            codes.insert(0, str(int(self.intercept)))
        codes += [offset.code for offset in self.offsets]
        return f"{self.response.code} ~ {' + '.join(codes)}"


def parse(
    text: str, columns: Collection[str], uses: Callable[[Variable], Iterable[str]]
) -> Formula:
    """Parse a formula. ``uses`` gives the response's columns, which ``.`` omits."""
    if not isinstance(text, str):
        raise TypeError(f"formula={text!r} must be text, such as 'y ~ x'.")
    tokens = tokenize(text)
    depths = bracket_depths(tokens, text)
    tildes = [i for i, token in enumerate(tokens) if token == "~" and depths[i] == 0]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise ValueError(
            f"formula={text!r} needs a response, one '~' and terms, as in 'y ~ x'."
        )

    response = _read_response(tokens[: tildes[0]], depths, columns)

    def dot() -> list[Term]:
        taken = set(uses(response))
        return [(column_variable(name),) for name in columns if name not in taken]

    terms, intercept = _Parser(tokens[tildes[0] + 1 :], columns, dot).read()
    offsets = list(filter(_has_offset, terms)) if "offset" in tokens else []
    if any(len(term) > 1 for term in offsets):
        raise ValueError(
            "offset() cannot be part of an interaction. Add it as a term of its own."
        )
    if response.code in map(term_key, terms):
        raise ValueError(
            f"The response {response.label!r} is also a term. Remove it from the terms."
        )
    if offsets:
        terms = [term for term in terms if term not in offsets]
    return Formula(
        response,
        tuple(terms),
        intercept=intercept is not False,
        offsets=tuple(variable for (variable,) in offsets),
    )


def _read_response(
    tokens: list[str], depths: Sequence[int], columns: Collection[str]
) -> Variable:
    outer = {
        i: token
        for i, token in enumerate(tokens)
        if depths[i] == 0 and token in _OPERATORS - {")"}
    }
    if "+" not in outer.values():
        return read_variable(tokens, columns)
    if set(outer.values()) != {"+"}:
        raise ValueError(
            f"The response {' '.join(tokens)!r} could be one column or two. Put "
            "arithmetic in I(), or write cbind(successes, failures)."
        )
    # This is patsy's spelling of successes and failures.
    arguments = ["," if i in outer else token for i, token in enumerate(tokens)]
    return read_variable(["cbind", "(", *arguments, ")"], columns)


def _has_offset(term: Term) -> bool:
    return any(variable.code.startswith("offset(") for variable in term)


def parse_terms(
    text: str, columns: Collection[str], dot: Sequence[Term] = ()
) -> list[Term]:
    """Parse a right-hand side alone, in which ``.`` stands for ``dot``."""
    tokens = tokenize(text)
    bracket_depths(tokens, text)
    return _Parser(tokens, columns, lambda: list(dot)).read().terms


def distinct(terms: Iterable[Term]) -> list[Term]:
    """Keep the first of terms that have the same variables."""
    first: dict[TermKey, Term] = {}
    for term in terms:
        first.setdefault(term_key(term), term)
    return list(first.values())


def distinct_variables(variables: Iterable[Variable]) -> list[Variable]:
    """Keep the first of variables that have the same code."""
    first: dict[str, Variable] = {}
    for variable in variables:
        first.setdefault(variable.code, variable)
    return list(first.values())


def _merged(terms: Iterable[Term]) -> Term:
    """Return the one term that has the variables of all."""
    return tuple(distinct_variables(chain.from_iterable(terms)))


def _interact(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    if len(left) * len(right) > _MOST_TERMS:
        raise ValueError(
            f"The formula expands past {_MOST_TERMS:,} terms. Use fewer interactions."
        )
    first: dict[frozenset[str], Term] = {}
    for (a, a_codes), (b, b_codes) in product(_with_codes(left), _with_codes(right)):
        codes = a_codes | b_codes
        if codes not in first:
            has_repeats = len(codes) < len(a) + len(b)
            first[codes] = _merged([a, b]) if has_repeats else a + b
    return list(first.values())


def _with_codes(terms: Iterable[Term]) -> list[tuple[Term, frozenset[str]]]:
    return [(term, frozenset(variable.code for variable in term)) for term in terms]


def _lone_power_error(term: Term) -> ValueError:
    code = term_code(term)
    return ValueError(
        f"In a formula, a power of {code} is only {code} again. "
        f"Write I({code}^2) for its square, or poly({code}, 2) for a curve."
    )


class _Sum(NamedTuple):
    terms: list[Term]
    intercept: bool | None = None
    """None if this part of the formula does not mention the intercept."""


def _last_intercept(left: _Sum, right: _Sum) -> bool | None:
    """As in R, the last word on the intercept holds."""
    return left.intercept if right.intercept is None else right.intercept


class _Parser:
    """Recursive descent, with one method for each level of precedence."""

    def __init__(
        self,
        tokens: Sequence[str],
        columns: Collection[str],
        dot: Callable[[], list[Term]],
    ) -> None:
        self._ahead = list(reversed(tokens))
        self._columns = columns
        self._dot = dot
        self._open_brackets = 0

    def read(self) -> _Sum:
        result = self._sum()
        if self._ahead:
            raise ValueError(
                f"Cannot read the formula at {self._ahead[-1]!r}. Add an operator."
            )
        return result

    def _accept(self, *operators: str) -> str | None:
        """Take the next token if it is one of these."""
        if self._ahead and self._ahead[-1] in operators:
            return self._ahead.pop()
        return None

    def _sum(self) -> _Sum:
        terms: dict[TermKey, Term] = {}
        intercept = None
        sign: str | None = "+"
        while sign:
            # Signs in a row multiply, so x - -z adds z.
            while extra := self._accept("+", "-"):
                sign = "+" if extra == sign else "-"
            part = self._lone_column() or self._product()
            if part.intercept is not None:
                # + 1 and - 0 give an intercept, while - 1 and + 0 remove it.
                intercept = part.intercept == (sign == "+")
            for term in part.terms:
                if sign == "+":
                    terms.setdefault(term_key(term), term)
                elif _has_offset(term):
                    # R would keep it, and with its sign unchanged.
                    raise ValueError(
                        "An offset cannot be subtracted. Write + offset(-z)."
                    )
                elif terms.pop(term_key(term), None) is None:
                    self._check_removed(term)
            sign = self._accept("+", "-")
        return _Sum(list(terms.values()), intercept)

    def _lone_column(self) -> _Sum | None:
        """Take a column that a plus follows: a short cut through a long sum."""
        if len(self._ahead) < 2 or self._ahead[-2] != "+":
            return None
        name = self._ahead[-1]
        if not (name.isidentifier() and name in self._columns):
            return None
        return _Sum([(column_variable(self._ahead.pop()),)])

    def _check_removed(self, term: Term) -> None:
        for name in (variable.column for variable in term):
            if name is not None and name not in self._columns:
                raise ValueError(
                    f"The formula removes {name!r}, which is not in the data. "
                    + suggestion(name, self._columns)
                )

    def _product(self) -> _Sum:
        left = self._nesting()
        while operator := self._accept("*", "/"):
            right = self._nesting()
            if operator == "*":
                terms = left.terms + right.terms + self._cross(left.terms, right.terms)
            else:
                terms = left.terms + self._cross([_merged(left.terms)], right.terms)
            left = _Sum(distinct(terms), _last_intercept(left, right))
        return left

    def _nesting(self) -> _Sum:
        left = self._interaction()
        while self._accept("%in%"):
            right = self._interaction()
            terms = self._cross(left.terms, [_merged(right.terms)])
            left = _Sum(terms, _last_intercept(left, right))
        return left

    def _interaction(self) -> _Sum:
        left = self._power()
        while self._accept(":"):
            right = self._power()
            terms = self._cross(left.terms, right.terms)
            if _last_intercept(left, right) is not None:
                raise ValueError(
                    "R and patsy disagree on a 0 or 1 inside an interaction, as in "
                    "(x - 1):z. Move it out of the brackets, as in x:z - 1."
                )
            left = _Sum(terms)
        return left

    @staticmethod
    def _cross(left: list[Term], right: list[Term]) -> list[Term]:
        if not (left and right and all(left) and all(right)):
            raise ValueError(
                "A number cannot multiply or divide a term. Use I(), as in I(1 / x)."
            )
        if len(left) == 1 and left == right:
            raise _lone_power_error(left[0])
        return _interact(left, right)

    def _power(self) -> _Sum:
        base = self._atom()
        if not self._accept(*_POWERS):
            return base
        if len(base.terms) == 1:
            raise _lone_power_error(base.terms[0])
        exponent = self._ahead.pop() if self._ahead else ""
        if not exponent.isdigit() or int(exponent) < 1:
            raise ValueError(
                f"The power {exponent!r} must be a whole number, as in (x + z)^2."
            )
        terms = base.terms
        for _ in range(min(int(exponent), len(base.terms)) - 1):
            terms = distinct(terms + _interact(terms, base.terms))
        return base._replace(terms=terms)

    def _bar_error(self) -> ValueError:
        if self._open_brackets:
            return ValueError(
                "Random effects such as (1 | g) are not supported. Use C(g)."
            )
        after = self._ahead[-1] if self._ahead else "g"
        return ValueError(
            "A formula cannot have a second part after '|'. For fixed effects, write "
            f"+ C({after}). Instruments are not supported, and a logical 'or' goes in "
            "I()."
        )

    def _atom(self) -> _Sum:
        if self._accept("("):
            self._open_brackets += 1
            inner = self._sum()
            self._open_brackets -= 1
            if not self._accept(")"):
                raise ValueError(
                    "Cannot read the formula: an operator is missing in brackets."
                )
            return inner
        tokens: list[str] = []
        depth = 0
        while self._ahead and (depth or self._ahead[-1] not in _OPERATORS):
            tokens.append(self._ahead.pop())
            depth += depth_change(tokens[-1])
            if tokens[-1] == "|" and not depth:
                raise self._bar_error()
        match tokens:
            case []:
                raise ValueError(
                    "Cannot read the formula: an operator has no term beside it."
                )
            case ["."]:
                return _Sum(self._dot())
            case ["0" | "1" as digit]:
                return _Sum([], digit == "1")
            case [number] if number[0].isdigit():
                raise ValueError(
                    f"The number {number} is not a term. Put arithmetic in I(), as in "
                    f"I(x / 2), and a column with that name in backticks: `{number}`."
                )
        return _Sum([(read_variable(tokens, self._columns),)])
