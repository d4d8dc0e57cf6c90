"""The plain facts of a loss curve: whether it fell, spiked, levelled off, collapsed or blew up.

Losses are compared by their ratios, on medians of stretches of rows, and against the curve's own scatter.
"""

import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.results import Result, result

FAILED = ("unstable", "collapsed", "rising")

# A loss that ends this many times above its start has blown up.
_BLOWN_UP = 10.0
# Medians are taken over about this many stretches, or fewer and longer ones until each is sure to a tenth.
_STRETCHES, _FEWEST_STRETCHES, _STRETCH_ERROR = 40, 8, 0.1
# This many rows in a row are no accident of one batch.
_LAST_ROWS = 3
# Standard deviations for a real change. The least of forty medians is itself over two below their level.
_SIGMAS = 5.0
# Restarts and cyclic schedules give back about a tenth of the fall. A run that gives back this much has failed.
_LOST_FOR_GOOD = 0.25
# A smaller relapse still counts if it is tenfold and lasts, or if the loss climbs for a third of the log.
_LOST_NOTICEABLY, _LASTING = 0.08, 1 / 3
#: A run that was thrown off, and ends above this share of its start, has not recovered.
NO_PROGRESS = 0.85
# A spike stands this far above its surroundings, and undoes this share of the fall.
_SPIKE_RATIO, _SPIKE_SHARE = 1.25, 0.05
# A classifier that ignores its input has a loss of ln(classes), to half a percent where they are about balanced.
# Few class counts are tried, since a healthy loss may rest near one of many by chance.
_USUAL_CLASSES, _AT_CHANCE = (2, 10, 100, 1000), 0.005
# A log with more rows than this is one of steps, whose first row is the true start.
_MOST_EPOCHS = 100
# With more scatter than this, or further above, a level says nothing about chance.
_ROUGHEST_CHANCE = 0.25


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
        if self.chance_classes and self.peak < _SPIKE_RATIO * self.start < 1.4 * self.end:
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
    curve = _Curve(known.astype(float), steps[finite])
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


def _scatter(heights: Array) -> float:
    """The noise's standard deviation, from the median second difference, which spikes and slow change hardly move.

    Few rows may understate it, so it is widened for them, as Student's distribution is.
    """
    bends = np.abs(np.diff(heights, 2))
    return float(np.median(bends)) / (0.6745 * math.sqrt(6)) * (1 + 4 / len(bends)) if len(bends) > 2 else 0.0


class _Curve:
    """A finite loss as `heights`, its logarithm, and as `levels`, the medians of its stretches."""

    def __init__(self, losses: Array, steps: Array) -> None:
        self.losses, self.steps, count = losses, steps, len(losses)
        # A loss that can be negative has no natural zero, so one is put as far below its least as it started above.
        reach = losses[: max(count // 10, 2)].max() - losses.min() or abs(losses.min()) or 1.0
        self.offset = reach - losses.min() if losses.min() < 0 else 1e-30 * reach
        self.heights = np.log(losses + self.offset)
        self.scatter = _scatter(self.heights[-max(count // 2, _STRETCHES // 2) :])
        rows = max(count / _STRETCHES, min((self.scatter / _STRETCH_ERROR) ** 2, count / _FEWEST_STRETCHES), 1)
        self.stretches = np.array_split(np.arange(count), max(int(count / rows), 1))
        if self._ends_in_a_leap():
            self.stretches[-1:] = np.split(self.stretches[-1], [-_LAST_ROWS])
        self.levels = np.array([np.median(self.heights[rows]) for rows in self.stretches])
        # Noise that lingers, as momentum makes it, shows only between the stretches.
        lingering = min(_scatter(self.levels[len(self.levels) // 4 :]), _STRETCH_ERROR)
        self.error = max(self.scatter / math.sqrt(rows), lingering)
        self.start, self.start_error = self._start()
        self.end = float(self.levels[-1])
        self.best = min(float(self.levels.min()), self.start)

    def _ends_in_a_leap(self) -> bool:
        """Whether the last rows are all above the later half of the log, and back near its start. A run is often
        stopped as it explodes, and the median of a whole stretch would hide that."""
        before = self.heights[len(self.heights) // 2 : self.stretches[-1][0]]
        if len(self.stretches[-1]) <= _LAST_ROWS or not len(before):
            return False
        last = self.heights[-_LAST_ROWS:].min()
        return bool(last > np.quantile(before, 0.99) + self.scatter and last > self.heights[0] - math.log(2))

    def _start(self) -> tuple[float, float]:
        """The first row's height, steadied by the next few if the log is noisy, and its standard error."""
        head = self.heights[: 2 * _FEWEST_STRETCHES]
        scatter = min(self.scatter, _scatter(head))
        rows = int(np.clip((scatter / _STRETCH_ERROR) ** 2, 1, max(len(self.heights) // 10, 1)))
        # If the next rows leap above all later ones, they are a blow-up and not more samples of the start.
        if head.max() > max(head[0], self.heights[len(head) :].max(initial=-math.inf)) + 2 * self.scatter:
            rows = 1
        start = np.clip(np.median(head[:rows]), head[0] - 3 * scatter, head[0] + 3 * scatter)
        return float(start), scatter / math.sqrt(min(rows, len(head)))

    def loss(self, height: float) -> float:
        # Beside a huge offset, the first loss would be lost in round-off.
        return float(self.losses[0] if height == self.heights[0] else math.exp(height) - self.offset)

    def _step_of(self, stretch: int) -> float:
        return float(self.steps[self.stretches[stretch][0]])

    def _clearly_above(self, higher: float, lower: float, least: float = 0.05) -> bool:
        return higher - lower > max(_SIGMAS * self.error, least)

    @property
    def fell(self) -> bool:
        third = max(len(self.levels) // 3, 1)
        late = self.levels[-third:]
        drift = np.median(self.levels[:third]) - np.median(late)
        # A start above every later row needs less margin: that alone is unlikely by chance.
        is_highest = self.heights[0] > self.heights[len(self.heights) // 4 + 1 :].max(initial=-math.inf)
        margin = (2 if is_highest else 4) * math.hypot(self.start_error, min(self.error, self.scatter))
        return bool(self.start - np.median(late) > margin + 1e-9 or drift > 7 * self.error / third**0.5 + 1e-9)

    @cached_property
    def _levelled_from(self) -> int:
        """The stretch from which the level stays within its noise, or within a fiftieth of the fall, of the last."""
        final = np.median(self.levels[-3:])
        band = max(3 * self.error, min(0.02 * abs(self.start - final), 0.05), 1e-9)
        smooth = _running_median(self.levels, 3)
        return int(np.flatnonzero(np.abs(smooth - final) > band).max(initial=-1)) + 1

    @property
    def levelled_at(self) -> float:
        """NaN unless the last quarter, at least, is level."""
        is_level = len(self.levels) >= _FEWEST_STRETCHES and self._levelled_from <= 0.75 * len(self.levels)
        return self._step_of(self._levelled_from) if is_level else math.nan

    def spikes(self) -> list[float]:
        """The tops of the stretches that jump far above both the surrounding level and the rows before."""
        if len(self.heights) < _FEWEST_STRETCHES:
            return []
        rows, middles = np.arange(len(self.heights)), [rows.mean() for rows in self.stretches]
        moves = np.abs(np.diff(self.heights, append=self.heights[-2]))
        scatters = _running_median(np.array([np.median(moves[rows]) for rows in self.stretches]), 9) / 0.954
        surroundings = np.interp(rows, middles, _running_median(self.levels, 9))
        rise = self.heights - np.maximum(surroundings, np.minimum.accumulate(self.heights))
        bar = np.maximum((_SIGMAS + 1) * np.interp(rows, middles, scatters), math.log(_SPIKE_RATIO))
        undone = np.exp(self.heights) * -np.expm1(-rise) > _SPIKE_SHARE * (math.exp(self.start) - math.exp(self.best))
        high = np.flatnonzero((rise > bar) & undone)
        # Jumps within a stretch's length of each other are one spike.
        groups = np.split(high, np.flatnonzero(np.diff(high) > len(self.stretches[0]) + 1) + 1) if len(high) else []
        return [self.steps[group[np.argmax(self.heights[group])]] for group in groups]

    def failure(self, spikes: tuple[float, ...]) -> tuple[str, float]:
        """One of `FAILED` and the step at which it set in, or "" and NaN."""
        bottom = min(self.best, self.end)
        midway = math.log((math.exp(bottom) + math.exp(self.end)) / 2)
        since = int(np.flatnonzero(self.levels <= midway).max(initial=-1)) + 1
        since = min(since, len(self.levels) - 1)
        # A blow-up may be too recent to show in a median.
        usual_top = np.quantile(self.heights[:-1], 0.9) if len(self.heights) > 1 else self.start
        explodes = self.heights[-1] > max(self.start, usual_top) + math.log(_BLOWN_UP)
        runs_away_below = self.losses[-1] < -1e6 * (abs(self.losses[0]) + 1)
        blown_up = self.end - self.start > max(math.log(_BLOWN_UP), 4 * math.hypot(self.start_error, self.error))
        if blown_up or explodes or runs_away_below:
            return "unstable", self._step_of(since)
        if self._has_relapsed(since, midway):
            return "rising" if self._is_climbing(since) else "collapsed", self._step_of(since)
        # Thrown off in its first steps, the run came back no lower than it started.
        if spikes and spikes[0] <= self.steps[len(self.steps) // 5] and self.end > self.start + math.log(NO_PROGRESS):
            return "collapsed", spikes[0]
        # After a far higher throw, even half the start is no recovery: guessing the commonest class gives that.
        top = int(np.argmax(self.heights))
        is_early_throw = top <= len(self.heights) // 5 and self.heights[top] > self.start + math.log(_BLOWN_UP)
        if is_early_throw and self.end > self.start - math.log(2) and self.heights[top] > usual_top + math.log(3):
            return "collapsed", float(self.steps[top])
        return "", math.nan

    def _has_relapsed(self, since: int, midway: float) -> bool:
        """Whether the last stretches, from `since`, have given back much of the fall, and for good."""
        above_start = self._clearly_above(self.end, self.start + 3 * self.start_error)
        if not (above_start or self._clearly_above(self.end, float(self.levels.min()))):
            return False
        start, end, best = (math.exp(height) for height in (self.start, self.end, self.best))
        lost = (end - best) / (start - best) if start > best else math.inf
        relapse, count = self.levels[since:], len(self.levels)
        climb = self.levels[int(np.argmin(self.levels)) :]
        climbs_long = len(climb) > _LASTING * count and not self._clearly_above(climb.max(), self.end)
        stuck_high = len(relapse) > _LASTING * count / 2 and end > _BLOWN_UP * best
        # An unstable mode may take over long after the loss has become tiny.
        regrows = climbs_long and end > _BLOWN_UP**3 * best and bool((np.diff(climb) > 0).all())
        if not (lost > _LOST_FOR_GOOD or (lost > _LOST_NOTICEABLY and (climbs_long or stuck_high)) or regrows):
            return False
        recovering = len(relapse) <= count / 8 and self._clearly_above(relapse.max(), self.end) and not above_start
        return not (recovering or self._came_back_before(since, midway))

    def _came_back_before(self, since: int, midway: float) -> bool:
        """Whether the loss has been about this high, for about this long, and came down again."""
        earlier = self.levels[:since] > midway
        edges = np.flatnonzero(np.diff(np.r_[0, earlier, 0])).reshape(-1, 2)
        length = len(self.levels) - since
        as_long = [(first, after) for first, after in edges if first and 2 * (after - first) >= length]
        return any(self.levels[first:after].max() > self.end - math.log(_SPIKE_RATIO) for first, after in as_long)

    def _is_climbing(self, since: int) -> bool:
        relapse = self.levels[since:]
        if len(relapse) < 3:
            return True
        return bool(self.end - np.median(relapse[: len(relapse) // 2 + 1]) > max(2 * self.error, 0.01))

    @property
    def is_abrupt(self) -> bool:
        """Whether the loss is at its last level, to within its noise or 3 %, from its third row on."""
        return len(self.heights) > 2 and bool(
            abs(np.median(self.heights[2:7]) - self.end) < max(3 * self.scatter, 0.03)
        )

    @property
    def starts_too_late(self) -> bool:
        """Whether all that the loss did, it did before the log began, or within its first rows."""
        band = max(_SIGMAS * self.error, 0.05)
        if len(self.heights) < _FEWEST_STRETCHES or not self.is_abrupt or np.ptp(self.levels[2:]) > 2 * band:
            return False
        # A high row or two and then no progress is also what the mean over an epoch makes of a blow-up.
        falls_at_once = self.heights[0] - self.end > max(_SIGMAS * self.scatter, math.log(_SPIKE_RATIO))
        if falls_at_once and self.scatter > 0 and abs(self.heights[2] - self.end) < 0.1 * (self.heights[0] - self.end):
            return len(self.heights) <= _MOST_EPOCHS or self.steps[0] > 1
        return self.steps[0] > 1 and self.scatter > _STRETCH_ERROR and not self.fell

    def chance_classes(self) -> int:
        """The number of classes at whose chance level the loss has rested for most of the log, or 0."""
        late = self.losses[len(self.losses) // 4 :]
        if len(self.losses) < _FEWEST_STRETCHES or late.min() <= 0:
            return 0
        earlier, later = (np.median(half) for half in np.array_split(late, 2))
        doubt = 2 * self.scatter / math.sqrt(len(late))
        if earlier / later - 1 > max(3 * doubt, _AT_CHANCE / 2):
            return 0
        # Large steps keep a dead network's biases jumping, which lifts the loss by a few times its scatter.
        # That is only allowed for if the loss never fell gradually, as a healthy one does.
        for classes in _USUAL_CLASSES:
            lift = float(np.clip(8 * self.scatter, 0.05, _ROUGHEST_CHANCE)) if self.is_abrupt and classes > 2 else 0.0
            first, last = (loss / math.log(classes) - 1 for loss in (self.losses[0], later))
            rests = -_AT_CHANCE - doubt < last < _AT_CHANCE + doubt + lift and self.scatter < _ROUGHEST_CHANCE
            # A new classifier starts a few percent above chance.
            never_learnt = classes > 2 and self.steps[0] <= 1 and -0.03 < first < 0.06 and last > 0
            if rests or never_learnt:
                return classes
        return 0


def _running_median(values: Array, width: int) -> Array:
    padded = np.pad(values, width // 2, mode="edge")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)
