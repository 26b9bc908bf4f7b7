"""A battery that is not as it was stated, readings that are wrong, and actuals that are revised."""

import numpy as np
import pytest

import trustmpc as tm
from benchmarks.bills import Case
from benchmarks.true_battery import trial, wasteful
from tests.battery import twin
from trustmpc import Status
from trustmpc.battery import Adaptive, Battery, Guard, SelfConsumption, backtest
from trustmpc.battery.demo import generated_home

SITE = Battery(13.5, 5)
ACTUAL, BUY, SELL, _ = generated_home(40)
NET, HOURS = ACTUAL @ [1, -1], np.arange(len(BUY)) % 24
# Charging at night pays at an efficiency of 0.9, and not at 0.8.
NARROW = np.where((HOURS >= 7) & (HOURS < 22), 0.30, 0.26)


def drive(controller, plant, net, buy, unit=1.0, sensor=lambda t, reading: reading):
    """Return the true bills and each step's state. The controller's kWh are `unit` true ones."""
    stored, percent, bills, states = 0.0, plant.capacity / 100, [], []
    for t in range(len(net)):
        reading = sensor(t, round(stored / percent) * percent / unit)
        levels = controller.step(reading, buy[t:], 0 * buy[t:], actual=net[t - 1] if t else None)
        states.append((levels, controller.status, controller.guarantee))
        settings = np.minimum(unit * np.array(levels), plant.capacity)
        stored, _, bill = twin.step(plant, stored, settings, net[t], buy[t], 0.0)
        bills.append(bill)
    return np.array(bills), states


@pytest.mark.parametrize("efficiency", [0.7, 0.8, 0.95])
@pytest.mark.parametrize(("share", "unit"), [(0.7, 1.0), (0.7, 0.7), (1.0, 1.0), (1.1, 1.1)])
def test_the_true_bill_stays_within_the_bound(efficiency, share, unit):
    plant, load = SITE.replace(capacity=share * 13.5, efficiency=efficiency), ACTUAL[:, 0]
    controller = Adaptive(SITE)
    bills, states = drive(controller, plant, load, NARROW, unit)
    rule = load * NARROW
    assert (np.cumsum(bills - 1.02 * rule) <= 13.5 * 0.30 / 0.9**0.5).all()
    assert states[-1][2] == "guaranteed"
    # It goes on charging at night only if that really pays.
    late_loss = (bills - rule)[20 * 24 :].sum()
    assert late_loss < -1.0 if efficiency == 0.95 else abs(late_loss) < 1e-9


@pytest.mark.parametrize(
    "changes",
    [{"capacity": 9.5, "efficiency": 0.7}, {"capacity": 14.85}, {"minimum": 2.0}],
    ids=["worn", "larger", "reserve"],
)
def test_it_learns_the_battery_and_keeps_that_when_saved(changes, tmp_path):
    plant = SITE.replace(**changes)
    run = backtest(Adaptive(SITE), ACTUAL, BUY, SELL, plant=plant)
    informed = backtest(Adaptive(plant), ACTUAL, BUY, SELL)
    rule = backtest(SelfConsumption(plant), ACTUAL, BUY, SELL)
    assert rule.bill - run.bill > 0.95 * (rule.bill - informed.bill)
    assert run.controller.saving == pytest.approx(rule.bill - run.bill, rel=0.1)
    run.controller.save(tmp_path / "battery.tmpc")
    learned = tm.load(tmp_path / "battery.tmpc").learned
    for name in ("capacity", "minimum", "efficiency"):
        assert getattr(learned, name) == pytest.approx(getattr(plant, name), rel=0.01)


@pytest.mark.parametrize(("frozen_at", "least"), [(1.0, 70), (7.0, 100), (13.5, 100)])
def test_while_the_reading_is_frozen_the_advice_is_held_back(frozen_at, least):
    """While there is nothing to store, a low reading passes for an empty battery."""

    def sensor(t, reading):
        return frozen_at if 240 <= t < 360 else reading

    controller = Adaptive(SITE)
    _, states = drive(controller, SITE, NET, BUY, sensor=sensor)
    flagged = [state for state in states[260:360] if Status.MODEL_MISMATCH in state[1]]
    assert len(flagged) >= least
    assert all(state[::2] == (SITE.self_consumption, "monitored") for state in flagged)
    assert all(guarantee == "guaranteed" for *_, guarantee in states[:240] + states[420:])
    assert controller.learned.efficiency == pytest.approx(0.9, abs=0.02)
    assert controller.learned.usable == pytest.approx(13.5, rel=0.03)


def test_coarse_readings_and_single_glitches_raise_no_flag():
    def sensor(t, reading):
        return [0.0, 255.0, np.nan][t // 50 % 3] if t % 50 == 49 else round(reading / 0.675) * 0.675

    _, states = drive(Adaptive(SITE), SITE, NET, BUY, sensor=sensor)
    assert all(guarantee == "guaranteed" for *_, guarantee in states)


def test_a_guard_inside_another_does_not_learn_from_steps_that_it_did_not_play():
    run = backtest(Guard(Adaptive(SITE, slack=1, allowance=5), slack=0), ACTUAL, 3 * BUY, 3 * SELL)
    assert not run.steps_with(Status.MODEL_MISMATCH).any()


@pytest.mark.parametrize("lag", [1, 3])
def test_a_revised_actual_replaces_the_provisional_one(lag):
    controller, stored, saved = Adaptive(SITE), 0.0, 0.0
    rule = backtest(SelfConsumption(SITE), NET, BUY, SELL)
    for t in range(len(NET)):
        levels = controller.step(stored, BUY[t:], SELL[t:])
        stored, _, bill = twin.step(SITE, stored, levels, NET[t], BUY[t], SELL[t])
        saved += rule.bills[t] - bill
        controller.learn(0.0)
        if t >= lag:
            controller.learn(NET[t - lag], ago=lag)
    for ago in reversed(range(lag)):
        controller.learn(NET[-1 - ago], ago=ago)
    assert controller.saving == pytest.approx(saved) and controller.guarantee == "guaranteed"
    assert saved > 0.9 * (rule.bill - backtest(Adaptive(SITE), NET, BUY, SELL).bill)


@pytest.mark.parametrize("power", [3, 7, 20])
@pytest.mark.parametrize("capacity", [4, 8])
def test_the_first_charge_of_a_worn_battery_stays_within_the_bound(capacity, power):
    site, load = Battery(capacity, power), ACTUAL[:72, 0]
    plant = site.replace(capacity=1.1 * capacity, efficiency=0.7)
    lost = np.cumsum(drive(Adaptive(site), plant, load, NARROW, 1.1)[0] - 1.02 * load * NARROW[:72])
    assert (lost <= capacity * np.maximum.accumulate(NARROW[:72]) / 0.9**0.5).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("efficiency", [0.7, 0.8])
@pytest.mark.parametrize("share", [0.7, 1.1])
def test_a_policy_that_only_wastes_energy_keeps_the_true_bill_in_bounds(seed, efficiency, share):
    actual, buy, sell, _ = generated_home(20, seed)
    case = Case("home", Battery(6.4, 5), actual, buy, sell)
    assert 0.5 < trial(case, wasteful, efficiency, share, in_percent=True)[0] <= 1.0
