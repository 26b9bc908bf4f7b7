"""Compile on the spare cores during a first run.

Numba compiles on one core. So while the command compiles each kernel that it calls, helper
processes compile the other kernels of its parts into the disk cache, where it then finds them.
Nothing waits for a helper, and one that fails or is killed costs only time.
"""

import gc
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from numba.core import event

from trustmpc.compiled.part import BLANK_TABLES

# Each takes about 200 MB, which matters on a small computer.
MAX_HELPERS = 2


@contextmanager
def compiling_in_parallel() -> Iterator[None]:
    """Start helpers as soon as anything has to be compiled, and stop them at the end."""
    helpers = _Helpers()
    try:
        with event.install_listener("numba:compile", helpers):
            yield
    finally:
        for process in helpers.processes:
            process.kill()
            process.communicate()


class _Helpers(event.Listener):
    def __init__(self) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self.classes_sent = 0

    def on_start(self, _: object) -> None:
        from loky import cpu_count  # type: ignore[import-untyped]

        classes = [*BLANK_TABLES][self.classes_sent :]
        self.classes_sent += len(classes)
        if classes and not self.processes:
            count = min(cpu_count() - 1, MAX_HELPERS)
            with suppress(OSError):
                self.processes.extend(_start(number, count) for number in range(count))
        names = "".join(f"{cls.__module__}:{cls.__qualname__}\n" for cls in classes)
        for process in self.processes:
            with suppress(OSError):
                os.write(process.stdin.fileno(), names.encode())  # type: ignore[union-attr]

    def on_end(self, _: object) -> None:
        pass


def _start(number: int, count: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", __name__, str(number), str(count)]
    silent = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent)


def _help(number: int, count: int) -> None:
    """Compile one in `count` of the kernels of each class that is named on standard input."""
    gc.disable()
    for line in sys.stdin:
        for kernel in pkgutil.resolve_name(line.strip()).kernels()[number::count]:
            kernel.compile()


if __name__ == "__main__":
    _help(*map(int, sys.argv[1:]))
