"""statsmodels' GLM families, from a name and to a saved state."""

import copy
from typing import Any, TypeAlias

import numpy as np
from statsmodels.genmod import families

from modelsel_sm.checks import check_option, listing
from modelsel_sm.design.design import Design

Family: TypeAlias = families.Family

_BY_NAME = {
    "gaussian": families.Gaussian,
    "binomial": families.Binomial,
    "poisson": families.Poisson,
    "gamma": families.Gamma,
}
_FIXED_SCALE = (families.Binomial, families.Poisson, families.NegativeBinomial)


def resolve_family(family: Any) -> Family:
    """Make a family from its name, its class or an instance, which is left unchanged."""
    if isinstance(family, str):
        check_option("family", family.lower(), _BY_NAME)
        family = _BY_NAME[family.lower()]
    family = family() if isinstance(family, type) else copy.copy(family)
    if not isinstance(family, families.Family):
        raise TypeError(f"family={family!r} must be a statsmodels family or one of {listing(_BY_NAME)}.")
    if is_binomial(family):
        family.n = 1  # an earlier fit leaves its trials here
    return family


def is_binomial(family: Family | None) -> bool:
    return isinstance(family, families.Binomial)


def is_logistic(family: Family) -> bool:
    return is_binomial(family) and type(family.link) is families.links.Logit


def is_least_squares(family: Family | None) -> bool:
    return family is None or (
        isinstance(family, families.Gaussian) and getattr(family.link, "power", None) == 1
    )


def has_scale(family: Family | None) -> bool:
    return not isinstance(family, _FIXED_SCALE)


def describe(family: Family | None) -> str:
    if family is None or is_least_squares(family):
        return "least squares"
    return f"{type(family).__name__} family, {type(family.link).__name__} link"


def check_response(design: Design, family: Family | None) -> None:
    """Refuse a response that the family cannot model. None stands for least squares."""
    y, label = design.y, design.formula.response.label
    if is_binomial(family):
        if design.classes is not None and len(design.classes) != 2:
            raise ValueError(
                f"A binomial response needs two classes, but {label!r} has "
                f"{listing(design.classes)}. "
                "KNN and Estimators take any number."
            )
        is_bad, needed = (y < 0) | (y > 1), "0 or 1, a proportion, booleans or two labels"
    elif design.trials is not None:
        raise ValueError(
            f"The response {label} has two columns, which needs family='binomial'. "
            "For their sum, write I(a + b)."
        )
    elif design.classes not in (None, (False, True)):
        raise ValueError(
            f"The response {label!r} holds labels ({listing(design.classes or ())}), not numbers. "
            "Use family='binomial' for two classes, or KNN or Estimators for any number."
        )
    elif isinstance(family, families.Gamma | families.InverseGaussian):
        is_bad, needed = y <= 0, "above 0"
    elif is_least_squares(family) or isinstance(family, families.Gaussian):
        return
    else:
        is_bad, needed = y < 0, "0 or more"
    if is_bad.any():
        raise ValueError(
            f"For the {type(family).__name__} family {label!r} must be {needed}, but it is "
            f"{listing(y[is_bad], 3)} in {design.rows.name(is_bad)}."
        )


def draw(family: Family | None, mean: Any, scale: Any, trials: Any, rng: np.random.Generator) -> Any:
    """Draw responses with this mean. ``scale`` is the dispersion of each row."""
    if is_binomial(family):
        return rng.binomial(np.asarray(trials).round().astype(int), mean.clip(0, 1)) / trials
    if isinstance(family, families.Poisson):
        return rng.poisson(mean / scale) * np.asarray(scale, float)
    if isinstance(family, families.Gamma):
        return rng.gamma(1 / scale, mean * scale)
    if family is None or isinstance(family, families.Gaussian):
        return mean + np.sqrt(scale) * rng.standard_normal(len(mean))
    raise ValueError(f"Responses can be simulated for these families only: {listing(_BY_NAME)}.")


def pack_family(family: Family | None) -> Any:
    """Name the family and link if that is all they are, and else keep the object."""
    names = type(family).__name__, type(getattr(family, "link", None)).__name__
    is_named = type(family) in _BY_NAME.values() and names[1] not in ("Power", "CDFLink")
    return names if is_named and hasattr(families.links, names[1]) else family


def unpack_family(packed: Any) -> Family | None:
    if isinstance(packed, tuple):
        return getattr(families, packed[0])(getattr(families.links, packed[1])(), check_link=False)
    return packed
