"""LQR, MPC, Confident and SelfTuning against other libraries and the lecture's own sums."""

import control
import cvxpy as cp
import numpy as np
import pytest
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.builders import BUILDERS, advance, random_plant, random_series

X0 = np.array([1.0, -0.5, 0.2])
PLANTS = {
    "plain": random_plant(0, k=3, E=None, nominal=None),
    "few channels": random_plant(1),
    "many channels": random_plant(2, k=5),
    "drift": random_plant(3, drift=[1, 2, 3], reference=[0.5, 0, -1]),
    "singular P": tm.LinearSystem(np.diag([1.0, 0.9, 0.5]), [[1], [2], [1]], Q=[1, 1, 0], R=1),
    "deadbeat": tm.scenarios.tracking(input_weight=0).system,
    "slow": tm.LinearSystem(A=1, B=1, Q=1e-4, R=1, E=-1, nominal=500),
    "steady input": random_plant(4, steady_input=True),
}


def disturbances(system, series):
    return np.where(np.isfinite(series), series - system.nominal, 0.0) @ system.E.T


def answers(system, w):
    """Return each v*[t]: the best answer to the disturbances from step t to the last given."""
    left = np.eye(system.n) - system.B @ system.S
    gain = np.linalg.solve(system.M, system.B.T)
    G = np.array([gain @ matrix_power(system.F.T, j) @ system.P @ left for j in range(len(w))])
    return w @ system.S.T + [np.einsum("jmn,jn", G[: len(w) - t], w[t:]) for t in range(len(w))]


def lectures_trust(system, w, w_hat):
    """Return the trust after all of w, by the lecture's double sum."""
    if system.steady_input:
        eta, eta_hat, H = answers(system, w), answers(system, w_hat), system.M
    else:
        weights = [matrix_power(system.F.T, j) @ system.P for j in range(len(w))]
        eta, eta_hat = (
            [sum(weights[tau - s] @ z[tau] for tau in range(s, len(z))) for s in range(len(z))]
            for z in (w, w_hat)
        )
        H = system.H
    top = sum(a @ H @ b for a, b in zip(eta, eta_hat, strict=True))
    bottom = sum(b @ H @ b for b in eta_hat)
    return np.clip(top / bottom, 0, 1) if bottom else 0.3


@pytest.mark.parametrize("system", PLANTS.values(), ids=PLANTS)
@pytest.mark.parametrize("missing", [False, True])
def test_self_tuning_equals_the_double_sum(system, missing):
    actual, forecast = random_series(1, system, steps=30, noise=0.6)
    if missing:
        forecast[:3] = forecast[12:15] = forecast[7, 0] = np.nan
        forecast[20, -1] = np.inf
    w, w_hat = disturbances(system, actual), disturbances(system, forecast)
    expected = [0.3] + [lectures_trust(system, w[:t], w_hat[:t]) for t in range(1, 30)]
    run = tm.backtest(tm.SelfTuning(system, horizon=4), actual, forecast, x0=1.0)
    assert 0 < expected[-1] < 1
    assert_allclose(run.trust, np.tile(expected, (system.k, 1)).T, atol=1e-9)


def test_self_tuning_equals_the_double_sum_long_after_its_gain_has_settled():
    system = PLANTS["few channels"]
    series = random_series(2, system, steps=250, noise=1.0)
    expected = lectures_trust(system, *(disturbances(system, z[:-1]) for z in series))
    assert_allclose(tm.backtest(tm.SelfTuning(system), *series).trust[-1], expected, atol=1e-12)


@pytest.mark.parametrize(("scale", "trust"), [(-1.0, 0.0), (0.5, 1.0), (4.0, 0.25), (0.0, 0.7)])
def test_self_tuning_is_clipped_and_waits_for_evidence(scale, trust):
    system = PLANTS["plain"]
    actual, _ = random_series(0, system)
    run = tm.backtest(tm.SelfTuning(system, initial_trust=0.7), actual, scale * actual)
    assert_allclose(run.trust[0], 0.7)
    assert_allclose(run.trust[1:], trust)


def test_self_tuning_learns_nothing_from_a_step_that_was_not_measured():
    system = PLANTS["plain"]
    actual, _ = random_series(0, system, steps=20)
    controller, x = tm.SelfTuning(system, horizon=1), X0
    for t in range(20):
        u = controller.step(np.nan if t in (5, 6, 11) else x, 2 * actual[t : t + 1])
        x = advance(system, x, u, actual[t])
    assert_allclose(controller.trust, 0.5)


@pytest.mark.parametrize("controller", [tm.Confident, tm.SelfTuning])
def test_the_input_is_the_confident_one_for_the_trust_of_that_step(controller):
    system = PLANTS["few channels"]
    actual, forecast = random_series(1, system, steps=20)
    run = tm.backtest(controller(system, horizon=5), actual, forecast, X0)
    v = np.array([answers(system, disturbances(system, forecast[t : t + 5]))[0] for t in range(20)])
    assert_allclose(run.inputs, -run.states[:-1] @ system.K.T - run.trust[:, :1] * v, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_lqr_equals_python_controls_closed_loop(seed):
    system = random_plant(seed)
    actual, forecast = random_series(seed, system)
    K, P, _ = control.dlqr(system.A, system.B, system.Q, system.R)
    loop = control.ss(system.A - system.B @ K, system.E, np.eye(3), 0, dt=1)
    deviations = np.pad(actual - system.nominal, [(0, 1), (0, 0)])
    x = control.forced_response(loop, None, deviations.T, X0).states
    run = tm.backtest(tm.LQR(system), actual, forecast, X0)
    assert_allclose(run.states, x.T, atol=1e-9)
    assert_allclose(run.inputs, -(K @ x).T[:-1], atol=1e-9)
    stages = np.sum(x[:, :-1] * ((system.Q + K.T @ system.R @ K) @ x[:, :-1]))
    assert run.cost == pytest.approx(stages + x[:, -1] @ P @ x[:, -1])


@pytest.mark.parametrize(("trust", "horizon"), [(1.0, 1), (1.0, 5), (1.0, 24), (0.4, 5)])
def test_mpc_and_confident_play_the_first_input_of_cvxpys_plan(trust, horizon):
    # Whatever the plant's Qf, a plan ends in P.
    system = PLANTS["few channels"].replace(Qf=50)
    forecast = random_series(1, system, steps=8)[1]
    forecast[2, 0] = np.nan
    w = trust * disturbances(system, forecast[:horizon])
    x, u = cp.Variable((len(w) + 1, 3)), cp.Variable((len(w), 2))
    terms = ((x[:-1], system.Q), (u, system.R), (x[-1], system.P))
    cost = sum(cp.sum_squares(z @ np.linalg.cholesky(weight)) for z, weight in terms)
    dynamics = [x[0] == X0, x[1:] == x[:-1] @ system.A.T + u @ system.B.T + w]
    cp.Problem(cp.Minimize(cost), dynamics).solve(cp.CLARABEL)
    controller = tm.MPC(system, horizon) if trust == 1 else tm.Confident(system, trust, horizon)
    assert_allclose(controller.step(X0, forecast), u.value[0], atol=1e-7)


def test_confident_is_the_mix_of_lqr_and_mpc():
    system = PLANTS["drift"]
    series = random_series(1, system)
    lqr, mpc = (tm.backtest(c(system), *series, X0).inputs for c in (tm.LQR, tm.MPC))
    for trust in (0.0, 0.3, 1.0):
        mixed = tm.backtest(tm.Confident(system, trust), *series, X0).inputs
        assert_allclose(mixed, trust * mpc + (1 - trust) * lqr, atol=1e-10)


@pytest.mark.parametrize("name", ["few channels", "singular P", "deadbeat", "steady input"])
@pytest.mark.parametrize("build", ["LQR", "MPC", "SelfTuning", "OffsetFree", "Guard"])
def test_the_cost_identity(name, build):
    system = PLANTS[name]
    actual, forecast = random_series(1, system, steps=30)
    run = tm.backtest(BUILDERS[build](system), actual, forecast, x0=1.0)
    miss = (
        -run.inputs - run.states[:-1] @ system.K.T - answers(system, disturbances(system, actual))
    )
    assert run.cost - run.optimal_cost == pytest.approx(np.sum(miss @ system.M * miss))


@pytest.mark.parametrize(
    ("input_weight", "optimum", "lqr"),
    [(0.0, 0.0335256, 18.9164), (0.01, 0.796350, 53.6845), (1.0, 43.0879, 334.786)],
)
def test_the_tracking_figures(input_weight, optimum, lqr):
    case = tm.scenarios.tracking(input_weight=input_weight)
    run = tm.backtest(tm.LQR(case.system), case.actual)
    assert_allclose([run.optimal_cost, run.cost], [optimum, lqr], rtol=3e-6)
    perfect = tm.backtest(tm.MPC(case.system, 240), case.actual, case.actual)
    assert perfect.ratio == pytest.approx(1.0)


def test_the_charging_figures():
    case = tm.scenarios.ev_charging()
    run = tm.backtest(tm.LQR(case.system), case.actual)
    assert_allclose([run.optimal_cost, run.ratio], [4613.85, 12.91604], rtol=2e-6)
