"""Each learner's state has a version of its own, so that one can change within a format."""

from collections.abc import Callable

import numpy as np

from trustmpc.errors import TrustMPCError
from trustmpc.saving.migration.renaming import Dropped, Fields, Names, renamed, take
from trustmpc.saving.state import State

CORRECTOR_1: Names = {
    "resolution": Dropped("it follows from screen/peak"),
    "health/bias": Dropped("errors/mean is the same"),
    "health/worst": Dropped("it only served in a source's first days"),
}
# These were mean squares, and are now their roots.
SQUARES = {
    "spikes/usual": "spikes/scale",
    "advised/noise": "advised/error_scale",
    "unadvised/noise": "unadvised/error_scale",
}


def _corrector_1(old: Fields) -> Fields:
    """Upgrade the corrector that formats 1 and 2 hold."""
    new = renamed(old, {**CORRECTOR_1, **SQUARES})
    new |= {name: np.sqrt(new[name]) for name in SQUARES.values()}
    # State 3 was a learned actual whose forecast was faulty. Unknown ones were not cleared.
    new["log/states"] = np.minimum(old["log/states"], 2.0)
    new["log/actuals"] = np.where(old["log/states"] > 0.0, old["log/actuals"], np.nan)
    new["log/cleaned"] = new["log/actuals"] - old.get("origin/level", 0.0)
    if "combination/weights" in old:  # A sample also held the combination of the sources.
        column = 1 + old["advised/models"].shape[2] + old["combination/weights"].shape[1]
        for name in ("queue/queued", "queue/waiting"):
            new[name] = np.delete(old[name], column, axis=2)
    return new


# By learner and version: what turns its fields into those of the next version.
UPGRADES: dict[tuple[str, int], Callable[[Fields], Fields]] = {("corrector", 1): _corrector_1}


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
