"""A battery in Home Assistant: its sensors, its scripts and its entities."""

import math
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.battery import Adaptive, Battery, Controller, SelfConsumption
from trustmpc.battery.backtest import replay
from trustmpc.battery.history import History, published_until
from trustmpc.battery.scales import MOST_LOAD_OVER_RATING, largest_rating
from trustmpc.battery.site import MODES, check_ratings
from trustmpc.errors import DataError
from trustmpc.integrations.home_assistant.client import Client, as_number
from trustmpc.integrations.home_assistant.config import energy_sources, line
from trustmpc.integrations.home_assistant.equipment import Entities, Equipment, Fault
from trustmpc.integrations.home_assistant.following import Following
from trustmpc.integrations.home_assistant.history import HOUR, metered_powers, statistics
from trustmpc.integrations.home_assistant.meters import (
    FLOWS,
    checked_meters,
    dashboard_meters,
    read_flows,
    solar_forecast,
)
from trustmpc.integrations.home_assistant.prices import PUBLISHED
from trustmpc.tariffs import Tariff
from trustmpc.tariffs.terms import check_keys
from trustmpc.timeline.actuals import Actuals

RATINGS = [name for name in signature(Battery).parameters if name not in ("dt", "modes")]
USUAL_MODES = ("normal", "hold", "charge")
# Meters are stale after this much silence. Each message repeats more, for statistics that are late.
STALE, REPEATED = HOUR, 3 * HOUR
# A gauge is frozen if this share of the capacity has flowed in or out, and it has not moved.
FROZEN = 0.15
REASONS = {
    "normal": "The battery follows the meter",
    "hold": "The stored energy is kept for dearer hours",
    "charge": "Energy is cheaper now than it will be",
    "discharge": "Selling now earns more than keeping the energy",
    "no_charge": "Solar power is worth more exported now than stored",
}


class Inverter(Equipment):
    name = "battery"

    def __init__(self, client: Client, table: dict[str, Any], step: pd.Timedelta) -> None:
        super().__init__(client, table, step)
        check_keys(table, [*RATINGS, "state_of_charge", "keeps_cap", "scripts", "meters"])
        # A script may set the inverter's reserve to `minimum`, so that must not be a default.
        needed = ["capacity", "power", "state_of_charge", *["minimum"] * bool(table.get("scripts"))]
        if absent := [key for key in needed if key not in table]:
            raise DataError(f"[battery] lacks {' and '.join(absent)}; fill that in, and run again")
        self.gauge, self.scripts = str(table["state_of_charge"]), table.get("scripts", {})
        check_keys(self.scripts, MODES)
        check_keys(table.get("meters", {}), [*FLOWS])
        modes = [*(self.scripts or USUAL_MODES), *["cap"] * bool(table.get("keeps_cap"))]
        ratings = {key: table[key] for key in RATINGS if key in table}
        self.site = check_ratings(Battery(**ratings, dt=step.total_seconds(), modes=modes))
        self.meters = checked_meters(client, table.get("meters", {}))
        self.following, self.readings = Following(self.site), pd.Series(dtype=float)
        self.looks_back = 24 * HOUR  # At first, to fill in the time that the service was off.

    @classmethod
    def first_table(cls, client: Client, now: pd.Timestamp) -> str | None:
        if not (batteries := energy_sources(client, "battery")):
            return None
        only = batteries[0] if len(batteries) == 1 else {}
        capacity, gauge = only.get("capacity"), only.get("stat_soc")
        if capacity is None and only.get("entity_capacity"):
            state = client.state(only["entity_capacity"])
            unit = 1000 if state["attributes"].get("unit_of_measurement") == "Wh" else 1
            capacity = _found(as_number(state["state"]) / unit)
        meters, edges = dashboard_meters(client), pd.date_range(end=now, periods=2900, freq="15min")
        seen = metered_powers(client, meters, edges)
        power = _found(pd.Series([*seen["charged"], *seen["discharged"]]).quantile(0.995))
        lows: Any = statistics(client, [gauge], edges, "min", "hour")[gauge][:, 1] if gauge else []
        reserve = _found(min(lows, default=0) * (capacity or 0) / 100)
        lines = [
            "[battery]",
            line("capacity", capacity, "kWh.", 10),
            line("power", power, "kW: the most seen this month. Put in its rating.", 5),
            line("minimum", reserve, "kWh: the least seen. Put in its reserve.", 1),
            line("state_of_charge", gauge, "In percent.", "sensor.battery_level"),
            "\n[battery.scripts]  # One for each mode that it takes. With none it only watches.",
            *(line(mode, None, example="script.inverter") for mode in USUAL_MODES),
            "\n# These meters come from the Energy dashboard. [battery.meters] can name others.",
            *(line(flow, None, example=names) for flow, names in meters.items()),
        ]
        return "\n".join(lines)

    def train(
        self, edges: pd.DatetimeIndex, tariff: Tariff, prices: pd.DataFrame
    ) -> tuple[Controller, str]:
        site, flows = self.site, self._flows(edges)
        controller = Adaptive(site, tariff=tariff)
        known = flows["load"].notna() & prices.notna().all(axis=1)
        if known.sum() < 2 * site.steps_per_day:
            return controller, "There is no history of load and prices yet, so it learns from now."
        since = slice(known.idxmax(), None)
        flows, prices, known = flows[since], prices[since].ffill(), known[since]
        actual = Actuals.marked(flows[["load", "solar"]].ffill(), ~known.to_numpy()[:, None])
        times = pd.DatetimeIndex(flows.index)
        history = History.of(site, actual, tariff=tariff, prices=prices, times=times)
        if tariff.names:
            days = times.tz_localize(None).to_numpy("M8[D]").astype(int)
            history = history.replace(priced=published_until(days, np.array(times.hour), PUBLISHED))
        ours, rule = (
            replay(c, history) for c in (controller, SelfConsumption(site, tariff=tariff))
        )
        return ours.controller, (
            f"Over {known.sum() / site.steps_per_day:.0f} days of your history it would have saved "
            f"{rule.bill - ours.bill:.2f} {self.client.config['currency']}: a bill of "
            f"{ours.bill:.2f}, against {rule.bill:.2f} with self-consumption."
        )

    def read(self, now: pd.Timestamp, controlling: bool) -> dict[str, Any]:
        site, percent = self.site, self.client.number(self.gauge)
        if not 0 <= percent <= 100:
            raise Fault(f"{self.gauge} has no state of charge from 0 to 100%")
        steps = self.looks_back // self.step
        flows = self._flows(pd.date_range(end=now, periods=steps + 1, freq=self.step))
        if flows["load"][now - STALE - self.step :].isna().all():
            raise Fault("the energy meters have had no statistics for an hour; check their sensors")
        self.looks_back, stored = REPEATED, percent / 100 * site.capacity
        # A step's change is counted once, however often the step is read.
        before = math.nan if now in self.readings else self.readings.get(now - self.step, math.nan)
        self.readings = pd.Series(dict(self.readings.iloc[-steps:].items()) | {now: stored})
        battery, grid = flows[["battery", "grid"]].iloc[-1]
        traded = min(abs(battery), abs(grid)) if controlling and battery * grid > 0 else 0.0
        self.following.check(now, before, stored, traded)
        unmoved = self.readings.index[(self.readings == stored)[::-1].cummin()[::-1]]
        if abs(flows["battery"][unmoved[0] :].sum()) * site.hours > FROZEN * site.capacity:
            raise Fault(f"{self.gauge} stays at {percent:g}% while the battery's meters move")
        solar = solar_forecast(self.client)
        return {
            # While it only watches, the controller runs a modelled battery of its own.
            "state": stored if controlling else None,
            "actual": flows[["load", "solar"]].dropna(),
            "forecast": None if solar is None else pd.DataFrame({"load": np.nan, "solar": solar}),
        }

    def take_over(self, controller: Any, now: pd.Timestamp) -> None:
        controller.resume()
        if controller.tariff.demand:  # The modelled battery's peaks are not those of the meter.
            edges = pd.date_range(end=now, periods=366 * 24 * HOUR // self.step, freq=self.step)
            controller.set_peaks(self._flows(edges)["grid"], now)

    def command(self, answer: dict[str, Any]) -> dict[str, Any]:
        return dict(answer["command"])

    def send(self, command: dict[str, Any]) -> None:
        self.client.action(self.scripts[command["mode"]], **self._variables(command))
        self.following.told(command)

    def restoring_actions(self) -> list[dict[str, Any]]:
        if not self.scripts:
            return []
        normal = {"mode": "normal", "power": None, "target": None, "import_cap": None}
        return [{"action": self.scripts["normal"], "data": self._variables(normal)}]

    def restore(self) -> None:
        self.following.told({"mode": "normal"})
        super().restore()

    def entities(self, now: pd.Timestamp, answer: dict[str, Any] | None) -> Entities:
        if answer is None:
            reason = "The inverter is on its own until the fault clears."
            return {"mode": ("normal", {}), "reason": (reason, {}), "plan": (None, {})}
        command, plan = answer["command"], answer["plan"]
        reason = f"{REASONS[command['mode']]}."
        shown: dict[str, Any] = {}
        if "GUARD_ACTIVE" in answer["status"]:
            reason += " The guard has held the plan back, to keep the guarantee."
        if plan:
            reason += (
                f" A kWh costs {plan['buy'][0]:.3g}; a stored one is worth {plan['value']:.3g}."
            )
            shown = {"start": now.isoformat(), "minutes": self.step.total_seconds() / 60}
            shown |= {name: plan[name] for name in ("grid", "buy", "sell")}
            shown["percent"] = [round(100 * kwh / self.site.capacity) for kwh in plan["stored"]]
        ahead = (shown["percent"][1], shown | {"unit_of_measurement": "%"}) if plan else (None, {})
        return {"mode": (command["mode"], command), "reason": (reason, {}), "plan": ahead}

    def _variables(self, command: dict[str, Any]) -> dict[str, Any]:
        """Return what a script is given: the command, and the same in percent."""
        site, target = self.site, command["target"]
        return command | {
            "target_percent": None if target is None else round(100 * target / site.capacity, 1),
            "minimum_percent": round(100 * site.minimum / site.capacity, 1),
            "max_power": site.power,
            "max_discharge_power": site.most_delivered,
        }

    def _flows(self, edges: pd.DatetimeIndex) -> pd.DataFrame:
        """Return the site's flows, without the leaps of a meter that drops to zero and returns."""
        flows = read_flows(self.client, self.meters, edges)
        return flows.mask(
            (flows.abs() > MOST_LOAD_OVER_RATING * largest_rating(self.site)).any(axis=1)
        )


def _found(value: Any) -> float | None:
    return round(float(value), 1) if value > 0 else None
