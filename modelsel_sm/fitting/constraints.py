"""Which terms enter only with others, and which are kept apart."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.correlations import Correlations
from modelsel_sm.kernels.subsets.rivals import pairs_between, pairs_of
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

Others: TypeAlias = Mapping[int, Sequence[int]]
"""For some terms, some other terms, all by place in the formula."""

Finder: TypeAlias = Callable[[Sequence[str], str], list[int]]
"""From some names, and the argument that gave them, the places of their terms."""


class Constraints(NamedTuple):
    """The options of ``BestSubset``, by the terms' names."""

    exclude: Sequence[Sequence[str]] = ()
    requires: Mapping[str, str | Sequence[str]] | None = None
    max_correlation: float | None = None

    def checked(self) -> "Constraints":
        """Refuse what no formula could make sense of, and make every list a tuple."""
        limit = self.max_correlation
        if limit is not None and not (isinstance(limit, Real) and 0 < limit < 1):
            raise ValueError(
                f"max_correlation={limit!r} must be a number between 0 and 1, such as "
                "0.7, or None."
            )
        return Constraints(
            _checked_exclude(self.exclude),
            _checked_requires(self.requires),
            None if limit is None else float(limit),
        )


UNCONSTRAINED = Constraints()


def _listed(values: object) -> list[object] | None:
    """Return the items of a list or the like, and None for anything else."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return None
    # A set has no order of its own, and messages must not vary from run to run.
    return sorted(values, key=str) if isinstance(values, set) else list(values)


def _checked_exclude(exclude: object) -> tuple[tuple[str, ...], ...]:
    listed = [] if exclude is None else _listed(exclude)
    groups = [_listed(group) or [] for group in listed or ()]
    if listed is None or any(len(group) < 2 for group in groups):
        raise ValueError(
            f"exclude={exclude!r} must be a list of pairs of terms to keep apart, such "
            "as [('a', 'b')]. To leave a term out altogether, take it off the formula."
        )
    return tuple(tuple(map(str, group)) for group in groups)


def _checked_requires(requires: object) -> dict[str, tuple[str, ...]] | None:
    if requires is None:
        return None
    error = ValueError(
        f"requires={requires!r} must be a dict from a term to the term or terms that "
        "it needs, such as {'I(x^2)': 'x'}."
    )
    if not isinstance(requires, Mapping):
        raise error
    checked = {}
    for name, needed in requires.items():
        names = [needed] if isinstance(needed, str) else _listed(needed)
        if not names:
            raise error
        checked[str(name)] = tuple(map(str, names))
    return checked or None


def all_needs(
    margins: Others,
    requires: Mapping[str, str | Sequence[str]],
    find: Finder,
    labels: Sequence[str],
) -> Others:
    """Return all that each term needs, through any chain of margins and requirements.

    >>> find = lambda names, argument: ["abc".index(name) for name in names]
    >>> all_needs({2: [1]}, {"b": "a"}, find, "abc")
    {1: [0], 2: [0, 1]}
    """
    direct = {place: set(own) for place, own in margins.items()}
    for name, needed in requires.items():
        for place in find([name], "requires"):
            direct.setdefault(place, set()).update(find(needed, "requires"))
    try:
        order = list(TopologicalSorter(direct).static_order())
    except CycleError as error:
        first, *others = (repr(labels[place]) for place in reversed(error.args[1]))
        raise ValueError(
            f"requires={requires!r} goes in a circle: {first} needs "
            f"{', which needs '.join(others)}. Keep one direction, or use include, or "
            "write terms that belong together as one, such as poly(x, 2)."
        ) from None
    needs: dict[int, list[int]] = {}
    for place in filter(direct.__contains__, order):
        inherited = (needs.get(other, ()) for other in direct[place])
        needs[place] = sorted(direct[place].union(*inherited))
    return needs


def excluded_pairs(
    exclude: Sequence[Sequence[str]],
    needs: Others,
    is_included: BoolArray,
    find: Finder,
    labels: Sequence[str],
) -> IntArray:
    """Return a row for each pair, in both orders, unless the options contradict it."""
    pairs: list[tuple[int, int]] = []
    for group in exclude:
        members = [find([name], "exclude") for name in group]
        for one, other in combinations(members, 2):
            pairs += product(one, other)
    pairs += [(second, first) for first, second in pairs]
    for first, second in pairs:
        names = f"{labels[first]!r} apart from {labels[second]!r}"
        if first == second:
            raise ValueError(f"exclude keeps {names}. Name two different terms.")
        if second in needs.get(first, ()):
            raise ValueError(
                f"exclude keeps {names}, which it needs, so it could never enter. "
                "Leave that pair out, or take the term off the formula."
            )
        if is_included[first] and is_included[second]:
            raise ValueError(
                f"exclude keeps {names}, but include brings both in. Leave that pair "
                "out, or include only one of them."
            )
    return np.array(pairs, dtype=int).reshape(-1, 2)


class KeptApart:
    """The pairs that one sample's subsets may not have, by place in the formula.

    ``contained`` has the terms that each interaction contains.
    """

    def __init__(
        self,
        fitter: Fitter,
        excluded: IntArray,
        max_correlation: float | None,
        contained: Others,
        needs: Others,
    ) -> None:
        self._count = len(fitter.design.formula.terms)
        self._excluded = excluded
        self._limit = max_correlation
        needed = pairs_of(needs)
        self._exempt = np.vstack([needed, needed[:, ::-1]])
        if max_correlation is not None:
            self._correlations = _correlations_in(fitter, contained)

    def __call__(self, rows: IntArray, columns: IntArray) -> BoolArray:
        is_excluded = pairs_between(self._excluded, rows, columns, self._count)
        return is_excluded | (self.correlations(rows, columns) > 0)

    def correlations(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return the correlations that keep terms apart, and 0 for other pairs."""
        if self._limit is None:
            return np.zeros((len(rows), len(columns)))
        values = self._correlations.above(self._limit, rows, columns)
        values[pairs_between(self._exempt, rows, columns, self._count)] = 0
        return values

    def check_included(self, included: IntArray, labels: Sequence[str]) -> None:
        values = self.correlations(included, included)
        if not values.any():
            return
        first, second = (labels[i] for i in included[np.argwhere(values)[0]])
        raise ValueError(
            f"max_correlation={self._limit} keeps {first!r} apart from {second!r} "
            f"({values[values > 0][0]:.3f}), but include brings both in. Include only "
            f"one, or exempt the pair with requires={ {second: first}!r}."
        )


def _correlations_in(fitter: Fitter, contained: Others) -> Correlations:
    design = fitter.design
    blocks = [design.layout.columns[term] for term in design.formula.terms]
    if design.formula.intercept:
        return Correlations(fitter.r, blocks, contained)
    # A correlation is about the means, even if the model has no intercept.
    matrix = np.column_stack([np.ones(design.nobs), design.matrix(), design.y])
    r = qr.uncondensed(matrix, fitter.sample.weights, intercept=True)
    return Correlations(r, [block + 1 for block in blocks], contained)
