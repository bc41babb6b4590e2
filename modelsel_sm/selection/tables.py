"""A selection's tidy tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import Coefficients, Likelihood, TermSets
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Scores
from modelsel_sm.selection.weighting import Mixture
from modelsel_sm.support.arrays import FloatArray


def choices(columns: Mapping[str, Any], winners: Mapping[str, int]) -> pd.DataFrame:
    rows = [
        (name, columns["candidate"][i], columns["complexity"][i], columns[name][i])
        for name, i in winners.items()
    ]
    return pd.DataFrame(rows, columns=["criterion", "candidate", "complexity", "score"])


def tidy(
    columns: Mapping[str, Any],
    winners: Mapping[str, int],
    scores: Sequence[Scores],
    mixtures: Sequence[Mixture],
) -> pd.DataFrame:
    count = len(columns["candidate"])
    values = np.array([own.values for own in scores])
    lowest = values.min(axis=1, keepdims=True)
    errors = [np.full(count, np.nan) if own.se is None else own.se for own in scores]
    is_selected = [np.arange(count) == place for place in winners.values()]
    table = pd.DataFrame(
        {
            "candidate": columns["candidate"] * len(winners),
            "complexity": np.tile(columns["complexity"], len(winners)),
            "criterion": [name for name in winners for _ in range(count)],
            "score": values.ravel(),
            "se": np.concatenate(errors),
            "delta": (values - np.where(np.isfinite(lowest), lowest, np.nan)).ravel(),
            "weight": np.concatenate([own.listed for own in mixtures]),
            "selected": np.concatenate(is_selected),
        }
    )
    if any(own.is_sampled for own in mixtures):
        table["weight_se"] = np.concatenate([own.listed_error for own in mixtures])
    return table


def params(path: Candidates) -> pd.DataFrame:
    listed = []
    if isinstance(path, Coefficients):
        listed = [path.params(place) for place in range(len(path))]
    labelled = zip(path.labels, listed, strict=False)
    return pd.DataFrame(
        {
            "candidate": [label for label, (names, _) in labelled for _ in names],
            "term": [name for names, _ in listed for name in names],
            "estimate": np.concatenate([[], *(values for _, values in listed)]),
        }
    )


def inclusion(path: TermSets, mixture: Mixture) -> pd.DataFrame:
    terms = path.all_terms()
    probability = mixture.inclusion
    if probability is None:
        totals = dict.fromkeys(terms, 0.0)
        weights = mixture.listed.tolist()
        for names, weight in zip(path.term_names(), weights, strict=True):
            for name in names:
                totals[name] += weight
        probability = np.array(list(totals.values()))
    table = pd.DataFrame({"term": terms, "probability": probability.clip(0, 1)})
    if mixture.is_sampled:
        table["probability_se"] = mixture.inclusion_error
    return table


def posterior(
    path: Likelihood, log_evidence: FloatArray, mixture: Mixture
) -> pd.DataFrame:
    log_occam = log_evidence - path.log_likelihood
    with np.errstate(over="ignore", invalid="ignore"):
        table = pd.DataFrame(
            {
                "candidate": path.labels,
                "complexity": path.complexity,
                "log_evidence": log_evidence,
                "probability": mixture.listed,
                "bayes_factor": np.exp(log_evidence - log_evidence.max()),
                "occam_factor": np.exp(log_occam - log_occam[0]),
            }
        )
    if mixture.is_sampled:
        table["probability_se"] = mixture.listed_error
    return table
