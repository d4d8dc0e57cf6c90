"""Linear forms: the signals that a rule is run on in order to find its matrices."""

import math
import numbers
import operator
from collections.abc import Callable
from contextvars import ContextVar
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

#: Coefficients by variable. A value is a number, or an array over a grid.
Row = dict[int, Any]


class Nonlinear(Exception):
    """Carries the name of the operation that a linear form cannot do."""

    def __init__(self, operation: str) -> None:
        super().__init__(operation)
        REFUSED.get([]).append(self)


#: What has been refused in the step that is being traced. A rule may catch that, and go on as it would not on numbers.
REFUSED: ContextVar[list[Nonlinear]] = ContextVar("refused")


class Saturates(Nonlinear):
    """The operation is a clip, a sign or a tanh, which can be a port of its own."""


def refuse_saturation(kind: str, argument: "LinearForm", bounds: tuple[float, float]) -> "LinearForm":
    raise Saturates(kind)


#: What answers a clip, a sign or a tanh, given its kind, its argument and the bounds of its value. A rule calls these
#: through NumPy and not through an argument of `update`, so the tracer can hand over its own only in this way.
SATURATE: ContextVar[Callable[..., "LinearForm"]] = ContextVar("saturate", default=refuse_saturation)


def _refuses(operation: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Nonlinear(operation)

    return refuse


class LinearForm:
    """A linear combination of the states and the answers to a rule's calls. Every other operation fails by name."""

    # A rule that asks whether it has an array must go the way that it goes in a real run.
    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, row: Row) -> None:
        self.row = row

    def __add__(self, other: Any) -> "LinearForm":
        row = dict(self.row)
        for variable, weight in as_form(other).row.items():
            row[variable] = row[variable] + weight if variable in row else weight
        return LinearForm(row)

    def __mul__(self, factor: Any) -> "LinearForm":
        if isinstance(factor, LinearForm):
            raise Nonlinear("a product of two signals")
        return LinearForm({variable: times(weight, _like(weight, factor)) for variable, weight in self.row.items()})

    def __truediv__(self, divisor: Any) -> "LinearForm":
        if isinstance(divisor, LinearForm):
            raise Nonlinear("division by a signal")
        return LinearForm({variable: weight / _like(weight, divisor) for variable, weight in self.row.items()})

    def __neg__(self) -> "LinearForm":
        return self * -1

    def __sub__(self, other: Any) -> "LinearForm":
        return self + -as_form(other)

    def __rsub__(self, other: Any) -> "LinearForm":
        return -self + other

    def copy(self) -> "LinearForm":
        return LinearForm(self.row)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
        """With the arguments of both `ndarray.clip` and `np.clip`."""
        low, high = a_min if min is None else min, a_max if max is None else max
        clipped = SATURATE.get()("clip", self, (_bound(low, -math.inf), _bound(high, math.inf)))
        return clipped if out is None else as_form(out)._become(clipped)

    def _become(self, other: "LinearForm") -> "LinearForm":
        """As with an array, x -= … changes every name for x."""
        self.row = other.row
        return self

    def __iadd__(self, other: Any) -> "LinearForm":
        return self._become(self + other)

    def __isub__(self, other: Any) -> "LinearForm":
        return self._become(self - other)

    def __imul__(self, factor: Any) -> "LinearForm":
        return self._become(self * factor)

    def __itruediv__(self, divisor: Any) -> "LinearForm":
        return self._become(self / divisor)

    __radd__, __rmul__, __pos__ = __add__, __mul__, copy
    __rtruediv__ = _refuses("division by a signal")
    __pow__ = __rpow__ = _refuses("a power")
    __abs__ = _refuses("abs")
    __matmul__ = __rmatmul__ = _refuses("a matrix product")
    __mod__ = __floordiv__ = __round__ = _refuses("rounding")
    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuses("a comparison or branch")
    __float__ = __int__ = __array__ = _refuses("conversion of a signal to a number or array")
    __getitem__ = __setitem__ = __iter__ = __len__ = _refuses("indexing")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else Nonlinear(name)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **options: Any) -> "LinearForm":
        if how != "__call__" or options or ufunc not in _UFUNCS:
            raise Nonlinear("a comparison or branch" if ufunc in _COMPARISONS else ufunc.__name__)
        return _UFUNCS[ufunc](*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "LinearForm":
        if function is np.clip and args and args[0] is self:
            return self.clip(*args[1:], **options)
        if function not in (np.zeros_like, np.copy):
            raise Nonlinear(function.__name__)
        return self.copy() if function is np.copy else LinearForm({})


def _like(weight: Any, number: Any) -> Any:
    """`number`, kept exact if `weight` is."""
    return Fraction(float(number)) if isinstance(weight, Fraction) else number


def as_form(value: Any) -> LinearForm:
    if isinstance(value, LinearForm):
        return value
    if np.any(value):
        raise Nonlinear("an added constant")
    return LinearForm({})


def _bound(value: Any, absent: float) -> float:
    if isinstance(value, LinearForm) or np.size(value) != 1:
        raise Nonlinear("a clip whose bound is not one number")
    return absent if value is None else float(np.ravel(value)[0])


def _one_sided(name: str, side: str) -> Callable[[Any, Any], LinearForm]:
    """`np.maximum` or `np.minimum`. Of a signal and a number, that is half of a clip."""

    def half_clip(a: Any, b: Any) -> LinearForm:
        signal, bound = (a, b) if isinstance(a, LinearForm) else (b, a)
        if isinstance(bound, LinearForm):
            raise Nonlinear(name)
        try:
            return signal.clip(**{side: bound})
        except Saturates:
            raise Saturates(name) from None

    return half_clip


_UFUNCS: dict[np.ufunc, Callable[..., LinearForm]] = {
    np.add: lambda a, b: as_form(a) + b,
    np.subtract: lambda a, b: as_form(a) - b,
    np.multiply: lambda a, b: a * b if isinstance(a, LinearForm) else b * a,
    np.divide: lambda a, b: a / b if isinstance(a, LinearForm) else b.__rtruediv__(a),
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.sign: lambda a: SATURATE.get()("sign", a, (-1.0, 1.0)),
    np.tanh: lambda a: SATURATE.get()("tanh", a, (-1.0, 1.0)),
    np.maximum: _one_sided("maximum", "min"),
    np.minimum: _one_sided("minimum", "max"),
}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def times(a: Any, b: Any) -> Any:
    """The product of two coefficients, which spares a grid a pass when one of them is a plain 1."""
    if isinstance(a, numbers.Real) and a == 1:
        return b
    return a if isinstance(b, numbers.Real) and b == 1 else a * b
