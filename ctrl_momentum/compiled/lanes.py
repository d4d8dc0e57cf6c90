"""A value in each of several grid cells, held in vector registers. NumPy's arithmetic on it writes machine code.

Each operation rounds as NumPy's does, so a formula gives the same bits here as on arrays. The exceptions are `exp`,
`tanh` and `multiply_add`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

FLOAT, INTEGER, FLAG = ir.DoubleType(), ir.IntType(64), ir.IntType(1)


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """A float in each lane, or the truth of a comparison, which counts as 0 or 1. It is never changed in place."""

    def __init__(self, builder: ir.IRBuilder, vector: ir.Value) -> None:
        self.builder, self.vector = builder, vector

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *operands: Any, out: Any = None) -> Any:
        if how != "__call__" or ufunc not in OPERATIONS:
            return NotImplemented
        return OPERATIONS[ufunc](*map(self.like, operands))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return OPERATIONS[function](*map(self.like, operands)) if function in OPERATIONS else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("lanes have no truth until the code runs; choose with np.where")

    def like(self, value: Any) -> "Lanes":
        """`value` in as many lanes as this, if it is a plain number."""
        if isinstance(value, Lanes):
            return value
        return Lanes(self.builder, self._kind(FLOAT)(float(value)))

    @property
    def floats(self) -> ir.Value:
        is_truth = self.vector.type.element == FLAG
        return self.builder.uitofp(self.vector, self._kind(FLOAT)) if is_truth else self.vector

    @property
    def truths(self) -> ir.Value:
        return self.vector if self.vector.type.element == FLAG else (self != 0).vector

    def _kind(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.vector.type.count)


def _intrinsic(name: str) -> Callable[..., Lanes]:
    def emit(*operands: Lanes) -> Lanes:
        builder, vectors = operands[0].builder, [operand.floats for operand in operands]
        kind = vectors[0].type
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        function = builder.module.declare_intrinsic(f"llvm.{name}.v{kind.count}f64", fnty=signature)
        return Lanes(builder, builder.call(function, vectors))

    return emit


def _arithmetic(name: str) -> Callable[..., Lanes]:
    return lambda *operands: Lanes(
        operands[0].builder, getattr(operands[0].builder, name)(*(operand.floats for operand in operands))
    )


def _logic(name: str) -> Callable[..., Lanes]:
    return lambda a, b: Lanes(a.builder, getattr(a.builder, name)(a.truths, b.truths))


def _comparison(sign: str) -> Callable[..., Lanes]:
    # As in NumPy, NaN is unequal to everything, and no other comparison with it holds.
    name = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda a, b: Lanes(a.builder, getattr(a.builder, name)(sign, a.floats, b.floats))


def _where(condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return Lanes(condition.builder, condition.builder.select(condition.truths, yes.floats, no.floats))


def _sign(a: Any) -> Any:
    return np.where(a > 0, 1.0, np.where(a < 0, -1.0, a))


def bounded(operation: np.ufunc, a: Any, bound: Any) -> Any:
    """`np.minimum` or `np.maximum` with a bound that is not NaN, which takes one instruction where those take four."""
    return np.where(bound < a if operation is np.minimum else bound > a, bound, a)


def _extreme(operation: np.ufunc) -> Callable[..., Lanes]:
    """`np.minimum` or `np.maximum`, which hand on a NaN from either side."""
    return lambda a, b: _where(b != b, b, bounded(operation, a, b))


def multiply_add(a: Lanes, b: Any, c: Any) -> Lanes:
    """a·b + c, with one rounding where the processor has such an instruction."""
    return _intrinsic("fmuladd")(a, a.like(b), a.like(c))


_MANTISSA_BITS = 52
# Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 1023
# ln 2 in two parts, so that a whole multiple of the first is exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Between these, the nearest power of two is a normal number. Beyond them, exp counts as zero or as infinite.
_LEAST_EXPONENT, _GREATEST_EXPONENT = -708.0, 709.4
# Taylor's series of (exp(r) − 1)/r, to round-off for |r| up to ln(2)/2.
_SERIES = [1 / math.factorial(k) for k in range(13, 0, -1)]
# Past this, tanh is 1 to the last bit.
_FLAT_TANH = 20.0


def _exp_in_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A power of two p and a small e, with exp(x) = p·(1 + e). LLVM's own exp calls the C library for each lane."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER)
    twos = rounded - _ROUNDER
    rest = multiply_add(twos, -_LN2_LOW, multiply_add(twos, -_LN2_HIGH, x))
    total = x.like(_SERIES[0])
    for coefficient in _SERIES[1:]:
        total = multiply_add(total, rest, coefficient)
    builder, bits = x.builder, x._kind(INTEGER)
    power = builder.shl(builder.bitcast(rounded.floats, bits), bits(_MANTISSA_BITS))
    return Lanes(builder, builder.bitcast(power, x._kind(FLOAT))), total * rest


def _exp(x: Any) -> Any:
    power, excess = _exp_in_parts(x)
    within: Any = multiply_add(power, excess, power)
    return np.where(x < _LEAST_EXPONENT, 0.0, np.where(x > _GREATEST_EXPONENT, math.inf, within))


def _tanh(x: Any) -> Any:
    power, excess = _exp_in_parts(2 * np.minimum(np.maximum(x, -_FLAT_TANH), _FLAT_TANH))
    # This is exp(2x) − 1, with all its digits however small x is.
    grown = multiply_add(power, excess, power - 1)
    return grown / (grown + 2)


#: What lanes can do, by NumPy's name for it.
OPERATIONS: dict[Any, Callable[..., Any]] = {
    np.add: _arithmetic("fadd"),
    np.subtract: _arithmetic("fsub"),
    np.multiply: _arithmetic("fmul"),
    np.divide: _arithmetic("fdiv"),
    np.negative: _arithmetic("fneg"),
    np.positive: lambda a: a,
    np.square: lambda a: a * a,
    np.reciprocal: lambda a: 1 / a,
    np.sqrt: _intrinsic("sqrt"),
    np.absolute: _intrinsic("fabs"),
    np.fabs: _intrinsic("fabs"),
    np.copysign: _intrinsic("copysign"),
    np.sign: _sign,
    np.minimum: _extreme(np.minimum),
    np.maximum: _extreme(np.maximum),
    np.exp: _exp,
    np.tanh: _tanh,
    np.less: _comparison("<"),
    np.less_equal: _comparison("<="),
    np.greater: _comparison(">"),
    np.greater_equal: _comparison(">="),
    np.equal: _comparison("=="),
    np.not_equal: _comparison("!="),
    np.isnan: lambda a: a != a,
    np.isfinite: lambda a: abs(a) < math.inf,
    np.logical_and: _logic("and_"),
    np.logical_or: _logic("or_"),
    np.logical_not: lambda a: a == 0,
    np.bitwise_and: _logic("and_"),
    np.bitwise_or: _logic("or_"),
    np.invert: lambda a: a == 0,
    np.where: _where,
}
