"""However a command fails, the user gets one message and a non-zero exit."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import typer

from trustmpc.cli.terminal import say
from trustmpc.errors import TrustMPCError

INTERRUPTED = 130


def plain_failures(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's exceptions into messages. TRUSTMPC_DEBUG=1 lets the traceback through."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        interrupted = threading.Event()

        def interrupt(*_: object) -> NoReturn:
            # Imports and compiled code may pass this on as another exception, so it is noted here.
            interrupted.set()
            raise KeyboardInterrupt

        handler, hook = signal.signal(signal.SIGINT, interrupt), sys.unraisablehook
        sys.unraisablehook = _interrupt_again
        try:
            command(**arguments)
        except (typer.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("TRUSTMPC_DEBUG"):
                raise
            if interrupted.is_set() or isinstance(error, KeyboardInterrupt):
                say("Interrupted.")
                raise typer.Exit(INTERRUPTED) from None
            say(f"Error: {_describe(error)}")
            raise typer.Exit(1) from None
        finally:
            signal.signal(signal.SIGINT, handler)
            sys.unraisablehook = hook

    return run


def _interrupt_again(unraisable: Any) -> None:
    """Repeat a Ctrl-C that was lost because it landed in a callback, as of the compiler."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def _describe(error: BaseException) -> str:
    if isinstance(error, TrustMPCError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; use fewer steps or channels, or a shorter --horizon"
    return f"unexpected {type(error).__name__}: {error}; set TRUSTMPC_DEBUG=1 for the traceback"
