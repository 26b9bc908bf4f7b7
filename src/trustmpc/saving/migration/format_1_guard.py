"""The loop and the guard of format 1. `fresh` has the fields of new ones, by their new names."""

from typing import Any

from trustmpc.saving.migration.learners import Fields
from trustmpc.saving.migration.renaming import Dropped, renamed

LOOP: dict[str, str | Dropped] = {
    "x": "estimate",
    "target": "reference",
    "simulated_x": "simulated_state",
    "now.": "",
    "last.error": "last_step/error",
    "last.u": "last_step/input",
    "last.w": "last_step/disturbance",
    "last.steady_u": "last_step/steady_input",
}
GUARD: dict[str, str | Dropped] = {
    "proved": "guard/proved",
    "lookout.": "",
    "lookout.record.forecast.": "forecast/",
    **{
        f"{old}.{name.removeprefix('last.')}": f"{role}/{new}"
        for old, role in (("ours", "played"), ("theirs", "shadow"))
        for name, new in LOOP.items()
        if name.startswith("last.")
    },
}


def loop(old: Fields, fresh: Fields, system: Any) -> Fields:
    return renamed(old, LOOP)


def guard(old: Fields, fresh: Fields, system: Any) -> Fields:
    """Convert a guard's own fields, without those of its advice and its baseline."""
    return renamed(old, GUARD)
