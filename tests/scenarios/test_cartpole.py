import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from benchmarks.policies import hostile_policies
from trustmpc.scenarios import CartPole, pushed_cartpole

PLANT = CartPole()


def test_the_model_is_the_textbook_one():
    pole, total, length, g = 0.1, 1.1, 2.0, 9.8
    e = length * (4 / 3 - pole / total)
    rates = np.diag([1.0, 0.0, 1.0], k=1)
    rates[1, 2], rates[3, 2] = -pole * length * g / (e * total), g / e
    force = [0, 1 / total + pole * length / (e * total**2), 0, -1 / (e * total)]
    system = PLANT.linearised()
    assert_allclose(system.A, np.eye(4) + 0.02 * rates, atol=1e-10)
    assert_allclose(system.B[:, 0], 0.02 * np.array(force), atol=1e-10)


def test_the_dynamics_are_gymnasiums():
    env = pytest.importorskip("gymnasium").make("CartPole-v1").unwrapped
    env.reset(seed=0)
    env.state = x = np.array([0.3, -1.0, 0.15, 2.0])
    assert_allclose(CartPole(length=0.5)(x, [99.0]), env.step(1)[0], rtol=1e-6)


@pytest.mark.parametrize("factor", [2, 0.5])
@pytest.mark.parametrize("R", [1e-4, 0.01])
@pytest.mark.parametrize("angle", [0.005, -0.1, 0.2, -0.27, 0.33])
def test_the_guard_holds_the_pole_under_hostile_policies(factor, R, angle):
    system, x0 = PLANT.with_masses_times(factor).linearised(R=R), [0, 0, angle, 0]
    lqr = tm.simulate(tm.LQR(system), PLANT, x0, 600)
    assert not PLANT.fell(lqr.states)
    for policy in hostile_policies(PLANT.linearised(R=R).K):
        run = tm.simulate(tm.Guard(tm.Policy(system, policy)), PLANT, x0, 600)
        assert not PLANT.fell(run.states) and run.cost <= 1.3 * lqr.cost
    assert PLANT.fell(tm.simulate(tm.Policy(system, lambda x: 10.0), PLANT, x0, 600).states)


@pytest.mark.parametrize("factor", [2, 0.5])
@pytest.mark.parametrize("R", [1e-4, 0.01, 1])
def test_in_gusts_the_guard_keeps_most_of_a_good_policys_gain(factor, R):
    system, true = PLANT.with_masses_times(factor).linearised(R=R), PLANT.linearised(R=R)
    gusts = np.random.default_rng(7).normal(size=(3000, 1)) @ true.B.T
    policy = tm.Policy(system, lambda x: -true.K @ x)
    lqr, alone, guarded, switching = (
        tm.simulate(controller, PLANT, actual=gusts).cost
        for controller in (tm.LQR(system), policy, tm.Guard(policy), tm.Switching(policy))
    )
    assert lqr - guarded >= 0.7 * (lqr - alone) > 0
    assert guarded < switching


@pytest.mark.parametrize(("noise", "trust", "most"), [(0, 1, 1.01), (2000, 0, 1.3)])
def test_self_tuning_is_near_the_better_of_lqr_and_mpc(noise, trust, most):
    plant, scenario = pushed_cartpole(noise=noise)
    data = {"actual": scenario.actual, "forecast": scenario.forecast}
    lqr, mpc, ours = (
        tm.simulate(build(scenario.system, horizon=200), plant, **data)
        for build in (tm.LQR, tm.MPC, tm.SelfTuning)
    )
    assert ours.cost <= most * min(lqr.cost, mpc.cost) < max(lqr.cost, mpc.cost)
    assert ours.trust[-1, 0] == pytest.approx(trust, abs=0.1)
