"""Decide which columns hold the times, the labels and the values."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from trustmpc.errors import DataError
from trustmpc.formulas import Formula
from trustmpc.io import names
from trustmpc.io.options import Names, as_list
from trustmpc.io.tables import Table
from trustmpc.timeline.labels import FORECAST, says, stem, vocabulary, words
from trustmpc.wording import listing, option

_TIME_NAME = names.TIME | names.SECONDS | names.UTC | names.START | names.END | names.TARGET
_TIME_NAME |= vocabulary("local stamp of settlement trading market opr operating id number")
_TIME_NAME |= vocabulary("est cet ept cpt")
_TIME_UNIT = names.TIME | names.HOUR | names.PERIOD | {*names.CALENDAR}
_UNIT_AT_END = r"(?i)\s*[(\[][^(\[]*[)\]]$|[ _][kmg]?wh?$"
_STAMP_NAME = frozenset({"timestamp", "datetime", "date"})
_MOMENT = names.TIME - {"step"} | names.UTC | {"start", "ending"}


@dataclass(frozen=True)
class Keys:
    """The columns that say what a row is about: when, for which channel, and issued when."""

    time: list[str]
    issue: list[str]
    channel: list[str]
    provider: list[str]
    """Labels that tell apart several sources of one forecast."""


def look_up(table: Table, given: Names, keyword: str) -> list[str] | None:
    """Return the columns that the user named, whatever their case. "none" names no column."""
    if given is None:
        return None
    found = []
    for name in map(str, as_list(given)):
        alike = [name] if name in table.kinds else []
        alike = alike or [c for c in table.kinds if "".join(words(c)) == "".join(words(name))]
        if len(alike) != 1 and name.lower() != "none":
            fix = f"give {option(keyword)}, from {listing(table.kinds, 40)}"
            raise DataError(f"{table.name} has no column {name!r}; {fix}")
        found += alike
    return found


class ColumnFormula(Formula):
    """The user's arithmetic on the columns of some tables. A name may leave out its unit.

    Its `names` are those of the columns, as the file spells them.
    """

    def __init__(self, text: str, tables: list[Table], keyword: str) -> None:
        columns = [*dict.fromkeys(name for table in tables for name in table.kinds)]
        short = [(re.sub(_UNIT_AT_END, "", name), name) for name in columns]
        short += [(text.strip(), n) for t in tables for n, text in t.stated.items() if "." in text]
        short += [(spelling.lower(), name) for spelling, name in short]
        short += [(text, name) for name in columns if "".join(words(name)) == "".join(words(text))]
        short = [(s, name) for s, name in set(short) if not re.search(r"[*/+]|^\s*-", s)]
        uses = Counter(spelling for spelling, _ in short)
        aliases = {s: name for s, name in short if uses[s] == 1 and s not in columns}
        super().__init__(text, columns, option(keyword), aliases)
        self.keyword = keyword

    def __str__(self) -> str:
        return self.text

    def sign_of(self, column: str) -> int:
        """Return 1 if the formula rises with a column, -1 if it falls, and else 0."""
        ones = dict.fromkeys(self.names, 1.0)
        low, high = self(ones), self(ones | {column: 2.0})
        return int(high > low) - int(high < low)


def undecided(table: Table, what: str, keyword: str, candidates: list[str]) -> DataError:
    """The error for a column that its name does not single out."""
    return DataError(
        f"cannot tell which column of {table.name} holds {what}; "
        f"give {option(keyword)}, from {listing(candidates or table.kinds, 40)}"
    )


def find_keys(
    table: Table, time: Names, issue_time: Names, channel: Names, keyword: str = "time"
) -> Keys:
    """Find the key columns that the user did not name. `keyword` is the option for the time."""
    times = look_up(table, time, keyword)
    issue = look_up(table, issue_time, "issue_time")
    if issue is None:
        issue = _find_issue(table, times or [])
    if times is None:
        times = _find_time(table, issue, keyword)
    _refuse_leads(table, times, issue, apart=keyword != "time" and time is None)
    if issue and not times:
        raise undecided(table, "the time that is forecast", keyword, [])
    labels = look_up(table, channel, "channel")
    if labels is None:
        labels = _find_labels(table, [*times, *issue]) if times else []
    whose = names.PROVIDER | ({"source"} if keyword != "time" else set())
    providers = [
        name
        for name in table.of_kind("text")
        if times and says(name, whose) and name not in as_list(channel)
        if table.frame.duplicated(times).sum() > table.frame.duplicated([*times, name]).sum()
    ]
    return Keys(times, issue, [name for name in labels if name not in providers], providers)


def _refuse_leads(table: Table, times: list[str], issue: list[str], apart: bool) -> None:
    """One date and a lead tell neither the lead's unit nor which end of it the date is."""
    leads = [name for name in table.of_kind("number") if says(name, names.LEAD)]
    if issue and table.kinds[issue[0]] != "number":
        leads += [name for name in times if words(name) == ("step",)]
        unclear = not times or times[0] in leads
    else:  # Beside its actual, a forecast that has one lead for each time needs no placing.
        unclear = bool(leads and times and not issue) and (
            apart or table.frame.groupby(times)[leads[0]].nunique().max() > 1
        )
    if leads and unclear:
        raise DataError(
            f"{table.name} places its forecasts by a lead, {leads[0]!r}; "
            "give each of them both an 'issue_time' and a 'target_time' instead"
        )


def _counts_time(name: str) -> bool:
    parts = set(words(name))
    only_time = parts <= _TIME_NAME | _TIME_UNIT
    return bool(parts & _STAMP_NAME or (only_time and parts & (_TIME_UNIT | _MOMENT)))


def _with_time_of_day(table: Table, date: str, others: list[str]) -> list[str]:
    if table.kinds[date] == "time":
        return [date]
    spans = [n for n in others if table.frame[n].dtype.kind == "m" and words(n) == ("time",)]
    clocks = spans + [name for name in others if table.kinds[name] == "clock"]
    if clocks:
        return [date, *_narrow(clocks)[:1]]
    counts = [n for n in others if table.kinds[n] in ("number", "text") and _counts_time(n)]
    hours = [name for name in counts if says(name, names.HOUR) and name != date][:1]
    rest = [name for name in counts if name not in (date, *hours)]
    minutes = [name for name in rest if hours and says(name, names.MINUTE)]
    periods = [
        name
        for name in rest
        if says(name, names.PERIOD) and table.text(name).str.contains(r"\d").any()
        if table.frame.groupby(date)[name].nunique().max() > 1
    ]
    return [date, *hours, *[*minutes, *periods][:1]]


def _narrow(candidates: list[str]) -> list[str]:
    """Of several spellings of one time, prefer the target, then the start, then UTC."""
    for keep in (
        lambda name: says(name, names.TARGET),
        lambda name: not says(name, names.END),
        lambda name: says(name, names.UTC),
    ):
        candidates = list(filter(keep, candidates)) or candidates
    return candidates


def _find_issue(table: Table, times: list[str]) -> list[str]:
    free = [name for name in table.kinds if name not in times]
    dated = [name for name in free if table.kinds[name] in ("date", "time")]
    if len(dated) == 1 and not times and not says(dated[0], names.ISSUE - {"run"}):
        return []
    found = [name for name in dated if says(name, names.ISSUE)]
    numbers = [n for n in free if table.kinds[n] == "number" and says(n, names.ISSUE)]
    found = found or [n for n in numbers if words(n) == ("cutoff",) or says(n, names.TIME)]
    if not found and any(says(name, names.TARGET) for name in [*dated, *times]):
        found = [n for n in dated if says(n, FORECAST) and not says(n, names.TARGET)]
    if len(found := _narrow(found)) > 1:
        raise undecided(table, "the forecasts' issue time", "issue_time", found)
    issued = [name for name in free if says(name, names.ISSUE)]
    return _with_time_of_day(table, found[0], issued) if found else []


def _find_time(table: Table, issue: list[str], keyword: str) -> list[str]:
    free = [name for name in table.kinds if name not in issue]
    free = [name for name in free if not says(name, names.ISSUE | {"revision"})] or free
    numeric = [name for name in free if table.kinds[name] == "number" and _counts_time(name)]
    calendar = {words(name): name for name in numeric}
    parts = [calendar[part,] for part in names.CALENDAR[:3] if (part,) in calendar]
    found = [name for name in free if table.kinds[name] == "time"]
    found = found or [name for name in free if table.kinds[name] == "date"]
    if not found and len(parts) == 3:
        return parts[:2] + _with_time_of_day(table, parts[2], numeric)
    found = found or [name for name in numeric if says(name, _MOMENT)]
    found = found or [n for n in numeric if table.frame[n].is_unique or "step" in words(n)]
    found = found or [name for name in free[:1] if _is_uneven_index(table, name)]
    # A time column that cannot be read must be an error, and not a file without times.
    found = found or [n for n in free if _counts_time(n) and says(n, names.TIME)][:1]
    if len(found := _narrow(found)) > 1:
        fix = f"the time (an issue time goes in {option('issue_time')})"
        raise undecided(table, fix, keyword, found)
    if found and table.kinds[found[0]] != "date" and not says(found[0], frozenset({"date"})):
        return found
    return _with_time_of_day(table, found[0], free) if found else []


def _is_uneven_index(table: Table, name: str) -> bool:
    """Whether a column with a vague name holds ordered stamps, which are not just row numbers."""
    if name.lower() not in ("ts", "dt", "index", "unnamed 1", "column 1") or len(table.kinds) < 2:
        return False
    strides = pd.to_numeric(table.frame[name], errors="coerce").diff().dropna()
    is_ordered = (strides >= 0).all() or (strides <= 0).all()
    return bool(is_ordered and not strides.abs().isin([0, 1]).all())


def _find_labels(table: Table, keys: list[str]) -> list[str]:
    """In a long table each time comes once for each channel, and labels tell them apart."""
    if ids := [name for name in table.kinds if words(name) in (("unique", "id"), ("entity", "id"))]:
        return ids[:1]
    named = [n for n in table.of_kind("number", "text") if {*words(n)[-1:]} <= names.IDENTITY]
    if "cutoff" in keys:  # statsforecast puts the id first, whatever it is called.
        named.insert(0, next(iter(table.kinds)))
    candidates = [name for name in dict.fromkeys(named + table.of_kind("text")) if name not in keys]
    rows = len(table.frame)
    repeats = table.frame.duplicated(keys).sum() if candidates else 0
    if repeats < rows / 4:  # A few repeats are a clock change or a fault.
        return []
    labels: list[str] = []
    for name in candidates:
        if repeats and table.frame[name].nunique() <= rows / 2:
            left = table.frame.duplicated([*keys, *labels, name]).sum()
            if left < 0.9 * repeats:
                labels, repeats = [*labels, name], left
    return labels


def value_columns(table: Table, keys: Keys) -> list[str]:
    """The columns that may hold actuals or forecasts."""
    taken = {*keys.time, *keys.issue, *keys.channel, *keys.provider}
    numeric = [name for name in table.of_kind("number", "empty") if name not in taken]
    # Beside "T_forecast", "T" is a temperature and not a step number.
    t_is_value = any(says(name, FORECAST) and stem(name) == ("t",) for name in numeric)
    found = [n for n in numeric if not _counts_time(n) or (t_is_value and words(n) == ("t",))]
    found = [name for name in found if table.kinds[name] != "empty" or names.is_telling(name)]
    return [name for name in found if not names.is_by_product(name)]


def keys_under(table: Table, reading: dict[str, Any]) -> Keys:
    """Find the key columns under some options of `read_series`."""
    return find_keys(table, reading.get("time"), reading.get("issue_time"), reading.get("channel"))


def measured_columns(table: Table, reading: dict[str, Any]) -> list[str]:
    """The columns of values that are no forecasts, under some options of `read_series`."""
    keys = keys_under(table, reading)
    # Numbers with their unit beside them must be an error, and not a site without that column.
    worded = [n for n in table.of_kind("text") if names.role(n) and n not in keys.channel]
    worded = [name for name in worded if table.text(name).str.match(r"-?\d+[.,]\d").mean() > 0.2]
    return [n for n in value_columns(table, keys) + worded if not says(n, FORECAST)]
