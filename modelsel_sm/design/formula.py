"""The algebra of formulas: from text to terms, and back.

``y ~ (x + z)^2 - z`` has the terms ``x`` and ``x:z``. The operators are those of R and patsy. Sums
are read in a loop, so a formula may have thousands of terms.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from modelsel_sm.checks import suggestion
from modelsel_sm.design.syntax import Factor, column_factor, read_factor, tokenize

Term: TypeAlias = tuple[Factor, ...]

_POWERS = ("^", "**")
_OPERATORS = frozenset({"+", "-", "*", "/", ":", "%in%", "~", ")", *_POWERS})
_MOST_TERMS = 100_000


def term_code(term: Term) -> str:
    return ":".join(factor.code for factor in term)


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


@dataclass(frozen=True)
class Formula:
    response: Factor
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        """The factors of the terms, in order of appearance."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        return Formula(self.response, tuple(distinct(terms)), self.intercept, self.offsets)

    def text(self, term_codes: Sequence[str] | None = None) -> str:
        """Write the formula out, with other terms if their codes are given."""
        codes = list(map(term_code, self.terms) if term_codes is None else term_codes)
        if not self.intercept or not codes:
            codes.insert(0, str(int(self.intercept)))
        return f"{self.response.code} ~ {' + '.join(codes + [f.code for f in self.offsets])}"


def parse(text: str, columns: Collection[str], uses: Callable[[Factor], Iterable[str]]) -> Formula:
    """Parse a formula. ``uses`` gives the columns in a factor, to keep the response out of ``.``."""
    if not isinstance(text, str):
        raise TypeError(f"formula={text!r} must be text, such as 'y ~ x'.")
    tokens = tokenize(text)
    depths = _depths(tokens, text)
    tildes = [i for i, token in enumerate(tokens) if token == "~" and depths[i] == 0]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise ValueError(f"formula={text!r} needs a response, one '~' and terms, as in 'y ~ x'.")

    left = tokens[: tildes[0]]
    is_plus = [token == "+" and depths[i] == 0 for i, token in enumerate(left)]
    if any(is_plus):  # patsy's spelling of successes and failures
        left = ["cbind", "(", *("," if p else t for t, p in zip(left, is_plus, strict=True)), ")"]
    response = read_factor(left, columns)

    def dot() -> list[Term]:
        taken = set(uses(response))
        return [(column_factor(name),) for name in columns if name not in taken]

    terms, intercept = _Parser(tokens[tildes[0] + 1 :], columns, dot).read()
    offsets = [term for term in terms if any(f.code.startswith("offset(") for f in term)]
    if any(len(term) > 1 for term in offsets):
        raise ValueError("offset() cannot be part of an interaction. Add it as a term of its own.")
    if (response,) in terms:
        raise ValueError(f"The response {response.label!r} is also a term. Remove it from the terms.")
    terms = [term for term in terms if term not in offsets]
    return Formula(response, tuple(terms), intercept is not False, tuple(t[0] for t in offsets))


def parse_terms(text: str, columns: Collection[str]) -> list[Term]:
    """Parse a right-hand side alone."""
    tokens = tokenize(text)
    _depths(tokens, text)
    return _Parser(tokens, columns, list).read().terms


def distinct(terms: Iterable[Term]) -> list[Term]:
    """Keep the first of terms that have the same factors."""
    first: dict[frozenset[Factor], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _depths(tokens: Sequence[str], text: str) -> list[int]:
    depths, depth = [], 0
    for token in tokens:
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        depths.append(depth)
    if depth or min(depths, default=0) < 0:
        raise ValueError(f"The brackets in {text!r} do not match.")
    return depths


def _interact(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    if len(left) * len(right) > _MOST_TERMS:
        raise ValueError(f"The formula expands past {_MOST_TERMS:,} terms. Use fewer interactions.")
    return distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)


def _lone_power_error(term: Term) -> ValueError:
    code = term_code(term)
    return ValueError(
        f"In a formula, a power of {code} is only {code} again. "
        f"Write I({code}^2) for its square, or poly({code}, 2) for a curve."
    )


class _Sum(NamedTuple):
    terms: list[Term]
    intercept: bool | None = None


class _Parser:
    """Recursive descent, with one method for each level of precedence."""

    def __init__(
        self, tokens: Sequence[str], columns: Collection[str], dot: Callable[[], list[Term]]
    ) -> None:
        self._ahead = list(reversed(tokens))
        self._columns = columns
        self._dot = dot

    def read(self) -> _Sum:
        result = self._sum()
        if self._ahead:
            raise ValueError(f"Cannot read the formula at {self._ahead[-1]!r}. Add an operator.")
        return result

    def _accept(self, *operators: str) -> str | None:
        return self._ahead.pop() if self._ahead and self._ahead[-1] in operators else None

    def _sum(self) -> _Sum:
        terms: dict[frozenset[Factor], Term] = {}
        intercept = None
        sign: str | None = "+"
        while sign:
            while extra := self._accept("+", "-"):
                sign = "+" if extra == sign else "-"
            part = self._product()
            if part.intercept is not None:
                intercept = part.intercept == (sign == "+")
            for term in part.terms:
                if sign == "+":
                    terms.setdefault(frozenset(term), term)
                elif terms.pop(frozenset(term), None) is None:
                    self._check_removed(term)
            sign = self._accept("+", "-")
        return _Sum(list(terms.values()), intercept)

    def _check_removed(self, term: Term) -> None:
        for name in (factor.column for factor in term):
            if name is not None and name not in self._columns:
                raise ValueError(
                    f"The formula removes {name!r}, which is not in the data. "
                    + suggestion(name, self._columns)
                )

    def _product(self) -> _Sum:
        left = self._interaction()
        while operator := self._accept("*", "/"):
            right = self._interaction()
            if operator == "*":
                terms = left.terms + right.terms + self._cross(left, right)
            else:
                whole = tuple(dict.fromkeys(factor for term in left.terms for factor in term))
                terms = left.terms + self._cross(left._replace(terms=[whole]), right)
            left = _Sum(distinct(terms), False if False in (left[1], right[1]) else None)
        return left

    def _interaction(self) -> _Sum:
        left = self._power()
        while self._accept(":", "%in%"):
            left = _Sum(self._cross(left, self._power()))
        return left

    @staticmethod
    def _cross(left: _Sum, right: _Sum) -> list[Term]:
        if not all(left.terms) or not left.terms or not right.terms:
            raise ValueError("A number cannot multiply or divide a term. Use I(), as in I(1 / x).")
        if len(left.terms) == 1 and left.terms == right.terms:
            raise _lone_power_error(left.terms[0])
        return _interact(left.terms, right.terms)

    def _power(self) -> _Sum:
        base = self._atom()
        if not self._accept(*_POWERS):
            return base
        if len(base.terms) == 1:
            raise _lone_power_error(base.terms[0])
        exponent = self._ahead.pop() if self._ahead else ""
        if not exponent.isdigit() or int(exponent) < 1:
            raise ValueError(f"The power {exponent!r} must be a whole number, as in (x + z)^2.")
        terms = base.terms
        for _ in range(min(int(exponent), len(base.terms)) - 1):
            terms = distinct(terms + _interact(terms, base.terms))
        return base._replace(terms=terms)

    def _atom(self) -> _Sum:
        if self._accept("("):
            inner = self._sum()
            if not self._accept(")"):
                raise ValueError("Cannot read the formula: an operator is missing in brackets.")
            return inner
        tokens: list[str] = []
        depth = 0
        while self._ahead and (depth or self._ahead[-1] not in _OPERATORS):
            tokens.append(self._ahead.pop())
            depth += (tokens[-1] in ("(", "[", "{")) - (tokens[-1] in (")", "]", "}"))
            if tokens[-1] == "|" and not depth:
                raise ValueError("Random effects such as (1 | g) are not supported. Use C(g).")
        match tokens:
            case []:
                raise ValueError("Cannot read the formula: an operator has no term beside it.")
            case ["."]:
                return _Sum(self._dot())
            case ["0" | "1" as digit]:
                return _Sum([], digit == "1")
            case [number] if number[0].isdigit():
                raise ValueError(
                    f"The number {number} is not a term. Put arithmetic in I(), as in I(x / 2), "
                    f"and a column with that name in backticks: `{number}`."
                )
        return _Sum([(read_factor(tokens, self._columns),)])
