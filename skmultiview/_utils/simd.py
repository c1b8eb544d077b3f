"""A numba type for 32 float32 values, with which kernels work on 32 hidden states at once.

LLVM maps it onto several of whatever vector registers the machine has, which hides their latency.
Unlike a loop left to the auto-vectoriser, it keeps sums in registers and has no scalar remainder.
Operators take vectors or scalars. The functions on vectors work only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .typing import Array

LANES = 32
Vector: TypeAlias = Any

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_CACHE_LINE = 16  # In floats.
_SMALL = 2**13  # Aligning fewer floats than this takes longer than it saves.

#: Compiles a small function into the kernels that call it.
inlined: Any = njit(forceinline=True, error_model="numpy")


def padded(count: Any) -> Any:
    """Round a number of states up to whole vectors."""
    return -(-count // LANES) * LANES


def staggered(width: int) -> int:
    """Return a row length of an odd number of cache lines, so that rows share no cache set."""
    return width | _CACHE_LINE


def aligned(*shape: int, allocate: Callable[..., Array] = np.zeros) -> Array:
    """Return a float32 array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape)
    if size <= _SMALL:
        return allocate(shape, np.float32)
    buffer = allocate(size + _CACHE_LINE, np.float32)
    start = -buffer.__array_interface__["data"][0] // 4 % _CACHE_LINE
    return buffer[start : start + size].reshape(shape)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Broadcast the scalars among some arguments."""

    def broadcast(scalar: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(0))

    return [
        value if kind == _vector else broadcast(context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _call(builder: Any, name: str, *arguments: Any, result: Any = _FLOATS, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, **options)


def _operation(emit: Callable[..., Any], result: Any = _vector) -> Any:
    """Make a function for kernels from ``emit(builder, *vectors)``, which builds its LLVM IR."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature.args, arguments))

    definitions = [
        lambda _, a: (result(a), lower),
        lambda _, a, b: (result(a, b), lower),
        lambda _, a, b, c: (result(a, b, c), lower),
        lambda _, a, b, c, d: (result(a, b, c, d), lower),
    ]
    return intrinsic(definitions[emit.__code__.co_argcount - 2])


def _define_operator(symbol: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _vectors(context, builder, signature.args, arguments)
        return getattr(builder, instruction)(*vectors, flags=("contract",))

    type_callable(symbol)(lambda _: lambda a, b: _vector if _vector in (a, b) else None)
    for other in (_vector, types.Number, types.Boolean):
        lower_builtin(symbol, _vector, other)(lower)
    lower_builtin(symbol, types.Number, _vector)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    assert array_type.dtype == types.float32
    array = context.make_array(array_type)(context, builder, arguments[0])
    pairs = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


_intrinsic: Any = intrinsic  # Its own annotation does not drop the typing context.


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the vector that starts at ``array[index]``. No bounds are checked."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=4)

    return _vector(array, index), lower


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the vector that starts at ``array[index]``."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        [vector] = _vectors(context, builder, [value], arguments[2:])
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    return types.none(array, index, value), lower


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _any_less(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _sum(builder: Any, a: Any) -> Any:
    zero = _FLOATS.element(-0.0)
    return _call(builder, "vector.reduce.fadd", zero, a, result=zero.type, fastmath=("reassoc",))


def _max(builder: Any, a: Any) -> Any:
    return _call(builder, "vector.reduce.fmax", a, result=_FLOATS.element, fastmath=("nnan",))


def _exponent(builder: Any, a: Any) -> Any:
    biased = builder.lshr(builder.bitcast(a, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.sitofp(builder.sub(biased, _INTEGERS(_EXPONENT_BIAS)), _FLOATS)


def _mantissa(builder: Any, a: Any) -> Any:
    bits = builder.and_(builder.bitcast(a, _INTEGERS), _INTEGERS(2**_MANTISSA_BITS - 1))
    return builder.bitcast(builder.or_(bits, _INTEGERS(_EXPONENT_BIAS << _MANTISSA_BITS)), _FLOATS)


def _power_of_two(builder: Any, a: Any) -> Any:
    biased = builder.add(builder.fptosi(a, _INTEGERS), _INTEGERS(_EXPONENT_BIAS))
    return builder.bitcast(builder.shl(biased, _INTEGERS(_MANTISSA_BITS)), _FLOATS)


splat = _operation(lambda builder, a: a)
sqrt = _operation(lambda builder, a: _call(builder, "sqrt", a))
floor = _operation(lambda builder, a: _call(builder, "floor", a))
absolute = _operation(lambda builder, a: _call(builder, "fabs", a))
copysign = _operation(lambda builder, a, b: _call(builder, "copysign", a, b))
minimum = _operation(lambda builder, a, b: _if_less(builder, a, b, a, b))
maximum = _operation(lambda builder, a, b: _if_less(builder, b, a, a, b))
if_less = _operation(_if_less)
any_less = _operation(_any_less, types.boolean)
sum_lanes = _operation(_sum, types.float32)
max_lanes = _operation(_max, types.float32)
#: A positive float is ``mantissa(a) * power_of_two(exponent(a))``, with a mantissa in [1, 2).
exponent = _operation(_exponent)
mantissa = _operation(_mantissa)
power_of_two = _operation(_power_of_two)
