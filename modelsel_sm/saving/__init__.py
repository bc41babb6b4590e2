"""What all pickled objects share: a format version, and plain forms of pandas data.

A saved state is a dict of built-in values, NumPy arrays and public classes. It names no
internal class, so the inside of the package can change without breaking a saved file.
"""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from modelsel_sm.saving import migrations

FORMAT_VERSION = 2

State = dict[str, Any]
Load = Callable[[State], Any]

_LOADERS: dict[str, Load] = {}


def loader(kind: str) -> Callable[[Load], Load]:
    """Register the function that rebuilds one kind of object."""
    return lambda function: _LOADERS.setdefault(kind, function)


def reduced(kind: str, **state: Any) -> tuple[Any, ...]:
    """Return what ``__reduce__`` needs to save an object as this state."""
    return load, ({"version": FORMAT_VERSION, "kind": kind, **state},)


def load(state: State) -> Any:
    """Rebuild a saved object. Saved files call this by name, so it must not move."""
    if state["version"] > FORMAT_VERSION:
        raise ValueError(
            f"This object was saved in format {state['version']}, and this "
            f"modelsel_sm reads up to format {FORMAT_VERSION}. Upgrade modelsel_sm."
        )
    for version in range(state["version"], FORMAT_VERSION):
        state = migrations.STEPS[version](state)
    return _LOADERS[state["kind"]](state)


def pack_code(value: Any) -> bytes:
    """Pickle a value that may hold the user's functions, which the loader lacks."""
    packed = io.BytesIO()
    # Under protocol 5, NumPy 1 names a private module that NumPy 2 has deprecated.
    _Pickler(packed, protocol=4).dump(value)
    return packed.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Refers to public classes and functions by their public names."""

    def reducer_override(self, value: Any) -> Any:
        name = getattr(value, "__name__", None) if callable(value) else None
        if (
            isinstance(name, str)
            and vars(sys.modules["modelsel_sm"]).get(name) is value
        ):
            return public, (name,)
        return super().reducer_override(value)


def public(name: str) -> Any:
    """Find a public name. Saved files call this by name, so it must not move."""
    return getattr(sys.modules["modelsel_sm"], name)


def unpack_code(packed: bytes) -> Any:
    return pickle.loads(packed)


def pack_values(values: Any) -> tuple[Any, ...]:
    """Turn an array or an index into a form independent of the version of pandas."""
    if isinstance(values, pd.RangeIndex):
        return "range", values.start, values.stop, values.step
    if isinstance(values, pd.MultiIndex):
        return "levels", [
            pack_values(values.get_level_values(i)) for i in range(values.nlevels)
        ]
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Categorical(values)
        return "category", values.codes, pack_values(values.categories), values.ordered
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return "zoned", np.asarray(values.tz_convert(None)), values.tz
    return "plain", np.asarray(values)


def unpack_values(packed: tuple[Any, ...]) -> Any:
    match packed:
        case ("range", *bounds):
            return pd.RangeIndex(*bounds)
        case ("levels", levels):
            return pd.MultiIndex.from_arrays([unpack_values(level) for level in levels])
        case ("category", codes, categories, ordered):
            return pd.Categorical.from_codes(codes, unpack_values(categories), ordered)
        case ("zoned", instants, zone):
            return pd.array(instants).tz_localize("UTC").tz_convert(zone)
    return packed[1]


def pack_index(index: pd.Index) -> tuple[Any, ...]:
    return pack_values(index), list(index.names)


def unpack_index(packed: tuple[Any, ...]) -> pd.Index:
    values = unpack_values(packed[0])
    return (values if isinstance(values, pd.Index) else pd.Index(values)).set_names(
        packed[1]
    )


def pack_table(table: pd.DataFrame) -> dict[str, Any]:
    return {name: pack_values(column) for name, column in table.items()}


def unpack_table(packed: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: unpack_values(column) for name, column in packed.items()}
    )
