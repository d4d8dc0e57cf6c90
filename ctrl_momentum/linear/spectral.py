"""A method's slowest mode among all of a problem's curvatures."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, curvatures_of, whole
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.active_set import coupled_rate, require_loops, why_coupled
from ctrl_momentum.linear.cellwise.running import COMPILING_TIME, compiling_after, over_cells
from ctrl_momentum.linear.formulas import bands
from ctrl_momentum.linear.formulas.controller import controller_of
from ctrl_momentum.linear.formulas.poles import rate_of
from ctrl_momentum.linear.loci import Loci
from ctrl_momentum.linear.loop import MAX_DELAY, FeedbackLoop
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.realization import Realization, is_single_loop
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.problems.spectrum import Spectrum, ascending, diagonal_spectrum

# Up to about this many eigenvalues, trying each is as quick as a search.
_FEW_RATES = 64
# From this delay on, a single loop's polynomial gives its rate sooner than the eigenvalues of its matrix do.
_LONG_DELAY = 50
# In seconds: what NumPy then takes for each two poles.
_PAIR_OF_POLES = 1e-7


def as_spectrum(curvatures: Any) -> Spectrum:
    """The spectrum of a problem at its minimiser, or of one or more eigenvalues."""
    if isinstance(curvatures, Problem):
        return curvatures.spectrum()
    if isinstance(curvatures, Spectrum):
        return curvatures
    values = np.atleast_1d(curvatures_of("the curvatures", curvatures))
    if values.ndim != 1:
        raise InputError(f"the curvatures have shape {values.shape}; give a list, or wrap a Hessian in Quadratic()")
    return diagonal_spectrum(values)


def spectrum_for(method: Method, curvatures: Any) -> Spectrum:
    """As `as_spectrum`, for figures of this method that are taken curvature by curvature."""
    require_loops(method, curvatures)
    return as_spectrum(curvatures)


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
        return Spectrum(ascending(np.r_[spectrum.curvatures, 0.0]), complete=spectrum.complete)
    return spectrum


def mode_rates(method: Method, curvatures: Array, delay: int = 0) -> Array:
    """The per-step rate at each curvature. A periodic method is taken over one period."""
    return _rates(visible_phases(method), curvatures, delay)


def _rates(phases: list[Realization], curvatures: Any, delay: int) -> Array:
    if delay < _LONG_DELAY or not is_single_loop(phases) or np.iscomplexobj(curvatures):
        return matrices.rates(phases, curvatures, delay)
    expected = _PAIR_OF_POLES * delay**2 * np.size(curvatures)
    with matrices.quietly(), compiling_after(COMPILING_TIME - expected):
        return np.asarray(over_cells(rate_of, controller_of(transfer(phases[0]), delay), np.asarray(curvatures, float)))


def is_range(spectrum: Spectrum) -> bool:
    """Whether every curvature between the extremes counts."""
    return not spectrum.complete and spectrum.least < spectrum.greatest


def beside(spectrum: Spectrum, curvatures: Array) -> Array:
    """The spectrum's ends, and its nearest curvatures on either side of each of these."""
    if is_range(spectrum):
        return np.unique(np.clip(np.r_[-np.inf, curvatures, np.inf], spectrum.least, spectrum.greatest))
    above = np.searchsorted(spectrum.curvatures, curvatures)
    count = len(spectrum.curvatures)
    return np.unique(spectrum.curvatures[np.clip(np.r_[0, above - 1, above, count], 0, count - 1)])


def slowest_mode(method: Method, curvatures: Any, delay: int = 0) -> tuple[float, Any]:
    """The local rate, and the curvature that sets it."""
    method, delay = single(method), whole("delay", delay, most=MAX_DELAY)
    spectrum, phases = moving_modes(method, curvatures), visible_phases(method)
    few = not is_range(spectrum) and len(spectrum.curvatures) <= max(_FEW_RATES // (1 + delay), 2)
    tries_all = few or not spectrum.is_real
    values = spectrum.samples() if tries_all else np.array([spectrum.least, spectrum.greatest])
    rates = _rates(phases, values, delay)
    at, rate = values[rates.argmax()].item(), float(rates.max())
    if not (tries_all or (is_single_loop(phases) and bands.slowest_is_at_an_end(phases[0].order + delay))):
        at = _slowest_between(phases, spectrum, delay, at, rate)
        rate = float(_rates(phases, at, delay))
    # Heavy ball gives a whole band of curvatures one rate. The least of them dominates the error.
    if rates[0] >= rate * (1 - 1e-13):
        at = values[0].item()
    loop = FeedbackLoop(method, at if at.imag else at.real, delay, phases)
    return loop.rate, loop.curvature


def _slowest_between(phases: list[Realization], spectrum: Spectrum, delay: int, at: float, rate: float) -> float:
    """The slowest curvature, given the slower of the two ends."""
    low, high = float(spectrum.least), float(spectrum.greatest)

    def trial(_: None, one: float, other: float) -> tuple[float, float]:
        curvature = (one + other) / 2
        if not is_range(spectrum):
            first = np.searchsorted(spectrum.curvatures, min(one, other))
            last = np.searchsorted(spectrum.curvatures, max(one, other), side="right")
            if first == last:
                return math.nan, 0.0
            curvature = float(spectrum.curvatures[(first + last) // 2])
        return curvature, float(_rates(phases, curvature, delay))

    def next_cut_of_loci(_: None, sign: float, radius: float, size: float) -> float:
        sizes = cuts(sign, radius)
        return float(sizes[sizes > size].min(initial=math.inf))

    loop = None
    next_cut: Callable[..., float] = next_cut_of_loci
    if is_single_loop(phases):
        loop, next_cut = controller_of(transfer(phases[0]), delay), bands.next_cut
    elif low < high:
        cuts = functools.cache(Loci(phases, delay, max(-low, high)).cuts)
    with matrices.quietly():
        return bands.slowest_curvature(trial, next_cut, loop, (low, high), at, rate)[0]


def local_rate(method: Method, curvatures: Any, delay: int = 0) -> float:
    """The slowest mode's rate. Flat directions, along which a method does not move, are left out.

    It is per step. A periodic rule is taken over its period, and one that reads k in its limit as k grows.

    Parameters
    ----------
    curvatures
        A problem, which is linearised at its minimiser; a `Spectrum`; or one or more eigenvalues.

    Examples
    --------
    >>> round(cm.local_rate(cm.GradientDescent(1.0), [0.1, 0.5, 1.0]), 6)
    0.9
    """
    if isinstance(curvatures, Composite) and why_coupled(single(method), curvatures, curvatures.minimizer):
        return coupled_rate(method, curvatures, curvatures.minimizer, whole("delay", delay))
    return slowest_mode(method, settled_spectrum(curvatures), delay)[0]
