"""The charts of a battery's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.battery import Run
from trustmpc.battery.rules import local_starts
from trustmpc.battery.study import Study
from trustmpc.report.drawing import (
    AMBER,
    GREY,
    INK,
    MOST_LABELS,
    PLUM,
    TEAL,
    Chart,
    Line,
    Panel,
    held,
)
from trustmpc.timeline.clocks import to_times
from trustmpc.timeline.steps import DAY

# The runs that the charts compare, with their labels and colours.
SHOWN = {
    "none": ("No battery", GREY),
    "best-rule": ("Best simple rule", AMBER),
    "adaptive": ("Adaptive", TEAL),
}
PART_TITLES = {"energy": "Energy", "demand": "Demand", "fixed": "Fixed", "minimum": "Minimum"}


def months_of(study: Study) -> pd.PeriodIndex:
    return to_times(local_starts(study.history)).to_period("M")


def monthly_peaks(study: Study, run: Run) -> pd.Series:
    """Return each month's highest import, as a mean over the first demand charge's interval."""
    history = study.history
    imports: Any = pd.Series(np.maximum(run.grid, 0.0), to_times(local_starts(history)))
    if history.tariff and history.tariff.demand:
        interval = pd.Timedelta(minutes=history.tariff.demand[0].minutes)
        imports = imports.groupby(imports.index.floor(interval)).mean()
    return imports.groupby(imports.index.to_period("M")).max()


def bill_charts(study: Study, times: Any, money: str) -> Iterator[Chart]:
    """Yield the bill by part and by month, the peaks, and then how the battery was used."""
    history, months = study.history, months_of(study)
    runs = {name: study.runs[name] for name in SHOWN}
    names = [
        f"{month.strftime('%b')}\n{month.year if not place or month.month == 1 else ''}"
        for place, month in enumerate(months.unique())
    ]
    if len(names) > MOST_LABELS:
        names = [month.strftime("%b\n%Y") for month in months.unique()]

    def bars(title: str, caption: str, unit: str, groups: Any, values: Any) -> Chart:
        lines = [
            Line(label, np.array(values(runs[name])), colour, "bars")
            for name, (label, colour) in SHOWN.items()
        ]
        return Chart(title, caption, [Panel(unit, lines)], groups=groups)

    parts = [part for part in PART_TITLES if any(run.parts[part].any() for run in runs.values())]
    if len(parts) > 1:
        yield bars(
            "The bill by part",
            "Energy is what the kWh cost, less what exports earned.",
            money,
            [PART_TITLES[part] for part in parts],
            lambda run: [run.parts[part].sum() for part in parts],
        )
    yield bars(
        "The bill by month",
        "A negative bill is income.",
        money,
        names,
        lambda run: pd.Series(run.bills).groupby(months).sum(),
    )
    charged = bool(history.tariff and history.tariff.demand)
    yield bars(
        "Monthly peaks",
        "The highest import of each month" + ("." if charged else ", which is not charged for."),
        "kW",
        names,
        lambda run: monthly_peaks(study, run),
    )

    days, peak = local_starts(history) // DAY, int(runs["none"].grid.argmax())
    steps = np.flatnonzero(days == days[peak])
    if len(steps) > 1:
        day = slice(steps[0], steps[-1] + 1)
        none, rule, ours = (f"{max(run.grid[day].max(), 0):,.1f} kW" for run in runs.values())
        caption = (
            f"On {times[peak]:%d %b %Y} the import reaches {none} with no battery, {rule} with the "
            f"best simple rule, and {ours} with Adaptive."
        )
        panels = _close_up(study, day)[::-1]
        yield Chart("The day of the highest peak", caption, panels, times=times[day])

    saved = runs["best-rule"].parts["energy"] - runs["adaptive"].parts["energy"]
    length = min(7 * history.site.steps_per_day, len(times))
    weeks = saved[: len(times) // length * length].reshape(-1, length).sum(axis=1)
    order = np.argsort(weeks, kind="stable")
    chosen = {order[len(order) // 2]: "A typical week", order[0]: "The worst week"}
    for week, title in chosen.items() if len(weeks) > 1 else [(0, "The first days")]:
        span = slice(week * length, (week + 1) * length)
        caption = (
            f"From {times[span.start]:%d %b %Y}. Adaptive paid {abs(weeks[week]):,.2f} "
            f"{'less' if weeks[week] >= 0 else 'more'} for energy than the best simple rule."
        )
        yield Chart(title, caption, _close_up(study, span), times=times[span])


def _close_up(study: Study, steps: slice) -> list[Panel]:
    def lines(quantity: str, names: list[str], draw: Any) -> list[Line]:
        return [
            draw(label, getattr(study.runs[name], quantity)[steps], colour, width=width)
            for (name, (label, colour)), width in zip(SHOWN.items(), (1, 1, 1.5), strict=True)
            if name in names
        ]

    history = study.history
    prices = [held("sell", history.sell[steps], PLUM), held("buy", history.buy[steps], INK)]
    return [
        Panel("price of a kWh", prices),
        Panel("stored energy (kWh)", lines("stored", [*SHOWN][1:], Line)),
        Panel("power from the grid (kW)", lines("grid", [*SHOWN], held)),
    ]
