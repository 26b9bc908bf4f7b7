import dataclasses
import functools
import threading
import types

import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from tests.builders import BUILDERS
from trustmpc.scenarios import Scenario, white_noise
from trustmpc.sweeps import results
from trustmpc.sweeps.benches import LinearBench
from trustmpc.sweeps.hashing import content_hash

PLANT = white_noise().system


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Return a journalled sweep that also gives the number of backtests that it really ran."""
    score, ran = LinearBench.score, []
    monkeypatch.setattr(LinearBench, "score", lambda *given: ran.append(1) or score(*given))

    def run(controllers=tm.SelfTuning, scenarios=white_noise, **options):
        ran.clear()
        runs = tm.sweep(controllers, scenarios, journal=tmp_path / "log", workers=1, **options)
        return runs, len(ran)

    return run


def test_an_interrupted_sweep_does_only_the_rest(resume):
    def interrupt(done, total):
        if done == 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resume(seeds=20, progress=interrupt)
    runs, ran = resume(seeds=20)
    assert (ran, runs.attrs["reused"]) == (8, 12)
    assert runs.equals(tm.sweep(tm.SelfTuning, white_noise, seeds=20))
    assert resume([tm.LQR, tm.SelfTuning], seeds=21)[1] == 22


@pytest.mark.parametrize(("kept", "redone"), [(-1, 0), (-9, 1), (5, 3), (0, 3)])
def test_a_torn_record_is_done_again(resume, tmp_path, kept, redone):
    whole, _ = resume(seeds=3)
    (tmp_path / "log").write_bytes((tmp_path / "log").read_bytes()[:kept])
    runs, ran = resume(seeds=3)
    assert runs.equals(whole) and ran == redone
    assert resume(seeds=3)[1] == 0


def test_another_file_is_never_taken_for_a_journal(resume, tmp_path):
    (tmp_path / "log").write_text("time,actual\n")
    with pytest.raises(tm.TrustMPCError, match="not a sweep's journal"):
        resume()
    assert (tmp_path / "log").read_text() == "time,actual\n"


def test_a_journal_of_release_0_1_opens_and_keeps_its_lines(resume, tmp_path):
    released = (
        b'{"trustmpc sweep journal": 1}\n'
        b'["899b5de7589fa82e240c10b32331f7d9d2256525cc565c57bbdd9b5017fe272f",[240.0,'
        b"256.54363650945743,116.7687558365029,139.7748806729545,2.1970229508025616,0.0,"
        b'0.5047883421170088],"",""]\n'
    )
    (tmp_path / "log").write_bytes(released)
    assert [resume()[1] for _ in range(2)] == [1, 0]  # Another release may compute other numbers.
    assert (tmp_path / "log").read_bytes().startswith(released)


def test_a_changed_setting_option_measure_or_library_is_run_again(resume, monkeypatch):
    changes = [
        {},
        {"settings": {"horizon": 3}},
        {"options": {"noise": 0.5}},
        {"measures": {"m": lambda run: 1}},
        {"measures": {"m": lambda run: 2}},
        {"scenarios": white_noise(seed=1)},
        {"scenarios": white_noise(seed=2)},
    ]
    assert [resume(**change)[1] for change in changes * 2] == [1] * 7 + [0] * 7
    monkeypatch.setattr(results, "SOURCE", "another")
    assert resume()[1] == 1


def test_a_changed_file_or_plant_is_run_again(resume, tmp_path):
    path, ran = tmp_path / "site.csv", []
    for last, plant in [(1, PLANT), (2, PLANT), (2, PLANT.replace(Q=3)), (1, PLANT)]:
        pd.DataFrame({"actual": [1, 5, last], "forecast": [1, 4, 2]}).to_csv(path, index=False)
        ran.append(resume(scenarios=tm.Site(path, plant))[1])
    assert ran == [1, 1, 1, 0]


def test_files_that_users_code_reads_are_noticed(resume, tmp_path):
    def recorded():
        return Scenario("recorded", PLANT, np.load(tmp_path / "data.npy"), None)

    def trained(system):
        gain = np.load(tmp_path / "gain.npy")
        return tm.Policy(system, lambda x: -gain * x)

    ran = []
    for data, gain in [(1.0, 0.5), (1.0, 0.5), (2.0, 0.5), (2.0, 0.6), (2.0, 0.6)]:
        np.save(tmp_path / "data.npy", [data, data])
        np.save(tmp_path / "gain.npy", gain)
        ran.append(resume(trained, recorded)[1])
    assert ran == [1, 0, 1, 1, 0]


def test_a_failure_is_tried_again(resume):
    assert [resume(measures={"m": lambda run: 1 / 0})[1] for _ in range(2)] == [1, 1]


SCRIPT = """
GAIN, WORDS = 0.5, {"a", "b"}
@functools.cache
def helper(scale=1):
    return scale * GAIN
@dataclasses.dataclass
class Rule:
    system: object
    bias: float = 0.0
    @property
    def gain(self):
        return helper() * len(WORDS)
    def step(self, x, forecast):
        return [-self.gain * entry for entry in x]
build = lambda system: Rule(system)
"""


def hash_of(script):
    names = {"__name__": "__main__", "functools": functools, "dataclasses": dataclasses}
    exec(script, names)
    return content_hash(names["build"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.5", "0.6"), ('"b"', '"c"'), ("=1", "=2"), ("e * G", "e + G"), ("0.0", "0.1"), ("[-", "[")],
)
def test_any_edit_that_a_factory_can_reach_changes_its_hash(old, new):
    assert hash_of(SCRIPT.replace(old, new)) != hash_of(SCRIPT)


def test_a_wrapper_is_not_taken_for_the_function_that_it_wraps():
    wrappers = [functools.wraps(white_noise)(lambda n=n: white_noise(noise=n)) for n in (1, 2)]
    assert len({*map(content_hash, [white_noise, *wrappers])}) == 3


@pytest.mark.parametrize("name", BUILDERS)
def test_a_controller_hashes_alike_when_rebuilt(name):
    first, second = (BUILDERS[name](white_noise().system) for _ in range(2))
    assert content_hash(first) == content_hash(second)


def test_objects_that_refer_to_each_other_are_hashed():
    owners = [types.SimpleNamespace(gain=gain) for gain in (1, 2, 1)]
    for owner in owners:
        owner.part = types.SimpleNamespace(owner=owner)
    assert [content_hash(owner) == content_hash(owners[0]) for owner in owners[1:]] == [False, True]


def test_a_wrapper_counts_with_what_it_holds():
    class Scaled:
        def __init__(self, scale):
            functools.update_wrapper(self, white_noise).scale = scale

        @functools.wraps(white_noise)
        def predict(self):
            return self.scale

    def bound(noise):
        return functools.update_wrapper(functools.partial(white_noise, noise=noise), white_noise)

    for make in (Scaled, bound, lambda scale: Scaled(scale).predict):
        assert content_hash(make(1)) == content_hash(make(1)) != content_hash(make(2))


def test_other_edits_do_not():
    assert hash_of("# Plots\nTITLE = 'Costs'\n" + SCRIPT) == hash_of(SCRIPT)


def test_what_cannot_be_hashed_is_never_reused():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be resumed"):
        assert content_hash(lock) != content_hash(lock)
