"""Inputs of any size for the timings: homes, houses, tariffs, and the files that hold them."""

import json

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from trustmpc.battery.demo import generated_home


def times(days, minutes):
    return pd.date_range("2015-01-01", periods=days * 1440 // minutes, freq=f"{minutes}min")


def home(days, minutes=60, seed=1):
    """Return a home's load, solar power and spot price. Within each hour, the load is noisy."""
    actual, _, spot, _ = generated_home(days, seed)
    index = times(days, minutes).rename("time")
    load, solar, spot = np.c_[actual, spot].repeat(60 // minutes, axis=0).T
    load = load * np.random.default_rng(seed).lognormal(0, 0.2, len(index))
    return pd.DataFrame({"load_kw": load, "solar_kw": solar, "spot": spot}, index).round(4)


def house(days, minutes=60):
    """Return the log of a house that is kept near 21 °C, with a spot price."""
    spot, rng = home(days, minutes)["spot"], np.random.default_rng(2)
    pole, hours = np.exp(-minutes / 3000), np.arange(len(spot)) * minutes / 60
    weather = lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=len(spot)))
    outdoor = 3 - 3 * np.cos(2 * np.pi * hours / 24) + 3 * weather
    indoor, used = rng.normal(21, 0.1, len(spot)), rng.normal(0.2 * (18 - outdoor), 0.5).clip(0)
    columns = {"indoor": indoor, "heater_kw": used, "outdoor": outdoor, "spot": spot}
    return pd.DataFrame(columns, spot.index).round(3)


def plant_log(steps, outputs=1):
    """Return the log of a plant whose outputs lag behind its one input."""
    rng = np.random.default_rng(3)
    u = rng.uniform(0, 9, steps // 6 + 1).repeat(6)[:steps]
    columns = {
        f"y{i}": lfilter([0, 0, 0.1], [1, -pole], u) + 0.1 * rng.normal(size=steps)
        for i, pole in enumerate(rng.uniform(0.8, 0.95, outputs))
    }
    return pd.DataFrame(columns | {"u": u}, times(steps // 24, 60).rename("time")).round(3)


def tariff(entries=2, charges=0, formulas=False, metering=15):
    """Return a tariff's keys. Entries are for hours of months, and charges for parts of the day."""
    buy = [{"price": 0.2}]
    for i in range(1, entries):
        price, hour = round(0.1 + 0.002 * i, 3), i % 24
        when = {"hours": f"{hour}-{hour + 1}", "months": 1 + i // 24} if i > 1 else {"hours": "0-6"}
        buy.append({"price": f"spot + {price}" if formulas else price, **when})
    windows = (f"{i % 20}-{24 - i // 20}" for i in range(charges))
    demand = [{"price": 10 / charges, "hours": hours, "minutes": metering} for hours in windows]
    return {"buy": buy, "sell": [{"price": 0.05}], "demand": demand}


def write_tariff(path, **sizes):
    lines = [
        line
        for kind, entries in tariff(**sizes).items()
        for entry in entries
        for line in (f"[[{kind}]]", *(f"{key} = {json.dumps(v)}" for key, v in entry.items()))
    ]
    path.write_text("\n".join(lines))
    return path


def write_urdb(path, periods):
    """Write a tariff of the Utility Rate Database, with two tiers in each period."""
    schedule = (np.arange(288).reshape(12, 24) // 4 % periods).tolist()
    rates = [[{"rate": 0.1 + 0.001 * i, "max": 500}, {"rate": 0.3}] for i in range(periods)]
    days = {f"energy{kind}schedule": schedule for kind in ("weekday", "weekend")}
    path.write_text(json.dumps({"energyratestructure": rates, **days}))
    return path


def write_table(path, frame):
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path)
    return path


def write_labelled_rows(path, frame):
    """Write a row for each register at each time, as Fluvius does."""
    net = frame["load_kw"] - frame["solar_kw"]
    flows = pd.DataFrame({"Import": net.clip(0), "Export": (-net).clip(0)})
    rows = flows.rename_axis(columns="register").stack().round(3).rename("volume").to_frame()
    return write_table(path, rows.assign(unit="kWh"))


def write_nem12(path, frame):
    lines = ["100,NEM12,202502180300,MDP,RET"]
    for channel, column in (("E1", "load_kw"), ("B1", "solar_kw")):
        lines.append(f"200,4100000001,E1B1,{channel},{channel},,M1,KWH,30,")
        days = zip(frame.index[::48], frame[column].to_numpy().reshape(-1, 48), strict=True)
        lines += [f"300,{day:%Y%m%d},{','.join(map(str, kwh))},A,,,," for day, kwh in days]
    path.write_text("\n".join([*lines, "900"]))
    return path


def write_green_button(path, frame):
    readings = "".join(
        f"<IntervalReading><timePeriod><duration>3600</duration><start>{start}</start>"
        f"</timePeriod><value>{1000 * kw:.0f}</value></IntervalReading>"
        for start, kw in zip(frame.index.as_unit("s").astype(int), frame["load_kw"], strict=True)
    )
    parts = "<ReadingType><uom>72</uom></ReadingType>", f"<IntervalBlock>{readings}</IntervalBlock>"
    entries = "".join(f"<entry><content>{part}</content></entry>" for part in parts)
    path.write_text(f"<feed>{entries}</feed>")
    return path


class Recorder:
    """Answers in Home Assistant's place, from a home's year. Its battery has stood still."""

    def __init__(self):
        self.config, flows = {"currency": "EUR"}, home(365)
        seconds = flows.index.as_unit("s").astype(int)
        self.sums = {
            name: [{"start": 1000 * t, "sum": kwh} for t, kwh in zip(seconds, sums, strict=True)]
            for name, sums in (("import", flows["load_kw"].cumsum()), ("still", 0 * flows["spot"]))
        }

    def ask(self, command, period=None, **_):
        if command == "energy/get_prefs":
            return {"energy_sources": []}
        return self.sums if period == "hour" else {}
