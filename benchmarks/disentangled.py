"""Cost and speed of Disentangled and of the forecasting pipeline."""

import time
import warnings

import numpy as np
from sklearn.decomposition import FastICA

import trustmpc as tm
from benchmarks.mixtures import hover_winds, likeness, mixture
from benchmarks.timing import best_time, data_file, table
from trustmpc.forecasting import GaussTD, Pipeline

CONTROLLERS = (tm.LQR, tm.MPC, tm.SelfTuning, tm.Disentangled, tm.Adaptive)
NOISES = (0.25, 1.0, 4 / 3, 4.0)
STORES = tm.plants.storage([0, 0, 0], Q=1)


def medians(case, rows):
    return {"case": case} | {name: np.median([row[name] for row in rows]) for name in rows[0]}


def costs(case, scenarios):
    def of(s):
        builders = {build.__name__: build for build in CONTROLLERS}
        builders["Adaptive, no guard"] = lambda system: tm.Adaptive(system, slack=None)
        return {n: tm.backtest(b(s.system), s.actual, s.forecast).cost for n, b in builders.items()}

    return medians(case, [of(scenario) for scenario in scenarios])


def unaided(system, actual):
    """Return cost / optimum with no forecast given. The pipelines see 100 earlier steps."""
    past, fed = actual[:100], tm.Disentangled(system)
    controllers = {
        "LQR": tm.LQR(system),
        "Adaptive alone": tm.Adaptive(system),
        "FastICA, Disentangled": Pipeline(fed, past=past),
        "FastICA, Adaptive": Pipeline(tm.Adaptive(system), past=past),
        "GaussTD, Disentangled": Pipeline(fed, GaussTD(), past=past),
    }
    return {name: tm.backtest(c, actual[100:]).ratio for name, c in controllers.items()}


def mixed_drone(seed):
    scenario = tm.scenarios.drone(steps=340, seed=seed)
    return scenario.system.replace(E=None), scenario.actual @ scenario.system.E.T


def separation(seed):
    sources, actual = mixture(seed, nonlinear=True)
    with warnings.catch_warnings(action="ignore"):
        unmixers = {"FastICA": FastICA(random_state=seed).fit(actual), "GaussTD": GaussTD()}
    unmixers["GaussTD"].fit(actual)
    return {"seed": seed} | {
        name: likeness(sources, unmixer.transform(actual)).max(axis=1).min()
        for name, unmixer in unmixers.items()
    }


def step_times(states, channels):
    rng = np.random.default_rng(0)
    identity = np.eye(states)
    system = tm.LinearSystem(identity, identity, 1, 1, E=rng.normal(size=(states, channels)))
    x, forecast = rng.normal(size=states), rng.normal(size=(24, channels))
    row = {"states": states, "channels": channels}
    for build in (tm.MPC, tm.SelfTuning, tm.Disentangled):
        step = build(system).step
        row[build.__name__] = 1e6 * best_time(lambda step=step: step(x, forecast), calls=200)
    return row


def pipeline_times(block=2000, blocks=25):
    pipeline, x, seconds = Pipeline(tm.Disentangled(STORES)), np.zeros(3), []
    for actual in mixture(0, block * blocks)[1].reshape(blocks, block, 3):
        start = time.process_time()
        for row in actual:
            x = x + pipeline.step(x) - row
        seconds.append((time.process_time() - start) / block)
    return [{"from step": i * block, "µs": 1e6 * min(seconds[i : i + 3])} for i in (1, 10, 22)]


def main():
    drones = {z: [tm.scenarios.drone(noise=z, seed=seed) for seed in range(20)] for z in NOISES}
    rows = [costs(f"drone, rain {noise:.3g}", runs) for noise, runs in drones.items()]
    rows.append(costs("drone, all levels", [run for runs in drones.values() for run in runs]))
    rows.append(costs("voltage", [tm.scenarios.voltage(seed=seed) for seed in range(20)]))
    table("Median cost over 20 seeds", rows)

    cases = {
        "drone, mixed": mixed_drone,
        "linear mixture": lambda seed: (STORES, mixture(seed)[1]),
        "nonlinear mixture": lambda seed: (STORES, mixture(seed, nonlinear=True)[1]),
    }
    rows = [medians(case, [unaided(*make(s)) for s in range(5)]) for case, make in cases.items()]
    table("Median cost / optimum over 5 seeds, from the disturbances alone", rows)
    table("Nonlinear mixture: correlation of the worst source", [separation(s) for s in range(5)])

    sizes = [(4, 4), (4, 32), (4, 64), (4, 128), (12, 12), (50, 50)]
    table("Microseconds for a step", [step_times(*size) for size in sizes])
    table("The pipeline's mean step on 3 channels, refits included", pipeline_times())

    winds = hover_winds(data_file("drone_wind.csv"))
    rows = [
        costs(
            f"rain {noise:.3g}",
            [
                tm.scenarios.drone(steps=600, noise=noise, wind=wind, seed=seed)
                for wind in winds
                for seed in range(5)
            ],
        )
        for noise in NOISES
    ]
    table("Median cost in measured wind, over 4 flights and 5 seeds", rows)


if __name__ == "__main__":
    main()
