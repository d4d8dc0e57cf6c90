"""Figures of merit of a stable loop's step response, at a cost that does not grow with its horizon.

The error e_k = response/final − 1 is iterated for its first few hundred steps. After that it is the sum of
modes Σ c·p^k, which is searched by branch and bound: a span of steps is passed over once a bound shows that
it cannot hold the answer.
"""

import cmath
import math

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.poles import FLEETING, characteristic, decay, gain_at_one
from ctrl_momentum.linear.formulas.polynomials import complex_scratch, evaluate, inverse, scratch, square, value_at_one

#: What to look for: the greatest error above a level, the last |error| at or above it, or the first error so.
PEAK, LAST, FIRST = 0, 1, 2
SETTLING_BAND = 0.02
#: An overshoot under this share of the step is round-off.
LEAST_OVERSHOOT = 1e-10
_TAYLOR_TERMS = 8
# Halving a span this long still fits the search's stack.
_FOR_EVER = 1e35


def head_length(order: int) -> int:
    """The steps that are iterated. After them, the modes that the search leaves out as too fast are gone."""
    return 2 * order + 256


def overshoot(a: Array, n: Array, output: Array, curvature: float, delay: int, offsets: Array) -> float:
    """The response's greatest excess over its final value, in percent."""
    if curvature * value_at_one(output) == 0:
        return math.inf
    step, peak = search(a, n, output, curvature, delay, offsets, PEAK, LEAST_OVERSHOOT)
    return 100 * peak if step >= 0 else 0.0


def settling_steps(a: Array, n: Array, output: Array, curvature: float, delay: int, offsets: Array) -> float:
    """The first step from which the response stays within 2 % of its final value."""
    if curvature * value_at_one(output) == 0:
        return math.inf
    return search(a, n, output, curvature, delay, offsets, LAST, SETTLING_BAND)[0] + 1


def search(
    a: Array, n: Array, output: Array, curvature: float, delay: int, offsets: Array, goal: int, level: float
) -> tuple[float, float]:
    """The step that `goal` asks for, or −1, and the level reached. `output` is the iterate's numerator."""
    order, final = len(offsets), evaluate(output, 1.0)
    poles, weights, taps = complex_scratch(order), complex_scratch(order), scratch(order + 1)
    size, least_decay, never_above = _modes(output, offsets, poles, weights)
    characteristic(a, n, curvature, delay, taps)
    head = head_length(order)
    errors, forcing = scratch(order + head), gain_at_one(a, n, curvature)
    for i in range(order):
        errors[i] = -1.0
    step, envelope, arrived, rate = -1.0, size, 0.0, math.sqrt(1 - least_decay)
    for k in range(head):
        error = 0.0
        if k < order:
            arrived += output[k - delay] if k >= delay else 0.0
            error = forcing * (arrived / final - 1)
        elif goal != FIRST and (envelope < level or (never_above and goal == PEAK)):
            return step, level
        for i in range(order):
            error -= taps[order - i] * errors[k + i]
        errors[order + k] = error
        envelope *= rate
        if (abs(error) if goal == LAST else error) >= level:
            step = float(k)
            if goal == FIRST:
                return step, level
            level = error if goal == PEAK else level
    return search_tail(poles, weights, float(head), goal, step, level)


def _modes(output: Array, offsets: Array, poles: Array, weights: Array) -> tuple[float, float, bool]:
    """Write each mode's offset and weight. Return Σ|c|, the least decay, and whether the slowest mode alone
    keeps the error negative."""
    order = len(offsets)
    for i in range(order):
        poles[i] = offsets[i]
        # A double pole is opened to a pair. That changes the response by the gap's square, about 1e-10.
        gap = 0.5e-5 * decay(poles[i])
        for j in range(i):
            if square(poles[i] - poles[j]) < gap * gap and square(1 + poles[i]) > 0:
                middle = (poles[i] + poles[j]) * 0.5
                poles[i], poles[j] = middle + gap * 0.5, middle - gap * 0.5
    size, slowest, scale = 0.0, 0, -1 / evaluate(output, 1.0)
    for i in range(order):
        weight = 0j
        if square(1 + poles[i]) > 0:
            weight = evaluate(output, 1 + poles[i]) * scale
            for j in range(order):
                if j != i:
                    weight *= poles[j] * inverse(poles[j] - poles[i])
        weights[i] = weight
        size += math.sqrt(square(weight))
        slowest = i if decay(poles[i]) < decay(poles[slowest]) else slowest
    steady = abs(poles[slowest].imag) <= 1e-14 * abs(poles[slowest].real) and poles[slowest].real > -1
    return size, min(decay(poles[slowest]), 1 - 1e-16), steady and -2 * weights[slowest].real >= size


def _stride(exponent: complex) -> int:
    """A number of steps after which a lightly damped mode is back at almost the same phase, or 1.

    Such a mode may never be sampled near its crests, and then its envelope rules nothing out. Taken at
    every stride-th step, it is smooth.
    """
    if exponent.real > -1e-3:
        for stride in range(1, 65):
            if abs(math.sin(stride * exponent.imag / 2)) < 1e-3:
                return stride
    return 1


def search_tail(
    poles: Array, weights: Array, start: float, goal: int, step: float, level: float
) -> tuple[float, float]:
    """Go on from step `start` with a search that has so far found `step` at this `level`. It spoils `weights`."""
    size, least_decay = 0.0, 1 - 1e-16
    for i in range(len(poles)):
        size, least_decay = size + math.sqrt(square(weights[i])), min(least_decay, decay(poles[i]))
    end = start - 2 * math.log(max(size / abs(level), 1.0)) / math.log1p(-least_decay) + 1
    if not end < _FOR_EVER:
        return (step if goal == PEAK else math.inf), level
    exponents, rates, sizes = complex_scratch(len(poles)), complex_scratch(len(poles)), complex_scratch(len(poles))
    count, slowest = 0, 0
    for i in range(len(poles)):
        if square(1 + poles[i]) > FLEETING**2:
            angle = math.atan2(poles[i].imag, 1 + poles[i].real)
            exponent = complex(math.log1p(-decay(poles[i])) / 2, angle)
            if square(weights[i]) * math.exp(2 * exponent.real * start) > 1e-32:
                exponents[count], weights[count] = exponent, weights[i]
                slowest = count if exponent.real > exponents[slowest].real else slowest
                count += 1
    if not count:
        return (start if goal == FIRST else step), level
    stride = _stride(exponents[slowest])
    for first in range(stride):
        origin = start + first
        for i in range(count):
            turn = stride * exponents[i].imag
            turn -= 2 * math.pi * math.floor(turn / (2 * math.pi) + 0.5)
            rates[i] = complex(stride * exponents[i].real, turn)
            sizes[i] = weights[i] * cmath.exp(exponents[i] * origin)
        low, high = 0.0, (end - origin) // stride + 1
        if goal == LAST:
            low = max(low, (step - origin) // stride + 1)
        elif goal == FIRST and step >= 0:
            high = (step - origin) // stride
        index, level = _branch_and_bound(sizes[:count], rates[:count], low, high, goal, level)
        step = origin + stride * index if index >= 0 else step
    return step, level


def _branch_and_bound(
    sizes: Array, rates: Array, low: float, high: float, goal: int, level: float
) -> tuple[float, float]:
    """Search Re Σ size·exp(rate·k) over the whole numbers from `low` to `high`."""
    spans, depth, step = scratch(256), 2, -1.0
    spans[0], spans[1], turning = low, high, 0.0
    for i in range(len(rates)):
        turning = max(turning, abs(rates[i].imag))
    while depth:
        depth -= 2
        low, high = spans[depth], spans[depth + 1]
        if low > high:
            continue
        middle = (low + high) // 2
        value, slope, bound = _bound(sizes, rates, low, middle, high, goal == LAST)
        if goal == PEAK and value > level:
            step, level = middle, value
        if not bound >= level + (1e-13 + 1e-9 * level if goal == PEAK else 0.0):
            continue
        if high - low > 1e-15 * high:
            # The span pushed last is searched first. Among many crests, the earliest rules out the most.
            right_first = goal == LAST or (goal == PEAK and slope > 0 and turning * (high - low) < 2)
            left, right = (depth, depth + 2) if right_first else (depth + 2, depth)
            spans[left], spans[left + 1], spans[right], spans[right + 1] = low, middle, middle + 1, high
            depth += 4
        elif goal != PEAK and value >= level:
            return middle, level
    return step, level


def _bound(
    sizes: Array, rates: Array, low: float, middle: float, high: float, absolute: bool
) -> tuple[float, float, float]:
    """The sum's value and slope at `middle`, and a bound on it from `low` to `high`."""
    reach, series = high - middle, scratch(_TAYLOR_TERMS)
    for j in range(_TAYLOR_TERMS):
        series[j] = 0.0
    value = slope = rest = 0.0
    for i in range(len(sizes)):
        term, turn = sizes[i] * cmath.exp(rates[i] * middle), rates[i] * reach
        value, slope = value + term.real, slope + (term * rates[i]).real
        if reach == 0:
            series[0] += term.real
        elif square(turn) <= 1:
            # Modes that change little over the span share one Taylor series, so they can cancel.
            for j in range(_TAYLOR_TERMS):
                series[j] += term.real
                term *= turn * (1 / (j + 1))
            rest += 2 * math.sqrt(square(term))
        elif absolute or rates[i].imag != 0 or sizes[i].real > 0:
            rest += math.sqrt(square(sizes[i])) * math.exp(rates[i].real * low)
    for j in range(1, _TAYLOR_TERMS):
        rest += abs(series[j])
    if absolute:
        return abs(value), slope, abs(series[0]) + rest
    return value, slope, series[0] + rest
