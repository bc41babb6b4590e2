"""The loss of each prediction.

Predictions have a row for each observation and a column for each candidate. For two
classes they are the probability of the second, and for more they have a third axis of
class probabilities.

The loss of a row depends on that row alone, except under "auc". That compares rows,
so it must be given all of a set at once. The mean of what it returns is then 1 − AUC.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from modelsel_sm.families import Family
from modelsel_sm.families.ranking import ranking_losses
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option

LossFunction: TypeAlias = Callable[[FloatArray, FloatArray], FloatArray]
"""From a column of responses and all the candidates' predictions, to their losses."""

UserLoss: TypeAlias = Callable[[FloatArray, FloatArray], ArrayLike]
"""From the responses and one candidate's predictions, to the loss of each row."""

_LEAST_PROBABILITY = 1e-15
_TIE = 1e-9


@dataclass(frozen=True)
class Loss:
    name: str
    function: LossFunction
    given: str | UserLoss
    """What the user passed, which is also what is saved."""
    family: Family | None = None
    """The family whose deviance this is."""

    @property
    def is_squared(self) -> bool:
        return self.name == "squared"

    @property
    def is_deviance(self) -> bool:
        return self.name == "deviance"

    @property
    def is_error_rate(self) -> bool:
        return self.name == "zero_one"

    @property
    def is_auc(self) -> bool:
        return self.name == "auc"

    @property
    def label(self) -> str:
        """What a title calls it."""
        return "1 − AUC" if self.is_auc else f"{self.name} loss"

    @property
    def needs_probabilities(self) -> bool:
        """Whether a classifier's bare labels would make it infinite, or misleading."""
        return self.name in ("log_loss", "deviance", "auc")

    def __call__(
        self, y: FloatArray, predictions: FloatArray, weights: FloatArray | None = None
    ) -> FloatArray:
        if weights is None:
            return self.function(y[:, None], predictions)
        if self.is_auc:
            return _auc(y[:, None], predictions, weights)
        return self.function(y[:, None], predictions) * weights[:, None]


def one_hot(y: FloatArray, classes: int) -> FloatArray:
    return (y[..., None] == np.arange(classes)).astype(float)


def _squared(y: FloatArray, predictions: FloatArray) -> FloatArray:
    if predictions.ndim == 3:
        # Half the Brier score, which is squared error for two classes.
        return ((predictions - one_hot(y, predictions.shape[2])) ** 2).sum(axis=2) / 2
    errors = predictions - y
    return np.square(errors, out=errors)


def _of_true_class(y: FloatArray, predictions: FloatArray) -> FloatArray:
    return np.take_along_axis(predictions, y.astype(int)[..., None], axis=2)[..., 0]


def _absolute(y: FloatArray, predictions: FloatArray) -> FloatArray:
    if predictions.ndim == 3:
        return 1 - _of_true_class(y, predictions)
    return np.abs(predictions - y)


def _log_loss(y: FloatArray, predictions: FloatArray) -> FloatArray:
    if predictions.ndim == 3:
        return -np.log(_of_true_class(y, predictions).clip(_LEAST_PROBABILITY))
    event = predictions.clip(_LEAST_PROBABILITY)
    other = (1 - predictions).clip(_LEAST_PROBABILITY)
    return -(y * np.log(event) + (1 - y) * np.log(other))


def _class_deviance(y: FloatArray, predictions: FloatArray) -> FloatArray:
    saturated = 0 if predictions.ndim == 3 else xlogy(y, y) + xlogy(1 - y, 1 - y)
    return 2 * (_log_loss(y, predictions) + saturated)


def decisions(predictions: FloatArray) -> FloatArray:
    """Turn probabilities into votes. Tied classes share one, so order is no matter."""
    if predictions.ndim < 3:
        return np.where(np.abs(predictions - 0.5) < _TIE, 0.5, predictions > 0.5)
    is_top = predictions > predictions.max(axis=2, keepdims=True) - _TIE
    return is_top / is_top.sum(axis=2, keepdims=True)


def _zero_one(y: FloatArray, predictions: FloatArray) -> FloatArray:
    votes = decisions(predictions)
    if votes.ndim == 3:
        return 1 - _of_true_class(y, votes)
    # y(1 − v) + (1 − y)v, which also serves for proportions and for shared votes.
    return y + votes - 2 * y * votes


def _auc(
    y: FloatArray, predictions: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    weights = np.ones(len(y)) if weights is None else weights
    by_candidate = predictions.swapaxes(0, 1)
    return np.array([ranking_losses(y[:, 0], own, weights) for own in by_candidate]).T


CLASS_LOSSES = ("zero_one", "log_loss", "auc")
"""These have no meaning for a numeric response."""

_BY_NAME: dict[str, LossFunction] = {
    "squared": _squared,
    "absolute": _absolute,
    "deviance": _class_deviance,
    "log_loss": _log_loss,
    "zero_one": _zero_one,
    "auc": _auc,
}
_SPELLINGS = {"0-1": "zero_one", "log": "log_loss", "roc_auc": "auc"}


def loss_name(loss: str | UserLoss | None) -> str | None:
    """Return the name of a built-in loss, or None for a function or for no loss."""
    if loss is None or callable(loss):
        return None
    return _built_in(loss)


def _built_in(spelling: str) -> str:
    name = _SPELLINGS.get(spelling, spelling)
    check_option("loss", name, _BY_NAME)
    return name


def resolve_loss(
    loss: str | UserLoss, family: Family | None, has_classes: bool
) -> Loss:
    if callable(loss):
        name = getattr(loss, "__name__", "custom")
        return Loss(f"{name}()", _per_candidate(loss), loss)
    name = _built_in(loss)
    is_categorical = has_classes or (family is not None and family.is_binomial)
    if name in CLASS_LOSSES and not is_categorical:
        raise ValueError(
            f"loss={loss!r} needs a response of classes, and family='binomial' or none."
        )
    if name == "deviance" and not is_categorical:
        if family is None or family.is_least_squares:
            return Loss("squared", _squared, loss)
        return Loss(name, _family_deviance(family.judge), loss, family.judge)
    return Loss(name, _BY_NAME[name], loss, family if name == "deviance" else None)


def _family_deviance(family: Family) -> LossFunction:
    def deviance(y: FloatArray, predictions: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            losses = family.unit_deviance(y, predictions)
        is_impossible = np.isnan(losses) | (predictions < family.means[0])
        losses = np.where(is_impossible, np.inf, losses.clip(0))
        return np.where(y == predictions, 0, losses)

    return deviance


def _per_candidate(function: UserLoss) -> LossFunction:
    def losses(y: FloatArray, predictions: FloatArray) -> FloatArray:
        columns = [function(y[:, 0], column) for column in predictions.swapaxes(0, 1)]
        if np.shape(columns[0]) != (len(y),):
            raise ValueError(
                "loss(y, prediction) must return one loss for each row, as "
                "np.abs(y - prediction) does, but it returned shape "
                f"{np.shape(columns[0])} for {len(y)} rows."
            )
        return np.array(columns, dtype=float).T

    return losses
