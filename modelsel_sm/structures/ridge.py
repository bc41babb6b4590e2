"""Ridge regression, for many penalties."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Coefficients, Leverages, Saved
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
        if self.alpha is not None:
            values = (
                list(self.alpha) if isinstance(self.alpha, Iterable) else [self.alpha]
            )
            for alpha in values or [None]:  # type: ignore[list-item]
                check_positive("alpha", alpha, zero=True)
            object.__setattr__(self, "alpha", tuple(sorted(set(map(float, values)))))

    def fit(self, sample: Sample) -> Path:
        design = sample.design
        if not sample.is_least_squares or design.classes is not None:
            raise ValueError(
                "Ridge is for least squares. For classes or a GLM, put a penalised "
                "model, such as scikit-learn's LogisticRegression, in Estimators."
            )
        fitter = make_fitter(
            sample, design.with_indicators(intercept=design.formula.intercept)
        )
        return RidgePath(
            fitter, None if self.alpha is None else np.array(self.alpha)[::-1]
        )

    def restore(self, sample: Sample, state: saving.State) -> Path:
        return Ridge(state["alpha"]).fit(sample)


class RidgePath(Path, Leverages, Coefficients, Saved):
    name = "Ridge"

    def __init__(
        self, fitter: Fitter, alpha: FloatArray | None, scales: FloatArray | None = None
    ) -> None:
        self._fitter, r, sample = fitter, fitter.r, fitter.sample
        self._skip = skip = int(fitter.design.formula.intercept)
        centred, y = r[skip:, skip:-1], r[skip:, -1]
        if scales is None:
            lengths = qr.column_norms(centred)
            varies = lengths > qr.RANK_TOLERANCE * fitter.norms[skip:-1]
            total = sample.nobs if sample.weights is None else sample.weights.sum()
            scales = varies * np.sqrt(total) / np.where(varies, lengths, 1)
        self._scales = scales
        u, s, vt = np.linalg.svd(centred * scales, full_matrices=False)
        is_real = s > qr.RANK_TOLERANCE * (fitter.norms[skip:-1] * scales).max(
            initial=0
        )
        u, s, self._axes = (
            u[:, is_real],
            s[is_real, None],
            vt[is_real].T * scales[:, None],
        )
        self._alpha = _grid(s) if alpha is None else alpha
        self._inverse = 1 / (s**2 + self._alpha)
        self._means = r[0, 1:] / r[0, 0] if skip else np.zeros(r.shape[1])

        effects = (u.T @ y)[:, None]
        slopes = self._axes @ (s * self._inverse * effects)
        self._params = np.vstack([self._means[-1] - self._means[:-1] @ slopes, slopes])[
            1 - skip :
        ]
        rss = np.sum((y - u @ effects[:, 0]) ** 2) + (
            (self._alpha * self._inverse * effects) ** 2
        ).sum(axis=0)
        self._rss = sample.floored(rss)
        super().__init__(
            sample, self._alpha.tolist(), skip + (s**2 * self._inverse).sum(axis=0)
        )
        self.rank = len(s)

    def state(self) -> saving.State:
        return {"alpha": self.keys}

    @cached_property
    def empirical_risk(self) -> FloatArray:
        return (
            self._rss / self.nobs if self._fitter.is_native else super().empirical_risk
        )

    @cached_property
    def noise(self) -> Noise | None:
        return self._fitter.noise(self._fitter.everything, "the full unpenalised model")

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self._fitter.saturation

    def predict(self, rows: Rows) -> FloatArray:
        return self._fitter.linear_predictor(rows, self._params)

    def leverage(self, rows: Rows) -> FloatArray:
        matrix = self._fitter.design.matrix(rows).T[self._skip :]
        matrix -= self._means[:-1, None]
        scores = self._axes.T @ matrix
        return (
            self._inverse.T @ np.square(scores, out=scores)
        ).T + self._skip / self._fitter.norms[0] ** 2

    def leave_one_out(self) -> HeldOut:
        return left_out_by_leverage(self, self._without)

    def _without(self, row: int) -> FloatArray:
        others = self.sample.take(np.delete(np.arange(self.nobs), row), relearn=False)
        path = RidgePath(self._fitter.on(others), self._alpha, self._scales)
        return path.predict(self.sample.design.rows.take(np.array([row])))

    def on(self, sample: Sample) -> Path:
        return RidgePath(self._fitter.on(sample), self._alpha)

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        return (RidgePath(fitter, self._alpha) for fitter in self._fitter.folds(splits))

    def model(self, key: Hashable) -> RidgeModel:
        place = self.keys.index(key)
        return RidgeModel(
            self._fitter.design, self._alpha[place].item(), self._params[:, place]
        )

    @cached_property
    def labels(self) -> list[str]:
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
        free = path.complexity - int(self.has_constant())
        ends = {0: free[0] > 0.02, len(path) - 1: free[-1] < 0.98 * path.rank}
        return {place: "widen alpha" for place, is_cut in ends.items() if is_cut}


def _grid(s: FloatArray) -> FloatArray:
    if not len(s):
        return np.ones(1)
    high, low = (
        np.log10(100 * np.sum(s**2)),
        np.log10(max(s.min() ** 2 / 100, 1e-14 * s.max() ** 2)),
    )
    powers = (
        np.arange(np.ceil(high * _STEPS_PER_DECADE), low * _STEPS_PER_DECADE - 1, -1)
        / _STEPS_PER_DECADE
    )
    return np.array([float(f"{10**power:.2g}") for power in powers])
