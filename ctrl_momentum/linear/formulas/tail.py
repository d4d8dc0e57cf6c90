"""Search a sum of modes Σ c·p^k over the steps k, however many they are.

The search moves along the steps in spans. It passes over a span once a bound shows that it cannot hold the answer,
and otherwise halves it.
"""

import math
from typing import Any, NamedTuple

from ctrl_momentum.linear.cellwise.arithmetic import (
    Value,
    angle_of,
    complex_exp,
    complex_of,
    exp,
    floor,
    greater,
    lesser,
    log,
    log1p,
    modulus,
    negation,
    over,
    square,
    where,
)
from ctrl_momentum.linear.cellwise.flow import repeat
from ctrl_momentum.linear.cellwise.rows import Row, each, greatest, thinned, total
from ctrl_momentum.linear.formulas.poles import FLEETING, decay

#: What to look for: the greatest error above a level, the last |error| at or above it, or the first error so.
PEAK, LAST, FIRST = 0, 1, 2
_TAYLOR_TERMS = 8
# A response that lasts this long counts as never settling.
_FOR_EVER = 1e35
# A mode that has shrunk to this is lost in the round-off of the others.
_GONE = 1e-16
# A mode is lightly damped if it loses less than this share in a step, and back in phase if within twice this angle.
_LIGHT = 1e-3
_LONGEST_STRIDE = 64
# Steps that differ by less than this share are one step to a float.
_SAME_STEP = 1e-15


class Mode(NamedTuple):
    """The term weight·(1 + offset)^k."""

    offset: Value
    weight: Value


class _Wave(NamedTuple):
    """The term size·exp(exponent·k)."""

    exponent: Value
    size: Value


def search_tail(modes: Row, start: Value, goal: int, found: tuple[Value, Value]) -> tuple[Value, Value]:
    """Go on from step `start` with a search that has so far `found` a step, or −1, and a level."""
    step, level = found
    size = total(lambda mode: modulus(mode.weight), modes)
    least_decay = lesser(1 - 1e-16, -greatest(lambda mode: -decay(mode.offset), modes))
    end = start - 2 * over(log(where(size < abs(level), 1.0, size / abs(level))), log1p(-least_decay)) + 1
    waves = thinned(lambda wave: wave.size != 0, each(lambda mode: _wave_of(mode, start), modes))

    def next_phase(given: Any, state: Any) -> tuple[Any, Value]:
        (waves, start, end, stride), (origin, step, level) = given, state
        low, high = 0.0, floor((end - origin) / stride) + 1
        if goal == LAST:
            low = greater(low, floor((step - origin) / stride) + 1)
        elif goal == FIRST:
            high = where(step >= 0, floor((step - origin) / stride), high)
        index, level = _search_between(each(lambda wave: _sampled(wave, origin, stride), waves), low, high, goal, level)
        return (origin + 1, where(index >= 0, origin + stride * index, step), level), origin + 1 < start + stride

    _, step, level = repeat(next_phase, (waves, start, end, _stride(waves)), (start, step, level), end < _FOR_EVER)
    return step if goal == PEAK else where(end < _FOR_EVER, step, math.inf), level


def _wave_of(mode: Mode, start: Value) -> _Wave:
    shrinking = 0.5 * log1p(-decay(mode.offset))
    lasts = (square(1 + mode.offset) > FLEETING**2) & (modulus(mode.weight) * exp(shrinking * start) > _GONE)
    exponent = complex_of(shrinking, angle_of(1 + mode.offset))
    return _Wave(where(lasts, exponent, math.log(FLEETING) + 0j), where(lasts, mode.weight, 0j))


def _within_half_a_turn(angle: Value) -> Value:
    return angle - 2 * math.pi * floor(angle * (0.5 / math.pi) + 0.5)


def _stride(waves: Row) -> Value:
    """A number of steps after which the slowest mode, if lightly damped, is back at almost the same phase; or 1.

    Such a mode may never be sampled near its crests, and then its envelope rules nothing out. Taken at
    every stride-th step, it is smooth.
    """

    def is_out_of_phase(turn: Value, stride: Value) -> Value:
        return abs(_within_half_a_turn(stride * turn)) >= 2 * _LIGHT

    slowest = greatest(lambda wave: wave.exponent.real, waves)
    turn = greatest(lambda wave: where(wave.exponent.real >= slowest, abs(wave.exponent.imag), 0.0), waves)
    is_sought = (slowest > -_LIGHT) & is_out_of_phase(turn, 1.0)
    stride = repeat(lambda turn, n: (n + 1, is_out_of_phase(turn, n + 1)), turn, 1.0, is_sought, _LONGEST_STRIDE)
    return where(stride > _LONGEST_STRIDE, 1.0, stride)


def _sampled(wave: _Wave, origin: Value, stride: Value) -> _Wave:
    """The wave at every stride-th step from `origin` on."""
    exponent = complex_of(stride * wave.exponent.real, _within_half_a_turn(stride * wave.exponent.imag))
    return _Wave(exponent, wave.size * complex_exp(wave.exponent * origin))


def _search_between(waves: Row, low: Value, high: Value, goal: int, level: Value) -> tuple[Value, Value]:
    """Search the waves' real sum over the whole numbers from `low` to `high`: for the LAST, from the top down."""
    ahead, begin, finish = (-1, high, low) if goal == LAST else (1, low, high)

    def next_span(given: Any, state: Any) -> tuple[Any, Value]:
        (waves, finish), (near, length, was_passed, index, level) = given, state
        left = ahead * (finish - near)
        length = lesser(length, left)
        far = near + ahead * length
        low, high = (far, near) if goal == LAST else (near, far)
        middle, is_one_step = floor(0.5 * (low + high)), length <= _SAME_STEP * high
        value, bound, rises = _bound(waves, low, middle, high, goal == LAST)
        if goal == PEAK:
            index, level = where(value > level, middle, index), greater(level, value)
            is_passed = is_one_step | negation(bound >= level * (1 + 1e-9) + 1e-13)
            # Of a span in which the sum rises, only the far end can be the peak.
            is_climbed, is_found = rises & negation(is_passed), False
        else:
            is_passed = is_one_step | negation(bound >= level)
            is_climbed, is_found = False, is_one_step & (value >= level)
            index = where(is_found, middle, index)
        near, moves = where(is_passed, far + ahead, where(is_climbed, far, near)), is_passed | is_climbed
        # Growing at once would undo the halving that has just helped.
        next_length = where(moves, where(was_passed, 2 * length + 1, length), floor(0.5 * length))
        return (near, next_length, moves, index, level), negation(is_found | (is_passed & (length >= left)))

    return repeat(next_span, (waves, finish), (begin, high - low, False, -1.0, level), low <= high)[3:]


def _bound(waves: Row, low: Value, middle: Value, high: Value, absolute: bool) -> tuple[Value, Value, Value]:
    """The sum at `middle`; a bound on it from `low` to `high`; and whether it surely rises all that way."""
    reach = high - middle

    def parts_of(wave: _Wave) -> tuple[Value, ...]:
        term, turn = wave.size * complex_exp(wave.exponent * middle), wave.exponent * reach
        turning = modulus(turn)
        # Waves that change little over the span share one Taylor series, so they can cancel.
        is_slow, value, series = turning <= 1, term.real, []
        term = term * where(is_slow, 1.0, 0.0)
        for order in range(1, _TAYLOR_TERMS + 1):
            series.append(term.real)
            term = term * turn * (1 / order)
        remainder = 2 * (abs(term.real) + abs(term.imag))
        envelope = where(is_slow, 0.0, modulus(wave.size) * exp(wave.exponent.real * low))
        may_add = absolute or (wave.exponent.imag != 0) | (wave.size.real > 0)
        return value, remainder + where(may_add, envelope, 0.0), _TAYLOR_TERMS * remainder + turning * envelope, *series

    value, rest, slope_rest, constant, slope, *higher = total(parts_of, waves)
    for order, coefficient in enumerate(higher, start=2):
        rest, slope_rest = rest + abs(coefficient), slope_rest + order * abs(coefficient)
    if absolute:
        return abs(value), abs(constant) + abs(slope) + rest, False
    return value, constant + abs(slope) + rest, slope > slope_rest
