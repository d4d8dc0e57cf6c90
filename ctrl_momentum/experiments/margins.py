"""Push the real loop until its runs stop converging: by a factor on the gradient, a rotation of it, or a delay."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.bench import NO_READING, Bench, Poles, Reading
from ctrl_momentum.experiments.observed import CAUTION
from ctrl_momentum.roots import root_between

#: Runs are made this many times as long, in turn, until a longer one no longer moves the reading.
EFFORTS = (1, 4, 16, 64)
#: A reading is good enough when it is this near, as a share, to that of the longer run.
GOAL = 1e-5
#: The longest delay that is tried. Each run takes about five times as many steps.
LONGEST_DELAY = 20_000
# A rate this near to 1 is on the circle, to the round-off of its estimate.
_ON_CIRCLE = 1e-13
# The factors that are tried, in order, until one tips the loop. An unstable range between two rungs would be missed.
_RISING = 1.5 ** np.arange(1, 69)
# Far below these, a run moves too little for its rate to be told from 1.
_FALLING = 1 / _RISING[:51]
# The same for the rotation, in degrees.
_TURNS = np.arange(5.0, 181, 5)
# Below the rung that tips, so many more are spread evenly for each further call of a period, up to the second number.
_FINE_RUNGS, _MOST_FINE_RUNGS = 48, 400
# An unstable loop is calmed only by a setting that puts its rate this far under 1. Nearer, a double pole blurs it.
_CLEARLY_STABLE = 1e-7
# A run whose rate is this far above 1 is unstable, however rough the estimate.
_MOST_DOUBT = 1e-3
# So many rungs are run side by side. Those past the first that tips are wasted.
_RUNGS_AT_ONCE = 12
# Every delay up to this one is tried. Longer ones are doubled.
_EVERY_DELAY = 8

#: The curvatures at which a loop is run for each setting of an experiment: a row of them for each.
Gains = Callable[[Array], Array]


def excess(poles: Poles) -> float:
    """Positive if the run does not converge. It is bounded, so that a root finder can use it."""
    return min(poles.rate, 10.0) - 1 + _ON_CIRCLE


def rotations(curvature: Any, degrees: Any) -> Array:
    """The curvature turned by each angle. A complex one differs by the direction, so it is turned both ways."""
    directions = [1, -1] if np.iscomplexobj(curvature) else [1]
    return np.multiply.outer(curvature, np.exp(1j * np.multiply.outer(np.radians(degrees), directions)))


def slowest_runs(bench: Bench, gains: Array, further_delay: int = 0, effort: int = 1) -> Iterator[Poles]:
    """The slowest run in each row of `gains`."""
    runs = bench.poles(gains.ravel(), further_delay, effort)
    for _ in gains:
        yield max(itertools.islice(runs, gains[0].size), key=excess)


def gain_margin(bench: Bench, curvature: Any, is_stable: bool) -> Reading:
    """The factor on the gradient at which the rate crosses 1. If only more gain helps, it is that factor's inverse."""

    def gains(factors: Array) -> Array:
        return factors[:, None] * curvature

    if is_stable:
        return _tipping_point(bench, gains, 1.0, _RISING, is_stable) or Reading(math.inf, 0.0)
    if less := _tipping_point(bench, gains, 1.0, _FALLING, is_stable):
        return less
    more = _tipping_point(bench, gains, 1.0, 1 / _FALLING, is_stable)
    return Reading(1 / more.value, more.uncertainty / more.value**2) if more else Reading(0.0, 0.0)


def phase_margin(bench: Bench, curvature: Any) -> tuple[Reading, Reading]:
    """The least rotation, in degrees, of two copies' gradients that tips a stable loop; and its frequency there."""
    turn = _tipping_point(bench, lambda degrees: rotations(curvature, degrees), 0.0, _TURNS, is_stable=True)
    if turn is None:
        return Reading(math.inf, 0.0), NO_READING
    at_limit = rotations(curvature, [turn.value])
    short, long = (abs(np.angle(next(slowest_runs(bench, at_limit, 0, effort)).values[0])) for effort in EFFORTS[:2])
    return turn, Reading(float(long), float(abs(long - short) + long * turn.uncertainty / max(turn.value, 1)))


def _doubt(bench: Bench, run: Poles) -> float:
    """How far above 1 a stable run's rate may be read.

    At a huge gain an implicit rule's poles creep up to the circle, and their estimates scatter over it. On a whole
    problem more of them crowd there than the pencil can hold, and its residual does not show that.
    """
    if bench.jacobian is None:
        return min(CAUTION * run.residuals[0], _MOST_DOUBT)
    return _MOST_DOUBT / (1 + bench.delay)


def _tipping_point(bench: Bench, gains: Gains, first: float, rungs: Array, is_stable: bool) -> Reading | None:
    """The setting nearest to `first`, where the loop `is_stable` or not, at which that changes."""

    # The excess of each run that has been made, by its setting and effort.
    known: dict[tuple[float, int], float] = {}

    def excess_at(setting: float, effort: int) -> float:
        if (setting, effort) not in known:
            known[setting, effort] = excess(next(slowest_runs(bench, gains(np.array([setting])), 0, effort)))
        return known[setting, effort]

    def bracket(rungs: Array, effort: int) -> tuple[float, float] | None:
        """The last rung on the side of `first`, and the first that is on the other."""
        groups = np.split(rungs, range(_RUNGS_AT_ONCE, len(rungs), _RUNGS_AT_ONCE))
        runs = itertools.chain.from_iterable(slowest_runs(bench, gains(group), 0, effort) for group in groups)
        before = first
        for rung, run in zip(rungs.tolist(), runs, strict=True):
            value = known[rung, effort] = excess(run)
            if value >= _doubt(bench, run) if is_stable else value < -_CLEARLY_STABLE:
                return before, rung
            before = rung if (value < 0) == is_stable else before
        return None

    reading = None
    for effort, longer in itertools.pairwise(EFFORTS):
        if (ends := bracket(rungs, effort)) is None:
            return None
        if fine := min(_FINE_RUNGS * bench.behaviour.further_calls, _MOST_FINE_RUNGS):
            ends = bracket(np.linspace(first, ends[1], fine)[1:], effort) or ends
        near, far = (excess_at(end, effort) for end in ends)
        if (near < 0) == (far < 0):
            # The loop is so near the circle at `first` that runs of two lengths differ on which side it is.
            reading = Reading(first, float(abs(ends[1] - ends[0]) * abs(near / (far or 1))))
            continue
        root = root_between(functools.partial(excess_at, effort=effort), *ends, xtol=1e-300, rtol=GOAL**2)
        slope = abs((far - near) / (ends[1] - ends[0]))
        reading = Reading(root, float(abs(excess_at(root, longer)) / slope + GOAL**2 * root))
        if reading.uncertainty <= GOAL * root:
            break
    return reading


def max_delay(bench: Bench, curvature: Any, guess: float) -> Reading:
    """The most whole steps of further delay that a stable loop's runs survive. The `guess` only saves runs."""
    if LONGEST_DELAY < guess < math.inf:
        return NO_READING
    runs: dict[int, Poles] = {}

    def survives(delay: int) -> bool:
        runs[delay] = next(bench.poles(curvature, delay))
        return excess(runs[delay]) < 0

    survived = 0
    for failed in _delays_to_try(guess):
        if not survives(failed):
            break
        survived = failed
    else:
        return Reading(math.inf, math.inf) if survived < LONGEST_DELAY / 2 else NO_READING
    while failed - survived > 1:
        # The guess is seldom off by more than one, so its neighbour is tried before the range is halved.
        middle = failed - 1 if failed + 1 not in runs else (survived + failed) // 2
        survived, failed = (middle, failed) if survives(middle) else (survived, middle)
    deciding = [runs[delay] for delay in (survived, failed) if delay]
    is_close = any(abs(run.rate - 1) < run.residuals[0] + _ON_CIRCLE for run in deciding)
    return Reading(survived, int(is_close))


def _delays_to_try(guess: float) -> list[int]:
    """Short ones, since a second crossover may fail first; then those from the guess on."""
    aim = int(guess) if math.isfinite(guess) else 0
    doubled = _EVERY_DELAY * 2 ** np.arange(1, 12)
    # A loop that survives far past the guess, as an implicit step does, is taken to survive any delay.
    longest = min(4 * aim + 256, LONGEST_DELAY + 1)
    near = aim + np.r_[0, 2 ** np.arange(16)]
    delays = np.r_[1 : _EVERY_DELAY + 1, doubled[doubled < aim / 8], near[near <= longest]]
    return np.unique(delays[delays > 0]).tolist()
