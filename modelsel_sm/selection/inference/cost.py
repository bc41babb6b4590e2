"""Whether inference is quick enough for a summary to wait for it.

A summary must read the same on every machine, so no clock is asked. The work follows
from sizes alone, in units of about a millisecond.
"""

import math

from modelsel_sm.core.abilities import Formulas
from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion
from modelsel_sm.criteria.resampling import CrossValidation, Holdout, LeaveOneOut
from modelsel_sm.paths.lasso import LassoPath
from modelsel_sm.paths.parts import parts_of
from modelsel_sm.paths.search import SearchPath

_MOST_WORK = 2500
_TRIALS = 25
"""For one coefficient, and twice as many under resampling."""
_LASSO_FITS = 25
"""A path of penalties costs about as much as this many plain GLMs."""
_FREE_SHAPE = 6


def is_quick(path: Candidates, criterion: Criterion, coefficients: int) -> bool:
    one_trial = sum(_fitting(part) * _fits(part, criterion) for part in parts_of(path))
    trials = _TRIALS * coefficients * (2 if criterion.is_resampling else 1)
    return trials * one_trial <= _MOST_WORK


def _fits(part: Candidates, criterion: Criterion) -> float:
    """Count how often a selection fits the whole path."""
    if "refit" not in criterion.needs:
        return 1
    if isinstance(criterion, CrossValidation):
        folds = criterion.folds
        return 1 + criterion.repeats * (folds if isinstance(folds, int) else 10)
    is_fixed = not (part.is_searched or isinstance(part, LassoPath))
    has_shortcut = is_fixed and part.sample.is_least_squares
    if isinstance(criterion, Holdout) or (
        isinstance(criterion, LeaveOneOut) and has_shortcut
    ):
        return 2
    return max(part.nobs, 100)


def _fitting(part: Candidates) -> float:
    if not isinstance(part, Formulas):
        return math.inf
    sample = part.sample
    width = sample.design.layout.width
    reading = sample.nobs * width * (width + 10) / 1e6
    if sample.is_least_squares:
        return 1.5 + reading + (_searching(part, 35) / 4 if part.is_searched else 0)
    models: float = len(part)
    if isinstance(part, LassoPath):
        models = _LASSO_FITS
    elif part.is_searched:
        models = 2 * _searching(part, 12)
    shape = _FREE_SHAPE if sample.fitted_family.free_shape else 1
    return 1.5 + models * shape * (0.5 + reading)


def _searching(part: Candidates, easy_terms: int) -> float:
    """Count a search's steps. Past some terms, a proof doubles with every four more."""
    if not isinstance(part, SearchPath):
        return math.inf
    terms = len(part.terms.free)
    steps = terms + len(part) / 10
    is_stepwise = part.unlisted is None
    return (
        steps
        if is_stepwise
        else steps * 2 ** (min(max(terms - easy_terms, 0), 100) / 4)
    )
