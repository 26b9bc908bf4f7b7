"""The trust rule of `Adaptive` in format 1. `fresh` has the fields of a new one, by new names."""

from typing import Any

from trustmpc.saving.migration.learners import Fields
from trustmpc.saving.migration.renaming import Dropped, renamed

RULE: dict[str, str | Dropped] = {"trusted": "corrected"}


def rule(old: Fields, fresh: Fields, system: Any) -> Fields:
    return {f"corrector/{name}": value for name, value in renamed(old, RULE).items()}
