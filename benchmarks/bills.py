"""Batteries on real bills: excess over the hindsight optimum, faults, and speed beside HiGHS."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace

import highspy
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.timing import data_file, table
from trustmpc.battery import MPC, Adaptive, Battery, Guard, Schedule, SelfConsumption, backtest
from trustmpc.battery.study import recent_mean

HOME = Battery(6.4, 5, 0.9)
SITES = {"a": Battery(30, 15, 0.9, "15min"), "b": Battery(100, 50, 0.9, "15min")}
RIVALS = ("self-consumption", "MPC, fixed power", "MPC, levels")


@dataclass
class Case:
    name: str
    site: Battery
    actual: np.ndarray
    buy: np.ndarray
    sell: np.ndarray

    def run(self, controller, forecast=None, **options):
        return backtest(controller, self.actual, self.buy, self.sell, forecast, **options)

    def excess(self, controller, forecast=None, **options):
        run = self.run(controller, forecast, **options)
        return run.bill - run.optimal_bill


def read(name):
    return pd.read_csv(data_file(name), index_col="time", parse_dates=True)


def both_tariffs(name, site, data, time_of_use, market):
    actual, spot = np.c_[data.load_kwh, data.solar_kwh] / site.hours, 3 * market / 1000
    yield Case(f"{name}, time of use", site, actual, time_of_use, np.full(len(actual), 0.05))
    yield Case(f"{name}, spot", site, actual, spot + 0.12, spot)


def homes():
    market = read("epf_de_prices.csv").price
    for home in range(1, 6):
        data = read(f"citylearn_home_{home}.csv")
        prices = data.price.to_numpy(), market[data.index].to_numpy()
        yield from both_tariffs(f"home {home}", HOME, data, *prices)


def swiss_sites():
    market = read("epf_de_prices.csv").price["2017"].to_numpy().repeat(4)
    for name, site in SITES.items():
        data = read(f"aew_site_{name}.csv")
        hour = (data.index - pd.Timedelta("15min")).hour  # Stamps mark the end of a step.
        tariff = np.where((hour >= 7) & (hour < 20), 0.30, 0.18)
        yield from both_tariffs(f"site {name.upper()}", site, data, tariff, market)


def at_fixed_power(case, forecast):
    """Play the first move of each plan as a power, whatever the meter then shows."""
    planner, stored, played = MPC(case.site), 0.0, []
    for t in range(len(forecast)):
        planner.step(stored, case.buy[t:], case.sell[t:], forecast[t:])
        stored = planner.plan.stored[1] if planner.plan else stored
        played.append([stored] * 4)
    return Schedule(case.site, played)


def rivals(case):
    """Return each rival's excess at its best setting in hindsight."""
    day = case.site.steps_per_day
    means = [recent_mean(case.actual, day, day, days) for days in (1, 7, 28)]
    forecasts = [mean * [scale, 1] for mean in means for scale in (1, 1.15)]
    fixed = min(case.excess(at_fixed_power(case, forecast)) for forecast in forecasts)
    levels = min(case.excess(MPC(case.site), forecast) for forecast in forecasts)
    return dict(zip(RIVALS, (case.excess(SelfConsumption(case.site)), fixed, levels), strict=True))


def scoreboard(title, cases):
    rows = []
    for case in cases:
        run, free = case.run(Adaptive(case.site)), case.excess(Adaptive(case.site, slack=None))
        ours = {"Adaptive": run.bill - run.optimal_bill, "without its guard": free}
        rows.append({"case": case.name, "optimum": run.optimal_bill, **rivals(case), **ours})
    ratios = {n: np.exp(np.mean([np.log(r[n] / r["Adaptive"]) for r in rows])) for n in RIVALS}
    table(title, [*rows, {"case": "over Adaptive's, geometric mean", **ratios}])


def faults(cases):
    rows = []
    for case in cases:
        site, net = case.site, case.actual @ [1, -1] * case.site.hours
        no_battery = net @ np.where(net > 0, case.buy, case.sell)
        run = case.run(Adaptive(site), case.actual)
        missed = 100 * (run.bill - run.optimal_bill) / (no_battery - run.optimal_bill)
        row = {"case": case.name, "perfect forecast, % of the optimum's saving missed": missed}
        for name, options in {
            "15% smaller": {"plant": site.replace(capacity=0.85 * site.capacity)},
            "15% less efficient": {"plant": site.replace(efficiency=0.85 * site.efficiency)},
            "actuals an hour late": {"late": site.steps_per_day // 24},
            "prices out at 13:00": {"published": 13 * site.steps_per_day // 24},
        }.items():
            ours, rule = (
                case.excess(kind(site), **options) for kind in (Adaptive, SelfConsumption)
            )
            row[name] = ours / rule
        rows.append(row)
    table("Faults: Adaptive's excess over self-consumption's", rows)


def hostile_month(case, first_day, wild_price):
    """Replace a month of Adaptive's levels by charging and selling in turn, under a guard.

    Return the usual allowances lost beside the slack, and the share of the usual saving that is
    made in the four weeks from two weeks after.
    """
    site, day = case.site, case.site.steps_per_day
    start = first_day * day
    month, after = slice(start, start + 30 * day), slice(start + 44 * day, start + 72 * day)
    usual = site.usable * np.ptp(np.r_[case.buy, case.sell, 0]) / site.efficiency**0.5
    calm = case.run(Adaptive(site)).bills - case.run(SelfConsumption(site)).bills
    if wild_price:
        case = replace(case, buy=case.buy.copy())
        case.buy[month.start - day] = 999
    levels = case.run(Adaptive(site, slack=None)).levels
    rule = case.run(SelfConsumption(site)).bills
    levels[month] = site.capacity * (np.arange(30 * day) % 2)[:, None]
    lost = case.run(Guard(Schedule(site, levels))).bills - rule
    slack = 0.02 * np.abs(rule[month]).sum()
    return (lost[month].sum() - slack) / usual, lost[after].sum() / calm[after].sum()


def hostile_months(cases):
    rows = []
    for case in cases:
        rows.append({"case": case.name})
        for name, wild_price in (("", False), (", after 999", True)):
            months = [hostile_month(case, day, wild_price) for day in (90, 180, 270)]
            lost, kept = np.transpose(months)
            rows[-1] |= {f"allowances lost{name}": max(lost), f"saving kept{name}": min(kept)}
    table("The worst of three hostile months", rows)


class WarmHighs:
    """The linear program for one path, in charge, discharge, import, export and stored energy."""

    def __init__(self, site, horizon):
        eye, eta = sparse.eye(horizon), site.efficiency**0.5
        energy = [-eta * eye, eye / eta, None, None, eye - sparse.eye(horizon, k=-1)]
        matrix = sparse.bmat([[-eye, eye, eye, -eye, None], energy], "csr")
        most = site.power * site.hours
        self.solver, zeros = highspy.Highs(), np.zeros(2 * horizon)
        self.solver.silent()
        self.solver.setOptionValue("presolve", "off")
        upper = np.repeat([most, most, 1e3, 1e3, site.capacity], horizon)
        self.solver.addVars(len(upper), 0 * upper, upper)
        self.solver.addRows(
            len(zeros), zeros, zeros, matrix.nnz, matrix.indptr, matrix.indices, matrix.data
        )
        self.priced = np.arange(2 * horizon, 4 * horizon, dtype=np.int32)
        self.rows = np.arange(horizon + 1, dtype=np.int32)

    def solve(self, stored, buy, sell, net):
        self.solver.changeColsCost(len(self.priced), self.priced, np.concatenate([buy, -sell]))
        given = np.concatenate([net, [stored]])
        self.solver.changeRowsBounds(len(given), self.rows, given, given)
        self.solver.run()
        return self.solver.getSolution()


def step_times(case, horizon, steps=600):
    """Time whole steps, and HiGHS on the same data, in turn."""
    site, day, start = case.site, case.site.steps_per_day, 2000
    forecast = np.nan_to_num(recent_mean(case.actual, day, horizon, 7))
    net, feeds = forecast @ [1, -1] * site.hours, (case.buy, case.sell, forecast)
    stored, windows = case.run(SelfConsumption(site)).stored, range(start, start + steps)
    given = [(stored[t], *(f[t : t + horizon] for f in feeds), case.actual[t - 1]) for t in windows]
    past = case.actual[:start], case.buy[:start], case.sell[:start]
    blind = backtest(Adaptive(site, horizon), *past).controller
    advised = backtest(Adaptive(site, horizon), *past, forecast[:start]).controller
    paths = [(*call[:3], net[t : t + horizon]) for t, call in zip(windows, given, strict=True)]
    contenders = {
        "HiGHS": (lambda: WarmHighs(site, horizon).solve, paths),
        "no forecast": (lambda: blind.copy().step, [(*c[:3], None, c[4]) for c in given]),
        "with a forecast": (lambda: advised.copy().step, given),
    }
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(7):
        for name, (build, calls) in contenders.items():
            step, begun = build(), time.process_time()
            for call in calls:
                step(*call)
            best[name] = min(best[name], 1e6 * (time.process_time() - begun) / steps)
    ratios = {f"times faster, {name}": best["HiGHS"] / best[name] for name in [*best][1:]}
    return {"case": case.name, "horizon": horizon, **best, **ratios}


def processor_time(job):
    """Return the least of three runs' seconds, with those of their subprocesses."""
    marks = [sum(os.times()[:4])]
    for _ in range(3):
        job()
        marks.append(sum(os.times()[:4]))
    return np.diff(marks).min()


def speed(hourly, quarters):
    rows = [step_times(case, 24) for case in hourly] + [step_times(case, 96) for case in quarters]
    table("A step, in microseconds", [*rows, step_times(quarters[1], 384, 100)])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "trustmpc", "battery", data_file("aew_site_a.csv")]
        command += ["--capacity=30", "--power=15", "--buy=07:00=0.3,20:00=0.18", "--sell=0.05"]
        command += [f"--report={folder}/bill.html"]
        jobs = {
            "backtest and optimum, a year of hours": lambda: hourly[1].excess(Adaptive(HOME)),
            "the command with its report, a year of quarter hours": lambda: subprocess.run(
                command, check=True, capture_output=True
            ),
        }
        table("Jobs", [{"job": name, "seconds": processor_time(job)} for name, job in jobs.items()])


if __name__ == "__main__":
    hourly, quarters = list(homes()), list(swiss_sites())
    scoreboard("Homes: the bill minus the optimum's", hourly)
    scoreboard("Swiss sites: the bill minus the optimum's", quarters)
    faults(hourly[:2] + hourly[-2:] + quarters)
    hostile_months(hourly[:2] + hourly[-2:])
    speed(hourly[:2], quarters[:2])
