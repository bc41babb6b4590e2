"""An additive model of penalised splines."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from modelsel_sm import saving
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.additive import AdditiveFits, fit_additive
from modelsel_sm.fitting.additive_plan import (
    LEAST_DISTINCT_IF_NAMED,
    Choice,
    Plan,
    distinct_of,
    is_number,
    make_plan,
)
from modelsel_sm.fitting.terms import as_names, find_terms
from modelsel_sm.formulas.formula import Term, term_label
from modelsel_sm.paths.spline import SplinePath

_MULTIPLES = (1000.0, 100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.01)
_MOST_COLUMNS = 2500
_MOST_QUICK_COLUMNS = 500
_ALWAYS_QUICK_COLUMNS = 250
_MOST_QUICK_CELLS = 2e7


@dataclass(frozen=True)
class Spline(Structure):
    """An additive model, with a penalised cubic spline for each numeric predictor.

    REML gives each spline its own smoothness, and can shrink it to a line or to
    nothing. Any other term is shrunk by a penalty of its own. The candidates multiply
    all the penalties by ``smoothing``, from 1,000 down to 0.01. Complexity is the
    effective degrees of freedom. Outside the data, a spline goes on in a straight line.

    The model may have up to 2,500 columns, which is about 300 splines.

    Parameters
    ----------
    variables : str or list of str, optional
        The terms to smooth, such as ``"x"`` or ``"log(x)"``. By default, every numeric
        one with five or more distinct values.
    include : str or list of str
        Terms that are neither smoothed nor penalised.

    Examples
    --------
    >>> structure = ms.Spline("weight", include="year")
    >>> sel = ms.select("mpg ~ weight + year", auto, structure)
    >>> sel.choices.candidate[0]
    'smoothing=1'
    >>> sel.best().params.round(2).year.item()
    0.83
    """

    variables: str | Sequence[str] | None = None
    _: KW_ONLY
    include: str | Sequence[str] = ()

    is_likelihood_based = True

    def __post_init__(self) -> None:
        if self.variables is not None:
            object.__setattr__(self, "variables", _names("variables", self.variables))
        object.__setattr__(self, "include", _names("include", self.include))

    def fit(self, sample: Sample) -> Path:
        choice = self._choice(sample.design)
        if not sample.is_fold:
            _check_distinct(sample.design, choice)
        plan = _plan_within(_MOST_COLUMNS, sample.design, choice)
        if plan is None:
            raise ValueError(
                f"Spline takes up to {_MOST_COLUMNS:,} columns, and this formula needs "
                "more: 8 or so for each spline, and one for each level of a factor. "
                "Smooth only some terms with variables=, or use Lasso or Ridge."
            )
        fits = fit_additive(sample, plan, _MULTIPLES)
        return SplinePath(sample, choice, _MULTIPLES, fits)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        fits = AdditiveFits.from_state(sample, state["fits"])
        return SplinePath(sample, self._choice(sample.design), state["smoothing"], fits)

    def _choice(self, design: Design) -> Choice:
        terms = design.formula.terms
        included = find_terms(self.include, design, "include")
        places = frozenset(map(terms.index, included))
        if self.variables is None:
            return Choice(None, places)
        smoothed = find_terms(self.variables, design, "variables")
        for term in smoothed:
            _check_smoothable(term, design, included)
        return Choice(frozenset(map(terms.index, smoothed)), places)


def is_affordable(sample: Sample) -> bool:
    """Whether ``Spline()`` is quick enough here to be cross-validated unasked."""
    plan = _plan_within(_MOST_QUICK_COLUMNS, sample.design, Choice(None, ()))
    if plan is None:
        return False
    is_narrow = plan.width <= _ALWAYS_QUICK_COLUMNS
    return is_narrow or plan.width * sample.nobs <= _MOST_QUICK_CELLS


def _plan_within(most: int, design: Design, choice: Choice) -> Plan | None:
    """Return the plan, unless it has too many columns."""
    if len(design.formula.terms) > most:
        return None
    plan = make_plan(design, choice)
    return plan if plan.width <= most else None


def _names(argument: str, names: str | Sequence[str]) -> tuple[str, ...]:
    try:
        return as_names(names)
    except TypeError:
        raise TypeError(
            f"{argument}={names!r} must be a term's name, or a list of names."
        ) from None


def _check_smoothable(term: Term, design: Design, included: Sequence[Term]) -> None:
    label = term_label(term)
    if not is_number(term, design):
        raise ValueError(
            f"variables names {label!r}, but only a single numeric variable can be "
            "smoothed. Leave it out of variables, and it stays in the model."
        )
    if term in included:
        raise ValueError(
            f"{label!r} is in both variables and include, but an included term is not "
            "smoothed. Leave it out of one."
        )


def _check_distinct(design: Design, choice: Choice) -> None:
    for place in sorted(choice.smoothed or ()):
        term = design.formula.terms[place]
        count = len(distinct_of(term, design)[0])
        if count < LEAST_DISTINCT_IF_NAMED:
            raise ValueError(
                f"A spline needs {LEAST_DISTINCT_IF_NAMED} distinct values of "
                f"{term_label(term)!r}, but it has {count}. Leave it out of variables."
            )
