"""A study's figures as tables of text, and as plain data for JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from trustmpc.evaluation.run import Run
from trustmpc.evaluation.study import Study
from trustmpc.report.formats import UNKNOWN, joined, number, percent, ratio, title
from trustmpc.report.page import TextTable
from trustmpc.stepping import Status
from trustmpc.system import LinearSystem, OutputSystem
from trustmpc.system.linear_system import limited_states
from trustmpc.theory import prediction_error

if TYPE_CHECKING:
    import pandas as pd

# A table has a column for at most this many inputs, and as many readings.
MOST_PARTS = 3


@dataclass(frozen=True)
class Range:
    """How far a state or an input went, and the most that it changed in a step."""

    name: str
    lowest: float
    highest: float
    largest_ramp: float


def reading(system: LinearSystem) -> str:
    """Return what the plant's readings are called."""
    return "output" if isinstance(system, OutputSystem) else "state"


def ranges(run: Run, kind: str) -> list[Range]:
    """Return the range of each of a run's "states" that are read, or of its "inputs"."""
    system, values = run.history.system, run.outputs if kind == "states" else run.inputs
    with np.errstate(all="ignore"):
        ramps = np.abs(np.diff(values, axis=0)).max(axis=0, initial=0.0)
    figures = np.column_stack([values.min(axis=0), values.max(axis=0), ramps]).tolist()
    names = system.state_names[: system.p] if kind == "states" else system.input_names
    return [Range(name, *row) for name, row in zip(names, figures, strict=True)]


def every_table(study: Study, channels: Sequence[str]) -> list[TextTable]:
    """Return the tables of the page."""
    apart = study.history.price is not None or isinstance(study.history.system, OutputSystem)
    parts = [parts_table(study)] if apart else []
    return [score_table(study), *parts, range_table(study), channel_table(study, channels)]


def score_table(study: Study) -> TextTable:
    """Return a row for each run."""
    scores = list(study.scores.values())
    has_ratio = study.optimal_cost > study.negligible_cost
    columns = {
        "Controller": [title(name) for name in study.runs],
        "Cost": ["diverged" if math.isinf(s.cost) else number(s.cost) for s in scores],
        "Cost / optimum": [ratio(s.ratio) if has_ratio else UNKNOWN for s in scores],
        "Saving": [percent(s.saving) for s in scores],
        "Share of possible": [percent(s.share_of_possible) for s in scores],
    }
    if study.history.plant.has_state_limits:
        columns["Steps outside limits"] = [f"{s.violations:,}" for s in scores]
    caption = f"Savings are against {title(study.baseline)}." if study.baseline else ""
    return TextTable.of(columns, "Every controller", caption, list(study.runs).index(study.subject))


def parts_table(study: Study) -> TextTable:
    """Return a row for each run, with its money, energy and discomfort apart."""
    system, scores = study.history.system, study.scores.values()
    columns = {
        "Controller": [title(name) for name in study.runs],
        "Money": [number(score.money) for score in scores],
    }
    for i, name in enumerate(system.input_names[:MOST_PARTS]):
        columns[f"Energy: {name}"] = [number(score.energy[i]) for score in scores]
    for j in np.flatnonzero(limited_states(study.history.plant)[: system.p])[:MOST_PARTS]:
        heading = f"Discomfort: {system.state_names[j]}"
        columns[heading] = [number(round(score.discomfort[j], 6), 3) for score in scores]
    parts = ["money"] * any(math.isfinite(score.money) for score in scores) + ["energy"]
    caption = f"Energy is an input times {'hours' if system.dt else 'steps'}."
    if any(heading.startswith("Discomfort") for heading in columns):
        parts.append("discomfort")
        caption += " Discomfort is likewise how far a reading lay outside its limits."
    heading = joined(parts).capitalize()
    return TextTable.of(columns, heading, caption, list(study.runs).index(study.subject))


def range_table(study: Study) -> TextTable:
    """Return a row for each input and state, with its range under the subject and the baseline."""
    columns = {}
    for name in dict.fromkeys([study.subject, study.baseline or study.subject]):
        rows = ranges(study.runs[name], "inputs") + ranges(study.runs[name], "states")
        under = "" if name == study.subject else f", {title(name)}"
        columns[f"Input or {reading(study.history.system)}"] = [row.name for row in rows]
        columns[f"Range{under}"] = [
            f"{number(r.lowest, 3)} to {number(r.highest, 3)}" for r in rows
        ]
        columns[f"Ramp{under}"] = [number(row.largest_ramp, 3) for row in rows]
    caption = f"The range under {title(study.subject)}. A ramp is the largest change in one step."
    return TextTable.of(columns, "What it takes", caption)


def channel_table(study: Study, channels: Sequence[str]) -> TextTable:
    """Return a row for each channel, with what the subject learned of it."""
    figures = channel_figures(study)
    headings = {
        "mean_trust": "Mean trust",
        "last_trust": "Last trust",
        "forecast_rmse": "Error of forecast",
        "corrected_rmse": "Error once corrected",
        "last_value_rmse": "Error of last value",
    }
    columns = {"Channel": list(channels)}
    for key, heading in headings.items():
        write = _trust if key.endswith("trust") else lambda value: number(value, 3)
        columns[heading] = [write(value) for value in figures[key]]
    caption = "Errors are root-mean-square, one step ahead, in the channel's own unit."
    return TextTable.of(columns, "Each channel", caption, detail=True)


def channel_figures(study: Study) -> dict[str, list[float]]:
    """Return each channel's trust, and its root-mean-square errors one step ahead."""
    run, actual, forecast = study.run, study.history.actual, study.history.next_forecast
    advised = np.isfinite(forecast)
    # Both errors are over the same steps, or over all of them where a channel has no forecast.
    counted = (advised | ~advised.any(axis=0)) & study.history.measured[:, None]
    trust = np.where(advised.any(axis=0), run.trust, np.nan)

    # An interpolated actual has seen the next measurement, so it is no fair last value.
    last_known = np.r_[False, study.history.measured[:-1]][:, None]

    def error(predicted: np.ndarray, counted: np.ndarray = counted) -> list[float]:
        squares = np.sum((predicted - actual) ** 2, axis=0, where=counted)
        return np.sqrt(squares / counted.sum(axis=0)).tolist()

    with np.errstate(all="ignore"):
        return {
            "mean_trust": trust.mean(axis=0).tolist(),
            "last_trust": trust[-1].tolist(),
            "forecast_rmse": error(forecast),
            "corrected_rmse": error(run.corrected_forecast),
            "last_value_rmse": error(np.roll(actual, 1, axis=0), counted & last_known),
        }


def prediction_errors(study: Study) -> tuple[float, float]:
    """Return the prediction error of the forecast, and of having none, which gives it a scale."""
    system, actual, forecast = study.history.system, study.history.actual, study.history.forecast
    with np.errstate(all="ignore"):
        error = prediction_error(system, actual, forecast, horizon=study.horizon)
        return error, prediction_error(system, actual, None)


def summary(study: Study, channels: Sequence[str]) -> dict[str, Any]:
    """Return all figures as plain data."""
    forecast = None
    if study.has_forecast:
        epsilon, scale = prediction_errors(study)
        forecast = {
            **(asdict(study.forecast_worth) if study.forecast_worth else {}),
            "epsilon": epsilon,
            "epsilon_without": scale,
            "missing_values": int((~np.isfinite(study.history.next_forecast)).sum()),
            "rejected_steps": int(study.run.steps_with(Status.FORECAST_REJECTED).sum()),
        }
    figures = channel_figures(study)
    return {
        "steps": len(study.history.actual),
        "scored_steps": int(study.history.measured.sum()),
        "optimal_cost": study.optimal_cost,
        "controllers": {name: asdict(score) for name, score in study.scores.items()},
        "baseline": study.baseline,
        "forecast": forecast,
        "guard": asdict(study.guard) if study.guard else None,
        **{kind: [asdict(r) for r in ranges(study.run, kind)] for kind in ("states", "inputs")},
        "channels": [
            {"name": name, **{key: values[c] for key, values in figures.items()}}
            for c, name in enumerate(channels)
        ],
    }


def step_frame(study: Study, channels: Sequence[str], times: Any) -> "pd.DataFrame":
    """Return a row for each step of the subject's run. Its states are those at the step's start."""
    import pandas as pd

    run, history, system = study.run, study.history, study.history.system
    blocks = [
        ("actual", channels, history.actual),
        ("forecast", channels, history.next_forecast),
        ("corrected", channels, run.corrected_forecast),
        ("trust", channels, run.trust),
        (reading(system), system.state_names[: system.p], run.outputs[:-1]),
        ("input", system.input_names, run.inputs),
        *([] if history.price is None else [("price", system.input_names, history.price)]),
    ]
    last = {
        "cost": run.stage_costs[:-1],
        "baseline_cost": study.runs[study.baseline].stage_costs[:-1] if study.baseline else np.nan,
        "credit": run.credit,
        "status": status_names(run.status),
        "interpolated": ~history.measured,
    }
    first = {"step": np.arange(len(run.inputs)), **({} if times is None else {"time": times})}
    named = [
        pd.DataFrame(rows, columns=[f"{kind}: {n}" for n in names]) for kind, names, rows in blocks
    ]
    return pd.concat([pd.DataFrame(first), *named, pd.DataFrame(last)], axis=1)


def _trust(value: float) -> str:
    return f"{value:z.2f}" if abs(value) < 100 else number(value, 3)


def status_names(status: np.ndarray) -> np.ndarray:
    """Return each step's flags as text, such as "GUARD_ACTIVE|INPUT_LIMIT"."""
    values, which = np.unique(status, return_inverse=True)
    return np.array([Status(value).name for value in values.tolist()], object)[which]
