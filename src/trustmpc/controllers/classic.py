"""The baselines: LQR by default, or the fixed gain or PI that a plant runs today."""

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_array, as_floats, whole_number
from trustmpc.controllers.controller import Controller
from trustmpc.controllers.horizon import check_horizon
from trustmpc.errors import TrustMPCError
from trustmpc.stepping import Regulator
from trustmpc.stepping.feedback import Integrating, Proportional
from trustmpc.system import LinearSystem


class LQR(Controller):
    """Ignores the forecast: u = -K x, clipped to the limits.

    `horizon` is how far it looks along a reference trajectory.

    Examples
    --------
    >>> LQR(LinearSystem(A=1, B=1, Q=1, R=1)).step([1.0]).round(3)
    array([-0.618])
    """

    def __init__(self, system: LinearSystem, horizon: int = 24) -> None:
        horizon = check_horizon(system, horizon)
        super().__init__(system, Regulator(system, horizon), horizon=horizon)


class FixedGain(Controller):
    """Ignores the forecast: u = offset - K (x - reference), clipped to the limits.

    Parameters
    ----------
    K
        Shape (m, n), or (m, p) for an `OutputSystem`. If that is square, a scalar or a flat list
        is its diagonal.
    offset
        The input when x is at the reference, shape (m,).
    horizon
        How far the fallback, LQR, looks along a reference trajectory.

    Examples
    --------
    >>> FixedGain(LinearSystem(A=1, B=1, Q=1, R=1), K=0.5).step([3.0], reference=[1.0])
    array([-1.])
    """

    def __init__(
        self, system: LinearSystem, K: ArrayLike, offset: ArrayLike = 0.0, *, horizon: int = 24
    ) -> None:
        horizon = check_horizon(system, horizon)
        K, offset = _gain("K", K, system.m, system.p), as_array("offset", offset, (system.m,))
        law = Proportional(system, horizon, _on_state(K, system), offset)
        super().__init__(system, law, K=K, offset=offset, horizon=horizon)


class PI(Controller):
    """u[t] = offset + kp e[t] + ki (e[0] + ... + e[t-1]), where e is reference - x in `outputs`.

    It does not wind up: while a limit, an override or a guard changes the input, the integral
    follows what was really applied. It is held while any entry of x is missing.

    Parameters
    ----------
    kp, ki
        Shape (m, outputs). If that is square, a scalar or a flat list is its diagonal. `ki` is for
        one step: an integral time Ti makes it kp dt / Ti.
    outputs
        The indices of the states to hold, or a matrix C (outputs, n). By default all states.
        For an `OutputSystem`, read its p outputs for the states.
    offset, horizon
        As for `FixedGain`. To take over without a bump, set `offset` to the present input.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = LinearSystem(A=0.9, B=1, Q=1, R=1, reference=2)
    >>> tm.backtest(PI(system, kp=0.5, ki=0.1), [-1.0] * 100).states[-1].round(3)
    array([2.])
    """

    def __init__(
        self,
        system: LinearSystem,
        kp: ArrayLike,
        ki: ArrayLike,
        *,
        outputs: ArrayLike | None = None,
        offset: ArrayLike = 0.0,
        horizon: int = 24,
    ) -> None:
        horizon = check_horizon(system, horizon)
        C, offset = _output_matrix(outputs, system.p), as_array("offset", offset, (system.m,))
        fix = ", or choose one state for each input with outputs"
        kp, ki = _gain("kp", kp, system.m, len(C), fix), _gain("ki", ki, system.m, len(C), fix)
        law = Integrating(system, horizon, kp, ki, _on_state(C, system), offset)
        super().__init__(system, law, kp=kp, ki=ki, outputs=C, offset=offset, horizon=horizon)

    @property
    def integral(self) -> Vector:
        """The integral's share of the last input, shape (m,)."""
        return self.loop.law.integral.copy()  # type: ignore[attr-defined]


def _gain(name: str, value: ArrayLike, rows: int, columns: int, fix: str = "") -> Matrix:
    gain = as_floats(name, value)
    if gain.ndim < 2 and rows == columns:
        return np.diag(as_array(name, gain, (rows,)))
    if gain.ndim == 0:
        raise TrustMPCError(f"{name} is one number; pass shape ({rows}, {columns}){fix}")
    return as_array(name, gain, (rows, columns))


def _on_state(matrix: Matrix, system: LinearSystem) -> Matrix:
    """Widen a matrix that acts on what is read, so that it acts on the whole state."""
    return np.pad(matrix, ((0, 0), (0, system.n - system.p)))


def _output_matrix(outputs: ArrayLike | None, n: int) -> Matrix:
    if outputs is None:
        return np.eye(n)
    given = as_floats("outputs", outputs)
    if not given.size:
        raise TrustMPCError("outputs is empty; pass the index of at least one state")
    if given.ndim > 1:
        return as_array("outputs", given, ("outputs", n))
    chosen = [whole_number("an index in outputs", i, 0, n - 1) for i in np.ravel(outputs).tolist()]
    if len(set(chosen)) < len(chosen):
        raise TrustMPCError(f"outputs repeats a state; for a row of weights, pass [{chosen}]")
    return np.eye(n)[chosen]
