"""The figures by which runs on one history are judged."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustmpc.arrays import Vector
from trustmpc.controllers import LQR
from trustmpc.controllers.horizon import USUAL_HORIZON
from trustmpc.controllers.nesting import unwrap
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.run import Run
from trustmpc.evaluation.worth import Worth
from trustmpc.stepping import Status
from trustmpc.system import OutputSystem

# A sum of costs may pass an exact bound by this share.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Score:
    """One controller's result. A figure that is unknown or has no meaning is NaN."""

    cost: float
    ratio: float
    """cost / the hindsight optimum."""
    saving: float
    """The share of the baseline's cost that was saved. Negative if it cost more."""
    share_of_possible: float
    """The saving as a share of the optimum's saving."""
    violations: int
    money: float
    """This and the next two are as on a `Run`."""
    energy: list[float]
    discomfort: list[float]


@dataclass(frozen=True)
class ForecastWorth:
    """What the forecast itself adds: `Adaptive` with it against `Adaptive` with none."""

    cost_without: float
    saving: float
    """The share of `cost_without` that the forecast saved."""
    share_of_possible: float
    """The share of the way from `cost_without` to the optimum."""


@dataclass(frozen=True)
class GuardRecord:
    """What a guard promised, what it did, and what that cost."""

    guarantee: str
    """Either "guaranteed" or "monitored"."""
    slack: float
    allowance: float
    includes_terminal_cost: bool
    worst_ratio: float
    """The largest ratio, over all steps, of the cost so far to the baseline's."""
    bound_passed: bool
    """Whether the cost so far was ever above the bound, which only a monitored guard allows."""
    active_steps: int
    last_active_step: int | None
    credit: float
    cost: float
    """The cost with the guard less the cost without it."""


class Study:
    """Runs on the same actuals, judged against a baseline and the hindsight optimum.

    Parameters
    ----------
    runs
        By name. The first that is not the baseline is the `subject`, which a report is about.
    baseline
        The name of the run to compare with. The default is a run of `LQR`, if there is one.
    without_forecast, without_guard
        The names of the runs in which the subject had no forecast, and no guard.
    """

    def __init__(
        self,
        runs: Mapping[str, Run],
        baseline: str | None = None,
        *,
        without_forecast: str | None = None,
        without_guard: str | None = None,
    ) -> None:
        listed = list(runs.values()) if isinstance(runs, Mapping) else []
        if not listed or not all(isinstance(run, Run) for run in listed):
            raise TrustMPCError('runs must map names to runs, as in {"LQR": backtest(...)}')
        if not all(np.array_equal(run.history.actual, listed[0].history.actual) for run in listed):
            raise TrustMPCError("the runs have different actuals; compare runs on the same data")
        self.runs = {str(name): run for name, run in runs.items()}
        if baseline is None:
            regulators = (n for n, run in self.runs.items() if isinstance(run.controller, LQR))
            baseline = next(regulators, None)
        roles = {"without_forecast": without_forecast, "without_guard": without_guard}
        for role, name in {"baseline": baseline, **roles}.items():
            if name not in (None, *self.runs):
                raise TrustMPCError(f"{role} is {name!r}; pass one of {list(self.runs)}")
        self.baseline = baseline
        self.without_forecast, self.without_guard = without_forecast, without_guard
        self.subject = min(self.runs, key=lambda name: name == baseline)
        self.run = self.runs[self.subject]
        self.history = self.run.history
        self.horizon: int = getattr(self.run.controller, "horizon", USUAL_HORIZON)

    def against(self, baseline: str) -> "Study":
        """Return the same runs, judged against another baseline."""
        if baseline == self.subject:
            return Study(self.runs, baseline)
        roles = {"without_forecast": self.without_forecast, "without_guard": self.without_guard}
        return Study(self.runs, baseline, **roles)

    @property
    def optimal_cost(self) -> float:
        """The least cost with hindsight. NaN where it is unknown."""
        return self.run.optimal_cost

    @cached_property
    def negligible_cost(self) -> float:
        """The cost up to which a difference is rounding error."""
        return self.history.negligible_cost if self.run.has_optimum else 0.0

    @property
    def has_forecast(self) -> bool:
        return self.history.has_forecast

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each run's figures, by name."""
        usual = math.nan if self.baseline is None else self.runs[self.baseline].cost
        return {
            name: Score(
                *(run.cost, run.ratio, *self._savings(usual, run.cost), run.violations),
                *(run.money, run.energy.tolist(), run.discomfort.tolist()),
            )
            for name, run in self.runs.items()
        }

    @cached_property
    def forecast_worth(self) -> ForecastWorth | None:
        """None unless the subject was also run without its forecast."""
        if self.without_forecast is None:
            return None
        without = self.runs[self.without_forecast].cost
        return ForecastWorth(without, *self._savings(without, self.run.cost))

    def worth_of(self, channel: int, steps: int) -> Worth:
        """Compare a channel's forecasts with simple rules, over the last `steps` steps."""
        history = self.history
        single = {} if history.forecast is None else {"forecast": history.forecast}
        sources = history.sources or single
        actual = np.where(history.measured[-steps:, None], history.actual[-steps:], np.nan)
        period = getattr(self.run.controller, "settings", {}).get("period")
        latest = {name: forecast[-steps:] for name, forecast in sources.items()}
        return Worth.of(actual, latest, channel, self.horizon, period)

    @cached_property
    def guard(self) -> GuardRecord | None:
        """None if the subject has no guard."""
        controller, system = self.run.controller, self.history.system
        if not getattr(controller, "guarantee", None):
            return None
        slack, allowance = (float(controller.settings[key]) for key in ("slack", "allowance"))
        active = np.flatnonzero(self.run.steps_with(Status.GUARD_ACTIVE))
        terminal = np.allclose(system.Qf, system.P, rtol=1e-9, atol=0.0)
        covered = slice(None if terminal else -1)
        worst = controller.worst_ratio
        passed = not allowance and worst > (1 + slack) * (1 + ROUNDING)
        if self.shows_the_bound:
            worst = np.fmax.reduce(self.ratio_so_far[covered])
        if self.baseline and self.shows_the_bound and self.guards_the_baseline:
            ours = np.cumsum(self.run.simulated_costs)
            bound = (1 + slack) * np.cumsum(self.runs[self.baseline].simulated_costs) + allowance
            passed = np.any((ours > bound * (1 + ROUNDING) + self.negligible_cost)[covered])
        unguarded = math.nan if self.without_guard is None else self.runs[self.without_guard].cost
        return GuardRecord(
            guarantee=controller.guarantee,
            slack=slack,
            allowance=allowance,
            includes_terminal_cost=terminal,
            worst_ratio=float(worst),
            bound_passed=bool(passed),
            active_steps=len(active),
            last_active_step=int(active[-1]) if len(active) else None,
            credit=controller.credit,
            cost=self.run.cost - unguarded,
        )

    @property
    def shows_the_bound(self) -> bool:
        """Whether two runs' costs are those of a guard's account: with no estimate and no price."""
        plain = self.history.price is None and not isinstance(self.history.system, OutputSystem)
        return plain and self.baseline is not None

    @cached_property
    def guards_the_baseline(self) -> bool:
        """Whether the subject's guard has the baseline of this study as its own."""
        own = getattr(self.run.controller, "settings", {}).get("baseline")
        usual = None if self.baseline is None else self.runs[self.baseline].controller
        if own is None:
            return isinstance(usual, LQR)
        kinds = [(type(c), repr(getattr(c, "settings", None))) for c in (unwrap(own), usual)]
        return kinds[0] == kinds[1]

    @cached_property
    def ratio_so_far(self) -> Vector:
        """The subject's cost so far over the baseline's, shape (T+1,). NaN while it is zero."""
        ours = np.cumsum(self.run.simulated_costs)
        theirs = np.cumsum(self.runs[self.baseline or self.subject].simulated_costs)
        with np.errstate(all="ignore"):
            return np.where(ours > self.negligible_cost, ours / theirs, np.nan)

    def _savings(self, before: float, after: float) -> tuple[float, float]:
        """Return a fall in cost as a share of the cost before, and of the largest possible fall."""
        possible = before - self.optimal_cost
        # An optimum under limits is found only to the solver's tolerance.
        least = max(self.negligible_cost, 1e-6 * abs(before))
        return (
            (before - after) / before if before > self.negligible_cost else math.nan,
            (before - after) / possible if possible > least else math.nan,
        )

    def __repr__(self) -> str:
        costs = ", ".join(f"{name}: {run.cost:.6g}" for name, run in self.runs.items())
        return f"Study({costs})"
