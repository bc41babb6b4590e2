"""What a selection shows: its table's columns, and the words around them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm import families
from modelsel_sm.checks import listing
from modelsel_sm.path import Criterion, Path, Scores


def table_columns(path: Path, criteria: Sequence[Criterion], scores: Sequence[Scores]) -> dict[str, Any]:
    columns = {
        "candidate": path.labels,
        "structure": path.structures(),
        **path.columns(),
        "complexity": path.complexity,
        "vc_dim": path.vc_dim,
        "empirical_risk": path.empirical_risk,
    }
    if path.sample.is_regression:
        rss, df = path.empirical_risk * path.nobs, path.nobs - path.complexity
        columns["rss"] = rss
        columns["rsquared_adj"] = 1 - rss / np.where(df > 1e-9, df, np.nan) / path.null_variance
    elif path.sample.loss.name == "deviance":
        columns["deviance"] = path.empirical_risk * path.nobs
    if (
        "likelihood" in path.offers and not families.is_least_squares(path.sample.family)
    ) or not path.is_sound.all():
        columns["converged"] = path.is_sound
    for criterion, own in zip(criteria, scores, strict=True):
        if criterion.name in columns:
            raise ValueError(
                f"A criterion cannot be called {criterion.name!r}, which is a column of the table. "
                "Give it another name=."
            )
        columns[criterion.name] = own.values
    return columns


class Words(NamedTuple):
    heading: list[str]
    notes: list[str]


def describe(
    path: Path,
    criteria: Sequence[Criterion],
    scores: Sequence[Scores],
    winners: Mapping[str, int],
    reason: str | None,
) -> Words:
    sample, design = path.sample, path.sample.design
    response = design.formula.response.label
    count = f"{len(path):,} candidate{'s' * (len(path) > 1)}"
    title = f"{path.structure}: {count} for {response}, on {path.nobs:,} rows"
    if design.dropped is not None and len(design.dropped):
        title += f" ({len(design.dropped):,} dropped: {listing(design.dropped)})"
    heading = [title + "."]
    if not sample.is_regression:
        judged = f"Loss: {sample.loss.name}."
        if not families.is_least_squares(sample.family):
            judged = f"{families.describe(sample.family)}. {judged}"
        if design.classes is not None and len(design.classes) == 2:
            judged += f" The event is {design.classes[1]!r}."
        heading.append(judged)
    elif sample.sigma is not None:
        heading.append(f"sigma = {sample.sigma:.4g}, as given.")
    elif path.noise is not None:
        heading.append(
            f"sigma = {path.sigma:.4g}, from {path.noise.source} ({path.noise.df:,.0f} residual df)."
        )

    lead = criteria[0].name
    why = f"leads, because {reason}" if reason else "was named first"
    notes = [f"best() is {path.labels[winners[lead]]}, by {lead}. That criterion {why}."]
    for place, remedy in path.edges().items():
        if names := [name for name, won in winners.items() if won == place]:
            notes.append(
                f"{path.labels[place]} ({', '.join(names)}) is at the edge of the range: "
                f"{remedy} to look further."
            )
    for criterion, own in zip(criteria, scores, strict=True):
        if not np.isfinite(own.values).any():
            notes.append(
                f"{criterion.name} is infinite for every candidate, so it falls back on the simplest."
            )
    return Words(heading, notes + unsound_note(path) + path.notes())


def unsound_note(path: Path) -> list[str]:
    unsound = [path.labels[place] for place in np.flatnonzero(~path.is_sound)]
    if not unsound:
        return []
    return [f"These separate the data or did not converge, and cannot win: {listing(unsound, 3)}."]
