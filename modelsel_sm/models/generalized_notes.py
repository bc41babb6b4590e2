"""The warnings of a fitted GLM, and the notes under its summary."""

import numpy as np

from modelsel_sm.families import Family
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import warn

NOT_CONVERGED = (
    "The fit did not converge, so its coefficients and their errors mean little."
)
AT_A_WALL = "Some means are at the end of their range, so the errors are unreliable."


def separated(where: str, is_firth: bool) -> str:
    if is_firth:
        return (
            f"The data are separated{where}. The scores of a selection are those of "
            "the limit, whose coefficients are infinite. These are Firth's finite ones."
        )
    return (
        f"The fit separates the data{where}, so some coefficients are infinite and "
        "their values here mean little. Merge rare levels, or take Firth's finite "
        "coefficients from ms.compare([fit]).best()."
    )


def no_valid_means(family: Family) -> str:
    return f"No coefficients give valid means under the {family.describe()}."


def check_means(means: FloatArray, family: Family) -> None:
    """Warn of predictions that the family cannot have as its means."""
    low, high = family.means
    if count := int(np.sum((means < low - 1e-9) | (means > high + 1e-9))):
        warn(
            f"{count} of the predictions are not valid means for the "
            f"{family.describe()}, because their inputs lie beyond the "
            "training rows. A link such as the log or the logit has no such limit."
        )


def quasi(dispersion: float) -> str:
    return (
        "The family is quasi: Scale is this fit's Pearson dispersion, and aic and bic "
        f"divide the log-likelihood by {dispersion:.4g}."
    )
