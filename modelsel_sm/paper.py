"""The experiments of Cherkassky and Ma (2003).

Their paper is "Comparison of Model Selection for Regression". Each target here takes an
array with one row of inputs for each point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.structure import Structure
from modelsel_sm.selection.request import Seed
from modelsel_sm.selection.result import Selection
from modelsel_sm.structures.best_subset import BestSubset
from modelsel_sm.structures.knn import KNN
from modelsel_sm.structures.polynomial import Polynomial
from modelsel_sm.structures.trigonometric import Trigonometric
from modelsel_sm.studies.problem import Problem, Simulator
from modelsel_sm.studies.results import Study
from modelsel_sm.studies.runs import Rules
from modelsel_sm.studies.simulation import one_sample, run_study
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_option

__all__ = [
    "FIGURES",
    "elements",
    "figure",
    "linear",
    "piecewise_polynomial",
    "sinc",
    "sine_squared",
    "step",
    "step_of_sum",
]

_RULES = Rules.of(["aic_fixed", "bic_fixed", "vc_bound"], None)
_SIGMA_WITHOUT_NOISE = 0.001**0.5


def sine_squared(x: FloatArray) -> FloatArray:
    """Return sin²(2πx), for x in [0, 1].

    >>> sine_squared(np.array([[0.25]])).tolist()
    [1.0]
    """
    return np.sin(2 * np.pi * x[:, 0]) ** 2


def piecewise_polynomial(x: FloatArray) -> FloatArray:
    """Return three cubic pieces on [0, 1], with a jump at 0.5.

    >>> piecewise_polynomial(np.array([[0.5], [0.75], [1.0]])).tolist()
    [1.0, 0.25, 0.0]
    """
    u = x[:, 0]
    middle = 4 / 3 * u * (4 * u**2 - 10 * u + 7) - 3 / 2
    return np.where(
        u <= 0.5,
        4 * u**2 * (3 - 4 * u),
        np.where(u <= 0.75, middle, 16 / 3 * u * (u - 1) ** 2),
    )


def sinc(x: FloatArray) -> FloatArray:
    """Return sin(r)/r, with r the distance from the origin, on [−5, 5]².

    >>> sinc(np.zeros((1, 2))).tolist()
    [1.0]
    """
    return np.sinc(np.hypot(x[:, 0], x[:, 1]) / np.pi)


def step(x: FloatArray) -> FloatArray:
    """Return 1 where x₁ > 0.5, and else 0 (equation 4.1).

    >>> step(np.array([[0.2, 0.9], [0.8, 0.1]])).tolist()
    [0.0, 1.0]
    """
    return (x[:, 0] > 0.5).astype(float)


def step_of_sum(x: FloatArray, inputs: int = 3) -> FloatArray:
    """Return 1 where the first few inputs average over 0.5, and else 0 (equation 4.2).

    >>> step_of_sum(np.array([[0.9, 0.9, 0.0, 0.0, 0.0]])).tolist()
    [1.0]
    """
    return (x[:, :inputs].sum(axis=1) > inputs / 2).astype(float)


def linear(x: FloatArray) -> FloatArray:
    """Return x₁ + 2x₂ + x₃ (equation 4.3).

    >>> linear(np.ones((1, 5))).tolist()
    [4.0]
    """
    return x[:, 0] + 2 * x[:, 1] + x[:, 2]


class Setup(NamedTuple):
    title: str
    problem: Problem
    structure: Structure


def _setup(
    title: str,
    target: Callable[[FloatArray], FloatArray],
    inputs: int,
    nobs: int,
    sigma: float,
    ntest: int,
    structure: Structure | str,
) -> Setup:
    bounds = [(-5.0, 5.0) if target is sinc else (0.0, 1.0)] * inputs
    if isinstance(structure, str):
        structure = KNN(range(2, nobs + 1), structure, standardize=False)  # type: ignore[arg-type]
    problem = Problem(target, nobs=nobs, sigma=sigma, bounds=bounds, ntest=ntest)
    # Titles are printed, and not every terminal can encode a Greek letter.
    return Setup(f"{title}, n = {nobs}, sigma = {sigma:g}", problem, structure)


_DEGREES = Polynomial(max_degree=19)
_COSINES = Trigonometric(max_harmonics=19, domain=(0, 1))

FIGURES = {
    "1a": _setup("sine squared, polynomials", sine_squared, 1, 30, 0.2, 500, _DEGREES),
    "1b": _setup("sine squared, polynomials", sine_squared, 1, 100, 0.2, 500, _DEGREES),
    "2a": _setup("piecewise, cosines", piecewise_polynomial, 1, 30, 0.2, 500, _COSINES),
    "2b": _setup("piecewise, cosines", piecewise_polynomial, 1, 30, 0.1, 500, _COSINES),
    "3a": _setup("sine squared, k-NN", sine_squared, 1, 30, 0.2, 500, "cherkassky"),
    "3b": _setup(
        "piecewise, k-NN", piecewise_polynomial, 1, 30, 0.2, 500, "cherkassky"
    ),
    "4": _setup(
        "sine squared, k-NN with d = n/k", sine_squared, 1, 30, 0.2, 500, "hastie"
    ),
    "5a": _setup("sinc, k-NN", sinc, 2, 50, 0.2, 300, "cherkassky"),
    "5b": _setup("sinc, k-NN", sinc, 2, 50, 0.4, 300, "cherkassky"),
    "6a": _setup("step in 20 inputs, k-NN", step, 20, 50, 0, 500, "cherkassky"),
    "6b": _setup("step in 20 inputs, k-NN", step, 20, 50, 0.2, 500, "cherkassky"),
    "7": _setup("step in 20 inputs, k-NN", step, 20, 50, 0, 500, "cherkassky"),
    "8a": _setup("step of a sum, subsets", step_of_sum, 5, 30, 0, 200, BestSubset()),
    "8b": _setup("step of a sum, subsets", step_of_sum, 5, 30, 0.2, 200, BestSubset()),
    "9": _setup("step of a sum, subsets", step_of_sum, 5, 30, 0, 200, BestSubset()),
    "10": _setup("linear, subsets", linear, 5, 30, 0.2, 200, BestSubset()),
}
"""Each panel's ``title``, ``problem`` and ``structure``, by its name."""


def _simulator(setup: Setup, sigma: float | None, rng: Seed) -> Simulator:
    return Simulator(
        setup.problem,
        [setup.structure],
        _RULES.criteria,
        sigma=sigma,
        family=None,
        loss=None,
        rng=rng,
    )


def figure(
    name: str, *, runs: int = 100, rng: Seed = 0, n_jobs: int | None = None
) -> Study | Selection:
    """Rerun one panel of the paper.

    AIC and BIC get the true σ², or 0.001 if there is no noise.

    Parameters
    ----------
    name : str
        "1a", "1b", "2a", "2b", "3a", "3b", "4", "5a", "5b", "6a", "6b", "7", "8a",
        "8b", "9" or "10".
    runs, rng, n_jobs
        As for :func:`modelsel_sm.simulate`.

    Returns
    -------
    Study or Selection
        Figures 7 and 9 show one sample, so each is a selection with a ``risk`` column.

    Examples
    --------
    >>> ms.paper.figure("6a").summary().set_index("criterion").q50.round(2).to_dict()
    {'aic_fixed': 0.23, 'bic_fixed': 0.23, 'vc_bound': 0.19, 'oracle': 0.18}
    """
    check_option("name", str(name), FIGURES)
    setup = FIGURES[str(name)]
    simulator = _simulator(setup, setup.problem.sigma or _SIGMA_WITHOUT_NOISE, rng)
    if str(name) in ("7", "9"):
        return one_sample(simulator, [setup.structure])
    study = run_study(simulator, [setup.structure], _RULES, runs, n_jobs)
    return Study(study.table, f"Figure {name}: {setup.title}")


def elements(
    method: str, *, runs: int = 100, rng: Seed = 0, n_jobs: int | None = None
) -> Study:
    """Rerun the experiments that the paper disputes.

    They are the regressions in The Elements of Statistical Learning. There are 80 rows,
    20 uniform inputs and no noise. k-NN has d = n/k, with k from 5 to 50, and σ comes
    from the least restrictive model. Risk is 100·(chosen − best)/(worst − best).

    Parameters
    ----------
    method : {"knn", "subset"}
    runs, rng, n_jobs
        As for :func:`modelsel_sm.simulate`.

    Examples
    --------
    >>> table = ms.paper.elements("knn", runs=10).table
    >>> float(table.query("criterion == 'oracle'").risk.max())
    0.0
    """
    check_option("method", method, ("knn", "subset"))
    if method == "knn":
        neighbours = KNN(range(5, 51), "hastie", standardize=False)
        setup = _setup("k-NN", step, 20, 80, 0, 1000, neighbours)
    else:
        setup = _setup(
            "subsets", lambda x: step_of_sum(x, 10), 20, 80, 0, 1000, BestSubset()
        )
    simulator = _simulator(setup, None, rng)
    study = run_study(
        simulator, [setup.structure], _RULES, runs, n_jobs, is_relative=True
    )
    return Study(study.table, f"The Elements: {setup.title}; risk in % of the range")
