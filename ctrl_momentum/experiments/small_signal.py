"""The figures of a rule that is linear in small signals: the worst over a problem's modes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments import margins
from ctrl_momentum.experiments.bench import NO_READING, Bench, Poles, Reading
from ctrl_momentum.experiments.mode import Mode, settle
from ctrl_momentum.experiments.responses import Jump

# A pole is listed if it is known to this share of its distance from 1. Others are the fit's own, and follow round-off.
_SURE_SHARE = 0.01
# Rates that differ by less than this share of 1 − ρ are equal, as those of heavy ball are over a whole band.
_TIE = 1e-7
# A narrow range of unstable settings is looked for at so many of them, in each mode that is not pushed to its limit.
_SETTINGS_ON_THE_WAY = 24


@dataclass(frozen=True, eq=False)
class SmallSignal:
    """Step figures are the slowest mode's, and the frequency response is the stiffest's."""

    modes: list[Mode]

    @property
    def _bench(self) -> Bench:
        return self.modes[0].bench

    def at(self, curvature: complex) -> "SmallSignal":
        upper = complex(curvature.real, abs(curvature.imag))
        return SmallSignal([min(self.modes, key=lambda mode: abs(mode.curvature - upper))])

    @cached_property
    def slowest(self) -> Mode:
        """Of modes with one rate, the flattest dominates the error."""
        settle(self.modes)
        slowest = max((mode.rate for mode in self.modes), key=lambda rate: rate.value)
        tie = _TIE * abs(1 - slowest.value) + slowest.uncertainty if math.isfinite(slowest.value) else 0.0
        return next(mode for mode in self.modes if not mode.rate.value + mode.rate.uncertainty < slowest.value - tie)

    @property
    def rate(self) -> Reading:
        return NO_READING if self.slowest.is_unclear else self.slowest.rate

    @property
    def poles(self) -> Poles:
        settle(self.modes)
        values, doubts = map(np.concatenate, zip(*(_sure(mode.settled_poles) for mode in self.modes), strict=True))
        order = np.lexsort((-values.imag, -np.abs(values)))
        return Poles(values[order], doubts[order])

    @cached_property
    def _moving(self) -> list[Mode]:
        """The modes whose margins count. If one is unclear, no margin is known."""
        settle(self.modes)
        moving = [mode for mode in self.modes if not mode.is_still]
        return [] if any(mode.is_unclear for mode in moving) else moving

    @property
    def _is_stable(self) -> bool:
        return bool(self._moving) and all(mode.is_stable for mode in self._moving)

    def _weakest(self, figure: str, runs_at: Callable[[Array, float], Iterable[Poles]]) -> Mode:
        """The mode with the least margin. One mode is pushed to its limit, and then any other that fails by there."""

        def margin(mode: Mode) -> float:
            return np.nan_to_num(getattr(mode, figure).value, nan=np.inf, posinf=np.inf)

        *untried, weakest = self._moving
        if not self._is_stable:
            weakest = min(weakest, max(self._moving, key=lambda mode: mode.rate), self._moving[0], key=margin)
        while untried and (limit := margin(weakest)):
            if math.isinf(limit):
                candidate = untried.pop()
            else:
                runs = runs_at(np.array([mode.curvature for mode in untried]), limit)
                excesses = list(map(margins.excess, runs))
                if max(excesses) < 0:
                    break
                candidate = untried.pop(int(np.argmax(excesses)))
            weakest = min(weakest, candidate, key=margin)
        return weakest

    def _on_the_way(self, first: float, limit: float) -> Array:
        """The settings at which other modes are tried. With one call a step, a mode that fails stays failed."""
        return np.linspace(limit, first, _SETTINGS_ON_THE_WAY if self._bench.behaviour.further_calls else 1, False)

    @cached_property
    def gain_margin(self) -> Reading:
        def scaled(curvatures: Array, limit: float) -> Iterable[Poles]:
            factors = self._on_the_way(1.0, limit) if self._is_stable else [limit]
            return margins.slowest_runs(self._bench, np.outer(curvatures, factors))

        return self._weakest("gain_margin", scaled).gain_margin if self._moving else NO_READING

    @cached_property
    def _least_turned(self) -> Mode:
        def turned(curvatures: Array, limit: float) -> Iterable[Poles]:
            return margins.slowest_runs(self._bench, margins.rotations(curvatures, self._on_the_way(0.0, limit)))

        return self._weakest("phase_margin", turned)

    @property
    def phase_margin(self) -> Reading:
        return self._least_turned.phase_margin if self._is_stable else NO_READING

    @property
    def crossover(self) -> Reading:
        return self._least_turned.crossover if self._is_stable else NO_READING

    @cached_property
    def max_delay(self) -> Reading:
        if not self._is_stable:
            return NO_READING
        return self._weakest("max_delay", lambda curvatures, limit: self._bench.poles(curvatures, int(limit))).max_delay

    @property
    def jump(self) -> Jump:
        return self.slowest.jump

    @property
    def frequency_response(self) -> tuple[Array, Array, Array] | None:
        return self.modes[-1].frequency_response


def _sure(poles: Poles) -> Poles:
    """The slowest pole, and those of the others that are known."""
    is_sure = poles.residuals <= _SURE_SHARE * np.abs(1 - poles.values)
    is_sure[0] = True
    return Poles(poles.values[is_sure], poles.residuals[is_sure])
