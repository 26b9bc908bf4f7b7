"""What an experiment returns, and the self-contained HTML page of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from trustmpc.report import formats
from trustmpc.report.page import TextTable, render

# What "about" and "near" mean in every criterion: 10% of a cost, or 0.1 of trust.
NEAR = 0.1


@dataclass(frozen=True)
class Verdict:
    """A claim, the criterion that tests it, whether the run meets that, and the numbers."""

    claim: str
    criterion: str
    holds: bool
    evidence: str


@dataclass(frozen=True, eq=False)
class Finding:
    """The outcome of one experiment.

    Attributes
    ----------
    method
        What was run.
    table
        The numbers that the verdicts are computed from.
    remark
        How `Adaptive` did, of which the lecture makes no claim.
    """

    title: str
    method: str
    figure: Figure
    table: pd.DataFrame
    verdicts: list[Verdict]
    remark: str


def number(value: float) -> str:
    """Write a value to three figures."""
    return formats.number(value, 3).replace("inf", "∞")


def numbers(values: Iterable[float]) -> str:
    return ", ".join(map(number, values))


def named(values: pd.Series) -> str:
    """Write each value after its label."""
    return "; ".join(f"{name}: {number(value)}" for name, value in values.items())


def html(findings: Sequence[Finding]) -> str:
    """Return a page with each finding's figure, verdicts and numbers.

    Examples
    --------
    >>> from trustmpc import lecture
    >>> "1 of 1 claims" in html([lecture.unstable_mix()])
    True
    """
    title = "The lecture, reproduced"
    return render(
        "lecture.html", title=title, findings=findings, tally=tally(findings), cells=_cells
    )


def tally(findings: Sequence[Finding]) -> str:
    """Say how many claims hold."""
    held = [verdict.holds for finding in findings for verdict in finding.verdicts]
    return f"Our numbers bear out {sum(held)} of {len(held)} claims"


def _cells(table: pd.DataFrame) -> TextTable:
    flat = table.reset_index()
    rows = [[c if isinstance(c, str) else number(c) for c in row] for row in flat.to_numpy()]
    return TextTable(list(flat.columns), rows)
