"""Scores against complexity, or by name where candidates have no common scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.plots import canvas
from modelsel_sm.support.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Table: TypeAlias = Mapping[str, Any]
"""The columns of a selection's table, as lists or arrays."""

Dashes: TypeAlias = str | tuple[float, tuple[float, float]]

_DASHES: list[Dashes] = ["-", (0, (4, 1.5)), "-.", (0, (1, 1)), (0, (8, 2))]
_MOST_NAMED = 25


class Curve(NamedTuple):
    """One criterion's scores, with the place of its winner among them."""

    name: str
    units: str
    values: FloatArray
    se: FloatArray | None
    winner: int
    colour: canvas.Colour = canvas.GREY


def selection(table: Table, curves: Sequence[Curve], ax: canvas.Place) -> Axes:
    """Draw a panel for each kind of unit, and return the first."""
    if "risk" in table:
        risk = table["risk"]
        truth = Curve("true risk", "risk", risk, None, int(risk.argmin()))
        curves = [*curves, truth]
    coloured = zip(curves, canvas.colours(len(curves)), strict=True)
    curves = [curve._replace(colour=colour) for curve, colour in coloured]
    units = list(dict.fromkeys(curve.units for curve in curves))
    structure = np.array(table["structure"])
    groups = {
        name: np.flatnonzero(structure == name)
        for name in dict.fromkeys(table["structure"])
    }

    is_named = np.isnan(table["complexity"]).any() or list(groups) == ["Formula"]
    places = _named_rows(groups, curves) if is_named else []
    height = 1.5 + 0.1 * len(curves) + 0.32 * len(places) if is_named else 4.2
    axes = canvas.panels(ax, len(units), height=height)
    for panel, unit in zip(axes, units, strict=True):
        own = [curve for curve in curves if curve.units == unit]
        if is_named:
            is_first = panel is axes[0]
            names = [table["candidate"][place] if is_first else "" for place in places]
            entries = _by_name(panel, own, places, names)
            panel.set_xlabel(canvas.plain(unit))
        elif len(curves) == 1 and len(groups) > 2:
            entries = _by_structure(panel, table["complexity"], groups, curves[0])
            panel.set_ylabel(canvas.plain(curves[0].name))
        else:
            entries = _by_complexity(panel, table, groups, own)
            panel.set_ylabel(canvas.plain(unit))
        canvas.legend(panel, entries, above=True)
    return axes[0]


def _star(ax: Axes, x: float, y: float, colour: canvas.Colour, order: int) -> None:
    """Later stars are smaller, so that one on top of another hides neither."""
    if np.isfinite(x + y):
        size = max(19 - 3 * order, 10)
        ax.plot(
            x,
            y,
            "*",
            color=colour,
            markersize=size,
            markeredgecolor="0.15",
            markeredgewidth=0.6,
            zorder=5,
        )


def _range(curves: Sequence[Curve]) -> tuple[float, float]:
    """Keep the minima readable: wild risks go off the panel."""
    shown = np.concatenate([curve.values for curve in curves])
    finite = shown[np.isfinite(shown)]
    best = np.array([curve.values[curve.winner] for curve in curves])
    if not len(finite):
        return 0.0, 1.0
    low = float(finite.min())
    high = float(finite.max())
    if low > 1e-12 * high:
        high = min(high, 10 * best[np.isfinite(best)].max())
    for curve in curves:
        if curve.se is not None and np.isfinite(se := curve.se[curve.winner]):
            score = curve.values[curve.winner]
            low = min(low, max(score - se, score / 2))
            high = max(high, score + se)
    return low, high


def _frontier(complexity: FloatArray, values: FloatArray, places: IntArray) -> IntArray:
    """Return the best of ``places`` at each complexity."""
    order = places[np.lexsort([values[places], complexity[places]])]
    return order[np.diff(complexity[order], prepend=-np.inf) > 0]


def _by_complexity(
    ax: Axes,
    table: Table,
    groups: Mapping[str, IntArray],
    curves: Sequence[Curve],
) -> canvas.Handles:
    complexity = table["complexity"]
    training = table["empirical_risk"]
    top = np.inf
    entries: canvas.Handles = {
        curve.name: canvas.line(ax, [], [], color=curve.colour) for curve in curves
    }
    if curves[0].units == "risk":
        low, high = _range(curves)
        if len(groups) == 1:
            best = _frontier(complexity, training, np.arange(len(training)))
            entries["training"] = canvas.line(
                ax, complexity[best], training[best], color=canvas.GREY, linestyle=":"
            )
            low = max(min(low, training.min()), low / 3)
        top = canvas.focus(ax, "y", low, high)
    for number, (name, places) in enumerate(groups.items()):
        dashes = _DASHES[number % len(_DASHES)]
        if len(groups) > 1:
            entries[name] = canvas.line(ax, [], [], color="0.2", linestyle=dashes)
        for curve in curves:
            _draw_curve(ax, complexity, curve, places, dashes, top)
    for order, curve in enumerate(curves):
        score = curve.values[curve.winner]
        _star(ax, complexity[curve.winner], score, curve.colour, order)
    if any(not (curve.values < top).all() for curve in curves):
        entries["off the scale"] = canvas.line(
            ax, [], [], color=canvas.GREY, marker="^", linestyle=""
        )
    canvas.complexity_axis(ax, complexity)
    return entries


def _by_structure(
    ax: Axes, complexity: FloatArray, groups: Mapping[str, IntArray], curve: Curve
) -> canvas.Handles:
    """With one criterion, colour is free to tell many structures apart."""
    top = canvas.focus(ax, "y", *_range([curve])) if curve.units == "risk" else np.inf
    entries: canvas.Handles = {}
    colours = canvas.colours(len(groups))
    for (name, places), colour in zip(groups.items(), colours, strict=True):
        entries[name] = canvas.line(ax, [], [], color=colour)
        best = places[curve.values[places].argmin()]
        se = None
        if curve.se is not None:
            se = np.where(np.arange(len(curve.se)) == best, curve.se, np.nan)
        own = curve._replace(colour=colour, se=se)
        _draw_curve(ax, complexity, own, places, "-", top)
        if curve.winner in places:
            _star(ax, complexity[curve.winner], curve.values[curve.winner], colour, 0)
    canvas.complexity_axis(ax, complexity)
    return entries


def _draw_curve(
    ax: Axes, x: FloatArray, curve: Curve, places: IntArray, dashes: Dashes, top: float
) -> None:
    """Join the best at each complexity, dot the rest, and mark those off the top."""
    y = curve.values
    colour = curve.colour
    best = _frontier(x, y, places)
    canvas.line(
        ax,
        x[best],
        y[best],
        color=colour,
        linestyle=dashes,
        marker="o" if len(best) < 30 else "",
        markersize=4,
    )
    if len(rest := np.setdiff1d(places, best)):
        ax.plot(
            x[rest],
            y[rest],
            ".",
            color=colour,
            alpha=0.3,
            markersize=4,
            rasterized=len(rest) > 5000,
        )
    if curve.se is not None:
        barred = best[np.isfinite(curve.se[best]) & (y[best] < top)]
        ax.errorbar(
            x[barred],
            y[barred],
            curve.se[barred],
            fmt="none",
            ecolor=colour,
            alpha=0.35,
            linewidth=1,
        )
    if len(beyond := best[~(y[best] < top)]):
        ax.plot(
            x[beyond],
            np.full(len(beyond), 0.99),
            "^",
            color=colour,
            markersize=4,
            transform=ax.get_xaxis_transform(),
        )


def _named_rows(groups: Mapping[str, IntArray], curves: Sequence[Curve]) -> list[int]:
    """Choose a dot plot's rows: all, or the winners and each structure's best few."""
    lead = curves[0].values
    each = len(lead) if len(lead) <= _MOST_NAMED else max(_MOST_NAMED // len(groups), 1)
    shown = {curve.winner for curve in curves}
    for places in groups.values():
        ranked = places[np.argsort(lead[places])]
        shown.update(ranked[:each])
    in_order = np.concatenate(list(groups.values())).tolist()
    return [place for place in in_order if place in shown]


def _by_name(
    ax: Axes, curves: Sequence[Curve], places: list[int], names: list[str]
) -> canvas.Handles:
    entries: canvas.Handles = {}
    for order, curve in enumerate(curves):
        # The criteria share half of each row, so that equal scores do not overlap.
        shift = 0.5 * ((order + 0.5) / len(curves) - 0.5)
        heights = np.arange(len(places)) + shift
        values = np.where(np.isfinite(curve.values), curve.values, np.nan)[places]
        se = None if curve.se is None else np.nan_to_num(curve.se[places], posinf=0)
        entries[curve.name] = ax.errorbar(
            values,
            heights,
            xerr=se,
            fmt="o",
            color=curve.colour,
            markersize=5,
            linewidth=1,
        )
        height = heights[places.index(curve.winner)]
        _star(ax, curve.values[curve.winner], height, curve.colour, order=1)
        if len(beyond := heights[np.isnan(values)]):
            ax.plot(
                np.full(len(beyond), 0.99),
                beyond,
                ">",
                color=curve.colour,
                transform=ax.get_yaxis_transform(),
            )
    low, _ = _range(curves)
    _, high = ax.get_xlim()
    if curves[0].units == "risk" and 0 < 20 * low < high:
        canvas.focus(ax, "x", low, high)
    ax.set_yticks(range(len(places)), [canvas.plain(name, 45) for name in names])
    ax.set_ylim(len(places) - 0.4, -0.6)
    return entries
