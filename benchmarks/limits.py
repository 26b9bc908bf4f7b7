"""One step of MPC with input limits that bind on a fifth of the steps, beside other tools.

Every tool replays the same states and forecasts, and each step counts at the least of its times.
Where a tool can be set up in two ways, the faster is shown. Pass --quick for n = 4 and 12 alone.
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import trustmpc as tm
from benchmarks import peers
from benchmarks.timing import table

# States, inputs and horizon. There are as many channels as states.
MAIN = [(4, 2, 24), (12, 4, 24)]
OTHERS = [(1, 1, 24), (50, 10, 24), (4, 2, 96), (1, 1, 288), (4, 2, 288), (12, 4, 288)]
STEPS, ROUNDS, BINDING = 1000, 5, 0.2
# A tool stops its first round after this many seconds, and its other rounds at the same step.
PATIENCE = 0.5


def problem(n, m, horizon, seed=0):
    """Return a random plant with limits, and the states and forecasts of a run on it."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, n))
    A *= 0.95 / np.abs(np.linalg.eigvals(A)).max()
    free = tm.LinearSystem(A, rng.normal(size=(n, m)), Q=1, R=1)
    times = np.arange(STEPS + horizon)
    actual = np.sin(np.outer(times, rng.uniform(0.05, 0.5, n)) + rng.uniform(0, 7, n))
    actual += 0.3 * rng.normal(size=actual.shape)
    # The forecast is issued afresh at every step, so no plan is merely the last one shifted.
    forecast = actual[np.minimum(times[:, None] + np.arange(horizon), times[-1])]
    forecast += 0.1 * rng.normal(size=forecast.shape)

    spread = tm.backtest(tm.MPC(free, horizon), actual, forecast).inputs.std(axis=0)
    low, high = 0.5, 4.0
    for _ in range(7):
        size = (low + high) / 2
        system = free.replace(u_min=-size * spread, u_max=size * spread)
        run = tm.backtest(tm.MPC(system, horizon), actual, forecast)
        share = (np.abs(run.inputs[:STEPS]) == system.u_max).any(axis=1).mean()
        low, high = (size, high) if share > BINDING else (low, size)
    return system, list(zip(run.states[:STEPS], forecast, strict=False)), run.inputs, share


def replay(step, calls, patience=np.inf):
    """Return the microseconds and the input of each call."""
    times, inputs, clock = [], [], time.perf_counter
    stop = clock() + patience
    for x, forecast in calls:
        start = clock()
        u = step(x, forecast)
        end = clock()
        times.append(end - start)
        inputs.append(u)
        if end > stop and len(times) >= 10:
            break
    return 1e6 * np.array(times), np.array(inputs)


def measure(n, m, horizon, tools):
    """Return a row for each tool."""
    system, calls, expected, share = problem(n, m, horizon)
    steps = [("trustmpc", tm.MPC(system, horizon).step)]
    steps += [(name, build(system, horizon)) for name in tools for build in tools[name]]
    first = [replay(step, calls, PATIENCE) for _, step in steps]
    best = [times for times, _ in first]
    for _ in range(ROUNDS - 1):
        for (_, step), times in zip(steps, best, strict=True):
            np.minimum(times, replay(step, calls[: len(times)])[0], out=times)

    rows = {}
    for (name, _), times, (_, inputs) in zip(steps, best, first, strict=True):
        ratio = times.mean() / best[0][: len(times)].mean()
        if name not in rows or ratio < rows[name]["times ours"]:
            rows[name] = {
                **{"n": n, "m": m, "horizon": horizon, "binding": share, "tool": name},
                **{"steps": len(times), "mean": times.mean(), "99th": np.percentile(times, 99)},
                "times ours": ratio,
                "input differs by": np.abs(inputs - expected[: len(inputs)]).max(),
            }
    return list(rows.values())


def main():
    tools = peers.solvers()
    with threadpool_limits(1):
        table("MPC.step with limits, microseconds", [r for s in MAIN for r in measure(*s, tools)])
        if "--quick" not in sys.argv:
            table("Other sizes", [row for size in OTHERS for row in measure(*size, tools)])


if __name__ == "__main__":
    main()
