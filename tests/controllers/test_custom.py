"""Users' subclasses of built-in controllers, and copies."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trustmpc as tm
from tests.builders import BUILDERS, HORIZON, drive, random_plant, random_series

FREE = random_plant(1)
LIMITED = random_plant(1, radius=0.9, u_min=-2, u_max=2, x_max=[[1.5] * 3, [3.0] * 3])
X0 = np.ones(3)


class Logged(tm.SelfTuning):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.log = []

    def step(self, x, forecast=None):
        self.log.append(x)
        return super().step(x, forecast)


class Forwarding(tm.SelfTuning):
    def step(self, *arguments, **options):
        return super().step(*arguments, **options)


class Explicit(tm.SelfTuning):
    def step(self, x, forecast=None, applied=None):
        return super().step(x, forecast, applied=applied)


class Halved(Explicit):
    def step(self, x, forecast=None, applied=None):
        return 0.5 * super().step(x, forecast, applied)


@pytest.mark.parametrize("subclass", [Logged, Forwarding, Explicit])
@pytest.mark.parametrize("system", [FREE, LIMITED], ids=["free", "limited"])
@pytest.mark.parametrize("wrap", [lambda c: c, tm.Guard, tm.Mix], ids=["bare", "guard", "mix"])
def test_a_subclass_that_changes_nothing_runs_as_its_parent(subclass, system, wrap):
    series = random_series(2, system, noise=1.0)
    ours, parents = (
        tm.backtest(wrap(cls(system, HORIZON, error_bound=0.05)), *series, X0)
        for cls in (subclass, tm.SelfTuning)
    )
    for record in ("inputs", "trust", "corrected_forecast", "status", "credit"):
        assert_allclose(getattr(ours, record), getattr(parents, record), atol=1e-9)
    # Going on live from another state takes no jump for a disturbance.
    assert_allclose(*(drive(r.controller, *series, 9 * X0)[0] for r in (ours, parents)), atol=1e-9)


def test_a_subclass_that_changes_the_input_backtests_as_it_steps():
    controller, series = Halved(random_plant(1, radius=0.5), HORIZON), random_series(2, FREE)
    run = tm.backtest(controller, *series, X0)
    assert_allclose(run.inputs, drive(controller, *series, X0)[0], atol=1e-9)


def test_a_subclass_that_has_run_is_guarded_as_its_parent_is():
    series, inputs = random_series(2, LIMITED, steps=31), []
    for cls in (Logged, tm.SelfTuning):
        controller = cls(LIMITED, HORIZON)
        drive(controller, *series, X0)
        guard = pickle.loads(pickle.dumps(tm.Guard(controller, allowance=100.0)))
        inputs.append(drive(guard, *series, 3 * X0)[0])
    assert_allclose(*inputs, atol=1e-9)


def test_a_subclass_gets_references_and_observations_through_its_keywords():
    class Watched(tm.Policy):
        def step(self, *arguments, **options):
            return super().step(*arguments, **options)

    mix = tm.Mix(Watched(FREE, lambda seen: seen[:2]), trust=1.0)
    assert_array_equal(mix.step(X0, observation=np.array([4.0, 5.0, 6.0])), [4, 5])
    ours, parents = (tm.Guard(cls(FREE)) for cls in (Forwarding, tm.SelfTuning))
    assert_allclose(ours.step(X0, reference=2 * X0), parents.step(X0, reference=2 * X0))


def test_a_backtest_leaves_the_attributes_of_a_subclass_alone():
    controller = Logged(FREE, HORIZON)
    run = tm.backtest(controller, *random_series(2, FREE, steps=20))
    assert (type(run.controller), len(run.controller.log), controller.log) == (Logged, 20, [])


def test_a_plain_controller_is_resumed_when_a_guard_takes_it_over():
    class Plain:
        system, trust = FREE, 0.0

        def step(self, x, forecast):
            return -FREE.K @ x

        def resume(self):
            self.trust = 1.0

    guard = tm.Guard(Plain())
    guard.step(X0)
    assert_array_equal(guard.trust, [1, 1])


@pytest.mark.parametrize("kind", ["SelfTuning", "Adaptive"])
def test_a_shallow_copy_is_independent_too(kind):
    controller, series = BUILDERS[kind](FREE), random_series(2, FREE)
    from_copy, _ = drive(copy.copy(controller), *series, X0)
    assert_array_equal(drive(controller, *series, X0)[0], from_copy)


def test_a_subclass_may_keep_its_own_state_weights_and_sources():
    class Counting(tm.MPC):
        def __init__(self, system):
            super().__init__(system)
            self.state, self.weights, self.sources = 0, [1.0], "mine"

        def step(self, x, forecast):
            self.state += 1
            return super().step(x, forecast)

    ran = tm.backtest(Counting(FREE), *random_series(2, FREE, steps=20)).controller
    assert (ran.state, ran.weights, ran.sources) == (20, [1.0], "mine")
