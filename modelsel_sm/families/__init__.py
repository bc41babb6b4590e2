"""The distributions of a response: what they allow, and how they fit and are drawn.

To add one, subclass ``Family`` and list it in ``registry``.
"""

from modelsel_sm.families.family import Family, Response
from modelsel_sm.families.registry import (
    LEAST_SQUARES,
    check_response,
    pack_family,
    resolve_family,
    unpack_family,
)

__all__ = [
    "LEAST_SQUARES",
    "Family",
    "Response",
    "check_response",
    "pack_family",
    "resolve_family",
    "unpack_family",
]
