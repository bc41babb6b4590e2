"""The tables that studies return."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelsel_sm import plots, saving
from modelsel_sm.studies.runs import Outcome
from modelsel_sm.support.sections import Printed, Sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Titled(Printed):
    def __init__(self, table: pd.DataFrame, title: str) -> None:
        self.table = table
        self.title = title

    def _sections(self) -> Sections:
        return [(self.title, self.table)]

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduced(
            "study",
            name=type(self).__name__,
            table=saving.pack_table(self.table),
            title=self.title,
        )


class Study(_Titled):
    """What each criterion chose in each run, and the risk of that choice.

    Attributes
    ----------
    table : DataFrame
        ``run, criterion, candidate, complexity, risk``. In a simulation, the criterion
        ``oracle`` is the best candidate in hindsight.
    title : str

    Examples
    --------
    >>> ms.paper.figure("1a", runs=20).summary().criterion.tolist()
    ['aic_fixed', 'bic_fixed', 'vc_bound', 'oracle']
    """

    @staticmethod
    def table_of(runs: list[list[Outcome]]) -> pd.DataFrame:
        rows = [
            (run, *outcome[:4])
            for run, outcomes in enumerate(runs)
            for outcome in outcomes
        ]
        return pd.DataFrame(
            rows, columns=["run", "criterion", "candidate", "complexity", "risk"]
        )

    def summary(self) -> pd.DataFrame:
        """Return a summary of each criterion's risk and complexity.

        It has the risk at 5, 25, 50, 75 and 95%, its mean, and the median complexity.
        """
        rows = [
            (
                name,
                *plots.quantiles(own.risk.dropna()),
                own.risk.mean(),
                np.median(own.complexity),
            )
            for name, own in self.table.groupby("criterion", sort=False)
        ]
        return pd.DataFrame(
            rows,
            columns=[
                "criterion",
                "q05",
                "q25",
                "q50",
                "q75",
                "q95",
                "mean",
                "median_complexity",
            ],
        )

    def _sections(self) -> Sections:
        return [(self.title, self.summary())]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw box plots of risk and of chosen complexity, and return the first Axes.

        The boxes are marked at 5, 25, 50, 75 and 95%. The two panels share the place of
        ``ax``.
        """
        return plots.study(self.table, self.title, ax)


class BiasVariance(_Titled):
    """The parts of each candidate's error. See :func:`bias_variance`.

    Attributes
    ----------
    table : DataFrame

    Examples
    --------
    >>> problem = ms.Problem(ms.paper.sine_squared, bounds=[(0, 1)], nobs=50, sigma=0.2)
    >>> ax = ms.bias_variance(problem, ms.KNN(), runs=20).plot()
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the test error's parts and the three errors. Return the first Axes."""
        return plots.bias_variance(self.table, self.title, ax)


class LearningCurve(_Titled):
    """Error against training size. See :func:`learning_curve`.

    Attributes
    ----------
    table : DataFrame

    Examples
    --------
    >>> ax = ms.learning_curve("mpg ~ weight + year", auto).plot()
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot test and training error against the number of rows. Return the Axes."""
        return plots.learning_curve(self.table, self.title, ax)


@saving.loader("study")
def _load(state: saving.State) -> _Titled:
    cls = saving.public(state["name"])
    return cls(saving.unpack_table(state["table"]), state["title"])
