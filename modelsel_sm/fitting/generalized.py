"""Generalised linear models on sets of columns."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family
from modelsel_sm.fitting.chain import Chain, chain_of
from modelsel_sm.fitting.fitter import Diagnosis, Fitter, Totals, Working
from modelsel_sm.fitting.kept import Kept, pack_fits, unpack_fits
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.gram import Gram, plain_whitener
from modelsel_sm.kernels.penalties import with_normal_prior
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.models.generalized import GLM, generalized
from modelsel_sm.models.separation import describe_separation
from modelsel_sm.models.solver import Fit, Solver, Start
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import tracked
from modelsel_sm.support.threads import in_threads, thread_count

_Result = TypeVar("_Result")

_MOST_FIRTH_SAVED = 1000
"""With more candidates, only those Firth fits that were asked for are saved."""
_LEAST_THREADED = 2**19
"""With fewer numbers in the design, threads only wait for each other."""
_FACTORISING = threading.Lock()
"""Keeps one thread from clearing the factorisations that another is reading."""


def _finite(values: FloatArray, infinity: float) -> FloatArray:
    if np.isfinite(values).all():
        return values
    return np.nan_to_num(values, posinf=infinity, neginf=-infinity)


class Generalized(Fitter):
    def __init__(self, sample: Sample, r: FloatArray | None = None) -> None:
        super().__init__(sample, r)
        self.solver = Solver(self.family, sample.response)
        self.matrix = self.design.matrix().T
        self._kept: dict[bytes, Kept] = {}
        self._firth: dict[bytes, FloatArray] = {}
        self._last: tuple[IntArray, Fit] | None = None
        self._last_gram: tuple[IntArray, Gram] | None = None
        self._chain: Chain | None = None

    @property
    def is_native(self) -> bool:
        return self.sample.loss.family == self.family and not self.family.free_shape

    def mean(self, eta: FloatArray) -> FloatArray:
        return self.family.link.mean(eta)

    def columns_of(self, columns: IntArray) -> Columns:
        return self._independent(columns)[1]

    def _independent(self, columns: IntArray) -> tuple[IntArray, Columns]:
        """Return the columns that are not aliased, by number and by value."""
        reduced = self.r.T[columns]
        whitener = plain_whitener(reduced.dot(reduced.T), self.norms[columns])
        if whitener is not None:
            plain = Columns(self._values(columns), whitener, is_plain=True)
            return columns.copy(), plain
        with _FACTORISING:
            fit = self.factorise(columns)
        return fit.columns, Columns(self._values(fit.columns), fit.inverse)

    def _values(self, columns: IntArray) -> FloatArray:
        is_leading = self.everything.tobytes().startswith(columns.tobytes())
        return self.matrix[: len(columns)] if is_leading else self.matrix[columns]

    def solve(self, columns: IntArray, start: Start | None) -> Fit:
        return self._solve(columns, *self._independent(columns), start)

    def _solve(
        self, columns: IntArray, kept: IntArray, span: Columns, start: Start | None
    ) -> Fit:
        shares_gram = span.is_plain and span.gram.is_reused
        if shares_gram and start is not None and self._last_gram is not None:
            earlier, gram = self._last_gram
            places = np.full(len(self.everything), -1)
            places[earlier] = np.arange(len(earlier))
            span.gram.inherit(gram, places[kept])
        fit = self.solver.fit(span, start)
        if shares_gram:
            self._last_gram = kept, span.gram
        self.keep(columns, kept, fit)
        return fit

    def keep(self, columns: IntArray, kept: IntArray, fit: Fit) -> None:
        """Remember a fit, whose coefficients are those of the ``kept`` columns."""
        self._kept[columns.tobytes()] = Kept(kept, fit.without_rows())

    def _remembered(self, columns: IntArray) -> Kept:
        if columns.tobytes() not in self._kept:
            kept, span = self._independent(columns)
            start = self._start_for(kept)
            self._last = columns, self._solve(columns, kept, span, start)
        return self._kept[columns.tobytes()]

    def _fit_all(self, column_sets: Sequence[IntArray]) -> None:
        unfitted = [one for one in column_sets if one.tobytes() not in self._kept]
        if not unfitted:
            return
        chain = chain_of(self.solver, unfitted, self._independent)
        self._chain = chain or self._chain
        for columns in tracked(unfitted, "Fitting", "models", len(unfitted)):
            self._fit_next(columns, chain)
            if chain and columns is unfitted[0]:
                chain.start_at(self._remembered(columns).fit)

    def _fit_next(self, columns: IntArray, chain: Chain | None) -> None:
        if chain and (kept := chain.fit(columns)):
            self._kept[columns.tobytes()] = kept
            self._last = columns, kept.fit
        self._remembered(columns)

    def _each(
        self,
        function: Callable[[IntArray], _Result],
        column_sets: Sequence[IntArray],
        label: str,
    ) -> Iterator[_Result]:
        """Work on models that are fitted already, and so need not wait for others."""
        is_large = self.matrix.size > _LEAST_THREADED
        threads = thread_count(self.sample.n_jobs) if is_large else 1
        results = in_threads(function, column_sets, threads)
        return tracked(results, label, "models", len(column_sets))

    def _start_for(self, kept: IntArray) -> Start | None:
        """Start from the last fit, unless the answer could depend on which that was."""
        if self._last is None or not self._last[1].is_converged:
            return None
        earlier, fit = self._last
        if not self.family.is_convex or not len(fit.eta):
            return self._nested_start(kept, earlier)
        params = self._nested_params(kept, earlier)
        is_exact = params is not None and not fit.is_separated
        return Start(fit.family, fit.eta, fit.moments, params, is_exact)

    def _nested_start(self, kept: IntArray, smaller: IntArray) -> Start | None:
        """Start exactly at a smaller model, from which the deviance can only fall."""
        params = self._nested_params(kept, smaller)
        if params is None:
            return None
        fit = self.scored(smaller)
        return Start(fit.family, fit.eta, params=params)

    def _nested_params(self, kept: IntArray, smaller: IntArray) -> FloatArray | None:
        """Return a fit's coefficients on independent columns, if those can make it."""
        fewer, fit = self._kept[smaller.tobytes()]
        params = np.zeros(len(self.everything))
        params[fewer] = fit.params
        own = params[kept]
        return own if np.count_nonzero(own) == np.count_nonzero(params) else None

    def _mend_rises(self, column_sets: Sequence[IntArray]) -> None:
        """Refit any model stuck at a local minimum above a model that it contains."""
        members = np.zeros((len(column_sets), len(self.everything)), dtype=bool)
        for row, columns in zip(members, column_sets, strict=True):
            row[columns] = True
        misfits = np.array(
            [self._remembered(columns).fit.misfit for columns in column_sets]
        )
        for place in np.argsort(members.sum(axis=1), kind="stable"):
            lower = np.flatnonzero(misfits < misfits[place] * (1 - 1e-9))
            inside = lower[~members[lower][:, ~members[place]].any(axis=1)]
            if len(inside):
                columns = column_sets[place]
                best_inside = inside[misfits[inside].argmin()]
                kept = self._remembered(columns).columns
                start = self._nested_start(kept, column_sets[best_inside])
                misfits[place] = self.solve(columns, start).misfit

    def scored(self, columns: IntArray) -> Fit:
        """Return the fit that scored a set of columns, with its linear predictor."""
        kept, fit = self._remembered(columns)
        eta = fit.params @ self._values(kept) + self.sample.response.offset
        return fit._replace(eta=eta)

    def measure(self, column_sets: Sequence[IntArray]) -> Totals:
        self._fit_all(column_sets)
        if not self.family.is_convex and self.family.minimises_deviance:
            self._mend_rises(column_sets)
        fits = [self._remembered(columns).fit for columns in column_sets]
        return Totals(
            np.array([fit.misfit for fit in fits]),
            np.array([len(fit.params) for fit in fits]),
            np.array([fit.is_converged for fit in fits]),
        )

    def fit_columns(self, column_sets: Sequence[IntArray]) -> dict[str, Any]:
        fits = [self._remembered(columns).fit for columns in column_sets]
        shapes = {
            name: [fit.family.free_shape[name] for fit in fits]
            for name in self.family.free_shape
        }
        columns = {
            "deviance": [fit.deviance for fit in fits],
            **shapes,
            "converged": [fit.is_converged for fit in fits],
            "separated": [fit.is_separated for fit in fits],
        }
        return {name: np.array(values) for name, values in columns.items()}

    def _params(self, column_sets: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
        params = np.zeros((len(self.everything), len(column_sets)))
        ranks = np.empty(len(column_sets), dtype=int)
        separated = list(filter(self.is_separated, column_sets))
        finite = list(self._each(self._finite_params, separated, "Penalising"))
        for place, columns in enumerate(column_sets):
            kept, fit = self._remembered(columns)
            params[kept, place] = finite.pop(0) if fit.is_separated else fit.params
            ranks[place] = len(kept)
        return params, ranks

    def _finite_params(self, columns: IntArray) -> FloatArray:
        key = columns.tobytes()
        if key not in self._firth:
            span = self.columns_of(columns)
            limit = self.scored(columns)
            chain = self._chain
            params = chain.firth_params(columns, span, limit) if chain else None
            if params is None:
                params = self.solver.fit_firth(span, limit).params
            self._firth[key] = params
        return self._firth[key]

    def state(self, column_sets: Callable[[], Sequence[IntArray]]) -> saving.State:
        listed = column_sets()
        if len(listed) <= _MOST_FIRTH_SAVED:
            for columns in filter(self.is_separated, listed):
                self._finite_params(columns)
        kept = {columns.tobytes(): self._remembered(columns) for columns in listed}
        return pack_fits(kept, self._firth)

    def restore(self, state: saving.State | None) -> None:
        if state is not None:
            self._kept, self._firth = unpack_fits(state, self.family)

    def is_separated(self, columns: IntArray) -> bool:
        return self._remembered(columns).fit.is_separated

    def separation(self, columns: IntArray, design: Design) -> str | None:
        fit = self._remembered(columns).fit
        return describe_separation(design, fit.family) if fit.is_separated else None

    def unfitted(
        self,
        design: Design,
        given_as: GivenAs,
        noise: Noise | None,
        sigma: float | None,
    ) -> GLM:
        model = generalized(design, self.family, given_as)
        if self.family.is_quasi and noise is not None:
            model.dispersion = noise.pearson
        return model

    def fitted(self, model: Model, columns: IntArray, **options: Any) -> Model:
        kept, fit = self._remembered(columns)
        in_design_order = fit.params[np.argsort(kept)]
        scored = self.scored(columns)._replace(params=in_design_order)
        return model.fit_as_scored(scored, **options)

    def _dispersion(self, columns: IntArray, totals: Totals) -> tuple[Family, float]:
        fit = self.scored(columns)
        return fit.family, self.solver.pearson_dispersion(fit)

    def _linearised(self, fit: Fit) -> tuple[FloatArray, FloatArray]:
        """Return a fit's Pearson residuals and its working weights."""
        response = self.sample.response
        with np.errstate(all="ignore"):
            weights = response.weights * fit.family.information(fit.eta)
        residuals = fit.family.pearson(response, self.mean(fit.eta))
        # A row at a wall has infinite information, and so a leverage of 1.
        return _finite(residuals, 0.0), _finite(weights, 1e100)

    def working(self, columns: IntArray) -> Working:
        fit = self.scored(columns)
        response = self.sample.response
        family = fit.family
        mean = self.mean(fit.eta)
        with np.errstate(all="ignore"):
            # In an exponential family the fourth cumulant follows from V: V(V·V′)′.
            step = 1e-4 * np.abs(mean)
            below = family.variance(mean - step) ** 2
            at = family.variance(mean) ** 2
            above = family.variance(mean + step) ** 2
            # Over V², that is (V²)″/2V, taken here by a central difference.
            difference = below - 2 * at + above
            kurtosis = difference / (2 * step**2 * np.sqrt(at) * response.weights)
        return Working(*self._linearised(fit), kurtosis)

    def weighted_as(self, columns: IntArray) -> tuple[FloatArray | None, FloatArray]:
        weights = self.working(columns).weights
        weighted = np.vstack([self.matrix, self.design.y]) * np.sqrt(weights)
        return weights, qr.upper(weighted.T)

    def leverage(self, rows: Rows, column_sets: Sequence[IntArray]) -> FloatArray:
        matrix = self.design.matrix(rows)
        leverage = np.empty((len(rows), len(column_sets)))
        for place, columns in enumerate(column_sets):
            weighted = self.columns_of(columns).under(self.working(columns).weights)
            orthonormal = matrix[:, self.factorise(columns).columns] @ weighted.whitener
            leverage[:, place] = np.square(orthonormal).sum(axis=1)
        return leverage

    def _diagnosis(self, columns: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return a fit's squared Pearson residuals, and its leverages."""
        residuals, weights = self._linearised(self.scored(columns))
        return residuals**2, self._leverage_under(columns, weights)

    def _leverage_under(self, columns: IntArray, weights: FloatArray) -> FloatArray:
        lengths = self._chain.row_squares(columns, weights) if self._chain else None
        if lengths is None:
            lengths = self.columns_of(columns).under(weights).row_squares()
        return weights * lengths

    def diagnoses(self, column_sets: Sequence[IntArray]) -> Iterator[Diagnosis]:
        self._fit_all(column_sets)
        squares, leverage = np.empty((2, len(column_sets), self.sample.nobs))
        diagnosed = self._each(self._diagnosis, column_sets, "Diagnosing")
        for place, diagnosis in enumerate(diagnosed):
            squares[place], leverage[place] = diagnosis
        for block in row_blocks(self.sample.nobs, len(column_sets), at_least=1024):
            matrix = self.matrix[:, block]
            yield Diagnosis(block, matrix, squares[:, block], leverage[:, block])

    def log_likelihood(self, totals: Totals) -> FloatArray:
        if self.family.has_scale:
            return self.family.log_likelihood(self.sample.response, totals.deviance)
        return self._saturated - totals.deviance / 2

    @cached_property
    def _saturated(self) -> FloatArray:
        """With no scale, this is the only part of a likelihood that reads the rows."""
        return self.family.log_likelihood(self.sample.response, 0.0)

    def log_evidence(
        self,
        totals: Totals,
        column_sets: Sequence[IntArray] | None,
        quasi_dispersion: float,
    ) -> FloatArray:
        if column_sets is None:
            raise ValueError(
                "A GLM's evidence does not follow from its deviance, so it cannot "
                "guide a search. Use 'bic'."
            )
        with np.errstate(all="ignore"):
            return np.array(
                [self._laplace(columns, quasi_dispersion) for columns in column_sets]
            )

    @cached_property
    def _null(self) -> Fit:
        has_constant = self.design.formula.intercept or self.constant is not None
        ones = np.ones((self.sample.nobs, 1 if has_constant else 0))
        return self.solver.fit(Columns.spanning(ones, self.sample.response.weights))

    def _laplace(self, columns: IntArray, quasi_dispersion: float) -> float:
        """The prior is normal around the null fit, with one row's information."""
        fit = self._remembered(columns).fit
        response = self.sample.response
        null = self._null
        family = fit.family
        span = self.columns_of(columns)
        solver = Solver(family, response)
        precision = response.weights * family.information(null.eta) / len(response)
        posterior = with_normal_prior(solver.objective.likelihood, null.eta, precision)
        mode = solver.minimise(posterior, span)
        if not mode.is_converged:
            return -np.inf

        eta = mode.point.eta
        scale = fit.deviance / len(response) if family.has_scale else 1.0
        prior_misfit = precision @ (eta - null.eta) ** 2
        misfit = family.misfit(response, solver.deviance_at(eta)) + prior_misfit
        peak = family.log_likelihood(response, misfit, scale) / quasi_dispersion
        information = response.weights * family.information(eta) + precision
        # ln evidence ≈ peak + ½ ln(|prior precision| / |posterior precision|).
        _, before = np.linalg.slogdet((span.basis * precision) @ span.basis.T)
        _, after = np.linalg.slogdet((span.basis * information) @ span.basis.T)
        return float(np.nan_to_num(peak + (before - after) / 2, nan=-np.inf))
