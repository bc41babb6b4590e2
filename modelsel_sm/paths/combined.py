"""Several paths as one, for a list of structures or of models to compare.

The whole can do what every part can. Polynomials have a likelihood and k-NN has not, so
together they are a path with no likelihood. ``combine`` makes that true of the class
itself, by mixing in one ``_Joined...`` class for each ability that all the parts have.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from modelsel_sm.core import abilities
from modelsel_sm.core.candidates import Candidates, Model, Noise
from modelsel_sm.core.description import Description
from modelsel_sm.core.path import HeldOut, Path, Split
from modelsel_sm.core.sample import DataLike, Sample
from modelsel_sm.data.columns import Kind
from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.foreign import given_labels, with_no_given_offset
from modelsel_sm.paths import spellings
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

T = TypeVar("T")

POSITION = "(position)"
"""Fits from different frames share no columns, so their common rows hold only this."""


class _Arrangement(NamedTuple):
    """What a refit keeps from the first fit."""

    order: IntArray
    """For each place in the table, its place among the parts' candidates end to end."""
    rows: Sequence[Rows]
    """Each part's own training rows, which ``POSITION`` points into."""


def combine(
    sample: Sample, parts: Sequence[Candidates], like: _Arrangement | None = None
) -> "Combined":
    """Return some parts as one, with every ability that they all have."""
    shared = [
        joined
        for ability, joined in _JOINED
        if all(isinstance(p, ability) for p in parts)
    ]
    return _class_with(*shared)(sample, parts, like)


@cache
def _class_with(*joined: type["Combined"]) -> type["Combined"]:
    return type("Combined", (*joined, Combined), {})


class Combined(Candidates):
    """Its keys are pairs of a part's number and that part's key."""

    keys: Sequence[tuple[int, Hashable]]
    parts: Sequence[Any]
    """Each has the ability of whichever class below is asking."""

    def __init__(
        self, sample: Sample, parts: Sequence[Candidates], like: _Arrangement | None
    ) -> None:
        self.parts = parts
        if like is None:
            complexity = np.concatenate([part.complexity for part in parts])
            order = np.argsort(complexity.round(9), kind="stable")
            like = _Arrangement(order, [part.sample.design.rows for part in parts])
        self._arrangement = like
        keys = [
            [(number, key) for key in part.keys] for number, part in enumerate(parts)
        ]
        super().__init__(sample, self.listed(keys))
        self.name = " and ".join(dict.fromkeys(part.name for part in parts))
        self.is_searched = any(part.is_searched for part in parts)

    def listed(self, by_part: Sequence[Sequence[T]]) -> list[T]:
        """Put a list from each part into the table's order."""
        end_to_end = [value for values in by_part for value in values]
        return [end_to_end[place] for place in self._arrangement.order.tolist()]

    def joined(self, by_part: Sequence[ArrayLike]) -> NDArray[Any]:
        """The same for arrays. A part may give one value for all its candidates."""
        pairs = zip(by_part, self.parts, strict=True)
        arrays = [np.broadcast_to(values, len(part)) for values, part in pairs]
        return np.concatenate(arrays)[self._arrangement.order]

    @cached_property
    def places(self) -> list[IntArray]:
        """For each part, the places of its candidates in the table."""
        ends = np.cumsum([len(part) for part in self.parts])
        return np.split(np.argsort(self._arrangement.order), ends[:-1])

    def located(self, place: int) -> tuple[int, int]:
        """Return the number of a candidate's part, and its place there."""
        number, key = self.keys[place]
        return number, self.parts[number].keys.index(key)

    @cached_property
    def complexity(self) -> FloatArray:
        return self.joined([part.complexity for part in self.parts])

    @cached_property
    def vc_dim(self) -> FloatArray:
        return self.joined([part.vc_dim for part in self.parts])

    @cached_property
    def empirical_risk(self) -> FloatArray:
        return self.joined([part.empirical_risk for part in self.parts])

    @property
    def interpolates(self) -> BoolArray:
        return self.joined([part.interpolates for part in self.parts])

    @property
    def is_sound(self) -> BoolArray:
        return self.joined([part.is_sound for part in self.parts])

    @cached_property
    def noise(self) -> Noise | None:
        """Take the most complex least-squares estimate, and failing that any."""

        def merit(noise: Noise) -> tuple[bool, float, float]:
            return noise.is_least_squares, noise.complexity, -noise.scale

        return max(filter(None, (p.noise for p in self.parts)), key=merit, default=None)

    @cached_property
    def _sharing_parts(self) -> Sequence[Any]:
        """The parts, once each has the one dispersion that a quasi family needs."""
        if self.sample.fitted_family.is_quasi:
            noise = self.noise
            for part in self.parts:
                part.noise = noise
                vars(part).pop("quasi_dispersion", None)
        return self.parts

    def model(self, key: Any) -> Model | None:
        number, own_key = key
        part = self._sharing_parts[number]
        part.sigma = self.sigma
        return part.model(own_key)

    @cached_property
    def part_names(self) -> list[str]:
        """The parts' names, numbered where several structures are alike."""
        names = [part.name for part in self.parts]
        if self.sample.design.rows.columns.keys() & {POSITION}:
            return names
        return numbered(names, "{} {}")

    @cached_property
    def labels(self) -> list[str]:
        by_part = [part.labels for part in self.parts]
        labels = self.listed(by_part)
        # A lasso's alpha=1 and a ridge's alpha=2 differ, but do not say which is which.
        with_alpha = {p.name for p in self.parts if p.labels[0].startswith("alpha=")}
        if len(set(labels)) == len(labels) and len(with_alpha) < 2:
            return labels
        pairs = zip(self.part_names, by_part, strict=True)
        return self.listed(
            [[f"{name}: {label}" for label in own] for name, own in pairs]
        )

    def describe(self) -> Description[Candidates]:
        from modelsel_sm.paths.combined_description import CombinedDescription

        return CombinedDescription(self)


def numbered(names: Sequence[str], template: str) -> list[str]:
    """Number the names that repeat.

    >>> numbered(["a", "b", "a"], "{} ({})")
    ['a (1)', 'b', 'a (2)']
    """
    return [
        template.format(name, names[: place + 1].count(name))
        if names.count(name) > 1
        else name
        for place, name in enumerate(names)
    ]


class _JoinedPredictions(Combined, abilities.Predictions):
    def _rows_by_part(self, rows: Rows) -> list[Rows]:
        positions = rows.columns.get(POSITION)
        if positions is None:
            return [rows] * len(self.parts)
        return [own.take(positions) for own in self._arrangement.rows]

    def _across(
        self, rows: Rows, compute: Callable[[Any, Rows], FloatArray]
    ) -> FloatArray:
        columns = list(map(compute, self.parts, self._rows_by_part(rows)))
        return np.concatenate(columns, axis=1)[:, self._arrangement.order]

    def predict(self, rows: Rows) -> FloatArray:
        return self._across(rows, lambda part, own: part.predict(own))

    def read(self, data: DataLike, argument: str = "new_data") -> Rows:
        designs = [part.sample.design for part in self.parts]
        # Without it a fit predicts a rate, which must not stand beside another's count.
        is_mixed = len({bool(given_labels([design])) for design in designs}) > 1
        if given_labels(designs) and (is_mixed or argument != "new_data"):
            raise ValueError(
                f"{argument} lacks the offset or exposure that a fit was given as an "
                "array. Write it in a formula instead, as offset(log(exposure))."
            )
        kinds: dict[str, Kind] = {}
        for design in designs:
            for reader in design.used_readers:
                kinds |= reader.kinds
        return read_rows(with_no_given_offset(data, designs), kinds, argument)


class _JoinedPath(_JoinedPredictions, Path):
    @property
    def is_resamplable(self) -> bool:  # type: ignore[override]
        return all(part.is_resamplable for part in self.parts)

    def predict_means(self, rows: Rows) -> FloatArray:
        return self._across(rows, lambda part, own: part.predict_means(own))

    def _with(self, sample: Sample, parts: Sequence[Path]) -> Any:
        refitted = combine(sample, parts, self._arrangement)
        refitted.name = self.name
        return refitted

    def on(self, sample: Sample) -> Path:
        given = sample.design
        parts = []
        for part, rows in zip(self.parts, self._rows_by_part(given.rows), strict=True):
            # Each part keeps its own columns, and takes the rest from the sample.
            design = replace(
                part.sample.design,
                rows=rows,
                y=given.y,
                weights=given.weights,
                trials=given.trials,
            )
            whole = part.sample.whole or part.sample.design if sample.is_fold else None
            own = replace(part.sample, whole=whole, sources=sample.sources)
            parts.append(part.on(own.with_design(design.relearned())))
        return self._with(sample, parts)

    def refit(self, rows: IntArray | None, y: FloatArray | None = None) -> Path:
        parts = [part.refit(rows, y) for part in self.parts]
        return self._with(self.sample.take(rows, y, relearn=False), parts)

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        by_part = [part.refits(splits) for part in self.parts]
        for (train, _), *parts in zip(splits, *by_part, strict=True):
            yield self._with(self.sample.take(train, relearn=False), parts)

    def leave_one_out(self) -> HeldOut:
        predictions = None
        everything = np.arange(self.nobs)
        for part, places in zip(self.parts, self.places, strict=True):
            for positions, block in part.leave_one_out():
                if predictions is None:
                    predictions = np.empty((self.nobs, len(self), *block.shape[2:]))
                predictions[np.ix_(everything[positions], places)] = block
        yield slice(None), np.asarray(predictions)


class _JoinedLeverages(_JoinedPredictions, abilities.Leverages):
    def leverage(self, rows: Rows) -> FloatArray:
        return self._across(rows, lambda part, own: part.leverage(own))


class _JoinedLikelihood(Combined, abilities.Likelihood):
    @property
    def log_likelihood(self) -> FloatArray:
        return self.joined([part.log_likelihood for part in self._sharing_parts])

    @property
    def has_scale(self) -> bool:
        return all(part.has_scale for part in self.parts)

    @property
    def extra_parameters(self) -> FloatArray:
        extra = self.joined([part.extra_parameters for part in self._sharing_parts])
        if self.has_scale:
            return extra
        # A mixed model counts its scale, so beside one the others must count theirs.
        return extra + self.joined([part.has_scale for part in self.parts])

    @property
    def naming_nats(self) -> FloatArray:
        """First say which part is meant, and then which of its candidates."""
        own = self.joined([part.naming_nats for part in self.parts])
        return np.log(len(self.parts)) + own


class _JoinedMarginalLikelihood(_JoinedLikelihood, abilities.MarginalLikelihood):
    @property
    def log_evidence(self) -> FloatArray:
        is_flat = {part.has_flat_prior for part in self.parts}
        if len(is_flat) > 1 and self.sample.is_regression:
            raise ValueError(
                "neg_log_evidence cannot compare models with and without an intercept, "
                "because the intercept's prior is flat. Use 'bic'."
            )
        return self.joined([part.log_evidence for part in self._sharing_parts])


class _JoinedResiduals(_JoinedLikelihood, abilities.Residuals):
    @property
    def excess_complexity(self) -> FloatArray:
        return self.joined([part.excess_complexity for part in self.parts])

    @property
    def shortfall(self) -> FloatArray:
        return self.joined([part.shortfall for part in self.parts])

    @property
    def bow(self) -> FloatArray:
        return self.joined([part.bow for part in self.parts])

    @cached_property
    def overdispersion(self) -> float:
        """That of the most complex model, under whichever family leaves the least."""

        def size(part: Candidates) -> tuple[float, float]:
            if part.noise is None:
                return 0, 0
            return part.noise.complexity, -part.empirical_risk.min()

        by_family: dict[str, list[Any]] = {}
        for part in self.parts:
            by_family.setdefault(part.describe().families()[0], []).append(part)
        return min(max(parts, key=size).overdispersion for parts in by_family.values())


class _JoinedSearch(_JoinedLikelihood, abilities.Search):
    @property
    def term_counts(self) -> IntArray:  # type: ignore[override]
        return self.joined([part.term_counts for part in self.parts])

    @property
    def log_terms(self) -> FloatArray:
        return self.joined([part.log_terms for part in self.parts])

    @property
    def log_alternatives(self) -> FloatArray:
        return self.joined([part.log_alternatives for part in self.parts])

    @property
    def log_alternatives_so_far(self) -> FloatArray:
        return self.joined([part.log_alternatives_so_far for part in self.parts])


class _JoinedTermSets(Combined, abilities.TermSets):
    def term_names(self) -> list[tuple[str, ...]]:
        return self.listed(spellings.term_names(self.parts))

    def all_terms(self) -> list[str]:
        return spellings.all_terms(self.parts)


class _JoinedCoefficients(Combined, abilities.Coefficients):
    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        number, own_place = self.located(place)
        part = self.parts[number]
        if isinstance(part, abilities.Coefficients):
            return part.params(own_place)
        return [], np.empty(0)


class _JoinedCovariances(_JoinedCoefficients, abilities.Covariances):
    def cov_params(self, place: int) -> pd.DataFrame:
        number, own_place = self.located(place)
        return self._sharing_parts[number].cov_params(own_place)


# A class comes before any that it inherits from. A table of coefficients can leave out
# the parts that have none, so every combination has one.
_JOINED: list[tuple[type, type[Combined]]] = [
    (Path, _JoinedPath),
    (abilities.Leverages, _JoinedLeverages),
    (abilities.Predictions, _JoinedPredictions),
    (abilities.MarginalLikelihood, _JoinedMarginalLikelihood),
    (abilities.Residuals, _JoinedResiduals),
    (abilities.Search, _JoinedSearch),
    (abilities.Likelihood, _JoinedLikelihood),
    (abilities.TermSets, _JoinedTermSets),
    (abilities.Covariances, _JoinedCovariances),
    (Candidates, _JoinedCoefficients),
]
