"""`trustmpc live`."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer
from typer import Argument

from trustmpc.cli.options import option
from trustmpc.cli.progress import first_run
from trustmpc.errors import TrustMPCError

if TYPE_CHECKING:
    from trustmpc.timeline.series import Series

# A week of quarter hours from eight sources takes a tenth of this.
MAX_BYTES = 4_000_000


def live(
    state: Annotated[
        Path, Argument(metavar="STATE", help="A saved controller. Each message updates it.")
    ],
    *,
    timezone: str | None = option("ZONE", "The local clock, such as Europe/Berlin. It is kept."),
) -> None:
    """Run a saved controller by the clock.

    Make the file with --save on `battery`, `heating` or `backtest`. Each line of standard input is
    a JSON message with the time and the readings, and gets one line in answer, which says what to
    do. The exit status is 1 if the last message was refused.

    \b
    Example, for a battery that holds 4 kWh now:
      echo '{"time": "2027-01-04T07:00", "state": 4, "buy": 0.3, "sell": 0.05}' |
        trustmpc live battery.tmpc
    """
    if not state.is_file():
        raise TrustMPCError(f"there is no file {state}; make it with a backtest's --save")
    answer: dict[str, Any] = {}
    with ExitStack() as running_on, ExitStack() as starting:
        starting.enter_context(first_run())
        from trustmpc.live import Live

        running = Live(state, timezone)
        running_on.enter_context(running.locked())
        for line in _lines(sys.stdin.buffer):
            try:
                answer = running.answer(_parse(line))
            except (TrustMPCError, OSError) as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), flush=True)
            starting.close()  # The processes that help to compile must not stay for months.
    if "error" in answer:
        raise typer.Exit(1)


def save_for_live(controller: Any, path: Path, series: "Series", schedule: Any = None) -> None:
    """Save a controller that has run over a series, with the time at which that ended."""
    from trustmpc.live import save

    if series.times is None or series.step is None:
        return controller.save(path)
    end = series.times[-1]
    if not series.ending:  # A day of the local clock may have 23 or 25 hours.
        is_days = series.step.days and not series.step.seconds
        end = (
            (end.tz_localize(None) + series.step).tz_localize(end.tz)
            if is_days
            else end + series.step
        )
    if str(end.tz) == "UTC":
        end = end.tz_convert(ZoneInfo("UTC"))  # A named clock stays, whatever the messages show.
    save(controller, path, end, schedule=schedule)


def _lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each line that is not blank, and of an oversized one only the start."""
    while line := stream.readline(MAX_BYTES + 1):
        rest = line
        while len(rest) > MAX_BYTES and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_BYTES + 1)
        if line.strip():
            yield line


def _parse(line: bytes) -> Any:
    if len(line) > MAX_BYTES:
        raise TrustMPCError(f"the message has over {MAX_BYTES:,} bytes; send shorter series")
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise TrustMPCError(f"the line is not JSON ({error}); send one object on a line") from None
