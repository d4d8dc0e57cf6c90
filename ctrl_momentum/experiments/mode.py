"""Every experiment on one mode, each made when it is first asked for."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments import margins, responses
from ctrl_momentum.experiments.bench import NO_READING, Bench, Poles, Reading

# The minimiser is shaken at so many frequencies, from this share of the loop's slowest one up to π.
_FREQUENCIES, _LOWEST_SHARE = 24, 0.04
# A pole this near to 1 is within a hundred roundings of its estimate.
_STILL = 1e-11
# A rate must be known to this share of its distance from 1, or to the second number if it is on the circle.
_UNCLEAR_SHARE, _ON_THE_CIRCLE = 0.5, 1e-8
# A run with this rate is unstable, however roughly the rate is known.
_BLOWS_UP = 2.0


@dataclass(eq=False)
class Mode:
    """The loop round one `curvature`, which is known to the share `error`. On a whole Jacobian that curvature is 1,
    and `direction` is the one along which the minimiser jumps."""

    bench: Bench
    curvature: Any
    error: float
    direction: Array
    #: The poles of the longest run so far, and each one's distance from those of a shorter run. `settle` finds them.
    poles: Poles | None = None

    @property
    def settled_poles(self) -> Poles:
        settle([self])
        assert self.poles is not None
        return self.poles

    @property
    def rate(self) -> Reading:
        poles = self.settled_poles
        return Reading(poles.rate, float(poles.residuals[0]))

    @property
    def is_still(self) -> bool:
        """Whether a run moves too little to tell if it comes or goes. Such a mode has no margins or step figures."""
        return bool(abs(self.settled_poles.values[0] - 1) < _STILL)

    @property
    def is_unclear(self) -> bool:
        """Whether even the longest runs leave it open which side of the circle the slowest pole is on."""
        rate = self.rate
        return rate.uncertainty > max(_UNCLEAR_SHARE * abs(1 - rate.value), _ON_THE_CIRCLE) and rate.value < _BLOWS_UP

    @property
    def is_stable(self) -> bool:
        return margins.excess(self.settled_poles) < 0

    def _blurred(self, reading: Reading) -> Reading:
        """With the curvature's own error, which moves a margin by about the same share."""
        size = abs(reading.value) if math.isfinite(reading.value) else 0.0
        return Reading(reading.value, reading.uncertainty + self.error * size)

    @cached_property
    def gain_margin(self) -> Reading:
        return self._blurred(margins.gain_margin(self.bench, self.curvature, self.is_stable))

    @cached_property
    def _turn(self) -> tuple[Reading, Reading]:
        return margins.phase_margin(self.bench, self.curvature) if self.is_stable else (NO_READING, NO_READING)

    @property
    def phase_margin(self) -> Reading:
        return self._blurred(self._turn[0])

    @property
    def crossover(self) -> Reading:
        return self._blurred(self._turn[1])

    @cached_property
    def max_delay(self) -> Reading:
        if not self.is_stable:
            return NO_READING
        turn, crossover = math.radians(self.phase_margin.value), self.crossover.value
        return margins.max_delay(self.bench, self.curvature, turn / crossover if crossover > 0 else math.inf)

    @cached_property
    def jump(self) -> responses.Jump:
        if self.is_still or self.is_unclear:
            return responses.Jump(np.zeros(1))
        return responses.jump(self.bench, self.curvature, self.rate.value, self.direction, self.error)

    @cached_property
    def frequency_response(self) -> tuple[Array, Array, Array] | None:
        """Frequencies, the open loop's response and its uncertainty; or None if the loop has no one query point."""
        behaviour = self.bench.behaviour
        is_single = self.bench.jacobian is None and behaviour.calls == behaviour.period == 1
        if not is_single or np.iscomplexobj(self.curvature) or self.is_still:
            return None
        # The open loop is in proportion to the curvature, so an unstable one is shaken at a factor that calms it.
        factor = 1.0 if self.is_stable else self.gain_margin.value / 2
        poles = next(self.bench.poles(factor * self.curvature, effort=margins.EFFORTS[1]))
        if not (factor and margins.excess(poles) < 0):
            return None
        lowest = _LOWEST_SHARE * min(np.abs(1 - poles.values).min(), 1)
        frequencies = np.geomspace(lowest, math.pi, _FREQUENCIES)
        response, uncertainty = responses.shake(self.bench, factor * self.curvature, poles, frequencies)
        return frequencies, response / factor, (uncertainty + self.error * np.abs(response)) / factor


def settle(modes: list[Mode]) -> None:
    """Find the poles of modes on one bench, from ever longer runs until two agree on the rate."""
    waiting = [mode for mode in modes if mode.poles is None]
    if not waiting:
        return
    bench = waiting[0].bench

    def run(effort: int) -> list[Poles]:
        # Real modes need no second copy, so they are run apart from complex ones.
        kinds = itertools.groupby((mode.curvature for mode in waiting), np.iscomplexobj)
        return [poles for _, curvatures in kinds for poles in bench.poles(np.array(list(curvatures)), effort=effort)]

    shorter = run(margins.EFFORTS[0])
    for effort in margins.EFFORTS[1:]:
        unsettled = []
        for mode, short, long in zip(waiting, shorter, run(effort), strict=True):
            with np.errstate(invalid="ignore"):
                shifts = np.abs(long.values[:, None] - short.values).min(axis=1)
                doubts = np.nan_to_num(shifts + long.residuals + mode.error * np.abs(1 - long.values), nan=np.inf)
            mode.poles = Poles(long.values, doubts)
            if shifts[0] > margins.GOAL * abs(1 - long.rate):
                unsettled.append((mode, long))
        if not unsettled:
            return
        waiting, shorter = [mode for mode, _ in unsettled], [long for _, long in unsettled]
