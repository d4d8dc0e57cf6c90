"""The open loop's frequency response."""

import math
from collections.abc import Callable

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.measures import FORMULAS, Margins
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result

# Each zoom cuts the range round a dip into 16 parts and keeps two, so these narrow it to a part in 1e11.
_ZOOMS, _PARTS = 12, 16


def telling_frequencies(offsets: Array, crossover: float, delay: int, points: int) -> Array:
    """Frequencies up to π, from well below those of the poles at these offsets, with each resonance among them."""
    lowest = np.nanmin([np.abs(offsets).min() or 1.0, crossover, 0.3]) / 30
    even = np.linspace(0, math.pi, 16 * delay + points // 6)
    omega = np.r_[np.geomspace(lowest, math.pi, points), even, np.abs(np.angle(1 + offsets))]
    return np.unique(omega[omega >= lowest])


def least_clearance(open_at: Callable[[Array], Array], omega: Array) -> float:
    """The Nyquist curve's distance from −1, by closing in on each dip that shows at these frequencies."""
    clearance = np.r_[np.inf, np.abs(1 + open_at(omega)), np.inf]
    dips = np.flatnonzero((clearance[1:-1] <= clearance[:-2]) & (clearance[1:-1] <= clearance[2:]))
    low, high = np.r_[omega[0] / 1e6, omega][dips], np.r_[omega, math.pi][dips + 1]
    for _ in range(_ZOOMS):
        grid = np.linspace(low, high, _PARTS + 1)
        values = np.abs(1 + open_at(grid))
        best, width = grid[values.argmin(axis=0), np.arange(len(dips))], (high - low) / _PARTS
        low, high = np.maximum(best - width, low), np.minimum(best + width, high)
    return float(min(values.min(), clearance.min()))


@result
class FrequencyResponse(Result):
    """The open loop's complex `response` at each `frequency` in rad/step.

    `plot()` draws the Bode plot and `plot(kind="nyquist")` the Nyquist plot, with the margins marked.
    """

    method: Method
    curvature: float
    frequency: Array
    response: Array
    margins: Margins
    source: str = FORMULAS
    delay: int = 0
    shown = ("method", "curvature", "margins")
    stored = ("frequency", "response", "source")

    @property
    def decibels(self) -> Array:
        return 20 * np.log10(np.clip(np.abs(self.response), 1e-300, 1e300))

    @property
    def degrees(self) -> Array:
        """The unwrapped phase, which starts in (−315°, 45°]."""
        phase = np.degrees(np.unwrap(np.angle(np.nan_to_num(self.response))))
        return phase - 360 * (phase[0] > 45)

    @property
    def phase_crossover(self) -> float:
        """The frequency at which the gain margin is read, or NaN."""
        limit = self.margins.stable_factors[1]
        if not 0 < limit < math.inf:
            return math.nan
        return float(self.frequency[np.nanargmin(np.abs(1 + limit * self.response))])
