"""The guard on plants with limits."""

import numpy as np
import pytest

import trustmpc as tm
from tests.builders import random_plant, random_series
from tests.guarding.test_guarantee import Adversary, assert_bounded
from trustmpc.guarding.holdable import holdable_region

UNSTABLE = tm.LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=1)
BATTERY = tm.LinearSystem(1, 1, 0.1, 1, u_min=-1, u_max=1)


@pytest.mark.parametrize("seed", range(30))
def test_the_strict_guard_keeps_its_bound_under_input_limits(seed):
    radius = np.random.default_rng(seed).uniform(0.3, 0.999)
    system = random_plant(seed, radius=radius, u_min=-0.3, u_max=0.2)
    actual, forecast = random_series(seed, system, steps=200)
    advice = Adversary(system, seed) if seed % 2 else tm.MPC(system, 6)
    run = tm.backtest(tm.Guard(advice, strict=True), actual, -forecast)
    assert_bounded(run, tm.backtest(tm.LQR(system), actual), 0.1, 0.0)


def test_a_quickly_settling_plant_gets_the_strict_guard_unasked():
    system = tm.LinearSystem(0.6, 1, 1, 1, u_min=-0.2, u_max=0.2)
    actual, forecast = random_series(0, system, steps=300)
    run = tm.backtest(tm.Guard(tm.MPC(system)), actual, forecast)
    assert_bounded(run, tm.backtest(tm.LQR(system), actual), 0.1, 0.0)


@pytest.mark.parametrize("A", [1.0, 1.2, [[0.6, 0.8], [-0.8, 0.6]], [[0.3, 0.7], [0.1, 0.9]]])
def test_strict_is_refused_for_a_plant_that_does_not_settle(A):
    system = tm.LinearSystem(A, np.eye(len(np.atleast_1d(A))), 1, 1, u_min=-1, u_max=1)
    with pytest.raises(tm.TrustMPCError, match="stable"):
        tm.Guard(tm.MPC(system), strict=True)


def test_no_guard_can_bound_an_integrator_that_has_left_the_baseline():
    """A push equal to the limit freezes the gap, and the loss then grows without end."""
    edge = 1 / BATTERY.K[0, 0]
    for steps in (1000, 2000):
        baseline = tm.backtest(tm.LQR(BATTERY), np.ones(steps), x0=edge)
        best = tm.backtest(tm.LQR(BATTERY), np.ones(steps), x0=edge + 1).optimal_cost
        assert best - 1.1 * baseline.cost > 0.5 * steps


@pytest.mark.parametrize("seed", range(5))
def test_a_monitored_guard_still_holds_back_losing_advice(seed):
    actual, forecast = random_series(seed, BATTERY, steps=4000)
    actual *= 1.5
    forecast = np.where(np.arange(4000)[:, None] < 1000, 1.5 * forecast, -5.0)
    run, alone, lqr = (
        tm.backtest(controller, actual, forecast)
        for controller in (tm.Guard(tm.MPC(BATTERY)), tm.MPC(BATTERY), tm.LQR(BATTERY))
    )
    assert run.controller.guarantee == "monitored"
    assert run.worst_ratio_to(lqr) < 1.2 < 10 < alone.cost / lqr.cost


@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.parametrize("push", [-7.0, 5.5, 8.0, 12.0, 30.0])
def test_it_never_loses_an_unstable_plant_that_the_advice_holds(push, noise):
    forecast = np.zeros(150)
    forecast[40] = push
    actual = forecast + noise * np.random.default_rng(0).normal(size=150)
    lqr, alone, guarded = (
        abs(tm.backtest(controller, actual, forecast).states[-1, 0])
        for controller in (tm.LQR(UNSTABLE), tm.MPC(UNSTABLE), tm.Guard(tm.MPC(UNSTABLE)))
    )
    assert alone < 1 and guarded < 1 and lqr > 1e3


@pytest.mark.parametrize(("trust", "push"), [(0.3, 5.0), (0.8, 8.0), (0.8, 10.0)])
def test_it_holds_the_plant_with_advice_that_half_believes_the_warning(trust, push):
    actual = push * (np.arange(150) == 40)
    advice = tm.Confident(UNSTABLE, trust)
    for controller in (advice, tm.Guard(advice)):
        assert abs(tm.backtest(controller, actual, actual).states[-1, 0]) < 1


def test_adaptive_holds_an_unstable_plant_through_a_push_that_it_has_never_seen():
    actual = 0.1 * np.random.default_rng(0).normal(size=400)
    actual[300] = 7.0
    run = tm.backtest(tm.Adaptive(UNSTABLE), actual, actual)
    assert abs(run.states[-1, 0]) < 1 and run.controller.guarantee == "monitored"


@pytest.mark.parametrize("kind", ["one false push", "absurd push", "garbage"])
def test_false_forecasts_do_not_make_it_lose_an_unstable_plant(kind):
    rng = np.random.default_rng(1)
    actual, forecast = 0.1 * rng.normal(size=300), np.zeros(300)
    forecast[40] = {"one false push": 9.0, "absurd push": 1e4, "garbage": 0.0}[kind]
    forecast += 5 * rng.normal(size=300) * (kind == "garbage")
    assert abs(tm.backtest(tm.Guard(tm.MPC(UNSTABLE)), actual, forecast).states[-1, 0]) < 1


def test_the_holdable_region_of_a_scalar_plant_is_exact():
    region = holdable_region(tm.LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=2), horizon=3)
    sign = region.modes[0, 0]
    assert sorted([region.low[0] * sign, region.high[0] * sign]) == pytest.approx([-10, 5], 1e-5)
    assert region.forecast_gains[0] * sign == pytest.approx([1, 1 / 1.2, 1 / 1.44])


@pytest.mark.parametrize(("scale", "bias"), [(1, 20), (1000, 0)])
def test_state_limits_are_no_way_round_the_guard_for_a_bad_forecast(scale, bias):
    system = tm.LinearSystem(1, 1, 0.1, 1, x_min=-8, x_max=8)
    actual, _ = random_series(0, system, steps=1500)
    forecast = np.where(np.arange(1500)[:, None] < 700, actual, scale * actual + bias)
    run = tm.backtest(tm.Guard(tm.MPC(system)), actual, forecast)
    assert run.cost < 2 * tm.backtest(tm.LQR(system), actual).cost and run.violations < 15


def test_state_limits_win_over_the_guard():
    system = tm.LinearSystem(1, 1, 0.1, 1, x_max=[10] * 30 + [-2] * 10)
    run = tm.backtest(tm.Guard(tm.MPC(system)), np.zeros(120), np.zeros(120))
    assert run.violations == 0 < tm.backtest(tm.LQR(system), np.zeros(120)).violations
    assert run.controller.guarantee == "monitored"
