import numpy as np
import pytest
from numpy.testing import assert_allclose

from trustmpc import LinearSystem


def gain(*plant):
    return LinearSystem(*plant, steady_input=True).S


@pytest.mark.parametrize("R", [0, 1, 1e24])
def test_a_scalar_plant_cancels_the_disturbance_whatever_the_input_costs(R):
    assert_allclose(gain(0.9, 2, 1, R), 0.5)


def test_a_double_integrator_balances_force_and_lets_speed_absorb_the_rest():
    assert_allclose(gain([[1, 0.1], [0, 1]], [0, 0.1], [1, 0], 1), [[0, 10]], atol=1e-12)


def test_redundant_inputs_share_the_work_by_their_weights():
    assert_allclose(gain(1, [1, 1], 1, [1, 3]), [[0.75], [0.25]])


def test_an_input_that_moves_nothing_weighted_rests():
    assert_allclose(gain(0.5 * np.eye(2), np.eye(2), [1, 0], 1), np.diag([1, 0]), atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_it_is_the_limit_of_a_vanishing_input_weight_in_any_units(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 5), rng.integers(1, 5)
    A, B = rng.normal(size=(n, n)) * 0.4, rng.normal(size=(n, m))
    A[:, 0] = np.eye(n)[0]  # An integrator.
    C = rng.normal(size=(rng.integers(1, n + 1), n))
    Q, R = C.T @ C, np.diag(rng.uniform(0.5, 2, m))
    weight = np.block([[Q, np.zeros((n, m))], [np.zeros((m, n)), 1e-9 * R]])
    balance = np.hstack([np.eye(n) - A, -B])
    conditions = np.block([[weight, balance.T], [balance, np.zeros((n, n))]])
    S = -np.linalg.inv(conditions)[n : n + m, n + m :]

    a, b = 10 ** rng.uniform(-8, 8, (n, 1)), 10 ** rng.uniform(-8, 8, (m, 1))
    scaled = gain(a * A / a.T, a * B / b.T, Q / a / a.T, R / b / b.T)
    assert_allclose(scaled / b * a.T, S, atol=1e-4 * abs(S).max())
