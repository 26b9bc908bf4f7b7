"""Where a command's answer goes. No text is ever read as markup or as a control code."""

import json
import os
import re
import shutil
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from trustmpc.cli.options import option, switch
from trustmpc.errors import TrustMPCError

if TYPE_CHECKING:
    from trustmpc.report.page import Page, TextTable

MOST_ROWS = 12
_WIDEST = 100
# An option replaces only a file of its own kind. The others check their files themselves.
_SUFFIXES = {"report": (".html", ".htm"), "out": (".csv",), "save": (".tmpc",)}


@dataclass(frozen=True)
class Outputs:
    """Output"""

    report: Path | None = option("OUT.html", "Write a report with charts, as one file.")
    out: Path | None = option("STEPS.csv", "Write a table with a row for each step.")
    save: Path | None = option("STATE.tmpc", "Save the trained controller, for `trustmpc live`.")
    as_json: bool = switch("--json", "Print the figures as JSON, and nothing else.")

    def check(self, *inputs: Path | list[Path] | None, **others: Path) -> None:
        """Refuse, before any work, outputs that cannot be written or that would destroy a file.

        `others` are the command's further outputs, by the names of their options.
        """
        given = {name: path for name, path in vars(self).items() if isinstance(path, Path)} | others
        read = [file for each in inputs for file in (each if isinstance(each, list) else [each])]
        for name, path in given.items():
            if fault := _fault(path, read, _SUFFIXES.get(name)):
                raise TrustMPCError(f"cannot write {path}: {fault}")
        if self.out and self.out.suffix.lower() != ".csv":
            raise TrustMPCError(f"--out is {self.out}, but it is CSV; end its name with .csv")
        if len({path.resolve() for path in given.values()}) < len(given):
            raise TrustMPCError(f"two of --{', --'.join(given)} share a name; give each its own")

    def write(self, result: Any, tell: Callable[[str, float | None], object]) -> None:
        """Write a result's `page` and its table of `steps()`, if they were asked for."""
        from trustmpc.report.files import write_csv

        if self.out:
            tell("Writing the table", None)
            write_csv(self.out, result.steps())
        if self.report:
            tell("Drawing the report", None)
            result.page.write(self.report)

    def answer(self, result: Any, *written: Path, then: str = "", **facts: Any) -> None:
        """Print a result's `page`, or as JSON its `summary()` with some more facts.

        `written` are files besides those of these options, and `then` is what to try next.
        """
        from trustmpc.report.formats import joined, strict

        if self.as_json:
            typer.echo(json.dumps(strict(result.summary() | facts), indent=2, allow_nan=False))
        else:
            _print_page(result.page)
            if then:
                typer.echo(f"\n{_printable(then)}")  # Not wrapped, as it holds a command to copy.
        if paths := [str(path) for path in (*written, self.report, self.out, self.save) if path]:
            say(f"Wrote {joined(paths)}")


def say(text: str) -> None:
    """Write a message to stderr."""
    typer.echo(_printable(_with_flags(text)), err=True)


def paragraph(text: str, *, first: str = "", bold: bool = False) -> None:
    """Write wrapped text to stdout, hanging from `first`."""
    width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)
    lines = textwrap.wrap(
        _printable(_with_flags(text)),
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )
    typer.secho("\n".join(lines), bold=bold or None)


def _print_page(page: "Page") -> None:
    """Write a page to stdout: the result, its main tables, and last what was read and chosen."""
    for sentence in page.opening:
        paragraph(sentence, first="- ")
    if page.opening:
        typer.echo()
    paragraph(page.headline, bold=True)
    paragraph(page.context)
    typer.echo()
    width = max((len(card.topic) for card in page.cards), default=0) + 2
    for card in page.cards:
        paragraph(f"{card.verdict}. {card.text}", first=f"{card.topic}:".ljust(width))
    typer.echo()
    for table in page.tables:
        if table.rows and not table.detail:
            paragraph(f"{table.title}. {table.caption}")
            _print_table(table)
    if notes := [note for note in page.notes if note not in page.opening]:
        paragraph("What was used:")
    for note in notes:
        paragraph(note, first="- ")


def _print_table(table: "TextTable") -> None:
    """Write a table's first rows to stdout, with no cell cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(_printable(heading)), justify="right" if place else "left", overflow="fold")
        for place, heading in enumerate(table.headings)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, header_style="dim", pad_edge=False)
    for place, row in enumerate(table.rows[: None if table.whole else MOST_ROWS]):
        style = "bold" if place == table.highlight else None
        drawn.add_row(*map(Text, map(_printable, row)), style=style)
    console = Console()
    console.width = console.width if console.is_terminal else 2 * _WIDEST
    console.print(drawn)
    if drawn.row_count < len(table.rows):
        paragraph(f"--report and --json have all {len(table.rows):,} rows.\n")


def _fault(path: Path, inputs: Sequence[Path | None], suffixes: tuple[str, ...] | None) -> str:
    folder = path.resolve().parent
    if path.is_dir():
        return "it is a folder; give a file's name"
    if not folder.is_dir():
        return f"there is no folder {folder}; make it first"
    if path.exists() and any(p and p.exists() and path.samefile(p) for p in inputs):
        return "it is one of the inputs; give another name"
    if path.exists() and suffixes and path.suffix.lower() not in suffixes:
        return f"it exists and is not a {suffixes[0]} file; give another name"
    if not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()):
        return "permission is denied; choose another place"
    return ""


def _with_flags(text: str) -> str:
    """The reader names an option both ways, as `day_first= (--day-first)`. Keep the shell's."""
    return re.sub(r"\b\w+= \((--[\w-]+)\)", r"\1", text)


def _printable(text: str) -> str:
    """Blank the control characters in users' text, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
