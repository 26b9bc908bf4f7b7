"""What a column's name says about it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from trustmpc.timeline.labels import ACTUAL, FORECAST, UNITS, says, stem, vocabulary, words

# Among labels, the short words are as likely to be places or axes.
ROLES = (FORECAST | ACTUAL) - vocabulary("fc hat act y true real")
# These suggest a forecast too, but only where no column is called one.
MODEL = vocabulary(
    "ahead dayahead weekahead model ensemble naive persistence estimate arima sarima ets mstl "
    "prophet lear lasso dnn mlp lstm gru tft nhits nbeats xgb xgboost lgbm lightgbm "
    "catboost chronos timesfm timegpt ecmwf gfs hrrr solcast"
)
USUAL_ACTUAL = vocabulary("demand load consumption generation production power value target")
TIME = vocabulary("time timestamp date datetime ds t step epoch unix")
CALENDAR = ("year", "month", "day", "hour", "minute")
HOUR = vocabulary("hour hours hr he hb hora ora stunde heure")
PERIOD = vocabulary("period periodo interval sp tp ptu isp quarter slot")
MINUTE = vocabulary("minute")
ISSUE = vocabulary(
    "issue issued issuance publish published publication cutoff created creation run vintage "
    "origin reference init made generated asof as released release"
)
TARGET = vocabulary("target valid delivery")
START = vocabulary("start starting begin beginning from von van fra début debut")
END = vocabulary("end ending ended stop he to until bis tot til fin ende einde")
LEAD = vocabulary("lead horizon fhour fxx")
CHANGED = vocabulary("changed updated")
UTC = vocabulary("utc gmt")
IDENTITY = vocabulary("id uid series channel zone site station region")
PARTS = vocabulary("north south east west central offshore onshore zone region area")
PROVIDER = vocabulary("model provider vendor forecaster")
MEAN = vocabulary("mean average avg period interval mtu")
TOTAL = vocabulary("energy meter total cumulative reading counter register yield")
# These tell the registers of one flow apart.
MARKS = vocabulary(
    "t tariff tarif tarief rate register sensor l phase string pv mppt e b day night dag nacht "
    "jour nuit peak off on mid shoulder low normal high dal normaal ht nt hp hc"
)
IRRADIANCE = vocabulary("irradiance radiation ghi")
_QUANTITIES = {
    "price": vocabulary("price prices tariff lmp preis prix"),
    "load": vocabulary("load demand consumption usage verbrauch consommation"),
    "solar": vocabulary("solar pv photovoltaic"),
    "wind": vocabulary("wind"),
    "generation": vocabulary("generation production erzeugung"),
    "temperature": vocabulary("temperature temp"),
    "irradiance": IRRADIANCE,
}
WEATHER = _QUANTITIES["temperature"] | IRRADIANCE
SECONDS = vocabulary("s sec seconds ms")
_STORED = vocabulary("soc stored level")  # In kWh too, but not summed over time.
_TRADE = vocabulary("rate spot buy sell")
_GENERIC = USUAL_ACTUAL.union(MODEL, {"total", "energy", "column"}, *_QUANTITIES.values())
_BAND = re.compile(r"\b(?:(?:[pq]|confidence|quantile|estimate) ([159]0)|(lo|hi) 80)\b")
_BY_PRODUCT = re.compile(
    r"\b((lo|hi) \d+|lower|upper|[pq] (?!50\b)\d0|[pq] (05|25|75|95)|quantile|confidence|std"
    r"|estimate \d0|error|residual|flag|capacity|lead|horizon|unnamed|index)\b"
)
_SPELLED_UNIT = r"(?i)(?<![a-z])(kilo|mega)?watts?([-_ ]?hours?)?(?![a-z])"
_PER_ENERGY = re.compile(r"(?i)(/|(?<![a-z])per)[\s_]*((kilo|mega)?watt|[kmg]?wh)")
CURRENCY = r"[$€£¥]|(?<![A-Za-z])(?i:EUR|USD|GBP|CHF|AUD|NZD|CAD|SEK|NOK|DKK|PLN|JPY)(?![A-Za-z])"
CENTS = vocabulary("ct c cent cents p pence rp rappen öre øre ore")
_PRICE = re.compile(r"\b(\w*(prices?|preis|prijs|pris)|lmp|prix|spot)\b")
_REGISTER = r"\b(tariff \d|(low|normal|high) tariff)\b"
_SOLD = r"\b(buy|sell)\b"

_LOAD = (
    r"(load|demand|consum\w+|usage|used|home|house|household|\w*verbr[au]\w+|consommation"
    r"|f[oö]rbru\w+|kulutus)"
)
_SOLAR = r"(solar|pv|photovoltaic|generat\w+|produ[ck]\w+|\w*erzeugung|\w*ertrag|yield|opwek\w*)"
_EXPORT = (
    r"(export\w*|sell|sold|feed ?in|fit|return\w*|received(?! from)|surplus|inje[ck]\w+"
    r"|terug\w+|\w*ein(ge)?speis\w+|to (the )?grid|(grid|meter) out|2 (8|29) \d)"
)
_GRID = r"(grid|net|netz|mains)"
_BATTERY = r"(batter\w+|powerwall|speicher)"
_DERIVED = (
    rf"calculated(?! total)|self|eigen\w+|dire[ck]t\w*|{_SOLAR} .*{_LOAD}|{_LOAD} .*{_SOLAR}"
    rf"|net {_SOLAR}"
)
# In a name that states a unit of energy, these only tell one register from another.
_IDENTIFIER = vocabulary("number serial id mprn mpan ean esiid")
# What meters and loggers record beside energy, and the units of that.
_NO_FLOW = re.compile(
    r"\b(v|kv|u (l )?\d|i (l )?\d|spann\w+|tension|current|amp[eè]r\w+|strom(?= l)|\w*stärke|pf|cos"
    r"|freq\w*|thd|angle|apparent|schein\w+|r[eé]a[ck]ti\w+|\w*temp\w*|celsius|degrees?|dew"
    r"|humid\w*|rh|\w*feuchte?\w*|pressure|speed|direction|rain\w*|precip\w+|cloud\w*|uv|\w*radia\w+"
    r"|ghi|dni|dhi|occupan\w+|flags?|quali\w+|kwaliteit|estimated|valid\w*|(code|type|mode|count)$"
    r"|length|minutes|rssi|signal|lat\w*ude|longitude|amount|fees?|tax|vat|bill\w*|co[uû]ts?"
    r"|kost\w+|betrag|bedrag|montant|emissions?)\b"
)
_OTHER_UNIT = re.compile(r"°|/ ?m|[(\[](m?A|[CFKsh]|min|h?Pa|m?bar|mm|k?g|ppm|lux)[)\]]")
# These say how a value was measured, and not which register it is of.
_PLAIN_POWER = vocabulary(
    "power active real instantaneous instant average avg mean min peak total p l phase 1 2 3 "
    "leistung wirkleistung vermogen puissance"
)
_PLAIN_RATE = vocabulary("rate tariff unit energy electricity import export feed in buy sell")
# The first pattern that is found among a name's words gives its role. A "part" is some of a flow,
# such as what one device used, and "battery" is a flow of a battery in no clear direction.
_ROLES = [
    (role, re.compile(rf"\b({pattern})\b"))
    for role, pattern in (
        ("fuel", r"\w*gas|therms?|ccf|m ?[3³]|(?<!hot )water(?! heat)|lit(re|er)s?|heat(?! pump)"),
        (
            "other",
            r"costs?|credit|compensation|kosten|reactive|blind\w+|k?varh?|k?vah?|volt\w*|amps?|hz"
            r"|soc|state of charge|temp|temperature|irradiance|co 2|carbon|max|maximum|duration"
            r"|status|quality|factor|\w*(vergütung|vergoeding)",
        ),
        (
            "part",
            rf"{_DERIVED}|device|controlled|ev|vehicle|car|charger|wallbox|heat\w*|pump|hot water",
        ),
        ("battery", rf"({_SOLAR}|{_GRID}|{_LOAD}) .*{_BATTERY}|{_BATTERY} .*({_GRID}|{_LOAD})"),
        ("discharge", rf"discharg\w+|\w*entlad\w+|(from|aus) {_BATTERY}|{_BATTERY} out\w*"),
        ("charge", rf"(to|in) {_BATTERY}|{_BATTERY} (in|input|charg\w+)|charge[d]? .*{_BATTERY}"),
        ("battery", _BATTERY),
        ("export", _EXPORT),
        (
            "import",
            r"(?<!net )import\w*|buy|bought|purchase\w*|delivered|offtake|afname|levering|soutirage"
            r"|\w*bez(ug|ogen)|from (the )?grid|grid (consum\w+|supply|in)|meter in|1 (8|29) \d",
        ),
        ("net", _GRID),
        ("solar", _SOLAR),
        ("load", rf"{_LOAD}|electric(ity)?"),
    )
]


def quantity(name: str) -> str | None:
    """What the name says that it measures: "load", "solar", "price" and so on."""
    if _PER_ENERGY.search(name):
        return "price"
    vague = "price" if says(name, _TRADE) else None
    return next((kind for kind, its in _QUANTITIES.items() if says(name, its)), vague)


def differ(name: str, other: str) -> bool:
    """Whether two names say that they measure different things."""
    kinds = {quantity(name), quantity(other)} - {None}
    return len(kinds) > 1 and kinds not in ({"generation", "solar"}, {"generation", "wind"})


def particulars(name: str) -> frozenset[str]:
    """The words that say which one of a quantity this is, such as a place."""
    return frozenset(stem(name)) - _GENERIC


def unit_word(name: str) -> str:
    """The unit of power or energy that a text states, in lower case, or else ""."""
    spaced = re.sub(r"kWh|(?i:\bk[ _]wh)", " kwh", re.sub(r"(?i)(?<=w)h/h", "", name))
    spaced = re.sub(
        _SPELLED_UNIT, lambda m: f" {(m[1] or ' ')[0]}w{'h' * bool(m[2])} ".lower(), spaced
    )
    stated = [word for word in words(spaced) if word in UNITS]
    return stated[-1] if stated and "mW" not in name else ""


def unit(name: str) -> tuple[float, bool] | None:
    """The kW or kWh in the unit that a name states, and whether it is an energy.

    >>> unit("Load (MW)"), unit("pv_wh"), unit("MWh/h"), unit("EUR/MWh"), unit("soc_kwh")
    ((1000.0, False), (0.001, True), (1000.0, False), None, None)
    """
    if not (word := unit_word(name)) or role(name) == "price" or says(name, _STORED):
        return None
    return 1e3 ** ("wkmg".index(word[0]) - 1), word.endswith("h")


@lru_cache(maxsize=2**15)
def role(name: str) -> str | None:
    """What a name says that a meter's column holds. `_ROLES` lists the answers, with "price".

    >>> [role(name) for name in ("Electricity 1 Returned (Low Tariff)", "IMPORT COST", "ev_kwh")]
    ['export', 'other', 'part']
    """
    text = " ".join(words(name))
    money = bool(re.search(CURRENCY, name)) or says(name, CENTS - {"c", "p"})
    # "Tariff 1" is a register of the meter, and "sell_kwh" is what was sold.
    vague = not money and (
        re.search(_REGISTER, text) or (re.search(_SOLD, text) and unit_word(name))
    )
    if _PER_ENERGY.search(name) or _PRICE.search(text) or (quantity(name) == "price" and not vague):
        return "price"
    if money or "%" in name or (says(name, _IDENTIFIER) and not unit_word(name)):
        return "other"
    return next((role for role, pattern in _ROLES if pattern.search(text)), None)


def are_marks(found: Iterable[str]) -> bool:
    """Whether some words do no more than number registers or name their tariff periods."""
    return all(word in MARKS or re.fullmatch(r"\d\d?", word) for word in found)


def is_derived(name: str) -> bool:
    """Whether a part is worked out from other flows, as self-consumption is."""
    return bool(re.search(rf"\b({_DERIVED})\b", " ".join(words(name))))


def is_no_flow(name: str) -> bool:
    """Whether a name is that of a voltage, the weather, a flag or the like."""
    found = _NO_FLOW.search(" ".join(words(name))) or _OTHER_UNIT.search(name)
    return bool(found or says(name, MODEL)) and not is_energy(name)


def is_plain_power(name: str) -> bool:
    """Whether a name states a power and says nothing of whose it is, as "Active power L1 (W)"."""
    return bool(unit(name)) and not is_energy(name) and {*words(name)} <= _PLAIN_POWER | UNITS


def is_own_register(name: str) -> bool:
    """Whether a name's role may hide a register, as in "Night rate kWh" and "Night heat kWh"."""
    if role(name) == "fuel":
        return is_energy(name) and says(name, MARKS) and says(name, frozenset({"heat", "water"}))
    if role(name) != "price":
        return says(name, frozenset({"controlled"}))
    text = " ".join(words(name))
    priced = _PER_ENERGY.search(name) or _PRICE.search(text) or re.search(CURRENCY, name)
    marked = {*words(name)} - _PLAIN_RATE - UNITS
    return bool(unit_word(name) and marked and not (priced or says(name, CENTS)))


def is_selling_price(name: str) -> bool:
    """Whether the name of a price says that it is paid for exports."""
    return bool(re.search(rf"\b({_EXPORT}|sell\w+|feed)\b", " ".join(words(name))))


def is_energy(name: str) -> bool:
    """Whether the name states a unit of energy."""
    return (unit(name) or (1.0, False))[1]


def band(name: str) -> tuple[tuple[str, ...], str | None]:
    """The words that a forecast shares with its band, and "p10" or "p90" if this is an end."""
    text = " ".join(words(name))
    found = _BAND.search(text)
    end = found and {"10": "p10", "lo": "p10", "90": "p90", "hi": "p90"}.get(found[1] or found[2])
    shared = [w for w in _BAND.sub("", text).split() if w not in FORECAST | UNITS | {"estimate"}]
    return tuple(shared), end or None


def marks_ends(name: str) -> bool:
    """Whether stamps end their periods. Of "from - to", the first is read."""
    return says(name, END) and not says(name, START)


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
