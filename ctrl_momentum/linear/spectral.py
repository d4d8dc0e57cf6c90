"""The worst of a method's loops over all of a problem's curvatures."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, whole
from ctrl_momentum.linear import systems
from ctrl_momentum.linear.formulas import bands
from ctrl_momentum.linear.formulas.margins import capacity, gain_margin_within, nearest_range
from ctrl_momentum.linear.loop import MAX_DELAY, FeedbackLoop, feedback_loop, quietly
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.periodic import Lifted, stable_curvatures
from ctrl_momentum.linear.prediction import weight_decay
from ctrl_momentum.methods.base import Method, single, with_step
from ctrl_momentum.methods.tracing import Realization
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Spectrum, diagonal_spectrum

# Up to about these many eigenvalues, trying each is as quick as a search.
_FEW_RATES, _FEW_MARGINS = 64, 8
# Steps are tried between these multiples of 1/curvature, beyond which a float cannot tell stable from not.
_LEAST_STEP, _GREATEST_STEP = 1e-12, 1e5
# The ratio of the steps that are tried where the stable ones may form several ranges.
_FINE_RATIO = 1.02


def as_spectrum(curvatures: Any) -> Spectrum:
    """The spectrum of a problem at its minimiser, or of one or more eigenvalues."""
    if isinstance(curvatures, Problem):
        return curvatures.spectrum()
    if isinstance(curvatures, Spectrum):
        return curvatures
    values = np.atleast_1d(finite("the curvatures", curvatures))
    if values.ndim != 1:
        raise InputError(f"the curvatures have shape {values.shape}; give a list, or wrap a Hessian in Quadratic()")
    return diagonal_spectrum(values)


def settled_spectrum(curvatures: Any) -> Spectrum:
    """As `as_spectrum`, for a figure that rests on the least curvature. A problem's must have converged."""
    spectrum = as_spectrum(curvatures)
    if isinstance(curvatures, Problem) and not spectrum.settled:
        raise InputError(
            f"the least curvature of {curvatures} did not converge (it is near or below {spectrum.least:.3g}), so "
            "this figure is not known; give a bound that you trust, as Spectrum.between(m, L)"
        )
    return spectrum


def moving_modes(method: Method, curvatures: Any) -> Spectrum:
    """The modes that move. Flat directions stay where they start, unless weight decay pulls on them."""
    spectrum = as_spectrum(curvatures)
    if spectrum.flat and weight_decay(method):
        return Spectrum(np.sort(np.r_[spectrum.curvatures, 0.0]), complete=spectrum.complete)
    return spectrum


def mode_rates(method: Method, curvatures: Array, delay: int = 0) -> Array:
    """The per-step rate at each curvature. A periodic method is taken over one period."""
    return _rates(visible_phases(method), curvatures, delay)


def _rates(phases: list[Realization], curvatures: Any, delay: int) -> Array:
    with quietly():
        return np.abs(np.linalg.eigvals(systems.cycle_matrix(phases, curvatures, delay))).max(axis=-1) ** (
            1 / len(phases)
        )


def is_range(spectrum: Spectrum) -> bool:
    """Whether every curvature between the extremes counts."""
    return not spectrum.complete and spectrum.least < spectrum.greatest


def _beside(spectrum: Spectrum, curvatures: Array) -> Array:
    """The spectrum's ends, and its nearest curvatures on either side of each of these."""
    if is_range(spectrum):
        return np.unique(np.clip(np.r_[-np.inf, curvatures, np.inf], spectrum.least, spectrum.greatest))
    above = np.searchsorted(spectrum.curvatures, curvatures)
    count = len(spectrum.curvatures)
    return np.unique(spectrum.curvatures[np.clip(np.r_[0, above - 1, above, count], 0, count - 1)])


def slowest_mode(method: Method, curvatures: Any, delay: int = 0) -> tuple[float, float]:
    """The local rate, and the curvature that sets it."""
    method, delay = single(method), whole("delay", delay, most=MAX_DELAY)
    spectrum, phases = moving_modes(method, curvatures), visible_phases(method)
    few = not is_range(spectrum) and len(spectrum.curvatures) <= max(_FEW_RATES // (1 + delay), 2)
    values = spectrum.samples() if few else np.array([spectrum.least, spectrum.greatest])
    rates = _rates(phases, values, delay)
    at, rate = float(values[rates.argmax()]), float(rates.max())
    if not (few or (method.period == 1 and bands.slowest_is_at_an_end(phases[0].order + delay))):
        at = _slowest_between(phases, spectrum, delay, at, rate)
        rate = float(_rates(phases, at, delay))
    # Heavy ball gives a whole band of curvatures one rate. The least of them dominates the error.
    if rates[0] >= rate * (1 - 1e-13):
        at, rate = spectrum.least, float(rates[0])
    return (rate if method.period > 1 else FeedbackLoop(method, at, delay, phases[0]).rate), at


def _slowest_between(phases: list[Realization], spectrum: Spectrum, delay: int, at: float, rate: float) -> float:
    """The slowest curvature, given the slower of the two ends."""
    low, high = spectrum.least, spectrum.greatest

    def rate_at(_: None, curvature: float) -> float:
        return float(_rates(phases, curvature, delay))

    def pick(_: None, one: float, other: float) -> float:
        if is_range(spectrum):
            return bands.middle(None, one, other)
        first = np.searchsorted(spectrum.curvatures, min(one, other))
        last = np.searchsorted(spectrum.curvatures, max(one, other), side="right")
        return float(spectrum.curvatures[(first + last) // 2]) if first < last else math.nan

    def cuts_at(_: None, sign: float, radius: float, cuts: Array) -> int:
        if lifted is None:
            polynomials = transfer(phases[0])
            a, n = np.array([polynomials.denominator, polynomials.to_query], dtype=float)
            return bands.circle_cuts((a, n, None, delay), sign, radius, cuts)
        sizes = lifted.cuts(sign, radius)
        cuts[: len(sizes)] = sizes
        return len(sizes)

    lifted = Lifted(phases, delay, max(-low, high)) if len(phases) > 1 and low < high else None
    cuts = np.empty(lifted.capacity if lifted else capacity(phases[0].order, delay))
    with quietly():
        return float(bands.slowest_curvature(rate_at, cuts_at, pick, None, cuts, low, high, at, rate))


def local_rate(method: Method, curvatures: Any, delay: int = 0) -> float:
    """The slowest mode's rate. Flat directions, along which a method does not move, are left out.

    Parameters
    ----------
    curvatures
        A problem, which is linearised at its minimiser; a `Spectrum`; or one or more eigenvalues.

    Examples
    --------
    >>> round(cm.local_rate(cm.GradientDescent(1.0), [0.1, 0.5, 1.0]), 6)
    0.9
    """
    return slowest_mode(method, settled_spectrum(curvatures), delay)[0]


def worst_margins(method: Method, curvatures: Any, delay: int = 0) -> Margins:
    """Each margin at the curvature where it is least. `curvatures` is as for `local_rate`.

    Examples
    --------
    >>> round(cm.worst_margins(cm.HeavyBall.optimal(0.01, 1.0), [0.01, 1.0]).gain, 6)
    1.01
    """
    spectrum = as_spectrum(curvatures)
    top = feedback_loop(method, spectrum.greatest, delay)

    @functools.cache
    def margins(curvature: float) -> Margins:
        return FeedbackLoop(method, curvature, top.delay, top.rule).margins

    few = not is_range(spectrum) and len(spectrum.curvatures) <= _FEW_MARGINS
    if spectrum.least > 0:
        edges = top.stable_curvatures()
        gain = margins(min(_beside(spectrum, edges).tolist(), key=lambda size: gain_margin_within(edges, size)))
    else:
        edges = np.r_[-feedback_loop(method, -1.0, delay).stable_curvatures(), 0, _positive_edges(top)]
        values = spectrum.samples() if few else _beside(spectrum, edges)
        gain = min(map(margins, values.tolist()), key=lambda loop: loop.gain)
    if gain.gain < 1:
        return Margins(gain.gain, math.nan, math.nan, math.nan, gain.stable_factors)
    values = spectrum.samples() if few else _beside(spectrum, _weak_curvatures(top, spectrum))
    candidates = [margins(curvature) for curvature in values.tolist()]
    # NaN is a loop on the edge of stability.
    phase = min(candidates, key=lambda loop: np.nan_to_num(loop.phase, nan=-1.0))
    least_delay = float(np.min([loop.delay for loop in candidates]))
    return Margins(gain.gain, phase.phase, least_delay, phase.crossover, gain.stable_factors)


def _positive_edges(loop: FeedbackLoop) -> Array:
    return FeedbackLoop(loop.method, 1.0, loop.delay, loop.rule).stable_curvatures()


def _weak_curvatures(loop: FeedbackLoop, spectrum: Spectrum) -> Array:
    a, n, _ = loop.coefficients
    weak = np.empty(2 * capacity(len(a), loop.delay))
    with quietly():
        return weak[: bands.weak_curvatures(a, n, loop.delay, spectrum.least, spectrum.greatest, weak)]


def stable_step_limit(method: Method, curvatures: Any, delay: int = 0) -> float:
    """The top of the range of steps that holds the present one, and on which every curved mode is stable.

    The other parameters are kept. If the present step is unstable, it is the nearest stable range below, or else
    the first above; 0 if there is none.
    """
    spectrum, name = as_spectrum(curvatures), single(method).step_name()
    if name is None:
        raise InputError(f"{type(method).__name__} has no parameter named step_size, lr or learning_rate")
    step, delay = getattr(method, name), whole("delay", delay, most=MAX_DELAY)
    if not len(spectrum.curvatures):
        return math.inf
    size = max(-spectrum.least, spectrum.greatest)
    if spectrum.least > 0 and _step_is_gain(method, step):
        if method.period == 1:
            edges = feedback_loop(method, 1.0, delay).stable_curvatures()
        else:
            edges = stable_curvatures(visible_phases(method), delay)
        return float(step * _top_factor(edges, spectrum))
    simple = method.period == 1 and len(method.states) <= 2
    ratio = 2.0 if simple else _FINE_RATIO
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
    if method.period > 1:
        return all(
            np.allclose(
                np.poly(systems.cycle_matrix(once, 2 * c, delay)),
                np.poly(systems.cycle_matrix(twice, c, delay)),
                rtol=1e-12,
                atol=1e-13,
            )
            for c, delay in ((0.0, 0), (0.3 / step, 0), (0.2 / step, 1))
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
    high = ratio * low
    while high - low > 1e-10 * low:
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return float(low)
