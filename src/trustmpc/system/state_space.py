"""Read the models of python-control and SciPy, and sample continuous ones."""

from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import as_floats
from trustmpc.errors import PlantError
from trustmpc.system import arguments
from trustmpc.system.modes import unreached

# A pole this near to the unit circle may be a repeated one on it.
_NEARLY_ONE = 1e-6


def zero_order_hold(A: Matrix, dt: float) -> tuple[Matrix, Matrix]:
    """Return exp(A dt), and the matrix that turns a rate held for one step into a change."""
    from scipy.linalg import expm, matrix_balance

    n = len(A)
    balanced, (size, _) = matrix_balance(A * dt, permute=False, separate=True)
    with np.errstate(all="ignore"):
        flow = expm(np.block([[balanced, np.eye(n)], [np.zeros((n, 2 * n))]]))[:n]
    if not np.isfinite(flow).all():
        raise PlantError(f"the model overflows within one step of {dt:g} s; use a shorter dt")
    return size[:, None] * flow[:, :n] / size, size[:, None] * flow[:, n:] / size * dt


def with_dead_time(A: Matrix, B: Matrix, steps: np.ndarray) -> tuple[Matrix, Matrix]:
    """Return A and B with more states at the end, which hold each input j back by steps[j]."""
    for j in np.repeat(np.arange(len(steps)), steps.astype(int)):
        A = np.pad(np.column_stack([A, B[:, j]]), ((0, 1), (0, 0)))
        B = np.pad(B, ((0, 1), (0, 0)))
        B[:, j] = np.eye(len(B))[-1]
    return A, B


def discrete_arguments(
    sys: Any, dt: float | str | timedelta | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return `options` with A, B and dt added, all in discrete time."""
    if not all(hasattr(sys, name) for name in ("A", "B", "dt")):
        raise PlantError(
            f"a {type(sys).__name__} is not a state-space model with A, B and dt; convert it "
            "with control.ss(sys) or sys.to_ss(), or pass the matrices to LinearSystem"
        )
    period, discrete = _time_base(sys, dt)
    if discrete or period is None:
        return {**options, "A": sys.A, "B": sys.B, "dt": period}
    rates, B, E = arguments.dynamics(sys.A, sys.B, options.get("E"))
    drift = arguments.vector("drift", options.get("drift"), len(rates))
    A, hold = zero_order_hold(rates, period)
    return options | {"A": A, "B": hold @ B, "E": hold @ E, "drift": hold @ drift, "dt": period}


def output_arguments(
    sys: Any, dt: float | str | timedelta | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return `options` with A, B, C and dt added, all in discrete time."""
    from scipy.linalg import block_diag

    if hasattr(sys, "C"):
        _refuse_feedthrough(getattr(sys, "D", 0))
        return discrete_arguments(sys, dt, options) | {"C": sys.C}
    A, B, C, period, common = _realised(sys, dt, options.get("delay"))
    E, channels = B, options.get("E")
    if channels is not None:
        A_E, E, C_E, *_ = _realised(channels, period, None)
        if len(C_E) != len(C):
            raise PlantError(
                f"E has {len(C_E)} outputs but the model has {len(C)}; make them equal"
            )
        B, E = np.pad(B, ((0, len(E)), (0, 0))), np.pad(E, ((len(B), 0), (0, 0)))
        A, C = block_diag(A, A_E), np.hstack([C, C_E])
    # Each copy of an integrator or an unstable pole would be a mode that nothing holds.
    if np.count_nonzero(np.abs(np.linalg.eigvals(A)) > 1 - _NEARLY_ONE) > 1:
        kept = _complement(unreached(A.T, C.T))
        kept = kept @ _complement(unreached(kept.T @ A @ kept, kept.T @ np.hstack([B, E])))
        A, B, C, E = kept.T @ A @ kept, kept.T @ B, C @ kept, kept.T @ E
    model = {"A": A, "B": B, "C": C, "E": E, "delay": common, "dt": period}
    return {"measured": channels is not None} | options | model


def _realised(
    sys: Any, dt: float | str | timedelta | None, delay: ArrayLike | None
) -> tuple[Matrix, Matrix, Matrix, float | None, Vector]:
    """Return A, B, C, dt and each input's least dead time. A holds the rest of each path's."""
    from scipy.linalg import block_diag

    fractions = _fractions(sys)
    p, m, (period, discrete) = len(fractions), len(fractions[0]), _time_base(sys, dt)
    given = as_floats("delay", 0 if delay is None else delay, error=PlantError)
    delay = np.broadcast_to(arguments.delays(given, (p, m) if given.ndim == 2 else (m,)), (p, m))
    common, paths = delay.min(axis=0), []
    for i, j in np.ndindex(p, m):
        A, b = _companion(*fractions[i][j])
        if period and not discrete and len(A):
            A, hold = zero_order_hold(A, period)
            b = hold @ b
        B = np.outer(b, np.eye(m)[j])
        if len(A):
            A, B = with_dead_time(A, B, (delay[i] - common) * np.eye(m)[j])
        paths.append((A, B, np.outer(np.eye(p)[i], np.eye(1, len(A)))))
    blocks, rows, columns = zip(*paths, strict=True)
    return block_diag(*blocks), np.vstack(rows), np.hstack(columns), period, common


def _fractions(sys: Any) -> list[list[tuple[Any, Any]]]:
    """Return the numerator and denominator for each output and input."""
    if hasattr(sys, "to_tf") and not hasattr(sys, "isctime"):  # SciPy's have one input.
        sys = sys.to_tf()
        return [[(numerator, sys.den)] for numerator in np.atleast_2d(sys.num)]
    if not all(hasattr(sys, name) for name in ("num", "den", "dt")):
        raise PlantError(
            f"a {type(sys).__name__} is not a transfer function of python-control or SciPy; pass "
            "one, or state-space matrices to OutputSystem"
        )
    return [list(zip(*row, strict=True)) for row in zip(sys.num, sys.den, strict=True)]


def _companion(numerator: ArrayLike, denominator: ArrayLike) -> tuple[Matrix, Vector]:
    """Return A and b in observer form, whose first state is the output."""
    top, bottom = (np.trim_zeros(np.asarray(part, float), "f") for part in (numerator, denominator))
    _refuse_feedthrough(len(top) >= len(bottom))
    order = len(bottom) - 1 if len(top) else 0
    A = np.eye(order, k=1)
    A[:, :1] = -bottom[1 : order + 1, None] / bottom[0]
    return A, np.pad(top, (order - len(top), 0)) / bottom[0]


def _refuse_feedthrough(D: ArrayLike) -> None:
    if np.any(D):
        raise PlantError(
            "an output answers an input at once (D is not zero), but outputs are read before the "
            "input is chosen; give that path a short lag, or a delay of one step in the model"
        )


def _complement(basis: Matrix) -> Matrix:
    return np.linalg.qr(basis, mode="complete").Q[:, basis.shape[1] :]


def _time_base(sys: Any, dt: float | str | timedelta | None) -> tuple[float | None, bool]:
    """Return the length of a step, and whether the model is discrete already."""
    from scipy.signal import dlti

    period = None if dt is None else arguments.seconds(dt)
    # SciPy tells discrete time by the class, whatever dt is. python-control marks continuous time
    # with 0, and leaves the time base open with None.
    if sys.dt is None and hasattr(sys, "isctime"):
        raise PlantError(
            "the model does not say whether it is continuous or discrete; build it with dt=0 "
            "if it is continuous, or with its period"
        )
    if sys.dt or isinstance(sys, dlti):
        own = float(sys.dt) if sys.dt and sys.dt is not True else period
        if own and period and not np.isclose(own, period, rtol=1e-9, atol=0):
            raise PlantError(
                f"dt is {period:g} s but the model is already discrete with period {own:g}; "
                "leave dt out, or pass the continuous model"
            )
        return own, True
    if period is None:
        raise PlantError(
            "the model is in continuous time; pass dt, the length of a step in seconds, or "
            "discretise it first with .sample(dt) or .to_discrete(dt)"
        )
    return period, False
