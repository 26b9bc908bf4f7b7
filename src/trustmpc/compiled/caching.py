"""Compile options, and the key that keeps Numba's disk cache from running old code."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# Without Numba's runtime a kernel counts no references and cannot allocate. Under NumPy's error
# model a division by zero gives inf or NaN, which the kernels check for.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (trustmpc[\w.]*) import", re.MULTILINE)


def cached(dispatcher: Any) -> Any:
    """Keep a function's compiled code on disk. With no writable folder, each process compiles."""
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def is_cached(module: str) -> bool:
    """Tell whether the kernels of a module are kept on disk: a user's may have no file."""
    return module.startswith("trustmpc.")


def fingerprint(module: str) -> str:
    """Hash a module's source with that of all it imports, since Numba watches only one file."""
    digest, modules = hashlib.sha256(), [module]
    for name in modules:
        source, imported = _read(name)
        digest.update(source)
        modules += [other for other in imported if other not in modules]
    return digest.hexdigest()[:16]


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    path = _ROOT.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    return source, sorted(set(_IMPORT.findall(source.decode())))
