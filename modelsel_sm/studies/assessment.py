"""``assess`` and ``learning_curve``: a whole selection, judged on held-out rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria import splits
from modelsel_sm.criteria.bootstrap import Bootstrap
from modelsel_sm.criteria.registry import CriteriaLike
from modelsel_sm.criteria.resampling import scorable, standard_error
from modelsel_sm.formulas.expression import caller_namespace
from modelsel_sm.models.arguments import FamilyLike, Sigma, Weights
from modelsel_sm.paths.formula import AsWritten
from modelsel_sm.selection.request import (
    LossLike,
    Seed,
    Structures,
)
from modelsel_sm.studies.assessed import Assessment
from modelsel_sm.studies.nested import Folds, Nested
from modelsel_sm.studies.results import LearningCurve
from modelsel_sm.studies.runs import (
    Outcome,
    Rules,
)
from modelsel_sm.studies.validation import by_bootstrap, by_folds
from modelsel_sm.support.arrays import IntArray
from modelsel_sm.support.batches import each_run, studying
from modelsel_sm.support.checks import check_count

_SIZE_STREAM = 6


def assess(
    formula: str,
    data: DataLike,
    structure: Structures | None = None,
    *,
    criteria: CriteriaLike = None,
    average: CriteriaLike = None,
    cv: Folds | Bootstrap = 10,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Assessment:
    """Estimate how well each criterion's choice predicts new rows.

    The whole selection is repeated in each outer fold or bootstrap sample, and each
    winner is scored on the rows held out. So unlike a winner's own ``cv`` score, the
    risk is not optimistic. The other options are those of :func:`select` and
    :func:`simulate`.

    Parameters
    ----------
    structure : structure or list of them, optional
        By default those of :func:`select`, judged by ``best()`` and by ``average()``.
        :class:`AsWritten` validates the formula itself.
    cv : int, splitter, CrossValidation or Bootstrap, default 10
        The outer folds. Each is one ``run`` of the study. With a :class:`Bootstrap`,
        the metrics are those of the choice on all the rows, corrected for optimism.

    Returns
    -------
    Assessment

    Examples
    --------
    >>> study = ms.assess(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(), criteria=["vc_bound", "aic"]
    ... )
    >>> study.summary().median_complexity.tolist()
    [3.0, 8.0]
    """
    options = {"sigma": sigma, "family": family, "loss": loss, "rng": rng}
    nested = Nested(
        formula,
        data,
        caller_namespace(),
        structure,
        Rules.of(criteria, average),
        cv,
        weights,
        **options,
    )
    with studying("Assessing"):
        nested.settle_defaults(np.arange(nested.sample.nobs))
        if structure is None and criteria is None:
            lead = nested.rules.choosing[:1]
            nested.rules = Rules(lead, nested.rules.averaging or lead)
        if isinstance(cv, Bootstrap):
            return by_bootstrap(nested, cv.resamples, n_jobs)
        return by_folds(nested, n_jobs)


def learning_curve(
    formula: str,
    data: DataLike,
    structure: Structures | None = None,
    *,
    sizes: Iterable[float] | None = None,
    criteria: CriteriaLike = None,
    cv: Folds = 10,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> LearningCurve:
    """Estimate the error at each training size, to see what more data would bring.

    In each fold, the selection is repeated on growing random parts of the training
    rows. The other options are those of :func:`assess`.

    Parameters
    ----------
    structure : structure or list of them, optional
        By default, the formula as it is written.
    sizes : iterable of int or float, optional
        Numbers of rows, or shares of the most that every fold has. By default up to
        eight, from a tenth of that.

    Returns
    -------
    LearningCurve
        Its table has ``nobs, criterion, complexity, training_error, test_error, se``,
        averaged over the folds.

    Examples
    --------
    >>> curve = ms.learning_curve(
    ...     "mpg ~ weight", auto, ms.Polynomial(), sizes=[30, 300], criteria="bic"
    ... )
    >>> curve.table.nobs.tolist()
    [30, 300]
    """
    if structure is None and criteria is not None:
        raise ValueError("criteria choose among candidates, so they need a structure.")
    if isinstance(cv, Bootstrap):
        raise ValueError(
            f"cv={cv!r} repeats rows, so it cannot show what more rows would bring. "
            "Use a number of folds, or a CrossValidation."
        )
    options = {"sigma": sigma, "family": family, "loss": loss, "rng": rng}
    nested = Nested(
        formula,
        data,
        caller_namespace(),
        structure or AsWritten(),
        Rules.of(criteria, None),
        cv,
        weights,
        **options,
    )
    sample = nested.sample
    outer = nested.splits()
    fewest_rows = min(len(train) for train, _ in outer)
    counts = _sizes(sizes, fewest_rows, sample.design.layout.width)

    def part(fold: int, count: int) -> IntArray:
        train = outer[fold][0]
        strata = None if sample.design.classes is None else sample.y[train]
        order = splits.shuffled(len(train), strata, sample.rng(_SIZE_STREAM, fold))
        return train[splits.spread(order, count)]

    def run(fold: int) -> list[tuple[Any, ...]]:
        return [
            (count, *outcome)
            for count in counts
            for outcome in nested.select(part(fold, count)).outcomes(outer[fold][1])
        ]

    with studying("Learning curve"):
        nested.settle_defaults(part(0, counts[0]))
        folds = each_run(run, len(outer), "Learning curve", n_jobs)
    runs = pd.DataFrame(
        [row for fold in folds for row in fold], columns=["nobs", *Outcome._fields]
    )
    independent = splits.independent_folds(scorable(sample, outer, "cv"))

    def error_of_mean(risks: pd.Series) -> float:
        return float(standard_error(risks.dropna().to_numpy(), independent))

    table = runs.groupby(["nobs", "criterion"], sort=False, as_index=False).agg(
        complexity=("complexity", "mean"),
        training_error=("empirical_risk", "mean"),
        test_error=("risk", "mean"),
        se=("risk", error_of_mean),
    )
    return LearningCurve(table, f"Mean {sample.loss.label} over {len(folds)} folds")


def _sizes(sizes: Iterable[float] | None, most: int, width: int) -> Sequence[int]:
    if sizes is None:
        least = min(max(most // 10, min(2 * width, most // 2), 10), most)
        return np.unique(np.geomspace(least, most, 8).round().astype(int)).tolist()
    counts = sorted(
        {
            round(size * most) if isinstance(size, float) and size <= 1 else size
            for size in sizes
        }
    )
    for count in counts or [0]:
        check_count("sizes", count, 2)
        if count > most:
            raise ValueError(
                f"sizes has {count}, but a fold has only {most} training rows. "
                f"Use {most} or less."
            )
    return list(map(int, counts))
