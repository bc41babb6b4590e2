"""The criteria by name, and which of them a path supports."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.core import abilities
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, CriterionLike, WrappedCriterion
from modelsel_sm.core.path import Path
from modelsel_sm.criteria.analytic import FPE, GCV, AICFixed, BICFixed, Cp, VCBound
from modelsel_sm.criteria.bootstrap import Bootstrap, CovariancePenalty
from modelsel_sm.criteria.dee import DEE
from modelsel_sm.criteria.likelihood import AIC, BIC, EBIC, MDL, AICc, Evidence
from modelsel_sm.criteria.resampling import CrossValidation, Holdout, LeaveOneOut
from modelsel_sm.criteria.robust import RobustBIC, RobustBICFixed, RobustEBIC
from modelsel_sm.criteria.stopping import StopDistance
from modelsel_sm.paths.steps import StepPath
from modelsel_sm.support.checks import listing, suggestion

CriteriaLike: TypeAlias = CriterionLike | Iterable[CriterionLike] | None

BY_NAME: dict[str, Criterion] = {
    criterion.name: criterion
    for criterion in (
        VCBound(),
        AICFixed(),
        BICFixed(),
        FPE(),
        GCV(),
        Cp(),
        AIC(),
        BIC(),
        AICc(),
        EBIC(),
        MDL(),
        Evidence(),
        RobustBICFixed(),
        RobustBIC(),
        RobustEBIC(),
        LeaveOneOut(),
        CrossValidation(),
        Holdout(),
        Bootstrap(),
        CovariancePenalty(),
        DEE(),
        StopDistance(),
    )
}


class _Need(NamedTuple):
    words: str
    is_met: Callable[[Candidates], bool]


def _having(ability: type) -> Callable[[Candidates], bool]:
    return lambda path: isinstance(path, ability)


NEEDS = {
    "complexity": _Need(
        "every candidate's degrees of freedom",
        lambda path: not np.isnan(path.complexity).any(),
    ),
    "vc_dim": _Need(
        "every candidate's VC dimension", lambda path: not np.isnan(path.vc_dim).any()
    ),
    "regression": _Need(
        "a numeric response under squared loss", lambda path: path.sample.is_regression
    ),
    "row_losses": _Need(
        "a loss for each row by itself (any but 'auc')",
        lambda path: not path.sample.loss.is_auc,
    ),
    "likelihood": _Need("a likelihood", _having(abilities.Likelihood)),
    "evidence": _Need(
        "least-squares or GLM candidates", _having(abilities.MarginalLikelihood)
    ),
    "search": _Need("a search over subsets", _having(abilities.Search)),
    "stop": _Need("a single stepwise search", _having(StepPath)),
    "leverage": _Need("least-squares candidates", _having(abilities.Leverages)),
    "residuals": _Need("least-squares or GLM candidates", _having(abilities.Residuals)),
    "low_bias": _Need(
        "a low-bias model with residual degrees of freedom",
        lambda path: path.noise is not None,
    ),
    "predict": _Need("predictions", _having(abilities.Predictions)),
    "refit": _Need(
        "candidates that it can refit (GLMs, and subsets with nbest=1 and no prune_by)",
        lambda path: isinstance(path, Path) and path.is_resamplable,
    ),
}


def resolve(criterion: CriterionLike) -> Criterion:
    """Turn a name into its criterion with default options."""
    if isinstance(criterion, str):
        if criterion not in BY_NAME:
            raise ValueError(
                f"{criterion!r} is not a criterion. {suggestion(criterion, BY_NAME)}"
            )
        return BY_NAME[criterion]
    if isinstance(criterion, Criterion):
        return criterion
    if isinstance(criterion, type):
        raise TypeError(
            f"{criterion.__name__} is a class. Write {criterion.__name__}()."
        )
    has_name = isinstance(getattr(criterion, "name", None), str)
    if not (has_name and hasattr(criterion, "score")):
        raise TypeError(
            f"{criterion!r} is not a criterion. Give a name such as 'cv', "
            "or an object with name and score."
        )
    return WrappedCriterion(criterion)


def resolve_all(criteria: CriteriaLike) -> tuple[Criterion, ...]:
    if criteria is None:
        return ()
    if isinstance(criteria, str) or not isinstance(criteria, Iterable):
        criteria = [criteria]
    resolved = tuple(map(resolve, criteria))
    names = [criterion.name for criterion in resolved]
    if not names:
        raise ValueError(
            "criteria is empty. Name at least one, or leave it out for the defaults."
        )
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"Two criteria are called {listing(repeated)}. Give one another name=."
        )
    return resolved


def unmet(criterion: Criterion, path: Candidates) -> list[str]:
    for need in criterion.needs:
        if need not in NEEDS:
            raise ValueError(
                f"{criterion.name!r} needs {need!r}, which no path offers. "
                f"{suggestion(need, NEEDS)}"
            )
    return [need for need in criterion.needs if not NEEDS[need].is_met(path)]


def check_support(criterion: Criterion, path: Candidates) -> None:
    if lacking := unmet(criterion, path):
        supported = [name for name, other in BY_NAME.items() if not unmet(other, path)]
        raise ValueError(
            f"{criterion.name!r} needs {NEEDS[lacking[0]].words}, which "
            f"{path.name or 'this search'} does not have here. "
            f"These criteria work: {listing(supported, len(BY_NAME))}."
        )
