"""The loops that a schedule passes through, each taken as if it lasted for ever."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.spectral import slowest_mode
from ctrl_momentum.linear.worst import weakest_loops
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.timeline import Timeline
from ctrl_momentum.methods.tracing import trace_step
from ctrl_momentum.methods.visible import ON_CIRCLE, visible_phases
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result

#: A run with up to this many different steps has each looked at. Any other has about this many.
MOST_LOOPS = 128
# A loop's cost grows as the square of its delay, so fewer are looked at for each this many steps of that.
_COSTLY_DELAY = 16
# The changes between stable and unstable that are placed to the step, by bisection.
_MOST_CHANGES = 8


@result
class FrozenLoops(Result):
    """Figures along a run, each with the rule frozen at one step `k`, and the worst over the problem's curvatures.

    They hold for a schedule that changes slowly beside the loop's settling time, and prove nothing of any other.

    Attributes
    ----------
    rate, gain_margin, phase_margin, delay_margin
        As `local_rate` and `worst_margins` give them. A step that takes in no gradient, as at the start of a warm-up,
        has an infinite gain margin and no other.
    poles
        For each of `k`, a row at the least curvature and one at the greatest. NaN stands for a hidden one.
    complete
        Whether every step of the run is the same as one of `k`.
    """

    k: Array
    rate: Array
    gain_margin: Array
    phase_margin: Array
    delay_margin: Array
    poles: Array
    complete: bool
    scope = "frozen in time"
    shown = ("scope", "stable", "least_gain_margin", "weakest_step")
    stored = ("k", "rate", "gain_margin", "phase_margin", "delay_margin", "poles", "complete")

    @property
    def unstable_steps(self) -> Array:
        """Those of `k` with a pole outside the unit circle."""
        return self.k[self.rate > 1 + ON_CIRCLE]

    @property
    def stable(self) -> bool:
        """Whether none of these loops has a pole outside the unit circle."""
        return not len(self.unstable_steps)

    @property
    def least_gain_margin(self) -> float:
        return float(self.gain_margin.min())

    @property
    def weakest_step(self) -> int:
        """The first step with the least gain margin."""
        return int(self.k[self.gain_margin.argmin()])


def frozen_loops(timeline: Timeline, spectrum: Spectrum, delay: int) -> FrozenLoops:
    """Look at every step if few of them differ. Otherwise at evenly spread ones, and where a coefficient is extreme."""
    table = timeline.coefficients()
    rows = np.ascontiguousarray(table).view(f"V{table[0].nbytes}").ravel()
    _, firsts, kinds = np.unique(rows, return_index=True, return_inverse=True)
    first_like = firsts[kinds].tolist()

    @functools.cache
    def frozen(k: int) -> "_Loops | _Idle":
        method = timeline.frozen(k)
        return _Idle(method) if _is_idle(method) else _Loops(method, spectrum, delay)

    most = MOST_LOOPS // (1 + delay // _COSTLY_DELAY)
    complete = len(firsts) <= most
    spread = np.linspace(0, timeline.steps - 1, most).round().astype(int)
    chosen = np.arange(timeline.steps) if complete else np.unique(np.r_[spread, table.argmin(0), table.argmax(0)])
    if not complete:
        chosen = np.union1d(chosen, _changes(lambda k: frozen(first_like[k]).rate > 1 + ON_CIRCLE, chosen))
    distinct, places = np.unique(firsts[kinds[chosen]], return_inverse=True)
    loops = list(map(frozen, distinct.tolist()))
    rate, gain, phase, spare_delay = np.array([(each.rate, *each.margins) for each in loops])[places].T
    poles = _padded([each.poles for each in loops])
    return FrozenLoops(chosen, rate, gain, phase, spare_delay, poles[places], complete)


def _changes(is_unstable: Callable[[int], bool], steps: Array) -> Array:
    """The steps on both sides of each change of stability that `steps` show."""
    pairs = [pair for pair in itertools.pairwise(steps.tolist()) if is_unstable(pair[0]) != is_unstable(pair[1])]
    sides = []
    for before, after in pairs[:_MOST_CHANGES]:
        changed = bisect.bisect(range(after), False, lo=before, key=lambda k: is_unstable(k) != is_unstable(before))
        sides += [changed - 1, changed]
    return np.array(sides, dtype=int)


def _is_idle(method: Method) -> bool:
    """Whether no gradient ever reaches the iterate."""
    A, B, *_ = trace_step(method, 0).in_slopes.blocks
    return not any((np.linalg.matrix_power(A, power) @ B)[0].any() for power in range(len(A)))


class _Loops:
    """One frozen rule's figures: the worst over the spectrum, and a row of poles for each end of it."""

    def __init__(self, method: Method, spectrum: Spectrum, delay: int) -> None:
        self._method, self._spectrum, self._delay = method, spectrum, delay
        self.rate = slowest_mode(method, spectrum, delay)[0]

    @property
    def margins(self) -> tuple[float, float, float]:
        margins = weakest_loops(feedback_loop(self._method, delay=self._delay).formulas, self._spectrum).margins
        return margins.gain, margins.phase, margins.delay

    @property
    def poles(self) -> Array:
        return matrices.multipliers(visible_phases(self._method), self._spectrum.samples()[[0, -1]], self._delay)


class _Idle:
    """As `_Loops`, for a rule that closes none."""

    margins = math.inf, math.nan, math.nan

    def __init__(self, method: Method) -> None:
        self.poles = np.tile(np.linalg.eigvals(trace_step(method, 0).A), (2, 1))
        self.rate = float(np.abs(self.poles).max())


def _padded(poles: list[Array]) -> Array:
    padded = np.full((len(poles), 2, max(pair.shape[1] for pair in poles)), complex(math.nan, math.nan))
    for rows, pair in zip(padded, poles, strict=True):
        rows[:, : pair.shape[1]] = pair
    return padded
