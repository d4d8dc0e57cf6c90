"""Small polynomial tools."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array

EPSILON = 2.220446049250313e-16


def scratch(size: int) -> Array:
    """An uninitialised work array. Compiled, it lives on the caller's stack, so never ask in a loop."""
    return np.empty(size)


def complex_scratch(size: int) -> Array:
    """As `scratch`, for complex numbers."""
    return np.empty(size, dtype=complex)


def evaluate(p: Array, z: Any) -> Any:
    value = 0 * z
    for i in range(len(p)):
        value = value * z + p[i]
    return value


def magnitude(p: Array) -> float:
    total = 0.0
    for i in range(len(p)):
        total += abs(p[i])
    return total


def power(z: complex, exponent: int) -> complex:
    value = 1 + 0j
    while exponent > 0:
        if exponent & 1:
            value *= z
        exponent >>= 1
        z = z * z if exponent else z
    return value


def square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


def inverse(z: complex) -> complex:
    size = square(z)
    return z.conjugate() * (1 / size if size else math.inf)


def is_round_off(value: float, scale: float, terms: int) -> bool:
    return abs(value) <= 4 * terms * EPSILON * scale


def value_at_one(p: Array) -> float:
    """p(1), with the zero of an integrator or a differencer kept exact."""
    value = evaluate(p, 1.0)
    return 0.0 if is_round_off(value, magnitude(p), len(p)) else value


def divide_integrators(a: Array, rest: Array) -> int:
    """Write a(z)/(z − 1)^p to the front of `rest`, and return p, the number of poles at 1."""
    size = len(a)
    for i in range(size):
        rest[i] = a[i]
    while size > 1 and is_round_off(evaluate(rest[:size], 1.0), magnitude(rest[:size]), size):
        size -= 1
        for i in range(1, size):
            rest[i] += rest[i - 1]
    return len(a) - size


def sort(values: Array, companions: Array) -> None:
    """Sort a short or nearly sorted array in place, and `companions` along with it."""
    for i in range(1, len(values)):
        value, companion, j = values[i], companions[i], i
        while j and values[j - 1] > value:
            values[j], companions[j] = values[j - 1], companions[j - 1]
            j -= 1
        values[j], companions[j] = value, companion


def sign_change(
    function: Callable[[Any, float], float], data: Any, low: float, high: float, at_low: float, at_high: float
) -> float:
    """Where `function(data, ·)` changes sign between two positive points that may be decades apart."""
    pull_low = pull_high = 1.0
    for _ in range(200):
        if high - low <= 1e-8 * low:
            break
        point = low + (high - low) * at_low * pull_low / (at_low * pull_low - at_high * pull_high)
        if high > 2 * low or not low < point < high:
            point = math.sqrt(low) * math.sqrt(high)
        value = function(data, point)
        if value == 0:
            return point
        # The Illinois rule: an end that stays put counts for less each time, so both ends close in.
        if (value < 0) == (at_low < 0):
            low, at_low, pull_low, pull_high = point, value, 1.0, pull_high * 0.5
        else:
            high, at_high, pull_high, pull_low = point, value, 1.0, pull_low * 0.5
    point = low + (high - low) * at_low / (at_low - at_high)
    return point if low <= point <= high else low


def _bounded(p: Array, t: float) -> float:
    """The ascending polynomial p at t, divided by t^degree above 1 so that it cannot overflow."""
    return evaluate(p, 1 / t) if t > 1 else evaluate(p[::-1], t)


def positive_roots(p: Array, roots: Array) -> int:
    """Write the positive real roots of the ascending polynomial p to `roots`, and return their number."""
    first, last = 0, len(p) - 1
    while last > 0 and p[last] == 0:
        last -= 1
    while first < last and p[first] == 0:
        first += 1
    if last - first > 2:
        return _roots_by_rolle(p[first : last + 1], roots)
    if last == first:
        return 0
    c, b = p[first], p[first + 1]
    one, other = -c / b, -1.0
    if last - first == 2:
        discriminant = b * b - 4 * p[last] * c
        if discriminant < 0:
            return 0
        q = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
        one, other = q / p[last], c / q
    count = 0
    for root in (one, other):
        if root > 0:
            roots[count] = root
            count += 1
    return count


def _roots_by_rolle(p: Array, roots: Array) -> int:
    """Multiplying coefficient i by i − k, with k inside a change of sign, removes that change and gives a
    polynomial whose positive roots separate those of p. So remove every change, then put them back in turn."""
    q, cuts, previous = scratch(len(p)), scratch(len(p)), scratch(len(p) + 1)
    changes, sign, low, high = 0, p[0], 0.5, 2.0
    for i in range(len(p)):
        low, high = min(low, abs(p[0]) / (abs(p[0]) + abs(p[i])) / 2), max(high, 2 + 2 * abs(p[i] / p[-1]))
        if p[i] != 0 and (p[i] < 0) != (sign < 0):
            cuts[changes], sign = i - 0.5, p[i]
            changes += 1
    count = 0
    for level in range(changes - 1, -1, -1):
        for i in range(len(p)):
            q[i] = p[i]
            for j in range(level):
                q[i] *= i - cuts[j]
        for i in range(count):
            previous[i] = roots[i]
        previous[count] = high
        left, at_left, brackets, count = low, _bounded(q, low), count + 1, 0
        for i in range(brackets):
            at_right = _bounded(q, previous[i])
            if (at_left < 0) != (at_right < 0):
                roots[count] = sign_change(_bounded, q, left, previous[i], at_left, at_right)
                count += 1
            left, at_left = previous[i], at_right
    return count
