"""Draw tables.

seaborn and matplotlib are imported on first use, and no global style is changed.
"""

from modelsel_sm.plots.selections import Curve, selection
from modelsel_sm.plots.studies import (
    bias_variance,
    learning_curve,
    measurement,
    quantiles,
    study,
)
from modelsel_sm.plots.validation import calibration, frequencies

__all__ = [
    "Curve",
    "bias_variance",
    "calibration",
    "frequencies",
    "learning_curve",
    "measurement",
    "quantiles",
    "selection",
    "study",
]
