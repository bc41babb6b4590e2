"""Many runs of the same work, through joblib and under a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from modelsel_sm.support.progress import Progress, working
from modelsel_sm.support.threads import one_blas_thread

T = TypeVar("T")

_MOST_BATCHES = 50


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(
            f"n_jobs={n_jobs!r} must be None, a number of workers, or -1 for all cores."
        )


@contextmanager
def studying(label: str) -> Iterator[None]:
    """Surround a study, or a worker's share of one.

    Many small fits alternate between NumPy's and SciPy's BLAS, whose idle threads then
    fight for the cores. So each fit gets one thread, and ``n_jobs`` uses the others.
    """
    with working(label), one_blas_thread():
        yield


def in_batches(
    work: Callable[[Sequence[int]], T],
    count: int,
    label: str,
    n_jobs: int | None,
    at_least: int = 1,
) -> list[T]:
    """Run ``work`` through joblib, on batches of runs that do not depend on n_jobs."""
    from joblib import Parallel, delayed

    check_jobs(n_jobs)
    size = max(-(-count // _MOST_BATCHES), at_least)

    def work_on(numbers: Sequence[int]) -> T:
        with studying(label):
            return work(numbers)

    with Progress(label, "runs", count) as progress:

        def tasks() -> Iterator[object]:
            # joblib draws a task only as an earlier one ends, under every backend.
            for start in range(0, count, size):
                numbers = range(start, min(start + size, count))
                yield delayed(work_on)(numbers)
                progress.advance(len(numbers))

        return Parallel(n_jobs, batch_size=1)(tasks())


def each_run(
    work: Callable[[int], T], count: int, label: str, n_jobs: int | None
) -> list[T]:
    batches = in_batches(lambda numbers: list(map(work, numbers)), count, label, n_jobs)
    return [result for batch in batches for result in batch]
