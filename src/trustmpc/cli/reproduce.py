"""`trustmpc reproduce`."""

from pathlib import Path

from trustmpc.cli.options import option
from trustmpc.cli.output import Outputs, paragraph, say
from trustmpc.cli.progress import show_progress

# A run replaces this file, so its name is one that no other page would have.
PAGE = Path("trustmpc-lecture.html")


def reproduce(*, report: Path = option("OUT.html", "The page to write.", PAGE)) -> None:
    """Run the lecture's experiments, and check its claims.

    The lecture is Tongxin Li's, on linear quadratic control with untrusted predictions. The
    figures and verdicts go into one HTML page. It needs no data.
    """
    Outputs(report).check()
    with show_progress() as tell:
        from trustmpc import lecture
        from trustmpc.report.files import write_file

        findings, count = [], len(lecture.EXPERIMENTS)
        for done, experiment in enumerate(lecture.EXPERIMENTS):
            tell(f"Running experiment {done + 1} of {count}", done / count)
            findings.append(experiment())
        tell("Drawing the page", None)
        write_file(report, lecture.html(findings))
    paragraph(f"{lecture.tally(findings)}.", bold=True)
    for finding in findings:
        paragraph(finding.title)
        for verdict in finding.verdicts:
            paragraph(verdict.claim, first="  yes  " if verdict.holds else "  NO   ")
            if not verdict.holds:
                paragraph(verdict.evidence, first=" " * 7)
    say(f"Wrote {report}")
