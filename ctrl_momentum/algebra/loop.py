"""A symbolic rule closed round a symbolic curvature: its matrix, polynomials and noise, not yet tidied."""

import functools
import operator
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from sympy.polys.fields import FracField

from ctrl_momentum.algebra.bounded import Ratio, TooLarge, determinant, value_at
from ctrl_momentum.algebra.rule import CURVATURE, MOST_STATES, SymbolicRule, Z, map_weights, weights_of
from ctrl_momentum.algebra.tidy import rewritten
from ctrl_momentum.linear.exact_loop import ExactLoop, exact_loop, with_delay_line
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import multipliers
from ctrl_momentum.methods.transfer import characteristic

# A higher power, as β¹⁰⁰ is, stays in one piece and is never multiplied out.
_HIGHEST_POWER = 8
# Of no special size, so that no pole meets another there.
_SAMPLE_CURVATURE = 0.8125
# A triple pole is found to about the cube root of round-off.
_SAME_POLE = 1e-4


class SymbolicLoop:
    """Every value is a `Ratio`. `factored` makes an expression of one, and `finished` makes that ready to show."""

    def __init__(self, rule: SymbolicRule, k: int | None, delay: int) -> None:
        self.rule, self.delay = rule, delay
        #: The numerical model at the sample.
        self.numerical = feedback_loop(rule.example, _SAMPLE_CURVATURE, delay, k)
        if (states := rule.phases[0].order + delay * len(rule.phases[0].ports)) > MOST_STATES:
            raise TooLarge(f"with its delay the loop has {states} states, and the limit is {MOST_STATES}")
        weights = weights_of(rule.phases)
        powers = {power for weight in weights for power in weight.atoms(sympy.Pow)}
        rooted = sorted({power.base for power in powers if power.base.is_Symbol and _is_half(power.exp)}, key=str)
        # With L as the square of √L, the algebra sees that L − m has the factor √L − √m.
        squares = {symbol: sympy.Dummy(positive=True) ** 2 for symbol in rooted}
        self._meanings = {square.base: sympy.sqrt(symbol) for symbol, square in squares.items()}
        phases = [map_weights(step, lambda weight: self._rational(weight.subs(squares))) for step in rule.phases]
        self.symbols = set().union(*(weight.free_symbols for weight in weights_of(phases)))
        self._field = FracField([Z, CURVATURE, *sympy.ordered(self.symbols)], sympy.ZZ)
        self._phases = [map_weights(step, lambda weight: Ratio.of(weight, self._field)) for step in phases]
        self.z, self.curvature = (Ratio(symbol) for symbol in self._field.gens[:2])
        self.zero = 0 * self.z

    def _rational(self, formula: sympy.Expr) -> sympy.Expr:
        """With a symbol of its own for each part that is no sum, product or small power."""
        if formula.is_Symbol or formula.is_Rational:
            return formula
        is_small_power = formula.is_Pow and formula.exp.is_Integer and abs(formula.exp) <= _HIGHEST_POWER
        if formula.is_Add or formula.is_Mul or is_small_power:
            return formula.func(*map(self._rational, formula.args))
        meaning = formula.xreplace(self._meanings)
        stand_in = next((symbol for symbol, known in self._meanings.items() if known == meaning), sympy.Dummy())
        self._meanings[stand_in] = meaning
        return stand_in

    def factored(self, value: Any) -> sympy.Expr:
        """An expression in factors, if it is short enough to read. Roots and functions are still stand-ins."""
        exact = (self.zero + value).short()
        top, bottom = (part.factor_list() for part in (exact.numer, exact.denom))
        factors = [*top[1], *((factor, -power) for factor, power in bottom[1])]
        parts = (factor.as_expr() ** power for factor, power in factors)
        return sympy.Mul(sympy.Rational(int(top[0]), int(bottom[0])), *parts)

    def finished(self, formula: Any) -> Any:
        return rewritten(formula, self._meanings)

    def at_sample(self, formula: sympy.Expr) -> complex:
        return complex(formula.xreplace(self._meanings).evalf(subs={**self.rule.sample, CURVATURE: _SAMPLE_CURVATURE}))

    @cached_property
    def closed(self) -> ExactLoop:
        return exact_loop([with_delay_line(step, self.delay) for step in self._phases], self.curvature)

    @property
    def matrix(self) -> list[list[Ratio]]:
        rows = self.closed.rows
        return [[self.zero + row.get(state, 0) for state in range(len(rows))] for row in rows]

    @cached_property
    def _whole_characteristic(self) -> Ratio:
        return value_at([self.zero, *characteristic(self.closed.rows)], self.z)

    @cached_property
    def _hidden(self) -> Ratio:
        """The factor of the modes that no run can show. The numerical model, at the sample, says which they are."""
        phases = self.numerical.phases
        hidden = self.zero + 1
        if phases[0].order == self._phases[0].order:
            return hidden
        shown = list(multipliers(phases, _SAMPLE_CURVATURE, self.delay))
        for factor, power in self._whole_characteristic.factors():
            coefficients = factor.coefficients()
            for _ in range(power):
                if not _take(shown, np.roots([self.at_sample(part.exact.as_expr()) for part in coefficients])):
                    hidden = hidden * factor / coefficients[0]
        return hidden

    @cached_property
    def characteristic(self) -> Ratio:
        """Monic in z, with the poles that a run can show."""
        return self._whole_characteristic / self._hidden

    @cached_property
    def moving(self) -> list[Ratio]:
        """The coefficients of `characteristic`, without its poles at 0."""
        coefficients = self.characteristic.coefficients()
        while not coefficients[-1]:
            coefficients.pop()
        return coefficients

    @cached_property
    def controller(self) -> list[list[Ratio]]:
        """From minus the slope at each call of a period to the point at which each slope is taken."""
        opened = exact_loop(self._phases, self.zero)
        bottom = value_at([self.zero, *characteristic(opened.rows)], self.z)
        calls = range(len(opened.points))
        return [[value_at(opened.numerator(point, call), self.z) / bottom for call in calls] for point in opened.points]

    @cached_property
    def noise_variance(self) -> Ratio:
        """The mean of |b/a|² round the unit circle is 2·x₀/a₀, where a(z)·x(1/z) + a(1/z)·x(z) = b(z)·b(1/z)."""
        # Clearing the denominators first spares every later step a search for common factors.
        top, scale = self.characteristic.parts()
        a, closed = top.coefficients(), self.closed
        lags = range(len(a))
        spectrum = [self.zero for _ in lags]
        for iterate in closed.iterates:
            for call in range(len(closed.points)):
                b = (value_at(closed.numerator(iterate, call), self.z) / self._hidden * scale).coefficients()
                spectrum = [sum(map(operator.mul, b, b[lag:]), spectrum[lag]) for lag in lags]
        padded = dict(enumerate(a))
        equations = [[padded.get(j + lag, 0) + padded.get(j - lag, 0) for j in lags] for lag in lags]
        solved = [[known, *row[1:]] for known, row in zip(spectrum, equations, strict=True)]
        divisors = [determinant(equations), a[0], len(closed.iterates)]
        return functools.reduce(operator.truediv, divisors, 2 * determinant(solved))


def _is_half(exponent: sympy.Expr) -> bool:
    return exponent.is_Rational and exponent.q == 2


def _take(poles: list[complex], roots: Any) -> bool:
    """Remove `roots` from `poles`, if they are all there."""
    left = list(poles)
    for root in roots:
        nearest = min(left, key=lambda pole: abs(pole - root), default=np.inf)
        if abs(nearest - root) > _SAME_POLE * max(1, abs(root)):
            return False
        left.remove(nearest)
    poles[:] = left
    return True
