"""Give each register of a meter a column of its own, with all that the file states about it."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.arrays import Vector
from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.cells import read_numbers
from trustmpc.io.columns import Keys, keys_under, measured_columns, value_columns
from trustmpc.io.limits import check_size
from trustmpc.io.options import Spelling
from trustmpc.io.records import read_records, usual_spelling
from trustmpc.io.tables import Table
from trustmpc.timeline.labels import FORECAST, label_key, says, vocabulary, words
from trustmpc.timeline.totals import keeps_rising

_MOST_LABELS, _LONGEST_STATEMENT = 100, 60
_REGISTER_HEADER = vocabulary("register direction flow obis richtung richting")
# Under these headers a label may name a register, or only say how its value was obtained.
_NEUTRAL_HEADER = vocabulary("type typ tipo art kind category channel series label name")
_STATUS = vocabulary(
    "actual estimated estimate measured read reading real valid invalid missing substituted "
    "interpolated calculated provisional final"
)
# The reader takes a column with such a word for a date, a row number or the band of a forecast.
_ALSO_REGISTERS = vocabulary("day index unnamed lower upper residual")
_STEP = r"(?i)(?:he?|hour|hh|period|interval)?\W*(\d{1,3}(?::\d\d.*)?)"
# A unit by itself, or after a word such as "unit" or "in". In "Size: 5 kW" it is that of the size.
_STATEMENT = re.compile(
    r"(?i)(^|\b(in|en|uom|units?|einheit|unit[eé])\b|[(\[:])\W*([^\d(\[:]+?)\W*$"
)


def as_columns(table: Table, reading: dict[str, Any]) -> Table:
    """Return the table with its labelled rows side by side, and with its columns' units stated."""
    table = _melted(table)
    keys = keys_under(table, reading)
    values, stated, labels = value_columns(table, keys), dict(table.stated), []
    # In a table that has a column for each flow, a label is a state, such as an inverter's mode.
    wide = len({names.role(name) for name in values} - {None, "other", "price"}) > 1
    for name in table.of_kind("text"):
        if name in (*keys.time, *keys.issue, *keys.provider):
            continue
        spellings = table.text(name).unique()[: _MOST_LABELS + 1]
        found = [*{label_key(text): text for text in spellings if text}.values()]
        telling = all(_tells(text) for text in found) and len(spellings) <= _MOST_LABELS
        if len(found) == 1 and (telling or name in keys.channel):
            for column in _described_by(table, name, found[0], values):
                stated[column] = f"{stated.get(column, '')} {found[0]}"
        elif not wide and (telling or _names_registers(name, found, values)):
            labels.append(name)
    table = table if stated == table.stated else replace(table, stated=stated)
    if keys.channel and table.frame.duplicated([*keys.time, *keys.issue, *labels]).mean() > 0.1:
        labels = [*dict.fromkeys(keys.channel + labels)]
    labels = labels or [name for name in keys.channel if table.frame[name].nunique() > 1]
    return _side_by_side(table, keys, labels, values, Spelling.of(**reading)) if labels else table


def meter_columns(table: Table, reading: dict[str, Any]) -> list[str]:
    """Return the columns that may hold what a meter measured."""
    found = [n for n in measured_columns(table, reading) if table.kinds[n] != "empty"]
    others = [n for n in table.of_kind("number") if n not in found and not names.band(n)[1]]
    if any(says(name, FORECAST) for name in others):
        return found
    keys = keys_under(table, reading)
    others = [n for n in others if says(n, _ALSO_REGISTERS) and n not in keys.time + keys.issue]
    return found + [name for name in others if not is_count(table, name, reading)]


def is_count(table: Table, column: str, reading: dict[str, Any]) -> bool:
    """Whether a column with no unit stands still or moves by ones, as a flag or a date does."""
    if names.unit_word(table.described(column)):
        return False
    changes = np.abs(np.diff(values := _numbers(table, column, reading)))
    return bool(values.size and 2 * np.sum(changes == 1) >= np.count_nonzero(changes))


def is_total_of(table: Table, column: str, others: list[str], reading: dict[str, Any]) -> bool:
    """Whether a column is a running total that gains what one of some others adds up to."""
    values = _numbers(table, column, reading)
    if not (values.size and keeps_rising(values, sure=False)):
        return False
    sums = [_numbers(table, other, reading).sum() for other in others]
    return bool(np.isclose(np.ptp(values), sums, rtol=0.02).any())


def preamble_units(table: Table) -> set[str]:
    """The units that the rows above the header state, such as "kWh" or "EUR/MWh"."""
    found = set()
    for row in table.preamble:
        for cell, after in zip(row, [*row[1:], ""], strict=True):
            starts = range(len(cell))[-_LONGEST_STATEMENT:]
            matches = filter(None, (_STATEMENT.match(cell, start) for start in starts))
            unit = next((match[3] for match in matches if _is_unit(match[3])), None)
            if unit and (unit == cell or not after[:1].isdigit()):
                found.add(unit)
    return found


def _numbers(table: Table, column: str, reading: dict[str, Any]) -> Vector:
    """Return the numbers in a column, or none if they can be read in two ways."""
    try:
        values = read_numbers(table, [column], Spelling.of(**reading))[0][0]
    except DataError:
        return np.zeros(0)
    return values[~np.isnan(values)]


def _melted(table: Table) -> Table:
    """Turn a row for each day, with a column for each of its steps, into a row for each step."""
    steps = {name: found[1] for name in table.kinds if (found := re.fullmatch(_STEP, name))}
    if len(steps) < 24 or not table.of_kind("date"):
        return table
    key = "time" if ":" in next(iter(steps.values())) else "period"
    labels = table.of_kind("date", "text")
    frame = table.frame.rename(columns=steps).melt(
        labels, [*steps.values()], key, "reading", ignore_index=False
    )
    return replace(table, frame=frame.sort_index(kind="stable"))


def _tells(label: str) -> bool:
    """Whether a label says what its row holds. A number with its unit does not, nor a currency."""
    plain = re.match(r"-?\d+([.,]\d+)? ", label) or re.fullmatch(names.CURRENCY, label)
    return bool((names.role(label) or names.unit_word(label)) and not plain)


def _names_registers(column: str, labels: list[str], values: list[str]) -> bool:
    """Whether labels tell registers apart though some are unknown, so that they must not be mixed.

    A status such as "No consumption" names a flow too, but not a direction, nor in one word.
    """
    if not 1 < len(labels) <= _MOST_LABELS:
        return False
    flows = {names.role(n) for n in labels if names.role(n) != "load" or len(words(n)) == 1}
    if flows & {"import", "export"}:
        return True
    unnamed = not any(map(names.role, values))
    if flows & {"load", "solar", "fuel"} and unnamed:
        return True
    found = {word for label in labels for word in words(label)}
    # Australian meters number their imports E1, E2 and so on, and their exports B1, B2.
    if names.are_marks(found) and not {"e", "b"} <= found:
        return False
    is_status = any(says(label, _STATUS) for label in labels)
    may_be_any = unnamed and says(column, _NEUTRAL_HEADER) and not is_status
    return may_be_any or says(column, _REGISTER_HEADER)


def _is_unit(text: str) -> bool:
    bare = re.fullmatch(r"(?i)[^\s_.]+( ?/ ?\S+| per \S+| hours?)?", text)
    return bool(bare and (names.unit_word(text) or names.role(text) == "fuel"))


def _described_by(table: Table, column: str, label: str, values: list[str]) -> list[str]:
    """The columns that a label is about, if it is the same in all rows."""
    unnamed = [name for name in values if not names.role(name)]
    if not _is_unit(label):
        return values if names.role(label) == "fuel" else unnamed
    # A unit is that of the column before it, or else of all that may hold its kind of value.
    order, priced = [*table.kinds], names.role(label) == "price"
    fitting = [n for n in values if not names.unit_word(n) and names.role(n) != "other"]
    fitting = [n for n in fitting if n in unnamed or (names.role(n) == "price") == priced] or (
        fitting if fitting == values else []
    )
    before = [name for name in fitting if order.index(name) + 1 == order.index(column)]
    others = [n for n in table.of_kind("text") if n != column and _is_unit(table.text(n).iloc[0])]
    return before if others else fitting


def _side_by_side(
    table: Table, keys: Keys, labels: list[str], values: list[str], spelling: Spelling
) -> Table:
    """Pivot a long table. A local time that comes twice with one label keeps both of its rows."""
    values = [name for name in values if names.role(name) != "other"]
    numbers = read_records(table, replace(keys, channel=[]), values, spelling).values
    texts = pd.DataFrame({name: usual_spelling(table.text(name)) for name in labels})
    label_of, groups = pd.MultiIndex.from_frame(texts).factorize()
    times = table.frame[[*keys.time, *keys.issue, *keys.provider]]
    time_of = times.groupby([*times], sort=False, dropna=False).ngroup().to_numpy()
    turn = pd.Series(time_of).groupby([time_of, label_of]).cumcount().to_numpy()
    row_of = pd.factorize(turn * len(times) + time_of)[0]
    first = np.unique(row_of, return_index=True)[1]
    check_size(table.name, len(first) * len(groups) * len(values), "cells")
    # A price or a forecast may be repeated in the rows of all labels.
    shared = [
        name
        for name in values
        if values[1:] and (names.role(name) == "price" or says(name, FORECAST))
        if pd.Series(numbers[name]).groupby(row_of).nunique().max() <= 1
    ]
    columns = {n: pd.Series(numbers[n]).groupby(row_of).first().to_numpy() for n in shared}
    stated, values = dict(table.stated), [name for name in values if name not in shared]
    for name in values:
        held = pd.unique(label_of[~np.isnan(numbers[name])])
        for number in held:
            unit = " ".join(filter(_is_unit, groups[number]))
            label = " ".join(text for text in groups[number] if not _is_unit(text)).strip()
            enough = not values[1:] and (names.role(label) or not names.role(name))
            title = label if label == name or (label and enough) else f"{label} {name}".strip()
            title = f"{title} {unit}" if title in columns else title
            rows = np.flatnonzero(label_of == number)
            columns[title] = np.full(len(first), np.nan)
            columns[title][row_of[rows]] = numbers[name][rows]
            stated[title] = unit or ("" if names.unit_word(title) else _unit_of(table, name))
    frame = times.iloc[first]
    frame = pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)
    return replace(table, frame=frame, stated=stated)


def _unit_of(table: Table, column: str) -> str:
    described = table.described(column)
    return described if names.role(described) == "price" else names.unit_word(described)
