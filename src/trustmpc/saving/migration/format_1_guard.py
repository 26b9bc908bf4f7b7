"""The loop and the guard of format 1. `fresh` has the fields of new ones, by their new names."""

from typing import Any

from trustmpc.saving.migration.learners import Fields
from trustmpc.saving.migration.renaming import Dropped, renamed

WORKED_OUT = Dropped("it is worked out again before it is used")

LOOP: dict[str, str | Dropped] = {
    "x": "estimator/estimate",
    "running": "estimator/running",
    "target": "reference",
    "simulated_x": "paused_at",
    "now.step": "step",
    "now.measured": "estimator/measured",
    "last.error": "last_step/error",
    "last.u": "last_step/input",
    "last.w": WORKED_OUT,
    "last.steady_u": "last_step/steady_input",
}
GUARD: dict[str, str | Dropped] = {
    "proved": "guard/proved",
    "account.": "budget/",
    "lookout.": Dropped("it judged when to overdraw for a forecast, which is no longer done"),
    **{
        f"{old}.{name}": new if isinstance(new, Dropped) else f"{role}/{new}"
        for old, role in (("ours", "played"), ("theirs", "shadow"))
        for name in ("error", "u", "w", "steady_u")
        for new in [LOOP[f"last.{name}"]]
    },
}


def loop(old: Fields, fresh: Fields, system: Any) -> Fields:
    return renamed(old, LOOP)


def guard(old: Fields, fresh: Fields, system: Any) -> Fields:
    """Convert a guard's own fields, without those of its advice and its baseline."""
    return renamed(old, GUARD) | {
        "budget/surplus": old["account.credit"],
        "budget/mean": old["account.baseline_cost"] / max(old["account.steps"], 1),
        "shadow/estimator/estimate": old["theirs.error"] + system.reference,
        "shadow/estimator/running": old["account.steps"] > 0,
    }
