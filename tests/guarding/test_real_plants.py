"""The default guard on plants that are not the model: true costs, against LQR on the same plant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import trustmpc as tm
from benchmarks import faults
from benchmarks import real_plants as real
from tests.builders import random_plant, random_series
from trustmpc.guarding.monitor import noise_variation

SCALAR = tm.LinearSystem(0.9, 1, 1, 1)


@pytest.mark.parametrize("kind", real.GUARDED)
def test_wrong_gains_lags_and_delays_cost_little_more_than_the_baseline(kind):
    """Nearer to instability than this, the baseline's own cost swings too much to compare with."""
    cases = [case for case in real.wrong_models(60, 0) if case.radius < 0.98]
    assert max(case.ratio(real.GUARDED[kind](case.system)) for case in cases) <= 1.25


@pytest.mark.parametrize("seed", [10142, 10183, 20054, 20071])
def test_a_plant_near_instability_is_suspected_and_not_called_guaranteed(seed):
    case = real.wrong_model(seed)
    run = case.run(tm.Adaptive(case.system))
    assert run.cost <= 1.25 * case.run(tm.LQR(case.system)).cost
    assert tm.Status.MODEL_SUSPECT in run.controller.status
    assert run.controller.guarantee == "monitored"


@pytest.mark.parametrize("limited", [True, False])
def test_a_late_actuator_on_a_quadrotor_is_survived_and_reported(limited, shared):
    system = real.quadrotor(limited=limited, find=lambda name: shared(f"data/{name}"))
    for case in real.wrong_models(6, 0, system=system, actuator=(0.8, 0, 1)):
        run = case.run(tm.Adaptive(system))
        assert run.cost <= 1.25 * case.run(tm.LQR(system)).cost
        if case.ratio(tm.Adaptive(system, slack=None)) > 2:
            assert run.steps_with(tm.Status.MODEL_SUSPECT).any()


@pytest.mark.parametrize("seed", range(12))
def test_a_scaled_forecast_and_gusty_weather_do_not_pass_for_a_wrong_model(seed):
    rng = np.random.default_rng(seed)
    system = tm.LinearSystem(rng.choice([0.5, 1.0, 1.1]), 1, 1, 10 ** rng.uniform(-2, 1))
    actual = rng.standard_t(4, (3000, 1)) * np.exp(0.5 * real.gusts(rng, 3000, 1, 0.995))
    forecast = rng.choice([0.3, 2.0]) * actual + 1 + seed % 3 * 0.2 * rng.normal(size=(3000, 1))
    for build in real.GUARDED.values():
        run = tm.backtest(build(system), actual, forecast)
        assert not run.steps_with(tm.Status.MODEL_SUSPECT).any()


@pytest.mark.parametrize("wild", [80.0, 1e6, 1e30])
def test_a_spell_of_wild_forecasts_does_not_blind_the_monitor(wild):
    rng = np.random.default_rng(0)
    actual = rng.normal(size=3000)
    forecast = actual + 0.2 * rng.normal(size=3000)
    spoiled = np.where(np.arange(3000) // 50 == 10, wild, forecast)
    after, clean = (tm.backtest(tm.Guard(tm.MPC(SCALAR)), actual, f) for f in (spoiled, forecast))
    assert after.stage_costs[1500:].sum() <= 1.01 * clean.stage_costs[1500:].sum()


def test_a_new_model_starts_with_full_authority():
    actual = real.gusts(np.random.default_rng(0), 600, 1, 0.9)
    slow = real.WrongModel(SCALAR, real.with_actuator(SCALAR, 1.4, 0, 1), actual, None)
    controller = slow.run(tm.Adaptive(SCALAR)).controller
    for system, suspect in ((SCALAR.replace(Q=2), True), (SCALAR.replace(B=1.4), False)):
        changed = controller.replace(system=system)
        changed.step([0.0])
        assert (tm.Status.MODEL_SUSPECT in changed.status) == suspect


def test_a_right_model_is_not_suspected():
    for case in real.wrong_models(30, 0, actuator=(1, 0, 0)):
        assert not case.run(tm.Adaptive(case.system)).steps_with(tm.Status.MODEL_SUSPECT).any()


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.3])
@pytest.mark.parametrize("capacitance", [2, 4, 8])
def test_a_right_model_behind_a_filter_is_not_suspected(capacitance, noise):
    house = real.house(60, capacitance=capacitance)
    system = faults.filtered(house, noise=noise, move_weight=0)
    for seed in range(3):
        actual, forecast = faults.changing_weather(np.random.default_rng(seed), 3000, 24)
        run = tm.backtest(tm.Adaptive(system), actual, [None, actual, forecast][seed], seed=seed)
        assert not run.steps_with(real.SUSPECT).any()


@pytest.mark.parametrize("seed", range(6))
def test_the_variation_from_sensor_noise_is_that_of_a_simulated_filter(seed):
    system = real.filtered_model(seed).system
    model, rng = system.noise_model, np.random.default_rng(seed)
    estimate, shown = np.zeros(len(model.A)), []
    for reading in system.noise * rng.normal(size=(20_000, system.p)):
        innovation = reading - model.C @ estimate
        shown.append(np.r_[innovation, (system.lift @ model.L @ innovation)[system.p :]])
        estimate = model.A @ (estimate + model.L @ innovation)
    changes = np.diff(shown, axis=0)
    simulated = np.mean(np.sum(changes @ system.P * changes, axis=1))
    assert noise_variation(system) == pytest.approx(simulated, rel=0.05)


@pytest.mark.parametrize("gain", [1.3, 1.5])
@pytest.mark.parametrize("delay", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_dead_time_does_not_make_a_room_swing(seed, delay, gain):
    system = faults.room(noise=0.1, delay=delay, measured=False)
    actual, forecast = faults.changing_weather(np.random.default_rng(seed), 3000, 24)
    plant = real.with_actuator(system, gain, 0, 2)
    case = real.WrongModel(system, plant, actual, [None, actual, forecast][seed])
    assert case.ratio(tm.Adaptive(system)) <= 1.25


@pytest.mark.parametrize("kind", real.GUARDED)
def test_wrong_actuators_behind_a_filter_cost_little_more_than_the_baseline(kind):
    for case in (real.filtered_model(seed, steps=2000) for seed in range(45)):
        baseline = case.run(tm.LQR(case.system)).cost
        if baseline < 10 * tm.backtest(tm.LQR(case.system), case.actual).cost:
            assert case.run(real.GUARDED[kind](case.system)).cost <= 1.25 * baseline


@pytest.mark.parametrize("noise", [0.03, 0.1, 0.3])
@pytest.mark.parametrize("minutes", [60, 15, 5])
def test_sensor_noise_on_a_house_is_not_chased(minutes, noise):
    day = 1440 // minutes
    for seed in range(2):
        actual = real.weather(7 * day, day)
        cost, travel = real.under_noise(real.house(minutes), actual, noise, seed, day)
        assert cost <= 1.1 and travel <= 1.5


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.2])
@pytest.mark.parametrize("steps", [200, 1000])
def test_sensor_noise_on_a_tank_is_not_chased(steps, noise):
    for seed in range(3):
        cost, travel = real.under_noise(real.tank(), np.zeros(steps), noise, seed)
        assert cost <= 1.1 and travel <= 1.5


@pytest.mark.parametrize("seed", range(6))
def test_sensor_noise_does_not_pass_for_a_wrong_model(seed):
    controller, actual = tm.Adaptive(real.house(15), period=96), real.weather(700, 96)
    errors = 0.1 * np.random.default_rng(seed).normal(size=700)
    real.with_sensor_error(controller, actual, actual, errors)
    assert tm.Status.MODEL_SUSPECT not in controller.status


@pytest.mark.parametrize("minutes", [15, 5])
def test_sensor_noise_earns_a_false_forecast_no_credit(minutes):
    system, actual = real.house(minutes), real.weather(1500, 1440 // minutes)
    errors = 0.1 * np.random.default_rng(minutes).normal(size=1500)
    ours, theirs = (
        real.with_sensor_error(controller, actual, 1.8 * actual + 32, errors)[0].sum()
        for controller in (tm.Guard(tm.MPC(system)), tm.LQR(system))
    )
    assert ours <= 1.25 * theirs


@pytest.mark.parametrize("reading", [-999.0, 50.0, 1e9])
@pytest.mark.parametrize("onset", [5, 60, 700])
def test_a_wild_reading_mints_no_credit(onset, reading):
    steps, later = onset + 1550, slice(onset + 50, None)
    actual = 0.3 * real.gusts(np.random.default_rng(onset), steps, 1, 0.5)
    forecast = np.where(np.arange(steps)[:, None] < later.start, actual, 3 - 10 * actual)
    errors = reading * (np.arange(steps) == onset)
    ours, theirs = (
        real.with_sensor_error(controller, actual, forecast, errors)[0][later].sum()
        for controller in (tm.Guard(tm.MPC(SCALAR)), tm.LQR(SCALAR))
    )
    assert ours <= 1.3 * theirs


@pytest.mark.parametrize("onset", [3, 40, 400])
@pytest.mark.parametrize(
    "build", [tm.SelfTuning, tm.Disentangled, tm.OffsetFree, tm.GAPS, tm.Adaptive]
)
def test_a_wild_reading_poisons_no_learner(build, onset):
    rng, steps = np.random.default_rng(onset), onset + 800
    actual = 0.3 * real.gusts(rng, steps, 1, 0.5)
    forecast = actual + 0.1 * rng.normal(size=actual.shape)
    spoiled, clean = (
        real.with_sensor_error(build(SCALAR), actual, forecast, size * (np.arange(steps) == onset))
        for size in (-999.0, 0.0)
    )
    assert spoiled[0][-300:].sum() <= 1.05 * clean[0][-300:].sum()


def test_a_large_disturbance_that_keeps_coming_is_learned():
    actual = 0.01 * np.random.default_rng(0).normal(size=2400) + (np.arange(2400) % 24 == 20)
    run = tm.backtest(tm.Adaptive(SCALAR, period=24), actual)
    assert run.corrected_forecast[-4] > 0.5


@pytest.mark.parametrize("seed", range(24))
def test_the_bound_holds_on_the_true_states_while_readings_are_missing(seed):
    rng = np.random.default_rng(seed)
    system = random_plant(seed, radius=rng.uniform(0.5, 1.05), steady_input=seed % 3 == 0)
    actual, forecast = random_series(seed, system, steps=300)
    forecast[100:] *= rng.choice([-1, 3, 1000])
    missing = rng.random((300, rng.choice([1, system.n]))) < rng.choice([0.02, 0.5, 0.9])
    baseline = tm.OffsetFree(system, 3) if seed % 4 == 1 else tm.LQR(system)
    guard = tm.Guard(tm.MPC(system), baseline=baseline)
    ours, theirs = (
        real.with_sensor_error(controller, actual, forecast, np.where(missing, np.nan, 0.0))[0]
        for controller in (guard, baseline)
    )
    assert np.all(np.cumsum(ours) <= 1.1 * np.cumsum(theirs) * (1 + 1e-9))
    assert guard.guarantee == "guaranteed"


@pytest.mark.parametrize("seed", range(8))
def test_the_shadow_fills_a_missing_reading_from_the_measured_actual(seed):
    rng, system = np.random.default_rng(seed), random_plant(seed, radius=0.9)
    actual, _ = random_series(seed, system, steps=100)
    gaps = np.where(rng.random((100, system.n)) < 0.5, np.nan, 0.0)

    def states(controller):
        found = [np.zeros(system.n)]
        for t, row in enumerate(actual):
            u = controller.step(found[-1] + gaps[t], actual=actual[t - 1] if t else None)
            found.append(system.A @ found[-1] + system.B @ u + system.E @ (row - system.nominal))
        return np.array(found)

    def useless(x):
        return np.full(system.m, np.nan)

    assert states(tm.Guard(tm.Policy(system, useless))) == pytest.approx(states(tm.LQR(system)))


@pytest.mark.parametrize("rounding", [0.0, 1e-16, 1e-15])
def test_rounding_in_a_quiet_start_does_not_make_outliers_of_real_disturbances(rounding):
    system, rng = tm.LinearSystem(A=0.9, B=1, Q=1, R=1, reference=5), np.random.default_rng(0)
    controller, x = tm.Adaptive(system), np.ones(1)
    for t in range(60):
        x = (0.9 * x + controller.step(x) + (t >= 20)) * (1 + rounding * rng.normal())
    assert controller.corrected_forecast[0, 0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("noise", [0.0, 1e-4, 1e-2])
def test_noise_in_the_input_that_is_read_back_keeps_the_guarantee(noise, seed):
    system, rng = random_plant(seed), np.random.default_rng(seed)
    guard = tm.Guard(tm.MPC(system))

    def read_back(u):
        return (u + noise * rng.normal(size=len(u))).astype(np.float32)

    series = random_series(seed, system, 200)
    _, inputs = real.with_sensor_error(guard, *series, np.zeros(200), read_back)
    assert guard.guarantee == "guaranteed"
    guard.step(np.ones(3), applied=inputs[-1] + 0.5 * np.abs(inputs).max(axis=0))
    assert guard.guarantee == "monitored"


def test_an_applied_input_of_nan_is_unknown():
    system = random_plant(0)
    series = random_series(0, system)
    told, untold = (
        real.with_sensor_error(tm.Adaptive(system), *series, np.zeros(60), applied)[1]
        for applied in (lambda u: [np.nan, u[1]], lambda u: None)
    )
    assert_array_equal(told, untold)


@pytest.mark.parametrize(("seed", "kept", "power"), [(1, 0.9, 9), (5, 0.9, 12), (8, 0.95, 12)])
def test_a_house_identified_from_a_year_of_weather_is_not_suspected(seed, kept, power, shared):
    outdoor = pd.read_csv(shared("data/weather_vermont_2018.csv")).temp_c.to_numpy()
    rng, indoor, heat, log = np.random.default_rng(seed), 20.0, 0.0, []
    for temperature in outdoor:
        reading = indoor + 0.05 * rng.normal()
        heat = power if reading < 20 else 0.0 if reading > 21 else heat
        indoor += (1 - kept) * (4 * heat + temperature - indoor) + 0.03 * rng.normal()
        log.append((reading, heat))
    system = tm.identify(*np.transpose(log), outdoor, dt="1h", ambient=0).system()
    run = tm.backtest(tm.Adaptive(system), outdoor)
    assert run.controller.guarantee == "guaranteed"
    assert run.cost < 0.7 * tm.backtest(tm.LQR(system), outdoor).cost
