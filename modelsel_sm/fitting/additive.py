"""Fit an additive model at REML's penalties, and at multiples of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.sample import Sample
from modelsel_sm.families import Family, Response, pack_family, unpack_family
from modelsel_sm.fitting.additive_plan import Plan
from modelsel_sm.fitting.additive_terms import Coding, code_terms
from modelsel_sm.kernels.additive.columns import Block, mirrored
from modelsel_sm.kernels.additive.prior import PenaltyPrior
from modelsel_sm.kernels.additive.problem import AdditiveProblem, raw_products
from modelsel_sm.kernels.additive.reml import (
    Squares,
    choose_penalties,
    penalised_root,
    solve,
)
from modelsel_sm.kernels.gram import Root
from modelsel_sm.models.additive_basis import AdditiveBasis
from modelsel_sm.models.penalised_solver import Outcome, PenalisedSolver, information
from modelsel_sm.models.solver import Fit
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.progress import tracked

OVERDISPERSED = 1.5
"""Past this Pearson dispersion, a family's own variance is not believed."""
_MOST_ROUNDS = 50
_ENOUGH = 1e-3
_SETTLED = 1e-2
"""Penalties that a round changes by under this share are final."""
_ROUGH_TOLERANCE = 1e-6
_FOLD_TOLERANCE = 1e-7
_TOLERANCE = 1e-11


class AdditiveFits(NamedTuple):
    basis: AdditiveBasis
    coding: Coding
    penalties: FloatArray
    """REML's, for each group."""
    params: FloatArray
    """Of the coding's columns, with a column for each multiple."""
    outcomes: list[Outcome]
    """Least squares has none, since its RSS is more exact from the residuals."""
    rounding: float
    """What REML added to the deviance."""
    products: FloatArray | None = None
    """For least squares, ZᵀWZ."""
    roots: list[Root] | None = None
    """Likewise, those of ZᵀWZ + Λ."""

    def information(self, sample: Sample, place: int) -> FloatArray:
        """Return one fit's ZᵀWZ, where W has its working weights."""
        if self.products is not None:
            return self.products
        response = sample.response
        transform = self.coding.transform
        family = self.outcomes[place].family if self.outcomes else sample.fitted_family
        params = transform @ self.params[:, place]
        raw = np.zeros((self.basis.width, self.basis.width))
        for rows, block in _blocks(self.basis):
            eta = block.times(params) + response.offset[rows]
            own = Response.of(response.y[rows], response.weights[rows])
            block.add_products(information(family, own, eta), raw)
        return transform.T @ mirrored(raw) @ transform

    def state(self) -> saving.State:
        outcomes = [(pack_family(own.family), *own[1:]) for own in self.outcomes]
        return {
            "basis": self.basis.state(),
            "coding": self.coding.state(),
            "penalties": self.penalties,
            "params": self.params,
            "outcomes": outcomes,
            "rounding": self.rounding,
        }

    @classmethod
    def from_state(cls, sample: Sample, state: saving.State) -> "AdditiveFits":
        outcomes = [
            Outcome(cast(Family, unpack_family(family)), *rest)
            for family, *rest in state["outcomes"]
        ]
        return cls(
            AdditiveBasis(sample.design, **state["basis"]),
            Coding.from_state(state["coding"]),
            state["penalties"],
            state["params"],
            outcomes,
            state["rounding"],
        )


def fit_additive(
    sample: Sample, plan: Plan, multiples: Sequence[float]
) -> AdditiveFits:
    """The multiples fall, and 1 is among them."""
    basis = AdditiveBasis(sample.design, plan.knots, plan.thin_ends)
    if sample.is_least_squares:
        return _fit_least_squares(sample, plan, basis, multiples)
    return _Generalized(sample, plan, basis).fits(multiples)


def _blocks(basis: AdditiveBasis) -> Iterator[tuple[slice, Block]]:
    return tracked(basis.blocks(basis.design.rows), "Reading", "blocks")


def _fit_least_squares(
    sample: Sample, plan: Plan, basis: AdditiveBasis, multiples: Sequence[float]
) -> AdditiveFits:
    response = sample.response
    weights = response.weights
    y = response.y - response.offset
    # Centred and scaled, its sum of squares keeps its digits and cannot overflow.
    level = np.average(y, weights=weights) * basis.design.formula.intercept
    size = np.abs(y - level).max() or 1.0
    y = (y - level) / size

    raw: FloatArray = np.zeros((basis.width, basis.width))
    targets = np.zeros(basis.width)
    for rows, block in _blocks(basis):
        block.add_products(weights[rows], raw)
        targets += block.transposed(weights[rows] * y[rows])
    raw = mirrored(raw)
    coding = code_terms(basis, raw, plan.ranks, plan.included)
    products = coding.transform.T @ raw @ coding.transform
    targets = targets @ coding.transform
    squares = Squares(products, targets, float(weights @ y**2), sample.nobs, True)

    prior = PenaltyPrior(coding.kinds, sample.nobs, float(weights.mean()))
    penalties = choose_penalties(squares, coding.groups, prior)
    ridge = coding.groups.spread(penalties)
    roots = [penalised_root(products, multiple * ridge) for multiple in multiples]
    params = size * np.column_stack([solve(root, targets) for root in roots])
    params[:1] += level
    rounding = size**2 * squares.rounding
    return AdditiveFits(basis, coding, penalties, params, [], rounding, products, roots)


class _Generalized:
    """Penalised quasi-likelihood: alternate a fit with REML on its working model."""

    def __init__(self, sample: Sample, plan: Plan, basis: AdditiveBasis) -> None:
        self._sample = sample
        self._basis = basis
        blocks = list(_blocks(basis))
        raw = raw_products(lambda: blocks, basis.width, sample.response.weights)
        self._coding = code_terms(basis, raw, plan.ranks, plan.included)
        self._problem = AdditiveProblem(lambda: blocks, self._coding.transform)

    def _solver(self, tolerance: float) -> PenalisedSolver:
        sample = self._sample
        return PenalisedSolver(sample.fitted_family, sample.response, tolerance)

    def fits(self, multiples: Sequence[float]) -> AdditiveFits:
        penalties, fit, rounding = self._choose_penalties()
        ridge = self._coding.groups.spread(penalties)
        solver = self._solver(_FOLD_TOLERANCE if self._sample.is_fold else _TOLERANCE)
        middle = multiples.index(1)
        fits: dict[int, Fit] = {}
        order = [*range(middle, -1, -1), *range(middle + 1, len(multiples))]
        for place in tracked(order, "Fitting", "penalties"):
            self._problem.penalise(multiples[place] * ridge)
            back = 1 if place < middle else -1
            earlier = [fits[i] for i in (place + 2 * back, place + back) if i in fits]
            fits[place] = solver.fit_next(self._problem, earlier or [fit])
        ordered = [fits[place] for place in range(len(multiples))]
        params = np.column_stack([fit.params for fit in ordered])
        outcomes = list(map(Outcome.of, ordered))
        return AdditiveFits(
            self._basis, self._coding, penalties, params, outcomes, rounding
        )

    def _start(self, solver: PenalisedSolver) -> Fit:
        """Fit the unpenalised columns, which are orthonormal."""
        response = self._sample.response
        count = self._coding.transform.shape[1]
        matrix = self._problem.times(np.eye(count, self._coding.groups.free))
        fit = solver.unpenalised(matrix, self._sample.is_fold)
        shares = response.weights / response.weights.sum()
        params = np.zeros(count)
        params[: matrix.shape[1]] = (shares * (fit.eta - response.offset)) @ matrix
        return fit._replace(params=params)

    def _choose_penalties(self) -> tuple[FloatArray, Fit, float]:
        groups = self._coding.groups
        solver = self._solver(_ROUGH_TOLERANCE)
        fit = self._start(solver)
        weight = float(self._weights(fit).mean())
        prior = PenaltyPrior(self._coding.kinds, self._sample.nobs, weight)
        penalties = choose_penalties(self._working(fit), groups, prior, None, _ENOUGH)
        for _ in tracked(range(_MOST_ROUNDS), "Smoothing", "rounds"):
            self._problem.penalise(groups.spread(penalties))
            fit = solver.fit(self._problem, fit.params, fit.eta, fit.family)
            old = penalties
            squares = self._working(fit)
            penalties = choose_penalties(squares, groups, prior, old, _ENOUGH)
            if np.allclose(penalties, old, rtol=_SETTLED, atol=0):
                break
        return penalties, fit, squares.rounding * squares.has_scale

    def _weights(self, fit: Fit) -> FloatArray:
        return information(fit.family, self._sample.response, fit.eta)

    def _working(self, fit: Fit) -> Squares:
        """Return the least-squares problem that matches the deviance at a fit."""
        weights = self._weights(fit)
        score = fit.moments.score
        products = self._problem.products(weights)
        # The working response is Zβ + score/weights. REML ignores its free part.
        params = fit.params.copy()
        params[: self._coding.groups.free] = 0
        pull = self._problem.transposed(score)
        targets = products @ params + pull
        pearson = score @ (score / np.maximum(weights, 1e-300))
        total = float(pearson + params @ (targets + pull))
        # Taking overdispersed counts at their word, REML would fit all their noise.
        is_wide = pearson > OVERDISPERSED * len(score)
        has_scale = fit.family.estimates_dispersion
        has_scale |= bool(is_wide) and self._sample.may_be_overdispersed
        return Squares(products, targets, total, len(score), has_scale)
