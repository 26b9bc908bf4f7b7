"""OffsetFree, Threshold and GAPS against dense twins, and all rules against known figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import random_plant, random_series

SYSTEM = random_plant(1)
SCALAR = tm.LinearSystem(A=1, B=1, Q=1, R=1)
X0 = np.array([1.0, -0.5, 0.2])


def answer(system, path):
    """Return v for a path of deviations from nominal, where NaN is no advice."""
    eta = np.zeros(system.n)
    for row in np.nan_to_num(path)[::-1]:
        eta = system.P @ system.E @ row + system.F.T @ eta
    return np.linalg.solve(system.M, system.B.T @ eta)


@pytest.mark.parametrize("gain", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("k", [2, 5])
def test_offset_free_equals_its_dense_twin(gain, k):
    system = random_plant(1, k=k)
    actual, forecast = random_series(2, system)
    forecast += 0.7
    forecast[10:13] = np.nan
    if k <= system.n:
        forecast[20:25, 0] = np.nan
    run = tm.backtest(tm.OffsetFree(system, 5, gain), actual, forecast, X0)
    offset = np.zeros(k)
    for t, (x, u) in enumerate(zip(run.states, run.inputs, strict=False)):
        v = answer(system, forecast[t : t + 5] + offset - system.nominal)
        assert_allclose(u, -system.K @ x - v, atol=1e-10)
        offset += gain * np.nan_to_num(actual[t] - forecast[t] - offset)


def test_threshold_is_mpc_until_the_errors_reach_it_and_then_lqr():
    actual, forecast = random_series(2, SYSTEM)
    forecast[5:8] = np.nan
    errors = np.linalg.norm(np.nan_to_num(forecast - actual) @ SYSTEM.E.T, axis=1)
    believed = np.cumsum([0, *errors[:-1]]) < 9.0
    run = tm.backtest(tm.Threshold(SYSTEM, 5, threshold=9.0), actual, forecast, X0)
    assert 8 < believed.sum() < 50
    assert_array_equal(run.trust[:, 0], believed)
    v = np.array([answer(SYSTEM, forecast[t : t + 5] - SYSTEM.nominal) for t in range(60)])
    assert_allclose(run.inputs, -run.states[:-1] @ SYSTEM.K.T - believed[:, None] * v, atol=1e-10)


def test_threshold_counts_one_channels_errors_while_another_has_no_forecast():
    actual, _ = random_series(2, SYSTEM)
    forecast = actual + np.array([np.nan, 1.0])
    threshold = 10.5 * np.linalg.norm(SYSTEM.E[:, 1])
    run = tm.backtest(tm.Threshold(SYSTEM, threshold=threshold), actual, forecast)
    assert_array_equal(run.trust[:, 1], np.arange(60) <= 10)


def test_threshold_acts_on_a_wild_forecast_before_it_sees_the_error():
    actual, forecast = np.ones(100), np.ones(100)
    forecast[0] += 1000
    run = tm.backtest(tm.Threshold(SCALAR, 100), actual, forecast)
    assert run.ratio == pytest.approx(10048, abs=1)
    assert tm.backtest(tm.LQR(SCALAR), actual).ratio == pytest.approx(3.60, abs=0.005)


@pytest.mark.parametrize("setting", [{"rate": 0.05}, {"step_size": 0.002}], ids=str)
def test_gaps_equals_its_dense_twin(setting):
    actual, forecast = random_series(2, SYSTEM, noise=0.8)
    forecast[10:13] = forecast[20, 0] = np.nan
    run = tm.backtest(tm.GAPS(SYSTEM, 5, **setting), actual, forecast, X0)
    trust, sensitivity, energies = 0.3, np.zeros(3), []
    for t, (x, u) in enumerate(zip(run.states, run.inputs, strict=False)):
        g = -answer(SYSTEM, forecast[t : t + 5] - SYSTEM.nominal)
        assert_allclose(run.trust[t], trust, atol=1e-10)
        assert_allclose(u, -SYSTEM.K @ x + trust * g, atol=1e-9)
        gradient = 2 * x @ SYSTEM.Q @ sensitivity + 2 * u @ SYSTEM.R @ (g - SYSTEM.K @ sensitivity)
        energies.append(g @ SYSTEM.M @ g)
        step_size = setting.get("step_size") or setting["rate"] / np.mean(energies)
        trust = np.clip(trust - step_size * gradient, 0, 1)
        sensitivity = SYSTEM.F @ sensitivity + SYSTEM.B @ g
    assert np.ptp(run.trust) > 0.1


@pytest.mark.parametrize("options", [{}, {"steady_input": True, "drift": 0.4}], ids=str)
@pytest.mark.parametrize("reference", [None, np.sin(np.arange(183).reshape(61, 3) / 9)])
def test_the_steps_of_gaps_add_up_to_the_derivative_of_the_cost(options, reference):
    system = SYSTEM.replace(**options)
    series = random_series(2, system)

    def run(controller):
        return tm.backtest(controller, *series, X0, reference=reference)

    moved = run(tm.GAPS(system, 5, step_size=1e-10)).trust[-1, 0] - 0.3
    low, high = (run(tm.Confident(system, t, 5)).stage_costs[:59].sum() for t in (0.2, 0.4))
    assert -moved / 1e-10 == pytest.approx((high - low) / 0.2, rel=1e-5)


@pytest.mark.parametrize("controller", [tm.GAPS, tm.SelfTuning])
def test_trust_does_not_depend_on_the_units(controller):
    system = SYSTEM.replace(nominal=0)
    actual, forecast = random_series(2, system)
    expected = tm.backtest(controller(system), actual, forecast).trust
    for unit in (1e-9, 1e9):
        run = tm.backtest(controller(system), unit * actual, unit * forecast)
        assert_allclose(run.trust, expected, atol=1e-10)


def test_the_published_race_between_gaps_and_self_tuning():
    system = tm.scenarios.improving_forecast().system
    controllers = [
        tm.GAPS(system, 5, initial_trust=1.0, step_size=0.0023607),
        tm.SelfTuning(system, 400, initial_trust=1.0),
        tm.MPC(system, 5),
        tm.LQR(system),
    ]
    cases = [tm.scenarios.improving_forecast(seed=seed) for seed in range(100)]
    runs = [[tm.backtest(c, case.actual, case.forecast) for c in controllers] for case in cases]
    ratios = np.median([[run.ratio for run in row] for row in runs], axis=0)
    trusts = np.median([[run.trust[[99, 200, 399], 0] for run in row[:2]] for row in runs], axis=0)
    # The known medians come from other random draws.
    assert_allclose(ratios, [4.40, 5.54, 6.66, 18.8], rtol=0.1)
    assert_allclose(trusts, [[0.45, 0.94, 1.00], [0.43, 0.61, 0.76]], atol=0.05)


@pytest.mark.parametrize(
    ("region", "ratios"),
    [
        ("bpat", [2.3701, 1.0240, 1.0240, 1.0294, 1.0132]),
        ("fpl", [2.3701, 1.0467, 1.0468, 1.0627, 1.0245]),
        ("azps", [2.3700, 1.0377, 1.0377, 1.0591, 1.0227]),
        ("psei", [2.3700, 8.8810, 1.8323, 1.3199, 1.1840]),
    ],
)
def test_the_scoreboard_on_a_year_of_load(shared, region, ratios):
    table = pd.read_csv(shared(f"data/eia930_{region}.csv"), index_col=0)
    median = table.iloc[:, 0].median()
    table = table.where((table >= median / 4) & (table <= 4 * median))
    actual, forecast = table.interpolate(limit_direction="both").to_numpy().T
    system = tm.LinearSystem(A=1, B=1, Q=0.1, R=1, E=-1, nominal=actual[:168].mean())
    found = tm.compare([tm.LQR(system), tm.MPC(system), tm.SelfTuning(system)], actual, forecast)
    assert_allclose(found["ratio"], ratios[:3], atol=5e-5)

    # The known figures scale the rate by the whole year's mean of v'Mv, which only hindsight has.
    mpc = tm.backtest(tm.MPC(system), actual, forecast)
    energy = system.M.item() * np.mean((mpc.inputs + mpc.states[:-1] @ system.K.T) ** 2)
    gaps = [tm.GAPS(system, step_size=rate / energy) for rate in (0.001, 0.01, 0.1)]
    assert tm.compare(gaps, actual, forecast)["ratio"].min() == pytest.approx(ratios[3], abs=5e-5)

    # They also add the offset to leads past the end of the data, as if those were forecast.
    padded = [np.append(series, np.full(24, system.nominal)) for series in (actual, forecast)]
    runs = [tm.backtest(tm.OffsetFree(system, gain=gain), *padded) for gain in (1, 0.3, 0.1)]
    costs = [run.stage_costs[:-25].sum() + system.P.item() * run.states[-25] ** 2 for run in runs]
    assert np.min(costs) / mpc.optimal_cost == pytest.approx(ratios[4], abs=5e-5)
