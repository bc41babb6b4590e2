"""Results that print as a few tables, each under a line of text."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import pandas as pd

from modelsel_sm.support.printing import without_math

Sections: TypeAlias = Sequence[tuple[str, pd.DataFrame]]

_STYLE: dict[str, Any] = {
    "index": False,
    "float_format": "{:.4g}".format,
    "max_rows": 60,
}


class Printed(ABC):
    @abstractmethod
    def _sections(self) -> Sections: ...

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{heading}\n{table.to_string(**_STYLE)}"
            for heading, table in self._sections()
        )

    def _repr_html_(self) -> str:
        inside = "".join(
            f"<p>{html.escape(heading)}</p>{table.to_html(border=0, **_STYLE)}"
            for heading, table in self._sections()
        )
        return without_math(inside)
