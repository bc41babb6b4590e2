"""Panels, colours, scales and text, as all the plots use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.support.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import Container
    from matplotlib.lines import Line2D

Place: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | None"
"""Where to draw: in one Axes, in one for each panel, or in a new figure."""

Handles: TypeAlias = "dict[str, Artist | Container]"
"""What a legend shows for each label."""

Colour: TypeAlias = str | tuple[float, float, float]
Direction: TypeAlias = Literal["x", "y"]

GREY = "0.45"


def panels(
    ax: Place, count: int, *, width: float = 5.4, height: float = 4.0
) -> list[Axes]:
    """Return Axes side by side: in a new figure, from a list, or in place of one."""
    import seaborn as sns

    if ax is None:
        axes = _new_panels(count, width, height)
    else:
        given = np.asarray(ax, dtype=object)
        axes = list(given.ravel())
        if given.ndim == 0 and count > 1:
            axes = _divided(axes[0], count)
        if len(axes) != count:
            raise ValueError(
                f"This plot has {count} panels, but ax has {len(axes)}. "
                f"Give one Axes or {count}."
            )
    for one in axes:
        sns.despine(ax=one)
        one.grid(True, color="0.92", linewidth=0.8)
        one.set_axisbelow(True)
    return axes


def _new_panels(count: int, width: float, height: float) -> list[Axes]:
    import matplotlib.pyplot as plt

    size = (width + 1.0 if count == 1 else width * count, height)
    _, grid = plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    return list(grid[0])


def _divided(ax: Axes, count: int) -> list[Axes]:
    """Shrink an Axes to be the first of several panels in its own place."""
    place = ax.get_subplotspec()
    if place is None:
        raise ValueError(
            f"This plot has {count} panels. Give a subplot to divide, or a list of "
            "Axes."
        )
    # A layout engine makes room for the labels by itself.
    gap = 0.05 if ax.figure.get_layout_engine() else 0.4
    grid = place.subgridspec(1, count, wspace=gap)
    ax.set_subplotspec(grid[0])
    others = [ax.figure.add_subplot(grid[i]) for i in range(1, count)]
    return [ax, *others]


def colours(count: int) -> list[Colour]:
    import seaborn as sns

    return list(sns.color_palette("colorblind" if count <= 10 else "husl", count))


def plain(text: str, most: int = 200) -> str:
    """Keep the user's text from being read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.replace("$", r"\$")


def title(ax: Axes, text: str) -> None:
    ax.set_title(plain(text), loc="left", fontsize="medium")


def legend(ax: Axes, entries: Handles, *, above: bool = False) -> None:
    place: dict[str, Any] = {"framealpha": 0.85, "edgecolor": "none"}
    if above:
        # About 48 characters fit across a panel, and each key takes 4.
        longest = min(max(map(len, entries)), 20)
        across = min(len(entries), 4, 48 // (4 + longest))
        place = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "ncols": across,
            "frameon": False,
        }
    # A label that starts with an underscore would be left out, so set the texts later.
    box = ax.legend(entries.values(), ["-"] * len(entries), fontsize="small", **place)
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set_text(plain(label, 30))


def line(ax: Axes, x: ArrayLike, y: ArrayLike, **style: Any) -> Line2D:
    """Draw a line through the finite points, and return a handle for the legend."""
    import seaborn as sns
    from matplotlib.lines import Line2D

    x = np.asarray(x, float)
    y = np.asarray(y, float)
    is_finite = np.isfinite(y)
    if is_finite.any():
        style = {"markeredgewidth": 0, **style}
        points = {"x": x[is_finite], "y": y[is_finite]}
        sns.lineplot(**points, estimator=None, ax=ax, legend=False, **style)
    return Line2D([], [], **style)


def log_scale(ax: Axes, which: Direction) -> None:
    """Use a logarithmic axis with plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = ax.get_xlim() if which == "x" else ax.get_ylim()
    # The fewer decades there are, the more ticks each needs.
    steps: tuple[float, ...]
    if high > 1e3 * low:
        steps = (1,)
    elif high > 8 * low:
        steps = (1, 2, 5)
    else:
        steps = (1, 1.5, 2, 3, 4, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def complexity_axis(ax: Axes, complexity: FloatArray) -> None:
    from matplotlib import ticker

    ax.set_xlabel("complexity")
    if (complexity % 1 == 0).all():
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    elif complexity.min() > 0 and complexity.max() > 25 * complexity.min():
        log_scale(ax, "x")


def focus(ax: Axes, which: Direction, low: float, high: float) -> float:
    """Show this range of risks, on a log scale if it is wide. Return the top."""
    is_log = low > 0 and high > 3 * low
    if is_log:
        ratio = (high / low) ** 0.05
        limits = (low / ratio, high * ratio)
    else:
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 1.0
        limits = (low - margin, high + margin)
    ax.set(**{f"{which}lim": limits})
    if is_log:
        log_scale(ax, which)
    elif which == "y" and not 1e-4 < high < 1e6:
        # A common factor would be written above the axis, where the legend is.
        ax.yaxis.set_major_formatter("{x:g}")
    return limits[1]
