"""The memory of one worker of the compiled search."""

import math
from typing import NamedTuple, TypeAlias, get_type_hints

import numpy as np
from numpy.typing import NDArray

from modelsel_sm.kernels.subsets.lanes import LANES
from modelsel_sm.support.arrays import EPS, FloatArray, IntArray

U = np.uint64
"""An unsigned index skips numba's check for negatives, which blocks vectorisation."""

FREE, IN, OUT, EMPTY = range(4)
"""A term's status. An empty one adds nothing to the terms that are in."""

NEEDS, RIVAL = 1, 2
"""The link from one term to another, where there is any."""

VECTORS = 5
C, B, AMPLITUDE, G_DIAGONAL, V_DIAGONAL = range(VECTORS)
"""A node's vectors. The amplitude is how far each column's rounding has grown."""

NOISE = 96 * EPS
"""The error of G's diagonal at amplitude 1, widened to cover any 3 x 3 block."""

_SCRATCH_ROWS = 8
_ROOM_FOR_FINDS = 512
_CACHE_LINE_BYTES = 64

Records: TypeAlias = NDArray[np.void]
"""An array of nodes, rules or finds. Their classes only declare the fields.

Compiled code reads a field as ``node.rss``, and Python as ``node["rss"]``.
"""


class Node:
    """A set of subsets: some terms are in, some are out, and the rest are free."""

    fixed: int  # the rank of the terms that are in
    free: int  # the number of columns not yet decided
    low: int  # the range of sizes that can still improve
    high: int
    terms: int  # the number of terms that are in
    gram: int  # where G and its inverse V are in the pool of matrices
    inverse: int
    suspect: int  # a term in a near dependency, or -1
    rss: float  # with every free column in
    yy: float  # the RSS with none
    y_amplitude: float
    base: float  # rss when V was last computed afresh
    slack: float  # the relative error of anything that V has added to base
    inflation: float  # the trace of V at that time
    has_inverse: bool
    is_fresh: bool  # just computed from the triangle
    is_stale: bool  # updates have lost digits, so go back to the triangle


class Rules:
    """What holds for the whole search, and the counters of one worker."""

    max_terms: int
    room: int  # the size at which a subset interpolates
    rounding: float  # residuals whose lengths differ by less are tied
    has_blocks: bool  # some term has several columns
    has_links: bool  # some term needs another
    has_rivals: bool  # some terms may not be together
    may_tighten: bool  # a find may lower the limit without Python's check
    depth: int  # of the current node, or -1 if there is none
    find_count: int
    visited: int
    budget: int  # operations left in this slice


class Find:
    """A subset that may be among the best, as a change to one end of its node."""

    size: int
    least: float  # an interval for the RSS
    most: float
    first: int  # the columns added or dropped, or -1
    second: int
    drops: bool


def _dtype(record: type) -> np.dtype[np.void]:
    codes = {int: "i8", float: "f8", bool: "?"}
    fields = [(name, codes[kind]) for name, kind in get_type_hints(record).items()]
    return np.dtype(fields, align=True)


NODE = _dtype(Node)
RULES = _dtype(Rules)
FIND = _dtype(Find)


class Workspace(NamedTuple):
    """The arguments of ``tree.explore``. The first four have a level for each depth."""

    nodes: Records
    status: IntArray
    """Of each term."""
    owner: IntArray
    """The term of each free column."""
    vectors: FloatArray
    matrices: FloatArray
    """A pool, so that a node can hand G or V to a child without copying it."""
    scratch: FloatArray
    widths: IntArray
    """The free columns of each term, at the current node."""
    rules: Records
    links: IntArray
    """``links[t, u]`` says whether t needs u, or is its rival."""
    limit: FloatArray
    """The RSS to beat at each size."""
    finds: Records
    members: IntArray
    """For each find, 1 for the terms that it has."""


def stride(columns: int) -> int:
    """Pad rows to whole cache lines, in an odd number, which avoids cache conflicts."""
    lines = columns // LANES + 1
    return LANES * (lines | 1)


def bytes_needed(columns: int, levels: int) -> int:
    """Count only G and V, which dwarf the rest."""
    matrix_bytes = 8 * columns * stride(columns)
    return 2 * levels * matrix_bytes


def aligned(*shape: int) -> FloatArray:
    """Return zeros that start on a cache line, so that no load straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + _CACHE_LINE_BYTES // 8)
    bytes_to_skip = -raw.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_skip // raw.itemsize
    return raw[start : start + size].reshape(shape)


def allocate(
    columns: int, levels: int, rules: Records, links: IntArray, limit: FloatArray
) -> Workspace:
    width = stride(columns)
    terms = len(links)
    nodes = np.zeros(levels, NODE)
    nodes["gram"] = np.arange(levels)
    nodes["inverse"] = levels + np.arange(levels)
    return Workspace(
        nodes=nodes,
        status=np.zeros((levels, terms), np.int8),
        owner=np.zeros((levels, width), np.int64),
        vectors=aligned(levels, VECTORS, width),
        matrices=aligned(2 * levels, columns + 1, width),
        scratch=aligned(_SCRATCH_ROWS, stride(2 * columns + terms + LANES)),
        widths=np.zeros(terms, np.int64),
        rules=rules.copy(),
        links=links,
        limit=limit,
        finds=np.zeros(_ROOM_FOR_FINDS, FIND),
        members=np.empty((_ROOM_FOR_FINDS, terms), np.int8),
    )
