"""One trust for each source of the disturbance."""

import numpy as np
import pandas as pd

from trustmpc import scenarios
from trustmpc.checks import whole_number
from trustmpc.controllers import Disentangled
from trustmpc.lecture import drawing
from trustmpc.lecture.contenders import (
    ADAPTIVE,
    SELF_TUNING,
    UNGUARDED,
    contenders,
    ratios,
    runs_on,
)
from trustmpc.lecture.finding import NEAR, Finding, Verdict, named, number, numbers

RAINS = (0.0, 0.25, 1.0, 2.0, 4.0)
CHANNELS = ["path x", "path y", "wind", "rain"]
DISENTANGLED = "Disentangled"


def drone(*, steps: int = 240, seeds: int = 10) -> Finding:
    """Fly a drone through wind that is forecast exactly and rain that is not."""
    seeds = whole_number("seeds", seeds)
    calm = scenarios.drone(steps=steps)
    controllers = contenders(calm, fixed=False) | {DISENTANGLED: Disentangled(calm.system)}
    rows, trusts = [], {}
    for rain in RAINS:
        flights = (scenarios.drone(steps=steps, noise=rain, seed=seed) for seed in range(seeds))
        trials = [runs_on(flight, controllers) for flight in flights]
        learned = np.median([runs[DISENTANGLED].trust for runs in trials], axis=0)
        trusts[rain] = pd.DataFrame(learned, columns=CHANNELS).rename_axis("step")
        rows.append(pd.concat([ratios(trials).median(), trusts[rain].iloc[-1]]))
    table = pd.DataFrame(rows, pd.Index(RAINS, name="size of the rain"))

    figure, (costs, learning) = drawing.panels("Cost", "Disentangled's trusts, in rain of size 1")
    drawing.curves(costs, table[list(controllers)], "cost / optimum")
    drawing.curves(learning, trusts[1.0], "trust")
    drawing.legend(figure)
    return Finding(
        "A drone in wind and rain",
        f"For {steps} steps the drone is disturbed by its path's motion and by wind, both forecast "
        "exactly, and by rain, whose forecast is an unrelated draw. The sources are given, not "
        "separated from their sum, and Disentangled fits its trusts by least squares, not by "
        f"the paper's gradient steps. Ratios and trusts are medians of {seeds} seeds.",
        figure,
        table,
        judge(table),
        f"From no rain to the heaviest, Adaptive's ratio is {numbers(table[ADAPTIVE])}, and "
        f"without its guard {numbers(table[UNGUARDED])}.",
    )


def judge(table: pd.DataFrame) -> list[Verdict]:
    """Judge ratios and final trusts, in rows of rising rain that start with none."""
    dry, wet = table.iloc[0], table.iloc[1:]
    trust, beside_lqr = table.loc[1.0:1.0, CHANNELS].iloc[0], wet[DISENTANGLED] / wet["LQR"]
    return [
        Verdict(
            "A trust for each source does better than one trust for all.",
            "In every rain, Disentangled costs less than self-tuning.",
            bool((wet[DISENTANGLED] < wet[SELF_TUNING]).all()),
            f"From light to heavy rain, ratios of {numbers(wet[DISENTANGLED])}, against "
            f"{numbers(wet[SELF_TUNING])}.",
        ),
        Verdict(
            "It learns which sources to believe.",
            f"In rain of size 1, the exact forecasts end with a trust of at least {1 - NEAR}, and "
            f"the rain's with at most {NEAR}.",
            bool(trust.drop("rain").min() >= 1 - NEAR and trust["rain"] <= NEAR),
            f"Final trusts — {named(trust)}.",
        ),
        Verdict(
            "It is near the optimum when every forecast is right, and bounded when one is not.",
            f"Without rain its ratio is at most {1 + NEAR}. In rain it costs at most {NEAR:.0%} "
            "more than LQR.",
            bool(dry[DISENTANGLED] <= 1 + NEAR and beside_lqr.max() <= 1 + NEAR),
            f"Without rain: {number(dry[DISENTANGLED])}. In rain: at most "
            f"{number(beside_lqr.max())} times LQR's cost.",
        ),
    ]
