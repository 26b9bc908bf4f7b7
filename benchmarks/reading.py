"""`read_series` and `read_meter`, beside the few lines of pandas that read only a clean file."""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import trustmpc as tm
from benchmarks.timing import table
from trustmpc.io import read_meter

GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}


def by_pandas(path, form):
    frame = pd.read_csv(path, index_col="time", parse_dates=True, **form)
    return frame.sort_index().asfreq("5min").interpolate().to_numpy()


def row(path, length, name, form):
    rng = np.random.default_rng(0)
    times = pd.date_range("2020-01-01", periods=length, freq="5min", name="time")
    columns = ["load_kw", "load_forecast_kw"]
    pd.DataFrame(rng.uniform(1, 9, (length, 2)).round(2), times, columns).to_csv(path, **form)
    jobs = {
        "`read_series`": lambda: tm.read_series(path),
        "`read_meter`": lambda: read_meter(path, buy="7:00=0.3,22:00=0.1"),
        "pandas": lambda: by_pandas(path, form),
    }
    repeats = 6 if length < 100_000 else 2
    # Arrow may use several cores, so the clock on the wall would flatter it.
    seconds = {
        title: min(timeit.repeat(job, timer=time.process_time, number=1, repeat=repeats))
        for title, job in jobs.items()
    }
    return {"File": f"{length:,} rows, {name}", **seconds}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row(Path(folder, "load.csv"), length, name, form)
            for length in (8760, 1_000_000)
            for name, form in (("ISO dates", {}), ("German dates and decimals", GERMAN))
        ]
    table("Seconds to read a file", rows)
