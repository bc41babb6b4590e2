"""Progress bars for long work."""

import multiprocessing
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

_QUIET_SECONDS = 2.0


class Progress:
    """A bar that appears after two seconds, if watched, and costs nothing before."""

    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self._options = {"desc": label, "unit": f" {unit}", "total": total}
        self._due = time.monotonic() + _QUIET_SECONDS
        self._done = 0
        self._bar: tqdm | None = None

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() > self._due:
            self._due = float("inf")
            if _is_watched():
                from tqdm import tqdm

                scale = self._options["total"] is None
                self._bar = tqdm(
                    initial=self._done, leave=False, unit_scale=scale, **self._options
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    """Whether this is the main process of a notebook or a terminal."""
    has_screen = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    return has_screen and multiprocessing.parent_process() is None


def tracked(
    items: Iterable[T], label: str, unit: str, total: int | None = None
) -> Iterator[T]:
    """Yield the items under a progress bar."""
    with Progress(label, unit, total) as progress:
        for item in items:
            yield item
            progress.advance()
