"""What the fitted ridge, lasso, spline and kernel models have in common."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.genmod import families as stock

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family, pack_family, unpack_family
from modelsel_sm.models.arguments import Data
from modelsel_sm.models.generalized_notes import check_means
from modelsel_sm.models.prediction import Prediction
from modelsel_sm.models.predictor import Predictor
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.printing import as_html, as_texts


class Facts(NamedTuple):
    """How one candidate fitted its training rows."""

    family: Family
    nobs: int
    complexity: float
    deviance: float
    scale: float
    """Pearson's χ² over the residual degrees of freedom, unless the family fixes it."""

    @property
    def scale_df(self) -> float:
        """The degrees of freedom of the scale, which are infinite if it is fixed."""
        is_estimated = self.family.estimates_dispersion
        return self.nobs - self.complexity if is_estimated else math.inf

    def state(self) -> saving.State:
        return self._asdict() | {"family": pack_family(self.family)}

    @classmethod
    def from_state(cls, state: saving.State) -> "Facts":
        fields: saving.State = state | {"family": unpack_family(state["family"])}
        return cls(**fields)


@dataclass(frozen=True, repr=False)
class ModelSummary:
    """A model or an average in words and a table. Print it, or show it in a notebook.

    Attributes
    ----------
    table : DataFrame

    Examples
    --------
    >>> model = ms.select("mpg ~ weight", auto, ms.Ridge(alpha=1)).best()
    >>> model.summary().table.columns.tolist()
    ['estimate', 'standardised']
    """

    _heading: Sequence[str]
    table: pd.DataFrame
    _notes: Sequence[str]

    def _texts(self) -> pd.DataFrame:
        texts = self.table.astype(object)
        for name, column in self.table.select_dtypes(float).items():
            texts[name] = np.where(column.isna(), "", as_texts(column.to_numpy()))
        return texts

    def __repr__(self) -> str:
        table = self._texts().to_string(na_rep="")
        blocks = ["\n".join(self._heading), table, "\n".join(self._notes)]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        return as_html(self._heading, self._texts().to_html(na_rep=""), self._notes)


class PenalisedModel(Predictor):
    """As with statsmodels' GLMs, ``predict`` gives the mean, and never a label."""

    def __init__(self, design: Design, facts: Facts) -> None:
        super().__init__(design.without_rows(), gives_labels=False)
        self._facts = facts
        self.nobs = facts.nobs
        self.complexity = facts.complexity
        self.deviance = facts.deviance
        self.scale = facts.scale

    @property
    def family(self) -> stock.Family:
        """statsmodels' family, with any shape at its estimate."""
        return self._facts.family.to_statsmodels()

    @abstractmethod
    def _terms_sum(self, rows: Rows) -> FloatArray:
        """Return the linear predictor, without any offset."""

    def _eta(self, rows: Rows) -> FloatArray:
        offset = self._design.offset(rows)
        eta = self._terms_sum(rows)
        eta = eta if offset is None else eta + offset
        family = self._facts.family
        check_means(family.link.mean(eta), family)
        return eta

    def _predict(self, rows: Rows) -> FloatArray:
        return self._facts.family.link.mean(self._eta(rows))

    def _summary(
        self, title: str, table: pd.DataFrame, notes: Sequence[str] = ()
    ) -> ModelSummary:
        family, nobs, complexity, deviance, scale = self._facts
        response = self._design.formula.response.label
        heading = [f"{title}, for {response} on {nobs:,} rows."]
        figures = f"Effective degrees of freedom = {complexity:.4g}"
        if family.is_least_squares:
            figures += f", sigma = {scale**0.5:.4g}"
        else:
            line = f"{family.describe()}."
            if self.classes is not None:
                line += f" The event is {self.classes[1]!r}."
            heading.append(line)
            figures += f", deviance = {deviance:.6g}"
            if family.estimates_dispersion:
                figures += f", dispersion = {scale:.4g}"
            for name, value in family.free_shape.items():
                figures += f", the family's {name} = {value:.4g}"
        return ModelSummary([*heading, f"{figures}."], table, notes)


class ModelWithIntervals(PenalisedModel):
    """A quadratic penalty is a normal prior, whose posterior allows for the bias."""

    @abstractmethod
    def _unit_variance(self, rows: Rows) -> FloatArray:
        """Return the posterior variance of the linear predictor, at scale 1."""

    def get_prediction(self, new_data: Data) -> Prediction:
        """Predict, with standard errors and intervals. See its ``summary_frame()``."""
        rows = self._read(new_data)
        facts = self._facts
        eta = self._eta(rows)
        variance = facts.scale * np.maximum(self._unit_variance(rows), 0)
        return Prediction(
            eta, variance, facts.family, facts.scale, facts.scale_df, rows.index
        )
