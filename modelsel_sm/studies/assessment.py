"""``assess`` and ``learning_curve``: a whole selection, judged on held-out rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from modelsel_sm.core.path import Path, Split
from modelsel_sm.core.sample import DataLike
from modelsel_sm.criteria import splits
from modelsel_sm.criteria.registry import CriteriaLike
from modelsel_sm.criteria.resampling import CrossValidation, standard_error
from modelsel_sm.formulas.expression import caller_namespace
from modelsel_sm.models.arguments import FamilyLike, Sigma, Weights
from modelsel_sm.paths.formula import AsWritten
from modelsel_sm.selection import survey
from modelsel_sm.selection.request import (
    LossLike,
    Seed,
    Structures,
    as_structures,
    build_design,
    make_sample,
)
from modelsel_sm.selection.scoring import fit_path
from modelsel_sm.studies.results import LearningCurve, Study
from modelsel_sm.studies.runs import (
    Outcome,
    Rules,
    judge,
    outcome_at,
)
from modelsel_sm.support.arrays import IntArray
from modelsel_sm.support.batches import each_run, studying
from modelsel_sm.support.checks import check_count


class _Splitter(Protocol):
    @property
    def split(self) -> Callable[..., Iterable[Split]]: ...


Folds: TypeAlias = int | CrossValidation | _Splitter
"""A number of folds, a ``CrossValidation``, or an object with ``split``."""

_OUTER_STREAM = 5
_SIZE_STREAM = 6


class _Nested:
    """Outer folds, inside each of which everything is selected again."""

    def __init__(
        self,
        formula: str,
        data: DataLike,
        namespace: Mapping[str, Any],
        structure: Structures | None,
        rules: Rules,
        cv: Folds,
        weights: Weights | None,
        **options: Any,
    ) -> None:
        named = () if structure is None else as_structures(structure)
        self.rules = rules
        outer = cv if isinstance(cv, CrossValidation) else CrossValidation(cv)
        self.outer = replace(outer, name="outer cv")
        design = build_design(
            formula, data, namespace, weights, [*rules.criteria, self.outer]
        )
        self.sample = make_sample(design, named, rules.criteria, **options, n_jobs=1)
        self.structures = named
        if structure is None:
            self.sample, self.structures = survey.set_up(self.sample)
        self.splits = self.outer.splits(self.sample, _OUTER_STREAM)
        self.fewest_rows = min(len(train) for train, _ in self.splits)
        if self.fewest_rows < 2:
            raise ValueError(
                f"cv={self.outer.folds!r} leaves a fold only one of the "
                f"{self.sample.nobs} usable rows to train on, and choosing a model "
                "needs at least two. Use more rows, or a cv that holds fewer out."
            )

    def fit(self, train: IntArray) -> Path:
        return fit_path(self.sample.take(train), self.structures)

    def settle_defaults(self, train: IntArray) -> None:
        """Find default criteria. Inner folds keep the outer groups or time order."""
        if self.rules.choosing:
            return
        choosing = self.rules.with_defaults(lambda: self.fit(train)).choosing
        if self.outer.per_row or self.outer.time is True:
            inner = replace(
                self.outer,
                folds=self.outer.folds if self.outer.time is not None else 10,
                repeats=1,
                name="cv",
            )
            columns = self.sample.design.rows.columns
            columns.update({key: columns[f"outer {key}"] for key in inner.per_row})
            choosing = tuple(
                inner if criterion.name == "cv" else criterion for criterion in choosing
            )
        self.rules = self.rules._replace(choosing=choosing)

    def judge(self, train: IntArray, test: IntArray) -> list[Outcome]:
        sample = self.sample
        try:
            path = self.fit(train)
            outcomes, risks = judge(
                path,
                self.rules,
                sample.design.rows.take(test),
                lambda block, p: sample.losses(test[block], p),
            )
        except ValueError as error:
            error.add_note(
                f"This was in the selection inside one fold, on {len(train):,} of the "
                f"{sample.nobs:,} rows. criteria= sets how that selection chooses."
            )
            raise
        return outcomes or [outcome_at(path, "model", 0, risks)]


def assess(
    formula: str,
    data: DataLike,
    structure: Structures | None = None,
    *,
    criteria: CriteriaLike = None,
    average: CriteriaLike = None,
    cv: Folds = 10,
    sigma: Sigma | None = None,
    weights: Weights | None = None,
    family: FamilyLike | None = None,
    loss: LossLike | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> Study:
    """Estimate how well each criterion's choice predicts, by nested cross-validation.

    The whole selection is repeated on the training rows of each outer fold, and each
    winner is scored on the rows held out. So unlike a winner's own ``cv`` score, the
    risk is not optimistic. The other options are those of :func:`select` and
    :func:`simulate`.

    Parameters
    ----------
    structure : structure or list of them, optional
        By default those of :func:`select`, judged by ``best()`` and by ``average()``.
    cv : int, splitter or CrossValidation, default 10
        The outer folds. Each is one ``run`` of the study.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = ms.assess(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(), criteria=["vc_bound", "aic"]
    ... )
    >>> study.summary().median_complexity.tolist()
    [3.0, 8.0]
    """
    options = {"sigma": sigma, "family": family, "loss": loss, "rng": rng}
    nested = _Nested(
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
        runs = each_run(
            lambda fold: nested.judge(*nested.splits[fold]),
            len(nested.splits),
            "Assessing",
            n_jobs,
        )
    return Study.of(
        runs, f"Held-out {nested.sample.loss.name} loss in {len(runs)} outer folds"
    )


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
    options = {"sigma": sigma, "family": family, "loss": loss, "rng": rng}
    nested = _Nested(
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
    counts = _sizes(sizes, nested.fewest_rows, sample.design.layout.width)

    def part(fold: int, count: int) -> IntArray:
        train = nested.splits[fold][0]
        strata = None if sample.design.classes is None else sample.y[train]
        order = splits.shuffled(len(train), strata, sample.rng(_SIZE_STREAM, fold))
        return train[splits.spread(order, count)]

    def run(fold: int) -> list[tuple[Any, ...]]:
        return [
            (count, *outcome)
            for count in counts
            for outcome in nested.judge(part(fold, count), nested.splits[fold][1])
        ]

    with studying("Learning curve"):
        if structure is not None:
            nested.settle_defaults(part(0, counts[0]))
        folds = each_run(run, len(nested.splits), "Learning curve", n_jobs)
    runs = pd.DataFrame(
        [row for fold in folds for row in fold], columns=["nobs", *Outcome._fields]
    )
    independent = splits.independent_folds(nested.splits)

    def error_of_mean(risks: pd.Series) -> float:
        return float(standard_error(risks.to_numpy(), independent))

    table = runs.groupby(["nobs", "criterion"], sort=False, as_index=False).agg(
        complexity=("complexity", "mean"),
        training_error=("empirical_risk", "mean"),
        test_error=("risk", "mean"),
        se=("risk", error_of_mean),
    )
    return LearningCurve(table, f"Mean {sample.loss.name} loss over {len(folds)} folds")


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
