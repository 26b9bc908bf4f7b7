"""Make workers take turns to compile, so that all but the first find the kernels on disk."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from numba.core import event

from trustmpc.evaluation.simulator import Simulator
from trustmpc.sweeps.origins import is_ours

# A thread that waits for the file holds Numba's own lock, which the file's holder may need.
_THREAD_LOCK = threading.RLock()
# Compiling takes seconds. Past this wait the holder has hung, and compiling again is harmless.
_PATIENCE = 120


class _WaitOnMiss(event.Listener):
    def __init__(self, held: ExitStack) -> None:
        self.held, self.thread, self.waited = held, threading.get_ident(), False

    def on_start(self, started: event.Event) -> None:
        ours = is_ours(started.data["dispatcher"].py_func.__module__)
        if ours and not self.waited and threading.get_ident() == self.thread:
            from filelock import FileLock

            self.waited = True
            cache = Simulator.run.dispatcher.stats.cache_path  # type: ignore[attr-defined]
            with suppress(OSError):
                self.held.enter_context(FileLock(Path(cache, "compiling.lock"), _PATIENCE))

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def compiling_in_turn() -> Iterator[None]:
    """From the first kernel that is not in the cache to the end of the block, hold its lock.

    With a warm cache no process ever waits.
    """
    with (
        _THREAD_LOCK,
        ExitStack() as held,
        event.install_listener("numba:compile", _WaitOnMiss(held)),
    ):
        yield
