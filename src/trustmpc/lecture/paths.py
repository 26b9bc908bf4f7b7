"""The robot's path under forecasts of several qualities, and the trust that it learns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from trustmpc import scenarios, theory
from trustmpc.checks import whole_number
from trustmpc.evaluation import Run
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
from trustmpc.report.formats import joined

NOISES = {"Low error": 0.02, "Medium error": 0.2, "High error": 1.0}
FORECASTS = {"Perfect forecast": 0.0, "Untrusted forecast": 0.5}
# How near 1 a ratio must be to count as optimal.
OPTIMAL = 1e-3


def untrusted_mpc(*, steps: int = 240) -> Finding:
    """Track the path by MPC, with a perfect forecast and with a bad one."""
    cases = _cases(FORECASTS, steps)
    table = ratios(cases.values()).set_axis(pd.Index(list(cases), name="cost / optimum"))
    figure, (*maps, growth) = drawing.panels(*cases, "Cost so far, perfect forecast")
    _draw_paths(maps, cases, "MPC", ADAPTIVE)
    perfect = cases["Perfect forecast"]
    spent = pd.DataFrame({name: run.stage_costs.cumsum() for name, run in perfect.items()})
    drawing.curves(growth, spent.drop(columns=SELF_TUNING).iloc[1:].rename_axis("step"), "cost")
    drawing.log_y(growth)
    drawing.legend(figure)
    good, bad = table.iloc[0], table.iloc[1]
    kept = (good["LQR"] - good) / (good["LQR"] - 1)
    return Finding(
        "MPC with perfect and with untrusted forecasts",
        f"Robot tracking, {steps} steps. The untrusted forecast has Gaussian noise of size "
        f"{FORECASTS['Untrusted forecast']}.",
        figure,
        table,
        judge_mpc(table),
        f"With the perfect forecast, Adaptive's ratio is {number(good[ADAPTIVE])}, and "
        f"{number(good[UNGUARDED])} without its guard: it makes {kept[ADAPTIVE]:.0%} and "
        f"{kept[UNGUARDED]:.0%} of the possible saving over LQR. With the untrusted one the "
        f"ratios are {number(bad[ADAPTIVE])} and {number(bad[UNGUARDED])}.",
    )


def judge_mpc(table: pd.DataFrame) -> list[Verdict]:
    """Judge the ratios with the perfect forecast, then the untrusted one."""
    good, bad = table.iloc[0], table.iloc[1]
    return [
        Verdict(
            "With a perfect forecast, MPC is as good as hindsight.",
            f"Its ratio is within {OPTIMAL} of 1.",
            bool(good["MPC"] <= 1 + OPTIMAL),
            f"MPC: {good['MPC']:.4f}; LQR: {number(good['LQR'])}.",
        ),
        Verdict(
            "With a bad forecast, it is better to ignore it.",
            "MPC costs more than LQR.",
            bool(bad["MPC"] > bad["LQR"]),
            f"Ratios — {named(bad[['MPC', 'LQR']])}.",
        ),
    ]


def tracked_paths(*, steps: int = 240) -> Finding:
    """Draw the robot's path at low, medium and high error."""
    cases = _cases(NOISES, steps)
    table = pd.DataFrame(
        [_distances(runs).pow(2).mean().pow(0.5) for runs in cases.values()],
        pd.Index(list(cases), name="distance"),
    )
    figure, panels = drawing.panels(*cases, *["" for _ in cases], rows=2, sharey="row")
    _draw_paths(panels[:3], cases, "MPC", SELF_TUNING, ADAPTIVE)
    for below, runs in zip(panels[3:], cases.values(), strict=True):
        label = "distance from the target" if below is panels[3] else ""
        drawing.curves(below, _distances(runs).iloc[1:], label, linewidth=0.9)
    drawing.log_y(panels[3])
    drawing.legend(figure)
    sizes = joined([number(size) for size in NOISES.values()])
    return Finding(
        "The tracked path",
        f"Robot tracking, {steps} steps, with Gaussian noise of size {sizes} in the forecast. "
        "LQR keeps to the path's shape but trails the moving target, which only the lower row "
        "shows. The distances judged are root mean squares.",
        figure,
        table,
        judge_paths(table),
        f"From low to high error, Adaptive's distance is {numbers(table[ADAPTIVE])}, and without "
        f"its guard {numbers(table[UNGUARDED])}.",
    )


def judge_paths(table: pd.DataFrame) -> list[Verdict]:
    """Judge the distances from the path, in rows of rising error."""
    better = table[["LQR", "MPC"]].min(axis=1)
    return [
        Verdict(
            "At every error, self-tuning follows the path about as well as the better of LQR "
            "and MPC.",
            f"Its distance is at most {NEAR:.0%} above the smaller of theirs.",
            bool((table[SELF_TUNING] <= (1 + NEAR) * better).all()),
            f"From low to high error, its distance from the path is {numbers(table[SELF_TUNING])}. "
            f"That of the better one is {numbers(better)}.",
        )
    ]


def trust_convergence(*, steps: int = 240) -> Finding:
    """Follow the learned trust at low, medium and high error."""
    steps = whole_number("steps", steps, 4)
    cases, shown = _cases(NOISES, steps), [SELF_TUNING, ADAPTIVE]
    rows: list[dict[str, float]] = []
    figure, panels = drawing.panels(*cases, sharey=True)
    for axes, runs in zip(panels, cases.values(), strict=True):
        history = runs[SELF_TUNING].history
        best = theory.best_trust(history.system, history.actual, history.forecast)
        # Only the first two channels, the path's motion, are ever disturbed.
        trusts = pd.DataFrame({n: runs[n].trust[:, :2].mean(axis=1) for n in shown})
        drawing.target(axes, [0, steps], [best, best], "Best fixed trust")
        drawing.curves(axes, trusts.rename_axis("step"), "" if rows else "trust")
        quarters = np.array_split(np.abs(trusts[SELF_TUNING].to_numpy() - best), 4)
        gaps = {"early gap": quarters[0].mean(), "late gap": quarters[-1].mean()}
        rows.append({"best": best, **trusts.iloc[steps // 2 :].median(), **gaps})
    table = pd.DataFrame(rows, pd.Index(list(cases), name="trust"))
    drawing.legend(figure)
    return Finding(
        "The convergence of trust",
        "The same runs as for the tracked path. Adaptive has a trust for each channel, and the "
        "mean of the two that carry the path's motion is drawn.",
        figure,
        table,
        judge_trust(table),
        f"Over the second half, Adaptive's median trust is {numbers(table[ADAPTIVE])}. It also "
        "predicts from the past, so it needs the forecast less than a fixed trust does. Its "
        "trust drops in the last few steps because the forecast ends with the run.",
    )


def judge_trust(table: pd.DataFrame) -> list[Verdict]:
    """Judge the best trusts and self-tuning's gaps from them, in rows of rising error."""
    low, medium, high = table["best"]
    early, late = table["early gap"], table["late gap"]
    return [
        Verdict(
            "The best trust is near 1 at low error, in between at medium error, and near 0 at "
            "high error.",
            f"It is at least {1 - NEAR}, then between the two, then at most {NEAR}.",
            bool(low >= 1 - NEAR > medium > NEAR >= high),
            f"Best fixed trusts in hindsight: {numbers(table['best'])}.",
        ),
        Verdict(
            "Self-tuning's trust converges to the best one.",
            f"At each error, its mean gap over the last quarter of the run is at most {NEAR}, and "
            "less than over the first.",
            bool(((late <= NEAR) & (late < early)).all()),
            f"Gaps: {numbers(early)} in the first quarter, and {numbers(late)} in the last.",
        ),
    ]


def _cases(noises: Mapping[str, float], steps: int) -> dict[str, dict[str, Run]]:
    made = {name: scenarios.tracking(steps=steps, noise=noise) for name, noise in noises.items()}
    return {name: runs_on(s, contenders(s, fixed=False)) for name, s in made.items()}


def _distances(runs: Mapping[str, Run]) -> pd.DataFrame:
    distances = {name: np.hypot(*run.states[:, :2].T) for name, run in runs.items()}
    return pd.DataFrame(distances).rename_axis("step")


def _draw_paths(panels: list[Axes], cases: Mapping[str, Mapping[str, Run]], *names: str) -> None:
    """Draw a map of each case, all to one scale."""
    for axes, runs in zip(panels, cases.values(), strict=True):
        path = scenarios.tracking_path(len(runs["LQR"].inputs))
        drawing.target(axes, path[:, 0], path[:, 1], "Path")
        for name in names:
            x, y = (path + runs[name].states[:, :2]).T
            drawing.line(axes, x, y, name, linewidth=0.9)
    reach = Bbox.union([axes.dataLim for axes in panels]).padded(0.2)
    for axes in panels:
        axes.set(xlim=reach.intervalx, ylim=reach.intervaly, aspect="equal", anchor="N")
        axes.set_axis_off()
