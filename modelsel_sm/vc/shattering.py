"""Which labellings of some points a class of classifiers can make.

Three points on a line have 8 labellings. A threshold makes 6 of them, since it cannot
set the middle point apart. So it does not *shatter* them, as it would any two points.
"""

import itertools
import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orth
from scipy.optimize import linprog

from modelsel_sm.models.estimator import fresh_copy
from modelsel_sm.models.estimator_parts import Learner
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.batches import studying
from modelsel_sm.support.checks import check_count
from modelsel_sm.support.progress import tracked

Labelling: TypeAlias = tuple[bool, ...]

_MOST_LABELLINGS = 2**16
_LEAST_MARGIN = 1e-9


def growth_bound(nobs: int, vc_dim: int) -> int:
    """Return Sauer's bound on the labellings of n points: Σ C(n, i) for i up to h.

    >>> [growth_bound(n, 3) for n in (3, 4, 10)]
    [8, 15, 176]
    """
    check_count("nobs", nobs, 0)
    check_count("vc_dim", vc_dim, 0)
    return sum(math.comb(nobs, i) for i in range(min(nobs, vc_dim) + 1))


def labellings(points: ArrayLike, classifier: Learner | None = None) -> BoolArray:
    """Return the labellings of the points that a class can make, one in each row.

    Parameters
    ----------
    points : array_like
        One row for each point.
    classifier : estimator, optional
        By default, linear classifiers with an intercept, decided exactly by linear
        programming. An estimator with ``fit`` and ``predict`` is trained on each
        labelling. It can miss one that its class contains, so the result is then a
        lower bound. The limit is 65,536 labellings.

    Examples
    --------
    >>> labellings([0, 1, 2]).astype(int).tolist()
    [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 0, 0], [1, 1, 0], [1, 1, 1]]
    """
    x = _as_points(points)
    if classifier is None:
        made = _linear(_affine_basis(x))
    else:
        with studying("Labellings"):
            made = [y for y in _all(len(x)) if _learns(classifier, x, y)]
    return np.array(sorted(made), dtype=bool)


def shattering_coefficient(points: ArrayLike, classifier: Learner | None = None) -> int:
    """Count the labellings that a class can make. See :func:`labellings`.

    >>> shattering_coefficient([(0, 0), (0, 1), (1, 0), (1, 1)])
    14
    """
    return len(labellings(points, classifier))


def shatters(points: ArrayLike, classifier: Learner | None = None) -> bool:
    """Say whether a class can make every labelling. See :func:`labellings`.

    >>> triangle = [(0, 0), (0, 1), (1, 0)]
    >>> shatters(triangle), shatters([*triangle, (1, 1)])
    (True, False)
    """
    x = _as_points(points)
    if classifier is None:
        # Every labelling is separable exactly when the points are affinely independent.
        return _affine_basis(x).shape[1] == len(x)
    with studying("Labellings"):
        return all(_learns(classifier, x, y) for y in _all(len(x)))


def _as_points(points: ArrayLike) -> FloatArray:
    x = np.asarray(points, dtype=float)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not x.size or not np.isfinite(x).all():
        raise ValueError(
            f"points must be rows of finite numbers, but has shape {x.shape} or "
            "missing values."
        )
    return x


def _affine_basis(x: FloatArray) -> FloatArray:
    """Return coordinates that make the same labellings, free of units and origin."""
    centred = x - x.mean(axis=0)
    spread = np.abs(centred).max(axis=0)
    varies = spread > 1e-13 * np.abs(x).max(axis=0)
    scaled = centred[:, varies] / spread[varies]
    return orth(np.column_stack([np.ones(len(x)), scaled]), _LEAST_MARGIN)


def _check_size(count: int, nobs: int) -> None:
    if count > _MOST_LABELLINGS:
        raise ValueError(
            f"{nobs} points may have over {_MOST_LABELLINGS:,} labellings, which is "
            "the limit. Use fewer points."
        )


def _all(nobs: int) -> Iterator[Labelling]:
    _check_size(2**nobs, nobs)
    every = itertools.product((False, True), repeat=nobs)
    return tracked(every, "Labellings", "fits", 2**nobs)


def _learns(classifier: Learner, x: FloatArray, labels: Labelling) -> bool:
    y = np.array(labels, dtype=int)
    if y.min() == y.max():
        return True  # most estimators refuse a single class, and any can predict one
    twin = fresh_copy(classifier, 0)
    twin.fit(x, y)
    return bool(np.array_equal(np.asarray(twin.predict(x)) > 0.5, y))


def _linear(x: FloatArray) -> list[Labelling]:
    """Extend the separable labellings one point at a time.

    Each is kept with the normal of a plane that separates it. A labelling's negation
    is separable too, so only those whose first label is True are followed.
    """
    _check_size(2 * growth_bound(len(x) - 1, x.shape[1] - 1), len(x))
    separable: dict[Labelling, FloatArray] = {(True,): x[0] / np.abs(x[0]).max()}
    for count in tracked(range(2, len(x) + 1), "Labellings", "points", len(x) - 1):
        extended = {}
        for known, label in itertools.product(separable, (False, True)):
            labels = (*known, label)
            signed = np.where(labels, 1, -1)[:, None] * x[:count]
            if signed[-1] @ separable[known] > _LEAST_MARGIN:
                extended[labels] = separable[known]  # the same plane still serves
            elif (normal := _separator(signed)) is not None:
                extended[labels] = normal
        separable = extended
    negations = [tuple(not label for label in labels) for labels in separable]
    return [*separable, *negations]


def _separator(signed: FloatArray) -> FloatArray | None:
    """Return a normal w that makes every ±x·w positive, if there is one."""
    count, size = signed.shape
    # Maximise the margin m, subject to m − (±x·w) ≤ 0 and w in the unit cube.
    result = linprog(
        c=-np.eye(size + 1)[-1],
        A_ub=np.column_stack([-signed, np.ones(count)]),
        b_ub=np.zeros(count),
        bounds=(-1, 1),
    )
    normal = result.x[:-1]
    return normal if (signed @ normal).min() > _LEAST_MARGIN else None
