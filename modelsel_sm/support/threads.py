"""How many threads the package's own work may use."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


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
