"""Families from a name, from statsmodels and from a saved state."""

import copy
from dataclasses import fields, replace
from typing import Any

import numpy as np
from statsmodels.genmod import families as stock

from modelsel_sm import saving
from modelsel_sm.design.design import Design
from modelsel_sm.families.binomial import Binomial
from modelsel_sm.families.custom import Custom
from modelsel_sm.families.family import Family
from modelsel_sm.families.gaussian import Gaussian
from modelsel_sm.families.links import link_of, named_link
from modelsel_sm.families.negative_binomial import NegativeBinomial
from modelsel_sm.families.power import Gamma, InverseGaussian, Poisson, Tweedie
from modelsel_sm.support.checks import check_option, check_positive, listing

_KINDS: dict[str, type[Family]] = {
    kind.__name__: kind
    for kind in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        InverseGaussian,
        NegativeBinomial,
        Tweedie,
    )
}

LEAST_SQUARES = Gaussian(named_link("Identity"))

BY_NAME: dict[str, Family] = {
    "gaussian": LEAST_SQUARES,
    "binomial": Binomial(named_link("Logit")),
    "poisson": Poisson(named_link("Log")),
    "gamma": Gamma(named_link("InversePower")),
    "negative_binomial": NegativeBinomial(named_link("Log"), is_estimated=True),
    "quasibinomial": Binomial(named_link("Logit"), is_quasi=True),
    "quasipoisson": Poisson(named_link("Log"), is_quasi=True),
}

_PROBE = np.array([0.1, 0.45, 0.8])


def resolve_family(family: object) -> Family:
    """Make a family from its name, or from statsmodels' class or instance."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str):
        check_option("family", family.lower(), BY_NAME)
        return BY_NAME[family.lower()]
    given = family() if isinstance(family, type) else family
    if not isinstance(given, stock.Family):
        raise TypeError(
            f"family={family!r} must be a statsmodels family or one of "
            f"{listing(BY_NAME, 10)}."
        )
    return _from_statsmodels(given)


def _from_statsmodels(given: stock.Family) -> Family:
    link = link_of(given.link)
    kinds = (kind for kind in _KINDS.values() if isinstance(given, kind.original))
    kind = next(kinds, None)
    if kind is None:
        parent: Family = Tweedie(link) if given.valid[0] >= 0 else LEAST_SQUARES
        return Custom(link, given=copy.copy(given), parent=parent)

    if kind is NegativeBinomial:
        check_positive("alpha", given.alpha)
    shape = {name: np.asarray(getattr(given, name)).item() for name in kind.shape}
    parent = kind(link, **shape)
    has_own_methods = any(
        callable(getattr(kind.original, name, None)) and name != "variance"
        for name in vars(given)
    )
    variances = given.variance(_PROBE)
    has_own_variance = not np.allclose(variances, parent.variance(_PROBE), 1e-12, 0)
    if type(given) is kind.original and not has_own_methods and not has_own_variance:
        return parent
    given = copy.copy(given)
    if parent.is_binomial:
        given.n = 1  # an earlier fit leaves its trials here
    return Custom(link, given=given, parent=parent)


def check_response(design: Design, family: Family) -> None:
    """Refuse a response that the family cannot model."""
    label = design.formula.response.label
    if family.is_binomial:
        if design.classes is not None and len(design.classes) != 2:
            raise ValueError(
                f"A binomial response needs two classes, but {label!r} has "
                f"{listing(design.classes)}. KNN and Estimators take any number."
            )
    elif design.trials is not None:
        raise ValueError(
            f"The response {label} has two columns, which needs family='binomial'. "
            "For their sum, write I(a + b)."
        )
    elif design.classes not in (None, (False, True)):
        raise ValueError(
            f"The response {label!r} holds labels ({listing(design.classes or ())}), "
            "not numbers. Use family='binomial' for two classes, or KNN or Estimators "
            "for any number."
        )
    is_bad, needed = family.invalid(design.y)
    if is_bad.any():
        raise ValueError(
            f"For the {family.name} family {label!r} must be {needed}, but it is "
            f"{listing(design.y[is_bad], 3)} in {design.rows.name(is_bad)}."
        )


def pack_family(family: Family | None) -> saving.State | None:
    """Return a family as plain values. Only one of the user's own holds code."""
    if family is None:
        return None
    if isinstance(family, Custom) or family.link.options is None:
        state = {"statsmodels": saving.pack_code(family.to_statsmodels())}
        return state | {"is_quasi": family.is_quasi}
    options: dict[str, Any] = {f.name: getattr(family, f.name) for f in fields(family)}
    options["link"] = (family.link.name, family.link.options)
    return {"kind": type(family).__name__, "options": options}


def unpack_family(state: saving.State | None) -> Family | None:
    if state is None:
        return None
    if "statsmodels" in state:
        family = _from_statsmodels(saving.unpack_code(state["statsmodels"]))
        return replace(family, is_quasi=state["is_quasi"])
    name, link_options = state["options"]["link"]
    options = state["options"] | {"link": named_link(name, **link_options)}
    return _KINDS[state["kind"]](**options)
