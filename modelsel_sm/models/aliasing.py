"""Inference that leaves out the aliased columns, as R's does.

An aliased coefficient is stored as 0 with no variance. statsmodels would count it as a
degree of freedom, or fail to invert a matrix that has it. So tests of terms and robust
covariances are taken from the same fit without those columns.

In ``y ~ x + I(2 * x) + z``, the third column is aliased. The coefficients are
(a, b, 0, c), and their errors are those of ``y ~ x + z`` with NaN in the third place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import stats
from statsmodels.base.model import Model, Results
from statsmodels.stats.contrast import WaldTestResults

from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models import compat
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


def mapped(estimates: compat.Estimates, matrix: FloatArray) -> compat.Estimates:
    """Return the estimates of ``matrix @ params``, with their covariances."""
    result = estimates.copy()
    result["params"] = matrix @ estimates["params"]
    # Cov(Ab) = A Cov(b) Aᵀ
    plain = estimates["normalized_cov_params"]
    if plain is not None:
        result["normalized_cov_params"] = matrix @ plain @ matrix.T
    result["settings"] = dict(estimates["settings"])
    robust = estimates["settings"].get("cov_params_default")
    if robust is not None:
        result["settings"]["cov_params_default"] = matrix @ robust @ matrix.T
    return result


def with_aliased_at_zero(
    estimates: compat.Estimates, reduction: Reduction
) -> compat.Estimates:
    """Move to the earlier columns what statsmodels shared out among aliased ones."""
    is_aliased = ~reduction.fit.is_kept
    if not np.any(estimates["params"][is_aliased]):
        return estimates
    # Each column of this holds the regression of that column on the kept ones.
    triangle = reduction.r[:, :-1]
    regressions = reduction.inverse @ (triangle @ reduction.inverse).T @ triangle
    return mapped(estimates, np.where(is_aliased, regressions, np.eye(len(is_aliased))))


class Term(Protocol):
    def name(self) -> str: ...


class _Column(str):
    """A term of a model that has no formula."""

    def name(self) -> str:
        return str(self)


@dataclass
class _Terms:
    """The part of a model's spec that ``anova_lm`` and ``wald_test_terms`` read."""

    columns: Mapping[Term, slice | IntArray]
    column_names: Sequence[str]

    @property
    def terms(self) -> list[Term]:
        return list(self.columns)

    @property
    def term_names(self) -> list[str]:
        return [term.name() for term in self.columns]

    # statsmodels asks anything but its engine's own class for one of these two.

    @property
    def design_info(self) -> "_Terms":
        return self

    model_spec = design_info

    def get_slice(self, term: Term | str) -> slice | IntArray:
        if isinstance(term, str):
            term = self.terms[self.term_names.index(term)]
        return self.columns[term]

    slice = get_slice


class SeenByAnova:
    """Shows ``anova_lm`` the fit without its aliased columns.

    That function takes a term's degrees of freedom to be the length of one unbroken
    run of the model's columns, and offers no hook. An empty cell leaves a gap inside
    such a run, so no description of the whole model could give it the right table.
    """

    def __getattribute__(self, name: str) -> Any:
        if compat.is_read_by_anova():
            results = compat.unwrapped(self)
            if results.aliased:
                return getattr(results._estimable, name)
        return super().__getattribute__(name)


class AliasedInference(SeenByAnova):
    """The errors and tests of a result that may have aliased columns."""

    model: Model
    params: FloatArray
    use_t: bool
    df_resid: float
    cov_params: Callable[[], FloatArray]

    @property
    def _is_kept(self) -> BoolArray:
        # A lasso may keep the later of two aliased columns.
        return self.model.reduction.fit.is_kept | (self.params != 0)

    @property
    def aliased(self) -> list[str]:
        """The columns that add nothing to earlier ones. Their coefficients are 0."""
        return [self.model.exog_names[i] for i in np.flatnonzero(~self._is_kept)]

    @property
    def default_model_infos(self) -> dict[str, Callable[[object], str]]:
        """The rows that ``summary_col`` adds under this fit."""
        return {f"{name} aliased": lambda _: "yes" for name in self.aliased}

    # statsmodels computes these three under warning filters, which threads share.

    @property
    def bse(self) -> FloatArray:
        """The standard errors. That of an aliased coefficient is NaN."""
        # Rounding can leave a constrained coefficient a variance just under 0.
        variances = np.diag(self.cov_params()).clip(0)
        return np.where(self._is_kept, np.sqrt(variances), np.nan)

    @property
    def tvalues(self) -> FloatArray:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.params / self.bse

    @property
    def pvalues(self) -> FloatArray:
        """The two-sided p-values of ``tvalues``."""
        sizes = np.abs(self.tvalues)
        if self.use_t:
            return 2 * stats.t.sf(sizes, compat.inference_df(self))
        return 2 * stats.norm.sf(sizes)

    def _kept_columns(self) -> dict[Term, IntArray]:
        """Return the columns of each term that has any which are not aliased."""
        spec = compat.get_spec(self.model)
        kept = np.flatnonzero(self._is_kept)
        if spec is None:
            return {_Column(self.model.exog_names[i]): np.array([i]) for i in kept}
        columns = {}
        for term, run in spec.term_slices.items():
            own = kept[(run.start <= kept) & (kept < run.stop)]
            if len(own):
                columns[term] = own
        return columns

    def wald_test_terms(self, *args: object, **options: object) -> WaldTestResults:
        """Test each term, with statsmodels' options. Aliased columns have no df."""
        results = self
        if self.aliased:
            terms = _Terms(self._kept_columns(), self.model.exog_names)
            results = compat.with_spec(self, terms)
        return super(AliasedInference, results).wald_test_terms(*args, **options)  # type: ignore[misc]

    @cached_property
    def _estimable(self) -> Results:
        """The same fit without its aliased columns."""
        results = self._without_aliased(compat.estimates_of(self))
        if compat.get_spec(self.model) is not None:
            runs = {}
            start = 0
            for term, columns in self._kept_columns().items():
                runs[term] = slice(start, start + len(columns))
                start += len(columns)
            compat.set_spec(results.model, _Terms(runs, results.model.exog_names))
        return results

    def _without_aliased(
        self, estimates: compat.Estimates, **inference: object
    ) -> Results:
        model = compat.with_columns(self.model, np.flatnonzero(self._is_kept))
        results = model.adopt(mapped(estimates, self._selector), **inference)
        return compat.unwrapped(results)

    @property
    def _selector(self) -> FloatArray:
        """The matrix that picks the coefficients which are not aliased."""
        return np.eye(len(self.params))[self._is_kept]

    def _take_covariance(self, **inference: object) -> None:
        """Compute a robust covariance from the columns that are not aliased."""
        estimates = compat.point_estimates(self)
        settings = compat.inference(self._without_aliased(estimates, **inference))
        covariance = self._selector.T @ settings["cov_params_default"] @ self._selector
        vars(self).update(settings, cov_params_default=covariance)
