"""The models along a stepwise search, and the tests that led to them."""

from typing import NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.description import Advice, Columns
from modelsel_sm.paths.search import SearchDescription, SearchPath


class MoveTests(NamedTuple):
    """How a search by p-values came to each row. The names are the table's."""

    step: list[int]
    move: list[str]
    p_value: list[float]


class StepPath(SearchPath):
    """Exactly one row is marked, as the stop."""

    tests: MoveTests | None = None

    @property
    def stop(self) -> int:
        return int(self.marks.argmax())

    def state(self) -> saving.State:
        if self.tests is None:
            return super().state()
        return super().state() | {"tests": tuple(self.tests)}


class SignificanceDescription(SearchDescription):
    """``rule`` is the thresholds, in words."""

    def __init__(self, path: StepPath, tests: MoveTests, rule: str) -> None:
        super().__init__(path)
        self._tests = tests
        self._rule = rule

    def advice(self) -> Advice:
        sample = self.path.sample
        has_likelihood = sample.fitted_family.has_likelihood(sample.response)
        is_alone = self.path.terms.is_wide or not has_likelihood
        return Advice("stop_distance", "it marks where the tests stop", is_alone)

    def columns(self) -> Columns:
        columns = super().columns()
        formula = columns.pop("formula")
        tests: Columns = {
            "step": np.array(self._tests.step),
            "move": self._tests.move,
            "p_value": np.array(self._tests.p_value),
        }
        return {**columns, **tests, "formula": formula}

    def notes(self) -> list[str]:
        is_f = self.path.fitter.family.estimates_dispersion
        test = "F" if is_f else "likelihood-ratio"
        return [*super().notes(), f"By {test} tests, terms {self._rule}."]
