"""Run something on many bootstrap samples, though a few may be unfit for it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import pandas as pd

from modelsel_sm.core.sample import Sample
from modelsel_sm.criteria import splits
from modelsel_sm.support.arrays import IntArray
from modelsel_sm.support.batches import in_batches
from modelsel_sm.support.checks import warn

T = TypeVar("T")

Run: TypeAlias = Callable[[IntArray, IntArray], T]
"""It is given the positions of the rows that were drawn, and of the others."""

_RESAMPLE_STREAM = 8
_LEAST_MEAN_COUNT = 1.5


def each_resample(
    prepare: Callable[[], Run[T]],
    sample: Sample,
    groups: IntArray | None,
    resamples: int,
    label: str,
    n_jobs: int | None,
) -> list[T]:
    """Return the result of every resample that has one. Each batch calls ``prepare``.

    A resample may lack what the whole sample has, such as a second class. One such must
    not stop hundreds of others, but the results would mean little without half of them.
    """
    units = splits.units_of(sample, groups)

    def work(numbers: Sequence[int]) -> list[T | ValueError]:
        run = prepare()
        results: list[T | ValueError] = []
        for number in numbers:
            split = splits.resampled(units, sample.rng(_RESAMPLE_STREAM, number))
            try:
                results.append(run(*split))
            except ValueError as error:
                # Its traceback would keep the resample's fits alive.
                results.append(error.with_traceback(None))
        return results

    batches = in_batches(work, resamples, label, n_jobs)
    results = [result for batch in batches for result in batch]
    if errors := [result for result in results if isinstance(result, ValueError)]:
        failure = f"The selection failed in {len(errors):,} of {resamples:,} resamples"
        if 2 * len(errors) > resamples:
            raise ValueError(f"{failure}. The first said: {errors[0]}") from errors[0]
        warn(f"{failure}, which are left out. The first said: {errors[0]}")
    return [result for result in results if not isinstance(result, ValueError)]


def check_is_not_tabulated(sample: Sample) -> None:
    """Refuse a table with one row for each cell and class, and its count as the weight.

    Training on a cell's non-events alone would predict its events backwards.
    """
    design = sample.design
    weights = design.weights
    if design.classes is None or weights is None or (weights % 1).any():
        return
    if weights.mean() < _LEAST_MEAN_COUNT:
        return
    cells = pd.DataFrame(design.matrix())
    is_split = cells.duplicated(keep=False)
    if is_split.mean() > 0.5 and not cells.assign(y=design.y).duplicated().any():
        raise ValueError(
            "The weights look like counts in a frequency table, but resampling takes "
            "each row whole. Give every case a row, with "
            "data.loc[data.index.repeat(counts)], and leave weights out."
        )


def describe_resamples(count: int, groups: IntArray | None) -> str:
    return f"{count:,} resamples" + ("" if groups is None else " of whole groups")
