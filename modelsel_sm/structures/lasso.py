"""The lasso and the elastic net, with whole terms as their groups."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.core.structure import Structure
from modelsel_sm.fitting.lasso import Options
from modelsel_sm.fitting.lasso_basis import Outline
from modelsel_sm.fitting.lasso_candidates import SavedBlends
from modelsel_sm.fitting.terms import Terms, as_names
from modelsel_sm.paths.lasso import LassoPath
from modelsel_sm.paths.penalised import as_penalties

_MOST_ALWAYS_UNPENALISED = 500


@dataclass(frozen=True)
class Lasso(Structure):
    """Shrink the coefficients of standardised columns, and set some of them to 0.

    It minimises deviance/(2n) + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2), with the
    intercept free. For least squares the deviance is the RSS, and with weights n is
    their sum. A factor or a basis enters whole, whatever its coding: its k columns are
    made uncorrelated, and count √k·‖β‖₂ in place of ‖β‖₁. Complexity is the effective
    degrees of freedom.

    Parameters
    ----------
    alpha : float or iterable of float, optional
        The penalties: scikit-learn's ``alpha``, and glmnet's ``lambda``. By default
        100, from where the first term enters down to 1/10,000 of that, or 1/100 with
        more columns than rows. Least squares goes further if the fit still improves,
        and the elastic net until its ridge part is faint too.
    l1_ratio : float, default 1
        Below 1 it is the elastic net, in which correlated terms enter together.
    include : str or list of str
        Terms that are in every candidate with no penalty, as are any that they contain.
    adaptive : bool, default False
        Divide each term's share of ‖β‖₁ by its size in a light ridge fit, so that
        strong terms are shrunk less.
    relax : bool, default False
        Also move each fit a quarter, a half, three quarters and all of the way to the
        unpenalised fit of its terms.

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.Lasso(alpha=[0.5, 2, 5]))
    >>> sel.table.terms.tolist()[:2]
    [('weight',), ('horsepower', 'weight', 'year')]
    """

    alpha: float | Iterable[float] | None = None
    _: KW_ONLY
    l1_ratio: float = 1.0
    include: Sequence[str] = ()
    adaptive: bool = False
    relax: bool = False

    is_likelihood_based = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", as_penalties(self.alpha))
        object.__setattr__(self, "include", as_names(self.include))
        ratio: object = self.l1_ratio
        is_number = isinstance(ratio, Real) and not isinstance(ratio, bool)
        if not (is_number and 0 < self.l1_ratio <= 1):
            raise ValueError(
                f"l1_ratio={ratio!r} must be a number above 0, and at most 1. For 0 "
                "use Ridge(), and to try several give select a list of structures."
            )
        for option in ("adaptive", "relax"):
            value = getattr(self, option)
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{option}={value!r} must be True or False.")

    @property
    def _options(self) -> Options:
        return Options(float(self.l1_ratio), bool(self.adaptive), bool(self.relax))

    def _outline(self, sample: Sample) -> Outline:
        terms = Terms(sample, self.include, hierarchy=True, max_terms=None)
        return Outline(terms, terms.fitter.design.layout)

    def fit(self, sample: Sample) -> Path:
        outline = self._outline(sample)
        alphas = None if self.alpha is None else np.array(self.alpha)[::-1]
        width = outline.terms.columns
        is_too_wide = width > max(sample.nobs, _MOST_ALWAYS_UNPENALISED)
        if alphas is not None and not alphas.all() and is_too_wide:
            raise ValueError(
                f"alpha=0 cannot determine {width:,} coefficients from {sample.nobs:,} "
                "rows. Use penalties above 0."
            )
        return LassoPath.fitted_by(outline, outline.terms.fitter, self._options, alphas)

    def restore(self, sample: Sample, state: saving.State) -> Path:
        outline = self._outline(sample)
        blends = SavedBlends.from_state(state)
        return LassoPath(outline, outline.terms.fitter, self._options, blends)
