"""Replace a file in one move."""

import os
import secrets
import stat
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from trustmpc.errors import DataError

# A draft this many seconds old was left by a kill. A younger one may be another save's.
ABANDONED_AFTER = 3600


def replace_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file so that, whenever the process or the power fails, it is all old or all new."""
    target = Path(path).resolve()  # A link stays a link.
    if not target.parent.is_dir():
        raise DataError(f"there is no folder {target.parent}; make it, or save elsewhere")
    old = target.stat() if target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise DataError(f"{path} is a folder or a device; pass the name of a file")

    draft = target.with_name(f".trustmpc-{secrets.token_hex(8)}.tmp")
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old and os.name == "posix":
                for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError):  # Only root may give a file away.
                        os.fchown(file.fileno(), owner, group)
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _remove_abandoned(target.parent, int(time.time() // ABANDONED_AFTER))

    # The new name lasts only once its folder is on the disk. Not every system can sync one.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@lru_cache
def _remove_abandoned(folder: Path, hour: int) -> None:
    """Remove old drafts, once an hour, as listing a large folder takes longer than a save."""
    for draft in folder.glob(f".trustmpc-{'[0-9a-f]' * 16}.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER:
                draft.unlink()
