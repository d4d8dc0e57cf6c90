"""Whether a pole really fits a log, and whether the log only repeats a pattern, as unshuffled batches make it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.modes import Modes, find_modes, round_off
from ctrl_momentum.linear.systems import damping

#: Fewer rows cannot separate modes, and more cost time without making the fit surer.
MIN_POINTS, MAX_POINTS = 20, 20_000
# A fit that leaves under this share of one value in all has found the log's own law, and not just a curve through it.
_EXACT_MISFIT = 1e-3
# In a noisy log, an oscillation counts if the fit leaves under this share of each value, and if its energy is at
# least this share of all that the fit leaves.
_NOISY_MISFIT, _DOMINANT = 0.06, 0.3
# How like itself, one period on, a log must be for a pattern to be claimed, and how often it must repeat.
_LEAST_LIKENESS, _FEWEST_REPEATS = 0.8, 4


@dataclass(frozen=True, eq=False)
class EvenLog:
    """Rows of a log, one for each `every` steps: the `whole`, and the `values` that move, from `first_step`."""

    whole: Array
    values: Array
    first_step: float
    every: float
    is_loss: bool
    notes: tuple[str, ...]

    @cached_property
    def modes(self) -> Modes | None:
        return find_modes(self.values) if len(self.values) >= MIN_POINTS else None

    @cached_property
    def pole(self) -> complex:
        """Per row, in the log's own terms: the strongest sure oscillation, or else the slowest mode; or NaN."""
        modes = self.modes
        if modes is None or not len(modes.poles):
            return complex(math.nan)
        poles, turns = modes.poles, np.abs(np.angle(modes.poles)) * len(self.values) / (2 * math.pi)
        oscillates = (turns > 1.5) & (damping(poles) < 0.5) & (np.abs(poles) > 0.3)
        oscillates &= (modes.errors < 0.05 * np.abs(np.angle(poles))) & (modes.energies > 1e-4 * modes.energies.max())
        if self._is_exact:
            # The square of even a well-damped oscillation has a real mode beside it, which is no pole of the loop.
            oscillates |= (poles.imag > 1e-6) & (np.abs(poles) > (1 - 1e-3) * np.abs(poles).max())
        if oscillates.any():
            strongest = int(np.argmax(modes.energies * oscillates))
            return complex(poles[strongest] if self._rings(modes, strongest) else math.nan)
        slowest = int(np.argmax(np.abs(poles)))
        is_sure = modes.errors[slowest] < 0.1 * abs(1 - abs(poles[slowest])) and turns[slowest] < 1.5
        return complex(abs(poles[slowest]) if is_sure and self._is_geometric(modes, slowest) else math.nan)

    @property
    def _is_exact(self) -> bool:
        """Judged by the whole misfit and not its mean, which a long flat tail would dilute."""
        return self.modes is not None and self.modes.misfit * len(self.values) < _EXACT_MISFIT**2

    def _rings(self, modes: Modes, mode: int) -> bool:
        """A loop's oscillation dies away or grows. One that is forced, by the data's order or a schedule, does not."""
        change = abs(math.log(abs(modes.poles[mode]))) * len(self.values)
        is_exact = self._is_exact
        stands_out = modes.energies[mode] > _DOMINANT * modes.misfit * len(self.values)
        if not (is_exact or (stands_out and modes.misfit < _NOISY_MISFIT**2)):
            return False
        if not self.is_loss:
            return is_exact or change > 0.5
        # The bumps on the way down from a spike can be fitted too, though not exactly.
        has_spiked = self.values.max() > self.values[0, 0] + np.ptp(self.values) / 4
        if has_spiked and abs(modes.poles[mode]) < 1 and not is_exact:
            return False
        # A ringing loss is a square, so it swings all the way down to its floor. A pattern only ripples it.
        if self.repeat and not self._swings_to_its_floor(modes, mode):
            return False
        return change > 0.5 or (is_exact and len(modes.poles) <= 2)

    def _swings_to_its_floor(self, modes: Modes, mode: int) -> bool:
        # A pattern has a tone for each of its harmonics, and a loop only a few.
        if (modes.poles.imag > 1e-9).sum() >= max(self.repeat // 2, 2):
            return False
        first_swings = (self.values[:, 0] - self.values.min())[: math.ceil(8 * math.pi / np.angle(modes.poles[mode]))]
        return self._is_exact or bool(first_swings.min() < 0.1 * first_swings.max())

    def _is_geometric(self, modes: Modes, mode: int) -> bool:
        """Any smooth curve is near a sum of decays. The slowest is real only if it alone holds for a tenfold change."""
        signal, pole = modes.signal[:, -1], abs(modes.poles[mode])
        tenfold = math.log(10) / abs(math.log(pole))
        rows = int(max(tenfold, len(signal) / 2))
        if tenfold > len(signal):
            return modes.misfit < _EXACT_MISFIT**4
        late, powers = signal[-rows:], np.exp(math.log(pole) * (np.arange(rows) - rows * (pole > 1)))
        shapes = np.column_stack([powers, np.ones(rows)])
        left = late - shapes @ np.linalg.lstsq(shapes, late)[0]
        alone = np.abs(left).max() <= 0.01 * np.ptp(late) + 3 * round_off(self.values)[-rows:].max()
        return bool(alone and modes.misfit < 100 * _EXACT_MISFIT**2)

    @cached_property
    def repeat(self) -> int:
        """The rows after which the loss's ripple repeats, over the later half of the log; 0 if it does not."""
        if not self.is_loss or len(self.whole) < 2 * MIN_POINTS:
            return 0
        losses = self.whole[len(self.whole) // 2 :, 0]
        bends = np.diff(np.log(losses) if losses.min() > 0 else losses, 2)
        sizes = np.sqrt(np.abs(uniform_filter1d(bends**2, max(len(bends) // _FEWEST_REPEATS, 1))))
        if not (sizes > 3 * round_off(self.whole)[-1] / (losses[-1] if losses.min() > 0 else 1)).all():
            return 0
        ripple = bends / sizes - (bends / sizes).mean()
        overlaps = np.fft.irfft(np.abs(np.fft.rfft(ripple, 2 * len(ripple))) ** 2)[: len(ripple) // _FEWEST_REPEATS + 2]
        likeness = overlaps / (len(ripple) - np.arange(len(overlaps))) / (np.mean(ripple**2) or 1.0)
        # A smooth curve is like itself at every lag. A pattern is unlike itself in between.
        by_chance = min(6 / math.sqrt(len(ripple)), 0.97)
        is_period = likeness > max(_LEAST_LIKENESS, by_chance, 0.95 * likeness[1:].max())
        is_period &= np.minimum.accumulate(likeness) < 0
        return int(np.argmax(is_period))


def even_log(values: Array, steps: Array, is_loss: bool) -> EvenLog:
    """The part of a log that poles can be fitted to: finite, evenly spaced, and still moving. `values` is (k, n)."""
    finite = np.abs(values).max(axis=1) < 1e150
    values, steps, notes = _evenly_spaced(values[finite], steps[finite].astype(float))
    every = float(steps[1] - steps[0]) if len(steps) > 1 else 1.0
    end = _moving_rows(values)
    start = max(end - MAX_POINTS, 0)
    if start:
        notes.append(f"Looked for poles from step {steps[start]:,.0f} to {steps[end - 1]:,.0f}.")
    return EvenLog(values, values[start:end], steps[start] if len(steps) else 0.0, every, is_loss, tuple(notes))


def _evenly_spaced(values: Array, steps: Array) -> tuple[Array, Array, list[str]]:
    gaps = np.diff(steps)
    if not len(gaps) or np.allclose(gaps, every := float(np.median(gaps))):
        return values, steps, []
    breaks = np.r_[0, np.flatnonzero(~np.isclose(gaps, every)) + 1, len(steps)]
    start, end = breaks[np.argmax(np.diff(breaks)) :][:2]
    if end - start >= 0.6 * len(steps):
        note = f"Looked for poles in the evenly spaced rows, from step {steps[start]:g} to {steps[end - 1]:g}."
        return values[start:end], steps[start:end], [note]
    every = max(every, float(gaps.mean()) / 2)
    even = np.arange(steps[0], steps[-1] + every / 2, every)
    note = f"The steps are uneven, so poles were looked for in values interpolated to one in {every:g}."
    return np.column_stack([np.interp(even, steps, column) for column in values.T]), even, [note]


def _moving_rows(values: Array) -> int:
    """How many rows there are before a long tail of nothing but round-off or noise."""
    if len(values) < 10 * MIN_POINTS:
        return len(values)
    tail = values[-len(values) // 10 :]
    still = max(2 * np.ptp(tail, axis=0).max(), 10 * round_off(values)[-1])
    moving = np.flatnonzero(np.abs(values - np.median(tail, axis=0)).max(axis=1) > still)
    return min(max(2 * int(moving[-1]), 10 * MIN_POINTS), len(values)) if len(moving) else len(values)
