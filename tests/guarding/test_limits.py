"""The guard on plants with limits."""

import numpy as np
import pytest

import trustmpc as tm
from tests.builders import random_plant, random_series
from tests.guarding.test_guarantee import Adversary, assert_bounded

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
    """A disturbance equal to the limit freezes the gap, and the loss then grows without end."""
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


@pytest.mark.parametrize("pole", [0.99, 0.999])
def test_a_slow_plant_does_not_pay_for_the_strict_guard_unasked(pole):
    system = tm.LinearSystem(A=pole, B=1, Q=1, R=1, u_min=-3, u_max=3)
    actual = np.sin(np.arange(3000) / 4) + 0.3 * np.random.default_rng(0).normal(size=3000)
    controllers = tm.LQR(system), tm.MPC(system), tm.Guard(tm.MPC(system))
    lqr, mpc, guarded = (tm.backtest(each, actual, actual).cost for each in controllers)
    assert lqr - guarded > 0.95 * (lqr - mpc)
