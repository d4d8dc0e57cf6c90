"""Gain, phase and delay margins of any linear rule, with any delay.

python-control's `stability_margins` drops the phase crossover at z = −1, where these loops have theirs, and
loses the gain crossover when the step is small or the gradient is delayed. Here frequency is v = tan(ω/2).
The delay-free loop, written in w = jv with its integrators exact, gives polynomials in v² whose roots say
where to look. Each crossing is then found on the loop's own response, delay included.
"""

import math
from typing import Any

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.poles import rate_of
from ctrl_momentum.linear.formulas.polynomials import (
    divide_integrators,
    evaluate,
    inverse,
    magnitude,
    positive_roots,
    power,
    scratch,
    sign_change,
    sort,
    square,
)

_LOWEST, _HIGHEST = 1e-30, 1e9
# Past this order the polynomials in v² lose digits, so an even grid of frequencies backs them up.
_HIGH_ORDER = 10


def loop_at(loop: Any, v: float) -> tuple[complex, complex]:
    """The loop's numerator and denominator at frequency v."""
    rest, integrators, n, curvature, delay = loop
    offset = complex(-v, 1.0) * (2 * v / (1 + v * v))
    z = 1 + offset
    return curvature * evaluate(n, z), evaluate(rest, z) * power(offset, integrators) * power(z, delay)


def _excess_gain(loop: Any, v: float) -> float:
    top, bottom = loop_at(loop, v)
    return square(top) - square(bottom)


def _quadrature(loop: Any, v: float) -> float:
    top, bottom = loop_at(loop, v)
    return (top * bottom.conjugate()).imag


def to_w_plane(p: Array, integrators: int, out: Array) -> None:
    """Write (z − 1)^integrators·p(z) at z = (1 + w)/(1 − w), cleared of fractions, ascending in w."""
    binomial = scratch(len(p))
    for i in range(len(out)):
        out[i] = 0.0
    shifted = out[integrators:]
    binomial[0] = 1 << integrators
    shifted[0] = p[0] * binomial[0]
    for k in range(1, len(p)):
        binomial[k] = 0.0
        for i in range(k, 0, -1):
            binomial[i] -= binomial[i - 1]
            shifted[i] += shifted[i - 1] + p[k] * binomial[i]
        shifted[0] += p[k] * binomial[0]


def _on_axis(p: Array, q: Array, odd: int, weight: float, out: Array) -> None:
    """Add to `out` the real part of p(jv)·q(−jv), or its imaginary part over v, ascending in v²."""
    for i in range(len(p)):
        for j in range((i + odd) & 1, len(q), 2):
            k = (i + j) >> 1
            out[k] += weight * (1 - 2 * ((j + k) & 1)) * p[i] * q[j]


def _clear(values: Array) -> Array:
    for i in range(len(values)):
        values[i] = 0.0
    return values


def _add_roots(polynomial: Array, knots: Array, count: int) -> int:
    """Add a knot just below and just above each frequency at which `polynomial` is zero."""
    roots = scratch(len(polynomial))
    for i in range(positive_roots(polynomial, roots)):
        v = math.sqrt(roots[i])
        if 2 * _LOWEST < v < _HIGHEST / 2:
            knots[count], knots[count + 1] = v * (1 - 1e-9), v * (1 + 1e-9)
            count += 2
    return count


def _grid_size(order: int, delay: int) -> int:
    return 2 * delay + (24 * order if order > _HIGH_ORDER else 0)


def _start_knots(grid: int, knots: Array) -> int:
    knots[0] = _LOWEST
    for i in range(grid):
        knots[i + 1] = math.tan(math.pi / 2 * (i + 0.618) / grid)
    knots[grid + 1] = _HIGHEST
    return grid + 2


def phase_knots(top: Array, bottom: Array, delay: int, monotone: bool, knots: Array) -> int:
    """Frequencies between which the phase moves by under π, and is `monotone` if asked.

    With no delay, or if monotone, it then crosses the real axis once at most.
    """
    size = len(top)
    real, imaginary, turning = _clear(scratch(size)), _clear(scratch(size)), _clear(scratch(2 * size))
    _on_axis(top, bottom, 1, 1.0, imaginary)
    count = _add_roots(imaginary, knots, _start_knots(_grid_size(size - 1, delay), knots))
    if monotone and size - 1 <= _HIGH_ORDER:
        _on_axis(top, bottom, 0, 1.0, real)
        for i in range(size):
            for j in range(size):
                slope = real[i] * imaginary[j] * (1 + 2 * (j - i))
                turning[i + j] += slope - 2 * delay * real[i] * real[j]
                turning[i + j + 1] += slope - 2 * delay * imaginary[i] * imaginary[j]
        count = _add_roots(turning, knots, _add_roots(real, knots, count))
    sort(knots[:count], knots[:count])
    return count


def capacity(order: int, delay: int) -> int:
    """Room for every knot, crossing or edge of one loop."""
    return _grid_size(order, delay) + 8 * order + 12


def crossings(a: Array, n: Array, sign: float, delay: int, gains: Array, outward: Array) -> int:
    """The curvatures at which a pole meets the unit circle, and whether it is then surely on its way out."""
    rest, top, bottom, knots = scratch(len(a)), scratch(len(a)), scratch(len(a)), scratch(len(gains))
    integrators = divide_integrators(a, rest)
    rest = rest[: len(a) - integrators]
    to_w_plane(n, 0, top)
    to_w_plane(rest, integrators, bottom)
    loop = (rest, integrators, n, sign, delay)
    size, count, before = phase_knots(top, bottom, delay, delay > 0, knots), 0, 0.0
    for i in range(size + 1):
        # The response is real at both ends, ω = 0 and ω = π, and may be between any two knots.
        after = _quadrature(loop, knots[i]) if i < size else -before
        if i == 0 or i == size or (before < 0) != (after < 0):
            v = 0.0 if i == 0 else 1e100
            if 0 < i < size:
                v = sign_change(_quadrature, loop, knots[i - 1], knots[i], before, after)
            up, down = loop_at(loop, v)
            gain = -(down * inverse(up)).real
            if 0 < gain < math.inf:
                on_open_pole = square(down) < 1e-14 * magnitude(rest) ** 2 * min(v * v, 1.0) ** integrators
                gains[count], outward[count] = gain, after > 0 and not on_open_pole
                count += 1
        before = after
    sort(gains[:count], outward[:count])
    return count


def stable_ranges(a: Array, n: Array, sign: float, delay: int, edges: Array) -> int:
    """Write the ranges of |curvature| with this sign that are stable, as low, high, low, high and so on.

    Returns the number of edges. Stability changes only at a crossing, so one look at the poles decides a range.
    """
    gains, outward = scratch(len(edges)), scratch(len(edges))
    total, count = crossings(a, n, sign, delay, gains, outward), 0
    for i in range(max(total, 1)):
        if i and outward[i - 1]:
            continue
        low, high = gains[i - 1] if i else 0.0, gains[i] if total else math.inf
        middle = (low + high) / 2 if total else 1 / magnitude(n)
        if count + 2 <= len(edges) and rate_of(a, n, sign * middle, delay) < 1:
            if count and edges[count - 1] >= low * (1 - 1e-9) and low < 1e-9 * high:
                count -= 2
                low = edges[count]
            edges[count], edges[count + 1] = low, high
            count += 2
    return count


def nearest_range(edges: Array, size: float) -> int:
    """The index in `edges` of the last stable range that starts below this size of curvature, or the first."""
    index = 0
    while index + 2 < len(edges) and edges[index + 2] < size:
        index += 2
    return index


def gain_margin_within(edges: Array, size: float) -> float:
    """The factor on the gradient that reaches the stability limit.

    A loop that needs more gain to be stable gets the inverse of that factor, so unstable always means below 1.
    """
    if not len(edges):
        return 0.0
    index = nearest_range(edges, size)
    return edges[index + 1] / size if size > edges[index] else size / edges[index]


def spare_at(up: complex, down: complex, v: float) -> tuple[float, float]:
    """The phase in radians, and the delay in steps, that turn the response up/down at frequency v onto −1."""
    turned = -up * down.conjugate()
    spare = math.atan2(turned.imag, turned.real)
    return abs(spare), (spare if spare > 0 else spare + 2 * math.pi) / (2 * math.atan(v))


def phase_margins(a: Array, n: Array, curvature: float, delay: int) -> tuple[float, float, float]:
    """For a stable loop: the phase margin in degrees, the delay margin in steps, and the former's frequency."""
    size = len(a)
    rest, top, bottom, excess = scratch(size), scratch(size), scratch(size), _clear(scratch(size))
    knots = scratch(capacity(size - 1, 0))
    integrators = divide_integrators(a, rest)
    rest = rest[: size - integrators]
    to_w_plane(n, 0, top)
    to_w_plane(rest, integrators, bottom)
    _on_axis(top, top, 0, curvature * curvature, excess)
    _on_axis(bottom, bottom, 0, -1.0, excess)
    count = _add_roots(excess, knots, _start_knots(_grid_size(size - 1, 0), knots))
    sort(knots[:count], knots[:count])
    loop = (rest, integrators, n, curvature, delay)
    phase, steps, crossover, before = math.inf, math.inf, math.nan, _excess_gain(loop, knots[0])
    for i in range(1, count):
        after = _excess_gain(loop, knots[i])
        if (before < 0) != (after < 0):
            v = sign_change(_excess_gain, loop, knots[i - 1], knots[i], before, after)
            up, down = loop_at(loop, v)
            spare, spare_steps = spare_at(up, down, v)
            steps = min(steps, spare_steps)
            if spare < phase:
                phase, crossover = spare, 2 * math.atan(v)
        before = after
    # With a gain of 1 or more at ω = π, one whole step of delay takes the response there to the far side of −1.
    return phase * (180 / math.pi), steps if before < 0 else 0.0, crossover
