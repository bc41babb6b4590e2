"""Kernel ridge regression, for curves and interactions that nobody wrote down."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import Advice
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.kernel import kernel_directions, learn_similarity
from modelsel_sm.fitting.ridge import round_penalties, typical_information
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.similarity import Similarity
from modelsel_sm.models.kernel import KernelModel
from modelsel_sm.paths.penalised import as_penalties
from modelsel_sm.paths.ridge import ShrunkenDescription, ShrunkenPath
from modelsel_sm.support.arrays import FloatArray

_LEAST_THREADED_ROWS = 200


@dataclass(frozen=True)
class Kernel(Structure):
    """Kernel ridge regression, which finds curves and interactions by itself.

    Rows are compared by their ranks in each term, and terms count by their shares of a
    rough additive fit. A linear part carries trends some way beyond the data.
    Complexity is the effective degrees of freedom. Past 1,250 rows it compares with
    some of them only, and its cost is at most linear in the rows.

    Parameters
    ----------
    alpha : float or iterable of float, optional
        The penalties, on the scale of scikit-learn's ``KernelRidge``. By default four
        for each power of ten, or three for a GLM, from almost a constant to almost an
        exact fit.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.Kernel(alpha=[0.01, 0.3, 10]))
    >>> sel.choices.candidate[0]
    'alpha=0.3'
    """

    alpha: float | Iterable[float] | None = None

    is_likelihood_based = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", as_penalties(self.alpha))

    def fit(self, sample: Sample) -> Path:
        if not sample.design.formula.terms:
            raise ValueError(
                "Kernel needs at least one predictor. Add a term to the formula."
            )
        alpha = None if self.alpha is None else np.array(self.alpha)[::-1]
        return KernelPath(sample.with_indicators(), alpha)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        similarity = Similarity.from_state(state["similarity"])
        return KernelPath(sample.with_indicators(), state["alpha"], similarity)


class KernelPath(ShrunkenPath):
    name = "Kernel"

    def __init__(
        self,
        sample: Sample,
        alpha: FloatArray | None,
        similarity: Similarity | None = None,
    ) -> None:
        self._similarity = similarity or learn_similarity(sample)
        directions, projection = kernel_directions(sample, self._similarity)
        if alpha is None:
            alpha = _grid(sample, directions.singular)
        super().__init__(sample, directions, projection, alpha)

    def penalised_columns(self, rows: Rows) -> FloatArray:
        return self._similarity.columns(self.sample.design.slope_matrix(rows))

    def on(self, sample: Sample) -> Path:
        return KernelPath(sample, self.fits.alpha)

    @property
    def is_worth_threads(self) -> bool:
        return self.nobs >= _LEAST_THREADED_ROWS

    def state(self) -> saving.State:
        return {"alpha": self.fits.alpha, "similarity": self._similarity.state()}

    def residual_df(self, place: int) -> float:
        """Return tr (I − H)², since n − tr H understates a smooth truth's noise."""
        root = self.fits.posterior_root(place)[int(self.intercept) :]
        given_up = self.fits.alpha[place] * root @ root.T
        return self.nobs - self.intercept - self.rank + float(np.sum(given_up**2))

    @cached_property
    def noise(self) -> Noise | None:
        """That of the best candidate by GCV, among those far from an exact fit."""
        is_modest = self.complexity <= max(0.8 * self.nobs, self.complexity[0])
        gcv = risk.gcv(self.deviances / self.nobs, self.complexity, self.nobs)
        return self.noise_at(int(np.where(is_modest, gcv, np.inf).argmin()))

    def model(self, key: Hashable) -> KernelModel:
        place = self.keys.index(key)
        return KernelModel(
            self.sample.design,
            self.facts(place),
            self.fits.alpha[place].item(),
            self._similarity,
            float(self.constants[place]),
            self.slopes[:, place].copy(),
        )

    def describe(self) -> "_KernelDescription":
        return _KernelDescription(self)


class _KernelDescription(ShrunkenDescription):
    def advice(self) -> Advice:
        # With many terms their shares fit noise, which the complexity does not count.
        is_wide = 2 * self.path.sample.design.layout.width > self.path.nobs
        return Advice("cv", "each fold learns the kernel again", is_wide)


def _grid(sample: Sample, singular: FloatArray) -> FloatArray:
    """Return round penalties, from almost a constant to almost an exact fit."""
    if not len(singular):
        return np.ones(1)
    information = typical_information(sample)
    largest = 60 * information * float(singular @ singular)
    # The very weakest directions only tell near-duplicates apart.
    weak = singular[int(0.9 * len(singular))]
    smallest = information * float(weak) ** 2 / 100
    return round_penalties(largest, smallest, 4 if sample.is_least_squares else 3)
