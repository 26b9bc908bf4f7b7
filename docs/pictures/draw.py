"""Draw the manual's pictures: `uv run python -m docs.pictures.draw [NAME ...]`.

Those of a real load need the benchmarks' data; see docs/benchmarks.md.
"""

import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import trustmpc as tm
from benchmarks.timing import data_file
from examples.house import made_up_weather, thermostat_log, world
from trustmpc import lecture
from trustmpc.battery.demo import generated_home
from trustmpc.heating.backtest import replay_log
from trustmpc.report.drawing import AMBER, GREY, INK, RED, TEAL, Chart, Line, Panel
from trustmpc.report.heating import HeatingReport


def demo():
    scenario = tm.scenarios.storage()
    study = tm.study(scenario.system, scenario.actual, scenario.forecast, period=scenario.period)
    runs = {name: study.runs[name] for name in ("adaptive", "self-tuning", "mpc", "lqr")}
    charts = tm.Report(runs).charts

    load = charts["forecast"].panels[0]
    # MPC has the forecast's colour in a report, where the two never share a legend.
    lines = [replace(load.lines[0], colour="#7fb0e0"), load.lines[1]]
    # Lines with their own x get no moving mean, which would hide that the forecast comes late.
    load = replace(load, lines=[replace(line, x=np.arange(len(line.y))) for line in lines])
    panels = [
        replace(load, title="Load in MW. The forecast is good, biased, then broken"),
        replace(charts["cost"].panels[0], title="Cost so far, above that of perfect foresight"),
    ]
    return Chart("", "", panels, x_label="hour").figure()


def real_load_charts():
    series = tm.read_series(data_file("eia930_fpl.csv"))
    system = tm.plants.storage(tm.plants.storage_nominal(series.actual, dt="1h"))
    study = tm.study(system, series.actual, series.sources, period=series.period)
    return tm.Report(study, channels=["Load in MW"], times=series.times).charts


def plant():
    return replace(real_load_charts()["close-up"], title="").figure()


def forecast():
    lines = {line.label: line for line in real_load_charts()["errors"].panels[0].lines}
    shown = [
        replace(lines["Repeating the last period"], label="Repeating yesterday"),
        replace(lines["forecast_day_ahead_mw, as it is"], label="The forecast as it is"),
        lines["Past actuals alone"],
        lines["Corrected"],
    ]
    return Chart("", "", [Panel("Mean absolute error in MW", shown)], "hours ahead").figure()


def paths():
    return lecture.untrusted_mpc().figure


def battery():
    actual, buy, sell, expected = generated_home(days=60)
    site = tm.battery.Battery(capacity=10, power=5, efficiency=0.9, dt="1h")
    rule = tm.battery.backtest(tm.battery.SelfConsumption(site), actual, buy, sell)
    run = tm.battery.backtest(tm.battery.Adaptive(site), actual, buy, sell, expected, published=13)
    last = slice(-4 * 24, None)
    flows = [Line("Load", actual[last, 0], INK), Line("Solar power", actual[last, 1], AMBER)]
    stored = [
        Line("Self-consumption", rule.stored[:-1][last], GREY, width=1.4),
        Line("Adaptive", run.stored[:-1][last], TEAL, width=1.8),
    ]
    panels = [
        Panel("Power in kW", flows),
        Panel("Price of a kWh", [Line("", buy[last], INK)]),
        Panel("Stored energy in kWh", stored),
    ]
    return Chart("", "", panels, x_label="hour").figure()


def house_log():
    """Return 60 days of a simulated house with electric heat, under an on-off thermostat."""
    weather = made_up_weather(60 * 24)
    indoor, used = thermostat_log(world(weather)[0])
    times = pd.date_range("2024-01-01", periods=len(used), freq="h", name="time")
    columns = {"indoor": indoor, "used": used, "outdoor": weather[:, 0], "solar": weather[:, 1]}
    return pd.DataFrame(columns, times).round(1)


def house():
    log = house_log()
    fitted = tm.heating.identify(**log, dt="1h")
    prices = pd.DataFrame(
        {"buy": np.where(log.index.hour.isin(range(17, 21)), 0.3, 0.1)}, log.index
    )
    run = replay_log(tm.heating.Adaptive(fitted, "06:00=21,22:00=18"), log, prices, None)
    first, *_ = HeatingReport(run, log, "", []).page.charts()
    return replace(first, title="").figure()


def policy():
    cartpole, most = tm.scenarios.CartPole(), np.array([2.4, np.inf, 0.21, np.inf])
    model = cartpole.with_masses_times(1.2).linearised(x_min=-most, x_max=most)
    bad = tm.Policy(model, lambda x: 10.0)
    alone = tm.simulate(bad, cartpole, [0, 0, 0.03, 0], steps=40).states[:, 2]
    alone = alone[abs(alone) < 2 * most[2]]
    shielded = tm.simulate(tm.Shield(bad), cartpole, [0, 0, 0.03, 0], steps=200).states[:, 2]
    lines = [Line("Limit", np.full(len(shielded), s * most[2]), RED, "dashed") for s in (-1, 1)]
    lines += [Line("Alone", alone, AMBER, width=1.6), Line("Shielded", shielded, TEAL, width=1.6)]
    return Chart("", "", [Panel("The pole's angle in radians, under a bad policy", lines)]).figure()


PICTURES = {f.__name__: f for f in (demo, plant, forecast, paths, battery, house, policy)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        drawn = io.BytesIO()
        PICTURES[name]().savefig(drawn, format="png", dpi=120)
        # A palette makes the file a third of the size.
        picture = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        picture.save(Path(__file__).with_name(f"{name}.png"), optimize=True)
