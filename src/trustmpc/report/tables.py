"""A study's figures as tables of text, and as plain data for JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trustmpc.evaluation.study import Study
from trustmpc.report.formats import UNKNOWN, number, percent, ratio, title
from trustmpc.stepping import Status
from trustmpc.theory import prediction_error


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column names the row, and the others are figures."""

    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, columns: dict[str, list[str]]) -> "Table":
        """Build a table from its columns, leaving out those in which nothing is known."""
        kept = {name: cells for name, cells in columns.items() if set(cells) != {UNKNOWN}}
        return cls(list(kept), [list(row) for row in zip(*kept.values(), strict=True)])


def score_table(study: Study) -> Table:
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
    if study.history.system.has_state_limits:
        columns["Steps outside limits"] = [f"{s.violations:,}" for s in scores]
    return Table.of(columns)


def channel_table(study: Study, channels: Sequence[str]) -> Table:
    """Return a row for each channel, with what the lead learned of it."""
    figures = channel_figures(study)
    headings = {
        "mean_trust": "Mean trust",
        "last_trust": "Last trust",
        "forecast_rmse": "Error of forecast",
        "corrected_rmse": "Error once corrected",
    }
    columns = {"Channel": list(channels)}
    for key, heading in headings.items():
        write = _trust if key.endswith("trust") else lambda value: number(value, 3)
        columns[heading] = [write(value) for value in figures[key]]
    return Table.of(columns)


def channel_figures(study: Study) -> dict[str, list[float]]:
    """Return each channel's trust, and its root-mean-square errors one step ahead."""
    run, actual, forecast = study.run, study.history.actual, study.history.next_forecast
    advised = np.isfinite(forecast)
    # Both errors are over the same steps, or over all of them where a channel has no forecast.
    counted = advised | ~advised.any(axis=0)
    trust = np.where(advised.any(axis=0), run.trust, np.nan)

    def error(predicted: np.ndarray) -> list[float]:
        squares = np.sum((predicted - actual) ** 2, axis=0, where=counted)
        return np.sqrt(squares / counted.sum(axis=0)).tolist()

    with np.errstate(all="ignore"):
        return {
            "mean_trust": trust.mean(axis=0).tolist(),
            "last_trust": trust[-1].tolist(),
            "forecast_rmse": error(forecast),
            "corrected_rmse": error(run.corrected_forecast),
        }


def prediction_errors(study: Study) -> tuple[float, float]:
    """Return the prediction error of the forecast, and of having none, which gives it a scale."""
    system, actual, forecast = study.history.system, study.history.actual, study.history.forecast
    with np.errstate(all="ignore"):
        error = prediction_error(system, actual, forecast, horizon=study.horizon)
        return error, prediction_error(system, actual, None)


def summary(study: Study, channels: Sequence[str]) -> dict[str, Any]:
    """Return all figures as plain data, with None for any that is not finite."""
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
    return _finite(
        {
            "steps": len(study.history.actual),
            "optimal_cost": study.optimal_cost,
            "controllers": {name: asdict(score) for name, score in study.scores.items()},
            "baseline": study.baseline,
            "forecast": forecast,
            "guard": asdict(study.guard) if study.guard else None,
            "channels": [
                {"name": name, **{key: values[c] for key, values in figures.items()}}
                for c, name in enumerate(channels)
            ],
        }
    )


def _trust(value: float) -> str:
    return f"{value:z.2f}" if abs(value) < 100 else number(value, 3)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
