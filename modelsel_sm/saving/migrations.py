"""Bring a saved state of an earlier format up to date, one format at a time.

A step sees only plain values, and never changes once its format is released.
"""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

State = dict[str, Any]

_LINKS_1 = {
    "cauchy": "Cauchy",
    "cloglog": "CLogLog",
    "identity": "Identity",
    "inverse_power": "InversePower",
    "inverse_squared": "InverseSquared",
    "log": "Log",
    "logc": "LogC",
    "logit": "Logit",
    "loglog": "LogLog",
    "probit": "Probit",
    "sqrt": "Sqrt",
}


def _family_1(family: Any) -> State | None:
    """Format 1 had the names of the family and the link, or statsmodels' own object."""
    if family is None:
        return None
    if not isinstance(family, tuple):
        return {"statsmodels": cloudpickle.dumps(family), "is_quasi": False}
    kind, link = family
    return {"kind": kind, "options": {"link": (_LINKS_1.get(link, link), {})}}


def _estimates_1(estimates: State | None) -> State | None:
    return None if estimates is None else {**estimates, "scaletype": None}


def _options_1(packed: bytes, columns: State) -> bytes:
    """Format 1 kept a different kind of value for each structure's path."""
    loss, criteria, structures, found = pickle.loads(packed)
    names = [type(structure).__name__ for structure in structures]
    states = []
    for place, structure in enumerate(structures):
        name = names[place]
        if names.count(name) > 1:
            name = f"{name} {names[: place + 1].count(name)}"
        count = list(columns["structure"]).count(name)
        states.append(_path_1(structure, found[place], count))
    return cloudpickle.dumps((loss, criteria, structures, states))


def _path_1(structure: object, found: Any, candidates: int) -> State | None:
    kinds = {
        kind.__name__
        for kind in type(structure).__mro__
        if kind.__module__.startswith("modelsel_sm.")
    }
    if kinds & {"Polynomial", "Trigonometric"}:
        top = candidates - 1 if candidates else None
        return {"top": top, "count": None, "fits": None}
    if "BestSubset" in kinds:
        # With nbest="all" it kept nothing, since every subset is listed.
        return None if found is True else _subsets_1(*found)
    if "Stepwise" in kinds:
        subsets, stop = found
        return _subsets_1(subsets, [subset == stop for subset in subsets])
    for kind, key in {"KNN": "k", "Ridge": "alpha", "Estimators": "fitted"}.items():
        if kind in kinds:
            return {key: found}
    return None


def _subsets_1(subsets: list[tuple[int, ...]], marks: list[bool]) -> State:
    return {
        "terms": np.array([term for subset in subsets for term in subset], dtype=int),
        "term_counts": np.array([len(subset) for subset in subsets], dtype=int),
        "marks": np.array(marks, dtype=bool),
        "max_free_terms": None,
        "fits": None,
    }


def _from_1(state: State) -> State:
    if state["kind"] == "fit":
        remains = state["remains"]
        if remains and state["family"] is not None:
            summaries = remains["summaries"]
            added = {
                "_loss": summaries["deviance"],
                "_extra_parameters": 0,
                "_quasi_dispersion": 1.0,
            }
            remains = {**remains, "summaries": summaries | added}
        family, estimates = _family_1(state["family"]), _estimates_1(state["estimates"])
        unknown = dict.fromkeys(["dispersion", "is_used", "choice"])
        return {
            **state,
            **unknown,
            "family": family,
            "estimates": estimates,
            "remains": remains,
        }
    if state["kind"] == "average":
        return {**state, "recipe": (None, None, None, 1.0)}
    if state["kind"] == "ridge":
        figures = dict.fromkeys(["nobs", "complexity", "deviance", "scale"], np.nan)
        least_squares = _family_1(("Gaussian", "identity"))
        return {**state, "facts": {"family": least_squares, **figures}, "spread": None}
    if state["kind"] == "selection":
        source = state["source"]
        family = _family_1(source["family"])
        members = [
            {
                "label": label,
                "design": design,
                "given_as": given_as,
                "estimates": _estimates_1(estimates),
                "family": family,
                "options": {},
                "foreign": None,
            }
            for label, design, given_as, estimates in source["members"]
        ]
        options = _options_1(source["options"], state["columns"])
        changed = {"family": family, "members": members, "options": options}
        return {**state, "source": source | changed | {"is_survey": False}}
    return state


STEPS: dict[int, Callable[[State], State]] = {1: _from_1}
"""For each earlier format, the function that gives the next."""
