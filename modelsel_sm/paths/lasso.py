"""The lasso's candidates as a path. A fold fits the same penalties from scratch."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import Coefficients, Formulas, TermSets
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.description import Advice, Columns
from modelsel_sm.core.path import Path, Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.choice import make_fitter
from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.lasso import Net, Options, is_improving
from modelsel_sm.fitting.lasso_basis import Outline, deviations
from modelsel_sm.fitting.lasso_candidates import Blends, SavedBlends, state_of
from modelsel_sm.fitting.ridge import typical_information
from modelsel_sm.formulas.formula import term_code
from modelsel_sm.models.lasso import Estimates, LassoModel, Penalty
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.paths.formula import FormulaPath
from modelsel_sm.paths.penalised import PenalisedDescription, PenalisedPath, spelled
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import listing

_LEAST_THREADED = 2**17
_LEAST_NOISE_DF = 10


class LassoPath(PenalisedPath, TermSets, Coefficients, Formulas):
    """A key is a penalty, or with ``relax`` a penalty and a relaxation."""

    name = "Lasso"

    def __init__(
        self,
        outline: Outline,
        fitter: Fitter,
        options: Options,
        blends: Blends | SavedBlends,
    ) -> None:
        keys = blends.alphas.tolist()
        if options.relax:
            keys = list(zip(keys, blends.relaxations.tolist(), strict=True))
        super().__init__(fitter.sample, keys)
        self.outline = outline
        self.options = options
        self.blends = blends
        self._fitter = fitter

    @classmethod
    def fitted_by(
        cls,
        outline: Outline,
        fitter: Fitter,
        options: Options,
        alphas: FloatArray | None = None,
    ) -> "LassoPath":
        net = Net(outline, fitter, options)
        return cls(net.outline, fitter, options, Blends(net, alphas))

    def _on_fitter(self, fitter: Fitter) -> "LassoPath":
        alphas = np.unique(self.blends.alphas)[::-1]
        return self.fitted_by(self.outline, fitter, self.options, alphas)

    def on(self, sample: Sample) -> Path:
        return self._on_fitter(self._fitter.on(sample))

    @property
    def is_worth_threads(self) -> bool:
        return self.nobs * len(self._fitter.everything) > _LEAST_THREADED

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        if self.sample.is_least_squares and len(self._fitter.r) < self.nobs:
            return map(self._on_fitter, self._fitter.folds(splits))
        return super().refits(splits)

    def condensed_errors(self) -> FloatArray | None:
        if (r := self._fitter.held_out) is None:
            return None
        return r[:, self.blends.columns] @ self.blends.params - r[:, -1:]

    def state(self) -> saving.State:
        return state_of(self.blends)

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.blends.outcomes

    @cached_property
    def complexity(self) -> FloatArray:
        return self.blends.complexity

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self._fitter.saturation

    def linear_predictor(self, rows: Rows) -> FloatArray:
        design = self.sample.design
        params = self.blends.params
        matrix = design.matrix(rows).T
        if len(params) < len(matrix):
            matrix = matrix[self.blends.columns]
        if rows.is_new and (is_missing := np.isnan(matrix)).any():
            # A missing value spoils only the candidates that use it.
            eta = params.T @ np.where(is_missing, 0, matrix)
            eta[(params.T != 0) @ is_missing] = np.nan
        else:
            eta = params.T @ matrix
        offset = design.offset(rows)
        return (eta if offset is None else eta + offset).T

    @cached_property
    def noise(self) -> Noise | None:
        """From the unpenalised fit, or with too few rows for that, a plain lasso."""
        fitter = self._fitter
        if fitter.has_full_model:
            noise = fitter.noise(fitter.everything, "the full unpenalised model")
            if noise and noise.df >= min(_LEAST_NOISE_DF, self.nobs / 2):
                return noise
        plain = self
        if self.options != Options() or not self.blends.is_default:
            plain = self.fitted_by(self.outline, fitter, Options())
        return plain.noise_at(plain._place_of_noise())

    def _place_of_noise(self) -> int:
        """Find the first penalty that is within reach of its own residuals' noise.

        At weight W and noise σ, a useless column has a gradient of about σ/√W.
        """
        sample = self.sample
        df = self.nobs - self.complexity
        variance = self.deviances / np.maximum(df, 1) * typical_information(sample)
        total = sample.response.weights.sum()
        reach = math.sqrt(math.log(len(self._fitter.everything) + 1) / total)
        is_low = self.blends.alphas <= reach * np.sqrt(variance)
        is_low[:-1] |= 2 * df[1:] < self.nobs
        is_low[-1] = True
        return int(is_low.argmax())

    @cached_property
    def term_numbers(self) -> list[list[int]]:
        """Each candidate's terms, by their places in the formula."""
        columns = self.blends.columns
        is_used = self.blends.params.T != 0
        return [self.outline.terms_with(columns[own]) for own in is_used]

    def term_names(self) -> list[tuple[str, ...]]:
        labels = self.all_terms()
        return [tuple(map(labels.__getitem__, own)) for own in self.term_numbers]

    def all_terms(self) -> list[str]:
        return self.outline.terms.labels

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        labels = self.sample.design.layout.labels
        values = np.zeros(len(labels))
        values[self.blends.columns] = self.blends.params[:, place]
        return labels, values

    @cached_property
    def labels(self) -> list[str]:
        distinct, places = np.unique(self.blends.alphas, return_inverse=True)
        names = spelled("alpha", distinct.tolist())
        pairs = zip(places.tolist(), self.blends.relaxations.tolist(), strict=True)
        return [
            f"{names[place]}, relaxation={share:g}" if share else names[place]
            for place, share in pairs
        ]

    def model(self, key: Hashable) -> LassoModel:
        place = self.keys.index(key)
        numbers = self.term_numbers[place]
        whole = self.sample.design
        terms = tuple(self.outline.terms.all[number] for number in numbers)
        design = replace(whole, formula=replace(whole.formula, terms=terms))
        own = [whole.layout.columns[term] for term in design.layout.columns]
        places = np.concatenate([np.arange(0), *own])
        labels, values = self.params(place)
        estimates = Estimates(
            tuple(self.all_terms()[number] for number in numbers),
            values[places],
            deviations(self._fitter, places),
            places,
            list(labels),
        )
        penalty = Penalty(
            float(self.blends.alphas[place]),
            self.options.l1_ratio,
            self.options.adaptive,
            float(self.blends.relaxations[place]),
        )
        return LassoModel(design, self.facts(place), penalty, estimates)

    def plain_fit(self, place: int) -> Model:
        design = self.outline.terms.design_with(self.term_numbers[place], self._fitter)
        return FormulaPath(make_fitter(self.sample, design), self.name).plain_fit(0)

    @property
    def overdispersion(self) -> float:
        return self.outline.terms.diagnosis(self._fitter).dispersion.inflation

    def describe(self) -> "_LassoDescription":
        return _LassoDescription(self)


class _LassoDescription(PenalisedDescription[LassoPath]):
    def advice(self) -> Advice:
        path = self.path
        is_wide = path.outline.terms.is_wide
        is_plain = not (path.options.adaptive or path.options.relax)
        if path.sample.is_regression and is_plain and not is_wide:
            return Advice(
                "aicc", "it predicts as well as cv here, with no random folds"
            )
        return Advice("cv", "it repeats the choice of terms in every fold", is_wide)

    def columns(self) -> Columns:
        path = self.path
        terms = path.outline.terms
        formula = terms.design.formula
        listed = set().union(*path.term_numbers)
        codes = {number: term_code(terms.all[number]) for number in listed}
        columns: Columns = {"alpha": path.blends.alphas}
        if path.options.relax:
            columns["relaxation"] = path.blends.relaxations
        return columns | {
            "terms": path.term_names(),
            "n_terms": np.array(list(map(len, path.term_numbers))),
            "formula": [
                formula.text([codes[i] for i in own]) for own in path.term_numbers
            ],
        }

    def edges(self) -> dict[int, str]:
        path = self.path
        alphas = path.blends.alphas
        (shrunken,) = (path.blends.relaxations == 0).nonzero()
        if len(shrunken) == 1:
            return {}
        is_edge = np.zeros(len(path), dtype=bool)
        if len(path.term_numbers[0]) > len(path.outline.terms.included):
            is_edge |= alphas == alphas[0]
        if alphas[-1] > 0 and is_improving([path.outcomes[i] for i in shrunken]):
            is_edge |= alphas == alphas[-1]
        return dict.fromkeys(np.flatnonzero(is_edge).tolist(), "widen alpha")

    def notes(self) -> list[str]:
        terms = self.path.outline.terms
        if not terms.included:
            return []
        included = listing((terms.labels[number] for number in terms.included), 10)
        return [f"Every candidate includes {included}, with no penalty."]
