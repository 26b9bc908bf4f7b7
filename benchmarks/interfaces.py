"""Time whole processes and slow jobs: the command, the first compile, files, reports, optima."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import trustmpc as tm
from benchmarks.speed import random_plant, record
from benchmarks.timing import best_time, table

COMMAND = ["-m", "trustmpc"]
# A child inherits its parent's peak memory, so a small launcher stands between the two.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def process(name, *arguments, repeats=3, **environment):
    """Run Python, and return its least wall time and its peak memory."""
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    outputs = (
        subprocess.check_output(command, env=os.environ | environment) for _ in range(repeats)
    )
    seconds, megabytes = min(tuple(map(float, output.split())) for output in outputs)
    return {"Work": name, "Seconds": seconds, "Peak MB": megabytes}


def write_load(path, rows, channels=1, step="h"):
    actual, forecast = record(tm.plants.storage(np.zeros(channels)), rows)
    columns = {"time": pd.date_range("2020-01-01", periods=rows, freq=step)}
    for c in range(channels):
        columns[f"site{c}_actual"] = (1000 + 200 * actual[:, c]).round(1)
        columns[f"site{c}_forecast"] = (1000 + 200 * forecast[:, c]).round(1)
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def command_table(folder):
    page, year = folder / "report.html", write_load(folder / "year.csv", 8760)
    limited = folder / "limited.toml"
    limited.write_text(tm.plant_template(tm.plants.storage(1000, u_min=-150, u_max=150)))
    wide = write_load(folder / "wide.csv", 8760, channels=50)

    def backtest(name, *arguments, **options):
        page.unlink(missing_ok=True)
        row = process(name, *COMMAND, "backtest", *arguments, **options)
        return row | {"Report MB": page.stat().st_size / 1e6 if page.exists() else None}

    report, cold = ("--report", page), {"NUMBA_CACHE_DIR": str(folder / "cache")}
    library = "import trustmpc as tm; tm.Adaptive(tm.LinearSystem(1, 1, 1, 1)).step([0])"
    rows = [
        process("`import trustmpc`", "-c", "import trustmpc"),
        process("`trustmpc --help`", *COMMAND, "--help"),
        process("Import, build Adaptive and step once", "-c", library),
        backtest("A year of hours with its report, first run", year, *report, repeats=1, **cold),
        backtest("The same once compiled", year, *report),
        backtest("The same with `--json` alone", year, "--json"),
        backtest("With input limits and a report", year, "--system", limited, *report),
        backtest("With `--horizon 288` and a report", year, "--horizon", 288, *report),
        backtest("With 50 channels and a report", wide, *report, repeats=1),
    ]
    for length in (100_000, 1_000_000):
        path = write_load(folder / "long.csv", length, step="5min")
        rows.append(backtest(f"{length:,} rows with a report", path, *report, repeats=1))
    rows.append(process("`trustmpc reproduce`", *COMMAND, "reproduce", *report, repeats=2))
    table("Whole processes", rows)


def jobs_table(folder):
    jobs = {}
    series = tm.read_series(write_load(folder / "8760.csv", 8760, step="5min"))
    study = tm.study(tm.plants.storage(1000), series.actual, series.forecast)
    jobs["The report of 8,760 steps"] = lambda: tm.Report(study).html()
    for n in (1, 4, 12):
        free = random_plant(n, max(n // 2, 1), n)
        actual, _ = record(free, 8760)
        limit = np.quantile(np.abs(tm.backtest(tm.LQR(free), actual).inputs), 0.8, axis=0)
        lqr = tm.LQR(free.replace(u_min=-limit, u_max=limit))
        name = f"The optimum of 8,760 steps under input limits, n = {n}"
        jobs[name] = lambda lqr=lqr, actual=actual: tm.backtest(lqr, actual).optimal_cost
    rows = [{"Work": name, "Seconds": best_time(job, repeats=1)} for name, job in jobs.items()]
    table("Jobs within a process", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command_table(Path(folder))
        jobs_table(Path(folder))
