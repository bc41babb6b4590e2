"""Fit the structures, score them, and pick. Studies repeat just this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from modelsel_sm.core.path import GENERAL_ADVICE, Criterion, Path, Scores, Structure
from modelsel_sm.core.sample import Sample
from modelsel_sm.criteria.registry import check_support, resolve, unmet
from modelsel_sm.paths.combined import Stack
from modelsel_sm.support.arrays import FloatArray

_LEAST_DF = 5
_TIE = 1e-11
_BY_LIKELIHOOD = {"bic_fixed": "bic", "robust_bic_fixed": "robust_bic"}
"""What stands in for a fixed-sigma criterion where the loss is not squared error."""


def fit_path(
    sample: Sample, structures: Sequence[Structure], found: Sequence[Any] = ()
) -> Path:
    """``found`` has what each structure's path kept, when opening a saved selection."""
    parts = [
        structure.restore(sample, found[place])
        if found and hasattr(structure, "restore")
        else structure.fit(sample)
        for place, structure in enumerate(structures)
    ]
    for structure, part in zip(structures, parts, strict=True):
        part.structure = part.structure or type(structure).__name__
    return parts[0] if len(parts) == 1 else Stack(sample, parts)


def default_criteria(path: Path) -> tuple[tuple[Criterion, ...], str]:
    """Return the path's safest criterion, then the paper's three, and why it leads."""
    lead, reason, is_alone = path.advice
    companions = ["vc_bound", "aic_fixed", "bic_fixed"]
    if "regression" not in path.offers:
        companions = ["bic", "aic"]
        lead = _BY_LIKELIHOOD.get(lead, lead) if isinstance(lead, str) else lead
    elif path.sample.sigma is None and (
        path.noise is None or path.noise.df < _LEAST_DF
    ):
        companions = ["vc_bound"]
        if lead in list(_BY_LIKELIHOOD):
            lead, reason = (
                "vc_bound",
                f"under {_LEAST_DF} degrees of freedom are left to estimate sigma",
            )
    if lead == "robust_ebic":
        companions.insert(0, "ebic")
    wanted = {
        c.name: c for c in map(resolve, [lead, *([] if is_alone else companions)])
    }
    criteria = tuple(c for c in wanted.values() if not unmet(c, path))
    if not criteria:
        return (resolve(GENERAL_ADVICE.lead),), GENERAL_ADVICE.reason
    return criteria, reason if criteria[0].name == resolve(
        lead
    ).name else "it is the first that works here"


def score_all(path: Path, criteria: Sequence[Criterion]) -> list[Scores]:
    for criterion in criteria:
        check_support(criterion, path)
    return [score(path, criterion) for criterion in criteria]


def score(path: Path, criterion: Criterion) -> Scores:
    """Score a path, with infinity for whatever must not win."""
    scores = criterion.score(path)
    scores = scores if isinstance(scores, Scores) else Scores(scores)
    values = np.asarray(scores.values, dtype=float)
    if values.shape != (len(path),):
        raise ValueError(
            f"{criterion.name!r} must give {len(path)} scores, one for each candidate, "
            f"not {values.shape}."
        )
    is_barred = np.isnan(values) | ~path.is_sound
    if not getattr(criterion, "is_resampling", False):
        is_barred |= path.interpolates
    return scores._replace(values=np.where(is_barred, np.inf, values))


def winner(path: Path, criterion: Criterion, values: FloatArray) -> int:
    """Return the lowest score's place. Ties, within rounding, go to the simplest."""
    lowest = values.min()
    if not np.isfinite(lowest):
        return int(values.argmin())
    slack = _TIE * abs(lowest)
    if getattr(criterion, "units", None) != "risk":
        slack += _TIE * path.nobs * ("likelihood" in getattr(criterion, "needs", ()))
    elif getattr(criterion, "is_resampling", False) and path.sample.is_regression:
        slack += path.sample.rounding**2 / path.nobs
    return int((values <= lowest + slack).argmax())
