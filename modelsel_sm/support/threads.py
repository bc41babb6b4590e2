"""How many threads the package's own work may use."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_MOST_NARROW_COLUMNS = 500

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Limiter(Protocol):
    def restore_original_limits(self) -> None: ...


_lock = threading.Lock()
_holders: list[_Limiter] = []


def thread_count(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into threads. None means every core, or one inside a worker."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if n_jobs is None:
        is_main_thread = threading.current_thread() is threading.main_thread()
        is_main_process = multiprocessing.parent_process() is None
        return cores if is_main_thread and is_main_process else 1
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Yield the function of each item, in order, working only a little ahead.

    So few results are held at once, and Ctrl-C waits for one item in each thread.
    """
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[Result]] = deque()
    try:
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _controller() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, and restore its setting when the last holder leaves.

    Our matrices fit in the cache. On those, BLAS's idle threads spin on the cores that
    the work and the subset search need, and NumPy and SciPy each bring their own set.
    """
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limiter = _holders.pop()
            if not _holders:
                limiter.restore_original_limits()


def blas_threads_for(width: int) -> AbstractContextManager[None]:
    """Hold BLAS to one thread, unless this many columns are enough to gain from more.

    Its threads add up in another order, so a result may depend on them by rounding,
    and must not by more.
    """
    return one_blas_thread() if width < _MOST_NARROW_COLUMNS else nullcontext()
