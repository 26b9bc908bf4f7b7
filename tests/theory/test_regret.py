"""The best fixed trust, the regret and the cost curve against backtests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import trustmpc as tm
from tests.builders import random_plant, random_series
from trustmpc import theory

SCALAR = tm.LinearSystem(A=1, B=1, Q=1, R=1)


@pytest.mark.parametrize("scale", [-1.0, 0.5, 1.0, 3.0])
def test_the_best_trust_is_the_one_that_a_search_over_backtests_finds(scale):
    system = random_plant(2, nominal=0)
    actual, forecast = random_series(3, system)
    found = minimize_scalar(
        lambda trust: tm.backtest(tm.Confident(system, trust, 4), actual, scale * forecast).cost,
        bounds=(0, 1),
    )
    best = theory.best_trust(system, actual, scale * forecast, horizon=4)
    assert best == pytest.approx(found.x, abs=1e-4)
    history = tm.backtest(tm.LQR(system), actual, scale * forecast).history
    assert theory.trust_curve(history, 4).best_trust == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_regret_equals_its_identity_and_keeps_the_corrected_bound(seed):
    rng = np.random.default_rng(seed)
    system, horizon = random_plant(seed, *rng.integers(1, 4, 3)), int(rng.choice([2, 40]))
    series, x0 = random_series(seed, system, 40, rng.uniform(0, 2)), rng.normal(size=system.n)
    run = tm.backtest(
        [tm.SelfTuning, tm.GAPS, tm.Threshold][seed % 3](system, horizon), *series, x0
    )
    result = theory.static_regret(system, run.trust, *series, horizon=horizon)
    fixed = tm.backtest(tm.Confident(system, result.best_trust, horizon), *series, x0)
    assert result.regret == pytest.approx(run.cost - fixed.cost, abs=1e-10 * run.cost)
    assert result.best_excess == pytest.approx(fixed.cost - fixed.optimal_cost)
    assert result.regret <= result.bound * (1 + 1e-12)


def test_a_counterexample_to_the_regret_lemma_as_printed():
    # Here H = 1/2 and eta = w. Self-tuning plays 0 and then 1, when 1 and then 0 were right.
    system, actual, forecast = SCALAR.replace(A=0), [1.0, 0.0], [1.0, 1.0]
    run = tm.backtest(tm.SelfTuning(system, initial_trust=0.0), actual, forecast)
    regret = run.cost - tm.backtest(tm.Confident(system, 0.5), actual, forecast).cost
    result = theory.static_regret(system, run.trust, actual, forecast)
    assert_allclose([result.best_trust, result.printed_bound], [0.5, 0.25])
    assert_allclose([regret, result.regret, result.bound], 0.75)


@pytest.mark.parametrize("trust", [np.ones(59), np.tile([0.0, 1.0], (60, 1)), np.full(60, np.nan)])
def test_regret_needs_one_trust_for_each_step(trust):
    system = random_plant(0)
    with pytest.raises(tm.TrustMPCError, match="trust"):
        theory.static_regret(system, trust, *random_series(0, system))


@pytest.mark.parametrize(
    "options",
    [{}, {"Qf": 5, "drift": 0.3}, {"steady_input": True}, {"u_min": -0.3, "u_max": 0.3}],
    ids=str,
)
def test_the_curve_holds_the_cost_of_each_backtest(options):
    system, rng = random_plant(4, radius=0.9, **options), np.random.default_rng(0)
    actual, forecast = random_series(5, system, noise=1.0)
    issued = np.stack([np.roll(forecast, -lead, axis=0) for lead in range(5)], axis=1)
    issued[rng.random(issued.shape) < 0.1] = np.nan
    reference = 0.1 * rng.normal(size=(61, 3))

    def run(trust):
        return tm.backtest(tm.Confident(system, trust, 4), actual, issued, 1.0, reference=reference)

    curve = theory.trust_curve(run(0.0).history, 4, points=6)
    assert_allclose(curve.trusts, [0, 0.2, 0.4, 0.6, 0.8, 1])
    assert_allclose(curve.costs, [run(trust).cost for trust in curve.trusts])
    assert curve.best_cost == pytest.approx(run(curve.best_trust).cost)
    assert curve.best_cost <= curve.costs.min()


@pytest.mark.parametrize("forecast", [None, np.full(9, -1e12), np.full(9, -1e200)])
def test_an_absent_or_wild_forecast_earns_no_trust(forecast):
    run = tm.backtest(tm.LQR(SCALAR), np.ones(9), forecast)
    curve = theory.trust_curve(run.history, points=3)
    assert curve.best_trust == theory.best_trust(SCALAR, np.ones(9), forecast) == 0.0
    assert_allclose([curve.best_cost, curve.costs[0]], run.cost)
    assert not np.isnan(curve.costs).any()
