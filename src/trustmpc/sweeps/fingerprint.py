"""Hash whatever decides a result, in the same way in every process.

A pickle will not do. It names a function without its code, and its bytes depend on the order of
sets, on line numbers and on which equal objects happen to be one object.
"""

import copyreg
import dis
import hashlib
import importlib
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from trustmpc.controllers import Controller
from trustmpc.sweeps.origins import SOURCE, file_of, is_ours, is_users

_NUMERICAL_PACKAGES = ("clarabel", "daqp", "numba", "numpy", "pandas", "scipy")


def fingerprint(*values: Any) -> str:
    """Return a hash of data and code. Users' code counts with every value that it refers to.

    Examples
    --------
    >>> fingerprint(lambda x: 2 * x) == fingerprint(lambda x: 3 * x)
    False
    """
    digest = _Digest({})
    try:
        digest.add(values)
    except Exception as error:
        warnings.warn(
            f"some runs cannot be resumed, as it cannot be told whether they changed ({error}); "
            "keep such objects out of controllers and scenarios",
            stacklevel=2,
        )
        return uuid.uuid4().hex
    return digest.hash.hexdigest()[:32]


@cache
def library_fingerprint() -> str:
    """Return a hash of trustmpc and the packages that compute for it."""
    return fingerprint(SOURCE, [version(name) for name in _NUMERICAL_PACKAGES])


class _Digest:
    def __init__(self, code_seen: dict[int, tuple[int, Any]]) -> None:
        self.hash, self.code_seen = hashlib.sha256(), code_seen
        self.open: list[int] = []

    def add(self, value: Any) -> None:
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, float, complex, str):
            self._write("value", repr(value).encode())
        elif kind is bytes:
            self._write("bytes", value)
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._write(f"{value.dtype}{value.shape}", value.tobytes())
        elif kind in (set, frozenset):
            self._write("set", b"".join(sorted(map(self._apart, value))))
        elif id(value) in self.code_seen:
            self._write(f"code {self.code_seen[id(value)][0]}")
        elif id(value) in self.open:
            self._write(f"cycle {self.open.index(id(value))}")
        else:
            if isinstance(value, type | FunctionType | ModuleType):
                self.code_seen[id(value)] = len(self.code_seen), value
            self.open.append(id(value))
            self._write(f"({kind.__name__}")
            for part in _parts(value):
                self.add(part)
            self._write(")")
            self.open.pop()

    def _write(self, label: str, data: bytes = b"") -> None:
        self.hash.update(f"{label} {len(data)} ".encode())
        self.hash.update(data)

    def _apart(self, value: Any) -> bytes:
        digest = _Digest(dict(self.code_seen))
        digest.add(value)
        return digest.hash.digest()


def _parts(value: Any) -> Any:
    """Return the things that make a value what it is."""
    if type(value) in (list, tuple):
        return value
    if type(value) in (dict, MappingProxyType):
        return value.items()
    if isinstance(value, ModuleType):
        return _members(value) if is_users(value.__name__) else _release(value.__name__)
    if isinstance(value, type | FunctionType) and _is_installed(value):
        # A closure or a lambda that a library made is not identified by its name.
        unnamed = "<" in value.__qualname__
        held = [getattr(value, "__code__", None), _closure(value)] if unnamed else []
        return value.__qualname__, _release(value.__module__), held
    if isinstance(value, type):
        return value.__name__, value.__bases__, _members(value)
    if isinstance(value, FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__
        return value.__code__, defaults, _closure(value), vars(value), list(_referred_to(value))
    if isinstance(value, CodeType):
        arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
        return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments
    if isinstance(value, Controller):
        return type(value), value.__getstate__() | {"loop": None}
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if hasattr(value, "__objclass__") and hasattr(value, "__get__"):
        return value.__objclass__, value.__name__
    if "__wrapped__" in getattr(value, "__dict__", ()) or type(value) in (
        staticmethod,
        classmethod,
    ):
        return [value.__wrapped__]
    reducer = copyreg.dispatch_table.get(type(value))
    recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return recipe, getattr(value, "__module__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _is_installed(code: type | FunctionType) -> bool:
    if is_users(code.__module__):
        return False
    if isinstance(code, type):
        return True
    # `functools.wraps` and `exec` can give a user's function the name of any module.
    home: Any = code.__globals__.get("__name__")
    return not is_users(home) and code.__globals__ is getattr(sys.modules[home], "__dict__", None)


def _members(owner: type | ModuleType) -> list[tuple[str, Any]]:
    """List what a class or module defines, without the interpreter's own records."""
    return sorted(
        (name, member)
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    )


def _closure(function: Any) -> list[Any]:
    values = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            values.append(cell.cell_contents)
    return values


def _referred_to(function: FunctionType) -> Iterator[Any]:
    """Yield the globals that a function reads and the modules that it imports."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield function.__globals__.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                package = function.__globals__.get("__package__")
                for name in (step.argval, f".{step.argval}"):
                    with suppress(ImportError, TypeError, ValueError):
                        yield importlib.import_module(name, package)
                        break


@cache
def _release(module: str) -> tuple[Any, ...]:
    """Identify an installed module by its package's version and its own file."""
    if is_ours(module):
        return (module,)
    package, path = sys.modules.get(module.partition(".")[0]), Path(file_of(module))
    source = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    return module, str(getattr(package, "__version__", "")), hashlib.sha256(source).digest()
