"""What a model knows of the selection that chose it, so that its summary is honest."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import Results

from modelsel_sm import saving
from modelsel_sm.models.truncation import Truncated
from modelsel_sm.support.arrays import FloatArray

CORRECTED_P = "P|chosen"
CORRECTED = (
    f"{CORRECTED_P} and the intervals are valid given that this model was chosen.\n"
    "The other statistics ignore the search, as do pvalues and conf_int()."
)
IGNORED = "These p-values and intervals ignore the search, so they are too optimistic."
CALL = "For the winner's corrected ones, call sel.inference()."


class Tests(NamedTuple):
    """A fit's coefficients, and what the selection let each of them be."""

    labels: Sequence[str]
    estimates: FloatArray
    errors: FloatArray
    statistics: Sequence[Truncated | None]
    """An aliased coefficient has none."""

    def table(self, alpha: float) -> pd.DataFrame:
        """Return ``estimate, p_value, lower, upper``, with the labels as the index."""
        figures = np.full((len(self.labels), 3), np.nan)
        for place, statistic in enumerate(self.statistics):
            if statistic is not None:
                figures[place, 0] = statistic.p_value()
                figures[place, 1:] = statistic.limits(alpha) * self.errors[place]
        table = pd.DataFrame(figures, self.labels, ["p_value", "lower", "upper"])
        table.insert(0, "estimate", self.estimates)
        return table


class Choice:
    """``find`` returns the tests for a fit of the model, or words in their place.

    A model may be fitted again under another covariance, and so each fit has its own.
    None stands for the fit of a penalised model's terms.
    """

    def __init__(
        self, find: Callable[[Results | None], Tests | str] | None = None
    ) -> None:
        self._find = find
        self._found: dict[bytes, Tests | str] = {}

    def tests(self, fit: Results | None) -> Tests | str:
        key = _key_of(fit)
        if key not in self._found and self._find is not None:
            self._found[key] = self._find(fit)
        return self._found.get(key, CALL)

    def table(self, fit: Results | None, alpha: float) -> pd.DataFrame | None:
        tests = self.tests(fit)
        return None if isinstance(tests, str) else tests.table(alpha)

    def notes(self, fit: Results) -> list[str]:
        """Say what the p-values and intervals in a fit's summary are."""
        tests = self.tests(fit)
        if isinstance(tests, str):
            return [IGNORED, *textwrap.wrap(tests, 78)]
        family = fit.model.distribution
        plain = np.nansum(np.square(fit.bse))
        if family is None or family.estimates_dispersion or not plain:
            return [CORRECTED]
        ratio = np.nansum(np.square(tests.errors)) / plain
        widened = f"The corrected ones allow for an overdispersion of {ratio:.3g}."
        return [CORRECTED, widened] if ratio > 1.01 else [CORRECTED]

    def state(self, fit: Results | None) -> saving.State:
        """Keep a fit's tests. Finding them later would need the selection's data."""
        tests = self.tests(fit)
        if isinstance(tests, str):
            return {"tests": tests}
        statistics = [own and tuple(own) for own in tests.statistics]
        return {"tests": {**tests._asdict(), "statistics": statistics}}

    @classmethod
    def from_state(cls, state: saving.State | None, fit: Results | None) -> Self | None:
        if state is None:
            return None
        tests = state["tests"]
        if not isinstance(tests, str):
            statistics = [own and Truncated(*own) for own in tests["statistics"]]
            tests = Tests(**{**tests, "statistics": statistics})
        choice = cls()
        choice._found[_key_of(fit)] = tests
        return choice


def _key_of(fit: Results | None) -> bytes:
    """Fits with the same coefficients, errors and kind of test share their tests."""
    if fit is None:
        return b""
    return np.concatenate([fit.params, fit.bse, [fit.use_t]]).tobytes()
