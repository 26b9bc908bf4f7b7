import json
import os
import signal
import threading
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

import trustmpc as tm
from trustmpc.cli import live as command
from trustmpc.cli.app import app
from trustmpc.live import live as module

STORE = tm.plants.storage(0.0, dt="1h")
FIRST = datetime(2025, 3, 30, tzinfo=UTC)


def at(hours):
    return (FIRST + timedelta(hours=hours)).isoformat()


def message(hours, **changes):
    forecast = {at(hours + lead): float(np.sin(hours + lead)) for lead in range(3)}
    return {"time": at(hours), "state": [hours % 5], "forecast": forecast} | changes


def pipe(path, *lines):
    text = b"\n".join(x if isinstance(x, bytes) else json.dumps(x).encode() for x in lines)
    result = CliRunner().invoke(app, ["live", str(path)], input=text)
    return [json.loads(line) for line in result.stdout.splitlines()], result.exit_code


@pytest.fixture
def live(start):
    running = start(tm.SelfTuning(STORE, 3))
    for hours in range(3):
        running.answer(message(hours))
    return running


def test_a_message_in_the_same_step_gets_the_same_answer(live):
    first = live.answer(message(3))
    assert live.answer(message(3, time=at(3.99), state=[99])) == first
    assert tm.Live(live.path).answer(message(3)) == first
    assert live.answer(message(4, time=at(3.9999)))["time"] == at(4)  # A timer that fires early.


BAD = {
    "send no older": message(1),
    "in the future": message(3, time="2099-01-01T00:00Z"),
    "a year or more after": message(3, time=at(24 * 365)),
    "in ISO 8601": message(3, time="30.03.2025"),
    "stamp None": message(3, time=None),
    "stamp '0001": message(3, time="0001-01-01T00:00+14:00"),
    "has no time": [1, 2],
    "state is absent": {"time": at(3)},
    "state has 2 numbers": message(3, state=[1, 2]),
    "state has 0 numbers": message(3, state=[]),
    "state has text": message(3, state="unavailable"),
    "'forcast' is no field": message(3, forcast={}),
    "'buy' is no field": message(3, buy=0.3),
    "forecast has no stamps": message(3, forecast=[1, 2]),
    "forecast has rows of unequal": message(3, forecast={at(3): 1, at(4): [1, 2]}),
    "forecast has the stamp 'soon'": message(3, forecast={"soon": 1}),
    "forecast has a stamp a year": message(3, forecast={"2099-01-01": 1}),
    "the controller has none": message(3, forecast={"weather": {at(3): 1}}),
    "has not ended": message(3, actual={at(3): 1}),
    "with the start": message(3, actual={at(2): 1, at(4): 1}),
    "applied": message(3, applied={"a": 1}),
    "reference": message(3, reference=10**400),
    "not JSON (Expecting": b"{",
    "not JSON ('utf-8'": b"{\xff}",
    "not JSON (maximum recursion": b"[" * 100_000,
    "bytes; send shorter": b"[" + b"1," * command.MAX_BYTES + b"1]",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_message_gets_an_error_and_changes_nothing(live, cause):
    before = live.path.read_bytes()
    (refusal,), status = pipe(live.path, BAD[cause])
    assert cause in refusal.pop("error") and not refusal and status == 1
    assert live.path.read_bytes() == before

    answers, status = pipe(live.path, BAD[cause], b" ", message(3))
    live.path.write_bytes(before)
    assert answers[1:] == [tm.Live(live.path).answer(message(3))] and status == 0


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_message_that_could_not_be_saved_can_be_sent_again(live, monkeypatch, call):
    def fail(*arguments):
        raise OSError("the disk is full")

    before, wanted = live.path.read_bytes(), live.controller.step([3], np.sin([3, 4, 5]))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os if call == "fsync" else type(live.path), call, fail)
        live.answer(message(3, state=[50]))
    assert live.path.read_bytes() == before
    assert live.answer(message(3))["input"] == wanted.tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_after_a_kill_the_last_message_gets_the_right_answer(live):
    alone, hours = live.controller, 3
    for pause in np.random.default_rng(0).uniform(0, 0.03, 10):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                for sent in range(hours, 5000):
                    live.answer(message(sent))
                    os.write(writing, b".")
            finally:
                os._exit(1)
        os.close(writing)
        time.sleep(pause)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        with os.fdopen(reading, "rb") as answered:
            unanswered = hours + len(answered.read())
        for sent in range(hours, unanswered + 1):
            wanted = alone.step([sent % 5], np.sin(sent + np.arange(3)))
        assert tm.Live(live.path).answer(message(unanswered))["input"] == wanted.tolist()
        hours = unanswered + 1


def test_two_that_share_a_file_take_turns(live, monkeypatch):
    monkeypatch.setattr(module, "LOCK_SECONDS", 0.1)
    alone, other = live.controller, tm.Live(live.path)
    for hours in range(3, 9):
        wanted = alone.step([hours % 5], np.sin(hours + np.arange(3)))
        assert (live, other)[hours % 2].answer(message(hours))["input"] == wanted.tolist()
    with live.locked(), pytest.raises(tm.TrustMPCError, match="in use by another process"):
        other.answer(message(9))


def test_threads_get_one_answer_for_a_step(live):
    answers = []
    calls = (lambda x=x: answers.append(live.answer(message(3, state=[x]))) for x in range(4))
    threads = [threading.Thread(target=call) for call in calls]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert answers == answers[:1] * 4


def test_a_setting_changes_between_two_messages(live):
    alone = live.controller.replace(system=STORE.replace(u_max=-2.5))
    live.replace(system=alone.system)
    wanted = alone.step([1], np.sin([3, 4]))
    assert tm.Live(live.path).update(at(3), [1])["input"] == wanted.tolist() == [-2.5]
    with pytest.raises(tm.TrustMPCError, match="another dt"):
        live.replace(system=STORE.replace(dt="2h"))


def test_the_file_does_not_grow(live):
    sizes = []
    for hours in range(3, 24 * 365, 37):
        live.answer(message(hours))
        sizes.append(live.path.stat().st_size)
    assert max(sizes) - min(sizes) < 100  # The digits of its numbers vary.


def test_a_trained_controller_goes_on_from_the_end_of_its_history(tmp_path):
    trained = tm.backtest(tm.OffsetFree(STORE), np.ones(30)).controller
    tm.live.save(trained, tmp_path / "state.tmpc", "2025-03-30 02:00")  # Local, as in many files.
    live = tm.Live(tmp_path / "state.tmpc")
    with pytest.raises(tm.TrustMPCError, match="has reached 2025-03-30T02:00:00-05:00"):
        live.update("2025-03-30T01:00-05:00", [1.0])
    trained.resume(skipped=24 * 400)
    assert live.update("2026-05-04T02:00-05:00", [1.0])["input"] == trained.step([1.0]).tolist()
    assert tm.load(live.path).loop.now.step == 30 + 24 * 400 + 1


@pytest.mark.parametrize("first", ["2025-03-28", "2025-10-24"])
def test_steps_of_a_day_follow_the_local_clock(start, first):
    live = start(tm.LQR(tm.plants.storage(0.0, dt="24h")), timezone="Europe/Berlin")
    for day in np.datetime64(first) + np.arange(5):
        assert live.update(day, [1.0])["time"] == f"{day}T00:00:00"
    assert live.controller.loop.now.step == 5


def test_steps_may_start_between_the_hours(start):
    live = start(tm.MPC(STORE, 2))
    answer = live.update(at(0.5), [0], forecast={at(0.5): 1, at(1.5): 2})
    assert answer["time"] == at(0.5) and answer["status"] == []


def test_what_cannot_run_by_the_clock_is_refused(start, tmp_path):
    with pytest.raises(tm.TrustMPCError, match="has a dt"):
        start(tm.LQR(tm.LinearSystem(A=1, B=1, Q=1, R=1)))
    with pytest.raises(tm.TrustMPCError, match="such as 'Europe/Berlin"):
        start(tm.LQR(STORE), timezone="Berlin")
    assert "no file" in CliRunner().invoke(app, ["live", str(tmp_path / "absent")]).stderr
