"""Default ``Spline()`` with eight predictors, against mgcv's fastest fit."""

from functools import partial

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.races import Race
from tests.benchmarks.timing import has_r, timed_in_r


def _frame(rows, seed):
    """Four curves, two lines and two columns of no use, with noise of 1."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 8))
    curves = np.sin(3 * x[:, 0]) + x[:, 1] ** 2 + np.exp(x[:, 2]) + np.abs(x[:, 3])
    lines = x[:, 4] - x[:, 5] / 2
    return data.frame(x, curves + lines + rng.standard_normal(rows))


def _eight_splines(rows, seed):
    frame = _frame(rows, seed)
    smooths = " + ".join(f"s({name}, bs = 'cr')" for name in frame.columns.drop("y"))
    call = f"bam(y ~ {smooths}, data = d, discrete = TRUE)"

    def ours(jobs):
        return ms.select("y ~ .", frame, ms.Spline(), n_jobs=jobs).best().scale

    return ours, lambda: timed_in_r("mgcv", call, "fit$sig2", frame)


RACES = [
    Race(
        f"Eight splines, {rows:,} rows",
        "mgcv's `bam(discrete=TRUE)`",
        2,
        partial(_eight_splines, rows),
        partial(has_r, "mgcv"),
        # The bases differ, so the estimates of the noise agree only closely.
        tolerance=0.01,
    )
    for rows in (2000, 200_000)
]
