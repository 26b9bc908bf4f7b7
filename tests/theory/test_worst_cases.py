"""The worst cases against dense eigenproblems, duality and backtests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh, orth
from scipy.optimize import minimize_scalar

import trustmpc as tm
from tests.builders import random_plant, random_series
from trustmpc import theory


def costate_matrix(system, steps):
    """Return the matrix that takes all of actual - nominal to all of eta."""
    return sum(
        np.kron(np.eye(steps, k=j), np.linalg.matrix_power(system.F.T, j) @ system.P @ system.E)
        for j in range(steps)
    )


def pencil(system):
    inverse = np.linalg.inv(system.P)
    return system.H, inverse - system.F @ inverse @ system.F.T - system.H


def lqr_ratio(system, actual):
    return tm.backtest(tm.LQR(system), actual).ratio


@pytest.mark.parametrize(("seed", "k"), [(0, 3), (1, 3), (2, 5)])
def test_lqrs_ratio_has_a_closed_form_when_the_channels_reach_every_state(seed, k):
    system = random_plant(seed, k=k)
    expected = 1 + eigh(*pencil(system), eigvals_only=True)[-1]
    assert theory.lqr_worst_ratio(system) == pytest.approx(expected, 1e-9)
    assert lqr_ratio(system, theory.lqr_worst_actual(system, 2000)) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_lqrs_ratio_with_few_channels_is_never_passed_and_is_approached(seed):
    system = random_plant(seed, n=4, m=1 + seed % 2, k=1 + seed % 3)
    worst = theory.lqr_worst_ratio(system)
    z = np.exp(1j * np.linspace(0, np.pi, 4000))[:, None, None]
    eta = np.linalg.solve(np.eye(4) - z * system.F.T, system.P @ system.E)
    excess, optimum = (eta.conj().transpose(0, 2, 1) @ weight @ eta for weight in pencil(system))
    on_a_grid = 1 + np.linalg.eigvals(np.linalg.solve(optimum, excess)).real.max()
    assert on_a_grid * (1 - 1e-8) <= worst <= on_a_grid * (1 + 1e-3)
    assert 0.99 * worst <= lqr_ratio(system, theory.lqr_worst_actual(system, 5000)) <= worst
    assert lqr_ratio(system, random_series(seed, system)[0]) <= worst


def test_lqrs_ratio_does_not_depend_on_units():
    system, unit = random_plant(3), np.array([1e-6, 1.0, 1e5])
    rows = unit[:, None]
    scaled = system.replace(
        A=rows * system.A / unit,
        B=rows * system.B,
        Q=system.Q / rows / unit,
        E=rows * system.E * [1e7, 1e-4],
    )
    assert theory.lqr_worst_ratio(scaled) == pytest.approx(theory.lqr_worst_ratio(system))


def test_lqrs_ratio_on_the_published_and_on_degenerate_plants():
    assert theory.lqr_worst_ratio(tm.scenarios.ev_charging().system) == pytest.approx(12.91608)
    tracking = tm.scenarios.tracking().system
    assert theory.lqr_worst_ratio(tracking) == np.inf
    assert lqr_ratio(tracking, theory.lqr_worst_actual(tracking, 2000)) > 1e4
    for harmless in ({"Q": 0}, {"E": 0}, {"B": 0}):
        system = tm.LinearSystem(**({"A": 0.5, "B": 1, "Q": 1, "R": 1} | harmless))
        assert theory.lqr_worst_ratio(system) == 1.0
        assert lqr_ratio(system, theory.lqr_worst_actual(system, 5)) == pytest.approx(1.0)


PLANTS = {
    "scalar": random_plant(0, 1, 1, 1),
    "square": random_plant(1, k=3),
    "many channels": random_plant(2, k=5),
    "few channels": random_plant(3),
    "one channel": random_plant(4, n=4, m=1, k=1),
    "tracking": tm.scenarios.tracking().system,
    "singular P": tm.LinearSystem(np.diag([1.0, 0.5]), [[1], [1]], Q=[1, 0], R=1),
}


@pytest.mark.parametrize("system", PLANTS.values(), ids=PLANTS)
@pytest.mark.parametrize(("trust", "epsilon"), [(0.1, 0.01), (0.6, 5.0), (0.9, 1e5), (1.0, 2.0)])
def test_the_worst_forecast_reaches_the_dual_bound_on_all_forecasts(system, trust, epsilon):
    steps = 12
    actual = random_series(0, system, steps)[0]
    to_eta, H = costate_matrix(system, steps), np.kron(np.eye(steps), system.H)
    left, basis = (1 - trust) * to_eta @ (actual - system.nominal).ravel(), trust * orth(to_eta)
    values, vectors = np.linalg.eigh(basis.T @ H @ basis)
    pull = vectors.T @ basis.T @ H @ left

    def dual(log_gap):
        gap = np.exp(log_gap)
        return (values[-1] + gap) * epsilon + np.sum(pull**2 / (values[-1] - values + gap))

    most = left @ H @ left + minimize_scalar(dual, bounds=(-40, 20), options={"xatol": 1e-9}).fun
    forecast = theory.worst_forecast(system, trust, actual, epsilon)
    run = tm.backtest(tm.Confident(system, trust, steps), actual, forecast)
    assert theory.prediction_error(system, actual, forecast) == pytest.approx(epsilon)
    assert run.cost - run.optimal_cost == pytest.approx(most)


def test_the_worst_forecast_at_the_edges():
    system = PLANTS["few channels"]
    actual = random_series(0, system)[0]
    assert_allclose(theory.worst_forecast(system, 0.5, actual, 0), actual)
    for trust, series in ((0.0, actual), (0.5, actual[:1]), (0.5, 0 * actual + system.nominal)):
        forecast = theory.worst_forecast(system, trust, series, 3.0)
        assert theory.prediction_error(system, series, forecast) == pytest.approx(3.0)
    with pytest.raises(tm.TrustMPCError, match="epsilon"):
        theory.worst_forecast(system, 0.5, actual, -1.0)
    with pytest.raises(tm.TrustMPCError, match="no channel"):
        theory.worst_forecast(system.replace(E=np.zeros((3, 2))), 0.5, actual, 1.0)
