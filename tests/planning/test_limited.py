"""Plans within limits, against CVXPY."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import advance, drive, random_plant, random_series
from tests.planning.oracle import best_input
from trustmpc import Status
from trustmpc.evaluation.optimum import hindsight_optimum
from trustmpc.planning import stages
from trustmpc.planning.active_set import ActiveSet
from trustmpc.planning.interior_point import InteriorPoint
from trustmpc.planning.solver import Solver
from trustmpc.planning.staged import Staged

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

BOX = {"u_min": [-0.6, -0.9], "u_max": [0.7, 0.5]}
SCHEDULE = np.array([[0.8, 2.0, np.inf], [1.5, 2.0, np.inf], [np.inf, 0.7, np.inf]])
CART = {"A": [[1, 0.3], [0, 1]], "B": [0, 0.3], "E": [0, 0.1], "Q": 1, "R": 0.1}
PLANTS = {
    "box": random_plant(0, radius=0.9, u_min=[-0.2, -0.15], u_max=[0.1, 0.25]),
    "one-sided": random_plant(1, u_max=[0.1, np.inf]),
    "equal inputs": random_plant(2, radius=0.9, u_min=[0.2, -0.5], u_max=[0.2, 0.5]),
    "equal states": random_plant(3, x_min=[0.3, -np.inf, -np.inf], x_max=[0.3, np.inf, np.inf]),
    "zero outside": random_plant(4, radius=0.9, u_min=0.3, u_max=0.9),
    "schedule": random_plant(5, radius=0.9, x_max=SCHEDULE / 4),
    "both kinds": random_plant(6, radius=0.9, x_max=SCHEDULE, **BOX),
    "drift": random_plant(7, radius=0.9, drift=[0.3, 0, -0.2], reference=[1, 0, 0.5], **BOX),
    "steady": random_plant(8, radius=0.9, steady_input=True, drift=0.2, reference=0.4, **BOX),
    "free inputs": random_plant(9, radius=0.9, **BOX).replace(R=0),
    "unstable": tm.LinearSystem(1.2, 1, 1, 1, E=0.7, u_min=-0.65, u_max=0.65),
    "delayed": tm.LinearSystem(**CART, x_min=[0.2, -1], u_min=-2, u_max=2),
    "battery": tm.LinearSystem(1, 1, 0.01, 1, u_min=-0.8, u_max=0.8, x_min=-1, x_max=1),
}
LIMITS = Status.INPUT_LIMIT | Status.STATE_LIMIT


def compare_with_cvxpy(controller, steps, every, references=lambda t: None):
    """Check every few inputs of a run, and return the flags of those steps."""
    system, horizon = controller.system, controller.horizon
    actual, forecast = random_series(1, system, steps + horizon)
    x, flags = np.full(system.n, 0.3), Status.OK
    for t in range(steps):
        u = controller.step(x, forecast[t : t + horizon], reference=references(t))
        assert Status.SOLVER_FALLBACK not in controller.status
        if t % every == every - 1:
            path = controller.corrected_forecast - system.nominal
            assert_allclose(u, best_input(system, x, path, t, references(t))[0], rtol=0, atol=1e-6)
            flags |= controller.status
        x = advance(system, x, u, actual[t])
    return flags


@pytest.mark.parametrize("name", PLANTS)
def test_inputs_match_cvxpy(name):
    assert compare_with_cvxpy(tm.MPC(PLANTS[name], 10), steps=32, every=4) & LIMITS


@pytest.mark.parametrize("name", ["drift", "steady", "schedule"])
def test_inputs_match_cvxpy_along_references_of_any_length(name):
    path = np.sin(np.outer(np.arange(40), [0.3, 0.5, 0.2]))
    controller = tm.MPC(PLANTS[name], 5)
    assert compare_with_cvxpy(controller, 9, 1, lambda t: path[t : 2 * t + 1]) & LIMITS


@pytest.mark.parametrize("horizon", [1, 200])
@pytest.mark.parametrize("name", ["unstable", "one-sided"])
def test_unstable_plants_match_cvxpy_at_any_horizon(name, horizon):
    assert compare_with_cvxpy(tm.MPC(PLANTS[name], horizon), steps=12, every=3) & LIMITS


@pytest.mark.parametrize("build", [tm.Confident, tm.SelfTuning, tm.OffsetFree])
def test_learners_plan_on_their_corrected_forecast(build):
    assert compare_with_cvxpy(build(PLANTS["box"], horizon=8), steps=20, every=5) & LIMITS


@pytest.mark.parametrize("name", ["box", "both kinds", "battery", "equal states"])
def test_daqp_alone_gives_the_same_inputs(name):
    system = PLANTS[name]
    series, controller = random_series(2, system), tm.MPC(system, 10)
    expected = tm.backtest(controller, *series).inputs
    # With no room to hold a row, every guess fails.
    controller.loop.law.planner.active_set.held = np.zeros(0, np.int64)
    assert_allclose(tm.backtest(controller, *series).inputs, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("guessing", [True, False])
@pytest.mark.parametrize("name", PLANTS)
def test_the_staged_solvers_alone_give_the_same_inputs(name, guessing, monkeypatch):
    system = PLANTS[name]
    series = random_series(2, system)
    expected = tm.backtest(tm.MPC(system, 10), *series)
    monkeypatch.setattr(stages, "DENSE_ROWS", 0)
    monkeypatch.setattr(stages, "MOST_DENSE_ROWS", 0)
    if not guessing:
        monkeypatch.setattr(Staged, "try_guess", lambda *arguments: False)
    run = tm.backtest(tm.MPC(system, 10), *series)
    steps = np.abs(expected.states).max(axis=1)[:-1] < 100  # Until a plant is lost.
    assert_allclose(run.inputs[steps], expected.inputs[steps], rtol=0, atol=2e-6)
    assert_array_equal(run.status[steps], expected.status[steps])


@pytest.mark.parametrize("size", [1.2, 2.0])
def test_a_long_plan_with_unmet_limits_starts_as_the_hindsight_optimum_does(size):
    system = PLANTS["battery"]
    actual = size * np.sin(np.arange(1000) / 9)
    controller = tm.MPC(system, len(actual))
    u = controller.step([0.9], actual)
    assert controller.status & ~LIMITS == Status.LIMIT_UNMET
    assert_allclose(u, hindsight_optimum(system, actual, [0.9]).inputs[0], atol=1e-5)


def test_limits_out_of_reach_change_nothing_and_need_no_solver(monkeypatch):
    monkeypatch.delattr(Solver, "solve")
    free = random_plant(0, steady_input=True, drift=0.1)
    series = random_series(0, free)
    run = tm.backtest(tm.MPC(free.replace(u_max=1e3, x_min=-1e3)), *series)
    assert_allclose(run.inputs, tm.backtest(tm.MPC(free), *series).inputs, atol=1e-12)
    assert not run.steps_with(LIMITS).any()


@pytest.mark.parametrize(
    ("state", "power", "cost"), [(1e9, 1e9, 1), (1e-9, 1e6, 1e12), (1, 1, 1e-14)]
)
def test_units_do_not_matter(state, power, cost):
    system = PLANTS["both kinds"]
    x, u = np.array([state, 1.0, 1 / state]), np.array([power, 1.0])
    scaled = system.replace(
        A=x[:, None] * system.A / x,
        B=x[:, None] * system.B / u,
        E=x[:, None] * system.E,
        Q=cost * system.Q / np.outer(x, x),
        R=cost * system.R / np.outer(u, u),
        **{"u_min": system.u_min * u, "u_max": system.u_max * u, "x_max": system.x_max * x},
    )
    series = random_series(3, system)
    usual, other = (tm.backtest(tm.MPC(plant, 10), *series) for plant in (system, scaled))
    assert usual.violations and usual.steps_with(Status.STATE_LIMIT).any()
    assert_allclose(other.inputs / u, usual.inputs, rtol=0, atol=1e-6)


def test_an_input_near_a_limit_is_on_it():
    system = PLANTS["box"]
    run = tm.backtest(tm.MPC(system), *random_series(0, system, 300))
    gap = np.minimum(run.inputs - system.u_min, system.u_max - run.inputs).min(axis=1)
    assert_array_equal(run.steps_with(Status.INPUT_LIMIT), gap < 1e-7)
    assert (gap == 0).sum() > 30


def test_state_limit_is_flagged_when_it_shapes_the_plan():
    controller = tm.MPC(tm.LinearSystem(1, 1, 0.01, 1, x_max=1), 3)
    controller.step([0.0], [0.1, 0.1, 0.1])
    assert controller.status == Status.OK
    controller.step([0.0], [0.0, 0.0, 3.0])
    assert controller.status == Status.STATE_LIMIT


def test_a_state_limit_is_met_however_dear():
    system = tm.LinearSystem(A=0.5, B=1e-6, Q=1e-3, R=1e3, x_max=1)
    assert_allclose(tm.MPC(system, 1).step([0.0], [3.0]), [-2e6], rtol=1e-9)


def test_a_broken_state_limit_is_regained_as_fast_as_the_input_allows():
    run = tm.backtest(tm.MPC(PLANTS["battery"]), np.zeros(8), np.zeros(8), x0=[4.0])
    assert_allclose(run.states[:5, 0], [4.0, 3.2, 2.4, 1.6, 1.0])
    assert not run.steps_with(Status.SOLVER_FALLBACK).any()


def test_a_whole_run_in_view_violates_as_little_as_the_hindsight_optimum():
    system = PLANTS["battery"]
    actual = np.array([0, 0, 0, 2.5, 2.5, 1, 0, -3, -2.5, 0, 0, 0, 0, 0])
    run = tm.backtest(tm.MPC(system, len(actual)), actual, actual)
    assert run.violations
    assert run.ratio == pytest.approx(1, abs=1e-6)


def test_a_failed_solve_clips_the_plan_without_limits(monkeypatch):
    monkeypatch.setattr(Solver, "solve", lambda *arguments: None)
    monkeypatch.setattr(InteriorPoint, "solve", lambda *arguments: False)
    monkeypatch.setattr(Staged, "try_guess", lambda *arguments: False)
    system, forecast = PLANTS["battery"], np.full(24, -0.9)
    controller = tm.MPC(system)
    free = tm.MPC(tm.LinearSystem(1, 1, 0.01, 1)).step([5.0], forecast)
    assert_allclose(controller.step([5.0], forecast), free.clip(-0.8, 0.8))
    assert Status.SOLVER_FALLBACK in controller.status


def test_a_plant_that_is_lost_still_gets_full_effort():
    assert tm.MPC(PLANTS["unstable"], 200).step([50.0]) == [-0.65]


@pytest.mark.parametrize("size", [1e9, 1e30, 1e160, 1.7e308])
@pytest.mark.parametrize("name", ["box", "both kinds", "unstable"])
def test_huge_values_leave_no_trace(name, size):
    system, rng = PLANTS[name], np.random.default_rng(0)
    series, x = random_series(4, system, 30), np.zeros(system.n)
    controller = tm.MPC(system, 12)
    expected, _ = drive(controller, *series, x)
    for state, w in [(size, 1), (1, size), (size, size)] * 3:
        u = controller.step(
            state * rng.uniform(-1, 1, system.n), w * rng.uniform(-1, 1, (12, system.k))
        )
        assert ((system.u_min <= u) & (u <= system.u_max)).all()
    assert_allclose(drive(controller, *series, x)[0], expected, rtol=0, atol=1e-7)


def test_copies_and_resets_do_not_depend_on_the_workspace():
    system = PLANTS["both kinds"]
    series, controller = random_series(3, system), tm.MPC(system, 10)
    first, x = drive(controller, *series, np.ones(3), stop=30)
    solvers = [part.solver for part in controller.loop.walk() if isinstance(part, ActiveSet)]
    assert solvers[0]._model is not None
    twins = [controller.copy(), pickle.loads(pickle.dumps(controller))]
    expected, _ = drive(controller, *series, x, start=30)
    for twin in twins:
        assert_array_equal(drive(twin, *series, x, start=30)[0], expected)
    controller.reset()
    assert_array_equal(drive(controller, *series, np.ones(3), stop=30)[0], first)


def test_a_programme_that_is_too_large_is_refused():
    with pytest.raises(
        tm.TrustMPCError, match=r"most is 1,000,000; use a horizon of at most 5,000"
    ):
        tm.MPC(tm.plants.storage(np.zeros(100), x_max=1), 10_000)


@pytest.mark.parametrize("seed", [2, 657, 700])
def test_a_plan_that_forgoes_a_minute_gain_still_violates_as_little_as_hindsight_asks(seed):
    # With these seeds a finite price gives another input than the strictly least violating.
    rng = np.random.default_rng(seed)
    u_max, x_max = rng.uniform(0.2, 3), rng.uniform(0.1, 1, 3)
    x_max[rng.random(3) < 0.3] = np.inf
    limits = {"u_min": -u_max, "u_max": u_max, "x_min": -x_max, "x_max": x_max}
    system = random_plant(seed, radius=rng.uniform(0.5, 1.2), **limits)
    horizon = rng.choice([4, 8, 16, 24])
    x, path = 2 * rng.normal(size=3), rng.normal(size=(horizon, system.k))
    u = tm.MPC(system, horizon).step(x, path + system.nominal)
    least, ours = (best_input(system, x, path, first=first)[1] for first in (None, u))
    assert least > 0
    assert ours == pytest.approx(least, rel=1e-5)
