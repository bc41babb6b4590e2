"""Scores against complexity."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modelsel_sm.arrays import FloatArray
from modelsel_sm.plots import canvas

_MARKERS = "osD^vP"
_STAR = {
    "marker": "*",
    "markersize": 16,
    "markeredgecolor": "0.15",
    "markeredgewidth": 0.7,
    "linestyle": "",
    "zorder": 5,
}
_MOST_NAMED = 25


class Curve(NamedTuple):
    name: str
    units: str
    values: FloatArray
    se: FloatArray | None
    winner: int


def selection(table: Mapping[str, Any], curves: Sequence[Curve], ax: Any) -> Any:
    if "risk" in table:
        curves = [
            *curves,
            Curve("true risk", "risk", table["risk"], None, int(table["risk"].argmin())),
        ]
    units = list(dict.fromkeys(curve.units for curve in curves))
    is_named = np.isnan(table["complexity"]).any() or set(table["structure"]) == {"Formula"}
    places = _named_rows(table, curves[0]) if is_named else []
    axes = canvas.panels(
        ax,
        len(units),
        height=max(1.6 + 0.32 * len(places), 2.2 + 0.15 * len(curves)) if is_named else 4.0,
    )
    colours = canvas.colours(len(curves))
    for panel, unit in zip(axes, units, strict=True):
        own = [
            (curve, colour)
            for curve, colour in zip(curves, colours, strict=True)
            if curve.units == unit
        ]
        if is_named:
            _by_name(panel, table, own, places, panel is axes[0])
        else:
            _by_complexity(panel, table, own)
        (panel.set_xlabel if is_named else panel.set_ylabel)(canvas.plain(unit))
    return axes[0]


def _range(curves: Sequence[Curve], places: Any = slice(None)) -> tuple[float, float]:
    """Keep the minima readable: wild scores go off the panel."""
    shown = np.concatenate([curve.values[places] for curve in curves])
    finite, best = shown[np.isfinite(shown)], np.array([c.values[c.winner] for c in curves])
    if not len(finite):
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    if curves[0].units == "risk" and low > 0:
        high = min(high, 10 * best[np.isfinite(best)].max())
    bars = [
        (c.values[c.winner], c.se[c.winner])
        for c in curves
        if c.se is not None and np.isfinite(c.se[c.winner])
    ]
    return min([low, *(max(v - se, v / 2) for v, se in bars)]), max(
        [high, *(v + se for v, se in bars)]
    )


def _frontier(complexity: FloatArray, values: FloatArray, places: Any) -> Any:
    """Return the best of ``places`` at each complexity."""
    order = places[np.lexsort([values[places], complexity[places]])]
    return order[np.diff(complexity[order], prepend=-np.inf) > 0]


def _by_complexity(ax: Any, table: Mapping[str, Any], curves: Sequence[tuple[Curve, Any]]) -> None:
    complexity, training, structure = (
        table["complexity"],
        table["empirical_risk"],
        np.array(table["structure"]),
    )
    groups = {name: np.flatnonzero(structure == name) for name in dict.fromkeys(table["structure"])}
    low, high = _range([curve for curve, _ in curves])
    is_risk, entries = curves[0][0].units == "risk", {}
    if is_risk and len(groups) == 1:
        best = _frontier(complexity, training, np.arange(len(training)))
        entries["training"] = canvas.line(
            ax, complexity[best], training[best], color=canvas.GREY, linestyle=":"
        )
        low = max(min(low, training.min()), low / 3)
    top = canvas.focus(ax, "y", low, high) if is_risk else np.inf

    for curve, colour in curves:
        for number, (name, places) in enumerate(groups.items()):
            colour = (
                canvas.colours(len(groups))[number] if len(curves) == 1 < len(groups) else colour
            )
            best = _frontier(complexity, curve.values, places)
            style = {
                "color": colour,
                "marker": _MARKERS[number % len(_MARKERS)],
                "markersize": 4 if len(best) < 60 else 2,
            }
            label = curve.name if len(groups) == 1 else f"{curve.name}, {name}"
            entries[label] = canvas.line(
                ax, complexity[best], curve.values[best], linewidth=1.3, **style
            )
            if len(rest := np.setdiff1d(places, best)):
                ax.plot(
                    complexity[rest],
                    curve.values[rest],
                    ".",
                    color=colour,
                    alpha=0.3,
                    markersize=4,
                    rasterized=len(rest) > 5000,
                )
            if curve.se is not None:
                barred = best[np.isfinite(curve.values[best] + curve.se[best])]
                ax.errorbar(
                    complexity[barred],
                    curve.values[barred],
                    curve.se[barred],
                    fmt="none",
                    ecolor=colour,
                    alpha=0.4,
                    linewidth=1,
                )
            if curve.winner in places and np.isfinite(curve.values[curve.winner]):
                ax.plot(complexity[curve.winner], curve.values[curve.winner], color=colour, **_STAR)
            if len(beyond := best[~(curve.values[best] < top)]):
                (entries["infinite or off the scale"],) = ax.plot(
                    complexity[beyond],
                    np.ones(len(beyond)),
                    "^",
                    color=colour,
                    markersize=4,
                    transform=ax.get_xaxis_transform(),
                    clip_on=False,
                )
    canvas.complexity_axis(ax, complexity)
    labels = sorted(entries, key=lambda label: label in ("training", "infinite or off the scale"))
    canvas.legend(ax, [entries[label] for label in labels], labels)


def _named_rows(table: Mapping[str, Any], lead: Curve) -> list[int]:
    """Choose the rows of a dot plot: all, or else the best few of each structure."""
    structure = np.array(table["structure"])
    if len(structure) <= _MOST_NAMED:
        return list(range(len(structure)))
    groups = [np.flatnonzero(structure == name) for name in dict.fromkeys(table["structure"])]
    each = max(_MOST_NAMED // len(groups), 1)
    return [
        int(p)
        for places in groups
        for p in np.sort(places[np.argsort(lead.values[places], kind="stable")[:each]])
    ]


def _by_name(
    ax: Any,
    table: Mapping[str, Any],
    curves: Sequence[tuple[Curve, Any]],
    places: list[int],
    has_names: bool,
) -> None:
    handles = []
    for number, (curve, colour) in enumerate(curves):
        heights = np.arange(len(places)) + 0.5 * ((number + 0.5) / len(curves) - 0.5)
        values = np.where(np.isfinite(curve.values), curve.values, np.nan)[places]
        se = None if curve.se is None else np.nan_to_num(curve.se[places], posinf=0)
        handles.append(
            ax.errorbar(values, heights, xerr=se, fmt="o", color=colour, markersize=5, linewidth=1)
        )
        if curve.winner in places:
            ax.plot(
                values[places.index(curve.winner)],
                heights[places.index(curve.winner)],
                color=colour,
                **_STAR,
            )
        beyond = heights[np.isnan(values)]
        ax.plot(
            np.ones(len(beyond)),
            beyond,
            ">",
            color=colour,
            transform=ax.get_yaxis_transform(),
            clip_on=False,
        )
    high = ax.get_xlim()[1]
    if (
        curves[0][0].units == "risk"
        and 0 < 20 * (best := _range([c for c, _ in curves], places)[0]) < high
    ):
        canvas.focus(ax, "x", best, high)
    labels = [canvas.plain(table["candidate"][place], 45) if has_names else "" for place in places]
    ax.set_yticks(range(len(places)), labels)
    ax.set_ylim(len(places) - 0.4, -0.6)
    canvas.legend(ax, handles, [curve.name for curve, _ in curves])
