"""Give a study's answer in the forms that were asked for."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from trustmpc.cli.terminal import paragraph, print_json, print_table, say

if TYPE_CHECKING:
    from trustmpc.evaluation.study import LineUp
    from trustmpc.report import Report

MOST_CHANNELS = 12


def settings_note(line_up: "LineUp") -> str:
    """Say how the controllers were set."""
    pattern = f"a period of {line_up.period:,}" if line_up.period else "no period"
    return f"The controllers have a horizon of {line_up.horizon:,} steps, and {pattern}."


def answer(
    report: "Report", line_up: "LineUp", written: Path | None, as_json: bool, **more: Any
) -> None:
    """Print the answer as text, or as JSON with the keys in `more` added."""
    if as_json:
        settings = {name: value for name, value in vars(line_up).items() if name != "baseline"}
        print_json({**report.summary(), "settings": settings, **more, "notes": report.notes})
    else:
        _print_text(report)
    if written:
        say(f"Wrote {written}")


def _print_text(report: "Report") -> None:
    from trustmpc.report import tables, words

    study = report.study
    for note in report.notes:
        paragraph(note, first="- ")
    typer.echo()
    paragraph(report.headline, bold=True)
    paragraph(words.context(study))
    print_table(tables.score_table(study), lead=0)
    for finding in words.findings(study):
        paragraph(f"{finding.verdict}. {finding.text}", first=f"{finding.topic + ':':10}")
    channels = tables.channel_table(study, report.channels)
    print_table(tables.Table(channels.headings, channels.rows[:MOST_CHANNELS]))
    if len(channels.rows) > MOST_CHANNELS:
        paragraph(f"--report and --json list all {len(channels.rows):,} channels.")
