"""Search among the subsets of a GLM."""

from collections.abc import Sequence

import numpy as np

from modelsel_sm.fitting.fitter import SearchOptions
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets import deviance
from modelsel_sm.kernels.subsets.shortlist import Found
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.models.solver import Fit, Start
from modelsel_sm.support.arrays import IntArray


def best_subsets(fitter: Generalized, space: Space, options: SearchOptions) -> Found:
    if not fitter.family.minimises_deviance:
        raise ValueError(
            f"A fit under the {fitter.family.describe()} does not minimise that "
            "family's deviance, so no subset can be ruled out. Use nbest='all', "
            "or Stepwise."
        )
    norms = qr.column_norms(options.triangle)

    def rank_of(subset: Sequence[int]) -> int:
        columns = space.columns(subset)
        return len(qr.factorise(options.triangle, columns, norms).columns)

    fixed_rank = rank_of(())
    widths = space.widths.tolist()
    is_full_rank = rank_of(range(len(space))) == fixed_rank + sum(widths)

    owner = np.full(len(fitter.everything), len(space))
    for term, block in enumerate(space.blocks):
        owner[block] = term

    def size_of(subset: Subset) -> int:
        if is_full_rank:
            return sum(widths[term] for term in subset)
        return rank_of(subset) - fixed_rank

    def fit(subset: Subset, near: Fit | None) -> deviance.Fit:
        columns = space.columns(subset)
        start = None
        if near is not None and fitter.family.is_convex:
            start = Start(near.family, near.eta, near.moments)
        found = fitter.solve(columns, start)
        bound = found.misfit * (1 - 1e-9) if found.is_converged else 0.0
        return deviance.Fit(
            found.misfit,
            bound,
            found.is_converged,
            lambda: _importance(fitter, owner, len(space), columns, found),
            found,
        )

    return deviance.best_subsets(
        space,
        fit,
        size_of,
        room=fitter.saturation - fixed_rank,
        rounding=(1 + 1e-9) * fitter.solver.least_deviance**0.5,
        nbest=options.nbest,
        pruning=options.pruning and options.pruning(fixed_rank),
        max_seconds=options.max_seconds,
        report=options.report,
    )


def _importance(
    fitter: Generalized, owner: IntArray, terms: int, columns: IntArray, fit: Fit
) -> list[float]:
    """Return each term's Wald statistic: a guide to the search, not a proof."""
    kept = fitter.factorise(columns).columns
    # Under separation those vanish, and the terms that run away matter most.
    variance = fitter.norms[kept] ** -2.0
    if fit.is_converged and not fit.is_separated:
        variance = fitter.columns_of(columns).variances(
            np.abs(fit.moments.curvature), variance
        )
    return np.bincount(owner[kept], fit.params**2 / variance, terms).tolist()
