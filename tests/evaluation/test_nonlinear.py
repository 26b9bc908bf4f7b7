import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.builders import BUILDERS, random_plant, random_series

SCALAR = tm.LinearSystem(A=1, B=1, Q=1, R=1)


@pytest.mark.parametrize("name", ["SelfTuning", "Guard", "Guard of a policy"])
def test_on_linear_dynamics_it_is_the_backtest_without_a_ratio(name):
    system = random_plant(1, drift=[0.1, 0.0, -0.2])
    actual, forecast = random_series(2, system)
    data = {"actual": actual, "forecast": forecast, "x0": [1, 2, 3], "reference": [0.5, 0, 0]}

    def vandal(x, u):
        ahead = system.A @ x + system.B @ u + system.drift
        x[:] = u[:] = np.nan
        return ahead

    controller = BUILDERS[name](system)
    run, linear = tm.simulate(controller, vandal, **data), tm.backtest(controller, **data)
    for record in ("states", "inputs", "trust", "corrected_forecast", "credit", "stage_costs"):
        assert_allclose(getattr(run, record), getattr(linear, record), atol=1e-6)
    assert math.isnan(run.ratio) and math.isnan(run.optimal_cost)
    assert_allclose(run.controller.step([0, 1, 0]), linear.controller.step([0, 1, 0]), atol=1e-6)


def test_it_equals_a_users_own_loop():
    def dynamics(x, u):
        return x + 0.3 * np.sin(x) + 0.8 * u

    controller, x = tm.Guard(tm.Policy(SCALAR, lambda x: -1.5 * x)), np.array([2.0])
    run = tm.simulate(controller, dynamics, x, steps=20)
    for state in run.states[1:]:
        x = dynamics(x, controller.step(x))
        assert_allclose(state, x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "dynamics",
    [
        lambda x, u: x**3,
        lambda x, u: math.exp(x[0]),
        lambda x, u: x**3 + math.sin(x[0] ** 9),
        lambda x, u: np.sqrt(x - 1.9),
    ],
)
def test_a_plant_that_diverges_costs_infinity(dynamics):
    run = tm.simulate(tm.Guard(tm.Policy(SCALAR, lambda x: 0.0)), dynamics, [2.0], steps=50)
    assert run.cost == math.inf and run.states.shape == (51, 1)
    assert np.isfinite(run.states[:2]).all() and np.isnan(run.states[10:]).all()
    assert np.isnan(run.inputs[10:]).all() and not run.status[10:].any()
    assert run.worst_ratio_to(tm.backtest(tm.LQR(SCALAR), np.zeros(50), x0=[2.0])) == math.inf


def test_a_fault_in_the_dynamics_is_not_taken_for_divergence():
    with pytest.raises(ValueError, match="math domain"):
        tm.simulate(tm.LQR(SCALAR), lambda x, u: math.sqrt(-1), steps=5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "steps"),
        ({"steps": 10**12}, "steps"),
        ({"steps": 3, "actual": [0, 0]}, "actual has 2"),
        ({"steps": 3, "x0": [0, 0]}, "x0"),
        ({"steps": 3, "dynamics": lambda x, u: [0, 0]}, "shape"),
        ({"steps": 3, "dynamics": SCALAR}, "function"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(tm.TrustMPCError, match=message):
        tm.simulate(tm.LQR(SCALAR), **({"dynamics": np.add} | arguments))
