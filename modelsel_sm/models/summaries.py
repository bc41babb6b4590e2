"""statsmodels' two kinds of summary, with aliased coefficients marked.

Their cells and notes hold users' names, so every export escapes what it would
otherwise read as markup.
"""

import copy
import csv
import html
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import SimpleTable

from modelsel_sm.models import compat
from modelsel_sm.models.choice import CORRECTED_P
from modelsel_sm.support.arrays import BoolArray

_ALIASED = "aliased"
_COEFFICIENTS = 1
"""The place of the coefficients among the tables of either kind of summary."""

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _as_latex(text: str) -> str:
    return text.translate(_LATEX)


def _as_html(text: str) -> str:
    return html.escape(text, quote=False)


def _latex_lines(lines: Sequence[str]) -> str:
    return " \\newline\n".join(map(_as_latex, lines))


def _html_lines(lines: Sequence[str]) -> str:
    return "<br/>\n".join(map(_as_html, lines))


class _Table(SimpleTable):
    """A table whose cells stay text in every export."""

    @classmethod
    def of(cls, table: SimpleTable) -> "_Table":
        table.__class__ = cls
        return table

    def _escaped(self, escape: Callable[[str], str]) -> "_Table":
        twin = copy.deepcopy(self)
        twin.title = escape(self.title or "")
        for row in twin:
            for cell in row:
                cell.data = escape(str(cell.data))
        return twin

    def as_html(self, **options: object) -> str:
        return SimpleTable.as_html(self._escaped(_as_html), **options)

    def as_latex_tabular(self, center: bool = True, **options: object) -> str:
        twin = self._escaped(_as_latex)
        # statsmodels' own replacements would escape some signs a second time.
        options.setdefault("replacements", {})
        return SimpleTable.as_latex_tabular(twin, center, **options)

    def as_csv(self, **options: object) -> str:
        if options:
            return super().as_csv(**options)
        title = [[self.title]] if self.title else []
        return _csv(title + self.data)


def _csv(rows: Sequence[Sequence[object]]) -> str:
    """Quote the cells that need it, such as the name ``poly(x, 2)[0]``."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([str(cell).strip() for cell in row] for row in rows)
    return text.getvalue().removesuffix("\n")


class Summary(summary.Summary):
    """What ``summary()`` returns."""

    def __init__(
        self,
        stock: summary.Summary,
        is_aliased: BoolArray,
        criteria: Mapping[str, float],
        notes: Sequence[str],
        corrected: pd.DataFrame | None,
    ) -> None:
        """``corrected`` has p-values and limits to show in place of statsmodels'."""
        cells = [f"{value:.5g}" for value in criteria.values()]
        selection = SimpleTable([cells], list(criteria), title="Model selection")
        self.tables = [_Table.of(table) for table in (*stock.tables, selection)]
        lines = [stock.extra_txt, *notes] if stock.extra_txt else notes
        self.extra_txt = "\n".join(lines) or None
        if corrected is not None:
            self._replace_tests(corrected)
        for column in np.flatnonzero(is_aliased):
            # The first row is the header, and the first cell is the name.
            _, coefficient, *statistics = self.tables[_COEFFICIENTS][column + 1]
            coefficient.data = _ALIASED
            for cell in statistics:
                cell.data = ""

    def _replace_tests(self, corrected: pd.DataFrame) -> None:
        header, *rows = self.tables[_COEFFICIENTS]
        header[-3].data = CORRECTED_P
        for row, own in zip(rows, corrected.itertuples(), strict=True):
            row[-3].data = f"{own.p_value:6.3f}"
            row[-2].data = summary.forg(own.lower)
            row[-1].data = summary.forg(own.upper)

    @property
    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_html(self) -> str:
        tables = [table.as_html() for table in self.tables]
        return "\n".join([*tables, _html_lines(self._notes)])

    def as_latex(self) -> str:
        tables = [table.as_latex_tabular() for table in self.tables]
        return "\n\n".join([*tables, _latex_lines(self._notes)])

    def as_csv(self) -> str:
        tables = [table.as_csv() for table in self.tables]
        return "\n".join([*tables, _csv([[note] for note in self._notes])])


class FrameSummary(summary2.Summary):
    """What ``summary2()`` returns. Its ``tables`` are data frames of numbers."""

    def __init__(
        self, stock: summary2.Summary, is_aliased: BoolArray, notes: Sequence[str]
    ) -> None:
        self.__dict__.update(vars(stock))
        self._is_aliased = is_aliased
        self.extra_txt = [*stock.extra_txt, *notes]

    def _marked(self) -> summary2.Summary:
        """Return a copy to print, so that the frames here stay numeric."""
        marked = summary2.Summary()
        vars(marked).update(vars(self))
        marked.tables = list(self.tables)
        if self._is_aliased.any():
            coefficients = self.tables[_COEFFICIENTS].astype(object)
            coefficients.iloc[self._is_aliased, :] = ""
            coefficients.iloc[self._is_aliased, 0] = _ALIASED
            marked.tables[_COEFFICIENTS] = coefficients
        return marked

    def _tables(self) -> list[_Table]:
        return [_Table.of(table) for table in compat.simple_tables(self._marked())]

    def as_text(self) -> str:
        return self._marked().as_text()

    def as_html(self) -> str:
        tables = [table.as_html() for table in self._tables()]
        return "\n".join([*tables, _html_lines(self.extra_txt)])

    def as_latex(self, label: str = "") -> str:
        lines = [
            r"\begin{table}",
            rf"\caption{{{_as_latex(self.title or '')}}}",
            rf"\label{{{label}}}",
            *(table.as_latex_tabular() for table in self._tables()),
            r"\end{table}",
            r"\bigskip",
            _latex_lines(self.extra_txt),
        ]
        return "\n".join(lines)
