"""The Wood-Berry distillation column, from transfer functions that are not quite right.

Reflux and steam set the compositions at the top and the bottom (Wood and Berry, Chemical
Engineering Science 1973). Time is in minutes. The rival is PI with the BLT tuning of Luyben (1986).
It needs python-control: `pip install control`.
"""

import control
import numpy as np

import trustmpc as tm

GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
LAGS = np.array([[16.7, 21.0], [10.9, 14.4]])
DEAD_TIMES = np.array([[1, 3], [7, 3]])
MOVE_WEIGHT = 10
FEED = control.tf([[[3.8]], [[4.9]]], [[[14.9, 1]], [[13.2, 1]]])


def column(gain=1.0, late=0):
    """Return the column with its gains scaled, and with `late` more minutes of dead time."""
    model = control.tf(gain * GAINS[..., None], np.dstack([LAGS, np.ones((2, 2))]))
    return tm.OutputSystem.from_state_space(
        model, Q=1, R=0, dt=1, delay=DEAD_TIMES + late, E=FEED, measured=False,
        noise=0.01, move_weight=MOVE_WEIGHT, u_min=-0.5, u_max=0.5, du_max=0.05,
    )  # fmt: skip


def blt(system):
    kp = np.array([0.375, -0.075])
    return tm.PI(system, kp=kp, ki=kp / [8.29, 23.6])


# Each set-point steps in turn, and then the feed does. None of that is announced.
MINUTES = np.arange(450)
REFERENCE = 1.0 * np.column_stack([MINUTES >= 10, MINUTES >= 150])
FEED_CHANGE = 0.25 * (MINUTES >= 300)


def run(controller, plant):
    """Return the cost and the inputs of a live loop, with `plant` as the real column."""
    x, rng, inputs, cost = np.zeros(plant.n), np.random.default_rng(0), [], 0.0
    for reference, feed in zip(REFERENCE, FEED_CHANGE, strict=True):
        y = plant.C @ x
        inputs.append(controller.step(y + plant.noise * rng.normal(size=2), reference=reference))
        x = plant.A @ x + plant.B @ inputs[-1] + plant.E @ [feed]
        cost += np.sum((y - reference) ** 2)
    return cost + MOVE_WEIGHT * np.sum(np.diff(inputs, axis=0) ** 2), np.array(inputs)


if __name__ == "__main__":
    system = column()
    for gain, late in [(1.0, 0), (0.7, 1), (1.3, 1)]:
        ours, theirs = (run(c, column(gain, late))[0] for c in (tm.MPC(system), blt(system)))
        print(f"gains x {gain}, {late} min more dead time: MPC costs {ours:.1f}, PI {theirs:.1f}")

    print("\nWith set-points known ahead, on columns whose valves act otherwise:")
    table = tm.robustness(tm.MPC(system), FEED_CHANGE, reference=REFERENCE, baseline=blt(system))
    print(table.pivot(index=["gain", "lag"], columns="delay", values="ratio").round(2))
