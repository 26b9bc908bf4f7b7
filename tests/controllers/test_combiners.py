from functools import partial

import numpy as np
import pytest
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import advance, lqr_q_function, random_plant, random_series

SYSTEM = random_plant(1, radius=0.9)
ACTUAL, FORECAST = random_series(2, SYSTEM)
CALM = np.tile(SYSTEM.nominal, (60, 1))
X0 = np.array([1.0, -0.5, 0.2])


def linear(system, gain):
    return tm.Policy(system, lambda x: -gain @ x)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_a_mix_of_stabilising_policies_diverges_but_switching_and_the_guard_do_not(noise):
    system = tm.LinearSystem([[1, 1], [0, 1]], np.eye(2), Q=1, R=1)
    deadbeat = linear(system, np.array([[1, 1], [-20, 1]]))
    actual = noise * np.random.default_rng(0).normal(size=(200, 2))
    lqr, alone, mixed, switching, guarded = (
        tm.backtest(controller, actual, x0=[1, 1])
        for controller in (
            *(tm.LQR(system), deadbeat),
            *(combine(deadbeat) for combine in (tm.Mix, tm.Switching, tm.Guard)),
        )
    )
    assert np.abs(mixed.states[-1]).max() > 1e20
    assert np.abs(alone.states[-50:]).max() <= 100 * noise
    for run in (lqr, switching, guarded):
        assert np.abs(run.states[-50:]).max() <= 0.01 + 5 * noise
    assert guarded.worst_ratio_to(lqr) <= 1.1 + 1e-9


@pytest.mark.parametrize("combine", [tm.Mix, tm.Projection])
def test_a_fixed_share_of_mpc_is_confident_control(combine):
    ours, confident = (
        tm.backtest(controller, ACTUAL, FORECAST, X0)
        for controller in (combine(tm.MPC(SYSTEM), trust=0.3), tm.Confident(SYSTEM, 0.3))
    )
    for name in ("inputs", "trust", "corrected_forecast"):
        assert_allclose(getattr(ours, name), getattr(confident, name), atol=1e-10)


def test_a_learner_inside_a_mix_learns_from_the_true_disturbances():
    mix = tm.Mix(linear(SYSTEM, 0.5 * SYSTEM.K), tm.SelfTuning(SYSTEM, 6), trust=0.4)
    inside = tm.backtest(mix, ACTUAL, FORECAST).corrected_forecast - SYSTEM.nominal
    alone = tm.backtest(tm.SelfTuning(SYSTEM, 6), ACTUAL, FORECAST).corrected_forecast
    assert_allclose(inside, 0.6 * (alone - SYSTEM.nominal), atol=1e-10)


def test_inputs_are_limited_before_they_are_mixed():
    system = tm.LinearSystem(1, 1, 1, 1, u_min=-1, u_max=1)
    high, low = tm.Policy(system, lambda x: 1e9), tm.Policy(system, lambda x: -2.0)
    assert_allclose(tm.Mix(high, low, trust=0.25).step([0.0]), [-0.5])


def test_a_baseline_that_fails_is_replaced_by_lqr():
    mix = tm.Mix(tm.Policy(SYSTEM, lambda x: [0, 0]), tm.Policy(SYSTEM, lambda x: 1 / 0))
    assert_allclose(mix.step(X0), -0.5 * SYSTEM.K @ X0)
    assert tm.Status.ADVICE_FAILED in mix.status
    assert isinstance(tm.last_error(mix), ZeroDivisionError)


def test_switching_follows_its_equations():
    F, P, B, M, K = (getattr(SYSTEM, name) for name in "FPBMK")
    actual = SYSTEM.nominal + 1.0 + 0.3 * np.random.default_rng(0).normal(size=(40, 2))
    forecast = np.tile(SYSTEM.nominal + 1.2, (40, 24, 1))
    run = tm.backtest(tm.Switching(tm.MPC(SYSTEM), fade=0.002), actual, forecast, X0)
    mpc = tm.backtest(tm.MPC(SYSTEM), actual, forecast, X0)
    d, w, trust = mpc.inputs + mpc.states[:-1] @ K.T, run.history.w, [1.0]
    for t in range(1, 40):
        eta = [sum(matrix_power(F.T, i - s) @ P @ w[i] for i in range(s, t)) for s in range(t)]
        learned = -sum(eta[s] @ B @ d[s] for s in range(t)) / np.sum(d[:t] @ M * d[:t])
        trust.append(max(0.0, min(learned, trust[-1] - 0.002)))
    assert 0.1 < trust[-1] < 1 - 40 * 0.002
    assert_allclose(run.trust[:, 0], trust)
    assert_allclose(run.inputs, np.c_[trust] * d - run.states[:-1] @ K.T, atol=1e-10)


@pytest.mark.parametrize(("overstated", "trust"), [(2, 0.5), (4, 0.25), (-1, 0.0)])
def test_switching_learns_the_share_that_would_have_been_best(overstated, trust):
    system = tm.LinearSystem(A=0, B=1, Q=1, R=2)
    actual = np.sin(np.arange(1.0, 30.0))
    run = tm.backtest(tm.Switching(tm.MPC(system), fade=1e-6), actual, overstated * actual)
    assert run.trust[-1, 0] == pytest.approx(trust, abs=1e-4)


def test_switching_loses_no_trust_at_rest():
    assert (tm.backtest(tm.Switching(linear(SYSTEM, SYSTEM.K)), CALM).trust == 1).all()


@pytest.mark.parametrize("signed", [False, True])
def test_the_grey_box_follows_its_equations(signed):
    gain, q = 0.5 * SYSTEM.K, partial(lqr_q_function, SYSTEM)
    options = {"caution": 1e-3, "discount": 0.9, "signed": signed}
    run = tm.backtest(tm.Projection(linear(SYSTEM, gain), q_function=q, **options), ACTUAL, x0=X0)
    x, total, last = X0, 0.0, None
    for actual, played in zip(ACTUAL, run.inputs, strict=True):
        advised, usual = -gain @ x, -SYSTEM.K @ x
        if last:
            cost = last[0] @ SYSTEM.Q @ last[0] + last[1] @ SYSTEM.R @ last[1]
            delta = cost + 0.9 * q(x, advised) - q(*last)
            total += delta if signed else abs(delta)
        distance = np.linalg.norm(advised - usual)
        u = usual + min(1, max(0, distance - 1e-3 * total) / distance) * (advised - usual)
        assert_allclose(played, u, atol=1e-9)
        last, x = (x, u), advance(SYSTEM, x, u, actual)
    assert ((run.trust > 0) & (run.trust < 1)).any()


def test_the_grey_box_follows_an_exact_q_function_and_drops_a_wrong_one():
    optimal, harmful = linear(SYSTEM, SYSTEM.K), linear(SYSTEM, -3 * SYSTEM.K)
    idle = linear(SYSTEM, 0 * SYSTEM.K)

    def run(controller):
        return tm.backtest(controller, CALM, x0=X0)

    exact = run(tm.Projection(optimal, idle, q_function=partial(lqr_q_function, SYSTEM)))
    assert exact.ratio == pytest.approx(1.0) and run(idle).ratio > 1.1
    wrong = run(tm.Projection(harmful, idle, q_function=lambda x, u: -1e3 * x @ x))
    assert (wrong.trust[1:] == 0).all()
    assert run(tm.Projection(harmful, idle, trust=0.5)).cost > 100 * wrong.cost


@pytest.mark.parametrize("q", [lambda x, u: 1 / 0, lambda x, u: np.nan, lambda x, u: x])
def test_a_q_function_that_fails_gives_the_baseline(q):
    run = tm.backtest(tm.Projection(linear(SYSTEM, -SYSTEM.K), q_function=q), ACTUAL, x0=X0)
    assert_allclose(run.inputs[1:], -run.states[1:-1] @ SYSTEM.K.T)
    assert run.steps_with(tm.Status.ADVICE_FAILED)[1:].all()
    assert tm.last_error(run.controller) is not None


def test_the_jump_between_episodes_is_no_td_error():
    q = partial(lqr_q_function, SYSTEM)
    projection = tm.Projection(linear(SYSTEM, SYSTEM.K), linear(SYSTEM, -SYSTEM.K), q_function=q)
    projection.step(X0)
    projection.resume()
    assert_allclose(projection.step(-9 * X0), 9 * SYSTEM.K @ X0)


@pytest.mark.parametrize(
    "build", [tm.Mix, tm.Switching, partial(tm.Projection, q_function=lambda x, u: x @ x)]
)
def test_settings_rebuild_a_combiner(build):
    combiner = build(tm.MPC(SYSTEM), tm.OffsetFree(SYSTEM))
    runs = [
        tm.backtest(c, ACTUAL, FORECAST) for c in (combiner, type(combiner)(**combiner.settings))
    ]
    assert_array_equal(runs[0].inputs, runs[1].inputs)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (partial(tm.Mix, trust=1.5), "trust"),
        (partial(tm.Mix, baseline=tm.LQR(random_plant(2))), "different"),
        (partial(tm.Switching, fade=0), "fade"),
        (tm.Projection, "one budget"),
        (partial(tm.Projection, trust=0.5, q_function=max), "one budget"),
        (partial(tm.Projection, q_function=3), "q_function"),
        (partial(tm.Projection, q_function=max, caution=-1), "caution"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        build(tm.MPC(SYSTEM))
