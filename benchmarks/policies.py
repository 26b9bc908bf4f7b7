"""The guard around black-box policies on a cart-pole whose model has the wrong masses."""

import itertools

import numpy as np

import trustmpc as tm
from benchmarks.timing import best_time, table
from trustmpc.scenarios import CartPole, pushed_cartpole

PLANT = CartPole()
ANGLES = np.arange(0.02, 0.61, 0.04)
SEEDS, STEPS = range(3), 1000
MODELS = list(itertools.product([1e-4, 1e-2, 1.0], [2.0, 0.5]))


def hostile_policies(K):
    """Yield policies that do harm, given the gain of a good one."""

    def turncoat(good_steps, harm):
        calls = itertools.count()
        return lambda x: -K @ x if next(calls) < good_steps else harm(x)

    harms = [lambda x: K @ x, lambda x: 10.0, lambda x: -10.0]
    yield from harms
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        yield lambda x, rng=rng: rng.uniform(-10, 10)
        yield from (turncoat(rng.integers(20, 300), harm) for harm in harms)


def recoveries(system):
    """Yield each start from which the model's LQR recovers, with the cost of doing so."""
    for angle in ANGLES:
        run = tm.simulate(tm.LQR(system), PLANT, [0, 0, angle, 0], STEPS)
        if not PLANT.fell(run.states):
            yield run.states[0], run.cost


def hostile(R, factor):
    system, K = PLANT.with_masses_times(factor).linearised(R=R), PLANT.linearised(R=R).K
    ratios, falls, starts = [], 0, list(recoveries(system))
    for x0, lqr_cost in starts:
        for policy in hostile_policies(K):
            run = tm.simulate(tm.Guard(tm.Policy(system, policy)), PLANT, x0, STEPS)
            ratios.append(run.cost / lqr_cost)
            falls += PLANT.fell(run.states)
    return {
        "R": R,
        "masses x": factor,
        "angles up to": starts[-1][0][2],
        "runs": len(ratios),
        "falls": falls,
        "median cost / LQR": np.median(ratios),
        "worst": max(ratios),
    }


def good(R, factor, gusts):
    """Compare total costs. The good policy is the LQR of the true plant."""
    system, K = PLANT.with_masses_times(factor).linearised(R=R), PLANT.linearised(R=R).K
    if gusts:
        forces = (np.random.default_rng(seed).normal(0, 1, (10 * STEPS, 1)) for seed in SEEDS)
        cases = [{"actual": force @ PLANT.linearised().B.T} for force in forces]
    else:
        cases = [{"x0": x0, "steps": STEPS} for x0, _ in recoveries(system)]

    def costs(controller):
        return np.array([tm.simulate(controller, PLANT, **case).cost for case in cases])

    policy = tm.Policy(system, lambda x: -K @ x)
    lqr = costs(tm.LQR(system))
    gain = 1 - costs(policy) / lqr
    row = {"R": R, "masses x": factor, "policy's gain, %": 100 * gain[gain > 0].mean()}
    for name, controller in {
        "guard keeps, %": tm.Guard(policy),
        "switching, fade 0.05": tm.Switching(policy),
        "fade 0.01": tm.Switching(policy, fade=0.01),
    }.items():
        row[name] = 100 * (1 - costs(controller) / lqr)[gain > 0].sum() / gain[gain > 0].sum()
    return row


def disturbances(noise):
    costs = {"LQR": [], "MPC": [], "SelfTuning": []}
    for seed, name in itertools.product(range(10), costs):
        plant, scenario = pushed_cartpole(noise=noise, seed=seed)
        controller = getattr(tm, name)(scenario.system, horizon=200)
        run = tm.simulate(controller, plant, actual=scenario.actual, forecast=scenario.forecast)
        costs[name].append(run.cost)
    return {"forecast error, N": noise} | {name: np.median(runs) for name, runs in costs.items()}


def speed(angle):
    """Time calls along one recorded run, so that each meets a state that it would really meet."""
    system, K = PLANT.with_masses_times(2).linearised(), PLANT.linearised().K
    for name, fn in {"good": lambda x: -K @ x, "sign-flipped": lambda x: K @ x}.items():
        guard = tm.Guard(tm.Policy(system, fn))
        states = list(tm.simulate(guard, PLANT, [0, 0, angle, 0], STEPS).states)

        def per_call(call, guard=guard, states=states):
            def work():
                guard.reset()
                for x in states:
                    call(x)

            return 1e6 * best_time(work, repeats=50) / len(states)

        alone, guarded = per_call(fn), per_call(guard.step)
        yield {"policy": name, "alone": alone, "guarded": guarded, "added": guarded - alone}


def main():
    table("Hostile policies under the guard", [hostile(*model) for model in MODELS])
    table("A good policy, in one recovery", [good(*model, gusts=False) for model in MODELS])
    table("A good policy, in 1 N gusts", [good(*model, gusts=True) for model in MODELS])
    table(
        "Median cost under a forecast force of 60 N",
        [disturbances(n) for n in (0, 60, 600, 2000)],
    )
    table("Microseconds for one call", list(speed(0.1)))


if __name__ == "__main__":
    main()
