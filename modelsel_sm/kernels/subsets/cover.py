"""Bound how many of some columns can be together, where their terms have rivals.

A subset has at most one column of any group whose members are all rivals. So cover the
columns with such groups, and count those. With the rivals a–b, b–c and c–d, the groups
{a, b} and {c, d} show that no subset has three of the four.

Starting from {b, c} would have left three groups. So each group starts from the column
with the fewest rivals left.
"""

import numpy as np

from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.kernels.subsets.workspace import RIVAL, U
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

# Rows of the scratch matrix.
_WAITING, _RIVALS_LEFT, _GROUP = range(3)


def most_together(are_rivals: BoolArray, widths: IntArray) -> int:
    """Bound the columns that a subset of some terms can have.

    >>> chain = np.eye(4, k=1, dtype=bool)
    >>> most_together(chain | chain.T, np.array([1, 1, 1, 3]))
    4
    """
    owner = np.repeat(np.arange(len(widths)), widths)
    links = np.ascontiguousarray(RIVAL * are_rivals, dtype=np.int8)
    return _count_groups(links, owner, np.empty((3, len(owner))))


@entry_point
def _count_groups(links: IntArray, owner: IntArray, scratch: FloatArray) -> int:
    return count_groups(links, owner, len(owner), scratch)


@inner
def count_groups(
    links: IntArray, owner: IntArray, count: int, scratch: FloatArray
) -> int:
    """Cover the first so many columns. One with no rival is a group by itself."""
    waiting = 0
    for i in range(count):
        rivals = 0
        for j in range(count):
            rivals += links[U(owner[U(i)]), U(owner[U(j)])] == RIVAL
        scratch[_RIVALS_LEFT, U(waiting)] = rivals
        scratch[_WAITING, U(waiting)] = owner[U(i)]
        waiting += rivals > 0  # a bool as a number, to avoid a branch
    groups = count - waiting
    while waiting:
        waiting = _take_group(links, waiting, scratch)
        groups += 1
    return groups


@inner
def _take_group(links: IntArray, waiting: int, scratch: FloatArray) -> int:
    """Take one group off the waiting columns, and return how many are left."""
    size = 0
    while True:
        # Of those that are rivals of the whole group, the one with the fewest joins.
        chosen = -1
        fewest = np.inf
        for i in range(waiting):
            term = U(scratch[_WAITING, U(i)])
            may_join = scratch[_RIVALS_LEFT, U(i)] < fewest
            for member in range(size if may_join else 0):
                may_join &= links[term, U(scratch[_GROUP, U(member)])] == RIVAL
            if may_join:
                chosen = i
                fewest = scratch[_RIVALS_LEFT, U(i)]
        if chosen < 0:
            return waiting
        term = U(scratch[_WAITING, U(chosen)])
        scratch[_GROUP, U(size)] = term
        size += 1
        waiting -= 1
        scratch[_WAITING, U(chosen)] = scratch[_WAITING, U(waiting)]
        scratch[_RIVALS_LEFT, U(chosen)] = scratch[_RIVALS_LEFT, U(waiting)]
        if not fewest:
            return waiting
        for i in range(waiting):
            was_rival = links[term, U(scratch[_WAITING, U(i)])] == RIVAL
            scratch[_RIVALS_LEFT, U(i)] -= was_rival
