"""Generated data, each series made to test one thing that a learner must get right."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.checks import whole_number
from trustmpc.scenarios.scenario import NoiseKind, Scenario, forecast_errors
from trustmpc.system import LinearSystem, plants

_DAY = 24


def storage(
    *, steps: int = 2016, noise: float = 0.01, bias: float = 0.1, seed: int = 0
) -> Scenario:
    """Return a store under an hourly load in MW, whose forecast is good, biased, then broken.

    Each phase is a third of the run. The broken forecast looks like a load but is half a day late.

    Parameters
    ----------
    noise
        The standard deviation of the good forecast's error, as a share of the usual load.
    bias
        How much too high the biased forecast is, as a share of the usual load.

    Examples
    --------
    >>> storage()
    Scenario('storage', LinearSystem(n=1, m=1, k=1, dt=3600 s), 2016 steps)
    """
    rng, usual, delay = np.random.default_rng(seed), 1000.0, _DAY // 2
    hour = np.arange(-delay, whole_number("steps", steps))[:, None]
    angle = 2 * np.pi * hour / _DAY
    daily = -0.15 * np.cos(angle - 0.8) - 0.06 * np.cos(2 * angle - 1.2)
    weekend = -0.06 * (hour // _DAY % 7 >= 5)
    weather = 0.05 * _persistent(rng.standard_normal(hour.shape), 0.98)
    load = usual * (1 + daily + weekend + weather)

    actual, late = load[delay:], load[:-delay]
    phase = 3 * hour[delay:] // steps
    forecast = np.select([phase == 0, phase == 1], [actual, actual + bias * usual], late)
    forecast += usual * _persistent(forecast_errors(rng, actual.shape, noise), 0.7)
    system = plants.storage(plants.storage_nominal(actual), dt=3600)
    return Scenario("storage", system, actual, forecast, period=_DAY)


def white_noise(
    *,
    steps: int = 240,
    channels: int = 1,
    noise: float = 1.0,
    noise_kind: NoiseKind = "gaussian",
    seed: int = 0,
) -> Scenario:
    """Return stores disturbed by independent N(0, 1) draws, so that only the forecast can help.

    With Gaussian errors the best trust is 1 / (1 + noise^2), and all else a learner fits is chance.

    Examples
    --------
    >>> white_noise(steps=100, channels=3).forecast.shape
    (100, 3)
    """
    rng = np.random.default_rng(seed)
    actual = rng.standard_normal((whole_number("steps", steps), whole_number("channels", channels)))
    forecast = actual + forecast_errors(rng, actual.shape, noise, noise_kind)
    return Scenario("white-noise", _stores(channels), actual, forecast)


def mixed_channels(
    *, steps: int = 1000, channels: int = 4, noise: float = 1.0, seed: int = 0
) -> Scenario:
    """Return stores disturbed by white noise, with half of the forecasts exact and half garbage.

    The first half of the channels, rounded up, are exact. The other forecasts are unrelated draws
    with standard deviation `noise`. No single trust suits both halves.

    Examples
    --------
    >>> scenario = mixed_channels()
    >>> (scenario.forecast == scenario.actual).all(axis=0)
    array([ True,  True, False, False])
    """
    rng = np.random.default_rng(seed)
    actual = rng.standard_normal((whole_number("steps", steps), whole_number("channels", channels)))
    exact = np.arange(channels) < channels / 2
    forecast = np.where(exact, actual, forecast_errors(rng, actual.shape, noise))
    return Scenario("mixed-channels", _stores(channels), actual, forecast)


def _stores(channels: int) -> LinearSystem:
    return plants.storage(np.zeros(channels), Q=1.0)


def _persistent(draws: Matrix, memory: float) -> Matrix:
    """Turn independent draws into a series of the same spread with this one-step correlation."""
    series = draws.copy()
    fresh = np.sqrt(1 - memory**2)
    for t in range(1, len(series)):
        series[t, 0] = memory * series[t - 1, 0] + fresh * draws[t, 0]
    return series
