import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trustmpc import LinearSystem, plants
from trustmpc.evaluation.optimum import hindsight_optimum
from trustmpc.evaluation.trajectory import BLOCK, stage_costs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def problem(seed, T=25, **options):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(3, 3))
    A *= 0.98 / abs(np.linalg.eigvals(A)).max()
    options = {"Q": [1, 0.3, 0], "R": [0.5, 2]} | options
    system = LinearSystem(A, rng.normal(size=(3, 2)), **options)
    return system, rng.normal(size=(T, 3)), rng.normal(size=3)


def violation(system, states, positive_part=lambda excess: np.maximum(excess, 0)):
    row = np.arange(1, states.shape[0]) % len(system.x_min)
    low, high = system.x_min[row].clip(-1e3), system.x_max[row].clip(None, 1e3)
    excess = positive_part(low - states[1:]) + positive_part(states[1:] - high)
    return (excess @ np.sqrt(system.P.diagonal())).sum()


def by_cvxpy(system, w, x0, reference=None):
    """Return the least violation and then the least cost, straight from their definitions."""
    T = len(w)
    r = np.tile(system.reference, (T + 1, 1)) if reference is None else reference
    x, u = cp.Variable((T + 1, system.n)), cp.Variable((T, system.m))
    d = w + system.drift + r[:-1] @ system.A.T - r[1:]
    rules = [x[0] == x0, x[1:] == x[:-1] @ system.A.T + u @ system.B.T + (w + system.drift)]
    if system.has_input_limits:
        rules += [u >= np.tile(system.u_min, (T, 1)), u <= np.tile(system.u_max, (T, 1))]
    least = total = 0.0
    if system.has_state_limits:
        total = violation(system, x, cp.pos)
        least = cp.Problem(cp.Minimize(total), rules).solve(cp.CLARABEL)
    cost = cp.quad_form(x[T] - r[T], cp.psd_wrap(system.Qf))
    cost += cp.sum_squares((x[:-1] - r[:-1]) @ np.sqrt(system.Q))
    cost += cp.sum_squares((u + d @ system.S.T) @ np.sqrt(system.R))
    cp.Problem(cp.Minimize(cost + 1e4 * total), rules).solve(cp.CLARABEL, tol_gap_rel=1e-11)
    return least, cost.value


def check(system, w, x0, reference=None, rtol=1e-6):
    best = hindsight_optimum(system, w, x0, reference)
    least, cost = by_cvxpy(system, w, x0, reference)
    assert_allclose(best.cost, cost, rtol=rtol)
    assert_array_equal(best.states[0], x0)
    moved = best.states[:-1] @ system.A.T + best.inputs @ system.B.T + w + system.drift
    assert_allclose(best.states[1:], moved, atol=1e-7)
    assert (system.u_min <= best.inputs).all() and (best.inputs <= system.u_max).all()
    assert_allclose(violation(system, best.states), least, rtol=2e-5, atol=1e-6)
    return least


@pytest.mark.parametrize("T", [1, 2, 150])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"Qf": 0},
        {"Qf": [1e6, 0, 3]},
        {"Qf": 0, "R": 0, "Q": 1},
        {"Qf": [1, 0, 0], "R": 0, "Q": 1},
        {"drift": [1, 2, 3], "reference": [4, 0, -1]},
        {"drift": 1, "reference": 2, "steady_input": True, "Qf": 5},
    ],
    ids=str,
)
def test_without_limits_it_matches_cvxpy(T, options):
    check(*problem(T, T, **options))


@pytest.mark.parametrize("limits", [{}, {"u_min": -0.5, "u_max": 0.5}])
def test_a_moving_reference(limits):
    path = np.random.default_rng(0).normal(size=(26, 3))
    check(*problem(1, reference=9, drift=0.2, steady_input=True, **limits), path)


@pytest.mark.parametrize("T", [5, 40])
def test_an_unstable_mode_that_is_never_paid_for_is_left_to_grow(T):
    system = LinearSystem([[1.25, 0.5], [0, 0.5]], [1, 0.5], [0, 1], 1, Qf=[0, 1])
    w = np.random.default_rng(0).normal(size=(T, 2))
    alone = hindsight_optimum(LinearSystem(0.5, 0.5, 1, 1, Qf=1), w[:, 1], 1)
    assert_allclose(hindsight_optimum(system, w, [1, 1]).cost, alone.cost, rtol=1e-9)


@pytest.mark.parametrize("angle", [0, 0.7])
def test_such_a_mode_does_not_overflow_in_a_long_run(angle):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    Q = np.outer(turn[:, 1], turn[:, 1])
    system = LinearSystem(turn @ [[1.25, 0.5], [0, 0.5]] @ turn.T, turn @ [1, 0.5], Q, 1, Qf=Q)
    w = np.random.default_rng(0).normal(size=(5000, 2))
    cost = hindsight_optimum(system, w, 0).cost
    assert 0 < cost <= hindsight_optimum(system.replace(Qf=None), w, 0).cost


def test_a_long_run_meets_the_conditions_for_a_minimum():
    system, w, x0 = problem(3, T=2 * BLOCK + 5, Qf=7)
    best = hindsight_optimum(system, w, x0)
    x, u = best.states, best.inputs
    assert_allclose(x[1:], x[:-1] @ system.A.T + u @ system.B.T + w, atol=1e-11)
    costate, gradient = system.Qf @ x[-1], []
    for t in reversed(range(len(w))):
        gradient.append(system.R @ u[t] + system.B.T @ costate)
        costate = system.Q @ x[t] + system.A.T @ costate
    assert_allclose(gradient, 0, atol=1e-9)
    stages = (x[:-1] @ system.Q * x[:-1]).sum(axis=1) + (u @ system.R * u).sum(axis=1)
    assert_allclose(best.stage_costs, [*stages, 7 * x[-1] @ x[-1]])


def test_a_zero_optimum_is_zero_or_tiny():
    system, w, _ = problem(0)
    assert hindsight_optimum(system, 0 * w, 0).cost == 0
    assert 0 <= hindsight_optimum(LinearSystem(0.9, 0.3, 1, 0), w[:, 0], 0).cost < 1e-25


@pytest.mark.parametrize("options", [{}, {"Qf": 2}, {"u_max": 0}])
def test_an_empty_run_has_only_its_terminal_cost(options):
    system, w, x0 = problem(0, T=0, **options)
    assert_allclose(hindsight_optimum(system, w, x0).cost, x0 @ system.Qf @ x0)


def test_overflow_costs_infinity_without_a_warning():
    system, w, x0 = problem(0, T=3)
    states = np.array([x0, [1e200] * 3, [np.inf, -np.inf, 0], [np.nan] * 3])
    costs = stage_costs(system, w, states, np.zeros((3, 2)))
    assert np.isfinite(costs[0]) and (costs[1:] == np.inf).all()
    assert hindsight_optimum(system, w * 1e307, x0).cost == np.inf


def test_read_only_and_strided_arrays_are_accepted():
    system, w, x0 = problem(0)
    w.flags.writeable = False
    costs = [hindsight_optimum(system, form, x0).cost for form in (w, np.asfortranarray(w))]
    assert costs[0] == costs[1]


@pytest.mark.parametrize("seed", range(4))
def test_input_limits_match_cvxpy(seed):
    check(*problem(seed, u_min=[-0.3, 0.1], u_max=[0.2, 0.1 + seed], Qf=[None, 3][seed % 2]))


@pytest.mark.parametrize("seed", range(3))
def test_state_limits_are_met_when_they_can_be(seed):
    schedule = [[0.5, np.inf, np.inf], [-0.2, 1, np.inf]]
    assert check(*problem(seed, x_max=schedule)) < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_otherwise_the_violation_is_least_and_then_the_cost(seed):
    assert check(*problem(seed, u_min=-0.2, u_max=0.2, x_min=-1, x_max=1), rtol=1e-4) > 1


def test_limits_that_do_not_bind_change_nothing():
    system, w, x0 = problem(0)
    wide = system.replace(u_min=-1e3, x_max=1e3)
    assert hindsight_optimum(wide, w, x0).cost == hindsight_optimum(system, w, x0).cost


def test_a_huge_number_for_no_limit_does_no_harm():
    system, w, x0 = problem(0, u_max=0.1)
    padded = system.replace(u_min=-1e12, x_min=-1e30, x_max=1e15)
    assert_allclose(*(hindsight_optimum(plant, w, x0).cost for plant in (system, padded)))


def test_a_limit_on_a_state_that_no_input_reaches_changes_nothing():
    system = LinearSystem(0.5 * np.eye(2), [1, 0], 1, 1, u_min=-0.1)
    w = np.ones((20, 2))
    limited = system.replace(x_max=[np.inf, 0])
    assert_allclose(*(hindsight_optimum(plant, w, 0).cost for plant in (system, limited)))


@pytest.mark.parametrize("x_limit", [np.inf, 1])
def test_units_make_no_difference_under_limits(x_limit):
    system, w, x0 = problem(5, u_min=-0.2, u_max=0.2, x_min=-x_limit, x_max=x_limit)
    a, b, money = np.array([1e9, 1e-6, 1]), np.array([1e-9, 1e7]), 1e-8
    scaled = LinearSystem(
        a[:, None] * system.A / a,
        a[:, None] * system.B / b,
        money * system.Q / a**2,
        money * system.R / b**2,
        **{"u_min": -0.2 * b, "u_max": 0.2 * b, "x_min": -x_limit * a, "x_max": x_limit * a},
    )
    cost = hindsight_optimum(system, w, x0).cost
    assert_allclose(hindsight_optimum(scaled, w * a, x0 * a).cost, money * cost, rtol=1e-6)


def test_a_store_that_saturates_for_the_whole_run():
    system = plants.storage(0, u_min=-1, u_max=1)
    best = hindsight_optimum(system, np.full(3000, 2.0), 0)
    assert_allclose(best.states[:, 0], np.arange(3001), atol=1e-4)


def test_an_unstable_plant_has_an_optimum_only_if_the_limits_can_hold_it():
    system, w = LinearSystem(1.2, 1, 1, 1, u_min=-1, u_max=1), np.zeros((400, 1))
    w[50] = 8
    check(system, w, [0])
    assert hindsight_optimum(system, w, 6) is None


def test_a_free_input_that_cancels_an_unstable_zero_is_no_worse_than_a_stabilising_one():
    system = LinearSystem([[0.3, 0.7], [0.2, 0.4]], [0.3, -0.9], [1, 0], 0)
    w = np.random.default_rng(0).normal(size=(300, 2))
    stable, free = hindsight_optimum(system, w, 1), system.replace(Qf=[1, 0])
    ceiling = stage_costs(free, w, stable.states, stable.inputs).sum()
    assert hindsight_optimum(free, w, 1).cost <= ceiling * (1 + 1e-9)
