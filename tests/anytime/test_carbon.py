from dataclasses import replace

import numpy as np
import pytest

from trustmpc.anytime import Constraint, Episodes, carbon, simulate

LOW, HIGH = np.array([2.3, 0.3, 0.0, 0.6]), np.array([5.4, 5.5, 0.1, 1.0])


def extreme_days(count):
    """Every input at one end of its range, and the first day at the worst end throughout."""
    data = np.where(np.random.default_rng(0).random((24, count, 4)) < 0.5, LOW, HIGH)
    data[:, 0] = [5.4, 0.3, 0.0, 0.6]
    return Episodes(seen=data[..., :2], hidden=data[..., 2:])


def delay_costs(days, actions=None):
    """The model written afresh: these actions, or the prior on its own trajectory."""
    x, costs = 0.0, []
    for h in range(24):
        demand, (withdrawn, efficiency) = days.seen[h, :, 0], days.hidden[h].T
        a = (x + demand) / 0.8 if actions is None else np.maximum(actions[h, :, 0], 0)
        x = np.clip((1 - withdrawn) * x + demand - efficiency * a, 0, 15)
        costs.append(x**2 + x + 1)
    return np.array(costs)


def test_generated_days_stay_in_the_ranges_that_the_sensitivity_assumes():
    days = carbon.generate(5000)
    data = np.dstack([days.seen, days.hidden])
    assert ((data >= LOW) & (data <= HIGH)).all()


def test_the_sensitivity_bounds_every_deviation_and_is_nearly_attained():
    rng, days = np.random.default_rng(1), extreme_days(20_000)
    start = np.column_stack([rng.uniform(0, 15, days.count), np.zeros(days.count)])
    first = rng.uniform(-1, 26, (days.count, 1)) * rng.random((days.count, 1))
    change = rng.choice([-1, 1], days.count) * 10 ** rng.uniform(-2, 1, days.count)

    def costs_after(action):
        state = start
        for h in range(6):
            action = carbon.PROBLEM.prior(state, days.seen[h]) if h else action
            state, cost, _ = carbon.PROBLEM.step(state, action, days.seen[h], days.hidden[h])
            yield cost

    moved = np.subtract(list(costs_after(first + change[:, None])), list(costs_after(first)))
    s = carbon.SENSITIVITY
    share = np.abs(moved / change).max(axis=1) / [s.immediate, *s.delayed * s.decay ** np.arange(5)]
    assert (share <= 1).all()
    assert (share[:2] > 0.9).all()


HOSTILE = {
    "idle": lambda state, seen, prior, radius: 0 * prior,
    "huge": lambda state, seen, prior, radius: prior - 1e308,
    "saves, then strikes": lambda state, seen, prior, radius: prior * (radius < 1)[:, None],
    "NaN by day": lambda state, seen, prior, radius: np.where(seen[:, 1:] > 3, np.nan, 0),
    "in place": lambda state, seen, prior, radius: np.multiply(prior, 0, out=prior),
}


@pytest.mark.parametrize(("slack", "b"), [(0, 0), (0.1, 0), (0, 2), (2, 2), (10, 6)])
@pytest.mark.parametrize("name", HOSTILE)
def test_no_hour_of_any_day_breaks_the_constraint(name, slack, b):
    constraint = Constraint(carbon.SENSITIVITY, slack=slack, allowance_per_round=b, cost_floor=1)
    for days in carbon.generate(1000), extreme_days(1000):
        run = simulate(carbon.PROBLEM, days, HOSTILE[name], constraint=constraint)
        costs, prior_costs = delay_costs(days, run.actions), delay_costs(days)
        bound = (1 + slack) * prior_costs.cumsum(axis=0) + b * np.arange(1, 25)[:, None]
        assert (costs.cumsum(axis=0) <= bound).all()
        np.testing.assert_allclose(run.costs, costs)
        margin = constraint.margin(costs, prior_costs)
        np.testing.assert_allclose(margin, bound - costs.cumsum(axis=0), atol=1e-9)


def test_it_is_broken_without_the_projection_or_with_constants_that_are_too_small():
    days = extreme_days(200)
    constraint = Constraint(carbon.SENSITIVITY, slack=2, allowance_per_round=2, cost_floor=1)
    wrong = replace(constraint, sensitivity=replace(carbon.SENSITIVITY, immediate=1, delayed=0))
    for enforced in None, wrong:
        run = simulate(carbon.PROBLEM, days, HOSTILE["idle"], constraint=enforced)
        assert constraint.margin(run.costs, delay_costs(days)).min() < -1
