"""The trust rule of `Adaptive` in format 1. `fresh` has the fields of a new one, by new names."""

from typing import Any

import numpy as np

from trustmpc.saving.migration import format_1_units
from trustmpc.saving.migration.renaming import Dropped, Fields, Names, renamed, take

RULE: Names = {
    "trusted": "corrected",
    "actuals.": "corrector/actuals/",
    "errors.": "corrector/errors/",
    "advised.": "corrector/advised/",
    "unadvised.": "corrector/unadvised/",
    "screen.": "corrector/screen/",
    "spikes.": "corrector/spikes/",
    "units.": "corrector/health/",
    "step": "corrector/step",
    "unadvised.actuals": Dropped("advised.actuals is the same"),
    "unadvised.clock": Dropped("advised.clock is the same"),
    "unadvised.queued_paths": Dropped("they are among advised.queued_paths"),
    "screen.usable": Dropped("each step works it out afresh"),
    "units.path": Dropped("it follows from channels.path, the scale and the offset"),
    "units.advantage": Dropped("it has another scale now, and looks back only five steps"),
}
# What a blend of channels kept now has a first axis for the sources.
BLEND = ("weights", "gram", "moment", "recent_forecast", "present")
GOLDEN = (5.0**0.5 - 1.0) / 2.0


def rule(old: Fields, fresh: Fields) -> Fields:
    new = renamed(old, RULE)
    learner, first = take(new, "corrector/"), take(dict(fresh), "learned/corrector/")
    forecast = np.where(new.pop("channels/known") == 1.0, new.pop("channels/path"), np.nan)
    new["channels/given"] = np.where(new["forecast/known"], new["forecast/path"], np.nan)
    for name in {f"channels/{name}" for name in BLEND} & new.keys():
        new[name] = new[name][None]

    step, clock = learner["step"], learner.pop("advised/clock")
    learner["next_step"], learner["newest"] = step + 1, np.full(forecast.shape[1], step - 1)
    known, teachable = np.isfinite(forecast), learner.pop("screen/teachable").T == 1.0
    learner["screen/wild"] = 1.0 * (known & ~teachable).any(axis=0)
    learner |= _log(first, step, clock, learner.pop("advised/actuals"))
    row = step % len(learner["log/states"])
    learner["log/forecasts"][row], learner["log/expected"][row] = forecast[0], new.pop("from_past")
    count = 1 + int(np.ceil(np.log(len(forecast)) / np.log(1.9)))
    ends = np.unique(np.geomspace(1, len(forecast), count).round()).astype(int)
    learner["queue/queued"] = _queue(first["queue/queued"], learner, step, clock, ends)
    for name, fixed in (("advised/models", 3), ("unadvised/models", 1)):
        learner[name] = learner[name][:, :-fixed]  # The last ones never changed.
    learner = {name: np.copy(v) if np.ndim(v) else v for name, v in learner.items()}
    for channel in range(forecast.shape[1]):
        format_1_units.convert(learner, channel, ends)
    learner |= _health(learner)
    learner["feeds/weights"] = 1.0 * known.any(axis=0, keepdims=True)
    new |= {f"corrector/{name}": value for name, value in learner.items()}
    return {f"learned/{name}": value for name, value in new.items()}


def _log(first: Fields, step: int, clock: int, actuals: np.ndarray) -> Fields:
    """The last actuals were in a ring by a clock of their own, which left out skipped steps."""
    log = {name: value.copy() for name, value in first.items() if name.startswith("log/")}
    for ago in range(1, min(actuals.shape[1], clock, step) + 1):
        row, actual = (step - ago) % len(log["log/states"]), (clock - ago) % actuals.shape[1]
        log["log/actuals"][row] = actuals[:, actual]
        log["log/states"][row] = 2.0 * np.isfinite(actuals[:, actual])  # Learned, or unknown.
    return log


def _queue(empty: np.ndarray, learner: Fields, step: int, clock: int, ends: Any) -> np.ndarray:
    """Join the two predictors' samples, and give each the step that it predicts."""
    parts = ("advised/queued_paths", "unadvised/queued_predictions", "advised/queued_predictions")
    features, unadvised, advised = (learner.pop(name) for name in parts)
    samples, queued = np.concatenate([features, unadvised, advised], axis=2), empty.copy()
    start = lead = 0
    for end in ends:
        for ago in range(min(end, clock + 1, step + 1)):
            was, now = start + (clock - ago) % end, start + (step - ago) % end
            target = step - ago + lead + int((clock - ago) * GOLDEN % 1.0 * (end - lead))
            queued[:, now, 0] = np.where(np.isfinite(unadvised[:, was, -1]), target, -1.0)
            queued[:, now, 1:] = samples[:, was]
        start, lead = start + end, end
    return queued


def _health(learner: Fields) -> Fields:
    """Estimate what was not kept: the variance of the actuals, and the size of the errors."""
    bias, peak = learner["errors/mean"], learner["screen/peak"]
    noise = learner["advised/noise"].reshape(len(bias), -1).max(axis=1) if len(bias) else bias
    count = np.minimum(learner["screen/samples"], 24)
    return {
        "health/sums": np.pad(learner["health/sums"], ((0, 0), (0, 1))),
        "health/moments": np.column_stack([count, learner["actuals/mean"], (peak / 3.0) ** 2]),
        "health/samples": np.minimum(learner["errors/samples"], 120).astype(float),
        "health/bias": bias,
        "health/usual": bias**2 + noise,
    }
