"""Treat a single path as a combination of one part, so that callers need not ask."""

from collections.abc import Sequence

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.paths.combined import Combined


def parts_of(path: Candidates) -> Sequence[Candidates]:
    """Return the path of each structure or compared model."""
    return path.parts if isinstance(path, Combined) else [path]


def located(path: Candidates, place: int) -> tuple[int, int]:
    """Return the number of a candidate's part, and its place there."""
    return path.located(place) if isinstance(path, Combined) else (0, place)


def part_with(path: Candidates, place: int) -> tuple[Candidates, int]:
    """Return the part that has a candidate, and its place there."""
    number, own_place = located(path, place)
    return parts_of(path)[number], own_place
