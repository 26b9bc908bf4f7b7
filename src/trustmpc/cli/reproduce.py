"""`trustmpc reproduce`."""

from pathlib import Path
from typing import Annotated

from trustmpc.cli.options import option
from trustmpc.cli.paths import check_output
from trustmpc.cli.progress import show_progress
from trustmpc.cli.terminal import paragraph, say

# A run replaces this file, so its name is one that no other page would have.
PAGE = Path("trustmpc-lecture.html")


def reproduce(*, report: Annotated[Path, option("OUT.html", "The page to write.")] = PAGE) -> None:
    """Run the lecture's experiments, and check its claims.

    The figures and verdicts go into one HTML page. It needs no data.
    """
    check_output(report)
    with show_progress() as tell:
        from trustmpc import lecture

        findings, count = [], len(lecture.EXPERIMENTS)
        for done, experiment in enumerate(lecture.EXPERIMENTS):
            tell(f"Running experiment {done + 1} of {count}", done / count)
            findings.append(experiment())
        tell("Drawing the page", None)
        report.write_text(lecture.html(findings), encoding="utf-8")
    paragraph(f"{lecture.tally(findings)}.", bold=True)
    for finding in findings:
        paragraph(finding.title)
        for verdict in finding.verdicts:
            paragraph(verdict.claim, first="  yes  " if verdict.holds else "  NO   ")
            if not verdict.holds:
                paragraph(verdict.evidence, first=" " * 7)
    say(f"Wrote {report}")
