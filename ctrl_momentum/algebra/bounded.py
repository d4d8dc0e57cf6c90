"""Exact arithmetic on ratios of polynomials, which gives up as soon as they outgrow a page."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
from sympy.polys.fields import FracElement, FracField

from ctrl_momentum.checks import InputError
from ctrl_momentum.methods.transfer import characteristic

#: The most terms of a finished formula when it is multiplied out. That is some ten lines of print.
MOST_TERMS = 150
# Factoring looks for a prime above the largest coefficient, which takes seconds for a longer one.
_MOST_DIGITS = 150
# The most pairs of terms that one operation may combine, which takes some milliseconds.
_MOST_PAIRS = 5000
# Cancelling works on integers with a digit for each possible term: the product of the degrees in all the symbols.
_MOST_POSSIBLE_TERMS = 20_000


class TooLarge(InputError):
    """A formula exists, but nobody could read it."""

    def __init__(self, what: str = "it has too many terms") -> None:
        super().__init__(
            f"the formula is too large to read: {what}. Give some parameters numbers, as symbolic(rule, beta=0.9) "
            "does, or take numbers from feedback_loop()"
        )


def _bounded(operation: Callable[[Any, Any], Any]) -> Callable[["Ratio", Any], "Ratio"]:
    def operate(self: "Ratio", number: Any) -> "Ratio":
        other = number if isinstance(number, Ratio) else Ratio(self.exact.field(number))
        if self.terms * other.terms > _MOST_PAIRS:
            raise TooLarge
        if operation in (operator.truediv, _divided_into) or not (self.is_polynomial and other.is_polynomial):
            degrees = zip(self.degrees, other.degrees, strict=True)
            if functools.reduce(operator.mul, (1 + a + b for a, b in degrees)) > _MOST_POSSIBLE_TERMS:
                raise TooLarge
        return Ratio(operation(self.exact, other.exact))

    return operate


def _divided_into(a: Any, b: Any) -> Any:
    return b / a


class Ratio:
    """One polynomial over another, in lowest terms."""

    def __init__(self, exact: FracElement) -> None:
        self.exact = exact

    @classmethod
    def of(cls, expression: sympy.Expr, field: FracField) -> "Ratio":
        """Multiply out an expression in the field's symbols."""
        if expression.is_Atom:
            return cls(field(expression))
        if expression.is_Pow:
            power = functools.reduce(operator.mul, [cls.of(expression.base, field)] * abs(int(expression.exp)))
            return power if expression.exp > 0 else 1 / power
        parts = (cls.of(part, field) for part in expression.args)
        return functools.reduce(operator.add if expression.is_Add else operator.mul, parts)

    @property
    def terms(self) -> int:
        return len(self.exact.numer) + len(self.exact.denom) - 1

    @property
    def degrees(self) -> list[int]:
        return [max(pair) for pair in zip(self.exact.numer.degrees(), self.exact.denom.degrees(), strict=True)]

    @property
    def is_polynomial(self) -> bool:
        return self.exact.denom.is_ground

    def coefficients(self) -> list["Ratio"]:
        """Of a polynomial in the field's first symbol, z, with the highest power first."""
        field, top = self.exact.field, self.exact.numer
        powers = range(max(top.degree(0), 0), -1, -1)
        return [Ratio(field.new(top.coeff_wrt(0, power), self.exact.denom)) for power in powers]

    def parts(self) -> tuple["Ratio", "Ratio"]:
        """The numerator and the denominator."""
        return Ratio(self.exact.field(self.exact.numer)), Ratio(self.exact.field(self.exact.denom))

    def factors(self) -> list[tuple["Ratio", int]]:
        """The numerator's irreducible factors, each with its power."""
        return [(Ratio(self.exact.field(factor)), power) for factor, power in self.short().numer.factor_list()[1]]

    def short(self) -> FracElement:
        """The value, if it is short enough to factor and to read."""
        if self.terms > MOST_TERMS:
            raise TooLarge(f"it has {self.terms} terms, and the limit is {MOST_TERMS}")
        if any(
            abs(number) > 10**_MOST_DIGITS for part in (self.exact.numer, self.exact.denom) for number in part.values()
        ):
            raise TooLarge(f"its numbers have over {_MOST_DIGITS} digits")
        return self.exact

    def __bool__(self) -> bool:
        return bool(self.exact)

    def __neg__(self) -> "Ratio":
        return Ratio(-self.exact)

    __add__ = __radd__ = _bounded(operator.add)
    __mul__ = __rmul__ = _bounded(operator.mul)
    __sub__ = _bounded(operator.sub)
    __rsub__ = _bounded(lambda a, b: b - a)
    __truediv__ = _bounded(operator.truediv)
    __rtruediv__ = _bounded(_divided_into)


def value_at(coefficients: list[Any], point: Any) -> Any:
    """A polynomial's value, from its coefficients with the highest power first."""
    return functools.reduce(lambda value, coefficient: value * point + coefficient, coefficients)


def determinant(matrix: list[list[Any]]) -> Any:
    rows = tuple({j: entry for j, entry in enumerate(row) if entry} for row in matrix)
    return (-1) ** len(matrix) * characteristic(rows)[-1]
