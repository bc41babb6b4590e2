"""The estimators inside pipelines, searches and ensembles, and what they pick."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.support.arrays import FloatArray


class Learner(Protocol):
    """The least that a user's estimator must have."""

    def fit(self, x: FloatArray, y: np.ndarray, /) -> object: ...

    def predict(self, x: FloatArray, /) -> ArrayLike: ...


Estimator: TypeAlias = Any
"""A ``Learner`` or a part of one, whose other members are found out by asking."""


def is_kind_of(estimator: Estimator, classes: set[str]) -> bool:
    """Do as ``isinstance`` does, but by name, since scikit-learn is optional."""
    return any(kind.__name__ in classes for kind in type(estimator).__mro__)


def options_of(estimator: Estimator) -> dict[str, Any]:
    """Return an estimator's own options, without those of its members."""
    options = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return {name: value for name, value in options.items() if "__" not in name}


def estimators_in(value: object) -> Iterator[Estimator]:
    """Yield the estimators in a value, through any lists and dicts."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from estimators_in(item)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value


def parts(estimator: Estimator) -> list[Estimator]:
    """Return an estimator and all those inside it, a search's alternatives too."""
    found = {id(estimator): estimator}
    for member in estimators_in(options_of(estimator)):
        found |= {id(part): part for part in parts(member)}
    return list(found.values())


def picked_names(estimator: Estimator) -> list[str]:
    """Return the names by which a ColumnTransformer anywhere inside picks columns."""
    names = []
    for part in parts(estimator):
        if not is_kind_of(part, {"ColumnTransformer"}):
            continue
        for _, _, columns in part.transformers:
            is_slice = isinstance(columns, slice)
            keys = [columns.start, columns.stop] if is_slice else np.ravel(columns)
            names += [str(key) for key in keys if isinstance(key, str)]
    return names
