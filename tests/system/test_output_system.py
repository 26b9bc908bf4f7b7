"""Plants known by their outputs: the longer state, transfer functions, files and errors."""

import pickle

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import trustmpc as tm
from trustmpc.errors import PlantError
from trustmpc.system import OutputSystem
from trustmpc.system.linear_system import first_difference


def outputs(system, inputs, actual=None):
    """Return the outputs from rest, one for each row of inputs and before it acts."""
    x, rows = np.zeros(system.n), []
    for t, u in enumerate(inputs):
        rows.append(system.C @ x)
        x = system.A @ x + system.B @ u + (0 if actual is None else system.E @ actual[t])
    return np.array(rows)


def test_the_longer_state_follows_the_stated_equations():
    rng = np.random.default_rng(0)
    A, B, C, E = 0.3 * rng.normal(size=(3, 3)), *rng.normal(size=(3, 3, 2))
    system = OutputSystem(A, B, C.T, 1, 1, E=E, delay=[0, 3], move_weight=1)
    u, actual = rng.normal(size=(2, 20, 2))
    late = np.column_stack([u[:, 0], np.r_[0, 0, 0, u[:-3, 1]], actual])
    expected = signal.dlsim((A, np.hstack([B, E]), C.T, np.zeros((2, 4)), 1), late)[1]
    assert_allclose(outputs(system, u, actual), expected, atol=1e-12)


def test_transfer_functions_keep_each_paths_dead_time_and_their_channels():
    tops, bottoms = [[[2], [1, 3]], [[0], [-4]]], [[[5, 1], [4, 2, 1]], [[1], [3, 1]]]
    delay, feed = [[1, 3], [7, 2]], control.tf([[[1]], [[2]]], [[[6, 1]], [[2, 1]]])
    model = control.tf(tops, bottoms)
    system = OutputSystem.from_state_space(model, Q=1, R=1, dt=0.5, delay=delay, E=feed)
    times = 0.5 * np.arange(30)
    for i, j in np.ndindex(2, 2):
        step = control.step_response(model[i, j], times).outputs
        ours = outputs(system, np.tile(np.eye(2)[j], (30, 1)))[:, i]
        assert_allclose(ours, np.pad(step, (delay[i][j], 0))[:30], atol=1e-9)
    disturbed = outputs(system, np.zeros((30, 2)), np.ones((30, 1)))
    assert_allclose(disturbed, [1, 2] * (1 - np.exp(-times[:, None] / [6, 2])), atol=1e-9)


def test_paths_may_share_an_integrator():
    tank = control.tf([[[1], [-2]]], [[[1, 0], [3, 1, 0]]])
    system = OutputSystem.from_state_space(tank, Q=1, R=1, dt=1)
    assert system.order == 2
    assert_allclose(outputs(system, np.tile([1.0, 0], (5, 1))).ravel(), range(5), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        signal.TransferFunction([2], [10, 1]),
        signal.ZerosPolesGain([], [-0.1], 0.2),
        signal.StateSpace(-0.1, 1, 0.2, 0),
        control.ss(-0.1, 0.2, 1, 0),
        control.tf(2, [10, 1]).sample(1),
    ],
)
def test_every_kind_of_model_gives_the_same_plant(model):
    system = OutputSystem.from_state_space(model, Q=1, R=1, dt=1)
    assert_allclose(outputs(system, np.ones((9, 1))).ravel(), 2 - 2 * np.exp(-np.arange(9) / 10))


def test_files_pickles_and_replace_give_the_same_plant(tmp_path):
    system = OutputSystem(
        **{"A": [[0.9, 0.1], [0, 0.5]], "B": [0, 1], "C": [1, 0], "Q": 2, "R": 0.1, "E": [1, 0]},
        **{"noise": 0.1, "delay": 2, "du_max": 1, "y_min": [18, 20, 20], "reference": 21},
        **{"nominal": 3, "dt": "1h", "measured": False, "output_names": "room"},
    )
    (tmp_path / "plant.toml").write_text(tm.plant_template(system), encoding="utf-8")
    for twin in tm.read_plant(tmp_path / "plant.toml"), pickle.loads(pickle.dumps(system)):
        assert type(twin) is OutputSystem and first_difference(twin, system) is None
        assert_array_equal(twin.noise_model.L, system.noise_model.L)
    assert first_difference(system.replace(delay=3), system) == "delay"
    assert first_difference(system, tm.LinearSystem(1, 1, 1, 1)) == "outputs"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"C": [1, 0, 0]}, r"C has shape \(3,\)"),
        ({"C": [0, 0]}, "row 0 of C is zero"),
        ({"delay": 1.5}, "delay holds 1.5; pass whole numbers"),
        ({"delay": 999}, "1,002 states, with its outputs and dead time"),
        ({"noise": -1}, "noise holds -1"),
        ({"du_max": 0}, "du_max holds 0"),
        ({"y_min": 2, "y_max": 1}, r"y_min\[0, 0\] is 2 and y_max"),
        ({"A": np.diag([0.5, 1.5])}, "the state cannot be estimated"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(PlantError, match=message):
        OutputSystem(
            **{"A": np.diag([0.5, 0.6]), "B": [1, 1], "C": [1, 0], "Q": 1, "R": 1} | changes
        )


def test_feedthrough_is_refused():
    for model in control.ss(-1, 1, 1, 0.5), control.tf([1, 2], [1, 1]):
        with pytest.raises(PlantError, match="D is not zero"):
            OutputSystem.from_state_space(model, Q=1, R=1, dt=1)
