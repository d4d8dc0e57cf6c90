"""Gain, phase and delay margins of any linear rule, with any delay.

python-control's `stability_margins` drops the phase crossover at z = −1, where these loops have theirs, and
loses the gain crossover when the step is small or the gradient is delayed. Here each crossing is found on the loop's
own response, between `knots`. Frequency is v = tan(ω/2).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.arithmetic import (
    Value,
    angle_of,
    anywhere,
    complex_of,
    lesser,
    negation,
    over,
    sqrt,
    square,
    where,
)
from ctrl_momentum.linear.cellwise.flow import when
from ctrl_momentum.linear.cellwise.running import over_cells
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.knots import HIGHEST, LOWEST, Knots, gain_knots, phase_knots
from ctrl_momentum.linear.formulas.polynomials import evaluate, magnitude
from ctrl_momentum.linear.formulas.reflections import is_stable
from ctrl_momentum.linear.formulas.sign_changes import least_above, over_sign_changes

# Two crossings whose gains differ by less than this share are one, found twice.
_SAME_GAIN = 1e-12


class _Scan(NamedTuple):
    """What a walk along the frequencies reads. Crossings up to the gain `above` are passed over."""

    controller: Controller
    curvature: Value
    knots: Knots
    above: Value = 0.0


def response_at(controller: Controller, v: Value) -> tuple[Value, Value]:
    """The open loop's numerator and denominator at frequency v, for a curvature of 1."""
    sine = 2 * v / (1 + v * v)
    return controller.open_loop(complex_of(-v * sine, sine))


def _next_knot(scan: _Scan, least: Any, v: Value) -> tuple[Value, Value]:
    return scan.knots.after(v), True


def _next_telling_knot(scan: _Scan, least: tuple[Value, Value], v: Value) -> tuple[Value, Value]:
    """A long delay makes many crossings. Those up to the next special knot are passed over, if none can count."""
    if not scan.knots.turning:
        return _next_knot(scan, least, v)
    special = lesser(HIGHEST, least_above(scan.knots.special, v))
    here, there = size_crossing_over(scan.controller, v), size_crossing_over(scan.controller, special)
    # Where the phase falls, every pole that crosses is on its way out.
    to_beat = where(evaluate(scan.knots.turning[::-1], v * special) < 0, least[0], least[1])
    is_idle = ((here > to_beat) & (there > to_beat)) | ((here < scan.above) & (there < scan.above))
    return where(is_idle, special, scan.knots.after(v)), negation(is_idle)


def size_crossing_over(controller: Controller, v: Value) -> Value:
    """The size of curvature at which the loop's gain is 1 at frequency v. A delay changes no gain."""
    up, down = response_at(controller._replace(delay=0), v)
    return sqrt(over(square(down), square(up)))


def _quadrature(scan: _Scan, v: Value) -> Value:
    up, down = response_at(scan.controller, v)
    return scan.curvature * (up.imag * down.real - up.real * down.imag)


def next_crossings(controller: Controller, sign: Value, above: Value) -> tuple[Value, Value]:
    """The least size of curvature `above` this one that puts a pole on the unit circle, and the least such at which
    the pole may be on its way in. Either is infinite if there is none."""
    scan = _Scan(controller, sign, phase_knots(controller, monotone=controller.delay > 0), above * (1 + _SAME_GAIN))
    # The response is real at both ends, ω = 0 and ω = π, and may be between any two knots.
    least = _with_end(scan, (math.inf, math.inf), 0.0, _quadrature(scan, LOWEST) > 0)
    least, last = over_sign_changes(
        _quadrature, _next_telling_knot, _with_phase_crossover, scan, (LOWEST, HIGHEST), least
    )
    return _with_end(scan, least, -2.0, last < 0)


def _with_end(scan: _Scan, least: Any, offset: float, rises: Value) -> tuple[Value, Value]:
    up, down = scan.controller.open_loop(offset)
    return _with_crossing(scan, least, over(-down, up), down * down, abs(offset) / 2, rises)


def _with_phase_crossover(scan: _Scan, least: Any, v: Value, rises: Value) -> tuple[Value, Value]:
    up, down = response_at(scan.controller, v)
    gain = -over(up.real * down.real + up.imag * down.imag, square(up))
    return _with_crossing(scan, least, gain, square(down), lesser(1.0, v * v), rises)


def _with_crossing(
    scan: _Scan, least: Any, gain: Value, down_squared: Value, from_one: Value, rises: Value
) -> tuple[Value, Value]:
    gain, scale = scan.curvature * gain, magnitude(scan.controller.rest)
    gain = where(gain > scan.above, gain, math.inf)
    on_open_pole = down_squared < scan.controller.with_integrators(1e-14 * scale * scale, from_one)
    leaves = rises & negation(on_open_pole)
    return lesser(least[0], gain), lesser(least[1], where(leaves, math.inf, gain))


def stable_ranges(controller: Controller, sign: Value) -> list[Value]:
    """The ranges of |curvature| with this sign that are stable, as low, high, low, high and so on.

    A range that a cell does not have starts at infinity. One may be repeated, with its top moved up.
    """
    edges: list[Value] = []
    low: Value = 0.0
    while anywhere(low < math.inf):
        start, high, low = over_cells(_range_from, controller, sign, low)
        if edges:
            # A pole of the rule's own that lies on the circle may seem to cross it at a gain that is only round-off.
            is_one_range = (edges[-1] >= start * (1 - 1e-9)) & (start < 1e-9 * high) & (edges[-2] < math.inf)
            start = where(is_one_range, edges[-2], start)
        edges += [start, high]
    return edges


def _range_from(controller: Controller, sign: Value, low: Value) -> tuple[Value, Value, Value]:
    """The edges of the range from `low` to the next crossing, and the next size at which a stable one may start.

    Stability changes only at a crossing, so one loop decides it.
    """
    high, following = when(low < math.inf, next_crossings, (controller, sign, low), (math.inf, math.inf))
    # With no crossing, any size will do: that of a loop gain near 1, or 1 where the rule takes in no gradient.
    gain = magnitude(controller.numerator)
    middle = where(high < math.inf, (low + high) / 2, over(1.0, where(gain > 0, gain, 1.0)))
    counts = when((high < math.inf) | (low == 0), is_stable, (controller, sign * middle), False)
    return where(counts, low, math.inf), high, following


def nearest_range(edges: Array, size: float) -> int:
    """The index in `edges` of the last stable range that starts below this size of curvature, or the first."""
    index = 0
    while index + 2 < len(edges) and edges[index + 2] < size:
        index += 2
    return index


def gain_margin_within(edges: Sequence[Value], size: Value) -> Value:
    """The factor on the gradient that reaches the stability limit.

    A loop that needs more gain to be stable gets the inverse of that factor, so unstable always means below 1.
    """
    lowest, top = math.inf, 0.0
    for low, high in zip(edges[::2], edges[1::2], strict=True):
        lowest, top = lesser(lowest, low), where(low < size, high, top)
    return over(where(lowest < size, top, size), where(lowest < size, size, lowest))


def spare_at(controller: Controller, sign: Value, v: Value) -> tuple[Value, Value, Value]:
    """The phase in radians, and the delay in steps, that turn the response at frequency v onto the negative real
    axis; and that frequency in rad/step. Of `sign`, only the sign counts."""
    up, down = response_at(controller, v)
    spare, omega = angle_of(-sign * up * down.conjugate()), 2 * angle_of(complex_of(1.0, v))
    return abs(spare), where(spare > 0, spare, spare + 2 * math.pi) / omega, omega


def _excess_gain(scan: _Scan, v: Value) -> Value:
    up, down = response_at(scan.controller._replace(delay=0), v)
    return scan.curvature * scan.curvature * square(up) - square(down)


def _with_gain_crossover(scan: _Scan, least: Any, v: Value, rises: Value) -> tuple[Value, Value, Value]:
    phase, steps, omega = spare_at(scan.controller, scan.curvature, v)
    return lesser(least[0], phase), lesser(least[1], steps), where(phase < least[0], omega, least[2])


def phase_margins(controller: Controller, curvature: Value) -> tuple[Value, Value, Value]:
    """For a stable loop: the phase margin in degrees, the delay margin in steps, and the former's frequency."""
    scan, none = _Scan(controller, curvature, gain_knots(controller, curvature)), (math.inf, math.inf, math.nan)
    least, excess = over_sign_changes(_excess_gain, _next_knot, _with_gain_crossover, scan, (LOWEST, HIGHEST), none)
    # With a gain of 1 or more at ω = π, one whole step of delay takes the response there to the far side of −1.
    return least[0] * (180 / math.pi), where(excess < 0, least[1], 0.0), least[2]
