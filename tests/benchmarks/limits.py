"""Figures that have a limit in seconds or bytes, and no peer."""

import tempfile

import numpy as np

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.timing import added_gigabytes, in_fresh_process, timed

_CLOCKED = """\
import time
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)"""
_SEARCH = 'ms.select("y ~ .", frame, ms.BestSubset())'


def _search(frame, structure=None, **options):
    seconds, table = timed(
        lambda: ms.select("y ~ .", frame, structure or ms.BestSubset(), **options).table
    )
    assert table.exact.all()
    return seconds


def _sparse(seed):
    frame = data.regression("ar", 200, seed)
    y = frame.iloc[:, 5:200:20].sum(axis=1) + np.random.default_rng(
        [seed, 2]
    ).standard_normal(len(frame))
    return _search(frame.assign(y=y), ms.BestSubset(prune_by="ebic"))


def _inclusion(seed):
    selection = ms.select("y ~ .", data.regression("ar", 25, seed), ms.BestSubset())
    return timed(selection.inclusion)[0]


def _compilation(seed):
    setup = (
        "import modelsel_sm as ms\n"
        "from tests.benchmarks import data\n"
        "frame = data.regression('ar', 8, 0)"
    )
    with tempfile.TemporaryDirectory() as cache:
        return in_fresh_process(_CLOCKED.format(setup, _SEARCH), NUMBA_CACHE_DIR=cache)


LIMITS = [
    (
        "All sizes, diabetes, all 64 columns",
        10,
        "s",
        lambda seed: _search(data.diabetes(64)),
    ),
    ("`prune_by`, 10 signals among 200 AR(0.8) columns", None, "s", _sparse),
    (
        "Logistic best subset, 1,000 x 25",
        10,
        "s",
        lambda seed: _search(data.classes(25, seed), family="binomial"),
    ),
    ("`inclusion` over 2²⁵ subsets", None, "s", _inclusion),
    (
        "All 16 panels of the paper, 100 runs each",
        5,
        "s",
        lambda seed: timed(
            lambda: [ms.paper.figure(n, rng=seed) for n in ms.paper.FIGURES]
        )[0],
    ),
    (
        "Memory added by degrees 0 to 20 on 10,000,000 rows",
        1,
        "GB",
        lambda seed: added_gigabytes(
            f"frame = data.curve(10**7, {seed})",
            'ms.select("y ~ x", frame, ms.Polynomial(max_degree=20))',
        ),
    ),
    (
        "Memory added by `KNN()` on 100,000 x 3",
        1,
        "GB",
        lambda seed: added_gigabytes(
            f"frame = data.surface(10**5, {seed})",
            'ms.select("y ~ .", frame, ms.KNN())',
        ),
    ),
    (
        "Import, beyond statsmodels' regression module",
        0.2,
        "s",
        lambda seed: in_fresh_process(
            _CLOCKED.format(
                "import statsmodels.regression.linear_model", "import modelsel_sm"
            )
        ),
    ),
    ("The first search, with compilation", 10, "s", _compilation),
]
