"""How a real run on one unknown ends: at rest, in a steady oscillation, or not at all."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.orbits import strongest
from ctrl_momentum.runs.run import Run

RESTS, CYCLES, DIVERGES, UNSETTLED = "rests", "cycles", "diverges", "unsettled"
# The second half of a run is judged, in this many parts.
_PARTS = 8
# A swing under this share of the run's largest iterate is none, and so is a change in a swing.
_NEGLIGIBLE = 1e-9
# The halves of a steady oscillation agree in amplitude to this share, even where no two swings are the same.
_STEADY = 0.02
# Swings that only grow, or only shrink, are not steady if they change by this share.
_CREEP = 0.005
# Growth throughout this many steps is taken for divergence, and not for the approach to a large cycle.
_LONG_RUN = 100_000
# Padding a signal to this many times its length makes the peak of its spectrum smooth.
_PADDING = 16


class Oscillation(NamedTuple):
    """The amplitude is half the distance from trough to peak. The period is that of the strongest frequency."""

    outcome: str
    amplitude: float
    period: float
    #: Whether each swing is the same as the last.
    repeats: bool = False
    #: Whether the swings still grow or shrink, however slowly.
    creeps: bool = False

    def error_of(self, predicted: Any) -> float:
        """The greater of a prediction's errors in amplitude and period, as a share of these."""
        return max(abs(predicted.amplitude / self.amplitude - 1), abs(predicted.period / self.period - 1))


def oscillation(run: Run) -> Oscillation:
    """What the second half of the run shows."""
    if run.diverged or _keeps_growing(run):
        return Oscillation(DIVERGES, math.inf, math.nan)
    tail, negligible = run.x[len(run.x) // 2 :, 0], _NEGLIGIBLE * np.abs(run.x).max()
    swings = np.array([np.ptp(part) / 2 for part in np.array_split(tail, _PARTS)])
    if swings[-1] <= negligible:
        return Oscillation(RESTS, 0.0, math.nan)
    amplitude, period = float(np.ptp(tail) / 2), _strongest_period(tail)
    early, late = (part.max() for part in np.split(swings, 2))
    changes = np.diff(swings)
    creeps = bool((changes > negligible).all() or (changes < -negligible).all())
    is_steady = abs(early - late) <= (_CREEP if creeps else _STEADY) * late
    drifts = amplitude > (1 + _STEADY) * swings.max()
    if not is_steady or drifts or period > len(tail) / _PARTS:
        return Oscillation(UNSETTLED, amplitude, period)
    whole = round(period)
    repeats = bool(np.abs(tail[whole:] - tail[:-whole]).max() <= negligible)
    return Oscillation(CYCLES, amplitude, float(whole) if repeats else period, repeats, creeps)


def _keeps_growing(run: Run) -> bool:
    """A saturated run may grow as a power of the step, and so never reach the size at which a run is stopped."""
    peaks = np.array([part.max() for part in np.array_split(np.abs(run.x[:, 0]), _PARTS)])
    return run.steps >= _LONG_RUN and bool((np.diff(peaks) > peaks[-1] / (4 * _PARTS)).all())


def _strongest_period(x: Array) -> float:
    length = _PADDING * len(x)
    spectrum = np.abs(np.fft.rfft((x - x.mean()) * np.hanning(len(x)), length))
    slope = strongest(spectrum)
    turns = slope + int(spectrum[slope : slope + _PADDING].argmax())
    if not 0 < turns < len(spectrum) - 1:
        return length / turns if turns else math.inf
    # The top of the parabola through the peak and its neighbours.
    before, peak, after = spectrum[turns - 1 : turns + 2]
    return float(length / (turns + (after - before) / (4 * peak - 2 * before - 2 * after)))
