"""What a rule does with small signals, found by feeding it made-up gradients: is it linear, steady and elementwise?"""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import EPSILON
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.source import Answers, GradientSource

#: Experiments start at the first size, and may grow to the second. Both are under any clipping level in real use, and
#: the second is near enough to Adam's epsilon to show that Adam is not linear. Powers of two scale without round-off.
SMALL, LARGEST = 2.0**-100, 2.0**-30
#: The steps that a rule may treat specially at its start, as PyTorch does the first.
SPECIAL_STEPS = 2
#: A rule that mixes coordinates is measured on its whole Jacobian, which has at most this many rows.
MOST_MIXED_UNKNOWNS = 500
# A rule is linear if its responses add up to this share, which lets it work in single precision.
_LINEAR = 1e-5
# Two responses that a rule should compute alike match to this many roundings. Less would hide a slow schedule.
_ROUNDINGS = 1e3
# The longest period that is looked for in a rule that declares none, and the steps of each probe: twice that.
_LONGEST_PERIOD, _STEPS = 32, 64
# Each run takes some hundred periods, so the experiments on one this long take a quarter of a minute.
_LONGEST_DECLARED_PERIOD = 1000
#: A rule that may change with time is probed again after so many idle steps. One that reads k is probed later still.
STEADY_UNTIL, _LATE_STEP = 2000, 20_000
# Away from the origin, the probe moves the weights by so many of their roundings, which leaves it these digits.
_NUDGE, _SAME_AWAY = 1e6, 1e-3
# A rule that is made for vectors of one length raises one of these on any other.
_WRONG_LENGTH = (ValueError, IndexError, TypeError, RuntimeError)


@dataclass(frozen=True)
class Behaviour:
    """`refusal` says why the rule has no poles or margins to measure, or is "".

    An `elementwise` rule does the same to each coordinate of a vector of any length. One that `leaks` moves with no
    gradient, as under weight decay. `calls` is the most that a step makes.
    """

    refusal: str = ""
    elementwise: bool = False
    leaks: bool = False
    period: int = 1
    calls: int = 1
    round_off: float = EPSILON

    @property
    def lead(self) -> int:
        """The steps after which the rule is surely steady, in whole periods."""
        return SPECIAL_STEPS * self.period

    @property
    def further_calls(self) -> int:
        """The calls of a period after the first. Each can open a narrow range of unstable gains below the limit."""
        return self.period * self.calls - 1


class _SearchesLine(Exception):
    """The rule has asked the problem for its step, so it cannot be probed apart from one."""


class _Script(Problem):
    """Answers every call of a step with `slope`, wherever it is made, and keeps the points that are asked about."""

    quadratic = rowwise = True

    def __init__(self, slope: Array) -> None:
        self.slope = slope
        self.asked: list[Array] = []

    def gradient(self, x: Array) -> Array:
        self.asked.append(np.array(x, dtype=float))
        return self.slope.copy()

    def resolvent(self, point: Array, length: Any) -> Array:
        return point - length * self.gradient(point)

    def line_search(self, x: Array, direction: Array) -> float:
        raise _SearchesLine


@dataclass
class _Probe:
    method: Method
    first_step: int
    most_calls: int = 0
    round_off: float = EPSILON

    def is_same(self, response: Array, expected: Array) -> bool:
        return _misfit(response, expected) < _ROUNDINGS * self.round_off

    def response(self, signal: Array, idle: int = 0, is_held: bool = False) -> Array:
        """The iterate and the sum of the points asked about, at each step that follows `idle` ones with no gradient.

        The first row of `signal` is the start, and the rest are slopes.
        """
        start, *slopes = signal
        script, seen = _Script(np.zeros(len(start))), np.zeros((len(slopes), 2, len(start)))
        answers = Answers(GradientSource(script), len(start))
        answers.clock.k, first = self.first_step, self.first_step + idle
        if is_held:
            answers.oracle = answers.oracle._replace(prox=lambda point, _: 0 * point)

        def note(k: int, state: State) -> None:
            seen[k - first - 1] = state[0], sum(script.asked, 0 * start)
            self.most_calls = max(self.most_calls, len(script.asked))
            script.slope, script.asked = slopes[(k - first) % len(slopes)], []

        driver = Driver(self.method, answers, self.method.start(start.copy()))
        driver.run(first)
        script.slope, script.asked = slopes[0], []
        driver.run(first + len(slopes), note)
        return seen

    def is_elementwise(self, signal: Array, response: Array) -> bool:
        """Whether the coordinates respond the same in another order, and beside a stranger."""
        shuffled = np.column_stack([signal[::-1, 0], signal[:, ::-1], signal[::-1, -1]])
        with contextlib.suppress(*_WRONG_LENGTH):
            return self.is_same(self.response(shuffled)[..., -2:0:-1], response)
        return False

    def period(self, signal: Array) -> int | None:
        """The least shift in time that only shifts the response."""

        def shifted(steps: int, probe: _Probe = self) -> Array:
            return probe.response(np.vstack([0 * signal[0], signal]), idle=SPECIAL_STEPS + steps)

        declared = self.method.period or 1
        if declared > 1:
            return declared
        unshifted, shifts = shifted(0), range(1, _LONGEST_PERIOD + 1)
        period = next((steps for steps in shifts if self.is_same(shifted(steps), unshifted)), None)
        if period is None or not self.is_same(shifted(STEADY_UNTIL // period * period), unshifted):
            return None
        later = _Probe(self.method, self.first_step + _LATE_STEP // period * period)
        # A rule may read its coefficients from a table that ends.
        with contextlib.suppress(LookupError):
            return period if self.method.period or self.is_same(shifted(0, later), unshifted) else None
        return period


def _misfit(response: Array, expected: Array) -> float:
    gap = np.abs(response - expected).max()
    return float(np.nan_to_num(gap / np.abs(expected).max(), nan=np.inf)) if gap else 0.0


def behaviour_of(method: Method, dimension: int, first_step: int = 0) -> Behaviour:
    """Probe `method` on vectors of this length, from this step on."""
    if (method.period or 1) > _LONGEST_DECLARED_PERIOD:
        return Behaviour(f"its period of {method.period:,} steps is over the limit of {_LONGEST_DECLARED_PERIOD:,}")
    probe = _Probe(method, first_step)
    steps = max(_STEPS, 2 * (method.period or 1))
    signals = np.random.default_rng(0).uniform(-1, 1, (2, 1 + steps, min(dimension, MOST_MIXED_UNKNOWNS)))
    too_large = Behaviour(f"it does not treat all coordinates alike, and there are over {MOST_MIXED_UNKNOWNS}")
    with np.errstate(all="ignore"):
        try:
            moves = probe.response(SMALL * np.vstack([0 * signals[0, 0], signals[0, 1:]])) / SMALL
        except _SearchesLine:
            return Behaviour("its line search makes the step depend on the problem")
        except _WRONG_LENGTH:
            if dimension <= MOST_MIXED_UNKNOWNS:
                raise
            return too_large
        # A start that is much further out than the slopes move the iterate would hide what they do.
        signals[:, 0] *= np.fmin(np.abs(moves).max(), 1) or 1
        behaviour = _probed(probe, *signals)
    return behaviour if behaviour.refusal or behaviour.elementwise or dimension <= MOST_MIXED_UNKNOWNS else too_large


def is_the_same_at(method: Method, point: Array, slope: Array, first_step: int, round_off: float) -> bool:
    """Whether small signals about this point and gradient have the effect that they have about the origin."""
    if not point.any():
        return True
    # An elementwise rule on many unknowns is tried on the largest.
    tried = np.sort(np.argsort(np.abs(point))[-MOST_MIXED_UNKNOWNS:])
    probe, steady = _Probe(method, first_step), np.vstack([point[tried], np.tile(slope[tried], (_STEPS, 1))])
    signal = np.random.default_rng(0).uniform(-1, 1, steady.shape)
    signal[0] = 0
    with np.errstate(all="ignore"):
        at_origin, unmoved = probe.response(SMALL * signal) / SMALL, probe.response(steady)
        reach = _NUDGE * round_off * np.abs(unmoved).max()
        size = reach / (np.abs(at_origin).max() or 1.0)
        return _misfit((probe.response(steady + size * signal) - unmoved) / size, at_origin) < _SAME_AWAY


def stands_still_when_held(method: Method, first_step: int) -> bool:
    """Whether a coordinate that the proximal step holds at 0 is soon queried only there, whatever its gradient."""
    signal = SMALL * np.random.default_rng(0).uniform(-1, 1, (2 * max(_STEPS, method.period or 1), 1))
    with np.errstate(all="ignore"):
        return not _Probe(method, first_step).response(signal, is_held=True)[len(signal) // 2 :].any()


def _probed(probe: _Probe, one: Array, other: Array) -> Behaviour:
    small = probe.response(SMALL * one)
    summed = small / SMALL + probe.response(LARGEST * other) / LARGEST
    if not _misfit(probe.response(LARGEST * (one + other)) / LARGEST, summed) < _LINEAR:
        return Behaviour("it is not linear even in the smallest gradients, so its response depends on their size")
    # At the small size, only round-off keeps the response from tripling with the signal.
    probe.round_off = max(_misfit(probe.response(3 * SMALL * one), 3 * small) / len(one), EPSILON)
    if (period := probe.period(SMALL * one)) is None:
        return Behaviour("it changes with time")
    at_rest = np.vstack([SMALL * one[0], 0 * one[1:]])
    leaks = not probe.is_same(probe.response(at_rest)[:, 0], at_rest[0])
    is_elementwise = probe.is_elementwise(SMALL * one, small)
    return Behaviour("", is_elementwise, leaks, period, max(probe.most_calls, 1), probe.round_off)
