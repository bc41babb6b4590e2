"""The lasso's candidates: penalised fits, each perhaps moved towards a refit.

A candidate's *relaxation* is the share of the way from the penalised coefficients to
the unpenalised fit of the same terms. If those are 1 and 3, then 0.25 gives 1.5. The
candidate with alpha = 0 has every term, and goes the whole way.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.families import pack_family, unpack_family
from modelsel_sm.fitting.lasso import Net
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.models.solver import Solver
from modelsel_sm.support.arrays import FloatArray, IntArray

_RELAXATIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
_WINDOW = 0.25
"""How far either side of a penalty, in its logarithm, entering terms are counted."""


class Blends:
    """The candidates at some falling penalties, or by default at the net's own."""

    alphas: FloatArray
    relaxations: FloatArray
    columns: IntArray
    """Those of the design that any candidate uses."""
    params: FloatArray
    """A row for each of those, and a column for each candidate."""

    def __init__(self, net: Net, alphas: FloatArray | None) -> None:
        self._net = net
        self.is_default = alphas is None
        self._fits = fits = net.fit(None if alphas is None else alphas[alphas > 0])
        self.columns, self.params = net.in_design(fits)
        shares = _RELAXATIONS if net.options.relax else _RELAXATIONS[:1]
        count = len(fits.alphas)
        self._bases = np.repeat(np.arange(count), len(shares))
        """Each candidate's place among the penalties."""
        self.alphas = fits.alphas[self._bases]
        self.relaxations = np.tile(shares, count)
        self._shares = self.relaxations.copy()
        self._column_sets = self._refitted_columns() if net.options.relax else {}
        self._shares[~np.isin(self._bases, list(self._column_sets))] = 0
        if alphas is not None and not alphas.all():
            self._add_unpenalised(count)
        if self._column_sets:
            self._blend()
        else:
            self.params = self.params[:, self._bases]

    def _refitted_columns(self) -> dict[int, IntArray]:
        """Return each penalty's columns, unless they are too many for a refit."""
        outline = self._net.outline
        column_sets = (
            outline.columns_of(outline.terms_with(self.columns[own != 0]))
            for own in self.params.T
        )
        nobs = self._net.sample.nobs
        return {place: own for place, own in enumerate(column_sets) if len(own) < nobs}

    def _add_unpenalised(self, place: int) -> None:
        self._bases = np.append(self._bases, place)
        self.alphas = np.append(self.alphas, 0.0)
        self.relaxations = np.append(self.relaxations, 0.0)
        self._shares = np.append(self._shares, 1.0)
        self.params = np.pad(self.params, [(0, 0), (0, 1)])
        self._column_sets[place] = self._net.fitter.everything

    def _blend(self) -> None:
        fitter = self._net.fitter
        distinct = {own.tobytes(): own for own in self._column_sets.values()}
        number = {key: place for place, key in enumerate(distinct)}
        column_sets = list(distinct.values())
        self._totals = fitter.measure(column_sets)
        self._refit_of = np.zeros(len(self._bases), dtype=int)
        for base, own in self._column_sets.items():
            self._refit_of[self._bases == base] = number[own.tobytes()]

        columns = np.unique(np.concatenate([self.columns, *column_sets]))
        params = fitter.params(column_sets)[columns][:, self._refit_of]
        params = np.where(self._shares > 0, params, 0) * self._shares
        shrunken = self.params[:, self._bases] * (1 - self._shares)
        params[np.searchsorted(columns, self.columns)] += shrunken
        self.columns = columns
        self.params = params

    @cached_property
    def complexity(self) -> FloatArray:
        shrunken = np.append(self._net.complexity(self._fits), 0)[self._bases]
        if not self._column_sets:
            return shrunken
        refitted = self._totals.rank[self._refit_of] + self._jumps()[self._bases]
        return shrunken + self._shares * (refitted - shrunken)

    def _jumps(self) -> FloatArray:
        """Return what choosing its terms adds to the rank of each penalty's refit.

        A refit jumps when a term enters, and so follows the noise further than its rank
        says. The expected excess is the number of terms that enter as ln alpha falls
        by 1. That is exact for orthogonal columns, and close for others.
        """
        net = self._net
        alphas = self._fits.alphas
        if not net.options.relax:
            return np.zeros(len(alphas) + 1)
        around = np.outer(np.exp([_WINDOW, -_WINDOW]), alphas)
        rising, places = np.unique(around.ravel(), return_inverse=True)
        counts = net.active(net.fit(rising[::-1])).sum(axis=1)[::-1]
        before, after = counts[places].reshape(around.shape)
        rate = np.maximum(after - before, 0) / (2 * _WINDOW)
        if net.options.adaptive:
            # Its threshold goes with the root of alpha.
            rate *= 2
        has_terms = net.active(self._fits).sum(axis=1) > net.basis.free
        return np.append(rate * has_terms, 0)

    @cached_property
    def outcomes(self) -> Sequence[Outcome]:
        shrunken = self._fits.outcomes
        return [
            self._blended_outcome(place) if share else shrunken[self._bases[place]]
            for place, share in enumerate(self._shares.tolist())
        ]

    @cached_property
    def _matrix(self) -> FloatArray:
        return self._net.sample.design.matrix()[:, self.columns]

    def _blended_outcome(self, place: int) -> Outcome:
        sample = self._net.sample
        family = sample.fitted_family
        params = self.params[:, place]
        is_sound = self._totals.is_sound
        is_converged = is_sound is None or bool(is_sound[self._refit_of[place]])
        if self.alphas[place]:
            is_converged &= self._fits.outcomes[self._bases[place]].is_converged
        if sample.is_least_squares:
            # The mean is fitted exactly, so the triangle's first row is only rounding.
            r = self._net.fitter.r[int(sample.design.formula.intercept) :]
            residual = r[:, -1] - r[:, self.columns] @ params
            return Outcome(family, float(residual @ residual), is_converged)
        response = sample.response
        eta = self._matrix @ params + response.offset
        with np.errstate(all="ignore"):
            family = family.with_shape_for(response, family.link.mean(eta))
        deviance = Solver(family, response).deviance_at(eta)
        return Outcome(family, deviance, is_converged and deviance < np.inf)


class SavedBlends(NamedTuple):
    """The same as they were saved, which no later solver can change."""

    is_default: bool
    alphas: FloatArray
    relaxations: FloatArray
    columns: IntArray
    params: FloatArray
    complexity: FloatArray
    outcomes: Sequence[Outcome]

    @classmethod
    def from_state(cls, state: saving.State) -> "SavedBlends":
        families = list(map(unpack_family, state["families"]))
        outcomes = [
            Outcome(families[number], *rest) for number, *rest in state["outcomes"]
        ]
        return cls._make([*(state[name] for name in cls._fields[:-1]), outcomes])


def state_of(blends: Blends | SavedBlends) -> saving.State:
    families = list(dict.fromkeys(outcome.family for outcome in blends.outcomes))
    return {
        "is_default": blends.is_default,
        "alphas": blends.alphas,
        "relaxations": blends.relaxations,
        "columns": blends.columns,
        "params": blends.params,
        "complexity": blends.complexity,
        "families": list(map(pack_family, families)),
        "outcomes": [
            (families.index(family), float(deviance), bool(is_converged))
            for family, deviance, is_converged in blends.outcomes
        ],
    }
