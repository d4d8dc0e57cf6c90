"""Elementwise functions of numbers, arrays or lanes. Like NumPy's, they give infinity or NaN and never raise."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ctrl_momentum.linear.cellwise import series

#: A number, an array with one for each cell, or lanes.
Value = Any
#: The `Tracer` that is writing a kernel in this thread, if any.
TRACER: ContextVar[Any] = ContextVar("tracer", default=None)
_NUMBERS = (float, int)
_TRUTHS = (bool, np.bool_)


class Pair:
    """Complex lanes."""

    # This makes real lanes on the left of an operator leave it to the pair.
    __array_ufunc__ = None

    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Value) -> "Pair":
        if is_complex(other):
            return Pair(self.real + other.real, self.imag + other.imag)
        return Pair(self.real + other, self.imag)

    def __mul__(self, other: Value) -> "Pair":
        if is_complex(other):
            real = self.real * other.real - self.imag * other.imag
            return Pair(real, self.real * other.imag + self.imag * other.real)
        return Pair(self.real * other, self.imag * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Pair":
        return Pair(-self.real, -self.imag)

    def __sub__(self, other: Value) -> "Pair":
        return self + -other

    def __rsub__(self, other: Value) -> "Pair":
        return -self + other

    def conjugate(self) -> "Pair":
        return Pair(self.real, -self.imag)


def is_complex(value: Value) -> bool:
    return isinstance(value, (Pair, complex))


def is_zero(value: Value) -> bool:
    """Whether this is a plain 0, which all cells share."""
    return isinstance(value, _NUMBERS) and value == 0


def complex_of(real: Value, imag: Value) -> Value:
    if TRACER.get():
        return Pair(real, imag)
    if isinstance(real, _NUMBERS) and isinstance(imag, _NUMBERS):
        return complex(real, imag)
    joined = np.empty(np.broadcast(real, imag).shape, complex)
    joined.real, joined.imag = real, imag
    return joined


def where(condition: Value, yes: Value, no: Value) -> Value:
    if isinstance(condition, _TRUTHS):
        return yes if condition else no
    if isinstance(condition, np.ndarray) or not (is_complex(yes) or is_complex(no)):
        return np.where(condition, yes, no)
    yes, no = (value if is_complex(value) else Pair(value, 0.0) for value in (yes, no))
    return Pair(np.where(condition, yes.real, no.real), np.where(condition, yes.imag, no.imag))


def negation(truth: Value) -> Value:
    return not truth if isinstance(truth, _TRUTHS) else ~truth


def anywhere(truth: Value) -> bool:
    """Whether it holds in any cell. Lanes cannot say."""
    return bool(truth.any() if isinstance(truth, np.ndarray) else truth)


def greater(value: Value, other: Value) -> Value:
    """The greater of the two. `other` may be NaN, and is then passed over."""
    is_array = isinstance(value, np.ndarray) or isinstance(other, np.ndarray)
    return np.fmax(value, other) if is_array else where(other > value, other, value)


def lesser(value: Value, other: Value) -> Value:
    """As `greater`."""
    is_array = isinstance(value, np.ndarray) or isinstance(other, np.ndarray)
    return np.fmin(value, other) if is_array else where(other < value, other, value)


def over(top: Value, bottom: Value) -> Value:
    """A real quotient whose `bottom` may be 0."""
    try:
        return top / bottom
    except ZeroDivisionError:
        return top * math.copysign(math.inf, bottom)


def _elementwise(on_numbers: Callable[..., float], on_arrays: Any, on_lanes: Any = None) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        if not isinstance(x, _NUMBERS):
            return on_arrays(x) if on_lanes is None or isinstance(x, np.ndarray) else on_lanes(x)
        try:
            return float(on_numbers(x))
        except (ValueError, OverflowError):
            with np.errstate(all="ignore"):
                return float(on_arrays(x))

    return function


sqrt = _elementwise(math.sqrt, np.sqrt)
exp = _elementwise(math.exp, np.exp)
log = _elementwise(math.log, np.log, series.log)
log1p = _elementwise(math.log1p, np.log1p, series.log1p)
floor = _elementwise(math.floor, np.floor, series.floor)


def with_sign(size: Value, signed: Value) -> Value:
    return where(signed < 0, -size, size)


def square(z: Value) -> Value:
    """|z|² of a complex value."""
    return z.real * z.real + z.imag * z.imag


def modulus(z: Value) -> Value:
    return sqrt(square(z))


def inverse(z: Value) -> Value:
    return z.conjugate() * over(1.0, square(z))


def power(z: Value, exponent: int) -> Value:
    """z to a whole power of at least 1."""
    if exponent == 1:
        return z
    even = power(z * z, exponent // 2)
    return even * z if exponent % 2 else even


def angle_of(z: Value) -> Value:
    if isinstance(z, Pair):
        return series.arctan2(z.imag, z.real)
    return np.angle(z) if isinstance(z, np.ndarray) else math.atan2(z.imag, z.real)


def complex_exp(z: Value) -> Value:
    if isinstance(z, Pair):
        return Pair(*series.cosine_and_sine(z.imag)) * exp(z.real)
    return np.exp(z) if isinstance(z, np.ndarray) else complex(np.exp(z))
