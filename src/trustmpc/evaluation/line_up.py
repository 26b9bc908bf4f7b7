"""Run the usual controllers on one history."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from trustmpc.controllers import LQR, MPC, Adaptive, SelfTuning
from trustmpc.controllers.nesting import AnyController
from trustmpc.evaluation.backtest import replay
from trustmpc.evaluation.history import History
from trustmpc.evaluation.study import Study
from trustmpc.system import LinearSystem
from trustmpc.timeline.alignment import Forecasts

Progress = Callable[[str, float], object]
"""Is told what is being done, and the share of the work that is finished."""


@dataclass(frozen=True)
class LineUp:
    """The usual controllers, for any plant. The fields are the arguments of `Adaptive`."""

    horizon: int = 24
    period: int | None = None
    slack: float | None = 0.1
    allowance: float = 0.0
    baseline: AnyController | None = None

    def controllers(
        self, system: LinearSystem, sources: tuple[str, ...] | None = None
    ) -> dict[str, AnyController]:
        """Build them, with the subject first."""
        # A baseline is still worth comparing with when there is no guard to hand it to.
        guarded = None if self.slack is None else self.baseline
        adaptive = Adaptive(
            system,
            self.horizon,
            self.period,
            self.slack,
            allowance=self.allowance,
            baseline=guarded,
            sources=sources,
        )
        return {
            "adaptive": adaptive,
            "self-tuning": SelfTuning(system, self.horizon),
            "mpc": MPC(system, self.horizon),
            "lqr": LQR(system, self.horizon),
            **({} if self.baseline is None else {"baseline": self.baseline}),
        }

    def study(self, history: History, progress: Progress | None = None) -> Study:
        """Run them, and then `Adaptive` again without its forecast and without its guard."""
        tell = progress or (lambda doing, share: None)
        tell("Building the controllers", 0.0)
        system, sources = history.system, history.source_names
        jobs = {name: (c, history) for name, c in self.controllers(system, sources).items()}
        roles = {}
        if history.has_forecast:
            name = roles["without_forecast"] = "adaptive-no-forecast"
            jobs[name] = jobs["adaptive"][0], history.without_forecast()
        if self.slack is not None:
            name = roles["without_guard"] = "adaptive-no-guard"
            jobs[name] = Adaptive(system, self.horizon, self.period, None, sources=sources), history

        runs, done, total = {}, 0, (len(jobs) + 1) * len(history.actual)

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            tell(f"Running {name}", done / total)

        for name, (controller, seen) in jobs.items():
            # All are judged on one history, so that its optimum is solved once.
            runs[name] = replace(replay(controller, seen, advance), history=history)
        tell("Finding the hindsight optimum", done / total)
        _ = history.optimum
        tell("Finding the hindsight optimum", 1.0)
        return Study(runs, "lqr" if self.baseline is None else "baseline", **roles)


def study(
    system: LinearSystem,
    actual: ArrayLike,
    forecast: Forecasts = None,
    x0: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
    price: ArrayLike | None = None,
    plant: LinearSystem | None = None,
    seed: int = 0,
    horizon: int = 24,
    period: int | None = None,
    slack: float | None = 0.1,
    allowance: float = 0.0,
    baseline: AnyController | None = None,
    progress: Progress | None = None,
) -> Study:
    """Backtest `Adaptive`, `SelfTuning`, `MPC` and `LQR`, as `trustmpc backtest` does.

    The runs are named "adaptive", "self-tuning", "mpc", "lqr", "adaptive-no-forecast" and
    "adaptive-no-guard".

    Parameters
    ----------
    actual, forecast, x0, reference, price, plant, seed
        As for `backtest`.
    horizon, period, slack, allowance
        As for `Adaptive`.
    baseline
        The controller that you run today, in place of LQR. Its run is named "baseline".
    progress
        Called with what is being done, and the share of the work that is finished.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> system, actual = LinearSystem(A=1, B=1, Q=1, R=1), rng.normal(size=2000)
    >>> round(study(system, actual, forecast=actual).forecast_worth.saving, 1)
    0.7
    >>> abs(study(system, actual, forecast=rng.normal(size=2000)).forecast_worth.saving) < 0.01
    True
    """
    history = History.of(system, actual, forecast, x0, reference, price, plant, seed)
    return LineUp(horizon, period, slack, allowance, baseline).study(history, progress)
