"""What all benchmarks share: timers, a table and the folder of public data."""

import os
import subprocess
import sys
import timeit
from pathlib import Path
from typing import NamedTuple

SHARED = Path(os.environ.get("TRUSTMPC_SHARED", Path(__file__).parents[2] / "shared"))
# A child inherits its parent's peak memory, so a small launcher stands between the two.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call([sys.executable, *sys.argv[1:]])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status)
"""


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*arguments, text="", **variables):
    """Run Python with some text as its input. Return its CPU time, peak memory and output."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    # An installed package has its bytecode cached. Without that, imports take three times as long.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr + done.stdout[-500:])
    *output, used = done.stdout.splitlines()
    return Finished(*map(float, used.split()), "\n".join(output))


def best_time(work, calls=1, repeats=5):
    """Return the seconds for one call: the least of several rounds, after one call to warm up."""
    work()
    return min(timeit.repeat(work, number=calls, repeat=repeats)) / calls


def table(title, rows):
    """Print dictionaries as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(n)) for n in names] for row in rows)]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def data_file(name):
    """Return the path of a public data file, or end the benchmark with the reason."""
    path = SHARED / "data" / name
    if not path.exists():
        print(f"Skipped: data/{name} is absent; set TRUSTMPC_SHARED to the folder that holds it.")
        sys.exit(0)
    return path


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
