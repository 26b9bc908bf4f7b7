"""Figures in which a controller always has the same colour."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

STYLES: dict[str, dict[str, Any]] = {
    "LQR": {"color": "#777777"},
    "λ = 0.2": {"color": "#b5a48c", "linewidth": 1},
    "λ = 0.5": {"color": "#d9a760", "linewidth": 1},
    "λ = 0.7": {"color": "#e8944a", "linewidth": 1},
    "MPC": {"color": "#d55e00"},
    "Self-tuning": {"color": "#009e73"},
    "Adaptive": {"color": "#0072b2"},
    "Adaptive, no guard": {"color": "#0072b2", "linestyle": "--"},
    "Disentangled": {"color": "#cc79a7"},
    "Policy alone": {"color": "#d55e00"},
    "Mix": {"color": "#d9a760"},
    "Switching": {"color": "#009e73"},
    "Guard": {"color": "#cc79a7"},
    "path x": {"color": "#222222"},
    "path y": {"color": "#8a6d3b"},
    "wind": {"color": "#56b4e9"},
    "rain": {"color": "#6a3d9a"},
}


def panels(*titles: str, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with a panel for each title."""
    figure = Figure(figsize=(10, 1 + 3 * rows), layout="constrained")
    grid = list(figure.subplots(rows, len(titles) // rows, squeeze=False, **options).flat)
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(title)
    return figure, grid


def line(axes: Axes, x: ArrayLike, y: ArrayLike, name: str) -> None:
    axes.plot(x, y, label=name, **STYLES.get(name, {}))


def target(axes: Axes, x: ArrayLike, y: ArrayLike, name: str) -> None:
    """Draw what the other lines should follow, as a broad band beneath them."""
    axes.plot(x, y, label=name, color="#dddddd", linewidth=5, zorder=1.8)


def curves(axes: Axes, table: pd.DataFrame, label: str) -> None:
    """Draw each column against the index. An infinite value is a cross at the top."""
    crossed = 0
    for name, column in table.items():
        line(axes, table.index, column, str(name))
        if len(lost := table.index[np.isinf(column)]):
            crossed += 1
            heights, colour = np.full(len(lost), 1.01 - 0.05 * crossed), axes.lines[-1].get_color()
            axes.plot(lost, heights, "x", color=colour, transform=axes.get_xaxis_transform())
    if crossed:
        axes.set_ymargin(0.3)
    axes.set(xlabel=table.index.name, ylabel=label)


def log_from_zero(axes: Axes, smallest: float) -> None:
    """Make the x axis logarithmic, with zero a decade below the smallest other value."""
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)), linscale=0.5)
    axes.set_xlim(left=0)


def plain_log(axes: Axes) -> None:
    """Make the y axis logarithmic with plain numbers, which suits a range within a decade."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")


def legend(figure: Figure) -> None:
    """Put one legend below the panels, with each name once."""
    lines: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        lines |= dict(zip(labels, handles, strict=True))
    figure.legend(
        lines.values(),
        lines.keys(),
        loc="outside lower center",
        ncols=min(len(lines), 6),
        frameon=False,
    )
