"""Time saving, loading, copying and replacing, beside a plain write of as many bytes."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import trustmpc as tm
from benchmarks.timing import best_time, table


def write_and_sync(path, data):
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def row(name, saveable, path):
    saveable.save(path)
    data, sync = path.read_bytes(), os.fsync
    times = {"Save": best_time(partial(saveable.save, path), repeats=30)}
    os.fsync = lambda descriptor: None
    try:
        times["Without the sync"] = best_time(partial(saveable.save, path), repeats=30)
    finally:
        os.fsync = sync
    times["Plain write and sync"] = best_time(partial(write_and_sync, path, data), repeats=30)
    times["Load"] = best_time(partial(tm.load, path))
    times["Copy"], times["Replace"] = best_time(saveable.copy), best_time(saveable.replace)
    return {"What": name, "kB": len(data) // 1000} | {k: 1e3 * t for k, t in times.items()}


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
    table("Saving, in milliseconds", rows)


if __name__ == "__main__":
    main()
