"""The closed loop's poles and rate."""

import cmath
import math

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.polynomials import (
    EPSILON,
    complex_scratch,
    divide_integrators,
    evaluate,
    inverse,
    is_round_off,
    magnitude,
    power,
    scratch,
    square,
    value_at_one,
)

# A pole that rounding may move by this share of its distance from the circle could change a settling time.
_CROWDED = 1e-7
# A pole this many times farther outside the circle than rounding may move it is outside for sure.
_SURELY = 1e3
# Rounding throws no pole of a stable loop this far out.
_FAR_OUTSIDE = 2.0
#: A mode with a smaller pole is gone within a few steps.
FLEETING = 1e-3


def decay(offset: complex) -> float:
    """1 − |pole|², with its digits kept however near 1 the pole is."""
    return -2 * offset.real - square(offset)


def radius(offset: complex) -> float:
    """|pole|: no less than 1 within round-off of the unit circle, and below 1 if surely inside, however little."""
    size = math.sqrt(square(1 + offset))
    size = size if size < math.inf else math.inf
    inside = decay(offset) > 1e-13 * (abs(offset.real) + abs(offset.imag))
    return min(size, 1 - EPSILON / 2) if inside else max(size, 1.0)


def pole_pair(a1: float, a2: float, n1: float, n2: float, curvature: float) -> tuple[complex, complex]:
    """The offsets of the roots of z² + a1·z + a2 + curvature·(n1·z + n2)."""
    leak = 1 + a1 + a2
    half = (2 + a1 + curvature * n1) / 2
    product = (0.0 if is_round_off(leak, 1 + abs(a1) + abs(a2), 3) else leak) + curvature * (n1 + n2)
    discriminant = half * half - product
    root = math.sqrt(abs(discriminant))
    far = -half - math.copysign(root, half)
    if discriminant <= 0:
        return complex(-half, root), complex(-half, -root)
    return complex(far, 0.0), complex(product / far, 0.0)


def find_poles(a: Array, n: Array, curvature: float, delay: int, offsets: Array) -> float:
    """Write the poles' offsets and return the rate.

    `offsets` holds first guesses on entry, such as a neighbouring loop's poles, or starts with NaN.
    """
    if len(offsets) == 1:
        offsets[0] = -(1 + a[1]) - curvature * n[1]
    elif len(offsets) == 2 and delay == 0:
        offsets[0], offsets[1] = pole_pair(a[1], a[2], n[1], n[2], curvature)
    else:
        _aberth(a, n, curvature, delay, offsets)
    rate = 0.0
    for i in range(len(offsets)):
        rate = max(rate, radius(offsets[i]))
    return rate


def rate_of(a: Array, n: Array, curvature: float, delay: int) -> float:
    """The largest modulus of a closed-loop pole."""
    offsets = complex_scratch(len(a) - 1 + delay)
    offsets[0] = math.nan
    return find_poles(a, n, curvature, delay, offsets)


def crowded(a: Array, n: Array, curvature: float, delay: int, offsets: Array) -> bool:
    """Whether the poles lie so close together that rounded coefficients do not fix the step response."""
    # Two poles alone have a closed form.
    return len(offsets) > 2 and _rounding_moves_a_pole(a, n, curvature, delay, offsets)


def _rounding_moves_a_pole(a: Array, n: Array, curvature: float, delay: int, offsets: Array) -> bool:
    """To first order, a root moves by the error in the polynomial over its slope. False if surely unstable."""
    integrates, doubtful = value_at_one(a) == 0, False
    for i in range(len(offsets)):
        z = 1 + offsets[i]
        modulus = math.sqrt(square(z))
        if not modulus < _FAR_OUTSIDE:
            return False
        if modulus < FLEETING:
            continue
        own, fed, slope = 0.0, 0.0, 1.0
        for j in range(len(a)):
            own, fed = own * modulus + abs(a[j]), fed * modulus + abs(n[j])
        own *= power(modulus + 0j, delay).real
        if integrates:
            own *= min(abs(offsets[i].real) + abs(offsets[i].imag), 1.0)
        for j in range(len(offsets)):
            if j != i:
                slope *= square(offsets[i] - offsets[j])
        error, inside = EPSILON * (own + abs(curvature) * fed), decay(offsets[i]) / 2 * math.sqrt(slope)
        if -inside > _SURELY * error:
            return False
        doubtful = doubtful or error > _CROWDED * abs(inside)
    return doubtful


def characteristic(a: Array, n: Array, curvature: float, delay: int, out: Array) -> None:
    """Write a(z)·z^delay + curvature·n(z)."""
    for i in range(len(out)):
        out[i] = (a[i] if i < len(a) else 0.0) + (curvature * n[i - delay] if i >= delay else 0.0)


def gain_at_one(a: Array, n: Array, curvature: float) -> float:
    """The characteristic polynomial at z = 1, with an integrator's zero kept exact."""
    return value_at_one(a) + curvature * evaluate(n, 1.0)


def _significant(p: Array, weight: float) -> int:
    """The length of weight·p without its trailing zeros."""
    size, scale = len(p), magnitude(p)
    while size and (weight == 0 or is_round_off(p[size - 1], scale, 1)):
        size -= 1
    return size


def _with_slope(p: Array, z: complex, modulus: float) -> tuple[complex, complex, float]:
    """p(z), p′(z), and the size of the terms that were added up."""
    value, slope, size = 0j, 0j, 0.0
    for i in range(len(p)):
        value, slope, size = value * z + p[i], slope * z + value, size * modulus + abs(p[i])
    return value, slope, size


def _aberth(a: Array, n: Array, curvature: float, delay: int, offsets: Array) -> None:
    """Aberth's simultaneous iteration on z^shift·(z − 1)^integrators·rest(z) + curvature·n(z)."""
    rest, moving = scratch(len(a)), scratch(len(offsets))
    integrators = divide_integrators(a, rest)
    kept, used = _significant(rest[: len(a) - integrators], 1.0), _significant(n, curvature)
    shift = delay + len(a) - integrators - kept
    at_origin = min(shift, len(n) - used) if used else shift
    shift, count = shift - at_origin, len(offsets) - at_origin
    rest, n = rest[:kept], n[: len(n) - at_origin if used else 0]
    cold = not square(offsets[0]) < math.inf
    last = (curvature * n[-1] if used else 0.0) + (0.0 if shift else rest[-1] * (1 - 2 * (integrators & 1)))
    circle = max(abs(last) ** (1 / max(count, 1)), 1e-3) if cold else 1.0
    for i in range(len(offsets)):
        moving[i] = 1.0
        if i >= count:
            offsets[i] = -1.0
        elif cold or not square(offsets[i]) < math.inf:
            offsets[i] = cmath.rect(circle, (2 * math.pi * i + 0.7) / count) - 1
        else:
            # Off the real axis and apart, or a real pair could never become complex.
            offsets[i] += (offsets[i] + 1e-12) * (1e-5 + 3e-5j) * (1 + i / count)
    for _ in range(400):
        busy = False
        for i in range(count):
            if moving[i]:
                newton, settled = _newton_step(rest, n, curvature, integrators, shift, offsets[i])
                repulsion = 0j
                for j in range(count):
                    if j != i:
                        repulsion += inverse(offsets[i] - offsets[j])
                step = newton * inverse(1 - newton * repulsion)
                # In a cluster, a step computed from round-off could throw a settled root far out.
                if square(step) < math.inf and not (settled and square(newton * repulsion) > 0.01):
                    offsets[i] -= step
                moving[i] = not settled and square(step) > 1e-30 * square(offsets[i])
                busy = busy or moving[i] != 0
        if not busy:
            break


def _newton_step(
    rest: Array, n: Array, curvature: float, integrators: int, shift: int, offset: complex
) -> tuple[complex, bool]:
    """The polynomial over its derivative, and whether its value is only round-off."""
    z = 1 + offset
    modulus = math.sqrt(square(z))
    own, own_slope, own_size = _with_slope(rest, z, modulus)
    fed, fed_slope, fed_size = _with_slope(n, z, modulus)
    for _ in range(integrators):
        own, own_slope = own * offset, own_slope * offset + own
        own_size *= abs(offset.real) + abs(offset.imag)
    own_weight, fed_weight = 1 + 0j, curvature + 0j
    if shift:
        own_slope += shift * own * inverse(z)
        # Dividing through by z^shift outside the circle avoids overflow at long delays.
        if modulus > 1:
            fed_weight *= power(inverse(z), shift)
        else:
            own_weight = power(z, shift)
    value = own_weight * own + fed_weight * fed
    noise = square(own_weight) * own_size * own_size + square(fed_weight) * fed_size * fed_size
    slope = own_weight * own_slope + fed_weight * fed_slope
    return value * inverse(slope), square(value) <= noise * ((4 + shift) * EPSILON) ** 2
