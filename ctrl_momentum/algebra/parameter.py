"""What a rule is handed in place of a parameter: a SymPy expression that behaves as a float does."""

import math
import numbers
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import sympy

from ctrl_momentum.algebra.bounded import TooLarge

# The most operations behind one coefficient. A loop in a rule can double them at each turn.
_MOST_OPERATIONS = 2000
#: A float stands for a fraction with a denominator up to this, such as 1/3 or 0.999, if it is one to round-off.
LONGEST_DENOMINATOR = 10**5
# The round-off in 1 − 0.999, as a share of it, with room to spare.
_ROUND_OFF = 1e-14


class NeedsNumber(Exception):
    """Carries a parameter that the rule uses where only a number will do."""


def exact(number: Any) -> sympy.Rational:
    """The fraction that a float was meant to be; failing that, the decimal that it prints as."""
    if isinstance(number, numbers.Integral | np.bool_):
        return sympy.Integer(int(number))
    simple = Fraction(float(number)).limit_denominator(LONGEST_DENOMINATOR)
    return sympy.Rational(simple if math.isclose(simple, number, rel_tol=_ROUND_OFF) else repr(float(number)))


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def operate(self: "Parameter", number: Any) -> Any:
        if (other := self._like(number)) is None:
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        return self._next(operation(a.formula, b.formula), operation(a.sample, b.sample), other.operations)

    return operate


def _comparison(relation: str, test: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def compare(self: "Parameter", number: Any) -> Any:
        if (other := self._like(number)) is None:
            return NotImplemented
        holds, claim = bool(test(self.sample, other.sample)), sympy.Rel(self.formula, other.formula, relation)
        self.assumed.append(claim if holds else ~claim)
        return holds

    return compare


def _function(name: str) -> Callable[["Parameter"], "Parameter"]:
    return lambda self: self._next(getattr(sympy, name)(self.formula), getattr(np, name.lower())(self.sample))


class Parameter:
    """A `formula`, and its value at one `sample` of the symbols.

    Where the rule branches on a parameter the sample decides, and the outcome joins the list of what is `assumed`.
    A bare SymPy symbol would take `beta == 0` for false without a word, and could not go through `np.sqrt`.
    """

    def __init__(self, formula: sympy.Expr, sample: float, assumed: list[Any], operations: int = 1) -> None:
        if operations > _MOST_OPERATIONS:
            raise TooLarge(f"a coefficient takes over {_MOST_OPERATIONS:,} operations")
        self.formula, self.sample, self.assumed, self.operations = formula, np.float64(sample), assumed, operations

    def _like(self, number: Any) -> "Parameter | None":
        if isinstance(number, numbers.Real | np.bool_):
            is_finite = math.isfinite(number)
            return Parameter(exact(number) if is_finite else sympy.Float(number), float(number), self.assumed)
        return number if isinstance(number, Parameter) else None

    def _next(self, formula: sympy.Expr, sample: float, operations: int = 1) -> "Parameter":
        return Parameter(formula, sample, self.assumed, 1 if formula.is_Atom else self.operations + operations)

    def _needs_number(self, *_: Any) -> NoReturn:
        raise NeedsNumber(self.formula)

    def __neg__(self) -> "Parameter":
        return self * -1

    def __pos__(self) -> "Parameter":
        return self

    def __abs__(self) -> "Parameter":
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return self != 0

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, reflected=True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, reflected=True)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)
    __float__ = __int__ = __index__ = __round__ = __hash__ = _needs_number
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = _needs_number
    # NumPy's functions call the method of their own name on an object that is no number.
    sqrt, exp, log, sin, cos, tanh = map(_function, ("sqrt", "exp", "log", "sin", "cos", "tanh"))
