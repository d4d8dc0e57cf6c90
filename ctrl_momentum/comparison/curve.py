"""The tests that a loss curve is put to: for spikes, relapses, a plateau and a classifier's chance level.

Losses are compared by their ratios, on medians of stretches of rows, and against the curve's own scatter.
"""

import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array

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
SPIKE_RATIO, _SPIKE_SHARE = 1.25, 0.05
# A classifier that ignores its input has a loss of ln(classes), to half a percent where they are about balanced.
# Few class counts are tried, since a healthy loss may rest near one of many by chance.
_USUAL_CLASSES, _AT_CHANCE = (2, 10, 100, 1000), 0.005
# A log with more rows than this is one of steps, whose first row is the true start.
_MOST_EPOCHS = 100
# With more scatter than this, or further above, a level says nothing about chance.
_ROUGHEST_CHANCE = 0.25


def _scatter(heights: Array) -> float:
    """The noise's standard deviation, from the median second difference, which spikes and slow change hardly move.

    Few rows may understate it, so it is widened for them, as Student's distribution is.
    """
    bends = np.abs(np.diff(heights, 2))
    return float(np.median(bends)) / (0.6745 * math.sqrt(6)) * (1 + 4 / len(bends)) if len(bends) > 2 else 0.0


class Curve:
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
        # Losses that scatter by more than a factor of e are those of single rows, and have a long tail downwards.
        self._tail = max(self.scatter, 1.0)
        self.error = max(self._tail * self.scatter / math.sqrt(rows), lingering)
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
        return float(start), self._tail * scatter / math.sqrt(min(rows, len(head)))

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
        smooth = running_median(self.levels, 3)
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
        scatters = running_median(np.array([np.median(moves[rows]) for rows in self.stretches]), 9) / 0.954
        surroundings = np.interp(rows, middles, running_median(self.levels, 9))
        rise = self.heights - np.maximum(surroundings, np.minimum.accumulate(self.heights))
        bar = np.maximum((_SIGMAS + 1) * np.interp(rows, middles, scatters), math.log(SPIKE_RATIO))
        undone = np.exp(self.heights) * -np.expm1(-rise) > _SPIKE_SHARE * (math.exp(self.start) - math.exp(self.best))
        high = np.flatnonzero((rise > bar) & undone)
        # Jumps within a stretch's length of each other are one spike.
        groups = np.split(high, np.flatnonzero(np.diff(high) > len(self.stretches[0]) + 1) + 1) if len(high) else []
        return [self.steps[group[np.argmax(self.heights[group])]] for group in groups]

    def failure(self, spikes: tuple[float, ...]) -> tuple[str, float]:
        """Either "unstable", "collapsed" or "rising", and the step at which it set in, or "" and NaN."""
        bottom = min(self.best, self.end)
        midway = math.log((math.exp(bottom) + math.exp(self.end)) / 2)
        since = int(np.flatnonzero(self.levels <= midway).max(initial=-1)) + 1
        since = min(since, len(self.levels) - 1)
        # A blow-up may be too recent to show in a median.
        usual_top = np.quantile(self.heights[:-1], 0.9) if len(self.heights) > 1 else self.start
        explodes = self.heights[-1] > max(self.start, usual_top) + math.log(_BLOWN_UP)
        runs_away_below = self.losses[-1] < -1e6 * (abs(self.losses[0]) + 1)
        is_blown_up = self.levels - self.start > max(math.log(_BLOWN_UP), 4 * math.hypot(self.start_error, self.error))
        if is_blown_up[-1] or explodes or runs_away_below:
            return "unstable", self._step_of(since)
        if self._has_relapsed(since, midway):
            return "rising" if self._is_climbing(since) else "collapsed", self._step_of(since)
        # Thrown off in its first steps, the run came back no lower than it started.
        if spikes and spikes[0] <= self.steps[len(self.steps) // 5] and self.end > self.start + math.log(NO_PROGRESS):
            return "collapsed", spikes[0]
        # After a far higher throw, even half the start is no recovery: guessing the commonest class gives that.
        top = int(np.argmax(self.heights))
        is_early_throw = top <= len(self.heights) // 5 and self.heights[top] > self.start + math.log(_BLOWN_UP)
        later_top = self.heights[len(self.heights) // 2 :].max()
        stands_out = self.heights[top] > later_top + max(math.log(3), 2 * self.scatter)
        if is_early_throw and stands_out and self.end > self.start - math.log(2):
            return "collapsed", float(self.steps[top])
        # So too when a schedule's peak throws it that high later on, and for a whole stretch.
        if is_blown_up.any() and self.end > self.start - math.log(2):
            return "collapsed", self._step_of(int(is_blown_up.argmax()))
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
        return any(self.levels[first:after].max() > self.end - math.log(SPIKE_RATIO) for first, after in as_long)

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
        falls_at_once = self.heights[0] - self.end > max(_SIGMAS * self.scatter, math.log(SPIKE_RATIO))
        near = max(0.1 * (self.heights[0] - self.end), 2 * self.scatter)
        if falls_at_once and self.scatter > 0 and abs(self.heights[2] - self.end) < near:
            return len(self.heights) <= _MOST_EPOCHS or self.steps[0] > 1
        return self.steps[0] > 1 and self.scatter > _STRETCH_ERROR and not self.fell

    def chance_classes(self) -> int:
        """The number of classes at whose chance level the loss has rested for most of the log, or 0."""
        late = self.losses[len(self.losses) // 4 :]
        if len(self.losses) < _FEWEST_STRETCHES or late.min() <= 0:
            return 0
        earlier, later = (np.median(half) for half in np.array_split(late, 2))
        doubt = 2 * self.scatter / math.sqrt(len(late))
        # A dead network's loss may creep up, but it does not fall, nor double.
        if not 0.5 < earlier / later < 1 + max(3 * doubt, _AT_CHANCE / 2):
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


def running_median(values: Array, width: int) -> Array:
    padded = np.pad(values, width // 2, mode="edge")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)
