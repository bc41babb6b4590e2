"""``bias_variance``: where each candidate's error comes from."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from modelsel_sm.core.path import Path
from modelsel_sm.families.losses import decisions, loss_name
from modelsel_sm.models.arguments import FamilyLike
from modelsel_sm.selection.request import LossLike, Seed, Structures, as_structures
from modelsel_sm.selection.scoring import fit_path
from modelsel_sm.studies.problem import Draw, Problem, Simulator, draw_inputs
from modelsel_sm.studies.results import BiasVariance
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.batches import in_batches, studying
from modelsel_sm.support.checks import check_count


def bias_variance(
    problem: Problem,
    structure: Structures,
    *,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    runs: int = 200,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Fit every candidate to many samples from a problem, and take its error apart.

    The options are those of :func:`simulate`. A subset search is repeated on every
    sample, so its rows stand for the best model of each complexity.

    Returns
    -------
    BiasVariance
        Its table has a row for each candidate, with these columns.

        ``training_error``, ``in_sample_error``, ``optimism``, ``test_error``
            The mean loss on the training rows, that for new responses at the same
            inputs, their difference, and the mean loss at new inputs.
        ``bias2``, ``variance``, ``noise``
            Under squared loss, the three parts of ``test_error``. ``noise`` is the
            target's own loss.
        ``boundary_bias``, ``boundary_error``, ``boundary_error_normal``
            Under 0-1 loss, in place of ``bias2``: the mean of sign(½ − f)(E f̂ − ½),
            the chance of disagreeing with the Bayes rule, and that chance if f̂ were
            normal.

    Examples
    --------
    >>> problem = ms.Problem(
    ...     ms.paper.sine_squared, bounds=[(0, 1)], nobs=100, sigma=0.2
    ... )
    >>> table = ms.bias_variance(problem, ms.Polynomial(max_degree=8)).table
    >>> bool(np.allclose(table.bias2 + table.variance + table.noise, table.test_error))
    True
    """
    check_count("runs", runs, 2)
    if loss_name(loss) == "auc":
        raise ValueError(
            f"loss={loss!r} depends only on the order of the predictions, and has no "
            "bias and variance. Use loss='squared' or 'zero_one', or simulate."
        )
    structures = as_structures(structure)
    simulator = Simulator(
        problem, structures, (), sigma=None, family=family, loss=loss, rng=rng
    )
    test = draw_inputs(problem, simulator.template.rng(0, 2), problem.ntest)

    def work(numbers: Sequence[int]) -> Counter[str]:
        # Each worker fits the first sample too, since that one fixes which candidates
        # there are.
        pilot = fit_path(simulator.run(0)[0], structures)
        sums = Counter[str]()
        for number in numbers:
            sums.update(_measure(simulator, pilot, test, number))
        return sums

    sums = Counter[str]()
    with studying("Simulating"):
        for batch in in_batches(work, runs, "Simulating", n_jobs, at_least=20):
            sums.update(batch)
        pilot = fit_path(simulator.run(0)[0], structures)
    mean: dict[str, Any] = {name: total / runs for name, total in sums.items()}
    labels = pilot.labels
    if pilot.is_searched:
        labels = [_size_label(size) for size in pilot.complexity.tolist()]
    table = {
        "candidate": labels,
        "structure": pilot.describe().structures(),
        "complexity": mean["complexity"],
    }
    table |= _parts(
        mean, test.mean[:, None], runs, simulator.template.loss.is_error_rate
    )
    table |= {
        "noise": mean["noise"].item(),
        "training_error": mean["training"],
        "in_sample_error": mean["in_sample"],
    }
    table |= {
        "optimism": mean["in_sample"] - mean["training"],
        "test_error": mean["test"],
    }
    return BiasVariance(
        pd.DataFrame(table),
        f"{pilot.name}: {runs:,} samples of {problem.nobs:,} rows",
    )


def _size_label(size: float) -> str:
    noun = "coefficient" if size == 1 else "coefficients"
    return f"{size:g} {noun}"


def _measure(
    simulator: Simulator, pilot: Path, test: Draw, number: int
) -> dict[str, Any]:
    sample, truth, rng = simulator.run(number)
    path = pilot.on(pilot.sample.redrawn(sample.design.rows, sample.y))
    loss = sample.loss

    def expected_loss(mean: FloatArray, predictions: FloatArray) -> FloatArray:
        if sample.is_regression:
            noise_variance = (simulator.problem.sigma or 0) ** 2
            return loss(mean, predictions).mean(axis=0) + noise_variance
        if sample.is_categorical:
            ones = np.ones(len(mean))
            from_events = mean @ loss(ones, predictions)
            from_others = (1 - mean) @ loss(0 * ones, predictions)
            return (from_events + from_others) / len(mean)
        return loss(simulator.responses(mean, rng), predictions).mean(axis=0)

    predictions = path.predict(test.rows)
    errors = predictions - test.mean[:, None]
    measures = {
        "complexity": path.complexity,
        "training": path.empirical_risk,
        "in_sample": expected_loss(truth, path.predict(sample.design.rows)),
        "test": expected_loss(test.mean, predictions),
        "noise": expected_loss(test.mean, test.mean[:, None]),
        "error": errors,
        "squared_error": errors**2,
    }
    if loss.is_error_rate:
        disagrees = np.abs(decisions(predictions) - decisions(test.mean[:, None]))
        measures["disagreement"] = disagrees.mean(axis=0)
    return measures


def _parts(
    mean: dict[str, Any], truth: FloatArray, runs: int, is_boundary: bool
) -> dict[str, FloatArray]:
    variance = (mean["squared_error"] - mean["error"] ** 2).clip(0) * runs / (runs - 1)
    if not is_boundary:
        # The squared mean error overstates bias² by variance/runs, which matters for
        # wild fits.
        total = mean["squared_error"].mean(axis=0)
        bias2 = (total - variance.mean(axis=0)).clip(0)
        return {"bias2": bias2, "variance": total - bias2}
    bias = np.sign(0.5 - truth) * (truth + mean["error"] - 0.5)
    return {
        "boundary_bias": bias.mean(axis=0),
        "variance": variance.mean(axis=0),
        "boundary_error": mean["disagreement"],
        "boundary_error_normal": ndtr(bias / (np.sqrt(variance) + 1e-12)).mean(axis=0),
    }
