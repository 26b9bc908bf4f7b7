"""Run the corrector over a recorded history."""

from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from trustmpc.correction.corrector import Corrector
from trustmpc.correction.result import Correction
from trustmpc.errors import TrustMPCError
from trustmpc.timeline.alignment import Forecasts, align


def correct(
    actual: Any,
    forecast: Forecasts = None,
    horizon: int = 24,
    period: int | None = None,
    *,
    origin: int | None = None,
    quantiles: ArrayLike = (),
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
) -> Correction:
    """Correct a history of forecasts step by step, as a `Corrector` would have done live.

    Parameters
    ----------
    actual
        Shape (T, k), NaN where unknown. Or a table from statsforecast's `cross_validation`, whose
        series are the channels and whose models are the sources.
    forecast
        Shape (T, k), taken as known `horizon` steps ahead, or (T, rows, k) by issue time, or a
        dict of those by source. Pandas objects are paired with the actuals by their labels.
    horizon, period, origin, quantiles, lower, upper
        As for `Corrector`. With an `origin`, only the predictions made there are scored.

    Examples
    --------
    >>> import numpy as np
    >>> import trustmpc as tm
    >>> actual, noise = np.random.default_rng(0).normal(size=(2, 5000))
    >>> result = tm.correct(actual, {"biased": actual + 2, "noise": noise}, horizon=3)
    >>> result.errors.mean().round(1).to_dict()
    {'biased': 2.0, 'noise': 1.1, 'last value': 1.1, 'corrected': 0.0}
    """
    table: Any = None
    if "cutoff" in getattr(actual, "columns", ()):
        from trustmpc.evaluation.cross_validation import with_predictions
        from trustmpc.io import read_series  # It loads pandas, which arrays do not need.

        if forecast is not None:
            raise TrustMPCError("a cross-validation table holds its own forecasts; pass it alone")
        series = read_series(actual, horizon=horizon, trim=False)
        table = partial(with_predictions, actual.copy(), series)
        actual, forecast = series.actual, series.sources or None
    given = align(actual, forecast)
    columns: Any = getattr(forecast, "columns", ())
    if given.actual.shape[1] == 1 and len(columns) > 1 and isinstance(columns[0], str):
        raise TrustMPCError(
            f"forecast has the columns {[*columns][:9]} for one actual; pass dict(forecast) if "
            "they are sources, or forecast.to_numpy() if they are the leads of each step's forecast"
        )
    sources = tuple(given.forecast) if isinstance(given.forecast, dict) else None
    options: dict[str, Any] = {"quantiles": quantiles, "lower": lower, "upper": upper}
    options |= {"sources": sources, "origin": origin}
    corrector = Corrector(given.actual.shape[1], horizon, period, **options)
    return replace(Correction.of(corrector, given), table=table)
