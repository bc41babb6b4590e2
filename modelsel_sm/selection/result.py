"""The result of ``select`` and ``compare``."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelsel_sm import plots, saving
from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.core.criterion import Criterion, CriterionLike, Scores
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria.registry import BY_NAME, resolve
from modelsel_sm.fitting.terms import as_names
from modelsel_sm.models.choice import Choice
from modelsel_sm.models.classes import class_labels
from modelsel_sm.paths.parts import part_with
from modelsel_sm.selection import report, survey, tables
from modelsel_sm.selection.averages import predicting, single
from modelsel_sm.selection.covariance import under_covariance
from modelsel_sm.selection.inference.chosen import Chosen, attach
from modelsel_sm.selection.inference.noise import plain_fit
from modelsel_sm.selection.inference.trials import Procedure
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.scoring import default_criteria, score_all, winner
from modelsel_sm.selection.stability import Stability, bootstrap_selection
from modelsel_sm.selection.summary import Summary
from modelsel_sm.selection.weighed import Weighed
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_level, suggestion, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Selection(Weighed):
    """Every candidate with its scores, and what each criterion picks.

    Wherever a method takes a ``criterion``, None means the first. One that is not in
    the table is computed when it is asked for.

    Attributes
    ----------
    nobs : int
        The number of rows used, which are the same for every candidate.
    sigma : float or None
        The noise level used.
    dropped : Index
        The labels of the rows left out for missing values or weight 0.
    classes : tuple or None
        The labels of a categorical response. Of two, the second is the event.

    Examples
    --------
    >>> sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(max_degree=5))
    >>> sel.choices.round(2)
              criterion candidate  complexity  score
    0  robust_bic_fixed  degree 2         3.0  19.84
    1          vc_bound  degree 2         3.0  24.63
    2         aic_fixed  degree 5         6.0  19.00
    3         bic_fixed  degree 2         3.0  19.84
    """

    _reason: str | None

    def __init__(self, origin: Origin) -> None:
        self._adopt(origin)
        with origin.sample.computing():
            path = self.path = origin.fit()
            asked = origin.sample.criteria
            self._criteria, self._reason = (
                (asked, None) if asked else default_criteria(path)
            )
            self._scores = score_all(path, self._criteria)
            self._winners = {
                c.name: winner(path, c, s.values)
                for c, s in zip(self._criteria, self._scores, strict=True)
            }
            self._columns = report.table_columns(path, self._criteria, self._scores)
            self.sigma = path.sigma
        for note in report.unsound_note(path):
            warn(note)

    def _adopt(self, origin: Origin) -> None:
        design = origin.sample.design
        self._origin = origin
        self.nobs = design.nobs
        self.dropped = design.dropped
        self.classes = design.classes

    @cached_property
    def path(self) -> Candidates:
        """The fitted candidates as a :class:`Path`, for writing new criteria."""
        with self._origin.sample.computing():
            path = self._origin.fit()
        is_refitted = any(state is None for state in self._origin.states)
        if is_refitted and set(path.labels) != set(self._columns["candidate"]):
            raise ValueError(
                "This selection's structure no longer gives the candidates in its "
                "table. Do not change a structure between selecting and saving."
            )
        return path

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per candidate, simplest first, with one column per criterion."""
        return pd.DataFrame(self._columns)

    @property
    def choices(self) -> pd.DataFrame:
        """What each criterion picks: ``criterion, candidate, complexity, score``."""
        return tables.choices(self._columns, self._winners)

    @property
    def params(self) -> pd.DataFrame:
        """Every candidate's coefficients: ``candidate, term, estimate``."""
        with self._origin.sample.computing():
            return tables.params(self.path)

    def predict(self, new_data: DataLike) -> pd.DataFrame:
        """Predict with every candidate, one column each, on the new data's index.

        Classes come back as labels, unless the loss is one for probabilities under a
        binomial family: then as the probability of the event.
        """
        path = predicting(self.path)
        rows = path.read(new_data)
        with self._origin.sample.computing():
            predictions = path.predict(rows)
        if self.classes is None or not path.sample.predicts_labels:
            return pd.DataFrame(predictions, rows.index, path.labels)
        labels = [
            class_labels(column, self.classes) for column in predictions.swapaxes(0, 1)
        ]
        return pd.DataFrame(dict(zip(path.labels, labels, strict=True)), rows.index)

    def _scored(self, criterion: CriterionLike | None) -> tuple[Criterion, Scores]:
        if criterion is None:
            return self._criteria[0], self._scores[0]
        for own, scores in zip(self._criteria, self._scores, strict=True):
            is_named = isinstance(criterion, str) and criterion == own.name
            if is_named or unwrap(own) is criterion:
                return own, scores
        if isinstance(criterion, str) and criterion not in BY_NAME:
            raise ValueError(
                f"{criterion!r} is not a criterion. "
                f"{suggestion(criterion, [*self._winners, *BY_NAME])}"
            )
        resolved = resolve(criterion)
        if resolved.per_row:
            raise ValueError(
                f"{resolved.name!r} needs a column of the data. Pass it in criteria= "
                "when selecting."
            )
        with self._origin.sample.computing():
            return resolved, score_all(self.path, [resolved])[0]

    def best(
        self,
        criterion: CriterionLike | None = None,
        rule: str = "min",
        **covariance: Any,
    ) -> Model:
        """Return the fitted winner: statsmodels results for least squares and GLMs.

        Their ``pvalues`` and ``conf_int()`` ignore the selection, so are optimistic.
        Their ``summary()`` has those of :meth:`inference`, if they are quick to find.

        Parameters
        ----------
        criterion : str or criterion, optional
        rule : {"min", "one_se"}
            "one_se" takes the simplest candidate of the winner's structure whose score
            is within one standard error of the winner's. It needs a resampling
            criterion.
        **covariance
            statsmodels' ``cov_type`` and ``use_t``, and what it takes in ``cov_kwds``,
            such as ``cov_type="cluster", groups="state"``. ``groups`` and ``time`` may
            name columns of the data. They change the errors, and not the choice.
        """
        chosen = self._chosen(criterion, rule)
        model = self._model_at(chosen.place)
        if covariance:
            model = under_covariance(model, covariance, self._origin)
        if len(self.path) > 1 or chosen.has_picked_terms:
            attach(model, Choice(chosen.quick_tests))
        return model

    def inference(
        self,
        criterion: CriterionLike | None = None,
        level: float = 0.95,
        *,
        terms: str | Sequence[str] | None = None,
        rule: str = "min",
        **covariance: Any,
    ) -> pd.DataFrame:
        """Test the winner's coefficients, given that this model was chosen.

        The whole selection is repeated about 25 times for each coefficient, to find
        the estimates at which it would choose the same model. For a ``Lasso`` the
        coefficients are those of its terms with no penalty.

        Parameters
        ----------
        criterion, rule, **covariance
            As for :meth:`best`.
        level : float, default 0.95
            The intervals' coverage.
        terms : str or list of str, optional
            Test only these terms of the winner, which saves time.

        Returns
        -------
        DataFrame
            ``term, estimate, p_value, lower, upper, naive_p_value``. The last is the
            p-value that ignores the selection. A term of several columns, such as a
            factor, has a further row that tests them together.

        Examples
        --------
        >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset())
        >>> sel.inference(terms="origin").round(2)
             term  estimate  p_value  lower  upper  naive_p_value
        0  origin      1.15      0.0    0.5   1.66            0.0
        """
        check_level(level)
        chosen = self._chosen(criterion, rule)
        with self._origin.sample.computing():
            fit = plain_fit(self.path, chosen.place)
            if covariance:
                fit = under_covariance(fit, covariance, self._origin)
            return chosen.table(
                fit, 1 - level, None if terms is None else as_names(terms)
            )

    def _chosen(self, criterion: CriterionLike | None, rule: str) -> Chosen:
        resolved, scores = self._scored(criterion)
        if self.path.describe().is_pruned() and resolved.name not in self._winners:
            raise ValueError(
                "The search was pruned, and may have passed over the winner by "
                f"{resolved.name!r}. Name it in criteria=."
            )
        return Chosen(Procedure(self._origin, resolved, rule), self.path, scores)

    def stability(
        self,
        criterion: CriterionLike | None = None,
        resamples: int = 200,
        *,
        rule: str = "min",
        n_jobs: int | None = None,
    ) -> Stability:
        """Repeat the whole selection on bootstrap samples, to see how it varies.

        If a criterion of this selection has ``groups``, whole groups are drawn.

        Parameters
        ----------
        criterion, rule
            As for :meth:`best`.
        resamples : int, default 200
        n_jobs : int, optional
            joblib's workers. The result does not depend on them.
        """
        chosen = self._chosen(criterion, rule)
        origin, resolved, _ = chosen.procedure
        return bootstrap_selection(
            origin, self.path, chosen.place, resolved, rule, resamples, n_jobs
        )

    def model(self, candidate: str) -> Model:
        """Return any row, fitted, by its ``candidate`` here or in a confidence set."""
        labels = self._columns["candidate"]
        if candidate not in labels:
            if (model := self._unlisted_model(candidate)) is not None:
                attach(model, Choice())
                return model
            raise ValueError(
                f"{candidate!r} is not a candidate. "
                f"{suggestion(str(candidate), labels[:1000])}"
            )
        place = labels.index(candidate)
        model = self._model_at(place)
        if part_with(self.path, place)[0].is_searched:
            attach(model, Choice())
        return model

    def _model_at(self, place: int) -> Model:
        with self._origin.sample.computing():
            model = self.path.model(self.path.keys[place])
        return single(self, place) if model is None else model

    @cached_property
    def _words(self) -> report.Words:
        with self._origin.sample.computing():
            if self._origin.sample.is_survey:
                return survey.describe(self.path, self._criteria[0], self._scores[0])
            return report.describe(
                self.path, self._criteria, self._scores, self._winners, self._reason
            )

    def summary(self) -> Summary:
        """Return the table with winners marked, rows dropped, and sigma's source."""
        return Summary(self._columns, self._winners, self._words, 200)

    def __repr__(self) -> str:
        return repr(Summary(self._columns, self._winners, self._words, 30))

    def _repr_html_(self) -> str:
        return Summary(self._columns, self._winners, self._words, 30)._repr_html_()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the scores against complexity, winners starred; return the first Axes.

        Criteria in different units get their own panels, which share the place of
        ``ax``. With no structure, only the first criterion is drawn.
        """
        curves = [
            plots.Curve(
                c.name,
                c.units,
                s.values,
                s.se,
                self._winners[c.name],
            )
            for c, s in zip(self._criteria, self._scores, strict=True)
        ]
        if self._origin.sample.is_survey:
            del curves[1:]
        return plots.selection(self._columns, curves, ax)

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduced(
            "selection",
            source=self._origin.state(vars(self).get("path")),
            criteria=saving.pack_code(tuple(map(unwrap, self._criteria))),
            scores=[tuple(scores) for scores in self._scores],
            winners=self._winners,
            columns=self._columns,
            words=tuple(self._words),
            sigma=self.sigma,
        )


def with_true_risk(
    selection: Selection, risk: Sequence[float] | FloatArray
) -> Selection:
    """Add the ``risk`` column that only a simulation can know."""
    selection._columns["risk"] = np.asarray(risk)
    return selection


@saving.loader("selection")
def _load(state: saving.State) -> Selection:
    selection = object.__new__(Selection)
    selection._adopt(Origin.from_state(state["source"]))
    selection._criteria = tuple(map(resolve, saving.unpack_code(state["criteria"])))
    selection._scores = [Scores(*scores) for scores in state["scores"]]
    selection._winners = state["winners"]
    selection._columns = state["columns"]
    selection._words = report.Words(*state["words"])
    selection.sigma = state["sigma"]
    return selection
