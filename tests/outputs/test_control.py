"""Inputs against CVXPY, the guard's bound, and every controller on a plant with outputs."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import advance, random_plant, random_series
from tests.outputs.plants import Plant, channels, output_plant
from tests.planning.oracle import root, solve, within
from trustmpc.compiled import flat, kernel
from trustmpc.compiled.algebra import copy
from trustmpc.controllers import PlannedController
from trustmpc.stepping import StepContext
from trustmpc.trust import TrustRule

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

HARD = {"u_min": -0.5, "u_max": 0.6, "du_max": [0.15, 0.3], "delay": [2, 1], "move_weight": 0.5}


def best_inputs(system, plant, actual, price, reference):
    """Return the best inputs from the plant's present state, and their cost, by the equations."""
    A, B, C, E, (steps, now) = plant.A, plant.B, plant.C, plant.E, (len(actual), len(plant.inputs))
    gain = C @ np.linalg.inv(np.eye(3) - A)
    steady = np.linalg.solve(gain @ B, (reference - actual @ (gain @ E).T).T).T
    x, u = cp.Variable((steps + 1, 3)), cp.Variable((steps, 2))
    past = np.array([[plant.late(t, j) for j in range(2)] for t in range(now - 3, now)])
    played = cp.vstack([past, u])
    late = cp.vstack([played[3 - d : 3 - d + steps, j] for j, d in enumerate(plant.delay)]).T
    moves = played[3:] - played[2:-1]
    cost = (
        cp.sum_squares((x @ C.T - np.tile(reference, (steps + 1, 1))) @ root(system.stated("Q")))
        + cp.sum_squares((u - steady) @ root(system.R))
        + cp.sum_squares(moves @ root(system.stated("move_weight")))
        + cp.sum(cp.multiply(price, u))
    )
    rules = [x[0] == plant.x, x[1:] == x[:-1] @ A.T + late @ B.T + actual @ E.T]
    rules += within(u, system.u_min, system.u_max) + within(moves, -system.du_max, system.du_max)
    rules += within(x[2:] @ C.T, system.stated("y_min"), system.stated("y_max"))
    value = solve(cost, rules)
    return u.value, value


@pytest.mark.parametrize(
    "options",
    [{"delay": [0, 3], "move_weight": 1}, HARD, {"du_max": 0.1}, {"y_max": 0.3, "delay": 1}],
)
def test_inputs_match_cvxpy_with_delays_rate_limits_and_prices(options):
    system, horizon, reference = output_plant(4, 0.6, **options), 70, np.array([0.2, -0.1])
    actual, price = channels(0, 100), channels(1, 100)
    controller, plant = tm.MPC(system, horizon), Plant(system)
    for t in range(16):
        ahead = slice(t, t + horizon)
        last = actual[t - 1] if t else None
        u = controller.step(plant.read(), actual[ahead], reference, actual=last, price=price[ahead])
        if t % 5 == 0:
            expected = best_inputs(system, plant, actual[ahead], price[ahead], reference)[0]
            assert_allclose(u, expected[0], atol=2e-6)
        plant.move(u, actual[t])


@pytest.mark.parametrize("options", [{"delay": [0, 3], "move_weight": 1}, HARD])
def test_the_optimum_counts_prices_moves_and_rate_limits(options):
    system, actual, price = output_plant(4, **options), channels(0, 40), channels(1, 40)
    run = tm.backtest(tm.LQR(system), actual, x0=np.zeros(3), price=price, reference=[0.2, -0.1])
    plant = Plant(system)
    plant.inputs = [system.input_memory.T @ run.states[0] / system.input_memory.sum(axis=0)] * 3
    inputs, cost = best_inputs(system, plant, actual, price, np.array([0.2, -0.1]))
    assert_allclose(run.history.optimum.inputs, inputs, atol=1e-5)
    assert run.optimal_cost == pytest.approx(cost, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"u_min": -0.6, "u_max": 0.7}, {"Qf": 3}])
def test_with_the_whole_run_in_view_prices_give_a_linear_system_its_optimum(options):
    system = random_plant(0, radius=0.9, **options)
    actual, price = random_series(0, system, 20)[0], 3 * channels(1, 20)
    best = tm.backtest(tm.LQR(system), actual, price=price).history.optimum
    u, x = cp.Variable((20, 2)), cp.Variable((21, 3))
    cost = cp.sum_squares(x[:-1] @ root(system.Q)) + cp.sum_squares(u @ root(system.R))
    cost += cp.sum_squares(x[-1] @ root(system.Qf)) + cp.sum(cp.multiply(price, u))
    w = (actual - system.nominal) @ system.E.T
    rules = [x[0] == 0, x[1:] == x[:-1] @ system.A.T + u @ system.B.T + w]
    assert best.cost == pytest.approx(solve(cost, rules + within(u, system.u_min, system.u_max)))
    if not options:
        first = tm.MPC(system, 20).step(np.zeros(3), actual, price=price)
        assert_allclose(first, best.inputs[0], atol=1e-9)


def hostile(system, kind, rng):
    if kind == "policy":
        return tm.Policy(system, lambda y: 3 * rng.normal(size=2) + y)
    return tm.MPC(system)


@pytest.mark.parametrize("kind", ["policy", "forecast"])
@pytest.mark.parametrize("priced", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"delay": [2, 1], "move_weight": 0.5}, {"measured": False}]
)
def test_the_bound_holds_on_the_estimate_and_on_the_true_cost_on_average(options, priced, kind):
    true, steps = [], 250
    for seed in range(4):
        system, rng = output_plant(seed, noise=0.1, **options), np.random.default_rng(seed)
        actual, price = channels(seed, steps), priced * (0.3 + channels(9, steps))
        costs = []
        for controller in tm.Guard(hostile(system, kind, rng)), tm.LQR(system):
            plant, errors, estimates = Plant(system, seed), [], []
            for t in range(steps):
                y = np.where(np.array([t % 7 == 3, t % 3 > 0]), np.nan, plant.read())
                told = np.where(system.measured, actual[t - 1], np.nan) if t else None
                given = {"actual": told, "price": price[t:] if priced else None}
                errors.append(plant.C @ plant.x)
                plant.move(controller.step(y, -5 * actual[t:], **given), actual[t])
                estimates.append(np.r_[controller.loop.estimator.x, controller.loop.last.lasting])
            x, lasting = np.hsplit(np.array(estimates), 2)
            u = np.array(plant.inputs)
            effort = u[:-1] + lasting[1:] @ system.S.T
            estimated = np.sum(x[:-1] @ system.Q * x[:-1], 1) + np.sum(
                effort @ system.R * effort, 1
            )
            effort = u + actual @ (system.S @ system.E).T
            real = np.sum(np.square(errors) @ [1, 2]) + np.sum(effort @ system.R * effort)
            real += np.sum(x @ system.Q[:, 2:] * x[:, 2:])
            costs.append((estimated, real, np.sum(price * u, axis=1)))
            assert controller.guarantee in (None, "guaranteed")
        (ours, our_real, our_bill), (theirs, their_real, their_bill) = costs
        bound = np.cumsum(1.1 * theirs + their_bill[:-1] + 0.1 * np.abs(their_bill[:-1]))
        assert (np.cumsum(ours + our_bill[:-1]) <= bound + 1e-9).all()
        spare = 0.1 * (their_real + np.abs(their_bill).sum())
        true.append((our_real + our_bill.sum() - their_real - their_bill.sum()) / spare)
    assert np.mean(true) <= 1


def test_prices_on_a_plant_that_is_not_stable_are_only_monitored():
    store = tm.LinearSystem(1, 1, 1, 1)
    for system, expected in (store, "monitored"), (store.replace(A=0.9), "guaranteed"):
        run = tm.backtest(tm.Adaptive(system), np.ones(20), price=np.arange(20))
        assert run.controller.guarantee == expected


class Plain:
    """Proportional control by a user, who sees only the sensors."""

    def __init__(self, system):
        self.system = system

    def step(self, y, forecast):
        return -0.05 * y


class Subclass(tm.MPC):
    def step(self, x, forecast=None):
        return super().step(x, forecast)


BUILDERS = {
    **{build.__name__: build for build in (tm.LQR, tm.MPC, tm.Confident, tm.SelfTuning, tm.GAPS)},
    **{build.__name__: build for build in (tm.OffsetFree, tm.Threshold, tm.Adaptive)},
    "PI": lambda system: tm.PI(system, 0.05, 0.01),
    "FixedGain": lambda system: tm.FixedGain(system, 0.05),
    "TubeMPC": lambda system: tm.TubeMPC(system, 0.005),
    "error bound": lambda system: tm.MPC(system, error_bound=0.005),
    "Disentangled": lambda system: tm.Disentangled(system),
    "Guard": lambda system: tm.Guard(tm.MPC(system), baseline=tm.PI(system, 0.05, 0.01)),
    "Mix": lambda system: tm.Mix(tm.MPC(system), tm.LQR(system)),
    "Switching": lambda system: tm.Switching(tm.MPC(system)),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_every_controller_keeps_hard_limits_and_goes_on_from_a_file(name, tmp_path):
    system = output_plant(4, noise=0.05, y_max=3, **HARD)
    actual, price = 3 * channels(0, 60), channels(1, 60)
    run = tm.backtest(BUILDERS[name](system), actual, actual, price=price, seed=3)
    assert (np.abs(np.diff(run.inputs, axis=0)) <= system.du_max).all()
    assert ((system.u_min <= run.inputs) & (run.inputs <= system.u_max)).all()

    controller, readings = BUILDERS[name](system), run.outputs[:-1] + run.history.noise
    for t, y in enumerate(readings):
        if t == 20:
            controller.save(tmp_path / "saved.tmpc")
            controller = tm.load(tmp_path / "saved.tmpc")
        if t == 40:
            controller = pickle.loads(pickle.dumps(controller)).copy()
        u = controller.step(y, actual[t:], actual=actual[t - 1] if t else None, price=price[t:])
        assert_array_equal(u, run.inputs[t])


def test_plain_rules_act_on_the_readings_and_subclasses_lose_nothing():
    system, actual = output_plant(4, noise=0.2, delay=1), channels(0, 40)
    for rule in Plain(system), tm.FixedGain(system, 0.05), tm.Policy(system, lambda y: -0.05 * y):
        run = tm.backtest(rule, actual)
        assert_allclose(run.inputs, -0.05 * (run.outputs[:-1] + run.history.noise), atol=1e-12)
    runs = [tm.backtest(c(system), actual, actual, price=actual) for c in (Subclass, tm.MPC)]
    assert_allclose(runs[0].inputs, runs[1].inputs, atol=1e-9)


def test_a_measured_actual_teaches_where_the_states_cannot():
    system, costs = random_plant(0, radius=0.8), []
    actual = random_series(0, system, 400)[0]
    for told in (False, True):
        controller, x, cost = tm.Adaptive(system, slack=None), np.zeros(3), 0.0
        for t in range(399):
            given = actual[t - 1] if t and told else None
            u = controller.step(x * [1, 1, np.nan], actual[t:], actual=given)
            x, cost = advance(system, x, u, actual[t]), cost + x @ system.Q @ x + u @ system.R @ u
        costs.append(cost)
    assert costs[1] < 1.3 * tm.backtest(tm.MPC(system), actual, actual).cost < costs[0]


@pytest.fixture
def room():
    system = tm.OutputSystem(0.9, 0.4, 1, Q=1, R=0.01, E=0.1, nominal=5, reference=21, noise=0.05)
    return system, 5 + 5 * np.sin(2 * np.pi * np.arange(400) / 24)


@pytest.mark.parametrize("limits", [{}, {"u_min": -50, "u_max": 50, "delay": 2}])
def test_with_no_forecast_or_no_trust_a_planner_plays_as_lqr_does(room, limits):
    system, outdoor = room[0].replace(**limits), room[1]
    runs = [tm.backtest(build(system), outdoor) for build in (tm.MPC, tm.SelfTuning, tm.OffsetFree)]
    runs.append(tm.backtest(tm.Confident(system, trust=0), outdoor, forecast=outdoor + 3))
    runs.append(tm.backtest(tm.TubeMPC(system, disturbance_bound=5), outdoor))
    for run in runs:
        assert_allclose(run.inputs, tm.backtest(tm.LQR(system), outdoor).inputs, atol=1e-7)


def test_more_trust_in_an_exact_forecast_costs_less_and_a_gap_costs_no_more_than_lqr(room):
    system, outdoor = room
    trusts = (0, 0.05, 0.3, 0.7, 1)
    costs = [tm.backtest(tm.Confident(system, trust), outdoor, outdoor).cost for trust in trusts]
    assert costs == sorted(costs, reverse=True)
    patchy = np.where(np.arange(len(outdoor)) % 50 < 20, np.nan, outdoor)
    assert costs[-1] < tm.backtest(tm.MPC(system), outdoor, patchy).cost < costs[0]


class WholePrediction(TrustRule):
    @kernel
    def weigh(self, now: StepContext) -> None:
        copy(flat(self.forecast.path), flat(self.corrected))


@pytest.mark.parametrize("trust", [0.0, 0.5])
def test_nothing_is_added_to_the_prediction_of_a_rule_that_writes_its_own(room, trust):
    system, outdoor = room
    controllers = PlannedController(system, WholePrediction(system, 24, trust)), tm.MPC(system, 24)
    own, mpc = (tm.backtest(controller, outdoor, outdoor) for controller in controllers)
    assert_allclose(own.inputs[:-24], mpc.inputs[:-24], atol=1e-9)
