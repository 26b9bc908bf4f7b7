"""Benchmarks from the literature on control with untrusted predictions."""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix
from trustmpc.checks import as_array, at_least_zero, whole_number
from trustmpc.errors import TrustMPCError
from trustmpc.scenarios.scenario import NoiseKind, Scenario, forecast_errors
from trustmpc.system import LinearSystem


def tracking_path(steps: int = 240) -> Matrix:
    """Return the path that the robot of `tracking` follows, shape (steps + 1, 2).

    The robot's own position in a run is `tracking_path(steps) + run.states[:, :2]`.

    Examples
    --------
    >>> tracking_path()[0]
    array([3., 0.])
    """
    angle = np.arange(whole_number("steps", steps) + 1) / 38.2
    return np.column_stack(
        [2 * np.cos(angle) + np.cos(5 * angle), 2 * np.sin(angle) + np.sin(5 * angle)]
    )


def tracking(
    *,
    steps: int = 240,
    noise: float = 0.05,
    noise_kind: NoiseKind = "gaussian",
    input_weight: float = 0.01,
    seed: int = 0,
) -> Scenario:
    """Return a robot in the plane that follows a path of which it has only a noisy forecast.

    The state is the error in position, then the velocity. The path's motion is the disturbance.
    From Li, Yang, Qu, Shi, Yu, Wierman and Low, SIGMETRICS 2022.

    Parameters
    ----------
    noise, noise_kind
        Each forecast is off by `noise` times a draw from N(0, 1) or from Binomial(10, 0.5).
    input_weight
        R is this multiple of I. At 0 the optimum is nearly free, which inflates every ratio.

    Examples
    --------
    >>> tracking(noise=0.1)
    Scenario('tracking', LinearSystem(n=4, m=2, k=4), 240 steps)
    """
    A = np.eye(4) + 0.2 * np.eye(4, k=2)
    system = LinearSystem(A, B=0.2 * np.eye(4, 2, k=-2), Q=[1, 1, 0, 0], R=input_weight)
    target = np.pad(tracking_path(steps), [(0, 0), (0, 2)])
    actual = target[:-1] @ A.T - target[1:]
    errors = forecast_errors(np.random.default_rng(seed), actual.shape, noise, noise_kind)
    return Scenario("tracking", system, actual, actual + errors)


def ev_charging(
    *,
    steps: int = 240,
    chargers: int = 10,
    noise: float = 1.0,
    noise_kind: NoiseKind = "gaussian",
    seed: int = 0,
) -> Scenario:
    """Return a charging station where each charger is asked for 5 units, except every fifth step.

    The state is the energy still owed at each charger and the input is the energy delivered. The
    source and the noise are as for `tracking`.

    Examples
    --------
    >>> ev_charging().actual[:6, 0]
    array([0., 5., 5., 5., 5., 0.])
    """
    identity = np.eye(whole_number("chargers", chargers))
    system = LinearSystem(A=identity, B=-identity, Q=1, R=0.1)
    actual = np.outer(np.arange(whole_number("steps", steps)) % 5 > 0, np.full(chargers, 5.0))
    errors = forecast_errors(np.random.default_rng(seed), actual.shape, noise, noise_kind)
    return Scenario("ev-charging", system, actual, actual + errors, period=5)


def improving_forecast(
    *, steps: int = 400, noise: float = 2.0, later_noise: float = 0.02, seed: int = 0
) -> Scenario:
    """Return an unstable plant disturbed by a sine wave, whose forecast is bad and then good.

    The error is uniform within `noise` for the first quarter of the run, and within `later_noise`
    afterwards. A learner that never forgets does badly here. From Lin, Preiss, Anand, Li, Yue and
    Wierman, NeurIPS 2023.

    Examples
    --------
    >>> scenario = improving_forecast()
    >>> bool(abs(scenario.forecast - scenario.actual)[100:].max() <= 0.02)
    True
    """
    rng = np.random.default_rng(seed)
    t = np.arange(whole_number("steps", steps))[:, None]
    frequency, phase = 10 ** rng.uniform(-2, -1), rng.uniform(0, 2 * np.pi)
    actual = np.sin(2 * np.pi * frequency * t + phase)
    early = at_least_zero("noise", noise)
    late = at_least_zero("later_noise", later_noise)
    errors = np.where(t < steps // 4, early, late) * rng.uniform(-1, 1, actual.shape)
    return Scenario("improving-forecast", LinearSystem(A=2, B=1, Q=1, R=1), actual, actual + errors)


WIND, RAIN = np.array([[0.8, 1.6, 1.25, 0.75], [1.2, 0.4, 0.75, 1.25]]) / 8
LEADS = 24


def drone(
    *, steps: int = 240, noise: float = 1.0, wind: ArrayLike | None = None, seed: int = 0
) -> Scenario:
    """Return a drone disturbed by four channels: its path's motion in x and y, wind and rain.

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


# For buses 1 to 10: the bus upstream, 0 being the substation, and the weight of the line to it.
PARENTS = (0, 1, 2, 2, 3, 3, 4, 4, 5, 5)
LINES = (2, 2, 4, 4, 4, 4, 4, 4, 8, 8)
SOLAR_AT_BUS = (1, 2, 3, 2, 3, 3, 2, 2, 3, 3)
WIND_AT_BUS = (1, 2, 3, 2, 5, 3, 2, 2, 5, 5)
LOAD_AT_BUS = (1, 2, 2, 3, 2, 2, 3, 5, 2, 2)


def voltage(*, steps: int = 200, seed: int = 0) -> Scenario:
    """Return a radial feeder of 10 buses, disturbed by three channels: solar, wind and load.

    The state is each bus's voltage error and the input its reactive power. Solar is smooth in the
    first half and noisy in the second, wind is the reverse, and the load is always noise. Each
    forecast is the last value seen, shape (T, 1, 3), so it is good while its source is smooth.
    The feeder is from Li, Liu and Yue, NeurIPS 2024; the series are generated.

    Examples
    --------
    >>> voltage()
    Scenario('voltage', LinearSystem(n=10, m=10, k=3), 200 steps)
    """
    rng = np.random.default_rng(seed)
    t = np.arange(-1, whole_number("steps", steps))
    waves = np.sqrt(2) * np.sin(2 * np.pi * (t / [[50], [35]] + rng.random((2, 1))))
    draws, early = rng.standard_normal((3, len(t))), t < steps // 2
    solar = np.where(early, 0.11 * waves[0], 0.06 * draws[0])
    wind = np.where(early, 0.035 * draws[1], 0.03 * waves[1])
    nominal = np.array([0.15, 0.09, 0.0])
    series = nominal + np.column_stack([solar, wind, 0.029 * draws[2]])
    E = np.column_stack([SOLAR_AT_BUS, WIND_AT_BUS, LOAD_AT_BUS])
    system = LinearSystem(np.zeros((10, 10)), _sensitivity(), Q=1, R=0.1, E=E, nominal=nominal)
    return Scenario("voltage", system, series[1:], series[:-1, None].copy())


def _sensitivity() -> Matrix:
    """Return B, whose entry (i, j) sums the lines that feed both bus i and bus j."""
    feeds = np.eye(len(PARENTS))
    for bus, parent in enumerate(PARENTS):
        if parent:
            feeds[bus] += feeds[parent - 1]
    return feeds * LINES @ feeds.T
