import numpy as np
import pandas as pd

import trustmpc as tm
from trustmpc.report.fleet import Fleet


def fleet_of(costs, violations=0):
    """Build a fleet from each site's costs under MPC and LQR. NaN is a run that failed."""
    rows = [(s, c, cost) for s in costs for c, cost in zip(["mpc", "lqr"], costs[s], strict=True)]
    runs = pd.DataFrame(rows, columns=["scenario", "controller", "cost"])
    errors = runs["cost"].map(lambda cost: "broke" if np.isnan(cost) else None)
    figures = {"ratio": runs["cost"], "steps": 9, "violations": violations, "mean_trust": 1.0}
    return Fleet(runs.assign(**figures, error=errors, notes="Read."), [], "lqr")


def test_sites_count_alike_and_failures_count_nowhere():
    fleet = fleet_of({"a": (1, 10), "b": (3e6, 2e6), "<i>": (6, 10), "d": (np.nan, 5)})
    assert fleet.headline == "At the median of 3 sites, MPC costs 40.0% less than LQR."
    assert fleet.controller_table().rows[0] == ["MPC", "40.0%", "-50.0%", "6.000", "2 of 3"]
    assert [row[0] for row in fleet.site_table().rows] == ["b", "<i>", "a"]
    assert fleet.failures == ["d, with MPC: broke"]
    assert "<i>" not in fleet.page.html()


def test_controllers_have_the_colours_of_a_backtest_whatever_their_settings():
    kinds = {"adaptive": tm.Adaptive, "self-tuning": tm.SelfTuning, "mpc": tm.MPC, "lqr": tm.LQR}
    cases = {seed: tm.scenarios.white_noise(seed=seed) for seed in range(2)}
    runs = tm.sweep(kinds, cases, settings={"slack": [0.1, 0.2]}, workers=1)
    ours = {line.label: line.colour for line in Fleet(runs, ["slack"], "lqr").charts()[0].keys}
    study = tm.study(cases[0].system, cases[0].actual)
    usual = {line.label: line.colour for line in tm.Report(study).charts["cost"].keys}
    assert ours["Adaptive (slack 0.1)"] == usual["Adaptive"]
    assert (ours["Self-tuning"], ours["MPC"]) == (usual["Self-tuning"], usual["MPC"])
    assert len(set(ours.values())) == 4


def test_broken_limits_come_before_the_saving():
    fleet = fleet_of({"a": (1, 2), "b": (1, 2)}, violations=[3, 0, 0, 5])
    assert fleet.headline.startswith("MPC broke the state limits at 1 of 2 sites. At the median")


def test_a_free_baseline_gives_no_saving_and_a_runaway_is_named():
    assert "could not be compared" in fleet_of({"a": (0, 0)}).page.html()
    assert "At a, MPC diverged." in fleet_of({"a": (np.inf, 1), "b": (1, 2)}).page.html()
