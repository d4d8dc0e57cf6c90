"""Arrange an expression as a person would write it. Nothing here changes a value."""

from typing import Any

import sympy

from ctrl_momentum.algebra.parameter import LONGEST_DENOMINATOR
from ctrl_momentum.algebra.rule import CURVATURE, Z

# With the two digits before the point, these are as many as are written.
_PLACES = 6
# In characters, as SymPy prints it.
_LONGEST_NUMBER = 24
#: Every digit of a float.
DIGITS = 17
# Whole numbers above this come from clearing the denominators of long decimals, and read better as decimals again.
_LONGEST_INTEGER = LONGEST_DENOMINATOR**2
# Each way to group a sum is tried, and again within each group, so the cost grows fast with its terms.
_MOST_REGROUPED = 5


def rank(term: sympy.Expr) -> tuple[Any, ...]:
    """The order of a sum's terms: falling powers of z, then rising powers of the curvature and of the parameters."""
    powers = {base: power for base, power in term.as_powers_dict().items() if not base.is_number and power.is_number}
    return -powers.get(Z, 0), powers.get(CURVATURE, 0), sum(powers.values()), str(term.as_coeff_Mul()[1])


def is_negative(term: sympy.Expr) -> bool:
    """Whether the term is written with a minus sign."""
    return bool(term.as_coeff_Mul()[0].is_negative)


def is_decimal(number: sympy.Expr) -> bool:
    """Whether a fraction reads better as a decimal, as 99/100 does and 1/2 does not."""
    return bool(number.is_Rational and number.q % 5 == 0 and (number * 10**_PLACES).is_Integer and abs(number) < 100)


def product(number: sympy.Expr, factors: list[sympy.Expr]) -> sympy.Expr:
    """2(1 + β), which SymPy would multiply out."""
    rest = sympy.Mul(*factors)
    if abs(number) != 1 and rest.is_Add:
        return sympy.Mul(number, rest, evaluate=False)
    return number * rest


def split(expression: sympy.Expr) -> tuple[sympy.Expr, list[sympy.Expr]]:
    """A product's number, and its other factors tidied: each sum begins with a plus, as 1 − β and z − 1 do."""
    number, rest = expression.as_coeff_Mul()
    factors = []
    for factor in sorted(sympy.Mul.make_args(rest), key=lambda factor: not _is_divisor(factor)):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer:
            scale, base = base.primitive()
            number *= scale**power
            unit = _unit(base, power, number)
            number *= unit**power
            factors.append(_grouped(sympy.Add(*(term / unit for term in base.args))) ** power)
        elif factor != 1:
            factors.append(factor)
    return number, factors


def tidy(expression: sympy.Expr) -> sympy.Expr:
    """Of an expression in factors."""
    return product(*split(expression))


def times_power(coefficient: sympy.Expr, power: sympy.Expr) -> sympy.Expr:
    """One term of a polynomial, from its coefficient in factors. The constant term needs no brackets of its own."""
    number, factors = split(coefficient)
    return sympy.Mul(number, *factors, power)


def rewritten(formula: Any, meanings: dict[Any, sympy.Expr]) -> Any:
    """With each stand-in's meaning, and a decimal for each fraction that is too long to read. Brackets stay."""
    if formula.is_Rational and min(abs(formula.p), formula.q) > LONGEST_DENOMINATOR**1.5:
        return sympy.Float(formula, DIGITS)
    if not formula.args:
        return meanings.get(formula, formula)
    parts = [rewritten(part, meanings) for part in formula.args]
    if formula.is_Mul and parts[0].is_Number:
        return product(parts[0], parts[1:])
    return formula.func(*parts, evaluate=False) if isinstance(formula, sympy.Abs | sympy.Rel) else formula.func(*parts)


def short_number(number: sympy.Expr) -> sympy.Expr:
    """A short fraction or surd as it is, and any other number as a decimal."""
    return number.evalf(DIGITS) if number.has(sympy.CRootOf) or len(str(number)) > _LONGEST_NUMBER else number


def _is_divisor(factor: sympy.Expr) -> bool:
    return bool(factor.as_base_exp()[1].is_negative)


def _unit(total: sympy.Expr, power: sympy.Expr, number: sympy.Expr) -> sympy.Expr:
    """What to take out of a sum of whole multiples, which stands to `power` in a product with `number`.

    Its first coefficient, if that shows a pole, cancels a denominator or spares long numbers. Otherwise its sign.
    A decimal goes back into the sum that it came from.
    """
    first = min(total.args, key=rank).as_coeff_Mul()[0]
    if power == 1 and is_decimal(number) and not total.has(Z):
        return sympy.sign(first) / abs(number)
    shows_pole = power < 0 and total.has(Z)
    cancels = power > 0 and number.is_Rational and number.q % first == 0
    is_long = max(abs(term.as_coeff_Mul()[0]) for term in total.args) > _LONGEST_INTEGER
    return first if shows_pole or cancels or is_long else sympy.sign(first)


def _grouped(total: sympy.Expr) -> sympy.Expr:
    """A sum by powers of z; or else of the curvature; or else of whichever parameter makes it shorter."""
    for symbol in (Z, CURVATURE):
        if total.has(symbol):
            return _by_powers(total, symbol)
    if len(total.args) > _MOST_REGROUPED:
        return total
    choices = [total, *(_by_powers(total, symbol) for symbol in reversed(list(sympy.ordered(total.free_symbols))))]
    return min(choices, key=lambda choice: choice.count(sympy.Symbol))


def _by_powers(total: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    by_power = sympy.collect(total, symbol, evaluate=False)
    return sympy.Add(*(times_power(sympy.factor(part), power) for power, part in by_power.items()))
