"""Writing to the terminal. No text is ever read as markup or as a control code."""

import json
import shutil
import textwrap
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from trustmpc.report.tables import Table

_WIDEST = 100


def say(text: str) -> None:
    """Write a message to stderr."""
    typer.echo(_printable(text), err=True)


def paragraph(text: str, *, first: str = "", bold: bool = False) -> None:
    """Write wrapped text to stdout, hanging from `first`."""
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)
    lines = textwrap.wrap(
        _printable(text),
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )
    typer.secho("\n".join(lines), bold=bold or None)


def print_table(table: "Table", lead: int | None = None) -> None:
    """Write a table to stdout, with no cell cut short. Row number `lead` stands out."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(heading), justify="right" if place else "left", overflow="fold")
        for place, heading in enumerate(table.headings)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, header_style="dim", pad_edge=False)
    for place, row in enumerate(table.rows):
        drawn.add_row(*map(Text, map(_printable, row)), style="bold" if place == lead else None)
    console = Console()
    console.width = console.width if console.is_terminal else 2 * _WIDEST
    console.print(drawn)


def print_json(data: dict[str, Any]) -> None:
    """Write strict JSON to stdout."""
    typer.echo(json.dumps(data, indent=2, allow_nan=False))


def _printable(text: str) -> str:
    """Blank the control characters in users' text, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
