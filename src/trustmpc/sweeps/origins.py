"""Tell users' code, which may change and may be on one machine only, from installed code."""

import hashlib
import sys
import sysconfig
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

SOURCE = hashlib.sha256(
    "".join(
        path.read_text("utf-8") for path in sorted(_PACKAGE.rglob("*.py"), key=Path.as_posix)
    ).encode()
).hexdigest()
"""A hash of trustmpc's own source. Its version number stays the same while someone edits it."""


def is_ours(module: str | None) -> bool:
    """Tell whether a module is part of trustmpc."""
    return str(module).partition(".")[0] == "trustmpc"


def is_users(module: str | None) -> bool:
    """Tell whether a module is a script, a notebook or Python source that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    path = file_of(module)
    return path.endswith(".py") and not is_ours(module) and not _is_installed(path)


def file_of(module: str) -> str:
    """Return the path of a loaded module, or "" if it has none."""
    # Reading the attribute would wake modules that load lazily.
    return getattr(sys.modules[module], "__dict__", {}).get("__file__") or ""


@cache
def _is_installed(path: str) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(Path(path).parts)
    return bool(in_packages) or Path(path).is_relative_to(sysconfig.get_path("stdlib"))
