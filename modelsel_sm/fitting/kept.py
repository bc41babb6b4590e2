"""What is remembered of GLM fits, in memory and in a saved selection."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.families import Family
from modelsel_sm.kernels.newton import Moments
from modelsel_sm.models.solver import Fit
from modelsel_sm.support.arrays import FloatArray, IntArray


class Kept(NamedTuple):
    """A fit, less everything with a value for each row."""

    columns: IntArray
    """The columns that are not aliased."""
    fit: Fit


def pack_fits(
    fits: Mapping[bytes, Kept], firth: Mapping[bytes, FloatArray]
) -> saving.State:
    """Return plain values. Both mappings go by the bytes of a set of columns."""
    packed = [
        {
            "columns": np.frombuffer(key, dtype=int).tolist(),
            "kept": kept.tolist(),
            "params": fit.params.tolist(),
            "firth": firth[key].tolist() if key in firth else None,
            "shape": dict(fit.family.free_shape),
            "deviance": float(fit.deviance),
            "misfit": float(fit.misfit),
            "is_converged": bool(fit.is_converged),
            "is_separated": bool(fit.is_separated),
            "steps": int(fit.steps),
        }
        for key, (kept, fit) in fits.items()
    ]
    return {"fits": packed}


def unpack_fits(
    state: saving.State, family: Family
) -> tuple[dict[bytes, Kept], dict[bytes, FloatArray]]:
    fits = {}
    firth = {}
    nothing = np.empty(0)
    for saved in state["fits"]:
        key = np.array(saved["columns"], dtype=int).tobytes()
        shape: dict[str, Any] = saved["shape"]
        fit = Fit(
            family=replace(family, **shape),
            params=np.array(saved["params"], dtype=float),
            eta=nothing,
            moments=Moments(saved["deviance"], nothing, nothing),
            deviance=saved["deviance"],
            misfit=saved["misfit"],
            is_converged=saved["is_converged"],
            is_separated=saved["is_separated"],
            steps=saved["steps"],
        )
        fits[key] = Kept(np.array(saved["kept"], dtype=int), fit)
        if saved["firth"] is not None:
            firth[key] = np.array(saved["firth"], dtype=float)
    return fits, firth
