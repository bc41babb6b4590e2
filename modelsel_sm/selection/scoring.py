"""Fit the structures, score them, and pick. Studies repeat just this."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Likelihood
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.description import GENERAL_ADVICE
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.criteria.registry import check_support, resolve, unmet
from modelsel_sm.paths.combined import combine
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option

_LEAST_DF = 5
_TIE = 1e-11
_BY_LIKELIHOOD = {"bic_fixed": "bic", "robust_bic_fixed": "robust_bic"}
"""What stands in for a fixed-sigma criterion where the loss is not squared error."""


def fit_path(
    sample: Sample,
    structures: Sequence[Structure],
    states: Sequence[saving.State | None] = (),
) -> Path:
    """``states`` has what each structure's path kept, for a saved selection."""
    parts = []
    for structure, state in zip_longest(structures, states):
        if state is None:
            part = structure.fit(sample)
        else:
            part = structure.restore(sample, state)
        part.name = part.name or type(unwrap(structure)).__name__
        parts.append(part)
    return parts[0] if len(parts) == 1 else cast(Path, combine(sample, parts))


def default_criteria(path: Candidates) -> tuple[tuple[Criterion, ...], str]:
    """Return the path's safest criterion, then the paper's three, and why it leads."""
    lead, reason, is_alone = path.describe().advice()
    companions = ["vc_bound", "aic_fixed", "bic_fixed"]
    if not path.sample.is_regression:
        companions = ["bic", "aic"]
        lead = _BY_LIKELIHOOD.get(lead, lead) if isinstance(lead, str) else lead
    elif path.sample.sigma is None and (
        path.noise is None or path.noise.df < _LEAST_DF
    ):
        companions = ["vc_bound"]
        if lead in list(_BY_LIKELIHOOD):
            lead = "vc_bound"
            reason = f"under {_LEAST_DF} degrees of freedom are left to estimate sigma"
    if lead == "robust_ebic":
        companions.insert(0, "ebic")
    if path.sample.loss.is_auc and not resolve(lead).is_resampling:
        lead = "cv"
        reason = "only held-out rows can estimate the AUC"
    advised = [lead] if is_alone else [lead, *companions]
    wanted = {c.name: c for c in map(resolve, advised)}
    criteria = tuple(c for c in wanted.values() if not unmet(c, path))
    if not criteria:
        return (resolve(GENERAL_ADVICE.lead),), GENERAL_ADVICE.reason
    if criteria[0].name != resolve(lead).name:
        reason = "it is the first that works here"
    return criteria, reason


def score_all(path: Candidates, criteria: Sequence[Criterion]) -> list[Scores]:
    for criterion in criteria:
        check_support(criterion, path)
    _make_read_only(path, criteria)
    return [score(path, criterion) for criterion in criteria]


def _make_read_only(path: Candidates, criteria: Sequence[Criterion]) -> None:
    """Keep one criterion from changing, in place, what the others will read."""
    shared = [path.complexity, path.vc_dim, path.empirical_risk]
    wants_likelihood = any("likelihood" in criterion.needs for criterion in criteria)
    if wants_likelihood and isinstance(path, Likelihood):
        shared.append(path.log_likelihood)
    for array in shared:
        np.asarray(array).setflags(write=False)


def score(path: Candidates, criterion: Criterion) -> Scores:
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
    if not criterion.is_resampling:
        is_barred |= path.interpolates
    return scores._replace(values=np.where(is_barred, np.inf, values))


def winner(path: Candidates, criterion: Criterion, values: FloatArray) -> int:
    """Return the lowest score's place. Ties, within rounding, go to the simplest."""
    lowest = values.min()
    if not np.isfinite(lowest):
        return int(values.argmin())
    slack = _TIE * abs(lowest)
    if criterion.units != "risk":
        slack += _TIE * path.nobs * ("likelihood" in criterion.needs)
    elif criterion.is_resampling and path.sample.is_regression:
        slack += path.sample.least_rss / path.nobs
    return int((values <= lowest + slack).argmax())


def choose(path: Candidates, criterion: Criterion, scores: Scores, rule: str) -> int:
    """Return the place of the candidate that ``best`` gives under a rule."""
    check_option("rule", rule, ("min", "one_se"))
    values, se, *_ = scores
    place = winner(path, criterion, values)
    if rule == "min":
        return place
    if se is None:
        raise ValueError(
            f"rule='one_se' needs a standard error, which {criterion.name!r} has not. "
            "Use 'cv' or 'loo'."
        )
    structures = np.array(path.describe().structures())
    is_close = (values <= values[place] + se[place]) & (structures == structures[place])
    is_close[place] = True
    return int(is_close.argmax())


def winners_by_structure(
    path: Candidates, criterion: Criterion, values: FloatArray
) -> dict[str, int]:
    """Return the place of each structure's best, if it has one with a finite score."""
    names = np.array(path.describe().structures())
    return {
        name: winner(path, criterion, np.where(names == name, values, np.inf))
        for name in dict.fromkeys(names[np.isfinite(values)].tolist())
    }
