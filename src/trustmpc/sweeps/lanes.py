"""The places that batches are sent to: local processes, an executor or a Dask cluster."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import loky  # type: ignore[import-untyped]

from trustmpc.errors import TrustMPCError
from trustmpc.sweeps.bench import work
from trustmpc.sweeps.jobs import Batch, Job
from trustmpc.sweeps.origins import SOURCE, is_users

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
# An idle worker ends after this many seconds, as on Windows it cannot see its caller die.
_IDLE_SECONDS = 20


class Lane:
    """A caller's executor, with the batches that it holds."""

    tries = 3
    """How many workers may die with one run before the run is blamed."""
    isolates = False
    """Whether a suspect run must be alone here, for the blame to be sure."""

    def __init__(self, executor: Executor, workers: int) -> None:
        self.executor, self._workers = executor, workers
        self.held: dict[Future[Any], list[Job]] = {}

    @property
    def workers(self) -> int:
        return self._workers

    def submit(self, batch: Batch, packer: "Packer") -> None:
        """Send a batch. A failure to send it comes back as the future's exception."""
        future: Future[Any] = Future()
        try:
            in_this_process = isinstance(self.executor, ThreadPoolExecutor)
            parcel = batch if in_this_process else packer.pack(batch)
            future = self.executor.submit(work, parcel, SOURCE)
        except Exception as error:
            future.set_exception(error)
        self.held[future] = batch.jobs

    def is_death(self, error: BaseException) -> bool:
        """Tell whether an error means that a worker died."""
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        """Give up what has not started. The executor is the caller's, and stays open."""
        for future in self.held:
            future.cancel()


class ProcessLane(Lane):
    """One local process. Each has its own executor, since one death breaks all of an executor."""

    isolates = True

    def __init__(self) -> None:
        caller = os.getpid()

        # A local function is sent whole, and so runs before the worker's slow imports.
        def serve_caller() -> None:
            def end_with_caller() -> None:
                while os.getppid() == caller:
                    time.sleep(0.5)
                os._exit(1)

            # Ctrl-C reaches every process of a terminal, and the caller alone should answer it.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if os.name == "posix":
                threading.Thread(target=end_with_caller, daemon=True).start()

        # Unlike multiprocessing, loky does not run the caller's script again in the worker.
        executor = loky.ProcessPoolExecutor(
            max_workers=1,
            timeout=_IDLE_SECONDS,
            env=_ONE_THREAD,
            initializer=serve_caller,
        )
        super().__init__(executor, 1)

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]


class DaskLane(Lane):
    """A Dask cluster, whose scheduler has already retried a batch when it reports a death."""

    tries = 2

    def __init__(self, client: Any, workers: int | None) -> None:
        super().__init__(client.get_executor(pure=False), workers or 1)
        self._client, self._recount_at = client, float("inf") if workers else 0.0

    @property
    def workers(self) -> int:
        if time.monotonic() > self._recount_at:  # Workers come and go.
            with suppress(OSError):  # A lost scheduler shows itself in the futures.
                self._workers = max(1, sum(self._client.nthreads().values()))
            self._recount_at = time.monotonic() + 2
        return self._workers

    def is_death(self, error: BaseException) -> bool:
        from distributed import KilledWorker

        return isinstance(error, KilledWorker)


def lane_for(executor: Any, workers: int | None) -> Lane:
    """Wrap a caller's executor or Dask client."""
    if hasattr(executor, "get_executor"):
        return DaskLane(executor, workers)
    if not isinstance(executor, Executor):
        raise TrustMPCError(
            f"executor is {executor!r}; pass a concurrent.futures executor or a Dask Client"
        )
    return Lane(executor, workers or getattr(executor, "_max_workers", None) or loky.cpu_count())


class Packer:
    """Pickles batches with the user's own modules inside, which a worker may not have."""

    def __init__(self) -> None:
        registered = cloudpickle.list_registry_pickle_by_value()
        self._modules = [
            module
            for name, module in list(sys.modules.items())
            if is_users(name) and name not in registered and module.__name__ == name
        ]

    def pack(self, batch: Batch) -> bytes:
        with suppress(Exception), ExitStack() as undo:
            for module in self._modules:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(batch)
        # A module that holds an open file or a lock can still be imported by name.
        return cloudpickle.dumps(batch)
