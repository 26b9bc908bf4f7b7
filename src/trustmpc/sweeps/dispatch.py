"""Keep every worker busy until each run has an outcome."""

import time
import uuid
import warnings
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import cached_property
from typing import Any

import loky  # type: ignore[import-untyped]
from numba.core import event
from threadpoolctl import threadpool_limits

from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.backlog import Backlog
from trustmpc.sweeps.bench import Bench
from trustmpc.sweeps.jobs import Batch, Job, Outcome
from trustmpc.sweeps.lanes import Lane, Packer, ProcessLane, lane_for
from trustmpc.sweeps.ledger import Ledger

# A batch takes about this many seconds: long beside its postage, short beside an interruption.
BATCH_SECONDS = 0.25
MAX_BATCH = 1000
# A process takes a second or two to start, so each needs this many seconds of work to gain.
WORK_FOR_A_PROCESS = 2.5
# The pace of the first moments is mostly that of imports.
TRIAL_SECONDS = 0.4
# While this process does runs itself, it sees to the workers this often.
TEND_SECONDS = 0.01
MAX_DEATHS_IN_A_ROW = 10


class _Stop(BaseException):
    """Carries the dispatcher's own error out through a run, which would report it as a row."""


class Dispatcher:
    """Sends batches to lanes, at most two for each worker, and records what comes back.

    Given neither workers nor an executor, this process does runs too, and starts the other
    processes once its own pace shows that they will gain.
    """

    def __init__(self, ledger: Ledger, workers: int | None, executor: Any) -> None:
        self.ledger, self.backlog, self.id = ledger, Backlog(ledger.jobs()), uuid.uuid4().hex
        self.works_too = executor is None and workers in (None, 1)
        self.spare_cores = (workers or loky.cpu_count()) - 1 if self.works_too else 0
        self.lanes: list[Lane] = []
        if executor is not None:
            self.lanes = [lane_for(executor, workers)]
        elif not self.works_too:
            self.lanes = [ProcessLane() for _ in range(min(workers or 1, ledger.left))]
        self.can_send = True
        self.pace = BATCH_SECONDS
        """Seconds for one run, in the latest batch."""
        self.deaths = 0
        self._compiling = event.TimingListener()
        self._own_runs = self._own_start = self._tend_at = 0.0

    def run(self) -> None:
        """Return when the ledger is full."""
        try:
            # One thread everywhere also keeps sums in one order, and so results identical.
            with (
                threadpool_limits(1),
                event.install_listener("numba:compiler_lock", self._compiling),
            ):
                while self.ledger.left:
                    self._tend()
                    if self.works_too and (jobs := self._take()):
                        self._work_here(jobs)
                    elif held := [future for lane in self.lanes for future in lane.held]:
                        wait(held, timeout=1, return_when=FIRST_COMPLETED)
        except _Stop as stop:
            raise stop.args[0] from None
        finally:
            for lane in self.lanes:
                lane.close()

    @cached_property
    def _bench(self) -> Bench:
        bench = Bench(self.id)
        self._own_start = self._clock()
        return bench

    @cached_property
    def _packer(self) -> Packer:
        return Packer()

    def _clock(self) -> float:
        """Return a time that stands still while kernels are compiled or loaded."""
        return time.perf_counter() - (self._compiling.duration if self._compiling.done else 0.0)

    def _work_here(self, jobs: list[Job]) -> None:
        outcomes = self._bench.run(Batch(self.id, self.ledger.measures, jobs), self._on_chunk)
        start, before, count = self._clock(), self._own_runs, 0
        for count, (task, outcome) in enumerate(outcomes, 1):
            self.ledger.record(task, outcome)
            self._own_runs = before + count
            self._on_chunk(0.0)
        self.pace = (self._clock() - start) / count

    def _on_chunk(self, share: float) -> None:
        self._own_runs += share
        if time.perf_counter() < self._tend_at:
            return
        try:
            if self.spare_cores and (spent := self._clock() - self._own_start) > TRIAL_SECONDS:
                remaining = spent / self._own_runs * (self.ledger.left - self._own_runs % 1)
                wanted = min(int(remaining / WORK_FOR_A_PROCESS), self.ledger.left - 1)
                while self.spare_cores and len(self.lanes) < wanted:
                    self.lanes.append(ProcessLane())
                    self.spare_cores -= 1
            self._tend()
        except Exception as error:
            raise _Stop(error) from None
        self._tend_at = time.perf_counter() + TEND_SECONDS

    @property
    def _workers(self) -> int:
        return sum(lane.workers for lane in self.lanes) + self.works_too

    def _take(self) -> list[Job]:
        # Batches shrink towards the end, so that all workers finish together.
        share = self.ledger.left // (4 * (self._workers + self.spare_cores))
        size = max(1, min(int(BATCH_SECONDS / max(self.pace, 1e-6)), MAX_BATCH, share))
        return self.backlog.take(size, whole_cases=2 * share >= len(self.ledger.grid.variants))

    def _tend(self) -> None:
        for lane in list(self.lanes):
            for future in [future for future in lane.held if future.done()]:
                if future in lane.held:
                    self._collect(lane, future)
        # A second batch hides the postage, but near the end it would wait while others are idle.
        for depth in (1, 2) if self.ledger.left > 3 * self._workers else (1,):
            for lane in self.lanes:
                while len(lane.held) < depth * lane.workers and (jobs := self._next_for(lane)):
                    lane.submit(Batch(self.id, self.ledger.measures, jobs), self._packer)

    def _next_for(self, lane: Lane) -> list[Job]:
        suspects = self.backlog.suspects
        if lane.isolates and any(suspects or jobs[0].losses for jobs in lane.held.values()):
            return []
        if suspects:
            return [suspects.popleft()]
        return self._take() if self.can_send else []

    def _collect(self, lane: Lane, future: Future[Any]) -> None:
        jobs = lane.held.pop(future)
        try:
            outcomes, seconds = future.result()
        except Exception as error:
            if lane.is_death(error):
                self._after_death(lane, jobs)
            else:
                self._after_refusal(jobs, error)
            return
        tasks = (task for job in jobs for task in job.tasks)
        for task, outcome in zip(tasks, outcomes, strict=False):
            self.ledger.record(task, outcome)
        self.backlog.give_back(jobs, len(outcomes))
        self.pace, self.deaths = seconds / len(outcomes), 0

    def _after_death(self, lane: Lane, jobs: list[Job]) -> None:
        """Run a lost batch again one run at a time, to find any run that kills its worker."""
        self.deaths += 1
        if self.deaths > MAX_DEATHS_IN_A_ROW * lane.tries * self._workers:
            raise TrustMPCError(
                "every worker dies before it finishes a run; check the free memory, or use one "
                "worker to see the cause"
            )
        for job in jobs:
            for task in job.tasks:
                if job.losses + 1 < lane.tries:
                    self.backlog.suspects.append(job._replace(tasks=[task], losses=job.losses + 1))
                else:
                    cause = (
                        "each worker that tried this run died; look for a crash or lack of memory"
                    )
                    self.ledger.record(task, Outcome([], error=cause))
        if type(lane) is Lane:
            warnings.warn("the executor lost a worker and broke; going on locally", stacklevel=2)
        elif not isinstance(lane, ProcessLane):
            return
        lane.close()
        while lane.held:
            self.backlog.give_back(lane.held.popitem()[1])
        self.lanes.remove(lane)
        self.lanes += [ProcessLane() for _ in range(min(lane.workers, loky.cpu_count()))]

    def _after_refusal(self, jobs: list[Job], error: Exception) -> None:
        """Deal with a batch that could not be pickled, sent or opened."""
        cause = Outcome.failure(error).error
        if isinstance(error, CancelledError):
            cause = "it was cancelled; check that the cluster is still running"
        if not self.works_too:
            raise TrustMPCError(f"a worker could not take its work: {cause}") from error
        if self.can_send:
            warnings.warn(f"going on with one core, as workers fail with: {cause}", stacklevel=2)
        self.can_send, self.spare_cores = False, 0
        self.backlog.give_back([job._replace(losses=0) for job in jobs])
