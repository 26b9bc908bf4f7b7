"""Live: the time for a message and for a cold call, the file's growth, and late data.

Times are of the CPU, without the wait for the disk.
"""

import json
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import trustmpc as tm
from benchmarks.timing import data_file, process, table
from trustmpc import battery

SITE = battery.Battery(capacity=10, power=5, dt="15min")
STORE = tm.plants.storage(1.0, dt="15min")
TIMES = pd.date_range("2024-01-01", periods=96 * 370, freq="15min", tz="Europe/Berlin")
STAMPS = [stamp.isoformat() for stamp in TIMES]
LOAD = (1 + np.random.default_rng(0).random(len(TIMES))).round(3).tolist()


def message(controller, t):
    """Return a line with a day of forecasts, and for a battery a day of prices and an actual."""
    ahead = dict(zip(STAMPS[t : t + 96], LOAD[t : t + 96], strict=True))
    fields = {"time": STAMPS[t], "state": LOAD[t], "forecast": ahead}
    if hasattr(controller, "site"):
        fields |= {"buy": ahead, "sell": 0.05, "actual": {STAMPS[t - 1]: LOAD[t - 1]}}
    return json.dumps(fields)


def speed(name, controller, path):
    controller.save(path)
    live, seconds, sizes = tm.Live(path), [], []
    # The first and the last 500 steps of a year, and every hundredth between them.
    for t in [*range(1, 500), *range(500, 34_540, 100), *range(34_540, 35_040)]:
        line, start = message(controller, t), time.process_time()
        json.dumps(live.answer(json.loads(line)))
        seconds.append(time.process_time() - start)
        sizes.append(path.stat().st_size)
    calls = (message(controller, t) for t in range(35_040, 35_045))
    cold = [process("-m", "trustmpc", "live", path, text=line).seconds for line in calls]
    return {
        "controller": name,
        "ms at first": 1e3 * np.median(seconds[:500]),
        "ms after a year": 1e3 * np.median(seconds[-500:]),
        "kB at first": sizes[10] / 1e3,
        "kB after a year": sizes[-1] / 1e3,
        "cold call, s": min(cold),
    }


def late_bill(path, actual, buy, delay, every, missed):
    """Return the bill if means of `every` steps come `delay` steps late, and calls are missed."""
    battery.Adaptive(SITE).save(path)
    live, calls = tm.Live(path), np.random.default_rng(0).random(len(actual))
    means, stored, bill = actual.reshape(-1, every, 2).mean(axis=1).tolist(), 0.0, 0.0
    for t in range(len(actual)):
        if not t or calls[t] >= missed:
            ready = (t - delay) // every
            news = {STAMPS[i * every]: means[i] for i in range(max(ready - 3, 0), ready)}
            prices = dict(zip(STAMPS[t : t + 120], buy[t:], strict=False)) if t % 8 < 3 else None
            levels = live.update(STAMPS[t], stored, actual=news, buy=prices, sell=0.05)["levels"]
        held = battery.Schedule(SITE, [list(levels.values())])
        step = battery.backtest(held, actual[t : t + 1], buy[t], 0.05, None, stored)
        stored, bill = step.stored[-1], bill + step.bill
    return bill


def late_data(path, name, days=42):
    actual = np.asarray(tm.io.read_meter(data_file(name), buy=0.3).series.actual)[: 96 * days]
    actual = actual / actual[:, 0].mean()
    hour = TIMES.hour[: len(actual)]
    buy = np.where((hour >= 16) & (hour < 21), 0.5, np.where(hour < 6, 0.15, 0.25))
    usual, on_time = (
        battery.backtest(build(SITE), actual, buy, 0.05).bill
        for build in (battery.SelfConsumption, battery.Adaptive)
    )
    row = {"site": name, "self-consumption": usual, "on time": on_time}
    for case, every in {"late": 1, "late and hourly": 4}.items():
        bill = late_bill(path, actual, buy, 4, every, 0.02)
        row[f"{case}: % of the saving kept"] = 100 * (usual - bill) / (usual - on_time)
    return row


if __name__ == "__main__":
    with TemporaryDirectory() as folder, patch.object(os, "fsync"):
        state = Path(folder, "state.tmpc")
        controllers = {
            "Adaptive, a store": tm.Adaptive(STORE, horizon=96, period=96),
            "battery.Adaptive": battery.Adaptive(SITE),
        }
        table("Messages", [speed(name, each, state) for name, each in controllers.items()])
        table("Late data", [late_data(state, f"aew_site_{site}.csv") for site in "ab"])
