"""The ratio against the size of the forecast's noise, for fixed trusts and for learners."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from trustmpc import scenarios, theory
from trustmpc.checks import whole_number
from trustmpc.lecture import drawing
from trustmpc.lecture.contenders import (
    FIXED,
    LEARNERS,
    SELF_TUNING,
    adaptive_loss,
    contenders,
    no_need_to_choose,
    ratios,
    runs_on,
)
from trustmpc.lecture.finding import NEAR, Finding, Verdict, named, number
from trustmpc.scenarios import Scenario

KINDS = ("Gaussian", "Binomial")


def noisy_tracking(*, steps: int = 240, levels: int = 11, seeds: int = 5) -> Finding:
    """Find the ratio against the prediction error on robot tracking."""
    return _sweep("robot tracking", partial(scenarios.tracking, steps=steps), 1.0, levels, seeds)


def noisy_charging(*, steps: int = 240, levels: int = 11, seeds: int = 5) -> Finding:
    """Find the ratio against the prediction error on EV charging."""
    return _sweep("EV charging", partial(scenarios.ev_charging, steps=steps), 10.0, levels, seeds)


def _sweep(
    name: str, make: Callable[..., Scenario], loudest: float, levels: int, seeds: int
) -> Finding:
    levels, seeds = whole_number("levels", levels, 3), whole_number("seeds", seeds)
    controllers, rows = contenders(make()), {}
    for kind in KINDS:
        # Levels crowd towards zero, where the best trust changes fastest.
        for noise in loudest * np.linspace(0, 1, levels) ** 2:
            trials = [make(noise=noise, noise_kind=kind.lower(), seed=s) for s in range(seeds)]
            row = ratios(runs_on(trial, controllers) for trial in trials).max()
            row["ε"] = max(theory.prediction_error(t.system, t.actual, t.forecast) for t in trials)
            rows[kind, noise] = row
    table = pd.DataFrame(rows).T.rename_axis(["noise", "size"])

    figure, panels = drawing.panels(*(f"{kind} noise" for kind in KINDS), sharey=True)
    for axes, (_, part) in zip(panels, table.groupby(level=0, sort=False), strict=True):
        curves = part.set_index("ε")[FIXED + LEARNERS]
        drawing.curves(axes, curves, "cost / optimum" if axes is panels[0] else "")
        axes.set_xlabel("prediction error ε")
        drawing.log_from_zero(axes, "x", curves.index[1])
    drawing.log_y(panels[0])
    drawing.legend(figure)
    return Finding(
        f"Ratio against error: {name}",
        f"{len(make().actual)} steps. Each forecast is off by a size, from 0 to {loudest:g}, times "
        "a draw from N(0, 1) or from Binomial(10, 0.5), which is biased. Each point is the worst "
        f"of {seeds} seeds.",
        figure,
        table,
        judge(table),
        adaptive_loss(table),
    )


def judge(table: pd.DataFrame) -> list[Verdict]:
    """Judge ratios and errors, in rows of rising noise for each kind."""
    full, tuned = (_growth(table, name) for name in ("MPC", SELF_TUNING))
    return [
        Verdict(
            "With a fixed trust, the ratio grows in proportion to the error.",
            "Between the two largest errors, MPC's ratio less 1 grows as ε to a power within "
            f"{NEAR} of 1.",
            bool(((full - 1).abs() <= NEAR).all()),
            f"It grows as the error to a power, which for each kind of noise is {named(full)}.",
        ),
        no_need_to_choose(table, "Self-tuning does well without knowing the error in advance."),
        Verdict(
            "Self-tuning's ratio levels off as the error grows.",
            f"The same power is at most {NEAR} for self-tuning. (The theorem adds a term for the "
            "forecast's variation, with no constant, so a miss here does not refute it.)",
            bool((tuned <= NEAR).all()),
            f"It grows as the error to a power, which for each kind of noise is {named(tuned)}. "
            f"It reaches {number(table[SELF_TUNING].max())}, "
            f"against LQR's {number(table['LQR'].max())}.",
        ),
    ]


def _growth(table: pd.DataFrame, name: str) -> pd.Series:
    """Return, for each kind of noise, the last slope of log(ratio - 1) against log(epsilon)."""
    slopes = {}
    for kind, rows in table.groupby(level=0, sort=False):
        before, last = rows.iloc[-2], rows.iloc[-1]
        rise = np.log((last[name] - 1) / (before[name] - 1))
        slopes[kind] = rise / np.log(last["ε"] / before["ε"])
    return pd.Series(slopes)
