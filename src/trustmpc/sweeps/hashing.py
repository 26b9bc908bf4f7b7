"""Hash whatever decides a result, in the same way in every process."""

import dis
import importlib
import sys
import sysconfig
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

_STDLIB = sysconfig.get_path("stdlib")
_FILES = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
SOURCE = sha256("".join(path.read_text("utf-8") for path in _FILES).encode()).hexdigest()
"""A hash of trustmpc's own source. Its version number stays the same while someone edits it."""


def content_hash(*values: Any) -> str:
    """Return a hash of data and code. Users' code counts with every value that it refers to."""
    try:
        return _Hasher({}).of(values)
    except Exception as error:
        fix = "keep such objects out of controllers and scenarios"
        warnings.warn(f"runs that cannot be hashed cannot be resumed: {error}; {fix}", stacklevel=2)
        return uuid.uuid4().hex


def is_users(module: str | None) -> bool:
    """Tell whether a module is a script, a notebook or Python source that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    path = _file_of(module)
    installed = path.startswith(_STDLIB) or "site-packages" in path or "dist-packages" in path
    return path.endswith(".py") and not (installed or is_ours(module))


def is_ours(module: str | None) -> bool:
    return str(module).partition(".")[0] == "trustmpc"


class _Hasher(cloudpickle.Pickler):
    """A pickler whose bytes depend on no line number, order of a set or identity of equal data."""

    def __init__(self, seen: dict[int, tuple[int, Any]]) -> None:
        self.hash, self.seen = sha256(), seen
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=4)
        self.fast = True  # No memo. `seen` ends cycles in its place.

    def of(self, value: Any) -> str:
        self.dump(value)
        return self.hash.hexdigest()[:32]

    def persistent_id(self, value: Any) -> Any:
        """Return what is pickled in place of a value, or None to pickle it as it is."""
        if type(value) in (set, frozenset):
            return sorted(_Hasher(dict(self.seen)).of(member) for member in value)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.dtype.descr, value.shape, value.tobytes()
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            body = value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            return arguments, body
        if not hasattr(value, "__dict__"):
            return None
        if id(value) in self.seen:
            return self.seen[id(value)][0]
        self.seen[id(value)] = len(self.seen), value
        if isinstance(value, ModuleType):
            return _members(value) if is_users(value.__name__) else _release(value.__name__)
        if isinstance(value, type | FunctionType):
            return _definition(value)
        if isinstance(value, MethodType | partial) or is_users(type(value).__module__):
            return None  # Unlike a library's cache or compiler, it is more than what it wraps.
        wrapped = vars(value).get("func" if type(value) is cached_property else "__wrapped__")
        return None if wrapped is None else [wrapped]


def _definition(code: Any) -> tuple[Any, ...]:
    """Return what makes a class or a function what it is: its name, if it is installed."""
    if isinstance(code, type):
        if is_users(code.__module__):
            return code.__name__, code.__bases__, _members(code)
        return code.__qualname__, _release(code.__module__)
    # `functools.wraps` and `exec` can give a user's function the name of any module.
    home = code.__globals__.get("__name__")
    if is_users(home) or code.__globals__ is not getattr(sys.modules[home], "__dict__", None):
        defaults = code.__defaults__, code.__kwdefaults__
        return code.__code__, defaults, code.__closure__, vars(code), list(_referred_to(code))
    # A library's closure or lambda, or its wrapper of a user's function, is more than its name.
    unnamed = "<" in code.__qualname__ or is_users(code.__module__)
    return code.__qualname__, _release(home), unnamed and (code.__code__, code.__closure__)


def _members(owner: type | ModuleType) -> list[tuple[str, Any]]:
    """List what a class or module defines, without the interpreter's own records."""
    members, hidden = sorted(vars(owner).items()), ("__", "_abc_")
    return [(n, m) for n, m in members if type(m) is FunctionType or not n.startswith(hidden)]


def _referred_to(function: FunctionType) -> Iterator[Any]:
    """Yield the globals that a function reads and the modules that it imports."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield function.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                for name in (step.argval, f".{step.argval}"):
                    with suppress(ImportError, TypeError, ValueError):
                        yield importlib.import_module(name, function.__globals__.get("__package__"))
                        break


@cache
def _release(module: str) -> tuple[Any, ...]:
    """Identify an installed module by its package's version and its own file."""
    package, path = sys.modules.get(module.partition(".")[0]), Path(_file_of(module))
    source = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    return module, str(getattr(package, "__version__", "")), sha256(source).digest()


def _file_of(module: str) -> str:
    return getattr(sys.modules[module], "__dict__", {}).get("__file__") or ""  # Wakes no lazy one.
