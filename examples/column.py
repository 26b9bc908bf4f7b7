"""The Wood-Berry distillation column, from transfer functions that are not quite right.

Reflux and steam set the compositions at the top and the bottom (Wood and Berry, Chemical
Engineering Science 1973). Time is in minutes. The rival is PI with the BLT tuning of Luyben (1986).
"""

import control
import numpy as np

import trustmpc as tm

GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
LAGS = np.array([[16.7, 21.0], [10.9, 14.4]])
DEAD_TIMES = np.array([[1, 3], [7, 3]])
FEED = control.tf([[[3.8]], [[4.9]]], [[[14.9, 1]], [[13.2, 1]]])


def column(gain=1.0, late=0):
    """Return the column with its gains scaled, and with `late` more minutes of dead time."""
    model = control.tf(gain * GAINS[..., None], np.dstack([LAGS, np.ones((2, 2))]))
    return tm.OutputSystem.from_state_space(
        model, Q=1, R=0, dt=1, delay=DEAD_TIMES + late, E=FEED, measured=False,
        noise=0.01, move_weight=10, u_min=-0.5, u_max=0.5, du_max=0.05,
    )  # fmt: skip


def blt(system):
    kp = np.array([0.375, -0.075])
    return tm.PI(system, kp=kp, ki=kp / [8.29, 23.6])


# Each set-point steps in turn, and then the feed does, unannounced.
minutes = np.arange(450)
reference = np.column_stack([minutes >= 10, minutes >= 150])
feed = 0.25 * (minutes >= 300)

if __name__ == "__main__":
    system = column()
    controllers = {"MPC": tm.MPC(system, horizon=40), "PI": blt(system)}
    for gain, late in [(1.0, 0), (0.7, 1), (1.3, 1)]:
        table = tm.compare(controllers, feed, reference=reference, plant=column(gain, late))
        print(f"gain x {gain}, {late} min late:", table["cost"].round(1).to_dict())
    print(
        tm.robustness(controllers["MPC"], feed, reference=reference, baseline=blt(system)).round(2)
    )
