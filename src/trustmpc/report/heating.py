"""The page and the summary of a house's backtest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.heating import Run
from trustmpc.report.drawing import AMBER, GREY, INK, TEAL, Chart, Line, Panel, held
from trustmpc.report.formats import UNSEEN, money, number, percent, span
from trustmpc.report.page import Card, Page
from trustmpc.report.tables import status_names

CLOSE_UP_DAYS = 4
# Below this, the house's mass is more assumed than measured.
MASS_SHOWN = 0.8
ASSUMPTIONS = (
    "Both runs are of the house as it was fitted to this log, under the logged weather and with "
    "the heat of people and appliances that the log implies. The real house differs from that.",
    "The thermostat holds its set-point exactly, as far as the equipment's power allows.",
    "The controller had no weather forecast, and predicted its own.",
    "The bills are for this equipment's energy alone, without fixed charges.",
)


@dataclass(frozen=True)
class HeatingReport:
    """`log` has the measured columns, with a row for each step of the run."""

    run: Run
    log: pd.DataFrame
    title: str
    notes: Sequence[str]

    @property
    def own(self) -> Run:
        assert self.run.thermostat is not None
        return self.run.thermostat

    def summary(self) -> dict[str, Any]:
        """Return plain data. Discomfort is in kelvin-hours, and temperatures in degrees Celsius."""
        house, day = self.run.controller.house, self.run.controller.horizon
        controllers = {
            name: {
                "bill": run.bill,
                "energy_kwh": run.energy,
                "discomfort": run.discomfort,
                "mean_indoor": float(run.indoor.mean()),
                "most_changes_a_day": int(np.convolve(np.diff(run.setpoint) != 0, [1] * day).max()),
            }
            for name, run in (("adaptive", self.run), ("thermostat", self.own))
        }
        return {
            "steps": len(self.log),
            "step_minutes": house.dt / 60,
            "saving": self.own.bill - self.run.bill,
            "controllers": controllers,
            "house": {
                key: getattr(house, key) for key in ("loss", "capacity", "power", "mass_shown")
            },
            "logged_kwh": float(self.log["used"].sum() * house.dt / 3600),
            "notes": [*self.notes, *self._cautions()],
        }

    def steps(self) -> pd.DataFrame:
        """Return a row for each step. Temperatures are those at its end."""
        run, own = self.run, self.own
        columns = {"time": self.log.index, "price": run.price, "comfort": own.setpoint}
        columns |= {"setpoint": run.setpoint, "indoor": run.indoor, "used_kw": run.used}
        columns |= {"thermostat_indoor": own.indoor, "thermostat_kw": own.used}
        return pd.DataFrame(columns | {"status": status_names(run.status)})

    @property
    def page(self) -> Page:
        facts, controller = self.summary(), self.run.controller
        ours, own = facts["controllers"].values()
        house, saving = controller.house, facts["saving"]
        acting, cold, warm = (
            ("Cooling", "warm", "colder") if house.cooling else ("Warming", "cold", "warmer")
        )
        share, days = saving / (abs(own["bill"]) or np.inf), len(self.log) / controller.horizon
        amount = f"{self._money(abs(saving))}, or {percent(abs(share))} of the bill"
        headline = f"{acting} ahead {'saves' if saving > 0 else 'costs'} {amount}."
        if abs(share) < UNSEEN:
            headline = f"{acting} ahead saves nothing at these prices."
        moved = self.run.setpoint != self.own.setpoint
        mass = "The temperature moved enough in the log to measure both."
        if house.mass_shown < MASS_SHOWN:
            mass = (
                "The temperature moved too little in the log to show how much heat it can store. "
                "So that is partly taken from a typical house, and the saving is rough. The "
                "controller learns it while it runs."
            )
        cards = [
            Card(
                "Money",
                f"{self._money(ours['bill'])}, against your thermostat's "
                f"{self._money(own['bill'])}",
                f"It uses {ours['energy_kwh']:,.0f} kWh against {own['energy_kwh']:,.0f}. The log "
                f"has {facts['logged_kwh']:,.0f}.",
            ),
            Card(
                "Comfort",
                f"{ours['discomfort']:,.1f} kelvin-hours too {cold}, against your thermostat's "
                f"{own['discomfort']:,.1f}",
                f"The house is {abs(ours['mean_indoor'] - own['mean_indoor']):.1f} K {warm} on "
                f"average. The set-point is {warm} than yours {moved.mean():.0%} of the time, and "
                f"changes at most {ours['most_changes_a_day']} times a day.",
            ),
            Card(
                "House",
                f"Loses {number(house.loss, 2)} kW, and stores {number(house.capacity, 2)} kWh, "
                "for each kelvin",
                mass,
            ),
        ]
        return Page(
            self.title,
            span(len(self.log), self.log.index),
            headline,
            f"That is over {days:.0f} days, against your own thermostat on your schedule.",
            cards,
            charts=self._charts,
            notes=facts["notes"],
            assumptions=ASSUMPTIONS,
        )

    def _cautions(self) -> Iterator[str]:
        tariff = self.run.controller.tariff
        if tariff is not None:
            yield from tariff.notes
            if tariff.tiered:
                yield "Energy is priced at the tariff's first tier."
            if tariff.demand:
                yield (
                    "The tariff's demand charge is left out. Buying heat ahead can raise your peak "
                    f"by up to {number(self.run.used.max(), 2)} kW; weigh that against the saving."
                )

    def _money(self, amount: float) -> str:
        tariff = self.run.controller.tariff
        return money(amount, None if tariff is None else tariff.currency)

    def _charts(self) -> Iterator[Chart]:
        run, own, times, day = self.run, self.own, self.log.index, self.run.controller.horizon
        saved = np.cumsum(run.price * (own.used - run.used)) * run.controller.house.dt / 3600
        length = min(CLOSE_UP_DAYS * day, len(times))
        # The days whose saving is the median, so that they are neither the best nor the worst.
        firsts = np.arange(0, len(times) - length + 1, day)
        first = firsts[np.argsort(saved[firsts + length - 1] - saved[firsts])[len(firsts) // 2]]
        shown = slice(first, first + length)
        comfort, ends = own.setpoint[shown].repeat(2), np.arange(1, length + 1)
        reach = comfort + run.controller.loop.balance.sign * run.controller.settings["above"]
        indoor = [
            held("your schedule", own.setpoint[shown], AMBER, band=(comfort, reach)),
            Line("your thermostat", own.indoor[shown], GREY, width=1.4, x=ends),
            Line("trustmpc", run.indoor[shown], TEAL, width=1.8, x=ends),
        ]
        power = [
            held("your thermostat", own.used[shown], GREY),
            held("trustmpc", run.used[shown], TEAL, width=1.4),
        ]
        panels = [
            Panel("Indoor temperature, °C", indoor),
            Panel("Price of a kWh", [held("", run.price[shown], INK)]),
            Panel("Power at the meter, kW", power),
        ]
        caption = "Four days with a typical saving. The set-point stays in the shaded band."
        yield Chart("The indoor temperature", caption, panels, times=times[shown])
        total = [Panel("Saved so far", [Line("", saved, TEAL, width=1.8)])]
        yield Chart("The saving", "Against your own thermostat.", total, times=times)
