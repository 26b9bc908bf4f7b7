"""However a command fails, the user gets one message and a non-zero exit."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import typer

from trustmpc.cli.terminal import say
from trustmpc.errors import TrustMPCError

INTERRUPTED = 130


def plain_failures(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's exceptions into messages. TRUSTMPC_DEBUG=1 lets the traceback through."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with _reliable_ctrl_c():
                command(**arguments)
        except (typer.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("TRUSTMPC_DEBUG"):
                raise
            stopped = isinstance(error, KeyboardInterrupt)
            say("Interrupted." if stopped else f"Error: {_describe(error)}")
            raise typer.Exit(INTERRUPTED if stopped else 1) from None

    return run


@contextmanager
def _reliable_ctrl_c() -> Iterator[None]:
    """End in KeyboardInterrupt after a Ctrl-C, which imports disguise and the compiler can lose."""
    running, pressed, repeats = True, False, []

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        if running:
            raise KeyboardInterrupt

    def repeat_if_lost(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            repeats.append(threading.Timer(0.01, _thread.interrupt_main))
            repeats[-1].start()
        else:
            hook(unraisable)

    handler, hook = signal.signal(signal.SIGINT, interrupt), sys.unraisablehook
    sys.unraisablehook = repeat_if_lost
    try:
        yield
    finally:
        running = False
        for repeat in repeats:
            repeat.join()
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook
        if pressed:
            raise KeyboardInterrupt


def _describe(error: BaseException) -> str:
    if isinstance(error, TrustMPCError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer steps or channels, or a shorter --horizon"
    return f"unexpected {type(error).__name__}: {error}; set TRUSTMPC_DEBUG=1 for the traceback"
