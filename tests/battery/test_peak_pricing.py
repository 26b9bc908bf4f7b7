"""Demand charges behind an inverter that takes modes, and cannot keep an import cap."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import trustmpc as tm
from benchmarks import peaks
from tests.battery.test_peak_planner import PLAIN, factory, monthly_peaks
from trustmpc.battery import Adaptive, Battery, SelfConsumption, Tariff, backtest
from trustmpc.battery.demand.outlook import NODES
from trustmpc.saving.archive import pack, unpack

THREE = ("normal", "hold", "charge")
SITE = Battery(40, 20, 0.9, modes=THREE)


@pytest.mark.parametrize("home", range(5))
def test_on_real_homes_under_a_stepped_charge_it_beats_doing_nothing(home, shared):
    shared("data/epf_de_prices.csv"), shared(f"data/citylearn_home_{home + 1}.csv")
    case = list(peaks.stepped_homes(markup=10))[home]
    case = replace(case, site=case.site.replace(modes=THREE))
    assert case.run(Adaptive).bill < case.run(SelfConsumption).bill - 300


def test_a_small_spread_of_prices_is_not_worth_a_new_peak(shared):
    tariff = Tariff.read(shared("data/urdb/pge_e19.json"))
    load = pd.read_csv(shared("data/load_de_school_large.csv"), index_col=0, parse_dates=True)
    site = Battery(0.6 * load.load_kw.max(), 0.3 * load.load_kw.max(), 0.9, "15min", modes=THREE)
    run = backtest(Adaptive(site, tariff=tariff), load.load_kw)
    assert run.bill < tariff.bill(load.load_kw).total.sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [0.5, 1, 2])
def test_it_charges_at_night_below_the_peak_of_the_day(size, seed):
    site, load = SITE.replace(capacity=80 * size, power=60 * size), factory(90, seed)
    run = backtest(Adaptive(site, tariff=PLAIN), load)
    assert (monthly_peaks(run.grid, load) <= monthly_peaks(load, load) + 1e-9).all()
    assert run.cycles > 60 and run.bill < PLAIN.bill(load).total.sum()
    assert {command.import_cap for command in run.commands} == {None}
    # The plan, too, charges no faster than the peak allows.
    assert run.controller.plan.grid.max() < 1.1 * load.max()


@pytest.mark.parametrize("rate", [0.0, 5.0, 12.0])
def test_the_expected_charge_is_the_integral_over_scenarios_and_noise(rate):
    load = factory(40)[:-15]  # The next step has about 50 kW, and the month's peak is over 70.
    controller = backtest(Adaptive(SITE, slack=None, tariff=PLAIN), load).controller
    pricing = controller.loop.law.planned.planning
    outlook, analogs = pricing.outlook, pricing.analogs
    imports = outlook.target[0] + outlook.spacing() * np.arange(NODES)
    powers = np.linspace(pricing.free, imports[-1], 500)
    costs = np.interp(powers, imports, outlook.costs[0])

    def expected(shift):
        density = stats.laplace.pdf(powers, analogs.paths[0, :, None] + shift, pricing.noise)
        return analogs.weights @ integrate.trapezoid((costs - costs[0]) * density, powers)

    # The kernel works on a grid, so it is right to within one cell of the import.
    found = pricing.expected_charge(0.0, np.array([40.0, 40.0, 40.0, 40.0, np.inf, rate]))
    assert 0 < expected(rate - outlook.spacing()) < found < expected(rate + outlook.spacing())


def test_it_goes_on_from_a_file_with_or_without_its_scenarios(tmp_path):
    load, path = factory(40), tmp_path / "battery.tmpc"
    controller = backtest(Adaptive(SITE, tariff=PLAIN), load[:480]).controller
    controller.save(path)
    runs = [backtest(each, load[480:], warm_start=True) for each in (controller, tm.load(path))]
    assert runs[0].commands == runs[1].commands

    document, arrays = unpack(path)
    del document["learners"]["advice/peak_pricing"]  # The first files of format 3 lack it.
    path.write_bytes(pack(document, arrays))
    loaded = tm.load(path)
    assert (loaded.credit, loaded.peaks) == (controller.credit, controller.peaks)
    assert backtest(loaded, load[480:], warm_start=True).peak_import <= load.max()


@pytest.mark.parametrize("slack", [None, 0.1])
@pytest.mark.parametrize("order", [1, -1])
def test_the_past_loads_stay_when_the_inverter_gains_or_loses_its_cap(order, slack):
    before, after = [SITE, SITE.replace(modes=(*THREE, "cap"))][::order]
    load = factory(90)
    past, march = load[:"2025-02"], load["2025-03":]
    trained = [backtest(Adaptive(s, slack=slack, tariff=PLAIN), past) for s in (before, after)]
    changed = backtest(trained[0].controller.replace(site=after), march, warm_start=True)
    unchanged = backtest(trained[1].controller, march, warm_start=True)
    assert changed.peak_import == pytest.approx(unchanged.peak_import, rel=0.01)
    assert changed.bill == pytest.approx(unchanged.bill, rel=0.005)
