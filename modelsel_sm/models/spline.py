"""A fitted additive model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.models.additive_basis import AdditiveBasis
from modelsel_sm.models.arguments import Data
from modelsel_sm.models.penalised import Facts, ModelSummary, ModelWithIntervals
from modelsel_sm.models.prediction import critical_value
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import suggestion


class Estimates(NamedTuple):
    """One candidate, in the columns of its basis."""

    smoothing: float
    params: FloatArray
    root: FloatArray
    """M, where MMᵀ is their posterior covariance at scale 1."""
    reference: FloatArray
    """The row at which every term's effect is 0."""
    edf: FloatArray
    """Of each term of the formula."""
    included: list[int]


class SplineModel(ModelWithIntervals):
    """A fitted additive model. It keeps none of the training rows.

    Attributes
    ----------
    smoothing : float
        The multiple of REML's penalties.
    edf : Series
        The effective degrees of freedom of each term. A line has up to 1.
    complexity : float
        Their sum.
    params : Series
        The intercept and the coefficients of the terms that are not splines. Every
        level of a factor has one.
    bse : Series
        Their standard errors.
    knots : dict
        The knots of each term that is a spline.

    Examples
    --------
    >>> model = ms.select("mpg ~ weight + C(origin)", auto, ms.Spline()).best()
    >>> model.edf.round().to_dict()
    {'Intercept': 1.0, 'weight': 4.0, 'C(origin)': 1.0}
    """

    def __init__(
        self, design: Design, facts: Facts, basis: saving.State, estimates: Estimates
    ) -> None:
        super().__init__(design, facts)
        self._basis = AdditiveBasis(self._design, **basis)
        self._estimates = estimates
        self._labels = list(map(term_label, design.formula.terms))
        self.smoothing = estimates.smoothing
        self.knots = {self._labels[i]: own for i, own in self._basis.knots.items()}

        first = int(not design.formula.intercept)
        edf = pd.Series([1.0, *estimates.edf], ["Intercept", *self._labels])
        self.edf = edf.iloc[first:]
        names = self._basis.layout.labels[first:]
        params = self._in_own_units(estimates.params[:, None])[first:, 0]
        lengths = np.linalg.norm(self._in_own_units(estimates.root)[first:], axis=1)
        self.params = pd.Series(params, names)
        self.bse = pd.Series(self.scale**0.5 * lengths, names).where(lengths > 0)

    def _in_own_units(self, params: FloatArray) -> FloatArray:
        """Return the plain columns' rows. The intercept takes the splines' levels."""
        basis = self._basis
        count = basis.layout.width
        own = params[:count] / basis.scales[:, None]
        own[0] += self._estimates.reference[count:] @ params[count:]
        own[0] -= basis.centres @ own
        return own

    def _terms_sum(self, rows: Rows) -> FloatArray:
        return self._basis.predict(rows, self._estimates.params[:, None])[:, 0]

    def _unit_variance(self, rows: Rows) -> FloatArray:
        return self._basis.variances(rows, self._estimates.root)

    def partial_effect(
        self, term: str, new_data: Data, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return one term's share of the linear predictor, with its interval.

        The effect averages 0 over the training rows. In a model with no intercept it is
        0 where the variable is.

        Parameters
        ----------
        term : str
            As in ``edf``.
        new_data : DataFrame, polars frame or dict
            It needs only that term's columns.
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``effect``, ``se``, ``lower`` and ``upper``, on the new data's index.

        Examples
        --------
        >>> model = ms.select("mpg ~ weight + year", auto, ms.Spline()).best()
        >>> model.partial_effect("weight", {"weight": [2000, 4000]}).effect.round()
        0    8.0
        1   -7.0
        Name: effect, dtype: float64
        """
        if term not in self._labels:
            raise ValueError(
                f"term={term!r} is not a term of the formula. "
                f"{suggestion(str(term), self._labels)}"
            )
        basis, columns = self._basis.part(self._labels.index(term))
        rows = basis.design.read(new_data)
        estimates = self._estimates

        def centred(params: FloatArray) -> FloatArray:
            own = params[columns]
            own[0] = -estimates.reference[columns[1:]] @ own[1:]
            return own

        effect = basis.predict(rows, centred(estimates.params[:, None]))[:, 0]
        se = np.sqrt(self.scale * basis.variances(rows, centred(estimates.root)))
        reach = critical_value(alpha, self._facts.scale_df) * se
        limits = {"lower": effect - reach, "upper": effect + reach}
        return pd.DataFrame({"effect": effect, "se": se, **limits}, rows.index)

    def summary(self) -> ModelSummary:
        """Return each term's degrees of freedom, and the coefficients in ``params``."""
        basis = self._basis
        formula = self._design.formula
        first = int(not formula.intercept)

        def coefficient(column: int) -> list[float]:
            return [self.params.iloc[column - first], self.bse.iloc[column - first]]

        lines = [] if first else [["Intercept", "unpenalised", 1.0, *coefficient(0)]]
        for place, term in enumerate(formula.terms):
            kind = "unpenalised" if place in self._estimates.included else "shrunk"
            kind = "spline" if place in basis.knots else kind
            line = [self._labels[place], kind, self._estimates.edf[place]]
            columns = [] if place in basis.knots else basis.columns(term).tolist()
            if len(columns) == 1:
                lines.append(line + coefficient(columns[0]))
                continue
            lines.append([*line, np.nan, np.nan])
            names = basis.layout.labels
            lines += [[names[i], "", np.nan, *coefficient(i)] for i in columns]
        table = pd.DataFrame(lines, columns=["term", "kind", "edf", "estimate", "se"])
        table = table.set_index("term").rename_axis(None)
        notes = ["A spline with an edf near 1 is about a line, and near 0 is flat."]
        title = f"Additive model at smoothing={self.smoothing:g}"
        return self._summary(title, table, notes if self.knots else [])

    def __repr__(self) -> str:
        formula = self._design.formula.text()
        return f"SplineModel({formula!r}, smoothing={self.smoothing:g})"

    def __reduce__(self) -> tuple[object, ...]:
        return saving.reduced(
            "spline",
            design=self._design.state(),
            facts=self._facts.state(),
            basis=self._basis.state(),
            estimates=self._estimates._asdict(),
        )


@saving.loader("spline")
def _load(state: saving.State) -> SplineModel:
    return SplineModel(
        Design.from_state(state["design"]),
        Facts.from_state(state["facts"]),
        state["basis"],
        Estimates(**state["estimates"]),
    )
