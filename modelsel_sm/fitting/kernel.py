"""Learn a kernel from a sample, and turn kernel ridge into plain ridge.

The fit is f(x) = Σ aᵢK(x, xᵢ), with the penalty aᵀKa. If K = U S² Uᵀ, that is ridge
regression on the columns U S. With many rows the sum has only some of them, the
*landmarks* (Williams and Seeger, 2001), and the cost is then linear in the rows.
"""

import math
from collections.abc import Iterator

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.rough import RoughFit
from modelsel_sm.kernels.gram import Root
from modelsel_sm.kernels.ridge import Directions, Projection
from modelsel_sm.kernels.similarity import Inputs, Similarity, evenly
from modelsel_sm.models.penalised_solver import PenalisedSolver, information
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks

_MOST_EXACT = 1250
"""Up to so many rows, each is a landmark."""
_FEWEST_LANDMARKS = 400
_FEWEST_GLM_LANDMARKS = 200
_NUGGET = 1e-5
"""Added to the landmarks' own similarities, since two may be almost the same."""
_LEAST_EIGENVALUE = 1e-12


def _input_starts(design: Design) -> IntArray:
    """Return where each input begins. A term of factors alone is one input."""
    starts: list[int] = []
    for term, columns in design.layout.columns.items():
        is_factor = all(design.readers[v].levels is not None for v in term)
        if term:
            starts += columns[: 1 if is_factor else None].tolist()
    return np.array(starts) - design.formula.intercept


def learn_similarity(sample: Sample) -> Similarity:
    design = sample.design
    matrix = design.slope_matrix(design.rows)
    inputs = Inputs.learn(matrix, _input_starts(design), sample.response.weights)
    coordinates = inputs.coordinates(matrix)
    rough = RoughFit(inputs, matrix, coordinates, *_working_response(sample))
    if sample.nobs > _MOST_EXACT:
        count = _landmark_count(sample)
        coordinates = _spread_along(rough.fitted, coordinates, count)
    return Similarity(inputs, rough.shares(), coordinates)


def _landmark_count(sample: Sample) -> int:
    # At first the count falls as the rows grow, so that the work stays the same.
    count = int(_MOST_EXACT * math.sqrt(_MOST_EXACT / sample.nobs))
    fewest = _FEWEST_LANDMARKS if sample.is_least_squares else _FEWEST_GLM_LANDMARKS
    return max(count, fewest)


def _spread_along(fitted: FloatArray, points: FloatArray, count: int) -> FloatArray:
    """Pick distinct points evenly along a rough fit, whatever the order of the rows."""
    # With irregular multipliers, different points all but surely get different sums.
    sums = sum(row * math.sin(number) for number, row in enumerate(points, 1))
    _, distinct = np.unique(sums, return_index=True)
    levels = (fitted[distinct] / (fitted.std() + 1e-300)).round(9)
    in_order = distinct[np.argsort(levels, kind="stable")]
    return points.take(in_order[evenly(len(in_order), count)], axis=1)


def _working_response(sample: Sample) -> tuple[FloatArray, FloatArray]:
    """Return a response and weights whose least squares is the first Newton step."""
    response = sample.response
    if sample.is_least_squares:
        return response.y - response.offset, response.weights
    solver = PenalisedSolver(sample.fitted_family, response)
    null = solver.unpenalised(np.ones((sample.nobs, 1)))
    weights = information(null.family, response, null.eta) + 1e-300
    return null.moments.score / weights, weights


def kernel_directions(
    sample: Sample, similarity: Similarity
) -> tuple[Directions, Projection]:
    """Return the directions of ``similarity.columns``, and least squares on them."""
    if similarity.landmarks.shape[1] == sample.nobs:
        return _from_all_rows(sample, similarity)
    return _from_landmarks(sample, similarity)


def _eigen(products: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the roots of the eigenvalues that are not rounding, and their vectors."""
    values, vectors = np.linalg.eigh(products)
    count = np.count_nonzero(values > _LEAST_EIGENVALUE * abs(values[-1]))
    return np.sqrt(values[::-1][:count]), vectors[:, ::-1][:, :count]


def _centring(sample: Sample) -> FloatArray:
    """Return the weights that give a column's centre, which is 0 with no intercept."""
    weights = sample.response.weights
    return weights / weights.sum() * sample.design.formula.intercept


def _from_all_rows(
    sample: Sample, similarity: Similarity
) -> tuple[Directions, Projection]:
    design = sample.design
    response = sample.response
    columns = similarity.columns(design.slope_matrix(design.rows))
    shares = _centring(sample)
    centre = shares @ columns
    columns -= centre
    linear, kernel = np.hsplit(columns, [-sample.nobs])
    kernel -= (kernel @ shares)[:, None]
    kernel += linear @ linear.T

    roots = np.sqrt(response.weights)
    singular, u = _eigen(kernel * roots * roots[:, None])
    on_rows = u * roots[:, None] / singular
    # Rounding must not bring back the constant that centring took out.
    on_rows -= np.outer(shares, on_rows.sum(axis=0))
    axes = np.vstack([linear.T @ on_rows, on_rows])

    y = response.y - response.offset
    mean = float(shares @ y)
    y = roots * (y - mean)
    effects = y @ u
    rss = float(np.sum((y - u @ effects) ** 2))
    return Directions(centre, axes, singular), Projection(mean, effects, rss)


def _blocks(
    sample: Sample, similarity: Similarity
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield the kernel's columns and then the response, for a few rows at a time."""
    design = sample.design
    y = sample.response.y - sample.response.offset
    for rows in row_blocks(sample.nobs, similarity.landmarks.shape[1], at_least=1000):
        matrix = design.slope_matrix(design.rows.take(rows))
        yield rows, np.column_stack([similarity.columns(matrix), y[rows]])


def _from_landmarks(
    sample: Sample, similarity: Similarity
) -> tuple[Directions, Projection]:
    shares = _centring(sample)
    weights = sample.response.weights
    count = similarity.landmarks.shape[1]
    width = len(similarity.inputs.centre) + count + 1
    products = np.zeros((width, width))
    shift = np.zeros(width)
    gap = np.zeros(width)
    for rows, block in _blocks(sample, similarity):
        if not rows.start and sample.design.formula.intercept:
            shift = block.mean(axis=0)  # close to the centre, which keeps the digits
        block -= shift
        gap += shares[rows] @ block
        if sample.weights is not None:
            block *= np.sqrt(weights[rows, None])
        products += block.T @ block
    products -= weights.sum() * np.outer(gap, gap)
    centre = shift + gap

    # In the columns that this matrix makes, the penalty is a plain sum of squares.
    own = similarity.to_landmarks(similarity.landmarks) + _NUGGET * np.eye(count)
    whitener = np.eye(width - 1)
    whitener[-count:, -count:] = Root.firm(own).whitener
    singular, v = _eigen(whitener.T @ products[:-1, :-1] @ whitener)
    axes = whitener @ v
    effects = products[-1, :-1] @ axes / singular
    rss = max(float(products[-1, -1] - effects @ effects), 0.0)
    return Directions(centre[:-1], axes, singular), Projection(centre[-1], effects, rss)
