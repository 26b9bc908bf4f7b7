"""A corrected history, and what it shows of each forecast's worth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trustmpc.arrays import Array, Cube, Matrix, Vector
from trustmpc.checks import whole_number
from trustmpc.compiled.chunks import run_in_chunks
from trustmpc.correction.corrector import Corrector
from trustmpc.correction.replay import Replay
from trustmpc.correction.sources import UNNAMED
from trustmpc.errors import TrustMPCError
from trustmpc.timeline.alignment import Aligned, by_lead

if TYPE_CHECKING:
    import pandas as pd

LAST_VALUE, LAST_PERIOD, CORRECTED = "last value", "last period", "corrected"


@dataclass(frozen=True, eq=False, repr=False)
class Correction:
    """What `correct` returns. An error is a mean absolute error, over all channels.

    With an origin, only the predictions that were made there are scored and listed.
    """

    mean: Cube
    """Shape (T, horizon, k). `mean[t, j]` predicts actual[t+j], before actual[t] was seen."""
    quantiles: Array
    """Shape (Q, T, horizon, k)."""
    weights: dict[str, Matrix]
    """Each source's share in each prediction, shape (T, k)."""
    corrector: Corrector
    """As the history left it, ready to go on live."""
    given: Aligned
    table: Callable[[dict[str, Array]], pd.DataFrame] | None = None
    """Adds predictions as columns to the cross-validation table, if one was given."""
    _runs: dict[frozenset[str], tuple[float, Vector]] = field(default_factory=dict)

    @classmethod
    def of(cls, corrector: Corrector, given: Aligned) -> Self:
        """Step a new corrector through a history."""
        sources = corrector._root.sources
        if taken := {LAST_VALUE, LAST_PERIOD, CORRECTED}.intersection(sources.names):
            raise TrustMPCError(
                f"the table of errors has its own {min(taken)!r}; rename that source"
            )
        forecast = sources.stack_history(given.forecast, corrector.horizon)
        replay = Replay(corrector._root, given.measured, forecast)
        run_in_chunks(replay, len(given.measured))
        quantiles = replay.quantiles.reshape(len(replay.quantiles), *replay.mean.shape)
        weights = {} if forecast is None else sources.named(replay.weights.swapaxes(0, 1))
        return cls(replay.mean, quantiles, weights, corrector, given)

    @cached_property
    def actual(self) -> Matrix:
        """Shape (T, k), NaN where one was not measured."""
        return self.given.measured

    @cached_property
    def origins(self) -> np.ndarray:
        """Shape (T,): whether the prediction of each step is scored."""
        origin, period = (self.corrector.settings[name] for name in ("origin", "period"))
        return np.arange(len(self.mean)) % (1 if origin is None else period) == (origin or 0)

    @property
    def levels(self) -> tuple[float, ...]:
        return self.corrector.settings["quantiles"]

    @cached_property
    def error(self) -> float:
        """The corrected forecast's error over all leads."""
        return self._errors_with(self._forecasts)[0]

    @cached_property
    def errors(self) -> pd.DataFrame:
        """By lead: each source as it is, repeating the last value and period, and corrected."""
        return self.errors_of(slice(None))

    def errors_of(self, channel: int | slice) -> pd.DataFrame:
        """Return `errors` for one channel. Each column is scored wherever it has a value."""
        picked = np.atleast_1d(np.arange(self.actual.shape[1])[channel])
        return _by_lead({name: self.score(path, picked) for name, path in self._paths()})

    def score(self, path: Array, channels: Any = slice(None)) -> Vector:
        """Return the error by lead of any predictions of shape (T, horizon, k)."""
        return _mean(self._misses(path)[..., channels], (0, 2))

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """By lead and level: the share of the actuals that lay at or below the quantile."""
        shares = (self._share(self._truth <= quantile) for quantile in self.quantiles)
        return _by_lead(dict(zip(self.levels, shares, strict=True)))

    @cached_property
    def band_coverage(self) -> pd.Series:
        """By lead: the share between the outermost quantiles, of the actuals not at a bound."""
        if len(self.levels) < 2:
            raise TrustMPCError("a band needs two quantiles; pass quantiles=(0.1, 0.9)")
        low, high = (self.quantiles[pick(self.levels)] for pick in (np.argmin, np.argmax))
        truth, learner = self._truth, self.corrector._root
        free = (truth != learner.lower) & (truth != learner.upper)
        return _by_lead({"band": self._share((low <= truth) & (truth <= high), free)})["band"]

    @cached_property
    def error_without_forecast(self) -> float:
        """The error of predicting from the past alone."""
        return self._errors_with(())[0]

    @property
    def errors_without_forecast(self) -> Vector:
        """The same by lead."""
        return self._errors_with(())[1].copy()

    @cached_property
    def worth(self) -> pd.DataFrame:
        """By source. Each figure but the first three takes a run of its own.

        present: the share of entries that it had. error: its own on those. corrected: the
        corrected forecast's on the same. alone, without: the corrected error with only this source,
        and with all others. adds: the share of the error without it that it removes.
        """
        import pandas as pd

        rows, ours = {}, self._misses(self._informed(self.mean))
        for name, forecast in self._forecasts.items():
            misses = self._misses(by_lead(forecast, self.corrector.horizon))
            there, others = np.isfinite(misses), self._forecasts.keys() - {name}
            without = self._errors_with(others)[0]
            rows[name] = (
                there.sum() / max(np.isfinite(ours).sum(), 1),
                _mean(misses),
                _mean(ours[there]),
                self._errors_with({name})[0],
                without,
                1.0 - self.error / without if without else 0.0,
            )
        columns = ["present", "error", "corrected", "alone", "without", "adds"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("source")

    def at_lead(self, lead: int, level: float | None = None) -> Any:
        """Return what was predicted of each step at one lead, in the form of the actuals.

        That is a pandas object with their labels, or else an array (T, k). With a `level` it is
        that quantile. The first `lead` rows are NaN.
        """
        import pandas as pd

        lead, steps = whole_number("lead", lead, 0, self.corrector.horizon - 1), len(self.mean)
        if level is not None and level not in self.levels:
            raise TrustMPCError(f"level is {level!r}; pass one of the quantiles, {self.levels}")
        path = self.mean if level is None else self.quantiles[self.levels.index(level)]
        values = np.where(self.origins[:, None], path[:, lead], np.nan)
        values = np.pad(values, ((lead, 0), (0, 0)), constant_values=np.nan)[:steps]
        index, columns = self.given.index, self.given.columns
        if index is None:
            return values
        if columns is None:
            return pd.Series(values[:, 0], index, name=CORRECTED)
        return pd.DataFrame(values, index, columns)

    def to_frame(self) -> pd.DataFrame:
        """Return the predictions as a long table, in the form of statsforecast's cross-validation.

        If such a table was given, this is a copy with the new columns: "corrected", and one like
        "corrected_p10" for each quantile. Else it has a row for each channel, step and lead.
        """
        import pandas as pd

        names = (f"{CORRECTED}_p{100 * level:g}" for level in self.levels)
        paths = {CORRECTED: self.mean} | dict(zip(names, self.quantiles, strict=True))
        if self.table is not None:
            return self.table(paths)

        steps, horizon, channels = self.mean.shape
        within = np.arange(steps)[:, None] + np.arange(horizon) < steps
        step, lead = np.nonzero(within & self.origins[:, None])
        channel = np.repeat(np.arange(channels), len(step))
        step, lead = np.tile(step, channels), np.tile(lead, channels)
        index = pd.RangeIndex(steps) if self.given.index is None else self.given.index
        columns = pd.RangeIndex(channels) if self.given.columns is None else self.given.columns
        labels = {
            "unique_id": columns.take(channel),
            "ds": index.take(step + lead),
            "cutoff": _before_each(index).take(step),
            "y": self.actual[step + lead, channel],
        }
        return pd.DataFrame(labels | {n: path[step, lead, channel] for n, path in paths.items()})

    def __repr__(self) -> str:
        return f"Correction(steps={len(self.mean)}, error={self.error:.4g}, {self.corrector!r})"

    @cached_property
    def _forecasts(self) -> dict[str, Array]:
        forecast = self.given.forecast
        if isinstance(forecast, dict):
            return {name: forecast[name] for name in self.weights}
        return {} if forecast is None else {UNNAMED: forecast}

    @cached_property
    def _truth(self) -> Cube:
        """The actual that each prediction was for, or NaN if that is not to be scored."""
        horizon = self.corrector.horizon
        padded = np.pad(self.actual, ((0, horizon - 1), (0, 0)), constant_values=np.nan)
        truth = sliding_window_view(padded, horizon, axis=0).swapaxes(1, 2)
        return truth if self.origins.all() else np.where(self.origins[:, None, None], truth, np.nan)

    def _informed(self, mean: Cube) -> Cube:
        """Return predictions with NaN for the guess of 0 made with no actual and no forecast."""
        seen, learner = np.isfinite(self.actual), self.corrector._root
        none_yet = (np.cumsum(seen, axis=0) == seen)[:, None]
        return np.where(none_yet & (mean == np.clip(0, learner.lower, learner.upper)), np.nan, mean)

    def _paths(self) -> Iterator[tuple[str, Array]]:
        horizon, period = self.corrector.horizon, self.corrector.settings["period"]
        for name, forecast in self._forecasts.items():
            yield name, by_lead(forecast, horizon)
        yield LAST_VALUE, _repeated(self.actual, 1, horizon)
        if period:
            yield LAST_PERIOD, _repeated(self.actual, period, horizon)
        yield CORRECTED, self._informed(self.mean)

    def _misses(self, path: Array) -> Array:
        return np.abs(path - self._truth)

    def _share(self, hits: np.ndarray, counted: Any = True) -> Array:
        return _mean(np.where(np.isfinite(self._truth) & counted, hits, np.nan), (0, 2))

    def _errors_with(self, names: Iterable[str]) -> tuple[float, Vector]:
        """Return the error, overall and by lead, of a run that has only these sources."""
        if (kept := frozenset(names)) not in self._runs:
            misses = self._misses(self._informed(self._mean_with(kept)))
            self._runs[kept] = float(_mean(misses)), _mean(misses, (0, 2))
        return self._runs[kept]

    def _mean_with(self, names: frozenset[str]) -> Cube:
        kept = {name: f for name, f in self._forecasts.items() if name in names}
        if len(kept) == len(self._forecasts):
            return self.mean
        settings = self.corrector.arguments()
        settings.update(sources=tuple(kept) or None, quantiles=())
        return self.of(Corrector(**settings), replace(self.given, forecast=kept or None)).mean


def _before_each(index: Any) -> Any:
    """Return the label before each one. That of the first is missing, unless it can be counted."""
    if index.dtype.kind in "iMm" and len(index) > 1:
        return index[:-1].insert(0, index[0] - (index[1] - index[0]))
    return index[:-1].insert(0, None)


def _repeated(actual: Matrix, period: int, horizon: int) -> Cube:
    """Predict each actual by the last one that was measured at the same phase."""
    import pandas as pd

    steps, channels = actual.shape
    padded = np.pad(actual, ((period, -steps % period), (0, 0)), constant_values=np.nan)
    filled = pd.DataFrame(padded.reshape(-1, period * channels)).ffill().to_numpy()
    return filled.reshape(-1, channels)[np.arange(steps)[:, None] + np.arange(horizon) % period]


def _mean(values: Array, axis: tuple[int, ...] | None = None) -> Any:
    """The mean of the finite values, and NaN where there is none."""
    there = np.isfinite(values)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.sum(values, axis, where=there) / there.sum(axis)


def _by_lead(columns: dict[Any, Array]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns).rename_axis("lead")
