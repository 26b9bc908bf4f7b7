"""Schedule a data centre's jobs for renewable power, with delays bounded in every hour.

Compares a trusted scheduler with two learned ones, on generated days that they never saw.
"""

import trustmpc as tm

anytime, carbon = tm.anytime, tm.anytime.carbon


def main() -> None:
    problem = carbon.PROBLEM
    training, held_out = carbon.generate(2000, seed=0), carbon.generate(1000, seed=1)
    prior = anytime.simulate(problem, held_out)
    unconstrained = anytime.train(problem, training, constraint=None)

    for slack, allowance in [(2, 2), (6, 6)]:
        constraint = anytime.Constraint(
            carbon.SENSITIVITY,
            slack=slack,
            allowance_per_round=allowance,
            cost_floor=carbon.COST_FLOOR,
        )
        in_the_loop = anytime.train(problem, training, constraint=constraint)
        runs = {
            "prior": prior,
            "unconstrained learner": anytime.simulate(problem, held_out, unconstrained),
            "projected afterwards": anytime.simulate(
                problem, held_out, unconstrained, constraint=constraint
            ),
            "projection in the loop": anytime.simulate(
                problem, held_out, in_the_loop, constraint=constraint
            ),
        }
        print(f"\nslack {slack}, allowance {allowance} an hour, {held_out.count} days")
        print(f"{'':24}{'reward':>8}{'delay cost':>12}{'days over the bound':>21}")
        for name, run in runs.items():
            broken = (constraint.margin(run.costs, prior.costs) < 0).any(axis=0).sum()
            cost = run.costs.sum(axis=0).mean()
            print(f"{name:24}{run.mean_reward:8.1f}{cost:12.1f}{broken:21}")


if __name__ == "__main__":
    main()
