"""What the studies share: a selection judged on fresh rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.path import Path, mean_losses
from modelsel_sm.criteria.registry import CriteriaLike, resolve_all
from modelsel_sm.data.rows import Rows
from modelsel_sm.selection.scoring import default_criteria, score_all, winner
from modelsel_sm.selection.weighting import mixture, unlisted_of
from modelsel_sm.support.arrays import FloatArray, Positions


class Rules(NamedTuple):
    """The criteria that choose a candidate, and those that average them."""

    choosing: tuple[Criterion, ...]
    averaging: tuple[Criterion, ...]

    @classmethod
    def of(cls, criteria: CriteriaLike, average: CriteriaLike) -> "Rules":
        choosing = resolve_all(criteria)
        known = {criterion.name: criterion for criterion in choosing}
        if isinstance(average, list | tuple):
            names = list(average)
        else:
            names = [] if average is None else [average]
        averaging = [known.get(c, c) if isinstance(c, str) else c for c in names]
        return cls(choosing, resolve_all(averaging or None))

    def with_defaults(self, pilot: Callable[[], Path]) -> "Rules":
        if self.choosing:
            return self
        defaults, _ = default_criteria(pilot())
        return self._replace(choosing=defaults)

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        return self.choosing + tuple(
            c
            for c in self.averaging
            if not any(unwrap(c) is unwrap(own) for own in self.choosing)
        )


class Outcome(NamedTuple):
    criterion: str
    candidate: str
    complexity: float
    risk: float
    empirical_risk: float


def judge(
    path: Path,
    rules: Rules,
    rows: Rows,
    losses: Callable[[Positions, FloatArray], FloatArray],
) -> tuple[list[Outcome], FloatArray]:
    """Return each rule's choice and mean loss on ``rows``, and all the mean losses."""
    risks = mean_losses(path, rows, losses)
    scores = dict(
        zip(
            [id(unwrap(c)) for c in rules.criteria],
            score_all(path, rules.criteria),
            strict=True,
        )
    )
    outcomes = [
        outcome_at(path, c.name, winner(path, c, scores[id(unwrap(c))].values), risks)
        for c in rules.choosing
    ]
    for criterion in rules.averaging:
        mixed = mixture(
            path,
            criterion,
            scores[id(unwrap(criterion))],
            listed_only=unlisted_of(path) is None,
            with_params=True,
        )
        risk = losses(slice(None), mixed.predict(path, rows)[:, None]).mean()
        complexity = path.complexity @ mixed.listed / mixed.listed.sum()
        outcomes.append(
            Outcome(f"average({criterion.name})", "(average)", complexity, risk, np.nan)
        )
    return outcomes, risks


def outcome_at(path: Path, criterion: str, place: int, risks: FloatArray) -> Outcome:
    return Outcome(
        criterion,
        path.labels[place],
        path.complexity[place],
        risks[place],
        path.empirical_risk[place],
    )
