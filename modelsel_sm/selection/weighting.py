"""Candidates' weights: by likelihood over every admissible one, or by stacking."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.core.abilities import (
    Blend,
    Predictions,
    Search,
    SubsetSums,
    Unlisted,
    Weighting,
)
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.path import predict_in_blocks
from modelsel_sm.criteria.registry import unmet
from modelsel_sm.criteria.resampling import MOST_STACKED
from modelsel_sm.data.rows import Rows
from modelsel_sm.kernels.simplex import stacking_weights
from modelsel_sm.paths.all_subsets import THOROUGH
from modelsel_sm.paths.subsets import batchwise
from modelsel_sm.selection.scoring import score, winners_by_structure
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import suggestion, warn

_MOST_QUIET_ERROR = 0.05
_PRIOR_ROWS = 10
"""Chosen on other public data than the manual reports."""

Prior: TypeAlias = float | str | Mapping[str, float] | ArrayLike
"""A weight for each candidate, or for a search "size" or every term's probability."""


class Mixture(NamedTuple):
    listed: FloatArray
    """The weight of each listed candidate. Unlisted subsets have the rest."""
    inclusion: FloatArray | None = None
    """Over every subset, the weight with each of the formula's terms."""
    params: Blend | None = None
    """Over every subset, their coefficients."""
    total_error: float | None = None
    """If the subsets were sampled, each listed weight's relative standard error."""
    inclusion_error: FloatArray | None = None

    @property
    def is_sampled(self) -> bool:
        return self.total_error is not None

    @property
    def listed_error(self) -> FloatArray:
        return (self.total_error or 0.0) * self.listed

    def predict(self, path: Predictions, rows: Rows) -> FloatArray:
        if self.params is not None and (unlisted := unlisted_of(path)):
            return unlisted.predict(rows, self.params.params, self.params.shares)
        # A candidate with no weight may be infinite, or lack an input that the others
        # do not need.
        used = np.flatnonzero(self.listed > 0)
        blocks = [
            np.einsum("ij...,j->i...", p[:, used], self.listed[used])
            for _, p in predict_in_blocks(path, rows)
        ]
        return np.concatenate(blocks) if blocks else path.predict(rows)[:, 0]


def unlisted_of(path: Candidates) -> Unlisted | None:
    return path.unlisted if isinstance(path, Search) else None


def needs_every_subset(path: Candidates, criterion: Criterion) -> bool:
    return path.is_searched and criterion.is_likelihood


def log_weights_of(
    path: Candidates, criterion: Criterion, values: FloatArray
) -> FloatArray:
    log_weights = criterion.log_weights(path, values)
    if log_weights is None:
        raise _no_weights(path, criterion)
    return log_weights


class NoWeightsError(ValueError):
    """A criterion's scores cannot be turned into weights."""


def _no_weights(path: Candidates, criterion: Criterion) -> NoWeightsError:
    if criterion.is_resampling and len(path) > MOST_STACKED:
        return NoWeightsError(
            f"Weights by {criterion.name!r} come from stacking, which takes up to "
            f"{MOST_STACKED:,} candidates, and there are {len(path):,}. List "
            "fewer, as with nbest=100, or use a criterion such as 'aic' or 'bic'."
        )
    return NoWeightsError(
        f"{criterion.name!r} gives no weights here. Use a criterion such as 'aic', "
        "'bic' or 'cv'."
    )


def mixture(
    path: Candidates,
    criterion: Criterion,
    scores: Scores,
    prior: Prior | None = None,
    listed_only: bool = False,
    with_params: bool = False,
) -> Mixture:
    _check_weighable(path, criterion, scores, prior)
    if scores.error_products is not None:
        if path.sample.is_survey:
            return Mixture(
                _stacked_best(path, criterion, scores, scores.error_products)
            )
        return Mixture(_stacked(scores.error_products, np.isfinite(scores.values)))
    if listed_only or not needs_every_subset(path, criterion):
        log_weights = log_weights_of(path, criterion, scores.values)
        log_weights = log_weights + log_prior(path, prior)
        weights = np.exp(log_weights - log_weights.max())
        return Mixture(weights / weights.sum())
    unlisted, weighting = over_subsets(path, criterion, scores, prior)
    (sums,) = unlisted.sums(cast(Search, path), [weighting], with_params=with_params)
    if sums is None:
        reason = (
            f"a sample of them takes at most {THOROUGH.most_terms:,} free terms, fewer "
            "if many are in doubt, and a criterion that follows from the likelihood. "
            "Use fewer terms, or a stricter criterion such as 'ebic'"
        )
        raise _cannot_cover(criterion, reason)
    _warn_if_rough(criterion, sums.inclusion_error, "Use fewer terms")
    return _mixture_of(weighting, sums)


def _check_weighable(
    path: Candidates, criterion: Criterion, scores: Scores, prior: Prior | None
) -> None:
    if not np.isfinite(scores.values).any():
        raise _no_weights(path, criterion)
    if prior is not None and not criterion.is_likelihood:
        raise ValueError(
            f"A prior has no meaning for {criterion.name!r}. Use 'neg_log_evidence' or "
            "'bic'."
        )


def over_subsets(
    path: Candidates, criterion: Criterion, scores: Scores, prior: Prior | None
) -> tuple[Unlisted, Weighting]:
    """Return every subset that a search stands for, and the way to weigh them."""
    _check_weighable(path, criterion, scores, prior)
    unlisted = unlisted_of(path)
    if unlisted is None:
        raise _cannot_cover(criterion, "that needs BestSubset alone")
    if isinstance(prior, Mapping) or (prior is not None and np.ndim(prior)):
        raise ValueError(
            "A prior for each listed row needs listed_only=True. Or give one "
            "probability for every term."
        )
    return unlisted, weighting_by(path, criterion, prior)


def _warn_if_rough(
    criterion: Criterion, errors: FloatArray | None, remedy: str
) -> None:
    if errors is not None and errors.max() > _MOST_QUIET_ERROR:
        warn(
            f"The weights by {criterion.name!r} come from a sample of the subsets, and "
            f"are rough: standard errors reach {errors.max():.2f}, and may be too low. "
            f"{remedy}, or for a GLM of up to 15 terms BestSubset(exact=True)."
        )


def _cannot_cover(criterion: Criterion, reason: str) -> ValueError:
    return ValueError(
        f"Weights by {criterion.name!r} must cover every subset, and here they cannot: "
        f"{reason}. Pass listed_only=True to weigh just the listed rows, which may "
        "hold little of the total."
    )


def table_weights(
    path: Candidates, criteria: Sequence[Criterion], scores: Sequence[Scores]
) -> list[Mixture]:
    """Return each criterion's weights for the listed rows, or NaN where it has none."""
    mixtures = [Mixture(np.full(len(path), np.nan)) for _ in criteria]
    places = [i for i, own in enumerate(scores) if np.isfinite(own.values).any()]
    summed = [i for i in places if needs_every_subset(path, criteria[i])]
    for i in set(places).difference(summed):
        with suppress(NoWeightsError):
            mixtures[i] = mixture(path, criteria[i], scores[i])
    unlisted = unlisted_of(path)
    if summed and unlisted is not None:
        weightings = [weighting_by(path, criteria[i], None) for i in summed]
        sums = unlisted.sums(cast(Search, path), weightings, is_quick=True)
        for i, weighting, own in zip(summed, weightings, sums, strict=True):
            if own is not None:
                mixtures[i] = _mixture_of(weighting, own)
                remedy = "Use average(), which takes a larger sample"
                _warn_if_rough(criteria[i], mixtures[i].listed_error, remedy)
    return mixtures


def weighting_by(
    path: Candidates, criterion: Criterion, prior: Prior | None
) -> Weighting:
    def by_criterion(subsets: Candidates) -> FloatArray:
        if lacking := unmet(criterion, subsets):
            raise NoWeightsError(
                f"{criterion.name!r} needs {lacking[0]!r}, which unlisted subsets do "
                "not offer. Pass listed_only=True to weigh just the listed rows."
            )
        subsets.sigma = path.sigma
        return log_weights_of(subsets, criterion, score(subsets, criterion).values)

    scorer = batchwise(criterion.name, by_criterion)

    def log_weights(subsets: Candidates) -> FloatArray:
        return scorer(subsets) + log_prior(subsets, prior)

    # The listed rows are scored just as the rest are, whatever release scored the
    # table.
    return Weighting(log_weights, log_weights(path), criterion.needs)


def _mixture_of(weighting: Weighting, sums: SubsetSums) -> Mixture:
    listed = np.exp(weighting.listed - sums.log_total)
    return Mixture(
        listed, sums.inclusion, sums.params, sums.total_error, sums.inclusion_error
    )


def log_prior(path: Candidates, prior: Prior | None) -> FloatArray | float:
    """Return each candidate's log prior weight, up to a constant."""
    if prior is None:
        return 0.0
    if isinstance(prior, Real | str):
        if not isinstance(path, Search) or not (
            prior == "size" or (isinstance(prior, Real) and 0 < float(prior) < 1)
        ):
            raise ValueError(
                f"prior={prior!r} must be a weight for each candidate, or for a subset "
                "search 'size' or a probability for every term, between 0 and 1."
            )
        counts: IntArray = path.term_counts
        if prior == "size":
            return -path.log_alternatives
        probability = float(prior)
        return counts * np.log(probability / (1 - probability))
    if hasattr(prior, "keys"):
        by_label = cast(Mapping[str, float], prior)
        for label in set(by_label.keys()) ^ set(path.labels):
            if label in path.labels:
                raise ValueError(f"prior has no weight for {label!r}. ")
            hint = suggestion(str(label), path.labels)
            raise ValueError(f"prior names an unknown candidate, {label!r}. {hint}")
        prior = [by_label[label] for label in path.labels]
    weights = np.asarray(prior, dtype=float)
    if (
        weights.shape != (len(path),)
        or not (np.isfinite(weights) & (weights >= 0)).all()
        or not weights.any()
    ):
        raise ValueError(
            f"prior must have a weight of 0 or more for each of the {len(path)} "
            "candidates."
        )
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _stacked_best(
    path: Candidates, criterion: Criterion, scores: Scores, products: FloatArray
) -> FloatArray:
    """Stack each structure's best, more evenly where few rows carry the loss.

    Among hundreds of candidates, some wild one would cancel a held-out error by luck.
    """
    is_used = np.zeros(len(path), dtype=bool)
    is_used[list(winners_by_structure(path, criterion, scores.values).values())] = True
    best = scores.values.argmin()
    rows = float(path.nobs)
    if scores.se is not None and scores.se[best] > 0:
        # The mean of n squared normal errors has a relative standard error of √(2/n).
        rows = min(rows, 2 * (scores.values[best] / scores.se[best]) ** 2)
    # Errors that are taken as less alike gain more from being mixed.
    shrunk = products * (rows / (rows + _PRIOR_ROWS))
    np.fill_diagonal(shrunk, products.diagonal())
    return _stacked(shrunk, is_used)


def _stacked(error_products: FloatArray, is_allowed: BoolArray) -> FloatArray:
    """Minimise held-out squared error over non-negative weights that sum to 1."""
    places = np.flatnonzero(is_allowed & np.isfinite(error_products.diagonal()))
    weights = np.zeros(len(is_allowed))
    weights[places] = stacking_weights(error_products[np.ix_(places, places)])
    return weights
