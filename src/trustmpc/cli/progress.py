"""Progress on stderr: a bar on a terminal, and otherwise a line now and then."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from trustmpc.cli.output import say

COMPILING = "Compiling. This happens once for each kind of job, and later runs start quickly."

# Seconds before the first line in a log, and between the later ones.
FIRST_LINE, NEXT_LINE = 5.0, 15.0

Tell = Callable[[str, float | None], None]


@contextmanager
def show_progress() -> Iterator[Tell]:
    """Yield a function to call with what is being done and its finished share, or None."""
    with ExitStack() as stack:
        tell = stack.enter_context(_bar() if sys.stderr.isatty() else _lines())
        tell("Starting", None)
        stack.enter_context(first_run())
        yield tell


@contextmanager
def _bar() -> Iterator[Tell]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as bar:
        task = bar.add_task("", total=None)

        def tell(doing: str, share: float | None) -> None:
            # Only a bar with no total pulses, and only an unfinished one keeps its clock going.
            bar.tasks[0].total = None if share is None else 1.001
            bar.update(task, description=doing, completed=share or 0.0)

        yield tell


@contextmanager
def _lines() -> Iterator[Tell]:
    latest, finished = "", threading.Event()

    def tell(doing: str, share: float | None) -> None:
        nonlocal latest
        latest = f"{doing} ({share:.0%})" if share else doing

    def report() -> None:
        wait = FIRST_LINE
        while not finished.wait(wait):
            say(f"{latest} ...")
            wait = NEXT_LINE

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield tell
    finally:
        finished.set()
        reporter.join()


@contextmanager
def first_run() -> Iterator[None]:
    """Compile only what is called. If anything has to be, say so, and let the spare cores help."""
    from numba.core import event

    from trustmpc.compiled.helpers import compiling_in_parallel

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                # Through sys.stderr itself, which a live bar redirects to above its own line.
                print(COMPILING, file=sys.stderr, flush=True)

        def on_end(self, _: object) -> None:
            pass

    os.environ.setdefault("TRUSTMPC_COMPILE", "lazy")  # Worker processes inherit it.
    # Numba raises this event only for code that is not in its cache.
    with event.install_listener("numba:compile", Announcer()), compiling_in_parallel():
        yield
