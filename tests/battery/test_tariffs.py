"""Battery controllers under a tariff: the clock, the peaks that they follow, and the whole bill."""

from datetime import UTC, timedelta

import numpy as np
import pandas as pd
import pytest

import trustmpc as tm
from trustmpc.battery import (
    MPC,
    Adaptive,
    Battery,
    Guard,
    PeakShaving,
    Policy,
    SelfConsumption,
    Tariff,
    backtest,
)
from trustmpc.errors import TrustMPCError

SITE = Battery(6, 3, dt="30min")
# The clocks go back, and then a month ends.
TIMES = pd.date_range("2024-10-25", "2024-11-03", freq="30min", tz="Europe/Oslo")
RANDOM = np.random.default_rng(0)
LOAD = pd.Series(RANDOM.gamma(2.0, 1.0, len(TIMES)) - 0.5, TIMES)
SPOT = pd.DataFrame({"spot": 0.6 + 0.4 * np.sin(np.arange(len(TIMES)) / 7)}, TIMES)
NORWAY = Tariff.read("norway")
EVENING = {"price": 5, "hours": "16-21", "minutes": 30}
BUSINESS = Tariff(buy="spot", demand=[{"price": 10}, EVENING], fixed=7)
BUILDERS = {
    "Adaptive": lambda tariff: Adaptive(SITE, tariff=tariff),
    "PeakShaving": lambda tariff: PeakShaving(SITE, 3, 0.5, tariff=tariff),
    "Guard": lambda tariff: Guard(MPC(SITE), baseline=PeakShaving(SITE, 3), tariff=tariff),
}


def play(controller, run, steps, time=lambda t: TIMES[t]):
    """Return the levels of some steps, given the stored energy of a backtest."""
    spot, load = SPOT.spot.to_numpy(), [None, *LOAD]
    return [
        controller.step(run.stored[t], time=time(t), actual=load[t], prices={"spot": spot[t:]})
        for t in steps
    ]


@pytest.mark.parametrize("tariff", [NORWAY, BUSINESS], ids=["norway", "business"])
@pytest.mark.parametrize("name", BUILDERS)
def test_steps_and_a_saved_file_give_the_backtest(name, tariff, tmp_path):
    controller = BUILDERS[name](tariff)
    run = backtest(controller, LOAD, prices=SPOT)
    assert run.bill == pytest.approx(tariff.bill(pd.Series(run.grid, TIMES), SPOT).total.sum())
    assert run.optimal_bill <= run.bill
    levels = play(controller, run, range(300))
    controller.save(tmp_path / "saved.tmpc")
    loaded = tm.load(tmp_path / "saved.tmpc")
    assert loaded.tariff == tariff
    levels += play(loaded, run, range(300, len(TIMES)))
    np.testing.assert_allclose(levels, run.levels, atol=1e-9)


@pytest.mark.parametrize(
    "time",
    [
        lambda t: TIMES[t].to_pydatetime().astimezone(UTC),
        lambda t: TIMES[t].isoformat(),
        lambda t: TIMES[t] + timedelta(seconds=[-2, 600][t % 2]),
        lambda t: None,
    ],
)
def test_the_local_clock_is_kept_however_later_times_come(time):
    rule = PeakShaving(SITE, 2, tariff=Tariff(buy="spot", demand=EVENING))
    run = backtest(rule, LOAD, prices=SPOT)
    play(rule, run, [0])
    for t in range(1, 200):
        play(rule, run, [t], time)
        assert rule.command == run.commands[t]
        assert (rule.command.import_cap is not None) == (16 <= TIMES[t].hour < 21)


def test_a_later_time_skips_steps_and_a_naive_one_is_local():
    rule = backtest(SelfConsumption(SITE, tariff=BUSINESS), LOAD, prices=SPOT).controller
    peaks = rule.peaks
    rule.step(1.0, time="2024-11-04 00:00", prices={"spot": 1.0})
    assert (rule.steps, rule.peaks) == (len(TIMES) + 48, peaks)
    rule.step(1.0, time="2024-11-30T23:00Z", prices={"spot": 1.0})
    assert rule.peaks == peaks
    rule.step(1.0, time="2024-12-01T00:30+01:00", prices={"spot": 1.0})
    assert rule.peaks == (0, 0)


@pytest.mark.parametrize("late", [0, 5])
def test_it_follows_the_peaks_of_its_meter(late):
    run = backtest(PeakShaving(SITE, 3, tariff=BUSINESS), LOAD, prices=SPOT, late=late)
    grid = pd.Series(run.grid, TIMES)[: len(TIMES) - late]["2024-11-01":]
    wanted = grid.max(), grid.between_time("16:00", "20:59").max()
    assert run.controller.peaks == pytest.approx(wanted)
    swapped = Tariff(buy=0.2, demand=[EVENING | {"price": 9}, {"price": 1, "days": "Mon"}])
    assert run.controller.replace(tariff=swapped).peaks == pytest.approx((wanted[1], 0))
    assert run.controller.replace(tariff=None).peaks == ()


def test_revised_actuals_replace_provisional_zeros():
    tariff = NORWAY.replace(buy={"tiers": [[50, 0.1], [np.inf, 0.2]]}, sell=0)
    run = backtest(SelfConsumption(SITE, tariff=tariff), LOAD[:100])
    rule = SelfConsumption(SITE, tariff=tariff)
    for t in range(100):
        rule.step(run.stored[t], time=TIMES[t], actual=0.0)
        for ago in (2, 1, 0) if t == 99 else (2,) if t >= 2 else ():
            rule.learn(LOAD.iloc[t - ago], ago)
    assert rule.peaks == pytest.approx(run.controller.peaks)
    assert rule.loop.meter.tiers.used == pytest.approx(run.grid.clip(min=0).sum() / 2)


def test_an_error_code_is_not_taken_for_a_peak():
    load = LOAD.mask(TIMES[-9] == TIMES, 65535.0)
    assert (
        max(backtest(SelfConsumption(SITE, tariff=BUSINESS), load, prices=SPOT).controller.peaks)
        < 20
    )


def test_peak_shaving_holds_the_larger_of_its_limit_and_the_peak():
    times = pd.date_range("2025-01-31 21:30", periods=7, freq="30min")
    load = pd.Series([1.0, 1, 9, 7, 1, 1, 5], times)
    rule = PeakShaving(SITE.replace(efficiency=1), 3, tariff=Tariff.read("business"))
    assert backtest(rule, load, stored=2.0).grid.tolist() == [3, 3, 6, 6, 4, 3, 3]


def test_the_user_can_state_the_peaks():
    rule = PeakShaving(SITE, 3, tariff=BUSINESS)
    with pytest.raises(TrustMPCError, match="pass time="):
        rule.set_peaks(8)
    rule.set_peaks([8, 5], time="2024-11-10")
    rule.step(1.0, time="2024-11-12 17:00", prices={"spot": 1.0})
    assert rule.command.import_cap == 5
    rule.set_peaks(LOAD)
    rule.step(1.0, time="2024-11-13 03:00", prices={"spot": 1.0})
    assert rule.command.import_cap == pytest.approx(LOAD["2024-11-01":].max())


@pytest.mark.parametrize(("load", "price"), [(1.0, 0.11), (2.0, 0.13)])
def test_tiers_are_planned_at_the_price_that_the_month_will_end_in(load, price):
    tariff, seen = Tariff(buy={"tiers": [[1000, 0.11], [np.inf, 0.13]]}), []
    policy = Policy(SITE, lambda stored, buy, sell, forecast: seen.append(buy[0]) or 0.0)
    times = pd.date_range("2025-01-01", periods=31 * 48, freq="30min")
    run = backtest(Guard(policy, tariff=tariff), pd.Series(load, times))
    assert seen[1:] == pytest.approx([price] * (len(times) - 1))
    assert run.bill == pytest.approx(run.optimal_bill)
    assert run.bill == pytest.approx(744 * load * price - 1000 * (price - 0.11))
    assert run.controller.guarantee == "monitored"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prices": {"spot": 1.0}}, "needs the time"),
        ({"time": TIMES[0]}, "use 'spot'"),
        ({"time": 5, "prices": {"spot": 1.0}}, "pass a datetime"),
        ({"time": TIMES[0], "buy": 0.3, "sell": 0.0}, "leave out buy and sell"),
    ],
)
def test_a_step_that_cannot_be_priced_changes_nothing(arguments, message):
    rule = SelfConsumption(SITE, tariff=NORWAY)
    with pytest.raises(TrustMPCError, match=message):
        rule.step(1.0, **arguments)
    assert rule.steps == 0


def test_a_backtest_needs_dates_at_the_step_of_the_battery():
    rule = SelfConsumption(SITE, tariff=Tariff.read("night"))
    with pytest.raises(TrustMPCError, match="needs dates"):
        backtest(rule, LOAD.to_numpy())
    with pytest.raises(TrustMPCError, match="dt='60min'"):
        backtest(rule, LOAD[::2])


def test_too_long_a_history_is_refused_under_a_demand_charge():
    load = pd.Series(1.0, pd.date_range("2020-01-01", periods=600_001, freq="min"))
    tariff = tm.battery.Tariff(buy=0.3, demand=[{"price": 10}])
    rule = tm.battery.SelfConsumption(tm.battery.Battery(10, 5, dt="1min"), tariff=tariff)
    with pytest.raises(tm.TrustMPCError, match="the limit is 600,000; use fewer years"):
        tm.battery.backtest(rule, load)
