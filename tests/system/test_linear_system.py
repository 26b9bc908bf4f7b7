import copy
import pickle
import subprocess
import sys
from datetime import timedelta

import control
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse

from trustmpc import LinearSystem
from trustmpc.errors import PlantError

CART = {"A": [[1, 0.1], [0, 1]], "B": [0, 0.1], "Q": [1, 0], "R": 0.5}
FULL = CART | {"Qf": 2, "E": [0, 1], "nominal": 3, "u_max": 4, "x_min": [[-1, -2], [-3, -4]]}
FULL |= {"dt": 0.1, "drift": [0, -1], "reference": [5, 0], "steady_input": True}


def test_short_forms_are_filled_out():
    system = LinearSystem(**FULL)
    assert (system.n, system.m, system.k) == (2, 1, 1)
    assert_array_equal(system.B, [[0], [0.1]])
    assert_array_equal(system.Q, [[1, 0], [0, 0]])
    assert_array_equal(system.Qf, 2 * np.eye(2))
    assert_array_equal([system.u_min, system.u_max], [[-np.inf], [4]])
    assert_array_equal(system.x_max, np.full((2, 2), np.inf), strict=True)
    assert system.has_input_limits and system.has_state_limits


def test_defaults():
    system = LinearSystem(**CART, u_max=np.inf)
    assert_array_equal(system.Qf, system.P)
    assert_array_equal(system.E, np.eye(2))
    assert system.x_min.shape == (1, 2) and system.S.shape == (1, 2) and system.dt is None
    assert not np.any([system.nominal, system.drift, system.reference, system.S[0]])
    assert not (system.has_input_limits or system.has_state_limits)


def test_with_one_state_flat_lists_are_rows_and_schedules():
    system = LinearSystem(1, [1, 2], 1, 1, E=[1, -1, 2], x_min=[17, 17, 20], x_max=24)
    assert (system.m, system.k) == (2, 3)
    assert_array_equal(np.hstack([system.x_min, system.x_max]), [[17, 24], [17, 24], [20, 24]])


def test_frames_and_sparse_matrices_are_accepted():
    system = LinearSystem(sparse.csr_array(CART["A"]), pd.DataFrame(CART["B"]), [1, 0], 0.5)
    assert_array_equal(system.K, LinearSystem(**CART).K)


@pytest.mark.parametrize("plant", [CART, FULL])
@pytest.mark.parametrize(
    "clone",
    [
        lambda system: pickle.loads(pickle.dumps(system)),
        lambda system: LinearSystem(**system.arguments()),
        copy.deepcopy,
    ],
)
def test_clones_are_exact_and_read_only(plant, clone):
    system = LinearSystem(**plant)
    twin = clone(system)
    for name, value in vars(twin).items():
        assert_array_equal(value, getattr(system, name))
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous and not value.flags.writeable and value.dtype == float
    with pytest.raises(AttributeError, match="replace"):
        twin.Q = 2


def test_the_callers_arrays_are_copied():
    A = np.eye(1)
    system = LinearSystem(A, 1, 1, 1)
    A[0, 0] = 7
    assert system.A == 1


def test_replace_lets_defaults_follow():
    changed = LinearSystem(**CART).replace(Q=3, E=[0, 1])
    assert_array_equal(changed.Qf, changed.P)
    assert changed.nominal.shape == (1,)
    assert not LinearSystem(**FULL).replace(u_max=None).has_input_limits
    with pytest.raises(PlantError, match="umax is not an argument"):
        changed.replace(umax=1)


@pytest.mark.parametrize("dt", [900, "900", "9e2", "15min", "0.25 h", timedelta(minutes=15)])
def test_dt_is_stored_in_seconds(dt):
    assert LinearSystem(**CART, dt=dt).dt == 900


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": [[1, 2, 3], [4, 5, 6]]}, r"A has shape \(2, 3\) but must be square"),
        ({"A": [[1, 2], [3]]}, "A has rows of unequal length"),
        ({"A": [[1, np.nan], [0, 1]]}, r"A\[0, 1\] is NaN"),
        ({"A": np.eye(2) * 1j}, "complex"),
        ({"A": []}, "0 states"),
        ({"A": sparse.eye_array(10**6)}, "1,000,000 states"),
        ({"B": np.ones((2, 1001))}, "1,001 inputs"),
        ({"E": np.ones((2, 1001))}, "1,001 channels"),
        ({"B": [[1, 2]]}, r"B has shape \(1, 2\) but must have shape \(2, m\)"),
        ({"R": "1"}, "R has text"),
        ({"R": None}, "R.* is NaN"),
        ({"R": -1}, "R is not positive semidefinite"),
        ({"Q": np.inf}, "Q.* is infinite"),
        ({"Q": [[1, 0.5], [0, 1]]}, "Q is not symmetric"),
        ({"Qf": [[0, 1e-9], [1e-9, 1]]}, "Qf is not positive semidefinite"),
        ({"nominal": [1, 2, 3]}, r"nominal has shape \(3,\)"),
        ({"nominal": np.ma.masked_equal([1, 2], 2)}, r"nominal\[1\] is NaN"),
        ({"u_min": 2, "u_max": 1}, "minimum is above the maximum"),
        ({"u_min": np.inf}, "for no limit"),
        ({"u_max": np.nan}, "u_max.* is NaN"),
        ({"x_min": [0, 3], "x_max": 2}, "minimum is above the maximum"),
        ({"x_min": np.zeros((2, 2)), "x_max": np.ones((3, 2))}, "same number of rows"),
        ({"dt": 0}, "above zero"),
        ({"dt": "-5"}, "above zero"),
        ({"dt": "soon"}, "not a duration"),
        ({"dt": "1,5h"}, "not a duration"),
        ({"dt": ""}, "not a duration"),
        ({"steady_input": "no"}, "true or false"),
    ],
)
def test_bad_arguments_name_the_cause(change, message):
    with pytest.raises(PlantError, match=message):
        LinearSystem(**CART | change)


def test_importing_stays_light():
    code = "import sys, trustmpc.system; print({'numba', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


SPRING = ([[0, 1], [-2, -0.3]], [[0], [1]], [[1, 0]], [[0]])


@pytest.mark.parametrize("make", [control.ss, signal.StateSpace])
def test_a_continuous_model_is_sampled_with_its_channels_and_drift(make):
    system = LinearSystem.from_state_space(make(*SPRING), 1, 1, dt=0.5, E=[1, 0], drift=[2, 3])
    sampled = control.ss(SPRING[0], [[0, 1, 2], [1, 0, 3]], SPRING[2], 0).sample(0.5)
    assert_allclose(system.A, sampled.A)
    assert_allclose(np.column_stack([system.B, system.E, system.drift]), sampled.B)
    with pytest.raises(PlantError, match="continuous"):
        LinearSystem.from_state_space(make(*SPRING), 1, 1)


@pytest.mark.parametrize("make", [control.ss, signal.StateSpace])
def test_a_discrete_model_keeps_its_period(make):
    system = LinearSystem.from_state_space(make(*SPRING, dt=0.5), 1, 1, u_max=2)
    assert system.dt == 0.5 and system.u_max == 2
    assert_array_equal(system.A, SPRING[0])
    assert LinearSystem.from_state_space(make(*SPRING, dt=True), 1, 1).dt is None
    assert LinearSystem.from_state_space(make(*SPRING, dt=True), 1, 1, dt=3).dt == 3
    with pytest.raises(PlantError, match="already discrete"):
        LinearSystem.from_state_space(make(*SPRING, dt=0.5), 1, 1, dt=1)


def test_unclear_models_are_refused():
    with pytest.raises(PlantError, match="continuous or discrete"):
        LinearSystem.from_state_space(control.ss(*SPRING, dt=None), 1, 1, dt=1)
    with pytest.raises(PlantError, match="not a state-space model"):
        LinearSystem.from_state_space(control.tf(1, [1, 1]), 1, 1, dt=1)


@pytest.mark.parametrize(
    "model", [signal.dlti(0.5, 2, 1, 0, dt=None), signal.StateSpace(0.5, 2, 1, 0, dt=0)]
)
@pytest.mark.parametrize("dt", [None, 3])
def test_a_discrete_scipy_model_with_no_period_is_not_sampled(model, dt):
    system = LinearSystem.from_state_space(model, 1, 1, dt=dt)
    assert (system.A.item(), system.B.item(), system.dt) == (0.5, 2, dt)


def test_names_last_as_long_as_what_they_name():
    system = LinearSystem(1, 1, 1, 1, state_names="level (m)", input_names=["flow"])
    assert system.replace(B=2).input_names == ("flow",)
    wider = system.replace(B=[[1, 2]], R=1)
    assert (wider.state_names, wider.input_names) == (("level (m)",), ("input 0", "input 1"))
    for wrong in (["a", "b"], [3], 3):
        with pytest.raises(PlantError, match="one text for each state, 1 in all"):
            system.replace(state_names=wrong)
