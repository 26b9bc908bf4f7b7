"""Do the runs, in whichever process or thread gets them."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
from threadpoolctl import ThreadpoolController

from trustmpc.controllers import LQR, Controller
from trustmpc.controllers.custom import as_controller
from trustmpc.errors import TrustMPCError
from trustmpc.evaluation.backtest import backtest, replay
from trustmpc.evaluation.comparison import scores
from trustmpc.evaluation.history import History
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.compiling import compiling_in_turn
from trustmpc.sweeps.fingerprint import fingerprint
from trustmpc.sweeps.jobs import FIGURES, Batch, Job, Outcome, Task
from trustmpc.sweeps.origins import SOURCE
from trustmpc.sweeps.site import SiteScenario
from trustmpc.system import LinearSystem

# The most controllers that a worker keeps for reuse.
KEPT_CONTROLLERS = 128
# A worker hands back an unfinished batch after this many seconds, so that it is journalled.
REPORT_AFTER = 2.0

_local = threading.local()


class Bench:
    """Runs batches, and keeps the latest scenario and its plant's controllers for the next run."""

    def __init__(self, sweep_id: str) -> None:
        self.sweep_id = sweep_id
        self.case, self.plant = -1, b""
        self.controllers: dict[tuple[int, int | None], tuple[Controller, str]] = {}
        self.system: LinearSystem
        self.fault: Outcome | None = None
        _compile_backtest()
        self.blas = ThreadpoolController()

    def run(
        self, batch: Batch, on_chunk: Callable[[float], None] | None = None
    ) -> Iterator[tuple[Task, Outcome]]:
        """Yield each task's outcome. `on_chunk` is told the share of a run that was just done."""
        for job in batch.jobs:
            if job.case != self.case:
                self.case, self.fault = job.case, None
                try:
                    self._prepare(job)
                except (Exception, SystemExit) as error:
                    self.fault = Outcome.failure(error)
            for task in job.tasks:
                try:
                    outcome = self.fault or self._run(task, batch, on_chunk)
                except (Exception, SystemExit) as error:
                    outcome = Outcome.failure(error)
                yield task, outcome

    def _prepare(self, job: Job) -> None:
        made = job.scenario if isinstance(job.scenario, Scenario) else job.scenario()
        if not isinstance(made, Scenario):
            raise TrustMPCError(f"the scenario gave a {type(made).__name__}; return a Scenario")
        # Each seed builds the same plant anew. Keeping the first keeps all that was built on it.
        if (plant := _identity(made.system)) != self.plant:
            self.plant, self.system, self.controllers = plant, made.system, {}
        self.history = History.of(self.system, made.actual, made.forecast, made.x0, made.reference)
        self.scenario, self.scenario_seal = made, ""

    def _run(self, task: Task, batch: Batch, on_chunk: Callable[[float], None] | None) -> Outcome:
        controller, seal = self._controller(task)
        if task.sealed:
            self.scenario_seal = self.scenario_seal or fingerprint(self.scenario)
            seal += self.scenario_seal
            if task.earlier and task.earlier.seal == seal:
                return task.earlier
        notes = ""
        if isinstance(self.scenario, SiteScenario):
            self.scenario.check_leads(controller.horizon)
            notes = self.scenario.notes
        steps = len(self.history.actual)
        run = replay(controller, self.history, on_chunk and (lambda done: on_chunk(done / steps)))
        found = {"steps": steps, **scores(run), "mean_trust": run.trust.mean()}
        measured = [measure(run) for measure in batch.measures.values()]
        figures = [found[name] for name in FIGURES] + measured
        return Outcome([float(figure) for figure in figures], notes, seal)

    def _controller(self, task: Task) -> tuple[Controller, str]:
        variant = task.variant
        period = self.scenario.period if variant.takes_period else None
        kept = self.controllers.get((variant.number, period))
        if kept and bool(kept[1]) == task.sealed:
            return kept
        settings = variant.settings | ({"period": period} if variant.takes_period else {})
        with compiling_in_turn():
            controller = as_controller(variant.build(self.system, **settings))
        built = controller, fingerprint(controller) if task.sealed else ""
        if len(self.controllers) < KEPT_CONTROLLERS and not _shares_code(controller):
            self.controllers[variant.number, period] = built
        return built


def work(batch: Batch | bytes, source: str) -> tuple[list[Outcome], float]:
    """On a worker, return the outcomes of a batch's first tasks, often all, and their seconds."""
    if source != SOURCE:
        raise TrustMPCError(
            "its trustmpc differs from this one; install the same version everywhere, and "
            "restart Python after changing it"
        )
    opened: Batch = cloudpickle.loads(batch) if isinstance(batch, bytes) else batch
    if not hasattr(_local, "bench") or _local.bench.sweep_id != opened.sweep_id:
        _local.bench = Bench(opened.sweep_id)
    outcomes, start = [], time.perf_counter()
    with _local.bench.blas.limit(limits=1):
        for _, outcome in _local.bench.run(opened):
            outcomes.append(outcome)
            if time.perf_counter() - start > REPORT_AFTER:
                break
    return outcomes, time.perf_counter() - start


@cache
def _compile_backtest() -> None:
    with compiling_in_turn():
        scores(backtest(LQR(LinearSystem(A=1, B=1, Q=1, R=1)), [1.0]))


def _identity(system: LinearSystem) -> bytes:
    values = [
        np.asarray(v, str if isinstance(v, tuple) else float) for v in system.arguments().values()
    ]
    return repr([v.shape for v in values]).encode() + b"".join(v.tobytes() for v in values)


def _shares_code(controller: Controller) -> bool:
    """Tell whether copies share a user's function or model, which may remember an earlier run."""
    shared: Iterator[Any] = (
        getattr(part, name, None)
        for _, part in controller.loop.walk()
        for name in part.shared_by_copies
    )
    return any(callable(thing) or hasattr(thing, "predict") for thing in shared)
