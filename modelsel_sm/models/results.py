"""What least-squares and GLM fits share: criteria, prediction through the design, and saving."""

import threading
from typing import Any, Self

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.design.foreign import design_of_arrays, formula_text, read_new
from modelsel_sm.families import Family, pack_family
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.reduction import spans_constant
from modelsel_sm.models import compat
from modelsel_sm.models.aliasing import AliasedInference, SeenByAnova
from modelsel_sm.models.alignment import UsedRows, marks_from_labels
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import listing, warn

_CONSTRUCTION = threading.Lock()
"""Held while statsmodels reads a frame.

pandas then saves and restores the process's warning filters. Two threads doing so at
once would leave one's temporary filter in place.
"""


class DesignedModel:
    """A statsmodels model that may have come from a ``Design``.

    The constructor stays that of statsmodels, whose diagnostics make more models of the same class.
    """

    design: Design | None = None
    has_formula = False
    distribution: Family | None = None
    sigma: float | None = None
    dispersion: float | None = None
    """For a quasi family, the one that a selection scored all its candidates with."""
    is_used: BoolArray | None = None
    """A mark for each row of the user's data, where the model was made from those."""
    data: Any
    endog: Any
    formula: str

    @classmethod
    def from_design(cls, design: Design, source: str, **options: Any) -> Self:
        """``source`` is what the user gave: "formula", "frames" or "arrays"."""
        endog, extras = cls._response(design)
        exog, index = design.matrix(), design.rows.index
        if not design.nobs:  # a fit saved without its data
            exog, endog, extras, index = (
                np.ones((1, exog.shape[1])),
                np.ones(1),
                {},
                None,
            )
        if not design.formula.intercept:
            options["hasconst"] = spans_constant(exog)
        if source != "arrays":
            exog = pd.DataFrame(exog, index, design.layout.names, copy=False)
            name = design.formula.response.name
            endog = (
                pd.Series(endog, index, name=name)
                if endog.ndim == 1
                else pd.DataFrame(endog, index, ["successes", "failures"])
            )
        with _CONSTRUCTION:
            model = cls(endog, exog, **extras, **options)  # type: ignore[call-arg]
        model.design, model.has_formula = design, source == "formula"
        if model.has_formula:
            columns = {
                n: v
                for n, v in design.rows.columns.items()
                if n in design.kinds and v.ndim == 1
            }
            model.data.frame = pd.DataFrame(columns, design.rows.index)
            model.formula = model.data.formula = formula_text(design.formula)
            compat.set_spec(model, design.layout.design_info)
        return model

    @staticmethod
    def _response(design: Design) -> tuple[Any, dict[str, Any]]:
        """Return ``endog``, and the constructor's other arguments that have a value for each row."""
        raise NotImplementedError

    def used_rows(self) -> UsedRows:
        is_used = self.is_used
        design = self.design
        if is_used is None and design is not None and design.dropped is not None:
            is_used = marks_from_labels(pd.Index(design.rows.index), design.dropped)
        return UsedRows(len(self.endog), self.data.row_labels, is_used)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if self.design is not None:
            state["design"], state["data"] = (
                self.design.state(),
                compat.without_spec(self.data),
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "design" in state:
            self.design = Design.from_state(state["design"])
            if self.has_formula:
                compat.set_spec(self, self.design.layout.design_info)


def source_of(model: Any) -> str:
    if getattr(model, "has_formula", False):
        return "formula"
    return "frames" if compat.has_labels(model) else "arrays"


class ExtendedResults(AliasedInference):
    """The criteria of a fit, under the names that they have in a selection's table."""

    model: Any
    params: Any
    nobs: Any
    llf: Any
    _loss: Any
    """The total training loss."""
    _extra_parameters: Any = 0
    _has_scale: Any
    _summaries: tuple[str, ...]
    """The statistics that stay when the data are removed."""

    @property
    def complexity(self) -> int:
        """The rank of the design, less any constraints on the coefficients."""
        if getattr(self, "regularized", False):
            return int(np.count_nonzero(self.params))
        return int(self.model.reduction.rank) - getattr(self, "k_constr", 0)

    @property
    def vc_dim(self) -> int:
        """The VC dimension, which for a linear model is its rank."""
        return self.complexity

    @property
    def empirical_risk(self) -> float:
        """The mean training loss: the weighted RSS, or the deviance, over n."""
        return float(self._loss / self.nobs)

    @property
    def vc_bound(self) -> float:
        """Vapnik's bound on the prediction risk. It is infinite where it is vacuous."""
        return float(risk.vc_bound(self.empirical_risk, self.vc_dim, self.nobs))

    @property
    def aicc(self) -> float:
        """AIC corrected for small samples, counting an estimated scale as R's MuMIn does."""
        return float(
            risk.aicc(
                self.llf,
                self.complexity + self._extra_parameters,
                self.nobs,
                self._has_scale,
            )
        )

    def remove_data(self) -> None:
        """Remove everything with a value for each row. Prediction and the criteria still work."""
        for name in self._summaries:
            getattr(self, name)
        model = self.model
        model.design = (model.design or design_of_arrays(model)).without_rows()
        model.is_used = None
        vars(self).pop("_estimable", None)
        compat.remove_data(self)

    def _read(self, data: Any) -> tuple[FloatArray, Rows]:
        """Build the design matrix of new data, with NaN where an input is missing."""
        rows = read_new(self.model.design, data)
        matrix = self.model.design.matrix(rows)
        if (is_open := self.model.reduction.undetermined(matrix)).any():
            warn(
                f"The training data do not determine the prediction for {rows.name(is_open)}, "
                f"since {listing(self.aliased)} could not be estimated."
            )
        return matrix, rows

    def _notes(self) -> list[str]:
        """Return the lines to print under a summary."""
        return (
            [f"Aliased, and so set to 0: {', '.join(self.aliased)}."]
            if self.aliased
            else []
        )

    def __reduce__(self) -> Any:
        return _reduced(self, is_wrapped=False)


class Wrapper(SeenByAnova):
    """Makes statsmodels' wrapper of a result pickle as that result does."""

    def __reduce__(self) -> Any:
        return _reduced(compat.unwrapped(self), is_wrapped=True)


def _reduced(results: Any, is_wrapped: bool) -> Any:
    model, remains = results.model, None
    if model.exog is None:
        remains = {
            "attributes": {
                name: getattr(results, name)
                for name in ("nobs", "df_model", "df_resid")
            },
            "summaries": {name: getattr(results, name) for name in results._summaries},
            "reduction": (model.reduction.r, model.reduction.total_weight),
        }
    return saving.reduced(
        "fit",
        design=(model.design or design_of_arrays(model)).state(),
        source=source_of(model),
        family=pack_family(model.distribution),
        dispersion=model.dispersion,
        sigma=model.sigma,
        is_used=model.is_used,
        estimates=compat.estimates(results),
        remains=remains,
        is_wrapped=is_wrapped,
    )
