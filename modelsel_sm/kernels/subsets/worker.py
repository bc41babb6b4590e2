"""One share of the compiled search: a workspace, and the node that it is exploring."""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets import workspace
from modelsel_sm.kernels.subsets.refactor import project, rebuild
from modelsel_sm.kernels.subsets.space import Reduced
from modelsel_sm.kernels.subsets.tree import explore
from modelsel_sm.kernels.subsets.workspace import Records, Workspace
from modelsel_sm.support.arrays import FloatArray, IntArray


class Task(NamedTuple):
    """A node that any worker can rebuild: each term's status, and the open sizes."""

    status: IntArray
    low: int
    high: int


class Worker:
    """``data`` has the reduced vectors, padded for the vector instructions."""

    def __init__(self, memory: Workspace, reduced: Reduced, data: FloatArray) -> None:
        self.memory = memory
        self.rules = memory.rules[0]
        self._reduced = reduced
        self._data = data
        count, rows = data.shape
        self._work = workspace.aligned(count, rows + workspace.stride(count))

    @property
    def is_busy(self) -> bool:
        return bool(self.rules["depth"] >= 0)

    @property
    def is_half_full(self) -> bool:
        """Whether so many finds have piled up that ``explore`` will not go on."""
        return bool(2 * self.rules["find_count"] >= len(self.memory.finds))

    def start(self, task: Task) -> None:
        self.memory.status[0] = task.status
        root = self.memory.nodes[0]
        root["low"] = task.low
        root["high"] = task.high
        # A stale node is computed from the triangle before it is visited.
        root["is_stale"] = True
        root["rss"] = root["base"] = root["slack"] = 0
        self.rules["depth"] = 0

    def explore(self, budget: int) -> tuple[int, int]:
        """Go on for about so many operations. Return those done, and the nodes."""
        rules = self.rules
        rules["budget"] = budget
        rules["visited"] = 0
        while True:
            explore(*self.memory)
            if not self.is_busy or rules["budget"] <= 0 or self.is_half_full:
                return budget - int(rules["budget"]), int(rules["visited"])
            self._recompute(int(rules["depth"]))

    def _recompute(self, d: int) -> None:
        memory = self.memory
        nodes = memory.nodes
        owner = memory.owner[d]
        vectors = memory.vectors[d]
        terms = self._reduced.owner
        reach = self._reduced.reach
        data = self._data
        work = self._work
        rows = data.shape[1]
        room = int(self.rules["room"])
        project(nodes, d, memory.status[d], owner, vectors, data, terms, reach, work)
        rebuild(nodes, d, owner, vectors, memory.matrices, work, rows, room)
        self.rules["budget"] -= 5000 + len(terms) ** 2 * rows // 8

    def waiting(self) -> list[int]:
        """Return the depths of the nodes that are still open, from the root down."""
        nodes = self.memory.nodes[: self.rules["depth"] + 1]
        return np.flatnonzero(nodes["low"] <= nodes["high"]).tolist()

    def give_up(self, depth: int) -> Task:
        node = self.memory.nodes[depth]
        status = self.memory.status[depth].copy()
        task = Task(status, int(node["low"]), int(node["high"]))
        node["high"] = -1
        return task

    def take_finds(self) -> tuple[Records, IntArray]:
        """Return the finds and their members, which the next slice overwrites."""
        count = int(self.rules["find_count"])
        self.rules["find_count"] = 0
        return self.memory.finds[:count], self.memory.members[:count]

    def make_more_room(self) -> None:
        count, terms = self.memory.members.shape
        self.memory = self.memory._replace(
            finds=np.zeros(2 * count, workspace.FIND),
            members=np.empty((2 * count, terms), np.int8),
        )
