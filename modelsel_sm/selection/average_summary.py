"""An average's table of coefficients as it is printed, and the words around it."""

import math

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import Likelihood
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.models.penalised import ModelSummary
from modelsel_sm.selection.unconditional import Averaged
from modelsel_sm.selection.weighting import Mixture
from modelsel_sm.support.checks import listing

_LEAST_SEPARATED = 1e-3
_MOST_DECIMALS = 7


class AverageSummary(ModelSummary):
    """Each row is printed to the third digit of its standard error, in any units."""

    def _texts(self) -> pd.DataFrame:
        table = self.table
        sizes = table.se if "se" in table else table.estimate.abs() / 10
        texts = table.astype(object)
        for name, column in table.items():
            texts[name] = list(map(_as_text, column, sizes))
        texts["weight"] = [f"{weight:.3f}" for weight in table.weight]
        return texts


def _as_text(value: float, size: float) -> str:
    """Round a value to the third digit of a size.

    >>> _as_text(12.3456, 0.789), _as_text(2e-9, 1e-9)
    ('12.346', '2e-09')
    """
    if math.isnan(value):
        return ""
    if 0 < size < math.inf and abs(value) < 1e12:
        decimals = max(2 - math.floor(math.log10(size)), 0)
        if decimals <= _MOST_DECIMALS:
            return f"{value:.{decimals}f}"
    return f"{value:.4g}"


def heading(path: Candidates, mixture: Mixture, criterion: str | None) -> list[str]:
    count = np.count_nonzero(mixture.listed)
    models = "1 model" if count == 1 else f"{count:,} models"
    if mixture.params is not None:
        models = "a sample of the subsets" if mixture.is_sampled else "every subset"
    by = f" by {criterion}" if criterion else ""
    sample = path.sample
    response = sample.design.formula.response.label
    lines = [f"Average of {models}{by}, for {response} on {path.nobs:,} rows."]
    if sample.is_least_squares:
        return lines
    line = "; ".join(dict.fromkeys(path.describe().families())) + "."
    if sample.fitted_family.is_quasi and isinstance(path, Likelihood):
        line += f" Every model has the dispersion {path.quasi_dispersion:.4g}."
    if sample.design.classes is not None:
        line += f" The event is {sample.design.classes[1]!r}."
    return [*lines, line]


def notes(averaged: Averaged, mixture: Mixture, alpha: float) -> list[str]:
    lines = [
        "A model without a term counts as 0 in its estimate, and not at all in its",
        "conditional estimate. weight is the total of the models that have the term.",
    ]
    if averaged.errors is None:
        lines.append("Some of the models have no covariance, so there are no errors.")
    else:
        level = f"{100 * (1 - alpha):g}%"
        lines.append(f"Errors are unconditional. The {level} limits use adjusted_se.")
    if mixture.is_sampled:
        lines.append("Another sample of the subsets would give slightly other values.")
    return lines + cautions(averaged)


def cautions(averaged: Averaged) -> list[str]:
    """Say why the coefficients may not mean what they seem to."""
    lines = []
    if averaged.is_aliased.any():
        names = listing(np.array(averaged.names)[averaged.is_aliased], 10)
        lines.append(
            f"Some models have aliased columns, so the data do not determine the "
            f"average of {names}. Leave a redundant term out, or merge empty cells."
        )
    if averaged.separated >= _LEAST_SEPARATED:
        lines.append(
            f"Models with {averaged.separated:.1%} of the weight separate the data, "
            "so their coefficients are infinite. Firth's finite ones are averaged."
        )
    return lines
