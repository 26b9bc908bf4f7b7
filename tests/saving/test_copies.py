"""Every way to copy or pickle gives the same controller, and no misuse crashes it."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import trustmpc as tm
from tests.saving import pinned
from tests.saving.cases import PLANTS, SAVEABLE, rough_run
from trustmpc.arrays import Vector
from trustmpc.controllers import PlannedController
from trustmpc.trust import TrustRule

LIMITED = PLANTS["limited"]


def copies(original, path):
    joblib.dump(original, path)
    buffers = []
    out_of_band = pickle.dumps(original, 5, buffer_callback=buffers.append)
    yield copy.copy(original)
    yield copy.deepcopy(original)
    yield pickle.loads(pickle.dumps(original, 2))
    yield pickle.loads(out_of_band, buffers=[bytes(buffer) for buffer in buffers])
    yield pickle.loads(cloudpickle.dumps(original))
    yield joblib.load(path)
    yield joblib.load(path, mmap_mode="r")


@pytest.mark.parametrize("kind", ["Adaptive", "MPC", "TubeMPC", "Guard of PI", "Mix", "Pipeline"])
def test_every_copy_goes_on_and_resets_like_the_original(kind, tmp_path):
    original = SAVEABLE[kind](LIMITED)
    first, x = rough_run(original, np.ones(3), 0, 15)
    twins = list(copies(original, tmp_path / "dumped"))
    later, _ = rough_run(original, x, 15, 25)
    for twin in twins:
        assert_allclose(rough_run(twin, x, 15, 25)[0], later, rtol=0, atol=1e-9)
        twin.reset()
        assert_allclose(rough_run(twin, np.ones(3), 0, 5)[0], first[:5], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", pinned.OTHERS)
def test_correctors_batteries_and_outputs_are_copied_saved_and_replaced_alike(name, tmp_path):
    original = pinned.built(name)
    _, x = pinned.run(original, pinned.START, 0, 40)
    original.save(tmp_path / "saved")
    twins = [*copies(original, tmp_path / "dumped"), original.replace()]
    twins.append(tm.load(tmp_path / "saved", **pinned.given(name)))
    later, _ = pinned.run(original, x, 40, 55)
    for twin in twins:
        assert_allclose(pinned.run(twin, x, 40, 55)[0], later, rtol=0, atol=1e-9)
    with pytest.raises(AttributeError, match="replace"):
        setattr(original, next(iter(original.arguments())), 77)


def test_a_rule_that_another_process_cannot_import_is_pickled_whole():
    source = """
from trustmpc.compiled import Kept, kernel
from trustmpc.stepping import Transition
from trustmpc.trust import TrustRule
class Fading(TrustRule):
    steps: Kept[int]
    @kernel
    def learn(self, last: Transition) -> None:
        self.steps += 1
        self.trust[0] = 1.0 / self.steps
"""
    notebook = {"__name__": "__main__"}
    exec(source, notebook)
    system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    controller = PlannedController(system, notebook["Fading"](system, 4, 1.0))
    inputs = [controller.step([1.0], [1.0]) for _ in range(2)]
    child = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step([1.0], [1.0])[0])"
    said = subprocess.check_output(
        [sys.executable, "-c", child], input=cloudpickle.dumps(controller)
    )
    assert float(said) == controller.step([1.0], [1.0])[0] != inputs[1][0]


def test_a_rule_with_an_unassigned_array_is_refused():
    class Forgetful(TrustRule):
        weights: Vector

    with pytest.raises(tm.TrustMPCError, match=r"Forgetful\.weights has no value"):
        PlannedController(LIMITED, Forgetful(LIMITED, 4, 1.0))


def test_threads_that_share_a_controller_take_turns(tmp_path):
    """MPC has no memory, so each answer must be the one for that thread's own state."""
    controller, states = tm.MPC(LIMITED.replace(x_max=0.5), 12), np.outer([-9, 4, 7], [1, 2, -1])
    expected = [controller.copy().step(x) for x in states]

    def work(number):
        for count in range(150):
            assert_allclose(controller.step(states[number]), expected[number], atol=1e-6)
            if count % 50 == 0:
                controller.save(tmp_path / "saved")

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(work, range(3)))
    finally:
        sys.setswitchinterval(usual)
    assert controller.loop.now.step == 450
