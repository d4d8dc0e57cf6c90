"""Stability and noise variance without the poles, by Schur and Cohn's recursion.

Each round takes a multiple of the reversed characteristic polynomial from it, and so lowers its degree. The loop is
stable if every such multiple, or reflection, is less than 1 in size. With a delay the polynomial has only a few high
and a few low coefficients, and keeps that form, so a round costs the same however long the delay is.
"""

from typing import Any, NamedTuple

from ctrl_momentum.linear.cellwise.arithmetic import Value, negation, over
from ctrl_momentum.linear.cellwise.flow import repeat, when
from ctrl_momentum.linear.formulas.controller import Controller
from ctrl_momentum.linear.formulas.poles import has_closed_form, rate_of
from ctrl_momentum.linear.formulas.polynomials import Polynomial, sum_of, times

# By Rouché's theorem, a round's errors move no root across the circle while they are less than the clearance.
_CLEAR = 1e-11


class _Tally(NamedTuple):
    """What the rounds so far have shown."""

    is_stable: Value
    #: At most the polynomial's least size on the unit circle, over the sum of its coefficients' sizes.
    clearance: Value
    variance: Value
    #: The polynomial at z = 1, which subtraction would lose when the step is small.
    at_one: Value


def is_stable(controller: Controller, curvature: Value) -> Value:
    """Whether the rate is below 1. The poles are found only where the recursion leaves a doubt."""

    def by_poles(controller: Controller, curvature: Value) -> Value:
        return rate_of(controller, curvature) < 1

    if has_closed_form(controller):
        return by_poles(controller, curvature)
    seems_stable, clearance = stability(controller, curvature)
    return when(negation(clearance > _CLEAR), by_poles, (controller, curvature), seems_stable)


def stability(controller: Controller, curvature: Value) -> tuple[Value, Value]:
    """What the recursion says, and its clearance, by whose inverse it may magnify round-off."""
    return _reduce(controller, curvature, [])[0][:2]


def noise_variance(controller: Controller, curvature: Value, numerator: Polynomial) -> Value:
    """A stable loop's variance of the signal with this numerator, per unit variance of white gradient noise.

    This is Åström's solution of the Lyapunov equation, one order at a time. It runs on long decimals too.
    """
    tally, (last,) = _reduce(controller, curvature, numerator)
    return tally.variance + over(last * last, tally.at_one)


def _reduce(controller: Controller, curvature: Value, top: Polynomial) -> tuple[_Tally, Polynomial]:
    """Lower the degree to 0, and that of a numerator `top` along with it, unless that is empty."""
    tally = _Tally(True, 1, 0, controller.gain_at_one(curvature))
    bottom_parts = controller.denominator, [times(curvature, coefficient) for coefficient in controller.numerator]
    state = tally, bottom_parts, ([0] * len(top), top)
    state = repeat(_delayed_round, (), state, most=controller.delay)
    tally, bottom, top = state[0], *([sum_of(pair) for pair in zip(*parts, strict=True)] for parts in state[1:])
    while len(bottom) > 1:
        tally, reflection, share = _tallied(tally, bottom[0], bottom[-1], top)
        bottom, top = _less(bottom[:-1], reflection, bottom), _less(top[:-1], share, bottom)
    return tally, top


def _delayed_round(_: Any, state: Any) -> tuple[Any, Value]:
    """Each polynomial is z^d·high(z) + low(z), and d falls by one."""
    tally, (high, low), (top_high, top_low) = state
    tally, reflection, share = _tallied(tally, high[0], low[-1], top_low)
    bottom = _less(high, reflection, low), [0, *_less(low[:-1], reflection, high)]
    top = _less(top_high, share, low), [0, *_less(top_low[:-1], share, high)][: len(top_low)]
    return (tally, bottom, top), True


def _tallied(tally: _Tally, lead: Value, last: Value, top: Polynomial) -> tuple[_Tally, Value, Value]:
    """The tally after a round, and the multiples of the reversed polynomial that it takes from bottom and top."""
    reflection = over(last, lead)
    size = abs(reflection)
    if not len(top):
        clearance = tally.clearance * abs(1 - size) / (1 + size)
        return tally._replace(is_stable=tally.is_stable & (size < 1), clearance=clearance), reflection, 0
    share = over(top[-1], lead)
    variance, at_one = tally.variance + share * top[-1], tally.at_one * (1 - reflection)
    return tally._replace(variance=variance, at_one=at_one), reflection, share


def _less(p: Polynomial, multiple: Value, other: Polynomial) -> list[Value]:
    """p less a multiple of the other one reversed, as far as p goes."""
    return [own - multiple * taken for own, taken in zip(p, reversed(other), strict=False)]
