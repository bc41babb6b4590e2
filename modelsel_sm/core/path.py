"""The protocols that structures and criteria meet in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.families import LEAST_SQUARES, Family
from modelsel_sm.formulas.formula import term_label
from modelsel_sm.support.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    Positions,
    row_blocks,
)

Split: TypeAlias = tuple[IntArray, IntArray]
"""The positions of the training rows and of the held-out rows."""

HeldOut: TypeAlias = Iterator[tuple[Positions, FloatArray]]
"""Positions, with each candidate's predictions for them by a fit that left them out."""

_MOST_PREDICTIONS = 2**22


class Noise(NamedTuple):
    """What a structure's low-bias model says of the noise."""

    scale: float
    """The variance at weight 1, or a GLM's dispersion."""
    df: float
    complexity: float
    source: str
    is_least_squares: bool
    fitted: Callable[[], FloatArray]
    family: Family | None = None
    """The model's own, with any shape that it estimated."""
    pearson: float | None = None
    """Pearson's χ² over ``df``, even where the family fixes the dispersion."""


class Advice(NamedTuple):
    """A path's safest criterion, why, and whether others may stand beside it."""

    lead: Any
    reason: str
    is_alone: bool = False


SMOOTH_ADVICE = Advice("bic_fixed", "it is safe on both small and large samples")
ROBUST_ADVICE = Advice(
    "robust_bic_fixed", "it is not fooled by uneven noise or by gaps in the data"
)
GENERAL_ADVICE = Advice(
    "cv", "it needs no measure of complexity, so unlike models compare fairly"
)


class Scores(NamedTuple):
    """A criterion's verdict: one value for each candidate, and lower is better.

    Examples
    --------
    >>> ms.Scores(np.array([2.0, 1.0])).se is None
    True
    """

    values: FloatArray
    se: FloatArray | None = None
    error_products: FloatArray | None = None
    """The sums of products of the candidates' held-out errors, for stacking them."""


class Path(ABC):
    """All the candidates of a structure, fitted to one sample, simplest first.

    A subclass gives ``predict`` and ``on``. Everything else has a default, which a
    subclass may replace by a shortcut. It lists what more it can do in ``offers``.

    Parameters
    ----------
    sample : Sample
    keys : sequence
        One for each candidate. Keys, not complexities, match candidates across folds.
    complexity : array_like, optional
        The degrees of freedom of each, if known.
    vc_dim : array_like, optional
        By default, the complexity.

    Examples
    --------
    >>> path = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=2)).path
    >>> list(path.keys), path.complexity.tolist()
    ([0, 1, 2], [1.0, 2.0, 3.0])
    >>> path.refit(np.arange(100)).nobs
    100
    """

    structure = ""
    """The name in the table's ``structure`` column."""
    advice = GENERAL_ADVICE
    found: Any = None
    """What a saved selection gives ``restore``, if ``fit`` is slow or may differ."""
    is_pruned = False
    """Whether only the winners under the criteria that were asked for are listed."""
    census: Any = None
    """Sums over candidates that are admissible but not listed, if the path has such."""

    def __init__(
        self,
        sample: Sample,
        keys: Sequence[Hashable],
        complexity: ArrayLike | None = None,
        vc_dim: ArrayLike | None = None,
    ) -> None:
        self.sample, self.keys, self.nobs = sample, keys, sample.nobs
        unknown = complexity is None
        self.complexity = (
            np.full(len(keys), np.nan) if unknown else np.asarray(complexity, float)
        )
        self.vc_dim = self.complexity if vc_dim is None else np.asarray(vc_dim, float)

    def __len__(self) -> int:
        return len(self.keys)

    @abstractmethod
    def predict(self, rows: Rows) -> FloatArray:
        """Predict with each candidate: a row for each of ``rows``, a column per key."""

    @abstractmethod
    def on(self, sample: Sample) -> "Path":
        """Fit the same keys, in the same order, to another sample."""

    def refit(self, rows: IntArray | None, y: FloatArray | None = None) -> "Path":
        """Refit to the rows at these positions (None for all) and to a new response."""
        return self.on(self.sample.take(rows, y))

    def redrawn(self, rows: Rows, y: FloatArray) -> "Path":
        """Fit the same keys to another draw from a simulated problem."""
        return self.on(
            self.sample.with_design(self.sample.design.with_rows(rows, y).relearned())
        )

    def read(self, data: Any, argument: str = "new_data") -> Rows:
        return self.sample.design.read(data, argument)

    def refits(self, splits: Sequence[Split]) -> Iterator["Path"]:
        return (self.refit(train) for train, _ in splits)

    def model(self, key: Hashable) -> Any:
        """Return a candidate as a fitted model, or None to predict through the path."""
        return None

    def predictions(self, rows: Rows) -> HeldOut:
        """Predict in blocks of rows, so memory is not rows times candidates."""
        for block in row_blocks(
            len(rows), len(self), at_least=min(1024, _MOST_PREDICTIONS // len(self))
        ):
            yield block, self.predict(rows.take(block))

    def mean_losses(
        self, rows: Rows, losses: Callable[[Positions, FloatArray], FloatArray]
    ) -> FloatArray:
        with np.errstate(over="ignore"):
            totals = [losses(*block).sum(axis=0) for block in self.predictions(rows)]
            return np.sum(totals, axis=0) / len(rows)

    def leave_one_out(self) -> HeldOut:
        for row in range(self.nobs):
            yield np.array([row]), self.without(row)

    def without(self, row: int) -> FloatArray:
        """Predict one row from the others. Only a search relearns its transforms."""
        others = np.delete(np.arange(self.nobs), row)
        path = self.on(self.sample.take(others, relearn=self.is_searched))
        return path.predict(self.sample.design.rows.take(np.array([row])))

    @cached_property
    def empirical_risk(self) -> FloatArray:
        """The mean training loss of each candidate."""
        return self.mean_losses(self.sample.design.rows, self.sample.losses)

    @cached_property
    def noise(self) -> Noise | None:
        return None

    @cached_property
    def sigma(self) -> float | None:
        """The noise level that the user gave, or else that of the low-bias model."""
        if self.sample.sigma is not None or not self.sample.is_regression:
            return self.sample.sigma
        return self.noise.scale**0.5 if self.noise else None

    @cached_property
    def quasi_dispersion(self) -> float:
        """What a quasi family divides each candidate's log-likelihood by, else 1."""
        family = self.sample.family
        if family is None or not family.is_quasi:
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
        """What likelihood criteria count beside the complexity, such as an alpha."""
        return (self.sample.family or LEAST_SQUARES).extra_parameters(
            self.quasi_dispersion
        )

    @property
    def has_scale(self) -> bool:
        """Whether the likelihood also has a scale, which only ``aicc`` counts."""
        return (self.sample.family or LEAST_SQUARES).has_scale

    @cached_property
    def offers(self) -> frozenset[str]:
        """What criteria may ask of this path."""
        known = {
            "complexity": not np.isnan(self.complexity).any(),
            "vc_dim": not np.isnan(self.vc_dim).any(),
            "regression": self.sample.is_regression,
        }
        return (
            frozenset(name for name, is_known in known.items() if is_known)
            | self.own_offers()
        )

    def own_offers(self) -> set[str]:
        return {"refit", "predict"}

    @property
    def interpolates(self) -> BoolArray:
        """Which candidates no analytic criterion may choose."""
        return self.complexity >= self.nobs

    @property
    def is_sound(self) -> BoolArray:
        """Which candidates converged. No criterion may choose the others."""
        return np.ones(len(self), dtype=bool)

    @property
    def is_searched(self) -> bool:
        """Whether the candidates were picked from many more by a search."""
        return "search" in self.offers

    @property
    def has_constant(self) -> BoolArray | bool:
        """Whether each candidate can fit a constant."""
        return True

    @property
    def null_variance(self) -> FloatArray | float:
        """What adjusted R² compares with: the response's variance, less any offset."""
        sample, offset = self.sample, self.sample.design.offset()
        y = sample.y if offset is None else sample.y - offset
        weights = np.ones(self.nobs) if sample.weights is None else sample.weights
        centred = y - np.average(y, weights=weights)
        rss = np.where(self.has_constant, weights @ centred**2, weights @ y**2)
        df = np.maximum(self.nobs - np.asarray(self.has_constant, dtype=int), 1)
        return np.maximum(rss, sample.rounding**2) / df

    @property
    def naming_nats(self) -> FloatArray:
        """The length of the message that says which candidate is meant."""
        return np.full(len(self), np.log(len(self)))

    @cached_property
    def labels(self) -> list[str]:
        return [str(key) for key in self.keys]

    def structures(self) -> list[str]:
        return [self.structure or type(self).__name__] * len(self)

    def columns(self) -> dict[str, Any]:
        """Return the structure's own columns for the table, and then ``formula``."""
        return {"formula": [self.sample.design.formula.text()] * len(self)}

    def families(self) -> list[str]:
        """Return each candidate's family in words."""
        return [(self.sample.family or LEAST_SQUARES).describe()] * len(self)

    def fit_columns(self) -> dict[str, Any]:
        """Return the columns that follow the training loss in the table."""
        is_deviance = self.sample.loss.name == "deviance"
        return {"deviance": self.empirical_risk * self.nobs} if is_deviance else {}

    def separation(self, place: int) -> str | None:
        """If a candidate separates the data, say by what."""
        return None

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        """Yield the place, coefficient names and values of candidates that have any."""
        return iter(())

    def term_names(self) -> list[tuple[str, ...]] | None:
        """Return each candidate's terms, if those are what candidates differ in."""
        return None

    def all_terms(self) -> list[str]:
        """Return every term that some candidate could have, in the formula's order."""
        return list(map(term_label, self.sample.design.formula.terms))

    def edges(self) -> dict[int, str]:
        """Return where the range of candidates was cut off, and how to widen it."""
        return {}

    def notes(self) -> list[str]:
        """Return what else the summary should say."""
        return []

    # Offered by some paths only.

    @property
    def log_likelihood(self) -> FloatArray:
        raise NotImplementedError

    @property
    def log_evidence(self) -> FloatArray:
        raise NotImplementedError

    @property
    def log_alternatives(self) -> FloatArray:
        """The log of how many models like each candidate the search could choose."""
        raise NotImplementedError

    @property
    def log_alternatives_so_far(self) -> FloatArray:
        """The same at the size, up to each candidate's, that has the most subsets."""
        raise NotImplementedError

    @property
    def log_terms(self) -> FloatArray | float:
        """The logarithm of how many terms the search could choose from."""
        raise NotImplementedError

    @property
    def excess_complexity(self) -> FloatArray:
        """What uneven noise adds to each candidate's power to fit noise."""
        raise NotImplementedError

    @property
    def overdispersion(self) -> float:
        """How far the low-bias model's residuals vary beyond its likelihood's claim."""
        raise NotImplementedError

    @property
    def bow(self) -> FloatArray | float:
        """How far each candidate's curve swings between rows, in squared residuals."""
        return 0.0

    def basis(self, rows: Rows) -> FloatArray:
        """Evaluate a basis, orthonormal on the training rows, of which each candidate
        has the first few columns, from smooth to rough."""
        raise NotImplementedError

    @property
    def effects(self) -> FloatArray:
        """The least-squares coefficients of that basis."""
        raise NotImplementedError

    def leverage(self, rows: Rows) -> FloatArray:
        """Return x(XᵀWX)⁻¹xᵀ for each row and candidate."""
        raise NotImplementedError


class Structure(Protocol):
    """Says which candidates exist."""

    def fit(self, sample: Sample) -> Path: ...


class Criterion(Protocol):
    """Scores a path. It may have ``needs``, what a path must offer, and ``units``."""

    @property
    def name(self) -> str: ...

    def score(self, path: Path) -> Scores: ...
