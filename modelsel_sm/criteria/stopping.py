"""A stepwise search's own verdict, as a criterion."""

from dataclasses import dataclass

import numpy as np

from modelsel_sm.core.criterion import Criterion, Scored, Scores


@dataclass(frozen=True, kw_only=True)
class StopDistance(Criterion):
    """``"stop_distance"``: how many rows of the table a model is from the stop."""

    name: str = "stop_distance"

    needs = ("stop",)
    units = "rows from the stop"

    def score(self, path: Scored) -> Scores:
        return Scores(np.abs(np.arange(len(path), dtype=float) - path.stop))
