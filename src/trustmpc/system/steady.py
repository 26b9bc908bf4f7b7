"""The steady input that balances a constant disturbance."""

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.system.units import in_natural_units, square_root

# Steady states whose weighted errors differ by less than this, in natural units, are tied.
_TIE = 1e-11


def steady_state(A: Matrix, B: Matrix, Q: Matrix, R: Matrix) -> tuple[Matrix, Matrix]:
    """Return X and S such that e = X d and u = -S d are steady under a constant disturbance d.

    Of the pairs with e = A e + B u + d it takes the one with least e'Qe, and of those the one with
    least u'Ru. The plant must be stabilisable, which ensures that there are such pairs.

    Examples
    --------
    >>> steady_state(*np.array([0.9, 0.5, 1.0, 1.0]).reshape(4, 1, 1))[1].round(6)
    array([[2.]])
    """
    n = len(A)
    plant = in_natural_units(A, B, Q, R)
    # Size each input by its effect alone: a dear input must not pass for one that does nothing.
    effect = np.linalg.norm(plant.B, axis=0)
    effect[effect == 0] = 1.0
    balance = np.hstack([np.eye(n) - plant.A, -plant.B / effect])
    rows = np.linalg.norm(balance, axis=1)
    left, strengths, right = np.linalg.svd(balance / rows[:, None])
    # The steady pairs (e, u) are `pair @ d` plus any combination of the columns of `free`.
    pair, free = (right[:n].T / strengths) @ left.T / rows, right[n:].T

    error = square_root(plant.Q)
    left, strengths, right = np.linalg.svd(error @ free[:n])
    rank = np.count_nonzero(strengths > _TIE)
    pair -= free @ (right[:rank].T / strengths[:rank]) @ left[:, :rank].T @ error @ pair[:n]

    tied = free @ right[rank:].T
    effort = square_root(plant.R) / effect
    pair -= tied @ np.linalg.lstsq(effort @ tied[n:], effort @ pair[n:], rcond=None)[0]
    pair = pair / np.r_[plant.state, effect * plant.input][:, None] * plant.state
    return pair[:n], -pair[n:]
