"""The guard's bound, checked against a baseline that is run by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import trustmpc as tm
from tests.builders import advance, drive, random_plant, random_series

ROUNDING = 1e-9


class Adversary:
    """Acts in the direction that costs most, by a size from tiny to absurd."""

    def __init__(self, system, seed):
        self.system, self.rng = system, np.random.default_rng(seed)

    def step(self, x, forecast):
        uphill = self.system.B.T @ self.system.P @ self.system.A @ x + 1e-3
        size = self.rng.choice([0.0, 1e-3, 1.0, 1e3, 1e160, 1e300, np.inf, np.nan])
        with np.errstate(over="ignore"):
            return size * uphill


def spoil(forecast, seed):
    rng = np.random.default_rng(seed)
    odd = rng.choice([np.nan, np.inf, -np.inf, 1e300, -1e300, 1e30, 1e3], forecast.shape)
    return np.where(rng.random(forecast.shape) < 0.02, odd, forecast * rng.choice([-5, 1, 1]))


def assert_bounded(run, baseline, slack, allowance):
    bound = (1 + slack) * np.cumsum(baseline.stage_costs) + allowance
    assert np.all(np.cumsum(run.stage_costs) <= bound * (1 + ROUNDING))
    assert run.controller.guarantee == "guaranteed"


@pytest.mark.parametrize("seed", range(120))
def test_cost_so_far_never_passes_the_bound(seed):
    rng = np.random.default_rng(seed)
    n, m, k = rng.integers(1, 6, 3)
    extras = {"steady_input": seed % 4 == 0, "drift": rng.normal(size=n) * (seed % 2)}
    system = random_plant(seed, n, m, k, radius=rng.uniform(0.3, 1.6), **extras)
    actual, forecast = random_series(seed, system, steps=150)
    actual[rng.integers(150) :] += rng.choice([0.0, 100.0])
    slack, allowance = rng.choice([0.01, 0.1, 3.0]), rng.choice([0.0, 0.0, 50.0])
    reference = rng.normal(size=(151, n)) if seed % 5 == 0 else None
    baseline = tm.OffsetFree(system, 5) if seed % 7 == 0 else tm.LQR(system)
    forecast = forecast if seed % 7 == 0 else spoil(forecast, seed)
    guarded = [
        tm.Guard(tm.MPC(system), slack, allowance, baseline),
        tm.Guard(Adversary(system, seed), slack, allowance, baseline),
        tm.Adaptive(system, period=7, slack=slack, allowance=allowance, baseline=baseline),
    ][seed % 3]
    if reference is not None and seed % 3 == 1:
        reference = None
    record = {"actual": actual, "forecast": forecast, "x0": rng.normal(size=n)}
    run, alone = (tm.backtest(c, **record, reference=reference) for c in (guarded, baseline))
    assert_bounded(run, alone, slack, allowance)


def test_it_plays_the_largest_share_that_keeps_the_inequality():
    system, slack = random_plant(4), 0.2
    actual, forecast = random_series(4, system, noise=2.0)
    mpc, guard = tm.MPC(system), tm.Guard(tm.MPC(system), slack)
    A, B, Q, R, P, K = system.A, system.B, system.Q, system.R, system.P, system.K
    x = shadow = np.ones(3)
    credit_from_the_past, shares = 0.0, []
    for t in range(len(actual)):
        trusted = -K @ shadow
        fallback, proposed = -K @ x, mpc.step(x, forecast[t:])

        def earned(u, x=x, shadow=shadow, trusted=trusted, fallback=fallback):
            theirs = shadow @ Q @ shadow + trusted @ R @ trusted
            fee = 0.25 * (u - fallback) @ system.M @ (u - fallback)
            return (1 + slack) * theirs - x @ Q @ x - u @ R @ u - fee

        def reserve(u, x=x, shadow=shadow, trusted=trusted):
            gap = A @ (x - shadow) + B @ (u - trusted)
            return (1 + 1 / slack) * gap @ P @ gap

        low, high = 0.0, 1.0
        for _ in range(50):
            share = (low + high) / 2
            u = fallback + share * (proposed - fallback)
            low, high = (
                (share, high) if credit_from_the_past + earned(u) >= reserve(u) else (low, share)
            )
        assert_allclose(guard.step(x, forecast[t:]), u, atol=1e-8)
        assert (tm.Status.GUARD_ACTIVE in guard.status) == (share < 1 - 1e-9)
        credit_from_the_past += earned(u)
        x, shadow = advance(system, x, u, actual[t]), advance(system, shadow, trusted, actual[t])
        shares.append(share)
    assert min(shares) < 0.5 and max(shares) > 0.99


@pytest.mark.parametrize("seed", range(5))
def test_no_smaller_reserve_would_do(seed):
    """With the shadow at gap / slack, no input leaves more than the reserve gives back."""
    system, slack, gap = random_plant(seed), 0.1, np.random.default_rng(seed).normal(size=3)
    A, B, Q, R, P = system.A, system.B, system.Q, system.R, system.P
    shadow, kappa = gap / slack, 1 + 1 / slack
    x, theirs = shadow + gap, -system.K @ shadow

    def needed(u):
        next_gap = A @ gap + B @ (u - theirs)
        loss = x @ Q @ x + u @ R @ u - (1 + slack) * (shadow @ Q @ shadow + theirs @ R @ theirs)
        return loss + kappa * next_gap @ P @ next_gap

    assert minimize(needed, theirs).fun == pytest.approx(kappa * gap @ P @ gap)


def test_a_large_allowance_leaves_good_advice_alone():
    system = random_plant(5)
    series = random_series(5, system)
    run = tm.backtest(tm.Guard(tm.SelfTuning(system), allowance=1e6), *series)
    assert_array_equal(run.inputs, tm.backtest(tm.SelfTuning(system), *series).inputs)
    assert not run.steps_with(tm.Status.GUARD_ACTIVE).any()


def test_the_learner_does_not_mistake_the_guard_for_a_disturbance():
    system = random_plant(6)
    series = random_series(6, system, noise=1.5)
    guarded = tm.backtest(tm.Guard(tm.SelfTuning(system), slack=0.001), *series)
    assert guarded.steps_with(tm.Status.GUARD_ACTIVE).any()
    assert_allclose(guarded.trust, tm.backtest(tm.SelfTuning(system), *series).trust, atol=1e-9)


def test_months_of_savings_cannot_be_burnt_at_once():
    system = tm.LinearSystem(1, 1, 1, 1)
    actual = np.sin(np.arange(6000) / 5)
    forecast = np.where(np.arange(6000) < 5000, actual, 1e6)
    run, lqr = (
        tm.backtest(c, actual, forecast) for c in (tm.Guard(tm.MPC(system)), tm.LQR(system))
    )
    extra = run.stage_costs[4900:].sum() - 1.1 * lqr.stage_costs[4900:].sum()
    assert extra < 220 * lqr.stage_costs.mean()


def test_the_worst_ratio_and_the_credit_are_reported():
    system = random_plant(7)
    actual, forecast = random_series(7, system)
    run = tm.backtest(tm.Guard(tm.MPC(system)), actual, -3 * forecast, np.ones(3))
    so_far = np.cumsum(run.stage_costs) / np.cumsum(
        tm.backtest(tm.LQR(system), actual, x0=np.ones(3)).stage_costs
    )
    assert run.controller.worst_ratio == pytest.approx(so_far[:-2].max())
    assert run.credit.min() > -1e-9 and run.controller.credit == run.credit[-1]
    assert tm.MPC(system).credit is tm.MPC(system).guarantee is None


def test_a_new_episode_keeps_the_credit_and_the_bound():
    system = random_plant(8)
    guard, costs = tm.Guard(tm.MPC(system)), np.zeros(2)
    for episode, scale in enumerate([1, 1, -20, 1, -20]):
        actual, forecast = random_series(episode, system)
        forecast = system.nominal + scale * (forecast - system.nominal)
        for i, controller in enumerate([guard, tm.LQR(system)]):
            x = np.full(3, 5.0 - 3 * episode)
            for t in range(len(actual)):
                u = controller.step(x, forecast[t:])
                costs[i] += x @ system.Q @ x + u @ system.R @ u
                x = advance(system, x, u, actual[t])
        guard.resume()
        assert costs[0] <= 1.1 * costs[1] and guard.guarantee == "guaranteed"
        assert guard.credit > 0 or scale < 0


def test_an_override_lies_outside_the_proof_and_is_called_monitored():
    system = random_plant(9)
    guard = tm.Guard(tm.MPC(system))
    inputs, x = drive(guard, *random_series(9, system), np.zeros(3))
    guard.step(x, applied=inputs[-1])
    assert guard.guarantee == "guaranteed"
    guard.step(x, applied=[3.0, 3.0])
    assert guard.guarantee == "monitored"


def test_an_override_is_not_charged_to_the_advice():
    system = tm.LinearSystem(1, 1, 1, 1)
    guard, x, applied = tm.Guard(tm.LQR(system)), np.ones(1), None
    for t in range(30):
        u = guard.step(x, applied=applied)
        applied = 0 * u if t < 20 else u
        x = x + applied + 1
        assert guard.credit >= 0 and guard.worst_ratio <= 1 + ROUNDING


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slack": 0}, "slack"),
        ({"slack": np.nan}, "slack"),
        ({"allowance": -1}, "allowance"),
        ({"baseline": tm.LQR(random_plant(2))}, "different A"),
        ({"baseline": "lqr"}, "not a controller"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(tm.TrustMPCError, match=cause):
        tm.Guard(tm.MPC(random_plant(1)), **options)


@pytest.mark.parametrize("seed", range(3))
def test_the_cap_leaves_enough_credit_for_rare_large_disturbances(seed):
    system, rng = tm.LinearSystem(A=1, B=1, Q=0.1, R=1), np.random.default_rng(seed)
    pulses = (rng.random(20_000) < 0.01) * rng.normal(0, 10, 20_000)
    controllers = tm.LQR(system), tm.MPC(system), tm.Guard(tm.MPC(system))
    lqr, mpc, guarded = (tm.backtest(each, pulses, pulses).cost for each in controllers)
    assert lqr - guarded > 0.75 * (lqr - mpc)  # With a cap on the mean alone it is about 0.64.


def test_steps_without_a_reading_earn_no_credit():
    guard, x, credits = tm.Guard(tm.MPC(tm.LinearSystem(A=0.9, B=1, Q=1, R=1))), 0.0, []
    for t in range(80):
        u = guard.step([x if t < 40 else np.nan], np.ones(24))
        x = 0.9 * x + u[0] + 1.0
        credits.append(guard.credit)
    assert credits[39] > credits[20] and max(credits[41:]) <= credits[40]
