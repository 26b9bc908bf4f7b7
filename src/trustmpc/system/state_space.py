"""Read the state-space objects of python-control and SciPy, and sample continuous models."""

from datetime import timedelta
from typing import Any

import numpy as np

from trustmpc.arrays import Matrix
from trustmpc.errors import PlantError
from trustmpc.system import arguments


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


def discrete_arguments(
    sys: Any, dt: float | str | timedelta | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return `options` with A, B and dt added, all in discrete time."""
    if not all(hasattr(sys, name) for name in ("A", "B", "dt")):
        raise PlantError(
            f"a {type(sys).__name__} is not a state-space model with A, B and dt; convert it "
            "with control.ss(sys) or sys.to_ss(), or pass the matrices to LinearSystem"
        )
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
        return {**options, "A": sys.A, "B": sys.B, "dt": own}
    if period is None:
        raise PlantError(
            "the model is in continuous time; pass dt, the length of a step in seconds, or "
            "discretise it first with .sample(dt) or .to_discrete(dt)"
        )
    n = len(rates := arguments.state_matrix(sys.A))
    A, hold = zero_order_hold(rates, period)
    held = {
        "B": hold @ arguments.input_matrix(sys.B, n),
        "E": hold @ arguments.channel_matrix(options.get("E"), n),
        "drift": hold @ arguments.vector("drift", options.get("drift"), n),
    }
    return {**options, **held, "A": A, "dt": period}
