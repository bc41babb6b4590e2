"""How good some predictions are, in the terms that suit their kind of response.

Predictions from different folds come from different models, and must not be compared
with each other. Say that a model knows nothing, and predicts the mean of its training
rows. A fold with many events leaves few to train on, and so gets a low prediction.
Pooled, the AUC would then be below ½ and the calibration slope far below 0. So the AUC
and the slope compare rows only within a fold. Sums of errors have no such bias.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.families import Family, Response, resolve_family
from modelsel_sm.families.losses import resolve_loss
from modelsel_sm.families.ranking import auc, can_rank
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.models.solver import Solver
from modelsel_sm.models.starts import Start
from modelsel_sm.support.arrays import FloatArray, IntArray

_LEAST_MEAN = 1e-15
_ROUNDING = 1e-9
_SQUARED = resolve_loss("squared", None, has_classes=True)
_ZERO_ONE = resolve_loss("zero_one", None, has_classes=True)


class Predicted(NamedTuple):
    """One rule's predictions for some rows."""

    response: Response
    means: FloatArray
    """For more than two classes, a column of probabilities for each."""
    folds: IntArray | None = None
    """If several models made them, which made each, numbered from 0 and in order."""


def family_for_metrics(sample: Sample) -> Family:
    """Return the family on whose scale calibration is judged."""
    if sample.is_categorical and not sample.fitted_family.is_binomial:
        return resolve_family("binomial")
    return sample.fitted_family


def measure(family: Family, predicted: Predicted) -> dict[str, float]:
    """Return every metric by name. One that these rows leave undefined is NaN."""
    with np.errstate(all="ignore"):
        if predicted.means.ndim == 2:
            return _for_many_classes(predicted)
        if family.is_binomial:
            metrics = _for_events(predicted)
        else:
            metrics = _for_numbers(family, predicted)
        intercept, slope = _calibration_line(family, predicted)
    return metrics | {"calibration_slope": slope, "calibration_intercept": intercept}


def _mean(values: FloatArray, response: Response) -> float:
    return response.weights @ values / response.weights.sum()


def _for_events(predicted: Predicted) -> dict[str, float]:
    response, means, _ = predicted
    # Each trial is an event or not, however many share a row.
    squares = response.y * (1 - means) ** 2 + (1 - response.y) * means**2
    return {"auc": _auc_within_folds(predicted), "brier": _mean(squares, response)}


def _for_many_classes(predicted: Predicted) -> dict[str, float]:
    response, means, _ = predicted
    half_squares = _SQUARED(response.y, means[:, None])[:, 0]
    errors = _ZERO_ONE(response.y, means[:, None])[:, 0]
    return {
        "auc": _auc_within_folds(predicted),
        "brier": 2 * _mean(half_squares, response),
        "accuracy": 1 - _mean(errors, response),
    }


def _for_numbers(family: Family, predicted: Predicted) -> dict[str, float]:
    response, means, _ = predicted
    y = response.y
    error = _mean((y - means) ** 2, response)
    variance = _mean((y - _mean(y, response)) ** 2, response)
    r_squared = 1 - error / variance if y.min() < y.max() else np.nan
    metrics = {"r_squared": r_squared, "rmse": np.sqrt(error)}
    if not family.is_least_squares:
        metrics["deviance_explained"] = _deviance_explained(family, predicted)
    return metrics


def _deviance_explained(family: Family, predicted: Predicted) -> float:
    """Compare with a constant and any offset, so that exposure earns no credit."""
    response, means, _ = predicted
    null = np.full(len(response), _mean(response.y, response))
    if response.offset.any():
        constant = Columns.spanning(np.ones((len(response), 1)), response.weights)
        solver = Solver(family.judge, response).with_fixed_shape()
        null = family.link.mean(solver.fit(constant).eta)
    deviance = resolve_loss("deviance", family, has_classes=False)
    own, of_null = response.weights @ deviance(response.y, np.c_[means, null])
    return 1 - own / of_null if of_null > 0 else np.nan


def _auc_within_folds(predicted: Predicted) -> float:
    """Return the mean of the folds' AUCs, among those that have one."""
    response, means, folds = predicted
    if folds is None:
        return auc(response.y, means, response.weights)
    starts = np.flatnonzero(np.diff(folds)) + 1
    parts = [np.split(one, starts) for one in (response.y, means, response.weights)]
    areas = [auc(*fold) for fold in zip(*parts, strict=True) if can_rank(fold[0])]
    return float(np.mean(areas)) if areas else np.nan


def _calibration_line(family: Family, predicted: Predicted) -> tuple[float, float]:
    """Regress the response on the linear predictor. Return the intercept and slope.

    An offset stays an offset. So does the distance of each fold's mean from the whole.
    """
    response, means, folds = predicted
    eta = _linear_predictor(family, means)
    if not np.isfinite(eta).all():
        return np.nan, np.nan
    x = eta - response.offset
    if folds is not None:
        totals = np.bincount(folds, response.weights)
        fold_means = np.bincount(folds, response.weights * x) / totals
        x = x - fold_means[folds] + _mean(x, response)
    # On a link's scale, rounding is that of the mean, even where eta is near 0.
    size = max(np.abs(eta).max(), float(family.is_binomial or family.link.power == 0))
    if np.ptp(x) <= _ROUNDING * size:
        return np.nan, np.nan
    centre = _mean(x, response)
    centred = x - centre
    response = replace(response, offset=eta - x)
    level, slope = _fitted_line(family, response, centre, centred)
    return level - slope * centre, slope


def _fitted_line(
    family: Family, response: Response, centre: float, centred: FloatArray
) -> FloatArray:
    """Fit a constant and a centred column, from the line of perfect calibration."""
    matrix = np.stack([np.ones(len(centred)), centred])
    squares = matrix * matrix
    perfect = np.array([centre, 1.0])
    eta = centre + centred + response.offset
    moments = family.likelihood(response)(eta)
    step = (matrix @ moments.score) / (squares @ moments.curvature)
    # A fit is on that line for its own rows, which are half of a bootstrap's work.
    if (np.abs(step) <= _ROUNDING * np.array([np.ptp(centred), 1])).all():
        return perfect
    # The two columns are orthogonal, so under least squares that step is exact.
    if family.is_least_squares:
        return perfect + step
    columns = Columns(matrix, np.diag((squares @ response.weights) ** -0.5))
    start = Start(family, eta, moments, perfect, is_exact=True)
    fit = Solver(family, response).fit(columns, start)
    is_finite = fit.is_converged and not fit.is_separated
    return fit.params if is_finite else np.full(2, np.nan)


def _linear_predictor(family: Family, means: FloatArray) -> FloatArray:
    """Apply the link. It is NaN at an invalid mean, and finite at a certain one."""
    low, high = family.means
    if np.isinf(low):
        return family.link.eta(means)
    inside = means.clip(low + _LEAST_MEAN * means.max(), high - _LEAST_MEAN)
    return np.where((means < low) | (means > high), np.nan, family.link.eta(inside))
