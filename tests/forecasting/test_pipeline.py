import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import Ridge

import trustmpc as tm
from benchmarks.mixtures import MIXING, likeness, mixture
from tests.builders import advance, random_plant
from trustmpc.forecasting import GaussTD, LinearICA, Pipeline

STORES = tm.plants.storage([0, 0, 0], Q=1)


class Channels:
    """Separates nothing."""

    def transform(self, actual):
        return actual

    inverse_transform = transform


class Shuffled(LinearICA):
    """Gives its sources in another order, and with other signs, at each fit."""

    def fit(self, actual):
        super().fit(actual)
        rng = np.random.default_rng(int(abs(actual[-1, 0]) * 1e6))
        shuffle = rng.permutation(np.eye(3)) * rng.choice([-1, 1], 3)
        self.components_, self.mixing_ = shuffle @ self.components_, self.mixing_ @ shuffle.T
        return self


def live(pipeline, actual, x=(0.0, 0.0, 0.0)):
    inputs, x = [], np.array(x)
    for row in actual:
        inputs.append(pipeline.step(x))
        x = advance(pipeline.system, x, inputs[-1], row)
    return np.array(inputs), x


def excess(controller, actual):
    return tm.backtest(controller, actual).ratio - 1


@pytest.mark.parametrize("options", [{}, {"unmixer": GaussTD()}, {"regressor": Ridge()}])
def test_changing_the_future_changes_no_past_input(options):
    pipeline, actual = Pipeline(tm.Disentangled(STORES), **options), mixture(0, 90)[1]
    before = tm.backtest(pipeline, actual).inputs
    actual[70:] += 5.0
    after = tm.backtest(pipeline, actual).inputs
    assert_array_equal(after[:71], before[:71])
    assert not np.array_equal(after[71], before[71])


def test_live_steps_equal_a_backtest_and_survive_copy_pickle_and_reset():
    pipeline, actual = Pipeline(tm.Disentangled(STORES), window=60), mixture(1, 150)[1]
    expected = tm.backtest(pipeline, actual).inputs
    first, x = live(pipeline, actual[:100])
    assert_allclose(first, expected[:100], atol=1e-6)
    for twin in (pipeline.copy(), pickle.loads(pickle.dumps(pipeline)), pipeline):
        assert_allclose(live(twin, actual[100:], x)[0], expected[100:], atol=1e-6)
    pipeline.reset()
    assert_array_equal(live(pipeline, actual[:100])[0], first)


def test_memory_does_not_grow():
    pipeline, actual = Pipeline(tm.Disentangled(STORES), window=100), mixture(0, 1500)[1]
    short, long = (pickle.dumps(tm.backtest(pipeline, actual[:t]).controller) for t in (300, 1500))
    assert abs(len(long) - len(short)) < 100


def test_each_source_keeps_its_slot_across_refits():
    sources, actual = mixture(2, 900)
    pipeline = Pipeline(tm.MPC(STORES), Shuffled(), window=200, past=actual[:200])
    slots, x = set(), np.zeros(3)
    for t in range(200, 900, 50):
        _, x = live(pipeline, actual[t : t + 50], x)
        slots.add(tuple(likeness(sources[t - 200 : t], pipeline.sources).argmax(axis=1)))
    assert len(slots) == 1
    assert pipeline.source_trust[list(slots.pop()[:2])].min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_right_separation_saves_cost(seed):
    controller = tm.Disentangled(STORES)
    linear, bent = mixture(seed, 600)[1], mixture(seed, 600, nonlinear=True)[1]
    unseparated = excess(Pipeline(controller, Channels()), linear)
    assert excess(Pipeline(controller), linear) < 0.7 * unseparated
    assert excess(Pipeline(controller, GaussTD()), bent) < 0.7 * excess(Pipeline(controller), bent)


def test_trust_scales_the_sources_before_a_nonlinear_mixing():
    class Cubes:
        def transform(self, actual):
            return np.cbrt(actual) @ np.linalg.inv(MIXING).T

        def inverse_transform(self, sources):
            return (sources @ MIXING.T) ** 3

    class Doubling(Ridge):
        def predict(self, X):
            return 2 * super().predict(X)

    sources = np.sin(np.outer(np.arange(401), 2 * np.pi / np.array([10, 20, 25])))
    actual = Cubes().inverse_transform(sources)
    pipeline = Pipeline(tm.MPC(STORES, 3), Cubes(), Doubling(1e-6), window=100, past=actual[:100])
    run = tm.backtest(pipeline, actual[100:])
    # After mixing, the forecast is 8 times too large; before, twice.
    assert_allclose(run.controller.source_trust, 0.5, atol=0.03)
    assert_allclose(run.corrected_forecast[-20:], actual[-20:], atol=0.1 * np.abs(actual).max())


@pytest.mark.filterwarnings("ignore:FastICA did not converge")
@pytest.mark.parametrize("unmixer", [FastICA(random_state=0), PCA(2)])
def test_scikit_learn_unmixers_fit_and_are_left_unfitted(unmixer):
    actual = mixture(0, 200)[1]
    assert excess(Pipeline(tm.MPC(STORES), unmixer), actual) < excess(tm.LQR(STORES), actual)
    assert not hasattr(unmixer, "components_")


@pytest.mark.parametrize("k", [1, 2, 5])
def test_any_number_of_channels_works_within_limits(k):
    system = random_plant(1, k=k, radius=0.9, u_min=-2, u_max=2)
    actual = system.nominal + 0.5 * np.sin(np.outer(np.arange(400), np.linspace(0.1, 0.5, k)))
    run = tm.backtest(Pipeline(tm.Disentangled(system), past=actual[:200]), actual[200:])
    assert np.abs(run.inputs).max() <= 2
    assert run.ratio - 1 < 0.2 * excess(tm.LQR(system), actual[200:])


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_constant_disturbances_are_forecast(level):
    run = tm.backtest(Pipeline(tm.MPC(STORES)), np.full((100, 3), level))
    assert_allclose(run.corrected_forecast[-1], level, atol=1e-9)
    assert np.isnan(run.controller.source_trust).all()


def test_it_recovers_from_missing_and_absurd_states():
    pipeline, actual = Pipeline(tm.Disentangled(STORES), window=100), mixture(0, 600)[1]
    live(pipeline, actual[:100])
    for value in (np.nan, 1e30, np.inf, 1e300, 0.0):
        assert np.isfinite(pipeline.step(np.full(3, value))).all()
    _, x = live(pipeline, actual[100:500])
    clean = Pipeline(tm.Disentangled(STORES), window=100)
    live(clean, actual[:500])
    ours, theirs = live(pipeline, actual[500:], x)[0], live(clean, actual[500:], x)[0]
    assert np.std(ours - theirs) < 0.2 * np.std(theirs)


def test_a_failed_refit_keeps_the_last_fit():
    class Tiring(LinearICA):
        def fit(self, actual):
            if len(actual) > 100:
                raise ValueError("tired")
            return super().fit(actual)

    actual = mixture(0, 300)[1]
    with pytest.warns(UserWarning, match="tired"):
        ours = excess(Pipeline(tm.MPC(STORES), Tiring()), actual)
    assert ours < 0.5 * excess(tm.LQR(STORES), actual)


def test_a_callers_forecast_replaces_its_own():
    actual = mixture(0, 100)[1]
    run = tm.backtest(Pipeline(tm.MPC(STORES)), actual, actual * [1, np.nan, 1])
    assert_array_equal(run.corrected_forecast[:, ::2], actual[:, ::2])
    assert run.corrected_forecast[50:, 1].all()


def test_a_guard_inside_keeps_its_promise():
    actual = np.random.default_rng(0).normal(size=(200, 3))
    run = tm.backtest(Pipeline(tm.Guard(tm.MPC(STORES), slack=0.01)), actual)
    assert run.controller.guarantee == "guaranteed" and run.controller.credit >= 0
    assert run.controller.worst_ratio <= 1.01
    assert run.worst_ratio_to(tm.backtest(tm.LQR(STORES), actual)) <= 1.01


@pytest.mark.parametrize(
    "setting",
    [{"unmixer": PCA}, {"regressor": "ridge"}, {"lags": 0}, {"window": 10}, {"past": [[1, 2]]}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(tm.TrustMPCError, match=next(iter(setting))):
        Pipeline(tm.MPC(STORES), **setting)


def test_it_feeds_adaptive():
    actual, adaptive = mixture(0, 600)[1], tm.Adaptive(STORES)
    run = tm.backtest(Pipeline(adaptive), actual)
    assert run.controller.guarantee == "guaranteed"
    assert run.ratio - 1 < 0.7 * excess(adaptive, actual)
