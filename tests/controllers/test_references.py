"""Set-points and trajectories: known in advance, so every controller trusts them fully."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.builders import BUILDERS, HORIZON, advance, random_plant, random_series

SYSTEM = random_plant(1, drift=[0.2, -0.1, 0.3])
X0 = np.array([1.0, -0.5, 0.2])
SET_POINT = np.array([2.0, -1.0, 0.5])
PATH = np.sin(np.outer(np.arange(31), [0.2, 0.3, 0.5]))
# A room that loses heat, so that its set-point needs a steady input.
ROOM = tm.LinearSystem(
    [[0.8, 0.15], [0.05, 0.9]], [[0.5], [0]], [1, 0], 2, E=[[0.05], [0.05]], reference=[21, 0]
)


def best_plan(system, x0, w, reference):
    """Return the least cost and its inputs, from the definition of the cost."""
    x, u = cp.Variable((len(w) + 1, system.n)), cp.Variable((len(w), system.m))
    w = w + system.drift
    d = w + reference[:-1] @ system.A.T - reference[1:]
    e = x - reference
    terms = ((e[:-1], system.Q), (u + d @ system.S.T, system.R), (e[-1], system.Qf))
    cost = sum(cp.sum_squares(z @ np.linalg.cholesky(weight)) for z, weight in terms)
    dynamics = [x[0] == x0, x[1:] == x[:-1] @ system.A.T + u @ system.B.T + w]
    return cp.Problem(cp.Minimize(cost), dynamics).solve(cp.CLARABEL), u.value


def held(rows, length):
    rows = np.atleast_2d(rows)
    return np.pad(rows, [(0, length - len(rows)), (0, 0)], mode="edge")


@pytest.mark.parametrize("steady_input", [False, True])
@pytest.mark.parametrize("reference", [SET_POINT, PATH[:3], PATH], ids=["point", "short", "long"])
def test_mpc_plays_the_first_input_of_an_endless_plan(steady_input, reference):
    system = SYSTEM.replace(steady_input=steady_input)
    forecast = random_series(2, system, HORIZON)[1]
    w = held((forecast - system.nominal) @ system.E.T, 80)
    if not steady_input:
        w[HORIZON:] = 0.0
    _, inputs = best_plan(system, X0, w, held(np.atleast_2d(reference)[: HORIZON + 1], 81))
    u = tm.MPC(system, HORIZON).step(X0, forecast, reference=reference)
    assert_allclose(u, inputs[0], atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"Qf": 7}, {"steady_input": True}], ids=str)
@pytest.mark.parametrize("reference", [SET_POINT, PATH[:30], PATH], ids=["point", "T", "T+1"])
def test_the_optimum_along_a_reference_is_cvxpys(options, reference):
    system = SYSTEM.replace(**options)
    actual, _ = random_series(2, system, 30)
    w, path = (actual - system.nominal) @ system.E.T, held(reference, 31)
    run = tm.backtest(tm.LQR(system), actual, x0=X0, reference=reference)
    assert run.optimal_cost == pytest.approx(best_plan(system, X0, w, path)[0])
    e = run.states - path
    u = run.inputs + (w + system.drift + path[:-1] @ system.A.T - path[1:]) @ system.S.T
    cost = np.sum(e[:-1] @ system.Q * e[:-1]) + np.sum(u @ system.R * u) + e[-1] @ system.Qf @ e[-1]
    assert run.cost == pytest.approx(cost)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
class TestEveryController:
    @pytest.mark.parametrize("steady_input", [False, True])
    def test_stepping_equals_backtesting(self, build, steady_input):
        system = SYSTEM.replace(steady_input=steady_input)
        actual, forecast = random_series(2, system, 30)
        controller, x = build(system), X0
        run = tm.backtest(controller, actual, forecast, X0, reference=PATH)
        for t in range(30):
            u = controller.step(x, forecast[t:], reference=PATH[t:])
            assert_allclose(u, run.inputs[t], atol=1e-7)
            x = advance(system, x, u, actual[t])

    def test_a_set_point_is_the_same_in_the_plant_and_as_an_argument(self, build):
        series = random_series(2, SYSTEM, 30)
        built_in = tm.backtest(build(SYSTEM.replace(reference=SET_POINT)), *series)
        passed = tm.backtest(build(SYSTEM), *series, reference=SET_POINT)
        assert_allclose(passed.states[0], SET_POINT)
        assert_allclose(passed.inputs, built_in.inputs, atol=1e-7)
        assert passed.ratio == pytest.approx(built_in.ratio)


# These do not plan, so each decides for itself what to make of a reference.
UNPLANNED = {"Policy", "Guard of a policy", "Mix", "FixedGain"} | {n for n in BUILDERS if "PI" in n}


@pytest.mark.parametrize("name", sorted(BUILDERS.keys() - UNPLANNED))
def test_a_reference_is_fully_believed_and_never_taken_for_a_disturbance(name):
    calm = np.tile(SYSTEM.nominal, (30, 1))
    run, mpc = (
        tm.backtest(BUILDERS[key](SYSTEM), calm, calm, X0, reference=PATH) for key in (name, "MPC")
    )
    assert_allclose(run.inputs, mpc.inputs, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["LQR", "Confident", "SelfTuning", "OffsetFree", "Threshold", "Adaptive unguarded"]
)
def test_a_reference_adds_the_same_input_whatever_the_trust(name):
    actual, _ = random_series(2, SYSTEM, 30)

    def added(key):
        moving, still = (
            tm.backtest(BUILDERS[key](SYSTEM), actual, -actual, X0, reference=reference).inputs
            for reference in (PATH, None)
        )
        return moving - still

    assert_allclose(added(name), added("MPC"), atol=1e-9)


def test_a_reference_applies_to_one_step_only():
    controller = tm.LQR(SYSTEM.replace(reference=SET_POINT))
    usual = controller.step(X0)
    assert not np.allclose(controller.step(X0, reference=PATH), usual)
    assert_allclose(controller.step(X0), usual)


@pytest.mark.parametrize("horizon", [1, 3, 24])
@pytest.mark.parametrize(
    ("controller", "outdoors", "forecast"),
    [
        (tm.LQR, 0.0, None),
        (tm.MPC, -8.0, -8.0),
        (tm.SelfTuning, -8.0, -20.0),
        (tm.GAPS, -8.0, -20.0),
        (tm.OffsetFree, -8.0, 5.0),
    ],
)
def test_a_steady_input_leaves_no_offset_when_the_disturbance_is_known_or_learned(
    controller, outdoors, forecast, horizon
):
    def offset(system):
        advice = None if forecast is None else np.full(3000, forecast)
        run = tm.backtest(controller(system, horizon), np.full(3000, outdoors), advice, x0=10)
        return abs(run.states[2900, 0] - 21)

    assert offset(ROOM.replace(steady_input=True)) < 1e-6
    assert offset(ROOM) > 0.5
