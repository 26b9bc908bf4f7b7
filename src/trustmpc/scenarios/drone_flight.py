"""A drone that follows a path through wind and rain."""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.errors import TrustMPCError
from trustmpc.scenarios.published import tracking
from trustmpc.scenarios.scenario import Scenario, forecast_errors
from trustmpc.system.checks import as_array
from trustmpc.system.scalars import whole_number

WIND, RAIN = np.array([[0.8, 1.6, 1.25, 0.75], [1.2, 0.4, 0.75, 1.25]]) / 8
LEADS = 24


def drone(
    *, steps: int = 240, noise: float = 1.0, wind: ArrayLike | None = None, seed: int = 0
) -> Scenario:
    """Return a drone pushed by four channels: its path's motion in x and y, wind and rain.

    The plant is that of `tracking` with R = I and steps of 0.2 s. The path is known and the wind,
    a sine wave, is forecast exactly. The rain is white noise, and its forecast an unrelated draw.
    After Li, Liu and Yue, NeurIPS 2024.

    Parameters
    ----------
    noise
        The standard deviation of the rain. The sine wave's amplitude is 1.
    wind
        Measured wind along one axis, with a value for each step, in place of the sine wave. Its
        forecast is then the last value seen, and all forecasts are by issue time, (T, 24, 4).

    Examples
    --------
    >>> drone(wind=np.ones(500))
    Scenario('drone', LinearSystem(n=4, m=2, k=4, dt=0.2 s), 240 steps)
    """
    t = np.arange(whole_number("steps", steps) + LEADS)
    angle = np.pi * t / 120
    path = 2.5 * np.exp(1j * angle) + 1.5 * np.exp(-5j * angle)
    motion, wave = -np.diff(path), np.sin(60 * t[:-1] / 999)
    rain, garbage = forecast_errors(np.random.default_rng(seed), (2, len(wave)), noise)
    actual = np.column_stack([motion.real, motion.imag, wave, rain])[:steps]
    forecast = np.column_stack([motion.real, motion.imag, wave, garbage])
    system = tracking(input_weight=1.0).system.replace(E=np.c_[np.eye(4, 2), WIND, RAIN], dt=0.2)
    if wind is None:
        return Scenario("drone", system, actual, forecast[:steps])

    wind = as_array("wind", wind, ("T",))
    if len(wind) < steps:
        raise TrustMPCError(
            f"wind has {len(wind)} values for {steps} steps; pass more, or set steps={len(wind)}"
        )
    actual[:, 2] = wind[:steps]
    issued = forecast[t[:steps, None] + np.arange(LEADS)]
    issued[:, :, 2] = np.append(np.nan, wind[: steps - 1])[:, None]
    return Scenario("drone", system, actual, issued)
