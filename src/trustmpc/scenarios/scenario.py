"""A plant with the data to run it on, and the noise that spoils its forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from trustmpc.arrays import Array, Matrix
from trustmpc.checks import at_least_zero
from trustmpc.errors import TrustMPCError
from trustmpc.timeline.alignment import source_names

NoiseKind: TypeAlias = Literal["gaussian", "binomial"]


@dataclass(frozen=True, eq=False)
class Scenario:
    """Everything that a backtest needs besides the controller.

    Attributes
    ----------
    actual
        What happened, shape (T, k).
    forecast
        What was predicted, shape (T, k) or (T, horizon, k), or a dict of those by source.
    x0, reference
        The first state (n,) and the path to follow (T+1, n), or None for the plant's defaults.
    period
        The number of steps after which the data tend to repeat, if they do.
    notes
        What was taken, assumed and fixed in reading it from a file.
    price, plant, seed
        As for `backtest`: the inputs' prices, the true plant, and the seed of its sensors' noise.
    buy, sell
        The prices of a kWh, if `system` is a `Battery`. Then `x0` is its first stored energy.
    """

    name: str
    system: Any
    actual: Matrix
    forecast: Any
    x0: Any = None
    reference: Matrix | None = None
    period: int | None = None
    notes: str = ""
    price: Any = None
    plant: Any = None
    seed: int = 0
    buy: Any = None
    sell: Any = 0.0

    @property
    def sources(self) -> tuple[str, ...] | None:
        """The names of the forecast's sources, or None if it is one array."""
        return source_names(self.forecast) if isinstance(self.forecast, Mapping) else None

    def __repr__(self) -> str:
        return f"Scenario({self.name!r}, {self.system}, {len(self.actual)} steps)"


def forecast_errors(
    rng: np.random.Generator, shape: tuple[int, ...], noise: float, kind: NoiseKind = "gaussian"
) -> Array:
    """Return `noise` times independent draws from N(0, 1), or from Binomial(10, 0.5), of mean 5."""
    noise = at_least_zero("noise", noise)
    if kind == "gaussian":
        return noise * rng.standard_normal(shape)
    if kind == "binomial":
        return noise * rng.binomial(10, 0.5, shape).astype(np.float64)
    raise TrustMPCError(f'noise_kind is {kind!r} but must be "gaussian" or "binomial"')
