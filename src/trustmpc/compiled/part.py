"""The base class of everything that runs inside a step."""

import copy
import ctypes
import gc
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from types import MethodType
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar, cast, get_origin

import numpy as np
from numba import njit, types

from trustmpc.compiled.bridge import Addressed, PartType, Slot, SlotTable
from trustmpc.compiled.caching import KERNEL_RULES, OPTIONS, cached, is_cached
from trustmpc.compiled.naming import Saved
from trustmpc.compiled.pickling import SharedArray
from trustmpc.errors import TrustMPCError

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

Kept: TypeAlias = Annotated[T, "kept"]
"""Marks a field that lasts between steps. It is saved, and `reset` restores its first value."""

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean, None: types.none}
_NO_BYTES = ctypes.c_char * 0

BLANK_TABLES: dict[type["Part"], np.ndarray] = {}
"""For each class in use, the table of a new part. It holds only the addresses of its kernels."""


def kernel(method: Method) -> Method:
    """Compile a method of a part, for the types in its annotations."""
    return cast(Method, _Kernel(method))


def in_python(method: Method) -> Method:
    """Let kernels call a plain method, such as a solver's. It takes only parts, returns nothing."""
    method.in_python = True  # type: ignore[attr-defined]
    return method


class Part(Addressed):
    """An object whose annotated fields are shared between Python and its compiled methods.

    A field is a float, an int, a bool, an array (see `trustmpc.arrays`) or another part. Python
    owns the memory: kernels write into arrays and never make one. Read-only arrays are constants,
    which copies of the part share.
    """

    saved: ClassVar[Saved] = Saved()
    """The names of its `Kept` fields in saved files."""
    shared_by_copies: ClassVar[tuple[str, ...]] = ()
    """Plain attributes that a copy refers to, and does not duplicate, such as a user's policy."""

    _numba_type_: ClassVar[PartType] = PartType("Part", ())
    _slots: ClassVar[dict[str, Slot]] = {}
    _fields: ClassVar[dict[str, "_Field"]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _inner_parts: ClassVar[tuple[str, ...]] = ()
    _table: np.ndarray
    _first_values: dict[str, Any]

    def __init_subclass__(cls) -> None:
        cls._slots, cls._fields = dict(cls._slots), dict(cls._fields)
        cls.saved = cls.saved.under(super(cls, cls).saved)  # type: ignore[misc]

        for field, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if get_origin(annotation) is ClassVar:
                continue
            slot = cls._slots[field] = Slot(_size(cls._slots), _numba_type(annotation))
            if field in vars(cls):
                cls._defaults = cls._defaults | {field: vars(cls)[field]}
            kind = _Reference if isinstance(slot.type, types.Array | PartType) else _Number
            cls._fields[field] = kind(field, slot, "kept" in _notes(annotation))
            setattr(cls, field, cls._fields[field])
            if isinstance(slot.type, PartType):
                cls._inner_parts += (field,)

        for method, member in vars(cls).items():
            runs_in_python = hasattr(member, "in_python")
            if runs_in_python or isinstance(member, _Kernel):
                signature = _signature(member if runs_in_python else member.function)
                slot = Slot(_size(cls._slots), signature, is_method=True, in_python=runs_in_python)
                if cls._slots.setdefault(method, slot).type != signature:
                    raise TypeError(f"{cls.__name__}.{method} must keep its parent's annotations")
            elif method in cls._slots and method not in cls._fields:
                raise TypeError(f"{cls.__name__}.{method} needs its parent's decorator")

        # A name stands for one layout, in every process that a class may be sent to.
        parent = cls._numba_type_
        layout = hashlib.sha256(repr((parent.name, cls._slots)).encode()).hexdigest()[:16]
        name = f"{cls.__qualname__}_{layout}"
        cls._numba_type_ = PartType(name, (parent.name, *parent.ancestors))
        cls._slots = SlotTable(name, cls._slots)

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        part = super().__new__(cls)
        part._table = _blank_table(cls).copy()
        part._table[0] = id(part)
        part._address = _address_of(part._table)
        part._first_values = {}
        for name, value in cls._defaults.items():
            setattr(part, name, copy.copy(value))
            part._first_values.pop(name, None)  # The constructor may give it another.
        return part

    @classmethod
    def kernels(cls) -> list["_Kernel"]:
        """Return the compiled methods of this class, with those that it inherits."""
        members = (getattr(cls, name) for name in cls._slots)
        return [member for member in members if isinstance(member, _Kernel)]

    def _link(self, method: str) -> None:
        """Fill the empty slot of a kernel. Compiled code calls this when it meets one."""
        cls, index = type(self), self._slots[method].index
        self._table[index] = BLANK_TABLES[cls][index] = getattr(cls, method).address

    def check_complete(self) -> None:
        """Raise if any field here or inside holds no array or part, as kernels would crash."""
        for name, field in self._fields.items():
            if isinstance(field, _Reference) and name not in vars(self):
                cls = type(self).__name__
                raise TrustMPCError(f"{cls}.{name} has no value; assign it in {cls}.__init__")
            if field.kept and name not in self._first_values:
                self._first_values[name] = copy.copy(getattr(self, name))
        for inner in self.inner_parts().values():
            inner.check_complete()

    def entry_point(self, method: str) -> Callable[..., Any]:
        """Return a kernel without its type checks, for a hot caller that has made its own."""
        return MethodType(getattr(type(self), method).compiled.entry_point, self)

    def inner_parts(self) -> dict[str, "Part"]:
        """Return the parts that this one holds, by attribute."""
        return {name: getattr(self, name) for name in self._inner_parts}

    def walk(self) -> Iterator["Part"]:
        """Yield this part and every part inside it."""
        yield self
        for inner in self.inner_parts().values():
            yield from inner.walk()

    def kept(self) -> dict[str, Any]:
        """Return the values of this part's own `Kept` fields."""
        return {name: getattr(self, name) for name in self._first_values}

    def restore(self, values: dict[str, Any]) -> None:
        """Set this part's own `Kept` fields. Arrays are written in place, as parts share some."""
        for name, value in values.items():
            if isinstance(self._fields[name], _Number):
                setattr(self, name, value)
            else:
                getattr(self, name)[...] = value

    def out_of_range(self) -> list[str]:
        """Return the `Kept` fields whose values no run could have left.

        `load` refuses a file that has any. Kernels check no bounds, so a part overrides this if it
        indexes an array by a kept field, or loops from one to another.
        """
        return []

    def remembered(self) -> Any:
        """Return what it keeps in Python objects, as plain data to be saved, or None."""
        return None

    def recall(self, memory: Any) -> None:
        """Take back what `remembered` returned, unless that was None. `Kept` fields come first."""
        raise NotImplementedError

    def first_values(self) -> dict[str, Any]:
        """Return what `reset` gives this part's own `Kept` fields."""
        return dict(self._first_values)

    def take_over(self, old: Self) -> None:
        """Finish going on from a part of this class that was built with other arguments.

        `replace` calls this once it has handed over the `Kept` fields.
        """

    def reset(self) -> None:
        """Forget everything, here and in every part inside."""
        self.restore(self._first_values)
        for name in self._inner_parts:
            getattr(self, name).reset()

    def __getstate__(self) -> dict[str, Any]:
        own = {name: v for name, v in vars(self).items() if name != "_table"}
        numbers = (name for name, field in self._fields.items() if isinstance(field, _Number))
        state = own | {name: getattr(self, name) for name in numbers}
        return {name: SharedArray.wrap(value) for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._first_values = copy.deepcopy(state["_first_values"])  # Not a view of a mapped file.

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # A shallow copy would write into the original's arrays.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__new__(type(self))
        twin._table[1:] = self._table[1:]
        shared, attributes = ("_first_values", *self.shared_by_copies), vars(twin)
        for name, value in vars(self).items():
            is_array = type(value) is np.ndarray
            if name in shared or (is_array and not value.flags.writeable):
                attributes[name] = value
            elif is_array and name in self._fields:
                # Every backtest makes a copy, so arrays skip the checks that they have passed.
                array = attributes[name] = memo.setdefault(id(value), value.copy())
                twin._table[self._slots[name].index] = _address_of(array)
            elif name != "_table":
                setattr(twin, name, copy.deepcopy(value, memo))
        return twin


class _Field:
    """A field of a part, which writes itself into the part's table."""

    def __init__(self, name: str, slot: Slot, kept: bool) -> None:
        self.name, self.slot, self.kept = name, slot, kept

    def __set__(self, part: Part, value: Any) -> None:
        if self.kept and self.name not in part._first_values:
            part._first_values[self.name] = copy.copy(value)


class _Number(_Field):
    def __init__(self, name: str, slot: Slot, kept: bool) -> None:
        super().__init__(name, slot, kept)
        self.dtype = np.dtype(str(slot.type))
        self.position = slot.index * 8 // self.dtype.itemsize

    def __get__(self, part: Part | None, owner: type) -> Any:
        return self if part is None else part._table.view(self.dtype).item(self.position)

    def __set__(self, part: Part, value: Any) -> None:
        super().__set__(part, value)
        part._table.view(self.dtype)[self.position] = value


class _Reference(_Field):
    """An array or a part. It also lives in the instance, where Python reads it at full speed."""

    def __set__(self, part: Part, value: Any) -> None:
        index, wanted = self.slot.index, self.slot.type
        if isinstance(wanted, PartType):
            part._table[index] = value._address
        elif value.ndim == wanted.ndim and value.dtype == wanted.dtype.name and value.flags["C"]:
            part._table[index : index + self.slot.words] = (value.ctypes.data, *value.shape)
        else:
            raise TypeError(f"{type(part).__name__}.{self.name} must be an {wanted}")
        super().__set__(part, value)
        vars(part)[self.name] = value


class _Kernel:
    """A method that is compiled, or loaded from the cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's class may be pickled by value, and is then compiled again where it arrives.
        return _Kernel, (self.function,), {"owner": self.owner, "name": self.name}

    def __set_name__(self, owner: type[Part], name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, part: Part | None, owner: type) -> Any:
        return self if part is None else MethodType(self.dispatcher, part)

    @cached_property
    def dispatcher(self) -> Any:
        return self.compile()

    def compile(self) -> Any:
        if is_cached(self.function.__module__):
            dispatcher = cached(njit(**OPTIONS)(self.function))
        else:  # A user's kernel may use any of Numba's features.
            dispatcher = njit(**KERNEL_RULES)(self.function)
        signature = self.owner._slots[self.name].type
        with _collection_paused():
            dispatcher.compile(signature.return_type(self.owner._numba_type_, *signature.args))
        dispatcher.disable_compile()
        return dispatcher

    @property
    def compiled(self) -> Any:
        return next(iter(self.dispatcher.overloads.values()))

    @property
    def address(self) -> int:
        return self.compiled.library.get_pointer_to_function(self.compiled.fndesc.llvm_func_name)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """The compiler makes so many objects that searching them for garbage would slow it down."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _blank_table(cls: type[Part]) -> np.ndarray:
    """Return a class's entry in BLANK_TABLES, which its first use makes.

    All its kernels are compiled then, so that no step of a control loop ever waits. The command
    sets TRUSTMPC_COMPILE=lazy, which leaves each until it is first called. Many never are.
    """
    if cls not in BLANK_TABLES:
        table = np.zeros(_size(cls._slots), np.int64)
        if os.environ.get("TRUSTMPC_COMPILE") != "lazy":
            for each in cls.kernels():
                table[cls._slots[each.name].index] = each.address
        BLANK_TABLES[cls] = table
    return BLANK_TABLES[cls]


def _address_of(writable: Any) -> int:
    """Return an array's `ctypes.data` in less than half the time."""
    return ctypes.addressof(_NO_BYTES.from_buffer(writable))


def _size(slots: dict[str, Slot]) -> int:
    return 1 + sum(slot.words for slot in slots.values())


def _notes(annotation: Any) -> tuple[Any, ...]:
    return getattr(annotation, "__metadata__", ())


def _numba_type(annotation: Any) -> Any:
    notes = _notes(annotation)
    if notes and isinstance(notes[0], int):
        return types.Array(types.int64 if "int64" in notes else types.float64, notes[0], "C")
    plain = annotation.__origin__ if notes else annotation
    return _SCALARS.get(plain) or plain._numba_type_


def _signature(method: Callable[..., Any]) -> Any:
    annotations = inspect.get_annotations(method, eval_str=True)
    returned = _numba_type(annotations.pop("return"))
    return returned(*map(_numba_type, annotations.values()))
