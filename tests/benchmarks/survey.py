"""``select`` with no structure."""

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.timing import added_gigabytes, timed


def frame(rows, columns, seed, has_classes=False):
    """Normal columns, with a product, a wave and a line in the first four."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3]
    table = data.frame(x, signal + rng.standard_normal(rows))
    return table.assign(y=table.y > 0) if has_classes else table


def _time(rows, columns, seconds, has_classes):
    def measure(seed):
        # A small call first leaves out the time to compile.
        ms.select("y ~ .", frame(100, columns, seed, has_classes))
        table = frame(rows, columns, seed, has_classes)
        return timed(lambda: str(ms.select("y ~ .", table)))[0]

    response = "two classes" if has_classes else "regression"
    return f"No structure, {rows:,} x {columns}, {response}", seconds, "s", measure


def _memory(seed):
    setup = (
        f"from tests.benchmarks.survey import frame\ntable = frame(100_000, 20, {seed})"
    )
    return added_gigabytes(setup, 'ms.select("y ~ .", table)')


LIMITS = [
    *(
        _time(*job, has_classes)
        for job in [(500, 15, 2), (100_000, 20, 30)]
        for has_classes in (False, True)
    ),
    ("No structure, memory added at 100,000 x 20", 2, "GB", _memory),
]
