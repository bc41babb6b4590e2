"""The memory of one thread of the compiled search."""

from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.lanes import LANES
from modelsel_sm.support.arrays import EPS

U = np.uint64
"""An unsigned index skips numba's check for negative ones, which blocks vectorisation."""

FREE, IN, OUT, EMPTY = range(4)
"""A term's status. An empty one adds nothing to the terms that are in."""

VECTORS = 5
C, B, AMPLITUDE, G_DIAGONAL, V_DIAGONAL = range(VECTORS)
"""A node's vectors. The amplitude says how far rounding in each column has been amplified."""

NOISE = 96 * EPS
"""The error of a Gram matrix's diagonal at amplitude 1, widened to cover any 3 x 3 block."""

NODE = np.dtype(
    [
        ("fixed", "i8"),  # the rank of the terms that are in
        ("free", "i8"),  # the number of columns not yet decided
        ("low", "i8"),  # the range of sizes that can still improve
        ("high", "i8"),
        ("terms", "i8"),  # the number of terms that are in
        ("gram", "i8"),  # where G and its inverse V are in the pool of matrices
        ("inverse", "i8"),
        ("suspect", "i8"),  # a term in a near dependency, or -1
        ("rss", "f8"),  # with every free column in
        ("yy", "f8"),  # with none
        ("y_amplitude", "f8"),
        ("base", "f8"),  # rss when V was last computed afresh
        ("slack", "f8"),  # the relative error of anything that V has added to base
        ("inflation", "f8"),  # the trace of V at that time
        ("has_inverse", "?"),
        ("is_fresh", "?"),
        ("is_stale", "?"),  # updates have lost digits, so go back to the triangle
    ],
    align=True,
)

RULES = np.dtype(
    [
        ("max_terms", "i8"),
        ("room", "i8"),  # the size at which a subset interpolates
        ("rounding", "f8"),  # residuals whose lengths differ by less are tied
        ("has_blocks", "?"),
        ("has_links", "?"),
        (
            "may_tighten",
            "?",
        ),  # whether a find may lower the limit without Python's check
        ("depth", "i8"),
        ("found", "i8"),
        ("visited", "i8"),
        ("budget", "i8"),  # operations left in this slice
    ],
    align=True,
)


FIND = np.dtype(
    [
        ("size", "i8"),
        ("least", "f8"),  # an interval for the RSS
        ("most", "f8"),
        ("first", "i8"),  # the columns added or dropped, or -1
        ("second", "i8"),
        ("drops", "?"),
    ],
    align=True,
)


class Stack(NamedTuple):
    """Level d of each array belongs to the node at depth d."""

    nodes: Any
    status: Any
    owner: Any
    vectors: Any
    matrices: Any
    scratch: Any
    widths: Any
    rules: Any
    needs: Any
    limit: Any
    """The RSS to beat at each size. All threads share it: any value ever written stays valid."""
    finds: Any
    """The subsets that may be among the best."""
    members: Any


def stride(columns: int) -> int:
    """Pad rows to whole cache lines, in an odd number, which avoids cache conflicts."""
    return LANES * (columns // LANES + 1 | 1)


def bytes_needed(columns: int, levels: int) -> int:
    return 16 * levels * columns * stride(columns)


def aligned(*shape: int) -> Any:
    size = int(np.prod(shape))
    raw = np.zeros(size + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size].reshape(shape)


def allocate(columns: int, levels: int, rules: Any, needs: Any, limit: Any) -> Stack:
    width, terms = stride(columns), len(needs)
    nodes = np.zeros(levels, NODE)
    nodes["gram"], nodes["inverse"] = np.arange(2 * levels).reshape(2, levels)
    return Stack(
        nodes,
        np.zeros((levels, terms), np.int8),
        np.zeros((levels, width), np.int64),
        aligned(levels, VECTORS, width),
        aligned(2 * levels, columns + 1, width),
        aligned(8, stride(2 * columns + terms + LANES)),
        np.zeros(terms, np.int64),
        rules.copy(),
        needs,
        limit,
        np.zeros(512, FIND),
        np.empty((512, terms), np.int8),
    )
