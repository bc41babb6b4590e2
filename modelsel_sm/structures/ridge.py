"""Ridge regression, for many penalties.

One decomposition serves every penalty. Write the standardised columns as X = U S Vᵀ.
Least squares fits all of y along each column of U, and ridge keeps only the share
s²/(s² + alpha) of it. The shares add up to the effective degrees of freedom.

Take x = (-1, -1, 1, 1), which is already standardised and has s² = 4, and
y = (0, 2, 4, 6). With a free intercept:

    alpha   share   slope   complexity
        0    1       2       2
        4    0.5     1       1.5
       12    0.25    0.5     1.25

The work is done on R, the triangle from the QR decomposition of [1, X, y]. It has the
same cross-products as the data, in far fewer rows.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Coefficients, Saved
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import Advice, Columns, Description
from modelsel_sm.core.path import HeldOut, Path, Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.kernels import qr
from modelsel_sm.models.ridge import RidgeModel
from modelsel_sm.paths.linear import left_out_by_leverage
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import check_positive

_STEPS_PER_DECADE = 8


@dataclass(frozen=True)
class Ridge(Structure):
    """Minimise RSS + alpha·‖β‖² on standardised columns, with the intercept free.

    Complexity is the effective degrees of freedom. Every level of a factor has its own
    indicator.

    Parameters
    ----------
    alpha : float or iterable of float, optional
        The penalties, on scikit-learn's scale. By default eight for each power of ten,
        from almost a constant to almost least squares.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.Ridge(alpha=[0.1, 1, 10, 100]))
    >>> sel.choices.candidate[0]
    'alpha=1'
    """

    alpha: float | Iterable[float] | None = None

    def __post_init__(self) -> None:
        if self.alpha is None:
            return
        given = self.alpha
        values = list(given) if isinstance(given, Iterable) else [given]
        if not values:  # refused in the same words as any other non-number
            check_positive("alpha", None, zero=True)
        for alpha in values:
            check_positive("alpha", alpha, zero=True)
        distinct = {float(alpha) for alpha in values}
        object.__setattr__(self, "alpha", tuple(sorted(distinct)))

    def fit(self, sample: Sample) -> Path:
        design = sample.design
        if not sample.is_least_squares or design.classes is not None:
            raise ValueError(
                "Ridge is for least squares. For classes or a GLM, put a penalised "
                "model, such as scikit-learn's LogisticRegression, in Estimators."
            )
        indicators = design.with_indicators(intercept=design.formula.intercept)
        fitter = make_fitter(sample, indicators)
        if self.alpha is None:
            return RidgePath(fitter, None)
        simplest_first = np.array(self.alpha)[::-1]
        return RidgePath(fitter, simplest_first)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return Ridge(state["alpha"]).fit(sample)


class _Directions(NamedTuple):
    """The standardised columns as U S Vᵀ, less any direction that is only rounding."""

    u: FloatArray
    singular: FloatArray
    """The diagonal of S, as a column, so that it broadcasts against the penalties."""
    axes: FloatArray
    """V, rescaled to apply to the columns in their own units."""


def _standardising_scales(
    centred: FloatArray, norms: FloatArray, sample: Sample
) -> FloatArray:
    """Return 1/sd for each column, or 0 for one that is constant."""
    lengths = qr.column_norms(centred)
    varies = lengths > qr.RANK_TOLERANCE * norms
    total_weight = sample.nobs if sample.weights is None else sample.weights.sum()
    scales = np.zeros(len(lengths))
    scales[varies] = np.sqrt(total_weight) / lengths[varies]
    return scales


def _decompose(
    centred: FloatArray, norms: FloatArray, scales: FloatArray
) -> _Directions:
    u, singular, vt = np.linalg.svd(centred * scales, full_matrices=False)
    # Rounding is relative to the columns' lengths before they were centred.
    longest = (norms * scales).max(initial=0)
    is_real = singular > qr.RANK_TOLERANCE * longest
    return _Directions(
        u=u[:, is_real],
        singular=singular[is_real, None],
        axes=vt[is_real].T * scales[:, None],
    )


class RidgePath(Path, Coefficients, Saved):
    """The fit at each penalty, from the largest penalty down."""

    name = "Ridge"

    def __init__(
        self, fitter: Fitter, alpha: FloatArray | None, scales: FloatArray | None = None
    ) -> None:
        self._fitter = fitter
        self._n_unpenalised = 1 if fitter.design.formula.intercept else 0

        # Without the intercept's row and column, R describes the centred data.
        first = self._n_unpenalised
        centred = fitter.r[first:, first:-1]
        y = fitter.r[first:, -1]
        norms = fitter.norms[first:-1]

        if scales is None:
            scales = _standardising_scales(centred, norms, fitter.sample)
        self._scales = scales
        u, singular, self._axes = _decompose(centred, norms, scales)
        self._alpha = _grid(singular) if alpha is None else alpha
        self._means = self._column_means()

        # These have a row for each direction, and broadcast over the penalties.
        self._inverse = 1 / (singular**2 + self._alpha)
        effects = (u.T @ y)[:, None]

        # β = V diag(s/(s² + alpha)) Uᵀy
        slopes = self._axes @ (singular * self._inverse * effects)
        self._params = self._with_intercept(slopes)
        self._rss = self._residual_squares(y, u, effects)

        kept = singular**2 * self._inverse
        complexity = self._n_unpenalised + kept.sum(axis=0)
        super().__init__(fitter.sample, self._alpha.tolist(), complexity)
        self.rank = len(singular)

    def _column_means(self) -> FloatArray:
        """Return the centre of each penalised column, and last that of y."""
        r = self._fitter.r
        if not self._n_unpenalised:
            return np.zeros(r.shape[1])
        # The first row of R is √n (1, x̄, ȳ), up to its sign.
        return r[0, 1:] / r[0, 0]

    def _with_intercept(self, slopes: FloatArray) -> FloatArray:
        if not self._n_unpenalised:
            return slopes
        intercept = self._means[-1] - self._means[:-1] @ slopes  # ȳ − x̄ᵀβ
        return np.vstack([intercept, slopes])

    def _residual_squares(
        self, y: FloatArray, u: FloatArray, effects: FloatArray
    ) -> FloatArray:
        """Return the RSS of least squares, plus what each penalty gives up."""
        unpenalised_rss = np.sum((y - u @ effects[:, 0]) ** 2)
        # The share alpha/(s² + alpha) of each effect stays in the residuals.
        given_up = self._alpha * self._inverse * effects
        rss = unpenalised_rss + (given_up**2).sum(axis=0)
        return self._fitter.sample.floored(rss)

    def state(self) -> saving.State:
        return {"alpha": self.keys}

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if self._fitter.is_native:
            return self._rss / self.nobs
        return super().empirical_risk

    @cached_property
    def noise(self) -> Noise | None:
        return self._fitter.noise(self._fitter.everything, "the full unpenalised model")

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self._fitter.saturation

    def predict(self, rows: Rows) -> FloatArray:
        return self._fitter.linear_predictor(rows, self._params)

    def _leverage(self, rows: Rows) -> FloatArray:
        # h = 1/n + Σ z²/(s² + alpha), where z = Vᵀ(x − x̄) has one entry a direction.
        matrix = self._fitter.design.matrix(rows).T[self._n_unpenalised :]
        matrix -= self._means[:-1, None]
        scores = self._axes.T @ matrix
        squares = np.square(scores, out=scores)
        from_slopes = (self._inverse.T @ squares).T
        if not self._n_unpenalised:
            return from_slopes
        return from_slopes + 1 / self._fitter.norms[0] ** 2

    def leave_one_out(self) -> HeldOut:
        return left_out_by_leverage(self, self._leverage, self._without)

    def _without(self, row: int) -> FloatArray:
        """Predict a row from the others, with the columns scaled as before."""
        positions = np.delete(np.arange(self.nobs), row)
        others = self.sample.take(positions, relearn=False)
        path = RidgePath(self._fitter.on(others), self._alpha, self._scales)
        return path.predict(self.sample.design.rows.take(np.array([row])))

    def on(self, sample: Sample) -> Path:
        return RidgePath(self._fitter.on(sample), self._alpha)

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        return (RidgePath(fitter, self._alpha) for fitter in self._fitter.folds(splits))

    def model(self, key: Hashable) -> RidgeModel:
        place = self.keys.index(key)
        alpha = self._alpha[place].item()
        return RidgeModel(self._fitter.design, alpha, self._params[:, place])

    @cached_property
    def labels(self) -> list[str]:
        """Spell the penalties with enough digits to tell them apart."""
        spellings = (
            [f"alpha={alpha:.{digits}g}" for alpha in self.keys]
            for digits in range(6, 18)
        )
        return next(labels for labels in spellings if len(set(labels)) == len(labels))

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        return self._fitter.design.layout.labels, self._params[:, place]

    def describe(self) -> "_RidgeDescription":
        return _RidgeDescription(self)


class _RidgeDescription(Description[RidgePath]):
    def advice(self) -> Advice:
        is_wide = 2 * self.path.rank > self.path.nobs
        return Advice("loo", "it is exact here, and the VC bound overshrinks", is_wide)

    def columns(self) -> Columns:
        return {"alpha": np.array(self.path.keys), **super().columns()}

    def has_constant(self) -> bool:
        return self.path.sample.design.formula.intercept

    def edges(self) -> dict[int, str]:
        path = self.path
        if len(path) == 1:
            return {}
        n_unpenalised = 1 if self.has_constant() else 0
        slope_df = path.complexity - n_unpenalised
        edges = {}
        if slope_df[0] > 0.02:  # short of a constant
            edges[0] = "widen alpha"
        if slope_df[-1] < 0.98 * path.rank:  # short of least squares
            edges[len(path) - 1] = "widen alpha"
        return edges


def _grid(singular: FloatArray) -> FloatArray:
    """Return round penalties, from almost a constant to almost least squares."""
    if not len(singular):
        return np.ones(1)
    # At the largest, the shares s²/(s² + alpha) add up to under 0.01. At the smallest
    # each is over 0.99, unless its direction is too weak to compute well.
    largest = 100 * np.sum(singular**2)
    smallest = max(singular.min() ** 2 / 100, 1e-14 * singular.max() ** 2)
    first_step = np.ceil(np.log10(largest) * _STEPS_PER_DECADE)
    last_step = np.log10(smallest) * _STEPS_PER_DECADE
    powers = np.arange(first_step, last_step - 1, -1) / _STEPS_PER_DECADE
    return np.array([float(f"{10**power:.2g}") for power in powers])
