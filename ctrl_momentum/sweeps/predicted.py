"""Predicted metrics over a grid, by the same formulas that `feedback_loop` uses."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.arithmetic import Value, anywhere, lesser, negation, where
from ctrl_momentum.linear.cellwise.flow import in_line, taken, when
from ctrl_momentum.linear.cellwise.rows import Row
from ctrl_momentum.linear.cellwise.running import COMPILING_TIME, compiling_after, over_cells
from ctrl_momentum.linear.formulas import bands, margins, poles, reflections, response
from ctrl_momentum.linear.formulas.controller import Controller, controller_of
from ctrl_momentum.linear.formulas.knots import grid_size
from ctrl_momentum.linear.formulas.polynomials import value_at_one
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.spectral import is_range
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.cells import cell_of
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.spectrum import Spectrum

# No formula says at which curvature of a range these are worst, so that is found by zooming.
_ZOOMED = ("overshoot", "settling_steps", "noise_variance")
# Each zoom cuts the range round the worst curvature into parts and keeps two, so these narrow it 65,536 times.
_ZOOMS, _PARTS = 8, 8
#: The loops that zooming looks at.
ZOOM_LOOPS = _ZOOMS * (_PARTS - 1)
# Curvatures are taken together up to this many loops, which hides the cost of a call and keeps memory in bounds.
_LOOPS_AT_ONCE = 1 << 16
# Likewise for the gaps between knots, each of which is looked at in some dozens of places.
_GAPS_AT_ONCE = 1 << 12
# Single cells come by the thousand, from a search. So NumPy gets only this share of the usual time on a formula.
_FOR_A_SEARCH = 0.2
# With so many states, a formula takes twice as long to compile as with one.
_DOUBLING_STATES = 7
# With more clearance than this, a variance keeps eight digits, and needs no look at the poles.
_CLEAR_FOR_VARIANCE = 1e-8

Badness = Callable[[Controller, Value], Any]

# Each of these formulas gives a loop's badness, so that the worst is the greatest, and infinite if it is unstable.
# A step figure or a variance is NaN where the poles are too crowded for floats.


def _margins(controller: Controller, curvature: Value) -> tuple[Value, Value]:
    """Of the phase margin and of the delay margin."""
    is_stable = reflections.is_stable(controller, curvature)
    phase, steps, _ = when(is_stable, margins.phase_margins, (controller, curvature), (-math.inf,) * 3)
    return -phase, -steps


def _by_poles(controller: Controller, curvature: Value) -> tuple[Value, Value, Row]:
    """Whether the loop is stable; whether its poles are too crowded for floats; and those poles."""
    found = poles.find_poles(controller, curvature)
    return poles.rate_from(controller, curvature, found) < 1, poles.crowded(controller, curvature, found), found


def _step_figure(figure: Callable[[response.Transient], Value], controller: Controller, curvature: Value) -> Value:
    is_stable, is_crowded, found = _by_poles(controller, curvature)
    settles = is_stable & (curvature * value_at_one(controller.output) != 0)
    given, otherwise = (controller, curvature, found), where(is_crowded, math.nan, math.inf)
    return when(settles & negation(is_crowded), lambda *loop: figure(response.transient_of(*loop)), given, otherwise)


def _noise_variance(controller: Controller, curvature: Value) -> Value:
    loop = controller, curvature
    seems_stable, clearance = reflections.stability(*loop)
    is_unclear = negation(clearance > _CLEAR_FOR_VARIANCE)
    is_stable, is_crowded = when(is_unclear, lambda *loop: _by_poles(*loop)[:2], loop, (seems_stable, False))
    variance = when(is_stable, reflections.noise_variance, (*loop, controller.output), math.inf)
    return where(is_crowded, math.nan, variance)


def _on_arrays(formula: Badness) -> Badness:
    return functools.partial(over_cells, formula)


_rate = _on_arrays(poles.rate_of)
_BADNESS: dict[str, Badness] = {
    "rate": _rate,
    "phase_margin": lambda *loop: over_cells(_margins, *loop)[0],
    "delay_margin": lambda *loop: over_cells(_margins, *loop)[1],
    "overshoot": _on_arrays(functools.partial(_step_figure, response.overshoot)),
    "settling_steps": _on_arrays(functools.partial(_step_figure, response.settling_steps)),
    "noise_variance": _on_arrays(_noise_variance),
}


class _Search(NamedTuple):
    """The search for each cell's worst value over the curvatures, which are ascending."""

    metric: str
    badness: Badness
    curvatures: Array
    #: Whether the curvatures between those count too.
    is_range: bool
    stop: Array

    def worst(self, controller: Controller, factor: Value, grid: tuple[int, ...]) -> Array:
        """The greatest badness. NaN, for crowded poles, is greater than any."""
        if self.is_range:
            factors = np.broadcast_to(factor, grid).ravel()
            return np.reshape(self._within_range(in_line(controller, grid), factors), grid)
        blocks = self._at_curvatures(controller, factor, grid)
        return functools.reduce(np.maximum, (block[0] if len(block) == 1 else block.max(axis=0) for block in blocks))

    def _at_curvatures(self, controller: Controller, factor: Value, grid: tuple[int, ...]) -> Any:
        """The badness in blocks, with some of the curvatures along a first axis."""
        count = max(_LOOPS_AT_ONCE // math.prod(grid), 1)
        for first in range(0, len(self.curvatures), count):
            yield self.badness(
                controller, factor * self.curvatures[first : first + count].reshape(-1, *[1] * len(grid))
            )
            if self.stop[0]:
                return

    def _within_range(self, controller: Controller, factor: Array) -> Array:
        tried = np.concatenate(list(self._at_curvatures(controller, factor, factor.shape)))
        # Of equal values, the one at the greatest curvature is looked at more closely.
        worst, at = tried.max(axis=0), len(tried) - 1 - tried[::-1].argmax(axis=0)
        if self.metric == "rate":
            return _slowest(controller, factor * self.curvatures[:, None], tried)[1]
        between = self._by_zooming if self.metric in _ZOOMED else self._at_weakest
        worst = when(worst < math.inf, self._with_slowest, (controller, factor, worst), worst)
        return when(worst < math.inf, between, (controller, factor, worst, at), worst)

    def _with_slowest(self, controller: Controller, factor: Array, worst: Array) -> Array:
        """Every figure is at its worst where a pole leaves the circle, and peaks sharply only where one nears it."""
        if bands.slowest_is_at_an_end(controller.pole_count):
            return worst
        ends = factor * self.curvatures[[0, -1], None]
        slowest, _ = _slowest(controller, ends, _rate(controller, ends))
        is_inside = (slowest != ends[0]) & (slowest != ends[1])
        return np.maximum(worst, when(is_inside, self.badness, (controller, slowest), worst))

    def _at_weakest(self, controller: Controller, factor: Array, worst: Array, at: Array) -> Array:
        count = max(_GAPS_AT_ONCE // (2 * controller.pole_count + grid_size(controller.order, controller.delay)), 1)
        for first in range(0, len(worst), count):
            block, ends = taken((controller, factor * self.curvatures[[0, -1], None]), slice(first, first + count))
            weak, cells = bands.weak_curvatures(block, *ends)
            if len(weak):
                np.maximum.at(worst, first + cells, self.badness(taken(block, cells), weak))
        return worst

    def _by_zooming(self, controller: Controller, factor: Array, worst: Array, at: Array) -> Array:
        low, best, high = (self.curvatures[np.clip(at + side, 0, len(self.curvatures) - 1)] for side in (-1, 0, 1))
        greatest = self.badness(controller, factor * best)
        for _ in range(_ZOOMS):
            spacing = (high - low) / _PARTS
            tried = self.badness(controller, factor * (low + spacing * np.arange(1, _PARTS)[:, None]))
            best = np.where(tried.max(axis=0) > greatest, low + spacing * (1 + tried.argmax(axis=0)), best)
            greatest = np.maximum(greatest, tried.max(axis=0))
            low, high = np.maximum(low, best - spacing), np.minimum(high, best + spacing)
        return np.maximum(worst, greatest)


def _slowest(controller: Controller, ends: Array, rates: Array) -> tuple[Array, Array]:
    """The slowest curvature between two ends, which have these rates, and its rate."""

    def trial(controller: Controller, one: Value, other: Value) -> tuple[Value, Value]:
        return (one + other) / 2, _rate(controller, (one + other) / 2)

    at, next_cut = np.where(rates[0] > rates[1], *ends), functools.partial(over_cells, bands.next_cut)
    return bands.slowest_curvature(trial, next_cut, controller, ends, at, rates.max(axis=0))


def _gain_margin(controller: Controller, factor: Value, curvatures: Array, is_range: bool) -> Value:
    """The stable ranges do not depend on the curvature, so they are found once for each sign."""
    least: Value = math.inf
    if anywhere(is_flat := (factor == 0) | (0 in curvatures)):
        least = where(is_flat & negation(_rate(controller, 0.0) < 1), 0.0, math.inf)
    scale = where(factor == 0, math.nan, abs(factor))
    for side in (1.0, -1.0):
        if not len(sizes := np.sort(side * curvatures[side * curvatures > 0])):
            continue
        edges = margins.stable_ranges(controller, where(factor < 0, -side, side))
        # The margin rises up to the first stable range, and then falls, but for a jump where a further one starts.
        candidates = [scale * size for size in {float(sizes[0]), float(sizes[-1])}]
        for start in edges[2::2]:
            below = scale * sizes[np.maximum(np.searchsorted(sizes, start / scale, side="right") - 1, 0)]
            is_inside = is_range & (curvatures[0] <= side * start / scale) & (side * start / scale <= curvatures[-1])
            candidates.append(where(is_inside, start, below))
        least = over_cells(_least_gain_margin, least, edges, candidates)
    return least


def _least_gain_margin(least: Value, edges: list[Value], sizes: list[Value]) -> Value:
    for size in sizes:
        least = lesser(least, margins.gain_margin_within(edges, size))
    return least


def curvatures_for(metric: str, poles: int, spectrum: Spectrum) -> tuple[Array, bool]:
    """The curvatures to try on a loop with so many poles, and whether those between them count too."""
    if is_range(spectrum) and metric not in _ZOOMED:
        # For these, `bands` or the stable ranges show every curvature that could be worse than the ends.
        return np.array([spectrum.least, spectrum.greatest]), not (
            metric == "rate" and bands.slowest_is_at_an_end(poles)
        )
    curvatures = spectrum.samples()
    if metric == "rate" and bands.slowest_is_at_an_end(poles) and len(curvatures) > 2:
        return curvatures[[0, -1]], False
    return curvatures, is_range(spectrum)


def kernel_size(method: Method) -> float:
    """The length of this rule's machine code, over that for few states. It spells out each product of polynomials."""
    return 1 + (len(method.states) / _DOUBLING_STATES) ** 2


def predict_grid(
    method: Method,
    grid: tuple[int, ...],
    metric: str,
    spectrum: Spectrum,
    factor: Any,
    delay: int,
    compiled: bool,
    stop: Array,
    threads: int = 1,
) -> Array:
    """The metric's worst value over the spectrum, times `factor`, for each cell of an array-valued method."""
    patience = 0.0 if compiled and grid else COMPILING_TIME * kernel_size(method) * (1 if grid else _FOR_A_SEARCH)
    with np.errstate(all="ignore"), compiling_after(patience, threads):
        controller = controller_of(transfer(visible_phases(method, over_cells)[0]), delay)
        curvatures, is_range = curvatures_for(metric, controller.pole_count, spectrum)
        if metric == "gain_margin":
            return np.broadcast_to(_gain_margin(controller, factor, curvatures, is_range), grid)
        search = _Search(metric, _BADNESS[metric], curvatures, is_range, stop)
        worst = np.broadcast_to(search.worst(controller, factor, grid), grid)
        if metric.endswith("margin"):
            return np.where(worst < math.inf, -worst, math.nan)
        if metric == "rate" or not np.isnan(worst).any():
            return worst
        # The formulas give NaN where the poles are too crowded, and those cells are done again one by one.
        worst, factors = worst.copy(), np.broadcast_to(factor, grid)
        for cell in map(tuple, np.argwhere(np.isnan(worst))):
            if not stop[0]:
                worst[cell] = _worst_of_crowded(search, cell_of(method, cell), factors[cell].item(), delay)
        return worst


def _worst_of_crowded(search: _Search, method: Method, factor: float, delay: int) -> Array:
    """The figure from `feedback_loop`, which turns to long decimals for crowded poles."""
    loop = feedback_loop(method, delay=delay)
    figures = np.vectorize(lambda curvature: loop.at(curvature).figure(search.metric), [float])
    return search._replace(badness=lambda _, curvatures: figures(curvatures)).worst(loop.controller, factor, ())
