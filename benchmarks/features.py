"""Each feature as a job for `benchmarks.interfaces`, through Python, `Live` and the command.

A job takes a factor k, 1 or 10, and prepares its input in the present folder. It returns the work:
a function, or the arguments of the command. In a job's name, the size that grows is in bold.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import trustmpc as tm
from benchmarks import generated
from benchmarks.generated import home, house, write_table
from benchmarks.speed import random_plant, record
from trustmpc import battery, heating
from trustmpc.battery import Tariff
from trustmpc.integrations.home_assistant.battery import Inverter
from trustmpc.io import read_meter

MODES = ("normal", "hold", "charge", "discharge", "no_charge")
COMFORT = "06:00=21,22:00=18"
MESSAGES = 100
TARIFF, STATE = Path("tariff.toml"), Path("state.tmpc")


def store(minutes=60, **limits):
    day = 1440 // minutes
    return tm.Adaptive(tm.plants.storage(1.0, dt=60 * minutes, **limits), day, period=day)


def room(minutes=60, delay=1):
    """Return the controller of a room with one noisy sensor, dead time and limits."""
    model = {"A": [[0.8, 0.15], [0.02, 0.97]], "B": [0.25, 0], "C": [1, 0], "E": [0.05, 0.01]}
    limits = {"u_min": 0, "u_max": 12, "du_max": 3, "y_min": 20, "y_max": 23}
    plant = tm.OutputSystem(
        **model, **limits, Q=1, R=0.01, reference=21, noise=0.1, delay=delay, dt=60 * minutes
    )
    return tm.Adaptive(plant, 1440 // minutes, period=1440 // minutes)


def pushing(states=4):
    """Return a policy, in Python, that drives a plant against its limits."""
    plant = random_plant(states, states // 2, 2).replace(x_min=-30, x_max=30, u_min=-3, u_max=3)
    push = np.full(plant.m, 3.0)
    return tm.Policy(plant, lambda x: push)


def backtest(controller, steps):
    actual, forecast = record(controller.system, steps)
    return lambda: tm.backtest(controller, actual, forecast)


def optimum(states):
    free = random_plant(states, states // 2, states)
    actual, _ = record(free, 2000)
    limit = np.quantile(np.abs(tm.backtest(tm.LQR(free), actual).inputs), 0.8, axis=0)
    lqr = tm.LQR(free.replace(u_min=-limit, u_max=limit))
    return lambda: tm.backtest(lqr, actual).optimal_cost


def correcting(steps, channels=1):
    actual, forecast = record(tm.plants.storage(np.zeros(channels)), steps)
    return lambda: tm.correct(actual, forecast, period=24)


def plant_fit(steps, outputs=1):
    log = generated.plant_log(steps, outputs)
    return lambda: tm.identify(log.drop(columns="u"), log["u"], dt="1h")


def reading(write, name, frame):
    path = write(Path(name), frame)
    return lambda: read_meter(path, buy=0.3)


def reading_tariff(path):
    return lambda: Tariff.read(path)


def billing(days=365, **sizes):
    frame, tariff = home(days, 15), Tariff(**generated.tariff(**sizes))
    return lambda: tariff.bill(frame["load_kw"], frame)


def home_battery(minutes=60, modes=None, horizon=None, **sizes):
    site = battery.Battery(10, 5, dt=60 * minutes, modes=modes)
    tariff = Tariff(**generated.tariff(**sizes)) if sizes else None
    return battery.Adaptive(site, horizon, tariff=tariff)


def battery_backtest(controller, days):
    frame = home(days, round(controller.site.dt / 60))
    if controller.tariff:
        prices = {"prices": frame[list(controller.tariff.names)]}
    else:
        prices = {"buy": frame["spot"] + 0.15, "sell": frame["spot"]}
    return lambda: battery.backtest(controller, frame[["load_kw", "solar_kw"]], **prices)


def least_bill(days, charges=1):
    site = battery.Battery(10, 5, dt="15min")
    rule = battery.SelfConsumption(site, tariff=Tariff(**generated.tariff(charges=charges)))
    run = battery_backtest(rule, days)
    return lambda: run().optimal_bill


def house_fit(days):
    log = house(days)
    return lambda: heating.identify(log["indoor"], log["heater_kw"], log["outdoor"], dt="1h")


def thermostat(minutes):
    return heating.Adaptive(heating.House(loss=0.2, power=9, dt=60 * minutes), COMFORT)


def heating_backtest(days, minutes=60):
    log, controller = house(days, minutes), thermostat(minutes)
    return lambda: heating.backtest(controller, log["outdoor"], log["spot"] + 0.15)


def training(minutes):
    meters = {"import": "import", "charged": "still", "discharged": "still"}
    config = {"capacity": 10, "power": 5, "state_of_charge": "sensor.level", "meters": meters}
    inverter = Inverter(generated.Recorder(), config, pd.Timedelta(minutes=minutes))
    edges = generated.times(365, minutes).tz_localize("UTC")
    tariff = Tariff(**generated.tariff(), timezone="UTC")
    return lambda: inverter.train(edges, tariff, pd.DataFrame(index=edges[:-1]))


def messages(minutes, count, state, *series, **fixed):
    """Return lines of JSON, each with an actual and a day of the named series."""
    day, frame = 1440 // minutes, home(2 + count * minutes // 1440, minutes)
    stamps = [stamp.isoformat() for stamp in frame.index.tz_localize("Europe/Berlin")]
    values, lines = frame["load_kw"].tolist(), []
    for t in range(1, count + 1):
        ahead = dict(zip(stamps[t : t + day], values[t:], strict=False))
        fields = {"time": stamps[t], "state": state, "actual": {stamps[t - 1]: values[t - 1]}}
        lines.append(json.dumps(fields | dict.fromkeys(series, ahead) | fixed))
    return lines


def answering(build, k, state, *series, **fixed):
    controller, lines = build(60 // k), messages(60 // k, MESSAGES, state, *series, **fixed)

    def work():
        controller.save(STATE)
        live = tm.Live(STATE)
        for line in lines:
            json.dumps(live.answer(json.loads(line)))

    return work


def live_command(count):
    home_battery(15).save(STATE)
    Path("stdin").write_text("\n".join(messages(15, count, 5, "forecast", "buy", sell=0.05)))
    return "live", STATE


def load_file(steps, channels=1):
    actual, forecast = record(tm.plants.storage(np.zeros(channels)), steps)
    columns = {
        f"site{c}_{name}": (1000 + 200 * values[:, c]).round(1)
        for c in range(channels)
        for name, values in (("actual", actual), ("forecast", forecast))
    }
    times = generated.times(steps // 24, 60).rename("time")
    return write_table(Path("load.csv"), pd.DataFrame(columns, times))


def backtest_command(plant, steps):
    Path("plant.toml").write_text(tm.plant_template(plant))
    return "backtest", load_file(steps), "--system", "plant.toml", "--json"


def battery_command(days, minutes, *options, **sizes):
    meter = write_table(Path("meter.csv"), home(days, minutes))
    tariff = generated.write_tariff(TARIFF, **sizes)
    return "battery", meter, "--capacity", 10, "--power", 5, "--tariff", tariff, *options


def heating_command(days):
    log = write_table(Path("house.csv"), house(days, 15))
    return "heating", log, "--comfort", COMFORT, "--buy", "spot + 0.15", "--json"


def identify_command(steps):
    log = write_table(Path("log.csv"), generated.plant_log(steps))
    return "identify", log, "fitted.toml", "--output", "y0", "--input", "u", "--force"


# A step ten times as fine also makes the horizon ten times as long, so the job grows a hundredfold.
PYTHON = {
    "Plant, **a year** of hours": lambda k: backtest(store(), 8760 * k),
    "Plant with limits, **a year** of hours": lambda k: backtest(
        store(u_min=-1, u_max=1), 8760 * k
    ),
    "Plant with outputs, **a year** of hours": lambda k: backtest(room(), 8760 * k),
    "Plant with outputs, 90 days with **2 steps of dead time**": lambda k: backtest(
        room(delay=2 * k), 2160
    ),
    "Optimum under limits, 2,000 steps of **2 states**": lambda k: optimum(2 * k),
    "Guarded policy, **10,000 steps**": lambda k: backtest(tm.Guard(pushing()), 10_000 * k),
    "Shielded policy, **10,000 steps**": lambda k: backtest(tm.Shield(pushing()), 10_000 * k),
    "Shielded policy, 10,000 steps of **4 states**": lambda k: backtest(
        tm.Shield(pushing(4 * k)), 10_000
    ),
    "`correct`, **a year** of hours": lambda k: correcting(8760 * k),
    "`correct`, a year of **one channel**": lambda k: correcting(8760, k),
    "`identify`, **720 steps**": lambda k: plant_fit(720 * k),
    "`identify`, 720 steps of **one output**": lambda k: plant_fit(720, k),
    "Read a meter's CSV, **a year** of quarter hours": lambda k: reading(
        write_table, "meter.csv", home(365 * k, 15)
    ),
    "Read labelled rows, **a year** of quarter hours": lambda k: reading(
        generated.write_labelled_rows, "meter.csv", home(365 * k, 15)
    ),
    "Read a workbook, **a year** of hours": lambda k: reading(
        write_table, "meter.xlsx", home(365 * k)
    ),
    "Read NEM12, **a year** of half hours": lambda k: reading(
        generated.write_nem12, "meter.csv", home(365 * k, 30)
    ),
    "Read Green Button, **a year** of hours": lambda k: reading(
        generated.write_green_button, "meter.xml", home(365 * k)
    ),
    "Read a tariff of **24 prices**": lambda k: reading_tariff(
        generated.write_tariff(TARIFF, entries=24 * k)
    ),
    "Read a URDB tariff of **6 periods**": lambda k: reading_tariff(
        generated.write_urdb(Path("tariff.json"), 6 * k)
    ),
    "Bill **a year** of quarter hours": lambda k: billing(365 * k, charges=1),
    "Bill a year under **24 formulas**": lambda k: billing(entries=24 * k, formulas=True),
    "Bill a year under **3 demand charges**": lambda k: billing(charges=3 * k),
    "Battery, **a year** of hours": lambda k: battery_backtest(home_battery(), 365 * k),
    "Battery with five modes, **a year** of hours": lambda k: battery_backtest(
        home_battery(modes=MODES), 365 * k
    ),
    "Battery, 90 days with a **horizon of 24**": lambda k: battery_backtest(
        home_battery(horizon=24 * k), 90
    ),
    "Battery, 90 days of **hourly steps**": lambda k: battery_backtest(home_battery(60 // k), 90),
    "Battery, a year under **24 formulas**": lambda k: battery_backtest(
        home_battery(entries=24 * k, formulas=True), 365
    ),
    "Battery with a demand charge, **90 days** of quarter hours": lambda k: battery_backtest(
        home_battery(15, charges=1), 90 * k
    ),
    "Battery with a demand charge, 60 days of **hourly steps**": lambda k: battery_backtest(
        home_battery(60 // k, charges=1, metering=6), 60
    ),
    "Battery with **3 demand charges**, 60 days of quarter hours": lambda k: battery_backtest(
        home_battery(15, charges=3 * k), 60
    ),
    "Least bill with a demand charge, **60 days** of quarter hours": lambda k: least_bill(60 * k),
    "Least bill with **3 demand charges**, 60 days": lambda k: least_bill(60, 3 * k),
    "Home Assistant's training on a year of **half hours**": lambda k: training(30 // k),
    "Fit a house to **60 days**": lambda k: house_fit(60 * k),
    "Heating, **60 days** of hours": lambda k: heating_backtest(60 * k),
    "Heating, 10 days of **hourly steps**": lambda k: heating_backtest(10, 60 // k),
}
LIVE = {
    "Plant": lambda k: answering(store, k, 1.0, "forecast"),
    "Plant with outputs": lambda k: answering(room, k, 21.0, "forecast"),
    "Shield": lambda k: answering(
        lambda minutes: tm.Shield(store(minutes, x_min=-5, x_max=5)), k, 1.0, "forecast"
    ),
    "Battery": lambda k: answering(home_battery, k, 5, "forecast", "buy", sell=0.05),
    "Battery with modes, formulas and a demand charge": lambda k: answering(
        lambda step: home_battery(step, (*MODES, "cap"), charges=1, formulas=True, metering=6),
        *(k, 5, "forecast", "spot"),
    ),
    "Heating": lambda k: answering(thermostat, k, 21, "forecast", "price"),
}
REPORT = ("--report", "report.html")
COMMAND = {
    "`backtest`, **a year** of hours": lambda k: ("backtest", load_file(8760 * k), "--json"),
    "`backtest` with a report, **a year**": lambda k: ("backtest", load_file(8760 * k), *REPORT),
    "`backtest`, a year of **2 channels**": lambda k: (
        "backtest",
        load_file(8760, 2 * k),
        "--json",
    ),
    "`backtest` with outputs and limits, **90 days**": lambda k: backtest_command(
        room().system.replace(E=[5e-5, 1e-5], nominal=1000), 2160 * k
    ),
    "`correct`, **a year** of hours": lambda k: ("correct", load_file(8760 * k), "--out", "o.csv"),
    "`identify`, **720 steps**": lambda k: identify_command(720 * k),
    "`battery` with a report, **a year** of hours": lambda k: battery_command(365 * k, 60, *REPORT),
    "`battery` with modes, **a year** of hours": lambda k: battery_command(
        365 * k, 60, "--modes", ",".join(MODES), "--json"
    ),
    "`battery` with a demand charge, **90 days** of quarter hours": lambda k: battery_command(
        90 * k, 15, "--json", charges=1
    ),
    "`heating`, **60 days** of quarter hours": lambda k: heating_command(60 * k),
    "`live`, **50 messages** to a battery": lambda k: live_command(50 * k),
}
