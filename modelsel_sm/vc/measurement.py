"""Measure a VC dimension by experiment, after Vapnik, Levin and LeCun (1994).

Draw 2n points with random labels, flip the labels of one half, and train on all. With the labels
restored, the gap between the halves' error rates shows how much the estimator can bend to noise.
It falls with n/h along a universal curve, to which h is fitted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from modelsel_sm import plots, saving
from modelsel_sm.models.estimator import fresh_copy
from modelsel_sm.selection.request import as_seed
from modelsel_sm.studies.runs import each_run
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count

_A, _B, _K = 0.16, 1.2, 0.14928
_RATIOS = np.geomspace(0.5, 30, 12)
_MOST_ROWS = 2**13


def expected_gap(ratio: FloatArray) -> FloatArray:
    """Return Φ(n/h).

    >>> expected_gap(np.array([0.1, 0.5, 10])).round(3).tolist()
    [1.0, 1.0, 0.194]
    """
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
        ``nobs`` (in each half), the mean ``gap`` with its ``se``, and the ``fitted`` curve.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> ms.vc.measure(KNeighborsClassifier(1), 2)
    Measurement(vc_dim=inf)
    """

    def __init__(self, vc_dim: float, table: pd.DataFrame) -> None:
        self.vc_dim, self.table = vc_dim, table

    def __float__(self) -> float:
        return self.vc_dim

    def __repr__(self) -> str:
        return f"Measurement(vc_dim={self.vc_dim:.3g})"

    def plot(self, ax: Any = None) -> Any:
        """Plot the measured gaps with the fitted curve, and return the Axes."""
        return plots.measurement(
            self.table, f"Measured VC dimension: {self.vc_dim:.3g}", ax
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduced(
            "measurement", vc_dim=self.vc_dim, table=saving.pack_table(self.table)
        )


def measure(
    estimator: Any,
    inputs: Any,
    *,
    repeats: int = 20,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> Measurement:
    """Measure the effective VC dimension of an estimator.

    Parameters
    ----------
    estimator : object
        With ``fit`` and ``predict``. It gets labels 0 and 1, and a prediction above ½ counts as 1.
    inputs : int or callable
        A number of inputs, uniform on [−1, 1], or ``inputs(rng, n)`` to draw n rows.
    repeats : int, default 20
        At each of 12 sizes, from half the dimension to 30 times it, up to 8,192 rows in each half.
    rng, n_jobs
        As for :func:`modelsel_sm.simulate`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> 9 < ms.vc.measure(LinearRegression(), 10).vc_dim < 13
    True
    """
    check_count("repeats", repeats, 2)
    if not callable(inputs):
        check_count("inputs", inputs, 1)
    seed = as_seed(rng)
    draw: Callable[..., Any] = (
        inputs if callable(inputs) else lambda rng, n: rng.uniform(-1, 1, (n, inputs))
    )

    def gap(nobs: int, repeat: int) -> float:
        rng = np.random.default_rng([seed, nobs, repeat])
        x, y = (
            np.reshape(draw(rng, 2 * nobs), (2 * nobs, -1)),
            rng.integers(2, size=2 * nobs),
        )
        if y.min() == y.max():
            return 1.0
        twin = fresh_copy(estimator, int(rng.integers(2**31)))
        twin.fit(x, y)
        # Flipped random labels are just as random. Restoring one half turns its error rate e into
        # 1 − e, so the gap is 1 less the sum of the two training error rates.
        return abs(1 - 2 * np.mean((np.ravel(twin.predict(x)) > 0.5) != y))

    pilot = {8: np.array([gap(8, repeat) for repeat in range(3)])}
    while pilot[last := max(pilot)].mean() > 0.4 and last < _MOST_ROWS:
        pilot[2 * last] = np.array([gap(2 * last, repeat) for repeat in range(3)])
    if pilot[last].mean() > 0.95:
        return _measurement(pilot, np.inf)
    sizes = np.unique(
        (_RATIOS * _fitted_dimension(pilot)).round().clip(3, _MOST_ROWS).astype(int)
    ).tolist()
    runs = each_run(
        lambda repeat: [gap(nobs, repeat + 3) for nobs in sizes],
        repeats,
        "Measuring",
        n_jobs,
    )
    gaps = dict(zip(sizes, np.transpose(runs), strict=True))
    return _measurement(gaps, _fitted_dimension(gaps))


def _fitted_dimension(gaps: dict[int, FloatArray]) -> float:
    sizes, means = np.array(list(gaps)), np.mean(list(gaps.values()), axis=1)

    def misfit(log_dimension: float) -> float:
        return float(np.sum((expected_gap(sizes / np.exp(log_dimension)) - means) ** 2))

    return float(
        np.exp(
            minimize_scalar(
                misfit, bounds=(-3, np.log(2 * sizes.max())), method="bounded"
            ).x
        )
    )


def _measurement(gaps: dict[int, FloatArray], vc_dim: float) -> Measurement:
    sizes, values = np.array(list(gaps)), np.array(list(gaps.values()))
    se = values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
    return Measurement(
        vc_dim,
        pd.DataFrame(
            {
                "nobs": sizes,
                "gap": values.mean(axis=1),
                "se": se,
                "fitted": expected_gap(sizes / vc_dim),
            }
        ),
    )


@saving.loader("measurement")
def _load(state: saving.State) -> Measurement:
    return Measurement(state["vc_dim"], saving.unpack_table(state["table"]))
