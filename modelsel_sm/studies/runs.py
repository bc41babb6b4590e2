"""What the studies share: a selection judged on fresh rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.hooks import unwrap
from modelsel_sm.core.path import Losses, Path, blocks_of, mean_losses
from modelsel_sm.criteria.registry import CriteriaLike, resolve_all
from modelsel_sm.data.rows import Rows
from modelsel_sm.selection.scoring import default_criteria, score_all, winner
from modelsel_sm.selection.weighting import Mixture, mixture, unlisted_of
from modelsel_sm.support.arrays import FloatArray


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


class Choice(NamedTuple):
    """What one rule makes of a path: a candidate's place, or a mixture of them all."""

    criterion: str
    chosen: int | Mixture

    def outcome(self, path: Path, risk: float) -> Outcome:
        chosen = self.chosen
        if isinstance(chosen, Mixture):
            complexity = path.complexity @ chosen.listed / chosen.listed.sum()
            return Outcome(self.criterion, "(average)", complexity, risk, np.nan)
        return Outcome(
            self.criterion,
            path.labels[chosen],
            path.complexity[chosen],
            risk,
            path.empirical_risk[chosen],
        )


def decide(path: Path, rules: Rules) -> list[Choice]:
    """Apply every rule. With none, the path's one candidate is called "model"."""
    scores = dict(
        zip(
            [id(unwrap(c)) for c in rules.criteria],
            score_all(path, rules.criteria),
            strict=True,
        )
    )
    choices = [
        Choice(c.name, winner(path, c, scores[id(unwrap(c))].values))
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
        choices.append(Choice(f"average({criterion.name})", mixed))
    return choices or [Choice("model", 0)]


def predict_choices(
    path: Path, choices: Sequence[Choice], rows: Rows, *, as_means: bool = False
) -> FloatArray:
    """Return a column of predictions for each choice. See ``Path.predict_means``."""
    places = [choice.chosen for choice in choices if isinstance(choice.chosen, int)]
    predict = path.predict_means if as_means else path.predict
    blocks = [predict(rows.take(block))[:, places] for block in blocks_of(path, rows)]
    winners = iter(np.concatenate(blocks).swapaxes(0, 1))
    columns = [
        chosen.predict(path, rows) if isinstance(chosen, Mixture) else next(winners)
        for _, chosen in choices
    ]
    return np.stack(columns, axis=1)


def judge(
    path: Path, rules: Rules, rows: Rows, losses: Losses
) -> tuple[list[Outcome], FloatArray]:
    """Return each rule's choice and mean loss on ``rows``, and all the mean losses."""
    risks = mean_losses(path, rows, losses)

    def risk_of(chosen: int | Mixture) -> float:
        if isinstance(chosen, Mixture):
            return losses(slice(None), chosen.predict(path, rows)[:, None]).mean()
        return risks[chosen]

    choices = decide(path, rules)
    return [one.outcome(path, risk_of(one.chosen)) for one in choices], risks
