"""Time saving, loading, copying and replacing. A save also waits for the disk."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import trustmpc as tm
from benchmarks.timing import table


def row(name, saveable, path):
    jobs = {"Save": partial(saveable.save, path), "Load": partial(tm.load, path)}
    jobs |= {"Copy": saveable.copy, "Replace": saveable.replace}
    milliseconds = {
        job: 1e3 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=30))
        for job, work in jobs.items()
    }
    return {"What": name, "kB": path.stat().st_size // 1000} | milliseconds


def main():
    store, stores = tm.plants.storage(0.0), tm.plants.storage(np.zeros(10))
    cases = {
        "Adaptive, period 24": tm.Adaptive(store, 24, 24),
        "Adaptive, period 96": tm.Adaptive(store, 96, 96),
        "The same with 10 channels": tm.Adaptive(stores, 96, 96),
        "Corrector with 3 quantiles, period 96": tm.Corrector(1, 96, 96, quantiles=(0.1, 0.5, 0.9)),
        "Battery, hours": tm.battery.Adaptive(tm.battery.Battery(10, 5, dt="1h")),
        "Battery, quarter hours": tm.battery.Adaptive(tm.battery.Battery(10, 5, dt="15min")),
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, case, Path(folder, "saved")) for name, case in cases.items()]
    table("Saving, in milliseconds of processor time", rows)


if __name__ == "__main__":
    main()
