"""Least squares on sets of columns, all from the design's one triangle."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.path import Split
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family
from modelsel_sm.fitting.fitter import (
    LEAST_THREADED_WORK,
    Diagnosis,
    Fitter,
    Totals,
    Working,
)
from modelsel_sm.kernels import qr, risk
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.models.linear import least_squares
from modelsel_sm.support.arrays import FloatArray, IntArray, row_blocks
from modelsel_sm.support.progress import tracked
from modelsel_sm.support.threads import in_threads, thread_count

_MOST_FOLD_TRIANGLES = 50
_FEW = 2
_MOST_SMALL = 60


class LeastSquares(Fitter):
    @property
    def is_native(self) -> bool:
        return self.sample.loss.is_squared

    def _runs(
        self, chains: Sequence[qr.Chain]
    ) -> Iterator[tuple[slice, qr.Factorisation, Sequence[int]]]:
        """Yield nested sets' places, their shared factorisation, and their ranks."""
        for chain in chains:
            fit = self.factorise(chain.columns)
            ranks = chain.lengths
            if len(fit.columns) < len(chain.columns):
                ranks = np.concatenate([[0], fit.is_kept.cumsum()])[ranks].tolist()
            yield chain.members, fit, ranks

    def measure(self, column_sets: Sequence[IntArray]) -> Totals:
        rss: list[float] = []
        rank: list[int] = []
        chains = qr.chains(column_sets)
        if len(chains) > _FEW and self._is_small_and_independent:
            rss = [qr.independent_rss(self.r, columns) for columns in column_sets]
            rank = list(map(len, column_sets))
        else:
            for _, fit, ranks in self._runs(chains):
                is_alone = len(ranks) == 1
                rss += [fit.rss] if is_alone else fit.nested_rss()[ranks].tolist()
                rank += ranks
        return Totals(self.sample.floored(np.array(rss)), np.array(rank, dtype=int))

    @property
    def _is_small_and_independent(self) -> bool:
        """Whether all sets of columns pass the rank rule, whose test would dominate."""
        if not len(self.r) == len(self.norms) <= _MOST_SMALL:
            return False
        fit = self.factorise(self.everything)
        amplification = self.norms[fit.columns] @ np.abs(fit.inverse)
        return bool(
            fit.is_kept.all() and amplification.sum() < 1e-3 / qr.RANK_TOLERANCE
        )

    def _params(self, column_sets: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
        params = np.zeros((len(self.everything), len(column_sets)))
        rank = np.empty(len(column_sets), int)
        for places, fit, ranks in self._runs(qr.chains(column_sets)):
            # With X = QR, β = R⁻¹Qᵀy. A nested fit uses only the leading effects.
            is_used = _leading(fit, ranks)
            params[fit.columns, places] = (fit.inverse * fit.effects) @ is_used
            rank[places] = ranks
        return params, rank

    def leverage(self, rows: Rows, column_sets: Sequence[IntArray]) -> FloatArray:
        return _leverage(
            self.design.matrix(rows).T, list(self._runs(qr.chains(column_sets)))
        ).T

    def working(self, columns: IntArray) -> Working:
        response = self.sample.response
        fitted = self.linear_predictor(self.design.rows, self.params([columns]))[:, 0]
        return Working(
            self.family.pearson(response, fitted),
            response.weights,
            np.zeros(len(fitted)),
        )

    def weighted_as(self, columns: IntArray) -> tuple[FloatArray | None, FloatArray]:
        return self.sample.weights, self.r

    def diagnoses(self, column_sets: Sequence[IntArray]) -> Iterator[Diagnosis]:
        design = self.design
        weights = self.sample.weights
        runs = list(self._runs(qr.chains(column_sets)))
        params, _ = self._params(column_sets)

        def diagnose(block: slice) -> Diagnosis:
            rows = design.rows.take(block)
            matrix = design.matrix(rows).T
            offset = design.offset(rows)
            squares = params.T @ matrix
            squares -= design.y[block] if offset is None else design.y[block] - offset
            np.square(squares, out=squares)
            leverage = _leverage(matrix, runs)
            if weights is not None:
                squares *= weights[block]
                leverage *= weights[block]
            return Diagnosis(block, matrix, squares, leverage)

        least = 8 * len(params)
        blocks = list(row_blocks(design.nobs, max(params.shape), at_least=least))
        threads = thread_count(self.sample.n_jobs) if len(blocks) > 8 else 1
        diagnosed = in_threads(diagnose, blocks, threads)
        return tracked(diagnosed, "Diagnosing", "blocks", len(blocks))

    def folds(self, splits: Sequence[Split]) -> Iterator[Self]:
        """Where the folds partition the rows, read each once and merge triangles."""
        nobs = self.sample.nobs
        count = len(splits)
        is_tall = nobs > 4 * count * len(self.r)
        is_worthwhile = 2 < count <= _MOST_FOLD_TRIANGLES and is_tall
        if not (
            is_worthwhile and self.design.has_fixed_span and _is_partition(splits, nobs)
        ):
            yield from super().folds(splits)
            return
        is_large = nobs * len(self.r) ** 2 > LEAST_THREADED_WORK
        threads = thread_count(self.sample.n_jobs) if is_large else 1
        parts = list(in_threads(self._triangle, [test for _, test in splits], threads))
        others = qr.merged_without_each(parts)
        for (train, _), part, triangle in zip(splits, parts, others, strict=True):
            fold = self.on(self.sample.take(train), triangle)
            fold.held_out = part
            yield fold

    @cached_property
    def _log_weights(self) -> float:
        weights = self.sample.weights
        return 0.0 if weights is None else float(np.log(weights).sum())

    def log_likelihood(self, totals: Totals) -> FloatArray:
        return risk.gaussian_log_likelihood(
            totals.deviance, self.sample.nobs, self._log_weights
        )

    def log_evidence(
        self,
        totals: Totals,
        column_sets: Sequence[IntArray] | None,
        quasi_dispersion: float,
    ) -> FloatArray:
        # The constant has a flat prior only if it is in every candidate.
        width = len(self.everything)
        is_single = column_sets is not None and len(column_sets[0]) == width
        constant = self.constant if self.design.formula.intercept or is_single else None
        if constant is None:
            null = self.r[:, -1]
            log_weight = None
            slopes = totals.rank
        else:
            null = constant.r[1:, -1]
            log_weight = 2 * math.log(constant.norms[0])
            slopes = totals.rank - 1
        null_rss = float(self.sample.floored(null @ null))
        evidence = risk.g_prior_log_evidence(
            totals.deviance, null_rss, slopes, self.sample.nobs, log_weight
        )
        return evidence + self._log_weights / 2

    def _dispersion(self, columns: IntArray, totals: Totals) -> tuple[Family, float]:
        df = self.sample.nobs - totals.rank[0]
        return self.family, float(totals.deviance[0] / df)

    def unfitted(
        self,
        design: Design,
        given_as: GivenAs,
        noise: Noise | None,
        sigma: float | None,
    ) -> Model:
        return least_squares(design, sigma, given_as)

    def fitted(self, model: Model, columns: IntArray, **options: Any) -> Model:
        return model.fit(**options)


def _leverage(
    matrix: FloatArray, runs: Sequence[tuple[slice, qr.Factorisation, Sequence[int]]]
) -> FloatArray:
    """Return x(XᵀWX)⁻¹xᵀ: a row for each fit, a column for each of ``matrix``'s."""
    parts = []
    for _, fit, ranks in runs:
        orthonormal = matrix[fit.columns]
        if orthonormal.size:  # the inverse is a triangle, which halves the work
            orthonormal = blas.dtrmm(
                1.0, fit.inverse, orthonormal.T, side=1, overwrite_b=True
            ).T
        parts.append(_leading(fit, ranks).T @ np.square(orthonormal, out=orthonormal))
    return parts[0] if len(parts) == 1 else np.vstack(parts)


def _leading(fit: qr.Factorisation, ranks: Sequence[int]) -> FloatArray:
    """Mark, for each rank, the columns that it uses."""
    return (np.arange(len(fit.columns))[:, None] < ranks).astype(float)


def _is_partition(splits: Sequence[Split], nobs: int) -> bool:
    """Whether each row is held out once, and each fold trains on all the others."""
    fold_of = np.full(nobs, -1, dtype=np.int8)
    for fold, (_, test) in enumerate(splits):
        fold_of[test] = fold
    return (
        sum(len(test) for _, test in splits) == nobs
        and fold_of.min() >= 0
        and all(
            len(train) + len(test) == nobs
            and (train[1:] > train[:-1]).all()
            and (fold_of[train] != fold).all()
            for fold, (train, test) in enumerate(splits)
        )
    )
