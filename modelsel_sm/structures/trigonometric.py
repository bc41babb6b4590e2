"""Trigonometric expansions with more and more harmonics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelsel_sm import saving
from modelsel_sm.bases.harmonics import Trig, check_range, most_harmonics
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.paths.ladder import LadderPath, default_width, fit_default_range
from modelsel_sm.paths.ladder_basis import Ladder, find_variables
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count


@dataclass(frozen=True)
class Trigonometric(Structure):
    """Replace a variable by ``trig(variable, m)``, for m = 0, 1, 2, ... harmonics.

    Parameters
    ----------
    variable : str, optional
        A variable of the formula. By default, its only numeric predictor.
    max_harmonics : int, optional
        By default the basis stops where that of :class:`Polynomial` does.
    period : float, optional
        Use a sine and a cosine for each harmonic of this period. Dates count in days.
    domain : (float, float), optional
        Without a period, the range over which the cosines run. By default, the training
        range.

    Examples
    --------
    >>> sel = ms.select("mpg ~ weight", auto, ms.Trigonometric(max_harmonics=3))
    >>> sel.table.complexity.tolist()
    [1.0, 2.0, 3.0, 4.0]
    """

    variable: str | None = None
    max_harmonics: int | None = None
    period: float | None = None
    domain: tuple[float, float] | None = None

    is_likelihood_based = True

    def __post_init__(self) -> None:
        if isinstance(self.variable, list | tuple):
            raise TypeError(
                f"variable={self.variable!r} must be one name. "
                "Polynomial takes several."
            )
        check_count("max_harmonics", self.max_harmonics, 0, optional=True)
        check_range(self.period, self.domain)

    def fit(self, sample: Sample) -> Path:
        if self.max_harmonics is None:
            return fit_default_range(sample, self._ladder)
        return LadderPath.fit(sample, self._ladder(sample, self.max_harmonics))

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return LadderPath.fit(sample, self._ladder(sample, state["top"]), state)

    def _ladder(self, sample: Sample, top: int | None) -> Ladder:
        """Return the basis up to ``top``, or by default over the usual range."""
        (reader,) = find_variables(self.variable, sample.design, "Trigonometric")
        x = reader.values(sample.design.rows)
        # A period gives each harmonic a sine as well as a cosine.
        columns_each = 1 if self.period is None else 2
        limit, n_distinct = most_harmonics(x, self.period)
        harmonics = self.max_harmonics if top is None else top
        if harmonics is None:
            harmonics = min(limit, default_width(sample.nobs) // columns_each)
        if harmonics > limit and not sample.is_fold:
            where = "" if self.period is None else " in a period"
            raise ValueError(
                f"max_harmonics={harmonics} is more than the {n_distinct} distinct "
                f"values of {reader.variable.label!r}{where} can support. "
                f"Use max_harmonics={limit} or less."
            )
        harmonics = min(harmonics, limit)

        def learn(variables: Sequence[FloatArray]) -> Trig:
            basis = Trig()
            basis.learn(variables[0], harmonics, self.period, self.domain)
            return basis

        option = self._option_text()
        return Ladder(
            word="harmonics",
            replaced=[reader],
            steps=np.arange(1, harmonics + 1).repeat(columns_each),
            variable_at=lambda m: reader.variable.inside(f"trig({{}}, {m}{option})"),
            basis=learn([x]) if harmonics > 0 else None,
            relearn=learn,
            is_complete=harmonics == limit,
        )

    def _option_text(self) -> str:
        """Spell the period or the domain as the last argument of ``trig``."""
        if self.period is not None:
            return f", period={_literal(self.period)}"
        if self.domain is not None:
            ends = ", ".join(map(_literal, self.domain))
            return f", domain=({ends})"
        return ""


def _literal(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
