"""How options are declared, and the groups of them that commands share.

A group is a dataclass, which a command takes as one argument. Its docstring is its heading in the
help. `Annotated[Group, "a", "b"]` offers only the fields a and b, and the rest keep their defaults.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument

from trustmpc.errors import TrustMPCError
from trustmpc.wording import counted

if TYPE_CHECKING:
    from trustmpc.evaluation.line_up import LineUp
    from trustmpc.io import Series


def option(metavar: str | None, text: str, default: Any = None, *, flag: str | None = None) -> Any:
    """Declare an option, as the default of an argument or a field. With `...` it is required."""
    return field(default=default, metadata={"flag": flag, "metavar": metavar, "help": text})


def switch(flag: str, text: str, default: bool | None = False) -> Any:
    """Declare an option that takes no value."""
    return option(None, text, default, flag=flag)


Columns = list[str] | None
DataFile = Annotated[
    Path, Argument(metavar="DATA", help="What happened: a CSV, Excel, Parquet or JSON file.")
]
PLANT_HELP = "Your plant, in a file as `trustmpc plant` writes it. Default: an ideal store."
PRICE_FILE_HELP = "A separate file of prices."
PRICE_UNIT_HELP = "What the prices are for, if no header says: kWh, Wh or MWh. Or cents."


@dataclass(frozen=True)
class Reading:
    """Reading the file (needed only where it is refused or misread)"""

    actual: Columns = option("COLUMN", "The measured values. Repeat for several.")
    forecast: Columns = option("COLUMN", "The forecast of each --actual, or `none`. Repeat too.")
    time: Columns = option("COLUMN", "The time. Repeat if the date has a column of its own.")
    channel: Columns = option("COLUMN", "Which series each row belongs to.")
    forecast_source: list[Path] | None = option(
        "FILE", "A separate file of forecasts. Repeat for several.", flag="--forecast-file"
    )
    forecast_time: Columns = option("COLUMN", "The time in the forecast file.")
    issue_time: str | None = option("COLUMN", "When each forecast was published.")
    stamps: Literal["start", "end"] | None = option(None, "Which end of its step a time marks.")
    shift: str | None = option("LENGTH", "Move the forecast's times, as by 1h, -30min or 2 steps.")
    timezone: str | None = option("ZONE", "The local clock, such as Europe/Berlin.")
    missing: Columns = option("VALUE", "A number or a word that means missing. May be repeated.")
    valid_range: tuple[float, float] | None = option(
        "LOW HIGH", "Treat values outside it as missing. An end may be -inf or inf."
    )
    max_gap: str | None = option("LENGTH", "The longest gap to fill by interpolation. Default: 7D.")
    cumulative: bool | None = switch(
        "--cumulative/--no-cumulative", "Whether the values are a meter's running totals.", None
    )
    day_first: bool | None = switch("--day-first/--month-first", "How to read 01/02/2024.", None)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    sheet: str | None = option("NAME", "The workbook's sheet of measured values.")
    forecast_sheet: str | None = option("NAME", "The workbook's sheet of forecasts.")
    encoding: str | None = option("NAME", "The text's encoding, such as cp1252. Default: UTF-8.")

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that were given, as keywords of `read_series`."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def read(self, path: Path, horizon: int = 24) -> "Series":
        from trustmpc.io import read_series

        return read_series(path, horizon=horizon, **self.keywords)


LogReading = Annotated[
    Reading, "time", "timezone", "missing", "max_gap", "day_first", "decimal", "sheet", "encoding"
]


@dataclass(frozen=True)
class Pricing:
    """What the plant's inputs cost"""

    price: Columns = option(
        "PRICE",
        "What one unit of an input costs for an hour, such as a kWh: a number, a column, or times "
        "of day as in '07:00=0.3,22:00=0.1'. Give one for each input.",
    )
    price_source: Path | None = option("FILE", PRICE_FILE_HELP, flag="--price-file")
    price_unit: str | None = option("UNIT", PRICE_UNIT_HELP)


@dataclass(frozen=True)
class EnergyPrices:
    """Energy prices"""

    buy: str | None = option(
        "PRICE",
        "What you pay for a kWh: a number, a column, a formula such as '(spot+0.14)*1.21', or "
        "times of day as in '07:00=0.3,22:00=0.1'. Default: the price column.",
    )
    sell: str | None = option("PRICE", "What you get for a kWh, likewise. Default: a column, or 0.")
    price_source: Path | None = option("FILE", PRICE_FILE_HELP, flag="--price-file")
    price_unit: str | None = option("UNIT", PRICE_UNIT_HELP)


@dataclass(frozen=True)
class Tuning:
    """Settings"""

    horizon: int = option("STEPS", "How far ahead the forecast is known and used.", 24)
    period: int | None = option("STEPS", "The data's cycle, or 0 for none. Default: usually a day.")
    slack: float | None = option(
        "SHARE",
        "How much more than LQR, which ignores the forecast, the guard lets Adaptive cost. "
        "Default: 0.1, which is 10%.",
    )
    allowance: float = option("COST", "A further cost that the guard may risk from the start.", 0.0)
    no_guard: bool = switch("--no-guard", "Put no bound on what a bad forecast can cost.")

    def __post_init__(self) -> None:
        if self.no_guard and (self.slack is not None or self.allowance):
            raise TrustMPCError("--no-guard leaves no guard for --slack or --allowance; drop one")

    def line_up(self, usual_period: int | None, channels: int = 1) -> "LineUp":
        """Return the controllers to run on data that repeat after `usual_period` steps."""
        from trustmpc.evaluation.line_up import LineUp

        period = choose_period(self.period, usual_period, channels)
        slack = None if self.no_guard else LineUp.slack if self.slack is None else self.slack
        return LineUp(self.horizon, period, slack, self.allowance)


def choose_period(given: int | None, usual: int | None, series: int) -> int | None:
    """Return the period of --period, or else the data's own if that many series can keep it."""
    from trustmpc.correction.learner import MAX_PHASES

    if given is not None:
        return given or None
    return usual if usual and usual * series <= MAX_PHASES else None


def settings_note(horizon: int, period: int | None) -> str:
    """Say how far ahead and how far back the learners look."""
    pattern = f"a period of {period:,}" if period else "no period"
    return f"Used a horizon of {counted(horizon, 'step')}, and {pattern}."
