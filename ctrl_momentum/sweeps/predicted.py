"""Predicted metrics over a grid, by the same formulas that `feedback_loop` uses."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas import margins, noise, poles, polynomials, response
from ctrl_momentum.linear.formulas.polynomials import complex_scratch, scratch
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_rule
from ctrl_momentum.problems.spectrum import Spectrum

# Each of these gives a badness, so that the worst is the greatest, and infinite if the loop is unstable.
# `loop` is (a, n, output, delay, offsets); `offsets` carries each loop's poles to the next as a first guess.


def _rate(loop: Any, curvature: float) -> float:
    a, n, _, delay, offsets = loop
    return poles.find_poles(a, n, curvature, delay, offsets)


def _phase_margin(loop: Any, curvature: float) -> float:
    return -margins.phase_margins(loop[0], loop[1], curvature, loop[3])[0] if _rate(loop, curvature) < 1 else math.inf


def _delay_margin(loop: Any, curvature: float) -> float:
    return -margins.phase_margins(loop[0], loop[1], curvature, loop[3])[1] if _rate(loop, curvature) < 1 else math.inf


def _overshoot(loop: Any, curvature: float) -> float:
    a, n, output, delay, offsets = loop
    return response.overshoot(a, n, output, curvature, delay, offsets) if _rate(loop, curvature) < 1 else math.inf


def _settling_steps(loop: Any, curvature: float) -> float:
    a, n, output, delay, offsets = loop
    return response.settling_steps(a, n, output, curvature, delay, offsets) if _rate(loop, curvature) < 1 else math.inf


def _noise_variance(loop: Any, curvature: float) -> float:
    a, n, output, delay, offsets = loop
    return noise.noise_variance(a, n, output, curvature, delay, offsets) if _rate(loop, curvature) < 1 else math.inf


def _worst(badness: Any, loop: Any, curvatures: Array, factor: float, interval: bool) -> float:
    """The greatest badness among the curvatures or, for an `interval`, between them too."""
    worst, at = -math.inf, 0
    # From the top, where instability usually is.
    for i in range(len(curvatures) - 1, -1, -1):
        value = badness(loop, factor * curvatures[i])
        if value > worst:
            worst, at = value, i
            if worst == math.inf:
                return worst
    low, high, best = curvatures[max(at - 1, 0)], curvatures[min(at + 1, len(curvatures) - 1)], curvatures[at]
    for _ in range(_ZOOMS if interval else 0):
        spacing = (high - low) / 8
        for i in range(1, 8):
            value = badness(loop, factor * (low + i * spacing))
            if value > worst:
                worst, best = value, low + i * spacing
        low, high = max(low, best - spacing), min(high, best + spacing)
    return worst


def _gain_margin(loop: Any, curvatures: Array, factor: float) -> float:
    """The stable ranges do not depend on the curvature, so they are found once for each sign."""
    a, n, _, delay, _ = loop
    edges, count, sign, least = scratch(margins.capacity(len(a) - 1, delay)), 0, 0.0, math.inf
    for i in range(len(curvatures)):
        curvature = factor * curvatures[i]
        if curvature == 0:
            least = least if _rate(loop, 0.0) < 1 else 0.0
            continue
        if curvature * sign <= 0:
            sign = math.copysign(1.0, curvature)
            count = margins.stable_ranges(a, n, sign, delay, edges)
        least = min(least, margins.gain_margin_within(edges[:count], abs(curvature)))
    return least


def _pair_rates(table: Array, rows: Array, curvatures: Array, out: Array) -> None:
    """The rate of two-pole loops, the commonest map, in a loop that is simple enough to be vectorised."""
    a1, a2, n1, n2, factor = table[rows[1]], table[rows[2]], table[rows[4]], table[rows[5]], table[rows[-1]]
    for k in range(len(curvatures)):
        curvature = curvatures[k]
        for i in range(len(out)):
            one, other = poles.pole_pair(a1[i], a2[i], n1[i], n2[i], factor[i] * curvature)
            out[i] = max(poles.radius(one), poles.radius(other), out[i] if k else 0.0)


_ZOOMS = 8
_BADNESS = {
    "rate": _rate,
    "gain_margin": _rate,
    "phase_margin": _phase_margin,
    "delay_margin": _delay_margin,
    "overshoot": _overshoot,
    "settling_steps": _settling_steps,
    "noise_variance": _noise_variance,
}


def _over_cells(metric: str) -> Callable[..., None]:
    badness, is_margin = _BADNESS[metric], metric.endswith("margin")
    is_rate, is_gain = metric == "rate", metric == "gain_margin"

    def over_cells(
        table: Array, rows: Array, delay: int, curvatures: Array, interval: bool, out: Array, stop: Array
    ) -> None:
        """`rows` says which row of `table` holds each coefficient of the three polynomials, then the factor."""
        size = len(rows) // 3
        if is_rate and size == 3 and delay == 0:
            return _pair_rates(table, rows, curvatures, out)
        cell, offsets = scratch(len(rows)), complex_scratch(size - 1 + delay)
        loop = (cell[:size], cell[size : 2 * size], cell[2 * size : 3 * size], delay, offsets)
        offsets[0] = math.nan
        for i in range(len(out)):
            if stop[0]:
                break
            for j in range(len(rows)):
                cell[j] = table[rows[j], i]
            if is_gain:
                out[i] = _gain_margin(loop, curvatures, cell[-1])
            else:
                worst = _worst(badness, loop, curvatures, cell[-1], interval)
                out[i] = (-worst if worst < math.inf else math.nan) if is_margin else worst
        return None

    return over_cells


@functools.cache
def _compiled(metric: str) -> Any:
    from ctrl_momentum.compiled import jit

    _register()
    return jit.compile_kernel(_over_cells(metric), metric)


@functools.cache
def _register() -> None:
    from numba import complex128, float64

    from ctrl_momentum.compiled import jit

    jit.on_stack(scratch, float64)
    jit.on_stack(complex_scratch, complex128)
    jit.allow(
        [_rate, _worst, poles.find_poles, poles.pole_pair, poles.radius, poles.decay, polynomials.square], inline=True
    )
    jit.allow(
        [*jit.functions_of(polynomials, poles, margins, response, noise), *_BADNESS.values(), _gain_margin, _pair_rates]
    )


def curvatures_for(metric: str, order: int, delay: int, spectrum: Spectrum) -> tuple[Array, bool]:
    """The curvatures to try, and whether those between them count too."""
    curvatures = spectrum.samples()
    # Up to two poles, the loops that are faster than a given rate form a triangle in the coefficients, which
    # are linear in the curvature. So the slowest loop is at an end.
    if metric == "rate" and order + delay <= 2:
        return np.unique(curvatures[[0, -1]]), False
    return curvatures, not spectrum.complete and len(curvatures) > 1


def predict_grid(
    method: Method,
    grid: tuple[int, ...],
    metric: str,
    spectrum: Spectrum,
    factor: Any,
    delay: int,
    few: bool,
    stop: Array,
) -> Array:
    """The metric's worst value over the spectrum, times `factor`, for each cell of an array-valued method."""
    found = transfer(visible_rule(method))
    coefficients = [*found.denominator, *found.to_query, *found.to_iterate, factor]
    distinct = {id(value): value for value in coefficients}
    table, out = np.empty((len(distinct), *grid)), np.empty(grid)
    for i, value in enumerate(distinct.values()):
        table[i] = value
    rows = np.array([list(distinct).index(id(value)) for value in coefficients])
    curvatures, interval = curvatures_for(metric, len(found.denominator) - 1, delay, spectrum)
    with np.errstate(all="ignore"):
        over_cells = _over_cells(metric) if few else _compiled(metric)
        over_cells(table.reshape(len(table), -1), rows, delay, curvatures, interval, out.reshape(-1), stop)
    return out
