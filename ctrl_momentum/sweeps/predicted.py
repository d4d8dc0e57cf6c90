"""Predicted metrics over a grid, by the same formulas that `feedback_loop` uses."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.availability import numba_is_available
from ctrl_momentum.linear.formulas import bands, margins, noise, poles, polynomials, response
from ctrl_momentum.linear.formulas.polynomials import complex_scratch, scratch
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.measures import StepInfo
from ctrl_momentum.linear.spectral import is_range
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.cells import cell_of
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.spectrum import Spectrum

# Each zoom cuts the range round the worst curvature into parts and keeps two, so these narrow it 65,536 times.
_ZOOMS, _PARTS = 8, 8
#: The loops that zooming looks at.
ZOOM_LOOPS = _ZOOMS * (_PARTS - 1)

# Each of these gives a badness, so that the worst is the greatest, and infinite if the loop is unstable.
# `loop` is (a, n, output, delay, offsets); `offsets` carries each loop's poles to the next as a first guess.
# A step figure is NaN where the poles are too crowded for floats.


def _rate(loop: Any, curvature: float) -> float:
    a, n, _, delay, offsets = loop
    return poles.find_poles(a, n, curvature, delay, offsets)


def _phase_margin(loop: Any, curvature: float) -> float:
    return -margins.phase_margins(loop[0], loop[1], curvature, loop[3])[0] if _rate(loop, curvature) < 1 else math.inf


def _delay_margin(loop: Any, curvature: float) -> float:
    return -margins.phase_margins(loop[0], loop[1], curvature, loop[3])[1] if _rate(loop, curvature) < 1 else math.inf


def _step_figure(figure: Any, loop: Any, curvature: float) -> float:
    a, n, output, delay, offsets = loop
    stable = _rate(loop, curvature) < 1
    if poles.crowded(a, n, curvature, delay, offsets):
        return math.nan
    return figure(a, n, output, curvature, delay, offsets) if stable else math.inf


def _overshoot(loop: Any, curvature: float) -> float:
    return _step_figure(response.overshoot, loop, curvature)


def _settling_steps(loop: Any, curvature: float) -> float:
    return _step_figure(response.settling_steps, loop, curvature)


def _noise_variance(loop: Any, curvature: float) -> float:
    a, n, output, delay, offsets = loop
    return noise.noise_variance(a, n, output, curvature, delay, offsets) if _rate(loop, curvature) < 1 else math.inf


def _worse(one: float, other: float) -> float:
    """The greater badness, or NaN if either is."""
    return other if other > one or math.isnan(other) else one


def _worst(badness: Any, between: Any, loop: Any, curvatures: Array, factor: float) -> float:
    """The greatest badness among the curvatures, and where `between` looks between them."""
    worst, at = -math.inf, 0
    # From the top, where instability usually is.
    for i in range(len(curvatures) - 1, -1, -1):
        value = badness(loop, factor * curvatures[i])
        if not value <= worst:
            worst, at = value, i
            if not worst < math.inf:
                return worst
    return _worse(worst, between(badness, loop, curvatures, factor, at, worst))


# Each of these gives the greatest badness between the curvatures, of which the one at index `at` is the `worst`.


def _nowhere(badness: Any, loop: Any, curvatures: Array, factor: float, at: int, worst: float) -> float:
    return worst


def _at_slowest(badness: Any, loop: Any, curvatures: Array, factor: float, at: int, worst: float) -> float:
    a, _, _, delay, offsets = loop
    if bands.slowest_is_at_an_end(len(offsets)):
        return worst
    low, high, guess = factor * curvatures[0], factor * curvatures[-1], factor * curvatures[at]
    rate = _rate(loop, guess)
    for end in (low, high):
        trial = rate if end == guess else _rate(loop, end)
        if trial > rate:
            guess, rate = end, trial
    cuts = scratch(margins.capacity(len(a) - 1, delay))
    slowest = bands.slowest_curvature(_rate, bands.circle_cuts, bands.middle, loop, cuts, low, high, guess, rate)
    return badness(loop, slowest)


def _at_weakest(badness: Any, loop: Any, curvatures: Array, factor: float, at: int, worst: float) -> float:
    a, n, _, delay, _ = loop
    worst = _at_slowest(badness, loop, curvatures, factor, at, worst)
    weak = scratch(2 * margins.capacity(len(a), delay))
    for i in range(bands.weak_curvatures(a, n, delay, factor * curvatures[0], factor * curvatures[-1], weak)):
        worst = max(worst, badness(loop, weak[i]))
    return worst


def _by_zooming(badness: Any, loop: Any, curvatures: Array, factor: float, at: int, worst: float) -> float:
    """These figures peak sharply only where a pole nears the circle, so the slowest curvature is tried as well."""
    slowest = _at_slowest(badness, loop, curvatures, factor, at, worst)
    low, high, best = curvatures[max(at - 1, 0)], curvatures[min(at + 1, len(curvatures) - 1)], curvatures[at]
    for _ in range(_ZOOMS):
        spacing = (high - low) / _PARTS
        for i in range(1, _PARTS):
            value = badness(loop, factor * (low + i * spacing))
            if value > worst:
                best = low + i * spacing
            worst = _worse(worst, value)
        low, high = max(low, best - spacing), min(high, best + spacing)
    return _worse(worst, slowest)


def _gain_margin(loop: Any, curvatures: Array, factor: float, interval: bool) -> float:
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
            # In an unstable band the margin is least at the top, where the next stable range starts.
            for j in range(2, count if interval else 0, 2):
                if curvatures[0] <= sign * edges[j] / factor <= curvatures[-1]:
                    least = min(least, margins.gain_margin_within(edges[:count], edges[j]))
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


_BADNESS = {
    "rate": _rate,
    "gain_margin": _rate,
    "phase_margin": _phase_margin,
    "delay_margin": _delay_margin,
    "overshoot": _overshoot,
    "settling_steps": _settling_steps,
    "noise_variance": _noise_variance,
}


def _over_cells(metric: str, interval: bool) -> Callable[..., None]:
    badness, is_margin = _BADNESS[metric], metric.endswith("margin")
    is_rate, is_gain = metric == "rate", metric == "gain_margin"
    # A kernel holds the search between curvatures only if it needs it, because that is slow to compile.
    between = _nowhere if not interval else _at_slowest if is_rate else _at_weakest if is_margin else _by_zooming

    def over_cells(table: Array, rows: Array, delay: int, curvatures: Array, out: Array, stop: Array) -> None:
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
                out[i] = _gain_margin(loop, curvatures, cell[-1], interval)
            else:
                worst = _worst(badness, between, loop, curvatures, cell[-1])
                out[i] = (-worst if worst < math.inf else math.nan) if is_margin else worst
        return None

    return over_cells


@functools.cache
def _compiled(metric: str, interval: bool) -> Any:
    from ctrl_momentum.compiled import jit

    _register()
    return jit.compile_kernel(_over_cells(metric, interval), metric, interval)


@functools.cache
def _register() -> None:
    from ctrl_momentum.compiled import jit

    jit.on_stack(scratch, np.dtype(float))
    jit.on_stack(complex_scratch, np.dtype(complex))
    jit.allow([poles.find_poles, poles.pole_pair, poles.radius, poles.decay, polynomials.square], inline=True)
    jit.allow([_rate, _worst, _worse, _nowhere, _step_figure, poles.crowded], inline=True)
    jit.allow(jit.functions_of(polynomials, poles, margins, bands, response, noise))
    jit.allow([*_BADNESS.values(), _at_slowest, _at_weakest, _by_zooming, _gain_margin, _pair_rates])


def curvatures_for(metric: str, order: int, delay: int, spectrum: Spectrum) -> tuple[Array, bool]:
    """The curvatures to try, and whether those between them count too."""
    curvatures = spectrum.samples()
    if metric == "rate" and bands.slowest_is_at_an_end(order + delay):
        return np.unique(curvatures[[0, -1]]), False
    return curvatures, is_range(spectrum)


def predict_grid(
    method: Method,
    grid: tuple[int, ...],
    metric: str,
    spectrum: Spectrum,
    factor: Any,
    delay: int,
    compiled: bool,
    stop: Array,
) -> Array:
    """The metric's worst value over the spectrum, times `factor`, for each cell of an array-valued method."""
    rule = transfer(visible_phases(method)[0])
    order = len(rule.denominator) - 1
    table, rows = _tabulate([*rule.denominator, *rule.to_query, *rule.to_iterate, factor], grid)
    curvatures, interval = curvatures_for(metric, order, delay, spectrum)
    over_cells = _compiled(metric, interval) if compiled and numba_is_available() else _over_cells(metric, interval)
    out = np.empty(grid)
    with np.errstate(all="ignore"):
        over_cells(table.reshape(len(table), -1), rows, delay, curvatures, out.reshape(-1), stop)
        # The formulas give NaN for a step figure where the poles are too crowded, and those cells are done again.
        crowded = np.argwhere(np.isnan(out)) if metric in StepInfo.shown else ()
        for cell in map(tuple, crowded):
            if stop[0]:
                break
            *polynomial_rows, scale = table[(rows, *cell)]
            offsets = np.full(order + delay, complex(math.nan))
            loop = (*np.reshape(polynomial_rows, (3, -1)), delay, offsets)
            figure = functools.partial(_single_figure, cell_of(method, cell), metric)
            out[cell] = _worst(figure, _by_zooming if interval else _nowhere, loop, curvatures, scale)
    return out


def _tabulate(coefficients: list[Any], grid: tuple[int, ...]) -> tuple[Array, Array]:
    """A table with a row over the grid for each distinct coefficient, and each coefficient's row in it."""
    distinct = {id(value): value for value in coefficients}
    table = np.empty((len(distinct), *grid))
    for i, value in enumerate(distinct.values()):
        table[i] = value
    return table, np.array([list(distinct).index(id(value)) for value in coefficients])


def _single_figure(method: Method, metric: str, loop: Any, curvature: float) -> float:
    """A step figure from `feedback_loop`, which turns to long decimals for crowded poles."""
    return feedback_loop(method, curvature, loop[3]).figure(metric)
