"""Benchmarks from the literature on control with untrusted predictions."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.scenarios.scenario import NoiseKind, Scenario, forecast_errors
from trustmpc.system import LinearSystem
from trustmpc.system.scalars import at_least_zero, whole_number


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
    """Return an unstable plant pushed by a sine wave, whose forecast is bad and then becomes good.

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
