"""Planning under demand charges, and their optimum, against CVXPY and cases solved by hand."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from trustmpc.battery import MPC, Adaptive, Battery, SelfConsumption, Tariff, backtest
from trustmpc.battery.demand.least_peaks import LeastPeaks
from trustmpc.battery.demand.outlook import mean_of_highest
from trustmpc.battery.demand.planning import PeakPlanning
from trustmpc.battery.model import Model

SITE = Battery(40, 20, 0.9)
ETA = 0.9**0.5
DAY_AND_NIGHT = [{"price": 0.10}, {"price": 0.16, "hours": "07:00-20:00"}]
PLAIN = Tariff(buy=DAY_AND_NIGHT, demand=[{"price": 18, "minutes": 60}])


def factory(days, seed=0, start="2025-01-01", noise=2.0):
    """20 kW at night and 50 by day, with 70 from 10:00 to 12:00."""
    times = pd.date_range(start, periods=24 * days, freq="h")
    shape = 20 + 30 * ((times.hour >= 7) & (times.hour < 18)) + 20 * (times.hour // 2 == 5)
    return pd.Series(shape + np.random.default_rng(seed).normal(0, noise, len(times)), times)


def monthly_peaks(grid, load):
    return pd.Series(np.asarray(grid), load.index).resample("MS").max().to_numpy()


def share_of_saving(run, load, tariff):
    idle = tariff.bill(load).total.sum()
    return (idle - run.bill) / (idle - run.optimal_bill)


def reference(load, demand_cost):
    """Return the least bill by CVXPY. `demand_cost` gives a cost and constraints for imports."""
    charge, discharge = (cp.Variable(len(load), bounds=[0, 20]) for _ in range(2))
    stored = cp.cumsum(ETA * charge - discharge / ETA)
    imports = cp.pos(load.to_numpy() + charge - discharge)
    cost, constraints = demand_cost(imports)
    buy = np.where((load.index.hour >= 7) & (load.index.hour < 20), 0.16, 0.10)
    problem = cp.Problem(
        cp.Minimize(buy @ imports + cost), [stored >= 0, stored <= 40, *constraints]
    )
    return problem.solve(cp.CLARABEL)


def least_bill(load, *charges):
    tariff = Tariff(buy=DAY_AND_NIGHT, demand=[{"minutes": 60} | charge for charge in charges])
    run = backtest(SelfConsumption(SITE, tariff=tariff), load)
    assert run.optimum_is_exact
    return run.optimal_bill


# Four days of January, and four lighter ones of February.
TURN = factory(8, start="2025-01-28") * np.repeat([1.0, 0.6], 96)
MONTHS = slice(0, 96), slice(96, 192)
AFTERNOON = np.flatnonzero(np.arange(96) % 24 // 6 == 2)


def top_three(imports):
    return cp.sum_largest(cp.max(cp.reshape(imports, (4, 24), "C"), axis=1), 3) / 3


@pytest.mark.parametrize(
    ("charges", "cost"),
    [
        (
            [{"price": 9}, {"price": 20, "hours": "12-18"}],
            lambda *months: sum(9 * cp.max(m) + 20 * cp.max(m[AFTERNOON]) for m in months),
        ),
        ([{"price": 9, "period": "year"}], lambda *months: 9 * cp.max(cp.hstack(months))),
        ([{"price": 9, "peaks": 3}], lambda *months: 9 * sum(map(top_three, months))),
        (
            [{"price": 9, "minutes": 120, "minimum": 40}],
            lambda *months: sum(9 * cp.maximum(cp.max(m[::2] + m[1::2]) / 2, 40) for m in months),
        ),
        (
            [{"price": 9, "ratchet": 0.8}],
            lambda a, b: 9 * cp.max(a) + 9 * cp.maximum(cp.max(b), 0.8 * cp.max(a)),
        ),
        (
            [{"tiers": [[45, 0.1], [np.inf, 9]]}],
            lambda *months: sum(0.1 * cp.max(m) + 8.9 * cp.pos(cp.max(m) - 45) for m in months),
        ),
    ],
    ids=["windows", "year", "three peaks", "long intervals", "ratchet", "tiers"],
)
def test_the_optimum_matches_cvxpy(charges, cost):
    expected = reference(TURN, lambda imports: (cost(*(imports[m] for m in MONTHS)), []))
    assert least_bill(TURN, *charges) == pytest.approx(expected, rel=1e-6)


def test_the_optimum_takes_the_best_pair_of_steps():
    steps = [[29, 10], [53, 11], [100, 40]]
    bills = [
        reference(
            TURN,
            lambda imports, pair=pair: (
                pair[0][1] + pair[1][1],
                [top_three(imports[m]) <= edge for m, (edge, _) in zip(MONTHS, pair, strict=True)],
            ),
        )
        for pair in itertools.product(steps[1:], steps)
    ]
    assert least_bill(TURN, {"steps": steps, "peaks": 3}) == pytest.approx(min(bills), rel=1e-6)


@pytest.mark.parametrize(("capacity", "peak"), [(10, 70 - 10 * ETA / 2), (200, 50)])
def test_the_least_peak_of_a_day_is_set_by_energy_or_by_power(capacity, peak):
    search = LeastPeaks(Model(SITE.replace(capacity=capacity)), 24, 1)
    search.load[:], search.windows[:], search.prices[:], search.count = factory(1, noise=0), 1, 1, 1
    search.search()
    assert peak <= search.caps[0] <= peak + 0.1


def test_the_mean_of_the_highest_days_matches_sorting():
    random = np.random.default_rng(0)
    for _ in range(100):
        earlier, later = (-np.sort(-random.random(random.integers(4))) for _ in range(2))
        cap = random.random()
        days = sorted([*earlier, cap, *np.maximum(later, cap)])
        found = mean_of_highest.py_func(3, earlier, later, cap, 0.0)
        assert found == pytest.approx(np.mean(days[-3:]))


@pytest.mark.parametrize(("seed", "size"), [(0, 0.01), (1, 1), (2, 1000)])
def test_adaptive_takes_most_of_the_saving_at_any_size(seed, size):
    load, site = size * factory(90, seed), Battery(40 * size, 20 * size, 0.9)
    run = backtest(Adaptive(site, tariff=PLAIN), load)
    assert share_of_saving(run, load, PLAIN) > 0.65
    assert (monthly_peaks(run.grid, load)[1:] < 60 * size).all()


@pytest.mark.parametrize("kind", [Adaptive, MPC])
def test_a_perfect_forecast_comes_near_the_optimum(kind):
    load = factory(59, noise=5, start="2025-01-01")
    run = backtest(kind(SITE, tariff=PLAIN), load, forecast=load)
    later = monthly_peaks(run.grid, load)[1]
    best = backtest(SelfConsumption(SITE, tariff=PLAIN), load["2025-02":])
    assert PLAIN.bill(pd.Series(run.grid, load.index)).total.iloc[1] < best.optimal_bill + 0.15 * (
        best.bill - best.optimal_bill
    )
    assert later < load["2025-02":].max() - 15


@pytest.mark.parametrize("seed", range(3))
def test_it_makes_no_peak_of_its_own_at_the_start_or_when_the_load_falls(seed):
    flat = pd.Series(np.random.default_rng(seed).normal(30, 0.3, 24 * 31), factory(31).index)
    falling = factory(120, seed) * np.interp(np.arange(24 * 120), [24 * 45, 24 * 85], [1, 0.3])
    for load in (flat, falling):
        run = backtest(Adaptive(SITE, tariff=PLAIN), load)
        assert (monthly_peaks(run.grid, load) <= 1.01 * monthly_peaks(load, load)).all()


def test_it_spends_the_battery_on_the_dear_window():
    charges = [{"price": 1}, {"price": 30, "hours": "14-18"}]
    load, tariff = factory(59), Tariff(buy=0.1, demand=charges)
    grid = pd.Series(backtest(Adaptive(SITE, tariff=tariff), load).grid, load.index)
    assert grid["2025-02":].between_time("14:00", "17:00").max() < 46


@pytest.mark.parametrize(("dear", "edge"), [(500, 60), (1.5, 100)])
def test_it_stays_on_a_step_only_if_that_pays(dear, edge):
    steps = [[30, 0], [60, 1], [100, dear]]
    # The cheap hours are those of the highest load, so the lower step forgoes cheap charging.
    buy = [{"price": 0.3}, {"price": 0.1, "hours": "10-12"}]
    load, tariff = factory(59), Tariff(buy=buy, demand=[{"steps": steps, "peaks": 3}])
    grid = pd.Series(backtest(Adaptive(SITE, tariff=tariff), load).grid, load.index)
    assert 0.8 * edge < grid["2025-02":].resample("D").max().nlargest(3).mean() <= edge


def test_a_ratchet_makes_a_small_charge_worth_keeping_to():
    buy, load, peaks = [{"price": 0.3}, {"price": 0.1, "hours": "10-12"}], factory(59), []
    for ratchet in (0, 1):
        tariff = Tariff(buy=buy, demand=[{"price": 3, "ratchet": ratchet}])
        peaks.append(backtest(Adaptive(SITE, tariff=tariff), load).grid.max())
    assert peaks[0] > 85
    assert peaks[1] < 75


@pytest.mark.parametrize(("value", "steps"), [(65535, 1), (np.nan, 48)], ids=["error code", "gap"])
def test_bad_actuals_do_not_spoil_the_next_month(value, steps):
    load = factory(59)
    controller, stored, peak = Adaptive(SITE, tariff=PLAIN), 0.0, 0.0
    reported = load.to_numpy().copy()
    reported[24 * 28 : 24 * 28 + steps] = value
    for t, time in enumerate(load.index):
        levels = controller.step(stored, time=time, actual=reported[t - 1] if t else None)
        wanted = max(stored - load.iloc[t] / ETA, min(stored, levels.hold_above), levels.charge_to)
        drawn = (wanted - stored) * (1 / ETA if wanted > stored else ETA)
        drawn = min(drawn, controller.command.import_cap - load.iloc[t], 20)
        drawn = max(drawn, -20, -stored * ETA)
        stored = max(stored + drawn * (ETA if drawn > 0 else 1 / ETA), 0.0)
        peak = max(peak, load.iloc[t] + drawn) if time.month == 2 else 0.0
    assert peak < 60


def test_without_a_demand_charge_its_kernels_are_not_built():
    parts = Adaptive(SITE, tariff=Tariff(buy=0.2)).loop.walk()
    assert not any(isinstance(part, PeakPlanning) for part in parts)
