"""The frequencies between which a loop's response is simple enough to search.

Frequency is v = tan(ω/2). The delay-free loop, written in w = jv with its integrators exact, gives polynomials in v²
whose roots say where to look. An even grid keeps up with the turning that a delay adds.
"""

import functools
import itertools
import math
from typing import NamedTuple

from ctrl_momentum.linear.cellwise.arithmetic import Value, lesser, over, sqrt, where
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.polynomials import Polynomial, sum_of, times
from ctrl_momentum.linear.formulas.sign_changes import least_above, positive_roots

LOWEST, HIGHEST = 1e-30, 1e9
# Past this order the polynomials in v² lose digits, so the grid backs them up.
_HIGH_ORDER = 10
# A root has a knot this share below it, and one above.
_BESIDE = 1e-9


class Knots(NamedTuple):
    #: In no order. Those that are not needed are infinite.
    special: list[Value]
    #: The grid has at least so many steps up to ω = π.
    grid: int
    #: If the phase and the gain are both monotone between special knots: the phase's slope, as `_turning` gives it.
    turning: Polynomial = ()

    def after(self, v: Value) -> Value:
        """The next knot above v."""
        knot = least_above(self.special, v)
        if not self.grid:
            return knot
        # A step that does not divide π, so that knots do not land on the crossings of a simple loop.
        stride = math.tan(math.pi / 2 / (self.grid + 0.618))
        return lesser(knot, where(v * stride < 1, over(v + stride, 1 - v * stride), math.inf))


def gain_knots(controller: Controller, curvature: Value) -> Knots:
    """Between two of these, the loop's gain passes 1 once at most."""
    top, bottom = _in_w_plane(controller)
    sizes = zip(_on_axis(top, top, 0), _on_axis(bottom, bottom, 0), strict=True)
    excess = [sum_of([times(curvature * curvature, fed), -own]) for fed, own in sizes]
    return Knots(_beside_roots(excess), grid_size(controller.order, 0))


def phase_knots(controller: Controller, monotone: bool) -> Knots:
    """Between two of these the phase moves by under π, and is `monotone` if asked.

    With no delay, or if monotone, it then crosses the real axis once at most.
    """
    top, bottom = _in_w_plane(controller)
    imaginary = _on_axis(top, bottom, 1)
    special = _beside_roots(imaginary)
    grid = grid_size(controller.order, controller.delay)
    if not monotone or controller.order > _HIGH_ORDER:
        return Knots(special, grid)
    real = _on_axis(top, bottom, 0)
    turning = _turning(real, imaginary, controller.delay)
    gain_slope = _slope_of_ratio(_on_axis(top, top, 0), _on_axis(bottom, bottom, 0))
    return Knots([*special, *_beside_roots(real), *_beside_roots(turning), *_beside_roots(gain_slope)], grid, turning)


def grid_size(order: int, delay: int) -> int:
    return 2 * delay + (24 * order if order > _HIGH_ORDER else 0)


def _beside_roots(ascending: Polynomial) -> list[Value]:
    """A knot just below and just above each frequency at which a polynomial in v² is zero."""
    knots = []
    for root in positive_roots(ascending):
        v = sqrt(where((root > 4 * LOWEST**2) & (root < HIGHEST**2 / 4), root, math.inf))
        knots += [v * (1 - _BESIDE), v * (1 + _BESIDE)]
    return knots


@functools.cache
def _w_plane_weights(order: int) -> list[list[float]]:
    """Entry [j][k] is the coefficient of w^j in (1 + w)^(order − k)·(1 − w)^k."""
    return [
        [
            float(sum((-1) ** i * math.comb(k, i) * math.comb(order - k, j - i) for i in range(j + 1)))
            for k in range(order + 1)
        ]
        for j in range(order + 1)
    ]


def _in_w_plane(controller: Controller) -> tuple[Polynomial, Polynomial]:
    """The numerator and the denominator at z = (1 + w)/(1 − w), cleared of fractions, ascending in w."""
    top, bottom = (
        [sum_of(map(times, weights, p)) for weights in _w_plane_weights(controller.order)]
        for p in (controller.numerator, controller.denominator)
    )
    for i, integrates in enumerate(controller.integrates):
        bottom[i] = where(integrates, 0, bottom[i])
    return top, bottom


def _on_axis(p: Polynomial, q: Polynomial, odd: int) -> Polynomial:
    """The real part of p(jv)·q(−jv), or its imaginary part over v, ascending in v²."""
    terms: list[list[Value]] = [[] for _ in p]
    for i in range(len(p)):
        for j in range((i + odd) % 2, len(q), 2):
            k, term = (i + j) // 2, times(p[i], q[j])
            terms[k].append(-term if (j + k) % 2 else term)
    return list(map(sum_of, terms))


def _slope_of_ratio(p: Polynomial, q: Polynomial) -> Polynomial:
    """p′·q − p·q′, all ascending."""
    terms: list[list[Value]] = [[] for _ in range(2 * len(p) - 2)]
    for i, j in itertools.combinations(range(len(p)), 2):
        terms[i + j - 1].append(times(j - i, sum_of([times(p[j], q[i]), -times(p[i], q[j])])))
    return list(map(sum_of, terms))


def _turning(real: Polynomial, imaginary: Polynomial, delay: int) -> Polynomial:
    """A polynomial in v², ascending, that has the sign of the slope of the phase, the delay's included."""
    terms: list[list[Value]] = [[] for _ in range(2 * len(real))]
    for i in range(len(real)):
        for j in range(len(real)):
            slope = times(1 + 2 * (j - i), times(real[i], imaginary[j]))
            terms[i + j] += [slope, times(times(-2 * delay, real[i]), real[j])]
            terms[i + j + 1] += [slope, times(times(-2 * delay, imaginary[i]), imaginary[j])]
    return list(map(sum_of, terms))
