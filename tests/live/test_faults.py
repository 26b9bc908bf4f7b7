"""Wrong clocks, revised actuals, feeds that stop, and files that another user left."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from tests.battery import twin
from tests.live.test_battery import SITE, home
from tests.live.test_messages import FIRST, STORE, at, message
from trustmpc.battery import Adaptive, Schedule, SelfConsumption, backtest
from trustmpc.live.jumps import UNDO_STEPS


def set_computer_clock(monkeypatch, hours):
    monkeypatch.setattr(time, "time", lambda: FIRST.timestamp() + 3600 * hours)


@pytest.mark.parametrize(
    ("when", "wrong"),
    [(0, [48]), (0, [48, 500]), (2, [4]), (2, [4800, 4801]), (9, [48, 500]), (9, [-24 * 9000])],
)
def test_a_few_messages_at_a_wrong_time_leave_no_trace(start, monkeypatch, wrong, when):
    controller = tm.backtest(tm.Adaptive(STORE, 3, period=24), np.sin(np.arange(99))).controller
    live = start(controller)
    for hours in range(when + 3):
        for error in wrong if hours == when else ():
            set_computer_clock(monkeypatch, hours + error)
            assert "input" in live.answer(message(hours + error))
        set_computer_clock(monkeypatch, 24 * 500)  # It does not vouch for the right ones.
        wanted = controller.step([hours % 5], np.sin(hours + np.arange(3)))
        assert tm.Live(live.path).answer(message(hours))["input"] == wanted.tolist()


def test_prices_that_were_sent_before_a_wrong_time_are_kept(start):
    (actual, buy), answers = home(2), []
    for wrong in (False, True):
        live = start(Adaptive(SITE))
        live.update(actual.index[0], 1.0, buy=buy, sell=0.05)
        for t in range(1, 12):
            if wrong and t == 8:
                live.update(actual.index[t] + pd.Timedelta(days=100), 1.0)
            answer = live.update(actual.index[t], 1.0, actual=actual[t - 1 : t])
        answers.append(answer)
    assert answers[0] == answers[1] and not Path(f"{live.path}.undo").exists()


@pytest.mark.parametrize(("error", "vouched"), [(24 * 90 + 5, False), (3, True)])
def test_a_clock_that_was_wrong_for_long_is_set_back(start, monkeypatch, error, vouched):
    system = STORE.replace(x_min=np.where(np.arange(24) == 7, 9.0, -99.0)[:, None])
    live = start(tm.Adaptive(system, 3, period=5))
    for hours in range(8 + 3 * UNDO_STEPS):
        live.answer(message(hours + error * (hours >= 8)))
    before = live.controller
    for later in range(hours + 1, hours + 14):
        set_computer_clock(monkeypatch, later if vouched else 24 * 500)
        answer = tm.Live(live.path).answer(message(later))
        assert answer["time"] == at(later) and (answer["input"][0] > 5) == (later % 24 == 6)
    after = tm.load(live.path)
    assert after.steps % 120 == (later + 1) % 120
    assert after.worst_ratio >= before.worst_ratio > 0  # It has not started afresh.


def test_messages_that_come_again_after_a_pause_are_still_refused(start):
    live = start(tm.SelfTuning(STORE, 3))
    for hours in (0, 1, 50, 51, 52):
        live.answer(message(hours))
    for hours in (0, 50, 51):
        with pytest.raises(tm.TrustMPCError, match="send no older"):
            live.answer(message(hours))


@pytest.mark.parametrize("minutes", [15, 5])
def test_only_actuals_that_have_changed_are_passed_on_again(start, monkeypatch, minutes):
    heard, step = [], SelfConsumption.step

    def learn(self, actual, ago=0):
        if actual is not None:
            heard.append((self.steps - 1 - ago, round(actual[0], 9)))

    monkeypatch.setattr(SelfConsumption, "learn", learn)
    monkeypatch.setattr(
        SelfConsumption, "step", lambda c, *a, **k: learn(c, a[-1]) or step(c, *a, **k)
    )
    live, each = start(SelfConsumption(SITE)), 15 // minutes
    stamps = pd.date_range("2025-01-01", periods=61 * each, freq=f"{minutes}min", tz="UTC")
    truth = pd.Series(1.0 + np.arange(len(stamps)), stamps)
    live.update(stamps[0], 1.0)
    for t in range(1, 61):
        sent = truth[max(t - 3, 0) * each : t * each].copy()
        sent.iloc[-each:] = 0.0
        sent.iloc[: -2 * each] = np.nan  # A null leaves the older value.
        live.update(stamps[t * each], 1.0, actual=sent)
    means = truth.to_numpy().reshape(-1, each).mean(axis=1)
    assert heard == [(s, value) for s in range(60) for value in (0.0, means[s])][:-1]


def test_a_provisional_zero_that_is_revised_keeps_the_saving(start):
    site, (actual, buy) = SITE.replace(dt="1h"), home(8)
    actual, buy, bills = actual.resample("h").mean(), buy.resample("h").mean(), []
    for provisional in (False, True):
        live, levels, stored = start(Adaptive(site)), [], 0.0
        for t, now in enumerate(actual.index):
            sent = actual[max(t - 2, 0) : t].copy()
            sent.iloc[-1:] *= not provisional
            news = {"buy": buy, "sell": 0.05} if t % 100 == 0 else {}
            levels.append([*live.update(now, stored, actual=sent, **news)["levels"].values()])
            net = actual["load"].iloc[t] - actual["solar"].iloc[t]
            stored = twin.step(site, stored, levels[-1], net, buy.iloc[t], 0.05)[0]
        bills.append(backtest(Schedule(site, levels), actual, buy, 0.05).bill)
    usual = backtest(SelfConsumption(site), actual, buy, 0.05).bill
    assert usual - bills[1] > 0.9 * (usual - bills[0]) > 0


@pytest.mark.parametrize("plain", [False, True])
def test_a_price_feed_that_stops_is_flagged_and_its_last_day_repeats(start, plain):
    controller = tm.Guard(tm.MPC(STORE, 1), allowance=100)
    live, price = start(controller), np.where(np.arange(400) % 24 >= 17, 0.3, 0.1)
    for hours in range(280):
        news = (price[hours] if plain else {at(hours): price[hours]}) if hours < 50 else None
        answer = live.update(at(hours), [0.0], price=news)
        assert answer["input"] == controller.step([0.0], price=price[hours]).tolist()
        stopped = hours >= 50 + 2 * plain
        assert ("PRICE_MISSING" in answer["status"]) == stopped
        assert answer["guarantee"] == ("monitored" if stopped else controller.guarantee)
    assert "PRICE_MISSING" not in live.update(at(280), [0.0], price=0.2)["status"]


def test_a_price_that_is_sent_only_when_it_changes_stands(start):
    live = start(tm.MPC(STORE, 1))
    for hours in range(100):
        news = {0: 0.1, 16: 0.2, 17: 0.3}.get(hours % 24)
        assert "PRICE_MISSING" not in live.update(at(hours), [0.0], price=news)["status"]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="it takes root")
@pytest.mark.parametrize("left_by", ["this version", "an earlier one"])
def test_a_run_with_sudo_does_not_lock_the_owner_out(left_by):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.tmpc")
        tm.LQR(STORE).save(path)
        for each in (folder, path):
            os.chown(each, 1234, 1234)
        tm.Live(path).answer(message(0))
        if left_by == "an earlier one":
            Path(f"{path}.lock").touch()
            os.chown(f"{path}.lock", 0, 0)
        os.seteuid(1234)
        try:
            assert "input" in tm.Live(path).answer(message(9))
        finally:
            os.seteuid(0)


@pytest.mark.parametrize("messages", [1, 3, 3 * UNDO_STEPS])
def test_a_stale_message_cannot_undo_a_jump_that_the_computer_confirms(
    start, monkeypatch, messages
):
    live, now = start(tm.Adaptive(STORE, 3)), 24 * 300
    live.answer(message(0))
    for hours in range(now, now + messages):
        set_computer_clock(monkeypatch, hours + 0.5)
        live.answer(message(hours))
    with pytest.raises(tm.TrustMPCError, match="send no older message"):
        live.answer(message(24 * 100))
    assert live.answer(message(hours + 1))["time"] == at(hours + 1)
