"""Find the worst curvature of a range from the frequency response, so that no band is too narrow to be seen."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.arithmetic import (
    Value,
    anywhere,
    exp,
    greater,
    lesser,
    power,
    where,
)
from ctrl_momentum.linear.cellwise.flow import repeat, taken, when
from ctrl_momentum.linear.cellwise.running import over_cells
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.knots import HIGHEST, LOWEST, grid_size, phase_knots
from ctrl_momentum.linear.formulas.margins import next_crossings, size_crossing_over, spare_at
from ctrl_momentum.linear.formulas.polynomials import times

# A mode is slower only if it is so by this share of |1 − rate|, and by more than the round-off in a rate.
_SLOWER, _ROUND_OFF = 1e-9, 1e-14
# Outside these rates a loop is deadbeat or hopeless, and powers of the rate could overflow.
_LEAST_RATE, _GREATEST_RATE = 1e-6, 1e6
# Each round at least halves the bands that are left, so this many exhaust a float.
_MAX_ROUNDS = 64
# The phase is monotone between knots, but the delay margin need not be, so each gap is looked at in parts.
# A resonance ends at a knot, so they shrink towards both ends, to about 1/30,000 of the gap.
_PARTS, _CROWDING = 32, 11.0
_SHARES = np.r_[1 / (1 + np.exp(_CROWDING * (1 - 2 * np.arange(1, _PARTS) / _PARTS))), 1.0]
# Golden sections that shrink 30 decades of frequency to a part in 1e8.
_SECTIONS, _GOLDEN = 48, (math.sqrt(5) - 1) / 2


def slowest_is_at_an_end(poles: int) -> bool:
    """Whether a time-invariant loop with so many poles is slowest at one end of any range of curvatures.

    Up to two poles, the loops that are faster than a given rate form a triangle in the coefficients, which are
    linear in the curvature.
    """
    return poles <= 2


def _sizes(low: Value, high: Value, sign: float) -> tuple[Value, Value]:
    """The least and the greatest size of the curvatures with this sign in a range. They are in order if any are."""
    return greater(lesser(sign * low, sign * high), 0.0), greater(sign * low, sign * high)


def slowest_curvature(
    trial: Callable[..., Any], next_cut: Callable[..., Value], loop: Any, ends: Any, at: Value, rate: Value
) -> tuple[Value, Value]:
    """The curvature between the `ends` with the greatest rate, and that rate, given one `at` that no end exceeds.

    A slower mode can lie only between curvatures that put a pole on the circle of the greatest rate so far. So
    try one between each two of those, and repeat: Boyd and Balakrishnan's level-set method.

    `next_cut(loop, sign, radius, size)` gives the next greater size of such a curvature, or infinity.
    `trial(loop, one, other)` gives a curvature between two and its rate, which is 0 if the problem has none there.
    """

    def next_band(given: Any, state: Any) -> tuple[Any, Value]:
        (loop, sign, near, far, radius), (left, at, rate) = given, state
        right = lesser(far, next_cut(loop, sign, radius, left))
        curvature, tried = when((near < left) | (right < far), trial, (loop, sign * left, sign * right), (at, 0.0))
        return (right, where(tried > rate, curvature, at), greater(rate, tried)), right < far

    def next_circle(given: Any, slowest: Any) -> tuple[Any, Value]:
        rate = slowest[1]
        radius = greater(rate + _SLOWER * abs(1 - rate) + _ROUND_OFF, _LEAST_RATE)
        radius = where(rate < 1, lesser(radius, 1.0), radius)
        _, at, rate = repeat(next_band, (*given, radius), (given[2], *slowest))
        return (at, rate), (radius <= rate) & (rate < _GREATEST_RATE)

    for sign in (1.0, -1.0):
        near, far = _sizes(ends[0], ends[1], sign)
        is_open = (far > near) & (rate < _GREATEST_RATE)
        at, rate = repeat(next_circle, (loop, sign, near, far), (at, rate), is_open, _MAX_ROUNDS)
    return at, rate


def next_cut(controller: Controller, sign: Value, radius: Value, size: Value) -> Value:
    """For `slowest_curvature`. Scaling z turns any circle into the unit one."""
    scales = [1, *(power(1 / radius, i) for i in range(1, controller.order + 1))]
    lag = power(1 / radius, controller.delay) if controller.delay else 1
    bottom = list(map(times, controller.denominator, scales))
    top = [times(coefficient, scale * lag) for coefficient, scale in zip(controller.numerator, scales, strict=True)]
    return next_crossings(Controller(bottom, top, top, controller.delay, bottom, []), sign, size)[0]


def weak_curvatures(controller: Controller, low: Array, high: Array) -> tuple[Array, Array]:
    """The curvatures from `low` to `high` at which the phase or delay margin has a local least, and the cell of each.

    Each frequency is the crossover of one curvature, and its spare phase does not depend on that curvature. So
    the margins are functions of frequency, with no jumps where they may have them as functions of curvature.
    """
    gap_cells, frequencies = _frequencies(controller, len(low))
    cells, in_order = np.repeat(gap_cells, _PARTS), frequencies.T.ravel()
    found = [(np.empty(0), np.empty(0, dtype=int))]
    for sign in (1.0, -1.0):
        near, far = _sizes(low, high, sign)
        if not anywhere(near < far):
            continue
        *margins, sizes = (v.T.ravel() for v in over_cells(_crossover, taken(controller, gap_cells), sign, frequencies))
        for margin, values in enumerate(margins):
            dips = 1 + np.flatnonzero((values[:-2] > values[1:-1]) & (values[1:-1] <= values[2:]))
            dips = dips[cells[dips - 1] == cells[dips + 1]]
            if len(dips):
                around, owners = sizes[dips + np.array([[-1], [0], [1]])], cells[dips]
                dips = dips[(around.min(axis=0) < 2 * far[owners]) & (2 * around.max(axis=0) > near[owners])]
            if len(dips):
                owners, bracket = cells[dips], np.log([in_order[dips - 1], in_order[dips + 1]])
                weak = over_cells(_least_between, taken(controller, owners), sign, margin, *bracket)
                is_inside = (near[owners] < weak) & (weak < far[owners])
                found.append((sign * weak[is_inside], owners[is_inside]))
    curvatures, owners = map(np.concatenate, zip(*found, strict=True))
    return curvatures, owners


def _frequencies(controller: Controller, count: int) -> tuple[Array, Array]:
    """For every gap between two knots of any of so many cells, in order: its cell, and a column of frequencies."""
    special, grid = over_cells(_special_knots, controller), grid_size(controller.order, controller.delay)
    even = [math.tan(math.pi / 2 * (i + 0.618) / grid) for i in range(grid)]
    knots = np.empty((count, len(special) + grid + 2))
    knots[:, len(special) :] = [LOWEST, *even, HIGHEST]
    for column, knot in enumerate(special):
        knots[:, column] = np.minimum(knot, HIGHEST)
    knots.sort(axis=1)
    # Knots come in close pairs round a root, between which only round-off differs.
    cells, gaps = np.nonzero(knots[:, 1:] > knots[:, :-1] * (1 + 1e-8))
    lows, highs = knots[cells, gaps], knots[cells, gaps + 1]
    return cells, lows * np.exp(np.log(highs / lows) * _SHARES[:, None])


def _special_knots(controller: Controller) -> list[Value]:
    return phase_knots(controller, monotone=True).special


def _crossover(controller: Controller, sign: Value, v: Value) -> tuple[Value, Value, Value]:
    """The spare phase and the spare delay at frequency v, and the size of the curvature that crosses over there."""
    return *spare_at(controller, sign, v)[:2], size_crossing_over(controller, v)


def _least_between(controller: Controller, sign: Value, margin: int, low: Value, high: Value) -> Value:
    """The size of curvature at which one of `_crossover`'s margins is least, between two logarithms of frequency."""

    def section(given: Any, state: Any) -> tuple[Any, Value]:
        (controller, sign), (low, inner, high, least, size) = given, state
        trial = inner + (high - inner) * (1 - _GOLDEN)
        at_trial = _crossover(controller, sign, exp(trial))
        is_less = at_trial[margin] < least
        # Otherwise the search goes on towards the other end, so the two change places.
        points = where(is_less, inner, trial), where(is_less, trial, inner), where(is_less, high, low)
        return (*points, lesser(least, at_trial[margin]), where(is_less, at_trial[2], size)), True

    # The first section only tries the point from which the others start.
    return repeat(section, (controller, sign), (low, low, high, math.inf, math.nan), most=_SECTIONS + 1)[-1]
