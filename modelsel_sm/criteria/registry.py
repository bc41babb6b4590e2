"""The criteria by name, and which of them a path supports."""

from collections.abc import Iterable
from typing import Any

from modelsel_sm.core.path import Criterion, Path
from modelsel_sm.criteria.analytic import FPE, GCV, AICFixed, BICFixed, Cp, VCBound
from modelsel_sm.criteria.bootstrap import Bootstrap, CovariancePenalty
from modelsel_sm.criteria.dee import DEE
from modelsel_sm.criteria.likelihood import AIC, BIC, EBIC, MDL, AICc, Evidence
from modelsel_sm.criteria.resampling import CrossValidation, Holdout, LeaveOneOut
from modelsel_sm.criteria.robust import RobustBIC, RobustBICFixed, RobustEBIC
from modelsel_sm.support.checks import listing, suggestion

BY_NAME: dict[str, Criterion] = {
    criterion.name: criterion
    for criterion in (
        *(VCBound(), AICFixed(), BICFixed(), FPE(), GCV(), Cp()),
        *(AIC(), BIC(), AICc(), EBIC(), MDL(), Evidence()),
        *(RobustBICFixed(), RobustBIC(), RobustEBIC()),
        *(
            LeaveOneOut(),
            CrossValidation(),
            Holdout(),
            Bootstrap(),
            CovariancePenalty(),
            DEE(),
        ),
    )
}

NEEDS = {
    "complexity": "every candidate's degrees of freedom",
    "vc_dim": "every candidate's VC dimension",
    "regression": "a numeric response under squared loss",
    "likelihood": "a likelihood",
    "search": "a search over subsets",
    "leverage": "least-squares candidates",
    "residuals": "least-squares or GLM candidates",
    "low_bias": "a low-bias model with residual degrees of freedom",
    "predict": "predictions",
    "refit": (
        "candidates that it can refit (GLMs, and subsets with nbest=1 and no prune_by)"
    ),
}


def resolve(criterion: Any) -> Criterion:
    """Turn a name into its criterion with default options."""
    if isinstance(criterion, str):
        if criterion not in BY_NAME:
            raise ValueError(
                f"{criterion!r} is not a criterion. {suggestion(criterion, BY_NAME)}"
            )
        return BY_NAME[criterion]
    if isinstance(criterion, type):
        raise TypeError(
            f"{criterion.__name__} is a class. Write {criterion.__name__}()."
        )
    if not (
        isinstance(getattr(criterion, "name", None), str)
        and hasattr(criterion, "score")
    ):
        raise TypeError(
            f"{criterion!r} is not a criterion. Give a name such as 'cv', "
            "or an object with name and score."
        )
    return criterion


def resolve_all(criteria: Any) -> tuple[Criterion, ...]:
    if criteria is None:
        return ()
    is_one = isinstance(criteria, str) or not isinstance(criteria, Iterable)
    resolved = tuple(map(resolve, [criteria] if is_one else criteria))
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


def unmet(criterion: Criterion, path: Path) -> list[str]:
    needs = getattr(criterion, "needs", ())
    return [
        n
        for n in needs
        if (path.noise is None if n == "low_bias" else n not in path.offers)
    ]


def check_support(criterion: Criterion, path: Path) -> None:
    if lacking := unmet(criterion, path):
        supported = [name for name, other in BY_NAME.items() if not unmet(other, path)]
        raise ValueError(
            f"{criterion.name!r} needs {NEEDS.get(lacking[0], lacking[0])}, which "
            f"{path.structure or 'this search'} does not have here. "
            f"These criteria work: {listing(supported, len(BY_NAME))}."
        )
