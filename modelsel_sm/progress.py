"""Progress bars for long work, and how many threads that work may use."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 2.0


def _is_outermost() -> bool:
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and multiprocessing.parent_process() is None


def thread_count(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into threads. None means every core, but one inside another's worker."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    if n_jobs is None:
        return cores if _is_outermost() else 1
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


class Progress:
    """A bar that appears after two seconds, in a terminal or a notebook, and costs nothing before."""

    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self._options = {"desc": label, "unit": f" {unit}", "total": total}
        self._due = time.monotonic() + _QUIET_SECONDS
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() > self._due:
            self._due = float("inf")
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if is_watched and multiprocessing.parent_process() is None:
                from tqdm import tqdm

                scale = self._options["total"] is None
                self._bar = tqdm(initial=self._done, leave=False, unit_scale=scale, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()


def tracked(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    """Yield the items under a progress bar."""
    with Progress(label, unit, total) as progress:
        for item in items:
            yield item
            progress.advance()
