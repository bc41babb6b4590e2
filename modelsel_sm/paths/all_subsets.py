"""Every admissible subset of a formula's terms: listed, or weighted by a criterion.

Least squares gets every RSS from arrays, millions to a second (``walked_subsets``). A
GLM fits each subset, in stacks if it can (``stacked_subsets``). Where that is too much
work, ``sampled_subsets`` estimates the sums.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import cast

import numpy as np

from modelsel_sm.core.abilities import Blend, Search, SubsetSums, Weighting
from modelsel_sm.core.estimates import Estimates, Widening
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.stacks import Stack, stack_of
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets import sums as by_arrays
from modelsel_sm.kernels.subsets.admissible import (
    MOST_MASKED,
    Admissible,
    TooManySubsetsError,
)
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.fitted_subsets import FittedSubsets, OneByOne
from modelsel_sm.paths.sampled_subsets import LEAST_FITS, Effort, Estimate, is_scorable
from modelsel_sm.paths.search import Listing, Searcher, SearchPath
from modelsel_sm.paths.stacked_subsets import StackedSubsets
from modelsel_sm.paths.stand_in import Quadratic, StandIn
from modelsel_sm.paths.subset_fits import SubsetFits, heaviest_holding, subsets_of
from modelsel_sm.paths.subset_names import check_coding, subset_named
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.paths.walked_subsets import WalkedSubsets
from modelsel_sm.support.arrays import FloatArray, row_blocks

MOST_LISTED = 2**20
MOST_FITTED = 2**15
MOST_STACKED = 2**17
MOST_IN_SET = 2**15
_LEAST_STACKED = 32
_ALWAYS_WALKED_TERMS = 26
_MOST_OPERATIONS = 1e9

THOROUGH = Effort(fitting=3e9, sampling=3.5e9, population=2**17, most_terms=1000)
QUICK = Effort(fitting=3e8, sampling=2e9, population=2**15, most_terms=200)


class AllSubsets:
    """The subsets that a search stands for.

    With ``is_exact``, sums are sampled only where they cannot be exact at all. With
    ``is_any_size``, they go on past the size at which the search chose to stop.
    """

    def __init__(
        self,
        searcher: Searcher,
        terms: Terms,
        fitter: Fitter,
        is_exact: bool = False,
        is_any_size: bool = False,
    ) -> None:
        self._terms = terms
        self._fitter = fitter
        self._is_exact = is_exact
        self._is_any_size = is_any_size
        self._stacked: StackedSubsets | None = None
        self._fits = SubsetFits(searcher, terms, fitter)
        self._space = terms.space(fitter)
        if is_any_size:
            self._space = replace(self._space, max_terms=len(self._space))

    @cached_property
    def _admissible(self) -> Admissible:
        return Admissible(self._space)

    @cached_property
    def _is_by_arrays(self) -> bool:
        """Whether arrays can give every RSS, however slowly."""
        space = self._space
        if not self._fitter.sample.is_least_squares or len(space) > MOST_MASKED:
            return False
        if len(space) <= _ALWAYS_WALKED_TERMS:
            return True
        return self._operations < _MOST_OPERATIONS * space.widths.max()

    @property
    def _operations(self) -> float:
        return by_arrays.operations(self._admissible)

    def _subsets(self, limit: int) -> list[Subset] | None:
        """Return every subset, or None if there are more than this."""
        space = self._space
        if by_arrays.count_subsets(space.independent_terms, space.max_terms) > limit:
            return None
        subsets = list(islice(space.subsets(), limit + 1))
        return subsets if len(subsets) <= limit else None

    def listing(self) -> Listing:
        """Return every subset, by complexity and then by fit."""
        subsets = self._subsets(MOST_LISTED if self._is_by_arrays else MOST_FITTED)
        if subsets is None:
            raise self._too_many()
        subsets.sort(key=lambda subset: (len(subset), subset))
        totals = self.measure(subsets)

        # Subsets that tie to within rounding keep the order of their terms.
        order = np.lexsort([totals.deviance, totals.rank])
        ordered = totals.take(order)
        is_close = np.diff(ordered.deviance) <= 2 * TIE * ordered.deviance[1:]
        is_tied = is_close & (np.diff(ordered.rank) == 0)
        tie_groups = np.concatenate([[0], ~is_tied]).cumsum()
        order = order[np.lexsort([order, tie_groups])]
        listed = [subsets[place] for place in order.tolist()]
        return Listing(listed, [True] * len(listed), totals.take(order))

    def measure(self, subsets: Sequence[Subset]) -> Totals:
        if self._is_by_arrays:
            return self._from_arrays(subsets)
        return self._fits.path(subsets).totals

    def _too_many(self) -> ValueError:
        count = len(self._space)
        is_quick = self._fitter.sample.is_least_squares and count <= MOST_MASKED
        limit = MOST_LISTED if is_quick else MOST_FITTED
        return ValueError(
            f"nbest='all' on {count} terms is past the limit of {limit:,} rows. Use a "
            "number for nbest, or a smaller max_terms. Probabilities and averages "
            "cover every subset whatever nbest is."
        )

    def _from_arrays(self, subsets: Sequence[Subset]) -> Totals:
        rss, rank, masks = by_arrays.every_rss(self._fitter.r, self._admissible)
        bits = [1 << term for term in range(len(self._space))]
        wanted = [sum(map(bits.__getitem__, subset)) for subset in subsets]
        order = np.argsort(masks)
        places = order[np.searchsorted(masks[order], wanted)]
        return Totals(self._fitter.sample.floored(rss[places]), rank[places])

    def sums(
        self,
        path: Search,
        weightings: Sequence[Weighting],
        *,
        with_params: bool = False,
        is_quick: bool = False,
    ) -> Sequence[SubsetSums | None]:
        """Sum each weighting over every subset, exactly if that is affordable."""
        search = cast(SearchPath, path)
        effort = QUICK if is_quick else THOROUGH
        with self._fitter.sample.computing():
            sums = self._sums(search, weightings, with_params, effort)
        return [own and self._with_included(own) for own in sums]

    def _with_included(self, sums: SubsetSums) -> SubsetSums:
        """Add the included terms, which have all the weight and no error."""
        inclusion = np.ones(len(self._terms.all))
        inclusion[self._terms.free] = sums.inclusion
        if sums.inclusion_error is None:
            return sums._replace(inclusion=inclusion)
        error = np.zeros(len(inclusion))
        error[self._terms.free] = sums.inclusion_error
        return sums._replace(inclusion=inclusion, inclusion_error=error)

    def _sums(
        self,
        path: SearchPath,
        weightings: Sequence[Weighting],
        with_params: bool,
        effort: Effort,
    ) -> Sequence[SubsetSums | None]:
        if self._is_walked:
            return self._walked.sums(weightings, with_params)
        if fitted := self._fitted(path, weightings, effort):
            return fitted.sums(weightings, with_params)

        sums = self._sampled(path, weightings, with_params, effort)
        if not all(sums) and (subsets := self._subsets(MOST_FITTED)):
            return OneByOne(self._fits, subsets).sums(weightings, with_params)
        return sums

    @property
    def _is_walked(self) -> bool:
        if not self._is_by_arrays:
            return False
        return self._is_exact or self._operations < _MOST_OPERATIONS

    @property
    def _walked(self) -> WalkedSubsets:
        return WalkedSubsets(self._fits, self._admissible)

    def _fitted(
        self, path: SearchPath, weightings: Sequence[Weighting], effort: Effort
    ) -> FittedSubsets | None:
        """Fit every subset, if that is affordable."""
        most_fits = MOST_FITTED
        if not self._is_exact:
            most_fits = min(self._affordable_fits(path, weightings, effort), most_fits)
        if self._is_worth_stacking(path, weightings, effort) and (
            stacked := self._in_stacks(most_fits)
        ):
            return stacked
        subsets = self._subsets(most_fits)
        return OneByOne(self._fits, subsets) if subsets else None

    @cached_property
    def _stack(self) -> Stack | None:
        if not isinstance(self._fitter, Generalized):
            return None
        return stack_of(self._fitter, self._space.fixed)

    def _is_worth_stacking(
        self, path: SearchPath, weightings: Sequence[Weighting], effort: Effort
    ) -> bool:
        if len(self._space) > MOST_MASKED or self._fitter.sample.is_least_squares:
            return False
        count = self._admissible.counts[-1]
        if not len(path) + _LEAST_STACKED < count <= MOST_STACKED or not self._stack:
            return False
        if not self._is_exact and count * self._stack.work() > effort.fitting:
            return False
        # A criterion that reads more than sizes and deviances refuses these.
        one = SubsetTotals(
            self._terms,
            self._fitter,
            path.totals.take([0]),
            path.term_counts[:1],
            self._fits.members(path.subsets[:1]).dot,
        )
        try:
            for weighting in weightings:
                weighting.log_weights(one)
        except ValueError:
            return False
        return True

    def _in_stacks(self, most_unsettled: int) -> StackedSubsets | None:
        """They are fitted only once, but what was asked before changes no answer."""
        if self._stacked is None and self._stack is not None:
            stacked = StackedSubsets(self._fits, self._admissible, self._stack)
            self._stacked = stacked if stacked.fit(most_unsettled) else None
        if self._stacked is None or self._stacked.unsettled > most_unsettled:
            return None
        return self._stacked

    def _sampled(
        self,
        path: SearchPath,
        weightings: Sequence[Weighting],
        with_params: bool,
        effort: Effort,
    ) -> list[SubsetSums | None]:
        sums: list[SubsetSums | None] = [None] * len(weightings)
        if len(self._space) > effort.most_terms:
            return sums
        stand_in = self._stand_in(path, weightings)
        usable = [i for i, own in enumerate(weightings) if stand_in.can_score(own)]
        groups = [[i] for i in usable]
        if usable and is_scorable(self._admissible):
            groups = [usable]
        listed = self._fits.members(path.subsets)
        for group in groups:
            own = [weightings[i] for i in group]
            share = effort.shared_by(len(groups))
            estimate = Estimate(
                self._fits, self._admissible, stand_in, own, listed, share
            )
            with suppress(TooManySubsetsError):
                for i, found in zip(group, estimate.sums(with_params), strict=True):
                    sums[i] = found
        return sums

    def _affordable_fits(
        self, path: SearchPath, weightings: Sequence[Weighting], effort: Effort
    ) -> int:
        """Count the fits that the work allows, if they are like those in the table."""
        some = path.subsets[:: len(path) // LEAST_FITS + 1]
        separated = float(self._fits.is_separated(some).mean())
        work = self._fits.work(self._fits.members(some), weightings, separated)
        return len(path) + max(int(effort.fitting / work), LEAST_FITS)

    def _stand_in(self, path: SearchPath, weightings: Sequence[Weighting]) -> StandIn:
        if not isinstance(self._fitter, Generalized):
            return StandIn(self._terms, self._fitter)
        # The largest winner's neighbours cost the most to fit.
        best = max(int(weighting.listed.argmax()) for weighting in weightings)
        return Quadratic(self._terms, self._fitter, path.column_sets[best])

    def predict(self, rows: Rows, params: FloatArray, shares: FloatArray) -> FloatArray:
        """Average the predictions of columns of coefficients."""
        predictions = np.empty(len(rows))
        for block in row_blocks(len(rows), sum(params.shape)):
            eta = self._fitter.linear_predictor(rows.take(block), params)
            predictions[block] = self._fitter.mean(eta) @ shares
        return predictions

    @cached_property
    def coded(self) -> "AllSubsets":
        if not self._fitter.design.indicators:
            return self
        check_coding(self._terms, self._space)
        fitter = make_fitter(self._fitter.sample, self._terms.design)
        options = (self._is_exact, self._is_any_size)
        return AllSubsets(self._fits.searcher, self._terms, fitter, *options)

    @property
    def design(self) -> Design:
        return self._fitter.design

    def estimates(
        self,
        path: Search,
        blend: Blend,
        weighting: Callable[[], Weighting],
        widening: Widening,
    ) -> Iterable[Estimates]:
        if blend.log_total is not None:
            return [self._walked.estimates(weighting(), blend.log_total, widening)]
        packed = np.asarray(blend.members)
        members = np.unpackbits(packed, axis=1, count=len(self._space)).view(bool)
        stacked = self._in_stacks(MOST_STACKED) if blend.is_stacked else None
        return (stacked or self._fits).estimates(
            members, np.asarray(blend.weights), path.quasi_dispersion, widening
        )

    def heaviest(
        self, path: Search, weighting: Weighting, level: float
    ) -> tuple[Search, FloatArray]:
        if self._is_walked:
            ranked = self._walked.heaviest(weighting, MOST_IN_SET)
        elif fitted := self._fitted(cast(SearchPath, path), [weighting], THOROUGH):
            ranked = fitted.ranked(weighting)
        else:
            raise ValueError(
                "A confidence set needs the weight of every subset, and "
                f"{len(self._space)} terms give too many. The limit is 26 terms of "
                f"least squares, or with BestSubset(exact=True) {MOST_FITTED:,} "
                "subsets of a GLM. Use fewer terms or max_terms, or listed_only=True "
                "to weigh just the listed rows."
            )
        # Ties go to the simpler subset, and then to the earlier terms.
        order = np.lexsort([*~ranked.members.T[::-1], ranked.totals.rank])
        places = order[heaviest_holding(ranked.weights[order], level)]
        held = ranked.weights[places[:MOST_IN_SET]].sum()
        if len(places) >= MOST_IN_SET and held < level * (1 - 1e-9):
            raise ValueError(
                f"level={level} takes more than the limit of {MOST_IN_SET:,} subsets, "
                f"which hold {held:.3g} of the weight. Use a lower level or a stricter "
                "criterion, or inclusion() for the weight of each term."
            )
        subsets = subsets_of(ranked.members[places])
        found = Listing(subsets, [True] * len(subsets), ranked.totals.take(places))
        heaviest = SearchPath(self._fits.searcher, self._terms, self._fitter, found)
        return heaviest, ranked.weights[places]

    def named(self, label: str) -> Search | None:
        subset = subset_named(label, self._terms, self._space)
        return None if subset is None else self._fits.path([subset])
