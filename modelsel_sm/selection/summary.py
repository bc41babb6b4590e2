"""A selection as text and as HTML."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelsel_sm.selection.report import Words
from modelsel_sm.support.printing import as_html, as_texts, shortened


@dataclass(frozen=True, repr=False)
class Summary:
    """The table with each winner marked, and notes. Print it, or show it in a notebook.

    Examples
    --------
    >>> print(ms.compare(["mpg ~ 1", "mpg ~ weight"], auto, criteria="aic").summary())
    compare: 2 candidates for mpg, on 392 rows.
    sigma = 4.333, from 'mpg ~ weight' (390 residual df).
    <BLANKLINE>
    candidate     complexity  empirical_risk      aic
    mpg ~ 1                1          60.763  2724.38
    mpg ~ weight           2          18.677  2263.94*
    <BLANKLINE>
    best() is mpg ~ weight, by aic. That criterion was named first.
    """

    _columns: Mapping[str, Any]
    _winners: Mapping[str, int]
    _words: Words
    _most_rows: int

    def _places(self) -> list[int | None]:
        """Pick the rows to show: all, or the ends and near winners. None is a gap."""
        if self._words.shown:
            return list(self._words.shown)
        count = len(self._columns["candidate"])
        if count <= self._most_rows:
            return list(range(count))
        reach = max(self._most_rows // (2 * len(set(self._winners.values())) + 2), 1)
        centres = [0, count - 1, *self._winners.values()]
        kept = sorted(
            {
                p
                for centre in centres
                for p in range(centre - reach, centre + reach + 1)
                if 0 <= p < count
            }
        )
        places: list[int | None] = []
        for before, place in zip([-1, *kept], kept, strict=False):
            places += [place] if place == before + 1 else [None, place]
        return places

    def _cells(self) -> tuple[list[int | None], dict[str, list[str]]]:
        places = self._places()
        columns = self._columns
        shown = [place for place in places if place is not None]
        criteria = list(self._winners)[: 1 if self._words.shown else None]
        numeric = ["complexity", "empirical_risk", *criteria]
        if "risk" in columns:
            numeric.append("risk")
        labels = [" ".join(columns["candidate"][place].split()) for place in shown]
        cells = {"candidate": labels}
        cells |= {name: as_texts(np.asarray(columns[name])[shown]) for name in numeric}
        cells["complexity"] = [text.replace("nan", "") for text in cells["complexity"]]
        if not any(cells["complexity"]):
            del cells["complexity"]
        texts = {name: iter(column) for name, column in cells.items()}
        return places, {
            name: ["..." if p is None else next(texts[name]) for p in places]
            for name in cells
        }

    def __repr__(self) -> str:
        places, cells = self._cells()
        labels = ["candidate", *map(shortened, cells.pop("candidate"))]
        lines = [label.ljust(max(map(len, labels))) for label in labels]
        for name, column in cells.items():
            width = max(map(len, [name, *column]))
            won = self._winners.get(name, -1)
            marks = ["", *("*" if place == won else "" for place in places)]
            padding = " " if name in self._winners else ""
            lines = [
                f"{line}  {cell:>{width}}{mark or padding}"
                for line, cell, mark in zip(lines, [name, *column], marks, strict=True)
            ]
        return "\n".join(
            [*self._words.heading, "", *map(str.rstrip, lines), "", *self._words.notes]
        )

    def _repr_html_(self) -> str:
        places, cells = self._cells()

        def cell(name: str, text: str, tag: str, is_winner: bool = False) -> str:
            style = f"text-align:{'left' if name == 'candidate' else 'right'}"
            if is_winner:
                style += ";font-weight:bold;background:rgba(255,200,0,.25)"
                text = f"★ {text}"
            return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

        head = "".join(cell(name, name, "th") for name in cells)
        body = ""
        for i, place in enumerate(places):
            row = (
                cell(name, texts[i], "td", self._winners.get(name, -1) == place)
                for name, texts in cells.items()
            )
            body += f"<tr>{''.join(row)}</tr>"
        table = (
            f'<table class="dataframe"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table>"
        )
        return as_html(self._words.heading, table, self._words.notes)
