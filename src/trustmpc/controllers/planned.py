"""A trust rule in front of a planner."""

from typing import Any

from numpy.typing import ArrayLike

from trustmpc.arrays import Matrix, Vector
from trustmpc.compiled import Saved, kernel
from trustmpc.compiled.algebra import copy, multiply
from trustmpc.controllers.controller import Controller
from trustmpc.planning import Planner, planner_for
from trustmpc.planning.back_off import BackOff
from trustmpc.stepping import Law, StepContext, Transition
from trustmpc.stepping.law import copy_disturbance
from trustmpc.system import LinearSystem
from trustmpc.trust import TrustRule


class Planned(Law):
    """forecast -> trust rule -> corrected forecast -> planner -> input."""

    saved = Saved(seen="seen")

    rule: TrustRule
    planner: Planner
    back_off: BackOff
    E: Matrix
    seen: Transition
    """The last step as the rule is shown it, if the channels are known apart from the rest."""

    def __init__(
        self, system: LinearSystem, rule: TrustRule, planner: Planner, *, wary: bool = False
    ) -> None:
        super().__init__(system, len(rule.corrected), learns=rule.learns)
        self.rule, self.planner = rule, planner
        self.back_off = BackOff(system, planner, wary=wary)
        self.E, self.seen = system.E, Transition(system)
        self.trust, self.corrected = rule.trust, rule.corrected

    @kernel
    def propose(self, now: StepContext, x: Vector, forecast: Matrix, u: Vector) -> int:
        status = self.rule.forecast.read(forecast)
        self.rule.weigh(now)
        self.back_off.set_margins(now)
        return status | self.rule.status | self.planner.plan(now, x, self.corrected, u)

    @kernel
    def observe(self, last: Transition) -> None:
        self.back_off.observe(last)
        if last.revealed:
            seen = self.seen
            copy_disturbance(last, seen)
            copy(last.error, seen.error)
            copy(last.u, seen.u)
            multiply(self.E, last.channels, seen.w)
            seen.measured, seen.outlier = True, False
            self.rule.learn(seen)
        else:
            self.rule.learn(last)

    @kernel
    def restart(self) -> None:
        self.rule.restart()
        self.planner.restart()


class PlannedController(Controller):
    """The controller that plans on what `rule` makes of the forecast, within the plant's limits."""

    def __init__(
        self,
        system: LinearSystem,
        rule: TrustRule,
        error_bound: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        trust = None if rule.predicts_all() else rule.trust
        law = Planned(system, rule, planner_for(system, rule.forecast, error_bound, trust))
        super().__init__(system, law, horizon=law.horizon, **settings, error_bound=error_bound)
