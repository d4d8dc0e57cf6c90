"""Find the worst curvature of a range from the frequency response, so that no band is too narrow to be seen."""

import math
from typing import Any

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.margins import capacity, crossings, loop_at, phase_knots, spare_at, to_w_plane
from ctrl_momentum.linear.formulas.polynomials import divide_integrators, scratch, square

# A mode is slower only if it is so by this share of |1 − rate|, and by more than the round-off in a rate.
_SLOWER, _ROUND_OFF = 1e-9, 1e-14
# Outside these rates a loop is deadbeat or hopeless, and powers of the rate could overflow.
_LEAST_RATE, _GREATEST_RATE = 1e-6, 1e6
# Each round at least halves the bands that are left, so this many exhaust a float.
_MAX_ROUNDS = 64
# The phase is monotone between knots, but the delay margin need not be, so each gap is looked at in parts.
# A resonance ends at a knot, so they shrink towards both ends, to about 1/30,000 of the gap.
_PARTS, _CROWDING = 32, 11.0
# Golden sections that shrink 30 decades of frequency to a part in 1e8.
_SECTIONS, _GOLDEN = 48, (math.sqrt(5) - 1) / 2


def slowest_is_at_an_end(poles: int) -> bool:
    """Whether a time-invariant loop with so many poles is slowest at one end of any range of curvatures.

    Up to two poles, the loops that are faster than a given rate form a triangle in the coefficients, which are
    linear in the curvature.
    """
    return poles <= 2


def _sizes(low: float, high: float, sign: float) -> tuple[float, float]:
    """The least and the greatest size of the curvatures with this sign in a range. They are in order if any are."""
    return max(min(sign * low, sign * high), 0.0), max(sign * low, sign * high)


def slowest_curvature(
    rate_at: Any, cuts_at: Any, pick: Any, loop: Any, cuts: Array, low: float, high: float, at: float, rate: float
) -> float:
    """The curvature from `low` to `high` with the greatest rate, given one `at` whose `rate` no end exceeds.

    A slower mode can lie only between curvatures that put a pole on the circle of the greatest rate so far. So
    try one between each two of those, and repeat: Boyd and Balakrishnan's level-set method.

    `cuts_at(loop, sign, radius, cuts)` writes the sizes of those curvatures in order and counts them.
    `pick(loop, one, other)` gives a curvature between two, or NaN if the problem has none there.
    """
    for sign in (1.0, -1.0):
        near, far = _sizes(low, high, sign)
        for _ in range(_MAX_ROUNDS if far > near and rate < _GREATEST_RATE else 0):
            radius = max(rate + _SLOWER * abs(1 - rate) + _ROUND_OFF, _LEAST_RATE)
            radius = min(radius, 1.0) if rate < 1 else radius
            count, left = cuts_at(loop, sign, radius, cuts), near
            for i in range(count + 1):
                right = min(cuts[i], far) if i < count else far
                if left < right and (near < left or right < far):
                    curvature = pick(loop, sign * left, sign * right)
                    trial = 0.0 if math.isnan(curvature) else rate_at(loop, curvature)
                    if trial > rate:
                        rate, at = trial, curvature
                left = max(left, right)
            if not radius <= rate < _GREATEST_RATE:
                break
    return at


def middle(loop: Any, one: float, other: float) -> float:
    """The `pick` for a range in which every curvature counts."""
    return (one + other) / 2


def circle_cuts(loop: Any, sign: float, radius: float, cuts: Array) -> int:
    """The `cuts_at` for a loop (a, n, output, delay, ...). Scaling z turns any circle into the unit one."""
    a, n, delay = loop[0], loop[1], loop[3]
    bottom, top, scale = scratch(len(a)), scratch(len(a)), 1.0
    for i in range(len(a)):
        bottom[i], top[i] = a[i] * scale, n[i] * scale
        scale /= radius
    count = crossings(bottom, top, sign, delay, cuts, scratch(len(cuts)))
    for i in range(count):
        for _ in range(delay):
            cuts[i] *= radius
    return count


def weak_curvatures(a: Array, n: Array, delay: int, low: float, high: float, out: Array) -> int:
    """Write the curvatures from `low` to `high` at which the phase or delay margin has a local least.

    Each frequency is the crossover of one curvature, and its spare phase does not depend on that curvature. So
    the margins are functions of frequency, with no jumps where they may have them as functions of curvature.
    """
    count = 0
    for sign in (1.0, -1.0):
        near, far = _sizes(low, high, sign)
        if near < far:
            count += _weak_with_sign(a, n, delay, sign, near, far, out[count:])
    return count


def _weak_with_sign(a: Array, n: Array, delay: int, sign: float, near: float, far: float, out: Array) -> int:
    rest, top, bottom = scratch(len(a)), scratch(len(a)), scratch(len(a))
    knots = scratch(capacity(len(a) - 1, delay))
    integrators = divide_integrators(a, rest)
    rest = rest[: len(a) - integrators]
    to_w_plane(n, 0, top)
    to_w_plane(rest, integrators, bottom)
    loop, size, count = (rest, integrators, n, sign, delay), phase_knots(top, bottom, delay, True, knots), 0
    before = now = knots[0]
    at_before = at_now = _crossover(loop, now)
    for i in range(1, size):
        # Knots come in close pairs round a root, between which only round-off differs.
        for part in range(1, _PARTS + 1 if knots[i] > knots[i - 1] * (1 + 1e-8) else 0):
            share = 1 / (1 + math.exp(_CROWDING * (1 - 2 * part / _PARTS))) if part < _PARTS else 1.0
            after = knots[i - 1] * (knots[i] / knots[i - 1]) ** share
            at_after = _crossover(loop, after)
            sizes = at_before[2], at_now[2], at_after[2]
            for margin in range(2 if min(sizes) < 2 * far and 2 * max(sizes) > near else 0):
                if at_before[margin] > at_now[margin] <= at_after[margin] and count < len(out):
                    curvature = _least_between(loop, margin, before, after)
                    if near < curvature < far:
                        out[count] = sign * curvature
                        count += 1
            before, now, at_before, at_now = now, after, at_now, at_after
    return count


def _crossover(loop: Any, v: float) -> tuple[float, float, float]:
    """The spare phase and the spare delay at frequency v, and the size of the curvature that crosses over there."""
    up, down = loop_at(loop, v)
    phase, steps = spare_at(up, down, v)
    return phase, steps, math.sqrt(square(down) / square(up)) if square(up) else math.inf


def _least_between(loop: Any, margin: int, low: float, high: float) -> float:
    """The size of the curvature at which one of `_crossover`'s margins is least, between two frequencies."""
    inner = high * (low / high) ** _GOLDEN
    at_inner = _crossover(loop, inner)
    for _ in range(_SECTIONS):
        trial = inner * (high / inner) ** (1 - _GOLDEN)
        at_trial = _crossover(loop, trial)
        if at_trial[margin] < at_inner[margin]:
            low, inner, at_inner = inner, trial, at_trial
        else:
            # The search goes on towards the other end, so the two change places.
            low, high = trial, low
    return at_inner[2]
