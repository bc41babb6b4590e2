"""A basis that replaces some variables of a formula, one step at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from modelsel_sm.design.design import Design
from modelsel_sm.design.readers import Basis, Expansion, Reader
from modelsel_sm.formulas.formula import Formula, parse_terms
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import listing, suggestion


def find_variables(
    names: str | Sequence[str] | None, design: Design, structure: str
) -> list[Reader]:
    """Find the numeric variables to expand. None means the formula's only one."""
    numeric: dict[str, Reader] = {}
    for variable in design.formula.variables:
        reader = design.readers[variable]
        if isinstance(reader, Reader) and reader.levels is None and reader.width == 1:
            numeric[variable.label] = reader
    if names is not None:
        listed = names if isinstance(names, list | tuple) else [names]
        return list(
            dict.fromkeys(_named(str(name), numeric, design) for name in listed)
        )
    if len(numeric) == 1:
        return list(numeric.values())
    if not numeric:
        raise ValueError(
            f"{structure} needs a numeric predictor, and the formula has none."
        )
    raise ValueError(
        f"{structure} needs to know which variable to expand, since the formula has "
        f"{listing(numeric, 10)}. Write {structure}({next(iter(numeric))!r})."
    )


def _named(name: str, numeric: dict[str, Reader], design: Design) -> Reader:
    """Find a variable by its plain name, or else by its spelling in a formula."""
    if name in numeric:
        return numeric[name]
    try:
        ((variable,),) = parse_terms(name, design.kinds)
        return numeric[design.readers[variable].variable.label]
    except (ValueError, KeyError):
        raise ValueError(
            f"variable={name!r} must be one numeric variable of the formula, as "
            f"written there. {suggestion(name, numeric)}"
        ) from None


class Ladder(NamedTuple):
    """A nested basis: step s has the columns whose ``steps`` are s or less.

    For ``y ~ x + g`` and polynomials, step 0 is ``y ~ g`` and step 2 is
    ``y ~ poly(x, 2) + g``. With sines and cosines, each step adds two columns.
    """

    word: str
    """What a step is called: "degree" or "harmonics"."""
    replaced: Sequence[Reader]
    steps: IntArray
    variable_at: Callable[[int], Variable]
    """How a formula spells the basis at a step."""
    basis: Basis | None
    relearn: Callable[[Sequence[FloatArray]], Basis]
    is_complete: bool
    """Whether the data could support no further step."""

    @property
    def top(self) -> int:
        return int(self.steps.max(initial=0))

    def formula(self, formula: Formula, step: int) -> Formula:
        """Return the user's formula with the basis at a step."""
        replaced = {reader.variable for reader in self.replaced}
        if not step:
            return formula.with_terms(
                t for t in formula.terms if replaced.isdisjoint(t)
            )
        basis = self.variable_at(step)
        return formula.with_terms(
            tuple(basis if variable in replaced else variable for variable in term)
            for term in formula.terms
        )

    def design(self, design: Design, step: int) -> Design:
        """Return the design at a step. Its basis can be evaluated only at the top."""
        if not step or self.basis is None:
            return design.with_formula(self.formula(design.formula, 0))
        width = int(np.count_nonzero(self.steps <= step))
        variable = self.variable_at(step)
        reader = Expansion(variable, self.replaced, self.basis, width, self.relearn)
        return design.with_formula(self.formula(design.formula, step), reader)
