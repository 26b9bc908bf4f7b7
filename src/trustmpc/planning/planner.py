"""What a planner is, and the one for a plant without limits."""

import numpy as np

from trustmpc.arrays import Matrix, Vector
from trustmpc.checks import read_only
from trustmpc.compiled import Part, flat, kernel
from trustmpc.compiled.algebra import affine
from trustmpc.planning.prices import PriceResponse
from trustmpc.stepping import Regulator, Status, StepContext
from trustmpc.system import LinearSystem
from trustmpc.system.preview import forecast_gains

# A gain this small beside the largest from its channel to its input is lost in rounding.
NEGLIGIBLE = 1e-18


class Planner(Part):
    """Turns the state and the corrected forecast, less its nominal value, into an input."""

    @kernel
    def plan(self, now: StepContext, x: Vector, corrected: Matrix, u: Vector) -> int:
        """Write the first input of the best plan into u, and return `Status` flags."""
        raise NotImplementedError

    @kernel
    def allows(self, now: StepContext, x: Vector, u: Vector) -> bool:
        """Tell whether playing u, in place of the plan just made, keeps this planner's promise."""
        return True

    @kernel
    def restart(self) -> None:
        """Drop what links the next plan to the last one."""


class ClosedForm(Planner):
    """u = LQR's input - sum_j G[j] E corrected[j], and the answer to any prices."""

    regulator: Regulator
    gains: Matrix
    """-G[j] E side by side, shape (m, leads x k), up to the last lead that matters."""
    prices: PriceResponse
    offset: Vector
    """A lasting disturbance that the caller may write, or empty on a plant that is read whole."""

    def __init__(self, system: LinearSystem, horizon: int) -> None:
        self.regulator, self.prices = Regulator(system, horizon), PriceResponse(system)
        self.offset = np.zeros(system.n * (system.p < system.n))
        gains = forecast_gains(system, horizon)
        matters = np.abs(gains) > NEGLIGIBLE * np.abs(gains).max(axis=0)
        leads = 1 + np.flatnonzero(matters.any(axis=(1, 2))).max(initial=0)
        self.gains = read_only(-np.hstack(list(gains[:leads])))

    @kernel
    def plan(self, now: StepContext, x: Vector, corrected: Matrix, u: Vector) -> int:
        self.regulator.regulate(now, x, self.offset, u)
        if now.priced:
            self.prices.add(now.price[: self.regulator.horizon], u)
        affine(self.gains, flat(corrected), u, u)
        return Status.OK.value
