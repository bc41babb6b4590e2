"""The names that a formula knows without an import: patsy's, and R's common ones."""

from functools import reduce

import numpy as np
import pandas as pd
import patsy.builtins
from numpy.typing import ArrayLike
from patsy import stateful_transform

from modelsel_sm.bases.harmonics import trig
from modelsel_sm.bases.patsy_internals import DeclaredFactor
from modelsel_sm.bases.polynomials import poly
from modelsel_sm.bases.splines import (
    BSplines,
    CubicSplines,
    CyclicSplines,
    NaturalSplines,
    TensorProduct,
)
from modelsel_sm.bases.transforms import Argument, WholeColumnTransform
from modelsel_sm.data.columns import as_days, is_temporal
from modelsel_sm.formulas.categories import Cut, Relevel, factor
from modelsel_sm.formulas.operands import Operand
from modelsel_sm.formulas.operators import ifelse
from modelsel_sm.saving import State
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
        flags = {"center": center, "rescale": rescale, "scale": scale}
        for name, value in flags.items():
            is_flag = isinstance(value, bool | np.bool_)
            if not (is_flag or (name != "scale" and value in (0, 1))):
                raise ValueError(
                    f"{name}={value!r} must be TRUE or FALSE. "
                    "For a centre or a divisor of your own, write I((x - 2) / 3)."
                )
        self.mean = x.mean(axis=0) if center else 0.0
        spread = x.std(axis=0, ddof=ddof) if rescale and scale else 1.0
        self.spread = np.where(spread > 0, spread, 1.0)

    def state(self) -> State:
        return {"mean": self.mean, "spread": self.spread}

    def restore(self, state: State) -> None:
        self.mean = state["mean"]
        self.spread = state["spread"]

    def transform(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> FloatArray:
        return (np.asarray(x, float) - self.mean) / self.spread


def _as_numeric(x: Operand) -> Operand:
    is_categorical = isinstance(getattr(x, "dtype", None), pd.CategoricalDtype)
    if is_categorical or isinstance(x, DeclaredFactor):
        raise TypeError(
            "as.numeric of a factor could mean its labels or their positions. "
            "Write g.astype(float) for the labels, or compute the positions as a column"
        )
    if is_temporal(x):
        return as_days(x)
    numbers = pd.to_numeric(pd.Series(x, dtype=object)).astype(float)
    if isinstance(x, pd.Series):
        return numbers
    return numbers.to_numpy().reshape(np.shape(x))


def _log(x: Operand, base: float | None = None) -> Operand:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _combine(*values: Operand) -> Operand:
    """R's ``c``: a flat vector, on which arithmetic goes entry by entry."""
    entries = [entry for value in values for entry in np.ravel(value).tolist()]
    is_numeric = all(isinstance(entry, int | float) for entry in entries)
    return np.array(entries, dtype=None if is_numeric else object)


def _from_numpy(*names: str) -> dict[str, object]:
    return {name: getattr(np, name) for name in names}


FORMULA_NAMES: dict[str, object] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **_from_numpy("exp", "expm1", "log2", "log10", "log1p", "sqrt"),
    **_from_numpy("sin", "cos", "tan", "abs", "sign", "floor", "round"),
    **_from_numpy("mean", "median", "quantile", "pi"),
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
