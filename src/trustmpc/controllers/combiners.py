"""Three ways to play a point between the inputs of two controllers.

None bounds the cost, as `Guard` does. `trust` is the share of the first controller in the last
step. If that one fails, the baseline is played.
"""

from functools import partial
from typing import Any

from trustmpc.checks import fraction, positive
from trustmpc.controllers.nesting import AnyController, Wrapper
from trustmpc.errors import TrustMPCError
from trustmpc.guarding.mixing import Mixed, Projected, QFunction, Switched


class Mix(Wrapper):
    """Plays trust x the controller's input + (1 - trust) x the baseline's (by default `LQR`).

    A mix of two controllers can be unstable although each of them is stable.

    Examples
    --------
    >>> import trustmpc as tm
    >>> policy = tm.Policy(tm.LinearSystem(A=1, B=1, Q=1, R=1), lambda x: -x)
    >>> Mix(policy, trust=0.5).step([1.0]).round(3)  # LQR would play -0.618.
    array([-0.809])
    """

    def __init__(
        self, controller: AnyController, baseline: AnyController | None = None, trust: float = 0.5
    ) -> None:
        trust = fraction("trust", trust)
        mixed = partial(Mixed, share=trust)
        super().__init__(mixed, controller=controller, baseline=baseline, trust=trust)


class Switching(Wrapper):
    """Starts with the controller and hands over to the baseline (by default `LQR`) for good.

    The adaptive confidence of Li et al. (OJCSYS 2023). At each step away from the reference the
    trust falls by `fade`, and further if less of it would have served better so far. So it is
    zero after 1 / `fade` such steps, however good the controller is.

    Examples
    --------
    >>> import trustmpc as tm
    >>> system = tm.LinearSystem(A=1, B=1, Q=1, R=1)
    >>> run = tm.backtest(Switching(tm.MPC(system), fade=0.25), [1.0] * 6, [0.1] * 6)
    >>> run.trust.ravel()
    array([1.  , 0.75, 0.5 , 0.25, 0.  , 0.  ])
    """

    def __init__(
        self, controller: AnyController, baseline: AnyController | None = None, fade: float = 0.05
    ) -> None:
        fade = fraction("fade", positive("fade", fade))
        switched = partial(Switched, fade=fade)
        super().__init__(switched, controller=controller, baseline=baseline, fade=fade)


class Projection(Wrapper):
    """Projects the controller's input onto a ball around the baseline's (by default `LQR`).

    PROP, of Li et al. (NeurIPS 2023). Give `trust` or `q_function` to set the ball's radius.

    Parameters
    ----------
    trust
        The black-box budget: the radius is this share of the distance between the two inputs.
        That gives the same inputs as `Mix`.
    q_function
        The grey-box budget. `q_function(x, u)` is the cost from here on, in the plant's own cost,
        and the controller should play the u that makes it least. The radius is the distance
        minus `caution` x the sum of the sizes of its temporal-difference (TD) errors.
    caution
        The radius that is lost for each unit of TD error.
    discount
        The discount that the Q-function was learned with.
    signed
        Sum the TD errors with their signs, which lets them cancel.

    Examples
    --------
    >>> import trustmpc as tm
    >>> policy = tm.Policy(tm.LinearSystem(A=1, B=1, Q=1, R=1), lambda x: x)
    >>> careless = Projection(policy, q_function=lambda x, u: 0.0, caution=2.0)
    >>> tm.backtest(careless, [0.0] * 3, x0=[1.0]).trust.ravel()
    array([1., 0., 0.])
    """

    def __init__(
        self,
        controller: AnyController,
        baseline: AnyController | None = None,
        trust: float | None = None,
        *,
        q_function: QFunction | None = None,
        caution: float = 1.0,
        discount: float = 1.0,
        signed: bool = False,
    ) -> None:
        if (trust is None) == (q_function is None):
            raise TrustMPCError(
                "Projection needs one budget; pass either trust, from 0 to 1, or q_function"
            )
        grey_box: dict[str, Any] = {
            "q_function": q_function,
            "caution": positive("caution", caution),
            "discount": fraction("discount", discount),
            "signed": bool(signed),
        }
        pair = {"controller": controller, "baseline": baseline}
        if trust is not None:
            trust = fraction("trust", trust)
            super().__init__(partial(Mixed, share=trust), **pair, trust=trust)
        elif callable(q_function):
            super().__init__(partial(Projected, **grey_box), **pair, **grey_box)
        else:
            raise TrustMPCError(f"q_function is {q_function!r}; pass a function of x and u")
