"""Several sources for a channel, in the corrector and in `Adaptive`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import trustmpc as tm
from benchmarks import correction
from trustmpc.correction import combination

STEPS = 2000
TIME = np.arange(STEPS)


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


ACTUAL = white(STEPS)
GOOD, OTHER = ACTUAL + 0.3 * white(STEPS, seed=1), ACTUAL + 0.3 * white(STEPS, seed=2)


def error(forecast, start=500, horizon=6):
    return correction.misses(ACTUAL, forecast, horizon, None)[start:].mean()


@pytest.fixture(scope="module")
def real(shared):
    return list(correction.with_sources(lambda name: shared(f"data/{name}")))


def test_the_weights_minimise_the_loaded_variance():
    errors = white(5000, 4) @ np.array([[1, 1, 1, 2], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1.1, 1]])
    online = combination.Combination(channels=1, groups=1, sources=4, horizon=1)
    for row in errors:
        online.learn(0, -row, 0.0, 1)
    online.recent[:] = 1.0
    for _ in range(200):
        online.refit(0, 1)
    C = online.covariance[0] / online.covariance[0].diagonal().min()
    loading = combination.LOADING + combination.PRIOR_SAMPLES / 5000
    root = np.linalg.cholesky(C + np.diag(loading * C.diagonal() ** 4))
    assert_allclose(
        online.weights[0], nnls(root.T, np.linalg.solve(root, np.ones(4)))[0], atol=1e-9
    )


def test_real_sources_together_are_as_good_as_their_mean_and_their_best(real):
    for case in real[:3]:
        row = correction.source_row(*case)
        assert float(row["/ mean corrected"]) <= 1.02
        assert float(row["/ best one corrected"]) < 1.0
        assert float(row["Taking turns / always there"]) <= 1.05


def test_a_real_source_that_breaks_costs_little(real):
    for case in real[1:3]:
        _, *ratios = correction.fault_row(*case).values()
        assert max(map(float, ratios)) <= 1.05


def test_independent_sources_are_averaged_whatever_their_biases():
    assert error({"a": GOOD + 2, "b": OTHER - 1}) < 1.03 * error((GOOD + OTHER) / 2)


@pytest.mark.parametrize("turn", [1, 5, 100])
@pytest.mark.parametrize("bias", [0, 2])
def test_sources_may_take_turns(turn, bias):
    on = TIME // turn % 2 == 0
    turns = {"a": np.where(on, GOOD, np.nan), "b": np.where(on, np.nan, OTHER + bias)}
    assert error(turns) < 1.05 * error(GOOD)


def test_each_lead_has_its_own_weights():
    truth = np.lib.stride_tricks.sliding_window_view(np.pad(ACTUAL, (0, 7)), 8)
    nowcast = truth + white(STEPS, 8, seed=3) * np.where(np.arange(8) < 2, 0.02, 2.0)
    errors = tm.correct(ACTUAL, {"nowcast": nowcast, "steady": GOOD}, 8).errors
    assert errors["corrected"][0] < 0.2 * errors["steady"][0]
    assert errors["corrected"][7] < 1.05 * errors["steady"][7]


def test_noise_does_not_stand_in_for_an_absent_source():
    good = np.where(TIME < 1500, GOOD, np.nan)
    assert error({"good": good, "noise": white(STEPS, seed=4)}, 1500) < 1.02 * error(None, 1500)


def test_a_source_that_recovers_gets_its_weight_back():
    spoilt = np.where((TIME > 300) & (TIME < 800), white(STEPS, seed=4), OTHER)
    weights = tm.correct(ACTUAL, {"good": GOOD, "spoilt": spoilt}, 2).weights
    assert weights["spoilt"][400:800].max() < 0.02 and weights["spoilt"][-300:].mean() > 0.2
    assert_allclose(sum(weights.values())[5:], 1)


class Subclass(tm.Adaptive):
    def step(self, x, forecast):
        return super().step(x, forecast)


@pytest.mark.parametrize("wrap", [tm.Guard, tm.Mix, tm.Shield])
@pytest.mark.parametrize("sources", [("good",), ("noise", "good")])
def test_a_subclass_gets_its_sources_beside_a_baseline_that_looks_further(wrap, sources):
    system, actual = tm.LinearSystem(0.9, 1, 1, 1, x_min=-50, x_max=50), white(200, 1)
    given = {"noise": white(200, 1, seed=2), "good": actual + 0.2 * white(200, 1, seed=1)}
    forecast = {name: given[name] for name in sources}
    built_in, subclass = (
        tm.backtest(
            wrap(cls(system, 4, sources=sources), baseline=tm.LQR(system, 9)), actual, forecast
        )
        for cls in (tm.Adaptive, Subclass)
    )
    assert_allclose(subclass.inputs, built_in.inputs, atol=1e-9)


@pytest.mark.parametrize("E", [np.eye(2), [[1.0, -1.0], [0.0, 0.0]]], ids=["apart", "blended"])
def test_adaptive_weighs_sources_in_steps_and_in_backtests(E, tmp_path):
    system = tm.LinearSystem(np.eye(2), np.eye(2), 1, 1, E=E, nominal=[3, 4])
    actual = white(600, 2) + system.nominal
    good = actual + 0.2 * white(600, 2, seed=1)
    forecast = {"noise": 3 * white(600, 2, seed=2), "good": good}
    controller = tm.Adaptive(system, 4, sources=forecast)
    run = tm.backtest(controller, actual, forecast)
    alone = tm.backtest(tm.Adaptive(system, 4), actual, good)
    assert run.cost < 1.03 * alone.cost
    assert run.controller.weights["good"].min() > 0.95
    assert_allclose(
        tm.backtest(Subclass(system, 4, sources=forecast), actual, forecast).cost, run.cost
    )

    for t in range(100):
        if t == 50:
            controller.save(tmp_path / "saved")
            controller = tm.load(tmp_path / "saved")
            with pytest.raises(tm.TrustMPCError, match="typo"):
                controller.step(run.states[t], {"typo": good})
        u = controller.step(run.states[t], {name: f[t:] for name, f in forecast.items()})
        assert_array_equal(u, run.inputs[t])


def test_a_baseline_gets_the_plain_mean_of_the_sources():
    system, forecast = tm.LinearSystem(1, 1, 1, 1), {"a": GOOD, "b": OTHER}
    advice = tm.Adaptive(system, 4, slack=None, sources=forecast)
    mixed = tm.backtest(tm.Mix(advice, tm.MPC(system), 0.0), ACTUAL, forecast)
    assert_allclose(mixed.cost, tm.backtest(tm.MPC(system), ACTUAL, (GOOD + OTHER) / 2).cost)


def test_sources_that_were_not_named_are_refused():
    with pytest.raises(tm.TrustMPCError, match=r"Adaptive\(sources="):
        tm.Adaptive(tm.LinearSystem(1, 1, 1, 1)).step([0], {"a": GOOD})


@pytest.mark.parametrize("E", [1.0, [[1.0, -1.0]]])
def test_adaptive_learns_late_actuals_that_the_states_did_not_reveal(E):
    system = tm.LinearSystem(0.5, 1, 1, 1, E=E, nominal=5)
    actual, controller = 5 + white(600, system.k), tm.Adaptive(system, 3, slack=None)
    for t in range(590):
        controller.step([np.nan], 0.5 * actual[t:] + 1)
        controller.learn(actual[t - 4], ago=4)
    expected = controller.corrected_forecast @ system.E.T
    assert_allclose(expected, actual[589:592] @ system.E.T, atol=0.1)


def test_sources_whose_covariances_would_not_fit_in_memory_are_refused():
    with pytest.raises(tm.TrustMPCError, match="sources x channels x sources is 100,000,000"):
        tm.Corrector(10_000, 10, sources=[f"model {i}" for i in range(100)])
