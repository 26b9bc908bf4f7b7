"""The controllers that the experiments compare, by the names that figures and tables give them."""

from collections.abc import Iterable, Mapping

import pandas as pd

from trustmpc.controllers import LQR, MPC, Adaptive, Confident, Controller, SelfTuning
from trustmpc.evaluation import Run
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.history import History
from trustmpc.lecture.finding import Verdict, named, number
from trustmpc.scenarios import Scenario

TRUSTS = {"LQR": 0.0, "λ = 0.2": 0.2, "λ = 0.5": 0.5, "λ = 0.7": 0.7, "MPC": 1.0}
FIXED = list(TRUSTS)
SELF_TUNING, ADAPTIVE, UNGUARDED = "Self-tuning", "Adaptive", "Adaptive, no guard"
LEARNERS = [SELF_TUNING, ADAPTIVE, UNGUARDED]


def contenders(scenario: Scenario, horizon: int = 24, fixed: bool = True) -> dict[str, Controller]:
    """Return LQR, the trusts in between if `fixed`, MPC and the learners, all untuned."""
    system, period = scenario.system, scenario.period
    between = FIXED[1:-1] if fixed else []
    return {
        "LQR": LQR(system, horizon),
        **{name: Confident(system, TRUSTS[name], horizon) for name in between},
        "MPC": MPC(system, horizon),
        SELF_TUNING: SelfTuning(system, horizon),
        ADAPTIVE: Adaptive(system, horizon, period),
        UNGUARDED: Adaptive(system, horizon, period, slack=None),
    }


def runs_on(scenario: Scenario, controllers: Mapping[str, Controller]) -> dict[str, Run]:
    """Backtest each controller. One history serves all, so the optimum is found once."""
    history = History.of(scenario.system, scenario.actual, scenario.forecast)
    return {name: replay(controller, history) for name, controller in controllers.items()}


def ratios(runs: Iterable[Mapping[str, Run]]) -> pd.DataFrame:
    """Return cost / optimum, with a row for each trial and a column for each controller."""
    return pd.DataFrame([{name: run.ratio for name, run in trial.items()} for trial in runs])


def worst_loss(costs: pd.DataFrame) -> pd.Series:
    """Return each controller's largest cost over that of the best fixed trust in the same row."""
    return costs[FIXED + LEARNERS].div(costs[FIXED].min(axis=1), axis=0).max()


def no_need_to_choose(costs: pd.DataFrame, claim: str) -> Verdict:
    """Judge whether self-tuning serves an unknown error better than any one fixed trust does."""
    loss = worst_loss(costs)
    safest = str(loss[FIXED].idxmin())
    return Verdict(
        claim,
        "Divide each cost by the least among the fixed trusts drawn, at the same noise. "
        "Self-tuning's largest quotient is below that of each of them.",
        bool(loss[SELF_TUNING] < loss[safest]),
        f"Self-tuning: {number(loss[SELF_TUNING])}. The safest fixed trust ({safest}): "
        f"{number(loss[safest])}.",
    )


def adaptive_loss(costs: pd.DataFrame) -> str:
    """Say how the learners compare with the best fixed trust at worst, and with each other."""
    wins = costs[[ADAPTIVE, UNGUARDED]].lt(costs[SELF_TUNING], axis=0).sum()
    return (
        f"Of the {len(costs)} cases, Adaptive costs less than self-tuning in {wins[ADAPTIVE]}, and "
        f"in {wins[UNGUARDED]} without its guard. Largest cost over the best fixed trust's — "
        f"{named(worst_loss(costs)[LEARNERS])}."
    )
