"""Weighted city-block distances, in which no one coordinate counts for more than 1."""

from modelsel_sm.kernels.subsets.compiling import entry_point
from modelsel_sm.kernels.subsets.workspace import U
from modelsel_sm.support.arrays import FloatArray


@entry_point
def add_distances(
    first: FloatArray, second: FloatArray, weights: FloatArray, totals: FloatArray
) -> None:
    """Add each pair's distance to ``totals``. Points have a row for each coordinate."""
    for i in range(first.shape[1]):
        sums = totals[U(i)]
        for coordinate in range(len(weights)):
            own = first[U(coordinate), U(i)]
            others = second[U(coordinate)]
            weight = weights[U(coordinate)]
            for j in range(len(others)):
                gap = abs(own - others[U(j)])
                sums[U(j)] += weight * (gap if gap < 1.0 else 1.0)
