"""The worst margins, or any other figure, over all of a problem's curvatures."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas import bands
from ctrl_momentum.linear.formulas.margins import gain_margin_within
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import FORMULAS, Margins
from ctrl_momentum.linear.spectral import beside, is_range, slowest_mode, spectrum_for
from ctrl_momentum.methods.base import Method
from ctrl_momentum.problems.spectrum import Spectrum

# Up to about this many eigenvalues, trying each is as quick as a search.
_FEW_MARGINS = 8
# Where no formula says which curvature is worst: how many are tried, and how often that closes in on the worst.
_SAMPLES, _ZOOMS = 17, 6


class WeakestLoops(NamedTuple):
    """The loop at the curvature where each margin is least."""

    gain: FeedbackLoop
    phase: FeedbackLoop
    delay: FeedbackLoop

    @property
    def margins(self) -> Margins:
        gain, phase, delay = (loop.margins for loop in self)
        source = gain.source if gain.source == phase.source == delay.source else FORMULAS
        return Margins(gain.gain, phase.phase, delay.delay, phase.crossover, gain.stable_factors, source)


def worst_margins(method: Method, curvatures: Any, delay: int = 0) -> Margins:
    """Each margin at the curvature where it is least. `curvatures` is as for `local_rate`.

    Examples
    --------
    >>> round(cm.worst_margins(cm.HeavyBall.optimal(0.01, 1.0), [0.01, 1.0]).gain, 6)
    1.01
    """
    return weakest_loops(feedback_loop(method, delay=delay), spectrum_for(method, curvatures)).margins


def weakest_loops(loop: FeedbackLoop, spectrum: Spectrum) -> WeakestLoops:
    """`loop`, moved to each curvature that governs a margin. The formulas search for those."""
    top = loop.formulas.at(spectrum.greatest)
    search = _weakest_curvatures if top.is_single and spectrum.is_real else _weakest_curvatures_of_any_rule
    return WeakestLoops(*map(functools.cache(loop.at), search(top, spectrum)))


def _weakest_curvatures(top: FeedbackLoop, spectrum: Spectrum) -> tuple[float, float, float]:
    @functools.cache
    def margins(curvature: float) -> Margins:
        return top.at(curvature).margins

    few = not is_range(spectrum) and len(spectrum.curvatures) <= _FEW_MARGINS
    if spectrum.least > 0:
        for_gain = _with_least_gain_margin(top, spectrum)
    else:
        edges = np.r_[-top.at(-1.0).stable_curvatures(), 0, top.at(1.0).stable_curvatures()]
        values = spectrum.samples() if few else beside(spectrum, edges)
        for_gain = min(values.tolist(), key=lambda curvature: margins(curvature).gain)
    if margins(for_gain).gain < 1:
        return for_gain, for_gain, for_gain
    candidates = (spectrum.samples() if few else beside(spectrum, _weak_curvatures(top, spectrum))).tolist()
    # NaN is a loop on the edge of stability.
    for_phase = min(candidates, key=lambda curvature: np.nan_to_num(margins(curvature).phase, nan=-1.0))
    for_delay = min(candidates, key=lambda curvature: np.nan_to_num(margins(curvature).delay, nan=-1.0))
    return for_gain, for_phase, for_delay


def _weakest_curvatures_of_any_rule(loop: FeedbackLoop, spectrum: Spectrum) -> tuple[Any, Any, Any]:
    gain = worst_loop(loop, spectrum, "gain_margin")
    if gain.figure("gain_margin") < 1:
        return gain.curvature, gain.curvature, gain.curvature
    phase, delay = (worst_loop(loop, spectrum, name) for name in ("phase_margin", "delay_margin"))
    return gain.curvature, phase.curvature, delay.curvature


def _with_least_gain_margin(loop: FeedbackLoop, spectrum: Spectrum) -> float:
    """That curvature of a positive spectrum. Every loop at a positive curvature has the same stable ranges."""
    edges = loop.stable_curvatures()
    return min(beside(spectrum, edges).tolist(), key=lambda size: gain_margin_within(edges.tolist(), size))


def _weak_curvatures(loop: FeedbackLoop, spectrum: Spectrum) -> Array:
    with quietly():
        return bands.weak_curvatures(loop.controller, np.array([spectrum.least]), np.array([spectrum.greatest]))[0]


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
