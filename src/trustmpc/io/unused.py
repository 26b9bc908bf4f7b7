"""Make sure that a bill may leave out the columns which are in neither the load nor solar power."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.flows import Flows, Terms, written
from trustmpc.timeline.labels import says, vocabulary
from trustmpc.wording import listing, option

Powers = dict[str, Vector]
"""Mean kW by column. The key "" has the load."""

_SUM = vocabulary("total sum gesamt totaal summe")
_ADDED_BY_DEFAULT = ("export", "solar", "charge", "discharge")
# Shares of an energy: what rounding changes in a sum, and what two meters out of step disagree by.
_ROUNDING, _OUT_OF_STEP = 0.01, 0.2


def refuse_left_out(
    name: str,
    flows: Flows,
    roles: dict[str, str | None],
    unused: list[str],
    read: Callable[[list[str]], Powers],
) -> None:
    """Ask about each `unused` column of the file `name` that may be a register of its own.

    One of unknown flow is, unless its values show otherwise. One that is named as a part or as the
    whole of what was counted is not, unless its values show otherwise. `read` gives the powers of
    the used columns and of some more.
    """
    used = {roles.get(column) for column in flows.columns}
    unknown = [n for n in unused if roles[n] is None or names.is_own_register(n)]
    named = [n for n in unused if roles[n] in {"part", "import", "load"} - used]
    named = [n for n in named if n not in unknown]
    doubts = unknown
    if unknown or named:
        with suppress(DataError):  # Values that cannot be read show nothing.
            powers = read(unknown + named)
            doubts = _uncounted(unknown, flows, roles, powers)
            doubts += [n for n in named if _belies_its_name(n, flows, roles, powers)]
    if doubts:
        own = [t for t in flows.load if isinstance(t, str) and roles[t] not in _ADDED_BY_DEFAULT]
        load: Terms = dict.fromkeys(own, 1)
        added, taken = (written(load | dict.fromkeys(doubts, sign)) for sign in (1, -1))
        raise DataError(
            f"cannot tell whether {listing(doubts)} of {name} belongs in the bill; give "
            f"{option('load')} as {added!r} if that was used as well, as {taken!r} if it was "
            f"exported, or as {written(load)!r} to leave it out, and name it in "
            f"{option('solar')} if it was produced"
        )


def unused_note(columns: Sequence[str]) -> str:
    """Name the columns of energy that the bill leaves out."""
    fix = f"To count one, add it in {option('load')} or {option('solar')}, which take sums."
    return f"Not used: {listing(columns, 40)}. {fix}"


def _uncounted(
    unknown: list[str], flows: Flows, roles: dict[str, str | None], powers: Powers
) -> list[str]:
    """Return the columns that are not zero, nor a sum of used ones, nor the parts of one."""
    by_role = [[c for c in flows.columns if roles.get(c) == role] for role in {*roles.values()}]
    sums = [(len(found), sum(np.abs(powers[c]) for c in found)) for found in by_role if found]
    sums += [(len(flows.load), powers[""])]

    def adds_up(columns: list[str]) -> bool:
        # Two phases or two strings of panels may be alike, so one equal column proves nothing.
        least = 1 if columns[1:] or says(columns[0], _SUM) else 2
        total = sum(powers[column] for column in columns)
        return any(
            np.abs(np.abs(total) - np.abs(counted)).sum() <= _ROUNDING * np.abs(counted).sum()
            for terms, counted in sums
            if terms >= least
        )

    left = [column for column in unknown if powers[column].any() and not adds_up([column])]
    return [] if left and adds_up(left) else left


def _belies_its_name(
    column: str, flows: Flows, roles: dict[str, str | None], powers: Powers
) -> bool:
    """Whether a part or an import exceeds the load, or a load falls short of what was imported."""
    part, whole, present = powers[column], powers[""], {*roles.values()}
    if roles[column] == "part":
        is_net = not flows.solar and present & {"export", "net"}
        if is_net or names.is_derived(column):
            return False
    elif present & {"battery", "charge", "solar"}:  # The grid may also charge a battery.
        return False
    elif roles[column] == "load":
        part, whole = whole, part
    return bool(np.maximum(part - whole, 0).sum() > _OUT_OF_STEP * np.maximum(part, 0).sum())
