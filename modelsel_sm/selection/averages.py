"""Models that predict through a selection: averages, and users' own candidates."""

from functools import partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import pandas as pd

from modelsel_sm import saving
from modelsel_sm.core.abilities import Blend, Predictions, Search, Weighting
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.estimates import NotAveragedError
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria.registry import resolve
from modelsel_sm.data.rows import Rows
from modelsel_sm.models.generalized_notes import check_means
from modelsel_sm.models.penalised import ModelSummary
from modelsel_sm.models.prediction import Prediction, critical_value
from modelsel_sm.models.predictor import Predictor
from modelsel_sm.selection import average_summary, unconditional
from modelsel_sm.selection.sources import (
    Source,
    listed_sources,
    unallowed_overdispersion,
)
from modelsel_sm.selection.unconditional import Averaged
from modelsel_sm.selection.weighting import Mixture, Prior, unlisted_of, weighting_by
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import warn

UNLISTED = "(unlisted subsets)"


class _HasPath(Protocol):
    @property
    def path(self) -> Candidates: ...


def predicting(path: Candidates) -> Predictions:
    if not isinstance(path, Predictions):
        raise ValueError(
            "One of these fits has no single mean to predict. Take the fit with "
            "sel.best() or sel.model(label), and use its own predict."
        )
    return path


class Recipe(NamedTuple):
    """How an average's weights were made."""

    name: str | None = None
    criterion: Criterion | None = None
    """Kept, with the prior, only if the errors need a second walk over the subsets."""
    prior: Prior | None = None
    overdispersion: float = 1.0
    """What the weights allowed for, and so the errors must too."""

    @classmethod
    def of(
        cls, path: Candidates, criterion: Criterion, prior: Prior | None, made: Mixture
    ) -> "Recipe":
        name = criterion.name if prior is None else f"{criterion.name} and a prior"
        is_walked = made.params is not None and made.params.log_total is not None
        recipe = cls(name, criterion, prior) if is_walked else cls(name)
        if "residuals" in criterion.needs:
            return recipe._replace(overdispersion=unallowed_overdispersion(path))
        return recipe

    def weighting(self, path: Candidates) -> Weighting:
        return weighting_by(path, cast(Criterion, self.criterion), self.prior)


class Average(Predictor):
    """A weighted average of the candidates, as MuMIn's full average.

    A model without a term counts as having a coefficient of 0 for it. The coefficients
    and their errors are computed when they are first asked for.

    Attributes
    ----------
    weights : Series
        By candidate, and summing to 1. Subsets that the table does not list share one
        last entry.
    weights_se : Series
        Their standard errors if the subsets were sampled, and otherwise 0.

    Examples
    --------
    >>> sel = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=3))
    >>> average = sel.average("aic")
    >>> average.weights.round(2).tolist()
    [0.0, 0.0, 0.73, 0.27]
    >>> sel = ms.select("mpg ~ weight + year + acceleration", auto, ms.BestSubset())
    >>> sel.average("aicc").params.round(3).to_dict()
    {'Intercept': -14.559, 'weight': -0.007, 'year': 0.754, 'acceleration': 0.024}
    """

    def __init__(self, selection: _HasPath, mixture: Mixture, recipe: Recipe) -> None:
        path = selection.path
        super().__init__(path.sample.design, path.sample.predicts_labels)
        self._selection = selection
        self._mixture = mixture
        self._recipe = recipe
        self._by_alpha: dict[float | None, Averaged] = {}
        self.weights = pd.Series(
            mixture.listed, pd.Index(path.labels, name="candidate"), name="weight"
        )
        self.weights_se = pd.Series(
            mixture.listed_error, self.weights.index, name="weight_se"
        )
        if (rest := 1 - mixture.listed.sum()) > 1e-9:
            self.weights[UNLISTED] = rest
            self.weights_se[UNLISTED] = mixture.listed_error.sum()

    def _read(self, new_data: DataLike) -> Rows:
        return predicting(self._selection.path).read(new_data)

    def _predict(self, rows: Rows) -> FloatArray:
        path = predicting(self._selection.path)
        with path.sample.computing():
            means = self._mixture.predict(path, rows)
        check_means(means, path.sample.fitted_family)
        return means

    def _sources(self, is_coded: bool) -> list[Source]:
        factor = self._recipe.overdispersion
        return [source.inflated(factor) for source in self._plain_sources(is_coded)]

    def _plain_sources(self, is_coded: bool) -> list[Source]:
        """Coefficients need the formula's own columns. Any will do for predictions."""
        path = self._selection.path
        blend = self._mixture.params
        unlisted = unlisted_of(path)
        if blend is None or unlisted is None:
            return listed_sources(path, self._mixture.listed)
        if blend.members is None and blend.log_total is None:
            raise NotAveragedError(
                "This average was saved by a release that kept only what predict "
                "needs. Call average() on the selection again."
            )
        unlisted = unlisted.coded if is_coded else unlisted
        weighting = partial(self._recipe.weighting, path)
        estimates = partial(unlisted.estimates, cast(Search, path), blend, weighting)
        design = unlisted.design
        link = path.sample.fitted_family.link
        return [Source(UNLISTED, design.layout.labels, design, link, estimates)]

    def _averaged(self, alpha: float | None = None) -> Averaged:
        """With an ``alpha``, the errors are adjusted for intervals at that level."""
        if alpha not in self._by_alpha:
            widening = unconditional.widening_for(alpha)
            with self._selection.path.sample.computing():
                sources = self._sources(is_coded=True)
                found = unconditional.coefficients(sources, widening)
            is_first = not self._by_alpha
            self._by_alpha[alpha] = found
            for caution in average_summary.cautions(found) if is_first else ():
                warn(caution)
        return self._by_alpha[alpha]

    def _errors(self, alpha: float | None) -> pd.Series:
        averaged = self._averaged(alpha)
        if averaged.errors is None:
            raise unconditional.no_covariances()
        return pd.Series(averaged.errors, averaged.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The averaged coefficients. One that the data do not determine is NaN."""
        averaged = self._averaged()
        return pd.Series(averaged.params, averaged.names, copy=True)

    @property
    def conditional_params(self) -> pd.Series:
        """Each coefficient's average over just the models that have it."""
        return self.params / self._averaged().presence

    @property
    def bse(self) -> pd.Series:
        """Standard errors that include how the models differ from one another."""
        return self._errors(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the lower and upper limits, in statsmodels' columns 0 and 1.

        They use the *adjusted* errors, in which each model's own is multiplied by the
        ratio of its t quantile to the normal one.
        """
        reach = critical_value(alpha, np.inf) * self._errors(alpha)
        params = self._averaged(alpha).params
        return pd.DataFrame({0: params - reach, 1: params + reach})

    def get_prediction(self, new_data: DataLike) -> Prediction:
        """Predict the mean, with errors and intervals. See its ``summary_frame()``.

        A GLM's intervals are symmetric on the scale of the link, so they stay valid.
        """
        rows = self._read(new_data)
        sample = self._selection.path.sample
        means = self._predict(rows)
        with sample.computing():
            sources = self._sources(is_coded=False)
            return unconditional.prediction(sources, sample.fitted_family, rows, means)

    def summary(self, alpha: float = 0.05) -> ModelSummary:
        """Return the coefficients as a table with notes. ``.table`` is its frame.

        The columns are ``estimate, se, adjusted_se, lower, upper``, the term's summed
        ``weight``, and the ``conditional`` estimate.
        """
        averaged = self._averaged()
        columns = {"estimate": self.params}
        if averaged.errors is None:
            critical_value(alpha, np.inf)  # a wrong alpha is an error here too
        else:
            limits = self.conf_int(alpha)
            columns |= {"se": self.bse, "adjusted_se": self._errors(alpha)}
            columns |= {"lower": limits[0], "upper": limits[1]}
        columns |= {"weight": averaged.presence, "conditional": self.conditional_params}
        path = self._selection.path
        heading = average_summary.heading(path, self._mixture, self._recipe.name)
        notes = average_summary.notes(averaged, self._mixture, alpha)
        if (overdispersion := self._recipe.overdispersion) != 1:
            heading.append(
                f"Errors allow for an overdispersion of {overdispersion:.3g}."
            )
        return average_summary.AverageSummary(heading, pd.DataFrame(columns), notes)

    def __repr__(self) -> str:
        heaviest = self.weights[self.weights >= 0.005].nlargest(5)
        shares = ", ".join(
            f"{label}: {weight:.2f}" for label, weight in heaviest.items()
        )
        if heaviest.sum() < 0.995:
            shares += ", ..."
        return f"Average({shares})"

    def __reduce__(self) -> tuple[Any, ...]:
        mixture = self._mixture
        blend = mixture.params and tuple(mixture.params)
        name, criterion, *others = self._recipe
        return saving.reduced(
            "average",
            selection=self._selection,
            mixture=(*mixture[:2], blend, *mixture[3:]),
            recipe=(name, criterion and saving.pack_code(unwrap(criterion)), *others),
        )


def single(selection: _HasPath, place: int) -> Average:
    weights = np.eye(1, len(selection.path), place)[0]
    return Average(selection, Mixture(weights), Recipe())


@saving.loader("average")
def _load(state: saving.State) -> Average:
    mixture = Mixture(*state["mixture"])
    if mixture.params is not None:
        mixture = mixture._replace(params=Blend(*mixture.params))
    name, packed, *others = state["recipe"]
    criterion = None if packed is None else resolve(saving.unpack_code(packed))
    recipe = Recipe(name, criterion, *others)
    return Average(state["selection"], mixture, recipe)
