"""The names that a formula knows without an import: patsy's, and the common ones from R."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from patsy import stateful_transform

from modelsel_sm.arrays import FloatArray
from modelsel_sm.design.columns import as_days, is_temporal
from modelsel_sm.design.harmonics import trig
from modelsel_sm.design.polynomials import poly
from modelsel_sm.design.splines import BSplines, NaturalSplines


class Cut:
    """R's ``cut``. Given a number of intervals, the outer two also take new values beyond them."""

    def memorize_chunk(
        self, x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True
    ) -> None:
        self.has_fixed_span = np.ndim(breaks) > 0
        if self.has_fixed_span:
            edges = np.sort(np.asarray(breaks, float))
        else:
            low, high = np.min(x), np.max(x)
            edges = np.linspace(low, high, int(breaks) + 1)
            edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        digits = next((d for d in range(3, 17) if len({f"{e:.{d}g}" for e in edges}) == len(edges)), 0)
        if not digits or len(edges) < 2:
            raise ValueError("cut() needs breaks that differ.")
        template = "({:.{d}g},{:.{d}g}]" if right else "[{:.{d}g},{:.{d}g})"
        names = [template.format(*pair, d=digits) for pair in pairwise(edges)]
        self.labels = names if labels is None else list(labels)
        if not self.has_fixed_span:
            edges[[0, -1]] = -np.inf, np.inf
        elif include_lowest:
            end = 0 if right else -1
            edges[end] = np.nextafter(edges[end], -np.inf if right else np.inf)
        self.edges, self.right = edges, right

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *args: Any, **options: Any) -> pd.Categorical:
        return pd.cut(np.asarray(x, float), self.edges, right=self.right, labels=self.labels)


class Standardize:
    """patsy's ``standardize``, without its loop over the rows."""

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0, scale: bool = True
    ) -> None:
        x = np.asarray(x, float)
        self.mean = x.mean(axis=0) if center else 0.0
        spread = x.std(axis=0, ddof=ddof) if rescale and scale else 1.0
        self.spread = np.where(spread > 0, spread, 1.0)

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *args: Any, **options: Any) -> FloatArray:
        return (np.asarray(x, float) - self.mean) / self.spread


def as_numeric(x: Any) -> Any:
    return as_days(x) if is_temporal(x) else pd.to_numeric(pd.Series(x, dtype=object)).astype(float)


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _factor(x: Any, levels: Any = None) -> Any:
    return patsy.builtins.C(x, levels=levels)


def _relevel(x: Any, ref: Any) -> Any:
    return patsy.builtins.C(x, patsy.builtins.Treatment(ref))


FORMULA_NAMES: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("exp", "expm1", "log2", "log10", "log1p", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "abs", "sign", "floor", "round")},
    **{name: getattr(np, name) for name in ("mean", "median", "quantile", "pi")},
    "np": np,
    "poly": poly,
    "trig": trig,
    "bs": stateful_transform(BSplines),
    "ns": stateful_transform(NaturalSplines),
    "cut": stateful_transform(Cut),
    "scale": stateful_transform(Standardize),
    "standardize": stateful_transform(Standardize),
    "offset": patsy.builtins.I,
    "log": _log,
    "factor": _factor,
    "relevel": _relevel,
    "as_numeric": as_numeric,
    "is_na": pd.isna,
    "ifelse": np.where,
    "ceiling": np.ceil,
    "sd": lambda x: np.std(x, ddof=1),
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "c": lambda *values: list(values),
    "cbind": lambda *values: np.column_stack(values),
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
    "Inf": np.inf,
}
