"""What candidates may be able to do beyond the core. Each ability is a small class.

A path declares one by inheriting it, and a criterion asks for it by name:

    class RidgePath(Path, Leverages): ...      # defines leverage(rows)
    class DEE(Criterion): needs = ("leverage",)

So what a path offers follows from its class, and no member is there only to raise.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelsel_sm import saving
from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.core.estimates import Estimates, Widening
from modelsel_sm.core.sample import DataLike
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.support.arrays import FloatArray, IntArray


class Predictions(Candidates):
    """Candidates that predict new rows."""

    @abstractmethod
    def predict(self, rows: Rows) -> FloatArray:
        """Predict with every candidate: a row for each row, a column for each key."""

    def read(self, data: DataLike, argument: str = "new_data") -> Rows:
        """Clean a user's frame into the rows that ``predict`` takes."""
        return self.sample.design.read(data, argument)


class Likelihood(Candidates):
    """Candidates fitted by maximum likelihood."""

    @property
    @abstractmethod
    def log_likelihood(self) -> FloatArray:
        """Each candidate's, already divided by ``quasi_dispersion``."""

    @cached_property
    def quasi_dispersion(self) -> float:
        """What a quasi family divides every log-likelihood by, and else 1."""
        family = self.sample.fitted_family
        if not family.is_quasi:
            return 1.0
        if self.noise is None or self.noise.pearson is None:
            raise ValueError(
                f"The {family.name} family takes its dispersion from the full model, "
                "which has no residual degrees of freedom here. Use fewer terms, or "
                "BestSubset with criteria='cv'."
            )
        return family.quasi_dispersion(self.sample.response, self.noise.pearson)

    @property
    def extra_parameters(self) -> FloatArray | float:
        """What the criteria count beside the complexity, such as an alpha."""
        return self.sample.fitted_family.extra_parameters(self.quasi_dispersion)

    @property
    def has_scale(self) -> bool:
        """Whether the likelihood also has a scale, which only ``aicc`` counts."""
        return self.sample.fitted_family.has_scale

    @property
    def naming_nats(self) -> FloatArray:
        """The length of the message that says which candidate is meant."""
        return np.full(len(self), math.log(len(self)))


class MarginalLikelihood(Likelihood):
    """Candidates whose likelihood can be integrated over a prior."""

    @property
    @abstractmethod
    def log_evidence(self) -> FloatArray: ...

    @property
    def has_flat_prior(self) -> bool:
        """Whether an intercept has a flat prior, which leaves a constant arbitrary."""
        return False


class Residuals(Likelihood):
    """Candidates whose residuals show where their likelihood is wrong."""

    @property
    @abstractmethod
    def excess_complexity(self) -> FloatArray:
        """What uneven noise adds to each candidate's power to fit noise."""

    @property
    @abstractmethod
    def overdispersion(self) -> float:
        """By how much the low-bias model varies more than its likelihood assumes."""

    @property
    def bow(self) -> FloatArray | float:
        """How far each curve swings between the rows, in squared residuals."""
        return 0.0

    @property
    def shortfall(self) -> FloatArray | float:
        """How far each model's own deviance is above the one that it is scored at."""
        return 0.0


class Leverages(Predictions):
    """Candidates that are weighted least-squares fits, at least near their optimum."""

    @abstractmethod
    def leverage(self, rows: Rows) -> FloatArray:
        """Return x(XᵀWX)⁻¹xᵀ for each row and candidate."""


class NestedBasis(Leverages):
    """Candidates that each take the first few columns of a basis, smooth to rough."""

    @abstractmethod
    def basis(self, rows: Rows) -> FloatArray:
        """Evaluate that basis, which is orthonormal on the training rows."""

    @property
    @abstractmethod
    def effects(self) -> FloatArray:
        """The least-squares coefficients of that basis."""


class Coefficients(Candidates):
    """Candidates with named coefficients."""

    @abstractmethod
    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        """Return the names and values of one candidate's coefficients."""


class Covariances(Coefficients):
    """Candidates whose coefficients have a sampling distribution."""

    @abstractmethod
    def cov_params(self, place: int) -> pd.DataFrame:
        """Return their covariance, as if the candidate had been fixed in advance."""


class TermSets(Candidates):
    """Candidates that differ in which of some terms they have."""

    @abstractmethod
    def term_names(self) -> list[tuple[str, ...]]:
        """Return each candidate's terms."""

    def all_terms(self) -> list[str]:
        """Return every term that some candidate could have, in the formula's order."""
        return list(map(term_label, self.sample.design.formula.terms))


class Formulas(Candidates):
    """Candidates that each pick some columns, so that ``inference`` can test those."""

    @abstractmethod
    def plain_fit(self, place: int) -> Model:
        """Return a candidate's terms as ``ms.ols`` or ``ms.glm`` would fit them."""

    @property
    @abstractmethod
    def overdispersion(self) -> float:
        """By how much the low-bias model varies more than its likelihood assumes."""


class Weighting(NamedTuple):
    """One way to weigh subsets: a criterion with a prior."""

    log_weights: Callable[["Search"], FloatArray]
    """It is given some of the subsets at a time."""
    listed: FloatArray
    """The log weights of the listed rows."""
    needs: tuple[str, ...]


class Blend(NamedTuple):
    """What an average over the subsets keeps of them."""

    params: FloatArray
    """Columns of coefficients. For least squares, one stands for all."""
    shares: FloatArray
    """The share of each column in the mean prediction."""
    members: NDArray[np.uint8] | None = None
    """If the subsets were fitted, a row of packed bits for the terms of each."""
    weights: FloatArray | None = None
    """Those subsets' shares."""
    is_stacked: bool = False
    log_total: float | None = None
    """If they were not fitted, what a second walk over them must divide by."""


class SubsetSums(NamedTuple):
    """Sums of one weighting over all the subsets."""

    log_total: float
    inclusion: FloatArray
    """The share of the total that has each term."""
    params: Blend | None = None
    total_error: float | None = None
    """If the sums were sampled, the standard error of ``log_total``."""
    inclusion_error: FloatArray | None = None


class Unlisted(Protocol):
    """Every subset that a search could have listed."""

    def sums(
        self,
        path: "Search",
        weightings: Sequence[Weighting],
        *,
        with_params: bool = False,
        is_quick: bool = False,
    ) -> Sequence[SubsetSums | None]:
        """Return each weighting's sums, or None where they are too much work.

        ``with_params`` is for a single weighting, and ``is_quick`` samples fewer.
        """

    def predict(
        self, rows: Rows, params: FloatArray, shares: FloatArray
    ) -> FloatArray: ...

    @property
    def design(self) -> Design:
        """The design whose columns the subsets were fitted on."""

    @property
    def coded(self) -> "Unlisted":
        """The same subsets on the formula's own columns, and not one for every level.

        It is an error if some subsets would code a term in another way.
        """

    def estimates(
        self,
        path: "Search",
        blend: Blend,
        weighting: Callable[[], Weighting],
        widening: Widening,
    ) -> Iterable[Estimates]:
        """Return the coefficients and covariances behind an average, on ``design``."""

    def heaviest(
        self, path: "Search", weighting: Weighting, level: float
    ) -> tuple["Search", FloatArray]:
        """Return the fewest subsets that hold a share of the weight, and their own."""

    def named(self, label: str) -> "Search | None":
        """Return the subset that would have this label in the table."""


class Search(Likelihood):
    """Candidates that a search picked, each with m of its p free terms."""

    is_searched = True

    term_counts: IntArray
    """Each candidate's m."""

    @property
    @abstractmethod
    def log_terms(self) -> FloatArray | float:
        """ln p."""

    @property
    @abstractmethod
    def log_alternatives(self) -> FloatArray:
        """ln C(p, m): how many models like each candidate there were to choose from."""

    @property
    @abstractmethod
    def log_alternatives_so_far(self) -> FloatArray:
        """The same at the size, up to each candidate's, that has the most subsets."""

    @property
    def unlisted(self) -> Unlisted | None:
        """Sums over all the admissible subsets, if the candidates stand for those."""
        return None


class Saved(Candidates):
    """Candidates that a saved selection gets back without choosing anything again."""

    @abstractmethod
    def state(self) -> saving.State:
        """Return plain values for the structure's ``restore``."""
