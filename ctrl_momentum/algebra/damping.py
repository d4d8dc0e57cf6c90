"""Critical damping: the curvature at which two poles meet."""

from typing import Any

import numpy as np
import sympy

from ctrl_momentum.algebra.bounded import TooLarge, determinant
from ctrl_momentum.algebra.loop import SymbolicLoop
from ctrl_momentum.algebra.symbols import CURVATURE
from ctrl_momentum.algebra.tidy import product, rewritten, short_number, split, tidy
from ctrl_momentum.checks import InputError
from ctrl_momentum.linear.matrices import multipliers

# A quintic's discriminant has 59 terms in its coefficients.
_HIGHEST_DEGREE = 4
# Round-off splits a double pole by about 1e-8, and a triple one by 1e-5.
_SPLIT = 1e-4
_NEVER = "no positive curvature makes two poles meet on the positive axis, so there is no critical damping"


def critical_curvature(loop: SymbolicLoop, gain: sympy.Expr) -> sympy.Eq:
    """`gain` = the least positive root of the discriminant; or, where its roots have no formula, discriminant = 0."""
    if len(loop.moving) < 3:
        raise InputError("critical damping needs two poles that can meet, and this loop has one")
    _, factors = split(loop.factored(_discriminant(loop.moving)))
    bases = [base for base, power in (factor.as_base_exp() for factor in factors) if power > 0]
    polynomials = [sympy.Poly(base, CURVATURE) for base in bases if base.has(CURVATURE) and base != CURVATURE]
    if any(polynomial.degree() > 2 for polynomial in polynomials):
        return _unsolved(loop, sympy.Mul(*(base for base in bases if base.has(CURVATURE))), gain)
    roots = [root for polynomial in polynomials for root in _roots(polynomial, gain / CURVATURE)]
    sizes = {root: loop.at_sample(root) for root in roots}
    real = [root for root, size in sizes.items() if size.imag == 0 and not _alternates(loop, size.real, gain)]
    positive = [root for root in real if sizes[root].real > 0]
    # With enough weight decay the sample rings at every curvature, and the formula still holds for other values.
    shifted = [] if loop.numerical.integrators else [root for root in real if not root.is_number]
    if not (choices := positive or shifted):
        raise InputError(_NEVER)
    least = min(choices, key=lambda root: abs(sizes[root]))
    return sympy.Eq(gain, short_number(least) if least.is_number else least, evaluate=False)


def _unsolved(loop: SymbolicLoop, discriminant: sympy.Expr, gain: sympy.Expr) -> sympy.Eq:
    """Where the gain is its only unknown, the least root is still a number."""
    in_gain = sympy.Poly(discriminant.subs(CURVATURE, CURVATURE**2 / gain), CURVATURE)
    is_numerical = not in_gain.free_symbols_in_domain
    if not is_numerical:
        in_gain = sympy.Poly([sympy.Rational(loop.at_sample(part).real) for part in in_gain.all_coeffs()], CURVATURE)
    positive = [root for root in in_gain.real_roots() if root > 0 and not _alternates(loop, float(root), gain)]
    if not positive:
        raise InputError(_NEVER)
    return sympy.Eq(gain, short_number(positive[0])) if is_numerical else sympy.Eq(discriminant, 0)


def _alternates(loop: SymbolicLoop, value: float, gain: sympy.Expr) -> bool:
    """Whether the poles that meet at this value of the gain do so on the negative axis, where a run rings anyway."""
    poles = multipliers(loop.numerical.phases, value / loop.at_sample(gain / CURVATURE).real, loop.delay)
    negative = np.sort(poles.real[(poles.real < -_SPLIT) & (np.abs(poles.imag) < _SPLIT)])
    return bool((np.diff(negative) < _SPLIT).any())


def _discriminant(monic: list[Any]) -> Any:
    """Up to its sign: the resultant of the polynomial and its derivative."""
    degree = len(monic) - 1
    if degree > _HIGHEST_DEGREE:
        raise TooLarge(f"it is the discriminant of a polynomial of degree {degree}")
    slope = [(degree - i) * coefficient for i, coefficient in enumerate(monic[:-1])]
    size = 2 * degree - 1
    shifted = [(monic, shift) for shift in range(degree - 1)] + [(slope, shift) for shift in range(degree)]
    return determinant([[0] * shift + row + [0] * (size - shift - len(row)) for row, shift in shifted])


def _roots(polynomial: sympy.Poly, scale: sympy.Expr) -> list[sympy.Expr]:
    """The roots of a polynomial of degree 1 or 2, times `scale`."""
    a, b, *rest = polynomial.all_coeffs()
    if not rest:
        return [tidy(sympy.factor(-b * scale / a))]
    number, factors = split(sympy.factor(b**2 - 4 * a * rest[0]))
    powers = [factor.as_base_exp() for factor in factors]
    # Both signs of the root are taken, so a square may leave it without bars.
    outside = sympy.Mul(sympy.sqrt(abs(number)), *(base ** (power // 2) for base, power in powers))
    surd = sympy.sqrt(product(sympy.sign(number), [base ** (power % 2) for base, power in powers]))
    return [_with_surd((-b + sign * outside * surd) * scale / (2 * a), surd) for sign in (1, -1)]


def _with_surd(root: sympy.Expr, surd: sympy.Expr) -> sympy.Expr:
    """In factors. With β as the square of √β, that gives (1 − √β)², and not 1 + β − 2√β."""
    if surd.is_number:
        return tidy(sympy.factor(root))
    unknown = sympy.Dummy(positive=True)
    opened = root.subs(surd, unknown)
    choices = [opened]
    for symbol in sympy.ordered(surd.free_symbols):
        constant, term = sympy.expand(surd**2).as_independent(symbol, as_Add=True)
        if not (slope := sympy.cancel(term / symbol)).has(symbol):
            choices.append(opened.subs(symbol, (unknown**2 - constant) / slope))
    written = [rewritten(tidy(sympy.factor(choice)), {unknown: surd}) for choice in choices]
    return min(written, key=lambda choice: (_divides_by_symbol(choice), choice.count(sympy.Symbol)))


def _divides_by_symbol(formula: sympy.Expr) -> bool:
    """A formula over β has no value at β = 0, where another form of it has."""
    return any(factor.as_base_exp()[0].is_Symbol for factor in sympy.Mul.make_args(sympy.fraction(formula)[1]))
