"""Check where a command will write before it does any work."""

import os
from collections.abc import Iterable
from pathlib import Path

from trustmpc.errors import TrustMPCError

HTML = (".html", ".htm")


def check_output(
    path: Path | None, inputs: Iterable[Path | None] = (), replaces: tuple[str, ...] | None = HTML
) -> None:
    """Refuse a path that cannot be written, or that would destroy an input.

    A file that exists may be replaced only if its suffix is in `replaces`, or that is None.
    """
    if path is None:
        return
    folder = path.resolve().parent
    if path.is_dir():
        fault = "it is a folder; give a file's name"
    elif not folder.is_dir():
        fault = f"there is no folder {folder}; make it first"
    elif path.exists() and any(p and p.exists() and path.samefile(p) for p in inputs):
        fault = "it is one of the inputs; give another name"
    elif path.exists() and replaces is not None and path.suffix.lower() not in replaces:
        fault = f"it exists and is not a {replaces[0]} file; give another name"
    elif not os.access(path if path.exists() else folder, os.W_OK):
        fault = "permission is denied; choose another place"
    else:
        return
    raise TrustMPCError(f"cannot write {path}: {fault}")
