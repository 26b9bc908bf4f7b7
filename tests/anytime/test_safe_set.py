import itertools

import numpy as np
import pytest

from trustmpc.anytime import Constraint, SafeSet, Sensitivity
from trustmpc.errors import TrustMPCError

CONSTRAINT = Constraint(Sensitivity(2, 3, 0.5), slack=1, cost_floor=4)  # The first radius is 0.5.


def dense_radii(constraint, costs, deviations):
    """The radius of each round, from ACD's sums over all pairs of rounds."""
    s, slack, floor = constraint.sensitivity, constraint.slack, constraint.cost_floor
    b, rounds = constraint.allowance_per_round, len(costs)
    q = s.immediate * np.eye(rounds)
    for j, i in itertools.combinations(range(rounds), 2):
        q[j, i] = s.delayed * s.decay ** (i - 1 - j)
    least = np.maximum(floor, costs - deviations @ q)
    allowed, radii = slack * floor + b, []
    for h in range(rounds):
        radii.append(allowed / q[h].sum())
        owed = q[:, h + 1 :].sum(axis=1) * deviations
        saved = ((1 + slack) * least - costs - owed + b)[: h + 1].sum()
        allowed = slack * floor + b + max(allowed - q[h].sum() * deviations[h], saved)
    return radii


@pytest.mark.parametrize("decay", [0, 0.4, 1 - 1e-13, 1, 1.3])
def test_the_recursion_equals_the_dense_sums(decay):
    rng = np.random.default_rng(0)
    sensitivity = Sensitivity(2, 1.5, decay)
    constraint = Constraint(sensitivity, slack=0.5, allowance_per_round=0.3, cost_floor=1)
    safe, costs = SafeSet(constraint, rounds=30), 1 + rng.exponential(1, 30)
    radii, deviations = [], []
    for cost in costs:
        radii.append(safe.radius)
        deviations.append(np.linalg.norm(safe.project(rng.normal(0, safe.radius, 2), [0, 0])))
        safe.observe(cost)
    assert radii == pytest.approx(dense_radii(constraint, costs, np.array(deviations)), rel=1e-9)


HOSTILE = {
    "sign-flipped": lambda rng, h, x, prior: -5 * prior,
    "outward": lambda rng, h, x, prior: 50 * x,
    "saves, then strikes": lambda rng, h, x, prior: prior if h % 15 < 14 else 1e3 * x,
    "random": lambda rng, h, x, prior: rng.normal(0, 20, x.shape),
    "broken": lambda rng, h, x, prior: rng.choice([np.nan, np.inf, -1e308, 1e200, 30], x.shape),
}


def nonlinear_margins(proposer, seed, rounds, projected=True):
    """Run an unstable nonlinear plant twice: under the proposer, and under the prior alone."""
    rng = np.random.default_rng(seed)
    m, slack, b = rng.integers(1, 4), rng.choice([0, 0.1, 2]), rng.choice([0, 0.2])
    turn = np.linalg.qr(rng.normal(size=(m, m)))[0]

    def prior(x):
        return -0.6 * turn @ x

    def step(x, a, w):
        return turn @ x + 0.2 * np.sin(x) + a + w, 1 + np.linalg.norm(x) + np.linalg.norm(a)

    sensitivity = Sensitivity.from_lipschitz(cost=1, dynamics=1.2, prior=0.6, contraction=0.6)
    constraint = Constraint(sensitivity, slack=slack, allowance_per_round=b, cost_floor=1)
    safe = SafeSet(constraint, rounds=rounds)
    x = x_prior = rng.normal(size=m)
    margin = [0.0]
    for h, w in enumerate(rng.normal(0, rng.choice([0.01, 1]), (45, m))):
        action = proposer(rng, h, x, prior(x))
        x, cost = step(x, safe.project(action, prior(x)) if projected else action, w)
        if projected:
            safe.observe(cost)
        x_prior, prior_cost = step(x_prior, prior(x_prior), w)
        margin.append(margin[-1] + (1 + slack) * prior_cost + b - cost)
    return np.array(margin)


@pytest.mark.parametrize("rounds", [45, None])
@pytest.mark.parametrize("name", HOSTILE)
def test_no_round_breaks_the_constraint(name, rounds):
    assert min(nonlinear_margins(HOSTILE[name], seed, rounds).min() for seed in range(20)) >= 0


@pytest.mark.parametrize("name", [name for name in HOSTILE if name != "broken"])
def test_without_the_projection_it_is_broken(name):
    assert nonlinear_margins(HOSTILE[name], 0, 45, projected=False).min() < -100


@pytest.mark.parametrize(("scale", "holds"), [(1.0, True), (0.99, False)])
def test_exact_constants_use_all_the_room_and_smaller_ones_void_the_bound(scale, holds):
    # x+ = x + a with cost 1 + |x| + |a| and prior -x/2, whose own cost from rest is 1 a round.
    sensitivity = Sensitivity.from_lipschitz(cost=scale, dynamics=1, prior=0.5, contraction=0.5)
    safe = SafeSet(Constraint(sensitivity, slack=0.5, cost_floor=1), rounds=10)
    x = total = 0.0
    for h in range(10):
        action = safe.project(100 if h == 9 else -x / 2, -x / 2)
        x, cost = x + action, 1 + abs(x) + abs(action)
        safe.observe(cost)
        total += cost
    assert total == pytest.approx(15) if holds else total > 15.01


@pytest.mark.parametrize(
    ("proposal", "expected"),
    [
        ([1.1, 2.2], [1.1, 2.2]),
        ([4, 6], [1.3, 2.4]),
        ([-3e307, 4e307], [0.7, 2.4]),
        ([1.7e308, 1.7e308], [1, 2]),
        ([np.nan, 2], [1, 2]),
        ([1, -np.inf], [1, 2]),
        ([1, 2], [1, 2]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_projection(proposal, expected):
    assert SafeSet(CONSTRAINT).project(proposal, [1, 2]) == pytest.approx(expected)


def test_a_scalar_prior_gives_a_float():
    action = SafeSet(CONSTRAINT).project(np.float32([-7]), 1)
    assert isinstance(action, float)
    assert action == 0.5


def test_a_batch_equals_its_episodes_run_one_by_one_with_resets():
    rng = np.random.default_rng(0)
    proposals, priors, costs = *rng.normal(size=(2, 6, 3, 2)), rng.uniform(4, 9, (6, 3))
    proposals[2, 1, 0] = np.nan

    def play(safe, which):
        safe.reset()
        for h in range(6):
            yield safe.project(proposals[h, which], priors[h, which])
            safe.observe(costs[h, which])

    together = np.array(list(play(SafeSet(CONSTRAINT, rounds=6, batch=3), slice(None))))
    single = SafeSet(CONSTRAINT, rounds=6)
    for episode in range(3):
        np.testing.assert_array_equal(list(play(single, episode)), together[:, episode])


def test_a_refused_call_names_its_cause_and_changes_nothing():
    safe = SafeSet(CONSTRAINT, rounds=2)

    def refuses(message, call, *arguments):
        with pytest.raises(TrustMPCError, match=message):
            call(*arguments)

    refuses("call project first", safe.observe, 5)
    refuses("same shape", safe.project, [1, 2], 0)
    refuses("prior_action holds NaN", safe.project, 1, np.nan)
    refuses("proposal has text entries", safe.project, "left", 0)
    assert safe.project(9, 0) == pytest.approx(4 / 5)
    refuses("twice", safe.project, 9, 0)
    refuses("below cost_floor=4", safe.observe, 3.9)
    refuses("cost holds NaN", safe.observe, np.inf)
    refuses("one number", safe.observe, [5, 5])
    safe.observe(4)
    assert safe.project(9, 0) == pytest.approx((4 + 1.6) / 2)
    safe.observe(4)
    refuses("call reset", safe.project, 9, 0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sensitivity(0, 1, 0.5), "positive"),
        (lambda: Sensitivity(1, np.nan, 0.5), "delayed is nan"),
        (lambda: Sensitivity.from_lipschitz(cost=1, dynamics=-1, prior=1), "dynamics is -1"),
        (lambda: Sensitivity.from_lipschitz(cost=1, dynamics=1, prior=1, overshoot=0), "1 or more"),
        (lambda: Constraint(Sensitivity(1, 1, 1), slack=-1), "slack is -1"),
        (lambda: SafeSet(CONSTRAINT, rounds=2.5), "whole number"),
        (lambda: SafeSet(Constraint(Sensitivity(1, 1, 1))), "without bound"),
        (lambda: SafeSet(Constraint(Sensitivity(1, 1, 2))), "without bound"),
        (lambda: SafeSet(Constraint(Sensitivity(1, 1, 2)), rounds=5000), "without bound"),
        (lambda: SafeSet(CONSTRAINT, batch=3).project([1, 2], [1, 2]), "each episode"),
        (lambda: CONSTRAINT.margin([1, 2], [1]), "same rounds"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(TrustMPCError, match=message):
        build()


@pytest.mark.parametrize(
    ("gain", "known"), [(0.5, {}), (-0.5, {"contraction": 0.5}), (-0.5, {"overshoot": 2})]
)
def test_lipschitz_constants_bound_the_effect_of_one_deviation(gain, known):
    # x+ = x + a with cost 3(|x| + |a|). The prior rests at 0, and the first action is 1.
    sensitivity = Sensitivity.from_lipschitz(cost=3, dynamics=1, prior=abs(gain), **known)
    states = (1 + gain) ** np.arange(8)
    effect = 3 + np.cumsum(3 * (states + abs(gain) * states))
    bound = np.array([sensitivity.total(k) for k in range(1, 9)])
    assert (bound > effect).all() if "overshoot" in known else bound == pytest.approx(effect)
