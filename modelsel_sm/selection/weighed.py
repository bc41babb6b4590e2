"""The methods of a selection that weigh its candidates, and pick none."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from modelsel_sm.core.abilities import Likelihood, TermSets
from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.core.criterion import Criterion, CriterionLike, Scores
from modelsel_sm.selection import confidence, tables, weighting
from modelsel_sm.selection.averages import Average, Recipe
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.weighting import Prior
from modelsel_sm.support.checks import check_level


class Weighed(ABC):
    """Part of :class:`Selection`, which sets these attributes."""

    _origin: Origin
    _criteria: tuple[Criterion, ...]
    _scores: Sequence[Scores]
    _winners: Mapping[str, int]
    _columns: dict[str, Any]

    @cached_property
    @abstractmethod
    def path(self) -> Candidates: ...

    @abstractmethod
    def _scored(self, criterion: CriterionLike | None) -> tuple[Criterion, Scores]: ...

    def tidy(self) -> pd.DataFrame:
        """Return the scores in long form.

        The columns are ``candidate, complexity, criterion, score, se, delta, weight,
        selected``. ``delta`` is the score less the best, and ``weight`` is that of
        :meth:`average`. If the subsets were sampled, ``weight_se`` is added.
        """
        return tables.tidy(self._columns, self._winners, self._scores, self._weights)

    @cached_property
    def _weights(self) -> list[weighting.Mixture]:
        with self._origin.sample.computing():
            return weighting.table_weights(self.path, self._criteria, self._scores)

    def average(
        self,
        criterion: CriterionLike | None = None,
        *,
        prior: Prior | None = None,
        listed_only: bool = False,
    ) -> Average:
        """Return a weighted average of the candidates.

        Likelihood criteria give Akaike, BIC or evidence weights, and for ``BestSubset``
        those cover every admissible subset, by a sample if there are too many.
        Resampling criteria give stacking weights, and with no structure those are for
        the best candidate of each of the five. ``dee`` and ``vc_bound`` weigh the
        listed rows.

        Parameters
        ----------
        criterion : str or criterion, optional
        prior : dict, array_like, float or "size", optional
            A weight for each candidate. For subsets, the probability of each term, or
            "size" to make every number of terms equally likely. By default all models
            are equally likely.
        listed_only : bool, default False
            Weigh only the table's rows. ``Stepwise``, and searches too large to
            sample, need this.
        """
        with self._origin.sample.computing():
            resolved, scores = self._scored(criterion)
            mixture = weighting.mixture(
                self.path, resolved, scores, prior, listed_only, with_params=True
            )
            return Average(
                self, mixture, Recipe.of(self.path, resolved, prior, mixture)
            )

    def confidence_set(
        self,
        criterion: CriterionLike | None = None,
        level: float = 0.95,
        *,
        prior: Prior | None = None,
        listed_only: bool = False,
    ) -> pd.DataFrame:
        """Return the fewest models that hold a share of the weight, heaviest first.

        The columns are ``candidate``, ``complexity``, the score, ``delta``, ``weight``
        and ``cumulative_weight``, and any ``terms`` and ``formula``. For ``BestSubset``
        the set is drawn from every admissible subset, and may have up to 32,768.
        :meth:`model` fits any of them, by its ``candidate``.

        Parameters
        ----------
        criterion : str or criterion, optional
            One that gives weights without stacking.
        level : float, default 0.95
        prior, listed_only
            As in :meth:`average`.

        Examples
        --------
        >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset())
        >>> sel.confidence_set("bic", 0.7)[["candidate", "weight"]].round(2)
                                       candidate  weight
        0                 weight + year + origin    0.68
        1  displacement + weight + year + origin    0.07
        """
        check_level(level)
        with self._origin.sample.computing():
            resolved, scores = self._scored(criterion)
            return confidence.confidence_set(
                self.path, self._columns, resolved, scores, level, prior, listed_only
            )

    def _unlisted_model(self, candidate: str) -> Model | None:
        """Fit a subset that is admissible but not in the table, if the label is one."""
        unlisted = weighting.unlisted_of(self.path)
        with self._origin.sample.computing():
            subset = unlisted.named(str(candidate)) if unlisted else None
            if subset is None:
                return None
            subset.sigma = self.path.sigma
            return subset.model(subset.keys[0])

    def inclusion(
        self,
        criterion: CriterionLike | None = None,
        *,
        prior: Prior | None = None,
        listed_only: bool = False,
    ) -> pd.DataFrame:
        """Return ``term, probability``: each term's total :meth:`average` weight.

        If the subsets were sampled, ``probability_se`` is added: the standard error
        that comes from that sampling.
        """
        if not isinstance(self.path, TermSets):
            raise ValueError(
                "inclusion is for candidates that differ in their terms: BestSubset, "
                "Stepwise, Lasso or compare."
            )
        return tables.inclusion(
            self.path,
            weighting.mixture(self.path, *self._scored(criterion), prior, listed_only),
        )

    def posterior(
        self,
        criterion: CriterionLike = "neg_log_evidence",
        *,
        prior: Prior | None = None,
        listed_only: bool = False,
    ) -> pd.DataFrame:
        """Return each candidate's posterior probability, Bayes factor and Occam factor.

        ``bayes_factor`` is against the candidate with the most evidence.
        ``occam_factor`` is the evidence over the maximised likelihood, relative to the
        simplest candidate's. The options are those of :meth:`average`, and ``"bic"``
        gives the usual approximation. If the subsets were sampled,
        ``probability_se`` is added.
        """
        resolved, scores = self._scored(criterion)
        if "likelihood" not in resolved.needs or not isinstance(self.path, Likelihood):
            raise ValueError(
                f"{resolved.name!r} does not estimate the evidence. Use "
                "'neg_log_evidence' or 'bic'."
            )
        mixture = weighting.mixture(self.path, resolved, scores, prior, listed_only)
        log_evidence = weighting.log_weights_of(self.path, resolved, scores.values)
        return tables.posterior(self.path, log_evidence, mixture)
