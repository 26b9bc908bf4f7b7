"""Try good and bad policies on a cart-pole whose model has twice the true masses."""

import numpy as np

import trustmpc as tm
from trustmpc.scenarios import CartPole, pushed_cartpole


def black_boxes() -> None:
    plant = CartPole()
    system = plant.with_masses_times(2).linearised(R=1)
    K, rng = plant.linearised(R=1).K, np.random.default_rng(0)
    policies = {
        "good": lambda x: -K @ x,
        "sign-flipped": lambda x: K @ x,
        "constant": lambda x: 10.0,
        "random": lambda x: rng.uniform(-10, 10),
    }
    ways = {"alone": lambda policy: policy, "Mix": tm.Mix, "Switching": tm.Switching}
    ways["Guard"] = tm.Guard

    def outcome(controller):
        run = tm.simulate(controller, plant, x0=[0, 0, 0.1, 0], steps=1000)
        return "fell" if plant.fell(run.states) else f"{run.cost:.0f}"

    print(f"Cost from 0.1 rad. LQR: {outcome(tm.LQR(system))}")
    print(f"{'policy':14}", *(f"{way:>10}" for way in ways))
    for name, fn in policies.items():
        outcomes = (outcome(way(tm.Policy(system, fn))) for way in ways.values())
        print(f"{name:14}", *(f"{text:>10}" for text in outcomes))


def forecast_disturbances() -> None:
    print("\nCost under a disturbance of 60 N")
    print(f"{'forecast error':14} {'LQR':>10} {'MPC':>10} {'SelfTuning':>10} {'its trust':>10}")
    for noise in (0, 600, 2000):
        plant, scenario = pushed_cartpole(noise=noise)
        data = {"actual": scenario.actual, "forecast": scenario.forecast}
        runs = [
            tm.simulate(build(scenario.system, horizon=200), plant, **data)
            for build in (tm.LQR, tm.MPC, tm.SelfTuning)
        ]
        costs = (f"{run.cost:10.0f}" for run in runs)
        print(f"{f'{noise} N':14}", *costs, f"{runs[-1].trust[-1, 0]:10.2f}")


if __name__ == "__main__":
    black_boxes()
    forecast_disturbances()
