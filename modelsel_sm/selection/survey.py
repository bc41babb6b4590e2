"""``select`` with no structure: does a simple model lose anything on these data?"""

import textwrap
from dataclasses import replace

import numpy as np

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.searching.plan import Exact
from modelsel_sm.searching.sizes import USUAL_TERMS
from modelsel_sm.selection import report, weighting
from modelsel_sm.selection.scoring import winner, winners_by_structure
from modelsel_sm.structures import spline
from modelsel_sm.structures.best_subset import BestSubset
from modelsel_sm.structures.kernel import Kernel
from modelsel_sm.structures.lasso import Lasso
from modelsel_sm.structures.ridge import Ridge
from modelsel_sm.support.printing import shortened

_SIMPLE = ("BestSubset", "Lasso", "Ridge")
_FLEXIBLE = ("Spline", "Kernel")
_MOST_PROVED_TERMS = 30
_EVENTS_PER_TERM = 7
_FEWEST_TERMS = 3
_WIDTH = 100


def set_up(sample: Sample) -> tuple[Sample, tuple[Structure, ...]]:
    """Mark the sample, and return the fixed list, less what its size rules out."""
    count = len(sample.design.formula.terms)
    if not count:
        raise ValueError(
            "There is nothing to choose from. Add predictors to the formula, as in "
            "'y ~ .'."
        )
    # A proof would be repeated in every fold, and seldom changes a prediction.
    is_proved = sample.is_least_squares and count <= _MOST_PROVED_TERMS
    exact: Exact = "auto" if is_proved else False
    subsets = BestSubset(exact=exact, max_terms=_most_terms(sample))
    additive = [spline.Spline()] if spline.is_affordable(sample) else []
    structures = (subsets, Lasso(), Ridge(), *additive, Kernel())
    return replace(sample, is_survey=True), structures


def _most_terms(sample: Sample) -> int | None:
    """With few events, large subsets separate: slow to fit, and poor at predicting."""
    if not sample.fitted_family.is_binomial:
        return None
    trials = sample.design.trials
    trials = np.ones(sample.nobs) if trials is None else trials
    events = min(trials @ sample.y, trials @ (1 - sample.y))
    most = max(int(events / _EVENTS_PER_TERM), _FEWEST_TERMS)
    return most if most < min(len(sample.design.formula.terms), USUAL_TERMS) else None


def describe(path: Candidates, lead: Criterion, scores: Scores) -> report.Words:
    """Show each structure's best candidate, and say what the flexible ones gain."""
    found = winners_by_structure(path, lead, scores.values)
    best_of = {name: found[name] for name in (*_SIMPLE, *_FLEXIBLE) if name in found}
    best = winner(path, lead, scores.values)
    heading = report.heading(path, "The best of each structure")
    notes = [
        *_gain(path, best_of, lead, scores),
        f"best() is {shortened(path.labels[best])}, by {lead.name}.",
        *_stack(path, best_of, lead, scores),
        *report.separation_notes(path, [best]),
        *report.unsound_note(path),
        *_absences(path, best_of, lead),
        *_family_hints(path, best),
    ]
    lines = [line for note in notes for line in textwrap.wrap(note, _WIDTH)]
    return report.Words(heading, lines, list(best_of.values()))


def _gain(
    path: Candidates, best_of: dict[str, int], lead: Criterion, scores: Scores
) -> list[str]:
    def score_of(name: str) -> float:
        return scores.values[best_of[name]]

    ranked = sorted(best_of, key=score_of)
    simple = next((name for name in ranked if name in _SIMPLE), None)
    flexible = next((name for name in ranked if name in _FLEXIBLE), None)
    if simple is None or flexible is None or not lead.is_resampling:
        return []
    if score_of(simple) <= score_of(flexible):
        return [
            f"A simple model loses nothing here: {simple} predicts at least as well "
            f"as the best flexible one ({flexible})."
        ]
    if score_of(flexible) < 0:  # a user's loss, of which a share would mean nothing
        return [f"{flexible} predicts better than the best simple model ({simple})."]
    gain = 1 - score_of(flexible) / score_of(simple)
    words = (
        f"The best flexible model ({flexible}) has {_percent(gain)} less held-out "
        f"error than the best simple one ({simple})"
    )
    if scores.deviations is None:
        return [f"{words}."]
    # By the delta method, a/b varies as (a − b·ratio)/b does.
    above, below = scores.deviations[:, [best_of[flexible], best_of[simple]]].T
    error = float(np.linalg.norm(above - (1 - gain) * below)) / score_of(simple)
    if not np.isfinite(error):
        return [f"{words}."]
    verdict = "That could be chance, so a simple model may well do."
    if gain > 2 * error:
        verdict = "So the formula misses a curve or an interaction."
        if not path.sample.design.formula.intercept:
            verdict = "So the formula misses a curve, an interaction or a constant."
    return [f"{words}, give or take {_percent(error)}. {verdict}"]


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 <= share < 0.995 else f"{share:.1%}"


def _stack(
    path: Candidates, best_of: dict[str, int], lead: Criterion, scores: Scores
) -> list[str]:
    if scores.error_products is None or not np.isfinite(scores.values).any():
        return []
    weights = weighting.mixture(path, lead, scores).listed
    totals = {name: weights[place] for name, place in best_of.items()}
    heaviest = sorted(totals.items(), key=lambda item: -item[1])
    shares = [f"{name} {total:.0%}" for name, total in heaviest if total >= 0.005]
    return [f"average() usually predicts better. It stacks {', '.join(shares)}."]


def _absences(path: Candidates, best_of: dict[str, int], lead: Criterion) -> list[str]:
    names = set(path.describe().structures())
    notes = [
        f"{name} is not shown, because {lead.name} is infinite for all its candidates."
        for name in sorted(names - best_of.keys())
    ]
    if "Spline" not in names:
        notes.append("Spline was left out, because it is slow with so many terms.")
    return notes


def _family_hints(path: Candidates, best: int) -> list[str]:
    sample = path.sample
    if sample.family is None and np.isin(sample.y, (0, 1)).all():
        return ["The response is 0 or 1: family='binomial' gives probabilities."]
    if not sample.may_be_overdispersed:
        return []
    deviance = np.asarray(path.describe().fit_columns()["deviance"])[best]
    ratio = deviance / max(path.nobs - path.complexity[best], 1)
    if ratio < 2:
        return []
    return [
        f"The response varies about {ratio:,.0f} times as much as its family allows. "
        "Try a quasi family, or 'negative_binomial' for counts."
    ]
