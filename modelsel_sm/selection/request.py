"""From the user's options to a sample: the kind of response, and how it is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, CriterionLike
from modelsel_sm.core.sample import Sample, Scorer
from modelsel_sm.core.structure import Structure, WrappedStructure
from modelsel_sm.criteria.registry import check_support, resolve
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.families import check_response, resolve_family
from modelsel_sm.families.losses import loss_name, resolve_loss
from modelsel_sm.models.api import noise_level
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count, listing


def as_structures(structure: Any) -> tuple[Structure, ...]:
    structures = (
        tuple(structure) if isinstance(structure, list | tuple) else (structure,)
    )
    for one in structures or [structure]:
        if isinstance(one, type):
            raise TypeError(f"{one.__name__} is a class. Write {one.__name__}().")
        if not hasattr(one, "fit") or hasattr(one, "predict"):
            raise TypeError(
                f"structure={one!r} must be a structure, such as ms.Polynomial() or "
                "ms.BestSubset(), or a list of them. Put estimators in "
                "ms.Estimators({name: estimator})."
            )
    return tuple(
        one if isinstance(one, Structure) else WrappedStructure(one)
        for one in structures
    )


def per_row_options(criteria: Sequence[Criterion]) -> dict[str, Any]:
    return {
        key: value for criterion in criteria for key, value in criterion.per_row.items()
    }


def build_design(
    formula: str,
    data: Any,
    namespace: Mapping[str, Any],
    weights: Any,
    criteria: Sequence[Criterion],
) -> Design:
    return build_designs(
        [formula], data, namespace, weights=weights, extras=per_row_options(criteria)
    )[0]


def as_seed(rng: Any) -> int:
    """Turn a seed, a generator or None (fresh entropy) into a reusable seed."""
    if isinstance(rng, int | np.integer):
        check_count("rng", rng, 0)
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**62))


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(
            f"n_jobs={n_jobs!r} must be None, a number of workers, or -1 for all cores."
        )


def scorer_for(criterion: CriterionLike) -> Scorer:
    """Return a criterion in the form in which it guides a search."""
    resolved = resolve(criterion)

    def score(path: Candidates) -> FloatArray:
        check_support(resolved, path)
        return np.where(
            path.is_sound & ~path.interpolates, resolved.score(path).values, np.inf
        )

    return score


def wants_classes(structures: Sequence[Structure], loss: Any) -> bool:
    return loss_name(loss) in ("zero_one", "log_loss") or any(
        s.classifies for s in structures
    )


def make_sample(
    design: Design,
    structures: Sequence[Structure],
    criteria: tuple[Criterion, ...],
    *,
    sigma: Any,
    family: Any,
    loss: Any,
    rng: Any,
    n_jobs: int | None,
) -> Sample:
    """Settle the family and the loss. No ``structures`` means formulas to compare."""
    check_jobs(n_jobs)
    if design.nobs < 2:
        raise ValueError(
            "There is only one usable row, and choosing a model needs at least two."
        )
    family = None if family is None else resolve_family(family)
    by_likelihood = [s.is_likelihood_based for s in structures] or [True]
    if family is None and wants_classes(structures, loss):
        design = _as_classes(design)
    is_categorical = design.classes is not None or design.trials is not None
    if (
        family is None
        and is_categorical
        and (any(by_likelihood) or design.trials is not None)
    ):
        family = resolve_family("binomial")
    if family is not None:
        check_response(design, family)
        if not family.is_binomial:
            design = replace(design, classes=None)
        elif not is_categorical and np.isin(design.y, (0, 1)).all():
            design = replace(design, classes=(0, 1))

    if loss is None:
        is_voted = design.classes is not None and not all(by_likelihood)
        is_least_squares = family is None or family.is_least_squares
        loss = "zero_one" if is_voted else "squared" if is_least_squares else "deviance"
    resolved = resolve_loss(loss, family, design.classes is not None)
    sample = Sample(
        design,
        family,
        resolved,
        scorer_for,
        noise_level(sigma),
        as_seed(rng),
        n_jobs,
        criteria,
    )
    sample = replace(
        sample, wants_blas_threads=any(s.wants_blas_threads for s in structures)
    )
    if sigma is not None and not sample.is_regression:
        raise ValueError(
            "sigma is for a numeric response under squared loss. Leave it out."
        )
    return sample


def _as_classes(design: Design) -> Design:
    """Read a response of whole numbers as labels."""
    if design.classes is not None or design.trials is not None:
        return design
    values, codes = np.unique(design.y, return_inverse=True)
    if (is_fraction := values % 1 != 0).any():
        raise ValueError(
            f"Classification needs classes, but {design.formula.response.label!r} has "
            f"values such as {listing(values[is_fraction], 3)}. Make it labels or "
            "booleans, or use another loss."
        )
    if set(values) <= {0, 1}:
        return replace(design, classes=(0, 1))
    return replace(
        design, y=codes.astype(float), classes=tuple(values.astype(int).tolist())
    )
