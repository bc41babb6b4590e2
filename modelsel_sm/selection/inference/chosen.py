"""A winner, and the tests of its coefficients given that it won.

The estimates b have covariance V. Moving one of them by a standard error, and the
others as they covary with it, leaves alone all that is independent of it. That is a
line through the data, along which ``region`` finds where the same model wins.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from modelsel_sm.core.candidates import Candidates, Model
from modelsel_sm.core.criterion import Scores
from modelsel_sm.design.design import Design
from modelsel_sm.families import LEAST_SQUARES
from modelsel_sm.fitting.terms import find_terms
from modelsel_sm.formulas.formula import Term, term_label
from modelsel_sm.models import compat
from modelsel_sm.models.choice import CALL, Choice, Tests
from modelsel_sm.models.lasso import LassoModel
from modelsel_sm.models.results import ExtendedResults
from modelsel_sm.models.truncation import Truncated
from modelsel_sm.paths.lasso import LassoPath
from modelsel_sm.paths.parts import part_with
from modelsel_sm.selection.inference import cost
from modelsel_sm.selection.inference.noise import (
    InvalidInferenceError,
    covariance_of,
    plain_fit,
)
from modelsel_sm.selection.inference.region import USUAL_ALPHAS, Verdict, find_region
from modelsel_sm.selection.inference.trials import Procedure
from modelsel_sm.selection.scoring import choose
from modelsel_sm.support.arrays import FloatArray, IntArray
from modelsel_sm.support.progress import tracked


def attach(model: Model, choice: Choice) -> None:
    """Tell a model how it was chosen, if its summary has any use for that."""
    if isinstance(model, LassoModel):
        model.choice = choice
    elif isinstance(compat.unwrapped(model), ExtendedResults):
        model.model.choice = choice


class Chosen:
    def __init__(self, procedure: Procedure, path: Candidates, scores: Scores) -> None:
        self.procedure = procedure
        self.path = path
        self.scores = scores
        self.place = choose(path, procedure.criterion, scores, procedure.rule)

    @property
    def has_picked_terms(self) -> bool:
        """Whether the data decided the terms, even of a lone candidate."""
        part, _ = part_with(self.path, self.place)
        return part.is_searched or isinstance(part, LassoPath)

    def quick_tests(self, fit: Model | None) -> Tests | str:
        """Return the tests for a summary, or else what it should say of them."""
        try:
            with self.path.sample.computing():
                fit = plain_fit(self.path, self.place) if fit is None else fit
                if cost.is_quick(self.path, self.procedure.criterion, len(fit.params)):
                    places = np.arange(len(fit.params))
                    return _Lines(self, fit, USUAL_ALPHAS).each_of(places)
        except InvalidInferenceError as error:
            return str(error)
        except ValueError as error:
            # A user's own criterion, say, must not keep a model from being saved.
            return f"Repeating the selection failed: {error}"
        return CALL

    def table(
        self, fit: Model, alpha: float, names: Sequence[str] | None
    ) -> pd.DataFrame:
        """Test the named terms of a fit, or all of them."""
        design = fit.model.design
        wanted = design.layout.columns
        if names is not None:
            wanted = {term: wanted[term] for term in _terms_named(names, design)}
        alphas = USUAL_ALPHAS if alpha >= min(USUAL_ALPHAS) else (*USUAL_ALPHAS, alpha)
        lines = _Lines(self, fit, alphas)
        places = np.sort(np.concatenate([np.arange(0), *wanted.values()]))
        table = lines.each_of(places).table(alpha).reset_index(names="term")
        table["naive_p_value"] = np.asarray(fit.pvalues)[places]
        table.index = places.astype(float)
        for term, columns in wanted.items():
            if len(columns) > 1:
                # This sorts just before the term's own coefficients.
                row = {"term": term_label(term), **lines.all_of(columns)}
                table.loc[columns[0] - 0.5] = pd.Series(row)
        return table.sort_index(ignore_index=True).infer_objects()


def _terms_named(names: Sequence[str], design: Design) -> list[Term]:
    others = [name for name in names if name != "Intercept"]
    try:
        terms = find_terms(others, design, "terms")
    except ValueError as error:
        raise ValueError(str(error).replace("the formula", "the winner")) from None
    return [(), *terms] if design.formula.intercept and others != list(names) else terms


class _Lines:
    """The lines through one fit's estimates."""

    def __init__(self, chosen: Chosen, fit: Model, alphas: Sequence[float]) -> None:
        self._fit = fit = compat.unwrapped(fit)
        chosen.procedure.check_repeatable()
        self._alphas = alphas
        self._covariance, self._df = covariance_of(chosen.path, chosen.place, fit)
        self._observed = chosen.procedure.verdict(chosen.path, chosen.scores)
        self._procedure = chosen.procedure.hastened(self._observed)
        self._family = fit.model.distribution or LEAST_SQUARES
        self._is_estimated = fit.bse > 0

    def each_of(self, places: IntArray) -> Tests:
        """Test some coefficients, one at a time."""
        errors = np.sqrt(self._covariance.diagonal())
        statistics = [
            self._of_one(place, errors[place]) if self._is_estimated[place] else None
            for place in tracked(places, "Inference", "coefficients", len(places))
        ]
        labels = self._fit.model.design.layout.labels
        own = [labels[place] for place in places]
        return Tests(own, self._fit.params[places], errors[places], statistics)

    def _of_one(self, place: int, error: float) -> Truncated:
        anywhere = np.array([[-math.inf, math.inf]])
        statistic = Truncated(self._fit.params[place] / error, anywhere, self._df)
        return self._along(self._covariance[place] / error, statistic)

    def all_of(self, columns: IntArray) -> dict[str, float]:
        """Test several coefficients together, by moving them all in proportion."""
        fit = self._fit
        columns = columns[self._is_estimated[columns]]
        scaled = _solved(self._covariance, columns, fit.params)
        if scaled is None:
            return {}
        size = math.sqrt(scaled @ fit.params[columns])
        statistic = Truncated(size, np.array([[0, math.inf]]), self._df, len(columns))
        found = self._along(scaled @ self._covariance[columns] / size, statistic)
        naive = fit.wald_test(np.eye(len(fit.params))[columns], scalar=True)
        return {"p_value": found.p_value(), "naive_p_value": float(naive.pvalue)}

    def _along(self, step: FloatArray, statistic: Truncated) -> Truncated:
        """``step`` is the change in the estimates that adds 1 to the statistic."""
        direction = self._fit.model.exog @ step
        means = np.asarray(self._fit.fittedvalues)

        def trial(value: float) -> Verdict:
            change = (value - statistic.observed) * direction
            return self._procedure.trial(change, self._family, means)

        is_ragged = self._procedure.criterion.is_resampling
        return find_region(statistic, self._observed, trial, self._alphas, is_ragged)


def _solved(
    covariance: FloatArray, columns: IntArray, params: FloatArray
) -> FloatArray | None:
    """Return V⁻¹b for some coefficients, unless V is singular, as with few clusters."""
    block = covariance[np.ix_(columns, columns)]
    errors = np.sqrt(block.diagonal())
    correlations = block / np.outer(errors, errors)
    if not len(columns) or np.linalg.eigvalsh(correlations)[0] < 1e-10:
        return None
    return np.linalg.solve(correlations, params[columns] / errors) / errors
