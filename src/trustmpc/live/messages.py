"""Check a message whole, before any of it is acted on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.base import LiveAdapter, Role
from trustmpc.errors import TrustMPCError
from trustmpc.live.clock import Clock
from trustmpc.live.feeds import Stamped, as_series, as_steps, is_series
from trustmpc.timeline.alignment import bands_of
from trustmpc.timeline.schedules import read_daily

_ALWAYS_SERIES, _NEVER_SERIES = (Role.FORECAST, Role.MEASURED), (Role.APPLIED, Role.CORRECTION)


@dataclass
class Message:
    """A message's plain values, series and tariffs. A source's name is "forecast/<source>"."""

    values: dict[str, Vector]
    series: dict[str, Stamped]
    tariffs: dict[str, Vector]
    measured: list[str]
    """The names of the series that are of steps which have ended."""
    successor: Any = None
    """The controller with the message's settings, if it changes any."""

    @classmethod
    def of(cls, given: dict[str, Any], adapter: LiveAdapter, clock: Clock, now: int) -> "Message":
        fields, message = adapter.fields(), cls({}, {}, {}, [])
        if isinstance(named := given.get("prices"), Mapping) and "prices" not in fields:
            # Named prices may come together, as `step` takes them.
            given = {**named, **{n: given[n] for n in given if n != "prices"}}
        if unknown := given.keys() - fields.keys():
            raise TrustMPCError(
                f"{min(map(str, unknown))!r:.60} is no field of this controller; use time, "
                f"{', '.join(fields)}"
            )
        if "state" not in given:
            raise TrustMPCError("state is absent; pass it, with null for what was not measured")
        given = {name: value for name, value in given.items() if value is not None}
        given |= _by_source(given.pop("forecast", {}), adapter.sources())
        settings = {
            n: given.pop(n) for n in fields if n in given and fields[n].role is Role.SETTING
        }
        present = adapter.controller.settings
        if not all(np.array_equal(value, present[name]) for name, value in settings.items()):
            message.successor = adapter.controller.replace(**settings)
        for name, value in given.items():
            role, widths = fields[name.partition("/")[0]]
            if hasattr(value, "columns"):
                adapter.check_table(value.columns)
            if role is Role.PRICE and widths == (1,) and isinstance(value, str) and "=" in value:
                message.tariffs[name] = read_daily(name, value)
            elif role in _NEVER_SERIES or not (role in _ALWAYS_SERIES or is_series(value)):
                message.values[name] = as_steps(name, [value], widths)[0]
            elif np.isfinite((series := as_series(name, value, widths, clock, now)).values).any():
                message.series[name] = series
                message.measured += [name] * (role is Role.MEASURED)
        if "state" in message.series and not adapter.takes_late_readings:
            raise TrustMPCError("state has stamps; pass its value now, or null")
        if "state" in message.values:
            adapter.check_state(message.values["state"])
        return message

    def check_ended(self, clock: Clock, step: int, repeated: bool) -> None:
        """Refuse actuals for the future, and those that are stamped at the end of their step."""
        for name in self.measured:
            first, last = (clock.step_at(int(tick)) for tick in self.series[name].ticks[[0, -1]])
            if last > step or (first == step and not repeated):
                raise TrustMPCError(
                    f"{name} is for a step that has not ended; stamp each value with the start of "
                    "the time that it covers"
                )


def _by_source(forecast: Any, sources: tuple[str, ...]) -> dict[str, Any]:
    if not (isinstance(forecast, Mapping) and any(map(is_series, forecast.values()))):
        if sources and len(forecast if is_series(forecast) else "?"):
            raise TrustMPCError(f"forecast names no source; pass {{{sources[0]!r}: series, ...}}")
        return {"forecast": forecast}
    if not sources:
        raise TrustMPCError("forecast has sources but the controller has none; pass one series")
    known = {*sources, *bands_of(sources)}
    if unknown := [name for name in forecast if name not in known]:
        raise TrustMPCError(f"{unknown[0]!r:.60} is no source; use {', '.join(sources)}")
    return {f"forecast/{name}": series for name, series in forecast.items() if series is not None}
