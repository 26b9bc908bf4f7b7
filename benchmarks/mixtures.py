"""Mixed signals for the benchmark and the tests of source separation."""

import numpy as np
import pandas as pd

MIXING = np.array([[1, 0.6, 0.5], [-0.7, 1, 0.6], [0.5, -0.6, 1]])


def mixture(seed, steps=1000, *, nonlinear=False):
    """Return two waves and uniform noise, (T, 3), and their mixture, perhaps distorted."""
    rng = np.random.default_rng(seed)
    waves = 1.4 * np.sin(np.outer(np.arange(steps), [0.15, 0.41]) + rng.uniform(0, 6, 2))
    sources = np.c_[waves, rng.uniform(-1.7, 1.7, steps)]
    a, b, c = MIXING @ sources.T
    return sources, np.c_[a**3 / 6, 1.5 * np.tanh(b), np.exp(c) / 3] if nonlinear else np.c_[
        a, b, c
    ]


def likeness(sources, found):
    """Return the size of the correlation of each true source with each found one."""
    count = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, found.T)[:count, count:])


def hover_winds(path):
    """Return the northerly air speed of each hover flight in drone_wind.csv, every 0.2 s."""
    winds = []
    for _, flight in pd.read_csv(path).query("route == 'H'").groupby("flight"):
        north = flight.airspeed_m_s * np.cos(np.radians(flight.air_angle_deg))
        winds.append(np.interp(np.arange(0, flight.time_s.max(), 0.2), flight.time_s, north))
    return winds
