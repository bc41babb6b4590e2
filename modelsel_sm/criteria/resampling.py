"""Criteria that score predictions for held-out rows. Each fold repeats any search."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.path import HeldOut, Path, Split, predict_for_loss
from modelsel_sm.core.sample import DataLike, Sample
from modelsel_sm.criteria import splits
from modelsel_sm.design.build import read_labelled
from modelsel_sm.families.losses import one_hot
from modelsel_sm.families.ranking import can_rank
from modelsel_sm.support.arrays import FloatArray, IntArray, Positions
from modelsel_sm.support.checks import check_count
from modelsel_sm.support.progress import Progress, tracked

_FOLD_STREAM = 1
_HOLDOUT_STREAM = 2
_PER_ROW_OPTIONS = ("groups", "stratify", "time")

MOST_STACKED = 2**12
"""Stacking needs a number for each pair of candidates: 128 MiB for this many."""


class Resampling(Criterion):
    needs: tuple[str, ...] = ("refit",)
    units = "risk"
    is_resampling = True


class Tally:
    """Running sums over held-out predictions: their losses, and what stacking needs."""

    def __init__(self, sample: Sample, candidates: int) -> None:
        self._sample = sample
        self.count = 0
        self.total = np.zeros(candidates)
        self._squares = np.zeros(candidates)
        self.error_products: FloatArray | None = None
        if candidates <= MOST_STACKED:
            self.error_products = np.zeros((candidates, candidates))

    def add(self, positions: Positions, predictions: FloatArray) -> FloatArray:
        """Count a block of predictions, and return their losses."""
        sample = self._sample
        y = sample.y[positions]
        with np.errstate(over="ignore", invalid="ignore"):
            # The axes are rows, candidates and, for class probabilities, classes.
            observed = y if predictions.ndim == 2 else one_hot(y, predictions.shape[2])
            errors = predictions - observed[:, None]
            if sample.weights is not None:
                errors = (errors.T * np.sqrt(sample.weights[positions])).T
            if sample.loss.is_squared and errors.ndim == 2:
                losses = np.square(errors)
            else:
                losses = sample.losses(positions, predictions)
            self.count += len(losses)
            self.total += losses.sum(axis=0)
            self._squares += np.einsum("ij,ij->j", losses, losses)
            if self.error_products is not None:
                flat = self._for_stacking(errors, predictions)
                self.error_products += flat.T @ flat
        return losses

    def _for_stacking(self, errors: FloatArray, predictions: FloatArray) -> FloatArray:
        if errors.ndim != 2:
            return errors.swapaxes(1, 2).reshape(-1, errors.shape[1])
        sample = self._sample
        family = sample.loss.family
        if not sample.is_survey or family is None or family.is_binomial:
            return errors
        # Near the leader's means, the deviance is a squared error over their variance.
        means = predictions[:, np.nan_to_num(self.total, nan=np.inf).argmin()]
        variances = family.variance(means)
        return errors / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]

    def add_fold(self, fold: Path, test: IntArray) -> FloatArray:
        """Count a refit's predictions for its held-out rows, and return total losses.

        Where they are condensed, only ``error_products`` counts them.
        """
        errors = fold.condensed_errors() if self._sample.is_regression else None
        if errors is None:
            blocks = _predicted(fold, self._sample, test)
            return np.sum([self.add(*block).sum(axis=0) for block in blocks], axis=0)
        if self.error_products is not None:
            self.error_products += errors.T @ errors
        return np.einsum("ij,ij->j", errors, errors)

    def over(self, held_out: HeldOut) -> Scores:
        """Count all these predictions, and return their scores."""
        for block in held_out:
            self.add(*block)
        return self.scores()

    def scores(self) -> Scores:
        """Return the mean loss of single rows so far, with its standard error."""
        mean = self.total / self.count
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            # Var(loss) = E[loss²] − E[loss]², which rounding can take below 0.
            variance = np.maximum(self._squares / self.count - mean**2, 0)
            se = np.sqrt(variance / (self.count - 1))
        return Scores(mean, se, self.error_products)


def held_out(
    path: Path, folds: list[Split], label: str
) -> Generator[HeldOut, None, None]:
    """Yield each split's held-out predictions, from a refit to its training rows.

    Close it, or Ctrl-C would leave its bar on the screen.
    """
    refits = zip(path.refits(folds), folds, strict=True)
    for fold, (_, test) in tracked(refits, label, "fits", len(folds)):
        yield _predicted(fold, path.sample, test)


def _predicted(fold: Path, sample: Sample, test: IntArray) -> HeldOut:
    blocks = predict_for_loss(fold, sample.design.rows.take(test))
    return ((test[block], predictions) for block, predictions in blocks)


def scorable(sample: Sample, folds: list[Split], name: str) -> list[Split]:
    """Keep the splits that have a loss. Held-out rows of one class have no AUC."""
    if not sample.loss.is_auc:
        return folds
    kept = [(train, test) for train, test in folds if can_rank(sample.y[test])]
    if not kept:
        raise ValueError(
            f"loss='auc' compares two classes, but {name!r} never holds out both at "
            "once. Hold out more rows at a time, or use loss='deviance'."
        )
    return kept


def _strata(sample: Sample) -> FloatArray | None:
    return sample.y if sample.design.classes is not None else None


@dataclass(frozen=True)
class CrossValidation(Resampling):
    """``"cv"``: K-fold cross-validation, scored by the mean of the folds' mean losses.

    Parameters
    ----------
    folds : int or splitter, default 10
        Any object with scikit-learn's ``split`` will do. With fewer rows or groups than
        folds, each is left out in turn.
    repeats : int, default 1
        How many times to draw the folds.
    groups : str, Series or array_like, optional
        Rows of one group stay in one fold.
    stratify : bool, str, Series or array_like, optional
        Balance the folds on the response (True) or on a column. Classes are balanced by
        default.
    time : True, str, Series or array_like, optional
        Train only on earlier rows, by this column or (True) by the rows' order.
    name : str

    Examples
    --------
    >>> by_year = ms.CrossValidation(5, groups="year")
    >>> sel = ms.select(
    ...     "mpg ~ weight", auto, ms.Polynomial(max_degree=5), criteria=by_year
    ... )
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    folds: Any = 10
    _: KW_ONLY
    repeats: int = 1
    groups: Any = field(default=None, compare=False)
    stratify: Any = field(default=None, compare=False)
    time: Any = field(default=None, compare=False)
    name: str = "cv"

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, 1)
        given = [
            option
            for option in _PER_ROW_OPTIONS
            if getattr(self, option) is not None and getattr(self, option) is not False
        ]
        if self._has_splitter:
            given = ["a splitter", *(option for option in given if option != "groups")]
        else:
            check_count("folds", self.folds, 2)
        if self.repeats > 1 and ("time" in given or self._has_splitter):
            given.append("repeats")
        if len(given) > 1:
            raise ValueError(
                f"CrossValidation cannot combine {' and '.join(given)}. Give one, or a "
                "splitter that does both, such as scikit-learn's StratifiedGroupKFold."
            )

    @property
    def _has_splitter(self) -> bool:
        return hasattr(self.folds, "split") and not isinstance(self.folds, str)

    @property
    def per_row(self) -> dict[str, Any]:
        options = {option: getattr(self, option) for option in _PER_ROW_OPTIONS}
        return {
            f"{self.name} {option}": value
            for option, value in options.items()
            if value is not None and not isinstance(value, bool)
        }

    def splits(self, sample: Sample, stream: int = _FOLD_STREAM) -> list[Split]:
        return splits.keeping_copies_together(
            sample, lambda distinct: self._splits(distinct, stream)
        )

    def _splits(self, sample: Sample, stream: int) -> list[Split]:
        columns = sample.design.rows.columns
        groups = columns.get(f"{self.name} groups")
        strata = columns.get(f"{self.name} stratify")
        times = columns.get(f"{self.name} time")
        if self._has_splitter:
            return splits.from_splitter(self.folds, sample.y, groups)
        if times is not None or self.time is True:
            return splits.forward_in_time(
                np.arange(sample.nobs) if times is None else times, self.folds
            )
        if strata is None and self.stratify is not False:
            strata = sample.y if self.stratify is True else _strata(sample)
        rng = sample.rng(stream)
        count = min(self.folds, sample.nobs)

        def draw() -> IntArray:
            if groups is not None:
                return splits.grouped(groups, count, rng)
            return splits.dealt(splits.shuffled(sample.nobs, strata, rng), count)

        return [
            split for _ in range(self.repeats) for split in splits.from_folds(draw())
        ]

    def score(self, path: Path) -> Scores:
        folds = scorable(path.sample, self.splits(path.sample), self.name)
        tally = Tally(path.sample, len(path))
        totals = []
        with Progress(self.name, "fits", len(folds)) as progress:
            for fold, (_, test) in zip(path.refits(folds), folds, strict=True):
                totals.append(tally.add_fold(fold, test))
                progress.advance()
        means = np.array(totals) / [[len(test)] for _, test in folds]
        values = means.mean(axis=0)
        count = splits.independent_folds(folds)
        with np.errstate(invalid="ignore", divide="ignore"):
            deviations = (means - values) / np.sqrt(count * (len(folds) - 1))
        se = standard_error(means, count)
        return Scores(values, se, tally.error_products, deviations)


def standard_error(values: FloatArray, count: float) -> FloatArray:
    """Return the error of each column's mean, worth ``count`` independent rows."""
    if len(values) < 2 or count == 0:
        return np.full(values.shape[1:], np.nan)
    with np.errstate(invalid="ignore", over="ignore"):
        return values.std(axis=0, ddof=1) / np.sqrt(count)


@dataclass(frozen=True, kw_only=True)
class LeaveOneOut(Resampling):
    """``"loo"``: leave-one-out cross-validation.

    Fixed candidates keep the full sample's basis and scaling, so least squares, ridge
    and k-NN need no refits. A search is repeated for every row.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(max_degree=2),
    ...     criteria=ms.LeaveOneOut(),
    ... )
    >>> sel.table.loo.round(2).tolist()
    [61.07, 24.23, 19.25]
    """

    name: str = "loo"

    # Each row is predicted by a model that lacks it, and so leans to the other class.
    # Pooled, those predictions give a model that knows nothing an AUC of 0.
    needs = ("refit", "row_losses")

    def score(self, path: Path) -> Scores:
        tally = Tally(path.sample, len(path))
        with Progress(self.name, "rows", path.nobs) as progress:
            for block in path.leave_one_out():
                progress.advance(len(tally.add(*block)))
        return tally.scores()


@dataclass(frozen=True)
class Holdout(Resampling):
    """``"holdout"``: the mean loss on a validation set.

    Parameters
    ----------
    fraction : float, optional
        The share of the rows to hold out at random, by default 0.2. The winner is
        fitted to all.
    data : DataFrame, optional
        A separate validation set instead, with the response. Its rows have equal
        weight.
    name : str

    Examples
    --------
    >>> later = ms.Holdout(data=auto[auto.year >= 80])
    >>> sel = ms.compare(
    ...     ["mpg ~ weight", "mpg ~ weight + year"], auto[auto.year < 80],
    ...     criteria=later,
    ... )
    >>> sel.choices.candidate[0]
    'mpg ~ weight + year'
    """

    fraction: float | None = None
    _: KW_ONLY
    data: DataLike | None = field(default=None, compare=False, repr=False)
    name: str = "holdout"

    def __post_init__(self) -> None:
        if self.fraction is not None and self.data is not None:
            raise ValueError("Give Holdout a fraction or data, not both.")
        if self.fraction is not None and not (
            isinstance(self.fraction, float) and 0 < self.fraction < 1
        ):
            raise ValueError(
                "fraction must be a number between 0 and 1. "
                "Pass a frame as Holdout(data=frame)."
            )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("refit",) if self.data is None else ("predict",)

    def score(self, path: Path) -> Scores:
        sample = path.sample
        if self.data is not None:
            argument = "Holdout's data"
            rows = path.read(self.data, argument)
            design = read_labelled(sample.design, rows, self.data, argument)
            if sample.loss.is_auc and not can_rank(design.y):
                raise ValueError(
                    f"loss='auc' needs two classes, but {argument} has only one. Give "
                    "it rows of another, or use loss='deviance'."
                )
            tally = Tally(sample.with_design(design), len(path))
            return tally.over(predict_for_loss(path, design.rows))
        split = splits.keeping_copies_together(sample, self._splits)
        split = scorable(sample, split, self.name)
        with closing(held_out(path, split, self.name)) as fits:
            return Tally(sample, len(path)).over(next(fits))

    def _splits(self, sample: Sample) -> list[Split]:
        wanted = round((self.fraction or 0.2) * sample.nobs)
        count = int(np.clip(wanted, 1, sample.nobs - 1))
        rng = sample.rng(_HOLDOUT_STREAM)
        order = splits.shuffled(sample.nobs, _strata(sample), rng)
        test = splits.spread(order, count)
        train = np.delete(np.arange(sample.nobs), test)
        return [(train, test)]
