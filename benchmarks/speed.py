"""Time `step` and `backtest` without limits, beside the alternatives, at many sizes."""

import json
import tracemalloc

import control
import numpy as np

import trustmpc as tm
from benchmarks import peers
from benchmarks.timing import best_time, data_file, table

MICRO = 1e6


def random_plant(n, m, k, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, n))
    A *= 0.95 / np.abs(np.linalg.eigvals(A)).max()
    return tm.LinearSystem(A, rng.normal(size=(n, m)), 1, 1, E=rng.normal(size=(n, k)))


def record(system, steps):
    """Return actuals that wave about, and a noisy forecast of them."""
    rng = np.random.default_rng(1)
    shape = (steps, system.k)
    actual = np.sin(np.outer(np.arange(steps), rng.uniform(0.1, 0.5, system.k)))
    actual += 0.3 * rng.normal(size=shape)
    return actual, actual + 0.3 * rng.normal(size=shape)


def step_time(controller, step=None, steps=1000):
    """Time calls from Python, on the states and forecasts that a closed-loop run meets."""
    horizon = controller.horizon
    actual, forecast = record(controller.system, steps + horizon)
    states = tm.backtest(controller, actual, forecast).states
    calls = [(states[t], forecast[t : t + horizon]) for t in range(steps)]
    step = step or controller.step

    def run():
        for x, window in calls:
            step(x, window)

    return best_time(run, repeats=9) / steps * MICRO


def every_controller(system):
    mpc, lqr = tm.MPC(system), tm.LQR(system)
    policy = tm.Policy(system, (-system.K).dot)
    return {
        "LQR": lqr,
        "FixedGain": tm.FixedGain(system, system.K),
        "PI": tm.PI(system, system.K, 0.01 * system.K),
        "MPC": mpc,
        "TubeMPC": tm.TubeMPC(system, 1.0),
        "Confident": tm.Confident(system),
        "SelfTuning": tm.SelfTuning(system),
        "OffsetFree": tm.OffsetFree(system),
        "GAPS": tm.GAPS(system),
        "Threshold": tm.Threshold(system),
        "Disentangled": tm.Disentangled(system),
        "Adaptive": tm.Adaptive(system),
        "Adaptive(period=24)": tm.Adaptive(system, period=24),
        "Guard(MPC)": tm.Guard(mpc),
        "Mix(MPC, LQR)": tm.Mix(mpc),
        "Switching(MPC, LQR)": tm.Switching(mpc),
        "Projection(MPC, LQR)": tm.Projection(mpc, trust=0.5),
        "Policy": policy,
        "Guard(Policy)": tm.Guard(policy),
    }


def forced_response_time(system, steps=20_000):
    loop = control.ss(system.F, system.E, np.eye(system.n), 0, dt=1)
    disturbances = record(system, steps)[0].T
    return best_time(lambda: control.forced_response(loop, U=disturbances)) / steps * MICRO


def controllers_table():
    system = random_plant(4, 2, 4)
    mpc, (actual, forecast) = tm.MPC(system), record(system, 50_000)
    others = {"NumPy": [peers.numpy_gains]} | peers.solvers()
    calls = {"NumPy": 1000, "DAQP": 1000, "OSQP": 300}
    peer_times = {
        name: min(step_time(mpc, build(system, 24), calls.get(name, 10)) for build in builders)
        for name, builders in others.items()
    }
    rows = [{"Controller": f"plain MPC in {name}", "step": t} for name, t in peer_times.items()]
    rows.append({"Controller": "LQR in forced_response", "backtest": forced_response_time(system)})
    for name, controller in every_controller(system).items():
        step = step_time(controller)
        run = best_time(lambda c=controller: tm.backtest(c, actual, forecast), repeats=3)
        rows.append(
            {
                "Controller": name,
                "step": step,
                "backtest": run / len(actual) * MICRO,
                "NumPy's step / ours": peer_times["NumPy"] / step,
                "OSQP's / ours": peer_times["OSQP"] / step,
            }
        )
    table("Microseconds a step at n = k = 4, m = 2, horizon 24", rows)


def size_row(name, system, horizon):
    steps = 1000 if system.n * system.k * horizon < 5000 else 150
    mpc = tm.MPC(system, horizon)
    by_hand, ours = (
        step_time(mpc, peers.numpy_gains(system, horizon), steps),
        step_time(mpc, None, steps),
    )
    return {
        "Plant": name,
        "n, m, k, horizon": f"{system.n}, {system.m}, {system.k}, {horizon}",
        "NumPy": by_hand,
        "MPC": ours,
        "NumPy / MPC": by_hand / ours,
        "SelfTuning": step_time(tm.SelfTuning(system, horizon), None, steps),
        "Adaptive": step_time(tm.Adaptive(system, horizon), None, steps),
        "Building Adaptive, ms": 1e3
        * best_time(lambda: tm.Adaptive(system.replace(), horizon), 1, 1),
    }


def sizes_table():
    sizes = [(1, 1, 1, 1), (1, 1, 1, 24), (1, 1, 1, 288), (4, 2, 4, 24), (12, 6, 12, 24)]
    sizes += [(50, 25, 50, 24), (4, 2, 12, 24), (4, 2, 50, 24), (4, 2, 50, 288)]
    sizes += [(200, 100, 50, 24), (200, 100, 50, 288)]
    rows = [size_row("random", random_plant(n, m, k), horizon) for n, m, k, horizon in sizes]
    table("Microseconds for `step`, by size", rows)


def darex_table():
    plants = json.loads(data_file("darex_plants.json").read_text())
    systems = {
        name: tm.LinearSystem(*(plant[key] for key in "ABQR")) for name, plant in plants.items()
    }
    table("The same on the DAREX plants", [size_row(name, s, 24) for name, s in systems.items()])


def length_table():
    system, rows = random_plant(4, 2, 4), []
    controller = tm.SelfTuning(system)
    for steps in (240, 10_000, 100_000, 1_000_000):
        series, theirs = record(system, steps), forced_response_time(system, min(steps, 100_000))
        plain = best_time(lambda s=series: tm.backtest(controller, *s)) / steps * MICRO
        scored = best_time(lambda s=series: tm.backtest(controller, *s).ratio) / steps * MICRO
        tracemalloc.start()
        run = tm.backtest(controller, *series)
        _, peak = run.ratio, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append(
            {
                "Steps": f"{steps:,}",
                "µs a step": plain,
                "forced_response / ours": theirs / plain,
                "With cost and optimum": scored,
                "forced_response / that": theirs / scored,
                "Peak MB": peak / 1e6,
                "`step` after the run, µs": step_time(run.controller),
            }
        )
    table("`backtest` with SelfTuning at n = 4, by length", rows)


def year_table():
    system = tm.plants.storage(0.0)
    series, adaptive = record(system, 8760), tm.Adaptive(system, period=24)
    seconds = best_time(lambda: tm.backtest(adaptive, *series).ratio)
    table("A year of one hourly channel", [{"Adaptive with its guard and optimum, s": seconds}])


if __name__ == "__main__":
    controllers_table()
    sizes_table()
    length_table()
    year_table()
    darex_table()
