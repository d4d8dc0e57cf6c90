"""The open loop's frequency response."""

import math

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.measures import FORMULAS, Margins
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result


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
