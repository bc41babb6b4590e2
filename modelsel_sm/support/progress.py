"""Progress bars for long work.

Work nests, as the fits of a search do in the folds of ``cv``. Once the outermost has
run for two seconds its bar appears, and under it that of the next, if that too is
slow::

    Assessing:  30%|███       | 3/10 [00:21<00:49]
    cv:  60%|██████    | 6/10 [00:04<00:02]

Deeper work stays quiet. A thread keeps the bars drawn, so one long step cannot hide
them. Where ``working`` has no counted work inside it, it shows only its clock.
"""

import math
import multiprocessing
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_DRAWS = 0.25


class Progress:
    """A bar that appears after two seconds, if watched, and costs little before."""

    def __init__(self, label: str, unit: str | None, total: int | None = None) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._bar: tqdm | None = None
        self.unit = unit
        self.due = math.inf

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is None and time.monotonic() >= self.due:
            _screen.draw()

    def __enter__(self) -> Self:
        if _is_watched():
            self._started = time.monotonic()
            self.due = self._started + _QUIET_SECONDS
            _screen.open(self)
        return self

    def __exit__(self, *error: object) -> None:
        if self in _screen.opened:
            _screen.close(self)

    def show(self) -> None:
        if self._bar is None:
            self._bar = self._new_bar()
        self._bar.n = self._done
        self._bar.refresh(nolock=True)

    def hide(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _new_bar(self) -> "tqdm":
        bar = _bar_class()(
            desc=self._label,
            total=self._total,
            unit=f" {self.unit}",
            unit_scale=self._total is None,
            bar_format=None if self.unit else "{desc} [{elapsed}]",
            smoothing=0,
            leave=False,
            # Any delay keeps it from drawing itself before it has its count.
            delay=1e-9,
        )
        if not bar.disable:
            # Its clock and its rate count from the start of the work.
            bar.start_t -= time.monotonic() - self._started
        return bar


@cache
def _bar_class() -> "type[tqdm]":
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0

    # Ctrl-C can leave tqdm's shared lock held, which would hang the drawing thread.
    Bar.set_lock(threading.RLock())
    return Bar


def working(label: str) -> Progress:
    """Mark a whole call, so that it shows life even where nothing counts its steps."""
    return Progress(label, None)


class _Screen:
    """The work that is under way, outermost first, and the thread that draws it."""

    def __init__(self) -> None:
        self.opened: list[Progress] = []
        self._lock = threading.RLock()
        self._drawer: threading.Thread | None = None

    def open(self, work: Progress) -> None:
        with self._lock:
            if work.unit and len(self._counted()) >= 2:
                work.due = math.inf
            if self._drawer is None or not self._drawer.is_alive():
                self._drawer = threading.Thread(target=self._keep_drawing, daemon=True)
                self._drawer.start()
            self.opened.append(work)

    def close(self, work: Progress) -> None:
        """End some work, and any inside it that an error left suspended."""
        with self._lock:
            while work in self.opened:
                ended = self.opened.pop()
                ended.due = math.inf
                ended.hide()

    def draw(self) -> None:
        with self._lock:
            now = time.monotonic()
            if not self.opened or now < self.opened[0].due:
                return
            first, *inner = self._counted() or self.opened[:1]
            wanted = [first, *(work for work in inner if now >= work.due)]
            for work in self.opened:
                if work not in wanted:
                    work.hide()
            for work in wanted:
                work.show()

    def _counted(self) -> list[Progress]:
        return [work for work in self.opened if work.unit]

    def _keep_drawing(self) -> None:
        # It outlasts quick calls, so that a loop of them starts few threads.
        while True:
            time.sleep(_SECONDS_BETWEEN_DRAWS)
            with self._lock:
                if not self.opened:
                    self._drawer = None
                    return
                self.draw()


_screen = _Screen()


def _is_watched() -> bool:
    """Whether this is the main thread and process of a notebook or a terminal."""
    has_screen = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    is_main_thread = threading.current_thread() is threading.main_thread()
    return has_screen and is_main_thread and multiprocessing.parent_process() is None


def tracked(
    items: Iterable[T], label: str, unit: str, total: int | None = None
) -> Iterator[T]:
    """Yield the items under a progress bar."""
    with Progress(label, unit, total) as progress:
        for item in items:
            yield item
            progress.advance()
