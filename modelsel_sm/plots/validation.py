"""Calibration curves, and how often resamples choose each term or model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modelsel_sm.plots import canvas
from modelsel_sm.support.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNCHOSEN = "0.75"


def calibration(
    points: FloatArray,
    curves: Mapping[str, FloatArray],
    tenths: Sequence[FloatArray],
    classes: Sequence[object] | None,
    subject: str,
    criterion: str,
    ax: canvas.Place,
) -> Axes:
    """Draw observed against predicted means. Many ``classes`` have a colour each."""
    (ax,) = canvas.panels(ax, 1, width=3.8, height=4.6)
    ideal = ax.axline((0, 0), slope=1, color=canvas.GREY, linewidth=0.8)
    handles: canvas.Handles = {"ideal": ideal}
    is_corrected = "corrected" in curves
    for row, colour in enumerate(canvas.colours(len(points))):
        for name, values in curves.items():
            is_main = name != "apparent"
            style = {"color": colour, "linestyle": "-" if is_main else ":"}
            line = canvas.line(ax, points[row], values[row], **style)
            if classes is None:
                handles[name if is_corrected else "held out"] = line
            elif is_main:
                handles[f"class {classes[row]}"] = line
        face = "none" if is_corrected else colour
        x, y = tenths[row]
        dots = ax.scatter(x, y, s=18, edgecolors=[colour], facecolors=[face])
        if classes is None:
            handles["tenths, apparent" if is_corrected else "tenths"] = dots
    drawn = np.concatenate([points, *curves.values(), *tenths], axis=None)
    limits = _around(drawn[np.isfinite(drawn)])
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set_xlabel(canvas.plain(f"predicted {subject}", 50))
    ax.set_ylabel(canvas.plain(f"observed {subject}", 50))
    canvas.legend(ax, handles)
    canvas.title(ax, f"Calibration: {criterion}")
    return ax


def _around(values: FloatArray) -> tuple[float, float]:
    if not len(values):
        return 0.0, 1.0
    size = np.abs(values).max()
    spread = np.ptp(values) if np.ptp(values) > 1e-9 * size else size or 1.0
    return values.min() - 0.05 * spread, values.max() + 0.05 * spread


def frequencies(
    labels: pd.Series,
    shares: pd.Series,
    is_chosen: pd.Series,
    title: str,
    ax: canvas.Place,
) -> Axes:
    """Draw a bar for each share, from the top down, with the chosen ones in colour."""
    from matplotlib.patches import Patch

    (ax,) = canvas.panels(ax, 1, height=1.6 + 0.24 * len(labels))
    (colour,) = canvas.colours(1)
    places = np.arange(len(labels))
    colours = [colour if chosen else _UNCHOSEN for chosen in is_chosen]
    ax.barh(places, shares, height=0.7, color=colours)
    ax.set_yticks(places, [canvas.plain(label, 40) for label in labels])
    ax.set(xlim=(0, 1), ylim=(len(labels) - 0.4, -0.6), xlabel="share of resamples")
    ax.grid(False, axis="y")
    handles: canvas.Handles = {
        "chosen on all the rows": Patch(color=colour),
        "not chosen": Patch(color=_UNCHOSEN),
    }
    canvas.legend(ax, handles)
    canvas.title(ax, title)
    return ax
