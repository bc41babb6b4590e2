"""Keep the best few subsets of each size, until no neighbour of any can better them.

A neighbour adds a term with its margins, drops a term, or does both. Say that forward
steps find {a}, {a, b} and {a, b, c}. Dropping a from the last gives {b, c}. If that
beats {a, b} it takes its place, and its own neighbours are tried in turn. So what is
learned at one size repairs the others. A term with a rival in the subset enters only by
one of the ``exchanges``.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.local import exchanges, sweeping
from modelsel_sm.kernels.local.quadratic import ALIASED
from modelsel_sm.kernels.local.sweeping import Swept
from modelsel_sm.kernels.subsets.compiling import entry_point, inner, spliced
from modelsel_sm.kernels.subsets.workspace import U
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_MOST_SWAPPED = 40
"""A swap of more columns is too dear. An add and a drop may still get there."""
_MOST_OPERATIONS = 2**28
"""After these, subsets only grow, so that every size is reached."""
_NONE = np.int64(-1)


class Beam(NamedTuple):
    """Arrays by size, and then by slot."""

    members: BoolArray
    losses: FloatArray
    is_new: BoolArray
    """Whether a subset's neighbours are still to be tried."""
    bars: FloatArray
    """The loss to get under at each size."""


class Rules(NamedTuple):
    fewest: int
    """Only subsets of ``fewest`` to ``most`` terms have their neighbours tried."""
    most: int
    max_terms: int
    tolerance: float
    """Losses that differ by less are tied, and the first found stays."""


class _Lists(NamedTuple):
    """Scratch space for the neighbours of one subset."""

    added: IntArray
    """A row for each term: the columns that would come in with it."""
    widths: IntArray
    """How many those are."""
    counts: IntArray
    """How many terms they belong to."""
    columns: IntArray
    members: BoolArray


def search(
    gram: FloatArray,
    widths: IntArray,
    needs: BoolArray,
    rivals: BoolArray | None,
    seeds: BoolArray,
    shape: tuple[int, int],
    rules: Rules,
) -> Beam:
    """Start from some subsets, and fill a beam with so many sizes and slots.

    ``gram`` has the terms' columns, of length at most 1, and last the response.
    """
    terms = len(widths)
    swept = Swept.empty(gram, np.concatenate([[0], widths.cumsum()]))
    beam = Beam(
        members=np.zeros((*shape, terms), dtype=bool),
        losses=np.full(shape, np.inf),
        is_new=np.zeros(shape, dtype=bool),
        bars=np.full(shape[0], np.inf),
    )
    most_added = int((widths + needs @ widths).max(initial=0))
    lists = _Lists(
        added=np.empty((terms, most_added), dtype=np.int64),
        widths=np.empty(terms, dtype=np.int64),
        counts=np.empty(terms, dtype=np.int64),
        columns=np.empty(len(gram), dtype=np.int64),
        members=np.empty(terms, dtype=bool),
    )
    _improve(swept, needs, rivals, seeds, beam, rules, lists)
    return beam


@entry_point
def _improve(
    swept: Swept,
    needs: BoolArray,
    rivals: BoolArray | None,
    seeds: BoolArray,
    beam: Beam,
    rules: Rules,
    lists: _Lists,
) -> None:
    operations = 0
    sweeps = 0
    seeded = 0
    while True:
        if seeded < len(seeds):
            wanted = seeds[U(seeded)]
        else:
            size, slot = _next_new(beam)
            if size < 0:
                return
            beam.is_new[U(size), U(slot)] = False
            wanted = beam.members[U(size), U(slot)]
            if not rules.fewest <= _count(wanted) <= rules.most:
                continue
        if sweeps > 20 + 4 * _count(swept.is_swept):
            sweeping.restart(swept)
            sweeps = 0
        swept_now = sweeping.move_to(swept, wanted)
        sweeps += swept_now
        operations += swept_now * swept.matrix.size // 4
        if seeded < len(seeds):
            seeded += 1
            size = _count(swept.is_swept)
            loss = swept.matrix[-1, -1]
            _offer(swept, needs, beam, rules, lists, _NONE, _NONE, size, loss)
            continue
        may_drop = operations < _MOST_OPERATIONS
        _list_additions(swept, needs, lists)
        if rivals is not None:  # numba compiles this only for a search that has some
            exchanges.withhold_rivals(swept, rivals, lists.widths)
            if may_drop:
                operations += _try_exchanges(swept, needs, rivals, beam, rules, lists)
        operations += _try_neighbours(swept, needs, beam, rules, lists, may_drop)


@inner
def _count(marks: BoolArray) -> int:
    count = 0
    for i in range(len(marks)):
        count += marks[U(i)]
    return count


@inner
def _next_new(beam: Beam) -> tuple[int, int]:
    """Return the size and slot of the best new subset of the smallest size with any."""
    sizes, slots = beam.losses.shape
    for size in range(sizes):
        losses = beam.losses[U(size)]
        best = -1
        for slot in range(slots):
            is_lower = best < 0 or losses[U(slot)] < losses[U(best)]
            if beam.is_new[U(size), U(slot)] and is_lower:
                best = slot
        if best >= 0:
            return size, best
    return -1, -1


@spliced
def _try_neighbours(
    swept: Swept,
    needs: BoolArray,
    beam: Beam,
    rules: Rules,
    lists: _Lists,
    may_drop: bool,
) -> int:
    """Offer each neighbour of the swept subset, and return the operations done."""
    terms = len(needs)
    matrix = swept.matrix
    y = U(len(matrix) - 1)
    rank = _count(swept.is_swept)
    spare = rules.max_terms - _count(swept.is_in)
    operations = terms**2 // 8
    for dropped in range(-1, terms if may_drop else 0):
        if dropped >= 0 and not _is_droppable(swept, needs, dropped):
            continue
        leaving = _list_leaving(swept, dropped, lists.columns)
        # What is left after one column goes follows from its row, with no trial.
        i = U(lists.columns[0] if leaving else 0)
        is_simple = leaving == 0 or (leaving == 1 and swept.is_swept[i])
        scale = 1 / matrix[i, i] if leaving == 1 else 0.0
        base = matrix[y, y] - matrix[i, y] ** 2 * scale
        for added in range(-1 if dropped >= 0 else 0, terms):
            width = lists.widths[U(added)] if added >= 0 else 0
            if added >= 0:
                is_barred = dropped >= 0 and needs[U(added), U(dropped)]
                is_over = lists.counts[U(added)] > spare + (dropped >= 0)
                if not width or is_barred or is_over:
                    continue
            if is_simple and width == 1:
                j = U(lists.added[U(added), 0])
                diagonal = matrix[j, j] - matrix[i, j] ** 2 * scale
                overlap = matrix[y, j] - matrix[i, j] * matrix[i, y] * scale
                change = 1 - leaving if diagonal > ALIASED else -leaving
                loss = base - overlap**2 / diagonal if diagonal > ALIASED else np.inf
                operations += 4
            elif added < 0 or dropped < 0 or leaving + width <= _MOST_SWAPPED:
                for k in range(width):
                    lists.columns[U(leaving + k)] = lists.added[U(added), U(k)]
                count = leaving + width
                change, loss = sweeping.try_sweeping(swept, lists.columns, count)
                operations += 30 + count**3 // 8
            else:
                continue
            size = rank + change
            is_idle = dropped < 0 and not change
            if size < len(beam.bars) and loss < beam.bars[U(size)] and not is_idle:
                _offer(swept, needs, beam, rules, lists, dropped, added, size, loss)
    return operations


@inner
def _try_exchanges(
    swept: Swept,
    needs: BoolArray,
    rivals: BoolArray,
    beam: Beam,
    rules: Rules,
    lists: _Lists,
) -> int:
    """Offer each rival in a term's place, and then each beside the best of those."""
    terms = len(needs)
    members = lists.members
    rank = _count(swept.is_swept)
    operations = 0
    for held in range(terms):
        best = -1
        lowest = np.inf
        for turn in range(2 if swept.is_in[U(held)] else 0):
            partner = best
            for added in range(terms):
                first = partner if turn and partner >= 0 else added
                if not rivals[U(held), U(added)] or rivals[U(first), U(added)]:
                    continue
                exchanges.mark_exchange(swept, needs, rivals, first, added, members)
                count = exchanges.list_changes(swept, members, lists.columns)
                operations += 2 * terms
                if count > _MOST_SWAPPED or _count(members) > rules.max_terms:
                    continue
                change, loss = sweeping.try_sweeping(swept, lists.columns, count)
                operations += 30 + count**3 // 8
                _keep(beam, rules, members, rank + change, loss)
                if loss < lowest:
                    best = added
                    lowest = loss
    return operations


@inner
def _list_additions(swept: Swept, needs: BoolArray, lists: _Lists) -> None:
    """List what each term would bring in: itself, and the margins that are lacking."""
    terms = len(needs)
    for term in range(terms):
        width = 0
        count = 0
        has_margins = _count(needs[U(term)]) > 0
        for other in range(terms) if has_margins else range(term, term + 1):
            is_brought = other == term or needs[U(term), U(other)]
            if is_brought and not swept.is_in[U(other)]:
                count += 1
                for column in range(swept.starts[U(other)], swept.starts[U(other + 1)]):
                    lists.added[U(term), U(width)] = column
                    width += 1
        lists.widths[U(term)] = width
        lists.counts[U(term)] = count


@inner
def _is_droppable(swept: Swept, needs: BoolArray, term: int) -> bool:
    if not swept.is_in[U(term)]:
        return False
    dependants = 0
    for other in range(len(needs)):
        dependants += swept.is_in[U(other)] and needs[U(other), U(term)]
    return dependants == 0


@inner
def _list_leaving(swept: Swept, dropped: int, columns: IntArray) -> int:
    """List a term's swept columns, then the aliased ones that could replace them."""
    count = 0
    if dropped < 0:
        return count
    for is_own in (True, False):
        for term in range(dropped, dropped + 1) if is_own else range(len(swept.is_in)):
            if not swept.is_in[U(term)] or (term == dropped) != is_own:
                continue
            for column in range(swept.starts[U(term)], swept.starts[U(term + 1)]):
                if swept.is_swept[U(column)] == is_own:
                    columns[U(count)] = column
                    count += 1
    return count


@inner
def _offer(
    swept: Swept,
    needs: BoolArray,
    beam: Beam,
    rules: Rules,
    lists: _Lists,
    dropped: int,
    added: int,
    size: int,
    loss: float,
) -> None:
    """Offer the beam the neighbour that drops one term and adds another, or -1."""
    members = lists.members
    for term in range(len(members)):
        is_brought = added >= 0 and (term == added or needs[U(added), U(term)])
        members[U(term)] = is_brought or (swept.is_in[U(term)] and term != dropped)
    _keep(beam, rules, members, size, loss)


@inner
def _keep(beam: Beam, rules: Rules, members: BoolArray, size: int, loss: float) -> None:
    """Put a subset in its size's worst slot, unless it is worse or there already."""
    if size >= len(beam.bars) or not loss < beam.bars[U(size)]:
        return
    losses = beam.losses[U(size)]
    worst = 0
    for slot in range(len(losses)):
        differences = 0
        for term in range(len(members)):
            differences += members[U(term)] != beam.members[U(size), U(slot), U(term)]
        if not differences and losses[U(slot)] < np.inf:
            return
        if losses[U(slot)] > losses[U(worst)]:
            worst = slot

    for term in range(len(members)):
        beam.members[U(size), U(worst), U(term)] = members[U(term)]
    losses[U(worst)] = loss
    beam.is_new[U(size), U(worst)] = True
    highest = -np.inf
    for slot in range(len(losses)):
        highest = losses[U(slot)] if losses[U(slot)] > highest else highest
    beam.bars[U(size)] = highest - rules.tolerance
