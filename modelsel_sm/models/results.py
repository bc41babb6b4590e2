"""What least-squares and GLM fits share: criteria, reading new data, and saving."""

import threading
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData
from statsmodels.base.model import Model, Results
from statsmodels.iolib import summary as stock_summary
from statsmodels.iolib import summary2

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
from modelsel_sm.models.arguments import Data, GivenAs
from modelsel_sm.models.choice import CALL, IGNORED, Choice
from modelsel_sm.models.summaries import FrameSummary, Summary
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import listing, warn

_CONSTRUCTION = threading.Lock()
"""Held while statsmodels reads a frame.

pandas then saves and restores the process's warning filters. Two threads doing so at
once would leave one's temporary filter in place.
"""


class DesignedModel:
    """A statsmodels model that may have come from a ``Design``.

    The constructor stays that of statsmodels, whose diagnostics make more models of
    the same class.
    """

    design: Design | None = None
    has_formula = False
    distribution: Family | None = None
    sigma: float | None = None
    dispersion: float | None = None
    """For a quasi family, the one that a selection scored all its candidates with."""
    is_used: BoolArray | None = None
    """A mark for each row of the user's data, where the model was made from those."""
    choice: Choice | None = None
    """How a selection came to it, if one did."""
    data: ModelData
    endog: FloatArray
    formula: str

    @classmethod
    def from_design(cls, design: Design, given_as: GivenAs, **options: object) -> Self:
        """Make the model of a design, as if from what the user gave."""
        endog, extras = cls._response(design)
        exog = design.matrix()
        index = design.rows.index
        if not design.nobs:
            # The fit was saved without its data, and statsmodels needs at least a row.
            exog = np.ones((1, exog.shape[1]))
            endog = np.ones(1)
            extras = {}
            index = None
        if not design.formula.intercept:
            options["hasconst"] = spans_constant(exog)
        if given_as != "arrays":
            exog = pd.DataFrame(exog, index, design.layout.names, copy=False)
            if endog.ndim == 1:
                endog = pd.Series(endog, index, name=design.formula.response.name)
            else:
                endog = pd.DataFrame(endog, index, ["successes", "failures"])
        with _CONSTRUCTION:
            model = cls(endog, exog, **extras, **options)  # type: ignore[call-arg]
        model.design = design
        model.is_used = design.is_used
        model.has_formula = given_as == "formula"
        if model.has_formula:
            text = formula_text(design.formula)
            compat.set_formula(model, text, _frame(design), design.layout.design_info)
        return model

    @staticmethod
    def _response(design: Design) -> tuple[FloatArray, dict[str, FloatArray | None]]:
        """Return ``endog``, and the constructor's other arguments that go by row."""
        raise NotImplementedError

    def used_rows(self) -> UsedRows:
        is_used = self.is_used
        design = self.design
        if is_used is None and design is not None and design.dropped is not None:
            is_used = marks_from_labels(pd.Index(design.rows.index), design.dropped)
        return UsedRows(len(self.endog), compat.row_labels(self), is_used)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "choice": self.choice and Choice()}
        if self.design is not None:
            state["design"] = self.design.state()
            state["data"] = compat.without_spec(self.data)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "design" in state:
            self.design = Design.from_state(state["design"])
            if self.has_formula:
                compat.set_spec(self, self.design.layout.design_info)


def _frame(design: Design) -> pd.DataFrame:
    """Return the columns of the user's data that the formula reads."""
    columns = {
        name: values
        for name, values in design.rows.columns.items()
        if name in design.kinds and values.ndim == 1
    }
    return pd.DataFrame(columns, design.rows.index, copy=False)


def how_given(model: Model) -> GivenAs:
    if isinstance(model, DesignedModel) and model.has_formula:
        return "formula"
    return "frames" if compat.has_labels(model) else "arrays"


class ExtendedResults(AliasedInference):
    """The criteria of a fit, under the names that they have in a selection's table."""

    nobs: int
    _summaries: tuple[str, ...]
    """The statistics that stay when the data are removed."""

    @property
    def _loss(self) -> float:
        """The total training loss."""
        raise NotImplementedError

    @property
    def _has_scale(self) -> bool:
        """Whether the distribution has a scale, which AICc counts."""
        raise NotImplementedError

    @property
    def _extra_parameters(self) -> int:
        """What AIC charges for beside the coefficients."""
        return 0

    @property
    def complexity(self) -> int:
        """The rank of the design, less any constraints on the coefficients."""
        if compat.is_regularized(self):
            return int(np.count_nonzero(self.params))
        return int(self.model.reduction.rank) - compat.constraint_count(self)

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
        """AIC corrected for small samples. As in R's MuMIn, it counts a scale."""
        count = self.complexity + self._extra_parameters
        return float(risk.aicc(self.llf, count, self.nobs, self._has_scale))

    def remove_data(self) -> None:
        """Remove all that has a value for each row. Prediction and criteria remain."""
        for name in self._summaries:
            getattr(self, name)  # reading it caches it
        model = self.model
        model.design = (model.design or design_of_arrays(model)).without_rows()
        model.is_used = None
        model.choice = model.choice and Choice()
        vars(self).pop("_estimable", None)
        compat.remove_data(self)

    def _read(self, data: Data) -> tuple[FloatArray, Rows]:
        """Build the design matrix of new data, with NaN where an input is missing."""
        rows = read_new(self.model.design, data)
        matrix = self.model.design.matrix(rows)
        if (is_open := self.model.reduction.undetermined(matrix)).any():
            warn(
                "The training data do not determine the prediction for "
                f"{rows.name(is_open)}, since {listing(self.aliased)} could not be "
                "estimated."
            )
        return matrix, rows

    def _notes(self) -> list[str]:
        """Return the lines to print under a summary."""
        if not self.aliased:
            return []
        return [f"Aliased, and so set to 0: {', '.join(self.aliased)}."]

    def _summary(
        self, stock: stock_summary.Summary, criteria: Mapping[str, float], alpha: float
    ) -> Summary:
        """Extend statsmodels' summary, and allow for any search that led here."""
        choice = self.model.choice
        corrected = choice and choice.table(self, alpha)
        notes = self._notes() + ([] if choice is None else choice.notes(self))
        return Summary(stock, ~self._is_kept, criteria, notes, corrected)

    def _frame_summary(self, stock: summary2.Summary) -> FrameSummary:
        notes = self._notes() + ([] if self.model.choice is None else [IGNORED, CALL])
        return FrameSummary(stock, ~self._is_kept, notes)

    def __reduce__(self) -> tuple[object, ...]:
        return _reduced(self, is_wrapped=False)


class Wrapper(SeenByAnova):
    """Makes statsmodels' wrapper of a result pickle as that result does.

    A wrapper passes on every attribute, adding pandas labels. So, as in statsmodels'
    manual, a function that returns one is said to return the results inside it.
    """

    def __reduce__(self) -> tuple[object, ...]:
        return _reduced(compat.unwrapped(self), is_wrapped=True)


def with_covariance(results: Results, **inference: object) -> Results:
    """Return the same fit under the ``cov_type``, ``cov_kwds`` and ``use_t`` given."""
    estimates = compat.estimates_of(results)
    for name in compat.inference(compat.unwrapped(results)):
        del estimates["settings"][name]
    return results.model.adopt(estimates, **inference)


def _reduced(results: Results, is_wrapped: bool) -> tuple[object, ...]:
    model = results.model
    remains = None
    if model.exog is None:  # the data were removed
        counts = ("nobs", "df_model", "df_resid")
        remains = {
            "attributes": {name: getattr(results, name) for name in counts},
            "summaries": {name: getattr(results, name) for name in results._summaries},
            "reduction": (model.reduction.r, model.reduction.total_weight),
        }
    return saving.reduced(
        "fit",
        design=(model.design or design_of_arrays(model)).state(),
        source=how_given(model),
        family=pack_family(model.distribution),
        dispersion=model.dispersion,
        sigma=model.sigma,
        is_used=model.is_used,
        choice=model.choice and model.choice.state(results),
        estimates=compat.estimates(results),
        remains=remains,
        is_wrapped=is_wrapped,
    )
