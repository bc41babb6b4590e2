"""How a selection varies from one bootstrap sample to the next."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelsel_sm import plots, saving
from modelsel_sm.core.abilities import Coefficients, TermSets
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion
from modelsel_sm.core.estimates import NotAveragedError
from modelsel_sm.criteria.bootstrap import groups_of
from modelsel_sm.paths.combined import Combined
from modelsel_sm.paths.decided import for_winners
from modelsel_sm.paths.parts import located, parts_of
from modelsel_sm.selection.origin import Origin
from modelsel_sm.selection.resamples import (
    Run,
    check_is_not_tabulated,
    describe_resamples,
    each_resample,
)
from modelsel_sm.selection.reselection import (
    Reselection,
    Winner,
    as_refitted,
    column_names,
    shared_names,
)
from modelsel_sm.selection.scoring import choose, score_all
from modelsel_sm.support.arrays import IntArray
from modelsel_sm.support.batches import studying
from modelsel_sm.support.checks import check_count
from modelsel_sm.support.printing import shortened
from modelsel_sm.support.sections import Printed, Sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL = "Resampling"
_QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}
_MOST_MODELS_SHOWN = 5
_MOST_TERMS_SHOWN = 30


class Stability(Printed):
    """What a selection chooses on bootstrap samples. See :meth:`Selection.stability`.

    Attributes
    ----------
    models : DataFrame
        ``candidate, frequency, selected``, most frequent first. ``selected`` marks the
        winner on the whole sample. A lasso's candidates are its sets of terms, and a
        list of structures also has ``structure``.
    resamples : int
        How many resamples the frequencies are shares of.
    title : str

    Examples
    --------
    >>> sel = ms.select("mpg ~ weight + year + acceleration", auto, ms.BestSubset())
    >>> sel.stability("aic", resamples=50).terms
               term  frequency
    0        weight       1.00
    1          year       1.00
    2  acceleration       0.44
    """

    def __init__(
        self,
        title: str,
        resamples: int,
        models: pd.DataFrame,
        terms: pd.DataFrame | str,
        params: pd.DataFrame | str,
        chosen_terms: Sequence[str],
    ) -> None:
        # In place of a table that these candidates do not have is the reason why.
        self.title = title
        self.resamples = resamples
        self.models = models
        self._terms = terms
        self._params = params
        self._chosen_terms = chosen_terms

    @property
    def terms(self) -> pd.DataFrame:
        """The share of resamples whose winner has each term: ``term, frequency``."""
        return _required(self._terms)

    @property
    def params(self) -> pd.DataFrame:
        """Each coefficient: ``term, estimate, frequency, q025, q50, q975``.

        ``estimate`` is the winner's own, and the quantiles are over the resamples. A
        model that lacks a coefficient counts as 0, and ``frequency`` is the share that
        have it. One that no winner has is not listed.
        """
        return _required(self._params)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each term's frequency, or with no terms each model's. Return the Axes.

        The bars of the winner on the whole sample are coloured. At most 30 are drawn.
        """
        if isinstance(self._terms, str) or self._terms.empty:
            shown = self.models.head(_MOST_TERMS_SHOWN)
            labels = shown.candidate
            if "structure" in shown:
                labels = shown.structure + ": " + labels
            is_chosen = shown.selected
        else:
            shown = self._commonest_terms(self._terms)
            labels = shown.term
            is_chosen = labels.isin(self._chosen_terms)
        return plots.frequencies(labels, shown.frequency, is_chosen, self.title, ax)

    @staticmethod
    def _commonest_terms(terms: pd.DataFrame) -> pd.DataFrame:
        ranked = terms.sort_values("frequency", ascending=False, kind="stable")
        return ranked.head(_MOST_TERMS_SHOWN)

    def _sections(self) -> Sections:
        models = self.models
        shown = models[(models.index < _MOST_MODELS_SHOWN) | models.selected]
        shown = shown.assign(candidate=shown.candidate.map(shortened))
        sections = [(f"{self.title}. {_count(shown, models, 'Models')}", shown)]
        if not isinstance(self._terms, str) and len(self._terms):
            shown = self._commonest_terms(self._terms)
            sections.append((_count(shown, self._terms, "Terms"), shown))
        return sections

    def __reduce__(self) -> tuple[Any, ...]:
        def packed(table: pd.DataFrame | str) -> saving.State | str:
            return table if isinstance(table, str) else saving.pack_table(table)

        return saving.reduced(
            "stability",
            title=self.title,
            resamples=self.resamples,
            tables=list(map(packed, (self.models, self._terms, self._params))),
            chosen_terms=self._chosen_terms,
        )


@saving.loader("stability")
def _load(state: saving.State) -> Stability:
    models, terms, params = (
        table if isinstance(table, str) else saving.unpack_table(table)
        for table in state["tables"]
    )
    return Stability(
        state["title"], state["resamples"], models, terms, params, state["chosen_terms"]
    )


def _required(table: pd.DataFrame | str) -> pd.DataFrame:
    if isinstance(table, str):
        raise ValueError(f"{table} Use .models, for how often each candidate wins.")
    return table


def _count(shown: pd.DataFrame, table: pd.DataFrame, noun: str) -> str:
    if len(shown) == len(table):
        return f"{noun}:"
    return f"{noun} ({len(shown)} of {len(table):,}):"


def bootstrap_selection(
    origin: Origin,
    path: Candidates,
    place: int,
    criterion: Criterion,
    rule: str,
    resamples: int,
    n_jobs: int | None,
) -> Stability:
    """Choose again on each resample. ``place`` is the winner on the whole sample."""
    check_count("resamples", resamples, 2)
    sample = origin.sample
    groups = groups_of(sample, [criterion, *sample.criteria])
    check_is_not_tabulated(sample)
    with studying(_LABEL):
        # Workers get all that `prepare` refers to, so that must not be the origin.
        deciding = for_winners(sample, origin.structures, [criterion])
        reselection = Reselection.of(origin._replace(sample=deciding), path)

        def prepare() -> Run[Winner]:
            fit = reselection.fitter()

            def run(drawn: IntArray, unseen: IntArray) -> Winner:
                refitted = fit(drawn)
                (scores,) = score_all(refitted, [criterion])
                return Winner.at(refitted, choose(refitted, criterion, scores, rule))

            return run

        winners = each_resample(prepare, sample, groups, resamples, _LABEL, n_jobs)
        chosen = Winner.at(path, place)
        params = _why_no_params(path) or _params(path, place, chosen, winners)
    how = criterion.name if rule == "min" else f"{criterion.name} ({rule})"
    return Stability(
        f"The choice by {how} in {describe_resamples(len(winners), groups)}",
        len(winners),
        _models(path, chosen, winners, is_list=len(origin.structures) > 1),
        _terms(path, winners),
        params,
        chosen.terms,
    )


def _models(
    path: Candidates, chosen: Winner, winners: Sequence[Winner], *, is_list: bool
) -> pd.DataFrame:
    own = (chosen.part, chosen.candidate)
    # The winner is listed even if no resample chooses it, and goes first among equals.
    counts = Counter({own: 0})
    counts.update((winner.part, winner.candidate) for winner in winners)
    rows = [
        (candidate, count / len(winners), (part, candidate) == own)
        for (part, candidate), count in counts.most_common()
    ]
    table = pd.DataFrame(rows, columns=["candidate", "frequency", "selected"])
    if is_list and isinstance(path, Combined):
        names = [path.part_names[part] for (part, _), _ in counts.most_common()]
        table.insert(1, "structure", names)
    return table


def _terms(path: Candidates, winners: Sequence[Winner]) -> pd.DataFrame | str:
    if not isinstance(path, TermSets):
        lacking = next(p for p in parts_of(path) if not isinstance(p, TermSets))
        return f"The candidates of {lacking.name} do not differ in their terms."
    counts = Counter(term for winner in winners for term in winner.terms)
    terms = path.all_terms()
    frequency = np.array([counts[term] for term in terms]) / len(winners)
    return pd.DataFrame({"term": terms, "frequency": frequency})


def _why_no_params(path: Candidates) -> str | None:
    parts = parts_of(path)
    for part in parts:
        if not isinstance(part, Coefficients):
            return f"The candidates of {part.name} have no coefficients."
    if len({as_refitted(part).sample.fitted_family.link for part in parts}) > 1:
        return (
            "These models have different links, so their coefficients do not compare."
        )
    designs = [part.sample.design for part in parts]
    has_factors = any(r.levels is not None for d in designs for r in d.used_readers)
    if has_factors and len({design.indicators for design in designs}) > 1:
        return (
            "These structures code factors differently, so their coefficients do not "
            "compare."
        )
    return None


def _params(
    path: Candidates, place: int, chosen: Winner, winners: Sequence[Winner]
) -> pd.DataFrame | str:
    try:
        shared = shared_names(path, [chosen, *winners])
    except NotAveragedError:
        return (
            "A coefficient means different things in different winners, as when a "
            "factor is coded in two ways, so they do not compare."
        )
    _, own_place = located(path, place)
    names = [
        column_names(part, own_place if number == chosen.part else None)
        for number, part in enumerate(parts_of(path))
    ]
    names = [own | shared for own in names]
    named = [
        {names[one.part].get(key, key): value for key, value in one.params.items()}
        for one in (chosen, *winners)
    ]
    table = pd.DataFrame(named, dtype=float).fillna(0)
    in_design = [name for own in names for name in own.values() if name in table]
    terms = list(dict.fromkeys([*in_design, *table]))
    values = table[terms].to_numpy()
    resampled = values[1:]
    quantiles = np.quantile(resampled, list(_QUANTILES.values()), axis=0)
    return pd.DataFrame(
        {
            "term": terms,
            "estimate": values[0],
            "frequency": (resampled != 0).mean(axis=0),
            **dict(zip(_QUANTILES, quantiles, strict=True)),
        }
    )
