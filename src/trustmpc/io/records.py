"""A table's rows as numbers and stamps, on a clock that runs evenly."""

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from trustmpc.arrays import Matrix
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.clocks import Clock, find_clock
from trustmpc.io.columns import Keys
from trustmpc.io.limits import check_size
from trustmpc.io.numbers import blank_marked, read_numbers
from trustmpc.io.options import Spelling
from trustmpc.io.stamps import NO_TIME, SECOND, Stamps, Ticks, read_stamps
from trustmpc.io.tables import Table
from trustmpc.io.wording import counted, listing, option


@dataclass(frozen=True)
class Track:
    """One channel's values, none of them NaN, sorted by time and then by issue time."""

    rows: Ticks
    ticks: Ticks
    issued: Ticks
    values: np.ndarray


@dataclass(frozen=True)
class Records:
    """The rows of a table. A row without a time has no values."""

    table: Table
    keys: Keys
    values: dict[str, np.ndarray]
    filled: np.ndarray
    time: Stamps
    issue: Stamps | None
    members: dict[str, Ticks]  # The rows of each label; a wide table has the one label "".
    marked: int

    def series(self) -> Ticks:
        """Number the rows so that no time should come twice with the same number."""
        issues = pd.factorize(self.issue.ticks)[0] if self.issue else np.zeros_like(self.time.ticks)
        series = issues * len(self.members)
        for number, rows in enumerate(self.members.values()):
            series[rows] += number
        return series

    def track(self, column: str, label: str, ticks: Ticks, by_issue: bool = False) -> Track:
        """Collect a channel's values at `ticks`. Rows may repeat but must then agree."""
        rows = self.members.get(label, np.arange(0))
        rows = rows[~np.isnan(self.values[column][rows])]
        issued = self.issue.ticks[rows] if self.issue and by_issue else np.zeros_like(rows)
        order = np.lexsort((issued, ticks[rows]))
        rows, issued = rows[order], issued[order]
        ticks, values = ticks[rows], self.values[column][rows]
        repeats = (np.diff(ticks) == 0) & (np.diff(issued) == 0)
        # The tolerance lets through a copy that was once stored in single precision.
        if (clashes := repeats & ~np.isclose(values[1:], values[:-1], 1e-6, 0.0)).any():
            i = np.argmax(clashes)
            raise self.table.fault(
                rows[i + 1],
                column,
                f"conflicts with {values[i]:g} in row {self.table.frame.index[rows[i]]}, which has "
                f"the same time; remove one, or give {option('time')}, {option('timezone')}, "
                f"{option('issue_time')} or {option('channel')} if that tells them apart",
            )
        keep = np.r_[True, ~repeats][: len(rows)]
        return Track(rows[keep], ticks[keep], issued[keep], values[keep])


def read_records(table: Table, keys: Keys, columns: list[str], spelling: Spelling) -> Records:
    """Read the keys and these columns of values."""
    values, unreadable = read_numbers(table, columns, spelling)
    time = Stamps(np.arange(len(values)) * SECOND, "count")
    if keys.time:
        time = read_stamps(table, keys.time, spelling)
        _drop_untimed(table, keys.time, time.ticks, values)
    if (unreadable := unreadable & (time.ticks != NO_TIME)[:, None]).any():
        row, j = np.argwhere(unreadable)[0]
        mend = f"correct it, or list it in {option('missing')}"
        raise table.fault(row, columns[j], f"is not a number as the others are written; {mend}")
    marked = blank_marked(values, spelling)
    filled = np.isfinite(values).sum(axis=1) > 0
    issue = read_stamps(table, keys.issue, spelling) if keys.issue else None
    members = _members(table, keys.channel, time.ticks != NO_TIME)
    by_name = dict(zip(columns, values.T, strict=True))
    return Records(table, keys, by_name, filled, time, issue, members, marked)


def _drop_untimed(table: Table, columns: list[str], ticks: Ticks, values: Matrix) -> None:
    """Blank the footer. Any other value without a time is an error."""
    timed = ticks != NO_TIME
    lost = np.flatnonzero(~timed & ~np.isnan(values).all(axis=1))
    cells = table.frame[columns[0]].iloc[lost].astype("str").fillna("")
    below = lost > np.flatnonzero(timed).max(initial=-1)
    footer = below & ~cells.str.contains(r"\d").to_numpy(bool) & (len(lost) <= 5) & timed.any()
    if not footer.all() or not timed.any():
        row = lost[np.argmin(footer)] if lost.size else 0
        rest = "".join(f"with {str(table.frame[c].iloc[row])!r} " for c in columns[1:])
        mend = f"write every time in one form, such as 2024-01-31 13:00, or give {option('time')}"
        raise table.fault(row, columns[0], f"{rest}cannot be read as a time; {mend}")
    if lost.size:
        table.notes.append(f"Skipped {counted(lost.size, 'last row')} of {table.name}: no time.")
        values[lost] = np.nan


def _members(table: Table, columns: list[str], timed: np.ndarray) -> dict[str, Ticks]:
    rows = np.flatnonzero(timed)
    if not columns:
        return {"": rows}
    first, *rest = (table.frame[c].iloc[rows].astype("str").fillna("").str.strip() for c in columns)
    codes, labels = pd.factorize(sum((" " + part for part in rest), first), sort=True)
    check_size(f"{listing(columns)} of {table.name}", len(labels), "channels")
    groups = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
    # A code such as "DF" is often spelt out in another column.
    for name in (*columns, *table.of_kind("text")):
        cells = table.frame[name].iloc[[group[0] for group in groups]]
        roles = names.ROLES if name in columns else names.ROLES & names.FORECAST
        if len({roles.intersection(names.words(str(cell))) for cell in cells}) > 1:
            raise DataError(
                f"{table.name} tells actuals from forecasts by a label in {name!r}; "
                "pivot it, so that each has a column of its own"
            )
    return dict(zip(labels, groups, strict=True))


def on_one_clock(sources: list[Records], zone: ZoneInfo | None) -> list[Records]:
    """Undo clock changes, and check that all the stamps can be compared with each other."""
    stamps = [(r, s) for r in sources for s in (r.time, r.issue) if s]
    kinds = {s.clock for _, s in stamps}
    if len(kinds) > 1 and ("count" in kinds or not zone):
        columns = listing(dict.fromkeys(c for r in sources for c in r.keys.time + r.keys.issue))
        if "count" in kinds:
            raise DataError(f"{columns} mix dates with plain numbers; write them all as dates")
        raise DataError(
            f"only some of the times in {columns} state their zone; "
            f"give the zone of the others as {option('timezone')}"
        )
    result, shared = [], None
    for records in sources:
        clock = shared
        if records.time.clock == "wall" and (zone or not shared):
            clock = find_clock(records.time.ticks, records.series(), records.filled, zone)
            if clock and clock.guessed:
                shared = clock
                records.table.notes.append(
                    f"The times of {records.table.name} skip or repeat an hour when clocks change, "
                    f"so they were read as local and put in winter time; {option('timezone')} "
                    "names the zone, or 'UTC' if there is no clock change."
                )
        result.append((records, clock or (Clock(zone) if zone else None)))
    return [_evened(records, clock or shared) for records, clock in result]


def _evened(records: Records, clock: Clock | None) -> Records:
    if clock is None:
        return records
    time, issue, kind = records.time, records.issue, "wall" if clock.guessed else "utc"
    if time.clock == "wall":
        time = replace(time, ticks=clock.even(time.ticks, records.series()), clock=kind)
        if (skipped := records.filled & (time.ticks == NO_TIME)).any():
            problem = f"was skipped when the clocks went forward; check {option('timezone')}"
            raise records.table.fault(np.argmax(skipped), records.keys.time[0], problem)
    if issue and issue.clock == "wall":
        issue = replace(issue, ticks=clock.even(issue.ticks, None), clock=kind)
    return replace(records, time=time, issue=issue)
