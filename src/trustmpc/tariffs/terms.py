"""The terms of a tariff, checked. docs/tariffs.md describes each key."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from functools import cached_property, reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np

from trustmpc.checks import as_array, at_least_zero, finite, fraction, whole_number
from trustmpc.errors import DataError, TrustMPCError
from trustmpc.formulas import Formula
from trustmpc.timeline.windows import (
    DAYS,
    HOLIDAY,
    MONTHS,
    SHAPE,
    Window,
    grain_of,
    last_wins,
    window_of,
)
from trustmpc.timeline.zones import as_zone

# Of a list of entries, windows or tiers. A price for each hour of each month makes 288 entries.
MAX_ENTRIES, MAX_CHARGES, MAX_TIERS = 600, 50, 50
MAX_LOOKBACK = 36
TIERS_PER = ("month", "day", "kW")

TierTable: TypeAlias = tuple[tuple[float, float], ...]
"""Pairs of an upper edge and a price, rising to an edge of inf."""

_WHEN = ("months", "days", "hours")


@dataclass(frozen=True, eq=False)
class Rate:
    """The price of a kWh within a window: a number, a formula, or the first of `tiers`."""

    window: Window
    price: float | Formula
    tiers: TierTable
    tiers_per: str


@dataclass(frozen=True, eq=False)
class Demand:
    """A charge on the highest import within a window. It has either `tiers` or `steps`.

    The billed demand is the mean of the period's `peaks` highest daily peaks. It is at least
    `minimum`, and at least `ratchet` times the highest of the last `lookback` months.
    """

    window: Window
    tiers: TierTable
    """Each kW up to an edge has that price. A plain price is one tier."""
    steps: TierTable
    """Any demand up to an edge costs that much in all."""
    minutes: int
    period: str
    peaks: int
    minimum: float
    ratchet: float
    lookback: int
    lookback_months: tuple[bool, ...]

    @cached_property
    def measured(self) -> Window:
        """When imports count. A ratchet looks back on the months without a charge as well."""
        all_year = np.tile(self.window.any(axis=0), (len(MONTHS), 1, 1))
        return all_year if self.ratchet else self.window


class Terms:
    """The keys of a tariff file, as checked attributes. `Tariff` adds reading and billing."""

    def __init__(
        self,
        *,
        buy: Any = (),
        sell: Any = (),
        demand: Any = (),
        fixed: float = 0.0,
        fixed_daily: float = 0.0,
        minimum_bill: float = 0.0,
        minimum_daily: float = 0.0,
        timezone: str | None = None,
        holidays: str | Sequence[date | str] | None = None,
        currency: str = "",
        name: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        lists = {"buy": _listed(buy), "sell": _listed(sell), "demand": _listed(demand)}
        self.buy = _entries("buy", lists["buy"], _rate, MAX_ENTRIES)
        self.sell = _entries("sell", lists["sell"], _rate, MAX_ENTRIES)
        self.demand = _entries("demand", lists["demand"], _demand, MAX_CHARGES)
        self.fixed = finite("fixed", fixed, DataError)
        self.fixed_daily = finite("fixed_daily", fixed_daily, DataError)
        self.minimum_bill = at_least_zero("minimum_bill", minimum_bill, DataError)
        self.minimum_daily = at_least_zero("minimum_daily", minimum_daily, DataError)
        self.timezone = None if timezone is None else str(timezone)
        self.zone = None if timezone is None else as_zone(timezone)
        self.holidays = _holidays(holidays)
        self.name, self.currency = str(name), str(currency)
        self.notes = tuple(map(str, notes)) if isinstance(notes, list | tuple) else (str(notes),)

        self.buy_at, self.sell_at = (
            last_wins([rate.window for rate in rates]) for rates in (self.buy, self.sell)
        )
        self.grain = grain_of([self.buy_at, self.sell_at, *(c.window for c in self.demand)])
        self.tiered = tuple(rate for rate in self.buy if rate.tiers)
        self.formulas = [
            rate.price for rate in self.buy + self.sell if isinstance(rate.price, Formula)
        ]
        self.names = tuple({n: None for f in self.formulas for n in f.names if n != "buy"})
        self.net_metering = bool(self.sell_at.min() >= 0) and all(
            isinstance(rate.price, Formula) and rate.price.text == "buy" for rate in self.sell
        )
        self._check(holidays is not None)
        numbers = ("fixed", "fixed_daily", "minimum_bill", "minimum_daily")
        own = {key: getattr(self, key) for key in (*numbers, "timezone", "currency", "name")}
        self._arguments = _plain(lists | own | {"holidays": holidays, "notes": self.notes})

    @property
    def is_additive(self) -> bool:
        """Whether each kWh keeps its price, as it does without tiers or a minimum bill."""
        return not (self.tiered or self.minimum_bill or self.minimum_daily)

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that build this tariff again, as plain data."""
        return dict(_plain(self._arguments))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Terms) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash((self.name, len(self.buy), len(self.demand)))

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Terms.__init__(self, **arguments)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Terms":
        return self

    def _check(self, has_holidays: bool) -> None:
        if not self.buy and not self.demand:
            raise DataError("the tariff has no prices; add [[buy]] and under it price = 0.30")
        unpriced = self.buy_at[:, : HOLIDAY + has_holidays] < 0
        if self.buy and unpriced.any():
            month, day, minute = np.unravel_index(unpriced.argmax(), unpriced.shape)
            raise DataError(
                f"no [[buy]] applies at {minute // 60:02}:{minute % 60:02} on "
                f"{DAYS[day].title()} in {MONTHS[month].title()}; put one first that has a price "
                "and no months, days or hours"
            )
        if any(rate.tiers for rate in self.sell):
            raise DataError("[[sell]] cannot have tiers; give it a price")
        if any("buy" in getattr(rate.price, "names", ()) for rate in self.buy):
            raise DataError("only a price of [[sell]] may use the word buy; name the column anew")
        for key, rates, at in (("buy", self.buy, self.buy_at), ("sell", self.sell, self.sell_at)):
            if hidden := sorted({*range(len(rates))} - {*np.unique(at).tolist()}):
                raise DataError(
                    f"[[{key}]] number {hidden[0] + 1} never applies, as later entries win; put "
                    "the general price first, and add up the parts of a price in one formula"
                )
        windows = (entry.window for entry in (*self.buy, *self.sell, *self.demand))
        if not has_holidays and not all(w[:, :HOLIDAY].any() for w in windows):
            raise DataError('an entry is for holidays; say which, as in holidays = "NO"')


def check_keys(entry: Any, keys: Sequence[str]) -> None:
    """Refuse a key that would be ignored."""
    if not isinstance(entry, Mapping):
        raise DataError(f"{entry!r:.80} is not a table; give it keys such as {keys[0]}")
    for key in entry.keys() - set(keys):
        near = get_close_matches(str(key).lower(), keys, n=1, cutoff=0.75)
        fix = f"did you mean {near[0]}?" if near else f"use {', '.join(keys)}"
        if key in ("fixed", "minimum_bill", "timezone", "holidays", "currency", "name"):
            fix = "move it to the top of the file, above all entries"
        raise DataError(f"{key!r:.80} is not a key here; {fix}")


def _listed(given: Any) -> list[Any]:
    """Return a list of entries. One entry, or one price, stands for a list of it."""
    if isinstance(given, list | tuple):
        return list(given)
    return [given if isinstance(given, Mapping) else {"price": given}]


def _entries(key: str, given: list[Any], read: Callable[[Any], Any], most: int) -> tuple[Any, ...]:
    if len(given) > most:
        raise DataError(f"there are {len(given):,} of [[{key}]]; keep to {most}")
    entries = []
    for number, entry in enumerate(given, 1):
        try:
            entries.append(read(entry))
        except TrustMPCError as error:
            raise DataError(f"[[{key}]] number {number}: {error}") from None
    return tuple(entries)


def _rate(entry: Mapping[str, Any]) -> Rate:
    check_keys(entry, ("price", "tiers", "tiers_per", *_WHEN, "when"))
    per = _choice(entry, "tiers_per", TIERS_PER)
    if _one_of(entry, ("price", "tiers")) == "tiers":
        tiers = _tiers("tiers", entry["tiers"], "[[1000, 0.11], [inf, 0.13]]")
        return Rate(_window(entry), tiers[0][1], tiers if len(tiers) > 1 else (), per)
    if isinstance(price := entry["price"], str):
        formula = Formula(price.strip(), what="price")
        if formula.names:
            return Rate(_window(entry), formula, (), per)
        price = formula({})
    return Rate(_window(entry), finite("price", price), (), per)


def _demand(entry: Mapping[str, Any]) -> Demand:
    measures = ("minutes", "period", "peaks", "minimum", "ratchet", "lookback", "lookback_months")
    check_keys(entry, ("price", "tiers", "steps", *measures, *_WHEN, "when"))
    kind = _one_of(entry, ("price", "tiers", "steps"))
    pairs = [[math.inf, finite("price", entry[kind])]] if kind == "price" else entry[kind]
    table = _tiers(kind, pairs, "[[5, 12.5], [10, 20]]")
    if any(price < 0 for _, price in table):
        raise DataError(f"{kind} is negative, which would reward a peak; give zero or more")
    if kind == "steps" and np.any(np.diff([charge for _, charge in table]) < 0):
        raise DataError("a higher step costs less than a lower one; give each step's whole charge")
    demand = Demand(
        _window(entry),
        tiers=() if kind == "steps" else table,
        steps=table if kind == "steps" else (),
        minutes=whole_number("minutes", entry.get("minutes", 15), 1, SHAPE[2]),
        period=_choice(entry, "period", ("month", "year")),
        peaks=whole_number("peaks", entry.get("peaks", 1), 1, 28),
        minimum=at_least_zero("minimum", entry.get("minimum", 0.0)),
        ratchet=fraction("ratchet", entry.get("ratchet", 0.0)),
        lookback=whole_number("lookback", entry.get("lookback", 11), 1, MAX_LOOKBACK),
        lookback_months=tuple(window_of(entry.get("lookback_months"))[:, 0, 0].tolist()),
    )
    if SHAPE[2] % demand.minutes:
        raise DataError(f"minutes is {demand.minutes}; give a whole part of a day, such as 15")
    if demand.ratchet and demand.period == "year":
        raise DataError('a ratchet looks back from a month; leave out period = "year"')
    return demand


def _window(entry: Mapping[str, Any]) -> Window:
    """Return an entry's window. `when` lists several, of which any may hold."""
    own = {key: entry[key] for key in _WHEN if key in entry}
    several = _listed(entry.get("when", {}))
    if not 0 < len(several) <= MAX_TIERS:
        raise DataError(f"when has {len(several):,} windows; give from 1 to {MAX_TIERS}")
    for each in several:
        check_keys(each, [key for key in _WHEN if key not in own] or ["when"])
    return reduce(or_, (window_of(**own, **each) for each in several))


def _one_of(entry: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    if len(found := [key for key in keys if key in entry]) != 1:
        raise DataError(f"give exactly one of {', '.join(keys[:-1])} and {keys[-1]}")
    return found[0]


def _choice(entry: Mapping[str, Any], key: str, choices: tuple[str, ...]) -> str:
    if (chosen := entry.get(key, choices[0])) not in choices:
        raise DataError(f"{key} is {chosen!r:.80}; give {' or '.join(map(repr, choices))}")
    return str(chosen)


def _tiers(key: str, given: Any, example: str) -> TierTable:
    pairs = as_array(key, given, ("rows", 2), allow_inf=True)
    edges, prices = np.r_[0.0, pairs[:, 0]], pairs[:, 1]
    rising = np.all(edges[1:] > edges[:-1])
    if not (0 < len(pairs) <= MAX_TIERS and rising and np.isfinite(prices).all()):
        raise DataError(
            f"{key} is {given!r:.80}; give up to {MAX_TIERS} pairs of an upper edge and a price, "
            f"with rising edges, as in {example}"
        )
    return tuple(zip([*edges[1:-1].tolist(), math.inf], prices.tolist(), strict=True))


def _holidays(given: Any) -> Container[date]:
    try:
        if not isinstance(given, str):
            return frozenset(date.fromisoformat(str(day)) for day in given or ())
        import holidays  # It takes a while to load, and few tariffs need it.

        country, _, region = given.upper().partition("-")
        return holidays.country_holidays(country, subdiv=region or None)
    except (NotImplementedError, ValueError, TypeError):
        raise DataError(
            f"holidays is {given!r:.80}; give a country such as 'NO', a region such as 'US-CA', or "
            "dates such as [2025-12-25, 2026-01-01]"
        ) from None


def _plain(value: Any) -> Any:
    """Return a copy that holds only dicts, lists, text and numbers, so that it can be saved."""
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | set):
        return [_plain(entry) for entry in value]
    return str(value) if isinstance(value, date) else value
