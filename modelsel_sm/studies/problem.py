"""A learning problem whose truth is known."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm import saving
from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.build import build_designs
from modelsel_sm.families import LEAST_SQUARES, resolve_family
from modelsel_sm.models.arguments import FamilyLike, Sigma
from modelsel_sm.selection.request import LossLike, Seed, make_sample, wants_classes
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count, check_positive, listing


@dataclass(frozen=True)
class Problem:
    """A target function, with the inputs, sample size and noise of its data.

    One input is called ``x``, and several ``x1``, ``x2`` and so on. The formula is
    ``y ~ .``.

    Parameters
    ----------
    target : callable
        From an array of n rows of inputs, the n noise-free responses. For classes, the
        probability of class 1.
    nobs : int
        The size of a training sample.
    sigma : float, optional
        The standard deviation of normal noise. For another family, the square root of
        its dispersion, or of the alpha that "negative_binomial" estimates. Classes and
        Poisson counts need none.
    bounds : list of (low, high), optional
        Inputs are uniform on these, one pair for each.
    inputs : callable, optional
        Or ``inputs(rng, n)`` draws n rows of inputs.
    ntest : int, default 1000
        The number of fresh inputs on which risk is measured.

    Examples
    --------
    >>> problem = ms.Problem(
    ...     lambda x: np.sin(6 * x[:, 0]), bounds=[(0, 1)], nobs=30, sigma=0.2
    ... )
    >>> ms.simulate(problem, ms.Polynomial(), runs=5).table.shape
    (25, 5)
    """

    target: Callable[[FloatArray], ArrayLike]
    _: KW_ONLY
    nobs: int
    sigma: float | None = None
    bounds: Sequence[tuple[float, float]] | None = None
    inputs: Callable[[np.random.Generator, int], ArrayLike] | None = None
    ntest: int = 1000

    def __post_init__(self) -> None:
        if not callable(self.target):
            raise TypeError(
                f"target={self.target!r} must be a function of an array of inputs."
            )
        check_count("nobs", self.nobs, 2)
        check_count("ntest", self.ntest, 1)
        if self.sigma is not None:
            check_positive("sigma", self.sigma, zero=True)
        if (self.bounds is None) == (self.inputs is None):
            raise ValueError(
                "Give either bounds, for uniform inputs, or inputs(rng, n)."
            )
        if self.bounds is not None:
            pairs = np.array(self.bounds, dtype=float)
            if pairs.shape[1:] != (2,) or not (
                np.isfinite(pairs).all() and (pairs[:, 0] < pairs[:, 1]).all()
            ):
                raise ValueError(
                    f"bounds={self.bounds!r} must be a list of pairs with low < high, "
                    "as in [(0, 1)]."
                )

    def __reduce__(self) -> tuple[Any, ...]:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return saving.reduced("problem", options=saving.pack_code(options))


@saving.loader("problem")
def _load(state: saving.State) -> Problem:
    return Problem(**saving.unpack_code(state["options"]))


class Draw(NamedTuple):
    rows: Rows
    mean: FloatArray


def draw_inputs(problem: Problem, rng: np.random.Generator, count: int) -> Draw:
    if problem.inputs is None:
        low, high = np.array(problem.bounds, dtype=float).T[:, :, None]
        x = (low + (high - low) * rng.random((len(low), count))).T
    else:
        x = np.asarray(problem.inputs(rng, count), dtype=float)
        x = x[:, None] if x.ndim == 1 else x
        if x.ndim != 2 or len(x) != count or not np.isfinite(x).all():
            raise ValueError(
                f"inputs(rng, {count}) must return {count} rows of finite numbers, "
                f"but gave shape {x.shape}."
            )
    mean = np.asarray(problem.target(x.copy()), dtype=float)
    if mean.shape not in ((count,), (count, 1)) or not np.isfinite(mean).all():
        raise ValueError(
            f"target must return one finite number for each of the {count} rows of its "
            f"input, but gave shape {mean.shape}. Index the inputs as x[:, 0]."
        )
    names = ["x"] if x.shape[1] == 1 else [f"x{i + 1}" for i in range(x.shape[1])]
    return Draw(Rows(dict(zip(names, x.T, strict=True)), count), mean.reshape(count))


class Simulator:
    """Draws a problem's samples. Each run has its own seed, so runs can go anywhere."""

    def __init__(
        self,
        problem: Problem,
        structures: Sequence[Structure],
        criteria: tuple[Criterion, ...],
        *,
        sigma: Sigma | None,
        family: FamilyLike | None,
        loss: LossLike | None,
        rng: Seed,
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(
                f"problem must be an ms.Problem, not {type(problem).__name__}. "
                "For your own data, use assess."
            )
        self.problem = problem
        self._noise = LEAST_SQUARES if family is None else resolve_family(family)
        if family is None and wants_classes(structures, loss):
            self._noise = resolve_family("binomial")
        needs_sigma = self._noise.estimates_dispersion or bool(self._noise.free_shape)
        if needs_sigma and problem.sigma is None:
            raise ValueError(
                "The problem needs sigma, unless family is binomial or Poisson or the "
                "loss is for classes."
            )
        if not needs_sigma and problem.sigma:
            raise ValueError(
                f"sigma={problem.sigma} has no effect on classes or counts. "
                "Leave it out."
            )
        variance = (problem.sigma or 0) ** 2
        self._dispersion = variance if self._noise.estimates_dispersion else 1.0
        shape: dict[str, Any] = dict.fromkeys(self._noise.free_shape, variance)
        self._noise = replace(self._noise, **shape)
        generator = np.random.default_rng(0)
        rows, mean = draw_inputs(problem, generator, problem.nobs)
        (design,) = build_designs(
            ["y ~ ."], {"y": self.responses(mean, generator), **rows.columns}, {}
        )
        self.template = make_sample(
            design,
            structures,
            criteria,
            sigma=sigma,
            family=family,
            loss=loss,
            rng=rng,
            n_jobs=1,
        )
        self._wants_unlabelled = any(c.wants_unlabelled for c in criteria)
        self.template.design.layout  # noqa: B018  (every run then shares it)

    def responses(self, mean: FloatArray, rng: np.random.Generator) -> FloatArray:
        low, high = self._noise.means
        if (is_bad := (mean < low) | (mean > high)).any():
            needed = (
                "probabilities" if self._noise.is_binomial else "means of 0 or more"
            )
            raise ValueError(
                f"For the {self._noise.name} family, target must return {needed}, "
                f"not {listing(mean[is_bad], 2)}."
            )
        return self._noise.draw(mean, np.ones(len(mean)), self._dispersion, rng)

    def run(self, number: int) -> tuple[Sample, FloatArray, np.random.Generator]:
        """Return a run's training sample, noise-free response and random generator."""
        rng = self.template.rng(number + 1, 0)
        rows, mean = draw_inputs(self.problem, rng, self.problem.nobs)
        design = self.template.design.with_rows(rows, self.responses(mean, rng))
        unlabelled = None
        if self._wants_unlabelled:
            unlabelled_rng = self.template.rng(number + 1, 1)
            unlabelled, _ = draw_inputs(
                self.problem, unlabelled_rng, self.problem.ntest
            )
        seed = int(rng.integers(2**62))
        sample = replace(self.template, design=design, seed=seed, unlabelled=unlabelled)
        return sample, mean, rng
