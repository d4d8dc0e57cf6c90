"""Figures of merit of a stable loop's step response, at a cost that does not grow with its horizon.

The error e_k = response/final − 1 is iterated for its first few hundred steps. After that it is the sum of
modes Σ c·p^k, which `tail` searches.
"""

import math
from typing import Any, NamedTuple

from ctrl_momentum.linear.cellwise.arithmetic import (
    Value,
    greater,
    inverse,
    is_zero,
    lesser,
    modulus,
    negation,
    over,
    power,
    sqrt,
    square,
    where,
)
from ctrl_momentum.linear.cellwise.flow import repeat, when
from ctrl_momentum.linear.cellwise.rows import Row, each, greatest, product, total
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.poles import Pole, decay
from ctrl_momentum.linear.formulas.polynomials import evaluate, sum_of
from ctrl_momentum.linear.formulas.tail import FIRST, LAST, PEAK, Mode, search_tail

SETTLING_BAND = 0.02
#: An overshoot under this share of the step is round-off.
LEAST_OVERSHOOT = 1e-10
# So many steps are iterated between two looks at whether the search is over.
_STEPS_AT_ONCE = 8
# A double pole is opened by this share of its decay. That changes the response by the square, about 1e-10.
_OPENING = 0.5e-5


class Transient(NamedTuple):
    """The error of a step response. `transient_of` builds it."""

    #: The difference equation, as (lag, weight); its first step; and the errors before that one, latest first.
    taps: list[tuple[int, Value]]
    start: int
    errors: list[Value]
    #: A row of `Mode`. Their sum is at most size·rate^k.
    modes: Row
    size: Value
    rate: Value
    #: Whether the slowest mode alone keeps the error negative.
    never_above: Value


def head_length(poles: int) -> int:
    """The steps that are iterated. After them, the modes that the search leaves out as too fast are gone."""
    return 2 * poles + 256


def overshoot(transient: Transient) -> Value:
    """The response's greatest excess over its final value, in percent."""
    step, peak = search(transient, PEAK, LEAST_OVERSHOOT)
    return where(step >= 0, 100 * peak, 0.0)


def settling_steps(transient: Transient) -> Value:
    """The first step from which the response stays within 2 % of its final value."""
    return search(transient, LAST, SETTLING_BAND)[0] + 1


def transient_of(controller: Controller, curvature: Value, poles: Row) -> Transient:
    """For a stable loop whose final value is not 0."""
    taps = [(lag, tap) for lag, tap in enumerate(controller.characteristic(curvature)) if lag and not is_zero(tap)]
    forcing, final = controller.gain_at_one(curvature), sum_of(controller.output)
    # Until the delay is over, the iterate has not moved.
    errors, arrived = [-1.0] * controller.pole_count, 0
    for coefficient in controller.output[1:-1]:
        arrived = arrived + coefficient
        errors = [forcing * (over(arrived, final) - 1) + _free_error(taps, errors), *errors[:-1]]
    modes = _modes(controller, each(lambda pole: _opened(pole, poles), poles))
    size, least_decay = total(lambda mode: modulus(mode.weight), modes), -greatest(lambda m: -decay(m.offset), modes)

    def keeps_below(mode: Mode) -> Value:
        is_steady = (abs(mode.offset.imag) <= 1e-14 * abs(mode.offset.real)) & (mode.offset.real > -1)
        return (decay(mode.offset) <= least_decay) & is_steady & (-2 * mode.weight.real >= size)

    rate = sqrt(1 - lesser(1 - 1e-16, least_decay))
    return Transient(taps, controller.pole_count, errors, modes, size, rate, greatest(keeps_below, modes) > 0)


def _free_error(taps: list[tuple[int, Value]], errors: list[Value]) -> Value:
    error = 0.0
    # The latest error comes last, so that the other terms need not wait for it.
    for lag, tap in reversed(taps):
        error = error - tap * errors[lag - 1]
    return error


def _opened(pole: Pole, poles: Row) -> Pole:
    """The pole, moved away from another that is all but equal to it."""

    def shift(other: Pole) -> Value:
        apart, gap = other.offset - pole.offset, _OPENING / 2 * (decay(pole.offset) + decay(other.offset))
        is_twin = (square(apart) < gap * gap) & (other.number != pole.number) & (square(1 + pole.offset) > 0)
        return (apart + where(other.number < pole.number, gap, -gap)) * where(is_twin, 0.5, 0.0)

    return Pole(pole.number, pole.offset + total(shift, poles))


def _modes(controller: Controller, poles: Row) -> Row:
    scale = over(-1.0, sum_of(controller.output))

    def mode_of(pole: Pole) -> Mode:
        def factor(other: Pole) -> Value:
            return where(other.number == pole.number, 1.0, other.offset * inverse(other.offset - pole.offset))

        weight = evaluate(controller.output, 1 + pole.offset) * scale * product(factor, poles)
        return Mode(pole.offset, where(square(1 + pole.offset) > 0, weight, 0j))

    return each(mode_of, poles)


def search(transient: Transient, goal: int, level: float) -> tuple[Value, Value]:
    """The step that `goal` asks for, or −1, and the level reached."""

    def noted(found: tuple[Value, Value], k: Value, error: Value) -> tuple[Value, Value]:
        step, level = found
        if goal == LAST:
            return where(abs(error) >= level, k, step), level
        if goal == FIRST:
            return where((error >= level) & (step < 0), k, step), level
        return where(error >= level, k, step), greater(level, error)

    def is_open(found: tuple[Value, Value], envelope: Value) -> Value:
        return found[0] < 0 if goal == FIRST else negation(envelope < found[1])

    def advance(given: Any, state: Any) -> tuple[Any, Value]:
        (taps, shrinking), (k, errors, envelope, found) = given, state
        for _ in range(_STEPS_AT_ONCE):
            errors = [_free_error(taps, errors), *errors[:-1]]
            found, k = noted(found, k, errors[0]), k + 1
        envelope = envelope * shrinking
        return (k, errors, envelope, found), is_open(found, envelope)

    taps, start, errors, modes, size, rate, never_above = transient
    found = -1.0, level
    for age in reversed(range(start)):
        found = noted(found, float(start - 1 - age), errors[age])
    envelope = size * power(rate, start)
    envelope = where(never_above, 0.0, envelope) if goal == PEAK else envelope
    rounds = math.ceil((head_length(start) - start) / _STEPS_AT_ONCE)
    state = float(start), errors, envelope, found
    k, _, envelope, found = repeat(
        advance, (taps, power(rate, _STEPS_AT_ONCE)), state, is_open(found, envelope), rounds
    )
    return when(is_open(found, envelope), search_tail, (modes, k, goal, found), found)
