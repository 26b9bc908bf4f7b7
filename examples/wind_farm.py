"""A battery smooths a wind farm's output for a fortnight. Its controller is restarted halfway."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

import trustmpc as tm

DAY = 96  # Steps of 15 minutes.
HORIZON = 24


def wander(rng, memory, steps):
    """Return noise of unit spread that keeps its sign for about `memory` steps."""
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=steps))


def mean_cost(states):
    """Weigh the export's distance from 50 MW, and the battery's from half full."""
    return np.mean((states - system.reference) ** 2 @ system.Q.diagonal())


# The forecast sees the weather, but runs high and misses the gusts.
rng, steps = np.random.default_rng(0), 28 * DAY
weather = 50 + 12 * wander(rng, 12, steps)
wind = np.clip(weather + 3 * wander(rng, 2, steps), 0, 100)
forecast = 1.15 * weather + 3 * wander(rng, 24, steps)

system = tm.plants.battery(capacity=120, power=25, nominal=50, dt="15min", smooths="generation")
# Learn from the fortnight before, and go live with what was learned.
past, live = slice(14 * DAY), slice(14 * DAY, None)
controller = tm.backtest(tm.Adaptive(system, HORIZON), wind[past], forecast[past]).controller

x, states = system.reference, []
for t in range(14 * DAY, steps):
    if t == 21 * DAY:
        with TemporaryDirectory() as folder:
            controller.save(Path(folder) / "battery.tmpc")
            controller = tm.load(Path(folder) / "battery.tmpc")
        print(f"Restarted after a week, with trust {controller.trust[0]:.2f} in the forecast.")
    u = controller.step(x, forecast[t : t + HORIZON])
    x = np.array([x[0] + 0.25 * u[0], wind[t] - u[0]])  # Stored energy, and export to the grid.
    states.append(x)

runs = {
    "no battery": np.c_[np.full(14 * DAY, 60.0), wind[live]],
    "MPC": tm.backtest(tm.MPC(system, HORIZON), wind[live], forecast[live]).states[1:],
    "Adaptive": np.array(states),
}
print(f"{'':12}{'cost':>5}{'export off 50 MW (rms)':>25}{'ramp (rms)':>13}{'stored (MWh)':>16}")
for name, run in runs.items():
    energy, export = run.T
    miss, ramp = np.sqrt(np.mean((export - 50) ** 2)), np.diff(export).std()
    stored = f"{energy.min():.0f} to {energy.max():.0f}"
    print(f"{name:12}{mean_cost(run):5.0f}{miss:22.1f} MW{ramp:10.1f} MW{stored:>16}")
print(f'The guard says "{controller.guarantee}".')
