"""Decide which columns hold the actuals, and which of the others forecast each."""

import re
from collections import defaultdict
from typing import TypeAlias

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import Keys, look_up, undecided, value_columns
from trustmpc.io.limits import check_size
from trustmpc.io.options import Names
from trustmpc.io.tables import Table
from trustmpc.timeline.labels import FORECAST, UNITS, says, stem, words
from trustmpc.wording import counted, listing, option

Pairs: TypeAlias = dict[str, list[str]]
"""Each actual's column, with the columns of its forecasts."""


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
    pool = [name for name in value_columns(table, keys) if not says(name, FORECAST)]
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
    called = any(says(name, FORECAST | names.MODEL) for name in forecasts)
    quantities = {*map(names.quantity, forecasts)} - {None}
    return len(forecasts) > 1 and (not called or len(quantities) > 1)


def source_columns(pairs: Pairs, table: Table) -> dict[str, dict[str, str]]:
    """For each source and each end of its band, the column that goes with each actual."""
    several = any(len(found) > 1 for found in pairs.values())
    ends = {names.band(name): name for name in table.of_kind("number")}
    sources: dict[str, dict[str, str]] = defaultdict(dict)
    for actual, found in pairs.items():
        for column in found:
            name = column if len(pairs) == 1 else "forecast"
            if several and len(pairs) > 1:
                own = (w for w in words(column) if w not in {*stem(actual), *UNITS})
                name = "_".join(own) or "forecast"
            sources[column if actual in sources[name] else name][actual] = column
            band = {end: ends.get((names.band(column)[0], end)) for end in ("p10", "p90")}
            for end, other in band.items():
                if other and all(band.values()) and column not in band.values():
                    sources[f"{name}_{end}"][actual] = other
    return sources


def _offered(spare: list[str], actuals: list[str], keys: Keys, apart: bool) -> list[str]:
    """The columns that may be forecasts, by the strongest sign that any of them shows."""
    if called := [name for name in spare if says(name, FORECAST)]:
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
