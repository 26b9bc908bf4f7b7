"""Advice may spend credit, and never safety."""

import numpy as np
import pytest

import trustmpc as tm
from benchmarks import real_plants as real
from trustmpc.guarding.unstable import NullControllable

UNSTABLE = tm.LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", real.GUARDED)
@pytest.mark.parametrize("name", real.limited_cases(0))
def test_no_false_forecast_breaks_a_limit_that_the_baseline_keeps(name, kind, seed):
    system, actual = real.limited_cases(seed, steps=400)[name]
    controller, baseline = real.GUARDED[kind](system), tm.backtest(tm.LQR(system), actual)
    assert baseline.violations == 0
    for forecast in real.false_forecasts(actual, (seed, 40, 300), (-999, -10, -1, 5, 80)):
        run = tm.backtest(controller, actual, forecast)
        assert run.violations == 0 and run.cost <= 1.25 * baseline.cost


@pytest.mark.parametrize("name", real.limited_cases(0))
def test_no_amount_of_credit_buys_a_breach_or_loses_the_plant(name):
    system, actual = real.limited_cases(0, steps=400)[name]
    guard = tm.Guard(tm.MPC(system), allowance=1e9)
    for forecast in real.false_forecasts(actual, (150, 300), (-999, -10, 5, 80)):
        run = tm.backtest(guard, actual, forecast)
        assert run.violations == 0 and np.abs(run.states - system.reference).max() < 10


@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.parametrize("size", [-7.0, -5.5, 5.5, 6.0, 7.0])
def test_credit_hedges_a_true_alarm_that_would_lose_an_unstable_plant(size, noise):
    actual = size * (np.arange(150) == 60) + noise * np.random.default_rng(0).normal(size=150)
    controllers = tm.LQR(UNSTABLE), tm.Guard(tm.MPC(UNSTABLE), allowance=1e4)
    lost, held = (abs(tm.backtest(c, actual, actual).states[-1, 0]) for c in controllers)
    assert held < 1 and lost > 1e3


@pytest.mark.parametrize("size", [-4.5, 3.5, 4.0, 5.0])
def test_credit_hedges_a_true_alarm_that_would_break_a_limit(size):
    system = tm.LinearSystem(0.9, 1, 1, 1, x_min=-3, x_max=3)
    actual = size * (np.arange(150) == 60) + 0.05 * np.random.default_rng(0).normal(size=150)
    run = tm.backtest(tm.Guard(tm.MPC(system), allowance=500), actual, actual)
    assert run.violations == 0 < tm.backtest(tm.LQR(system), actual).violations
    assert run.controller.guarantee == "guaranteed"


@pytest.mark.parametrize("limit", [8.0, 4.0, 3.0, 2.0, 1.0])
@pytest.mark.parametrize("seed", range(2))
def test_a_true_forecast_keeps_its_saving_under_state_limits(limit, seed):
    system = tm.LinearSystem(1, 1, 0.1, 1, x_min=-limit, x_max=limit)
    actual = np.sin(np.arange(1500) / 4) + 0.2 * np.random.default_rng(seed).normal(size=1500)
    lqr, alone, guarded = (
        tm.backtest(controller, actual, actual)
        for controller in (tm.LQR(system), tm.MPC(system), tm.Guard(tm.MPC(system)))
    )
    assert lqr.cost - guarded.cost >= 0.9 * (lqr.cost - alone.cost)
    assert guarded.violations <= 0.02 * lqr.violations + 1


@pytest.mark.parametrize("most", [np.inf, 4.0, 1.0])
def test_it_overdraws_for_a_danger_that_needs_no_forecast(most):
    system = tm.LinearSystem(1, 1, 0.1, 1, x_max=[10] * 30 + [-2] * 10, u_min=-most, u_max=most)
    run = tm.backtest(tm.Guard(tm.MPC(system)), np.zeros(120), np.zeros(120))
    assert run.violations == 0 < tm.backtest(tm.LQR(system), np.zeros(120)).violations
    assert run.controller.guarantee == "monitored"


@pytest.mark.parametrize("false", [30.0, 1e3, 1e9])
def test_a_false_forecast_cannot_ride_on_such_a_danger(false):
    system = tm.LinearSystem(1, 1, 0.1, 1, x_max=[10] * 30 + [-2] * 10)
    run = tm.backtest(tm.Guard(tm.MPC(system)), np.zeros(120), np.full(120, false))
    assert run.violations == 0 and np.abs(run.states).max() < 4


@pytest.mark.parametrize("seed", range(25))
def test_no_false_forecast_loses_a_random_unstable_plant(seed):
    system, actual = real.unstable_case(seed, most=1.0)
    baseline = tm.backtest(tm.LQR(system), actual)
    for forecast in real.false_forecasts(actual, [300], (-1000, -10, 30)):
        assert tm.backtest(tm.Guard(tm.MPC(system)), actual, forecast).cost <= 1.25 * baseline.cost


def test_the_null_controllable_region_of_a_scalar_plant_is_exact():
    region = NullControllable(tm.LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=2))
    assert region.room[0][:: int(region.pull[0, 0])] == pytest.approx([10, 5], 1e-4)
