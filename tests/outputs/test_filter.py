"""Estimates against python-control and a dense filter, and what follows from them."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.outputs.plants import Plant, channels, output_plant
from trustmpc import Status


def run_and_filter(system, missing, gain_of, steps=120):
    """Yield the controller's estimate beside that of a filter on (x, loads)."""
    model, plant, controller = system.noise_model, Plant(system), tm.MPC(system, 8)
    actual, s, P = channels(0, steps + 8), np.zeros(len(model.A)), model.P
    u = controller.step(np.zeros(2), applied=np.zeros(2))
    for t in range(steps):
        plant.move(u, actual[t] + 0.2)  # The last term is not measured.
        acting = [plant.late(t - delay, j) for j, delay in enumerate(plant.delay)]
        s = model.A @ s + np.pad(plant.B @ acting + plant.E @ actual[t], (0, len(s) - 3))
        y, seen = plant.read(), ~missing(t)
        C = model.C[seen]
        L = gain_of(P, C, np.diag(model.V[seen]))
        s += L @ (y[seen] - C @ s)
        P = model.A @ (P - L @ C @ P) @ model.A.T + model.W
        u = controller.step(np.where(seen, y, np.nan), actual[t + 1 :], actual=actual[t])
        assert (Status.MEASUREMENT_MISSING in controller.status) == (not seen.all())
        yield controller.state, s[:3]


@pytest.mark.parametrize("seed", range(3))
def test_estimates_equal_python_controls(seed):
    system = output_plant(seed, noise=[0.1, 0.3], delay=[seed, 2], du_max=0.5, wander=0.05)
    model = system.noise_model
    P = control.dlqe(model.A, np.eye(len(model.A)), model.C, model.W, np.diag(model.V))[1]
    L = P @ model.C.T @ np.linalg.inv(model.C @ P @ model.C.T + np.diag(model.V))
    for ours, theirs in run_and_filter(system, lambda t: np.zeros(2, bool), lambda *_: L):
        assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize(
    "missing",
    [lambda t: np.array([t % 4 > 0, False]), lambda t: np.array([10 < t < 30, 20 < t < 25])],
)
def test_missing_readings_get_the_exact_gain(missing):
    system = output_plant(1, radius=1.05, noise=[0.1, 0.3], delay=1, wander=0.05)

    def gain(P, C, V):
        return P @ C.T @ np.linalg.inv(C @ P @ C.T + V)

    for ours, theirs in run_and_filter(system, missing, gain):
        assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("forecast", [None, 1.0, -3.0])
@pytest.mark.parametrize("build", [tm.LQR, tm.MPC, tm.SelfTuning, tm.Adaptive])
def test_there_is_no_offset_whatever_the_forecast_and_the_gain(build, forecast, measured):
    system = output_plant(4, delay=[1, 0], reference=[1, -2], move_weight=1, measured=measured)
    plant, actual = system.replace(B=0.8 * system.stated("B")), np.ones((1500, 2))
    told = None if forecast is None else forecast * actual
    assert_allclose(
        tm.backtest(build(system), actual, told, plant=plant).outputs[-1], [1, -2], atol=2e-3
    )


def test_a_right_forecast_of_an_unmeasured_channel_is_not_counted_twice():
    system, actual = output_plant(2), channels(0, 200) + 1
    inputs = [
        tm.backtest(tm.MPC(system.replace(measured=measured)), actual, actual, np.zeros(3)).inputs
        for measured in (True, False)
    ]
    assert_allclose(inputs[0][:150], inputs[1][:150], atol=1e-7)


@pytest.mark.parametrize("burst", [1, 5])
@pytest.mark.parametrize("wild", ["x", "forecast", "actual"])
def test_wild_values_are_soon_forgotten(wild, burst):
    system, actual = output_plant(0, noise=0.05, u_min=-2, u_max=2), channels(0, 260)
    outputs = []
    for size in (0.0, 1e200):
        controller, plant = tm.MPC(system), Plant(system)
        for t in range(230):
            given = {"x": plant.read(), "forecast": actual[t:], "actual": actual[t - 1]}
            given[wild] = given[wild] + size * (50 <= t < 50 + burst)
            plant.move(controller.step(**given), actual[t])
        outputs.append(plant.x)
    assert_allclose(*outputs, atol=0.02)


def test_skipped_steps_are_predicted_through():
    system = output_plant(0, noise=0.05, du_max=0.1, delay=1)
    absent, paused, rng = tm.LQR(system), tm.LQR(system), np.random.default_rng(0)
    for y in 1 + 0.05 * rng.normal(size=(20, 2)):
        held = absent.step(y)
        paused.step(y)
    for _ in range(3):
        absent.step([np.nan, np.nan], applied=held)
    paused.resume(skipped=3)
    assert_allclose(paused.step([1, 1]), absent.step([1, 1], applied=held), atol=1e-12)


def test_the_first_step_takes_over_without_a_bump():
    tank = tm.OutputSystem(0.9, 0.1, 1, Q=1, R=1, noise=0.1, reference=60, du_max=1, delay=2)
    assert tm.MPC(tank).step([50.0]) == pytest.approx(51)
    assert tm.MPC(tank).step([50.0], applied=[20]) == pytest.approx(21)
    assert tm.MPC(tank).step([0.2]) == pytest.approx(1)
