"""The page and the summary of an identified plant."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trustmpc.identification import Fit
from trustmpc.report.drawing import GREY, INK, MOST_PANELS, TEAL, Chart, Line, Panel
from trustmpc.report.formats import number, span
from trustmpc.report.page import Card, Page, TextTable
from trustmpc.wording import counted, duration

SHOWN_LEADS = (1, 2, 3, 6, 12, 24)
# The step response is shown for this many of the slowest time constant.
SHOWN_TIME_CONSTANTS = 3
ASSUMPTIONS = (
    "The plant is linear and stable, and the model holds only for inputs like those in the log.",
    "Each row holds the outputs at the start of its step, and the inputs during it.",
    "The errors are those of a fit to the first two thirds. Its order and dead times were chosen "
    "by cross-validation over the whole log.",
)


class FitReport:
    """A fit to `log`, whose columns are the outputs, the inputs and then the channels."""

    def __init__(self, fit: Fit, log: pd.DataFrame, title: str, times: Any, notes: Sequence[str]):
        self.fit, self.outputs = fit, _outputs(fit, list(log.columns))
        self.page = _page(fit, self.outputs, log, title, times, notes)

    def summary(self) -> dict[str, Any]:
        return {"dt": self.fit.dt, "outputs": self.outputs, "notes": self.page.notes}


def _outputs(fit: Fit, columns: Sequence[str]) -> dict[str, Any]:
    """Return what was found for each output, as plain data."""
    (p, m), intervals = fit.delay.shape, np.moveaxis(fit.gain_interval, 0, -1)
    return {
        name: {
            "order": int(fit.order[i]),
            "noise": fit.noise[i],
            "time_constant": fit.time_constant[i],
            "delay": dict(zip(columns[p : p + m], fit.delay[i].tolist(), strict=True)),
            "gain": dict(zip(columns[p:], fit.gain[i].tolist(), strict=True)),
            "gain_interval": dict(zip(columns[p:], intervals[i].tolist(), strict=True)),
            "errors": fit.errors.iloc[:, 2 * i].tolist(),
            "persistence_errors": fit.errors.iloc[:, 2 * i + 1].tolist(),
        }
        for i, name in enumerate(columns[:p])
    }


def _page(fit: Fit, outputs: Any, log: pd.DataFrame, title: str, times: Any, notes: Any) -> Page:
    errors = fit.errors.dropna()
    ratios = errors.to_numpy()[:, ::2].sum(axis=0) / errors.to_numpy()[:, 1::2].sum(axis=0)
    worst = list(outputs)[int(np.nan_to_num(ratios).argmax())]
    first = log.columns[len(outputs)]
    headline = f"{_effect(first, worst, outputs[worst])}."
    if not ratios.max() < 1:
        headline = f"The model predicts {worst} no better than persistence. Do not rely on it."
    shown = errors[errors.index.isin(SHOWN_LEADS)]
    cells = {"steps ahead": [str(lead) for lead in shown.index]}
    cells |= {str(name): [number(value, 3) for value in shown[name]] for name in shown}
    return Page(
        title=title,
        about=span(len(log), times),
        headline=headline,
        context=f"The limits hold with a chance of 90%. The model's error in {worst} is "
        f"{number(ratios.max(), 2)} times that of persistence, which repeats the last value. That "
        f"is over 1 to {len(errors)} steps ahead, on the last third of the log.",
        cards=[_card(name, found, fit.dt) for name, found in outputs.items()],
        tables=[TextTable.of(cells, "Error by lead", "Root mean square, in the output's unit.")],
        charts=lambda: _charts(fit, log, outputs, times),
        notes=notes,
        assumptions=ASSUMPTIONS,
    )


def _effect(cause: str, output: str, found: dict[str, Any]) -> str:
    gain, low, high = (number(x, 3) for x in (found["gain"][cause], *found["gain_interval"][cause]))
    limits = "" if low == high else f" ({low} to {high})"
    if not np.isfinite(found["gain_interval"][cause]).all():
        limits = " (very uncertain)"
    return f"One more unit of {cause} moves {output} by {gain}{limits}, once it has settled"


def _card(name: str, found: dict[str, Any], dt: float) -> Card:
    lag = duration(pd.Timedelta(seconds=float(f"{found['time_constant'] / dt:.2g}") * dt))
    effects = [
        _effect(cause, "it", found)
        + (f", after a dead time of {counted(late, 'step')}." if late else ".")
        for cause in found["gain"]
        for late in [found["delay"].get(cause)]
    ]
    verdict = f"{counted(found['order'], 'state')}, the slowest with a time constant of {lag}"
    return Card(name, verdict, " ".join([*effects, f"Sensor noise: {number(found['noise'], 2)}."]))


def _charts(fit: Fit, log: pd.DataFrame, outputs: dict[str, Any], times: Any) -> Iterator[Chart]:
    (p, m), leads = fit.delay.shape, fit.errors.index.to_numpy(float)
    names, last = list(outputs)[:MOST_PANELS], len(leads)
    length = SHOWN_TIME_CONSTANTS * fit.time_constant.max() / fit.dt + fit.delay.max()
    response, (low, high) = fit.step_response(int(np.clip(length, last, len(log))))
    panels = [
        Panel(
            f"{log.columns[i]} after one more unit of {log.columns[p + j]}",
            [Line("model", response[:, i, j], TEAL, width=1.8, band=(low[:, i, j], high[:, i, j]))],
        )
        for i, j in list(np.ndindex(p, m))[:MOST_PANELS]
    ]
    yield Chart("Step response", "The band holds with a chance of 90%.", panels, x_label="steps")

    panels, errors = [], fit.errors.to_numpy().T
    for name, model, persistence in zip(names, errors[::2], errors[1::2], strict=False):
        rival = Line("persistence", persistence, GREY, x=leads)
        panels.append(Panel(name, [rival, Line("model", model, TEAL, width=1.8, x=leads)]))
    yield Chart("How the error grows", "On the last third of the log.", panels, "steps ahead")

    y, u, channels = np.hsplit(log.to_numpy(), [p, p + m])
    far = fit.predict(y, u, channels if channels.size else None, last)[:-last, -1]
    far = np.pad(far, ((last, 0), (0, 0)), constant_values=np.nan)
    far[: 2 * last] = np.nan  # The state has yet to be found.
    panels = [
        Panel(name, [Line("logged", y[:, i], INK), Line("predicted", far[:, i], TEAL)])
        for i, name in enumerate(names)
    ]
    caption = "By the final model, which was fitted on the whole log."
    yield Chart(f"Predicted {last} steps before", caption, panels, times=times)
