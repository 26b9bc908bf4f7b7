"""The report on a battery, for someone who pays the bill."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.battery import Levels
from trustmpc.battery.study import MEAN_OF_DAYS, Study
from trustmpc.report import formats
from trustmpc.report.bill_charts import bill_charts
from trustmpc.report.formats import UNKNOWN, number, percent
from trustmpc.report.page import Card, Page, TextTable
from trustmpc.report.tables import status_names
from trustmpc.stepping import Status

YEAR_IN_HOURS = 8760
# Two bills that differ by less than this share of the possible saving may differ by chance.
CHANCE = 0.002
TITLES = {
    "none": "No battery",
    "self-consumption": "Self-consumption",
    "schedule": "Your schedule",
    "mpc": "MPC",
    "adaptive": "Adaptive",
    "adaptive-no-forecast": "Adaptive, no forecast",
}


@dataclass(frozen=True, eq=False)
class BillReport:
    """A battery's study as a page, as plain data and as a row for each step.

    Attributes
    ----------
    times
        The evenly spaced time stamps of the steps.
    starts
        The start of each step on the local clock.
    published
        The time of day at which the next day's prices came out, if the study had one.
    """

    study: Study
    title: str
    times: pd.DatetimeIndex
    starts: pd.DatetimeIndex
    currency: str | None = None
    published: str | None = None
    notes: Sequence[str] = ()

    @property
    def page(self) -> Page:
        tables = [self._bills(), *([self._sizes()] if len(self.study.sizes) > 1 else [])]
        return Page(
            self.title,
            formats.span(len(self.starts), self.starts),
            self._headline(),
            self._context(),
            [self._risk(), self._use(), self._forecast()],
            [*tables, self._months()],
            lambda: bill_charts(self.study, self.times, TITLES[self.study.baseline]),
            self.notes,
            list(self._assumptions()),
        )

    def summary(self) -> dict[str, Any]:
        study, run = self.study, self.study.run
        controllers = {
            name: {
                "bill": each.bill,
                "saving": study.runs["none"].bill - each.bill,
                "cycles": each.cycles,
                "peak_import": each.peak_import,
                "violations": each.violations,
                "curtailed": float(each.curtailed.sum() * study.history.site.hours),
            }
            for name, each in study.runs.items()
        }
        guard = {
            "baseline": study.baseline,
            "bound": study.bound,
            "worst_loss": study.worst_loss,
            "active_steps": int(run.steps_with(Status.GUARD_ACTIVE).sum()),
        }
        return {
            "steps": len(run.bills),
            "currency": self.currency,
            "battery": study.history.site.arguments(),
            "optimal_bill": run.optimal_bill,
            "optimum_is_exact": run.optimum_is_exact,
            "controllers": controllers,
            "guard": None if math.isnan(study.bound) else guard,
            "months": {str(month): dict(bills) for month, bills in self._by_month().iterrows()},
            "sizes": [asdict(size) for size in study.sizes],
            "settings": {
                "horizon": run.controller.horizon,
                "slack": study.line_up.slack,
                "allowance": study.line_up.allowance,
                "published": self.published,
            },
            "notes": list(self.notes),
            "assumptions": list(self._assumptions()),
        }

    def steps(self) -> pd.DataFrame:
        run, history = self.study.run, self.study.history
        return pd.DataFrame(
            {
                "time": self.times,
                "load_kw": history.actual[:, 0],
                "solar_kw": history.actual[:, 1],
                "buy": history.buy,
                "sell": history.sell,
                "stored_kwh": run.stored[:-1],
                **dict(zip(Levels._fields, run.levels.T, strict=True)),
                "grid_kw": run.grid,
                "curtailed_kw": run.curtailed,
                "bill": run.bills,
                "baseline_bill": self.study.runs[self.study.baseline].bills,
                "credit": run.credit,
                "status": status_names(run.status),
            }
        )

    @cached_property
    def _decimals(self) -> int:
        """One number of decimals for the whole page, so that its figures add up."""
        return 2 if np.abs(self.study.runs["none"].bills).sum() < 20_000 else 0

    def _money(self, amount: float, unit: bool = True) -> str:
        text = f"{amount:z,.{self._decimals}f}"
        return f"{text} {self.currency}" if unit and self.currency else text

    @property
    def _rule(self) -> str:
        return TITLES[self.study.baseline].lower()

    def _headline(self) -> str:
        run, saved = self.study.run, float(self.study.savings.sum())
        result = (
            f"pay {self._money(run.bill)}" if run.bill >= 0 else f"earn {self._money(-run.bill)}"
        )
        if self._money(saved) == self._money(0.0):
            return f"With Adaptive you would {result}, the same as with {self._rule}."
        words = ("less", "more") if run.bill >= 0 else ("more", "less")
        difference = f"{self._money(abs(saved))} {words[saved < 0]}"
        return f"With Adaptive you would {result}: {difference} than with {self._rule}."

    def _context(self) -> str:
        study, run = self.study, self.study.run
        rule, saved = study.runs[study.baseline].bill, float(study.savings.sum())
        text = (
            f"The bill is {self._money(study.runs['none'].bill)} with no battery, "
            f"{self._money(rule)} with {self._rule}, {self._money(run.bill)} with Adaptive, and "
            f"{'' if run.optimum_is_exact else 'at least '}{self._money(run.optimal_bill)} with "
            "perfect foresight."
        )
        if self._money(rule - run.optimal_bill) == self._money(0.0):
            return f"{text} At these prices nothing can do better than {self._rule}."
        if saved > 0:
            share = percent(saved / (rule - run.optimal_bill))
            return f"{text} So Adaptive takes {share} of what {self._rule} leaves to be saved."
        return text

    def _risk(self) -> Card:
        study, worst = self.study, self._money(self.study.worst_loss)
        behind = f"It was {'never' if worst == self._money(0.0) else f'at worst {worst}'} behind"
        if math.isnan(study.bound):
            return Card("Risk", "No guard", f"{behind} {self._rule}, but nothing bounds that.")
        text = f"That is guaranteed against {self._rule}, whatever is predicted. {behind}."
        return Card("Risk", f"At most {self._money(study.bound)} could have been lost", text)

    def _use(self) -> Card:
        run, rule = self.study.run, self.study.runs[self.study.baseline]
        ours, theirs = (number(each.peak_import, 3) for each in (run, rule))
        text = (
            f"With {self._rule} it makes {rule.cycles:,.0f}. The peak import is {ours} kW, against "
            f"{theirs} kW."
        )
        load, solar = self.study.history.actual.T
        beyond_solar = np.fmax(-run.grid - np.maximum(solar - load, 0.0), 0.0)
        if (sold := beyond_solar.sum() * self.study.history.site.hours) >= 1:
            text += (
                f" It sells {sold:,.0f} kWh from the battery to the grid, which your contract and "
                "inverter must allow."
            )
        if run.violations or rule.violations:
            text += (
                f" The import limit was passed in {formats.steps(run.violations)}, against "
                f"{rule.violations:,}."
            )
        return Card("Battery", f"{run.cycles:,.0f} full cycles", text)

    def _forecast(self) -> Card:
        study = self.study
        if "adaptive-no-forecast" not in study.runs:
            left = self._money(study.run.bill - study.run.optimal_bill)
            text = f"Adaptive predicted from the past. A perfect forecast could add at most {left}."
            return Card("Forecast", "None was given", text)
        without = study.runs["adaptive-no-forecast"].bill
        added, text = without - study.run.bill, f"Without it the bill is {self._money(without)}."
        if abs(added) <= CHANCE * (study.runs["none"].bill - study.run.optimal_bill):
            return Card("Forecast", "Adds next to nothing", text)
        return Card(
            "Forecast", f"{'Saves' if added > 0 else 'Costs'} {self._money(abs(added))}", text
        )

    def _bills(self) -> TextTable:
        study, runs = self.study, self.study.runs.values()
        bills = [*(run.bill for run in runs), study.run.optimal_bill]
        best = "Perfect foresight" + ("" if study.run.optimum_is_exact else " (lower bound)")
        columns = {
            "Control": [*(TITLES[name] for name in study.runs), best],
            "Bill": [self._money(bill, False) for bill in bills],
            "Saving": [self._money(bills[0] - bill, False) for bill in bills],
            "Full cycles": [*(f"{run.cycles:,.0f}" for run in runs), UNKNOWN],
            "Peak import, kW": [*(f"{run.peak_import:,.1f}" for run in runs), UNKNOWN],
        }
        caption = "The saving is on the bill with no battery. A negative bill is income."
        return TextTable.of(columns, "Bills", caption, [*study.runs].index("adaptive"))

    def _sizes(self) -> TextTable:
        sizes, site = self.study.sizes, self.study.history.site
        years = self.study.history.measured.sum() * site.hours / YEAR_IN_HOURS
        capacities = np.array([0.0, *(size.capacity for size in sizes)])
        saved = self.study.runs["none"].bill - np.array([size.adaptive for size in sizes])
        added = np.diff(saved, prepend=0.0) / np.diff(capacities) / years
        columns = {
            "Capacity": [f"{size.capacity:g} kWh" for size in sizes],
            "Self-consumption": [self._money(size.self_consumption, False) for size in sizes],
            "Adaptive": [self._money(size.adaptive, False) for size in sizes],
            "Perfect foresight": [self._money(size.optimal_bill, False) for size in sizes],
            "Saving a year": [self._money(amount / years, False) for amount in saved],
            "For each added kWh": [f"{amount:z,.2f}" for amount in added],
        }
        caption = (
            "A larger battery pays while its last column, times the years that it will last, is "
            "more than the price of a kWh of capacity."
        )
        if years < 0.9:
            caption += " The data cover less than a year, so other seasons may differ."
        return TextTable.of(columns, "Sizes", caption, capacities[1:].tolist().index(site.capacity))

    def _by_month(self) -> pd.DataFrame:
        bills = pd.DataFrame({name: run.bills for name, run in self.study.runs.items()})
        return bills.groupby(self.starts.to_period("M")).sum()

    def _months(self) -> TextTable:
        months, rule = self._by_month(), self.study.baseline
        shown = {TITLES[name]: months[name] for name in ("none", rule, "adaptive")}
        shown["Adaptive saves"] = months[rule] - months["adaptive"]
        columns = {name: [self._money(x, False) for x in bills] for name, bills in shown.items()}
        names = [month.strftime("%b %Y") for month in months.index]
        return TextTable.of(
            {"Month": names, **columns}, "Months", f"The saving is on {self._rule}."
        )

    def _assumptions(self) -> Iterator[str]:
        run, history = self.study.run, self.study.history
        site, ahead = history.site, f"{run.controller.horizon * history.site.hours:g} hours"
        wear = f"wear of {site.wear:g} for each kWh delivered" if site.wear else "no cost of wear"
        yield (
            f"The battery holds {site.capacity:g} kWh, charges at {site.power:g} kW, returns "
            f"{percent(site.efficiency)} of what it draws, and starts empty. The bill is for "
            f"energy alone, with {wear}, and no standing or demand charge."
        )
        yield (
            "Load and solar power are netted within each step, and the inverter follows the meter "
            "between the levels that it is given."
        )
        if self.published:
            yield f"The next day's prices come out at {self.published}. Later ones are predicted."
        else:
            yield (
                f"Prices are known {ahead} ahead. If they come out once a day, as on a day-ahead "
                "market, say when with --published."
            )
        if history.forecast is not None:
            yield (
                f"A forecast without issue times is taken as known {ahead} ahead. If it came out "
                "later than that, these results flatter it."
            )
        yield (
            "Adaptive starts untrained, and learns only from what has already happened. MPC plans "
            f"on the forecast as it is or, with none, on the mean of the last {MEAN_OF_DAYS} days."
        )
        if filled := int(np.sum(~history.measured)):
            yield f"The battery rests through {formats.steps(filled)} with no reading, unbilled."
        if not run.optimum_is_exact:
            yield (
                "Perfect foresight is a lower bound, since some prices are negative, selling pays "
                "more than buying, or the load passes the import limit."
            )
