"""Measure a VC dimension by experiment, after Vapnik, Levin and LeCun (1994).

Draw 2n points with random labels, flip the labels of one half, and train on all. With
the labels restored, the gap between the halves' error rates shows how much the
estimator can bend to noise. It falls with n/h along a universal curve Φ, to which h is
fitted. For example, Φ(10) = 0.194, so a gap of 0.194 at n = 100 means h = 10.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from modelsel_sm import plots, saving
from modelsel_sm.models.estimator import fresh_copy
from modelsel_sm.models.estimator_parts import Learner
from modelsel_sm.plots.canvas import Place
from modelsel_sm.selection.request import as_seed
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.batches import each_run, studying
from modelsel_sm.support.checks import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw: TypeAlias = Callable[[np.random.Generator, int], ArrayLike]
"""Draws a number of rows of inputs."""

Gaps: TypeAlias = dict[int, FloatArray]
"""The gap in each repeat, by the number of rows in each half."""

# The paper's constants of Φ. It fitted a and b, and k makes Φ(½) = 1.
_A = 0.16
_B = 1.2
_K = 0.14928

_RATIOS = np.geomspace(0.5, 30, 12)
"""The values of n/h at which to measure."""
_MOST_ROWS = 2**13
_PILOT_REPEATS = 3


def expected_gap(ratio: FloatArray) -> FloatArray:
    """Return Φ(n/h).

    >>> expected_gap(np.array([0.1, 0.5, 10])).round(3).tolist()
    [1.0, 1.0, 0.194]
    """
    # Φ(τ) = a·s·(1 + √(1 + b/s)), where s = (ln 2τ + 1)/(τ − k).
    tau = np.maximum(ratio, 0.5)
    share = (np.log(2 * tau) + 1) / (tau - _K)
    return np.minimum(_A * share * (1 + np.sqrt(1 + _B / share)), 1)


class Measurement:
    """A measured VC dimension. It can go straight into ``Estimators(vc_dim=...)``.

    Attributes
    ----------
    vc_dim : float
        Infinite if the estimator fitted random labels at every size tried.
    table : DataFrame
        ``nobs`` (in each half), the mean ``gap`` with its ``se``, and the ``fitted``
        curve.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> ms.vc.measure(KNeighborsClassifier(1), 2)
    Measurement(vc_dim=inf)
    """

    def __init__(self, vc_dim: float, table: pd.DataFrame) -> None:
        self.vc_dim = vc_dim
        self.table = table

    def __float__(self) -> float:
        return self.vc_dim

    def __repr__(self) -> str:
        return f"Measurement(vc_dim={self.vc_dim:.3g})"

    def plot(self, ax: Place = None) -> "Axes":
        """Plot the measured gaps with the fitted curve, and return the Axes."""
        title = f"Measured VC dimension: {self.vc_dim:.3g}"
        return plots.measurement(self.table, title, ax)

    def __reduce__(self) -> tuple[object, ...]:
        table = saving.pack_table(self.table)
        return saving.reduced("measurement", vc_dim=self.vc_dim, table=table)


def measure(
    estimator: Learner,
    inputs: int | Draw,
    *,
    repeats: int = 20,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> Measurement:
    """Measure the effective VC dimension of an estimator.

    Parameters
    ----------
    estimator : object
        With ``fit`` and ``predict``. It gets labels 0 and 1, and a prediction above ½
        counts as 1.
    inputs : int or callable
        A number of inputs, uniform on [−1, 1], or ``inputs(rng, n)`` to draw n rows.
    repeats : int, default 20
        At each of 12 sizes, from half the dimension to 30 times it, up to 8,192 rows
        in each half.
    rng, n_jobs
        As for :func:`modelsel_sm.simulate`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> 9 < ms.vc.measure(LinearRegression(), 10).vc_dim < 13
    True
    """
    check_count("repeats", repeats, 2)
    draw = inputs if callable(inputs) else _uniform(inputs)
    seed = as_seed(rng)

    def gap(nobs: int, repeat: int) -> float:
        return _gap(estimator, draw, nobs, np.random.default_rng([seed, nobs, repeat]))

    with studying("Measuring"):
        pilot = _pilot(gap)
    if pilot[max(pilot)].mean() > 0.95:
        return _measurement(pilot, np.inf)
    wanted = (_RATIOS * _fitted_dimension(pilot)).round()
    sizes = np.unique(wanted.clip(3, _MOST_ROWS).astype(int)).tolist()

    def run(repeat: int) -> list[float]:
        # Numbering on from the pilot's repeats gives fresh samples.
        return [gap(nobs, _PILOT_REPEATS + repeat) for nobs in sizes]

    runs = each_run(run, repeats, "Measuring", n_jobs)
    gaps = dict(zip(sizes, np.transpose(runs), strict=True))
    return _measurement(gaps, _fitted_dimension(gaps))


def _uniform(inputs: int) -> Draw:
    check_count("inputs", inputs, 1)
    return lambda rng, nobs: rng.uniform(-1, 1, (nobs, inputs))


def _gap(estimator: Learner, draw: Draw, nobs: int, rng: np.random.Generator) -> float:
    """Return the gap between the error rates of two halves of ``nobs`` rows each."""
    x = np.reshape(draw(rng, 2 * nobs), (2 * nobs, -1))
    y = rng.integers(2, size=2 * nobs)
    if y.min() == y.max():
        return 1.0  # most estimators refuse a single class, and any can predict one
    twin = fresh_copy(estimator, int(rng.integers(2**31)))
    twin.fit(x, y)
    predicted = np.ravel(twin.predict(x)) > 0.5
    # Flipped random labels are just as random. Restoring one half turns its error rate
    # e into 1 − e, so the gap is 1 less the sum of the two training error rates.
    return abs(1 - 2 * np.mean(predicted != y))


def _pilot(gap: Callable[[int, int], float]) -> Gaps:
    """Double the size until the gap is well down the curve, for a rough dimension."""
    gaps: Gaps = {}
    nobs = 8
    while True:
        gaps[nobs] = np.array([gap(nobs, repeat) for repeat in range(_PILOT_REPEATS)])
        if gaps[nobs].mean() <= 0.4 or nobs >= _MOST_ROWS:
            return gaps
        nobs *= 2


def _fitted_dimension(gaps: Gaps) -> float:
    """Return the h for which Φ(n/h) is nearest the mean gaps, by least squares."""
    sizes = np.array(list(gaps))
    means = np.mean(list(gaps.values()), axis=1)

    def misfit(log_dimension: float) -> float:
        expected = expected_gap(sizes / np.exp(log_dimension))
        return float(np.sum((expected - means) ** 2))

    # Beyond h = 2n, Φ is 1 at every size.
    bounds = (-3, np.log(2 * sizes.max()))
    best = minimize_scalar(misfit, bounds=bounds, method="bounded")
    return float(np.exp(best.x))


def _measurement(gaps: Gaps, vc_dim: float) -> Measurement:
    sizes = np.array(list(gaps))
    values = np.array(list(gaps.values()))
    columns = {
        "nobs": sizes,
        "gap": values.mean(axis=1),
        "se": values.std(axis=1, ddof=1) / np.sqrt(values.shape[1]),
        "fitted": expected_gap(sizes / vc_dim),
    }
    return Measurement(vc_dim, pd.DataFrame(columns))


@saving.loader("measurement")
def _load(state: saving.State) -> Measurement:
    return Measurement(state["vc_dim"], saving.unpack_table(state["table"]))
