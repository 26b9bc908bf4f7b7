"""Consistency against robustness, on the worst forecasts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trustmpc import scenarios, theory
from trustmpc.checks import whole_number
from trustmpc.lecture import drawing
from trustmpc.lecture.contenders import (
    ADAPTIVE,
    FIXED,
    LEARNERS,
    TRUSTS,
    contenders,
    ratios,
    runs_on,
)
from trustmpc.lecture.finding import Finding, Verdict, named, number, numbers

# Errors are given as multiples of the error of having no forecast.
LARGEST_ERROR = 2.0
# A bound can be met exactly, so a ratio may pass it by rounding.
ROUNDING = 1e-9


def trade_off(*, steps: int = 240, levels: int = 11) -> Finding:
    """Find each fixed trust's worst ratio against the prediction error, on EV charging."""
    levels = whole_number("levels", levels, 2)
    scenario = scenarios.ev_charging(steps=steps)
    system, actual = scenario.system, scenario.actual
    controllers, unit = contenders(scenario), theory.prediction_error(system, actual, None)
    errors = pd.Index(LARGEST_ERROR * np.linspace(0, 1, levels) ** 2, name="ε / ε₀")
    worst, bounds = [], []
    for error in errors:
        hostile = {
            name: theory.worst_forecast(system, trust, actual, error * unit)
            for name, trust in TRUSTS.items()
        }
        trials = (runs_on(replace(scenario, forecast=f), controllers) for f in hostile.values())
        worst.append(ratios(trials).max())
        bounds.append(
            {n: theory.confident_bound(system, TRUSTS[n], actual, f) for n, f in hostile.items()}
        )
    table = pd.DataFrame(worst, errors).join(pd.DataFrame(bounds, errors).add_suffix(", bound"))

    figure, (left, right) = drawing.panels("Fixed trusts", "Learners", sharey=True)
    drawing.curves(left, table[FIXED], "worst cost / optimum")
    drawing.curves(right, table[["LQR", "MPC", *LEARNERS]], "")
    for axes in (left, right):
        axes.set_xlabel("prediction error ε, over that of having no forecast")
    drawing.legend(figure)
    last = table.iloc[-1]
    return Finding(
        "Consistency against robustness",
        f"EV charging, {steps} steps. At each prediction error ε, each fixed trust λ meets the "
        "forecast that costs it most, so its curve is the exact worst case for these actuals. "
        "LQR is λ = 0 and MPC is λ = 1. A learner's curve is its worst on those same forecasts, "
        "and others may cost it more. ε₀ is the error of having no forecast.",
        figure,
        table,
        judge(table),
        f"Ratios with an exact forecast — {named(table.iloc[0][LEARNERS])}. At the largest "
        f"error — {named(last[LEARNERS])}. Adaptive never costs more than "
        f"{number((table[ADAPTIVE] / table['LQR']).max())} times LQR here.",
    )


def judge(table: pd.DataFrame) -> list[Verdict]:
    """Judge ratios and bounds, in rows of rising error."""
    exact, wrong = table[FIXED].iloc[0], table[FIXED].iloc[-1]
    shares = table[FIXED].to_numpy() / table[[f"{name}, bound" for name in FIXED]].to_numpy()
    return [
        Verdict(
            "More trust is better when the forecast is good and worse when it is bad, so no one "
            "trust is best.",
            "The ratio falls with λ at ε = 0, and rises with λ at the largest ε.",
            bool((np.diff(exact) < 0).all() and (np.diff(wrong) > 0).all()),
            f"From λ = 0 to 1: {numbers(exact)} at ε = 0, and {numbers(wrong)} at the largest.",
        ),
        Verdict(
            "The meta theorem bounds the ratio of every fixed trust.",
            "No worst case exceeds its bound.",
            bool(shares.max() <= 1 + ROUNDING),
            f"The {shares.size} ratios are between {shares.min():.0%} and {shares.max():.0%} of "
            "their bounds.",
        ),
    ]
