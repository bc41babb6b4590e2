"""A statsmodels fit that is scored by its own likelihood, such as a ``MixedLM``.

Each class can do all that the one before it can. Every such fit has a likelihood, most
have a mean to predict, and a few are GLMs under another name, which can be refitted.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import (
    Covariances,
    Formulas,
    Likelihood,
    MarginalLikelihood,
    Predictions,
    Residuals,
    TermSets,
)
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.description import ROBUST_ADVICE, Advice, Columns, Description
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.foreign import formula_text
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.models import compat, foreign
from modelsel_sm.models.results import with_covariance
from modelsel_sm.paths.formula import FORMULA, FormulaPath
from modelsel_sm.support.arrays import FloatArray


def foreign_candidate(sample: Sample, label: str, results: Model) -> "ForeignFit":
    """Return a fit as the class that can do the most with it."""
    facts = foreign.facts_of(results, sample.design)
    if foreign.equivalent_family(results) is not None:
        return ForeignGLM(sample, label, results, facts)
    kind = ForeignFit if facts.fitted is None else ForeignMean
    return kind(sample, label, results, facts)


class ForeignFit(Likelihood, Covariances, TermSets):
    name = FORMULA

    def __init__(
        self, sample: Sample, label: str, results: Model, facts: foreign.Facts
    ) -> None:
        super().__init__(sample, [label], [facts.coefficients])
        self.results = results
        self.facts = facts

    @cached_property
    def vc_dim(self) -> FloatArray:
        return np.array([np.nan])

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if self.facts.fitted is None:
            return np.array([np.nan])
        return self.sample.losses(slice(None), self.facts.fitted[:, None]).mean(axis=0)

    def model(self, key: Hashable) -> Model:
        return self.results

    @property
    def log_likelihood(self) -> FloatArray:
        return np.array([self.facts.log_likelihood])

    @property
    def extra_parameters(self) -> FloatArray:
        return np.array([self.facts.extra_parameters])

    @property
    def has_scale(self) -> bool:
        return self.facts.has_scale

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        values = np.asarray(self.results.params, dtype=float)
        names = list(map(str, self.results.model.data.param_names or ()))
        # A multinomial fit has a table of coefficients, which no one column can list.
        return (names, values) if values.shape == (len(names),) else ([], np.empty(0))

    def cov_params(self, place: int) -> pd.DataFrame:
        return pd.DataFrame(self.results.cov_params())

    def term_names(self) -> list[tuple[str, ...]]:
        return [tuple(self.all_terms())]

    def describe(self) -> "ForeignDescription":
        return ForeignDescription(self)


class ForeignMean(ForeignFit, Predictions):
    def predict(self, rows: Rows) -> FloatArray:
        design = self.sample.design
        matrix = design.matrix(rows)
        return foreign.predict_foreign(self.results, matrix, design.offset(rows))[
            :, None
        ]


class ForeignGLM(ForeignMean, Path, MarginalLikelihood, Residuals, Formulas):
    """A ``Logit``, say. Whatever its own fit cannot tell comes from the same GLM."""

    @cached_property
    def _as_glm(self) -> FormulaPath:
        return self.on(self.sample)

    def on(self, sample: Sample) -> FormulaPath:
        family = foreign.equivalent_family(self.results)
        return FormulaPath(
            make_fitter(replace(sample, family=family)), str(self.keys[0])
        )

    def plain_fit(self, place: int) -> Model:
        fit = self._as_glm.plain_fit(place)
        return with_covariance(fit, **compat.covariance_options(self.results))

    @cached_property
    def vc_dim(self) -> FloatArray:
        return self.complexity

    @cached_property
    def noise(self) -> Noise | None:
        return self._as_glm.noise

    @property
    def log_evidence(self) -> FloatArray:
        return self._as_glm.log_evidence

    @property
    def excess_complexity(self) -> FloatArray:
        return self._as_glm.excess_complexity

    @property
    def overdispersion(self) -> float:
        return self._as_glm.overdispersion


class ForeignDescription(Description[ForeignFit]):
    def advice(self) -> Advice:
        return ROBUST_ADVICE

    def families(self) -> list[str]:
        return [self.path.facts.description]

    def columns(self) -> Columns:
        return {"formula": [formula_text(self.path.sample.design.formula)]}

    def fit_columns(self) -> Columns:
        results = self.path.results
        names = list(map(str, results.model.exog_names or ()))
        if names[-1:] == ["alpha"] and self.path.facts.extra_parameters:
            return {"alpha": np.ravel(results.params)[-1:]}
        return {}
