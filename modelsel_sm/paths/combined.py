"""Several paths as one, for a list of structures or of formulas."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.core.path import GENERAL_ADVICE, HeldOut, Noise, Path, Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows, read_rows
from modelsel_sm.design.foreign import given_labels, with_no_given_offset
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

POSITION = "(position)"
"""Fits from different frames share no columns, so their stack's rows hold only this."""


class Stack(Path):
    """Its keys are pairs of a part's number and that part's key."""

    keys: Sequence[tuple[int, Any]]

    def __init__(
        self, sample: Sample, parts: Sequence[Path], like: "Stack | None" = None
    ) -> None:
        self.sample, self.nobs, self.parts = sample, sample.nobs, parts
        if like is not None:
            self._order: IntArray = like._order
            self._sources: list[Rows] = like._sources
            self.keys = like.keys
            return
        self._sources = [part.sample.design.rows for part in parts]
        self._order = np.argsort(
            np.concatenate([part.complexity for part in parts]).round(9), kind="stable"
        )
        self.keys = self._listed(
            lambda number, part: [(number, key) for key in part.keys]
        )
        self.structure = " and ".join(dict.fromkeys(part.structure for part in parts))
        self.is_pruned = any(part.is_pruned for part in parts)
        self.advice = GENERAL_ADVICE._replace(
            is_alone=any(part.advice.is_alone for part in parts)
        )

    def _joined(self, name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in self.parts])[self._order]

    def _listed(self, values: Callable[[int, Path], Sequence[Any]]) -> list[Any]:
        joined = [
            value
            for number, part in enumerate(self.parts)
            for value in values(number, part)
        ]
        return [joined[place] for place in self._order]

    @cached_property
    def _places(self) -> list[IntArray]:
        """For each part, the places of its candidates in the stack."""
        return np.split(
            np.argsort(self._order), np.cumsum([len(part) for part in self.parts])[:-1]
        )

    def _across(
        self, rows: Rows, compute: Callable[[Path, Rows], FloatArray]
    ) -> FloatArray:
        positions = rows.columns.get(POSITION)
        own = [
            rows if positions is None else source.take(positions)
            for source in self._sources
        ]
        return np.concatenate(list(map(compute, self.parts, own)), axis=1)[
            :, self._order
        ]

    def predict(self, rows: Rows) -> FloatArray:
        return self._across(rows, lambda part, own: part.predict(own))

    def leverage(self, rows: Rows) -> FloatArray:
        return self._across(rows, lambda part, own: part.leverage(own))

    def read(self, data: Any, argument: str = "new_data") -> Rows:
        designs = [part.sample.design for part in self.parts]
        # Without it a fit predicts a rate, which must not stand beside another's count.
        is_mixed = len({bool(given_labels([design])) for design in designs}) > 1
        if given_labels(designs) and (is_mixed or argument != "new_data"):
            raise ValueError(
                f"{argument} lacks the offset or exposure that a fit was given as an "
                "array. Write it in a formula instead, as offset(log(exposure))."
            )
        data = with_no_given_offset(data, designs)
        readers = [reader for design in designs for reader in design.used_readers]
        return read_rows(
            data,
            {name: kind for r in readers for name, kind in r.kinds.items()},
            argument,
        )

    def on(self, sample: Sample) -> Path:
        raise NotImplementedError("Each part of a stack has its own sample. Use refit.")

    def refit(self, rows: IntArray | None, y: FloatArray | None = None) -> Path:
        parts = [part.refit(rows, y) for part in self.parts]
        return Stack(self.sample.take(rows, y, relearn=False), parts, self)

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        for (train, _), *parts in zip(
            splits, *(part.refits(splits) for part in self.parts), strict=True
        ):
            yield Stack(self.sample.take(train, relearn=False), parts, self)

    def redrawn(self, rows: Rows, y: FloatArray) -> Path:
        sample = self.sample.with_design(self.sample.design.with_rows(rows, y))
        return Stack(sample, [part.redrawn(rows, y) for part in self.parts], self)

    def leave_one_out(self) -> HeldOut:
        predictions, everything = None, np.arange(self.nobs)
        for part, places in zip(self.parts, self._places, strict=True):
            for positions, block in part.leave_one_out():
                if predictions is None:
                    predictions = np.empty((self.nobs, len(self), *block.shape[2:]))
                predictions[np.ix_(everything[positions], places)] = block
        yield slice(None), np.asarray(predictions)

    def model(self, key: Any) -> Any:
        part = self.parts[key[0]]
        part.sigma = self.sigma
        self._share_dispersion()
        return part.model(key[1])

    def _share_dispersion(self) -> None:
        """Give every part the one dispersion of a quasi family, before it is used."""
        if self.sample.family is not None and self.sample.family.is_quasi:
            noise = self.noise
            for part in self.parts:
                part.noise = noise
                vars(part).pop("quasi_dispersion", None)

    def _each(self, name: str) -> Any:
        """Join a value that a part may give once for all its candidates."""
        values = [
            np.broadcast_to(getattr(part, name), len(part)) for part in self.parts
        ]
        return np.concatenate(values)[self._order]

    @cached_property
    def complexity(self) -> FloatArray:  # type: ignore[override]
        return self._joined("complexity")

    @cached_property
    def vc_dim(self) -> FloatArray:  # type: ignore[override]
        return self._joined("vc_dim")

    @cached_property
    def empirical_risk(self) -> FloatArray:
        return self._joined("empirical_risk")

    @property
    def interpolates(self) -> BoolArray:
        return self._joined("interpolates")

    @property
    def is_sound(self) -> BoolArray:
        return self._joined("is_sound")

    @property
    def log_likelihood(self) -> FloatArray:
        self._share_dispersion()
        return self._joined("log_likelihood")

    @property
    def extra_parameters(self) -> FloatArray:
        self._share_dispersion()
        # A mixed model counts its scale, so beside one the others must count theirs.
        return self._each("extra_parameters") + (
            0 if self.has_scale else self._each("has_scale")
        )

    @property
    def has_scale(self) -> bool:
        return all(part.has_scale for part in self.parts)

    @property
    def log_evidence(self) -> FloatArray:
        self._share_dispersion()
        if (
            len({bool(np.any(part.has_constant)) for part in self.parts}) > 1
            and self.sample.is_regression
        ):
            raise ValueError(
                "neg_log_evidence cannot compare models with and without an intercept, "
                "because the intercept's prior is flat. Use 'bic'."
            )
        return self._joined("log_evidence")

    @property
    def log_alternatives(self) -> FloatArray:
        return self._joined("log_alternatives")

    @property
    def log_alternatives_so_far(self) -> FloatArray:
        return self._joined("log_alternatives_so_far")

    @property
    def log_terms(self) -> FloatArray:
        return self._each("log_terms")

    @property
    def excess_complexity(self) -> FloatArray:
        return self._joined("excess_complexity")

    @property
    def bow(self) -> FloatArray:
        return self._each("bow")

    @cached_property
    def overdispersion(self) -> float:
        """Take the most complex model's, and the best family's where they differ."""
        by_family: dict[str, list[Path]] = {}
        for part in self.parts:
            by_family.setdefault(part.families()[0], []).append(part)
        largest = [
            max(
                parts,
                key=lambda part: (
                    (part.noise.complexity, -part.empirical_risk.min())
                    if part.noise
                    else (0, 0)
                ),
            )
            for parts in by_family.values()
        ]
        return min(part.overdispersion for part in largest)

    @property
    def naming_nats(self) -> FloatArray:
        return self._joined("naming_nats") + np.log(len(self.parts))

    @property
    def null_variance(self) -> FloatArray:
        return self._each("null_variance")

    @cached_property
    def offers(self) -> frozenset[str]:
        is_regression = all("regression" in part.offers for part in self.parts)
        return super().offers - (set() if is_regression else {"regression"})

    def own_offers(self) -> set[str]:
        return set.intersection(*(part.own_offers() for part in self.parts)) - {"basis"}

    @property
    def is_searched(self) -> bool:
        return any(part.is_searched for part in self.parts)

    @cached_property
    def noise(self) -> Noise | None:
        """Take the most complex least-squares estimate, and failing that any."""
        estimates = [part.noise for part in self.parts if part.noise]
        return max(
            estimates,
            key=lambda n: (n.is_least_squares, n.complexity, -n.scale),
            default=None,
        )

    @cached_property
    def _names(self) -> list[str]:
        """The parts' names, numbered where several are alike."""
        names = [part.structures()[0] for part in self.parts]
        if set(names) == {"Formula"}:
            return names
        return [
            f"{n} {names[: i + 1].count(n)}" if names.count(n) > 1 else n
            for i, n in enumerate(names)
        ]

    @cached_property
    def labels(self) -> list[str]:
        labels = self._listed(lambda _, part: part.labels)
        if len(set(labels)) == len(labels):
            return labels
        return self._listed(
            lambda number, part: [f"{self._names[number]}: {x}" for x in part.labels]
        )

    def structures(self) -> list[str]:
        return self._listed(lambda number, part: [self._names[number]] * len(part))

    def columns(self) -> dict[str, Any]:
        # pandas lines up the columns, and fills those that a part lacks.
        table = pd.concat([pd.DataFrame(part.columns()) for part in self.parts]).iloc[
            self._order
        ]
        return {
            name: table[name].to_numpy()
            for name in [*table.columns.drop("formula"), "formula"]
        }

    def families(self) -> list[str]:
        return self._listed(lambda _, part: part.families())

    def fit_columns(self) -> dict[str, Any]:
        owns = [part.fit_columns() for part in self.parts]
        absent = {"converged": True, "separated": False}
        columns = {}
        for name in dict.fromkeys(name for own in owns for name in own):
            values = [
                own.get(name, np.full(len(part), absent.get(name, np.nan)))
                for part, own in zip(self.parts, owns, strict=True)
            ]
            columns[name] = np.concatenate(values)[self._order]
        return columns

    def separation(self, place: int) -> str | None:
        number, key = self.keys[place]
        part = self.parts[number]
        return part.separation(part.keys.index(key))

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        pairs = zip(self.parts, self._places, strict=True)
        listed = [
            (int(places[i]), names, values)
            for part, places in pairs
            for i, names, values in part.params()
        ]
        return iter(sorted(listed, key=lambda entry: entry[0]))

    def term_names(self) -> list[tuple[str, ...]] | None:
        if any(part.term_names() is None for part in self.parts):
            return None
        return self._listed(lambda _, part: part.term_names() or [])

    def all_terms(self) -> list[str]:
        return list(
            dict.fromkeys(term for part in self.parts for term in part.all_terms())
        )

    def edges(self) -> dict[int, str]:
        pairs = zip(self.parts, self._places, strict=True)
        return {
            int(places[i]): remedy
            for part, places in pairs
            for i, remedy in part.edges().items()
        }

    def notes(self) -> list[str]:
        notes = list(
            dict.fromkeys(note for part in self.parts for note in part.notes())
        )
        if (
            "likelihood" in self.offers
            and not self.has_scale
            and any(p.has_scale for p in self.parts)
        ):
            notes.append(
                "Every model's scale counts as a parameter here, as it does in R."
            )
        return notes
