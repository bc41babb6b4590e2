"""Sample subsets by weight, and estimate their total, where there are too many to list.

This is sequential Monte Carlo. Many chains each hold one subset.

1. *Scouting.* The chains set out from subsets known to be good, and learn roughly how
   likely each term is. That gives a *base* distribution q, which takes each open term
   by the toss of a biased coin, so that its probabilities are known exactly.
2. *Annealing.* The chains start afresh from q, and follow q¹⁻ᵗwᵗ as t goes from 0 to 1.
   At each step a chain's weight gains the factor (w/q)^Δt, and the mean of those
   weights estimates Σw. Now and then, heavy chains replace light ones on their island.
3. *Recording.* The chains go on at t = 1. A subset of weight w that makes up the share
   f of the records stands for f·Σw/w subsets.

Poor scouting only makes the islands disagree, since none depends on another.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from modelsel_sm.kernels.subsets.admissible import Admissible, TooManySubsetsError
from modelsel_sm.kernels.subsets.flips import Regressions
from modelsel_sm.kernels.subsets.population import (
    ISLANDS,
    Population,
    keys_of,
    normalised,
)
from modelsel_sm.kernels.subsets.proposals import Proposals, likeness_of
from modelsel_sm.kernels.subsets.space import reduce
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_CHAINS = 16 * ISLANDS
_RESOLUTION = 1 / (4 * _CHAINS)
"""As if each chain made only four independent draws."""
_SCOUTING_ROUNDS = 8
_RESAMPLINGS = 20
_MOST_RECORDS = 128
_COSTLY_WIDTH = 30
_LEAST_STEPS = 60
_STEPS_PER_DOUBT = 4
"""With fewer steps for each term in doubt, the stated errors are far too low."""
_STEP_WORK = 330_000
"""What a step costs beside its regressions."""
_MARK_WORK = 7
"""And what it costs for each chain and term."""

# Shares of the work. Annealing and recording each take half of the rest.
_WANDERING = 0.1
_SCOUTING = 0.15

LogWeigh: TypeAlias = Callable[[BoolArray, FloatArray, IntArray], FloatArray]
"""Log weights from some subsets' members, RSS and rank."""


class Sampler:
    """Draws subsets for the regressions in the triangle ``r``."""

    def __init__(
        self, r: FloatArray, admissible: Admissible, rng: np.random.Generator
    ) -> None:
        reduced = reduce(r, admissible.space)
        self.admissible = admissible
        self.rng = rng
        self.regressions = Regressions(reduced, len(admissible))
        self.likeness = likeness_of(reduced, len(admissible))
        self.rivals = admissible.space.live_rivals
        self.ease = 1 / (1 + (admissible.space.widths / _COSTLY_WIDTH) ** 3)
        """Near 0 for a term so wide that it should be flipped only for good reason."""

    def population(
        self,
        weigh: LogWeigh,
        starts: BoolArray,
        work: float,
        report: Callable[[int], None],
        is_final: bool,
    ) -> Population:
        """Sample, from some good subsets. Unless final, the counts have no scale."""
        chains = _Chains(self, weigh, work, report)
        scouted = np.concatenate([starts, *self._scout(chains, starts, work)])
        steps = chains.steps_for((1 - _WANDERING - _SCOUTING) / 2 * work)
        if not is_final:
            return _counted(*chains.record(steps), np.zeros(ISLANDS))
        if steps < max(_LEAST_STEPS, _STEPS_PER_DOUBT * chains.unsure_terms):
            raise TooManySubsetsError
        log_totals = chains.anneal(steps)
        found = _counted(*chains.record(steps), log_totals)
        # The scouts met most of the heavy subsets, and those need no estimate.
        _, firsts = np.unique(keys_of(scouted), return_index=True)
        return found.with_certain(scouted[firsts])

    def _scout(
        self, chains: "_Chains", starts: BoolArray, work: float
    ) -> list[BoolArray]:
        """Teach the chains the terms' odds. Return the subsets met towards the end."""
        terms = len(self.admissible)
        first_doubt = min(10 / terms, 0.1)
        last_doubt = min(0.5 / terms, 0.02)
        members = starts[np.arange(_CHAINS) % len(starts)]
        chains.learn(members, first_doubt)
        chains.place(members)
        chains.record(8)  # to measure the work of a step
        chains.wander(chains.steps_for(_WANDERING * work))
        seen: list[BoolArray] = []
        for doubt in np.geomspace(first_doubt, last_doubt, _SCOUTING_ROUNDS):
            steps = chains.steps_for(_SCOUTING * work / _SCOUTING_ROUNDS)
            seen.append(chains.record(steps)[0])
            chains.learn(np.concatenate(seen[-2:]), doubt)
        return seen[_SCOUTING_ROUNDS // 2 :]


class _Chains:
    """Metropolis chains that move in step, an island's chains side by side."""

    def __init__(
        self,
        sampler: Sampler,
        weigh: LogWeigh,
        work: float,
        report: Callable[[int], None],
    ) -> None:
        self._sampler = sampler
        self._admissible = sampler.admissible
        self._rng = sampler.rng
        self._weigh = weigh
        self._report = report
        self._work_left = 2 * work
        self._steps = 0
        self._work = 0

    def place(self, members: BoolArray) -> None:
        self._members = members
        self._log_weights = self._log_weights_of(members)

    def _log_weights_of(self, members: BoolArray) -> FloatArray:
        return self._weigh(members, *self._sampler.regressions.measure(members))

    def _log_base(self, members: BoolArray, is_open: BoolArray) -> FloatArray:
        log_tails = np.log1p(-self._heads)
        log_odds = np.log(self._heads) - log_tails
        if is_open.all():
            return np.einsum("ij,j->i", members, log_odds) + log_tails.sum()
        return members @ log_odds + is_open @ log_tails

    def learn(self, members: BoolArray, doubt: float) -> None:
        """Fit the base and the proposals. A term is in, and out, ``doubt`` or more."""
        taken = np.count_nonzero(members, axis=0)
        offered = np.count_nonzero(self._admissible.open_terms(members), axis=0)
        sampler = self._sampler
        least = doubt * sampler.ease
        self._heads = ((taken + least) / (offered + 2 * least)).clip(least, 1 - least)
        probabilities = (taken / len(members)).clip(least, 1 - least)
        self.unsure_terms = np.minimum(probabilities, 1 - probabilities).sum()
        self._proposals = Proposals(
            probabilities, sampler.likeness, sampler.rivals, sampler.ease, self._rng
        )
        sampler.regressions.centre_on(probabilities > 0.5)

    def steps_for(self, work: float) -> int:
        """Return how many steps like the latest ones take so much work."""
        return max(int(work * self._steps / self._work), 1)

    def record(self, steps: int) -> tuple[BoolArray, FloatArray]:
        """Follow the weights. Return some of the subsets met, and their log weights."""
        self._steps = 0
        self._work = 0
        gap = max(-(-steps // _MOST_RECORDS), min(steps, 4))
        members = []
        log_weights = []
        for step in range(1, steps + 1):
            self._move(1.0)
            if step % gap == 0:
                members.append(self._members.copy())
                log_weights.append(self._log_weights.copy())
        return np.concatenate(members), np.concatenate(log_weights)

    def wander(self, steps: int) -> None:
        """Let most chains cool from the base, each by itself, to find other peaks."""
        starts = self._members
        self.place(self._drawn())
        for heat in np.linspace(0, 1, steps + 1)[1:] ** 3:
            self._move(heat)
        is_home = np.arange(_CHAINS) < _CHAINS // 4
        self.place(np.where(is_home[:, None], starts, self._members))

    def anneal(self, steps: int) -> FloatArray:
        """Go from the base to the weights. Return each island's log total weight."""
        self.place(self._drawn())
        log_totals = np.zeros(ISLANDS)
        gains = np.zeros(_CHAINS)
        heats = np.linspace(0, 1, steps + 1) ** 2
        for step in range(1, steps + 1):
            rise = heats[step] - heats[step - 1]
            gains += rise * (self._log_weights - self._log_bases)
            if (steps - step) % (steps // _RESAMPLINGS) == 0:
                log_totals += self._resample(gains.reshape(ISLANDS, -1))
                gains[:] = 0
            self._move(heats[step])
        return log_totals

    def _drawn(self) -> BoolArray:
        """Draw from the base distribution."""
        heads = self._rng.random(self._members.shape) < self._heads
        members = np.zeros_like(heads)
        # A term's fate hangs only on earlier ones, so each pass settles some more.
        while True:
            is_open = self._admissible.open_terms(members)
            if ((heads & is_open) == members).all():
                self._log_bases = self._log_base(members, is_open)
                return members
            members = heads & is_open

    def _resample(self, gains: FloatArray) -> FloatArray:
        """Copy chains in proportion to their gains. Return the islands' mean gains."""
        size = gains.shape[1]
        gains = np.maximum(gains, -1e300)
        edges = normalised(gains).cumsum(axis=1)
        points = (np.arange(size) + self._rng.random((ISLANDS, 1))) / size
        parents = (edges[:, None, :-1] <= points[:, :, None]).sum(axis=2)
        chosen = (parents + size * np.arange(ISLANDS)[:, None]).ravel()
        self._members = self._members[chosen]
        self._log_weights = self._log_weights[chosen]
        self._log_bases = self._log_bases[chosen]
        return np.logaddexp.reduce(gains, axis=1) - np.log(size)

    def _move(self, heat: float) -> None:
        """Make one Metropolis step towards base¹⁻ʰᵉᵃᵗ × weightʰᵉᵃᵗ."""
        regressions = self._sampler.regressions
        work_before = regressions.work
        flips, log_ratios = self._proposals.at(self._steps, self._members)
        proposed = self._members ^ flips
        is_open = self._admissible.open_terms(proposed)
        is_valid = flips.any(axis=1) & ~(proposed & ~is_open).any(axis=1)
        moving = np.flatnonzero(is_valid)
        proposed = proposed[moving]
        log_weights = self._log_weights_of(proposed)
        with np.errstate(invalid="ignore"):  # neither subset may have any weight
            gains = heat * (log_weights - self._log_weights[moving])
        if heat < 1:
            log_bases = self._log_base(proposed, is_open[moving])
            gains += (1 - heat) * (log_bases - self._log_bases[moving])
        needed = -self._rng.standard_exponential(_CHAINS)[moving]
        is_accepted = gains + log_ratios[moving] > needed
        moved = moving[is_accepted]
        self._members[moved] = proposed[is_accepted]
        self._log_weights[moved] = log_weights[is_accepted]
        if heat < 1:
            self._log_bases[moved] = log_bases[is_accepted]

        work = regressions.work - work_before + _STEP_WORK + _MARK_WORK * flips.size
        self._steps += 1
        self._work += work
        self._work_left -= work
        if self._work_left < 0:
            raise TooManySubsetsError
        self._report(1)


def _counted(
    records: BoolArray, log_weights: FloatArray, log_totals: FloatArray
) -> Population:
    """Merge the records of each subset, and work out how many it stands for."""
    islands = np.arange(len(records)) % _CHAINS // (_CHAINS // ISLANDS)
    top = log_totals.max()
    worth = np.exp(log_totals - top)[islands] * ISLANDS / len(records)
    kept = np.flatnonzero((worth > 0) & (log_weights > -np.inf))
    keys = keys_of(records[kept])
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    cells = which * ISLANDS + islands[kept]
    mass = np.bincount(cells, worth[kept], len(firsts) * ISLANDS).reshape(-1, ISLANDS)
    mean = mass.mean(axis=1)
    log_counts = np.log(mean) + top - log_weights[kept[firsts]]
    return Population(
        records[kept[firsts]], log_counts, mass / mean[:, None], _RESOLUTION
    )
