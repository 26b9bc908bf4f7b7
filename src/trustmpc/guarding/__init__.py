"""Guards: each takes any proposed input, and knows nothing of where it came from.

The *advice* is the controller that proposes inputs, and the *baseline* is the one that is trusted.
`shadow` runs the baseline on a simulated plant. The *gap* is our state minus that plant's, and the
*fallback* is the input that follows the baseline and closes the gap.

`guard` plays an input between the fallback and the advice. It is limited by the bound on cost
(`budget`), by the safety filters (`state_limits`, `unstable`), and by checks that the model holds
(`monitor`, `actuator`). docs/guarantee.md has the proof. `mixing` has other ways to combine advice
and a baseline, which bound nothing.

P is the solution of the Riccati equation, K the LQR gain, F = A - B K and M = R + B'P B.
"""

from trustmpc.guarding.budget import Balance
from trustmpc.guarding.guard import Guarded, guard_of

__all__ = ["Balance", "Guarded", "guard_of"]
