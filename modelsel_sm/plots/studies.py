"""Box plots and curves for studies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from modelsel_sm.plots import canvas
from modelsel_sm.support.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKS = [0.05, 0.25, 0.5, 0.75, 0.95]
_BOX_KEYS = ("whislo", "q1", "med", "q3", "whishi")
"""matplotlib's names for those marks."""


def quantiles(values: ArrayLike) -> FloatArray:
    """Return the paper's five marks. An infinite value counts, as the largest."""
    if not np.size(values):
        return np.full(len(_MARKS), np.nan)
    marks = np.quantile(np.minimum(values, 1e300), _MARKS)
    return np.where(marks > 1e290, np.inf, marks)


def study(table: pd.DataFrame, title: str, ax: canvas.Place) -> Axes:
    """Draw a box for each criterion, of the risks and of the chosen complexities."""
    groups = dict(list(table.groupby("criterion", sort=False)))
    names = ["risk", "complexity"] if table.complexity.notna().any() else ["risk"]
    axes = canvas.panels(ax, len(names), width=max(4.4, len(groups)), height=3.6)
    for panel, name in zip(axes, names, strict=True):
        marks = np.array([quantiles(own[name].dropna()) for own in groups.values()])
        finite = marks[np.isfinite(marks)]
        top = 1.0
        if len(finite):
            top = canvas.focus(panel, "y", finite.min(), finite.max())
        is_log_count = name == "complexity" and panel.get_yscale() == "log"
        if is_log_count and finite.max() < 30 * finite.min():
            panel.set(yscale="linear", ylim=(0, top))
        # seaborn would drop infinite values and so move the median. These boxes run
        # off the top instead.
        _boxes(panel, np.minimum(marks, 2 * top), list(groups))
        panel.set_ylabel("risk" if name == "risk" else "chosen complexity")
    canvas.title(axes[0], title)
    return axes[0]


def _boxes(ax: Axes, marks: FloatArray, criteria: Sequence[str]) -> None:
    drawn = ax.bxp(
        [dict(zip(_BOX_KEYS, row, strict=True)) for row in marks],
        showfliers=False,
        patch_artist=True,
        widths=0.6,
        medianprops={"color": "0.1", "linewidth": 1.6},
    )
    colours = canvas.colours(len(criteria))
    for box, name, colour in zip(drawn["boxes"], criteria, colours, strict=True):
        box.set(facecolor="0.8" if name == "oracle" else colour, edgecolor="0.25")
    is_crowded = max(map(len, criteria)) > 11
    ax.set_xticks(
        range(1, len(criteria) + 1),
        map(canvas.plain, criteria),
        rotation=25 if is_crowded else 0,
        ha="right" if is_crowded else "center",
    )
    ax.grid(False, axis="x")


def bias_variance(table: pd.DataFrame, title: str, ax: canvas.Place) -> Axes:
    """Draw the parts of the test error, and beside them the kinds of error."""
    if "bias2" in table:
        parts = ["bias2", "variance", "noise", "test_error"]
    else:
        parts = ["boundary_bias", "variance", "boundary_error", "boundary_error_normal"]
    errors = ["training_error", "in_sample_error", "optimism", "test_error"]
    is_named = table.complexity.isna().any()
    x = pd.Series(np.arange(len(table)), table.index) if is_named else table.complexity
    axes = canvas.panels(ax, 2)
    for panel, names in zip(axes, (parts, errors), strict=True):
        handles = _lines(panel, table, x, names)
        if "bias2" in table:
            # Complex models can be wild, and would flatten the part that matters.
            error = table.test_error
            top = min(error.max(), max(error.iloc[0], 3 * error.min()))
            panel.set_ylim(0, 1.1 * top or 1)
        if is_named:
            labels = [canvas.plain(label, 20) for label in table.candidate]
            panel.set_xticks(x, labels, rotation=30, ha="right")
        else:
            canvas.complexity_axis(panel, x.to_numpy())
        canvas.legend(panel, handles)
    axes[1].set_ylabel("mean loss")
    canvas.title(axes[0], title)
    return axes[0]


def _lines(
    ax: Axes, table: pd.DataFrame, x: pd.Series, names: Sequence[str]
) -> canvas.Handles:
    """Draw some columns, with a colour for each and a marker for each structure."""
    structures = list(table.groupby("structure", sort=False))
    handles: canvas.Handles = {}
    for name, colour in zip(names, canvas.colours(len(names)), strict=True):
        words = name.replace("bias2", "bias²").replace("_", " ")
        for number, (structure, own) in enumerate(structures):
            label = f"{words}, {structure}" if len(structures) > 1 else words
            handles[label] = canvas.line(
                ax,
                x[own.index],
                own[name],
                color="0.1" if name == "test_error" else colour,
                marker="osD^"[number % 4],
                markersize=3,
            )
    return handles


def learning_curve(table: pd.DataFrame, title: str, ax: canvas.Place) -> Axes:
    """Draw each criterion's test and training errors against the number of rows."""
    (ax,) = canvas.panels(ax, 1)
    groups = list(table.groupby("criterion", sort=False))
    handles: canvas.Handles = {}
    for (name, own), colour in zip(groups, canvas.colours(len(groups)), strict=True):
        prefix = "" if name == "model" else f"{name}, "
        handles[f"{prefix}test"] = canvas.line(
            ax, own.nobs, own.test_error, color=colour, marker="o", markersize=4
        )
        handles[f"{prefix}training"] = canvas.line(
            ax, own.nobs, own.training_error, color=colour, linestyle=":"
        )
        ax.errorbar(
            own.nobs, own.test_error, own.se, fmt="none", ecolor=colour, alpha=0.35
        )
    best = table.test_error.min()
    _, top = ax.get_ylim()
    if 0 < 10 * best < top:
        ax.set_ylim(0, 10 * best)
    ax.set(xlabel="training rows", ylabel="mean loss")
    canvas.legend(ax, handles)
    canvas.title(ax, title)
    return ax


def measurement(table: pd.DataFrame, title: str, ax: canvas.Place) -> Axes:
    """Draw the gaps from which a VC dimension was measured, and the fitted curve."""
    (ax,) = canvas.panels(ax, 1)
    measured, fitted = canvas.colours(2)
    points = ax.errorbar(
        table.nobs, table.gap, table.se, fmt="o", color=measured, markersize=5
    )
    curve = canvas.line(ax, table.nobs, table.fitted, color=fitted)
    canvas.log_scale(ax, "x")
    ax.set(
        xlabel="rows in each half",
        ylabel="gap between the halves' error rates",
        ylim=(0, 1.05),
    )
    canvas.legend(ax, {"measured": points, "fitted curve": curve})
    canvas.title(ax, title)
    return ax
