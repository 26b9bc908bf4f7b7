import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

from trustmpc import LinearSystem
from trustmpc.errors import PlantError


def in_other_units(A, B, Q, R, seed):
    """Return the same plant with states x * a and inputs u * b at another cost, and a and b."""
    rng = np.random.default_rng(seed)
    a, b = 10 ** rng.uniform(-9, 9, len(A)), 10 ** rng.uniform(-9, 9, len(R))
    cost, rows = 10 ** rng.uniform(-12, 12), a[:, None]
    return (rows * A / a, rows * B / b, cost * Q / rows / a, cost * R / b[:, None] / b), a, b


def matrices(case):
    return [np.array(case[name], dtype=float) for name in "ABQR"]


def test_hard_cases_are_solved_or_refused_in_any_units(shared):
    for case in json.loads(shared("cases/riccati.json").read_text()):
        forms = [(matrices(case), np.ones(len(case["A"])), np.ones(len(case["R"])))]
        forms += [in_other_units(*matrices(case), seed) for seed in range(5)]
        for plant, a, b in forms:
            if case["expect"] == "solve":
                K = LinearSystem(*plant).K / b[:, None] * a
                assert_allclose(K, case["K"], rtol=case["rtol"], err_msg=case["name"])
            else:
                with pytest.raises(PlantError, match="|".join(case["cause"])):
                    LinearSystem(*plant)


def test_darex_plants_agree_with_scipy(shared):
    for case in json.loads(shared("data/darex_plants.json").read_text()).values():
        P = solve_discrete_are(*matrices(case))
        assert_allclose(LinearSystem(*matrices(case)).P, P, atol=1e-10 * abs(P).max())


@pytest.mark.parametrize("seed", range(25))
def test_random_plants_agree_with_scipy_in_any_units(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 7), rng.integers(1, 4)
    A, B = rng.normal(size=(n, n)) * 0.7, rng.normal(size=(n, m))
    C = rng.normal(size=(rng.integers(1, n + 1), n))
    Q, R = C.T @ C, np.diag(rng.uniform(0.1, 2, m))
    system, P = LinearSystem(A, B, Q, R), solve_discrete_are(A, B, Q, R)
    M = R + B.T @ P @ B
    K = np.linalg.solve(M, B.T @ P @ A)
    for name, value in {"P": P, "M": M, "K": K, "F": A - B @ K}.items():
        assert_allclose(getattr(system, name), value, atol=1e-8 * abs(value).max())
    assert_allclose(system.H, B @ np.linalg.solve(M, B.T), atol=1e-9)
    plant, a, b = in_other_units(A, B, Q, R, seed)
    assert_allclose(LinearSystem(*plant).K / b[:, None] * a, K, atol=1e-8 * abs(K).max())


@pytest.mark.parametrize("Q", [1e-18, 1e-9, 1.0, 1e18])
def test_an_integrator_matches_the_formula(Q):
    assert_allclose(LinearSystem(1, 1, Q, 1).P, Q / 2 + np.sqrt(Q**2 / 4 + Q), rtol=1e-10)


def test_without_a_state_weight_only_unstable_modes_are_moved():
    assert LinearSystem(0.5, 1, 0, 1).K == 0
    assert_allclose(LinearSystem(2, 1, 0, 1).F, 0.5)


TURN = [[0.6, -0.8], [0.8, 0.6]]
MIX = np.array([[1.0, 0.3, -0.7], [0.2, 1.1, 0.5], [-0.4, 0.6, 0.9]])
CHAIN = MIX @ (np.eye(3) + np.eye(3, k=1)) @ np.linalg.inv(MIX)
LAST = np.linalg.inv(MIX)[2]


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        ((np.diag([0.5, 1.5]), [1, 0], 1, 1), "not stabilisable.* 1.5 "),
        ((1, 0, 1, 1), "not stabilisable"),
        ((1, 0, 0, 1), "not stabilisable"),
        ((TURN, [0, 0], 1, 1), "not stabilisable.*0.6 ± 0.8i"),
        ((CHAIN, MIX[:, 0], 1, 1), "not stabilisable"),
        ((TURN, [0, 1], 0, 1), "not detectable"),
        ((-1, 1, 0, 1), "not detectable.* -1,"),
        ((CHAIN, MIX[:, 2], np.outer(LAST, LAST), 1), "not detectable"),
        ((0.5, 1, 0, 0), "singular"),
        ((0.5, [1, 0], 1, [1, 0]), "singular"),
        # A free input can hold the weighted output at zero while the state sits anywhere on a line.
        (([[0, 1], [0, 0]], [0, 1], [[1, -1], [-1, 1]], 0), "unit circle"),
    ],
)
def test_an_unsolvable_problem_names_its_cause(plant, cause):
    with pytest.raises(PlantError, match=cause):
        LinearSystem(*plant)


@pytest.mark.parametrize(("keeps", "back"), [(0.9, 0), (0.999, 0), (0.9, 0.5)])
def test_a_long_chain_of_lags_with_only_its_end_weighted(keeps, back):
    n = 50
    A = keeps * np.eye(n) + (1 - keeps) * ((1 - back) * np.eye(n, k=1) + back * np.eye(n, k=-1))
    B, Q = (1 - keeps) * np.eye(n)[:, -1:], np.diag(np.eye(n)[0])
    system, P = LinearSystem(A, B, Q, 1, steady_input=True), solve_discrete_are(A, B, Q, 1)
    assert_allclose(system.P, P, atol=1e-9 * P.max())
    settled = np.linalg.inv(np.eye(n) - A)[:1]
    assert_allclose(system.S, settled / (settled @ B), rtol=1e-8)
