"""The stages of a best-subset search, and how much work each may do.

With ``exact="auto"``, a search of few enough terms first tries to prove every size.
Otherwise, or if that fails, it finds subsets locally. Then it proves the leading
criterion's winner, which rules out most sizes at once: a size whose penalty is 40 more
matters only if some subset of it fits 40 better. Last it proves the other sizes, from
the cheap ends inward.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.engine import Engine
from modelsel_sm.searching.local import LocalSearch
from modelsel_sm.searching.proof import Proof
from modelsel_sm.searching.sizes import USUAL_TERMS, is_hard, is_outright
from modelsel_sm.support.arrays import FloatArray

Exact: TypeAlias = bool | Literal["auto"]

# In operations, of which two cores do one or two billion a second.
_OUTRIGHT_WORK = 12e9
_GLANCE_WORK = 2e8
_WINNER_WORK = 4e9
_OTHER_SIZES_WORK = 1e9
_FOLD_SHARE = 0.1
_SERIAL_SHARE = 0.5
"""A GLM's tree runs on one thread."""

_FEWEST_SEEDED = 40


class Judge(Protocol):
    """A criterion that follows from a subset's size and loss, and rises with that."""

    def winner(self, subsets: Sequence[Subset]) -> tuple[Subset, float]:
        """Return the best of some subsets, and its score."""

    def ceilings(self, score: float, count: int) -> FloatArray:
        """For each of so many sizes, return the highest loss that could score this."""


class Plan(NamedTuple):
    exact: Exact
    nbest: int
    max_seconds: float | None
    pruning: Pruning | None
    judges: Callable[[], list[Judge]]
    """The criteria that will choose, the leading one first."""
    is_open_ended: bool
    """Whether to list only as many terms as those criteria have use for."""


class Outcome(NamedTuple):
    subsets: list[Subset]
    is_exact: list[bool]
    is_complete: bool
    """Whether every size is proved, even one of which no subset was found."""
    is_winner_proved: bool


def best_subsets(
    engine: Engine[Fitter], plan: Plan, report: Callable[[int], None]
) -> Outcome:
    """Search, and if the plan is open-ended lower ``max_free`` to where it ended."""
    stages = _Stages(engine, plan, report)
    if plan.exact is True:
        proof = stages.prove_everything()
    elif plan.exact is False:
        proof, _ = stages.search_locally(None)
    else:
        proof = stages.prove_what_can_be()
    subsets, is_exact = proof.rows()
    return Outcome(subsets, is_exact, proof.is_complete, stages.is_winner_proved)


class _Stages:
    def __init__(
        self, engine: Engine[Fitter], plan: Plan, report: Callable[[int], None]
    ) -> None:
        self.engine = engine
        self.plan = plan
        self.effort = Effort(seconds=plan.max_seconds or math.inf, report=report)
        self.is_fold = engine.fitter is not engine.terms.fitter
        self.is_winner_proved = False

    def new_proof(self) -> Proof:
        return Proof(self.engine, self.plan.nbest, self.plan.pruning)

    def _allowed(self, work: float, share_of_time: float) -> Effort:
        """A limit on the time takes the place of those on the work."""
        if self.plan.max_seconds is not None:
            return self.effort.share(share_of_time)
        if self.is_fold:
            work *= _FOLD_SHARE
        return self.effort.share(1, work)

    def prove_everything(self) -> Proof:
        proof = self.new_proof()
        is_helped = self._gains_from_seeds and self._is_modest
        if is_helped and not proof.attempt_all(self.effort.share(0.5, _GLANCE_WORK)):
            self.search_locally(proof)
        proof.attempt_all(self.effort)
        return proof

    @property
    def _gains_from_seeds(self) -> bool:
        """Whether to pause a long proof for good subsets to beat, which can halve it.

        Only the tree of least squares goes on from where it stopped.
        """
        return self.engine.is_quadratic and len(self.engine.space) >= _FEWEST_SEEDED

    @property
    def _is_modest(self) -> bool:
        """Whether proving every size is within reach, with some patience."""
        return len(self.engine.space) <= 1.5 * self.engine.most_outright

    def prove_what_can_be(self) -> Proof:
        engine = self.engine
        proof = None
        is_small = is_outright(engine) and not self.plan.is_open_ended
        is_easy = is_small and not is_hard(engine.terms)
        if is_small:
            proof = self.new_proof()
            is_at_once = is_easy and not self._gains_from_seeds
            work = _OUTRIGHT_WORK if is_at_once else _GLANCE_WORK
            if proof.attempt_all(self._allowed(work, 0.5)):
                return proof

        proof, local = self.search_locally(proof)
        if is_easy and self._gains_from_seeds:
            proof.attempt_all(self._allowed(_OUTRIGHT_WORK, 0.8))
        if not proof.is_complete:
            self._prove_in_part(proof)
        if not proof.is_complete:
            # What a proof found at one size may improve the sizes beside it.
            local.learn_from(proof.rows()[0])
            proof.enter(local.subsets)
        return proof

    def _prove_in_part(self, proof: Proof) -> None:
        """Spend a fixed amount of work on the sizes that matter most, or cost least."""
        engine = self.engine
        share = 1 if engine.is_quadratic else _SERIAL_SHARE
        other_work = share * _OTHER_SIZES_WORK
        if not engine.may_prove:
            proof.attempt_singles(self._allowed(other_work, 1))
        elif self.plan.pruning is not None:
            work = other_work if is_hard(engine.terms) else _OUTRIGHT_WORK
            proof.attempt_all(self._allowed(work, 1))
        else:
            # Where large models fit exactly, no bound can rule their sizes out.
            is_hopeful = not self.is_fold and not is_hard(engine.terms)
            if is_hopeful and (judges := self.plan.judges()):
                effort = self._allowed(share * _WINNER_WORK, 0.6)
                self._prove_winner(proof, judges[0], effort)
            proof.attempt_from_ends(self._allowed(other_work, 0.5))
            if self._is_modest or self.plan.max_seconds:
                proof.attempt_all(self._allowed(other_work, 1))

    def search_locally(self, proof: Proof | None) -> tuple[Proof, LocalSearch]:
        """Return a proof that starts from what a local search finds."""
        plan = self.plan
        terms = self.engine.terms
        is_thorough = plan.exact is not False
        local = LocalSearch(self.engine, plan.nbest, is_thorough, self.effort)
        most = min(terms.max_free, self.engine.largest)
        if plan.is_open_ended or plan.pruning is not None:
            local.go_up_to(min(USUAL_TERMS, most))
            while local.top < most and self._wants_more(local):
                local.go_up_to(min(2 * local.top, most))
        else:
            local.go_up_to(most)
        local.go_down()
        local.climb()
        if plan.is_open_ended and local.top < most:
            terms.max_free = local.top
        proof = proof or self.new_proof()
        proof.enter(local.subsets + local.unsound)
        return proof, local

    def _wants_more(self, local: LocalSearch) -> bool:
        """Whether some criterion's winner is close to the largest subset so far."""
        winners = (judge.winner(local.subsets)[0] for judge in self.plan.judges())
        return any(3 * len(winner) > 2 * local.top for winner in winners)

    def _prove_winner(self, proof: Proof, judge: Judge, effort: Effort) -> None:
        """Show that no size's best subset outscores the winner, and that it is one."""
        while not self.is_winner_proved:
            winner, score = judge.winner(proof.rows()[0])
            ceilings = judge.ceilings(score, self.engine.largest + 1)
            ceilings[self.engine.measure(winner)[0]] = np.inf
            if not proof.attempt(ceilings, effort):
                return
            # A better fit may have displaced the winner and yet score worse, if the
            # criterion charges for its own terms. Then the ceilings were too low.
            winner, new_score = judge.winner(proof.rows()[0])
            is_exact = proof.is_proved(self.engine.measure(winner)[0])
            self.is_winner_proved = is_exact and new_score <= score
