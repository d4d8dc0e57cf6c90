"""Where a function of a positive variable changes sign, and so the positive roots of a polynomial."""

import math
from collections.abc import Callable
from typing import Any

from ctrl_momentum.linear.cellwise.arithmetic import Value, greater, lesser, over, sqrt, where, with_sign
from ctrl_momentum.linear.cellwise.flow import repeat, when
from ctrl_momentum.linear.formulas.polynomials import Polynomial, evaluate, without_leading_zeros

Function = Callable[[Any, Value], Value]
# A last secant from a bracket this narrow is right to round-off.
_NARROW = 1e-8
_MOST_ROUNDS = 200


def least_above(values: list[Value], bound: Value) -> Value:
    least = math.inf
    for value in values:
        least = lesser(least, where(value > bound, value, math.inf))
    return least


def over_sign_changes(
    function: Function,
    next_knot: Callable[..., Any],
    note: Callable[..., Any],
    data: Any,
    ends: tuple[Value, Value],
    noted: Any,
) -> tuple[Any, Value]:
    """Walk from knot to knot between the ends, and find where `function(data, ·)` changes sign between two.

    `note(data, noted, point, rises)` gives what is noted after each. `next_knot(data, noted, point)` gives where to go,
    and whether a change on the way counts. Returns what was noted last, and the function's value at the upper end.
    """

    def with_root(data: Any, noted: Any, low: Value, high: Value, at_low: Value, at_high: Value) -> Any:
        return note(data, noted, _sign_change(function, data, low, high, at_low, at_high), at_high > 0)

    def step(given: Any, state: Any) -> tuple[Any, Value]:
        (data, end), (left, at_left, noted) = given, state
        knot, counts = next_knot(data, noted, left)
        right = lesser(end, knot)
        at_right = function(data, right)
        changes = counts & ((at_left < 0) != (at_right < 0))
        noted = when(changes, with_root, (data, noted, left, right, at_left, at_right), noted)
        return (right, at_right, noted), right < end

    _, at_end, noted = repeat(step, (data, ends[1]), (ends[0], function(data, ends[0]), noted))
    return noted, at_end


def _sign_change(function: Function, data: Any, low: Value, high: Value, at_low: Value, at_high: Value) -> Value:
    """Between two points that may be decades apart: by halving their ratio, and then by Anderson and Björck's rule."""

    def step(data: Any, state: Any) -> tuple[Any, Value]:
        (old, at_old, pull), (new, at_new), reach = state
        low, high = lesser(old, new), greater(old, new)
        secant = new + (old - new) * over(at_new, at_new - pull * at_old)
        # Once the root is at hand, a step just past it closes the bracket.
        least = _NARROW / 2 * low
        secant = where(abs(secant - new) < least, new + with_sign(least, old - new), secant)
        # Most roots lie near 1, so the halving reaches out from there, ever farther.
        halfway = lesser(greater(sqrt(low * high), lesser(high, 1.0) / reach), greater(low, 1.0) * reach)
        is_secant = (high <= 2 * low) & (low < secant) & (secant < high)
        point = where(is_secant, secant, halfway)
        value = function(data, point)
        stays = (value < 0) == (at_new < 0)
        # An end that stays put counts for less each time, so both ends close in.
        fading = 1 - over(value, at_new)
        pull = where(stays & is_secant, pull * where(fading > 0, fading, 0.5), 1.0)
        kept = where(stays, old, new), where(stays, at_old, at_new), pull
        is_wide = abs(point - kept[0]) > _NARROW * lesser(point, kept[0])
        return (kept, (point, value), reach * reach), is_wide & (value != 0)

    bracket = (low, at_low, 1.0), (high, at_high), 2.0
    (old, at_old, _), (new, at_new), _ = repeat(step, data, bracket, high - low > _NARROW * low, _MOST_ROUNDS)
    share = over(at_new, at_new - at_old)
    return where((share >= 0) & (share <= 1), new + (old - new) * share, new)


def positive_roots(ascending: Polynomial) -> list[Value]:
    """A list that holds them all, in no order. Its other values are negative, zero, infinite or NaN."""
    p = without_leading_zeros(without_leading_zeros(ascending)[::-1])
    if len(p) > 3:
        return _roots_by_rolle(p)
    if len(p) < 3:
        return [over(-p[1], p[0])] if len(p) == 2 else []
    a, b, c = p
    q = -0.5 * (b + with_sign(sqrt(b * b - 4 * a * c), b))
    return [over(q, a), over(c, q)]


def _roots_by_rolle(p: Polynomial) -> list[Value]:
    """Multiplying coefficient i by i − k, with k inside a change of sign, removes that change and gives a
    polynomial whose positive roots separate those of p. So remove every change, then put them back in turn."""
    cuts, first, last, largest = [], p[0], p[0], abs(p[0])
    for i in range(1, len(p)):
        cuts.append(where(((p[i] < 0) & (last > 0)) | ((p[i] > 0) & (last < 0)), i - 0.5, math.inf))
        first, last = where(first == 0, p[i], first), where(p[i] == 0, last, p[i])
        largest = greater(largest, abs(p[i]))
    # Cauchy's bounds, with room to spare. They are kept where the product of two cannot overflow.
    ends = greater(1e-150, over(abs(last), abs(last) + largest) / 2), lesser(1e150, 2 + 2 * over(largest, abs(first)))
    none = [math.inf] * (len(p) - 1)

    def put_back(given: Any, state: Any) -> tuple[Any, Value]:
        (p, cuts, ends), (cut, roots) = given, state
        q = p
        for later in cuts:
            q = when((cut < later) & (later < math.inf), _without_change, (q, later), q)
        roots, _ = over_sign_changes(_value, _next_root, _with_root, (q, roots), ends, none)
        cut = least_above(cuts, cut)
        return (cut, roots), cut < math.inf

    cut = least_above(cuts, 0.0)
    return repeat(put_back, (p, cuts, ends), (cut, none), cut < math.inf)[1]


def _without_change(p: Polynomial, cut: Value) -> Polynomial:
    return [coefficient * (i - cut) for i, coefficient in enumerate(p)]


def _value(data: Any, point: Value) -> Value:
    return evaluate(data[0], point)


def _next_root(data: Any, roots: list[Value], point: Value) -> tuple[Value, Value]:
    return least_above(data[1], point), True


def _with_root(data: Any, roots: list[Value], root: Value, rises: Value) -> list[Value]:
    return [root, *roots[:-1]]
