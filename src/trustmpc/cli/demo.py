"""`trustmpc demo`."""

from trustmpc.cli.answer import answer, settings_note
from trustmpc.cli.options import AsJson, ReportFile, Tuning
from trustmpc.cli.paths import check_output
from trustmpc.cli.progress import show_progress
from trustmpc.cli.terminal import paragraph

NOTES = (
    "The data is generated: 12 weeks of hourly load in MW. Its forecast is good for four weeks, "
    "10% too high for the next four, and then half a day late.",
    "The plant is one ideal store that smooths the load (A = B = R = 1, Q = 0.1, E = -1).",
)


def demo(*, report: ReportFile = None, as_json: AsJson = False, tuning: Tuning) -> None:
    """Try the controllers on a generated forecast that goes bad.

    It needs no file.
    """
    check_output(report)
    with show_progress() as tell:
        from trustmpc import scenarios
        from trustmpc.evaluation.history import History
        from trustmpc.report import Report

        scenario = scenarios.storage()
        line_up = tuning.line_up(scenario.period)
        result = Report(
            line_up.study(History.of(scenario.system, scenario.actual, scenario.forecast), tell),
            title="Demo: a load forecast that is good, then biased, then broken",
            channels=["load, MW"],
            notes=[*NOTES, settings_note(line_up)],
        )
        if report:
            tell("Drawing the report", None)
            result.write(report)
    answer(result, line_up, report, as_json)
    if not as_json:
        paragraph("Next, on your own data: trustmpc backtest DATA.csv --report report.html")
