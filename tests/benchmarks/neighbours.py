"""Default ``KNN()`` on 100,000 rows."""

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.timing import timed


def _frame(columns, has_signal, has_classes, seed, rows=100_000):
    """Normal columns and noise of 1. The signal is smooth, in the first two columns."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    y = has_signal * (np.sin(2 * x[:, 0]) + x[:, 1]) + rng.standard_normal(rows)
    frame = data.frame(x, y)
    return frame.assign(y=y > 0) if has_classes else frame


def _limit(columns, seconds, has_classes, has_signal):
    def measure(seed):
        def search(frame):
            return ms.select("y ~ .", frame, ms.KNN()).table

        # A small search first leaves out the time to compile.
        search(_frame(columns, has_signal, has_classes, seed, rows=5000))
        frame = _frame(columns, has_signal, has_classes, seed)
        return timed(lambda: search(frame))[0]

    response = "two classes" if has_classes else "regression"
    signal = "a smooth signal" if has_signal else "pure noise"
    return (
        f"`KNN()` on 100,000 x {columns}, {response}, {signal}",
        seconds,
        "s",
        measure,
    )


LIMITS = [
    _limit(columns, seconds, has_classes, has_signal)
    for columns, seconds in [(2, 3), (20, 20)]
    for has_classes in (False, True)
    for has_signal in (True, False)
]
