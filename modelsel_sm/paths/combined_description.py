"""One table and one set of notes, from those of several paths."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import Likelihood
from modelsel_sm.core.description import (
    GENERAL_ADVICE,
    ROBUST_ADVICE,
    Advice,
    Columns,
    Description,
)
from modelsel_sm.paths.formula import FORMULA
from modelsel_sm.support.arrays import FloatArray

if TYPE_CHECKING:
    from modelsel_sm.paths.combined import Combined

_WHERE_ABSENT = {"converged": True, "separated": False}


class CombinedDescription(Description["Combined"]):
    def __init__(self, path: "Combined") -> None:
        super().__init__(path)
        self._parts: list[Description] = [part.describe() for part in path.parts]

    def advice(self) -> Advice:
        if all(part.name == FORMULA for part in self.path.parts):
            return ROBUST_ADVICE
        is_alone = any(part.advice().is_alone for part in self._parts)
        return GENERAL_ADVICE._replace(is_alone=is_alone)

    def columns(self) -> Columns:
        # pandas lines up the columns, and fills those that a part lacks.
        table = pd.concat([pd.DataFrame(part.columns()) for part in self._parts])
        table = table.iloc[np.argsort(np.concatenate(self.path.places))]
        names = [*table.columns.drop("formula"), "formula"]
        return {name: table[name].to_numpy() for name in names}

    def fit_columns(self) -> Columns:
        by_part = [part.fit_columns() for part in self._parts]
        columns: Columns = {}
        for name in dict.fromkeys(name for own in by_part for name in own):
            absent = _WHERE_ABSENT.get(name, np.nan)
            values = [np.asarray(own.get(name, absent)) for own in by_part]
            columns[name] = self.path.joined(values)
        return columns

    def edges(self) -> dict[int, str]:
        edges: dict[int, str] = {}
        for part, places in zip(self._parts, self.path.places, strict=True):
            edges |= {int(places[own]): remedy for own, remedy in part.edges().items()}
        return edges

    def notes(self) -> list[str]:
        path = self.path
        notes = list(dict.fromkeys(note for p in self._parts for note in p.notes()))
        is_mixed = isinstance(path, Likelihood) and not path.has_scale
        if is_mixed and any(part.has_scale for part in path.parts):
            notes.append(
                "Every model's scale counts as a parameter here, as it does in R."
            )
        return notes

    def structures(self) -> list[str]:
        return self.path.joined(self.path.part_names).tolist()

    def families(self) -> list[str]:
        return self.path.listed([part.families() for part in self._parts])

    def separation(self, place: int) -> str | None:
        number, own_place = self.path.located(place)
        return self._parts[number].separation(own_place)

    def is_pruned(self) -> bool:
        return any(part.is_pruned() for part in self._parts)

    def null_variance(self) -> FloatArray:
        return self.path.joined([part.null_variance() for part in self._parts])
