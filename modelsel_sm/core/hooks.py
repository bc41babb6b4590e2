"""Give a user's own class the default of every hook that it leaves out.

This is the only place that asks an object what it has. Everywhere else, a criterion or
a structure has all its hooks, with their declared types.
"""

from collections.abc import Callable
from typing import Any, ClassVar


class Wrapped:
    """Stands for ``given``, and takes from it each hook of ``hooks_of`` that it has."""

    hooks_of: ClassVar[type]

    def __init_subclass__(cls) -> None:
        for name, default in vars(cls.hooks_of).items():
            if not name.startswith("_") and name not in vars(cls):
                setattr(cls, name, property(_forwarding(name, default)))

    def __init__(self, given: Any) -> None:
        self.given = given

    def __eq__(self, other: object) -> bool:
        return unwrap(other) is self.given

    def __hash__(self) -> int:
        return id(self.given)

    def __repr__(self) -> str:
        return repr(self.given)


def _forwarding(name: str, default: Any) -> Callable[[Wrapped], object]:
    def hook(self: Wrapped) -> object:
        if hasattr(self.given, name):
            return getattr(self.given, name)
        return default.__get__(self)

    return hook


def unwrap(value: object) -> Any:
    """Return the user's own object, which is what is saved and named."""
    return value.given if isinstance(value, Wrapped) else value
