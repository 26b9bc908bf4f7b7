"""A home with an inverter, whose settings, sensors and statistics are in a real Home Assistant.

The time is simulated, in March 2025, so that the clocks change on the 30th. The inverter is written
from its settings alone, and shares no code with the library's model.
"""

import itertools
import math
import time

import numpy as np
import pandas as pd

from trustmpc.battery.demo import generated_home
from trustmpc.integrations.home_assistant.service import Service
from trustmpc.integrations.home_assistant.watchdog import blueprint_text

CAPACITY, POWER, RESERVE, ETA = 10.0, 5.0, 1.0, math.sqrt(0.9)
NORMAL = "maximize_self_consumption"
SWITCH, TIMER = "input_boolean.trustmpc_battery_control", "timer.trustmpc_battery_watchdog"
FLOWS = ("import", "export", "solar", "charged", "discharged")
SCRIPTS = {
    "inverter": {
        "select": "select.mode",
        "normal": NORMAL,
        "hold": "charge_from_solar",
        "charge": "charge_from_solar_and_grid",
        "discharge": "discharge_to_maximize_export",
        "no_charge": "discharge_to_minimize_import",
        "charge_power": "number.charge_limit",
        "discharge_power": "number.discharge_limit",
        "target_level": "number.cutoff",
    },
    "reserve": {
        "reserve": "number.reserve",
        "grid_charging": "switch.grid_charging",
        "charge_power": "number.charge_limit",
    },
}
CONFIG = """
url = "{url}"
step = "{step}"
[tariff]
buy = "spot + 0.1"
sell = {sell}
[prices]
spot = "{price}"
[battery]
capacity = 10
power = 5
minimum = 1
state_of_charge = "sensor.level"
[battery.scripts]
"""
_SITES = itertools.count()


def until(condition, seconds=20):
    """Wait for what Home Assistant or another process does in its own time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


class Site:
    """`t` is the present step. Each site has meters of its own, since statistics stay."""

    def __init__(self, core, folder):
        self.core, self.path, self.service = core, folder / "home.toml", None
        number = next(_SITES)
        self.meters = {flow: f"sensor.{flow}_{number}" for flow in FLOWS}
        self.price_sensor, self.sums = f"sensor.price_{number}", dict.fromkeys(FLOWS, 0.0)
        self.stored, self.grid, self.held_back = RESERVE, [], {}
        self.stuck_in, self.gauge, self.has_prices, self.silent = None, None, True, ()
        self.ending_step = None
        self._install()

    @property
    def ha(self):
        return self.core.client

    def _install(self):
        ha = self.ha
        if ha.rest("GET", "states/script.inverter") is None:
            for name, file in (("inverter", "mode_select.yaml"), ("reserve", "reserve.yaml")):
                path, text = f"trustmpc/{file}", blueprint_text(file)
                ha.ask("blueprint/save", domain="script", path=path, yaml=text, allow_override=True)
                use = {"use_blueprint": {"path": path, "input": SCRIPTS[name]}}
                ha.rest("POST", f"config/script/config/{name}", use)
                until(lambda name=name: ha.rest("GET", f"states/script.{name}"))
        entry = self.settings(available=True, wh_hours={})["entry"]
        if ha.rest("GET", f"states/{SWITCH}"):
            ha.action("timer.cancel", entity_id=TIMER)
            self.switch(False)
        for name in SCRIPTS:
            self.run_script(name, "normal")
        meter = self.meters
        grid = {"stat_energy_from": meter["import"], "stat_energy_to": meter["export"]}
        grid |= {"entity_energy_price": self.price_sensor, "number_energy_price_export": 0.05}
        solar = {"stat_energy_from": meter["solar"], "config_entry_solar_forecast": [entry]}
        battery = {"stat_energy_from": meter["discharged"], "stat_energy_to": meter["charged"]}
        battery |= {"stat_soc": "sensor.level", "capacity": CAPACITY}
        sources = {"grid": grid, "solar": solar, "battery": battery}
        ha.ask("energy/save_prefs", energy_sources=[{"type": k} | v for k, v in sources.items()])

    def run_script(self, name, mode, power=None, percent=None, minimum=10):
        limits = {"minimum_percent": minimum, "max_power": POWER, "max_discharge_power": POWER}
        self.ha.action(f"script.{name}", mode=mode, power=power, target_percent=percent, **limits)

    def settings(self, **changes):
        return self.ha.action("simulated.change", returns=True, **changes)

    def lay_out(self, now="2025-03-10 01:00", step="15min", past=6, future=3, spot=False):
        """Make the site's data, and record its past days under self-consumption."""
        self.step, self.hours = pd.Timedelta(step), pd.Timedelta(step) / pd.Timedelta("1h")
        self.now = pd.Timestamp(now, tz="Europe/Berlin") if isinstance(now, str) else now
        each, first = round(1 / self.hours), (self.now - pd.Timedelta(days=past)).normalize()
        actual, _, prices, _ = generated_home(60 + past + future + 3)
        self.actual, prices = (np.repeat(x[24 * 60 :], each, axis=0) for x in (actual, prices))
        self.times = pd.date_range(first, periods=len(prices), freq=step)
        night = np.where(self.times.hour < 3, 0.0, 0.3)
        self.spot = pd.Series(2 * prices if spot else night, self.times)
        self.actual = self.actual * ([1.0, 1.0] if spot else [2.0, 0.1])
        self.t, self.sell, rows = 0, '"spot"' if spot else 0.05, {}
        settings = self.settings()
        while self.times[self.t] < self.now:
            self._run_step(settings, rows)
        ends_hour = 3600 - 300
        hourly = {
            name: (
                unit,
                [
                    r | {"start": r["start"] - ends_hour}
                    for r in found
                    if r["start"] % 3600 == ends_hour
                ],
            )
            for name, (unit, found) in rows.items()
        }
        self.ha.action("simulated.record", hourly=True, rows=hourly)
        recent = {name: (unit, found[-50:]) for name, (unit, found) in rows.items()}
        self.ha.action("simulated.record", hourly=False, rows=recent)
        self.grid = []
        self.show()
        return self

    def write_config(self, script="inverter", modes=("normal", "hold", "charge")):
        step = f"{round(60 * self.hours)}min"
        text = CONFIG.format(url=self.core.url, step=step, sell=self.sell, price=self.price_sensor)
        self.path.write_text(text + "".join(f'{mode} = "script.{script}"\n' for mode in modes))
        return self

    def clock(self):
        """A service in another thread must not see a step begin before its sensors are set."""
        t = self.t if self.ending_step is None else self.ending_step
        return self.times[t] + pd.Timedelta(seconds=20)

    def connect(self):
        """Start the service afresh, as a new process would."""
        self.disconnect()
        service = Service(self.path, self.core.url, self.clock)
        self.client, self.service = service.connect(), service
        if self.service.supervisors[0].equipment.scripts:
            until(lambda: self.state("automation.trustmpc_battery_watchdog") == "on")
        return self

    def disconnect(self):
        """End the service with no farewell, as a kill does."""
        if self.service:
            self.client.close()
            self.service = None

    def switch(self, on):
        self.ha.action(f"input_boolean.turn_{'on' if on else 'off'}", entity_id=SWITCH)

    def state(self, entity):
        return self.ha.state(entity if "." in entity else f"sensor.trustmpc_battery_{entity}")[
            "state"
        ]

    def poll(self):
        self.service.poll(self.client)

    def advance(self, steps=1, late=False):
        """Let some steps pass, and have the service act at the start of each next one."""
        for _ in range(steps):
            self.ending_step = self.t
            self._run_step(self.settings(), self.held_back)
            if not late:
                self.ha.action("simulated.record", hourly=False, rows=self.held_back)
                self.held_back = {}
            self.show()
            self.ending_step = None
            if self.service:
                self.poll()

    def show(self):
        """Set the sensors. Tomorrow's prices come out at 13:00."""
        now = self.times[self.t]
        end = now.normalize() + pd.DateOffset(days=1 + (now.hour >= 13))
        known = self.spot[now : end - self.step]
        listed = [{"start": t.isoformat(), "value": 100 * p} for t, p in known.items()]
        price = {"unit_of_measurement": "c/kWh", "raw_today": listed}
        level = self.gauge or round(100 * self.stored / CAPACITY)
        states = {"sensor.level": [str(level), {"unit_of_measurement": "%"}]}
        if self.has_prices:
            states[self.price_sensor] = [str(listed[0]["value"]), price]
        self.settings(states=states)

    def _run_step(self, settings, rows):
        load, solar = self.actual[self.t] * self.hours
        drawn = self._drawn(settings, solar - load)
        self.stored += drawn * ETA if drawn > 0 else drawn / ETA
        grid = load - solar + drawn
        self.grid.append(grid / self.hours)
        energies = dict(zip(FLOWS, (grid, -grid, solar, drawn, -drawn), strict=True))
        starts = self.times[self.t].timestamp() + 300 * np.arange(round(12 * self.hours))
        for flow, energy in energies.items():
            sums = self.sums[flow] + max(energy, 0) * np.arange(1, len(starts) + 1) / len(starts)
            self.sums[flow] = sums[-1]
            if flow not in self.silent:
                new = [{"start": s, "sum": 1000 * x} for s, x in zip(starts, sums, strict=True)]
                rows.setdefault(self.meters[flow], ("Wh", []))[1].extend(new)
        if len(self.grid) == self.t + 1:  # Only the past needs these.
            means = {self.price_sensor: ("c/kWh", 100 * self.spot.iloc[self.t])}
            means["sensor.level"] = ("%", round(100 * self.stored / CAPACITY))
            for name, (unit, mean) in means.items():
                new = [{"start": s, "mean": mean, "min": mean, "max": mean} for s in starts]
                rows.setdefault(name, (unit, []))[1].extend(new)
        self.t += 1

    def _drawn(self, settings, surplus):
        """Return the kWh that the inverter draws in a step. It never goes below its reserve."""
        mode, stored = self.stuck_in or settings["mode"], self.stored
        reserve, cutoff = (CAPACITY * settings[name] / 100 for name in ("reserve", "cutoff"))
        charging = settings["charge_limit"] / 1000 * self.hours
        discharging = settings["discharge_limit"] / 100 * POWER * self.hours
        most, least = (CAPACITY - stored) / ETA, -max(stored - reserve, 0) * ETA
        if mode == "charge_from_solar_and_grid":
            surplus = max(surplus, min(charging, (cutoff - stored) / ETA), 0)
        elif mode == "discharge_to_maximize_export":
            surplus = min(surplus, max(-discharging, (cutoff - stored) * ETA), 0)
        elif mode != NORMAL:
            surplus = max(surplus, 0) if mode == "charge_from_solar" else min(surplus, 0)
        elif settings["grid_charging"] and stored < reserve:
            surplus = max(surplus, min(charging, (reserve - stored) / ETA))
        # Each limit holds in every mode, also for the surplus and the load.
        return float(np.clip(surplus, max(least, -discharging), min(most, charging)))
