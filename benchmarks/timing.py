"""What all benchmarks share: a timer, a table and the folder of public data."""

import os
import sys
import timeit
from pathlib import Path

SHARED = Path(os.environ.get("TRUSTMPC_SHARED", Path(__file__).parents[2] / "shared"))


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
