import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import trustmpc as tm
from tests.builders import random_plant, random_series

TWO_SOURCES = tm.LinearSystem(A=1, B=1, Q=1, R=1, E=[[1.0, 0.7]])


def exact_and_garbage(steps, seed=0):
    exact, unknown, garbage = np.random.default_rng(seed).normal(size=(3, steps))
    return np.c_[exact, unknown], np.c_[exact, garbage]


def dense_trust(system, actual, forecast):
    """Minimise the sum over s of psi' H psi over the box, straight from the definition."""
    w = (actual - system.nominal) @ system.E.T
    shares = system.E * (forecast - system.nominal)[:, None, :]
    disturbances = np.dstack([shares, w])
    root = np.linalg.solve(np.linalg.cholesky(system.M), system.B.T)
    rows = np.vstack(
        [
            sum(
                root @ np.linalg.matrix_power(system.F.T, j) @ system.P @ disturbance
                for j, disturbance in enumerate(disturbances[s:])
            )
            for s in range(len(w))
        ]
    )
    return lsq_linear(rows[:, :-1], rows[:, -1], (0, 1), method="bvls").x


@pytest.mark.parametrize(("seed", "k"), [(0, 2), (1, 3), (2, 5), (3, 7)])
def test_trusts_are_the_dense_least_squares_fit(seed, k):
    system = random_plant(seed, k=k)
    actual, forecast = random_series(seed, system, steps=70, noise=0.6)
    trust = tm.backtest(tm.Disentangled(system, memory=None), actual, forecast).trust
    for t in (45, 69):
        assert_allclose(trust[t], dense_trust(system, actual[:t], forecast[:t]), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"steady_input": True}])
def test_one_channel_without_forgetting_is_self_tuning(options):
    system = random_plant(4, k=1, **options)
    actual, forecast = random_series(4, system, steps=300, noise=0.8)
    forecast[50:60] = np.nan
    ours = tm.backtest(tm.Disentangled(system, memory=None), actual, forecast)
    theirs = tm.backtest(tm.SelfTuning(system), actual, forecast)
    assert_allclose(ours.trust, theirs.trust, atol=1e-12)
    assert_allclose(ours.inputs, theirs.inputs, atol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_source_earns_trust_and_a_garbage_one_none(seed):
    series = exact_and_garbage(3000, seed)
    ours = tm.backtest(tm.Disentangled(TWO_SOURCES), *series)
    theirs = tm.backtest(tm.SelfTuning(TWO_SOURCES), *series)
    assert_allclose(ours.trust[-1], [1, 0], atol=0.1)
    assert ours.ratio - 1 < 0.65 * (theirs.ratio - 1)


def test_units_of_channels_states_and_cost_do_not_matter():
    system = random_plant(5, k=3)
    actual, forecast = random_series(5, system, steps=400, noise=0.6)
    forecast[200:, 0] *= -1
    expected = tm.backtest(tm.Disentangled(system), actual, forecast).trust
    units, size = np.array([1e-9, 1.0, 1e7]), 1e5
    other = system.replace(
        E=size * system.E / units,
        nominal=system.nominal * units,
        Q=system.Q / 1e8,
        R=system.R / 1e8,
    )
    trust = tm.backtest(tm.Disentangled(other), actual * units, forecast * units).trust
    assert_allclose(trust, expected, atol=1e-4)


def test_zero_constant_and_duplicated_channels_cost_nothing():
    system = tm.LinearSystem(A=1, B=1, Q=1, R=1, E=[[1.0, 1.0, 1.0, 1.0, 0.0]])
    wave = np.sin(np.arange(1000) / 3)
    actual = np.c_[wave, wave, 0 * wave, 0 * wave + 0.5, wave]
    run = tm.backtest(tm.Disentangled(system), actual, actual)
    assert_allclose(run.trust[-1], [1, 1, 0.3, 1, 0.3], atol=1e-4)
    assert run.ratio < 1.02


@pytest.mark.parametrize("value", [30.0, 1e3, -1e12, 1e40, np.inf, np.nan])
@pytest.mark.parametrize("length", [1, 50])
def test_trust_returns_after_wild_advice(value, length):
    actual, _ = exact_and_garbage(700)
    forecast = actual.copy()
    forecast[300 : 300 + length, 0] = value
    assert tm.backtest(tm.Disentangled(TWO_SOURCES), actual, forecast).trust[500:].min() > 0.9


def test_a_channel_in_wrong_units_is_ignored_and_spoils_no_other():
    actual, forecast = exact_and_garbage(2000)
    usual = tm.backtest(tm.Disentangled(TWO_SOURCES), actual, forecast)
    wild = tm.backtest(tm.Disentangled(TWO_SOURCES), actual, forecast * [1, 1e9])
    assert wild.stage_costs[200:].sum() < 1.05 * usual.stage_costs[200:].sum()


def test_trusts_follow_a_swap_of_quality_after_a_long_run():
    actual, forecast = exact_and_garbage(5200)
    forecast[5000:] = np.c_[forecast[5000:, 1], actual[5000:, 1]]
    trust = tm.backtest(tm.Disentangled(TWO_SOURCES), actual, forecast).trust
    assert_allclose(trust[[4999, 5199]], [[1, 0], [0, 1]], atol=0.25)


def test_without_advice_trust_stays_as_it_began():
    run = tm.backtest(tm.Disentangled(TWO_SOURCES, initial_trust=0.6), np.ones((100, 2)))
    assert_array_equal(run.trust, 0.6)


@pytest.mark.parametrize("setting", [{"memory": 0}, {"memory": 0.99}, {"initial_trust": 2}])
def test_bad_settings_are_named(setting):
    with pytest.raises(tm.TrustMPCError, match=next(iter(setting))):
        tm.Disentangled(TWO_SOURCES, **setting)
