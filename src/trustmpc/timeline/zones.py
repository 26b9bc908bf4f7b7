"""The names of time zones: in files, in options and on times."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from trustmpc.errors import DataError
from trustmpc.timeline.labels import words

# For each zone: its offset in winter, in hours, and its names in winter, in summer and all year.
ZONES = {
    "Europe/London": (0, "GMT WET", "BST WEST", ""),
    "Europe/Berlin": (1, "CET MEZ", "CEST MESZ", ""),
    "Europe/Helsinki": (2, "EET", "EEST", ""),
    "America/Halifax": (-4, "AST", "ADT", ""),
    "America/New_York": (-5, "EST", "EDT", "ET EPT EASTERN"),
    "America/Chicago": (-6, "CST", "CDT", "CT CPT"),
    "America/Denver": (-7, "MST", "MDT", "MT MPT MOUNTAIN"),
    "America/Los_Angeles": (-8, "PST", "PDT", "PT PPT PACIFIC"),
    "America/Anchorage": (-9, "AKST", "AKDT", ""),
    "Australia/Adelaide": (9.5, "ACST", "ACDT", ""),
    "Australia/Sydney": (10, "AEST", "AEDT", "AET"),
    "Pacific/Auckland": (12, "NZST", "NZDT", "NZT"),
}
_HOURS = {"Z": 0, "UTC": 0, "AWST": 8, "HST": -10, "JST": 9, "KST": 9, "SGT": 8, "SAST": 2} | {
    name: hours + summer
    for hours, *seasons, _ in ZONES.values()
    for summer, season in enumerate(seasons)
    for name in season.split()
}


_known_zones = cache(available_timezones)  # Each call would search the disk.


def as_zone(name: str, what: str = "timezone") -> ZoneInfo:
    """Look up a zone by its name. `what` is what the caller knows the argument as."""
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise DataError(f"{what} is {name!r:.80}; give a name such as 'Europe/Berlin'") from None


def zone_name(zone: tzinfo | None) -> str | None:
    """Return the name of a zone from zoneinfo or pytz, and None for a bare offset.

    >>> zone_name(ZoneInfo("Europe/Oslo")), zone_name(timezone(timedelta(hours=1)))
    ('Europe/Oslo', None)
    """
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def offset_seconds(text: str) -> float:
    """The offset that "+01:00", "CET" or "Central Standard Time" states, or NaN for none."""
    if found := re.search(r"([-+])(\d\d?):?(\d\d)?$", text):
        return int(found[1] + "60") * (60 * int(found[2]) + int(found[3] or 0))
    short = "".join(word[0] for word in text.split()) if " " in text else text
    return 3600 * _HOURS.get(short.upper(), float("nan"))


def stated_zones(text: str) -> tuple[tzinfo, ...]:
    """The zones that a header may mean, with the likelier first.

    "CET" and "EST" are written both for a fixed offset and for a clock that changes. Only the
    stamps can tell which, so both are returned.

    >>> [str(zone) for zone in stated_zones("MTU (CET/CEST)") + stated_zones("hour_est")]
    ['Europe/Berlin', 'UTC-05:00', 'America/New_York']
    """
    for name in re.findall(r"[A-Z][a-z]+(?:/[A-Z]\w+)+", text):
        if name in _known_zones():
            return (ZoneInfo(name),)
    if found := re.search(r"(?i)(?:UTC|GMT) ?([-+](?:0?\d|1[0-4])(?::?[0-5]\d)?)\b", text):
        return (timezone(timedelta(seconds=offset_seconds(found[1]))),)
    said = {word.upper() for word in words(text) if len(word) >= 3}
    said.update(re.findall(r"\b[A-Z]T\b", text))
    hours = [_HOURS[word] for word in sorted(said) if word in _HOURS]
    fixed = [timezone(timedelta(hours=hour)) for hour in hours[:1]]
    for zone, (_, *seasons) in ZONES.items():
        winter, summer, always = (not said.isdisjoint(season.split()) for season in seasons)
        if always or (winter and summer):
            return (ZoneInfo(zone),)
        if summer or (winter and "GMT" not in said):
            changes = summer or zone.startswith("Europe")
            return (ZoneInfo(zone), *fixed) if changes else (*fixed, ZoneInfo(zone))
    return tuple(fixed)
