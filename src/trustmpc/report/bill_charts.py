"""The charts of a battery's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trustmpc.battery.study import Study
from trustmpc.report.drawing import AMBER, GREY, INK, PLUM, TEAL, Chart, Line, Panel


def bill_charts(study: Study, times: Any, rule: str) -> Iterator[Chart]:
    """Yield the saving over time, a typical week and the worst. `rule` names the baseline."""
    saved = Line("", np.r_[0.0, np.cumsum(study.savings)], TEAL, width=1.6)
    caption = f"What Adaptive has saved on the bill of {rule.lower()}."
    yield Chart("Saving so far", caption, [Panel("money", [saved])], times=times)

    length = min(7 * study.history.site.steps_per_day, len(times))
    weeks = study.savings[: len(times) // length * length].reshape(-1, length).sum(axis=1)
    order = np.argsort(weeks, kind="stable")
    chosen = {order[len(order) // 2]: "A typical week", order[0]: "The worst week"}
    for week, title in chosen.items() if len(weeks) > 1 else [(0, "The first days")]:
        steps = slice(week * length, (week + 1) * length)
        verb = "saved" if weeks[week] >= 0 else "lost"
        caption = (
            f"From {times[steps.start]:%d %b %Y}. Adaptive {verb} {abs(weeks[week]):,.2f} against "
            f"{rule.lower()}."
        )
        yield Chart(title, caption, _week(study, steps, rule), times=times[steps])


def _week(study: Study, steps: slice, rule: str) -> list[Panel]:
    history, ours, theirs = study.history, study.run, study.runs[study.baseline]
    none = study.runs["none"]
    return [
        Panel(
            "price of a kWh",
            [Line("sell", history.sell[steps], PLUM), Line("buy", history.buy[steps], INK)],
        ),
        Panel(
            "stored energy (kWh)",
            [
                Line(rule, theirs.stored[steps], AMBER),
                Line("Adaptive", ours.stored[steps], TEAL, width=1.5),
            ],
        ),
        Panel(
            "power from the grid (kW)",
            [
                Line("No battery", none.grid[steps], GREY),
                Line(rule, theirs.grid[steps], AMBER),
                Line("Adaptive", ours.grid[steps], TEAL, width=1.5),
            ],
        ),
    ]
