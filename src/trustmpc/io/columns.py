"""Decide which columns hold the times, the labels, the actuals and each one's forecasts."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.limits import check_size
from trustmpc.io.names import is_by_product, says, stem, words
from trustmpc.io.options import Names, as_list
from trustmpc.io.tables import Table
from trustmpc.io.wording import counted, listing, option

_TIME_NAME = names.TIME | names.SECONDS | names.UTC | names.START | names.END | names.TARGET
_TIME_NAME |= {
    "local",
    "stamp",
    "of",
    "settlement",
    "trading",
    "market",
    "opr",
    "operating",
    "id",
    "number",
}
_STAMP_NAME = frozenset({"timestamp", "datetime", "date"})
_MOMENT = names.TIME - {"step"} | names.UTC | {"start", "ending"}
Pairs: TypeAlias = dict[str, list[str]]
"""Each actual's column, with the columns of its forecasts."""


@dataclass(frozen=True)
class Keys:
    """The columns that say what a row is about: when, for which channel, and issued when."""

    time: list[str]
    issue: list[str]
    channel: list[str]
    provider: list[str]
    """Labels that tell apart several sources of one forecast."""

    def others(self, table: Table) -> list[str]:
        """The columns that may hold values."""
        taken = {*self.time, *self.issue, *self.channel, *self.provider}
        numeric = table.of_kind("number", "empty")
        # Beside "T_forecast", "T" is a temperature and not a step number.
        is_value = any(says(n, names.FORECAST) and names.stem(n) == ("t",) for n in numeric)
        return [
            name
            for name in numeric
            if name not in taken
            and (not _counts_time(name) or (is_value and words(name) == ("t",)))
        ]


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
    vocabulary = names.TIME | names.HOUR | names.PERIOD | {*names.CALENDAR}
    only_time = parts <= _TIME_NAME | vocabulary | {"est", "cet", "ept", "cpt"}
    return bool(parts & _STAMP_NAME or (only_time and parts & (vocabulary | _MOMENT)))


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
    if len(dated) + len(times) == 1 and not times and not says(dated[0], names.ISSUE - {"run"}):
        return []
    found = [name for name in dated if says(name, names.ISSUE)]
    found = found or [
        name
        for name in free
        if table.kinds[name] == "number"
        and (words(name) == ("cutoff",) or (says(name, names.ISSUE) and says(name, names.TIME)))
    ]
    if not found and any(says(name, names.TARGET) for name in [*dated, *times]):
        found = [n for n in dated if says(n, names.FORECAST) and not says(n, names.TARGET)]
    if len(found := _narrow(found)) > 1:
        raise undecided(table, "the forecasts' issue time", "issue_time", found)
    issued = [name for name in free if says(name, names.ISSUE)]
    return _with_time_of_day(table, found[0], issued) if found else []


def _find_time(table: Table, issue: list[str], keyword: str) -> list[str]:
    free = [name for name in table.kinds if name not in issue]
    free = [name for name in free if not says(name, names.ISSUE)] or free
    numeric = [name for name in free if table.kinds[name] == "number" and _counts_time(name)]
    calendar = {words(name): name for name in numeric}
    parts = [calendar[part,] for part in names.CALENDAR[:3] if (part,) in calendar]
    found = [name for name in free if table.kinds[name] == "time"]
    found = found or [name for name in free if table.kinds[name] == "date"]
    if not found and len(parts) == 3:
        return parts[:2] + _with_time_of_day(table, parts[2], numeric)
    found = found or [name for name in numeric if says(name, _MOMENT)]
    found = found or [
        name for name in numeric if table.frame[name].is_unique or "step" in words(name)
    ]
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
    return bool(
        ((strides >= 0).all() or (strides <= 0).all()) and not strides.abs().isin([0, 1]).all()
    )


def _find_labels(table: Table, keys: list[str]) -> list[str]:
    """In a long table each time comes once for each channel, and labels tell them apart."""
    if ids := [name for name in table.kinds if words(name) == ("unique", "id")]:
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
    return [
        name
        for name in keys.others(table)
        if not is_by_product(name) and (table.kinds[name] != "empty" or names.is_telling(name))
    ]


def pair_columns(
    main: tuple[Table, Keys], second: tuple[Table, Keys] | None, actual: Names, forecast: Names
) -> Pairs:
    """Pair by name whatever the user did not. The forecasts are in `second`, if there is one."""
    (table, keys), (source, source_keys) = main, second or main
    actuals, forecasts = look_up(table, actual, "actual"), look_up(source, forecast, "forecast")
    if actuals and len(set(actuals)) < len(actuals):
        raise DataError(f"{option('actual')} names a column twice: {listing(actuals)}")
    if actuals and forecasts and len(actuals) in (1, len(forecasts)):
        shares = [forecasts] if len(actuals) == 1 else [[name] for name in forecasts]
        return dict(zip(actuals, shares, strict=True))

    spare = [n for n in value_columns(source, source_keys) if second or n not in (actuals or [])]
    offered = forecasts or []
    if forecasts is None:
        offered = _offered(spare, actuals or [], source_keys, bool(second))
    if second and not offered and forecasts is None:
        raise undecided(source, "the forecast", "forecast", [])
    pool = [name for name in value_columns(table, keys) if not says(name, names.FORECAST)]
    pool = [n for n in dict.fromkeys([*(actuals or []), *pool]) if second or n not in offered]
    check_size(source.name, 0 if actuals else len(offered), "channels", "name the columns to use")
    revised = [n for n in offered if names.is_revised(n) and not (forecasts or source_keys.issue)]
    claims = _claims(pool, [name for name in offered if name not in revised])
    unclaimed = claims.pop(None, [])
    chosen = actuals or [name for name in pool if name in claims] or _likeliest(pool)
    if not chosen:
        raise DataError(
            f"{table.name} has no column of actuals among {listing(table.kinds)}; write them as "
            f"numbers without units, name them in {option('actual')}, or give a file of only "
            f"forecasts as {option('forecast_source')}"
        )
    if len(pool) > 1 and not (actuals or claims or _beyond_doubt(chosen, offered)):
        if sum(bool(re.fullmatch(r"(?i)(he?|hour)?\W*\d\d?(:00)?", n)) for n in pool) in (24, 25):
            fix = f"if so, melt it into a row for each, and otherwise give {option('actual')}"
            raise DataError(f"{table.name} seems to have a column for each hour of the day; {fix}")
        error = undecided(table, "the actuals", "actual", pool)
        raise DataError(f"{error}, and name their forecasts, if any, in {option('forecast')}")

    alone = [name for name in chosen if name not in claims or (forecasts and len(chosen) == 1)]
    for name in unclaimed:
        likely = [a for a in alone if _same_quantity(a, name) or not chosen[1:]]
        if len(likely) == 1 and (forecasts or _may_forecast(name, likely[0], pool)):
            claims.setdefault(likely[0], []).append(name)
    pairs = {name: claims.get(name, []) for name in chosen}
    taken = [name for found in pairs.values() for name in found]
    if forecasts and set(taken) != set(forecasts):
        found = f"{counted(len(chosen), 'actual')} and {counted(len(forecasts), 'forecast')}"
        raise DataError(f"got {found}; give one {option('forecast')} for each actual, in order")
    # Whoever was asked for the actuals is not asked again: the notes say what was left out.
    answered = bool(actuals) and len(pool) > 1 and not second
    if forecasts is not None or (answered and not taken):
        return pairs
    if revised and not taken:
        raise DataError(
            f"{listing(revised, 3)} of {source.name} may have been revised until its time came, "
            f"which would leak the future; name it in {option('forecast')} to use it all the same"
        )
    left = unclaimed if offered else [name for name in spare if not names.is_actual(name)]
    doubts = [] if answered else _may_belong(left, pairs)
    unlike = "cutoff" not in source_keys.issue and any(map(_are_unlike, pairs.values()))
    if doubts or unlike or (second and not taken):
        rivals = [*(taken + doubts or offered), "none"]
        raise undecided(source, f"the forecast of {listing(chosen, 3)}", "forecast", rivals)
    return pairs


def _may_belong(columns: list[str], pairs: Pairs) -> list[str]:
    """Those of the unused columns that could be the forecast of an actual that has none."""
    used = {*pairs}.union(*pairs.values())
    alone = [actual for actual, found in pairs.items() if not found]
    return [n for n in columns if n not in used and not all(names.differ(n, a) for a in alone)]


def _are_unlike(forecasts: list[str]) -> bool:
    """Whether several columns are of different quantities, or are not named as forecasts."""
    called = any(says(name, names.FORECAST | names.MODEL) for name in forecasts)
    return len(forecasts) > 1 and (
        not called or len({*map(names.quantity, forecasts)} - {None}) > 1
    )


def source_columns(pairs: Pairs, table: Table) -> dict[str, dict[str, str]]:
    """For each source and each end of its band, the column that goes with each actual."""
    several = any(len(found) > 1 for found in pairs.values())
    ends = {names.band(name): name for name in table.of_kind("number")}
    sources: dict[str, dict[str, str]] = defaultdict(dict)
    for actual, found in pairs.items():
        for column in found:
            name = column if len(pairs) == 1 else "forecast"
            if several and len(pairs) > 1:
                own = (w for w in names.words(column) if w not in {*stem(actual), *names.UNITS})
                name = "_".join(own) or "forecast"
            sources[column if actual in sources[name] else name][actual] = column
            band = {end: ends.get((names.band(column)[0], end)) for end in ("p10", "p90")}
            for end, other in band.items():
                if other and all(band.values()) and column not in band.values():
                    sources[f"{name}_{end}"][actual] = other
    return sources


def _offered(spare: list[str], actuals: list[str], keys: Keys, apart: bool) -> list[str]:
    """The columns that may be forecasts, by the strongest sign that any of them shows."""
    if called := [name for name in spare if says(name, names.FORECAST)]:
        return called
    unmeasured = [name for name in spare if not names.is_actual(name)]
    if "cutoff" in keys.issue and (actuals or len(unmeasured) < len(spare)):
        return unmeasured
    modelled = [name for name in unmeasured if says(name, names.MODEL)]
    if apart:
        return modelled or unmeasured or spare
    # A "day-ahead price" is an actual, unless another column is what it forecasts.
    others = actuals or [name for name in spare if name not in modelled]
    modelled = [m for m in modelled if any(not names.differ(m, other) for other in others)]
    if modelled or not keys.issue:
        return modelled
    return [name for name in unmeasured if actuals or name not in _likeliest(spare)]


def _likeliest(pool: list[str]) -> list[str]:
    plain = [name for name in pool if names.is_actual(name)]
    return plain or [name for name in pool if says(name, names.USUAL_ACTUAL)] or pool


def _beyond_doubt(chosen: list[str], offered: list[str]) -> bool:
    """Whether actuals may be picked from other columns though no forecast is named after them."""
    if len(chosen) > 1:
        return not offered and all(map(names.is_actual, chosen))
    # "load" goes with "forecast", but "heater_power" not with "temperature_forecast".
    plain = all(set(stem(n)) <= names.USUAL_ACTUAL | names.MODEL for n in (*chosen, *offered))
    return plain or not offered or names.is_actual(chosen[0])


def _same_quantity(name: str, other: str) -> bool:
    return bool(names.quantity(name) and names.quantity(other)) and not names.differ(name, other)


def _may_forecast(forecast: str, actual: str, pool: list[str]) -> bool:
    """Whether a forecast that is not named after an actual can be of nothing else."""
    own, (ours, theirs) = set(stem(forecast)), map(names.particulars, (actual, forecast))
    nearer = any(len(own & {*stem(other)}) > len(own & {*stem(actual)}) for other in pool)
    alike = _same_quantity(actual, forecast)
    unrelated = not (ours <= theirs or theirs <= ours or alike or says(forecast, names.MODEL))
    return not (nearer or unrelated or names.differ(forecast, actual))


def _claims(pool: list[str], offered: list[str]) -> dict[str | None, list[str]]:
    """Give each forecast to the actual whose name is most like its own, or else to None."""
    by_stem = defaultdict(list)
    for name in pool:
        by_stem[frozenset(stem(name))].append(name)
    claims: dict[str | None, list[str]] = {}
    for name in offered:
        own = frozenset(stem(name))
        alike = by_stem.get(own)
        if not alike:
            within = [other for other in by_stem if other < own]
            longest = max(map(len, within), default=0)
            alike = [actual for s in within if len(s) == longest for actual in by_stem[s]]
        alike = _likeliest([actual for actual in alike if not names.differ(name, actual)])
        claims.setdefault(alike[0] if len(alike) == 1 else None, []).append(name)
    for actual, found in claims.items():
        # Beside the forecast of a whole, those of its parts are not more sources.
        whole = [n for n in found if not names.PARTS & {*stem(n)} - {*stem(actual or n)}]
        claims[actual] = whole or found[: len(found) == 1]
    return claims
