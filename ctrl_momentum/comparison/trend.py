"""The plain facts of a loss curve: whether it fell, spiked, levelled off, collapsed or blew up."""

import math

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.curve import SPIKE_RATIO, Curve
from ctrl_momentum.results import Result, result

FAILED = ("unstable", "collapsed", "rising")


@result
class Trend(Result):
    """What a loss did, from the numbers as they stand.

    Attributes
    ----------
    name
        "unstable", "collapsed", "rising", "spiking", "level" or "falling". The first three are not `stable`.
    start, end, best, peak
        The level at the start and at the end, the lowest level, and the highest finite value.
    spikes
        The step of each spike's top.
    levelled_at, failed_at
        The step from which the loss stays level, and at which a failed run went wrong; NaN if there is none.
    overflowed
        Whether the loss ends as NaN or infinity.
    chance_classes
        The number of classes whose chance level the loss rests at, or 0.
    starts_too_late
        Whether the loss is level from the log's first rows, so that it cannot tell how the run went.
    ignores_inputs
        For a network that was at hand: whether it gives one output for every input.
    """

    name: str
    start: float
    end: float
    best: float
    peak: float
    spikes: tuple[float, ...] = ()
    levelled_at: float = math.nan
    failed_at: float = math.nan
    overflowed: bool = False
    chance_classes: int = 0
    starts_too_late: bool = False
    ignores_inputs: bool = False
    shown = ("name", "start", "end", "best", "peak", "spikes", "levelled_at", "failed_at")

    @property
    def stable(self) -> bool | None:
        """None if the record does not tell."""
        return False if self.name in FAILED else None if self.starts_too_late else True

    def sentences(self, subject: str = "the loss") -> list[str]:
        """The trend in plain words, the main fact first."""
        told = [f"{self.name.capitalize()}: {self._cause(subject)}."]
        if self.spikes and self.name != "spiking":
            told.append(f"It has {self._spikes()}.")
        if self.name == "spiking":
            told.append(f"Overall, {self._change(subject)}.")
        if self.chance_classes and self.peak < SPIKE_RATIO * self.start < 1.4 * self.end:
            told.append("It never spiked, so the step may be far too small and not too large.")
        if self.stable is None:
            told.append(
                "The log shows no gradual fall, so a run that had converged and one that had died by its first rows "
                "would look alike. Log every step, from the first."
            )
        return told

    def _cause(self, subject: str) -> str:
        start, end, best, peak = (f"{value:.4g}" for value in (self.start, self.end, self.best, self.peak))
        since = f"step {self.failed_at:,.0f}"
        if self.overflowed:
            before = "" if math.isnan(self.start) else f". It started at {start}, and was {best} at best"
            return f"{subject} is NaN or infinite from {since}{before}"
        if self.ignores_inputs:
            return f"the network is dead, with one output for every input. From {start}, {subject} went to {end}"
        if self.chance_classes:
            return (
                f"{subject} rests at {end}, no better than guessing among {self.chance_classes} classes "
                f"({math.log(self.chance_classes):.4g}). It started at {start} and was {peak} at worst"
            )
        return {
            "unstable": f"{subject} starts at {start}, reaches {peak} and ends at {end}",
            "collapsed": f"{subject} went wrong at about {since}, and is stuck at {end}. It started at {start}, "
            f"was {best} at best and {peak} at worst",
            "rising": f"{subject} has climbed from {best} to {end} since about {since}. It started at {start}",
            "spiking": f"{subject} has {self._spikes()}",
        }.get(self.name) or self._change(subject)

    def _spikes(self) -> str:
        steps = ", ".join(f"{step:,.0f}" for step in self.spikes[:6]) + " and later" * (len(self.spikes) > 6)
        return f"{len(self.spikes):,} spike{'s' * (len(self.spikes) > 1)}, at step {steps}"

    def _change(self, subject: str) -> str:
        if self.name == "level" or self.end >= self.start:
            return f"{subject} stays near {self.end:.4g}, with no clear fall or rise"
        size = f"by {self.start - self.end:.4g}"
        if self.end > 0:
            ratio = self.start / self.end
            size = f"{ratio:.3g}-fold" if ratio >= 2 else f"by {100 * (1 - 1 / ratio):.2g} %"
        levelled = f"levelled off at about step {self.levelled_at:,.0f}"
        ending = "has not levelled off" if math.isnan(self.levelled_at) else levelled
        return f"{subject} fell {size}, from {self.start:.4g} to {self.end:.4g}, and {ending}"


def find_trend(losses: Array, steps: Array | None = None, may_guess: bool = True) -> Trend:
    """The trend of a whole record. Unless `may_guess` is false, it may be a classifier's, with a chance level."""
    steps = np.arange(len(losses)) if steps is None else steps
    finite = np.isfinite(losses)
    known = losses[finite] if finite.any() else np.full(1, math.nan)
    # Mixed-precision training passes over a rare overflow and goes on. That is a spike.
    if not finite[-1] or finite[-max(len(losses) // 10, 1) :].mean() <= 0.5:
        share_after = np.cumsum(~finite[::-1])[::-1] / np.arange(len(losses), 0, -1)
        first = int(np.argmax(~finite & (share_after >= 0.5)))
        levels = float(known[0]), math.nan, float(known.min()), float(known.max())
        return Trend("unstable", *levels, failed_at=float(steps[first]), overflowed=True)
    curve = Curve(known.astype(float), steps[finite])
    overflows = steps[~finite & np.r_[True, finite[:-1]]]
    spikes = tuple(sorted(map(float, [*curve.spikes(), *overflows])))
    classes = curve.chance_classes() if may_guess else 0
    failure, failed_at = curve.failure(spikes)
    if classes and not failure:
        failure = "collapsed"
    name = failure or ("spiking" if spikes else "falling" if curve.fell else "level")
    levels = curve.loss(curve.start), curve.loss(curve.end), curve.loss(curve.best), float(known.max())
    classes *= name == "collapsed"
    return Trend(name, *levels, spikes, curve.levelled_at, failed_at, False, classes, bool(curve.starts_too_late))
