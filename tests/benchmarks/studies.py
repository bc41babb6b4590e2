"""Studies under BLAS's own choice of threads, against the same with one thread."""

from threadpoolctl import threadpool_limits

import modelsel_sm as ms
from tests.benchmarks import data
from tests.benchmarks.races import Race
from tests.benchmarks.timing import timed


def _assess(seed):
    frame = data.curve(20_000, seed)
    return lambda: ms.assess("y ~ x", frame, ms.Polynomial()).table.risk


def _learning_curve(seed):
    frame = data.regression("ar", 30, seed, 5000)
    return lambda: ms.learning_curve("y ~ .", frame, ms.Ridge()).table.test_error


def _against_one_thread(job, make):
    def prepare(seed):
        study = make(seed)

        def peer():
            with threadpool_limits(1):
                return timed(study)

        return lambda jobs: study(), peer

    return Race(job, "the same with one BLAS thread", 1, prepare)


RACES = [
    _against_one_thread("`assess` of `Polynomial()`, n = 20,000", _assess),
    _against_one_thread("`learning_curve` of `Ridge()`, 5,000 x 30", _learning_curve),
]
