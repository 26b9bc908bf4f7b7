"""The bound on the bill, on the batteries of the plain twin."""

import numpy as np
import pytest

from tests.battery import twin
from trustmpc import Status, TrustMPCError
from trustmpc.battery import Adaptive, Battery, Guard, Policy, Schedule, SelfConsumption, backtest
from trustmpc.battery.demo import generated_home

SITE = Battery(6.4, 5)


def allowance(site, buy, sell):
    """One full charge at the widest prices so far, for each step."""
    high = np.maximum.accumulate(np.maximum(np.maximum(buy, sell), 0))
    low = np.maximum.accumulate(np.maximum(np.maximum(-buy, -sell), 0))
    return site.usable * ((high + low) / site.efficiency**0.5 + site.wear)


def hostile(site, rng):
    """Return advice that is random, absurd, or made to lose money."""
    junk = [np.nan, 1e300, -1e300, np.inf, None, "full", [1, 2]]
    full, kind = site.capacity, rng.integers(5)
    return Policy(
        site,
        [
            lambda *_: rng.uniform(-0.5, 1.5, 4) * full,
            lambda *_: junk[rng.integers(len(junk))],
            lambda stored, *_: 1e300 if stored < (full + site.minimum) / 2 else -1e300,
            lambda _, buy, *__: 1e300 if buy[0] >= np.mean(buy) else -1e300,
            lambda *_: [0, full, 0, 0],
        ][kind],
    )


def random_baseline(site, rng):
    levels = rng.uniform(-0.3, 1.3, (5, 4)) * site.capacity
    feedback = Policy(site, lambda stored, *_: 2 * np.sin(stored).round() - 0.5)
    return [SelfConsumption(site), Schedule(site, levels), feedback][rng.integers(3)]


def test_the_bound_holds_at_every_step_and_is_reached():
    rng, nearest = np.random.default_rng(0), 0.0
    for _ in range(200):
        site, (net, buy, sell) = twin.random_site(rng), twin.random_feeds(rng, 80)
        slack, charges, late = (
            rng.choice([0, 0.02, 0.3]),
            rng.choice([1, 2.5]),
            rng.choice([0, 3, 99]),
        )
        baseline, start = random_baseline(site, rng), rng.random() * site.capacity
        # A baseline that reads its stored energy has only a guess of it while actuals are late.
        late *= not isinstance(baseline, Policy)
        guard = Guard(hostile(site, rng), slack, charges, baseline)
        run = backtest(guard, net, buy, sell, stored=start, late=int(late))
        trusted = backtest(baseline, net, buy, sell, stored=start).bills

        lost = np.cumsum(run.bills - trusted - slack * np.abs(trusted))
        allowed = charges * allowance(site, buy, sell)
        assert (lost <= allowed + 1e-8).all()
        assert (lost - np.minimum.accumulate(lost) <= 3 * allowed + 1e-8).all()
        assert ((site.minimum <= run.levels) & (run.levels <= site.capacity)).all()
        nearest = max(nearest, np.max(lost / (allowed + 1e-9)))
    assert nearest > 0.99


def test_the_bound_holds_live_with_prices_missing_or_absurd():
    rng = np.random.default_rng(1)
    for _ in range(40):
        site, (net, buy, sell) = twin.random_site(rng), twin.random_feeds(rng, 60)
        guard, rule = Guard(hostile(site, rng), slack=0), site.self_consumption
        ours = theirs = site.capacity
        lost, allowed = 0.0, allowance(site, buy, sell)
        for t in range(60):
            told = [buy[t], buy[t], buy[t], None, np.nan, 1e300][rng.integers(6)]
            levels = guard.step(ours, told, sell[t], actual=net[t - 1] if t else None)
            if told != buy[t]:
                assert levels == rule and Status.PRICE_MISSING in guard.status
            ours, _, bill = twin.step(site, ours, levels, net[t], buy[t], sell[t])
            theirs, _, trusted = twin.step(site, theirs, rule, net[t], buy[t], sell[t])
            lost += bill - trusted
            assert lost <= allowed[t] + 1e-8 and guard.guarantee == "guaranteed"


def test_a_step_without_its_actual_is_debited_until_that_comes():
    guard = Guard(Schedule(SITE, [0, 1, 6.4, 6.4]), slack=0)
    guard.step(0.0, 0.3, 0.0)
    whole = guard.credit
    guard.step(0.0, 0.3, 0.0)
    assert Status.ACTUAL_MISSING in guard.status
    assert guard.credit == pytest.approx(whole - 0.3 / 0.9**0.5)
    guard.learn(1.0, ago=1)
    guard.step(0.0, 0.3, 0.0, actual=1.0)
    assert guard.credit == pytest.approx(whole) and guard.status == Status.OK


@pytest.mark.parametrize("wild_price", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_a_hostile_month_costs_three_usual_allowances_and_is_soon_forgotten(wild_price, seed):
    actual, buy, sell, _ = generated_home(200, seed)
    usual, month = allowance(SITE, buy, sell)[-1], slice(120 * 24, 150 * 24)
    buy[month.start - 30] = 999 if wild_price else buy[month.start - 30]
    good = backtest(Adaptive(SITE, slack=None), actual, buy, sell).levels
    bad = good.copy()
    bad[month] = 6.4 * (np.arange(720) % 2)[:, None]
    rule, calm, run = (
        backtest(controller, actual, buy, sell).bills
        for controller in (SelfConsumption(SITE), Schedule(SITE, good), Guard(Schedule(SITE, bad)))
    )
    assert (run - rule)[month].sum() <= 3 * usual + 0.02 * np.abs(rule[month]).sum()
    after = slice(month.stop + 14 * 24, None)
    assert (rule - run)[after].sum() >= 0.95 * (rule - calm)[after].sum() > 0


def test_after_an_overload_advice_keeps_as_much_stored_as_the_baseline():
    site, net = Battery(6, 5, import_limit=3), np.tile([-4.0, -4, 0, 0, 0, 5], 20)
    seller = Guard(Schedule(site, np.zeros(4)), slack=10)
    run, rule = (backtest(c, net, 0.3, 0.29) for c in (seller, SelfConsumption(site)))
    assert (run.violations, rule.violations) == (1, 0)
    assert (run.stored[12:] >= rule.stored[12:] - 1e-12).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Adaptive(SITE, allowance=0.5), "1 or more"),
        (lambda: Adaptive(SITE, slack=-1), "slack is -1"),
        (lambda: Adaptive(SITE, slack=None, allowance=2), "belong to the guard"),
        (lambda: Adaptive(SITE, baseline=SelfConsumption(Battery(1, 1))), "another battery"),
        (lambda: Guard(lambda *_: 0), "not a battery controller"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(TrustMPCError, match=message):
        build()
