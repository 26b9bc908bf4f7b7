"""The findings as one self-contained HTML page."""

from collections.abc import Sequence

import pandas as pd

from trustmpc.lecture.finding import Finding, number
from trustmpc.report.page import Table, render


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


def _cells(table: pd.DataFrame) -> Table:
    flat = table.reset_index()
    rows = [[c if isinstance(c, str) else number(c) for c in row] for row in flat.to_numpy()]
    return Table(list(flat.columns), rows)
