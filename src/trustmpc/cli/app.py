"""The list of commands, and the entry point, which turns any failure into one message."""

import gc
import inspect
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from trustmpc.cli.backtest import backtest, demo
from trustmpc.cli.battery import battery
from trustmpc.cli.correct import correct
from trustmpc.cli.heating import heating
from trustmpc.cli.home_assistant import home_assistant
from trustmpc.cli.live import live
from trustmpc.cli.output import say
from trustmpc.cli.plant_files import identify, plant
from trustmpc.cli.reproduce import reproduce
from trustmpc.cli.sweep import sweep
from trustmpc.errors import TrustMPCError

COMMANDS: list[Callable[..., None]] = [
    demo,
    battery,
    heating,
    correct,
    backtest,
    sweep,
    plant,
    identify,
    live,
    home_assistant,
    reproduce,
]
INTERRUPTED = 130


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option, whose first value would be silently dropped."""
        given = self.make_parser(ctx).parse_args(args=[*args])[2]
        for each in given:
            if given.count(each) > 1 and not (each.multiple or getattr(each, "is_flag", False)):
                ctx.fail(f"{each.opts[0]} is given more than once; keep one of them")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List each group of options under its own heading."""
        sections: dict[str, list[Any]] = {}
        for each in self.get_params(ctx):
            heading = getattr(each, "rich_help_panel", None) or f"{each.param_type_name.title()}s"
            sections.setdefault(heading, []).append(each.get_help_record(ctx))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _for_typer(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's groups of options, and gather them again on a call."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        group, *names = get_args(parameter.annotation) or [parameter.annotation]
        if not is_dataclass(group):
            parameters.append(_parameter(name, parameter.annotation, parameter.default))
            continue
        offered = [each for each in fields(group) if each.name in names or not names]
        parameters += [_parameter(each.name, each.type, each, group.__doc__) for each in offered]
        groups[name] = group, [each.name for each in offered]

    @wraps(command)
    def run(**arguments: Any) -> None:
        with _plain_failures():
            gathered = {
                name: group(**{field: arguments.pop(field) for field in names})
                for name, (group, names) in groups.items()
            }
            command(**arguments, **gathered)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(name: str, kind: Any, default: Any, heading: str | None = None) -> inspect.Parameter:
    if isinstance(default, Field):  # As `options.option` makes it.
        keywords: dict[str, Any] = dict(default.metadata, rich_help_panel=heading)
        flag = keywords.pop("flag") or f"--{name.replace('_', '-')}"
        default = typer.Option(default.default, flag, **keywords)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Turn a command's exceptions into messages. TRUSTMPC_DEBUG=1 lets the traceback through."""
    try:
        yield
    except (typer.Exit, BrokenPipeError):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("TRUSTMPC_DEBUG"):
            raise
        # An import or a compiled call that is interrupted raises an error of its own.
        stopped = KeyboardInterrupt in (type(error), type(error.__cause__))
        say("Interrupted." if stopped else f"Error: {_describe(error)}")
        raise typer.Exit(INTERRUPTED if stopped else 1) from None


def _describe(error: BaseException) -> str:
    if isinstance(error, TrustMPCError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer steps or channels, or a shorter --horizon"
    return f"unexpected {type(error).__name__}: {error}; set TRUSTMPC_DEBUG=1 for the traceback"


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command(cls=_Command)(_for_typer(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"trustmpc {version('trustmpc')}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run a battery, a heated house or any plant on forecasts that may be wrong.

    To try it with no data, run `trustmpc demo` or `trustmpc battery --demo`. For a command's
    options, add --help after its name.
    """


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a name's letters.
    # The libraries make very many lasting objects, which the collector would keep scanning.
    gc.set_threshold(200_000)
    try:
        app(prog_name="trustmpc")
    finally:
        gc.freeze()
