"""What a selection shows: its table's columns, and the words around them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.core.abilities import Likelihood, Residuals
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.support.checks import listing


def table_columns(
    path: Candidates, criteria: Sequence[Criterion], scores: Sequence[Scores]
) -> dict[str, Any]:
    description = path.describe()
    columns: dict[str, Any] = {
        "candidate": path.labels,
        "structure": description.structures(),
        **description.columns(),
        "complexity": path.complexity,
        "vc_dim": path.vc_dim,
        "empirical_risk": path.empirical_risk,
    }
    if len(set(families := description.families())) > 1:
        columns["family"] = families
    if path.sample.is_regression:
        rss = path.empirical_risk * path.nobs
        df = path.nobs - path.complexity
        columns["rss"] = rss
        variance = rss / np.where(df > 1e-9, df, np.nan)
        explained = 1 - variance / description.null_variance()
        # The intercept alone explains nothing, which rounding could make negative.
        columns["rsquared_adj"] = np.where(np.abs(explained) < 1e-12, 0.0, explained)
    else:
        for name, values in description.fit_columns().items():
            # A penalty is called alpha, and so is the negative binomial's shape.
            columns[f"family_{name}" if name in columns else name] = values
    if not path.is_sound.all():
        columns["converged"] = path.is_sound
    for criterion, own in zip(criteria, scores, strict=True):
        if criterion.name in columns:
            raise ValueError(
                f"A criterion cannot be called {criterion.name!r}, which is a column "
                "of the table. Give it another name=."
            )
        columns[criterion.name] = own.values
    return columns


class Words(NamedTuple):
    heading: list[str]
    notes: list[str]
    shown: Sequence[int] = ()
    """If the printout has only some rows, with the first criterion alone, those."""


def describe(
    path: Candidates,
    criteria: Sequence[Criterion],
    scores: Sequence[Scores],
    winners: Mapping[str, int],
    reason: str | None,
) -> Words:
    lead = criteria[0].name
    why = f"leads, because {reason}" if reason else "was named first"
    notes = [
        f"best() is {path.labels[winners[lead]]}, by {lead}. That criterion {why}."
    ]
    for place, remedy in path.describe().edges().items():
        if names := [name for name, won in winners.items() if won == place]:
            notes.append(
                f"{path.labels[place]} ({', '.join(names)}) is at the edge of the "
                f"range: {remedy} to look further."
            )
    for criterion, own in zip(criteria, scores, strict=True):
        if not np.isfinite(own.values).any():
            notes.append(
                f"{criterion.name} is infinite for every candidate, so it falls back "
                "on the simplest."
            )
    notes += _overdispersion_note(path, criteria)
    notes += separation_notes(path, winners.values())
    notes += unsound_note(path)
    notes += path.describe().notes()
    return Words([*heading(path, path.name), *_sigma_line(path)], notes)


def heading(path: Candidates, name: str) -> list[str]:
    design = path.sample.design
    response = design.formula.response.label
    noun = "candidates" if len(path) > 1 else "candidate"
    title = f"{name}: {len(path):,} {noun} for {response}, on {path.nobs:,} rows"
    if design.dropped is not None and len(design.dropped):
        title += f" ({len(design.dropped):,} dropped: {listing(design.dropped)})"
    return [f"{title}.", *([] if path.sample.is_regression else _how_judged(path))]


def _sigma_line(path: Candidates) -> list[str]:
    sample = path.sample
    if sample.sigma is not None:
        return [f"sigma = {sample.sigma:.4g}, as given."]
    if not sample.is_regression or path.noise is None:
        return []
    source = f"{path.noise.model} ({path.noise.df:,.0f} residual df)"
    return [f"sigma = {path.sigma:.4g}, from {source}."]


def _how_judged(path: Candidates) -> list[str]:
    sample = path.sample
    classes = path.sample.design.classes
    families = list(dict.fromkeys(path.describe().families()))
    loss = sample.loss.name
    if sample.loss.family is not None and [sample.loss.family.describe()] != families:
        loss = f"{sample.loss.family.name} {loss}"
    line = f"Loss: {loss}."
    if families != ["least squares"]:
        line = f"{'; '.join(families)}. {line}"
    if classes is not None and len(classes) == 2:
        line += f" The event is {classes[1]!r}."
    noise = path.noise if sample.family is not None and sample.family.is_quasi else None
    if noise is None or noise.pearson is None or not isinstance(path, Likelihood):
        return [line]
    used = ""
    if path.quasi_dispersion != noise.pearson:
        used = f" As in MuMIn, {path.quasi_dispersion:g} is used."
    return [
        line,
        f"Dispersion = {noise.pearson:.4g}, from {noise.model} ({noise.df:,.0f} "
        f"residual df).{used}",
    ]


def _overdispersion_note(path: Candidates, criteria: Sequence[Criterion]) -> list[str]:
    family = path.sample.family
    robust = [c.name for c in criteria if "residuals" in c.needs]
    if (
        not robust
        or not isinstance(path, Residuals)
        or family is None
        or family.estimates_dispersion
        or path.overdispersion < 1.2
    ):
        return []
    if family.is_binomial:
        remedy = "'quasibinomial'"
    else:
        remedy = "'negative_binomial' or 'quasipoisson'"
    return [
        f"The variance is {path.overdispersion:.3g} times what the family assumes. "
        f"{robust[0]} allows for that, but aic, bic and the winner's errors do not.",
        f"Try family={remedy}.",
    ]


def separation_notes(path: Candidates, winners: Iterable[int]) -> list[str]:
    is_separated = path.describe().fit_columns().get("separated", [])
    separated = np.flatnonzero(np.asarray(is_separated)).tolist()
    if not separated:
        return []
    # Explain a winner if one is separated, and else the simplest that is.
    place = next((won for won in winners if won in separated), separated[0])
    cause = path.describe().separation(place)
    others = ""
    if len(separated) == 2:
        others = " So does 1 more."
    elif len(separated) > 2:
        others = f" So do {len(separated) - 1} more."
    return [
        f"{path.labels[place]} separates the data{cause}.{others}",
        "A separated fit is scored at its limit, and has Firth's finite coefficients.",
    ]


def unsound_note(path: Candidates) -> list[str]:
    unsound = [path.labels[place] for place in np.flatnonzero(~path.is_sound)]
    if not unsound:
        return []
    return [
        "These have no valid fit or did not converge, and cannot win: "
        f"{listing(unsound, 3)}."
    ]
