"""The largest step that is stable on all of a problem's curvatures."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, whole
from ctrl_momentum.linear.formulas.margins import nearest_range
from ctrl_momentum.linear.loop import MAX_DELAY, feedback_loop
from ctrl_momentum.linear.matrices import cycle_matrix, delays_alike
from ctrl_momentum.linear.spectral import is_range, local_rate, spectrum_for
from ctrl_momentum.methods.base import Method, required_step_name, single, with_step
from ctrl_momentum.methods.realization import is_single_loop
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.spectrum import Spectrum

# Steps are tried between these multiples of 1/curvature, beyond which a float cannot tell stable from not.
_LEAST_STEP, _GREATEST_STEP = 1e-12, 1e5
# The ratio of the steps that are tried where the stable ones may form several ranges.
_FINE_RATIO = 1.02


def stable_step_limit(method: Method, curvatures: Any, delay: int = 0) -> float:
    """The top of the range of steps that holds the present one, and on which every curved mode is stable.

    The other parameters are kept. If the present step is unstable, it is the nearest stable range below, or else
    the first above; 0 if there is none.
    """
    spectrum, name = spectrum_for(single(method), curvatures), required_step_name(method)
    step, delay = getattr(method, name), whole("delay", delay, most=MAX_DELAY)
    if not len(spectrum.curvatures):
        return math.inf
    size = max(-spectrum.least, spectrum.greatest) or 1.0
    if spectrum.is_real and spectrum.least > 0 and _step_is_gain(method, step):
        return float(step * _top_factor(feedback_loop(method, 1.0, delay).stable_curvatures(), spectrum))
    is_simple = spectrum.is_real and len(method.states) <= 2 and is_single_loop(visible_phases(method))
    ratio = 2.0 if is_simple else _FINE_RATIO
    return _top_passing(lambda s: local_rate(with_step(method, s), spectrum, delay) < 1, step, ratio, size)


def _top_factor(edges: Array, spectrum: Spectrum) -> float:
    """The top of the stable range, nearest to 1, of factors on all the curvatures. `edges` are those for one."""
    if not len(edges):
        return 0.0
    if is_range(spectrum) or len(edges) == 2:
        least, greatest = np.array([spectrum.least]), np.array([spectrum.greatest])
    else:
        least = greatest = spectrum.curvatures
    # Each unstable band of curvature rules out one span of factors for each eigenvalue.
    unstable = np.r_[0, edges, np.inf].reshape(-1, 2)
    starts, ends = np.outer(unstable[:, 0], 1 / greatest).ravel(), np.outer(unstable[:, 1], 1 / least).ravel()
    order = np.argsort(starts, kind="stable")
    lows, highs = np.maximum.accumulate(ends[order])[:-1], starts[order][1:]
    stable = np.column_stack([lows, highs])[lows < highs].ravel()
    return stable[nearest_range(stable, 1.0) + 1] if len(stable) else 0.0


def _step_is_gain(method: Method, step: float) -> bool:
    """Whether doubling the step does the same as doubling the curvature."""
    once, twice = (visible_phases(with_step(method, k * step)) for k in (1, 2))
    if not is_single_loop(once):

        def polynomial(phases: list[Any], curvature: float, delay: int) -> Array:
            return np.poly(cycle_matrix(phases, curvature, delay))

        trials = (0.0, 0), (0.3 / step, 0), (0.2 / step, int(delays_alike(once)))
        return once[0].order == twice[0].order and all(
            np.allclose(polynomial(once, 2 * curvature, delay), polynomial(twice, curvature, delay), 1e-12, 1e-13)
            for curvature, delay in trials
        )
    first, second = transfer(once[0]), transfer(twice[0])
    expected, actual = [*first.denominator, *(2 * c for c in first.to_query)], [*second.denominator, *second.to_query]
    return len(expected) == len(actual) and np.allclose(expected, actual, rtol=1e-14, atol=0)


def _top_passing(passes: Callable[[float], bool], step: float, ratio: float, size: float) -> float:
    """As `stable_step_limit`, by trying steps `ratio` apart. `size` is that of the greatest curvature."""
    step = min(max(step, _LEAST_STEP / size), _GREATEST_STEP / size)
    below = step * 0.5 ** np.arange(math.log2(step * size / _LEAST_STEP) + 1)
    above = step * 2.0 ** np.arange(1, math.log2(_GREATEST_STEP / size / step))
    low = next((trial for trial in np.r_[below, above] if passes(trial)), 0.0)
    while 0 < low * size < _GREATEST_STEP and passes(low * ratio):
        low *= ratio
    if low * size >= _GREATEST_STEP:
        return math.inf
    high = ratio * low
    while high - low > 1e-10 * low:
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return float(low)
