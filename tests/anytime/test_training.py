import pickle
from dataclasses import replace

import numpy as np
import pytest

from trustmpc.anytime import (
    Constraint,
    Episodes,
    Problem,
    SafeSet,
    Sensitivity,
    carbon,
    simulate,
    train,
)
from trustmpc.errors import TrustMPCError

PROBLEM, TRAINING, HELD_OUT = carbon.PROBLEM, carbon.generate(500), carbon.generate(500, seed=1)
CONSTRAINT = Constraint(carbon.SENSITIVITY, slack=2, allowance_per_round=2, cost_floor=1)


@pytest.fixture(scope="module")
def in_the_loop():
    return train(PROBLEM, TRAINING, constraint=CONSTRAINT, iterations=150)


def greedy(state, seen, prior_action, radius):
    """The best action for this hour's reward, which is nearly the unconstrained optimum."""
    a = np.linspace(0, 10, 201)
    from_grid, change = np.maximum(a - seen[:, 1:], 0), a - state[:, 1:]
    return a[(16 * np.sqrt(0.8 * a) - from_grid**2 - 0.1 * change**2).argmax(axis=1), None]


def test_training_in_the_loop_beats_projecting_afterwards_which_beats_the_prior(in_the_loop):
    learner = train(PROBLEM, TRAINING, constraint=None, iterations=150)
    prior, free = simulate(PROBLEM, HELD_OUT), simulate(PROBLEM, HELD_OUT, learner)
    afterwards, ours = (
        simulate(PROBLEM, HELD_OUT, policy, constraint=CONSTRAINT)
        for policy in (learner, in_the_loop)
    )
    # The rival is no straw man: it has learned its own problem.
    assert free.mean_reward > 0.998 * simulate(PROBLEM, HELD_OUT, greedy).mean_reward
    assert afterwards.mean_reward > prior.mean_reward + 10
    gain = (ours.rewards - afterwards.rewards).sum(axis=0)
    assert gain.mean() > 5 * gain.std() / np.sqrt(gain.size)
    assert CONSTRAINT.margin(free.costs, prior.costs).min() < 0
    assert CONSTRAINT.margin(afterwards.costs, prior.costs).min() >= 0
    assert CONSTRAINT.margin(ours.costs, prior.costs).min() >= 0


def test_a_pickled_policy_in_a_live_loop_repeats_the_simulation(in_the_loop):
    run = simulate(PROBLEM, HELD_OUT, in_the_loop, constraint=CONSTRAINT)
    policy, safe = pickle.loads(pickle.dumps(in_the_loop)), SafeSet(CONSTRAINT, rounds=24)
    for h in range(24):
        state, seen = run.states[h, 7], HELD_OUT.seen[h, 7]
        prior_action = (state[0] + seen[0]) / 0.8
        action = safe.project(policy(state, seen, prior_action, safe.radius), prior_action)
        assert action == pytest.approx(run.actions[h, 7, 0])
        safe.observe(run.costs[h, 7])
    with pytest.raises(TrustMPCError, match="trained on"):
        policy(0.0, seen, 1.0, 1.0)


def test_no_action_depends_on_what_is_hidden_or_yet_to_come(in_the_loop):
    seen, hidden = HELD_OUT.seen.copy(), HELD_OUT.hidden.copy()
    seen[11:], hidden[10:] = TRAINING.seen[11:], TRAINING.hidden[10:]
    before, after = (
        simulate(PROBLEM, days, in_the_loop, constraint=CONSTRAINT).actions
        for days in (HELD_OUT, Episodes(seen=seen, hidden=hidden))
    )
    np.testing.assert_array_equal(before[:11], after[:11])
    assert (before[11] != after[11]).any()


def test_vector_actions_in_unlike_units_are_learned():
    # The reward asks for actions that follow what is seen; the prior, at zero, loses 1 a round.
    unit = np.array([1.0, 1000.0])

    def step(state, action, seen, hidden):
        miss = ((action / unit - seen) ** 2).mean(axis=1)
        return state, np.linalg.norm(action, axis=1), -miss

    problem = Problem(
        step=step,
        prior=lambda state, seen: 0 * seen,
        initial_state=0,
        action_min=-4 * unit,
        action_max=4 * unit,
    )
    episodes = Episodes(seen=np.random.default_rng(0).normal(size=(4, 200, 2)))
    constraint = Constraint(Sensitivity(1, 0, 0), allowance_per_round=5000)
    policy = train(problem, episodes, constraint=constraint, iterations=150)
    assert simulate(problem, episodes, policy, constraint=constraint).rewards.mean() > -0.02


def test_with_no_room_to_deviate_training_leaves_the_prior():
    policy = train(
        PROBLEM, TRAINING, constraint=Constraint(carbon.SENSITIVITY, slack=0), iterations=2
    )
    assert policy([0, 4], [4, 2], 5.0, 0.0) == 5.0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action_max": 0}, "minimum below"),
        ({"action_max": np.inf}, "action_max holds"),
        ({"prior": lambda state, seen: state[:, 0]}, r"return \(500, 1\)"),
        ({"step": lambda x, a, seen, hidden: (x, a, a)}, r"the cost has shape \(500, 1\)"),
        ({"step": lambda x, a, seen, hidden: (x, a[:, 0], np.nan * a[:, 0])}, "reward holds NaN"),
        ({"step": lambda x, a, seen, hidden: (x, 0 * a[:, 0], a[:, 0])}, "below cost_floor"),
    ],
)
def test_a_faulty_problem_is_refused(change, message):
    with pytest.raises(TrustMPCError, match=message):
        train(replace(PROBLEM, **change), TRAINING, constraint=CONSTRAINT)


@pytest.mark.parametrize(
    "arrays",
    [{}, {"seen": [1, 2]}, {"seen": [[]]}, {"seen": np.ones((3, 2)), "hidden": np.ones((2, 3))}],
)
def test_misshapen_episodes_are_refused(arrays):
    with pytest.raises(TrustMPCError, match="same rounds and episodes"):
        Episodes(**arrays)
