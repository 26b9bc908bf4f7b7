"""How compiled code sees a part. Only this package knows of Numba's low-level interfaces.

A part is a pointer to a table of 64-bit words. Word 0 is the Python object. Then each member has
its slot: a number, an array's address and shape, another part's table, or a method's address.
A subclass extends its parent's table, so a kernel is compiled once and serves every assembly.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast, lower_getattr_generic
from numba.core.imputils import lower_setattr_generic as lower_setattr
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

WORD = ir.IntType(64)


@dataclass(frozen=True)
class Slot:
    """Where a member lies in the table, and its Numba type (a signature, for a method)."""

    index: int
    type: Any
    is_method: bool = False
    in_python: bool = False

    @property
    def words(self) -> int:
        return 1 + getattr(self.type, "ndim", 0)


# Types hold only a name, since Numba pickles them into its cache.
LAYOUTS: dict[str, dict[str, Slot]] = {}


class SlotTable(dict[str, Slot]):
    """The slots of one class of part. Making one, or unpickling it, tells the compiler of them."""

    def __init__(self, name: str, slots: dict[str, Slot]) -> None:
        super().__init__(slots)
        self.name, LAYOUTS[name] = name, self
        for member, slot in slots.items():
            if slot.is_method:
                _register_method(member)

    def __reduce__(self) -> tuple[Any, ...]:
        return SlotTable, (self.name, dict(self))


class Addressed:
    """Holds the address of its table, where compiled code can read it."""

    __slots__ = ("_address",)
    _address: int


class PartType(types.Type):
    """The Numba type of one class of part."""

    def __init__(self, name: str, ancestors: tuple[str, ...]) -> None:
        super().__init__(name)
        self.ancestors = ancestors

    def can_convert_to(self, typingctx: Any, other: Any) -> Any:
        return Conversion.safe if other.name in self.ancestors else None


@register_model(PartType)
class _PartModel(models.PrimitiveModel):
    def __init__(self, manager: Any, part_type: PartType) -> None:
        super().__init__(manager, part_type, WORD.as_pointer())


@unbox(PartType)
def _unbox_part(part_type: PartType, part: Any, c: Any) -> Any:
    # The address is the one slot of `Addressed`. Reading it by name would take a tenth of a step.
    slot = cgutils.pointer_add(c.builder, part, object.__basicsize__, c.pyapi.pyobj.as_pointer())
    address = c.pyapi.long_as_voidptr(c.builder.load(slot))
    return NativeValue(c.builder.bitcast(address, WORD.as_pointer()))


@lower_cast(PartType, PartType)
def _cast_to_ancestor(context: Any, builder: Any, source: Any, target: Any, table: Any) -> Any:
    return table


@infer_getattr
class _Members(AttributeTemplate):
    key = PartType

    def generic_resolve(self, part_type: PartType, name: str) -> Any:
        slot = LAYOUTS[part_type.name].get(name)
        if slot is None or not slot.is_method:
            return slot and slot.type
        signature = slot.type.replace(recvr=part_type)

        class Method(AbstractTemplate):
            key = (PartType, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return signature

        return types.BoundFunction(Method, part_type)


def _word(builder: Any, table: Any, index: int, kind: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(table, [WORD(index)]), kind.as_pointer())


def _view(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    """Make an array over memory that Python owns. Numba's helpers take far longer to compile."""
    strides, size = [WORD(8)], shape[0]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
        size = builder.mul(size, length, flags=["nsw"])
    members = {"data": data, "nitems": size, "itemsize": WORD(8)}
    members["shape"] = cgutils.pack_array(builder, shape)
    members["strides"] = cgutils.pack_array(builder, strides)
    model = context.data_model_manager[array_type]
    array = model.get_value_type()(None)
    for name, value in members.items():
        array = builder.insert_value(array, value, model.get_field_position(name))
    return array


@lower_getattr_generic(PartType)
def _get_field(context: Any, builder: Any, part_type: PartType, table: Any, name: str) -> Any:
    slot = LAYOUTS[part_type.name][name]
    if not isinstance(slot.type, types.Array):
        pointer = _word(builder, table, slot.index, context.get_data_type(slot.type))
        return context.unpack_value(builder, slot.type, pointer)
    entry = context.get_data_type(slot.type.dtype)
    data = builder.load(_word(builder, table, slot.index, entry.as_pointer()))
    shape = [builder.load(_word(builder, table, slot.index + i)) for i in range(1, slot.words)]
    return _view(context, builder, slot.type, data, shape)


@lower_setattr(PartType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    slot = LAYOUTS[signature.args[0].name][name]
    if not isinstance(slot.type, types.Number | types.Boolean):
        raise TypeError(f"a kernel cannot rebind {name}; write into it instead")
    value = context.cast(builder, values[1], signature.args[1], slot.type)
    pointer = _word(builder, values[0], slot.index, context.get_data_type(slot.type))
    context.pack_value(builder, slot.type, value, pointer)


@cache
def _register_method(name: str) -> None:
    """Let kernels call the method `name` of any part that has one."""

    @lower_builtin((PartType, name), PartType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = LAYOUTS[signature.args[0].name][name]
        if slot.in_python:
            return _call_python(context, builder, name, values)
        convention, returned = context.call_conv, signature.return_type
        function = convention.get_function_type(returned, signature.args)
        entry = _word(builder, values[0], slot.index, function.as_pointer())
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(entry))):
            _link(context, builder, name, values[0])
        address = builder.load(entry)
        status, value = convention.call_function(builder, address, returned, signature.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value


def _link(context: Any, builder: Any, name: str, table: Any) -> None:
    """Have Python fill the slot of a kernel that has not been compiled yet."""
    python = context.get_python_api(builder)
    part = builder.load(_word(builder, table, 0, python.pyobj))
    kind = ir.FunctionType(python.pyobj, [python.pyobj, python.cstring, python.cstring], True)
    call = cgutils.get_or_insert_function(builder.module, kind, "PyObject_CallMethod")
    texts = [context.insert_const_string(builder.module, text) for text in ("_link", "s", name)]
    _discard(context, builder, builder.call(call, [part, *texts]))


def _call_python(context: Any, builder: Any, name: str, tables: Any) -> Any:
    # Kernels never release the GIL, so they may call the interpreter directly.
    python = context.get_python_api(builder)
    part, *arguments = (builder.load(_word(builder, table, 0, python.pyobj)) for table in tables)
    method = builder.load(_interned(context, builder, name))
    kind = ir.FunctionType(python.pyobj, [python.pyobj, python.pyobj], var_arg=True)
    call = cgutils.get_or_insert_function(builder.module, kind, "PyObject_CallMethodObjArgs")
    _discard(context, builder, builder.call(call, [part, method, *arguments, python.pyobj(None)]))
    return context.get_dummy_value()


def _discard(context: Any, builder: Any, returned: Any) -> None:
    """Drop what a Python method returned, or pass on what it raised."""
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
        context.call_conv.return_exc(builder)
    context.get_python_api(builder).decref(returned)


def _interned(context: Any, builder: Any, name: str) -> Any:
    """Return where a method's name is kept as a Python string, which the first call makes.

    A new string for each call would miss Python's cache of attributes, and be far slower.
    """
    python, module = context.get_python_api(builder), builder.module
    kept = cgutils.add_global_variable(module, python.pyobj, module.get_unique_name("method_name"))
    kept.linkage, kept.initializer = "internal", python.pyobj(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(kept))):
        kind = ir.FunctionType(python.pyobj, [python.cstring])
        intern = cgutils.get_or_insert_function(module, kind, "PyUnicode_InternFromString")
        builder.store(builder.call(intern, [context.insert_const_string(module, name)]), kept)
    return kept


@intrinsic
def flat(typingctx: Any, array_type: Any) -> Any:
    """In a kernel, view a contiguous array as a vector, so that one loop can run over it all."""
    if array_type.layout != "C":
        return None
    vector_type = array_type.copy(ndim=1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(array_type)(context, builder, values[0])
        return _view(context, builder, vector_type, array.data, [array.nitems])

    return vector_type(array_type), generate
