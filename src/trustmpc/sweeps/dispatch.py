"""Feed an executor with batches of runs, until each run has an outcome."""

import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import loky  # type: ignore[import-untyped]

from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.hashing import SOURCE, is_users
from trustmpc.sweeps.results import Results
from trustmpc.sweeps.worker import Outcome, Task, Worker, work

# A batch takes about this many seconds: far longer than it takes to send, and little to lose.
BATCH_SECONDS, MAX_BATCH_RUNS, MAX_BATCH_BYTES = 0.25, 1000, 8_000_000
WHOLE_CASE = 64  # A case of so few runs is better kept whole than read and solved twice.
# Processes take a second or two to start, so a trial must show that more work than that is left.
TRIAL_SECONDS, WORTH_PROCESSES = 0.4, 2.5
MAX_DEATHS = 10  # Before any run has come back.


class Dispatcher:
    """Sends at most two batches for each worker. Given no choice, this process does runs too."""

    def __init__(self, results: Results, workers: int | None, executor: Any) -> None:
        self.results, self.cases, self.id = results, results.cases(), uuid.uuid4().hex
        is_dask = hasattr(executor, "get_executor")
        self.executor = self.given = executor.get_executor(pure=False) if is_dask else executor
        if not isinstance(self.given, futures.Executor | None):
            raise TrustMPCError("pass a concurrent.futures executor or a Dask Client as executor")
        self.cluster = executor if is_dask and not workers else None
        self.works_too = executor is None and workers in (None, 1)
        self.workers = workers or getattr(executor, "_max_workers", 0) or loky.cpu_count()
        self.sent: dict[futures.Future, list[Task]] = {}
        self.waiting: deque[list[Task]] = deque()
        self.suspects: list[Task] = []
        self.pace = BATCH_SECONDS  # The seconds that a run takes, as last measured.
        self.deaths, self.own_runs, self.start = 0.0, 0.0, 0.0
        self.modules = list(filter(is_users, list(sys.modules)))
        self.failure: Exception | None = None

    def run(self, progress: Callable[[int, int], object]) -> None:
        own, runs = Worker(self.id, self.results.measures), self.results.grid.runs
        with ExitStack() as stack, own.blas.limit(limits=1):  # Sums in one order, as on workers.
            stack.callback(self._close)
            while self.results.left:
                batch, start = self._take() if self.works_too else [], time.perf_counter()
                for count, task in enumerate(batch, 1):
                    finished = self.own_runs + 1
                    self.results.record(task, own.run(task, self._on_chunk))
                    self._on_chunk(finished - self.own_runs)
                    if self.failure:
                        raise self.failure
                    self.pace = (time.perf_counter() - start) / count
                    progress(runs - self.results.left, runs)
                if not batch:
                    futures.wait(self.sent, timeout=1, return_when=futures.FIRST_COMPLETED)
                    self._tend()
                    if self.results.left < runs:
                        progress(runs - self.results.left, runs)

    def _on_chunk(self, share: float) -> None:
        """See to the workers during this process's own runs, if they are worth having."""
        self.own_runs, self.start = self.own_runs + share, self.start or time.perf_counter()
        spent, left = time.perf_counter() - self.start, self.results.left
        worth = spent > TRIAL_SECONDS and spent * left > self.own_runs * WORTH_PROCESSES
        try:
            if self.executor or (worth and min(self.workers, left) > 1):
                self._tend()
        except Exception as error:
            self.failure = error  # Raised from here, it would pass for a failure of the run.

    def _tend(self) -> None:
        """Take in what has come back, and send out more."""
        while done := [future for future in self.sent if future.done()]:
            self._collect(done[0])
        if self.cluster:  # Its workers come and go.
            self.workers = max(1, sum(self.cluster.nthreads().values()))
        workers = min(self.workers - self.works_too, self.results.left)
        if workers and not self.executor:
            self.executor = local_processes(workers)
            self._submit([])  # No run is sent until this is back, and the imports are done.
        # Send a second batch early, so that a worker never waits for it. Near the end do not, as
        # that batch would wait while other workers are idle.
        room = workers * (2 if self.results.left > 3 * self.workers else 1)
        while len(self.sent) < room and all(self.sent.values()) and (batch := self._take()):
            self._submit(batch)
        if self.suspects and self.executor and not self.sent:
            self._submit([self.suspects.pop()])

    def _take(self) -> list[Task]:
        share = self.results.left // (4 * self.workers)  # So that all workers finish together.
        size = max(1, min(int(BATCH_SECONDS / max(self.pace, 1e-6)), MAX_BATCH_RUNS, share))
        batch, room = list[Task](), MAX_BATCH_BYTES
        for tasks in [self.waiting.popleft()] if self.waiting else self.cases:
            batch, room = batch + tasks, room - getattr(tasks[0].scenario, "size", 0)
            if len(batch) >= size or room <= 0:
                break
        if len(batch) > size + min(WHOLE_CASE, 2 * share):
            self.waiting.appendleft(batch[size:])
            del batch[size:]
        return batch

    def _submit(self, batch: list[Task]) -> None:
        parcel, future = (self.results.measures, batch), futures.Future[Any]()
        try:
            if not isinstance(self.executor, futures.ThreadPoolExecutor):
                parcel = _pack(parcel, self.modules)
            future = self.executor.submit(work, parcel, self.id, SOURCE)
        except Exception as error:
            future.set_exception(error)
        self.sent[future] = batch

    def _collect(self, future: futures.Future) -> None:
        try:
            outcomes, seconds = future.result()
        except futures.BrokenExecutor:
            if self.given:
                warnings.warn("the executor lost a worker; going on locally", stacklevel=2)
            self._suspect(self._close())
        except Exception as error:
            if type(error).__name__ == "KilledWorker":  # Dask has replaced the worker.
                self._suspect(self.sent.pop(future))
            elif self.works_too:
                warnings.warn(f"going on with one core, as workers fail: {error}", stacklevel=2)
                self.waiting += ([task] for task in self._close() + self.suspects)
                self.workers, self.suspects = 1, []
            else:
                raise TrustMPCError(f"a worker could not take its work: {error!r}") from error
        else:
            batch = self.sent.pop(future)
            for task, outcome in zip(batch, outcomes, strict=False):
                self.results.record(task, outcome)
                self.pace, self.deaths = seconds / len(outcomes), -float("inf")
            if rest := batch[len(outcomes) :]:
                self.waiting.append(rest)

    def _suspect(self, lost: list[Task]) -> None:
        """Send lost runs again singly. Lost twice they go alone, so that the blame is sure."""
        self.deaths += 1
        if self.deaths > MAX_DEATHS:
            raise TrustMPCError("every worker dies; check the free memory, or try workers=1")
        for task in lost:
            if task.losses == 0:
                self.waiting.append([task._replace(losses=1)])
            elif task.losses == 1:
                self.suspects.append(task._replace(losses=2))
            else:
                cause = "each worker that tried this run died; look for a crash or lack of memory"
                self.results.record(task, Outcome([], error=cause))

    def _close(self) -> list[Task]:
        """Leave the executor, and return the runs that it had. The caller's own stays open."""
        sent, self.sent = self.sent, {}
        for future in sent if self.given else ():
            future.cancel()
        if self.executor and not self.given:
            self.executor.shutdown(kill_workers=True)
        self.executor = self.given = None
        return [task for batch in sent.values() for task in batch]


def local_processes(count: int) -> futures.Executor:
    """Start local workers. Unlike multiprocessing, loky does not run the caller's script again."""
    caller = os.getpid()

    def serve_caller() -> None:  # A local function is sent whole, and runs before any import.
        def end_with_caller() -> None:
            while os.getppid() == caller:
                time.sleep(0.5)
            os._exit(1)

        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller alone answers Ctrl-C.
        if os.name == "posix":  # Elsewhere the executor's timeout ends an orphan.
            threading.Thread(target=end_with_caller, daemon=True).start()

    env = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    return loky.ProcessPoolExecutor(count, timeout=20, initializer=serve_caller, env=env)


def _pack(parcel: Any, modules: list[str]) -> Any:
    """Pickle with the user's own modules inside, which a worker may not have."""
    with suppress(Exception), ExitStack() as undo:
        for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
            if (module := sys.modules[name]).__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(parcel)
    return cloudpickle.dumps(parcel)  # A module that holds a lock can still be imported by name.
