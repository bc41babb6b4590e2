"""The time that weights over every subset take, once a search is done."""

import numpy as np
import pandas as pd

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.timing import timed


def _after_search(method, frame, family=None):
    """A selection keeps its weights, so only the first call on each is timed."""
    for _ in ("to compile", "to time"):
        selection = ms.select("y ~ .", frame, ms.BestSubset(), family=family)
        seconds, _ = timed(getattr(selection, method), budget=1e-9)
    return seconds


def _with_wide_factor(seed, family=None):
    """Return 14 numbers and a factor of 50 levels, which has an effect."""
    rng = np.random.default_rng([seed, 3])
    frame = data.regression("ar", 14, seed)
    levels = rng.integers(50, size=len(frame))
    eta = 0.5 * (frame.x0 + frame.x3 + frame.x7) + rng.standard_normal(50)[levels]
    y = eta + rng.logistic(size=len(frame))
    return frame.assign(
        g=pd.Categorical(levels), y=(y > 0).astype(int) if family else y
    )


LIMITS = [
    (
        "`tidy` after a logistic search, 1,000 x 15",
        1,
        "s",
        lambda seed: _after_search("tidy", data.classes(15, seed), "binomial"),
    ),
    (
        "`tidy` with 14 numbers and a 50-level factor",
        1,
        "s",
        lambda seed: _after_search("tidy", _with_wide_factor(seed)),
    ),
    (
        "The same, logistic",
        1,
        "s",
        lambda seed: _after_search(
            "tidy", _with_wide_factor(seed, "binomial"), "binomial"
        ),
    ),
    (
        "`inclusion`, logistic, 1,000 x 20",
        10,
        "s",
        lambda seed: _after_search("inclusion", data.classes(20, seed), "binomial"),
    ),
    (
        "`inclusion`, least squares, 1,000 x 60",
        10,
        "s",
        lambda seed: _after_search("inclusion", data.regression("ar", 60, seed)),
    ),
]
