"""Bills against pandas, written from the definitions, and against NREL's SAM."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from trustmpc.errors import TrustMPCError
from trustmpc.tariffs import BillingCalendar, Peaks, Tariff

TIMES = pd.date_range("2023-09-10", "2025-02-02", freq="15min", tz="Europe/Oslo", inclusive="left")
RANDOM = np.random.default_rng(0)
SEASON = 1.2 + np.cos(np.arange(len(TIMES)) / 5000)
GRID = pd.Series(RANDOM.gamma(2.0, SEASON) - 1.0, TIMES).mask(RANDOM.random(len(TIMES)) < 0.01)
IMPORT = GRID.clip(lower=0).fillna(0)
STEPS = [[2, 83], [5, 147], [7, 252], [9, 371]]


def monthly(series):
    return series.groupby(series.index.tz_localize(None).to_period("M"))


def assert_same(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-7)


def test_formulas_follow_the_local_clock_and_its_holidays():
    hours = pd.date_range("2023-09-01", "2025-03-01", freq="h", tz="UTC")
    prices = pd.DataFrame({"spot": RANDOM.normal(0.1, 0.1, len(hours))}, hours)
    tariff = Tariff(
        timezone="Europe/Oslo",
        holidays=["2024-06-03"],
        buy=[
            {"price": "(spot + 0.14) * 1.21"},
            {"months": "Jun-Sep", "days": "Mon-Fri", "hours": "16:00-21:00", "price": "spot + 1"},
        ],
        sell="buy / 2",
    )
    spot = prices.spot.reindex(TIMES, method="ffill")
    dear = TIMES.month.isin(range(6, 10)) & (TIMES.day_of_week < 5) & TIMES.hour.isin(range(16, 21))
    buy = ((spot + 0.14) * 1.21).mask(dear & (TIMES.normalize() != "2024-06-03"), spot + 1)
    wanted = monthly(GRID * buy.where(GRID > 0, buy / 2) / 4).sum()
    bill = tariff.bill(GRID.tz_convert("UTC"), prices)
    assert [*bill] == ["energy", "demand", "fixed", "minimum", "total"]
    assert bill.index.equals(wanted.index)
    assert_same(bill.total, wanted)


def test_a_step_across_a_change_of_price_pays_the_mean():
    buy, _ = Tariff.read("night").prices(pd.date_range("2025-01-01", periods=2, freq="h"), 3600)
    assert_same(buy, [0.195, 0.09])


@pytest.mark.parametrize("per", ["month", "day", "kW"])
@pytest.mark.parametrize("sell", [0.0, "buy"])
def test_tiers(per, sell):
    edge = {"month": 1000, "day": 30, "kW": 50}[per]
    tariff = Tariff(buy={"tiers": [[edge, 0.11], [np.inf, 0.13]], "tiers_per": per}, sell=sell)
    used = monthly(GRID if sell else IMPORT).sum() / 4
    days = monthly(pd.Series(TIMES.day, TIMES)).nunique()
    edge = edge * {"month": 1, "day": days, "kW": monthly(GRID).max()}[per]
    assert_same(tariff.bill(GRID).energy, 0.11 * used + 0.02 * (used - edge).clip(lower=0))


def wanted_demand(kind):
    peaks = monthly(IMPORT).max()
    if kind == "window":
        inside = TIMES.month.isin([11, 12, 1]) & (TIMES.day_of_week < 5) & (TIMES.hour >= 16)
        return (10 * monthly(IMPORT[inside]).max().clip(lower=15)).reindex(peaks.index).fillna(0)
    if kind == "year":
        so_far = 100 * peaks.groupby(peaks.index.year).cummax()
        return so_far.groupby(peaks.index.year).diff().fillna(so_far)
    if kind == "ratchet":
        billed = np.fmax(peaks, 0.8 * peaks.shift().rolling(11, min_periods=1).max())
        return 10 * billed * peaks.index.month.isin(range(3, 9))
    if kind == "tiers":
        return 10 * peaks - 4 * (peaks - 12).clip(lower=0)
    daily = IMPORT.resample("h").mean().resample("D").max()
    mean = monthly(daily).apply(lambda days: days.nlargest(3).mean())
    if kind == "mean":
        return 10 * mean
    return np.select([mean <= edge for edge, _ in STEPS], [charge for _, charge in STEPS], 371)


CHARGES = {
    "window": {
        "price": 10,
        "months": "Nov-Jan",
        "days": "Mon-Fri",
        "hours": "16-24",
        "minimum": 15,
    },
    "year": {"price": 100, "period": "year"},
    "ratchet": {"price": 10, "ratchet": 0.8, "months": "Mar-Aug"},
    "tiers": {"tiers": [[12, 10], [np.inf, 6]]},
    "mean": {"price": 10, "minutes": 60, "peaks": 3},
    "steps": {"steps": STEPS, "minutes": 60, "peaks": 3},
}


@pytest.mark.parametrize("kind", CHARGES)
def test_demand_charges(kind):
    tariff = Tariff(demand=CHARGES[kind])
    assert_same(tariff.bill(GRID).demand, wanted_demand(kind))
    # With no zone, one hour of the year is missing and another comes twice.
    assert_same(tariff.bill(GRID.tz_localize(None)).demand, wanted_demand(kind))


def test_charges_add_up_and_the_minimum_tops_a_month_up():
    tariff = Tariff(buy=0.2, demand=[*CHARGES.values()], fixed=3, fixed_daily=1, minimum_bill=1000)
    bill = pickle.loads(pickle.dumps(tariff)).bill(GRID)
    assert_same(bill.demand, sum(np.array(wanted_demand(kind)) for kind in CHARGES))
    assert bill.fixed.iloc[:2].tolist() == pytest.approx([3 + 21, 3 + 31])
    assert 0 < np.count_nonzero(bill.minimum) < len(bill)
    assert_same(bill.total, (bill.energy + bill.demand + bill.fixed).clip(lower=1000))


def test_what_a_planner_is_told_comes_true():
    tariff = Tariff(demand=[*CHARGES.values(), CHARGES["mean"] | {"minimum": 6}])
    times, grid = TIMES[1500:6000], IMPORT.to_numpy()[1500:6000]
    calendar, peaks = BillingCalendar.over(tariff, times, 900), Peaks(tariff, 900)
    charges = range(peaks.count)
    for step, power in enumerate(grid):
        peaks.open(calendar, step)
        if step % 4 == 3:  # The last step of an hour settles its mean.
            means = [(peaks.so_far(calendar, step, c) + power) / peaks.span[c] for c in charges]
            told = [peaks.due(c, peaks.demand_with(c, means[c])) for c in charges]
            free = [power <= peaks.allowed(calendar, step, c, peaks.free(c)) for c in charges]
            before = np.maximum(peaks.peak, peaks.floor)
        peaks.record(calendar, step, power)
        for c in charges if step % 4 == 3 else ():
            if calendar.counts(step, c):
                assert told[c] == pytest.approx(peaks.due(c, peaks.peak[c]))
                assert not free[c] or peaks.peak[c] <= before[c] + 1e-9
    november = times.get_loc("2023-11-01 00:00")
    assert calendar.period_end(1000, 0) == november
    assert [calendar.days_left(november, c) for c in (0, 1)] == [21, 60]


@pytest.mark.parametrize(
    ("grid", "prices", "message"),
    [
        (GRID.to_numpy(), None, "needs dates"),
        (pd.concat([GRID, GRID]), None, "repeat or go back"),
        (GRID, None, "use 'spot'"),
        (GRID, {"spot": IMPORT[:1000]}, "no price at 2023-09-20 10:00"),
        (GRID, {"spot": IMPORT[:1000].tz_localize(None)}, "time zone"),
        (GRID.resample("25min").mean(), {"spot": 1.0}, "steps of 25 minutes"),
    ],
)
def test_a_bill_that_cannot_be_right_is_refused(grid, prices, message):
    with pytest.raises(TrustMPCError, match=message):
        Tariff.read("norway").bill(grid, prices)


def test_the_rate_database_agrees_with_sam_to_the_cent(shared):
    load = pd.read_csv(shared("data/load_de_metalworks.csv"), index_col=0, parse_dates=True)
    for name, wanted in json.loads(shared("data/urdb/expected.json").read_text()).items():
        bill = Tariff.read(shared(f"data/urdb/{name}")).bill(load.load_kw).sum()
        assert bill[[*wanted]].to_dict() == pytest.approx(wanted, abs=0.00501), name
