"""A thermostat in Home Assistant: its history, its set-point, and changes made by hand.

A number helper holds the set-point that was last written by us or by the watchdog. If the
thermostat shows another, somebody has changed it, and both leave it alone.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from trustmpc import heating
from trustmpc.errors import DataError
from trustmpc.heating.backtest import replay_log
from trustmpc.heating.comfort import Comfort
from trustmpc.integrations.home_assistant.client import Client, RefusedError, as_number
from trustmpc.integrations.home_assistant.config import line
from trustmpc.integrations.home_assistant.equipment import Entities, Equipment, Fault, Paused
from trustmpc.integrations.home_assistant.history import HOUR, metered_powers
from trustmpc.integrations.home_assistant.prices import PUBLISHED
from trustmpc.tariffs import Tariff
from trustmpc.tariffs.terms import check_keys

NEEDED = ("climate", "weather", "meter", "comfort")
OPTIONAL = ("above", "cop", "power", "cooling")
SENT = "input_number.trustmpc_heating_sent"
# The recorder keeps states for ten days, unless it is told otherwise.
HISTORY = pd.Timedelta(days=28)
# Thermostats round what they are sent, by up to this many kelvins.
ROUNDING = 0.26


class Thermostat(Equipment):
    name = "heating"

    def __init__(self, client: Client, table: dict[str, Any], step: pd.Timedelta) -> None:
        super().__init__(client, table, step)
        check_keys(table, [*NEEDED, *OPTIONAL])
        if absent := [key for key in NEEDED if key not in table]:
            raise DataError(f"[heating] lacks {' and '.join(absent)}; fill that in, and run again")
        if client.config["unit_system"]["temperature"] != "°C":
            raise DataError("[heating] needs Home Assistant's unit system to be metric")
        self.table, self.climate, self.weather = table, table["climate"], table["weather"]
        self.meters = {"used": np.atleast_1d(table["meter"]).tolist()}
        self.cooling = bool(table.get("cooling"))
        self.comfort = Comfort(table["comfort"], step.total_seconds(), self.cooling)
        if (self.comfort.week != np.tile(self._day, 7)).any():
            raise DataError('comfort must be a number, or text such as "06:00=21,22:00=18"')
        self.own = math.nan  # The user's set-point in the latest step.
        self.unconfirmed = math.nan  # What the thermostat showed before a write not yet seen.
        self.raised = math.nan  # The latest set-point that was sent, unless it was the user's own.
        self.kept_raised = False  # Whether it still showed a raised one just after the next write.
        if client.rest("GET", f"states/{SENT}") is None:
            limits = {"min": 0, "max": 50, "step": 0.1, "mode": "box"}
            client.ask("input_number/create", name="trustmpc heating sent", **limits)

    @classmethod
    def first_table(cls, client: Client, now: pd.Timestamp) -> str | None:
        """Return an example in comments, since only the user knows the schedule and the meter."""
        found = {
            each["entity_id"].partition(".")[0]: each["entity_id"]
            for each in client.ask("get_states")
        }
        if "climate" not in found:
            return None
        examples = {"climate": found["climate"], "weather": found.get("weather", "weather.home")}
        examples |= {"meter": "sensor.heater_energy", "comfort": "06:00=21,22:00=18"}
        return "\n".join(["# [heating]", *(line(k, None, example=v) for k, v in examples.items())])

    def train(
        self, edges: pd.DatetimeIndex, tariff: Tariff, prices: pd.DataFrame
    ) -> tuple[heating.Adaptive, str]:
        edges, table = edges[edges >= edges[-1] - HISTORY], self.table
        log = pd.DataFrame(metered_powers(self.client, self.meters, edges), edges[:-1])
        log["indoor"] = self._recorded(self.climate, "current_temperature", edges[:-1])
        log["outdoor"] = self._recorded(self.weather, "temperature", edges[:-1] + self.step / 2)
        log = log[log.notna().all(axis=1).cummax()]
        if log.empty:
            names = ", ".join([self.climate, self.weather, *self.meters["used"]])
            raise DataError(f"the recorder has no time with all of {names}; check these names")
        equipment = {"cop": table.get("cop", 1), "cooling": self.cooling}
        house = heating.identify(**log, dt=self.step, **equipment)
        options = {key: table[key] for key in ("comfort", "above", "power") if key in table}
        controller = heating.Adaptive(house, **options, tariff=tariff)
        result = f"The house loses {house.loss:.2g} kW for each kelvin."
        if prices.loc[log.index].notna().all(axis=None):
            run = replay_log(controller, log, prices.loc[log.index], PUBLISHED * HOUR // self.step)
            assert run.thermostat is not None
            result += (
                f" Over {len(log) / controller.horizon:.0f} days of your history it would have "
                f"saved {run.thermostat.bill - run.bill:.2f} {self.client.config['currency']}, of "
                f"{run.thermostat.bill:.2f}."
            )
        return controller, result

    def read(self, now: pd.Timestamp, controlling: bool) -> dict[str, Any]:
        before, self.own = self.own, float(self.comfort.at(_wall(now)))
        climate = self.client.state(self.climate)
        indoor = as_number(climate["attributes"].get("current_temperature"))
        if climate["state"] != (mode := "cool" if self.cooling else "heat"):
            raise Fault(f"{self.climate} is {climate['state']}, and must be set to {mode}")
        if controlling:
            self._respect_hand(now, before)
        if math.isnan(indoor):
            raise Fault(f"{self.climate} shows no temperature; check its sensor")
        message: dict[str, Any] = {"state": indoor}
        edges = pd.date_range(end=now, periods=2, freq=self.step)
        (used,) = metered_powers(self.client, self.meters, edges)["used"]
        outdoor = as_number(self.client.state(self.weather)["attributes"].get("temperature"))
        message["actual"], message["used"] = ({edges[0].isoformat(): x} for x in (outdoor, used))
        with suppress(RefusedError):  # It then predicts the weather itself.
            ask = {"entity_id": self.weather, "type": "hourly"}
            hours = self.client.action("weather.get_forecasts", returns=True, **ask)
            message["forecast"] = {
                hour["datetime"]: as_number(hour.get("temperature"))
                for hour in hours.get(self.weather, {}).get("forecast", [])
            }
        return message

    def command(self, answer: dict[str, Any]) -> dict[str, Any]:
        """Round to the thermostat's own steps, towards the user's set-point and not past it."""
        limits, own = self.client.state(self.climate)["attributes"], answer["comfort"]
        step = as_number(limits.get("target_temp_step") or 0.5)
        wanted = np.clip(answer["setpoint"], limits.get("min_temp"), limits.get("max_temp", np.inf))
        if self.cooling:
            return {"setpoint": min(math.ceil(round(wanted / step, 6)) * step, own), "comfort": own}
        return {"setpoint": max(math.floor(round(wanted / step, 6)) * step, own), "comfort": own}

    def send(self, command: dict[str, Any]) -> None:
        setpoint = command["setpoint"]
        if not _is_near(shown := self._setpoint(), setpoint):
            self.unconfirmed = shown
        self.client.ask("execute_script", sequence=self._writing(round(setpoint, 1)))
        self.kept_raised = self._shows(self.raised)
        self.raised = math.nan if setpoint == command["comfort"] else setpoint

    def restoring_times(self) -> list[str]:
        changes = np.flatnonzero(self._day != np.roll(self._day, 1))
        return [f"{pd.Timestamp(0) + row * self.step:%H:%M:%S}" for row in changes.tolist()]

    def restoring_actions(self) -> list[dict[str, Any]]:
        """Set the schedule's value, unless the set-point was changed by hand within this period."""
        minutes = self.step // pd.Timedelta(minutes=1)
        own = f"{{{{ {self._day.tolist()}[(60 * now().hour + now().minute) // {minutes}] }}}}"
        sent, shown = f"states('{SENT}') | float(0)", f"state_attr('{self.climate}', 'temperature')"
        is_ours = (
            f"{{{{ {shown} is number and (trigger is defined and trigger.id == 'scheduled' "
            f"or {sent} == 0 or ({shown} - {sent}) | abs < {ROUNDING}) }}}}"
        )
        # Home Assistant skips an unavailable entity in silence. An error brings another try.
        absent = {"condition": "state", "entity_id": self.climate, "state": "unavailable"}
        failing = {"stop": f"{self.climate} is unavailable", "error": True}
        return [{"if": [absent], "then": [failing]}, {"if": is_ours, "then": self._writing(own)}]

    def entities(self, now: pd.Timestamp, answer: dict[str, Any] | None) -> Entities:
        if answer is None:
            return {"setpoint": (None, {}), "reason": ("The thermostat is on its own.", {})}
        reason = "It follows your schedule."
        if answer["setpoint"] != answer["comfort"]:
            reason = f"It {'cools' if self.cooling else 'warms'} ahead, as energy is cheaper now."
        if "MEASUREMENT_MISSING" in answer["status"]:
            reason += f" The temperature that {self.climate} shows is frozen or impossible."
        shown = {
            "unit_of_measurement": "°C",
            "comfort": answer["comfort"],
            "start": now.isoformat(),
        }
        shown |= {"minutes": self.step.total_seconds() / 60, **(answer["plan"] or {})}
        return {"setpoint": (answer["setpoint"], shown), "reason": (reason, {})}

    @property
    def _day(self) -> np.ndarray:
        return self.comfort.week[: len(self.comfort.week) // 7]

    def _respect_hand(self, now: pd.Timestamp, own_before: float) -> None:
        """Pause while the set-point is not the one that was written."""
        sent, unconfirmed, self.unconfirmed = self.client.number(SENT), self.unconfirmed, math.nan
        if not sent > 0 or _is_near(shown := self._setpoint(), sent):
            return
        # A radio may drop a write. It is repeated if that leaves the house short of the schedule,
        # or at a set-point that only we wanted.
        is_short = (shown > self.own) == self.cooling and shown != self.own
        is_lost = _is_near(shown, unconfirmed) and (is_short or self.kept_raised)
        if self.restoring_times():
            is_over, until = abs(self.own - own_before) > 0, "the schedule's next change"
        else:
            is_over = now == now.normalize() and _is_near(shown, self.own)
            until = f"a midnight at which it is at {self.own:g}"
        if not (is_lost or is_over):
            raise Paused(f"{self.climate} was set to {shown:g} by hand, and is left until {until}")
        self.client.ask("execute_script", sequence=self._writing(sent if is_lost else self.own))

    def _writing(self, value: float | str) -> list[dict[str, Any]]:
        """Return the actions that write a set-point, and then note it."""
        return [
            {
                "action": "climate.set_temperature",
                "data": {"entity_id": self.climate, "temperature": value},
            },
            {"action": "input_number.set_value", "data": {"entity_id": SENT, "value": value}},
        ]

    def _setpoint(self) -> float:
        return as_number(self.client.state(self.climate)["attributes"].get("temperature"))

    def _shows(self, value: float) -> bool:
        return _is_near(self._setpoint(), value)

    def _recorded(self, entity: str, attribute: str, times: pd.DatetimeIndex) -> np.ndarray:
        """Return what an attribute was at some times. Unlike sensors, these have no statistics."""
        ask = {"start_time": times[0].isoformat(), "significant_changes_only": False}
        rows = self.client.ask("history/history_during_period", entity_ids=[entity], **ask)
        rows = rows.get(entity, [])
        values = [math.nan, *(as_number(row.get("a", {}).get(attribute)) for row in rows)]
        seconds = [time.timestamp() for time in times]
        return np.take(values, np.searchsorted([row["lu"] for row in rows], seconds, "right"))


def _is_near(shown: float, value: float) -> bool:
    return abs(shown - value) < ROUNDING


def _wall(time: pd.Timestamp) -> Any:
    return int(time.tz_localize(None).timestamp())
