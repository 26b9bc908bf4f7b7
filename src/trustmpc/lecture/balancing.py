"""Self-tuning on a nonlinear plant."""

import numpy as np
import pandas as pd

from trustmpc.checks import whole_number
from trustmpc.evaluation import Run, simulate
from trustmpc.lecture import drawing
from trustmpc.lecture.contenders import (
    SELF_TUNING,
    adaptive_loss,
    contenders,
    no_need_to_choose,
)
from trustmpc.lecture.finding import Finding, Verdict, number
from trustmpc.scenarios import CartPole, pushed_cartpole

NOISES = (0.0, 30.0, 100.0, 200.0, 400.0, 800.0, 1600.0)


def cost_or_fall(run: Run) -> float:
    """Return the cost of a cart-pole's run, which is infinite if the pole fell."""
    return np.inf if CartPole.fell(run.states) else run.cost


def cartpole(*, steps: int = 200, seeds: int = 5) -> Finding:
    """Balance a cart-pole under a steady disturbance whose forecast is noisy."""
    seeds = whole_number("seeds", seeds)
    controllers, rows = contenders(pushed_cartpole(steps=steps)[1], horizon=steps), []
    figure, (costs, positions) = drawing.panels("Cost", f"The cart, with noise of {NOISES[-1]:g} N")
    for noise in NOISES:
        trials = []
        for seed in range(seeds):
            plant, scenario = pushed_cartpole(steps=steps, noise=noise, seed=seed)
            runs = {
                name: simulate(c, plant, actual=scenario.actual, forecast=scenario.forecast)
                for name, c in controllers.items()
            }
            trials.append({name: cost_or_fall(run) for name, run in runs.items()})
        rows.append(pd.DataFrame(trials).mean())
    table = pd.DataFrame(rows, pd.Index(NOISES, name="noise in the forecast, N"))

    drawing.curves(costs, table, "mean cost")
    drawing.log_y(costs)
    drawing.log_from_zero(costs, "x", NOISES[1])
    travel = pd.DataFrame({name: run.states[:, 0] for name, run in runs.items()})
    drawing.curves(positions, travel.rename_axis("step"), "position, m")
    drawing.legend(figure)
    return Finding(
        "Cart-pole",
        f"A nonlinear cart-pole is disturbed by 60 N for {steps} steps, and the controllers know "
        f"only its linear model. Costs are means of {seeds} seeds, and infinite if the pole falls. "
        "The cart's position is that of the last seed.",
        figure,
        table,
        judge(table),
        adaptive_loss(table),
    )


def judge(table: pd.DataFrame) -> list[Verdict]:
    """Judge the costs at each level of noise."""
    upright = np.isfinite(table[SELF_TUNING])
    return [
        Verdict(
            "Self-tuning still controls a nonlinear plant.",
            "The pole never falls.",
            bool(upright.all()),
            f"It stays up at {upright.sum()} of {len(table)} levels of noise, at a cost of up to "
            f"{number(table[SELF_TUNING].max())}, against LQR's {number(table['LQR'].max())}.",
        ),
        no_need_to_choose(table, "Here too it does well without knowing the error in advance."),
    ]
