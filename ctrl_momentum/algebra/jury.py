"""Jury's test: when every root of a real polynomial is inside the unit circle."""

import itertools
from typing import Any

import sympy

from ctrl_momentum.algebra.bounded import Ratio, determinant, value_at
from ctrl_momentum.algebra.loop import SymbolicLoop
from ctrl_momentum.algebra.rule import CURVATURE
from ctrl_momentum.algebra.tidy import DIGITS, is_negative, product, short_number, split, tidy


def jury_conditions(loop: SymbolicLoop) -> list[Any]:
    """Inequalities that all hold exactly where the loop is stable. Each factor of its polynomial has its own."""
    conditions = []
    for factor, _ in loop.characteristic.factors():
        coefficients = factor.coefficients()
        monic = [coefficient / coefficients[0] for coefficient in coefficients]
        degree = len(monic) - 1
        if degree == 1 and not loop.factored(monic[1]).has(CURVATURE):
            conditions.append(_size_below(loop.factored(monic[1]), sympy.S.One))
        elif degree:
            conditions.append(_positive(loop.factored(value_at(monic, 1))))
            conditions += [_inner_condition(loop, monic, size) for size in range(1 + degree % 2, degree, 2)]
            conditions.append(_positive(loop.factored((-1) ** degree * value_at(monic, -1))))
    return [condition for condition in dict.fromkeys(conditions) if condition is not sympy.true]


def _inner_condition(loop: SymbolicLoop, monic: list[Ratio], size: int) -> Any:
    """Both det(X + Y) and det(X − Y) are positive. X is triangular in the first coefficients, and Y in the last."""
    first, last = dict(enumerate(monic)), dict(enumerate(reversed(monic)))
    indices = range(size)
    plus, minus = (
        determinant([[first.get(j - i, 0) + sign * last.get(i + j + 1 - size, 0) for j in indices] for i in indices])
        for sign in (1, -1)
    )
    return _size_below(loop.factored((plus - minus) / 2), loop.factored((plus + minus) / 2))


def _size_below(value: sympy.Expr, bound: sympy.Expr) -> Any:
    number, factors = split(value)
    size = product(abs(number), factors)
    if bound == 1 and size.is_Pow and size.exp > 0:
        size = size.base
    return sympy.Abs(size, evaluate=bool(size.is_number)) < tidy(bound)


def _positive(value: sympy.Expr) -> Any:
    """value > 0, without the factors that always are, and with the curvature's terms on a side of their own."""
    number, factors = split(value)
    kept = sympy.Mul(*(factor for factor in factors if not _is_always_positive(factor)))
    rest, curved = (sympy.sign(number) * kept).as_independent(CURVATURE, as_Add=True)
    if rest == 0 or curved == 0:
        return kept > 0 if number > 0 else kept < 0 if number < 0 else sympy.false
    smaller = tidy(sympy.factor(-curved))
    if is_negative(smaller):
        return tidy(sympy.factor(curved)) > tidy(sympy.factor(-rest))
    return smaller < tidy(sympy.factor(rest))


def _is_always_positive(factor: sympy.Expr) -> bool:
    """Wherever it has a value."""
    power = factor.as_base_exp()[1]
    real = {symbol: sympy.Dummy(real=True) for symbol in factor.free_symbols}
    return bool((power.is_even and power < 0) or factor.xreplace(real).is_positive)


def solved(conditions: list[Any], gain: sympy.Expr) -> Any:
    """The conditions as ranges of `gain`, which is the curvature or its product with the step size.

    None if they depend on anything else, or the ends of the ranges have no formula.
    """
    if sympy.false in conditions:
        return sympy.false
    unknown = sympy.Dummy(real=True)
    margins = []
    for condition in conditions:
        small, large = condition.lts, condition.gts
        sides = [small.args[0], -small.args[0]] if isinstance(small, sympy.Abs) else [small]
        margins += [large - side for side in sides]
    margins = [margin.subs(CURVATURE, unknown * CURVATURE / gain) for margin in margins]
    if not gain.is_Symbol and not (gain / CURVATURE).is_Symbol:
        margins = list(map(sympy.cancel, margins))
    if any(margin.free_symbols - {unknown} or not margin.is_rational_function(unknown) for margin in margins):
        return None
    polynomials = [sympy.Poly(part, unknown) for margin in margins for part in sympy.fraction(sympy.together(margin))]
    roots = {root for polynomial in polynomials if polynomial.degree() > 0 for root in polynomial.real_roots()}
    edges = [-sympy.oo, *sorted(roots, key=_approximate), sympy.oo]
    ranges = []
    for low, high in itertools.pairwise(edges):
        if all(margin.subs(unknown, _between(low, high)) > 0 for margin in margins):
            ends = [gain > short_number(low)] * low.is_finite + [gain < short_number(high)] * high.is_finite
            ranges.append(sympy.And(*ends))
    return sympy.Or(*ranges)


def _approximate(root: sympy.Expr) -> sympy.Expr:
    return root.evalf(2 * DIGITS)


def _between(low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    ends = [sympy.Rational(_approximate(end)) for end in (low, high) if end.is_finite]
    if len(ends) == 2:
        return sum(ends) / 2
    return sum(ends) + (1 if low.is_finite else -1)
