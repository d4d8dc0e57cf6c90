"""The worst of a method's loops over all of a problem's curvatures."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, whole
from ctrl_momentum.linear import systems
from ctrl_momentum.linear.formulas.margins import gain_margin_within
from ctrl_momentum.linear.loop import MAX_DELAY, FeedbackLoop, feedback_loop
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.prediction import weight_decay
from ctrl_momentum.methods.base import Method, single, with_step
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases, visible_rule
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Spectrum, diagonal_spectrum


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


def moving_modes(method: Method, curvatures: Any) -> Spectrum:
    """The modes that move. Flat directions stay where they start, unless weight decay pulls on them."""
    spectrum = as_spectrum(curvatures)
    if spectrum.flat and weight_decay(method):
        return Spectrum(np.sort(np.r_[spectrum.curvatures, 0.0]), complete=spectrum.complete)
    return spectrum


def mode_rates(method: Method, curvatures: Array, delay: int = 0) -> Array:
    """The per-step rate at each curvature. A periodic method is taken over one period."""
    phases = visible_phases(method)
    with np.errstate(all="ignore"):
        steps = [systems.closed_matrix(rule, curvatures, delay) for rule in phases]
        cycle = np.nan_to_num(functools.reduce(np.matmul, steps[::-1]), nan=1e300, posinf=1e300, neginf=-1e300)
        return np.abs(np.linalg.eigvals(cycle)).max(axis=-1) ** (1 / len(phases))


def _worst(badness: Callable[[Array], Any], spectrum: Spectrum, budget: int) -> float:
    """The curvature with the greatest badness. With more than `budget`, a spread is narrowed to the worst."""
    values = spectrum.samples()
    while len(values) > budget:
        by_value = np.searchsorted(values, np.linspace(values[0], values[-1], budget // 2))
        spread = np.unique(np.r_[by_value, np.linspace(0, len(values) - 1, budget // 2).astype(int)])
        at = int(np.argmax(badness(values[spread])))
        values = values[spread[max(at - 1, 0)] : spread[min(at + 1, len(spread) - 1)] + 1]
    return float(values[np.argmax(badness(values))])


def _budget(delay: int, plenty: int) -> int:
    return max(plenty * 8 // (8 + delay**2), 10)


def slowest_mode(method: Method, curvatures: Any, delay: int = 0) -> tuple[float, float]:
    """The local rate, and the curvature that sets it."""
    method, delay = single(method), whole("delay", delay, most=MAX_DELAY)
    spectrum = moving_modes(method, curvatures)
    at = _worst(lambda values: mode_rates(method, values, delay), spectrum, _budget(delay, 5000))
    # Heavy ball gives a whole band of curvatures one rate. The least of them dominates the error.
    lowest, worst = mode_rates(method, np.array([spectrum.least, at]), delay)
    at = spectrum.least if lowest >= worst * (1 - 1e-13) else at
    if method.period > 1:
        return float(mode_rates(method, np.array(at), delay)), at
    return feedback_loop(method, at, delay).rate, at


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
    return slowest_mode(method, curvatures, delay)[0]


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

    def least(name: str) -> Margins:
        def badness(values: Array) -> list[float]:
            return [-np.nan_to_num(getattr(margins(float(value)), name), nan=-1.0) for value in values]

        return margins(_worst(badness, spectrum, _budget(delay, 64)))

    if spectrum.least > 0:
        edges = top.stable_curvatures()
        gain = margins(_worst(lambda values: [-gain_margin_within(edges, v) for v in values], spectrum, 5000))
    else:
        gain = least("gain")
    if gain.gain < 1:
        return gain
    phase = least("phase")
    return Margins(gain.gain, phase.phase, least("delay").delay, phase.crossover, gain.stable_factors)


def stable_step_limit(method: Method, curvatures: Any, delay: int = 0) -> float:
    """The largest step at which every curved mode is stable, with the other parameters kept; 0 if none is."""
    spectrum, name = as_spectrum(curvatures), single(method).step_name()
    if name is None:
        raise InputError(f"{type(method).__name__} has no parameter named step_size, lr or learning_rate")
    step = getattr(method, name)
    if method.period == 1 and spectrum.least > 0 and _step_is_gain(method, step):
        ranges = feedback_loop(method, 1.0, delay).stable_curvatures().reshape(-1, 2)
        fitting = [high for low, high in ranges if low / spectrum.least < high / spectrum.greatest]
        return float(step * max(fitting, default=0.0) / spectrum.greatest)
    if not len(spectrum.curvatures):
        return math.inf
    size = np.abs(spectrum.curvatures).max()
    return largest_passing(lambda s: local_rate(with_step(method, s), spectrum, delay) < 1, 1e5 / size)


def _step_is_gain(method: Method, step: float) -> bool:
    once, twice = (transfer(visible_rule(with_step(method, k * step))) for k in (1, 2))
    return np.allclose(once.denominator, twice.denominator, rtol=1e-14, atol=0) and np.allclose(
        np.multiply(once.to_query, 2), twice.to_query, rtol=1e-14, atol=0
    )


def largest_passing(passes: Callable[[float], bool], ceiling: float) -> float:
    """The top of the highest range below `ceiling` on which `passes` holds, or 0."""
    low = next((step for step in ceiling * 0.5 ** np.arange(1, 56) if passes(step)), 0.0)
    high = 2 * low
    while high - low > 1e-10 * low:
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return float(low)
