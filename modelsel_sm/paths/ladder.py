"""Paths that replace a variable by more and more of a basis."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.core.path import ROBUST_ADVICE, Noise
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.design.layout import Layout
from modelsel_sm.design.readers import Basis, Expansion, Reader
from modelsel_sm.fitting import diagnosis
from modelsel_sm.fitting.bow import bow
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.formulas.formula import Formula, parse_terms
from modelsel_sm.formulas.syntax import Variable
from modelsel_sm.paths.linear import LinearPath
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import listing, suggestion

_MOST_DEFAULT_COLUMNS = 50


def default_width(nobs: int) -> int:
    """A fixed limit would be too low for large samples and ruin sigma on small ones."""
    return min(_MOST_DEFAULT_COLUMNS, int(2 * np.cbrt(nobs) + 1e-9))


def find_variables(names: Any, design: Design, structure: str) -> list[Reader]:
    """Find the numeric factors to expand. None means the formula's only one."""
    readers: dict[Variable, Any] = {
        factor: design.readers[factor] for factor in design.formula.variables
    }
    numeric = {
        f.label: r for f, r in readers.items() if r.levels is None and r.width == 1
    }
    if names is None:
        if len(numeric) == 1:
            return list(numeric.values())
        if not numeric:
            raise ValueError(
                f"{structure} needs a numeric predictor, and the formula has none."
            )
        raise ValueError(
            f"{structure} needs to know which variable to expand, since the formula "
            f"has {listing(numeric, 10)}. Write {structure}({next(iter(numeric))!r})."
        )
    found = []
    for name in map(str, names if isinstance(names, list | tuple) else [names]):
        reader = numeric.get(name)
        if reader is None:
            try:
                ((factor,),) = parse_terms(name, design.kinds)
                reader = numeric[readers[factor].variable.label]
            except (ValueError, KeyError):
                raise ValueError(
                    f"variable={name!r} must be one numeric factor of the formula, as "
                    "written there. " + suggestion(name, numeric)
                ) from None
        found.append(reader)
    return list(dict.fromkeys(found))


class Ladder(NamedTuple):
    """A nested basis: step s has the columns whose ``steps`` are s or less."""

    word: str
    """What a step is called: "degree" or "harmonics"."""
    variables: Sequence[Reader]
    steps: IntArray
    factor: Callable[[int], Variable]
    """The formula's factor for the basis at a step."""
    basis: Basis | None
    relearn: Callable[[Sequence[FloatArray]], Basis]
    is_complete: bool
    """Whether the data could support no further step."""

    def formula(self, formula: Formula, step: int) -> Formula:
        replaced = {reader.variable for reader in self.variables}
        if not step:
            return formula.with_terms(
                term for term in formula.terms if replaced.isdisjoint(term)
            )
        factor = self.factor(step)
        return formula.with_terms(
            tuple(factor if f in replaced else f for f in term)
            for term in formula.terms
        )

    def design(self, design: Design, step: int) -> Design:
        """Return the design at a step, whose basis is evaluated only at the top one."""
        if not step or self.basis is None:
            return design.with_formula(self.formula(design.formula, 0))
        width = int(np.count_nonzero(self.steps <= step))
        reader = Expansion(
            self.factor(step), self.variables, self.basis, width, self.relearn
        )
        return design.with_formula(self.formula(design.formula, step), reader)


class LadderPath(LinearPath):
    advice = ROBUST_ADVICE

    def __init__(
        self,
        structure: str,
        ladder: Ladder,
        original: Design,
        fitter: Fitter,
        like: "LadderPath | None" = None,
    ) -> None:
        self.structure, self._ladder, self._original = structure, ladder, original
        self.found = int(ladder.steps.max(initial=0))
        top, layout = int(ladder.steps.max(initial=0)), fitter.design.layout
        is_same = like is not None and like.fitter.design.layout is layout
        super().__init__(
            fitter,
            range(top + 1),
            like.column_sets if like and is_same else self._nested(layout, top),
        )

    @classmethod
    def fit(cls, structure: str, ladder: Ladder, sample: Sample) -> "LadderPath":
        design = ladder.design(sample.design, int(ladder.steps.max(initial=0)))
        return cls(structure, ladder, sample.design, make_fitter(sample, design))

    @classmethod
    def fit_default(cls, up_to: Callable[[int | None], "LadderPath"]) -> "LadderPath":
        """Fit the default range with ``up_to``, and go on while it ends too soon."""
        path = up_to(None)
        while path._ends_too_soon():
            path = up_to(len(path))
        return path

    def _ends_too_soon(self) -> bool:
        """Whether the top step is clearly needed, and there is room for one more."""
        if (
            len(self) < 2
            or self._ladder.is_complete
            or not np.isfinite(self.totals.deviance[-2:]).all()
        ):
            return False
        before, top = self.complexity[-2:]
        if (
            2 * (2 * top - before) > self.fitter.saturation
            or 2 * top - before > _MOST_DEFAULT_COLUMNS
        ):
            return False
        # An improvement by a quarter in one step is rare once the curve has been
        # caught.
        below, reached = self.totals.deviance[-2:]
        is_steep = reached < 0.75 * below and self.nobs * np.log(
            below / reached
        ) > 10 * (top - before)
        return bool(is_steep and np.ravel(self.bow)[-1] < below - reached)

    def _nested(self, layout: Layout, top: int) -> list[IntArray]:
        if not top:
            return [np.arange(layout.width)]
        steps = np.append(self._ladder.steps, 0)[
            layout.positions_in(self._ladder.factor(top))
        ]
        order = np.argsort(steps, kind="stable")
        return [
            order[:count]
            for count in np.bincount(steps, minlength=top + 1).cumsum().tolist()
        ]

    def on_fitter(self, fitter: Fitter) -> LinearPath:
        return LadderPath(self.structure, self._ladder, self._original, fitter, self)

    def own_offers(self) -> set[str]:
        offers = super().own_offers()
        return offers | {"basis"} if "leverage" in offers else offers

    def basis(self, rows: Rows) -> FloatArray:
        fit = self.fitter.factorise(self.column_sets[-1])
        return self.fitter.design.matrix(rows)[:, fit.columns] @ fit.inverse

    @property
    def effects(self) -> FloatArray:
        return self.fitter.factorise(self.column_sets[-1]).effects

    def design_of(self, place: int) -> Design:
        return self._original.with_formula(
            self._ladder.formula(self._original.formula, place)
        )

    @property
    def _low_bias_step(self) -> int:
        return max(
            int(np.count_nonzero(2 * self.complexity <= self.fitter.saturation)) - 1, 0
        )

    @property
    def low_bias_columns(self) -> IntArray:
        return self.column_sets[self._low_bias_step]

    @cached_property
    def noise(self) -> Noise | None:
        step = self._low_bias_step
        return self.fitter.noise(
            self.column_sets[step], self._label(step), self.totals.take([step])
        )

    @cached_property
    def excess_complexity(self) -> FloatArray:
        spread = 2.0 if self.sample.is_least_squares else self.dispersion.spread
        variables = self._ladder.variables
        if len(variables) > 1:
            return diagnosis.surface_excess(self.fitter, self.column_sets, spread)
        return diagnosis.curve_excess(
            self.fitter, self.column_sets, spread, variables[0]
        )

    @cached_property
    def bow(self) -> FloatArray | float:
        if len(self._ladder.variables) > 1 or len(self) == 1:
            return 0.0
        expansion: Any = self.fitter.design.readers[self._ladder.factor(len(self) - 1)]
        return bow(self.fitter, expansion, self.coefficients, self.column_sets[0])

    def _label(self, step: int) -> str:
        return f"{self._ladder.word} {step}"

    @cached_property
    def labels(self) -> list[str]:
        return [self._label(step) for step in range(len(self))]

    def columns(self) -> dict[str, Any]:
        ladder, formula, top = self._ladder, self._original.formula, len(self) - 1
        formulas = [ladder.formula(formula, 0).text()]
        if top:
            terms, basis = ladder.formula(formula, top).terms, ladder.factor(top)
            parts = [
                [None if factor == basis else factor.code for factor in term]
                for term in terms
            ]
            for code in (ladder.factor(step).code for step in range(1, top + 1)):
                formulas.append(
                    formula.text(
                        [":".join([p or code for p in term]) for term in parts]
                    )
                )
        return {ladder.word: np.arange(top + 1), "formula": formulas}

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        for step, _, values in super().params():
            yield step, self._ladder.design(self._original, step).layout.labels, values

    def edges(self) -> dict[int, str]:
        return (
            {}
            if self._ladder.is_complete
            else {len(self) - 1: f"raise max_{self._ladder.word}"}
        )
