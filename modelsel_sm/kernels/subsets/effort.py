"""How much longer a search may go on.

Work is counted in operations, each about a nanosecond of one core. So a search that
runs out of it stops at the same place on any machine. Seconds count only on request.

>>> effort = Effort(work=100)
>>> half = effort.share(0.5)
>>> half.spend(60)
>>> half.is_spent, effort.is_spent
(True, False)
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Effort:
    """``report`` is told of the nodes or the fits as they are done."""

    def __init__(
        self,
        work: float = math.inf,
        seconds: float = math.inf,
        report: Callable[[int], None] = lambda steps: None,
    ) -> None:
        self.work = work
        self._deadline = time.monotonic() + seconds
        self._report = report
        self._with_wholes = [self]

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(min(self.work, self._deadline))

    @property
    def is_spent(self) -> bool:
        return self.work <= 0 or time.monotonic() > self._deadline

    def spend(self, work: float, steps: int = 0) -> None:
        for effort in self._with_wholes:
            effort.work -= work
        self._report(steps)

    def share(self, fraction: float, most_work: float = math.inf) -> "Effort":
        """Return part of what is left. Whatever it spends is gone from the whole."""
        work = min(fraction * self.work, most_work)
        seconds = fraction * (self._deadline - time.monotonic())
        part = Effort(work, seconds, self._report)
        part._with_wholes += self._with_wholes
        return part

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Leave out the time of a call that may have to compile."""
        start = time.monotonic()
        yield
        for effort in self._with_wholes:
            effort._deadline += time.monotonic() - start
