"""The report on a battery, for someone who pays the bill."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.battery import Levels, Tariff
from trustmpc.battery.study import Outcome, Study
from trustmpc.report import formats
from trustmpc.report.bill_charts import PART_TITLES, bill_charts, monthly_peaks, months_of
from trustmpc.report.bill_notes import assumptions, rule_in_words, tariff_notes
from trustmpc.report.formats import UNKNOWN, number
from trustmpc.report.page import Card, Page, TextTable
from trustmpc.report.tables import status_names
from trustmpc.stepping import Status

# No battery lasts this many years, so a longer payback is not worth stating.
LONGEST_PAYBACK = 50
# Data for at least this share of a year has seen every season.
WHOLE_YEAR = 0.9
# Two bills that differ by less than this share of the possible saving may differ by chance.
CHANCE = 0.002
COMMAND_COLUMNS = ("mode", "power_kw", "target_kwh", "import_cap_kw")
TITLES = {
    "none": "No battery",
    "self-consumption": "Self-consumption",
    "schedule": "Your schedule",
    "best-rule": "Best simple rule",
    "mpc": "MPC",
    "adaptive": "Adaptive",
    "adaptive-no-forecast": "Adaptive, no forecast",
}


@dataclass(frozen=True, eq=False)
class BillReport:
    """A battery's study as a page, as plain data and as a row for each step.

    Attributes
    ----------
    outcomes
        One for each tariff and size, starting with the study's own.
    times
        The evenly spaced time stamps of the steps.
    tariffs
        All that are compared, if the prices come from tariffs.
    cost
        The price of a kWh of capacity.
    published
        The time of day at which the next day's prices came out, if the study had one.
    """

    study: Study
    outcomes: Sequence[Outcome]
    title: str
    times: pd.DatetimeIndex
    tariffs: Sequence[Tariff] = ()
    data_currency: str | None = None
    cost: float | None = None
    published: str | None = None
    opening: Sequence[str] = ()
    data_notes: Sequence[str] = ()

    @property
    def currency(self) -> str | None:
        return (self.tariffs[0].currency if self.tariffs else None) or self.data_currency

    @property
    def notes(self) -> list[str]:
        on_tariffs = tariff_notes(self.tariffs, self.study.history)
        return [*dict.fromkeys([*self.opening, *self.data_notes, *on_tariffs])]

    @property
    def page(self) -> Page:
        return Page(
            self.title,
            formats.span(len(self.times), self.times),
            self._headline(),
            self._context(),
            [self._risk(), self._use(), self._forecast()],
            [*self._comparison(), self._bills(), self._months()],
            lambda: bill_charts(self.study, self.times, self.currency or "in your currency"),
            self.notes,
            list(assumptions(self.study, self.published, self.cost)),
            self.opening,
        )

    def summary(self) -> dict[str, Any]:
        study, run = self.study, self.study.run
        controllers: dict[str, dict[str, Any]] = {
            name: {
                "bill": each.bill,
                "saving": study.runs["none"].bill - each.bill,
                "parts": {part: float(bills.sum()) for part, bills in each.parts.items()},
                "cycles": each.cycles,
                "peak_import": each.peak_import,
                "violations": each.violations,
                "curtailed": float(each.curtailed.sum() * study.history.site.hours),
            }
            for name, each in study.runs.items()
        }
        controllers["best-rule"] |= {"rule": study.rule.kind, "settings": study.rule.settings}
        first, peaks = self.outcomes[0], {n: monthly_peaks(study, r) for n, r in study.runs.items()}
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
            "tariff": first.tariff,
            "saving_a_year": first.saving_a_year,
            "added_a_year": first.saving_a_year - first.best_rule_saving_a_year,
            "payback_years": self._payback(first),
            "optimal_bill": run.optimal_bill,
            "optimum_is_exact": run.optimum_is_exact,
            "controllers": controllers,
            "guard": None if math.isnan(study.bound) else guard,
            "months": {str(month): dict(bills) for month, bills in self._by_month().iterrows()},
            "peaks": {str(month): dict(kw) for month, kw in pd.DataFrame(peaks).iterrows()},
            "sizes": [
                asdict(each) | {"payback_years": self._payback(each)} for each in self._in_order()
            ],
            "settings": {
                "horizon": run.controller.horizon,
                "slack": study.line_up.slack,
                "allowance": study.line_up.allowance,
                "published": self.published,
                "cost": self.cost,
            },
            "notes": self.notes,
            "assumptions": list(assumptions(study, self.published, self.cost)),
        }

    def steps(self) -> pd.DataFrame:
        run, history = self.study.run, self.study.history
        commands = zip(*run.commands, strict=True)
        return pd.DataFrame(
            {
                "time": self.times,
                "load_kw": history.actual[:, 0],
                "solar_kw": history.actual[:, 1],
                "buy": history.buy,
                "sell": history.sell,
                "stored_kwh": run.stored[:-1],
                **dict(zip(Levels._fields, run.levels.T, strict=True)),
                **dict(zip(COMMAND_COLUMNS, commands, strict=True)),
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
        return formats.money(amount, self.currency if unit else None, self._decimals)

    @property
    def _rule(self) -> str:
        return TITLES[self.study.baseline].lower()

    def _payback(self, outcome: Outcome) -> float | None:
        """Return the years until the savings have paid for the battery, with no interest."""
        if self.cost is None:
            return None
        saving = outcome.saving_a_year
        return self.cost * outcome.capacity / saving if saving > 0.0 else math.inf

    def _headline(self) -> str:
        outcome = self.outcomes[0]
        saving, years = outcome.saving_a_year, self._payback(outcome)
        about = "about " * (self.study.years < WHOLE_YEAR)
        battery = f"A battery of {outcome.capacity:g} kWh"
        text = f"{battery} saves {about}{self._money(saving)} a year"
        if self._money(saving) == self._money(0.0):
            return f"{battery} saves nothing at these prices."
        if saving < 0:
            return f"{battery} adds {about}{self._money(-saving)} a year to the bill."
        if years is None:
            return f"{text}."
        if years > LONGEST_PAYBACK:
            return f"{text}, and would not pay back in {LONGEST_PAYBACK} years."
        return f"{text}, and pays back in {years:.1f} years."

    def _context(self) -> str:
        study, outcome = self.study, self.outcomes[0]
        by_rule = outcome.best_rule_saving_a_year
        added = outcome.saving_a_year - by_rule
        amount = "nothing" if by_rule <= 0.0 else f"{self._money(by_rule)} a year"
        text = f"The best simple rule saves {amount}, and trustmpc "
        if self._money(added) == self._money(0.0):
            text += "adds nothing to that."
        elif added > 0:
            text += f"adds {self._money(added)} to that."
        else:
            text += f"saves {self._money(-added)} less."
        text += f" That rule is {rule_in_words(study.rule)}."
        tariff = study.history.tariff
        if tariff and tariff.demand and not study.history.site.can("cap"):
            text += (
                " Without 'cap' among its modes the inverter cannot hold the peak down, so add "
                "that if it can keep an import limit."
            )
        if study.years < WHOLE_YEAR:
            text += (
                f" The year is scaled up from {365 * study.years:,.3g} days, and other seasons may "
                "differ a lot."
            )
        return text

    def _risk(self) -> Card:
        study, worst = self.study, self._money(self.study.worst_loss)
        saved = float(study.savings.sum())
        lag = "never" if worst == self._money(0.0) else f"at worst {worst}"
        paid = f"{self._money(abs(saved))} {'less' if saved >= 0 else 'more'} than"
        paid = "the same as" if self._money(saved) == self._money(0.0) else paid
        behind = f"Adaptive paid {paid} with {self._rule}, and was {lag} behind."
        if math.isnan(study.bound):
            return Card("Risk", "No guard", f"{behind} Nothing bounds that.")
        if study.run.controller.guarantee != "guaranteed" or math.isinf(study.bound):
            text = "The guard holds the loss down, but its bound is not proved for this bill."
            return Card("Risk", "Monitored", f"{text} {behind}")
        text = f"That is guaranteed against {self._rule}, whatever is predicted. {behind}"
        return Card("Risk", f"At most {self._money(study.bound)} could have been lost", text)

    def _use(self) -> Card:
        run, rule = self.study.run, self.study.rule.run
        ours, theirs = (number(each.peak_import, 3) for each in (run, self.study.runs["none"]))
        text = (
            f"The best simple rule makes {rule.cycles:,.0f}. The peak import is {ours} kW, against "
            f"{theirs} kW with no battery."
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
            what = "forecast" if study.history.site.modes is None else "forecast and inverter"
            text = f"Adaptive predicted from the past. A perfect {what} could add at most {left}."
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
        by_part = {
            title: [*(self._money(run.parts[part].sum(), False) for run in runs), UNKNOWN]
            for part, title in PART_TITLES.items()
            if any(run.parts[part].any() for run in runs)
        }
        columns = {
            "Control": [*(TITLES[name] for name in study.runs), best],
            **(by_part if len(by_part) > 1 else {}),
            "Bill": [self._money(bill, False) for bill in bills],
            "Saving": [self._money(bills[0] - bill, False) for bill in bills],
            "Cycles": [*(f"{run.cycles:,.0f}" for run in runs), UNKNOWN],
            "Peak, kW": [*(f"{run.peak_import:,.1f}" for run in runs), UNKNOWN],
        }
        days = f"{365 * study.years:,.2f}".removesuffix(".00")
        caption = f"For the {days} days of data. A negative bill is income."
        return TextTable.of(columns, "Bills", caption, [*study.runs].index("adaptive"))

    def _in_order(self) -> list[Outcome]:
        """Return the outcomes by tariff as given, and then by size."""
        tariffs = [outcome.tariff for outcome in self.outcomes]
        return sorted(self.outcomes, key=lambda each: (tariffs.index(each.tariff), each.capacity))

    def _comparison(self) -> list[TextTable]:
        """Return the table of tariffs by sizes, if there are several."""
        if len(rows := self._in_order()) == 1:
            return []
        gains, paybacks = [], [self._payback(row) for row in rows]
        for last, row in zip([None, *rows], rows, strict=False):
            saved, capacity = row.saving_a_year, row.capacity
            if last is not None and last.tariff == row.tariff:
                saved, capacity = saved - last.saving_a_year, capacity - last.capacity
            gains.append(saved / capacity)
        amounts = {
            "No battery": [row.none for row in rows],
            "Best rule": [row.best_rule for row in rows],
            "Adaptive": [row.adaptive for row in rows],
            "Saves/year": [row.saving_a_year for row in rows],
        }
        several = len(self.tariffs) > 1
        columns = {
            "Tariff": [str(row.tariff) if several else UNKNOWN for row in rows],
            "kWh": [f"{row.capacity:g}" for row in rows],
            **{name: [self._money(x, False) for x in values] for name, values in amounts.items()},
            "Per kWh": [f"{gain:z,.2f}" for gain in gains],
            "Payback": [
                UNKNOWN if y is None else f"{y:.1f} y" if y <= LONGEST_PAYBACK else "none"
                for y in paybacks
            ],
        }
        caption = (
            "The bills are for the data. Per kWh is the yearly saving from each kWh added to the "
            "size before. A larger battery pays if that, times its life in years, is above its "
            "price for a kWh. "
            "The rest of this answer is for the tariff and the size that were given first."
        )
        title = "Tariffs and sizes" if several else "Sizes"
        return [TextTable.of(columns, title, caption, rows.index(self.outcomes[0]), whole=True)]

    def _by_month(self) -> pd.DataFrame:
        bills = pd.DataFrame({name: run.bills for name, run in self.study.runs.items()})
        return bills.groupby(months_of(self.study)).sum()

    def _months(self) -> TextTable:
        study, months = self.study, self._by_month()
        shown = {TITLES[name]: months[name] for name in ("none", "best-rule", "adaptive")}
        columns = {name: [self._money(x, False) for x in bills] for name, bills in shown.items()}
        before, after = (monthly_peaks(study, study.runs[name]) for name in ("none", "adaptive"))
        columns["Peak, kW"] = [f"{a:,.1f} to {b:,.1f}" for a, b in zip(before, after, strict=True)]
        names = [month.strftime("%b %Y") for month in months.index]
        caption = "The bills, and the peak import with no battery and then with Adaptive."
        return TextTable.of({"Month": names, **columns}, "Months", caption)
