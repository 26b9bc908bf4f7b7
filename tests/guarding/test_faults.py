"""While measurements contradict the model, a status says why, and nothing is called guaranteed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import trustmpc as tm
from benchmarks import faults
from benchmarks import real_plants as real
from trustmpc import Status

ROOMS = real.rooms()
SOME_ROOMS = ["house, 60 min", "filtered room", "filtered room, weather not measured"]


@pytest.mark.parametrize("sensor", [(0.1, 0), (0.05, 0.1)])
@pytest.mark.parametrize("kind", real.GUARDED)
@pytest.mark.parametrize("name", SOME_ROOMS)
def test_a_sensor_that_reads_zero_or_freezes_is_set_aside(name, kind, sensor):
    case = ROOMS[name], real.GUARDED[kind], len(name), sensor
    healthy = real.sensor_fault(*case)
    assert not healthy.flagged(real.FAULTS).any()
    for fault, most in (((6, 0.0), 2), ((72,), 5)):
        run = real.sensor_fault(*case, *fault)
        assert np.abs(run.states - healthy.states)[:, 0].max() <= most
        stuck = run.flagged(Status.SENSOR_STUCK)
        assert not stuck[-48:].any()
        if most == 2:
            assert stuck.sum() == 5 and run.guarantee == "monitored"


@pytest.mark.parametrize(("onset", "reading"), [(100, 19.0), (100, 20.5), (100, 23.0), (0, 19.0)])
@pytest.mark.parametrize("name", SOME_ROOMS)
def test_a_sensor_that_is_frozen_off_the_set_point_does_not_run_the_heater_for_days(
    name, onset, reading
):
    actual = faults.weather(200, 24)[:, None]
    sensor = faults.thermometer(0, 0.1, 0, range(onset, onset + 72), reading)
    run = faults.run_on_plant(tm.Adaptive(ROOMS[name]), actual, actual, sensor=sensor)
    assert run.flagged(Status.SENSOR_STUCK)[onset + 71] and run.guarantee == "monitored"
    assert np.abs(run.states[:, 0] - 21).max() < (5 if onset else 10)


@pytest.mark.parametrize("wild", [9999.0, -9999.0])
@pytest.mark.parametrize("reading", [20.5, 21.5])
@pytest.mark.parametrize("name", SOME_ROOMS)
@pytest.mark.parametrize("step", [100, 121])
def test_a_wild_forecast_does_not_hide_a_frozen_sensor(step, name, reading, wild):
    actual, found = faults.weather(200, 24)[:, None], []
    for forecast in (actual, np.where(np.arange(200)[:, None] == step, wild, actual)):
        sensor = faults.thermometer(0, 0.05, 0, range(120, 200), reading)
        run = faults.run_on_plant(tm.Adaptive(ROOMS[name]), actual, forecast, sensor=sensor)
        found.append(np.flatnonzero(run.flagged(Status.SENSOR_STUCK))[0])
        assert np.abs(run.states[110:, 0] - 21).max() < 5
    assert abs(found[1] - found[0]) <= 2


@pytest.mark.parametrize("wild", [9999.0, -9999.0])
@pytest.mark.parametrize("reading", [20.5, 21.5])
@pytest.mark.parametrize("step", [100, 121])
def test_a_refused_actual_hides_a_frozen_sensor_no_more_than_a_missing_one(step, reading, wild):
    system, weather, found = ROOMS["filtered room"], faults.weather(200, 24), []
    for value in (np.nan, wild):
        controller, sensor = (
            tm.LQR(system),
            faults.thermometer(0, 0.05, 0, range(120, 200), reading),
        )
        told = np.r_[np.nan, np.where(np.arange(200) == step, value, weather)]
        x, flagged = system.at_rest([21.0], weather[:1]), []
        for t, outdoor in enumerate(weather):
            u = controller.step(sensor(t, x[:1]), actual=[told[t]])
            x = system.A @ x + system.B @ u + system.E @ (outdoor - system.nominal) + system.drift
            flagged.append(Status.SENSOR_STUCK in controller.status)
        found.append(flagged.index(True))
    assert found[0] == found[1]


@pytest.mark.parametrize("sensor", [(0, 0), (0.1, 0), (0, 0.1), (0, 0.5), (0, 1)])
@pytest.mark.parametrize("drop", [0, 2, 5])
@pytest.mark.parametrize("name", SOME_ROOMS)
def test_rounding_and_an_open_window_raise_no_flag(name, drop, sensor):
    system, shocks = ROOMS[name], np.zeros((14 * 24, ROOMS[name].n))
    air = np.eye(system.n)[0] if system.p == system.n else system.lift[:, 0]
    shocks[200] = -drop * air
    run = real.sensor_fault(system, tm.Adaptive, drop, sensor, shocks=shocks)
    assert not run.flagged(real.FAULTS).any()


def test_one_stuck_sensor_of_two_leaves_the_other_in_use():
    system = faults.room(C=np.eye(2), Q=[1, 0], reference=[21, 14], noise=0.1)
    healthy, run = (real.sensor_fault(system, tm.Adaptive, 0, (0.1, 0), h) for h in (0, 72))
    assert run.flagged(Status.SENSOR_STUCK).any()
    assert np.abs(run.states - healthy.states)[:, 0].max() < 2


@pytest.mark.parametrize("reports", [False, True])
@pytest.mark.parametrize("seed", [44, 69, 86, 104, 158, 166])
def test_a_stuck_actuator_winds_no_learner_up(seed, reports):
    run, ratio = real.stuck_actuator(seed, tm.Adaptive, reports)
    assert ratio <= 1.25 and run.guarantee == "monitored"
    assert run.flagged(Status.ACTUATOR_FAULT | Status.MODEL_SUSPECT).any()
    assert not run.flagged(real.FAULTS)[-50:].any()


def test_an_unnoticed_stuck_actuator_costs_no_more_than_lqr_stuck_at_the_same_input():
    seed, fault = 1020, range(612, 732)
    case = real.wrong_model(seed, actuator=(1, 0, 0), steps=1000)
    ours, _ = real.stuck_actuator(seed, real.GUARDED["Guard(MPC)"])
    assert (ours.inputs[fault] == ours.inputs[fault.start]).all()
    stuck = faults.stuck(fault, ours.inputs[fault.start])
    theirs = faults.run_on_plant(tm.LQR(case.system), case.actual, case.forecast, actuator=stuck)
    Q, R = case.system.Q, case.system.R
    cost, usual = (
        np.sum(r.states @ Q * r.states) + np.sum(r.inputs @ R * r.inputs) for r in (ours, theirs)
    )
    assert cost / usual == pytest.approx(0.93, abs=0.01)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 10, 300])
def test_a_real_disturbance_is_not_blamed_on_the_actuator(length):
    steps = np.arange(1200)
    actual = np.random.default_rng(length).normal(size=1200) + 30 * (steps % 400 >= 400 - length)
    run = tm.backtest(tm.Adaptive(tm.LinearSystem(0.9, 1, 1, 1)), actual)
    assert not run.steps_with(real.FAULTS).any() and run.controller.guarantee == "guaranteed"


@pytest.mark.parametrize("size", [200, -200, 1000])
def test_no_advice_is_withheld_to_test_an_actuator_that_is_seen_to_work(size):
    actual = np.random.default_rng(0).normal(size=600) + size * (np.arange(600) >= 500)
    controller = tm.Adaptive(tm.LinearSystem(1, 1, 1, 1), allowance=1e12)
    assert not tm.backtest(controller, actual).steps_with(Status.GUARD_ACTIVE).any()


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("name", ["house, 60 min", "filtered house with walls"])
def test_an_on_off_heater_is_flagged_and_holds_the_set_point_on_average(name, threshold):
    heater = faults.on_off(ROOMS[name], threshold)
    run = real.sensor_fault(ROOMS[name], tm.Adaptive, 0, (0.1, 0), actuator=heater, reports=True)
    assert abs(run.states[:, 0].mean() - 21) < 0.5
    assert run.flagged(Status.ACTUATOR_FAULT).mean() > 0.5 and run.guarantee == "monitored"


def test_the_advice_is_withheld_while_an_actuator_is_reported_stuck():
    system, actual = tm.LinearSystem(0.9, 1, 1, 1), np.ones((30, 1))
    guard, x = tm.Guard(tm.MPC(system), allowance=1e6), np.ones(1)
    guard.step(x, actual)
    for _ in range(3):
        u = guard.step(x := x + 1, actual, applied=[0.0])
    assert Status.ACTUATOR_FAULT in guard.status
    assert u == pytest.approx(tm.LQR(system).step(x))


def test_an_outer_guard_is_not_taken_for_a_failed_actuator():
    system = tm.LinearSystem(0.9, 1, 1, 1, u_min=-0.5, u_max=0.5)
    actual = np.random.default_rng(0).normal(size=300)
    run = tm.backtest(tm.Guard(tm.Guard(tm.MPC(system), allowance=1e6)), actual, -3 * actual)
    assert run.steps_with(Status.GUARD_ACTIVE).any() and not run.steps_with(real.FAULTS).any()


@pytest.mark.parametrize("kind", real.GUARDED)
@pytest.mark.parametrize("seed", range(12))
def test_a_forecast_in_fahrenheit_under_prices_keeps_the_room_near_its_band(seed, kind):
    runs = real.false_forecast_under_prices(seed, real.GUARDED[kind])
    assert real.further_past_the_band(*runs) <= 0.5


def test_a_missing_price_is_held_and_flagged():
    system = faults.room(Q=0.002, R=0.00002, y_min=20, y_max=23)
    told, untold = tm.MPC(system), tm.MPC(system)
    for controller, second in ((told, 0.3), (untold, np.nan)):
        controller.step([21.0], price=0.3)
        controller.step([21.0], price=second)
    assert_array_equal(told.loop.last.u, untold.loop.last.u)
    assert Status.PRICE_MISSING in untold.status and Status.PRICE_MISSING not in told.status
