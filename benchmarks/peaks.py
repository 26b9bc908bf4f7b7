"""Batteries under demand charges: the share of the optimum's saving, and speed beside HiGHS."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.bills import HOME, SITES, WarmHighs, read
from benchmarks.modes import THREE, changes_a_day
from benchmarks.timing import data_file, table
from trustmpc.battery import MPC, Adaptive, Battery, PeakShaving, SelfConsumption, Tariff
from trustmpc.battery.backtest import replay, without_battery
from trustmpc.battery.history import History
from trustmpc.battery.rules import Rule, best_rule

BUSINESSES = {
    "metalworks": "de_metalworks",
    "furniture shop": "de_furniture_shop",
    "office": "de_office_medium",
    "school": "de_school_large",
    "steel": "kr_steel",
}
DAY_AND_NIGHT = [{"price": 0.10}, {"price": 0.16, "hours": "07:00-20:00"}]
SCOREBOARD = Tariff(buy=DAY_AND_NIGHT, demand=[{"price": 18, "minutes": 15}])
STEPS = [[2, 83], [5, 147], [10, 252], [15, 371], [20, 490]]


@dataclass
class Case:
    name: str
    site: Battery
    actual: pd.DataFrame | pd.Series
    tariff: Tariff
    prices: dict | None = None

    @cached_property
    def history(self):
        return History.of(self.site, self.actual, tariff=self.tariff, prices=self.prices)

    @cached_property
    def idle(self):
        return without_battery(self.history)

    def run(self, kind, *arguments, **options):
        return replay(kind(self.site, *arguments, tariff=self.tariff, **options), self.history)

    def monthly_peaks(self, run):
        return pd.Series(run.grid).groupby(self.history.calendar.month).max()

    def share(self, bill):
        """Return the share of the optimum's saving that a bill takes."""
        return (self.idle.bill - bill) / (self.idle.bill - self.history.optimum.bill)


def businesses(tariff):
    for name, file in BUSINESSES.items():
        load = read(f"load_{file}.csv").load_kw
        yield Case(name, Battery(0.6 * load.max(), 0.3 * load.max(), 0.9, "15min"), load, tariff)


def swiss_sites(tariff):
    for name, site in SITES.items():
        data = read(f"aew_site_{name}.csv")
        times = pd.date_range("2019", periods=len(data), freq="15min", tz="Europe/Zurich")
        yield Case(f"Swiss site {name.upper()}", site, data.set_axis(times) / site.hours, tariff)


def homes():
    """Yield each home's load, solar power and price, with the German spot price of those hours."""
    market = read("epf_de_prices.csv").price / 1000
    for home in range(1, 6):
        data = read(f"citylearn_home_{home}.csv")
        yield f"home {home}", data, market[data.index]


def flemish_homes():
    charge = [{"price": 4.4, "minutes": 15, "minimum": 2.5}]
    tariff = Tariff(buy=0.30, sell=0.04, demand=charge)
    for name, data, _ in homes():
        yield Case(name, HOME, data[["load_kwh", "solar_kwh"]], tariff)


def time_of_use_homes():
    buy = [{"price": 0.15}, {"price": 0.40, "hours": "16:00-21:00"}]
    tariff = Tariff(buy=buy, sell=0.04, demand=[{"price": 10, "minutes": 60}])
    return [replace(case, tariff=tariff) for case in flemish_homes()]


def stepped_homes(markup):
    """A kWh sells at `markup` times the spot price in euros, and costs a fee more to buy."""
    charge = [{"minutes": 60, "peaks": 3, "steps": STEPS}]
    tariff = Tariff(buy=f"spot + {0.04 * markup}", sell="spot", demand=charge)
    for name, data, spot in homes():
        load = data.load_kwh * 25_000 / data.load_kwh.sum()
        yield Case(name, Battery(40, 20, 0.9), load, tariff, {"spot": markup * spot})


def tuned_shaving(case):
    limits = np.linspace(0, case.idle.grid.max(), 41)
    reserves = np.linspace(0.2, 1, 5)
    return min(case.run(PeakShaving, limit, share).bill for limit in limits for share in reserves)


def tuned_mpc(case):
    """Plan on the mean of the last 7 days or 4 same weekdays, times 1, 1.15 or 1.3."""
    day, bills = case.site.steps_per_day, []
    for lags in (range(1, 8), range(7, 29, 7)):
        mean = pd.concat([case.actual.shift(lag * day) for lag in lags], axis=1).mean(axis=1)
        for scale in (1, 1.15, 1.3):
            history = History.of(case.site, case.actual, forecast=scale * mean, tariff=case.tariff)
            bills.append(replay(MPC(case.site, tariff=case.tariff), history).bill)
    return min(bills)


def tuned_rule(case):
    """The best of self-consumption, a timer and a peak limit, as the command finds it."""
    known = [Rule("self-consumption", {}, case.run(SelfConsumption))]
    return best_rule(case.history, known).run.bill


def scoreboard(title, cases, rivals):
    rows = []
    for case in cases:
        run = case.run(Adaptive)
        bills = {name: rival(case) for name, rival in rivals.items()} | {"Adaptive": run.bill}
        raised = case.monthly_peaks(run) / case.monthly_peaks(case.idle) > 1.01
        rows.append(
            {"site": case.name, "the optimum saves": case.idle.bill - run.optimal_bill}
            | {name: case.share(bill) for name, bill in bills.items()}
            | {"months with a higher peak": int(raised.sum())}
        )
    table(title, [*rows, {"site": "mean"} | {n: np.mean([r[n] for r in rows]) for n in bills}])


def without_a_cap(groups):
    """The optimum may still set any power, so it shaves peaks as a cap would."""
    rows = []
    for name, cases in groups.items():
        cases = [replace(case, site=case.site.replace(modes=THREE)) for case in cases]
        runs = [case.run(Adaptive) for case in cases]
        rule = np.array([case.share(tuned_rule(case)) for case in cases])
        ours = np.array([case.share(run.bill) for case, run in zip(cases, runs, strict=True)])
        rows.append(
            {"tariff": name, "best rule": rule.mean(), "Adaptive": ours.mean()}
            | {"worst difference": min(ours - rule), "worst share": ours.min()}
            | {"changes a day": np.mean([changes_a_day(run) for run in runs])}
        )
    table("With the modes normal, hold and charge, and no cap", rows)


def informed(case):
    """`Adaptive` with the actuals as its forecast."""
    history = History.of(case.site, case.actual, forecast=case.actual, tariff=case.tariff)
    return replay(Adaptive(case.site, tariff=case.tariff), history).bill


def best_fixed_steps(case):
    """Run `Adaptive` with each step as its import limit, and take each month's best bill."""
    months, energy_only = [], case.tariff.replace(demand=[])
    for edge, _ in STEPS:
        limited = replace(case, site=case.site.replace(import_limit=edge), tariff=energy_only)
        grid = pd.Series(limited.run(Adaptive).grid, case.actual.index)
        months.append(case.tariff.bill(grid, case.prices).total)
    return np.min(months, axis=0).sum()


def steps():
    rows = []
    for markup in (3, 10, 30):
        cases = list(stepped_homes(markup))
        bills = np.array([(best_fixed_steps(case), case.run(Adaptive).bill) for case in cases])
        gains = {case.name: rival - ours for case, (rival, ours) in zip(cases, bills, strict=True)}
        rows.append({"markup": markup, "mean bill": bills[:, 1].mean(), **gains})
    table("Stepped charges: the bill of the best fixed steps, minus Adaptive's", rows)


class WarmHighsWithPeak(WarmHighs):
    """Adds the month's peak in kWh a step, which is at least each import and the peak so far."""

    def __init__(self, site, horizon, price):
        super().__init__(site, horizon)
        self.peak = 5 * horizon
        self.solver.addCol(price / site.hours, 0, np.inf, 0, [], [])
        for lead in range(horizon):
            self.solver.addRow(0, np.inf, 2, [2 * horizon + lead, self.peak], [-1, 1])

    def plan(self, peak, *path):
        self.solver.changeColBounds(self.peak, peak, np.inf)
        return self.solve(*path)


def speed(case, start=96 * 120, steps=96 * 14):
    """Time two weeks of whole steps, with the daily work in them, and HiGHS on the same states."""
    site, history, day = case.site, case.history, case.site.steps_per_day
    begun = time.process_time()
    run = replace(case).run(Adaptive)
    year, begun = time.process_time() - begun, time.process_time()
    assert run.optimal_bill <= run.bill
    optimum = time.process_time() - begun

    trained = replace(case, actual=case.actual[:start]).run(Adaptive).controller
    load, times = case.actual.to_numpy(), case.actual.index.to_pydatetime()
    mean = np.mean([np.roll(load, lag * day) for lag in range(1, 8)], axis=0) * site.hours
    peaks = pd.Series(run.grid * site.hours).groupby(history.calendar.month).cummax().to_numpy()
    feeds, best = (history.buy, history.sell, mean), {"HiGHS": np.inf, "Adaptive": np.inf}
    for _ in range(5):
        highs, ours = WarmHighsWithPeak(site, day, 18), trained.copy()
        marks = [time.process_time()]
        for t in range(start, start + steps):
            highs.plan(peaks[t - 1], run.stored[t], *(feed[t : t + day] for feed in feeds))
        marks.append(time.process_time())
        for t in range(start, start + steps):
            ours.step(run.stored[t], time=times[t], actual=load[t - 1])
        marks.append(time.process_time())
        for name, seconds in zip(best, np.diff(marks), strict=True):
            best[name] = min(best[name], 1e6 * seconds / steps)
    faster = best["HiGHS"] / best["Adaptive"]
    return {**best, "times faster": faster, "a year, s": year, "its optimum, s": optimum}


if __name__ == "__main__":
    e19, shaving = Tariff.read(data_file("urdb/pge_e19.json")), {"PeakShaving": tuned_shaving}
    rivals = {"MPC": tuned_mpc, **shaving, "with a perfect forecast": informed}
    scoreboard("The peak scoreboard", businesses(SCOREBOARD), rivals)
    scoreboard("PG&E's E-19", businesses(e19), {"best rule": tuned_rule})
    scoreboard("Flanders", flemish_homes(), {"best rule": tuned_rule})
    scoreboard("Swiss sites", swiss_sites(SCOREBOARD), {"best rule": tuned_rule})
    steps()
    groups = {"one charge": businesses(SCOREBOARD), "E-19": businesses(e19)}
    groups |= {"Flanders": flemish_homes(), "time of use": time_of_use_homes()}
    groups |= {"Swiss sites": swiss_sites(SCOREBOARD)}
    without_a_cap(groups | {f"steps, markup {m}": stepped_homes(m) for m in (3, 10, 30)})
    timed = {"one charge": SCOREBOARD, "E-19": e19}
    rows = [{"tariff": name, **speed(next(businesses(tariff)))} for name, tariff in timed.items()]
    table("The metalworks: a step in microseconds, and a year", rows)
