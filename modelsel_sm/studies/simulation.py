"""``simulate``: how criteria do on a problem whose truth is known."""

from collections.abc import Callable, Sequence

import numpy as np

from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.path import mean_losses
from modelsel_sm.core.structure import Structure
from modelsel_sm.criteria.registry import CriteriaLike
from modelsel_sm.models.arguments import FamilyLike, Sigma
from modelsel_sm.selection.averages import predicting
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.request import LossLike, Seed, Structures, as_structures
from modelsel_sm.selection.result import Selection, with_true_risk
from modelsel_sm.selection.scoring import fit_path
from modelsel_sm.studies.problem import Problem, Simulator, draw_inputs
from modelsel_sm.studies.results import Study
from modelsel_sm.studies.runs import (
    Choice,
    Outcome,
    Rules,
    judge,
)
from modelsel_sm.support.arrays import FloatArray, Positions
from modelsel_sm.support.batches import each_run, studying
from modelsel_sm.support.checks import check_count, check_option


def simulate(
    problem: Problem,
    structure: Structures,
    *,
    criteria: CriteriaLike = None,
    average: CriteriaLike = None,
    sigma: Sigma | str | None = "estimate",
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    runs: int = 100,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Study:
    """Draw many samples from a problem, select on each, and measure each choice's risk.

    Risk is the mean loss against the noise-free target on fresh inputs. Under 0-1 loss
    it is the error rate, which includes the Bayes error.

    Parameters
    ----------
    problem : Problem
    structure, criteria, family, loss
        As for :func:`select`. The family also decides how responses are drawn.
    average : str, criterion or list of them, optional
        Also judge ``Selection.average`` by these, in rows such as ``"average(dee)"``.
    sigma : "estimate", "true" or float
        The noise level that the fixed-sigma criteria get.
    runs : int, default 100
    rng : int, Generator or None, default 0
        Each run has its own seed from this, so results do not depend on ``n_jobs``.
    n_jobs : int, optional
        joblib's number of workers, under whichever backend is active.

    Returns
    -------
    Study

    Examples
    --------
    >>> problem = ms.Problem(
    ...     lambda x: np.sin(6 * x[:, 0]), bounds=[(0, 1)], nobs=30, sigma=0.2
    ... )
    >>> study = ms.simulate(problem, ms.Polynomial(max_degree=15), runs=200)
    >>> study.summary().set_index("criterion").q50.idxmin()
    'oracle'
    """
    if isinstance(sigma, str):
        check_option("sigma", sigma, ("estimate", "true"))
        if sigma == "true" and not problem.sigma:
            raise ValueError(
                "sigma='true' needs a problem with noise. Give a small number instead."
            )
        sigma = problem.sigma if sigma == "true" else None
    structures = as_structures(structure)
    rules = Rules.of(criteria, average)
    simulator = Simulator(
        problem,
        structures,
        rules.criteria,
        sigma=sigma,
        family=family,
        loss=loss,
        rng=rng,
    )
    return run_study(simulator, structures, rules, runs, n_jobs)


def _against(
    simulator: Simulator, mean: FloatArray
) -> Callable[[Positions, FloatArray], FloatArray]:
    return lambda positions, predictions: simulator.template.loss(
        mean[positions], predictions
    )


def run_study(
    simulator: Simulator,
    structures: Sequence[Structure],
    rules: Rules,
    runs: int,
    n_jobs: int | None,
    is_relative: bool = False,
) -> Study:
    """With ``is_relative``, risk is 0 at the best candidate and 100 at the worst."""
    check_count("runs", runs, 1)

    def run(number: int) -> list[Outcome]:
        sample, _, rng = simulator.run(number)
        path = fit_path(sample, structures)
        test = draw_inputs(simulator.problem, rng, simulator.problem.ntest)
        outcomes, risks = judge(path, rules, test.rows, _against(simulator, test.mean))
        best = int(np.nanargmin(risks))
        outcomes.append(Choice("oracle", best).outcome(path, risks[best]))
        if is_relative:
            return [
                o._replace(risk=100 * (o.risk - risks.min()) / np.ptp(risks))
                for o in outcomes
            ]
        return outcomes

    names = " and ".join(type(unwrap(structure)).__name__ for structure in structures)
    with studying("Simulating"):
        rules = rules.with_defaults(lambda: fit_path(simulator.run(0)[0], structures))
        outcomes = each_run(run, runs, "Simulating", n_jobs)
    title = f"{names}: {runs:,} samples of {simulator.problem.nobs:,} rows"
    return Study(Study.table_of(outcomes), title)


def one_sample(simulator: Simulator, structures: Sequence[Structure]) -> Selection:
    """Select on the first run's sample, and add each candidate's true risk."""
    sample, _, rng = simulator.run(0)
    sample.design.rows.index = simulator.template.design.rows.index
    selection = Selection(Origin(sample, structures))
    test = draw_inputs(simulator.problem, rng, simulator.problem.ntest)
    losses = _against(simulator, test.mean)
    with sample.computing():
        risk = mean_losses(predicting(selection.path), test.rows, losses)
    return with_true_risk(selection, risk)
