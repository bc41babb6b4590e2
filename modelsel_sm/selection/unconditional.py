"""Averaged estimates, with errors that allow for not knowing which model is right.

The variance is Σ w (v + (θ − θ̄)²), where each model has the weight w, the estimate θ
and its own variance v: equation 4 of Burnham and Anderson (2004), as MuMIn's help gives
it. A model without a coefficient has θ = v = 0. With equal weights on 2 ± 1 and on
a model without it, the average is 1 and its variance is (1 + 1)/2 + (0 + 1)/2 = 1.5.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.estimates import Estimates, NotAveragedError, Widening
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family
from modelsel_sm.families.links import Link
from modelsel_sm.models.prediction import AveragedPrediction, Prediction, critical_value
from modelsel_sm.selection.alignment import align
from modelsel_sm.selection.sources import Source
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks

_MOST_ALIASING = 1e-6
"""The share of a coefficient's weight that may leave it undetermined."""


class Averaged(NamedTuple):
    """An average's coefficients. Those that are not determined are NaN."""

    names: list[str]
    params: FloatArray
    errors: FloatArray | None
    """None if some model has no covariance."""
    presence: FloatArray
    """The weight of the models that have each."""
    is_aliased: BoolArray
    separated: float


class _Batch(NamedTuple):
    """Some estimates, less their covariances, which take much room."""

    source: int
    columns: IntArray
    weights: FloatArray
    params: FloatArray
    totals: FloatArray
    """The weighted sums of presence, aliasing and variance."""


def widening_for(alpha: float | None) -> Widening:
    """Return what makes a model's normal interval as wide as its t interval."""
    if alpha is None:
        return np.ones_like
    normal = critical_value(alpha, np.inf)

    def widening(df: FloatArray) -> FloatArray:
        distinct, places = np.unique(df, return_inverse=True)
        reaches = np.array([critical_value(alpha, one) for one in distinct.tolist()])
        return (reaches[places] / normal) ** 2

    return widening


def coefficients(sources: Sequence[Source], widening: Widening) -> Averaged:
    batches = []
    is_used = [np.zeros(len(source.names), dtype=bool) for source in sources]
    has_errors = True
    separated = 0.0
    for number, source in enumerate(sources):
        for own in source.estimates(widening):
            has_errors &= own.basis is not None
            variances = own.variances() if has_errors else np.zeros_like(own.params)
            totals = own.weights @ np.array([own.presence, own.aliasing, variances])
            batches.append(_Batch(number, own.columns, own.weights, own.params, totals))
            is_used[number][own.columns] |= totals[0] > 0
            separated += own.separated
    names, places = align(sources, is_used)

    # One more place takes the columns that no model uses.
    sums = np.zeros((5, len(names) + 1))
    total = 0.0
    for batch in batches:
        weight = batch.weights.sum()
        covered = np.full(len(batch.columns), weight)
        own_sums = np.vstack([batch.weights @ batch.params, covered, batch.totals])
        sums[:, places[batch.source][batch.columns]] += own_sums
        total += weight
    params, covered, presence, aliasing, variance = sums / total
    variance += (1 - covered) * params**2
    for batch in batches:
        own_places = places[batch.source][batch.columns]
        gaps = batch.params - params[own_places]
        variance[own_places] += batch.weights @ gaps**2 / total

    is_aliased = (aliasing > _MOST_ALIASING * presence)[:-1]
    params = np.where(is_aliased, np.nan, params[:-1])
    errors = (
        np.where(is_aliased, np.nan, np.sqrt(variance[:-1])) if has_errors else None
    )
    presence = presence[:-1].clip(max=1)
    return Averaged(names, params, errors, presence, is_aliased, separated / total)


def no_covariances() -> NotAveragedError:
    return NotAveragedError(
        "Some of these models are penalised, or give no covariance, so their average "
        "has no standard errors. Use params and predict, or select with BestSubset."
    )


class _Centre(NamedTuple):
    """The averaged means, and the same under the link of their intervals."""

    means: FloatArray
    eta: FloatArray
    link: Link

    def take(self, rows: slice) -> "_Centre":
        return _Centre(self.means[rows], self.eta[rows], self.link)


def prediction(
    sources: Sequence[Source], family: Family, rows: Rows, means: FloatArray
) -> Prediction:
    """Apply the formula to the means for their errors, and to η for their limits."""
    links = {source.link for source in sources}
    if len(links) == 1 and isinstance(sources[0].link, Link):
        family = replace(family, link=sources[0].link)
    with np.errstate(all="ignore"):
        centre = _Centre(means, family.link.eta(means), family.link)
    variances = np.zeros((2, len(rows)))
    total = scale = df = 0.0
    for source in sources:
        design = source.design
        link = source.link
        if design is None or not isinstance(link, Link):
            raise NotAveragedError(
                f"The mean of {source.label!r} does not follow from one linear "
                "predictor, so this average has no intervals. Use predict."
            )
        matrix, offset = _inputs(design, rows)
        for own in source.estimates(np.ones_like):
            if own.basis is None:
                raise no_covariances()
            size = (
                own.basis.shape[1] if own.covariances is None else len(own.basis) ** 2
            )
            for block in row_blocks(len(rows), len(own.weights) + size, at_least=64):
                inputs = matrix[block][:, own.columns]
                squares = _squares(own, link, inputs, offset[block], centre.take(block))
                variances[:, block] += own.weights @ squares
            total += own.weights.sum()
            scale += float(own.weights @ own.scale)
            df += float(own.weights @ own.df)
    of_mean, of_eta = variances / total
    df = df / total if family.estimates_dispersion else np.inf
    return AveragedPrediction(
        centre.eta, of_eta, family, scale / total, df, rows.index, means, of_mean**0.5
    )


def _inputs(design: Design, rows: Rows) -> tuple[FloatArray, FloatArray]:
    # A missing input that any model needs has already made the mean missing.
    matrix = design.matrix(rows)
    offset = design.offset(rows)
    matrix = np.where(np.isnan(matrix), 0, matrix)
    return matrix, np.zeros(len(rows)) if offset is None else offset


def _squares(
    models: Estimates,
    link: Link,
    inputs: FloatArray,
    offset: FloatArray,
    centre: _Centre,
) -> FloatArray:
    """Return each model's expected squared distance from the centre, on both scales."""
    eta: FloatArray = models.params @ inputs.T + offset
    of_eta = models.variances(inputs)
    with np.errstate(all="ignore"):
        means = link.mean(eta)
        of_mean = _slope(link, eta) ** 2 * of_eta
        if link != centre.link:
            eta = centre.link.eta(means)
            of_eta = of_mean / _slope(centre.link, eta) ** 2
        gaps = np.array([means - centre.means, eta - centre.eta])
        return np.array([of_mean, of_eta]) + gaps**2


def _slope(link: Link, eta: FloatArray) -> FloatArray:
    return np.reshape(link.original.inverse_deriv(eta.ravel()), eta.shape)
