"""The list of commands, and the entry point."""

import gc
from collections.abc import Callable
from typing import Annotated

import typer

from trustmpc.cli.backtest import backtest
from trustmpc.cli.demo import demo
from trustmpc.cli.failures import plain_failures
from trustmpc.cli.options import with_option_groups
from trustmpc.cli.plant import plant
from trustmpc.cli.reproduce import reproduce
from trustmpc.cli.sweep import sweep

COMMANDS: list[Callable[..., None]] = [demo, backtest, sweep, plant, reproduce]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command()(plain_failures(with_option_groups(command)))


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
    """Control with a forecast that may be wrong. Start with `trustmpc demo`."""


def main() -> None:
    """Run the command line."""
    # The libraries make very many lasting objects, which the collector would keep scanning.
    gc.set_threshold(200_000)
    try:
        app(prog_name="trustmpc")
    finally:
        gc.freeze()
