"""An additive model at several multiples of REML's penalties."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.abilities import MarginalLikelihood
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import Advice, Columns
from modelsel_sm.core.path import Path, predict_in_blocks
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.additive import OVERDISPERSED, AdditiveFits, fit_additive
from modelsel_sm.fitting.additive_plan import Choice, make_plan
from modelsel_sm.fitting.ridge import typical_information
from modelsel_sm.kernels.additive.reml import cautious_ridge, penalised_root, whitener
from modelsel_sm.kernels.gram import Root
from modelsel_sm.kernels.risk import g_prior_log_evidence
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.models.spline import Estimates, SplineModel
from modelsel_sm.paths.penalised import PenalisedDescription, PenalisedPath, spelled
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.progress import tracked

_LEAST_THREADED = 2**19


class SplinePath(PenalisedPath, MarginalLikelihood):
    name = "Spline"

    def __init__(
        self,
        sample: Sample,
        choice: Choice,
        multiples: Sequence[float],
        fits: AdditiveFits,
    ) -> None:
        super().__init__(sample, multiples)
        self.fits = fits
        self._choice = choice
        self._multiples = multiples
        self._reml_place = multiples.index(1)
        self._params = fits.coding.transform @ fits.params

    def on(self, sample: Sample) -> Path:
        plan = make_plan(sample.design, self._choice)
        fits = fit_additive(sample, plan, self._multiples)
        return SplinePath(sample, self._choice, self._multiples, fits)

    def state(self) -> saving.State:
        return {"smoothing": list(self._multiples), "fits": self.fits.state()}

    @property
    def is_worth_threads(self) -> bool:
        return self.nobs * self.fits.basis.width > _LEAST_THREADED

    @cached_property
    def labels(self) -> list[str]:
        return spelled("smoothing", self._multiples)

    def linear_predictor(self, rows: Rows) -> FloatArray:
        eta = self.fits.basis.predict(rows, self._params)
        offset = self.sample.design.offset(rows)
        return eta if offset is None else eta + offset[:, None]

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.fits.outcomes or self._least_squares_outcomes

    @cached_property
    def _least_squares_outcomes(self) -> list[Outcome]:
        response = self.sample.response
        rss = np.zeros(len(self))
        for rows, fitted in predict_in_blocks(self, self.sample.design.rows):
            rss += response.weights[rows] @ np.square(response.y[rows, None] - fitted)
        return [Outcome(self.sample.fitted_family, own) for own in rss.tolist()]

    def _ridge(self, place: int) -> FloatArray:
        penalties = self._multiples[place] * self.fits.penalties
        return self.fits.coding.groups.spread(penalties)

    @cached_property
    def _reml_information(self) -> FloatArray:
        return self.fits.information(self.sample, self._reml_place)

    @cached_property
    def _roots(self) -> list[Root]:
        """Each candidate's, of ZᵀWZ + Λ, with the working weights of REML's fit."""
        if self.fits.roots:
            return self.fits.roots
        ridges = map(self._ridge, range(len(self)))
        return [penalised_root(self._reml_information, ridge) for ridge in ridges]

    def _information(self, place: int) -> FloatArray:
        if self.sample.is_least_squares or place == self._reml_place:
            return self._reml_information
        return self.fits.information(self.sample, place)

    def _root(self, place: int, information: FloatArray) -> Root:
        if information is self._reml_information:
            return self._roots[place]
        return penalised_root(information, self._ridge(place))

    def _edf(self, place: int, root: Root) -> FloatArray:
        """Return the degrees of freedom of each column."""
        variances = np.square(whitener(root)).sum(axis=1)
        return np.maximum(1 - self._ridge(place) * variances, 0)

    @cached_property
    def complexity(self) -> FloatArray:
        complexity = np.empty(len(self))
        for place in tracked(range(len(self)), "Measuring", "penalties"):
            root = self._root(place, self._information(place))
            complexity[place] = self._edf(place, root).sum()
        return complexity

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity > self.nobs - 0.5

    @cached_property
    def noise(self) -> Noise | None:
        return self.noise_at(self._reml_place)

    @property
    def has_flat_prior(self) -> bool:
        return self.sample.is_least_squares and self.sample.design.formula.intercept

    @cached_property
    def log_evidence(self) -> FloatArray:
        """The restricted likelihood, for a GLM by Laplace's method.

        All candidates take the working weights of REML's fit. Their own would vanish
        near separation, and so favour the loosest.
        """
        sample = self.sample
        squares = np.square(self.fits.params.T)
        penalties = [own @ self._ridge(place) for place, own in enumerate(squares)]
        misfits = penalties + np.array(
            [
                outcome.family.misfit(sample.response, deviance)
                for outcome, deviance in zip(self.outcomes, self.deviances, strict=True)
            ]
        )
        misfits += self.fits.rounding
        evidence = self._log_peak(misfits) - self._log_narrowing()
        if self.has_scale:
            # The unpenalised columns' prior must not change with the candidate's scale.
            free = self.fits.coding.groups.free - self.has_flat_prior
            evidence += free / 2 * np.log(misfits / misfits[self._reml_place])
        return evidence

    def _log_narrowing(self) -> FloatArray:
        """Return the logarithm of the prior's volume over the posterior's."""
        # An unpenalised column's prior is worth one row.
        one_row = float(self.sample.response.weights.mean())
        if not self.sample.is_least_squares:
            one_row *= typical_information(self.sample)
        logs = []
        for place, root in enumerate(self._roots):
            ridge = self._ridge(place)
            precisions = np.where(ridge > 0, ridge, one_row)
            logs.append(np.log(root.triangle.diagonal() / np.sqrt(precisions)).sum())
        return np.array(logs)

    def _log_peak(self, misfits: FloatArray) -> FloatArray:
        """Return the height of likelihood times prior, as other structures scale it."""
        sample = self.sample
        if not sample.is_least_squares:
            own = sample.fitted_family.log_likelihood(sample.response, misfits)
            return own / self.quasi_dispersion
        weights = sample.response.weights
        log_weight = np.log(weights.mean()) if self.has_flat_prior else None
        peaks = [
            g_prior_log_evidence(misfit, misfit, 0, self.nobs, log_weight)
            for misfit in misfits
        ]
        return np.array(peaks) + np.log(weights).sum() / 2

    def model(self, key: Hashable) -> SplineModel:
        place = self.keys.index(key)
        design = self.sample.design
        coding = self.fits.coding
        information = self._information(place)
        root = self._root(place, information)
        cautious = cautious_ridge(coding.groups, self._ridge(place), root)
        edf = np.zeros(len(design.formula.terms) + 1)
        np.add.at(edf, coding.owners, self._edf(place, root))
        estimates = Estimates(
            smoothing=self._multiples[place],
            params=self._params[:, place].copy(),
            root=coding.transform @ whitener(penalised_root(information, cautious)),
            reference=coding.reference,
            edf=edf[:-1],
            included=sorted(self._choice.included),
        )
        basis = self.fits.basis.state()
        return SplineModel(design, self.facts(place), basis, estimates)

    def describe(self) -> "_SplineDescription":
        return _SplineDescription(self)


class _SplineDescription(PenalisedDescription[SplinePath]):
    def advice(self) -> Advice:
        path = self.path
        if not path.sample.fitted_family.has_likelihood(path.sample.response):
            return Advice("cv", "this family has no likelihood")
        if self._overdispersion():
            return Advice("cv", "it does not rely on the family's variance")
        return Advice("neg_log_evidence", "it is the REML score, which seldom overfits")

    def columns(self) -> Columns:
        return {"smoothing": np.array(self.path.keys), **super().columns()}

    def notes(self) -> list[str]:
        notes = []
        if not self.path.fits.basis.knots:
            notes.append("No term is smoothed, so every candidate is a linear model.")
        if ratio := self._overdispersion():
            notes.append(
                f"The response varies {ratio:.1f} times as much as its family allows, "
                "so the bands are too narrow. Use a quasi family, or "
                "'negative_binomial' for counts."
            )
        return notes

    def _overdispersion(self) -> float | None:
        """Return the Pearson dispersion, if it is well above a fixed scale."""
        if not self.path.sample.may_be_overdispersed:
            return None
        ratio = self.path.noise.pearson if self.path.noise else None
        return ratio if ratio and ratio > OVERDISPERSED else None
