"""The plan, the set-points, the bound on the bill, and true houses with failing sensors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import trustmpc as tm
from benchmarks.heating import LOGGED, SCHEDULES, hindsight_saving, trial
from benchmarks.houses import HOUSES
from examples.house import made_up_weather
from trustmpc import Status, heating
from trustmpc.heating.balance import MASS_HOURS, Balance
from trustmpc.heating.planner import Planner
from trustmpc.tariffs import Tariff

HOUSE = heating.House(loss=0.2, power=9, dt="1h")
WEATHER = made_up_weather(LOGGED + 24 * 21)
PEAK = np.resize(np.where((np.arange(24) >= 17) & (np.arange(24) < 21), 0.3, 0.1), len(WEATHER))
TRUE = HOUSES["brick, air heat pump"]


@pytest.mark.parametrize("seed", range(20))
def test_the_plan_is_that_of_highs(seed):
    rng, n = np.random.default_rng(seed), 24
    coefficients = HOUSE.coefficients * rng.uniform(0.3, 3, 9)
    capacities, loss, rates = coefficients[:4], coefficients[4:6].sum(), 1 - np.exp(-1 / MASS_HOURS)
    planner, start = Planner(Balance(coefficients, 3600, False), n), rng.uniform(20.9, 21.1, 4)
    planner.price[:], planner.load[:] = rng.uniform(-0.02, 0.4, n), -loss * rng.uniform(0, 10, n)
    planner.most[:], planner.comfort[:], planner.room[:], planner.rise[:] = 30 * loss, 21, 2, 1

    def heat_and_stored(temperatures):
        masses, heat = start.copy(), []
        for temperature, load in zip(temperatures, planner.load, strict=True):
            change = rates * (temperature - masses)
            masses += change
            heat.append(loss * temperature + capacities @ change + load)
        return np.r_[heat, capacities @ masses]

    offset = heat_and_stored(np.zeros(n))
    slopes = np.column_stack([heat_and_stored(row) - offset for row in np.eye(n)])
    weights, rise = np.r_[planner.price, -planner.price.mean()], np.diff(np.eye(n), axis=0)
    limits = np.r_[30 * loss - offset[:n], offset[:n], np.ones(n - 1)]
    best = linprog(weights @ slopes, np.r_[slopes[:n], -slopes[:n], rise], limits, bounds=(21, 23))
    planner.plan(start)
    assert weights @ slopes @ planner.temperature == pytest.approx(best.fun, abs=1e-7)
    assert_allclose(planner.heat, heat_and_stored(planner.temperature)[:n], atol=1e-8)


@pytest.mark.parametrize("cooling", [False, True])
@pytest.mark.parametrize("minutes", [30, 60])
@pytest.mark.parametrize("comfort", [21.3, "06:30=21,09:00=19,16:00=21,22:00=18"])
def test_set_points_keep_their_promises_on_wild_feeds(comfort, minutes, cooling):
    rng, day, sign = np.random.default_rng(minutes), 1440 // minutes, 1 - 2 * cooling
    controller = heating.Adaptive(HOUSE.replace(dt=60 * minutes), comfort, cooling=cooling)
    outdoor, played, own = 21 - sign * 15, [], []

    def spoiled(values):
        return np.where(rng.random(np.shape(values)) < 0.03, rng.choice([np.nan, 1e9, -99]), values)

    for _ in range(6 * day):
        indoor = (played[-1] if played else 21) + 0.3 * rng.normal()
        price, forecast = rng.exponential(0.2, day) - 0.02, outdoor + 10 * rng.normal(size=day)
        feeds = indoor, price, forecast, outdoor, 3 * rng.random()
        played.append(controller.step(*map(spoiled, feeds)))
        own.append(controller.comfort_now)
        assert controller.credit >= -1e-9
    played, own = sign * np.array(played), sign * np.array(own)
    assert (own <= played).all() and (played <= own + 2).all() and (played > own).mean() > 0.05
    assert (np.diff(played) <= np.maximum(np.diff(own), 1) + 1e-9).all()
    assert not (played[played > own] % 0.5).any()
    assert np.convolve(np.diff(played) != 0, np.ones(day)).max() <= 12


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("slack", [0.0, 0.02])
def test_prices_that_never_come_cost_no_more_than_the_bound(slack, seed):
    def bills(slack):
        """Return our bill and the thermostat's, when a peak is always two hours away."""
        rng, controller = np.random.default_rng(seed), heating.Adaptive(HOUSE, slack=slack)
        true = Balance(HOUSE.coefficients, 3600, False)
        masses, lagged, totals, used = np.full((2, 4), 21.0), np.zeros(2), np.zeros(2), None
        for _ in range(24 * 20):
            price = rng.uniform(0.1, 0.2)
            setpoint = controller.step(masses[0, 0], [price, 0.1] + [9.0] * 22, [0.0], 0.0, used)
            load = true.load(lagged, 0.0, 0.0) + rng.normal()
            used, own = (
                true.thermostat(m, load, s, 9.0)
                for m, s in zip(masses, (setpoint, 21.0), strict=True)
            )
            totals += price * np.array([used, own])
        return totals

    (ours, own), allowance = bills(slack), 0.2 * 2 * (HOUSE.capacity + HOUSE.loss)
    assert ours <= (1 + slack) * own + allowance * 1.1 < bills(None)[0]


def test_flat_prices_leave_the_thermostat_alone():
    run = heating.backtest(heating.Adaptive(HOUSE, "06:00=21,22:00=18"), WEATHER[:240, 0], 0.2)
    assert_array_equal(run.setpoint, run.thermostat.setpoint)
    assert run.setpoint[[5, 6, 21, 22]].tolist() == [18, 21, 21, 18]


def test_cooling_saves_as_heating_does():
    heated = heating.backtest(heating.Adaptive(HOUSE), WEATHER[:480, 0], PEAK[:480])
    # Gains warm the house in both, which moves the mirror by twice their 3 K.
    cooled = heating.backtest(
        heating.Adaptive(HOUSE, cooling=True), 36 - WEATHER[:480, 0], PEAK[:480]
    )
    assert cooled.bill == pytest.approx(heated.bill, rel=0.005)
    assert cooled.bill < 0.95 * cooled.thermostat.bill and cooled.setpoint.max() == 21


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_a_true_house_gets_most_of_the_possible_saving(schedule):
    found, case = trial(TRUE, WEATHER, PEAK, schedule)
    assert found["saving"] > 0.85 * hindsight_saving(*case) > 0.04
    assert found["cold"] < 1.1 and found["mass shown"] > 0.85


@pytest.mark.parametrize("stuck_at", [np.nan, 0.0, 16.0, 21.0, 26.0, 85.0])
def test_a_failed_sensor_hands_the_house_back_to_its_schedule(stuck_at):
    found, _ = trial(
        TRUE, WEATHER, PEAK, SCHEDULES["setback"], sensor=lambda t, x: stuck_at if t > 100 else x
    )
    assert found["cold"] < 1.1 and found["saving"] > 0
    assert not found["raised"][150:].any()


@pytest.mark.parametrize("above", [0.5, 1, 3])
def test_a_frozen_thermostat_is_not_driven_for_long(above):
    """Its own sensor has frozen, so any set-point above that reading means full power."""
    controller = heating.Adaptive(HOUSE, above=above)
    played = [controller.step(21.0, PEAK[t : t + 24], [0.0], 0.0, 3.6) for t in range(100)]
    assert 0 < np.sum(np.array(played) - 21) <= 4 + above
    assert Status.MEASUREMENT_MISSING in controller.status


@pytest.mark.parametrize("offset", [-1.5, 1.5])
def test_a_sensor_in_another_room_costs_little(offset):
    found, shifted = (
        trial(TRUE, WEATHER, PEAK, SCHEDULES["setback"], sensor=lambda t, x, by=by: x + by)[0]
        for by in (0, offset)
    )
    assert shifted["saving"] > 0.9 * found["saving"]


def test_control_comes_back_with_the_sensor():
    def sensor(t, reading):
        return 21.0 if 100 < t < 200 else reading

    found, _ = trial(TRUE, WEATHER, PEAK, SCHEDULES["fixed"], sensor=sensor)
    assert found["raised"][200:224].any() and not found["raised"][150:200].any()


def test_without_prices_or_weather_it_plays_the_schedule_and_says_why():
    controller = heating.Adaptive(HOUSE)
    assert controller.step(21.0, None, [0.0] * 24) == 21 and controller.plan is None
    assert (controller.status, controller.guarantee) == (Status.PRICE_MISSING, "monitored")
    controller.reset()
    assert controller.step(21.0, [0.1, 9.0], None) == 21
    assert (controller.status, controller.guarantee) == (Status.FORECAST_MISSING, "guaranteed")


def test_a_tariff_and_a_schedule_follow_the_local_clock_through_its_change():
    times = pd.date_range("2025-03-24", periods=336, freq="h", tz="Europe/Berlin")
    rates = [{"price": "spot"}, {"hours": "17:00-21:00", "price": "spot + 0.2"}]
    tariff, outdoor = Tariff(timezone="Europe/Berlin", buy=rates), pd.Series(0.0, times)
    spot, peak = pd.DataFrame({"spot": 0.1}, times), (times.hour >= 17) & (times.hour < 21)
    controller = heating.Adaptive(HOUSE, "06:00=21,22:00=18", tariff=tariff)
    run = heating.backtest(controller, outdoor.tz_convert("UTC"), prices=spot)
    assert_allclose(run.price, 0.1 + 0.2 * peak)
    assert_array_equal(run.thermostat.setpoint == 21, (times.hour >= 6) & (times.hour < 22))
    assert (run.setpoint[times.hour == 16] == 23).all() and (run.setpoint[peak] == 21).all()


@pytest.mark.parametrize(
    ("tariffs_zone", "times_zone"),
    [("UTC", "Europe/London"), ("Europe/London", "UTC"), ("Europe/London", "Etc/UTC")],
)
def test_the_schedule_keeps_the_houses_clock_if_the_tariff_has_another(tariffs_zone, times_zone):
    tariff = Tariff(buy=0.2, timezone=tariffs_zone)
    controller = heating.Adaptive(HOUSE, "06:00=21,22:00=18", tariff=tariff)
    morning = pd.date_range("2025-04-10 05:00", periods=2, freq="h", tz="Europe/London")
    assert [controller.step(18.0, time=t) for t in morning.tz_convert(times_zone)] == [18, 21]


def test_it_runs_by_the_clock_and_a_message_changes_the_schedule(tmp_path):
    heating.Adaptive(HOUSE).save(path := tmp_path / "house.tmpc")
    live, feeds = tm.Live(path), {"price": "17:00=0.3,21:00=0.1"}
    past = {"actual": {"2025-01-06T14:00+01:00": 0.0}, "used": {"2025-01-06T14:00+01:00": 3.6}}
    answer = live.update("2025-01-06T15:00+01:00", 21.0, **feeds, **past)
    assert (answer["setpoint"], answer["comfort"], len(answer["plan"]["used"])) == (22, 21, 24)
    with pytest.raises(tm.TrustMPCError, match="comfort"):
        live.update("2025-01-06T16:00+01:00", 22.0, comfort=70)
    assert (
        live.update("2025-01-06T17:00+01:00", 22.0, comfort="06:00=20,18:00=17")["setpoint"] == 20
    )
    assert tm.Live(path).update("2025-01-06T19:00+01:00", 21.0)["setpoint"] == 17


def test_replace_keeps_what_was_learned_of_the_house():
    heavy = HOUSE.replace(loss=0.3, power=14)
    run = heating.backtest(heating.Adaptive(HOUSE), WEATHER[:500, 0], PEAK[:500], plant=heavy)
    changed = run.controller.replace(comfort=20, above=1)
    assert changed.learned_house.loss == pytest.approx(0.3, rel=0.03)
    assert changed.credit == run.controller.credit and changed.step(21.0, [0.1, 9.0]) <= 21
    assert run.controller.replace(power=5).learned_house.power == 5


def test_bad_arguments_are_named():
    for build, message in [
        (lambda: heating.Adaptive(HOUSE, [21, 18]), "comfort has 2 values"),
        (lambda: heating.Adaptive(HOUSE, above=23), "difference in kelvins"),
        (lambda: heating.Adaptive(HOUSE).step(21, 0.1, np.zeros((24, 2))), "no solar"),
        (lambda: heating.Adaptive(HOUSE).step([21, 22], 0.1), "one number"),
        (lambda: heating.Adaptive(HOUSE, tariff=Tariff(buy=0.1)).step(21), "needs the time"),
        (lambda: heating.Adaptive(HOUSE, tariff=Tariff(buy=0.1)).step(21, 0.1), "leave out price"),
    ]:
        with pytest.raises(tm.TrustMPCError, match=message):
            build()


def test_a_tariffs_only_named_price_may_be_a_bare_series():
    times = pd.date_range("2025-01-06", periods=96, freq="h")
    outdoor, spot = pd.Series(0.0, times), pd.Series(0.1 + 0.2 * (times.hour > 16), times)
    controller = heating.Adaptive(HOUSE, tariff=Tariff(buy="spot + 0.1"))
    bare, named = (heating.backtest(controller, outdoor, prices=p) for p in (spot, {"spot": spot}))
    assert bare.bill == named.bill and np.allclose(bare.price, spot + 0.1)


@pytest.mark.parametrize("start", ["2025-03-28", "2025-10-24"])
def test_prices_come_out_at_the_same_local_time_after_a_clock_change(start, monkeypatch):
    times = pd.date_range(start, periods=24 * 6, freq="h", tz="Europe/Berlin")
    known, step = [], heating.Adaptive.step

    def counting(self, indoor, price, *others, **options):
        known.append(len(price))
        return step(self, indoor, price, *others, **options)

    monkeypatch.setattr(heating.Adaptive, "step", counting)
    weather = pd.Series(0.0, times)
    heating.backtest(heating.Adaptive(HOUSE), weather, PEAK[: len(times)], published=13)
    assert times[1:][np.diff(known) > 0].hour.tolist()[:5] == [13] * 5


@pytest.mark.parametrize(
    ("terms", "guarantee"),
    [({}, "guaranteed"), ({"minimum_bill": 50}, "monitored"), ({"minimum_daily": 2}, "monitored")],
)
def test_nothing_is_guaranteed_under_a_minimum_bill(terms, guarantee):
    controller = heating.Adaptive(HOUSE, tariff=Tariff(buy=0.2, **terms))
    controller.step(21.0, None, [0.0] * 24, time=pd.Timestamp("2025-01-06"))
    assert controller.guarantee == guarantee
