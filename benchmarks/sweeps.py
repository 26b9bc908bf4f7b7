"""Sweeps: many short runs, long runs on one core and on all, resuming, and memory.

Every time includes starting the worker processes. It needs a machine that is otherwise idle.
"""

import os
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import loky

import trustmpc as tm
from benchmarks.timing import table
from trustmpc.scenarios import tracking, white_noise


def timed(name, *grid, **options):
    """Return a sweep's result and a row with its times. CPU time includes the workers'."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    runs = tm.sweep(*grid, progress=False, **options)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu
    assert runs["error"].isna().all()
    return runs, {"sweep": name, "runs": len(runs), "seconds": seconds, "CPU seconds": cpu}


def short_runs():
    settings = {"horizon": range(6, 26, 2), "initial_trust": [i / 10 for i in range(10)]}
    rows = [
        timed("100 settings x 100 seeds", tm.SelfTuning, tracking, settings=settings, seeds=100)
    ]
    with TemporaryDirectory() as folder:
        options = {"seeds": 10_000, "journal": Path(folder, "journal")}
        for name in ("10,000 seeds, journalled", "the same, resumed"):
            rows.append(timed(name, tm.SelfTuning, tracking, **options))
    table("SelfTuning on 240 steps of tracking", [row for _, row in rows])


def long_runs():
    options = {"options": {"steps": 100_000}, "seeds": 48}
    alone, one = timed("one core", tm.Adaptive, tracking, workers=1, **options)
    spread, every = timed(f"{loky.cpu_count()} cores", tm.Adaptive, tracking, **options)
    assert spread.equals(alone)
    rows = [row | {"speed-up": one["seconds"] / row["seconds"]} for row in (one, every)]
    table("Adaptive on 100,000 steps of tracking", rows)


def memory():
    rows = []
    for count in (200, 2000):
        tracemalloc.start()
        grid = {"settings": {"horizon": range(1, 21)}, "seeds": count // 20}
        runs = tm.sweep(tm.SelfTuning, white_noise, **grid, workers=1)
        rows.append({"runs": count, "peak kB": tracemalloc.get_traced_memory()[1] / 1e3})
        rows[-1]["kB of results"] = runs.memory_usage(deep=True).sum() / 1e3
        tracemalloc.stop()
    table("Memory", rows)


if __name__ == "__main__":
    tm.sweep([tm.SelfTuning, tm.Adaptive], tracking, workers=1)
    short_runs()
    long_runs()
    memory()
