"""A selection that can be made again on any of its rows, and judged on others."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from modelsel_sm.core.path import Path, Split
from modelsel_sm.core.sample import DataLike, Sample
from modelsel_sm.criteria.bootstrap import Bootstrap, groups_of
from modelsel_sm.criteria.registry import resolve
from modelsel_sm.criteria.resampling import CrossValidation, scorable
from modelsel_sm.models.arguments import Weights
from modelsel_sm.paths.decided import for_winners
from modelsel_sm.paths.formula import AsWritten
from modelsel_sm.selection import survey
from modelsel_sm.selection.request import (
    Structures,
    as_structures,
    build_design,
    make_sample,
)
from modelsel_sm.selection.resamples import check_is_not_tabulated
from modelsel_sm.selection.scoring import fit_path
from modelsel_sm.studies.runs import Choice, Outcome, Rules, decide, predict_choices
from modelsel_sm.support.arrays import FloatArray, IntArray


class _Splitter(Protocol):
    @property
    def split(self) -> Callable[..., Iterable[Split]]: ...


Folds: TypeAlias = int | CrossValidation | _Splitter
"""A number of folds, a ``CrossValidation``, or an object with ``split``."""

_OUTER_STREAM = 5


class Selected(NamedTuple):
    """Each rule's choice on some rows. Positions are those of the ``whole`` sample."""

    whole: Sample
    path: Path
    choices: list[Choice]

    def means(self, positions: IntArray | slice) -> FloatArray:
        """Predict means or probabilities, with a column for each choice."""
        rows = self.whole.design.rows.take(positions)
        return predict_choices(self.path, self.choices, rows, as_means=True)

    def outcomes(
        self, test: IntArray, means: FloatArray | None = None
    ) -> list[Outcome]:
        """Judge each choice on some rows, whose ``means`` may be at hand."""
        risks = np.full(len(self.choices), np.nan)
        if len(test):
            predictions = means
            # An estimator's own label need not be its most probable one.
            if predictions is None or self.whole.loss.is_error_rate:
                rows = self.whole.design.rows.take(test)
                predictions = predict_choices(self.path, self.choices, rows)
            with np.errstate(over="ignore"):
                risks = self.whole.losses(test, predictions).mean(axis=0)
        pairs = zip(self.choices, risks.tolist(), strict=True)
        return [choice.outcome(self.path, risk) for choice, risk in pairs]


class Nested:
    """Outer folds or resamples, inside each of which everything is selected again."""

    def __init__(
        self,
        formula: str,
        data: DataLike,
        namespace: Mapping[str, Any],
        structure: Structures | None,
        rules: Rules,
        cv: Folds | Bootstrap,
        weights: Weights | None,
        **options: Any,
    ) -> None:
        named = () if structure is None else as_structures(structure)
        self.rules = rules
        if isinstance(cv, Bootstrap):
            # Only its groups matter to the inner folds.
            self._folds = CrossValidation(groups=cv.groups, name="outer cv")
        else:
            folds = cv if isinstance(cv, CrossValidation) else CrossValidation(cv)
            self._folds = replace(folds, name="outer cv")
        design = build_design(
            formula, data, namespace, weights, [*rules.criteria, self._folds]
        )
        self.sample = make_sample(design, named, rules.criteria, **options, n_jobs=1)
        check_is_not_tabulated(self.sample)
        self.structures = named
        if structure is None:
            self.sample, self.structures = survey.set_up(self.sample)

    @property
    def groups(self) -> IntArray | None:
        """Those of ``cv``, or else of a criterion."""
        return groups_of(self.sample, [self._folds, *self.rules.criteria])

    def splits(self) -> list[Split]:
        splits = self._folds.splits(self.sample, _OUTER_STREAM)
        if min(len(train) for train, _ in splits) < 2:
            raise ValueError(
                f"cv={self._folds.folds!r} leaves a fold only one of the "
                f"{self.sample.nobs} usable rows to train on, and choosing a model "
                "needs at least two. Use more rows, or a cv that holds fewer out."
            )
        # The folds with no AUC still have predictions, and other metrics.
        scorable(self.sample, splits, "cv")
        return splits

    def settle_defaults(self, train: IntArray) -> None:
        """Find default criteria. Inner folds keep the outer groups or time order."""
        if self.rules.choosing or list(self.structures) == [AsWritten()]:
            return
        choosing, averaging = self.rules.with_defaults(
            lambda: fit_path(self.sample.take(train), self.structures)
        )
        outer = self._folds
        if outer.per_row or outer.time is True:
            folds = outer.folds if outer.time is not None else 10
            inner = replace(outer, folds=folds, repeats=1, name="cv")
            columns = self.sample.design.rows.columns
            columns.update({key: columns[f"outer {key}"] for key in inner.per_row})
            choosing = tuple(inner if c.name == "cv" else c for c in choosing)
            averaging = tuple(inner if c is resolve("cv") else c for c in averaging)
        self.rules = Rules(choosing, averaging)

    def select(self, train: IntArray | None) -> Selected:
        """Make every rule's choice on the rows at these positions, or on all."""
        sample = self.sample if train is None else self.sample.take(train)
        if not self.rules.averaging:
            sample = for_winners(sample, self.structures, self.rules.choosing)
        try:
            path = fit_path(sample, self.structures)
            return Selected(self.sample, path, decide(path, self.rules))
        except ValueError as error:
            if train is not None:
                error.add_note(
                    "This was in the selection inside one fold, on "
                    f"{len(np.unique(train)):,} of the {self.sample.nobs:,} rows. "
                    "criteria= sets how that selection chooses."
                )
            raise
