"""Predictions with their standard errors, in statsmodels' terms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from modelsel_sm.families import Family
from modelsel_sm.support.arrays import FloatArray


def critical_value(alpha: float, df: float) -> float:
    """Return how many standard errors an interval reaches on each side.

    >>> round(critical_value(0.05, float("inf")), 2)
    1.96
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha={alpha!r} must be between 0 and 1, such as 0.05.")
    return float(special.stdtrit(min(df, 1e12), 1 - alpha / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What ``get_prediction`` returns. It has the members of statsmodels' class.

    Examples
    --------
    >>> model = ms.select("mpg ~ weight", auto, ms.Ridge(alpha=1)).best()
    >>> model.get_prediction(auto.head(1)).conf_int().round(1).tolist()
    [[18.9, 19.9]]
    """

    _eta: FloatArray
    _variance: FloatArray
    """That of the linear predictor."""
    _family: Family
    _scale: float
    _df: float
    """Infinite where the family fixes the scale."""
    _index: pd.Index | None

    @property
    def predicted_mean(self) -> FloatArray:
        return self._family.link.mean(self._eta)

    @property
    def se_mean(self) -> FloatArray:
        """The standard error of the mean, by the delta method."""
        with np.errstate(all="ignore"):
            slope = self._family.link.original.inverse_deriv(self._eta)
        return np.abs(slope) * np.sqrt(self._variance)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> FloatArray:
        """Return lower and upper limits for the mean, or with ``obs`` for a new row.

        A new row has weight 1, and only least squares has limits for it.
        """
        if obs and not self._family.is_least_squares:
            raise ValueError(
                "Only least squares has an interval for a new row. Use obs=False."
            )
        variance = self._variance + self._scale if obs else self._variance
        reach = critical_value(alpha, self._df) * np.sqrt(variance)
        limits = self._eta[:, None] + reach[:, None] * [-1, 1]
        if self._family.means[0] == 0:
            # Past an end of the valid linear predictors, a link turns back or fails.
            ends = sorted(map(self._family.link.limit, self._family.means))
            is_valid = (ends[0] <= self._eta) & (self._eta <= ends[1])
            limits = np.where(is_valid[:, None], limits.clip(*ends), np.nan)
        return np.sort(self._family.link.mean(limits), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean, its standard error and the limits, on the new index."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for name in ["mean", "obs"] if self._family.is_least_squares else ["mean"]:
            lower, upper = self.conf_int(obs=name == "obs", alpha=alpha).T
            columns[f"{name}_ci_lower"] = lower
            columns[f"{name}_ci_upper"] = upper
        return pd.DataFrame(columns, self._index)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


@dataclass(frozen=True, eq=False, repr=False)
class AveragedPrediction(Prediction):
    """Models' means are averaged as they are, but the limits come through the link."""

    _means: FloatArray
    _errors: FloatArray

    @property
    def predicted_mean(self) -> FloatArray:
        return self._means

    @property
    def se_mean(self) -> FloatArray:
        return self._errors
