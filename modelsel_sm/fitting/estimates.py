"""One fit's coefficients and covariance from arrays, with no statsmodels object."""

import numpy as np

from modelsel_sm.core.estimates import Estimates, Widening, root_of
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.models.covariance import inverse_information
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_LEAST_PART = 1e-7
"""A column with less of a vanishing combination is there only by rounding."""


def is_undetermined(fitter: Fitter, columns: IntArray) -> BoolArray:
    """Mark the columns whose coefficients can change and leave the fit as it is.

    If total = x + z, that is all three, and not just the one that a fit leaves out.
    """
    fit = fitter.factorise(columns)
    if fit.is_kept.all():
        return ~fit.is_kept
    directions = qr.null_directions(fitter.r, columns, fit)
    parts = np.abs(directions) * fitter.norms[columns, None]
    return ~fit.is_kept | (parts > _LEAST_PART * parts.max(axis=0)).any(axis=1)


def estimates_of(
    fitter: Fitter,
    columns: IntArray,
    weight: float,
    quasi_dispersion: float,
    widening: Widening,
) -> Estimates:
    """Return the estimates of one set of columns: Firth's, if it is separated."""
    fit = fitter.factorise(columns)
    df = np.array([float(fitter.sample.nobs - len(fit.columns))])
    params = fitter.params([columns])[:, 0]
    if isinstance(fitter, Generalized):
        root, scale = _root_and_scale(fitter, columns, params, df[0])
        scale = quasi_dispersion if fitter.family.is_quasi else scale
    else:
        root = fit.inverse
        scale = fit.rss / df[0] if df[0] else np.nan
    basis = np.zeros((len(columns), root.shape[1]))
    basis[fit.is_kept] = root * np.sqrt(scale * widening(df))
    return Estimates(
        weights=np.array([weight]),
        columns=columns,
        params=params[None, columns],
        presence=np.ones((1, len(columns))),
        aliasing=is_undetermined(fitter, columns)[None].astype(float),
        basis=basis,
        covariances=None,
        df=df,
        scale=np.array([scale]),
        separated=weight * fitter.is_separated(columns),
    )


def _root_and_scale(
    fitter: Generalized, columns: IntArray, params: FloatArray, df: float
) -> tuple[FloatArray, float]:
    """Return the root of a GLM's covariance at scale 1, and its own scale."""
    response = fitter.sample.response
    family = fitter.scored(columns).family
    eta = params @ fitter.matrix + response.offset
    with np.errstate(all="ignore"):
        information = response.weights * family.information(eta)
    span = fitter.columns_of(columns)
    # In an orthonormal basis the covariance is mild, so its root keeps every digit.
    basis = Columns(span.basis, np.eye(span.rank))
    middle = inverse_information(basis, information, np.ones(span.rank, dtype=bool))
    root = span.whitener @ root_of(middle)
    if not family.has_scale:
        return root, 1.0
    residuals = family.pearson(response, fitter.mean(eta))
    return root, float(residuals @ residuals / df) if df else np.nan
