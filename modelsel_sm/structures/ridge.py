"""Ridge regression on a design's own columns.

Least squares needs only R, the triangle from the QR decomposition of [1, X, y]. It has
the same cross-products as the data, in far fewer rows.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Coefficients
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import Advice
from modelsel_sm.core.path import HeldOut, Path, Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.ridge import ClosedForm, round_penalties, typical_information
from modelsel_sm.kernels.ridge import decompose, standardising_scales
from modelsel_sm.models.ridge import RidgeModel, Spread
from modelsel_sm.paths.linear import left_out_by_leverage
from modelsel_sm.paths.penalised import as_penalties
from modelsel_sm.paths.ridge import ShrunkenDescription, ShrunkenPath
from modelsel_sm.support.arrays import BoolArray, FloatArray

_LEAST_THREADED = 2**17


@dataclass(frozen=True)
class Ridge(Structure):
    """Minimise deviance + alpha·‖β‖² on standardised columns, with the intercept free.

    For least squares the deviance is the RSS. Complexity is the effective degrees of
    freedom. Every level of a factor has its own indicator.

    Parameters
    ----------
    alpha : float or iterable of float, optional
        The penalties, on the scale of scikit-learn's ``Ridge``, and 1/C for its
        ``LogisticRegression``. By default eight for each power of ten, or four for a
        GLM, from almost a constant to almost no penalty.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.Ridge(alpha=[0.1, 1, 10, 100]))
    >>> sel.choices.candidate[0]
    'alpha=1'
    """

    alpha: float | Iterable[float] | None = None

    is_likelihood_based = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", as_penalties(self.alpha))

    def fit(self, sample: Sample) -> Path:
        fitter = make_fitter(sample, sample.with_indicators().design)
        if self.alpha is None:
            return RidgePath(fitter, None)
        simplest_first = np.array(self.alpha)[::-1]
        return RidgePath(fitter, simplest_first)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return Ridge(state["alpha"]).fit(sample)


class RidgePath(ShrunkenPath, Coefficients):
    name = "Ridge"

    def __init__(
        self, fitter: Fitter, alpha: FloatArray | None, scales: FloatArray | None = None
    ) -> None:
        self._fitter = fitter
        sample = fitter.sample
        intercept = sample.design.formula.intercept
        if scales is None:
            total = sample.response.weights.sum()
            scales = standardising_scales(fitter.r, fitter.norms, total, intercept)
        self._scales = scales
        directions, projection = decompose(fitter.r, fitter.norms, scales, intercept)
        if alpha is None:
            alpha = _grid(sample, directions.singular)
        super().__init__(sample, directions, projection, alpha)

    def penalised_columns(self, rows: Rows) -> FloatArray:
        return self.sample.design.slope_matrix(rows)

    def state(self) -> saving.State:
        return {"alpha": self.keys}

    @cached_property
    def noise(self) -> Noise | None:
        return self._fitter.noise(self._fitter.everything, "the full unpenalised model")

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self._fitter.saturation

    def leave_one_out(self) -> HeldOut:
        fits = self.fits
        if not isinstance(fits, ClosedForm):
            return super().leave_one_out()

        def leverage(rows: Rows) -> FloatArray:
            # h = 1/n + Σ z²/(s² + alpha), where z has one entry for each direction.
            scores = self._scores(rows)
            return (fits.variances.T @ np.square(scores, out=scores)).T

        return left_out_by_leverage(self, leverage, self._left_out)

    def _left_out(self, row: int) -> FloatArray:
        """Predict a row from the others, with the columns scaled as before."""
        positions = np.delete(np.arange(self.nobs), self.sample.copies_of(row))
        others = self.sample.take(positions, relearn=False)
        path = RidgePath(self._fitter.on(others), self.fits.alpha, self._scales)
        return path.predict(self.sample.design.rows.take(np.array([row])))

    def on(self, sample: Sample) -> Path:
        return RidgePath(self._fitter.on(sample), self.fits.alpha)

    @property
    def is_worth_threads(self) -> bool:
        return self.nobs * self.rank > _LEAST_THREADED

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        if not self.sample.is_least_squares:
            return super().refits(splits)
        alpha = self.fits.alpha
        return (RidgePath(fitter, alpha) for fitter in self._fitter.folds(splits))

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        values = self.slopes[:, place]
        if self.intercept:
            values = np.concatenate([[self.constants[place]], values])
        return self.sample.design.layout.labels, values

    def model(self, key: Hashable) -> RidgeModel:
        place = self.keys.index(key)
        spread = Spread(*self.directions, self._scales, self.fits.posterior_root(place))
        alpha = self.fits.alpha[place].item()
        _, params = self.params(place)
        return RidgeModel(self.sample.design, self.facts(place), alpha, params, spread)

    def describe(self) -> "_RidgeDescription":
        return _RidgeDescription(self)


class _RidgeDescription(ShrunkenDescription):
    def advice(self) -> Advice:
        is_wide = 2 * self.path.rank > self.path.nobs
        if not self.path.sample.is_least_squares:
            return Advice("cv", "it does not rely on the family's variance", is_wide)
        return Advice("loo", "it is exact here, and the VC bound overshrinks", is_wide)


def _grid(sample: Sample, singular: FloatArray) -> FloatArray:
    """Return round penalties, from almost a constant to almost no penalty."""
    if not len(singular):
        return np.ones(1)
    # At the largest, the shares s²/(s² + alpha) add up to under 0.01. At the smallest
    # each is over 0.99, unless its direction is too weak to compute well.
    largest = 100 * float(singular @ singular)
    smallest = max(singular.min() ** 2 / 100, 1e-14 * singular.max() ** 2)
    if sample.is_least_squares:
        return round_penalties(largest, smallest, per_decade=8)
    # A good fit can have far less information than the constant has.
    information = typical_information(sample)
    return round_penalties(information * largest, information * smallest / 10, 4)
