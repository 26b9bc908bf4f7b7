"""A loaded controller cannot be told from the one that was saved."""

from collections import deque
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

import trustmpc as tm
from tests.builders import drive, random_series
from tests.saving.cases import PLANTS, SAVEABLE, own_objects, pipeline, rough_run, shown
from trustmpc import saving
from trustmpc.controllers import PlannedController
from trustmpc.trust import FullTrust

FREE = PLANTS["free"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "controller"


def assert_continues(controller, path, /, **given):
    _, x = rough_run(controller, np.ones(controller.system.n), 0, 30)
    controller.save(path)
    loaded = tm.load(path, **given)
    assert_array_equal(rough_run(loaded, x, 30, 50)[0], rough_run(controller, x, 30, 50)[0])
    return loaded


def test_extra_state_is_kept_in_the_same_file(path):
    saving.save(tm.LQR(FREE), path, extra={"live": {"time": "06:00", "last": np.arange(3)}})
    controller, extra = saving.read(path)
    assert type(controller) is type(tm.load(path)) is tm.LQR and extra["live"]["time"] == "06:00"
    assert_array_equal(extra["live"]["last"], [0, 1, 2])


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("kind", SAVEABLE)
def test_a_loaded_controller_continues_like_the_original(kind, plant, path):
    system = PLANTS[plant]
    controller, x = SAVEABLE[kind](system), np.ones(system.n)
    given, tolerance = own_objects(controller), 1e-9 * system.has_input_limits
    first, _ = rough_run(controller.copy(), x, 0, 20)

    # The step after the cut has a missing state (40), an override (48), or follows a pause (58).
    for start, cut, skipped in ((0, 40, None), (40, 48, None), (48, 58, 3)):
        _, x = rough_run(controller, x, start, cut)
        controller.save(path)
        loaded, original = tm.load(path, **given), controller.copy()
        assert repr(loaded) == repr(controller)
        assert shown(loaded) == shown(controller)
        if skipped:
            loaded.resume(skipped=skipped)
            original.resume(skipped=skipped)
        rows, expected = (rough_run(c, x, cut, cut + 20)[0] for c in (loaded, original))
        assert_allclose(rows, expected, rtol=0, atol=tolerance)

    loaded.reset()
    assert_allclose(rough_run(loaded, np.ones(system.n), 0, 20)[0], first, rtol=0, atol=tolerance)


def test_a_guard_around_a_warm_controller_keeps_what_that_had_learned(path):
    warm = tm.backtest(tm.SelfTuning(FREE), *random_series(1, FREE)).controller
    loaded = assert_continues(tm.Guard(warm, baseline=tm.LQR(FREE.replace(R=5))), path)
    loaded.reset()
    assert_array_equal(loaded.trust, tm.SelfTuning(FREE).trust)


def test_a_controller_from_a_backtest_still_knows_where_the_backtest_ended(path):
    series = random_series(1, FREE)
    run = tm.backtest(tm.Adaptive(FREE, 6), *series)
    run.controller.save(path)
    for x in (run.states[-1], np.ones(3)):
        expected = drive(run.controller.copy(), *series, x)[0]
        assert_array_equal(drive(tm.load(path), *series, x)[0], expected)


def test_saving_what_was_loaded_gives_the_same_file(path):
    controller = SAVEABLE["Adaptive"](PLANTS["limited"])
    rough_run(controller, np.ones(3), 0, 30)
    controller.save(str(path))
    written = path.read_bytes()
    tm.load(str(path)).save(path)
    assert path.read_bytes() == written
    assert list(path.parent.iterdir()) == [path]


def test_settings_of_any_accepted_type_are_saved(path):
    options = {"allowance": np.float32(0.3), "strict": np.False_, "slack": Fraction(1, 3)}
    options["error_bound"] = pd.Series([0.01, 0.02])
    assert_continues(tm.Adaptive(PLANTS["limited"], np.int64(4), **options), path)
    assert_continues(tm.Guard(tm.MPC(FREE), np.float64(0.2), np.int32(2)), path)


def test_missing_and_spare_objects_are_named(path):
    def bold(x):
        return -1.2 * FREE.K @ x

    def shy(x):
        return -0.8 * FREE.K @ x

    guard = tm.Guard(tm.Policy(FREE, bold), baseline=tm.Policy(FREE, shy))
    assert_continues(guard, path, policy=bold, baseline_policy=shy)
    with pytest.raises(tm.TrustMPCError, match=r"baseline_policy \(shy\); call load\(path, pol"):
        tm.load(path, policy=bold)
    with pytest.raises(tm.TrustMPCError, match="no use for q_function"):
        tm.load(path, policy=bold, baseline_policy=shy, q_function=shy)
    with pytest.raises(tm.TrustMPCError, match="pass a function of the state"):
        tm.load(path, policy=3, baseline_policy=shy)
    three = tm.Mix(guard, tm.Policy(FREE, np.diff), trust=0.99)
    assert_continues(three, path, policy=bold, baseline_policy=shy, baseline_policy_2=np.diff)


class Recurrent:
    def __init__(self, wrap=tuple):
        self.wrap = wrap

    def predict(self, x, state=((0.0,) * 3,), deterministic=False):
        smooth = 0.2 * np.array(next(iter(state))) + 0.8 * x
        return -FREE.K @ smooth, self.wrap([smooth.astype(np.float32)])


def test_a_recurrent_agent_keeps_its_memory(path):
    assert_continues(tm.Policy(FREE, Recurrent()), path, policy=Recurrent())
    odd = tm.Policy(FREE, Recurrent(wrap=pd.Series))
    odd.step(np.ones(3))
    with pytest.raises(tm.TrustMPCError, match="recurrent state holds a Series"):
        odd.save(path)


class Plain:
    def __init__(self, system=FREE):
        self.system, self.shape, self.table = system, lambda u: 0.9 * u, pd.Series([0.01, 0.02])
        self.total, self.recent, self.trust = np.zeros(3), deque(maxlen=2), np.float64(0)

    def step(self, x, forecast, reference=None):
        self.total += x
        self.recent.append({"x": x, 0: np.inf})
        self.trust = np.cos(self.total[0]) ** 2
        blend = x + self.table[0] * self.total + self.table[1] * self.recent[0]["x"]
        return self.shape(-self.system.K @ blend)


def test_a_plain_controller_is_given_again_and_gets_its_data_back(path):
    assert_continues(tm.Guard(Plain()), path, controller=Plain())
    with pytest.raises(tm.TrustMPCError, match="plant has another R"):
        tm.load(path, controller=Plain(FREE.replace(R=3)))
    fresh = Plain()
    assert_continues(tm.Adaptive(FREE, 6, baseline=Plain()), path, baseline=fresh)
    assert not fresh.recent


def test_a_pipeline_with_the_users_models_is_fitted_again(path):
    models = {"unmixer": PCA(), "regressor": Ridge()}
    assert_continues(pipeline(FREE, **models), path, **models)
    past = random_series(4, FREE)[0]
    assert_continues(tm.Guard(pipeline(FREE, unmixer=None, past=past)), path)


class Dithered(Plain):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def step(self, x, forecast, reference=None):
        return super().step(x, forecast) + self.rng.normal(size=2)


class MPC(tm.MPC):
    pass


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tm.Guard(Dithered()), r"Dithered\.rng holds a Generator"),
        (lambda: tm.Guard(MPC(FREE)), "only trustmpc's own"),
        (lambda: PlannedController(FREE, FullTrust(FREE, 3)), "only trustmpc's own"),
        (lambda: pipeline(FREE, regressor=ExtraTreeRegressor(max_depth=2)), "random_state"),
    ],
)
def test_what_cannot_be_saved_whole_is_refused(build, message, path):
    controller = build()
    rough_run(controller, np.ones(3), 0, 30)
    path.write_bytes(b"old")
    with pytest.raises(tm.TrustMPCError, match=message):
        controller.save(path)
    assert path.read_bytes() == b"old"
