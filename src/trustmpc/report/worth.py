"""What is a forecast worth? The answer of `trustmpc correct`, which a backtest's page shares."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.evaluation.worth import PLAIN_MEAN, Worth, reduction
from trustmpc.report import drawing
from trustmpc.report.drawing import GREY, INK, PALETTE, TEAL, Chart, Line, Panel, moving_mean
from trustmpc.report.formats import CHANCE, compared, number, percent, span, steps
from trustmpc.report.page import Card, Page, TextTable

if TYPE_CHECKING:
    import pandas as pd

_error: Callable[[float], str] = partial(number, digits=3)

BAND = (0.1, 0.9)
_SOURCE_COLOURS = (*PALETTE[1:], INK)
_RULES = {
    "corrected": ("Corrected", TEAL, "solid"),
    "past actuals alone": ("Past actuals alone", TEAL, "dashed"),
    PLAIN_MEAN: ("Plain mean of the sources", INK, "dashed"),
    "last value": ("Repeating the last value", GREY, "solid"),
    "last period": ("Repeating the last period", GREY, "dashed"),
}


class WorthReport:
    """The worth of each channel's forecasts, by its name. `times` stamps the steps."""

    def __init__(
        self,
        worths: Mapping[str, Worth],
        times: Any = None,
        title: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        self.worths, self.times, self.title, self.notes = dict(worths), times, title, notes
        advised = [name for name, worth in worths.items() if worth.given] or list(worths)
        by_saving = sorted(advised, key=lambda name: np.nan_to_num(worths[name].saving))
        # Channels differ in their units, so the words are about a typical one.
        self.typical, self.compared = by_saving[(len(advised) - 1) // 2], len(advised)
        self.worth = worths[self.typical]
        self.length, self.horizon, _ = self.worth.correction.mean.shape
        self.shown = dict(list(worths.items())[: drawing.MOST_PANELS])
        self.several = any(len(worth.given) > 1 for worth in worths.values())

    @property
    def page(self) -> Page:
        return Page(
            self.title,
            span(self.length, self.times),
            self.headline(),
            self.context(),
            [*self._cards()],
            self.tables(),
            lambda: [*self.charts().values(), self._close_up()],
            self.notes,
            [*self._assumptions()],
        )

    def headline(self) -> str:
        """Say what the correction gains over the best forecast as it is."""
        if not self.worth.given:
            error = _error(self.worth.errors["corrected"])
            return f"Past actuals alone predict {self.typical} with an error of {error}."
        start = "The"
        if self.compared > 1:
            start = f"For {self.typical}, a typical one of {self.compared:,} channels, the"
        best = self._best_source()
        if not math.isfinite(saving := reduction(best["corrected"], best["error"])):
            return f"{start} corrected forecast has an error of {_error(best['corrected'])}."
        original = "the best source's" if len(self.worth.given) > 1 else "the original's"
        return f"{start} corrected forecast's error is {compared(saving, original)}."

    def context(self) -> str:
        """Give the errors behind the headline."""
        text = f"Over the next {steps(self.horizon)}, the mean absolute error of {self.typical} is "
        if not self.worth.given:
            error = _error(self.worth.errors["corrected"])
            return f"{text}{error}. A forecast must improve on this to be of use."
        best = self._best_source()
        text += f"{_error(best['corrected'])} once corrected, and {_error(best['error'])} for "
        text += f"{best.name} as it is."
        if best["present"] < 1:
            text += f" Both are for the {percent(best['present'])} of cases where it has a value."
        return text

    def tables(self, remark: str = "") -> list[TextTable]:
        """Return the errors by lead, and what each source adds if there are several."""
        leads = np.unique(np.ceil(np.array([0, 0.25, 0.5, 1]) * self.horizon).clip(1)).astype(int)
        rows = []
        for channel, worth in self.worths.items():
            figures = [(_RULES[n][0], worth.errors[n], worth.rules[n], _error) for n in _own(worth)]
            for name, errors in worth.given.items():
                figures.append((f"{name}, as it is", worth.sources["error"][name], errors, _error))
            if (held := worth.coverage) is not None:
                figures.append(("Within the 80% band", worth.over_leads(held), held, percent))
            rows += [
                [self._named(channel, label), *map(write, (overall, *by_lead[leads - 1]))]
                for label, overall, by_lead, write in figures
            ]
        headings = ["Prediction", "All leads", *(f"{lead:,} ahead" for lead in leads)]
        caption = f"Mean absolute errors in the channel's own unit, by steps ahead.{remark}"
        table = TextTable(headings, rows, "Error by lead", caption, 0)
        return [table, self._source_table()] if self.several else [table]

    def charts(self) -> dict[str, Chart]:
        """Return the errors by lead, and the weights of the sources if there are several."""
        panels = []
        for channel, worth in self.shown.items():
            # One source in the wrong unit takes the plain mean off the chart with it. On data
            # that repeat, the last value does so badly that it would flatten the other lines.
            apart = {PLAIN_MEAN, "last value"} if "last period" in worth.rules else {PLAIN_MEAN}
            own = (errors for name, errors in worth.rules.items() if name not in apart)
            top = 1.6 * max(np.nan_to_num(errors).max() for errors in own)
            panels.append(Panel(channel, self._error_lines(worth)[::-1], top or None))
        caption = "Lower is better. The gap between the two teal lines is what the forecast adds."
        if any(p.top and np.any(line.y > p.top) for p in panels for line in p.lines):
            caption += " Far larger errors run off the top."
        heading = "Error by how far ahead it predicts"
        charts = {"errors": self._chart(heading, caption, panels, "steps ahead")}
        if self.several:
            colours, panels = self._colours(), []
            for channel, worth in self.shown.items():
                lines = [
                    Line(name, moving_mean(w[:, 0], self.length // 20), colours[name], width=1.3)
                    for name, w in worth.correction.weights.items()
                    if name in colours
                ]
                panels.append(Panel(channel, lines[::-1]))
            caption = "Each source's share in the combined forecast, smoothed."
            charts["weights"] = self._chart("Weights of the sources", caption, panels)
        return charts

    def summary(self) -> dict[str, Any]:
        """Return each channel's figures as plain data."""
        channels = [
            {
                "name": channel,
                "saving": worth.saving,
                "errors": {_key(name): error for name, error in worth.errors.items()},
                "errors_by_lead": {_key(name): e.tolist() for name, e in worth.rules.items()},
                "coverage_by_lead": None if worth.coverage is None else worth.coverage.tolist(),
                "sources": {
                    name: {**worth.sources.loc[name], "errors_by_lead": errors.tolist()}
                    for name, errors in worth.given.items()
                },
            }
            for channel, worth in self.worths.items()
        ]
        return {"steps": self.length, "channels": channels}

    def steps(self) -> "pd.DataFrame":
        """Return a row for each channel, step and lead whose time lies within the data."""
        import pandas as pd

        frames = [w.correction.to_frame().assign(unique_id=n) for n, w in self.worths.items()]
        names = {"unique_id": "channel", "ds": "step", "y": "actual"}
        frame = pd.concat(frames, ignore_index=True).rename(columns=names)
        frame.insert(3, "lead", frame["step"] - frame["cutoff"])
        if self.times is None:
            return frame
        before = self.times - (self.times[1] - self.times[0])
        stamps = {"step": self.times[frame["step"]], "cutoff": before[frame["cutoff"] + 1]}
        return frame.assign(**stamps).rename(columns={"step": "time"})

    def rival_cards(self) -> list[Card]:
        """Say how the corrected forecast does beside repeating the past, and beside each source."""
        errors, sources = self.worth.errors, self.worth.sources
        rules = {name: error for name, error in errors.items() if name.startswith("last")}
        rule = min(rules, key=rules.__getitem__)
        rivals = " and ".join(f"{_error(error)} for the {name}" for name, error in rules.items())
        ours, last = (_error(self.worth.rules[name][0]) for name in ("corrected", "last value"))
        of = f" of {self.typical}" * (len(self.worths) > 1)
        text = (
            f"The corrected error{of} is {_error(errors['corrected'])}, against {rivals}. "
            f"One step ahead it is {ours}, against {last} for the last value."
        )
        verdict = "Cannot be compared"
        if math.isfinite(saving := reduction(errors["corrected"], errors[rule])):
            verdict = f"Prediction error {compared(saving, f'repeating the {rule}')}"
        cards = [Card("Simple rules", verdict, text)]
        if len(sources) > 1:
            saving = reduction(self.worth.correction.error, sources["alone"].min())
            together = compared(saving, f"that of {sources['alone'].idxmin()} corrected alone")
            plain = compared(
                reduction(errors["corrected"], errors[PLAIN_MEAN]), "that of their plain mean"
            )
            text = f"Corrected together, their error is {together}, and {plain}."
            adds = sources["adds"]
            text += f" {adds.idxmax()} adds most to the others: {percent(adds.max())}."
            weight = sources["weight"]
            verdict = f"{weight.idxmax()} has {percent(weight.max())} of the weight"
            cards.append(Card("Sources", verdict, text))
        return cards

    def _best_source(self) -> "pd.Series":
        """Return the figures of the source that is best when each is corrected alone."""
        sources = self.worth.sources
        return sources.iloc[int(sources["alone"].argmin())]

    def _cards(self) -> Iterator[Card]:
        worth = self.worth
        if worth.given:
            verdict = "Adds next to nothing"
            if abs(worth.saving) >= CHANCE:
                change = "Lowers" if worth.saving > 0 else "Raises"
                verdict = f"{change} the error by {percent(abs(worth.saving))}"
            ours, alone = (_error(worth.errors[n]) for n in ("corrected", "past actuals alone"))
            text = f"From past actuals alone, the error would be {alone} and not {ours}."
            yield Card("Forecast's worth", verdict, text)
        yield from self.rival_cards()
        held = worth.coverage
        if held is not None and math.isfinite(covered := worth.over_leads(held)):
            low, high = percent(np.nanmin(held)), percent(np.nanmax(held))
            text = f"It should hold 80% of the actuals. At each lead it holds {low} to {high}."
            yield Card("Band", f"Covers {percent(covered)}", text)

    def _source_table(self) -> TextTable:
        columns = {
            "Mean weight": ("weight", percent),
            "Present": ("present", percent),
            "Error as it is": ("error", _error),
            "Corrected alone": ("alone", _error),
            "All others": ("without", _error),
            "It adds": ("adds", percent),
        }
        rows = [
            [self._named(channel, str(name)), *(write(row[key]) for key, write in columns.values())]
            for channel, worth in self.worths.items()
            for name, row in worth.sources.iterrows()
        ]
        caption = "The last column is how much a source lowers the error when it joins all others."
        return TextTable(["Source", *columns], rows, "Each source", caption)

    def _close_up(self) -> Chart:
        lead = min(self.horizon, self.length) - 1
        x = np.arange(max(lead, self.length - drawing.CLOSE_UP), self.length)
        made, when = x - lead, f"{steps(lead + 1)} ahead"
        if not (origins := self.worth.correction.origins).all():
            latest = np.maximum.accumulate(np.where(origins, np.arange(self.length), -self.horizon))
            x = x[x - latest[x] <= lead]
            made, when = latest[x], "at the origin before it"
        panels = []
        for channel, worth in self.shown.items():
            result, issued = worth.correction, (made, x - made, 0)
            lines = [Line("80% band", q[issued], TEAL, "dashed", 0.6, x) for q in result.quantiles]
            lines.append(Line("Actual", result.actual[x, 0], INK, width=1.1, x=x))
            lines.append(Line("Corrected", result.mean[issued], TEAL, width=1.3, x=x))
            panels.append(Panel(channel, lines))
        caption = f"The last {steps(len(x))}, each as it was predicted {when}."
        return self._chart("The corrected forecast", caption, panels)

    def _assumptions(self) -> Iterator[str]:
        yield (
            "Each prediction uses only what had happened by then. The corrector starts untrained, "
            "and its first steps count too."
        )
        forecasts = self.worth.correction.given.forecast
        if isinstance(forecasts, dict) and any(f.ndim == 2 for f in forecasts.values()):
            yield (
                f"Each forecast value is taken as known {steps(self.horizon)} ahead. If it was "
                "published or revised later than that, these results flatter it."
            )
        yield "A source is scored only where it has a value. Interpolated actuals are left out."
        yield "A smaller error is not yet money: `trustmpc backtest` and `battery` give costs."

    def _error_lines(self, worth: Worth) -> list[Line]:
        lines = [self._by_lead(_RULES[n][0], worth.rules[n], *_RULES[n][1:]) for n in _own(worth)]
        return lines + [
            self._by_lead(f"{name}, as it is", worth.given[name], colour, "solid")
            for name, colour in self._colours().items()
            if name in worth.given
        ]

    def _by_lead(self, label: str, y: Vector, colour: str, style: str) -> Line:
        style = style if self.horizon > 1 else "dots"
        return Line(label, y, colour, style, 1.4, np.arange(1.0, self.horizon + 1))

    def _colours(self) -> dict[str, str]:
        """Give a colour to as many sources as can be told apart."""
        names = dict.fromkeys(name for worth in self.shown.values() for name in worth.given)
        return dict(zip(names, _SOURCE_COLOURS, strict=False))

    def _chart(self, title: str, caption: str, panels: list[Panel], x_label: str = "") -> Chart:
        if len(self.shown) < len(self.worths):
            caption += f" The first {len(self.shown)} of {len(self.worths):,} channels are shown."
        return Chart(title, caption, panels, x_label or "step", None if x_label else self.times)

    def _named(self, channel: str, row: str) -> str:
        return row if len(self.worths) == 1 else f"{channel}: {row}"


def _own(worth: Worth) -> list[str]:
    """Return the rules to show. With no forecast, to correct is to predict from past actuals."""
    return [name for name in worth.rules if worth.given or name != "corrected"]


def _key(name: str) -> str:
    return name.replace(" ", "_")
