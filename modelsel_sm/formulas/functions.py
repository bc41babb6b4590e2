"""The names that a formula knows without an import: patsy's, and R's common ones."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from numpy.typing import ArrayLike
from patsy import stateful_transform

from modelsel_sm.bases.harmonics import trig
from modelsel_sm.bases.polynomials import poly
from modelsel_sm.bases.splines import (
    BSplines,
    CubicSplines,
    CyclicSplines,
    NaturalSplines,
    TensorProduct,
)
from modelsel_sm.bases.transforms import WholeColumnTransform
from modelsel_sm.data.columns import as_days, is_temporal
from modelsel_sm.formulas.categories import Cut, Relevel, factor, is_declared_factor
from modelsel_sm.formulas.operators import ifelse
from modelsel_sm.support.arrays import FloatArray


class Standardize(WholeColumnTransform):
    """patsy's ``standardize``, without its loop over the rows."""

    def memorize(
        self,
        x: FloatArray,
        center: bool = True,
        rescale: bool = True,
        ddof: int = 0,
        scale: bool = True,
    ) -> None:
        # In R a number here is the centre or the divisor, and patsy takes it as True.
        for name, value in {
            "center": center,
            "rescale": rescale,
            "scale": scale,
        }.items():
            is_flag = isinstance(value, bool | np.bool_) or (
                name != "scale" and value in (0, 1)
            )
            if not is_flag:
                raise ValueError(
                    f"{name}={value!r} must be TRUE or FALSE. "
                    "For a centre or a divisor of your own, write I((x - 2) / 3)."
                )
        self.mean = x.mean(axis=0) if center else 0.0
        spread = x.std(axis=0, ddof=ddof) if rescale and scale else 1.0
        self.spread = np.where(spread > 0, spread, 1.0)

    def transform(self, x: ArrayLike, *args: Any, **options: Any) -> FloatArray:
        return (np.asarray(x, float) - self.mean) / self.spread


def _as_numeric(x: Any) -> Any:
    if is_declared_factor(x) or isinstance(
        getattr(x, "dtype", None), pd.CategoricalDtype
    ):
        raise TypeError(
            "as.numeric of a factor could mean its labels or their positions. "
            "Write g.astype(float) for the labels, or compute the positions as a column"
        )
    if is_temporal(x):
        return as_days(x)
    numbers = pd.to_numeric(pd.Series(x, dtype=object)).astype(float)
    return (
        numbers if isinstance(x, pd.Series) else numbers.to_numpy().reshape(np.shape(x))
    )


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _combine(*values: Any) -> Any:
    """R's ``c``: a flat vector, on which arithmetic goes entry by entry."""
    entries = [entry for value in values for entry in np.ravel(value).tolist()]
    is_numeric = all(isinstance(entry, int | float) for entry in entries)
    return np.array(entries, dtype=None if is_numeric else object)


FORMULA_NAMES: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{
        name: getattr(np, name)
        for name in ("exp", "expm1", "log2", "log10", "log1p", "sqrt")
    },
    **{
        name: getattr(np, name)
        for name in ("sin", "cos", "tan", "abs", "sign", "floor", "round")
    },
    **{name: getattr(np, name) for name in ("mean", "median", "quantile", "pi")},
    "np": np,
    "poly": poly,
    "trig": trig,
    "bs": stateful_transform(BSplines),
    "ns": stateful_transform(NaturalSplines),
    "cr": stateful_transform(CubicSplines),
    "cc": stateful_transform(CyclicSplines),
    "te": stateful_transform(TensorProduct),
    "cut": stateful_transform(Cut),
    "scale": stateful_transform(Standardize),
    "standardize": stateful_transform(Standardize),
    "offset": patsy.builtins.I,
    "log": _log,
    "factor": factor,
    "relevel": stateful_transform(Relevel),
    "as_numeric": _as_numeric,
    "is_na": pd.isna,
    "ifelse": ifelse,
    "ceiling": np.ceil,
    "sd": lambda x: np.std(x, ddof=1),
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "c": _combine,
    "cbind": lambda *values: np.column_stack(values),
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "Inf": np.inf,
}


def _identities(*names: str) -> frozenset[int]:
    """Functions are told apart by identity, since the user's may not be hashable."""
    return frozenset(id(FORMULA_NAMES[name]) for name in names)


DATES_AS_DAYS = _identities("log", "round", "cbind")
NUMERIC_FUNCTIONS = DATES_AS_DAYS | _identities(
    "pmin", "pmax", "mean", "median", "quantile", "sd"
)
_FORMULA_FUNCTIONS = _identities(*FORMULA_NAMES)


def is_formula_function(function: object) -> bool:
    return id(function) in _FORMULA_FUNCTIONS


def transform_class_of(function: object) -> type | None:
    return getattr(function, "__patsy_stateful_transform__", None)
