import json

import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from trustmpc.battery import Adaptive, Battery, Guard, Schedule, SelfConsumption, backtest

SITE = Battery(capacity=6, power=3, dt="15min")


def home(days, seed=0):
    """Return a home's load and solar power by quarter hours, and an evening tariff."""
    rng = np.random.default_rng(seed)
    at = pd.date_range("2025-03-28", periods=96 * days, freq="15min", tz="Europe/Berlin")
    hour = np.arange(len(at)) / 4 % 24
    load = (0.4 + 1.2 * np.exp(-(((hour - 19) / 2) ** 2))) * rng.lognormal(0, 0.3, len(at))
    solar = np.sin(np.pi * (hour - 6) / 12).clip(0) * rng.uniform(0.3, 2, days).repeat(96)
    buy = np.where((hour >= 17) & (hour < 21), 0.5, 0.2)
    return pd.DataFrame({"load": load, "solar": solar}, at), pd.Series(buy, at)


def test_a_replayed_history_equals_its_backtest(start):
    (actual, buy), controller = home(2), Adaptive(SITE)
    forecast = 1.2 * actual
    run, live = backtest(controller, actual, buy, 0.05, forecast), start(controller)
    for t, now in enumerate(actual.index):
        news = {"buy": buy[t:], "sell": 0.05, "forecast": forecast} if t % 50 == 0 else {}
        answer = live.update(now, run.stored[t], actual=actual[max(t - 3, 0) : t], **news)
        assert list(answer["levels"].values()) == run.levels[t].tolist()
    assert list(answer["levels"]) == ["charge_to", "hold_above", "fill_to", "sell_to"]
    assert answer["guarantee"] == "guaranteed"


def test_late_actuals_are_learned_as_in_a_backtest(start):
    (actual, buy), controller = home(2), Adaptive(SITE)
    run, live = backtest(controller, actual, buy, 0.05, late=4), start(controller)
    for t, now in enumerate(actual.index):
        news = {"buy": buy, "sell": 0.05} if t == 0 else {}
        answer = live.update(now, run.stored[t], actual=actual[max(t - 5, 0) : t][:-4], **news)
        assert list(answer["levels"].values()) == run.levels[t].tolist()


@pytest.mark.parametrize(("minutes", "means"), [(60, [2.0] * 4), (5, [9.0, 12.0, 15.0, 18.0])])
def test_a_meter_at_another_step_is_learned_one_value_at_a_time(start, monkeypatch, minutes, means):
    learned, step = {}, SelfConsumption.step
    live, first = start(SelfConsumption(SITE)), pd.Timestamp("2025-01-01", tz="UTC")

    def learn(self, actual, ago=0):
        if actual is not None:
            assert learned.setdefault(self.steps - 1 - ago, actual[0]) == actual[0]

    monkeypatch.setattr(SelfConsumption, "learn", learn)
    monkeypatch.setattr(SelfConsumption, "step", lambda c, *a: learn(c, a[-1]) or step(c, *a))
    for minute in range(0, 185, 5):
        ended = first + pd.Timedelta(minutes=minute - minutes)
        value = minute // 60 if minutes == 60 else minute // 5 - 5
        actual = {ended: value} if minute and minute % minutes == 0 else None
        live.update(first + pd.Timedelta(minutes=minute), 1.0, actual=actual)
    assert [learned[s] for s in range(4, 8)] == pytest.approx(means)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_schedule_follows_the_local_clock(start, guarded):
    site = SITE.replace(dt="1h")
    schedule = Schedule(site, np.where(np.arange(24)[:, None] == 4, 6.0, site.self_consumption))
    live = start(Guard(schedule, baseline=schedule) if guarded else schedule)
    at = pd.date_range("2025-10-24 13:00", periods=80, freq="h", tz="Europe/Berlin")
    answers = [live.update(now.isoformat(), 0.0, buy=0.3, sell=0.0) for now in at]
    assert [a["time"][11:16] for a in answers if a["levels"]["charge_to"]] == ["04:00"] * 3


def test_feeds_that_are_absent_give_usable_levels(start):
    answer = start(Adaptive(SITE)).update("2025-01-01", None)
    assert tuple(answer["levels"].values()) == SITE.self_consumption
    assert {"PRICE_MISSING", "MEASUREMENT_MISSING"} <= set(answer["status"])


def test_mistakes_in_a_batterys_message_are_refused(start):
    live, (actual, _) = start(Adaptive(SITE)), home(1)
    with pytest.raises(tm.TrustMPCError, match="its value now"):
        live.update("2025-03-29", {"2025-03-29": 1.0})
    with pytest.raises(tm.TrustMPCError, match="put the load first"):
        live.update("2025-03-29", 1.0, actual=actual[["solar", "load"]])


@pytest.mark.parametrize("stored", [1.6, 100, -999])
def test_a_charge_that_cannot_be_in_kwh_is_refused(start, stored):
    live = start(Adaptive(SITE))
    with pytest.raises(tm.TrustMPCError, match="stored energy in kWh"):
        live.update("2025-03-29", stored * SITE.capacity)
    assert "levels" in live.update("2025-03-29", 1.1 * SITE.capacity)


def test_a_tariff_stands_on_the_local_clock_until_another_price_comes(tmp_path):
    heard, path = [], tmp_path / "state.tmpc"

    def listen(stored, buy, sell, forecast):
        heard.append(buy.copy())
        return 0.0

    tm.battery.Policy(Battery(capacity=10, power=5, dt="1h"), listen).save(path)

    def prices(time, **news):
        tm.Live(path, "Europe/Berlin", policy=listen).update(time, 1.0, **news)
        return heard[-1][:8].tolist()

    first = prices("2025-03-01T00:00", buy="00:30=0.1,05:00=0.3", sell=0)
    assert first == [0.2, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3, 0.3]
    # Weeks later the clocks skip 02:00, and a series overrules one hour.
    later = prices("2025-03-30T00:00", buy={"2025-03-30T06:00": 0.9})
    assert later == [0.2, 0.1, 0.1, 0.1, 0.3, 0.9, 0.3, 0.3]
    assert prices("2025-03-31T00:00", buy=0.25) == [0.25] * 8
    with pytest.raises(tm.TrustMPCError, match="from each time of day on"):
        prices("2025-04-01T00:00", buy="25:00=0.1")


def test_with_a_tariff_a_message_needs_only_the_spot_price(start):
    tariff = tm.battery.Tariff(buy="(spot + 0.1) * 1.2", sell="spot", demand={"price": 5})
    controller = Adaptive(SITE.replace(modes="normal,hold,charge,cap"), tariff=tariff)
    (actual, spot), live = home(2), start(controller)
    run = backtest(controller, actual, prices={"spot": spot})
    for t, now in enumerate(actual.index[:90]):
        news = {0: {"spot": spot[:150]}, 40: {"prices": {"spot": spot}}}.get(t, {})
        answer = live.update(now, run.stored[t], actual=actual[max(t - 1, 0) : t], **news)
        assert answer["command"] == run.commands[t]._asdict()
    plan = json.loads(json.dumps(answer, allow_nan=False))["plan"]
    assert plan["buy"][0] == 0.36 and plan["stored"][0] == pytest.approx(run.stored[t], abs=1e-5)
    live.update(actual.index[90], 1.0, peaks=7)
    assert live.controller.peaks == (7,)
    with pytest.raises(tm.TrustMPCError, match=r"'buy' is no field of this controller; .* spot"):
        live.update(actual.index[91], 1.0, buy=0.3)


def test_feeds_in_the_wrong_unit_are_set_aside(start):
    live, at = start(Adaptive(SITE)), home(1)[0].index
    assert "FEED_REJECTED" in live.update(at[0], 1.0, buy=0.3, sell=5)["status"]
    assert "FEED_REJECTED" not in live.update(at[1], 1.0, sell=0.05)["status"]
    answer = live.update(at[2], 1.0, actual={at[1]: 800})
    assert "FEED_REJECTED" in answer["status"] and answer["guarantee"] == "monitored"
