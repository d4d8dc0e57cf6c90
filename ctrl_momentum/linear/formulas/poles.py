"""The closed loop's poles and rate."""

import cmath
import math
from typing import Any, NamedTuple

from ctrl_momentum.linear.cellwise.arithmetic import (
    Value,
    complex_of,
    exp,
    greater,
    inverse,
    lesser,
    log,
    modulus,
    negation,
    over,
    power,
    sqrt,
    square,
    where,
    with_sign,
)
from ctrl_momentum.linear.cellwise.flow import repeat, when
from ctrl_momentum.linear.cellwise.rows import Row, each, greatest, product, row_of, total
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.polynomials import (
    EPSILON,
    Polynomial,
    evaluate,
    is_round_off,
    magnitude,
    sum_of,
    times,
    without_leading_zeros,
)

# A pole that rounding may move by this share of its distance from the circle could change a settling time.
_CROWDED = 1e-7
# A pole this many times farther outside the circle than rounding may move it is outside for sure.
_SURELY = 1e3
# Rounding throws no pole of a stable loop this far out.
_FAR_OUTSIDE = 2.0
#: A mode with a smaller pole is gone within a few steps.
FLEETING = 1e-3
# Each round at least squares a root's error, so a step of this share of its offset leaves only round-off.
_LAST_STEP = 1e-9
# The offset of a point on the unit circle that has nothing special about it, and by what share the product over the
# roots may miss the polynomial there. A root that is lost changes it by about its own size.
_TEST_POINT, _MOST_MISMATCH = cmath.rect(1, 2.1) - 1, 1e-6
# Roots are looked for again from a circle that is at least this large.
_OUTER_CIRCLE = 1.2
# Near k equal roots, a round shrinks the error by only (k − 1)/(k + 1).
_MOST_ROUNDS = 400


class Pole(NamedTuple):
    """An entry of the row of a loop's poles. Its `number` tells it from another in the same place."""

    number: Value
    offset: Value


def decay(offset: Value) -> Value:
    """1 − |pole|², with its digits kept however near 1 the pole is."""
    return -2 * offset.real - square(offset)


def radius(offset: Value) -> Value:
    """|pole|: no less than 1 within round-off of the unit circle, and below 1 if surely inside, however little."""
    size = lesser(math.inf, modulus(1 + offset))
    inside = decay(offset) > 1e-13 * _rough_size(offset)
    return where(inside, lesser(size, 1 - EPSILON / 2), greater(size, 1.0))


def _rough_size(z: Value) -> Value:
    return abs(z.real) + abs(z.imag)


def has_closed_form(controller: Controller) -> bool:
    return controller.pole_count <= 2


def find_poles(controller: Controller, curvature: Value, guesses: list[complex] | None = None) -> Row:
    """A row of `Pole`. For a single loop, `guesses` may give their offsets roughly, with the largest poles first."""
    if not has_closed_form(controller):
        return _aberth(controller, curvature, guesses)
    product = controller.gain_at_one(curvature)
    if controller.pole_count == 1:
        return [Pole(0.0, complex_of(-product, 0.0))]
    half = 1 + 0.5 * controller.characteristic(curvature)[1]
    discriminant = half * half - product
    root, is_pair = sqrt(abs(discriminant)), discriminant <= 0
    far, imaginary = -half - with_sign(root, half), where(is_pair, root, 0.0)
    one, other = where(is_pair, -half, far), where(is_pair, -half, over(product, far))
    return [Pole(0.0, complex_of(one, imaginary)), Pole(1.0, complex_of(other, -imaginary))]


def rate_from(controller: Controller, curvature: Value, poles: Row) -> Value:
    rate = greatest(lambda pole: radius(pole.offset), poles)
    if has_closed_form(controller):
        return rate
    # An iteration may leave a pole that is at exactly 1 a hair inside the circle.
    return where(controller.gain_at_one(curvature) == 0, greater(rate, 1.0), rate)


def rate_of(controller: Controller, curvature: Value) -> Value:
    """The largest modulus of a closed-loop pole."""
    return rate_from(controller, curvature, find_poles(controller, curvature))


def crowded(controller: Controller, curvature: Value, poles: Row) -> Value:
    """Whether the poles lie so close together that rounded coefficients do not fix the step response.

    To first order, a root moves by the error in the polynomial over its slope. False if surely unstable.
    """
    if has_closed_form(controller):
        return False
    own_sizes, fed_sizes = ([abs(c) for c in p] for p in (controller.denominator, controller.numerator))
    integrates = controller.leak == 0

    def verdicts(pole: Pole) -> tuple[Value, Value]:
        size = modulus(1 + pole.offset)
        own = evaluate(own_sizes, size) * where(integrates, lesser(1.0, _rough_size(pole.offset)), 1.0)
        own = own * power(size, controller.delay) if controller.delay else own
        error = EPSILON * (own + abs(curvature) * evaluate(fed_sizes, size))
        slope = product(
            lambda other: where(other.number == pole.number, 1.0, square(pole.offset - other.offset)), poles
        )
        inside, lasts = 0.5 * decay(pole.offset) * sqrt(slope), size >= FLEETING
        is_outside = negation(size < _FAR_OUTSIDE) | (lasts & (-inside > _SURELY * error))
        return is_outside, lasts & (error > _CROWDED * abs(inside))

    is_outside, is_doubtful = greatest(tuple, each(verdicts, poles))
    return (is_outside <= 0) & (is_doubtful > 0)


def _trimmed(p: Polynomial) -> tuple[Polynomial, Value, Value]:
    """p with exact zeros for the round-off that it ends in; how many those are; and the last other coefficient."""
    scale, trimmed, zeros, last = magnitude(p), [], 0.0, 0.0
    trailing: Value = True
    for coefficient in reversed(without_leading_zeros(p)):
        last = where(trailing, coefficient, last)
        trailing = trailing & is_round_off(coefficient, scale, 1)
        trimmed.append(where(trailing, 0.0, coefficient))
        zeros = zeros + where(trailing, 1.0, 0.0)
    return trimmed[::-1], where(trailing, math.inf, zeros), last


def _aberth(controller: Controller, curvature: Value, guesses: list[complex] | None) -> Row:
    """Aberth's simultaneous iteration. Poles at the origin, which are often several, are put there at the start."""
    rest, own_zeros, own_last = _trimmed(controller.rest)
    fed, fed_zeros, fed_last = _trimmed([times(curvature, coefficient) for coefficient in controller.numerator])
    own_zeros = own_zeros + controller.delay
    count = controller.pole_count
    moving = count - lesser(own_zeros, fed_zeros)
    if guesses is None:
        # The circle's radius is the geometric mean of the poles' sizes.
        last = sum_of(
            [where(fed_zeros <= own_zeros, abs(fed_last), 0.0), where(own_zeros <= fed_zeros, abs(own_last), 0.0)]
        )
        circle = greater(FLEETING, exp(over(log(last), moving)))
        starts = _on_circle(circle, count)
    else:
        # Off the real axis and apart, or a real pair could never become complex.
        nudged = [guess + (guess + 1e-12) * (1e-7 + 3e-7j) * (1 + i / count) for i, guess in enumerate(guesses)]
        starts = row_of([(float(i), offset) for i, offset in enumerate(nudged)])
    polynomial = rest, controller.integrates, fed, controller.delay

    def from_outside(polynomial: Any, moving: Value) -> Row:
        gain = magnitude(polynomial[2])
        circle = greater(_OUTER_CIRCLE, exp(log(1 + gain) / (controller.delay + 1)))
        return _iterated(polynomial, moving, _on_circle(circle, count))

    # From a circle that lies between tiny roots and large ones, every start can fall on the tiny ones at once.
    found = _iterated(polynomial, moving, starts)
    return when(_misses_a_root(controller, curvature, found), from_outside, (polynomial, moving), found)


def _on_circle(size: Value, count: int) -> Row:
    """Numbered offsets, evenly spread round a circle about the origin."""
    directions = row_of([(float(i), cmath.rect(1, (2 * math.pi * i + 0.7) / count)) for i in range(count)])
    return each(lambda entry: (entry[0], size * entry[1] - 1), directions)


def _iterated(polynomial: Any, moving: Value, starts: Row) -> Row:
    roots = each(lambda entry: (Pole(entry[0], where(entry[0] < moving, entry[1], -1 + 0j)), entry[0] < moving), starts)
    return each(lambda root: root[0], repeat(_aberth_round, polynomial, roots, most=_MOST_ROUNDS))


def _misses_a_root(controller: Controller, curvature: Value, poles: Row) -> Value:
    """Whether these poles fail to multiply out to the characteristic polynomial."""
    offset = complex_of(0 * curvature + _TEST_POINT.real, _TEST_POINT.imag)
    up, down = controller.open_loop(offset)
    value = down + curvature * up
    mismatch = product(lambda pole: offset - pole.offset, poles) - value
    return negation(_rough_size(mismatch) <= _MOST_MISMATCH * _rough_size(value))


def _aberth_round(polynomial: Any, roots: Row) -> tuple[Row, Value]:
    """Each of the roots is a `Pole`, and whether it still moves."""

    def moved(root: tuple[Pole, Value]) -> tuple[Pole, Value]:
        (number, offset), moves = root

        def repulsion_from(other: tuple[Pole, Value]) -> Value:
            gap = offset - other[0].offset
            # The term that is added makes a root's own share 0, and is too small to change another's.
            return gap.conjugate() * (1 / (square(gap) + 1e-300))

        value, slope, is_settled = _polynomial_at(polynomial, offset)
        push = value * total(repulsion_from, roots)
        step = value * inverse(slope - push)
        # In a cluster, a step computed from round-off could throw a settled root far out.
        is_sound = (square(step) < math.inf) & negation(is_settled & (square(push) > 0.01 * square(slope)))
        goes_on = moves & negation(is_settled) & (square(step) > _LAST_STEP**2 * square(offset))
        return Pole(number, where(moves & is_sound, offset - step, offset)), goes_on

    roots = each(moved, roots)
    return roots, greatest(lambda root: root[1], roots) > 0


def _with_slope(p: Polynomial, z: Value, size_of_z: Value) -> tuple[Value, Value, Value]:
    """p(z), p′(z), and the size of the terms that were added up."""
    value, slope, size = p[0], 0, abs(p[0])
    for coefficient in p[1:]:
        value, slope = value * z + coefficient, sum_of([times(slope, z), value])
        size = size * size_of_z + abs(coefficient)
    return value, slope, size


def _polynomial_at(polynomial: Any, offset: Value) -> tuple[Value, Value, Value]:
    """The characteristic polynomial and its slope, both times one factor, and whether the former is only round-off."""
    (rest, integrates, fed, delay), z = polynomial, 1 + offset
    size_of_z = modulus(z)
    own, own_slope, own_size = _with_slope(rest, z, size_of_z)
    fed_value, fed_slope, fed_size = _with_slope(fed, z, size_of_z)
    for is_there in integrates:
        own, own_slope = where(is_there, own * offset, own), where(is_there, own_slope * offset + own, own_slope)
        own_size = where(is_there, own_size * _rough_size(offset), own_size)
    if delay:
        reciprocal, is_outside = inverse(z), size_of_z > 1
        own_slope = own_slope + delay * own * reciprocal
        # Dividing through by z^delay outside the circle avoids overflow at long delays.
        weight = power(where(is_outside, reciprocal, z), delay)
        own_weight, fed_weight = where(is_outside, 1.0, weight), where(is_outside, weight, 1.0)
        own, own_slope, own_size = own_weight * own, own_weight * own_slope, _rough_size(own_weight) * own_size
        fed_value, fed_slope = fed_weight * fed_value, fed_weight * fed_slope
        fed_size = _rough_size(fed_weight) * fed_size
    value = own + fed_value
    return value, own_slope + fed_slope, _rough_size(value) <= (4 + delay) * EPSILON * (own_size + fed_size)
