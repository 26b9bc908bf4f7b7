"""The fixed gain and PI, alone and inside a guard."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import random_plant, random_series

X0 = np.array([1.0, -0.5, 0.2])
TANK = tm.LinearSystem(A=0.9, B=0.5, Q=1, R=0.1, u_min=0, u_max=1)


def test_a_fixed_gain_follows_its_formula():
    system = random_plant(0, u_min=-0.5)
    K, offset, reference = 0.8 * system.K, np.array([0.1, -0.2]), np.array([0.3, 0.0, -0.1])
    controller = tm.FixedGain(system, K, offset)
    run = tm.backtest(controller, *random_series(0, system), X0, reference=reference)
    expected = np.maximum(offset - (run.states[:-1] - reference) @ K.T, -0.5)
    assert_allclose(run.inputs, expected, atol=1e-12)
    assert run.steps_with(tm.Status.INPUT_LIMIT).any()


@pytest.mark.parametrize("outputs", [[1], [2, 0], None, [[1.0, 0.5, 0.0], [0.0, 1.0, -1.0]]])
@pytest.mark.parametrize("proportional", [0.0, 0.01, 0.1])
def test_pi_without_limits_matches_python_control(outputs, proportional):
    system, rng = random_plant(0, radius=0.6), np.random.default_rng(1)
    C = np.array(outputs) if np.ndim(outputs) == 2 else np.eye(3)[outputs or slice(None)]
    kp, ki = proportional * rng.normal(size=(2, len(C))), 0.01 * rng.normal(size=(2, len(C)))
    actual, _ = random_series(0, system)
    run = tm.backtest(tm.PI(system, kp, ki, outputs=outputs), actual, reference=X0)
    pi = control.ss(np.eye(len(C)), np.eye(len(C)), ki, kp, dt=1)
    errors = C @ (X0 - run.states[:-1]).T
    assert_allclose(run.inputs.T, control.forced_response(pi, U=errors, squeeze=False).outputs)


@pytest.mark.parametrize(("kp", "ki", "tracking"), [(1.0, 0.2, 0.2), (0.0, 0.05, 1), (0.1, 0.3, 1)])
def test_pi_under_limits_and_overrides_matches_back_calculation(kp, ki, tracking):
    pi, x, integral, applied = tm.PI(TANK, kp, ki, offset=0.3), 0.0, 0.0, None
    for t in range(200):
        target = 9.0 if t % 60 < 25 else 1.0
        wanted = 0.3 + kp * (target - x) + integral
        u = pi.step([x], reference=[target], applied=applied)
        assert_allclose([*u, *pi.integral], [np.clip(wanted, 0, 1), integral], atol=1e-12)
        applied = 0.6 if 100 < t < 115 else u[0]
        integral += ki * (target - x) + tracking * (applied - wanted)
        x = 0.9 * x + 0.5 * applied


def test_pi_leaves_its_limit_as_soon_as_the_error_changes_sign():
    reference = np.r_[np.full(500, 50.0), np.full(100, 4.9)]  # Full power holds 5.
    run = tm.backtest(tm.PI(TANK, 1.0, 0.2), np.zeros(600), x0=[0], reference=reference)
    assert run.inputs[499] == 1 and run.inputs[500] < 1
    assert_allclose(run.states[-1], 4.9)


def test_missing_and_wild_measurements_do_not_wind_the_integral():
    pi = tm.backtest(tm.PI(TANK, 0.7, 0.3), np.zeros(200), reference=[2.0]).controller
    for x in [np.nan] * 20 + [2.0]:
        pi.step([x], reference=[3.0 if np.isnan(x) else 2.0])
    assert_allclose(pi.integral, 0.4)
    for x in (1e300, 2.0):
        pi.step([x], reference=[2.0])
    assert 0 < pi.integral < 0.4


def test_with_no_integral_gain_it_is_a_fixed_gain():
    actual = np.sin(np.arange(100) / 5)
    runs = [tm.backtest(c, actual) for c in (tm.PI(TANK, 2, 0), tm.FixedGain(TANK, 2))]
    assert_array_equal(runs[0].inputs, runs[1].inputs)


@pytest.mark.parametrize("limits", [{}, {"u_min": -0.3, "u_max": 0.3}])
@pytest.mark.parametrize("scale", [1.0, -3.0, 100.0])
@pytest.mark.parametrize("ki", [None, 0.03])
def test_a_guard_keeps_its_bound_to_the_baseline_run_alone(ki, scale, limits):
    system = random_plant(2, radius=0.8, **limits)
    K = 0.5 * system.K
    baseline = tm.PI(system, K, ki * K) if ki else tm.FixedGain(system, K)
    actual, forecast = random_series(3, system, steps=400)
    reference = np.outer(np.arange(401) // 50 % 2, X0)
    guard = tm.Guard(tm.MPC(system), baseline=baseline, strict=bool(limits))
    run = tm.backtest(guard, actual, scale * forecast, reference=reference)
    alone = tm.backtest(baseline, actual, reference=reference)
    assert run.controller.guarantee == "guaranteed"
    assert np.all(run.stage_costs[:-1].cumsum() <= 1.1 * alone.stage_costs[:-1].cumsum() + 1e-9)
    assert scale != 1.0 or run.cost < alone.cost
    # The shadow ran as the baseline does alone. The last step is not yet booked.
    assert_allclose(run.controller.loop.law.budget.baseline_cost, alone.stage_costs[:-2].sum())


def test_pi_that_a_guard_holds_back_does_not_wind_up():
    system = tm.LinearSystem(A=0.9, B=0.5, Q=1, R=20)
    run = tm.backtest(tm.Guard(tm.PI(system, 1.0, 0.2), slack=0.01), np.ones(2000))
    assert run.steps_with(tm.Status.GUARD_ACTIVE)[-1000:].all()
    assert_allclose(run.controller.loop.law.advice.integral, run.inputs[-1], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"kp is one number; pass shape \(2, 3\), or choose"),
        ({"outputs": [0, 3]}, "from 0 to 2"),
        ({"outputs": [0.5, 1]}, "whole number"),
        ({"outputs": [1, 1, 0]}, "repeats a state"),
        ({"outputs": []}, "empty"),
        ({"outputs": [0, 1], "offset": np.nan}, "offset"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        tm.PI(random_plant(0), 1.0, 0.1, **options)
