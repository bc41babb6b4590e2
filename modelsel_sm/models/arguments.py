"""Names for the types of what users pass to a model."""

from collections.abc import Mapping
from typing import Literal, Protocol, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.genmod import families as stock_families
from statsmodels.regression.linear_model import RegressionResults

from modelsel_sm.families import Family


class Table(Protocol):
    """A frame from another library, such as polars or Arrow."""

    @property
    def columns(self) -> object: ...


Data: TypeAlias = pd.DataFrame | pd.Series | Table | Mapping[str, ArrayLike]
"""Named columns. A Series, or a dict of scalars, is one row."""

Exog: TypeAlias = Data | ArrayLike
"""New data for a fit of a formula, and a design matrix for any other."""

Weights: TypeAlias = str | pd.Series | ArrayLike
"""A column's name, a Series to align by its index, or an array."""

Sigma: TypeAlias = float | RegressionResults
"""The noise standard deviation, or a fit to take it from."""

FamilyLike: TypeAlias = (
    str | Family | stock_families.Family | type[stock_families.Family]
)

GivenAs: TypeAlias = Literal["formula", "frames", "arrays"]
"""How the user gave a model. Its results take and return things in the same form."""
