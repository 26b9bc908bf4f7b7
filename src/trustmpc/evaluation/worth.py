"""What the forecasts of a channel are worth: their errors beside those of simple rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from trustmpc.arrays import Array, Matrix, Vector
from trustmpc.correction import Correction
from trustmpc.correction.result import CORRECTED, LAST_PERIOD, LAST_VALUE
from trustmpc.evaluation.correction import correct
from trustmpc.timeline.alignment import bands_of, plain_mean, source_names

if TYPE_CHECKING:
    import pandas as pd

PLAIN_MEAN = "plain mean"


@dataclass(frozen=True, eq=False)
class Worth:
    """The figures of one channel. Every error is a mean absolute error, in its own unit."""

    correction: Correction
    rules: dict[str, Vector]
    """By lead: "corrected", "past actuals alone", "last value", and where they exist "last period"
    and the "plain mean" of several sources."""
    given: dict[str, Vector]
    """By lead: each source as it is, wherever it has a value."""
    sources: "pd.DataFrame"
    """`Correction.worth`, and each source's mean `weight`."""

    @classmethod
    def of(
        cls,
        actual: Matrix,
        sources: Mapping[str, Array],
        channel: int,
        horizon: int,
        period: int | None,
        **options: Any,
    ) -> Self:
        """Correct one channel of a history with its sources, and again without them."""
        # A source may have the name of a row that it is compared with.
        mark = "given " if sources.keys() & {CORRECTED, LAST_VALUE, LAST_PERIOD} else ""
        own = {mark + name: forecast[..., [channel]] for name, forecast in sources.items()}
        there = [name for name in source_names(own) if np.isfinite(own[name]).any()]
        own = {n: f for n, f in own.items() if n in (*there, *bands_of(there))}
        correction = correct(actual[:, channel], own or None, horizon, period, **options)
        errors = {str(name): column.to_numpy() for name, column in correction.errors.items()}
        given = {name: errors.pop(name) for name in source_names(own)}
        rules = {"corrected": errors.pop(CORRECTED)}
        rules["past actuals alone"] = correction.errors_without_forecast
        if len(given) > 1:
            rules[PLAIN_MEAN] = correction.score(plain_mean(own, horizon))
        weights = [float(weight.mean()) for weight in correction.weights.values()]
        return cls(correction, rules | errors, given, correction.worth.assign(weight=weights))

    @cached_property
    def errors(self) -> dict[str, float]:
        """The error of each of `rules` over all leads."""
        return {name: self.over_leads(errors) for name, errors in self.rules.items()}

    @property
    def saving(self) -> float:
        """The share of the error of past actuals alone that the forecasts remove."""
        return reduction(self.errors["corrected"], self.errors["past actuals alone"])

    @property
    def coverage(self) -> Vector | None:
        """By lead: the share of the actuals within the band. None without quantiles."""
        return self.correction.band_coverage.to_numpy() if self.correction.levels else None

    def over_leads(self, figures: Vector) -> float:
        """Return the mean of figures by lead, each weighed by how many actuals it is for."""
        known, steps = np.isfinite(self.correction.actual[:, 0]), self.correction.origins
        leads = np.flatnonzero(np.isfinite(figures))
        counts = [np.count_nonzero(known[lead:] & steps[: len(steps) - lead]) for lead in leads]
        return float(np.average(figures[leads], weights=counts)) if len(leads) else np.nan


def reduction(error: float, other: float) -> float:
    """Return the share of another error by which this one is smaller."""
    return 1 - error / other if other > 0 else 0.0 if error == other else np.nan
