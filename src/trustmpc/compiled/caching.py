"""Compile options, and a disk cache that never runs old or damaged code."""

import hashlib
import pickle
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from trustmpc.compiled.pipeline import ShortCompiler

# Without Numba's runtime a kernel counts no references and cannot allocate. Under NumPy's error
# model a division by zero gives inf or NaN, which the kernels check for.
KERNEL_RULES: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
OPTIONS = KERNEL_RULES | {"pipeline_class": ShortCompiler}

_CHECKSUM = hashlib.sha256().digest_size
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (trustmpc[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def cached(dispatcher: Any) -> Any:
    """Keep a function's compiled code on disk. With no writable folder, each process compiles."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
        dispatcher._cache.allocates = dispatcher.targetoptions.get("_nrt", True)
    return dispatcher


class _Cache(FunctionCache):
    """Numba's cache, in Numba's choice of folder, with no index that could name the wrong file.

    A file's name covers all that its code depends on, and its content starts with a checksum. So
    a file that is stale, torn or unreadable is a miss, and a failed write costs only time.
    """

    allocates = True

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba first imports all of its compiler, a quarter of a cold start. Only code that
        # allocates needs any of that, to set up the runtime.
        load = super().load_overload if self.allocates else self._load_overload
        return load(signature, context)

    def _path(self, signature: Any, codegen: Any) -> Path:
        function, config = self._py_func, numba.config
        built_by = sys.version, numba.__version__, codegen.magic_tuple()
        variant = repr((str(signature), built_by, bool(config.BOUNDSCHECK), int(config.OPT)))
        name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        key = f"{fingerprint(function.__module__)}-{_digest(variant.encode()).hex()[:16]}"
        return Path(self.cache_path, f"{name}-{key}.nbc")

    def _load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            data = path.read_bytes()
            if data[:_CHECKSUM] == _digest(path.name.encode() + data[_CHECKSUM:]):
                return self._impl.rebuild(context, pickle.loads(data[_CHECKSUM:]))
        return None

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path, code = self._path(signature, compiled.codegen), dumps(self._impl.reduce(compiled))
        name, source, _ = path.name.rsplit("-", 2)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_digest(path.name.encode() + code) + code)
            for other in path.parent.glob(f"{name}-*.nb[ci]"):
                if source not in other.name:  # It was compiled from an earlier source.
                    other.unlink()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def is_cached(module: str) -> bool:
    """Tell whether the kernels of a module are kept on disk: a user's may have no file."""
    return module.startswith("trustmpc.")


@cache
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
    source, imported = _file(module).read_bytes(), set()
    for parent, names in _IMPORT.findall(source.decode()):
        imported.add(parent)
        if _file(parent).name == "__init__.py":  # What comes from a package may be a module.
            members = (f"{parent}.{name}" for name in re.findall(r"\b[a-z]\w*", names))
            imported |= {member for member in members if _file(member).is_file()}
    return source, sorted(imported)


@cache
def _file(module: str) -> Path:
    path = _ROOT.joinpath(*module.split("."))
    package = path / "__init__.py"  # A folder with only a cache in it is no package.
    return package if package.is_file() else path.with_suffix(".py")
