"""A fitted GLM, with a named event and the criteria of model selection."""

import copy
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.genmod import generalized_linear_model as stock
from statsmodels.iolib import summary2
from statsmodels.stats.outliers_influence import GLMInfluence

from modelsel_sm.models import compat
from modelsel_sm.models import generalized_notes as notes
from modelsel_sm.models.arguments import Exog
from modelsel_sm.models.classes import class_labels, class_probabilities
from modelsel_sm.models.generalized_likelihood import LikelihoodResults
from modelsel_sm.models.results import Wrapper
from modelsel_sm.models.separation import describe_separation
from modelsel_sm.models.summaries import FrameSummary, Summary
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Prediction: TypeAlias = Any
"""One of statsmodels' classes of intervals. Which depends on the options."""

FIRTH = "Firth"
"""The ``method`` of a winner that separates the data."""


def _rising_limits(
    prediction: Prediction, method: str = "endpoint", alpha: float = 0.05
) -> FloatArray:
    """Under a link such as the inverse, statsmodels gives the upper limit first."""
    with np.errstate(all="ignore"):
        limits = prediction.conf_int(method=method, alpha=alpha)
    if method != "endpoint":
        return limits
    upper, lower = limits.T
    # Where the predictor's interval reaches 0, the mean has no upper limit.
    return np.column_stack([lower, np.where(upper > 0, upper, np.inf)])


class GLMResults(LikelihoodResults):
    """A statsmodels GLM result with the criteria of model selection.

    Attributes
    ----------
    vc_bound, aicc : float
        The bound is for the deviance. ``bic`` is statsmodels' ``bic_llf``.
    empirical_risk : float
        The deviance over n. With an estimated ``alpha``, the Poisson deviance.
    complexity, vc_dim : int
        The rank of the design.
    event : object
        For two classes, the label whose probability is modelled. As in R, the second.
    alpha : float
        For the negative binomial, whose variance is μ + αμ². It is 1/theta in R.
    separated : bool
        Whether the likelihood is greatest only at infinite coefficients. A
        selection's winner then has Firth's finite ones, and its ``method`` is "Firth".
    converged : bool
        False also for a maximum-likelihood fit that is separated.

    Examples
    --------
    >>> cars = auto.assign(made=np.where(auto.origin == 1, "home", "imported"))
    >>> fit = ms.glm("made ~ weight", cars, family="binomial").fit()
    >>> fit.event, fit.predict({"weight": [2000, 4000]}, which="class").tolist()
    ('imported', ['imported', 'home'])
    """

    separated = False
    converged = True
    _summaries = (
        "deviance",
        "llf",
        "aic",
        "bic_llf",
        "pearson_chi2",
        "_loss",
        "_extra_parameters",
    )

    def __init__(
        self,
        model: stock.GLM,
        params: FloatArray,
        normalized_cov_params: FloatArray | None,
        scale: float,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
    ) -> None:
        estimates = (model, params, normalized_cov_params, scale)
        if cov_kwds:
            cov_kwds = model.used_rows().align(cov_kwds)
        if cov_type == "nonrobust" or model.reduction.fit.is_kept.all():
            super().__init__(*estimates, cov_type, cov_kwds, use_t)
        else:
            super().__init__(*estimates, use_t=use_t)
            self._take_covariance(cov_type=cov_type, cov_kwds=cov_kwds, use_t=use_t)

    # Prediction.

    @property
    def _classes(self) -> tuple[Hashable, ...]:
        if not self._distribution.is_binomial:
            raise ValueError(
                "Only a binomial model has classes. Use predict(new_data)."
            )
        design = self.model.design
        return design.classes if design is not None and design.classes else (0, 1)

    @property
    def event(self) -> Hashable | None:
        return self._classes[1] if self._distribution.is_binomial else None

    def _inputs(
        self, exog: Exog | None, transform: bool, offset: ArrayLike | None
    ) -> tuple[Exog | None, ArrayLike | None, pd.Index | None]:
        """Return the design matrix, the offset and the index for new data."""
        if exog is None or not (transform and self.model.has_formula):
            return exog, offset, None
        matrix, rows = self._read(exog)
        own = self.model.design.offset(rows)
        if own is not None:
            offset = own if offset is None else own + np.asarray(offset)
        return matrix, offset, rows.index

    def predict(
        self,
        exog: Exog | None = None,
        transform: bool = True,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        which: str = "mean",
    ) -> pd.Series | np.ndarray:
        """Predict the mean, as a Series on the new data's index.

        ``which`` may also be "linear", "var_unscaled", or "class" for labels.
        """
        check_option("which", which, ("mean", "linear", "var_unscaled", "class"))
        if which == "class":
            means = self.predict(exog, transform, exposure, offset)
            labels = class_labels(np.asarray(means), self._classes)
            if isinstance(means, pd.Series):
                return pd.Series(labels, means.index)
            return labels
        exog, offset, index = self._inputs(exog, transform, offset)
        options = {"exposure": exposure, "offset": offset, "which": which}
        means = super().predict(exog, False, **options)
        if which == "mean":
            notes.check_means(np.asarray(means), self._distribution)
        return means if index is None else pd.Series(np.asarray(means), index)

    def predict_proba(self, exog: Exog) -> pd.DataFrame:
        """Return the probability of each class."""
        means = self.predict(exog)
        index = means.index if isinstance(means, pd.Series) else None
        return class_probabilities(np.asarray(means), self._classes, index)

    def get_prediction(
        self,
        exog: Exog | None = None,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        transform: bool = True,
        **options: object,
    ) -> Prediction:
        """Predict with intervals, keeping one row for each row of new data."""
        is_averaged = options.get("average") or options.get("agg_weights") is not None
        if is_averaged and options.get("which") is None:
            raise ValueError(
                "average and agg_weights have no effect without which. "
                'Add which="mean".'
            )
        if exog is None:
            # statsmodels would leave out the training rows' own offset and exposure.
            own = compat.constructor_options(self.model)
            offset = own["offset"] if offset is None else offset
            exposure = own["exposure"] if exposure is None else exposure
        exog, offset, index = self._inputs(exog, transform, offset)
        options.setdefault("row_labels", index)
        plain = compat.without_formula(self)
        prediction = stock.GLMResults.get_prediction(
            plain, exog, exposure, offset, False, **options
        )
        family = self._distribution
        is_falling = (family.link.power or 0) < 0 and family.means[0] == 0
        if is_falling and options.get("which") is None:
            prediction.conf_int = partial(_rising_limits, copy.copy(prediction))
        return prediction

    # Diagnostics, for which statsmodels needs columns of full rank.

    def get_influence(self, observed: bool = True) -> GLMInfluence:
        """Influence measures, which leave out aliased columns, as R's do."""
        if self.aliased:
            return self._estimable.get_influence(observed)
        return super().get_influence(observed)

    def score_test(
        self, exog_extra: ArrayLike | None = None, *args: object, **options: object
    ) -> Any:
        """statsmodels' score test, of more columns or of this fit's constraints."""
        if self.aliased and exog_extra is not None:
            return self._estimable.score_test(exog_extra, *args, **options)
        return super().score_test(exog_extra, *args, **options)

    def plot_added_variable(
        self, focus_exog: int | str, *args: object, **options: object
    ) -> "Figure":
        """statsmodels' added-variable plot, given the columns that are not aliased."""
        if not self.aliased:
            return super().plot_added_variable(focus_exog, *args, **options)
        names = self.model.exog_names
        name = focus_exog if isinstance(focus_exog, str) else names[focus_exog]
        if name in self.aliased:
            raise ValueError(
                f"focus_exog={focus_exog!r} is aliased, so it adds nothing. "
                "Plot another."
            )
        return self._estimable.plot_added_variable(name, *args, **options)

    def get_margeff(self, *args: object, **options: object) -> Any:
        """statsmodels' marginal effects. That of an aliased column has no error."""
        effects = super().get_margeff(*args, **options)
        errors = getattr(effects, "margeff_se", None)
        if self.aliased and errors is not None:
            errors[errors == 0] = np.nan
        return effects

    # Words.

    def cautions(self) -> list[str]:
        """Say why the coefficients may not mean what they seem to."""
        if self.separated:
            where = ""
            if self.model.exog is not None:
                where = describe_separation(self.model.design, self._distribution)
            return [notes.separated(where, is_firth=self.method == FIRTH)]
        if self.converged:
            return []
        if self.deviance == np.inf:
            return [notes.no_valid_means(self._distribution)]
        return [notes.NOT_CONVERGED]

    def _notes(self) -> list[str]:
        lines = [] if self.event is None else [f"The event is {self.event!r}."]
        if self._distribution.is_quasi:
            lines.append(notes.quasi(self._quasi_dispersion))
        has_data = self.model.exog is not None
        if has_data and self._solver.touches_wall(self.model.eta(self.params)):
            lines.append(notes.AT_A_WALL)
        return lines + self.cautions() + super()._notes()

    def summary(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """statsmodels' summary, with the criteria and the event."""
        shown = {name: getattr(self, name) for name in ("vc_bound", "aic", "bic")}
        shown |= self._distribution.free_shape
        with np.errstate(all="ignore"):
            summary = super().summary(yname, xname, title, alpha)
        return self._summary(summary, shown, alpha)

    def summary2(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> FrameSummary:
        """statsmodels' summary as data frames."""
        # statsmodels' own method changes the warning filters, which threads share.
        summary = summary2.Summary()
        summary.add_base(self, alpha, float_format, title, xname, yname)
        if compat.has_constraints(self):
            summary.add_text("The coefficients are subject to linear constraints.")
        return self._frame_summary(summary)


class GLMWrapper(Wrapper, stock.GLMResultsWrapper):
    pass
