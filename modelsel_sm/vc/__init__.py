"""Computable VC theory: shattering, the growth bound, and measured VC dimensions."""

from modelsel_sm.vc.measurement import Measurement, measure
from modelsel_sm.vc.shattering import (
    growth_bound,
    labellings,
    shattering_coefficient,
    shatters,
)

__all__ = [
    "Measurement",
    "growth_bound",
    "labellings",
    "measure",
    "shattering_coefficient",
    "shatters",
]
