from dataclasses import replace
from functools import partial
from itertools import count, product

import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from trustmpc.scenarios import Scenario, storage, tracking, white_noise


def direct(controller, scenario):
    return tm.backtest(controller, scenario.actual, scenario.forecast)


def test_rows_are_in_order_and_equal_single_backtests():
    runs = tm.sweep(
        [tm.LQR, tm.Confident],
        [tracking, white_noise],
        settings={"trust": [0.2, 0.9], "horizon": 5},
        options={"noise": [0.0, 0.3], "steps": 40},
        seeds=[7, 3],
    )
    builds = [tm.LQR, partial(tm.Confident, trust=0.2), partial(tm.Confident, trust=0.9)]
    cases = product([tracking, white_noise], [0.0, 0.3], [7, 3], builds)
    for row, (make, noise, seed, build) in zip(runs.itertuples(), cases, strict=True):
        scenario = make(noise=noise, seed=seed, steps=40)
        run = direct(build(scenario.system, horizon=5), scenario)
        assert (row.scenario, row.noise, row.seed, row.steps) == (make.__name__, noise, seed, 40)
        assert (row.cost, row.optimal_cost, row.ratio) == (run.cost, run.optimal_cost, run.ratio)
    np.testing.assert_array_equal(runs["trust"][:3], [np.nan, 0.2, 0.9])
    assert runs["error"].isna().all()


def test_a_controller_gets_the_scenarios_period_unless_it_has_one():
    scenario = storage(steps=200)
    runs = tm.sweep([tm.Adaptive, partial(tm.Adaptive, period=None)], scenario)
    wanted = [direct(tm.Adaptive(scenario.system, period=p), scenario).cost for p in (24, None)]
    assert list(runs["cost"]) == wanted and wanted[0] != wanted[1]
    assert list(runs["controller"]) == ["Adaptive 1", "Adaptive 2"]


def test_a_controller_is_built_once_for_each_plant_and_setting():
    built = []

    def build(system, horizon):
        built.append((system.R[0, 0], horizon))
        return tm.MPC(system, horizon)

    grid = {"settings": {"horizon": [2, 3]}, "options": {"input_weight": [1, 2]}}
    assert len(tm.sweep(build, tracking, **grid, seeds=5, workers=1)) == 20
    assert built == [(1, 2), (1, 3), (2, 2), (2, 3)]


def test_no_run_remembers_an_earlier_one():
    def tiring_policy(system):
        calls = count(1)
        return tm.Policy(system, lambda x: -x / next(calls))

    class Tiring:
        def __init__(self, system):
            self.system, self.calls = system, 0

        def step(self, x, forecast):
            self.calls += 1
            return -x / self.calls

    runs = tm.sweep([tiring_policy, Tiring], partial(white_noise, steps=20), seeds=[1, 1, 1])
    assert runs["error"].isna().all() and runs["cost"].nunique() == 1


def test_failures_are_rows():
    def fragile(seed):
        return white_noise(steps=10 // seed)

    runs = tm.sweep(tm.Confident, fragile, settings={"trust": [2, 1]}, seeds=2)
    assert list(runs["error"].fillna("").str[:10]) == ["ZeroDivisi"] * 2 + ["trust is 2", ""]
    assert list(runs["cost"].isna()) == [True, True, True, False]


def test_measures_progress_and_clashing_names():
    seen = []
    runs = tm.sweep(
        lambda system, seed, steps: tm.MPC(system, steps),
        [white_noise, white_noise(steps=9)],
        settings={"seed": 4, "steps": 2},
        options={"steps": 5},
        seeds=2,
        measures={"inputs": lambda run: len(run.inputs)},
        progress=lambda *counts: seen.append(counts),
    )
    labels = runs[["scenario_steps", "seed", "controller_seed", "controller_steps", "inputs"]]
    assert labels.fillna(-1).values.tolist() == [
        [5, 0, 4, 2, 5],
        [5, 1, 4, 2, 5],
        [-1, -1, 4, 2, 9],
    ]
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_files_are_scenarios_and_a_bad_one_stops_nothing(tmp_path):
    scenario = white_noise(steps=50)
    pd.DataFrame({"a": scenario.actual[:, 0]}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"f": scenario.forecast[:, 0]}).to_csv(tmp_path / "f.csv", index=False)
    (tmp_path / "empty.csv").touch()
    reading = {"forecast_source": tmp_path / "f.csv", "actual": "a", "forecast": "f"}
    good = tm.Site(tmp_path / "a.csv", scenario.system, **reading)
    runs = tm.sweep(tm.MPC, [tmp_path / "empty.csv", tmp_path / "absent.csv", good])
    assert "empty.csv has no row" in runs["error"][0] and "cannot open" in runs["error"][1]
    assert runs["cost"][2] == pytest.approx(direct(tm.MPC(scenario.system), scenario).cost)


def test_a_plant_for_another_time_step_is_refused(tmp_path):
    hours = pd.date_range("2024-01-01", periods=3, freq="h")
    pd.DataFrame({"time": hours, "actual": 1, "forecast": 2}).to_csv(
        tmp_path / "a.csv", index=False
    )
    sites = [tm.Site(tmp_path / "a.csv", tm.plants.storage(0, dt=dt)) for dt in ("1h", "15min")]
    errors = tm.sweep(tm.MPC, sites)["error"]
    assert pd.isna(errors[0]) and "dt is 15 minutes" in errors[1]


def test_forecasts_by_issue_time_are_read_as_far_as_controllers_look(tmp_path):
    hours = pd.date_range("2024-01-01", periods=60, freq="h")
    rows = [(hours[0] - pd.Timedelta("1h"), t, i % 7, i % 5) for i, t in enumerate(hours)]
    table = pd.DataFrame(rows, columns=["issue_time", "time", "actual", "forecast"])
    table.to_csv(tmp_path / "a.csv", index=False)
    assert tm.sweep(tm.MPC, tmp_path / "a.csv", settings={"horizon": 30})["error"].isna().all()
    hidden = tm.sweep(lambda system: tm.MPC(system, 30), tmp_path / "a.csv")
    assert "Site(path, horizon=30)" in hidden["error"][0]


def test_sources_reach_the_controllers_that_take_them():
    scenario = white_noise(steps=200)
    sources = {"good": scenario.actual, "bad": scenario.forecast[::-1]}
    runs = tm.sweep([tm.Adaptive, tm.MPC], replace(scenario, forecast=sources))
    built = tm.Adaptive(scenario.system, sources=("good", "bad")), tm.MPC(scenario.system)
    assert list(runs["cost"]) == [tm.backtest(c, scenario.actual, sources).cost for c in built]


def test_outputs_prices_and_a_true_plant_are_those_of_a_backtest():
    model = tm.OutputSystem(A=0.9, B=0.5, C=1, Q=1, R=0.1, E=0.1, noise=0.1, delay=1)
    actual, price = np.sin(np.arange(60.0)), np.arange(60.0) % 3

    def house(gain, seed):
        true = {"price": price, "plant": model.replace(B=gain), "seed": seed}
        return Scenario("house", model, actual, actual, **true)

    runs = tm.sweep(tm.Adaptive, house, options={"gain": [0.4, 0.6]}, seeds=2)
    for row in runs.itertuples():
        true = {"price": price, "plant": model.replace(B=row.gain), "seed": row.seed}
        assert row.cost == tm.backtest(tm.Adaptive(model), actual, actual, **true).cost
    assert runs["cost"].nunique() == 4


def test_batteries_are_judged_by_their_bills(tmp_path):
    hours = pd.date_range("2024-01-01", periods=120, freq="30min")
    load, buy = 1 + np.sin(np.arange(120.0)) ** 2, np.where(hours.hour < 6, 0.1, 0.4)
    pd.DataFrame({"time": hours, "load_kw": load, "price": buy}).to_csv(tmp_path / "a.csv")
    site = tm.battery.Battery(capacity=4, power=2, dt="30min")

    def generated(capacity):
        return Scenario("home", site.replace(capacity=capacity), load, None, buy=buy, sell=0.05)

    runs = tm.sweep(
        [tm.battery.SelfConsumption, tm.battery.Adaptive],
        [tm.Site(tmp_path / "a.csv", site.replace(dt="1h"), sell=0.05), generated],
        options={"capacity": [4, 8]},
        measures={"cycles": lambda run: run.cycles},
        journal=tmp_path / "log",
    )
    run = tm.battery.backtest(tm.battery.Adaptive(site), load, buy, 0.05)
    figures = runs[["cost", "optimal_cost", "cycles"]].to_numpy()
    np.testing.assert_allclose(figures[[1, 3]], [[run.bill, run.optimal_bill, run.cycles]] * 2)
    assert figures[5, 1] < run.optimal_bill < run.bill < figures[0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"controllers": []}, "controllers is empty"),
        ({"controllers": tm.LQR(white_noise().system)}, "pass a class"),
        ({"controllers": tm.Policy}, "missing a required argument: 'fn'"),
        ({"scenarios": [1]}, "not a scenario"),
        ({"settings": {"horizn": [1]}}, "no controller takes horizn"),
        ({"settings": {"horizon": []}}, "no values for horizon"),
        ({"options": {"seed": [1]}}, "as seeds="),
        ({"scenarios": white_noise(), "seeds": 3}, "no scenario takes seed"),
        ({"seeds": [0.5]}, "a seed is 0.5"),
        ({"settings": {"horizon": range(10**9)}}, "the limit is"),
        ({"measures": {"cost": len}}, "already a column"),
        ({"workers": 0}, "workers is 0"),
        ({"executor": "threads"}, "pass a concurrent.futures executor"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        tm.sweep(**{"controllers": tm.MPC, "scenarios": white_noise} | arguments)
