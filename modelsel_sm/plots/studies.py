"""Box plots and curves for studies."""

from typing import Any

import numpy as np
import pandas as pd

from modelsel_sm.plots import canvas
from modelsel_sm.support.arrays import FloatArray

_MARKS = [0.05, 0.25, 0.5, 0.75, 0.95]


def quantiles(values: Any) -> FloatArray:
    """Return the paper's five marks. An infinite value counts, as the largest."""
    marks = np.quantile(np.minimum(values, 1e300), _MARKS)
    return np.where(marks > 1e290, np.inf, marks)


def _title(ax: Any, title: str) -> None:
    ax.set_title(canvas.plain(title), loc="left", fontsize="medium")


def study(table: pd.DataFrame, title: str, ax: Any) -> Any:
    groups = dict(list(table.groupby("criterion", sort=False)))
    names = ["risk", *(["complexity"] if table.complexity.notna().any() else [])]
    axes = canvas.panels(ax, len(names), width=max(4.4, 1.0 * len(groups)), height=3.6)
    colours = [
        "0.8" if name == "oracle" else c
        for name, c in zip(groups, canvas.colours(len(groups)), strict=True)
    ]
    for panel, name in zip(axes, names, strict=True):
        marks = np.array(
            [
                quantiles(own[name].dropna())
                if own[name].notna().any()
                else [np.nan] * 5
                for own in groups.values()
            ]
        )
        finite = marks[np.isfinite(marks)]
        # seaborn would drop infinite values and so move the median. These boxes run off the top.
        top = (
            canvas.focus(panel, "y", finite.min(), finite.max()) if len(finite) else 1.0
        )
        if (
            name == "complexity"
            and panel.get_yscale() == "log"
            and finite.max() < 30 * finite.min()
        ):
            panel.set(yscale="linear", ylim=(0, top))
        keys = ("whislo", "q1", "med", "q3", "whishi")
        boxes = [
            dict(zip(keys, np.minimum(row, 2 * top), strict=True)) for row in marks
        ]
        drawn = panel.bxp(
            boxes,
            showfliers=False,
            patch_artist=True,
            widths=0.6,
            medianprops={"color": "0.1", "linewidth": 1.6},
        )
        for box, colour in zip(drawn["boxes"], colours, strict=True):
            box.set(facecolor=colour, edgecolor="0.25")
        is_crowded = max(map(len, groups)) > 11
        panel.set_xticks(
            range(1, len(groups) + 1),
            map(canvas.plain, groups),
            rotation=25 * is_crowded,
            ha="right" if is_crowded else "center",
        )
        panel.grid(False, axis="x")
        panel.set_ylabel("risk" if name == "risk" else "chosen complexity")
    _title(axes[0], title)
    return axes[0]


def bias_variance(table: pd.DataFrame, title: str, ax: Any) -> Any:
    parts = (
        ["bias2", "variance", "noise", "test_error"]
        if "bias2" in table
        else ["boundary_bias", "variance", "boundary_error", "boundary_error_normal"]
    )
    errors = ["training_error", "in_sample_error", "optimism", "test_error"]
    is_named = table.complexity.isna().any()
    x = pd.Series(np.arange(len(table)), table.index) if is_named else table.complexity
    axes = canvas.panels(ax, 2)
    for panel, names in zip(axes, (parts, errors), strict=True):
        handles = {}
        for name, colour in zip(names, canvas.colours(len(names)), strict=True):
            for number, (structure, own) in enumerate(
                table.groupby("structure", sort=False)
            ):
                label = name.replace("bias2", "bias²").replace(
                    "_", " "
                ) + f", {structure}" * (table.structure.nunique() > 1)
                style = {
                    "color": "0.1" if name == "test_error" else colour,
                    "marker": "osD^"[number % 4],
                    "markersize": 3,
                }
                handles[label] = canvas.line(panel, x[own.index], own[name], **style)
        if "bias2" in table:
            simplest, best = table.test_error.iloc[0], table.test_error.min()
            panel.set_ylim(
                0, 1.1 * min(table.test_error.max(), max(simplest, 3 * best)) or 1
            )
        if is_named:
            panel.set_xticks(
                x,
                [canvas.plain(label, 20) for label in table.candidate],
                rotation=30,
                ha="right",
            )
        else:
            canvas.complexity_axis(panel, x.to_numpy())
        canvas.legend(panel, handles)
    axes[1].set_ylabel("mean loss")
    _title(axes[0], title)
    return axes[0]


def learning_curve(table: pd.DataFrame, title: str, ax: Any) -> Any:
    (ax,) = canvas.panels(ax, 1)
    groups, handles = list(table.groupby("criterion", sort=False)), {}
    for (name, own), colour in zip(groups, canvas.colours(len(groups)), strict=True):
        prefix = f"{name}, " * (name != "model")
        handles[f"{prefix}test"] = canvas.line(
            ax, own.nobs, own.test_error, color=colour, marker="o", markersize=4
        )
        handles[f"{prefix}training"] = canvas.line(
            ax, own.nobs, own.training_error, color=colour, linestyle=":"
        )
        ax.errorbar(
            own.nobs, own.test_error, own.se, fmt="none", ecolor=colour, alpha=0.35
        )
    if ax.get_ylim()[1] > 10 * (best := table.test_error.min()) > 0:
        ax.set_ylim(0, 10 * best)
    ax.set(xlabel="training rows", ylabel="mean loss")
    canvas.legend(ax, handles)
    _title(ax, title)
    return ax


def measurement(table: pd.DataFrame, title: str, ax: Any) -> Any:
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
    _title(ax, title)
    return ax
