"""Time two of the search's inner loops with our vector intrinsics, and without.

Run ``python -m tests.benchmarks.lanes``. Both forms have the same compiler flags,
unsigned indices and aligned rows.
"""

import time

import numpy as np

from modelsel_sm.kernels.subsets.branch import eliminate
from modelsel_sm.kernels.subsets.compiling import inner, spliced
from modelsel_sm.kernels.subsets.lanes import LANES, each, load, magnitude, store
from modelsel_sm.kernels.subsets.workspace import U, aligned, stride


@inner
def update_in_lanes(matrix, vector, out, k):
    eliminate(matrix, out, k, vector, 0, 1.0)


@inner
def update_plainly(matrix, vector, out, k):
    for i in range(k):
        ratio = vector[0, U(i)]
        for j in range(k):
            out[U(i), U(j)] = matrix[U(i), U(j)] - ratio * vector[0, U(j)]


@inner
def sums_in_lanes(matrix, vector, out, k):
    """The loop at the heart of ``bounds.price_columns``."""
    for j in range(0, k, LANES):
        signed = absolute = each(0.0)
        for i in range(0, k, 2):
            one = each(vector[0, U(i)]) * load(matrix, i, j)
            two = each(vector[0, U(i + 1)]) * load(matrix, i + 1, j)
            signed = signed + (one + two)
            absolute = absolute + (magnitude(one) + magnitude(two))
        store(out, 0, j, signed)
        store(out, 1, j, absolute)


@inner
def sums_plainly(matrix, vector, out, k):
    # The matrix is symmetric, so this may sum along rows, which LLVM can vectorise.
    for j in range(k):
        signed = absolute = 0.0
        for i in range(k):
            product = vector[0, U(i)] * matrix[U(j), U(i)]
            signed += product
            absolute += abs(product)
        out[0, U(j)] = signed
        out[1, U(j)] = absolute


def nanoseconds(loop, k):
    """Return the least CPU time of one call on k columns, and its result."""

    @spliced
    def repeat(matrix, vector, out, k, calls):
        for _ in range(calls):
            loop(matrix, vector, out, k)

    matrix = aligned(k + 1, stride(k))
    vector = aligned(1, stride(k))
    out = aligned(k + 1, stride(k))
    values = np.random.default_rng(0).normal(size=(k, k))
    matrix[:k, :k] = values + values.T
    vector[0, :k] = values[0]
    calls = 20_000
    seconds = []
    for _ in range(20):
        start = time.process_time()
        repeat(matrix, vector, out, k, calls)
        seconds.append(time.process_time() - start)
    return 1e9 * min(seconds) / calls, out[:k, :k]


def main():
    print("| Loop | Columns | Plain (ns) | Intrinsics (ns) | Gain |")
    print("|---|--:|--:|--:|--:|")
    for name, plainly, in_lanes in (
        ("Rank-one update", update_plainly, update_in_lanes),
        ("The bound's sums", sums_plainly, sums_in_lanes),
    ):
        for k in (10, 20, 40):
            plain, expected = nanoseconds(plainly, k)
            ours, result = nanoseconds(in_lanes, k)
            np.testing.assert_allclose(result, expected, atol=1e-12)
            print(f"| {name} | {k} | {plain:.0f} | {ours:.0f} | {plain / ours:.1f}× |")


if __name__ == "__main__":
    main()
