"""Adaptive's cost beside its rivals', each of them tuned in hindsight on each case."""

import numpy as np
import pandas as pd
from scipy.optimize import bisect
from scipy.stats import gmean

import trustmpc as tm
from benchmarks.timing import data_file, table

AREAS = ("bpat", "fpl", "azps", "psei")
WEIGHTS = (0.1, 1.0)


def rivals(system, horizon=24):
    return {
        "LQR": [tm.LQR(system)],
        "MPC": [tm.MPC(system, horizon)],
        "SelfTuning": [tm.SelfTuning(system, horizon)],
        "GAPS": [tm.GAPS(system, horizon, rate) for rate in (0.001, 0.01, 0.1)],
        "OffsetFree": [tm.OffsetFree(system, horizon, gain) for gain in (1.0, 0.3, 0.1)],
    }


def mean_costs(cases):
    """Return the mean cost of OPT, of each rival at its best setting, and of Adaptive."""
    system, period = cases[0].system, cases[0].period
    entrants = rivals(system) | {
        "Adaptive": [tm.Adaptive(system, period=period)],
        "no guard": [tm.Adaptive(system, period=period, slack=None)],
    }

    def run(controller, case):
        return tm.backtest(controller, case.actual, case.forecast, case.x0)

    costs = {
        name: min(
            np.mean([run(controller, case).cost for case in cases]) for controller in settings
        )
        for name, settings in entrants.items()
    }
    costs["best rival"] = min(costs[name] for name in rivals(system))
    return pd.Series(costs | {"OPT": np.mean([run(tm.LQR(system), c).optimal_cost for c in cases])})


def stores(name, actual, forecast, Q, period):
    """Return the case of one store for each channel, resting at the first week's mean."""
    nominal = tm.plants.storage_nominal(actual, dt=86400 / period)
    system = tm.plants.storage(nominal, Q=Q)
    return tm.scenarios.Scenario(f"{name}, Q = {Q:g}", system, actual, forecast, period=period)


def load_cases(area, *, cleaned=True, find=data_file):
    frame = pd.read_csv(find(f"eia930_{area}.csv")).iloc[:, 1:].astype(float)
    if cleaned:
        median = frame.iloc[:, 0].median()
        frame = frame.where((frame >= 0.25 * median) & (frame <= 4 * median))
    values = frame.interpolate(limit_direction="both").to_numpy()
    name = area.upper() if cleaned else f"{area.upper()} uncleaned"
    return [stores(name, values[:, :1], values[:, 1:], Q, 24) for Q in WEIGHTS]


def wind_cases(find=data_file):
    records = {
        "Elia offshore": tm.read_series(find("elia_wind_offshore.csv")),
        "Elia onshore, 4 zones": tm.read_series(find("elia_wind_onshore_4zones.csv")),
        "Elexon": tm.read_series(
            find("elexon_wind_actual.csv"), forecast_source=find("elexon_wind_vintages.csv")
        ),
    }
    return [
        stores(name, series.actual, series.forecast, Q, series.period)
        for name, series in records.items()
        for Q in WEIGHTS
    ]


def with_binding_limits(case):
    """Return the plant with the input limit at which LQR is clipped on a fifth of the steps."""

    def limited(limit):
        return case.system.replace(u_min=-limit, u_max=limit)

    def surplus(limit):
        run = tm.backtest(tm.LQR(limited(limit)), case.actual)
        return run.steps_with(tm.Status.INPUT_LIMIT).mean() - 0.2

    peak = np.abs(case.actual - case.system.nominal).max()
    return limited(bisect(surplus, 0.01 * peak, peak, rtol=1e-3))


def score(name, cases):
    costs = mean_costs(cases)
    excess, ratio = costs - costs["OPT"], costs / costs["OPT"]
    entrants = [*rivals(cases[0].system), "Adaptive", "no guard"]
    return {
        "Case": name,
        **{entrant: f"{ratio[entrant]:.4f}" for entrant in entrants},
        "Best rival's excess / ours": excess["best rival"] / excess["Adaptive"],
        "The same, no guard": excess["best rival"] / excess["no guard"],
    }


def generated_rows():
    scenarios = tm.scenarios
    families = {
        f"white, noise {noise:g}, {steps} steps": (
            scenarios.white_noise,
            {"noise": noise, "steps": steps},
        )
        for steps in (240, 2000)
        for noise in (0.1, 1, 5)
    }
    for kind, noise in (
        ("gaussian", 0.3),
        ("binomial", 0.3),
        ("binomial", 0.1),
        ("binomial", 0.01),
    ):
        options = {"noise": noise, "noise_kind": kind, "input_weight": 1.0}
        families[f"tracking, {kind} {noise:g}"] = (scenarios.tracking, options)
    for noise in (1, 3):
        families[f"half exact, half garbage of size {noise}"] = (
            scenarios.mixed_channels,
            {"noise": noise},
        )
    families["bad, then good"] = (scenarios.improving_forecast, {})
    return [
        score(name, [make(seed=seed, **options) for seed in range(20)])
        for name, (make, options) in families.items()
    ]


def fault_row(case, start=4000):
    """Multiply the forecast by 1,000 for 100 steps."""
    broken = case.forecast.copy()
    broken[start : start + 100] *= 1000
    adaptive = tm.Adaptive(case.system, period=case.period)
    faulty, sound = (
        tm.backtest(adaptive, case.actual, f).stage_costs for f in (broken, case.forecast)
    )
    lqr = tm.backtest(tm.LQR(case.system), case.actual).stage_costs
    during, later = slice(start, start + 200), slice(start + 300, start + 800)
    change = faulty[later].sum() / sound[later].sum() - 1
    return {
        "Case": case.name,
        "Cost / LQR's, 200 steps from its start": faulty[during].sum() / lqr[during].sum(),
        "Against no fault, 200 to 700 steps after": f"{change:+.2%}",
    }


def limited_row(case):
    system = with_binding_limits(case)
    entrants = [tm.LQR(system), tm.MPC(system), tm.SelfTuning(system)]
    entrants += [tm.Adaptive(system, period=24, slack=slack) for slack in (0.1, None)]
    ratios = tm.compare(entrants, case.actual, case.forecast)["ratio"]
    names = ("LQR", "MPC", "SelfTuning", "Adaptive", "no guard")
    return {"Case": case.name} | {n: f"{r:.4f}" for n, r in zip(names, ratios, strict=True)}


def main():
    table("Generated cases: cost / OPT, mean of 20 seeds", generated_rows())
    load = [case for area in AREAS for case in load_cases(area)]
    rows = [score(case.name, [case]) for case in load]
    means = {key: gmean([row[key] for row in rows]) for key in list(rows[0])[-2:]}
    table("Load: cost / OPT", [*rows, {"Case": "geometric mean", **means}])
    others = [*load_cases("azps", cleaned=False), *wind_cases()]
    table("Outages and wind: cost / OPT", [score(case.name, [case]) for case in others])
    table("A forecast multiplied by 1,000 for 100 steps", [fault_row(case) for case in load[::2]])
    table("Load under input limits: cost / OPT", [limited_row(case) for case in load])


if __name__ == "__main__":
    main()
