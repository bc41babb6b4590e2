"""Run the compiled search in short slices, on one thread or several.

Between slices Python collects the finds, answers Ctrl-C, watches the clock, and hands
the oldest waiting node to any idle thread.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets import workspace
from modelsel_sm.kernels.subsets.cases import Case, split
from modelsel_sm.kernels.subsets.compiling import check_compiled
from modelsel_sm.kernels.subsets.lanes import LANES
from modelsel_sm.kernels.subsets.refactor import project, rebuild
from modelsel_sm.kernels.subsets.shortlist import Found, Pruning, Shortlist
from modelsel_sm.kernels.subsets.space import Space, Subset, duplicates
from modelsel_sm.kernels.subsets.tree import explore
from modelsel_sm.kernels.subsets.workspace import Workspace
from modelsel_sm.support.arrays import FloatArray, IntArray

MOST_BYTES = 2**31

# Operations in a slice: about 0.2 ms at first, when limits change fast, and up to about
# 10 ms. Slices stay short while threads share work, so that none idles for long.
_FIRST_SLICE = 2**17
_SHARED_SLICE = 2**19
_LAST_SLICE = 2**23


class _Task(NamedTuple):
    """A node that any thread can rebuild: each term's status, and the open sizes."""

    status: IntArray
    low: int
    high: int


def best_subsets(
    r: FloatArray,
    space: Space,
    *,
    nobs: int,
    rounding: float,
    nbest: int = 1,
    pruning: Callable[[int], Pruning] | None = None,
    threads: int = 1,
    max_seconds: float | None = None,
    report: Callable[[int], None] = lambda nodes: None,
) -> Found:
    """Find the ``nbest`` subsets with the lowest RSS at each rank, from a triangle.

    ``pruning`` is given the rank of the fixed columns, and ``report`` the number of
    nodes since its last call.
    """
    check_compiled(explore)
    cases = split(r, space)
    fixed_rank = cases[frozenset()].lowest_rank
    wide = frozenset(space.wide)

    def measure(subset: Subset) -> tuple[int, float]:
        rank, rss = cases[wide.intersection(subset)].measure(subset)
        return rank - fixed_rank, rss

    highest_rank = max(case.highest_rank for case in cases.values())
    largest = max(min(highest_rank, nobs - 1) - fixed_rank, 0)
    limits = pruning(fixed_rank) if pruning else None
    shortlist = Shortlist(space, measure, largest, nbest, rounding, limits)
    for case in cases.values():
        if nbest == 1 or not shortlist.is_redundant(case.inside):
            shortlist.add_measured(case.inside)

    clock = _Clock(np.inf if max_seconds is None else max_seconds)
    searches = [
        _Search(case, case.lowest_rank - fixed_rank, nobs, shortlist)
        for case in cases.values()
    ]
    waiting = deque(searches)
    while waiting:
        # Each case gets its share of the time, and another turn if others leave some.
        clock.start_turn(shares=len(waiting))
        search = waiting.popleft()
        affordable = max(MOST_BYTES // (search.bytes_each + 1), 1)
        search.run(min(threads, affordable), clock, report)
        if search.tasks and time.monotonic() < clock.deadline:
            waiting.append(search)
    return shortlist.result(size for search in searches for size in search.unproved())


class _Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.start_turn(shares=1)

    @cached_property
    def deadline(self) -> float:
        """The clock starts after the first slice, so that compiling does not count."""
        return time.monotonic() + self._seconds

    def start_turn(self, shares: int) -> None:
        self._shares = shares
        self._turn_ends: float | None = None

    def is_turn_over(self) -> bool:
        now = time.monotonic()
        if self._turn_ends is None:
            self._turn_ends = now + (self.deadline - now) / self._shares
        return now > self._turn_ends


class _Search:
    """The search of one case. Its size 0 is the shortlist's size ``offset``."""

    def __init__(
        self, case: Case, offset: int, nobs: int, shortlist: Shortlist
    ) -> None:
        self.space = space = case.space
        self.reduced = reduced = case.reduced
        self.offset = offset
        self.shortlist = shortlist
        # A view, so that every case gains from the limits that the others reach.
        self.limit = shortlist.limit[offset:]
        rows = len(case.r)
        padded_rows = math.ceil(rows / LANES) * LANES
        self.data = np.zeros((len(reduced.vectors), padded_rows))
        self.data[:, :rows] = reduced.vectors

        room = nobs - case.lowest_rank
        largest = max(min(case.highest_rank - case.lowest_rank, room - 1), 0)
        self.levels = min(largest, case.spare_terms) + 3
        self.bytes_each = workspace.bytes_needed(len(reduced.owner), self.levels)
        if self.bytes_each > MOST_BYTES:
            raise ValueError(
                f"Searching {len(reduced.owner)} columns up to {largest} at a time "
                f"needs {self.bytes_each / 2**30:.1f} GB, and the limit is "
                f"{MOST_BYTES >> 30} GB. "
                "Use a smaller max_terms, or Stepwise('forward')."
            )

        is_singular = case.free_rank < len(reduced.owner)
        has_links = bool(space.needs.any())
        has_blocks = bool((case.widths > 1).any())
        # A subset can hide a useless term only among dependent blocks, behind
        # hierarchy, or among the terms that the case put in unasked.
        may_hide = bool(case.inside) or (is_singular and (has_blocks or has_links))
        self.checks_each = may_hide and shortlist.nbest > 1
        self.rules = np.zeros(1, workspace.RULES)
        self.rules["max_terms"] = space.max_terms
        self.rules["room"] = room
        self.rules["rounding"] = shortlist.rounding
        self.rules["has_blocks"] = has_blocks
        self.rules["has_links"] = has_links
        self.rules["depth"] = -1
        has_empty = is_singular or not case.widths.all()
        may_exceed = has_links and has_empty and space.max_terms < len(space)
        self.rules["may_tighten"] = shortlist.nbest == 1 and not may_exceed
        status = np.full(len(space), workspace.FREE, np.int8)
        status[case.is_in] = workspace.IN
        status[case.is_out] = workspace.OUT
        if is_singular and shortlist.nbest == 1:
            status[duplicates(reduced, space)] = workspace.OUT

        self.tasks = [_Task(status, 1, largest)] if largest else []
        self.turn = threading.Condition()
        self.busy = self.idle = self.visited = 0
        self.error: BaseException | None = None

    def run(self, threads: int, clock: _Clock, report: Callable[[int], None]) -> None:
        """Search until done or out of time. What is left stays in ``tasks``."""
        self.clock = clock
        self.is_stopped = False
        self.helpers: list[threading.Thread] = []

        def between_slices(budget: int) -> None:
            visited = self.visited
            self.visited = 0
            report(visited)
            # Only a search that has outlasted its first slices repays more threads.
            while budget > 4 * _SHARED_SLICE and len(self.helpers) < threads - 1:
                self.helpers.append(threading.Thread(target=self._help, daemon=True))
                self.helpers[-1].start()

        try:
            self._work(between_slices)
        finally:
            self._stop()
            for helper in self.helpers:
                helper.join()
        if self.error is not None:
            raise self.error

    def unproved(self) -> list[int]:
        """Return the shortlist's sizes that were still open when the search stopped."""
        return [
            self.offset + size
            for task in self.tasks
            for size in range(task.low, task.high + 1)
        ]

    def _stop(self) -> None:
        with self.turn:
            self.is_stopped = True
            self.turn.notify_all()

    def _help(self) -> None:
        try:
            self._work(lambda budget: None)
        except BaseException as error:
            self.error = error
            self._stop()

    def _work(self, between_slices: Callable[[int], None]) -> None:
        columns = len(self.reduced.owner)
        memory = workspace.allocate(
            columns, self.levels, self.rules, self.space.needs, self.limit
        )
        count, rows = self.data.shape
        work = workspace.aligned(count, rows + workspace.stride(count))
        budget = _FIRST_SLICE
        while self._start_task(memory):
            while memory.rules["depth"][0] >= 0:
                self._slice(memory, work, budget)
                with self.turn:
                    self.is_stopped |= self.clock.is_turn_over()
                    if self.is_stopped or (self.idle and not self.tasks):
                        self._give_up_nodes(memory)
                    memory = self._collect(memory)
                budget = min(2 * budget, _SHARED_SLICE if self.helpers else _LAST_SLICE)
                between_slices(2 * budget if memory.rules["depth"][0] >= 0 else 0)
            with self.turn:
                self.busy -= 1
                self.turn.notify_all()

    def _slice(self, memory: Workspace, work: FloatArray, budget: int) -> None:
        """Explore within a budget, and recompute each node that asks for it."""
        rules = memory.rules[0]
        nodes = memory.nodes
        terms = self.reduced.owner
        reach = self.reduced.reach
        rows = self.data.shape[1]
        room = int(rules["room"])
        rules["budget"] = budget
        while True:
            explore(*memory)
            d = int(rules["depth"])
            if d < 0 or rules["budget"] <= 0 or _is_half_full(memory):
                return
            status = memory.status[d]
            owner = memory.owner[d]
            vectors = memory.vectors[d]
            project(nodes, d, status, owner, vectors, self.data, terms, reach, work)
            rebuild(nodes, d, owner, vectors, memory.matrices, work, rows, room)
            rules["budget"] -= 5000 + len(terms) ** 2 * rows // 8

    def _start_task(self, memory: Workspace) -> bool:
        """Wait for a task, and make it the root. Return False if none will come."""
        with self.turn:
            self.idle += 1
            while not self.tasks and self.busy and not self.is_stopped:
                self.turn.wait(0.1)
            self.idle -= 1
            if self.is_stopped or not self.tasks:
                return False
            task = self.tasks.pop()
            self.busy += 1
        memory.status[0] = task.status
        root = memory.nodes[0]
        root["low"] = task.low
        root["high"] = task.high
        # A stale node is computed from the triangle before it is visited.
        root["is_stale"] = True
        root["rss"] = root["base"] = root["slack"] = 0
        memory.rules["depth"] = 0
        return True

    def _give_up_nodes(self, memory: Workspace) -> None:
        """Queue the waiting node nearest the root, or on stopping all of them."""
        nodes = memory.nodes[: memory.rules["depth"][0] + 1]
        waiting = np.flatnonzero(nodes["low"] <= nodes["high"])
        if not self.is_stopped:
            # The thread keeps its deepest node, so that it still has work.
            waiting = waiting[:-1][:1]
        for d in waiting:
            status = memory.status[d].copy()
            self.tasks.append(_Task(status, nodes["low"][d], nodes["high"][d]))
            nodes["high"][d] = -1
        self.turn.notify()

    def _collect(self, memory: Workspace) -> Workspace:
        """Move the finds to the shortlist. Return the workspace, grown if need be."""
        rules = memory.rules[0]
        shortlist = self.shortlist
        count = int(rules["find_count"])
        self.visited += int(rules["visited"])
        rules["visited"] = 0
        # Where the compiled code lowers the limits, most finds are beaten if they wait.
        tightens_itself = rules["may_tighten"] and not shortlist.is_pruned
        may_wait = tightens_itself and not _is_half_full(memory)
        if not count or (may_wait and rules["depth"] >= 0):
            return memory
        rules["find_count"] = 0
        finds = memory.finds[:count]
        before = self.limit.copy()
        alive = np.flatnonzero(finds["least"] <= before[finds["size"]])
        members = memory.members[alive] > 0
        if rules["has_links"]:
            members |= members @ self.space.needs
        for is_in, find in zip(members, finds[alive].tolist(), strict=True):
            size, least, most = find[:3]
            subset = tuple(is_in.nonzero()[0].tolist())
            if len(subset) > self.space.max_terms or least > self.limit[size]:
                continue
            if self.checks_each and shortlist.is_redundant(subset):
                continue
            # A wide interval, or a fit that may be exact, needs an accurate fit.
            if shortlist.rounding**2 < least and most < least * (1 + 1e-4):
                shortlist.add(subset, self.offset + size, least, most)
            else:
                shortlist.add_measured(subset, least)
        shortlist.tighten()
        if count == len(memory.finds) and np.array_equal(before, self.limit):
            # One node has more ties than there is room for.
            return memory._replace(
                finds=np.zeros(2 * count, workspace.FIND),
                members=np.empty((2 * count, len(self.space)), np.int8),
            )
        return memory


def _is_half_full(memory: Workspace) -> bool:
    """Whether so many finds have piled up that ``explore`` will not go on."""
    return 2 * memory.rules[0]["find_count"] >= len(memory.finds)
