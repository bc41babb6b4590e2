"""The two ways in which ``assess`` judges a selection: by folds, and by the bootstrap.

The bootstrap's is Efron's and Harrell's. Say the model chosen on all the rows has an
*apparent* AUC of 0.75 on those same rows. The selection is repeated on a resample, and
its winner scores 0.80 there but 0.72 on the original rows. That gap, averaged over the
resamples, is the *optimism*, and 0.75 − 0.08 is the *corrected* AUC.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelsel_sm.core.sample import Sample
from modelsel_sm.families import Family
from modelsel_sm.selection.resamples import describe_resamples, each_resample
from modelsel_sm.studies import calibration
from modelsel_sm.studies.assessed import Assessment, Calibration, HeldOutRows
from modelsel_sm.studies.metrics import Predicted, family_for_metrics, measure
from modelsel_sm.studies.nested import Nested
from modelsel_sm.studies.results import Study
from modelsel_sm.studies.runs import Outcome
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.batches import each_run
from modelsel_sm.support.checks import warn

_EVERY_ROW = slice(None)
_MOST_QUIET_SEPARATION = 0.1
_ALL_IN_ORDER = 1 - 1e-9


def by_folds(nested: Nested, n_jobs: int | None) -> Assessment:
    sample = nested.sample
    splits = nested.splits()

    def run(fold: int) -> tuple[list[Outcome], FloatArray]:
        train, test = splits[fold]
        selected = nested.select(train)
        means = selected.means(test)
        return selected.outcomes(test, means), means

    outcomes, by_fold = zip(
        *each_run(run, len(splits), "Assessing", n_jobs), strict=True
    )
    names = [outcome.criterion for outcome in outcomes[0]]
    positions = np.concatenate([test for _, test in splits])
    folds = np.arange(len(splits)).repeat([len(test) for _, test in splits])
    means = np.concatenate(by_fold)
    response = sample.response.take(positions)

    family = family_for_metrics(sample)
    metrics = []
    curves = {}
    for place, name in enumerate(names):
        predicted = Predicted(response, means[:, place], folds)
        metrics += [(name, *item) for item in measure(family, predicted).items()]
        points = calibration.grids(predicted)
        smoothed = {"observed": calibration.curves(predicted, points)}
        curves[name] = _calibration(sample, predicted, points, smoothed)
    return Assessment(
        Study.table_of(list(outcomes)),
        f"Held-out {sample.loss.label} in {len(splits)} outer folds",
        HeldOutRows.of(sample, names, positions, means, {"run": folds}),
        pd.DataFrame(metrics, columns=["criterion", "metric", "value"]),
        curves,
    )


class _Optimism(NamedTuple):
    of_metrics: FloatArray
    of_curves: FloatArray
    is_separated: bool


class _Resample(NamedTuple):
    outcomes: list[Outcome]
    unseen: IntArray
    unseen_means: FloatArray
    optimism: list[_Optimism]
    """That of each rule."""


def by_bootstrap(nested: Nested, resamples: int, n_jobs: int | None) -> Assessment:
    sample = nested.sample
    family = family_for_metrics(sample)
    on_all_rows = nested.select(None)
    names = [choice.criterion for choice in on_all_rows.choices]
    fitted = on_all_rows.means(_EVERY_ROW).swapaxes(0, 1)
    apparent = [Predicted(sample.response, own) for own in fitted]
    points = [calibration.grids(own) for own in apparent]

    def run(drawn: IntArray, unseen: IntArray) -> _Resample:
        selected = nested.select(drawn)
        means = selected.means(_EVERY_ROW)
        response = sample.response.take(drawn)
        optimism = []
        for place, own_points in enumerate(points):
            train = Predicted(response, means[drawn, place])
            test = Predicted(sample.response, means[:, place])
            optimism.append(_optimism(family, train, test, own_points))
        outcomes = selected.outcomes(unseen, means[unseen])
        return _Resample(outcomes, unseen, means[unseen], optimism)

    groups = nested.groups
    runs = each_resample(lambda: run, sample, groups, resamples, "Assessing", n_jobs)

    tables = []
    curves = {}
    for place, (name, own) in enumerate(zip(names, apparent, strict=True)):
        by_resample = (one.optimism[place] for one in runs)
        of_metrics, of_curves, is_separated = zip(*by_resample, strict=True)
        if np.mean(is_separated) > _MOST_QUIET_SEPARATION:
            warn(
                f"In {sum(is_separated)} of {len(runs)} resamples, the choice by "
                f"{name!r} separates the classes. So the model is badly overfitted, "
                "and its corrected calibration slope is too high. Use fewer terms, "
                "or Ridge."
            )
        tables.append(_corrected(name, measure(family, own), of_metrics))
        curve = calibration.curves(own, points[place])
        smoothed = {"apparent": curve, "corrected": curve - _known_mean(of_curves)[0]}
        curves[name] = _calibration(sample, own, points[place], smoothed)
    resampling = describe_resamples(len(runs), groups)
    return Assessment(
        Study.table_of([one.outcomes for one in runs]),
        f"Held-out {sample.loss.label} in {resampling}",
        _out_of_bag(sample, names, runs),
        pd.concat(tables, ignore_index=True),
        curves,
    )


def _optimism(
    family: Family, train: Predicted, test: Predicted, points: FloatArray
) -> _Optimism:
    """Return how much higher the metrics and the curves are on the training rows."""
    on_train = measure(family, train)
    on_test = measure(family, test)
    has_no_line = np.isnan(on_train.get("calibration_slope", 1))
    is_separated = bool(has_no_line and on_train.get("auc", 0) > _ALL_IN_ORDER)
    if is_separated:
        # Such a resample has no line, but is the most overfitted and must not be lost.
        on_train |= {"calibration_slope": 1.0, "calibration_intercept": 0.0}
    with np.errstate(invalid="ignore"):
        of_metrics = np.subtract(list(on_train.values()), list(on_test.values()))
    of_curves = calibration.curves(train, points) - calibration.curves(test, points)
    return _Optimism(of_metrics, of_curves, is_separated)


def _known_mean(by_resample: Sequence[FloatArray]) -> tuple[FloatArray, IntArray]:
    """Average over the resamples in which each value is defined, and count them."""
    values = np.array(by_resample)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / counts, counts


def _corrected(
    criterion: str, apparent: dict[str, float], by_resample: Sequence[FloatArray]
) -> pd.DataFrame:
    optimism, counts = _known_mean(by_resample)
    values = np.array(list(apparent.values()))
    return pd.DataFrame(
        {
            "criterion": criterion,
            "metric": list(apparent),
            "apparent": values,
            "optimism": optimism,
            "corrected": values - optimism,
            "resamples": counts,
        }
    )


def _out_of_bag(
    sample: Sample, names: list[str], runs: Sequence[_Resample]
) -> HeldOutRows:
    """Give each row the mean of its predictions from the resamples that missed it."""
    totals = np.zeros((sample.nobs, *runs[0].unseen_means.shape[1:]))
    counts = np.zeros(sample.nobs, dtype=int)
    for one in runs:
        totals[one.unseen] += one.unseen_means
        counts[one.unseen] += 1
    missed = np.flatnonzero(counts)
    means = (totals[missed].T / counts[missed]).T
    return HeldOutRows.of(sample, names, missed, means, {"resamples": counts[missed]})


def _calibration(
    sample: Sample,
    predicted: Predicted,
    points: FloatArray,
    smoothed: dict[str, FloatArray],
) -> Calibration:
    """Keep the curves among the possible means, which a local line can overshoot."""
    low, high = family_for_metrics(sample).means
    curves = {name: values.clip(low, high) for name, values in smoothed.items()}
    return Calibration(points, curves, calibration.tenths(predicted))
