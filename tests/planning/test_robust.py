"""Limits that hold for every error within a bound."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.builders import advance, random_plant
from trustmpc import Status

# The example of Mayne, Seron and Raković (2005).
PAPER = tm.LinearSystem([[1, 1], [0, 1]], [0.5, 1], 1, 0.01, u_min=-1, u_max=1, x_max=[np.inf, 2])
STORE = tm.LinearSystem(1, 1, 0.05, 1, E=-1, nominal=5, u_min=-2, u_max=2, x_min=-1.5, x_max=1.5)
ROOM = tm.LinearSystem(
    **{"A": [[0.8, 0.1], [0.05, 0.93]], "B": [0.5, 0], "Q": [1, 0], "R": 1, "E": [0.1, 0.02]},
    **{"u_min": 0, "u_max": 12, "drift": [0.5, 0.1], "reference": 18, "steady_input": False},
    x_min=[[19, -np.inf]] * 6 + [[16, -np.inf]] * 4,
)


def room_left(system, states):
    rows = np.arange(1, len(states)) % len(system.x_min)
    return np.minimum(system.x_max[rows] - states[1:], states[1:] - system.x_min[rows]).min()


def sign_sequences(system, steps):
    """Yield the signs that drive each state or input furthest at some step, then random ones."""
    powers = [np.linalg.matrix_power(system.F, j) for j in range(steps // 2)]
    for row, sign in itertools.product(np.vstack([np.eye(system.n), system.K]), [1, -1]):
        worst = sign * np.sign([row @ power @ system.E for power in powers[::-1]])
        yield np.vstack([worst, worst])
    yield from np.random.default_rng(0).choice([-1.0, 1.0], (4, steps, system.k))


def feasible_run(tube, actual, x):
    """Return the states of a run, every step of which must be feasible."""
    tube, states = tube.copy(), [np.array(x, float)]
    for values in actual:
        u = tube.step(states[-1])
        assert tube.feasible
        states.append(advance(tube.system, states[-1], u, values))
    return np.array(states)


def test_the_papers_gain_and_margins():
    tube = tm.TubeMPC(PAPER, 0.1, horizon=9)
    assert_allclose(PAPER.K, [[0.66085, 1.32606]], atol=1e-5)
    assert_allclose(tube.state_margin, [0.25165, 0.25], atol=1e-5)
    assert_allclose(tube.input_margin, [0.29738], atol=1e-5)


def test_the_papers_example_keeps_its_limit_and_ends_in_the_tube():
    tube, closest = tm.TubeMPC(PAPER, 0.1, horizon=9), np.inf
    for signs in sign_sequences(PAPER, 30):
        states = feasible_run(tube, 0.1 * signs, [-5, -2])
        assert room_left(PAPER, states) >= 0
        assert (np.abs(states[20:]) <= tube.state_margin + 1e-6).all()
        closest = min(closest, room_left(PAPER, states))
    assert closest < 1e-6
    assert tm.backtest(tm.MPC(PAPER, 9), np.full((30, 2), 0.1), x0=[-5, -2]).violations


def test_every_sign_sequence_of_a_short_run_keeps_the_limit():
    tube = tm.TubeMPC(PAPER, [0, 0.15], horizon=9)
    for signs in itertools.product([-0.15, 0.15], repeat=7):
        assert room_left(PAPER, feasible_run(tube, np.outer(signs, [0, 1]), [-5, -2])) >= 0


@pytest.mark.parametrize("horizon", [1, 2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_once_feasible_always_feasible(seed, horizon):
    limits = {"u_min": -1, "u_max": 1.5, "x_max": [2, np.inf, 3], "x_min": [-np.inf, -2, -3]}
    system = random_plant(seed, radius=1.1, drift=0.02, **limits)
    tube, started = tm.TubeMPC(system, 0.04, horizon), 0
    for direction in np.random.default_rng(seed).normal(size=(3, 3)):
        # The largest feasible start leaves nothing to spare.
        low, high = 0.0, 100.0
        for _ in range(25):
            tube.reset()
            tube.step((low + high) / 2 * direction)
            low, high = ((low + high) / 2, high) if tube.feasible else (low, (low + high) / 2)
        started += 0 < low < 99
        for signs in sign_sequences(system, 12):
            states = feasible_run(tube, system.nominal + 0.04 * signs, low * direction)
            assert room_left(system, states) >= 0
    assert started == 3


def test_a_schedule_and_a_set_point_outside_the_limits():
    tube = tm.TubeMPC(ROOM, 3.0, horizon=12)
    for signs in sign_sequences(ROOM, 60):
        states = feasible_run(tube, 3 * signs, [20, 17])
        assert 0 <= room_left(ROOM, states) < 0.7
        assert states[:, 0].min() < 19


def test_a_bound_of_zero_rests_on_the_limit():
    system = random_plant(3, reference=5, x_max=1)
    run = tm.backtest(tm.TubeMPC(system, 0.0), np.tile(system.nominal, (50, 1)), x0=np.zeros(3))
    assert abs(room_left(system, run.states)) < 1e-9


def test_a_moving_reference_cannot_pull_the_plant_out():
    reference = 50 * np.sin(np.arange(100) / 5)
    actual = 5 - 0.3 * np.sign(reference)
    run = tm.backtest(tm.TubeMPC(STORE, 0.3), actual, reference=reference)
    assert 0 <= room_left(STORE, run.states) < 1e-6


def test_a_tube_far_from_its_limits_is_lqr_and_ignores_the_forecast():
    actual = 0.1 * np.sin(np.arange(40.0)).reshape(20, 2)
    run = tm.backtest(tm.TubeMPC(PAPER, 0.1), actual, 100 * actual)
    assert_allclose(run.inputs, tm.backtest(tm.LQR(PAPER), actual).inputs, atol=1e-12)
    assert not run.status.any()


def test_an_infeasible_start_is_reported_and_recovers():
    tube, x, feasible = tm.TubeMPC(PAPER, 0.1, horizon=9), np.array([0.0, 5.0]), []
    for _ in range(25):
        x = advance(PAPER, x, tube.step(x), np.zeros(2))
        assert Status.SOLVER_FALLBACK not in tube.status
        feasible.append(tube.feasible)
    assert not feasible[0] and feasible == sorted(feasible)
    assert_allclose(x, 0, atol=1e-3)


@pytest.mark.parametrize("horizon", [3, 24])
def test_a_sluggish_lqr_does_not_use_up_the_room(horizon):
    # Under its own LQR this store would wander by 80, and its limits are at 1.5.
    system = STORE.replace(Q=1e-4)
    tube, robust = tm.TubeMPC(system, 0.8, horizon), tm.MPC(system, horizon, error_bound=0.8)
    assert tube.state_margin < 0.9
    for signs in sign_sequences(system, 40):
        actual = 5 + 0.8 * signs
        assert room_left(system, feasible_run(tube, actual, [1.0])) >= 0
        assert room_left(system, tm.backtest(robust, actual, np.full(40, 5)).states) >= 0


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_tube_is_the_same_in_any_units(unit):
    scaled = PAPER.replace(u_min=-unit, u_max=unit, x_max=[np.inf, 2 * unit])
    actual, x0 = np.full((20, 2), 0.1), np.array([-5.0, -2.0])
    run = tm.backtest(tm.TubeMPC(scaled, 0.1 * unit, 9), actual * unit, x0=x0 * unit)
    expected = tm.backtest(tm.TubeMPC(PAPER, 0.1, 9), actual, x0=x0)
    assert_allclose(run.inputs / unit, expected.inputs, atol=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tm.TubeMPC(PAPER, 0.8), r"no room: u\[0\] must stay .* less than \d+% of"),
        (lambda: tm.TubeMPC(ROOM.replace(u_max=2), 1), "no room: no steady state"),
        (lambda: tm.TubeMPC(PAPER, -0.1), "disturbance_bound holds -0.1"),
        (lambda: tm.TubeMPC(PAPER, [1, 2, 3]), "disturbance_bound has shape"),
        (lambda: tm.MPC(STORE, error_bound=1.6), r"error_bound leaves no room: x\[0\]"),
        (lambda: tm.MPC(random_plant(0), error_bound=np.nan), "error_bound"),
    ],
)
def test_bad_bounds_are_refused(build, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        build()


ROBUST = {
    "MPC": lambda **bound: tm.MPC(STORE, 12, **bound),
    "no trust": lambda **bound: tm.Confident(STORE, 0.0, 12, **bound),
    "SelfTuning": lambda **bound: tm.SelfTuning(STORE, 12, **bound),
    "OffsetFree": lambda **bound: tm.OffsetFree(STORE, 12, **bound),
    "Adaptive": lambda **bound: tm.Adaptive(STORE, 12, **bound),
    "Guard": lambda **bound: tm.Guard(tm.MPC(STORE, 12, **bound), slack=0.01),
    "two guards": lambda **bound: tm.Guard(tm.Guard(tm.Confident(STORE, 0.2, 12, **bound))),
}


@pytest.mark.parametrize("name", ROBUST)
def test_limits_hold_for_every_actual_near_the_raw_forecast(name):
    forecast = 5 + 1.7 * np.sin(np.arange(120) / 3)
    robust, plain, broken, closest = ROBUST[name](error_bound=0.2), ROBUST[name](), 0, np.inf
    for signs in sign_sequences(STORE, 120):
        actual = forecast + 0.2 * signs[:, 0]
        closest = min(closest, room_left(STORE, tm.backtest(robust, actual, forecast).states))
        broken += tm.backtest(plain, actual, forecast).violations
    assert 0 <= closest < 1e-6
    assert broken


def test_the_cost_follows_the_corrected_forecast_while_no_limit_binds():
    forecast = 5 + 0.1 * np.sin(np.arange(50) / 3)
    robust, plain = (tm.Confident(STORE, 0.3, error_bound=bound) for bound in (0.1, None))
    expected = tm.backtest(plain, forecast, forecast).inputs
    assert_allclose(tm.backtest(robust, forecast, forecast).inputs, expected, atol=1e-12)


def test_without_a_forecast_the_bound_is_about_the_nominal_value():
    system = STORE.replace(reference=1.5)
    run = tm.backtest(tm.MPC(system, error_bound=0.2), np.full(30, 4.8), x0=[0.0])
    assert 0 <= room_left(system, run.states) < 1e-6


def test_a_far_breach_is_not_bought_off_with_a_near_one():
    forecast = np.array([5, 5, 12] + [7] * 9)
    u = tm.MPC(STORE, 12, error_bound=0.1).step([1.0], forecast)
    assert_allclose(u, [0.4], atol=1e-6)


def test_allows_is_true_for_just_the_inputs_that_leave_a_safe_plan():
    controller, x = tm.MPC(STORE, 2, error_bound=0.1), np.array([1.0])
    law, now = controller.loop.law, controller.loop.now
    law.propose(now, x, np.array([[5.0], [8.5]]), np.zeros(1))
    # x[2] = 1 + u[0] + u[1] - 3.5, and each of x[2] and u[1] has its margin.
    least = -1.5 + 0.1 * (1 + STORE.F.item()) + 2.5 - (2 - 0.1 * STORE.K.item())
    allowed = {least - 1e-6: False, least + 1e-6: True, 0.399: True, 0.401: False, np.nan: False}
    assert {u: law.planner.allows(now, x, np.array([u])) for u in allowed} == allowed


def test_a_guarded_tube_keeps_its_limits():
    guarded = tm.Guard(tm.TubeMPC(PAPER, 0.1, horizon=9), slack=0.01)
    for signs in sign_sequences(PAPER, 30):
        assert room_left(PAPER, tm.backtest(guarded, 0.1 * signs, x0=[-8, 0]).states) >= 0
