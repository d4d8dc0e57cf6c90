"""The step response and the noise variance of a loop whose poles are too crowded for floats.

With k poles at a distance g from the unit circle, the polynomial there is gᵏ times its coefficients, so rounding
them moves the response. Here they come from the exact rule and are evaluated in long decimals. Only the finished
poles and weights are rounded.
"""

import decimal
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.rows import row_of
from ctrl_momentum.linear.formulas import reflections, response, tail
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.poles import decay, radius
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.transfer import transfer

# Enough for 20 poles within 1e-8 of the circle, with a float's digits to spare.
_DIGITS = decimal.Context(prec=200)
# The share by which the response is changed in order to part equal poles. Their weights then stay below its
# inverse, so about as little is lost when they are added up.
_OPENING = 1e-9
# An offset that moves by less than this share is within a few roundings of its root.
_SETTLED = 1e-15
# First guesses move by this share of their distance from the circle, and one at exactly 1 moves too.
_NUDGE, _LEAST_NUDGE = 1e-3, 1e-30
# Where the polynomial is least on the circle follows from roots known to this share of their distance from it.
_ROUGHLY = 1e-2
# Aberth's iteration closes in on k equal roots by a factor of (k − 1)/(k + 1) a round.
_MAX_ROUNDS = 500


class PreciseLoop:
    """`guesses` are the offsets of its poles as floats find them."""

    def __init__(self, exact: Realization, curvature: float, delay: int, guesses: Array) -> None:
        rule = transfer(exact)
        self._rule, self._curvature, self._delay = rule, curvature, delay
        gain, waiting = Fraction(curvature), [0] * delay
        top = [*waiting, *(gain * c for c in rule.to_iterate)]
        own, fed = [*rule.denominator, *waiting], [*waiting, *rule.to_query]
        bottom = [a + gain * n for a, n in zip(own, fed, strict=True)]
        self.stable, self.rate, self.final_value = False, 1.0, math.nan
        if not sum(bottom):
            return
        with decimal.localcontext(_DIGITS):
            self._poles = _opened_poles(_decimals(bottom), guesses)
            self.rate = float(radius(self._poles).max())
            self.stable = self.rate < 1
            final = sum(top) / sum(bottom)
            self.final_value = float(final) if self.stable else math.nan
            if self.stable and final:
                output = _decimals([c / final for c in top])
                self._head = _first_errors(output, _decimals(bottom), response.head_length(len(guesses)))
                self._weights = _weights(output, self._poles)

    def search(self, goal: int, level: float) -> tuple[float, float]:
        """As `response.search`, for a stable loop whose final value is not 0."""
        errors = np.abs(self._head) if goal == tail.LAST else self._head
        steps, chosen = np.flatnonzero(errors >= level), -1.0
        if len(steps) and goal == tail.FIRST:
            return float(steps[0]), level
        if len(steps) and goal == tail.PEAK:
            chosen, level = float(errors.argmax()), float(errors.max())
        elif len(steps):
            chosen = float(steps[-1])
        modes = row_of(list(map(tail.Mode, self._poles.tolist(), self._weights.tolist())))
        return tail.search_tail(modes, float(len(errors)), goal, (chosen, level))

    def variance(self, of_query: bool) -> float:
        """As `SingleLoop.variance`, for a stable loop."""
        rule = self._rule
        with decimal.localcontext(_DIGITS):
            own, fed, output = map(_decimals, (rule.denominator, rule.to_query, rule.to_iterate))
            controller = Controller(own, fed, output, self._delay, own, [])
            return float(reflections.noise_variance(controller, Decimal(self._curvature), fed if of_query else output))


def _decimals(polynomial: list[Any]) -> list[Decimal]:
    return [Decimal(c.numerator) / c.denominator for c in polynomial]


def _first_errors(output: list[Decimal], bottom: list[Decimal], count: int) -> Array:
    """Response − 1 at the first steps, by the difference equation."""
    taps = [(lag, tap) for lag, tap in enumerate(bottom) if lag and tap]
    values, arrived = list[Decimal](), Decimal(0)
    for k in range(count):
        arrived += output[k] if k < len(output) else 0
        values.append(arrived - sum(tap * values[k - lag] for lag, tap in taps if lag <= k))
    return np.array([float(value - 1) for value in values])


def _weights(output: list[Decimal], poles: Array) -> Array:
    """Each mode's weight in the error. Products of the rounded poles keep the weights consistent with them."""
    weights = np.zeros(len(poles), dtype=complex)
    for i in np.flatnonzero(poles != -1):
        others = np.delete(poles, i)
        weights[i] = -_at(output, poles[i], sum(output, Decimal(0)))[0] * np.prod(others / (others - poles[i]))
    return weights


def _opened_poles(bottom: list[Decimal], guesses: Array) -> Array:
    """The offsets of the roots, once the polynomial is nudged by a small share of its least size on the circle."""
    moving = list(np.trim_zeros(bottom, "b"))
    count = len(moving) - 1
    start = guesses[np.argsort(-np.abs(1 + guesses))][:count]
    roots = _aberth(moving, start, _ROUGHLY)
    nearest_on_circle = np.expm1(1j * np.angle(1 + roots))
    least = min((abs(_at(moving, offset)[0]) for offset in nearest_on_circle), default=0.0)
    moving[-1] += Decimal(_OPENING * least)
    return np.r_[_aberth(moving, roots, 0.0), np.full(len(guesses) - count, -1.0)]


def _aberth(polynomial: list[Decimal], guesses: Array, share_of_decay: float) -> Array:
    """The roots' offsets, each to this share of its distance from the circle, or else as near as floats allow."""
    # Off the real axis and apart, or a real pair could never become complex.
    room = np.abs([decay(guess) for guess in guesses]) + _NUDGE**2 * np.abs(guesses) + _LEAST_NUDGE
    offsets = guesses + _NUDGE * room * np.exp(1j * np.arange(1, len(guesses) + 1))
    moving = list(range(len(offsets)))
    for _ in range(_MAX_ROUNDS):
        for i in list(moving):
            value, slope = _at(polynomial, offsets[i])
            step = value / (slope - value * np.sum(1 / (offsets[i] - np.delete(offsets, i))))
            offsets[i] -= step if np.isfinite(step) else 0
            if not abs(step) > max(_SETTLED * abs(offsets[i]), share_of_decay * abs(decay(offsets[i]))):
                moving.remove(i)
    return offsets


def _at(polynomial: list[Decimal], offset: complex, unit: Decimal = Decimal(1)) -> tuple[complex, complex]:
    """The value and the slope at 1 + offset, in multiples of `unit`."""
    x, y = 1 + Decimal(offset.real), Decimal(offset.imag)
    real = imaginary = slope_real = slope_imaginary = Decimal(0)
    for coefficient in polynomial:
        slope_real, slope_imaginary = (
            slope_real * x - slope_imaginary * y + real,
            slope_real * y + slope_imaginary * x + imaginary,
        )
        real, imaginary = real * x - imaginary * y + coefficient, real * y + imaginary * x
    return complex(real / unit, imaginary / unit), complex(slope_real / unit, slope_imaginary / unit)
