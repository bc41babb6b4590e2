"""Bring a saved state of an earlier format up to date, one format at a time.

A step sees only plain values, and never changes once its format is released.
"""

from collections.abc import Callable
from typing import Any

import cloudpickle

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
        unknown = {"dispersion": None, "is_used": None}
        return {
            **state,
            **unknown,
            "family": family,
            "estimates": estimates,
            "remains": remains,
        }
    if state["kind"] == "selection":
        source = state["source"]
        family = _family_1(source["family"])
        members = [
            {
                "label": label,
                "design": design,
                "source": given_as,
                "estimates": _estimates_1(estimates),
                "family": family,
                "options": {},
                "foreign": None,
            }
            for label, design, given_as, estimates in source["members"]
        ]
        return {**state, "source": {**source, "family": family, "members": members}}
    return state


STEPS: dict[int, Callable[[State], State]] = {1: _from_1}
"""For each earlier format, the function that gives the next."""
