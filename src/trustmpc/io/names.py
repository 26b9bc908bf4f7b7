"""What a column's name says about it."""

import re
from functools import lru_cache


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


FORECAST = _vocabulary(
    "forecast forecasts forecasted fcst fcast fc predicted prediction predictions pred yhat hat "
    "expected projected prognosis prognose"
)
ACTUAL = _vocabulary(
    "actual actuals act measured measurement metered observed observation observations obs y true "
    "truth real realised realized outturn"
)
# Among labels, the short words are as likely to be places or axes.
ROLES = (FORECAST | ACTUAL) - _vocabulary("fc hat act y true real")
USUAL_ACTUAL = _vocabulary("demand load consumption generation production power value target")
TIME = _vocabulary("time timestamp date datetime ds t step epoch unix")
CALENDAR = ("year", "month", "day", "hour", "minute")
HOUR = _vocabulary("hour hr he")
MINUTE = _vocabulary("minute")
ISSUE = _vocabulary(
    "issue issued issuance publish published publication cutoff created creation run vintage "
    "origin reference init made generated asof as released release"
)
TARGET = _vocabulary("target valid delivery")
START = _vocabulary("start starting begin beginning from")
END = _vocabulary("end ending ended stop he to")
LEAD = _vocabulary("lead horizon fhour fxx")
UTC = _vocabulary("utc gmt")
IDENTITY = _vocabulary("id uid series channel zone site station region")
UNITS = _vocabulary("w kw mw gw wh kwh mwh gwh")
SECONDS = _vocabulary("s sec seconds ms")
# These qualify a value without telling one channel from another.
_QUALIFIERS = FORECAST | ACTUAL | UNITS | _vocabulary("day ahead dayahead da")
_BY_PRODUCT = re.compile(
    r"\b((lo|hi) \d+|lower|upper|[pq] (?!50\b)\d0|[pq] (05|25|75|95)|quantile|confidence|std"
    r"|error|residual|flag|capacity|lead|horizon|unnamed|index)\b"
)
# Names in one letter case run their words together, as in "dayaheadforecast".
_EMBEDDED = re.compile(
    r"(forecast(?:ed|s\b)?|predict(?:ed|ions?)|actual(?:s\b)?|measured|observed|confidence"
    r"|capacity|publish(?:ed)?|issued?|target|interval|timestamp|time\b)"
)


@lru_cache(maxsize=2**15)
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words.

    >>> words("forecastLoad_zone2 (kWh)")
    ('forecast', 'load', 'zone', '2', 'kwh')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})|(?<=[a-z]{2})(?=[A-Z])", " ", name)
    spaced = re.sub(r"(?<![A-Za-z])k Wh", "kWh", spaced).replace("_", " ").lower()
    return tuple(re.findall(r"[^\W\d]+|\d+", _EMBEDDED.sub(r" \1 ", spaced)))


def says(name: str, vocabulary: frozenset[str]) -> bool:
    """Whether the name has one of these words."""
    return not vocabulary.isdisjoint(words(name))


def stem(name: str) -> tuple[str, ...]:
    """The words that tell a channel from the others."""
    return tuple(word for word in words(name) if word not in _QUALIFIERS)


def shortened(name: str) -> str:
    """A channel's name: "zone2" for "Zone2 actual (MW)"."""
    return re.sub(r"(?<=\D)_(?=\d)", "", "_".join(stem(name)))


def is_actual(name: str) -> bool:
    """Whether the name marks an actual. A "y" after other words is an axis."""
    return says(name, ACTUAL - {"y"}) or words(name)[:1] == ("y",)


def is_by_product(name: str) -> bool:
    """Whether the name is that of an interval, an error or the like."""
    return bool(_BY_PRODUCT.search(" ".join(words(name))))


def is_revised(name: str) -> bool:
    """Whether the name is that of a forecast that is revised until its time comes."""
    return bool(re.search(r"recent|latest|intra ?day|nowcast", " ".join(words(name))))


def is_telling(name: str) -> bool:
    """Whether the name suggests a time, an actual or a forecast."""
    return says(name, FORECAST | ACTUAL | USUAL_ACTUAL | TIME)
