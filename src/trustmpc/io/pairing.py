"""Decide which columns hold the actuals, and pair each with its forecast."""

from collections import defaultdict

from trustmpc.errors import DataError
from trustmpc.io import names
from trustmpc.io.columns import Keys, look_up, undecided
from trustmpc.io.limits import check_size
from trustmpc.io.names import is_by_product, says, stem
from trustmpc.io.options import Names
from trustmpc.io.tables import Table
from trustmpc.io.wording import counted, listing, option


def pair_columns(
    main: tuple[Table, Keys], second: tuple[Table, Keys] | None, actual: Names, forecast: Names
) -> dict[str, str | None]:
    """Return each actual's column with its forecast's column, or None if it has none."""
    table, keys = main
    source, source_keys = second or main
    actuals = look_up(table, actual, "actual")
    forecasts = look_up(source, forecast, "forecast")
    if actuals and len(set(actuals)) < len(actuals):
        raise DataError(f"{option('actual')} names a column twice: {listing(actuals)}")
    if actuals and forecasts:
        if len(actuals) != len(forecasts):
            found = f"{counted(len(actuals), 'actual')} and {counted(len(forecasts), 'forecast')}"
            raise DataError(f"got {found}; give one {option('forecast')} for each actual, in order")
        return dict(zip(actuals, forecasts, strict=True))

    taken = set() if second else {*(forecasts or [])}
    pool = [name for name in _values(table, keys) if not says(name, names.FORECAST)]
    pool = [name for name in dict.fromkeys([*(actuals or []), *pool]) if name not in taken]
    spare = [name for name in _values(source, source_keys) if second or name not in (actuals or [])]
    offered = [name for name in spare if says(name, names.FORECAST)]
    if not offered and second:
        offered = [name for name in spare if not names.is_actual(name)] or spare
    if second and not offered and forecasts is None:
        raise undecided(source, "the forecast", "forecast", [])
    if forecasts is not None:
        offered = forecasts
    elif not source_keys.issue:
        offered = _known_ahead(source, offered)
    check_size(source.name, 0 if actuals else len(offered), "channels", "name the columns to use")

    claims = _claims(pool, offered)
    unclaimed = claims.pop(None, [])
    chosen = actuals or [name for name in pool if name in claims] or _likeliest(pool)
    if not chosen:
        raise DataError(
            f"{table.name} has no column of actuals among {listing(table.kinds)}; write them as "
            f"numbers without units, name them in {option('actual')}, or give a file of only "
            f"forecasts as {option('forecast_source')}"
        )
    if len(pool) > 1 and not (actuals or claims or _beyond_doubt(chosen, offered)):
        raise undecided(table, "the actuals", "actual", pool)
    if not offered and forecasts is None:
        # Forecasts by issue time are often named after their model. Elsewhere that is a guess.
        unclaimed = [name for name in spare if name not in chosen and not names.is_actual(name)]
        if unclaimed and not source_keys.issue:
            raise undecided(source, "the forecast, if any", "forecast", [*unclaimed, "none"])
    if len(chosen) == 1 and chosen[0] not in claims:
        claims[chosen[0]], unclaimed = unclaimed, []
    pairs = {name: claims.get(name, []) for name in chosen}
    lacking = not all(pairs.values())
    if any(len(found) > 1 for found in pairs.values()) or (unclaimed and (lacking or forecasts)):
        rivals = [name for found in pairs.values() for name in found] + unclaimed
        raise undecided(source, f"the forecast of {listing(chosen, 3)}", "forecast", rivals)
    return {name: found[0] if found else None for name, found in pairs.items()}


def _values(table: Table, keys: Keys) -> list[str]:
    return [
        name
        for name in keys.others(table)
        if not is_by_product(name) and (table.kinds[name] != "empty" or names.is_telling(name))
    ]


def _likeliest(pool: list[str]) -> list[str]:
    plain = [name for name in pool if names.is_actual(name)]
    return plain or [name for name in pool if says(name, names.USUAL_ACTUAL)] or pool


def _known_ahead(table: Table, offered: list[str]) -> list[str]:
    ahead = [name for name in offered if not names.is_revised(name)]
    if offered and not ahead:
        raise DataError(
            f"{listing(offered, 3)} of {table.name} may have been revised until its time came, "
            f"which would leak the future; name it in {option('forecast')} to use it all the same"
        )
    return ahead


def _beyond_doubt(chosen: list[str], offered: list[str]) -> bool:
    """Whether actuals may be picked from other columns though no forecast is named after them."""
    if len(chosen) > 1:
        return not offered and all(map(names.is_actual, chosen))
    # "load" goes with "forecast", but "heater_power" not with "temperature_forecast".
    plain = all(set(stem(name)) <= names.USUAL_ACTUAL for name in (*chosen, *offered))
    return plain or not offered or names.is_actual(chosen[0])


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
        alike = _likeliest(alike)
        claims.setdefault(alike[0] if len(alike) == 1 else None, []).append(name)
    return claims
