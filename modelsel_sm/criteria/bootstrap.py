"""Criteria that refit to simulated samples."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.path import Path, predict_for_loss
from modelsel_sm.core.sample import Sample
from modelsel_sm.criteria import splits
from modelsel_sm.criteria.resampling import Resampling, Tally, standard_error
from modelsel_sm.families import LEAST_SQUARES, Family
from modelsel_sm.families.ranking import can_rank
from modelsel_sm.kernels import risk
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.checks import check_count
from modelsel_sm.support.progress import tracked

_BOOTSTRAP_STREAM = 3
_COVARIANCE_STREAM = 4
_MOST_RESPONSES = 64


@dataclass(frozen=True)
class Bootstrap(Resampling):
    """``"bootstrap"``: Efron and Tibshirani's .632+ estimate of the prediction risk.

    As the ``cv`` of :func:`assess`, it corrects the metrics for optimism instead.

    Parameters
    ----------
    resamples : int, default 100
    groups : str, Series or array_like, optional
        Draw whole groups of rows.
    name : str

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ weight", auto, ms.Polynomial(max_degree=4), criteria=ms.Bootstrap(50)
    ... )
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    resamples: int = 100
    _: KW_ONLY
    groups: Any = field(default=None, compare=False)
    name: str = "bootstrap"

    def __post_init__(self) -> None:
        check_count("resamples", self.resamples, 2)

    @property
    def per_row(self) -> dict[str, Any]:
        return {} if self.groups is None else {f"{self.name} groups": self.groups}

    def score(self, path: Path) -> Scores:
        sample = path.sample
        nobs = path.nobs
        rng = sample.rng(_BOOTSTRAP_STREAM)
        units = splits.units_of(sample, groups_of(sample, [self]))
        tally = Tally(sample, len(path))
        # For each row: its summed loss when left out, and how often that was.
        totals = np.zeros((nobs, len(path)))
        counts = np.zeros(nobs)
        by_resample = []
        is_auc = sample.loss.is_auc
        for _ in tracked(range(self.resamples), self.name, "fits", self.resamples):
            drawn, unseen = splits.resampled(units, rng)
            if is_auc and not can_rank(sample.y[unseen]):
                continue
            unseen_rows = sample.design.rows.take(unseen)
            for block, predictions in predict_for_loss(path.refit(drawn), unseen_rows):
                losses = tally.add(unseen[block], predictions)
                totals[unseen[block]] += losses
                if is_auc:
                    by_resample.append(losses.mean(axis=0))
            counts[unseen] += 1
        if not counts.any():
            missed = "No two classes were" if is_auc else "No row was"
            raise ValueError(
                f"{missed} left out of {self.resamples} resamples. Use more."
            )
        by_row = totals[counts > 0] / counts[counts > 0, None]
        # An AUC belongs to the rows that one fit left out, and not to any one of them.
        out_of_bag = np.mean(by_resample if is_auc else by_row, axis=0)
        with np.errstate(invalid="ignore"):
            values, weight = risk.bootstrap_632_plus(
                path.empirical_risk, out_of_bag, _no_information(path)
            )
        se = weight * standard_error(by_row, len(by_row))
        return Scores(values, se, tally.error_products)


def groups_of(sample: Sample, criteria: Iterable[Criterion]) -> IntArray | None:
    """Return the groups of the first of some criteria that has any."""
    for criterion in criteria:
        if (key := f"{criterion.name} groups") in criterion.per_row:
            return sample.design.rows.columns[key]
    return None


def _no_information(path: Path) -> FloatArray:
    """Return the mean loss over all pairings of a response and a prediction."""
    sample = path.sample
    if sample.loss.is_auc:
        return np.full(len(path), 0.5)
    weights = np.ones(path.nobs) if sample.loss_weights is None else sample.loss_weights
    responses, codes = np.unique(sample.y, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    if sample.is_regression:
        # Two points with the same mean and variance give the same answer.
        mean = shares @ responses
        deviation = np.sqrt(shares @ (responses - mean) ** 2)
        responses = mean + deviation * np.array([-1, 1])
        shares = np.full(2, 0.5)
    elif len(responses) > _MOST_RESPONSES:
        # Evenly spaced quantiles stand in for the responses.
        middles = (np.arange(_MOST_RESPONSES) + 0.5) / _MOST_RESPONSES
        responses = responses[np.searchsorted(shares.cumsum(), middles)]
        shares = np.full(_MOST_RESPONSES, 1 / _MOST_RESPONSES)
    total = np.zeros(len(path))
    for block, fitted in predict_for_loss(path, sample.design.rows):
        for response, share in zip(responses, shares, strict=True):
            losses = sample.loss(np.full(len(fitted), response), fitted)
            total += share * (weights[block] @ losses)
    return total / path.nobs


@dataclass(frozen=True)
class CovariancePenalty(Resampling):
    """``"covariance_penalty"``: R + (2/n) Σ Cov(ŷᵢ, yᵢ), by parametric bootstrap.

    Responses are drawn around the structure's low-bias model and everything is
    refitted, so a search is charged for. Under another loss, the penalty is the
    optimism in that loss.

    Parameters
    ----------
    resamples : int, default 100
    name : str

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ weight", auto, ms.Polynomial(max_degree=3),
    ...     criteria=ms.CovariancePenalty(),
    ... )
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    resamples: int = 100
    _: KW_ONLY
    name: str = "covariance_penalty"

    needs = ("refit", "low_bias")

    def __post_init__(self) -> None:
        check_count("resamples", self.resamples, 2)

    def score(self, path: Path) -> Scores:
        sample = path.sample
        noise = path.noise
        if noise is None:
            raise ValueError(
                f"{self.name} needs a model with residual degrees of freedom "
                "to draw from."
            )
        mean = noise.fitted()
        scale = noise.scale if path.sigma is None else path.sigma**2
        family = noise.family or sample.family or LEAST_SQUARES
        rng = sample.rng(_COVARIANCE_STREAM)
        # The optimism is how much better a fit does on its own response than on an
        # independent one. Two draws that swap responses estimate it with little noise.
        pairs = self.resamples // 2
        gaps = []
        for _ in tracked(range(pairs), self.name, "pairs of fits", pairs):
            draws = [_responses(sample, family, mean, scale, rng) for _ in range(2)]
            if (copies := sample.copies) is not None:
                # Copies of a row share its noise, which makes that easier to fit.
                draws = [y[copies.firsts][copies.numbers] for y in draws]
            if not sample.loss.is_auc or all(map(can_rank, draws)):
                gaps.append(_optimism(path, draws))
        if not gaps:
            raise ValueError(
                f"loss='auc' needs two classes, but {self.name} never drew both. Use "
                "more resamples, or loss='deviance'."
            )
        by_pair = np.array(gaps)
        values = path.empirical_risk + by_pair.mean(axis=0)
        return Scores(values, standard_error(by_pair, len(by_pair)))


def _optimism(path: Path, draws: list[FloatArray]) -> FloatArray:
    """Fit each of two responses. Return how much worse the fits do on the other."""
    pair = [path.sample.take(None, y) for y in draws]
    gap = np.zeros(len(path))
    for own, other in (pair, pair[::-1]):
        fit = path.refit(None, own.y)
        for block, fitted in predict_for_loss(fit, path.sample.design.rows):
            optimism = other.losses(block, fitted) - own.losses(block, fitted)
            gap += optimism.sum(axis=0) / (2 * path.nobs)
    return gap


def _responses(
    sample: Sample,
    family: Family,
    mean: FloatArray,
    scale: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Draw a response for each row, around its mean or class probabilities."""
    if mean.ndim == 2:
        clipped = mean.clip(0)
        probabilities = clipped / clipped.sum(axis=1, keepdims=True)
        return rng.multinomial(1, probabilities).argmax(axis=1).astype(float)
    weights = np.ones(len(mean)) if sample.weights is None else sample.weights
    if sample.design.classes is not None:
        return (rng.random(len(mean)) < mean).astype(float)
    return family.draw(mean, weights, scale, rng)
