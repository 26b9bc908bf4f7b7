"""The states from which a backup keeps the tightened limits for ever: one polytope for each."""

import math

import numpy as np

from trustmpc.arrays import Cube, Integers, Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Part, kernel
from trustmpc.compiled.algebra import bilinear, copy, inner_loop
from trustmpc.errors import TrustMPCError
from trustmpc.shielding.backups import BACKUPS, BLOCK, Backup, Limits, roll_out
from trustmpc.shielding.margins import Margins
from trustmpc.system import LinearSystem


class SafeSets(Part):
    """Tests a state z = x - x* against each backup's table, a block of steps at a time.

    The blocks of all backups and all limited entries lie one after another. Those of backup b and
    entry number i run from starts[b q + i] to the next start. A backup of no use has none.
    """

    margins: Margins
    entries: Integers
    below: Vector
    above: Vector
    starts: Integers
    responses: Cube
    """Shape (blocks, n, BLOCK), so that the innermost loop runs over steps."""
    tails: Cube
    growth: Matrix
    last_failed: Integers
    """For each backup, the entry that last failed a test. It changes no result."""
    state: Vector
    path: Vector
    safe_path: Vector

    def __init__(
        self, system: LinearSystem, gains: Cube, limits: Limits, bound: Vector | None
    ) -> None:
        n, backups = system.n, _usable_backups(system, gains, limits, bound)
        self.margins = Margins(system, gains, limits, backups, is_bounded=bound is not None)
        self.entries = self.margins.entries
        blocks = [backups[i].tails.shape[1] if i in backups else 0 for i in range(BACKUPS)]
        self.below, self.above = read_only(limits.below), read_only(limits.above)
        self.starts = np.r_[0, np.repeat(blocks, len(self.entries)).cumsum()]

        def joined(name: str, *shape: int) -> np.ndarray:
            return np.concatenate([getattr(b, name).reshape(-1, *shape) for b in backups.values()])

        self.responses = read_only(joined("responses", BLOCK, n).swapaxes(1, 2))
        self.tails = read_only(joined("tails", n, n))
        self.growth = read_only(joined("growth", BLOCK))
        self.last_failed = np.zeros(BACKUPS, np.int64)
        self.state, self.path, self.safe_path = np.zeros(n), np.zeros(BLOCK), np.zeros(BLOCK)

    @kernel
    def largest_share(self, backup: int, safe: Vector, wanted: Vector) -> float:
        """Return the largest r in [0, 1] for which safe + r (wanted - safe) is admitted.

        It is admitted if, at every step of the backup's rollout from it, each entry is within its
        tightened limit, or no further out than in the rollout from `safe`. If `safe` is empty, the
        answer is 1 if `wanted` is in the backup's set, and otherwise 0.
        """
        margins, z, path, share = self.margins, self.state, self.path, 1.0
        copy(wanted, z)
        count = len(self.entries)
        # A bad policy presses on the same limit step after step, so a test starts with that one.
        start = 0 if len(safe) else self.last_failed[backup]
        for turn in range(start, start + count):
            i = turn if turn < count else turn - count
            entry, at = self.entries[i], backup * count + i
            margins.select(backup, entry)
            first, rise = margins.first, margins.lasting - margins.first
            below, above = self.below[entry], self.above[entry]
            most_below, most_above = margins.share * below, margins.share * above
            clearance = min(most_below, most_above, min(below, above) - margins.lasting)
            block, stop = self.starts[at], self.starts[at + 1]
            # The comparisons are written so that NaN fails them.
            while block == stop or not _largest_later(self.tails[block], z) <= clearance:
                if block == stop or clearance <= 0.0:
                    self.last_failed[backup] = i
                    return 0.0
                _roll_out(self.responses[block], z, path)
                growth, outside = self.growth[block], False
                for j in range(BLOCK):
                    margin = first + rise * growth[j]
                    outside |= not path[j] <= min(most_above, above - margin)
                    outside |= not -path[j] <= min(most_below, below - margin)
                if outside:
                    cut = self.cut(block, entry, safe) if len(safe) else 0.0
                    if cut == 0.0:
                        self.last_failed[backup] = i
                        return 0.0
                    share *= cut
                    for k in range(len(z)):
                        z[k] = safe[k] + cut * (z[k] - safe[k])
                block += 1
        return share

    @kernel
    def cut(self, block: int, entry: int, safe: Vector) -> float:
        """Return the share of the way from the rollout of `safe` to `path` that a block admits."""
        margins, share = self.margins, 1.0
        _roll_out(self.responses[block], safe, self.safe_path)
        for j in range(BLOCK):
            margin = margins.first + (margins.lasting - margins.first) * self.growth[block, j]
            start, end = self.safe_path[j], self.path[j]
            room = self.above[entry] if end > start else self.below[entry]
            limit = min(margins.share * room, room - margin)
            left, move = limit - math.copysign(1.0, end - start) * start, abs(end - start)
            if not move <= max(left, 0.0):
                share = min(share, left / move if left > 0.0 and move < math.inf else 0.0)
        return share

    @kernel
    def worst_use(self, backup: int, z: Vector, enough: float) -> float:
        """Return the largest share of any limit that a rollout and its disturbances could use.

        The answer is at least 1, and the search stops as soon as it has reached `enough`.
        """
        margins, path, worst = self.margins, self.path, 1.0
        for i in range(len(self.entries)):
            entry, at = self.entries[i], backup * len(self.entries) + i
            margins.select(backup, entry)
            first, lasting = margins.first, margins.lasting
            below, above = self.below[entry], self.above[entry]
            if self.starts[at] == self.starts[at + 1]:
                return math.inf
            for block in range(self.starts[at], self.starts[at + 1]):
                if _largest_later(self.tails[block], z) + lasting <= worst * min(below, above):
                    break
                _roll_out(self.responses[block], z, path)
                for j in range(BLOCK):
                    margin = first + (lasting - first) * self.growth[block, j]
                    worst = max(worst, (margin + path[j]) / above, (margin - path[j]) / below)
                if worst >= enough:
                    return worst
        return worst


@inner_loop
def _largest_later(tail: Matrix, z: Vector) -> float:
    """Return a bound on the size of an entry in a block and at every step after it."""
    return math.sqrt(abs(bilinear(z, tail, z)))


@inner_loop
def _roll_out(responses: Matrix, z: Vector, path: Vector) -> None:
    """Set path = responses' z."""
    for j in range(BLOCK):
        path[j] = 0.0
    for k in range(len(z)):
        row, weight = responses[k], z[k]
        for j in range(BLOCK):
            path[j] += weight * row[j]


def _usable_backups(
    system: LinearSystem, gains: Cube, limits: Limits, bound: Vector | None
) -> dict[int, Backup]:
    """Return, by their numbers, the distinct backups that have room for the bound."""
    distinct = [i for i in range(BACKUPS) if not i or not np.array_equal(gains[i], gains[0])]
    tables = {i: roll_out(system, gains[i], limits, bound) for i in distinct}
    backups = {i: backup for i, backup in tables.items() if backup is not None}
    if 0 not in backups:
        raise TrustMPCError(
            "the baseline settles too slowly, on a plant with this many states and limits, for a "
            "shield to follow it; use longer steps, a larger Q or fewer limits"
        )
    room = limits.room[limits.limited]
    needs = {i: backup.lasting / room for i, backup in backups.items()}
    best = min(needs, key=lambda i: needs[i].max())
    if (need := needs[best].max()) >= 1.0:
        i = needs[best].argmax()
        raise TrustMPCError(
            f"disturbance_bound leaves no room: disturbances can move "
            f"{limits.names[limits.limited[i]]} by {need * room[i]:.4g}, and its limit is "
            f"{room[i]:.4g} away; widen the limit, or take less than {100 / need:.3g}% of the bound"
        )
    return {i: backup for i, backup in backups.items() if needs[i].max() < 1.0}
