"""Do the runs, in whichever process or thread gets them."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import cloudpickle  # type: ignore[import-untyped]
from threadpoolctl import ThreadpoolController

from trustmpc.errors import TrustMPCError
from trustmpc.scenarios import Scenario
from trustmpc.sweeps.benches import bench_for
from trustmpc.sweeps.grid import Variant
from trustmpc.sweeps.hashing import SOURCE, content_hash
from trustmpc.sweeps.site import LoadedSite

FIGURES = ("steps", "cost", "optimal_cost", "excess", "ratio", "violations", "mean_trust")
KEPT_CONTROLLERS = 128
REPORT_AFTER = 2.0  # Seconds after which an unfinished batch goes back, to be journalled.

_local = threading.local()


class Outcome(NamedTuple):
    """The result of a run: `FIGURES` and then the user's measures, or else an error."""

    figures: list[float]
    notes: str = ""
    seal: str = ""  # A hash of the scenario and the controller as users' code built them.
    error: str = ""

    @classmethod
    def failure(cls, error: BaseException) -> Self:
        kind = "" if isinstance(error, TrustMPCError) else f"{type(error).__name__}: "
        return cls([], error=f"{kind}{error}")


class Task(NamedTuple):
    """One run. With a journal it has a `key`, and is `sealed` if users' code builds part of it."""

    case: int
    scenario: Any  # Or the function that makes it.
    variant: Variant
    key: str = ""
    sealed: bool = False
    earlier: Outcome | None = None
    losses: int = 0  # How many workers have died while they held it.


class Worker:
    """Keeps the latest scenario and its plant's controllers from one run to the next."""

    def __init__(self, sweep_id: str, measures: Mapping[str, Callable[..., float]]) -> None:
        self.sweep_id, self.measures, self.blas = sweep_id, measures, ThreadpoolController()
        self.case, self.plant, self.scenario_seal = -1, b"", ""
        self.controllers: dict[Any, tuple[Any, str]] = {}

    def run(self, task: Task, on_chunk: Callable[[float], None] | None = None) -> Outcome:
        """Return a run's outcome. `on_chunk` is told each share of it that gets done."""
        if task.case != self.case:
            self.case, self.fault = task.case, self._prepare(task)
        if self.fault:
            return self.fault
        try:
            controller, seal = self._controller(task.variant, task.sealed)
            if task.sealed:
                self.scenario_seal = self.scenario_seal or content_hash(self.scenario)
                seal += self.scenario_seal
                if task.earlier and task.earlier.seal == seal:
                    return task.earlier
            history = self.bench.history
            leads, horizon = getattr(history.forecast, "shape", ())[1:-1], controller.horizon
            if isinstance(task.scenario, LoadedSite) and horizon > min(leads, default=horizon):
                raise TrustMPCError(f"too few leads were read; pass Site(path, horizon={horizon})")
            steps = len(history.actual)
            tell = on_chunk and (lambda done: on_chunk(done / steps))
            run, found = self.bench.score(controller, tell)
            measured = [measure(run) for measure in self.measures.values()]
            figures = [steps, *(found[name] for name in FIGURES[1:]), *measured]
            return Outcome(list(map(float, figures)), self.scenario.notes, seal)
        except (Exception, SystemExit) as error:
            return Outcome.failure(error)

    def _prepare(self, task: Task) -> Outcome | None:
        """Make a task's scenario, or return the failure of all its runs."""
        try:
            made = task.scenario() if callable(task.scenario) else task.scenario
            if not isinstance(made, Scenario):
                raise TrustMPCError(f"the scenario gave a {type(made).__name__}; return a Scenario")
            # Each seed builds the same plant anew. Keeping the first keeps what was built on it.
            if (plant := cloudpickle.dumps(made.system.arguments())) != self.plant:
                self.plant, self.system, self.controllers = plant, made.system, {}
            self.bench = bench_for(self.system)(made, self.system)
            self.scenario, self.scenario_seal = made, ""
        except (Exception, SystemExit) as error:
            return Outcome.failure(error)
        return None

    def _controller(self, variant: Variant, sealed: bool) -> tuple[Any, str]:
        implied = {name: getattr(self.scenario, name) for name in variant.implied}
        key = variant.number, sealed, *implied.values()
        if key in self.controllers:
            return self.controllers[key]
        made = self.bench.as_controller(variant.build(self.system, **variant.settings, **implied))
        built = made, content_hash(made) if sealed else ""
        # Copies share a user's function or model, which may remember an earlier run.
        shared = (getattr(p, n, None) for p in made._root.walk() for n in p.shared_by_copies)
        remembers = any(callable(thing) or hasattr(thing, "predict") for thing in shared)
        if not remembers and len(self.controllers) < KEPT_CONTROLLERS:
            self.controllers[key] = built
        return built


def work(parcel: Any, sweep_id: str, source: str) -> tuple[list[Outcome], float]:
    """On a worker, return the outcomes of a batch's first tasks, often all, and their seconds."""
    if source != SOURCE:
        raise TrustMPCError("its trustmpc differs; install the same version, and restart Python")
    measures, batch = cloudpickle.loads(parcel) if isinstance(parcel, bytes) else parcel
    if not hasattr(_local, "worker") or _local.worker.sweep_id != sweep_id:
        _local.worker = Worker(sweep_id, measures)
    outcomes, start = [], time.perf_counter()
    with _local.worker.blas.limit(limits=1):
        for task in batch:
            outcomes.append(_local.worker.run(task))
            if time.perf_counter() - start > REPORT_AFTER:
                break
    return outcomes, time.perf_counter() - start
