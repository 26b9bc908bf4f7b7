"""Charts as plain data, and how Matplotlib draws them. Neither pyplot nor rcParams is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from trustmpc.arrays import Integers, Vector
from trustmpc.report.formats import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, MUTED, RULE = "#22292f", "#66707a", "#e4e6e8"
TEAL, AMBER, PLUM, GREY, RED = "#0b7a75", "#dd9234", "#8465b0", "#98a1aa", "#c2483d"
PALETTE = (TEAL, PLUM, AMBER, "#3f7fc4", RED, "#7f9a3a", "#c46a9e", "#8a6a4f")

MOST_PANELS, MOST_LABELS = 6, 12
# The steps of a close-up: a week of hours.
CLOSE_UP = 168
# About one for each pixel across a chart.
BUCKETS = 700
# A long line that rises and falls by this many times its range would be a solid block. It is drawn
# pale, under its moving mean over this share of its length.
CROWDED, MEAN_SHARE = 50, 1 / 40
# Matplotlib's own arithmetic overflows on an axis that reaches the largest floats.
LARGEST = 1e150
_WIDTH = 7.2


@dataclass(frozen=True)
class Line:
    """Values against `x`, by default their steps. `style` is solid, dashed, dots or bars.

    `band` has the lower and upper edges of an area that is shaded in the line's colour.
    """

    label: str
    y: Vector
    colour: str
    style: str = "solid"
    width: float = 1.0
    x: Vector | Integers | None = None
    band: tuple[Vector, Vector] | None = None


def held(label: str, values: Vector, colour: str, **options: Any) -> Line:
    """Return a line that keeps each value from the start of its step to the end."""
    edges = np.arange(len(values) + 1).repeat(2)[1:-1]
    return Line(label, values.repeat(2), colour, x=edges, **options)


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Later lines lie on top, and `top` cuts off any that run away."""

    title: str
    lines: list[Line]
    top: float | None = None

    @cached_property
    def window(self) -> int:
        """The steps in a moving mean, if a line of the whole run is too crowded to read. Else 0."""
        for line in self.lines:
            y = line.y[np.abs(line.y) < LARGEST]
            long = line.x is None and len(y) > 2 * BUCKETS
            if long and np.abs(np.diff(y)).sum() > CROWDED * np.ptp(y):
                return int(MEAN_SHARE * len(line.y))
        return 0


@dataclass(frozen=True)
class Chart:
    """Panels over one horizontal axis. It shows its steps as `times`, or names them by `groups`."""

    title: str
    caption: str
    panels: list[Panel]
    x_label: str = "step"
    times: Any = field(default=None, repr=False)
    groups: Sequence[str] = ()

    @property
    def keys(self) -> list[Line]:
        """One line for each entry of the legend."""
        lines = {line.label: line for panel in self.panels for line in reversed(panel.lines)}
        keys = [line for line in lines.values() if line.label]
        return keys[::-1] if self.groups else keys  # Bars are read from the left.

    @property
    def note(self) -> str:
        """How to read crowded panels, if there are any."""
        window = max(panel.window for panel in self.panels)
        return f"Every step is drawn pale, under a mean of {window:,} steps." if window else ""

    def figure(self, *, bare: bool = False) -> "Figure":
        """Draw the chart. A bare one leaves its title and its legend to the page around it."""
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D

        count = len(self.panels)
        height = 0.65 + count * (1.95 if count == 1 else 1.55) + (0 if bare else 0.6)
        figure = Figure((_WIDTH, height))
        figure.set_layout_engine("none" if bare else "constrained")
        if bare:
            # These margins hold the larger type that the page sets on a phone.
            foot = 0.33 if self.times is not None else 0.55
            figure.subplots_adjust(0.105, foot / height, 0.965, 1 - 0.3 / height, hspace=0.3)
        column = figure.subplots(count, squeeze=False)[:, 0]
        for axes, panel in zip(column, self.panels, strict=True):
            style_axes(axes, panel.title)
            (_draw_bars if self.groups else _draw_lines)(axes, panel)
        self._label_x(list(column))
        if not bare:
            figure.suptitle(self.title, x=0.01, ha="left", color=INK, parse_math=False)
            legend = figure.legend(
                [Line2D([], [], **_pen(line)) for line in self.keys],
                [line.label for line in self.keys],
                loc="outside lower center",
                ncols=len(self.keys) if len(self.keys) <= 6 else 4,
                frameon=False,
                fontsize=8.5,
                title=self.note,
                title_fontsize=8.5,
            )
            for text in legend.get_texts():
                text.set_parse_math(False)
        return figure

    def _label_x(self, column: list["Axes"]) -> None:
        low = min(axes.dataLim.x0 for axes in column)
        high = max(axes.dataLim.x1 for axes in column)
        low, high = (low, high) if low < high else (0.0, 1.0)
        for axes in column:
            axes.set_xlim(low, high)
        for axes in column[:-1]:
            axes.set_xticks([])
        if self.groups:
            stride = -(-len(self.groups) // MOST_LABELS)
            column[-1].set_xticks(range(0, len(self.groups), stride), self.groups[::stride])
            column[-1].set_xlim(-0.5, len(self.groups) - 0.5)
        elif self.times is None:
            column[-1].set_xlabel(self.x_label, color=MUTED, fontsize=8.5, parse_math=False)
        else:
            # States run one step longer than the data, which must not give them other ticks.
            last = min(high, len(self.times) - 1)
            column[-1].set_xticks(*_date_ticks(self.times, low, last))


def largest(sizes: Vector, noun: str) -> tuple[list[int], str]:
    """Choose the panels to show, and say so if some are left out."""
    shown = sorted(np.argsort(-sizes, kind="stable")[:MOST_PANELS].tolist())
    note = f" Of {len(sizes):,} {noun}, the {MOST_PANELS} that matter most are shown."
    return shown, note if len(sizes) > MOST_PANELS else ""


def tint(colour: str, white: float) -> str:
    """Mix a colour such as "#0b7a75" with this share of white."""
    return "#" + bytes(round(c + white * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()


def decimate(y: Vector, buckets: int = BUCKETS) -> Integers:
    """Return the steps to draw: the ends, and each bucket's least and greatest, so spikes stay.

    >>> decimate(np.array([0, 1, 9, 2, 3, -7, 4, 5, 4.0]), buckets=1)
    array([0, 2, 5, 8])
    """
    if len(y) <= 2 * buckets:
        return np.arange(len(y))
    size = -(-len(y) // buckets)
    rows = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    starts, finite = size * np.arange(len(rows)), np.isfinite(rows)
    lows = starts + np.where(finite, rows, np.inf).argmin(axis=1)
    highs = starts + np.where(finite, rows, -np.inf).argmax(axis=1)
    return np.unique(np.minimum(np.r_[0, lows, highs, len(y) - 1], len(y) - 1))


def moving_mean(y: Vector, window: int) -> Vector:
    """Return the centred mean of the finite values. Its triangular weights damp a daily cycle."""
    import pandas as pd

    mean = pd.Series(y)
    for _ in range(2):
        mean = mean.rolling(window // 2 + 1, center=True, min_periods=1).mean()
    return np.where(np.isfinite(y), mean, np.nan)


def style_axes(axes: "Axes", title: str = "") -> None:
    """Give any axes the look of the report's."""
    from matplotlib.ticker import MaxNLocator

    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GREY)
    axes.set_axisbelow(True)
    axes.grid(axis="y", color=RULE, linewidth=0.6)
    axes.tick_params(color=GREY, labelcolor=MUTED, labelsize=8.5, left=False)
    for axis, most in ((axes.xaxis, 5), (axes.yaxis, 4)):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(lambda value, _: number(value, 6))
    short = " ".join((title if len(title) <= 54 else f"{title[:26]}…{title[-27:]}").split())
    # Stating y spares Matplotlib the search for a free place, which is slow.
    axes.set_title(short, loc="left", y=1.0, fontsize=9, color=INK, parse_math=False)


def _draw_bars(axes: "Axes", panel: Panel) -> None:
    places, count = np.arange(len(panel.lines[0].y)), len(panel.lines)
    width = min(0.8, 0.2 * len(places)) / count  # A few groups would otherwise fill the page.
    for i, line in enumerate(panel.lines):
        axes.bar(places + width * (i - (count - 1) / 2), line.y, 0.92 * width, color=line.colour)


def _draw_lines(axes: "Axes", panel: Panel) -> None:
    for line in panel.lines:
        shown = decimate(line.y)
        y = np.where(np.isfinite(line.y[shown]), np.clip(line.y[shown], -LARGEST, LARGEST), np.nan)
        x = shown if line.x is None else line.x[shown]
        pale = panel.window and line.style != "dots" and line.y.min() != line.y.max()
        axes.plot(x, y, label=line.label, alpha=0.2 if pale else None, **_pen(line))
        if line.band is not None:
            lower, upper = (edge[shown] for edge in line.band)
            axes.fill_between(x, lower, upper, color=line.colour, alpha=0.18, linewidth=0)
    for line in panel.lines:
        if panel.window and line.style == "solid":
            shown = np.linspace(0, len(line.y) - 1, BUCKETS).astype(int)
            mean = moving_mean(line.y.clip(-LARGEST, LARGEST), panel.window)
            axes.plot(shown, mean[shown], color=line.colour, linewidth=1.5)
    low, high = axes.dataLim.intervaly
    if panel.top is not None and low < panel.top < high:
        low = max(low, -panel.top)
        axes.set_ylim(low - 0.04 * (panel.top - low), panel.top)
    elif 0 <= high - low < 1e-3 * abs(high):
        # Rounding error would otherwise fill the panel.
        axes.set_ylim(low - 1e-3 * abs(high), high + 1e-3 * abs(high))


def _pen(line: Line) -> dict[str, Any]:
    if line.style == "dots":
        dot = {"marker": "o", "markersize": 3 * line.width, "clip_on": False}
        return {"color": line.colour, "linestyle": "", **dot}
    style = "solid" if line.style == "bars" else line.style
    return {"color": line.colour, "linestyle": style, "linewidth": line.width}


def _date_ticks(times: Any, low: float, high: float) -> tuple[list[float], list[str]]:
    """Return round dates between two steps: their places in steps, and their labels."""
    from matplotlib import dates

    start, step, zone = times[0], times[1] - times[0], times.tz or "UTC"
    ends = dates.date2num([start + low * step, start + high * step])
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)
    days = locator.tick_values(*dates.num2date(ends, zone))
    days = days[(ends[0] <= days) & (days <= ends[1])]
    days = days[:: 1 + len(days) // 7]  # More than six labels collide on a phone.
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    firsts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    labels = dates.ConciseDateFormatter(locator, zone, formats, zero_formats=firsts)
    return list(np.interp(days, ends, [low, high])), labels.format_ticks(list(days))
