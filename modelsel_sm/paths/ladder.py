"""Paths that replace a variable by more and more of a basis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import NestedBasis, Saved
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import ROBUST_ADVICE, Advice, Columns
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.design.layout import Layout
from modelsel_sm.design.readers import Expansion
from modelsel_sm.fitting import diagnosis
from modelsel_sm.fitting.bow import bow
from modelsel_sm.fitting.curves import curve_fitter
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.paths.ladder_basis import Ladder
from modelsel_sm.paths.linear import LinearDescription, LinearPath
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_DEFAULT_COLUMNS = 50


def default_width(nobs: int) -> int:
    """A fixed limit would cramp large samples, and ruin sigma on small ones."""
    return min(_MOST_DEFAULT_COLUMNS, int(2 * np.cbrt(nobs) + 1e-9))


def fit_default_range(
    sample: Sample, ladder_to: Callable[[Sample, int | None], Ladder]
) -> "LadderPath":
    """Fit the usual range of steps, less a useless end, or more if it ends too soon."""
    ladder = ladder_to(sample, None)
    fitter = curve_fitter(sample, ladder.design(sample.design, ladder.top))
    column_sets = _nested_columns(ladder, fitter.design.layout)
    useful = column_sets[: fitter.useful_count(column_sets)]
    path = LadderPath(ladder, sample.design, fitter, useful)
    while path.ends_too_soon():
        path = LadderPath.fit(sample, ladder_to(sample, len(path)))
    return path


class LadderPath(LinearPath, NestedBasis, Saved):
    """``original`` is the design of the user's formula, on the whole sample.

    ``column_sets`` may stop short of the ladder's top.
    """

    def __init__(
        self,
        ladder: Ladder,
        original: Design,
        fitter: Fitter,
        column_sets: Sequence[IntArray],
    ) -> None:
        self.ladder = ladder
        self.original = original
        self.column_sets = column_sets
        super().__init__(fitter, range(len(column_sets)), fitter.measure(column_sets))

    @classmethod
    def fit(
        cls, sample: Sample, ladder: Ladder, saved: saving.State | None = None
    ) -> "LadderPath":
        fitter = curve_fitter(sample, ladder.design(sample.design, ladder.top))
        column_sets = _nested_columns(ladder, fitter.design.layout)
        if saved is not None:
            fitter.restore(saved["fits"])
            column_sets = column_sets[: saved["count"]]
        return cls(ladder, sample.design, fitter, column_sets)

    def state(self) -> saving.State:
        return {
            "top": self.ladder.top,
            "count": len(self),
            "fits": self.fitter.state(lambda: self.column_sets),
        }

    def on_fitter(self, fitter: Fitter) -> "LadderPath":
        column_sets = self.column_sets
        layout = fitter.design.layout
        if layout is not self.fitter.design.layout:
            column_sets = _nested_columns(self.ladder, layout)[: len(self)]
        path = LadderPath(self.ladder, self.original, fitter, column_sets)
        path.name = self.name
        return path

    def ends_too_soon(self) -> bool:
        """Say whether the top step is clearly needed, with room for one more."""
        if len(self) < 2 or self.ladder.is_complete:
            return False
        before, after = self.totals.deviance[-2:]
        added = self.complexity[-1] - self.complexity[-2]
        room = min(self.fitter.saturation / 2, _MOST_DEFAULT_COLUMNS)
        if not np.isfinite(before + after) or self.complexity[-1] + added > room:
            return False
        # Once a curve has been caught, a step seldom cuts its error by a quarter.
        is_steep = after < 0.75 * before
        is_significant = self.nobs * np.log(before / after) > 10 * added
        return bool(
            is_steep and is_significant and np.ravel(self.bow)[-1] < before - after
        )

    def design_of(self, place: int) -> Design:
        own = self.fitter.design
        # The formula's own spelling of the basis must learn it, to be saved.
        relearned = {
            v: r for v, r in own.readers.items() if not isinstance(r, Expansion)
        }
        design = replace(own, readers=relearned)
        return design.with_formula(self.ladder.formula(self.original.formula, place))

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        names = self.ladder.design(self.original, place).layout.labels
        return names, super().params(place)[1]

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.ladder.word} {step}" for step in range(len(self))]

    def describe(self) -> "LadderDescription":
        return LadderDescription(self)

    # The basis.

    def basis(self, rows: Rows) -> FloatArray:
        fit = self.fitter.factorise(self.column_sets[-1])
        return self.fitter.design.matrix(rows)[:, fit.columns] @ fit.inverse

    @property
    def effects(self) -> FloatArray:
        return self.fitter.factorise(self.column_sets[-1]).effects

    # The noise.

    @property
    def _low_bias_step(self) -> int:
        """The highest step that leaves half the rows to estimate the noise."""
        leaves_half = 2 * self.complexity <= self.fitter.saturation
        return max(int(np.count_nonzero(leaves_half)) - 1, 0)

    @cached_property
    def noise(self) -> Noise | None:
        step = self._low_bias_step
        totals = self.totals.take([step])
        return self.fitter.noise(self.column_sets[step], self.labels[step], totals)

    @cached_property
    def dispersion(self) -> diagnosis.Dispersion:
        return diagnosis.dispersion_of(
            self.fitter, self.column_sets[self._low_bias_step]
        )

    @cached_property
    def excess_complexity(self) -> FloatArray:
        spread = (
            diagnosis.NORMAL_SPREAD
            if self.sample.is_least_squares
            else self.dispersion.spread
        )
        if len(self.ladder.replaced) > 1:
            return diagnosis.surface_excess(self.fitter, self.column_sets, spread)
        (variable,) = self.ladder.replaced
        return diagnosis.curve_excess(self.fitter, self.column_sets, spread, variable)

    @cached_property
    def shortfall(self) -> FloatArray:
        return np.array([self.fitter.shortfall(one) for one in self.column_sets])

    @cached_property
    def bow(self) -> FloatArray | float:
        if len(self.ladder.replaced) > 1 or len(self) == 1:
            return 0.0
        reader = self.fitter.design.readers[self.ladder.variable_at(self.ladder.top)]
        return bow(
            self.fitter, cast(Expansion, reader), self.coefficients, self.column_sets[0]
        )


def _nested_columns(ladder: Ladder, layout: Layout) -> list[IntArray]:
    """Return the columns of each step, each list beginning with the one before."""
    if not ladder.top:
        return [np.arange(layout.width)]
    # A column that is not built on the basis has position −1, and so step 0.
    positions = layout.positions_in(ladder.variable_at(ladder.top))
    steps = np.append(ladder.steps, 0)[positions]
    order = np.argsort(steps, kind="stable")
    counts = np.bincount(steps, minlength=ladder.top + 1).cumsum()
    return [order[:count] for count in counts.tolist()]


class LadderDescription(LinearDescription[LadderPath]):
    def advice(self) -> Advice:
        return ROBUST_ADVICE

    def columns(self) -> Columns:
        steps = np.arange(len(self.path))
        return {self.path.ladder.word: steps, "formula": self._formulas()}

    def _formulas(self) -> list[str]:
        ladder = self.path.ladder
        formula = self.path.original.formula
        formulas = [ladder.formula(formula, 0).text()]
        if not ladder.top:
            return formulas
        # Every further step has the same terms, so only the basis is spelt anew.
        at_top = ladder.variable_at(ladder.top)
        terms = ladder.formula(formula, ladder.top).terms
        blanks = [[None if v == at_top else v.code for v in term] for term in terms]
        for step in range(1, len(self.path)):
            basis = ladder.variable_at(step).code
            codes = [":".join([code or basis for code in term]) for term in blanks]
            formulas.append(formula.text(codes))
        return formulas

    def edges(self) -> dict[int, str]:
        ladder = self.path.ladder
        last = len(self.path) - 1
        is_complete = ladder.is_complete and last == ladder.top
        return {} if is_complete else {last: f"raise max_{ladder.word}"}
