"""A numba type for one value in each of several grid cells, held in vector registers.

LLVM's own vectoriser keeps neither a whole time loop nor a block of a matrix product in registers. With this
type the kernels say so outright, and still read as ordinary arithmetic.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from ctrl_momentum.compiled.internals import data_pointer
from ctrl_momentum.compiled.jit import OPTIONS

#: Cells that advance together: four AVX-512 registers, or a number that fits the smaller register files.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 8
#: Lets LLVM fuse a multiplication and an addition, and nothing else that would change a result.
MAY_FUSE = ("contract",)
_FLOAT_BYTES, _CACHE_LINE_BYTES = 8, 64
_MANTISSA_BITS = 52


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")

    @property
    def vector(self) -> Any:
        """The same type in LLVM."""
        return ir.VectorType(ir.DoubleType(), self.width)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


def _spread(builder: Any, value: Any, kind: Lanes) -> Any:
    """A float in every lane."""
    empty, index = kind.vector(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, value, index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, kind.width)([0] * kind.width))


def _signature(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Type and code for an operation on lanes, where a plain number counts as that number in every lane."""
    result = next(kind for kind in kinds if isinstance(kind, Lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [value if value.type == result.vector else _spread(builder, value, result) for value in values]
        return emit(builder, *vectors)

    # numba converts each argument to the type that the signature asks for.
    return result(*(kind if isinstance(kind, Lanes) else types.float64 for kind in kinds)), generate


def _define(function: Any, emit: Callable[..., Any]) -> None:
    binary = intrinsic(lambda context, a, b: _signature(emit, a, b))

    @overload(function, jit_options={"forceinline": True, **OPTIONS})
    def choose(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: binary(a, b)) if isinstance(a, Lanes) or isinstance(b, Lanes) else None


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=MAY_FUSE)


_define(operator.add, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(np.minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_define(np.maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def pick(context: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` where a <= b, and `no` elsewhere and where either is NaN."""
    return _signature(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<=", a, b), x, y), a, b, yes, no)


def _call(builder: Any, operation: str, result: Any, value: Any) -> Any:
    """Call one of LLVM's own operations on a vector."""
    name, module = f"llvm.{operation}.v{value.type.count}f64", builder.module
    function = module.globals.get(name) or ir.Function(module, ir.FunctionType(result, [value.type]), name)
    return builder.call(function, [value])


@intrinsic
def absolute(context: Any, a: Any) -> Any:
    return _signature(lambda builder, a: _call(builder, "fabs", a.type, a), a)


@intrinsic
def square_root(context: Any, a: Any) -> Any:
    return _signature(lambda builder, a: _call(builder, "sqrt", a.type, a), a)


@intrinsic
def largest(context: Any, a: Any) -> Any:
    """The greatest of the lanes, as a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", ir.DoubleType(), *values)

    return types.float64(a), generate


@intrinsic
def _exponent_bits(context: Any, a: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        whole = ir.VectorType(ir.IntType(64), a.type.count)
        return builder.bitcast(builder.shl(builder.bitcast(a, whole), whole([_MANTISSA_BITS] * whole.count)), a.type)

    return _signature(emit, a)


# Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 1023
# ln 2 in two parts, so that a whole multiple of the first is exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
# A little below this the result is denormal, which the exponent's bits alone cannot express.
_LEAST_EXPONENT = -700.0
_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@overload(np.exp, jit_options={"forceinline": True, **OPTIONS})
def _exp(x):  # type: ignore[no-untyped-def]
    """exp to 2e-16 for arguments up to 709. Without Intel's SVML, LLVM would call the C library once per lane."""

    def series(x):  # type: ignore[no-untyped-def]
        x = np.maximum(x, _LEAST_EXPONENT)
        rounded = x * _LOG2_E + _ROUNDER
        twos = rounded - _ROUNDER
        rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
        total = rest * _SERIES[0] + _SERIES[1]
        for k in range(2, len(_SERIES)):
            total = total * rest + _SERIES[k]
        return total * _exponent_bits(rounded)

    return series if isinstance(x, Lanes) else None


def emit_first_row(context: Any, builder: Any, kind: Any, array: Any, like: Lanes) -> Any:
    """The address of a contiguous array, as that of a sequence of vectors."""
    return builder.bitcast(data_pointer(context, builder, kind, array), like.vector.as_pointer())


def emit_load(builder: Any, first: Any, row: Any) -> Any:
    return builder.load(builder.gep(first, [row]), align=_FLOAT_BYTES)


@intrinsic(prefer_literal=True)
def zeros(context: Any, width: Any) -> Any:
    """Zero in each of a constant number of lanes."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = Lanes(width.literal_value)
    return kind(width), lambda *_: kind.vector([0.0] * kind.width)


@intrinsic
def load(context: Any, array: Any, row: Any, like: Any) -> Any:
    """Row `row` of a contiguous array whose last axis has as many lanes as `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, emit_first_row(context, builder, array, values[0], like), values[1])

    return like(array, types.intp, like), generate


@intrinsic
def store(context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = emit_first_row(context, builder, array, values[0], lanes)
        builder.store(values[2], builder.gep(first, [values[1]]), align=_FLOAT_BYTES)

    return types.void(array, types.intp, lanes), generate


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // _FLOAT_BYTES
    return buffer[start : start + size].reshape(shape)
