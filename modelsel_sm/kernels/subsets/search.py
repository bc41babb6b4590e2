"""Run the compiled search in rounds, with the same outcome on any number of threads.

In a round, each worker explores its own node for a fixed number of operations, and
sees nothing of the others. Between rounds Python collects their finds, shares their
limits, answers Ctrl-C, and gives each idle worker the open node nearest to a root.

How many workers there are depends only on the work done so far, and threads merely
take turns to run them. So even a search that is cut short stops at the same place.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeAlias

import numpy as np

from modelsel_sm.kernels.subsets import workspace
from modelsel_sm.kernels.subsets.cases import Case
from modelsel_sm.kernels.subsets.compiling import check_compiled
from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.lanes import LANES
from modelsel_sm.kernels.subsets.shortlist import Shortlist
from modelsel_sm.kernels.subsets.space import duplicates
from modelsel_sm.kernels.subsets.tree import explore
from modelsel_sm.kernels.subsets.worker import Task, Worker
from modelsel_sm.support.arrays import FloatArray, IntArray

MOST_BYTES = 2**31
_SPARE_BYTES = 2**27
"""More than two workers are made only while they all fit in this."""

# A worker's operations in a round: about 0.2 ms at first, when limits change fast, and
# up to about 10 ms.
_FIRST_SLICE = 2**17
_LAST_SLICE = 2**23
_WORK_PER_DOUBLING = (2**21, 2**25, 2**28, 2**31)
"""The number of workers doubles as the work done passes each of these."""
_MOST_CACHED_COLUMNS = 250
"""Larger matrices leave the cache, and each operation on them takes longer."""

_Done: TypeAlias = tuple[int, int]
_Map: TypeAlias = Callable[[Callable[[Worker], _Done], list[Worker]], Iterable[_Done]]


class Tree:
    """Proves sizes by branch and bound, and puts what it finds on the shortlist.

    A subset of ``nobs`` columns interpolates. The first case has no wide term in.
    """

    def __init__(
        self, cases: list[Case], nobs: int, shortlist: Shortlist, threads: int
    ) -> None:
        check_compiled(explore)
        self._threads = threads
        self._searches = [
            _Search(case, case.lowest_rank - cases[0].lowest_rank, nobs, shortlist)
            for case in cases
        ]
        for case in cases:
            if shortlist.nbest == 1 or not shortlist.is_redundant(case.inside):
                shortlist.add_measured(case.inside)

    def search(self, ceilings: FloatArray, effort: Effort) -> set[int]:
        """Look for subsets below each size's ceiling. Return the sizes left open."""
        for search in self._searches:
            search.start(ceilings)
        waiting = deque(search for search in self._searches if search.may_run(effort))
        with ThreadPoolExecutor(self._threads) as pool:
            run_all: _Map = pool.map if self._threads > 1 else map
            while waiting and not effort.is_spent:
                # Each case gets its share, and another turn if others leave some.
                share = effort.share(1 / len(waiting))
                search = waiting.popleft()
                search.run(run_all, share)
                if search.tasks:
                    waiting.append(search)
        return {size for search in self._searches for size in search.unproved()}


class _Search:
    """The search of one case. Its size 0 is the shortlist's size ``offset``."""

    def __init__(
        self, case: Case, offset: int, nobs: int, shortlist: Shortlist
    ) -> None:
        self.case = case
        self.space = space = case.space
        self.reduced = reduced = case.reduced
        self.offset = offset
        self.shortlist = shortlist
        self.tasks: list[Task] = []
        self.ceilings: FloatArray = np.empty(0)

        room = nobs - case.lowest_rank
        self.largest = max(min(case.highest_rank - case.lowest_rank, room - 1), 0)
        self.is_singular = case.free_rank < len(reduced.owner)
        has_links = bool(space.margins)
        has_blocks = bool((case.widths > 1).any())
        # A subset can hide a useless term only among dependent blocks, behind
        # hierarchy, or among the terms that the case put in unasked.
        may_hide = bool(case.inside) or (self.is_singular and (has_blocks or has_links))
        self.checks_each = may_hide and shortlist.nbest > 1
        self.rules = np.zeros(1, workspace.RULES)
        self.rules["max_terms"] = space.max_terms
        self.rules["room"] = room
        self.rules["rounding"] = shortlist.rounding
        self.rules["has_blocks"] = has_blocks
        self.rules["has_links"] = has_links
        self.rules["has_rivals"] = bool((self._links == workspace.RIVAL).any())
        self.rules["depth"] = -1
        has_empty = self.is_singular or not case.widths.all()
        may_exceed = has_links and has_empty and space.max_terms < len(space)
        self.rules["may_tighten"] = shortlist.nbest == 1 and not may_exceed

    @cached_property
    def _links(self) -> IntArray:
        links = self.space.needs * np.int8(workspace.NEEDS)
        if self.space.rivals:
            links[self.space.live_rivals] = workspace.RIVAL
        return links

    @cached_property
    def _root_status(self) -> IntArray:
        status = np.full(len(self.space), workspace.FREE, np.int8)
        status[self.case.is_in] = workspace.IN
        status[self.case.is_out] = workspace.OUT
        if self.is_singular and self.shortlist.nbest == 1:
            status[duplicates(self.reduced, self.space)] = workspace.OUT
        return status

    @cached_property
    def _data(self) -> FloatArray:
        count, rows = self.reduced.vectors.shape
        data = np.zeros((count, math.ceil(rows / LANES) * LANES))
        data[:, :rows] = self.reduced.vectors
        return data

    def start(self, ceilings: FloatArray) -> None:
        """Make the root the only task, unless the tasks that are left will serve."""
        # They do if the same sizes are wanted again, less any that are now proved.
        is_wanted = ceilings >= 0
        is_same = bool(self.tasks) and (ceilings == self.ceilings)[is_wanted].all()
        if is_same and is_wanted[self.unproved()].all():
            return
        self.ceilings = ceilings
        self.limit = ceilings[self.offset :].copy()
        sizes = np.flatnonzero(self.limit[1 : self.largest + 1] >= 0) + 1
        self.tasks = []
        if len(sizes):
            self.tasks.append(Task(self._root_status, int(sizes[0]), int(sizes[-1])))
        self.highest = int(sizes.max(initial=0))
        self.levels = min(self.highest, self.case.spare_terms) + 3
        self.bytes_each = workspace.bytes_needed(len(self.reduced.owner), self.levels)

    def unproved(self) -> list[int]:
        """Return the shortlist's sizes that the tasks still have open."""
        return [
            self.offset + size
            for task in self.tasks
            for size in range(task.low, task.high + 1)
        ]

    def may_run(self, effort: Effort) -> bool:
        if self.bytes_each > MOST_BYTES and not effort.is_bounded:
            raise ValueError(
                f"Proving the best of {len(self.reduced.owner)} columns, up to "
                f"{self.highest} at a time, needs {self.bytes_each / 2**30:.1f} GB, "
                f"and the limit is {MOST_BYTES >> 30} GB. "
                "Use a smaller max_terms, or leave exact=True out."
            )
        return bool(self.tasks) and self.bytes_each <= MOST_BYTES

    def run(self, run_all: _Map, effort: Effort) -> None:
        """Search until done or out of effort. What is left stays in ``tasks``."""
        workers = [self._new_worker()]
        spare_bytes = min(max(_SPARE_BYTES, 2 * self.bytes_each), MOST_BYTES)
        most_workers = spare_bytes // max(self.bytes_each, 1)
        self._hand_out(workers)
        with effort.off_the_clock():
            done = self._round(workers, map, _FIRST_SLICE, effort)
        while not effort.is_spent:
            wanted = 2 ** sum(done > enough for enough in _WORK_PER_DOUBLING)
            if len(workers) < min(wanted, most_workers) and self._has_work(workers):
                workers.append(self._new_worker())
            busy = self._hand_out(workers)
            if not busy:
                break
            # Later rounds are longer, but never a large part of the whole.
            budget = done if wanted == 1 else done // (4 * wanted)
            budget = min(max(budget, _FIRST_SLICE), _LAST_SLICE)
            done += self._round(busy, run_all if busy[1:] else map, budget, effort)
        for worker in workers:
            self._collect(worker)
            self.tasks += map(worker.give_up, worker.waiting())

    def _new_worker(self) -> Worker:
        columns = len(self.reduced.owner)
        memory = workspace.allocate(
            columns, self.levels, self.rules, self._links, self.limit.copy()
        )
        return Worker(memory, self.reduced, self._data)

    def _has_work(self, workers: list[Worker]) -> bool:
        return bool(self.tasks) or any(worker.is_busy for worker in workers)

    def _hand_out(self, workers: list[Worker]) -> list[Worker]:
        """Give idle workers tasks, or others' nodes. Return those that are busy."""
        for idle in [worker for worker in workers if not worker.is_busy]:
            if not self.tasks:
                # A worker keeps its deepest node, so that it still has work.
                spare = [(w, d) for w in workers for d in w.waiting()[:-1][:1]]
                if not spare:
                    break
                giver, depth = max(spare, key=_free_columns)
                self.tasks.append(giver.give_up(depth))
            idle.start(self.tasks.pop())
        return [worker for worker in workers if worker.is_busy]

    def _round(
        self, workers: list[Worker], run_all: _Map, budget: int, effort: Effort
    ) -> int:
        """Let each worker go on for a while, and return the work done."""
        np.minimum(self.limit, self.shortlist.limit[self.offset :], out=self.limit)
        for worker in workers:
            worker.memory.limit[:] = self.limit
        done = list(run_all(lambda worker: worker.explore(budget), workers))
        for worker in workers:
            np.minimum(self.limit, worker.memory.limit, out=self.limit)
        # Where the compiled code lowers the limits, most finds are beaten if they wait.
        may_wait = self.rules["may_tighten"][0] and not self.shortlist.is_pruned
        for worker in workers:
            if worker.is_half_full or not may_wait:
                self._collect(worker)
        work, nodes = map(sum, zip(*done, strict=True))
        slowness = max(len(self.reduced.owner) / _MOST_CACHED_COLUMNS, 1)
        effort.spend(slowness * work, nodes)
        return work

    def _collect(self, worker: Worker) -> None:
        """Move a worker's finds to the shortlist."""
        shortlist = self.shortlist
        finds, marks = worker.take_finds()
        if not len(finds):
            return
        before = shortlist.limit.copy()
        alive = np.flatnonzero(finds["least"] <= self.limit[finds["size"]])
        members = marks[alive] > 0
        if self.space.margins:
            members |= members @ self.space.needs
        for is_in, find in zip(members, finds[alive].tolist(), strict=True):
            size, least, most = find[:3]
            size += self.offset
            subset = tuple(is_in.nonzero()[0].tolist())
            if len(subset) > self.space.max_terms or least > shortlist.limit[size]:
                continue
            if self.checks_each and shortlist.is_redundant(subset):
                continue
            # A wide interval, or a fit that may be exact, needs an accurate fit.
            if shortlist.rounding**2 < least and most < least * (1 + 1e-4):
                shortlist.add(subset, size, least, most)
            else:
                shortlist.add_measured(subset, least)
        shortlist.tighten()
        is_full = len(finds) == len(worker.memory.finds)
        if is_full and np.array_equal(before, shortlist.limit):
            worker.make_more_room()  # one node has more ties than there was room for


def _free_columns(spare: tuple[Worker, int]) -> int:
    worker, depth = spare
    return int(worker.memory.nodes[depth]["free"])
