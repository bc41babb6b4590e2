"""What a criterion declares, with the default of every hook."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from modelsel_sm.core.hooks import Wrapped
from modelsel_sm.support.arrays import FloatArray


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
    """Sums of products of the candidates' held-out errors, for stacking them."""
    deviations: FloatArray | None = None
    """A row for each fold, scaled so that a column's length is its ``se``. The length
    of the difference of two columns is then the standard error of their difference."""


# Which abilities a path has depends on ``needs``, and no annotation can say that.
Scored: TypeAlias = Any


class Criterion(ABC):
    """Scores a path. Only ``name`` and ``score`` are required, and inheriting is not.

    Examples
    --------
    >>> class Training(ms.Criterion):
    ...     name = "training"
    ...
    ...     def score(self, path):
    ...         return ms.Scores(path.empirical_risk)
    >>> lines = ms.Polynomial(max_degree=1)
    >>> ms.select("mpg ~ weight", auto, lines, criteria=Training()).choices.candidate[0]
    'degree 1'
    """

    name: str
    """Its column in the table."""

    @abstractmethod
    def score(self, path: Scored) -> Scores:
        """Score every candidate."""

    @property
    def needs(self) -> tuple[str, ...]:
        """What a path must offer, such as "likelihood" or "refit"."""
        return ()

    @property
    def units(self) -> str:
        """Criteria in the same units share a panel of the plot."""
        return self.name

    @property
    def is_resampling(self) -> bool:
        """Whether it judges by unseen responses, so that an interpolator may win."""
        return False

    def log_weights(self, path: Scored, values: FloatArray) -> FloatArray | None:
        """Turn scores into the logarithms of weights, which makes ``average`` work."""
        return None

    @property
    def is_likelihood(self) -> bool:
        """Whether those weights take a prior, and cover a search's unlisted subsets."""
        return False

    @property
    def per_row(self) -> Mapping[str, object]:
        """Columns, such as groups, to carry along with the rows under these names."""
        return {}

    @property
    def wants_unlabelled(self) -> bool:
        """Whether a simulation should draw further inputs, as ``sample.unlabelled``."""
        return False


class _Scorer(Protocol):
    @property
    def name(self) -> str: ...

    def score(self, path: Scored) -> Scores: ...


CriterionLike: TypeAlias = str | _Scorer
"""A criterion or its name."""


class WrappedCriterion(Wrapped, Criterion):
    """A user's criterion that does not inherit the defaults."""

    hooks_of = Criterion

    def __init__(self, given: _Scorer) -> None:
        super().__init__(given)
        self.name = given.name

    def score(self, path: Scored) -> Scores:
        return self.given.score(path)
