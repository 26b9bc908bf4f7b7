"""Each learner's state has a version of its own, so that one can change within a format."""

from collections.abc import Callable
from typing import Any

from trustmpc.errors import TrustMPCError
from trustmpc.saving.state import State

Fields = dict[str, Any]

# By learner and version: what turns its fields into those of the next version.
UPGRADES: dict[tuple[str, int], Callable[[Fields], Fields]] = {}


def upgrade_learners(state: State, fresh: State) -> Fields:
    """Return the values of a saved state, with each learner's in the version of `fresh`."""
    values = dict(state.values)
    for learner, saved in state.versions.items():
        kind, present = learner.rpartition("/")[2], fresh.versions.get(learner, saved)
        if saved > present:
            raise TrustMPCError(
                f"its {kind} has version {saved}, from a newer trustmpc; this one reads versions "
                f"up to {present}, so upgrade it"
            )
        for version in range(saved, present):
            fields = UPGRADES[kind, version](take(values, f"{learner}/"))
            values |= {f"{learner}/{name}": value for name, value in fields.items()}
    return values


def take(values: Fields, prefix: str) -> Fields:
    """Remove the values whose names begin with a prefix, and return them named without it."""
    names = [name for name in values if name.startswith(prefix)]
    return {name.removeprefix(prefix): values.pop(name) for name in names}
