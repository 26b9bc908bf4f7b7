"""The bounds against their formulas, and against the ratios of real runs."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import trustmpc as tm
from tests.builders import random_plant, random_series
from trustmpc import theory

SCALAR = tm.LinearSystem(A=1, B=1, Q=1, R=1)


@pytest.mark.parametrize("seed", range(5))
def test_the_constant_is_half_the_least_eigenvalue_of_D(seed):
    system = random_plant(seed)
    inverse = np.linalg.inv(system.P)
    D = inverse - system.F @ inverse @ system.F.T - system.H
    assert theory.cost_constant(system) == pytest.approx(np.linalg.eigvalsh(D)[0] / 2)


def test_the_constant_of_the_published_plants():
    assert 2 * theory.cost_constant(tm.scenarios.ev_charging().system) == pytest.approx(
        0.070426, 1e-5
    )
    assert theory.cost_constant(tm.scenarios.tracking().system) == 0.0
    assert theory.cost_constant(SCALAR.replace(R=0)) == 0.0


@pytest.mark.parametrize(("trust", "noise"), [(0.0, 1.0), (0.4, 0.1), (0.9, 30.0), (1.0, 0.5)])
def test_the_bounds_follow_their_formulas(trust, noise):
    system = random_plant(0)
    series = random_series(1, system, noise=noise)
    optimum = tm.backtest(tm.LQR(system), *series).optimal_cost
    H, C = np.linalg.eigvalsh(system.H)[-1], theory.cost_constant(system)
    epsilon = theory.prediction_error(system, *series)
    energy = theory.forecast_energy(system, series[1])
    expected = 1 + 2 * H * min(
        trust**2 * epsilon / optimum + (1 - trust) ** 2 / C, 1 / C + trust**2 * energy / optimum
    )
    bound = theory.confident_bound(system, trust, *series)
    assert type(bound) is float and bound == pytest.approx(expected)
    term = 2 * H * epsilon / (optimum + C * epsilon)
    assert theory.self_tuning_term(system, *series) == pytest.approx(term)


@pytest.mark.parametrize("seed", range(40))
def test_no_ratio_exceeds_its_bound(seed):
    rng = np.random.default_rng(seed)
    n, m, k = rng.integers(1, 4, 3)
    system = random_plant(seed, n, m, k, radius=rng.uniform(0.2, 1.4))
    actual, forecast = random_series(seed, system, 30, noise=10 ** rng.uniform(-2, 1))
    trust, horizon = rng.choice([0.0, 1.0, rng.random()]), int(rng.choice([1, 3, 30]))
    forecast[rng.random(forecast.shape) < 0.1 * (seed % 2)] = np.nan
    options = {"horizon": horizon, "x0": rng.normal(size=n) * (seed % 3)}
    for given in (forecast, theory.worst_forecast(system, trust, actual, 10.0)):
        run = tm.backtest(tm.Confident(system, trust, horizon), actual, given, options["x0"])
        assert run.ratio <= theory.confident_bound(system, trust, actual, given, **options)
        best = theory.trust_curve(run.history, horizon).best_cost / run.optimal_cost
        assert best <= 1 + theory.self_tuning_term(system, actual, given, **options)


def test_a_short_horizon_breaks_the_published_bound_but_not_the_one_that_is_told_of_it():
    system, actual = SCALAR.replace(Q=0.001), np.ones(1000)
    ratio = tm.backtest(tm.MPC(system, 24), actual, actual).ratio
    assert theory.confident_bound(system, 1.0, actual, actual) == 1.0
    assert 1.15 < ratio <= theory.confident_bound(system, 1.0, actual, actual, horizon=24)


def test_the_explicit_term_alone_does_not_bound_self_tuning():
    actual = np.ones(5)
    assert theory.self_tuning_term(SCALAR, actual, actual) == 0.0
    assert tm.backtest(tm.SelfTuning(SCALAR), actual, actual).ratio > 1.1


def test_where_C_is_zero_the_bound_is_infinite_and_says_why():
    case = tm.scenarios.tracking()
    with pytest.warns(theory.InfiniteBoundWarning, match="C = 0.*singular"):
        assert theory.confident_bound(case.system, 0.5, case.actual, case.forecast) == np.inf
    ratio = tm.backtest(tm.MPC(case.system, 240), case.actual, case.forecast).ratio
    assert ratio <= theory.confident_bound(case.system, 1.0, case.actual, case.forecast) < np.inf


def test_a_zero_optimum_or_a_wild_forecast_gives_no_false_bound():
    rest, ones = np.zeros(5), np.ones(5)
    assert theory.confident_bound(SCALAR, 1.0, rest, rest) == 1.0
    assert theory.self_tuning_term(SCALAR, rest, rest) == 0.0
    with pytest.warns(theory.InfiniteBoundWarning, match="optimum costs nothing"):
        assert theory.confident_bound(SCALAR, 0.5, rest, ones) == np.inf
    with pytest.warns(theory.InfiniteBoundWarning, match="overflows"):
        assert theory.confident_bound(SCALAR, 0.5, ones, 1e200 * ones) == np.inf
    limit = 2 * SCALAR.H[0, 0] / theory.cost_constant(SCALAR)
    assert theory.self_tuning_term(SCALAR, ones, 1e200 * ones) == pytest.approx(limit)
    assert theory.confident_bound(SCALAR, 0.0, ones, 1e200 * ones) == pytest.approx(1 + limit)


@pytest.mark.parametrize(
    "change", [{"u_max": 1}, {"x_min": -1}, {"Qf": 1}, {"steady_input": True}, {"drift": 1}]
)
def test_plants_outside_the_assumptions_are_refused(change):
    system, series = SCALAR.replace(**change), np.ones(3)
    for call in (
        lambda: theory.confident_bound(system, 0.5, series, series),
        lambda: theory.self_tuning_term(system, series, series),
        lambda: theory.best_trust(system, series, series),
        lambda: theory.static_regret(system, series, series, series),
        lambda: theory.worst_forecast(system, 0.5, series, 1.0),
        lambda: theory.lqr_worst_ratio(system),
        lambda: theory.lqr_worst_actual(system, 10),
    ):
        with pytest.raises(tm.TrustMPCError, match=f"not proved.*{next(iter(change))}"):
            call()
    assert theory.prediction_error(system, series, series) == 0.0


def test_a_stated_P_and_a_set_point_at_rest_are_within_the_assumptions():
    system, rest = random_plant(0), np.array([1.0, 2.0, 3.0])
    series = random_series(1, system)
    expected = theory.confident_bound(system, 0.5, *series)
    for change in (
        {"Qf": solve_discrete_are(system.A, system.B, system.Q, system.R)},
        {"reference": rest, "drift": rest - system.A @ rest},
    ):
        assert theory.confident_bound(system.replace(**change), 0.5, *series) == pytest.approx(
            expected
        )
    with pytest.raises(tm.TrustMPCError, match="set-point"):
        theory.confident_bound(system.replace(reference=rest), 0.5, *series)
    with pytest.raises(tm.TrustMPCError, match="trust"):
        theory.confident_bound(system, 1.5, *series)
