"""The worst margins, or any other figure, over all of a problem's curvatures."""

import functools
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas import bands
from ctrl_momentum.linear.formulas.margins import capacity, gain_margin_within
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.spectral import as_spectrum, beside, is_range, slowest_mode
from ctrl_momentum.methods.base import Method
from ctrl_momentum.problems.spectrum import Spectrum

# Up to about this many eigenvalues, trying each is as quick as a search.
_FEW_MARGINS = 8
# Where no formula says which curvature is worst: how many are tried, and how often that closes in on the worst.
_SAMPLES, _ZOOMS = 17, 6


def worst_margins(method: Method, curvatures: Any, delay: int = 0) -> Margins:
    """Each margin at the curvature where it is least. `curvatures` is as for `local_rate`.

    Examples
    --------
    >>> round(cm.worst_margins(cm.HeavyBall.optimal(0.01, 1.0), [0.01, 1.0]).gain, 6)
    1.01
    """
    spectrum = as_spectrum(curvatures)
    top = feedback_loop(method, spectrum.greatest, delay)
    if not (top.is_single and spectrum.is_real):
        return _margins_of_any_rule(top, spectrum)

    @functools.cache
    def margins(curvature: float) -> Margins:
        return top.at(curvature).margins

    few = not is_range(spectrum) and len(spectrum.curvatures) <= _FEW_MARGINS
    if spectrum.least > 0:
        gain = margins(_with_least_gain_margin(top, spectrum))
    else:
        edges = np.r_[-top.at(-1.0).stable_curvatures(), 0, top.at(1.0).stable_curvatures()]
        values = spectrum.samples() if few else beside(spectrum, edges)
        gain = min(map(margins, values.tolist()), key=lambda loop: loop.gain)
    if gain.gain < 1:
        return Margins(gain.gain, math.nan, math.nan, math.nan, gain.stable_factors)
    values = spectrum.samples() if few else beside(spectrum, _weak_curvatures(top, spectrum))
    candidates = [margins(curvature) for curvature in values.tolist()]
    # NaN is a loop on the edge of stability.
    phase = min(candidates, key=lambda loop: np.nan_to_num(loop.phase, nan=-1.0))
    least_delay = float(np.min([loop.delay for loop in candidates]))
    return Margins(gain.gain, phase.phase, least_delay, phase.crossover, gain.stable_factors)


def _margins_of_any_rule(loop: FeedbackLoop, spectrum: Spectrum) -> Margins:
    gain = worst_loop(loop, spectrum, "gain_margin").margins
    if gain.gain < 1:
        return Margins(gain.gain, math.nan, math.nan, math.nan, gain.stable_factors)
    phase = worst_loop(loop, spectrum, "phase_margin").margins
    delay = worst_loop(loop, spectrum, "delay_margin").figure("delay_margin")
    return Margins(gain.gain, phase.phase, delay, phase.crossover, gain.stable_factors)


def _with_least_gain_margin(loop: FeedbackLoop, spectrum: Spectrum) -> float:
    """That curvature of a positive spectrum. Every loop at a positive curvature has the same stable ranges."""
    edges = loop.stable_curvatures()
    return min(beside(spectrum, edges).tolist(), key=lambda size: gain_margin_within(edges, size))


def _weak_curvatures(loop: FeedbackLoop, spectrum: Spectrum) -> Array:
    a, n, _ = loop.coefficients
    weak = np.empty(2 * capacity(len(a), loop.delay))
    with quietly():
        return weak[: bands.weak_curvatures(a, n, loop.delay, spectrum.least, spectrum.greatest, weak)]


def worst_loop(loop: FeedbackLoop, spectrum: Spectrum, name: str) -> FeedbackLoop:
    """The loop at the curvature where the figure of this name is worst, for any kind of rule.

    Every complex curvature is tried. Many real ones, or a range, are sampled and closed in on.
    """
    at = functools.cache(loop.at)

    @functools.cache
    def badness(curvature: complex) -> float:
        value = at(curvature).figure(name)
        return math.inf if math.isnan(value) else -value if name.endswith("margin") else value

    if name == "gain_margin" and spectrum.is_real and spectrum.least > 0:
        return at(_with_least_gain_margin(loop.at(1.0), spectrum))
    if not is_range(spectrum) and (not spectrum.is_real or len(spectrum.curvatures) <= _SAMPLES):
        return at(max(spectrum.samples().tolist(), key=badness))
    # These figures peak sharply only where a pole nears the circle, so the slowest curvature is tried as well.
    slowest = slowest_mode(loop.method, spectrum, loop.delay)[1]
    ends = spectrum.least, spectrum.greatest
    spread = (np.geomspace if spectrum.least > 0 else np.linspace)(*ends, _SAMPLES)
    tried = beside(spectrum, np.r_[spread, slowest])
    for _ in range(_ZOOMS):
        values = list(map(badness, tried.tolist()))
        worst = int(np.argmax(values))
        if values[worst] == math.inf:
            break
        neighbours = tried[[max(worst - 1, 0), min(worst + 1, len(tried) - 1)]]
        tried = np.union1d(tried, beside(spectrum, (neighbours + tried[worst]) / 2))
    return at(max(tried.tolist(), key=badness))
