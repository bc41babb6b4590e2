"""What ``assess`` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm import plots, saving
from modelsel_sm.core.sample import Sample
from modelsel_sm.studies.results import Study
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import check_option
from modelsel_sm.support.sections import Sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HeldOutRows(NamedTuple):
    """Held-out predictions, in less room than their tidy table takes."""

    criteria: list[str]
    labels: pd.Index
    y: FloatArray
    means: FloatArray
    """The axes are rows, criteria and, for more than two, classes."""
    columns: dict[str, Any]
    """What else is known of each row."""
    classes: tuple[Any, ...] | None
    subject: str
    """What is predicted, in words."""

    @classmethod
    def of(
        cls,
        sample: Sample,
        criteria: list[str],
        positions: IntArray,
        means: FloatArray,
        columns: dict[str, Any],
    ) -> "HeldOutRows":
        design = sample.design
        order = np.argsort(positions, kind="stable")
        positions = positions[order]
        means = means[order]
        columns = {name: values[order] for name, values in columns.items()}
        if sample.weights is not None:
            columns = {**columns, "weight": sample.weights[positions]}
        labels = design.rows.index
        labels = pd.RangeIndex(sample.nobs) if labels is None else labels
        subject = (
            "probability" if sample.is_categorical else design.formula.response.label
        )
        y = sample.y[positions]
        return cls(
            criteria, labels[positions], y, means, columns, design.classes, subject
        )

    def tidy(self) -> pd.DataFrame:
        by_criterion = np.atleast_3d(self.means).swapaxes(0, 1)
        criteria, rows, classes = np.indices(by_criterion.shape).reshape(3, -1)
        table = {"criterion": np.array(self.criteria, dtype=object)[criteria]}
        table["observed"] = self.y[rows]
        if self.classes is not None:
            names = pd.Index(self.classes).to_numpy()
            table["observed"] = names[self.y[rows].astype(int)]
            if self.means.ndim == 3:
                table["class"] = names[classes]
        table["predicted"] = by_criterion.ravel()
        table |= {name: values[rows] for name, values in self.columns.items()}
        return pd.DataFrame(table, self.labels[rows])


class Calibration(NamedTuple):
    """One criterion's curves. All have one row, or one for each of many classes."""

    points: FloatArray
    curves: dict[str, FloatArray]
    tenths: list[FloatArray]
    """The mean predictions and the mean responses of ten groups of rows."""


class Assessment(Study):
    """How well each criterion's choice predicts. See :func:`assess`.

    Attributes
    ----------
    table : DataFrame
        ``run, criterion, candidate, complexity, risk``, where the risk is that on the
        rows that the run's fold or resample left out.
    title : str

    Examples
    --------
    >>> study = ms.assess("mpg ~ weight + year", auto, ms.AsWritten())
    >>> study.metrics().round(2)
      criterion                 metric  value
    0     model              r_squared   0.80
    1     model                   rmse   3.44
    2     model      calibration_slope   0.99
    3     model  calibration_intercept   0.21
    """

    def __init__(
        self,
        table: pd.DataFrame,
        title: str,
        held_out: HeldOutRows,
        metrics: pd.DataFrame,
        calibration: dict[str, Calibration],
    ) -> None:
        super().__init__(table, title)
        self._held_out = held_out
        self._metrics = metrics
        self._calibration = calibration

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Held-out predictions on the data's index: ``criterion, observed, predicted``.

        Each criterion's rows are in the data's order.
        For two classes, ``predicted`` is the event's probability. For more, each
        ``class`` has a row. ``run`` is the fold, and ``weight`` includes any trials.
        Under the bootstrap, a row has its mean over the ``resamples`` that missed it.
        """
        return self._held_out.tidy()

    def metrics(self, criterion: str | None = None) -> pd.DataFrame:
        """Return ``criterion, metric, value``, for every criterion or for one.

        Under the bootstrap, ``value`` gives way to ``apparent, optimism, corrected``,
        and to the number of ``resamples`` in which the metric is defined.

        ============= ================================================================
        Response      Metrics
        ============= ================================================================
        Numbers       ``r_squared``, ``rmse``, and for a GLM ``deviance_explained``
        Events        ``auc`` and ``brier``
        Either        ``calibration_slope`` and ``calibration_intercept``
        Many classes  ``auc``, ``brier`` and ``accuracy``
        ============= ================================================================

        The AUC and the slope compare rows only within a fold, so they are NaN where
        each fold has one row.
        """
        table = self._metrics
        if criterion is None:
            return table.copy()
        return table[table.criterion == self._named(criterion)].reset_index(drop=True)

    def _named(self, criterion: str | None) -> str:
        names = self._held_out.criteria
        if criterion is None:
            return names[0]
        check_option("criterion", criterion, names)
        return criterion

    def calibration(self, criterion: str | None = None) -> pd.DataFrame:
        """Return a criterion's smooth calibration curve, by default the first's.

        The columns are ``predicted, observed``, or under the bootstrap ``predicted,
        apparent, corrected``. More than two classes also have ``class``.
        """
        points, curves, _ = self._calibration[self._named(criterion)]
        columns = {"predicted": points, **curves}
        table = pd.DataFrame({name: own.ravel() for name, own in columns.items()})
        if len(points) > 1:
            classes = pd.Index(self._held_out.classes)
            table.insert(0, "class", classes.repeat(points.shape[1]))
        return table

    def plot_calibration(
        self, criterion: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the observed mean against the predicted one, and return the Axes.

        It has the curve of :meth:`calibration`, and a dot for each tenth of the rows.
        Under the bootstrap the dots are apparent, and so are not corrected.
        """
        name = self._named(criterion)
        points, curves, tenths = self._calibration[name]
        classes = self._held_out.classes if len(points) > 1 else None
        subject = self._held_out.subject
        return plots.calibration(points, curves, tenths, classes, subject, name, ax)

    def _sections(self) -> Sections:
        is_corrected = "corrected" in self._metrics
        heading = "Corrected for optimism" if is_corrected else "Held-out metrics"
        values = self._metrics["corrected" if is_corrected else "value"].to_numpy()
        names = self._held_out.criteria
        wide = pd.DataFrame(
            values.reshape(len(names), -1), columns=self._metrics.metric.unique()
        )
        wide.insert(0, "criterion", names)
        return [*super()._sections(), (heading, wide)]

    def __reduce__(self) -> tuple[Any, ...]:
        held_out = self._held_out
        return saving.reduced(
            "assessment",
            table=saving.pack_table(self.table),
            title=self.title,
            held_out=held_out._asdict()
            | {"labels": saving.pack_index(held_out.labels)},
            metrics=saving.pack_table(self._metrics),
            calibration={
                name: own._asdict() for name, own in self._calibration.items()
            },
        )


@saving.loader("assessment")
def _load(state: saving.State) -> Assessment:
    held_out = state["held_out"]
    return Assessment(
        saving.unpack_table(state["table"]),
        state["title"],
        HeldOutRows(**held_out | {"labels": saving.unpack_index(held_out["labels"])}),
        saving.unpack_table(state["metrics"]),
        {name: Calibration(**own) for name, own in state["calibration"].items()},
    )
