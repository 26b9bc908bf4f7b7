"""Time each feature through each interface, at a usual size and at ten times that.

Arguments select the rows whose names contain any of them: `python -m benchmarks.interfaces NEM12`.
Each row has a process of its own, so that its peak memory is its own too.
"""

import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

from benchmarks import features
from benchmarks.timing import process, table

FACTORS = (1, 10)
# Runs the work of both sizes. The first call also loads the kernels, so the small one is repeated.
WORKER = """
import os, pickle, resource, time, timeit
os.fsync = lambda descriptor: None
for factor, repeats in ((1, 3), (10, 1)):
    os.chdir(str(factor))
    work = pickle.load(open("work.pickle", "rb"))
    print(min(timeit.repeat(work, "import gc; gc.enable()", time.process_time, repeats, 1)))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    os.chdir("..")
"""
ONE_STEP = "import trustmpc as tm; tm.Adaptive(tm.LinearSystem(1, 1, 1, 1)).step([0])"
STARTS = {
    "`import trustmpc`": ("-c", "import trustmpc"),
    "`trustmpc --help`": ("-m", "trustmpc", "--help"),
    "Import NumPy, SciPy's `linalg` and Numba alone": ("-c", "import numba, scipy.linalg"),
    "Import, build `Adaptive` and step once": ("-c", ONE_STEP),
    "`trustmpc demo`": ("-m", "trustmpc", "demo"),
}
FIRST_RUNS = {
    "`trustmpc demo`": lambda: ("-m", "trustmpc", "demo"),
    "`trustmpc battery --demo`": lambda: ("-m", "trustmpc", "battery", "--demo"),
    "`trustmpc live`, for a battery": lambda: ("-m", "trustmpc", *features.live_command(2)),
    "Import, build `Adaptive` and step once": lambda: ("-c", ONE_STEP),
}


def growth(unit, small, small_memory, large, large_memory):
    times = {unit: small, "At 10x": large, "Ratio": round(large / small, 1)}
    return times | {"Peak MB": round(small_memory), "MB at 10x": round(large_memory)}


def in_python(job, unit="Seconds", scale=1):
    for factor in FACTORS:
        Path(str(factor)).mkdir()
        with chdir(str(factor)):
            Path("work.pickle").write_bytes(cloudpickle.dumps(job(factor)))
    small, small_memory, large, large_memory = map(float, process("-c", WORKER).output.split())
    return growth(unit, scale * small, small_memory, scale * large, large_memory)


def in_live(job):
    return in_python(job, "Milliseconds", 1000 / features.MESSAGES)


def by_command(job):
    def run(factor):
        (given := Path("stdin")).touch()  # A job may write into it.
        arguments = job(factor)
        return process("-m", "trustmpc", *arguments, text=given.read_text())

    return growth("Seconds", *min(run(1), run(1))[:2], *run(10)[:2])


def from_the_start(arguments):
    best = min(process(*arguments) for _ in range(3))
    return {"Seconds": best.seconds, "Peak MB": round(best.megabytes)}


def first_run(job):
    (given := Path("stdin")).touch()
    arguments, start = job(), time.perf_counter()
    done = process(*arguments, text=given.read_text(), NUMBA_CACHE_DIR=str(Path("empty").resolve()))
    return {"Seconds of waiting": time.perf_counter() - start, "Of the CPU": done.seconds}


TABLES = {
    "A first run": (first_run, FIRST_RUNS),
    "Starting": (from_the_start, STARTS),
    "The command": (by_command, features.COMMAND),
    "Python": (in_python, features.PYTHON),
    "A live message": (in_live, features.LIVE),
}


def row(measure, name, job):
    with TemporaryDirectory() as folder, chdir(folder):
        return {"Work": name, **measure(job)}


if __name__ == "__main__":
    words = [word.lower() for word in sys.argv[1:]] or [""]
    for title, (measure, jobs) in TABLES.items():
        if chosen := [name for name in jobs if any(w in f"{title}: {name}".lower() for w in words)]:
            table(title, [row(measure, name, jobs[name]) for name in chosen])
