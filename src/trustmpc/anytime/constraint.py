"""The anytime-competitive constraint, and the constants that make it enforceable."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import powm1

from trustmpc.arrays import Array
from trustmpc.checks import as_finite, at_least_zero
from trustmpc.errors import TrustMPCError


@dataclass(frozen=True)
class Sensitivity:
    """How far costs can move when one action leaves the prior's and the prior then takes over.

    Per unit of Euclidean distance, that round's cost moves by at most `immediate`, and the cost
    k >= 1 rounds later by at most ``delayed * decay**(k - 1)``. These must hold from every state
    that can be reached: figures that are too small void the guarantee.

    Examples
    --------
    >>> Sensitivity.from_lipschitz(cost=2.0, dynamics=1.0, prior=0.5, contraction=0.5)
    Sensitivity(immediate=2.0, delayed=3.0, decay=0.5)
    """

    immediate: float
    delayed: float
    decay: float

    def __post_init__(self) -> None:
        at_least_zero("immediate", self.immediate)
        at_least_zero("delayed", self.delayed)
        at_least_zero("decay", self.decay)
        if self.immediate == 0:
            raise TrustMPCError(
                "an immediate sensitivity of 0 would leave the last action unbounded; "
                "pass a positive bound on the cost's slope"
            )

    @classmethod
    def from_lipschitz(
        cls,
        *,
        cost: float,
        dynamics: float,
        prior: float,
        contraction: float | None = None,
        overshoot: float = 1.0,
    ) -> Self:
        """Build the sensitivity from Lipschitz constants.

        Parameters
        ----------
        cost, dynamics
            The cost and the next state move by at most these times ``|dx| + |da|``.
        prior
            The prior's action moves by at most this times ``|dx|``.
        contraction, overshoot
            Under the prior, k rounds multiply a gap between two states by at most
            ``overshoot * contraction**k``. The default contraction, ``dynamics * (1 + prior)``,
            always holds but is often far too cautious.
        """
        at_least_zero("cost", cost)
        at_least_zero("dynamics", dynamics)
        at_least_zero("prior", prior)
        if at_least_zero("overshoot", overshoot) < 1:
            raise TrustMPCError(f"overshoot is {overshoot}; pass 1 or more, as it covers k = 0")
        if contraction is None:
            contraction = dynamics * (1 + prior)
        at_least_zero("contraction", contraction)
        return cls(cost, cost * (1 + prior) * dynamics * overshoot, contraction)

    def total(self, later_rounds: float) -> float:
        """Return the most that a unit deviation adds to this round and `later_rounds` more."""
        if self.delayed == 0:
            return self.immediate
        if self.decay == 1:
            return self.immediate + self.delayed * later_rounds
        geometric_sum = float(powm1(float(self.decay), float(later_rounds))) / (self.decay - 1)
        return self.immediate + self.delayed * geometric_sum


@dataclass(frozen=True)
class Constraint:
    """After every round h: cost so far <= (1 + slack) * the prior's + h * allowance_per_round.

    The prior's cost is that of its own trajectory, from the same start with the same randomness.
    `cost_floor` is a number that no round's cost can fall below, whoever acts.

    Examples
    --------
    >>> constraint = Constraint(Sensitivity(2, 3, 0.5), slack=0.5)
    >>> constraint.margin(costs=[1, 6], prior_costs=[2, 2])
    array([ 2., -1.])
    """

    sensitivity: Sensitivity
    _: KW_ONLY
    slack: float = 0.1
    allowance_per_round: float = 0.0
    cost_floor: float = 0.0

    def __post_init__(self) -> None:
        at_least_zero("slack", self.slack)
        at_least_zero("allowance_per_round", self.allowance_per_round)
        at_least_zero("cost_floor", self.cost_floor)

    def margin(self, costs: ArrayLike, prior_costs: ArrayLike) -> Array:
        """Return the room left after each round, negative where the constraint is broken.

        Both records and the result have shape (rounds,) or (rounds, episodes).
        """
        ours, priors = as_finite("costs", costs), as_finite("prior_costs", prior_costs)
        if ours.shape != priors.shape:
            found = f"costs has shape {ours.shape} and prior_costs {priors.shape}"
            raise TrustMPCError(f"{found}; pass records of the same rounds and episodes")
        return np.cumsum((1 + self.slack) * priors + self.allowance_per_round - ours, axis=0)
