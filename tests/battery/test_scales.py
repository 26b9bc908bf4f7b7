"""A feed in the wrong unit is refused or set aside, and real extremes are kept."""

import numpy as np
import pandas as pd
import pytest

from tests.battery.test_peak_planner import PLAIN, factory
from trustmpc import Status, TrustMPCError
from trustmpc.battery import Adaptive, Battery, SelfConsumption, backtest
from trustmpc.battery.demo import generated_home

SITE = Battery(10, 5)
ACTUAL, BUY, SELL, _ = generated_home(20)


def rejected(buy, sell, load=1.0, ahead=24, site=SITE):
    """Return the steps at which a controller that is told `ahead` prices sets a feed aside."""
    buy, sell, load = (np.array(each, float) for each in np.broadcast_arrays(buy, sell, load))
    controller, found = SelfConsumption(site), []
    for t in range(len(buy)):
        controller.step(5.0, buy[t : t + ahead], sell[t : t + ahead], actual=load[t])
        found.append(Status.FEED_REJECTED in controller.status)
    return np.array(found)


@pytest.mark.parametrize(
    ("load", "buy", "sell", "cause"),
    [
        (ACTUAL, BUY, 5.0, "in cents"),
        (ACTUAL, BUY, 100 * SELL, "in cents"),
        (ACTUAL, 8.5, 0.15, "in cents"),
        (ACTUAL, 1000 * BUY, SELL, "for a MWh"),
        (1000 * ACTUAL, BUY, SELL, "load in kW"),
    ],
)
def test_a_backtest_refuses_a_wrong_unit(load, buy, sell, cause):
    with pytest.raises(TrustMPCError, match=cause):
        backtest(SelfConsumption(SITE), load, buy, sell)


@pytest.mark.parametrize(
    ("buy", "sell"), [(30, 8), (70, 5), (0.35, 0.005), (8.5, 0), (0.2, 0.6), (0, 0.1), (-0.1, 0.05)]
)
def test_other_currencies_and_odd_contracts_pass(buy, sell):
    run = backtest(SelfConsumption(SITE), ACTUAL, buy, sell)
    assert not run.steps_with(Status.FEED_REJECTED).any()


@pytest.mark.parametrize("ahead", [1, 11, 24])
@pytest.mark.parametrize("factor", [(1, 100), (100, 1), (1000, 1)])
def test_a_price_that_turns_to_another_unit_is_set_aside_until_it_is_right(ahead, factor):
    buy, sell = np.full(400, 0.3), np.full(400, 0.05)
    buy[100:300] *= factor[0]
    sell[100:300] *= factor[1]
    found = rejected(buy, sell, ahead=ahead)
    assert found[110:300].all() and not found[:85].any() and not found[300:].any()
    assert rejected(buy[100:200], sell[100:200], ahead=ahead).all()


@pytest.mark.parametrize("ahead", [1, 24])
@pytest.mark.parametrize(("step", "each"), [("1h", 1), ("15min", 4)])
def test_spikes_are_kept(ahead, step, each):
    hour, site = np.arange(24 * 8 * each) // each, SITE.replace(dt=step)
    evenings = np.where((hour > 48) & (hour % 24 >= 16) & (hour % 24 < 21), 17.0, 0.0)
    days = np.where((hour > 48) & (hour < 150), 9.0, 0.0)
    for buy, sell in ((0, evenings), (evenings, 0), (evenings, evenings), (days, days)):
        assert not rejected(0.3 + buy, 0.05 + sell, ahead=ahead * each, site=site).any()


def test_real_spot_prices_are_kept(shared):
    spot = pd.read_csv(shared("data/epf_de_prices.csv")).iloc[:9000, 1].to_numpy() / 1000
    for buy, sell in ((spot, spot), (spot + 0.15, spot), (spot, 0.05), (25 * spot + 2, 25 * spot)):
        assert not rejected(buy, sell).any()


def test_a_load_in_watts_is_set_aside_and_a_large_one_is_not():
    load = ACTUAL[:, 0].copy()
    load[50:60], load[100:300] = 22.0, 800 * load[100:300]
    found = rejected(0.3, 0.05, load)
    assert found[100:300].all() and not found[:100].any() and not found[300:].any()
    assert not rejected(0.3, 0.05, 800 * ACTUAL[:, 0], site=SITE.replace(import_limit=2000)).any()


def test_with_a_price_in_cents_it_plays_the_baseline_and_promises_nothing():
    controller = backtest(Adaptive(SITE), ACTUAL, BUY, SELL).controller
    credit = controller.credit
    for t in range(48):
        levels = controller.step(5.0, BUY[t : t + 24], np.full(24, 5.0), actual=ACTUAL[t])
        assert levels == SITE.self_consumption and controller.guarantee == "monitored"
    assert controller.credit <= credit + 1


@pytest.mark.parametrize("modes", [None, ("normal", "hold", "charge")])
@pytest.mark.parametrize("false", [1500.0, 5000.0, 65535.0])
def test_one_false_load_does_not_become_the_months_peak(false, modes):
    site, load = Battery(160, 120, 0.9, modes=modes), factory(50)
    past, rest = load[:900], load[901:]
    peaks = []
    for reading in load.iloc[899], false:
        run = backtest(Adaptive(site, tariff=PLAIN), past)
        run.controller.step(80.0, actual=reading)
        assert (Status.FEED_REJECTED in run.controller.status) == (reading == false)
        assert run.controller.peaks[0] < 100
        peaks.append(backtest(run.controller, rest, warm_start=True).peak_import)
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("size", [15, 40])
def test_a_large_load_counts_as_the_peak_if_it_is_the_first_or_keeps_coming(size):
    for quiet in 0, 48:
        load = factory(4) * 0 + 1
        load.iloc[quiet:] = size * SITE.power
        run = backtest(SelfConsumption(SITE, tariff=PLAIN), load[:58])
        assert run.controller.peaks[0] == pytest.approx(size * SITE.power, rel=0.1)
        assert run.steps_with(Status.FEED_REJECTED).sum() <= (4 if quiet else 0)
