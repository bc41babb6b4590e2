"""From the user's options to a sample: the kind of response, and how it is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, CriterionLike
from modelsel_sm.core.sample import DataLike, Sample, Scorer
from modelsel_sm.core.structure import Structure, StructureLike, WrappedStructure
from modelsel_sm.criteria.registry import check_support, resolve
from modelsel_sm.design.build import build_designs
from modelsel_sm.design.design import Design
from modelsel_sm.families import check_response, resolve_family
from modelsel_sm.families.losses import CLASS_LOSSES, UserLoss, loss_name, resolve_loss
from modelsel_sm.families.ranking import can_rank
from modelsel_sm.models.api import noise_level
from modelsel_sm.models.arguments import FamilyLike, Sigma, Weights
from modelsel_sm.paths.subsets import batchwise
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.batches import check_jobs
from modelsel_sm.support.checks import check_count, listing

Structures: TypeAlias = StructureLike | Sequence[StructureLike]
"""A structure, or a list of them whose candidates compete."""

LossLike: TypeAlias = str | UserLoss
"""A loss's name, or a function of the response and the predictions."""

Seed: TypeAlias = int | np.integer | np.random.Generator | None
"""A seed, a generator to draw one from, or None for fresh entropy."""


def as_structures(structure: Structures) -> tuple[Structure, ...]:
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
    data: DataLike,
    namespace: Mapping[str, Any],
    weights: Weights | None,
    criteria: Sequence[Criterion],
) -> Design:
    extras = per_row_options(criteria)
    designs = build_designs([formula], data, namespace, weights=weights, extras=extras)
    return designs[0]


def as_seed(rng: Seed) -> int:
    """Turn a seed, a generator or None (fresh entropy) into a reusable seed."""
    if isinstance(rng, int | np.integer):
        check_count("rng", rng, 0)
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**62))


def scorer_for(criterion: CriterionLike) -> Scorer:
    """Return a criterion in the form in which it guides a search."""
    resolved = resolve(criterion)

    def score(path: Candidates) -> FloatArray:
        check_support(resolved, path)
        can_win = path.is_sound & ~path.interpolates
        return np.where(can_win, resolved.score(path).values, np.inf)

    return batchwise(resolved.name, score)


def wants_classes(structures: Sequence[Structure], loss: LossLike | None) -> bool:
    is_class_loss = loss_name(loss) in CLASS_LOSSES
    return is_class_loss or any(s.classifies for s in structures)


def make_sample(
    design: Design,
    structures: Sequence[Structure],
    criteria: tuple[Criterion, ...],
    *,
    sigma: Sigma | None,
    family: FamilyLike | None,
    loss: LossLike | None,
    rng: Seed,
    n_jobs: int | None,
) -> Sample:
    """Settle the family and the loss. No ``structures`` means all fit likelihoods."""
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
        if design.classes is not None and not all(by_likelihood):
            loss = "zero_one"
        elif family is None or family.is_least_squares:
            loss = "squared"
        else:
            loss = "deviance"
    resolved = resolve_loss(loss, family, design.classes is not None)
    if resolved.is_auc and not can_rank(design.y):
        raise ValueError(
            f"loss='auc' needs two classes, but {design.formula.response.label!r} has "
            "only one in the usable rows. Check the response."
        )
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
    wants_blas_threads = any(s.wants_blas_threads for s in structures)
    sample = replace(sample, wants_blas_threads=wants_blas_threads)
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
    classes = tuple(values.astype(int).tolist())
    return replace(design, y=codes.astype(float), classes=classes)
