"""Panels, colours, scales and text, as all the plots use them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from modelsel_sm.support.arrays import FloatArray

GREY = "0.45"


def panels(
    ax: Any, count: int, *, width: float = 5.4, height: float = 4.0
) -> list[Any]:
    """Return Axes side by side: in a new figure, from a list, or in the place of the one given."""
    import matplotlib.pyplot as plt
    import seaborn as sns

    if ax is None:
        size = (width * count + 1.0 * (count == 1), height)
        axes = list(
            plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[
                1
            ][0]
        )
    elif np.ndim(ax) or count == 1:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise ValueError(
                f"This plot has {count} panels, but ax has {len(axes)}. Give one Axes or {count}."
            )
    else:
        if ax.get_subplotspec() is None:
            raise ValueError(
                f"This plot has {count} panels. Give a subplot to divide, or a list of Axes."
            )
        grid = ax.get_subplotspec().subgridspec(
            1, count, wspace=0.05 if ax.figure.get_layout_engine() else 0.4
        )
        ax.set_subplotspec(grid[0])
        axes = [ax, *(ax.figure.add_subplot(grid[i]) for i in range(1, count))]
    for one in axes:
        sns.despine(ax=one)
        one.grid(True, color="0.92", linewidth=0.8)
        one.set_axisbelow(True)
    return axes


def colours(count: int) -> list[Any]:
    import seaborn as sns

    return list(sns.color_palette("colorblind" if count <= 10 else "husl", count))


def plain(text: str, most: int = 200) -> str:
    """Keep the user's text from being read as mathematics."""
    text = " ".join(str(text).split())
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def legend(ax: Any, entries: Mapping[str, Any], *, above: bool = False) -> None:
    place: dict[str, Any] = {"framealpha": 0.85, "edgecolor": "none"}
    if above:
        across = min(len(entries), 4, 48 // (4 + min(max(map(len, entries)), 20)))
        place = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "ncols": across,
            "frameon": False,
        }
    # A label that starts with an underscore would be left out, so set the texts afterwards.
    box = ax.legend(entries.values(), ["-"] * len(entries), fontsize="small", **place)
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set_text(plain(label, 30))


def line(ax: Any, x: Any, y: Any, **style: Any) -> Any:
    """Draw a line through the finite points, and return a handle for the legend."""
    import seaborn as sns
    from matplotlib.lines import Line2D

    x, y = np.asarray(x, float), np.asarray(y, float)
    if (is_finite := np.isfinite(y)).any():
        style = {"markeredgewidth": 0, **style}
        sns.lineplot(
            x=x[is_finite], y=y[is_finite], estimator=None, ax=ax, legend=False, **style
        )
    return Line2D([], [], **style)


def log_scale(ax: Any, which: str) -> None:
    """Use a logarithmic axis with plain numbers."""
    from matplotlib import ticker

    getattr(ax, f"set_{which}scale")("log")
    axis, (low, high) = getattr(ax, f"{which}axis"), getattr(ax, f"get_{which}lim")()
    steps = (
        (1,)
        if high > 1e3 * low
        else (1, 2, 5)
        if high > 8 * low
        else (1, 1.5, 2, 3, 4, 5, 7)
    )
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def complexity_axis(ax: Any, complexity: FloatArray) -> None:
    from matplotlib import ticker

    ax.set_xlabel("complexity")
    if (complexity % 1 == 0).all():
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    elif complexity.min() > 0 and complexity.max() > 25 * complexity.min():
        log_scale(ax, "x")


def focus(ax: Any, which: str, low: float, high: float) -> float:
    """Show risks from ``low`` to ``high``, on a log scale if they span widely. Return the top."""
    is_log = low > 0 and high > 3 * low
    margin = (
        (high / low) ** 0.05
        if is_log
        else 0.05 * (high - low) or 0.05 * abs(high) or 1.0
    )
    limits = (low / margin, high * margin) if is_log else (low - margin, high + margin)
    getattr(ax, f"set_{which}lim")(limits)
    if is_log:
        log_scale(ax, which)
    return limits[1]
