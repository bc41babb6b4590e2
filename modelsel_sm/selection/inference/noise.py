"""The winner's plain fit, and how much its coefficients vary.

Its own residuals are too small, because it was chosen for having small ones. So the
noise comes from the low-bias model, which no search has touched.
"""

import math

import numpy as np

from modelsel_sm.core.abilities import Formulas
from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.models import compat
from modelsel_sm.paths.parts import part_with, parts_of
from modelsel_sm.support.arrays import FloatArray


class InvalidInferenceError(ValueError):
    """No valid p-values can be had for this winner."""


def plain_fit(path: Candidates, place: int) -> Model:
    """Fit a candidate's terms with no penalty."""
    part, own_place = part_with(path, place)
    if not isinstance(part, Formulas):
        raise InvalidInferenceError(
            f"The winner is from {part.name}, which does not choose among terms. "
            "inference is for BestSubset, Stepwise, Lasso, Polynomial, Trigonometric "
            "and compare."
        )
    return part.plain_fit(own_place)


def covariance_of(path: Candidates, place: int, fit: Model) -> tuple[FloatArray, float]:
    """Return the covariance of a fit's coefficients, and its degrees of freedom."""
    _check_is_normal(path, fit)
    if fit.cov_type != "nonrobust":
        if not np.isfinite(fit.cov_params()).all():
            raise InvalidInferenceError(
                f"The {fit.cov_type} covariance is not finite here. Use another."
            )
        return fit.cov_params(), compat.inference_df(fit) if fit.use_t else math.inf
    scale, df = _scale(path, place, fit)
    return scale * np.asarray(fit.normalized_cov_params), df


def _check_is_normal(path: Candidates, fit: Model) -> None:
    """Require estimates that are close to normal around the truth."""
    if compat.has_constraints(fit) or compat.is_regularized(fit):
        raise InvalidInferenceError("inference is for a fit with no constraints.")
    if fit.model.distribution is not None and (fit.separated or not fit.converged):
        raise InvalidInferenceError(
            "The winner's terms separate the data, or their fit did not converge, so "
            "its estimates are far from normal. Merge rare levels, or use fewer terms."
        )
    is_exact = fit.model.distribution is None and fit.ssr <= 1e6 * path.sample.least_rss
    if fit.df_resid < 1 or (is_exact and path.sample.sigma is None):
        raise InvalidInferenceError(
            "The winner fits every row exactly, which leaves no noise to test against. "
            "Check that no predictor was computed from the response, or give sigma=."
        )


def _scale(path: Candidates, place: int, fit: Model) -> tuple[float, float]:
    part, _ = part_with(path, place)
    assert isinstance(part, Formulas)
    family = part.sample.fitted_family
    if path.sample.sigma is not None:
        return path.sample.sigma**2, math.inf
    if not family.estimates_dispersion:
        return part.overdispersion, math.inf
    parts = parts_of(path)
    noises = [
        other.noise
        for other in parts
        if other.sample.fitted_family == family
        and other.noise is not None
        and other.noise.is_least_squares
    ]
    if not noises:
        remedy = "Give sigma= when selecting" if part.sample.is_regression else ""
        raise InvalidInferenceError(
            "inference needs the noise level, and the model with every term leaves no "
            f"rows to estimate it. {remedy or 'Use fewer terms'}, or select on half of "
            "the rows and fit the winner to the other half."
        )
    noise = max(noises, key=lambda noise: noise.complexity)
    # A model that is smaller than the winner, or fits worse, may lack a real effect.
    fits_worse = noise.scale * noise.df > fit.scale * fit.df_resid
    if noise.df > fit.df_resid or (fits_worse and len(parts) > 1):
        return fit.scale, fit.df_resid
    return noise.scale, noise.df
