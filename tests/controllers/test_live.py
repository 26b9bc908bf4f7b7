"""A controller in a user's own loop, where feeds, sensors and actuators fail."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import BUILDERS, HORIZON, advance, drive, random_plant, random_series
from trustmpc import Status

EXAMPLES = Path(__file__).parents[2] / "examples"
FREE = random_plant(1)
SERIES = random_series(2, FREE, steps=120)
LEARNERS = ["SelfTuning", "Disentangled", "GAPS", "Threshold", "OffsetFree", "Adaptive unguarded"]
X0 = np.ones(3)


def test_the_status_says_what_happened_in_the_last_step_only():
    system = tm.LinearSystem(A=1, B=1, Q=1, R=1, u_min=-1, u_max=1, x_max=5)
    controller, calm = tm.MPC(system, horizon=3), [0.0] * 3
    for x, forecast, status in [
        (0.0, None, Status.FORECAST_MISSING),
        (0.0, [np.nan] * 3, Status.FORECAST_MISSING),
        (0.0, [0.0], Status.FORECAST_SHORT),
        (np.nan, calm, Status.MEASUREMENT_MISSING),
        (4.0, calm, Status.INPUT_LIMIT),
        (9.0, calm, Status.INPUT_LIMIT | Status.STATE_LIMIT | Status.LIMIT_UNMET),
        (0.0, calm, Status.OK),
    ]:
        controller.step([x], forecast)
        assert controller.status == status
    guard = tm.Guard(tm.MPC(system, horizon=3))
    guard.step([0.0], [0.5] * 3)
    assert str(guard.status) == "guard active"


def test_a_missing_entry_is_filled_from_the_model_and_the_corrected_forecast():
    actual, _ = SERIES
    blind, seeing = tm.MPC(FREE, HORIZON), tm.MPC(FREE, HORIZON)
    x = X0
    for t in range(20):
        window = actual[t : t + HORIZON]
        u = seeing.step(x, window)
        assert_allclose(blind.step(np.where([t > 0, t > 5, False], np.nan, x), window), u)
        x = advance(FREE, x, u, actual[t])


@pytest.mark.parametrize("kind", LEARNERS)
def test_nothing_is_learned_while_an_entry_is_missing(kind):
    """Two controllers see different things in an outage, and come out of it alike."""
    one = BUILDERS[kind](FREE)
    _, x = drive(one, *SERIES, X0, stop=40)
    other = one.copy()
    for t in range(40, 50):
        one.step([np.nan, 0.0, 0.0], SERIES[1][t : t + HORIZON])
        other.step([np.nan, 70.0, -30.0], SERIES[1][t : t + HORIZON])
    assert_allclose(drive(one, *SERIES, x, 50)[0], drive(other, *SERIES, x, 50)[0], atol=1e-9)


@pytest.mark.parametrize("kind", [kind for kind in LEARNERS if kind not in ("GAPS", "Threshold")])
def test_an_override_is_not_taken_for_a_disturbance(kind):
    actual, forecast = SERIES
    obeyed, told, untold = (BUILDERS[kind](FREE) for _ in range(3))
    drive(obeyed, *SERIES, X0, stop=40)
    x, applied = X0, None
    for t in range(40):
        untold.step(x, forecast[t : t + HORIZON])
        u = told.step(x, forecast[t : t + HORIZON], applied=applied)
        applied = u + 2.0 * (t % 3 == 0)
        x = advance(FREE, x, applied, actual[t])
    assert_allclose(told.corrected_forecast, obeyed.corrected_forecast, atol=1e-7)
    assert not np.allclose(untold.corrected_forecast, obeyed.corrected_forecast, atol=1e-2)


def test_an_override_turns_the_guarantee_to_monitored():
    guard = tm.Guard(tm.MPC(FREE))
    guard.step(X0, applied=guard.step(X0))
    assert guard.guarantee == "guaranteed"
    guard.step(X0, applied=[0.0, 0.0])
    assert guard.guarantee == "monitored"


def test_a_warm_start_goes_on_as_one_long_run_would():
    actual, forecast = SERIES
    stepped = BUILDERS["Adaptive"](FREE)
    past = tm.backtest(stepped, actual[:60], forecast[:60])
    _, x = drive(stepped, actual[:60], forecast[:60], np.zeros(3))
    inputs, _ = drive(past.controller, *SERIES, past.states[-1], 60)
    assert_allclose(inputs, drive(stepped, *SERIES, x, 60)[0], atol=1e-7)


@pytest.mark.parametrize("kind", [*LEARNERS, "Adaptive"])
def test_the_jump_after_a_backtest_or_a_pause_is_no_disturbance(kind):
    warm = tm.backtest(BUILDERS[kind](FREE), *SERIES).controller
    paused = BUILDERS[kind](FREE)
    drive(paused, *SERIES, X0)
    paused.resume(skipped=7)
    for controller in (warm, paused):
        near, far = controller.copy(), controller.copy()
        near.step(X0, SERIES[1][:HORIZON])
        far.step(1e3 * X0, SERIES[1][:HORIZON])
        assert_array_equal(far.corrected_forecast, near.corrected_forecast)
        assert far.credit == near.credit
        assert far.credit is None or (far.credit > 0 and far.guarantee == "guaranteed")


def test_skipped_keeps_a_pattern_and_a_schedule_in_phase():
    day = np.random.default_rng(0).normal(size=12)
    system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    learner = tm.backtest(tm.Adaptive(system, 12, period=12), np.tile(day, 60)).controller
    learner.resume(skipped=5)
    drive(learner, np.tile(day, 2)[5:, None], np.full((0, 1), np.nan), np.zeros(1), stop=4)
    assert_allclose(learner.corrected_forecast[:4, 0], day[8:], atol=0.05)

    planner = tm.MPC(system.replace(x_min=[-9, -9, -9, 2]), horizon=1)
    assert planner.step([0.0]) == 0
    planner.resume(skipped=1)
    assert_allclose(planner.step([0.0]), 2)


def test_a_month_with_outages_and_a_restart_every_day(tmp_path):
    system = tm.plants.battery(capacity=80, power=12, nominal=50, dt="15min")
    rng, steps = np.random.default_rng(0), 30 * 96
    load = 50 + 10 * np.sin(2 * np.pi * np.arange(steps + 24) / 24) + rng.normal(size=steps + 24)
    forecast = 1.1 * load + rng.normal(size=steps + 24)
    forecast[500:700], forecast[1500:1540] = np.nan, 1000 * forecast[1500:1540]

    controller, x, u = tm.Adaptive(system, period=24), system.reference, None
    states, seen = [], Status.OK
    for t in range(steps):
        if t % 96 == 95:
            controller.save(tmp_path / "battery")
            controller = tm.load(tmp_path / "battery")
        if t == 2030:
            controller.resume(skipped=30)
        if 2000 <= t < 2030:
            u = np.zeros(1)
        else:
            measured = x * np.nan if 1000 <= t < 1020 or rng.random() < 0.01 else x
            u = controller.step(measured, forecast[t : t + 24], applied=u)
            assert abs(u[0]) <= 12
            seen |= controller.status
            u *= not 1200 <= t < 1210  # The inverter trips.
        x = advance(system, x, u, load[t : t + 1])
        states.append(x)

    energy, exchange = np.array(states).T
    assert energy.min() >= 0 and energy.max() <= 80
    assert exchange[-500:].std() < 0.3 * load.std()
    outages = Status.FORECAST_MISSING | Status.FORECAST_REJECTED | Status.MEASUREMENT_MISSING
    assert outages in seen and Status.SOLVER_FALLBACK not in seen


def test_the_wind_farm_example_smooths_across_its_restart(capsys):
    example = runpy.run_path(str(EXAMPLES / "wind_farm.py"))
    assert "Restarted" in capsys.readouterr().out
    costs = {name: example["mean_cost"](run) for name, run in example["runs"].items()}
    assert costs["Adaptive"] < costs["MPC"] < costs["no battery"]


def test_the_building_example_beats_its_pi():
    runs = runpy.run_path(str(EXAMPLES / "building.py"))["runs"]
    assert runs["Adaptive"].cost < 0.5 * runs["PI"].cost
