"""Candidates' weights: by likelihood over every admissible one, or by stacking."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.core.path import Criterion, Path, Scores
from modelsel_sm.criteria.resampling import MOST_STACKED
from modelsel_sm.data.rows import Rows
from modelsel_sm.kernels.simplex import stacking_weights
from modelsel_sm.selection.scoring import score
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import suggestion


class Mixture(NamedTuple):
    listed: FloatArray
    """The weight of each listed candidate. Unlisted subsets have the rest."""
    inclusion: FloatArray | None = None
    """Over every subset, the weight with each of the formula's terms."""
    params: tuple[FloatArray, FloatArray] | None = None
    """Over every subset: coefficient vectors, as columns, and the share of each."""

    def predict(self, path: Path, rows: Rows) -> FloatArray:
        if self.params is not None:
            return path.census.predict(rows, *self.params)
        # A candidate with no weight may be infinite, or lack an input that the others
        # do not need.
        used = np.flatnonzero(self.listed > 0)
        blocks = [
            np.einsum("ij...,j->i...", p[:, used], self.listed[used])
            for _, p in path.predictions(rows)
        ]
        return np.concatenate(blocks) if blocks else path.predict(rows)[:, 0]


def has_weights(criterion: Criterion, scores: Scores) -> bool:
    is_weighable = (
        hasattr(criterion, "log_weights") or scores.error_products is not None
    )
    return is_weighable and bool(np.isfinite(scores.values).any())


def needs_census(path: Path, criterion: Criterion) -> bool:
    return path.is_searched and getattr(criterion, "is_likelihood", False)


def has_census(path: Path) -> bool:
    return path.census is not None and path.census.is_feasible


def mixture(
    path: Path,
    criterion: Any,
    scores: Scores,
    prior: Any = None,
    listed_only: bool = False,
    with_params: bool = False,
) -> Mixture:
    if not has_weights(criterion, scores):
        if getattr(criterion, "is_resampling", False) and len(path) > MOST_STACKED:
            raise ValueError(
                f"Weights by {criterion.name!r} come from stacking, which takes up to "
                f"{MOST_STACKED:,} candidates, and there are {len(path):,}. List "
                "fewer, as with nbest=100, or use a criterion such as 'aic' or 'bic'."
            )
        raise ValueError(
            f"{criterion.name!r} gives no weights here. Use a criterion such as 'aic', "
            "'bic' or 'cv'."
        )
    if prior is not None and not getattr(criterion, "is_likelihood", False):
        raise ValueError(
            f"A prior has no meaning for {criterion.name!r}. Use 'neg_log_evidence' or "
            "'bic'."
        )
    if scores.error_products is not None:
        return Mixture(_stacked(scores.error_products, np.isfinite(scores.values)))
    if listed_only or not needs_census(path, criterion):
        log_weights = criterion.log_weights(path, scores.values) + log_prior(
            path, prior
        )
        weights = np.exp(log_weights - log_weights.max())
        return Mixture(weights / weights.sum())
    if not has_census(path):
        raise ValueError(
            f"Weights by {criterion.name!r} must cover every subset, and here they "
            "cannot: that needs BestSubset alone, with at most 26 terms (15 for a GLM) "
            "or a small max_terms. Pass listed_only=True to weigh just the listed "
            "rows, which may hold little of the total."
        )
    if isinstance(prior, Mapping) or np.ndim(prior):
        raise ValueError(
            "A prior for each listed row needs listed_only=True. Or give one "
            "probability for every term."
        )
    return over_all_subsets(path, [criterion], prior, with_params)[0]


def table_weights(
    path: Path, criteria: Sequence[Criterion], scores: Sequence[Scores]
) -> list[FloatArray]:
    """Return each criterion's weights for the listed rows, or NaN where it has none."""
    weights = [np.full(len(path), np.nan) for _ in criteria]
    places = [
        i for i, criterion in enumerate(criteria) if has_weights(criterion, scores[i])
    ]
    summed = [i for i in places if needs_census(path, criteria[i])]
    for i in set(places).difference(summed):
        weights[i] = mixture(path, criteria[i], scores[i]).listed
    if summed and has_census(path):
        mixtures = over_all_subsets(path, [criteria[i] for i in summed])
        for i, one in zip(summed, mixtures, strict=True):
            weights[i] = one.listed
    return weights


def over_all_subsets(
    path: Path,
    criteria: Sequence[Any],
    prior: Any = None,
    with_params: bool = False,
) -> list[Mixture]:
    """Weigh every subset by several criteria in one pass."""
    # The listed rows are scored just as the rest are, whatever release scored the
    # table.
    listed = [
        c.log_weights(path, score(path, c).values) + log_prior(path, prior)
        for c in criteria
    ]

    def weigh(criterion: Any, top: float, subsets: Path) -> FloatArray:
        subsets.sigma = path.sigma
        log_weights = criterion.log_weights(subsets, score(subsets, criterion).values)
        return np.exp(log_weights + log_prior(subsets, prior) - top)

    tops = np.array([log_weights.max() for log_weights in listed])
    while True:
        with np.errstate(over="ignore", invalid="ignore"):
            weighers = [
                partial(weigh, c, top) for c, top in zip(criteria, tops, strict=True)
            ]
            sums = path.census.posterior(weighers, with_params)
        # A robust criterion may far prefer an unlisted subset, whose weight then
        # overflows.
        is_overflow = sums.total > 1e280
        if not is_overflow.any():
            break
        tops += 600 * is_overflow
    return [
        Mixture(
            np.exp(w - top) / total,
            inclusion / total,
            (sums.params, sums.shares) if with_params else None,
        )
        for w, top, total, inclusion in zip(
            listed, tops, sums.total, sums.inclusion, strict=True
        )
    ]


def log_prior(path: Path, prior: Any) -> FloatArray | float:
    """Return each candidate's log prior weight, up to a constant."""
    if prior is None:
        return 0.0
    if isinstance(prior, Real | str):
        if not hasattr(path, "term_counts") or not (
            prior == "size" or (isinstance(prior, Real) and 0 < float(prior) < 1)
        ):
            raise ValueError(
                f"prior={prior!r} must be a weight for each candidate, or for a subset "
                "search 'size' or a probability for every term, between 0 and 1."
            )
        counts: IntArray = path.term_counts
        return (
            -path.log_alternatives
            if prior == "size"
            else counts * np.log(float(prior) / (1 - float(prior)))
        )
    if hasattr(prior, "keys"):
        for label in set(prior.keys()) ^ set(path.labels):
            fault = (
                "has no weight for"
                if label in path.labels
                else "names an unknown candidate,"
            )
            raise ValueError(
                f"prior {fault} {label!r}. "
                f"{suggestion(str(label), path.labels) * (label not in path.labels)}"
            )
        prior = [prior[label] for label in path.labels]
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


def _stacked(error_products: FloatArray, is_allowed: BoolArray) -> FloatArray:
    """Minimise held-out squared error over non-negative weights that sum to 1."""
    places = np.flatnonzero(is_allowed & np.isfinite(error_products.diagonal()))
    weights = np.zeros(len(is_allowed))
    weights[places] = stacking_weights(error_products[np.ix_(places, places)])
    return weights
