"""The charts of a study."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, cycle
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.evaluation.study import Study
from trustmpc.report.drawing import (
    AMBER,
    CLOSE_UP,
    GREY,
    INK,
    PALETTE,
    RED,
    TEAL,
    Chart,
    Line,
    Panel,
    largest,
)
from trustmpc.report.formats import number, steps, title
from trustmpc.report.tables import prediction_errors, reading
from trustmpc.stepping import Status
from trustmpc.theory import trust_curve

MOST_RUNS = 12
# Cost curves that stay below this share of the chart's height are drawn again, on their own scale.
FLAT = 0.2


class Charts:
    """Builds each chart that has something to show. `channels` and `times` label them."""

    def __init__(self, study: Study, channels: Sequence[str], times: Any) -> None:
        self.study, self.channels, self.times = study, channels, times
        self.run, self.history, self.system = study.run, study.history, study.history.system
        self.subject = title(study.subject)
        palette = cycle(PALETTE)
        self.colours = {n: GREY if n == study.baseline else next(palette) for n in study.runs}
        self.disturbed = study.has_forecast or np.any(self.history.actual != self.system.nominal)
        self.shown, self.selection = main_channels(study)

    def all(self, of_worth: dict[str, Chart]) -> dict[str, Chart]:
        """Return the charts by name, in the order of the page."""
        system, plant = self.system, self.history.plant
        u_min, u_max = system.u_min[None], system.u_max[None]
        charts = {
            "cost": self.cost(),
            "forecast": self.forecast(),
            "close-up": self.close_up(),
            **of_worth,
            "trust": self.trust(),
            "fixed-trust": self.fixed_trust(),
            "guard": self.guard(),
            "states": self._signals(
                "outputs", system.state_names, plant.x_min, plant.x_max, system.P
            ),
            "price": self.price(),
            "inputs": self._signals("inputs", system.input_names, u_min, u_max, system.M),
        }
        return {name: chart for name, chart in charts.items() if chart}

    def forecast(self) -> Chart | None:
        if not self.disturbed:
            return None
        short = len(self.history.actual) <= 2 * CLOSE_UP
        panels = [self._channel(c, 0, corrected=short) for c in self.shown]
        heading = "Forecast against actual" if self.study.has_forecast else "The actuals"
        return self._over_time(heading, "The whole run." + self.selection, panels)

    def close_up(self) -> Chart | None:
        start = len(self.history.actual) - CLOSE_UP
        predicts = self.study.has_forecast or np.ptp(self.run.corrected_forecast, axis=0).any()
        if not (self.disturbed and predicts) or start <= CLOSE_UP:
            return None
        caption = f"The last {steps(CLOSE_UP)}, with what {self.subject} expected just before each."
        panels = [self._channel(c, start, corrected=True) for c in self.shown]
        return self._over_time("The corrected forecast", caption + self.selection, panels)

    def trust(self) -> Chart | None:
        if not self.study.has_forecast:
            return None
        learners = {
            name: run.trust
            for name, run in self._compared().items()
            if name == self.study.subject
            or (name != self.study.without_forecast and np.ptp(run.trust) > 0)
        }
        panels = [
            Panel(self.channels[c], [self._line(n, trust[:, c]) for n, trust in learners.items()])
            for c in self.shown
        ]
        caption = (
            "The weight on the forecast: 0 ignores it and 1 takes it as given. A learner that also "
            "predicts from past actuals may give even a good forecast little weight."
        )
        return self._over_time("Trust over time", caption + self.selection, panels)

    def cost(self) -> Chart:
        study = self.study
        optimum = self.history.optimum if math.isfinite(study.optimal_cost) else None
        least = 0.0 if optimum is None else optimum.stage_costs
        with np.errstate(all="ignore"):
            lines = {
                name: self._line(name, np.cumsum(run.stage_costs - least))
                for name, run in self._compared().items()
            }
        ends = (lines[name].y.max() for name in (study.subject, study.baseline or study.subject))
        top = 1.6 * max((end for end in ends if math.isfinite(end)), default=math.inf)
        heading = "Cost so far" if optimum is None else "Cost so far, above the optimum"
        caption = "Lower is better."
        if optimum is not None:
            caption += " Where a line is flat, that controller does as well as perfect foresight."
        if cut := [line.label for line in lines.values() if 0 < top < line.y.max()]:
            caption += f" Off the top of the chart: {', '.join(reversed(cut))}."
        panels = [Panel("", list(lines.values()), top or None)]
        sizes = np.array([np.abs(line.y).max() for line in lines.values()])
        flat = sizes < FLAT * np.fmin(top, sizes.max())
        if flat.sum() > 1 and sizes[flat].max() > study.negligible_cost:
            panels.append(Panel("The lowest lines, enlarged", [*compress(lines.values(), flat)]))
        return self._over_time(heading, caption, panels)

    def fixed_trust(self) -> Chart | None:
        if not (self.study.has_forecast and self.run.has_optimum and self.history.price is None):
            return None
        curve = trust_curve(self.history, self.study.horizon)
        ends, (epsilon, scale) = np.array([0.0, 1.0]), prediction_errors(self.study)
        lines = [Line("Fixed trust", curve.costs, AMBER, width=1.6, x=curve.trusts)]
        best = np.array([curve.best_trust]), np.array([curve.best_cost])
        lines += [
            Line("Best fixed trust", best[1], AMBER, "dots", 2, best[0]),
            Line(self.subject, np.full(2, self.run.cost), TEAL, width=1.6, x=ends),
        ]
        if math.isfinite(optimum := self.study.optimal_cost):
            lines.append(Line("Optimum", np.full(2, optimum), INK, "dashed", 0.8, ends))
        caption = (
            f"With hindsight the best single trust is {curve.best_trust:.2f}, and costs "
            f"{number(curve.best_cost)}. The forecast's prediction error ε is {number(epsilon)}"
        )
        if scale > 0:
            caption += f", or {number(epsilon / scale, 3)} times the error of having no forecast"
        panel = Panel("", lines, 4 * max(curve.costs[0], self.run.cost) or None)
        return Chart("Cost against fixed trust", f"{caption}.", [panel], "trust")

    def guard(self) -> Chart | None:
        guard = self.study.guard
        if guard is None:
            return None
        credit, active = self.run.credit, self.run.steps_with(Status.GUARD_ACTIVE)
        lines = [self._line(self.study.subject, credit)]
        if active.any():
            lines.append(Line("Guard stepped in", np.where(active, credit, np.nan), RED, "dots"))
        panels = [Panel("Credit", lines)]
        if self.study.baseline and self.study.shows_the_bound:
            so_far = self.study.ratio_so_far[: None if guard.includes_terminal_cost else -1]
            lines = [self._line(self.study.subject, so_far)]
            if self.study.guards_the_baseline and not guard.allowance:
                bound = np.full(len(so_far), 1 + guard.slack)
                lines.insert(0, Line("1 + slack", bound, INK, "dashed", 0.8))
            panels.append(Panel(f"Cost so far / {title(self.study.baseline)}", lines))
        caption = (
            "Credit is the cost that the guard may still risk on advice. It is earned by keeping "
            f"under the bound, and {number(guard.credit)} was left at the end."
        )
        return self._over_time("The guard", caption, panels)

    def price(self) -> Chart | None:
        if (price := self.history.price) is None:
            return None
        dt = self.system.dt
        price, time = (price * 3600 / dt, "an hour") if dt else (price, "a step")
        x = np.arange(len(price))[-CLOSE_UP:]
        names = dict.fromkeys([self.study.baseline or self.study.subject, self.study.subject])
        panels = []
        for i, label in enumerate(self.system.input_names[:3]):
            panels.append(Panel(f"Price of {label}", [Line("Price", price[x, i], AMBER, x=x)]))
            lines = [replace(self._line(n, self.study.runs[n].inputs[x, i]), x=x) for n in names]
            panels.append(Panel(label, lines))
        caption = f"The last {steps(len(x))}. A price is for one unit of the input for {time}."
        return self._over_time("Inputs against their price", caption, panels)

    def _signals(
        self, kind: str, labels: Sequence[str], low: Matrix, high: Matrix, weight: Matrix
    ) -> Chart:
        """Draw the subject's states or inputs over the baseline's, with their limits."""
        names = dict.fromkeys(n for n in (self.study.baseline, self.study.subject) if n is not None)
        values = getattr(self.run, kind)
        noun = kind if kind == "inputs" else f"{reading(self.system)}s"
        with np.errstate(all="ignore"):
            costs = weight.diagonal()[: values.shape[1]] * values.var(axis=0)
        shown, selection = largest(costs, noun)
        panels = []
        for i in shown:
            lines = [self._line(n, getattr(self.study.runs[n], kind)[:, i], 0.7) for n in names]
            for limit in (low[:, i], high[:, i]):
                if np.isfinite(limit).any():
                    repeated = limit[np.arange(len(values)) % len(limit)]
                    # Over a long run a schedule is a band, which must not hide the states.
                    place = 0 if limit.min() < limit.max() else len(lines)
                    lines.insert(place, Line("Limit", repeated, RED, "dashed", 0.6))
            panels.append(Panel(labels[i], lines))
        caption = "What the plant did." if kind == "outputs" else "What the actuators were told."
        return self._over_time(noun.capitalize(), caption + selection, panels)

    def _channel(self, c: int, start: int, *, corrected: bool) -> Panel:
        x = np.arange(start, len(self.history.actual)) if start else None
        width = 1.1 if corrected else 0.6
        lines = [Line("Actual", self.history.actual[start:, c], INK, width=width, x=x)]
        if np.isfinite(forecast := self.history.next_forecast[start:, c]).any():
            lines.insert(0, Line("Forecast", forecast, AMBER, width=1.6 * width, x=x))
        if corrected:
            expected = self.run.corrected_forecast[start:, c]
            lines.append(Line(f"Expected by {self.subject}", expected, TEAL, width=width, x=x))
        return Panel(self.channels[c], lines)

    def _compared(self) -> dict[str, Any]:
        """Return the runs to draw, with the subject last so that it lies on top."""
        study = self.study
        names = dict.fromkeys([study.subject, *list(study.runs)[:MOST_RUNS], study.baseline])
        return {n: study.runs[n] for n in reversed(names) if n and n != study.without_guard}

    def _line(self, name: str, y: Vector, width: float = 1.3) -> Line:
        if name == self.study.without_forecast:
            return Line(title(name), y, TEAL, "dashed", 1.0)
        return Line(title(name), y, self.colours[name], width=width)

    def _over_time(self, heading: str, caption: str, panels: list[Panel]) -> Chart:
        return Chart(heading, caption, panels, times=self.times)


def main_channels(study: Study) -> tuple[list[int], str]:
    """Choose the channels that disturb the plant most, and say so if some are left out."""
    system = study.history.system
    sizes = np.abs(study.history.actual - system.nominal).mean(axis=0)
    return largest(sizes * np.abs(system.E).sum(axis=0), "channels")
