"""The report on a study, in each of its forms."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.run import Run
from trustmpc.evaluation.study import Study
from trustmpc.report import formats, tables, words
from trustmpc.report.charts import Charts, main_channels
from trustmpc.report.drawing import Chart
from trustmpc.report.page import Page
from trustmpc.report.worth import WorthReport

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Forecasts are compared with simple rules on at most this many predictions of a channel.
MOST_PREDICTIONS = 2_400_000


class Report:
    """A study, or any runs on the same data, as an HTML page, as figures and as plain data.

    Parameters
    ----------
    runs
        The result of `study`, or runs by name. It is about the first that is not the
        baseline.
    baseline
        The name of the run to compare with. The default is the study's, or a run of `LQR`.
    title
        What the data is.
    channels
        A name for each of the k channels.
    times
        The evenly spaced time stamp of each of the T steps.
    notes
        Sentences on the data and the plant, which are listed before the assumptions.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system, actual = tm.LinearSystem(A=1, B=1, Q=1, R=1), [1.0, -1.0] * 50
    >>> mpc, lqr = (tm.backtest(kind(system), actual, actual) for kind in (tm.MPC, tm.LQR))
    >>> Report({"MPC": mpc, "LQR": lqr}).headline
    'MPC costs 72.2% less than LQR, which is 100.0% of the possible saving.'
    """

    def __init__(
        self,
        runs: Study | Mapping[str, Run],
        *,
        baseline: str | None = None,
        title: str = "Backtest",
        channels: Sequence[str] | None = None,
        times: Any = None,
        notes: Iterable[str] = (),
    ) -> None:
        if isinstance(runs, Study):
            self.study = runs if baseline is None else runs.against(baseline)
        else:
            self.study = Study(runs, baseline)
        steps, k = self.study.history.actual.shape
        if channels is None:
            channels = [f"channel {c}" for c in range(k)]
        self.channels = [channels] if isinstance(channels, str) else [str(c) for c in channels]
        if len(self.channels) != k:
            raise TrustMPCError(f"channels has {len(self.channels)} names; pass {k}, one for each")
        self.title, self.times = title, None if times is None else _as_times(times, steps)
        self.notes = [notes] if isinstance(notes, str) else list(notes)

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        return words.headline(self.study)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        """The data of each plot, by name. Plots with nothing to show are left out."""
        of_worth = self._worth.charts() if self._worth else {}
        return Charts(self.study, self.channels, self.times).all(of_worth)

    def figure(self, name: str) -> "Figure":
        """Return one of `charts` as a new Matplotlib figure, which pyplot knows nothing of."""
        if name not in self.charts:
            raise TrustMPCError(f"there is no plot {name!r}; choose from {', '.join(self.charts)}")
        return self.charts[name].figure()

    def summary(self) -> dict[str, Any]:
        """Return the figures as data for strict JSON, with None for any that is not finite."""
        worth = self._worth and self._worth.summary()["channels"]
        return formats.strict({**tables.summary(self.study, self.channels), "worth": worth})

    def steps(self) -> "pd.DataFrame":
        """Return a row for each step of the run that the report is about."""
        return tables.step_frame(self.study, self.channels, self.times)

    @property
    def page(self) -> Page:
        """The words, the tables and the charts, in their order."""
        study, worth = self.study, self._worth
        cards, shown = words.cards(study), tables.every_table(study, self.channels)
        if worth:
            cards += worth.rival_cards()
            cut = worth.length < len(study.history.actual)
            remark = f" They are for the last {formats.steps(worth.length)}." * cut
            errors = worth.tables(remark + main_channels(study)[1])
            shown += [replace(table, detail=True) for table in errors]
        return Page(
            self.title,
            formats.span(len(study.history.actual), self.times),
            self.headline,
            words.context(study, self.channels),
            cards,
            shown,
            lambda: self.charts.values(),
            self.notes,
            list(words.assumptions(study)),
        )

    def html(self) -> str:
        """Return the page, which needs no other file and no network."""
        return self.page.html()

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file. If that fails, an earlier file stays whole."""
        self.page.write(path)

    @cached_property
    def _worth(self) -> WorthReport | None:
        study = self.study
        if not study.has_forecast:
            return None
        steps = max(MOST_PREDICTIONS // study.horizon, 2)
        worths = {self.channels[c]: study.worth_of(c, steps) for c in main_channels(study)[0]}
        return WorthReport(worths, None if self.times is None else self.times[-steps:])


def _as_times(times: Any, steps: int) -> Any:
    import pandas as pd

    stamps = pd.Index(times)
    if not isinstance(stamps, pd.DatetimeIndex) or len(stamps) != steps or stamps.hasnans:
        raise TrustMPCError(f"times must be {steps} dates, one for each step; see pd.to_datetime")
    if steps == 1:
        return None
    gaps = stamps[1:] - stamps[:-1]
    if not pd.Timedelta(0) < gaps.min() == gaps.max():
        raise TrustMPCError("times must rise in even steps; leave them out to number the steps")
    return stamps
