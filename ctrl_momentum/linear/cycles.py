"""The cycles of a saturated loop, from its matrices alone: by the describing function, and exactly."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.orbits import balanced_weights, stable_orbits
from ctrl_momentum.linear.saturated_loop import SaturatedLoop
from ctrl_momentum.results import Result, result
from ctrl_momentum.roots import root_between

DESCRIBING_FUNCTION, HARMONIC_BALANCE, EXACT_ORBIT = "describing function", "harmonic balance", "exact orbit"
# The lowest frequency that is looked at, in rad/step. No run is long enough to show a slower cycle.
_SLOWEST = 1e-5
# G is infinite at frequency 0 if it is this many times greater there than at the slowest.
_INTEGRATES = 1e3
# Frequencies on each of a geometric and an even grid. With the longest delay, the phase moves 9° between two.
_FREQUENCIES = 2000
# The harmonics that are balanced. A triangle wave's further ones add 4 % to its peak.
_HARMONICS = 9
# The points on one turn at which those harmonics pass through the nonlinearity.
_TURN = 256
# The search for their balance ends at this relative step. It counts if the fundamental has moved by under this factor.
_BALANCED, _NEAR = 1e-5, 3.0
# Amplitudes are looked for within this factor of the nonlinearity's level, either way.
_REACH = 1e12


@result
class Cycle(Result):
    """A steady oscillation of the iterate.

    Attributes
    ----------
    amplitude, period
        Half the distance from trough to peak, and the steps in one oscillation.
    source
        "describing function", "harmonic balance" or "exact orbit".
    """

    amplitude: float
    period: float
    source: str
    shown = ("amplitude", "period", "source")


class Crossing(NamedTuple):
    """With this `gain` in place of the nonlinearity, a pole is on the unit circle; `outward` if more puts it out."""

    gain: float
    frequency: float
    outward: bool


class Balance(NamedTuple):
    """A sinusoid in v of this `amplitude`, for which the nonlinearity has the `gain` that sustains it."""

    amplitude: float
    gain: float
    frequency: float


class Cycles:
    """What a run of `loop` can do in the end."""

    def __init__(self, loop: SaturatedLoop) -> None:
        self.loop, self.nonlinearity = loop, loop.nonlinearity

    @cached_property
    def frequencies(self) -> Array:
        """A grid up to π that follows G, with more points where a resonance could slip between two."""
        poles = np.linalg.eigvals(self.loop.matrices[0])
        resonances = np.angle(poles)[:, None] + np.abs(1 - np.abs(poles))[:, None] * np.linspace(-3, 3, 8)
        grids = np.geomspace(_SLOWEST, math.pi, _FREQUENCIES), np.linspace(0, math.pi, _FREQUENCIES)
        omega = np.concatenate([*grids, resonances.ravel()])
        return np.r_[np.unique(omega[(omega >= _SLOWEST) & (omega < math.pi - _SLOWEST)]), math.pi]

    @cached_property
    def crossings(self) -> list[Crossing]:
        """Where G meets the negative real axis, on which −1/N(a) lies, by rising gain.

        python-control's `describing_function_response` refines these at s = jω even for a sampled system, and misses
        the one at z = −1, where the curve only touches the axis.
        """
        omega = self.frequencies[:-1]
        is_below = self.loop.responses(omega)[0].imag < 0
        meetings = [(math.pi, is_below[-1])]
        if abs(self._steady_gain) < _INTEGRATES * abs(self._response(_SLOWEST)):
            meetings.append((0.0, not is_below[0]))
        for i in np.flatnonzero(is_below[:-1] != is_below[1:]):
            at = root_between(lambda w: self._response(w).imag, omega[i], omega[i + 1], xtol=1e-15)
            meetings.append((at, is_below[i]))
        values = [self._response(at).real for at, _ in meetings]
        return sorted(Crossing(-1 / value, *met) for value, met in zip(values, meetings, strict=True) if value < 0)

    def _response(self, omega: float) -> complex:
        return complex(self.loop.responses(omega)[0])

    @cached_property
    def _steady_gain(self) -> float:
        return self._response(0.0).real

    def _bias(self, amplitude: float) -> float:
        """The mean of v. With uneven bounds it shifts until the mean of u is what holds it there."""
        if self.nonlinearity.is_odd:
            return 0.0

        def excess(bias: float) -> float:
            return bias + self._steady_gain * self.nonlinearity.over_sinusoid(amplitude, bias).mean()

        reach = _REACH * (self.nonlinearity.level + amplitude)
        if excess(-reach) * excess(reach) > 0:
            return 0.0
        return root_between(excess, -reach, reach, xtol=self.nonlinearity.level / _REACH)

    def gain(self, amplitude: float) -> float:
        """N(a), for a sinusoid of this amplitude in v."""
        return self.nonlinearity.gain(amplitude, self._bias(amplitude))

    def _amplitude_for(self, gain: float) -> float:
        """The amplitude of v at which N has this value, or NaN."""
        if self.nonlinearity.kind == "sign":
            return self.gain(1.0) / gain
        level = self.nonlinearity.level

        def excess(exponent: float) -> float:
            return self.gain(level * _REACH**exponent) - gain

        if not excess(-0.5) > 0 > excess(1):
            return math.nan
        return level * _REACH ** root_between(excess, -0.5, 1, xtol=1e-14)

    @cached_property
    def sustained(self) -> list[Crossing]:
        """The crossings that attract: a larger amplitude has less gain and is stable, and a smaller one is not."""
        sustained = []
        for below, crossing in zip([Crossing(0.0, 0.0, False), *self.crossings], self.crossings, strict=False):
            is_reached = self.nonlinearity.kind == "sign" or crossing.gain < self._gain_at_rest
            between = (below.gain + crossing.gain) / 2
            if is_reached and crossing.outward and not below.outward and not self.loop.grows([between]):
                sustained.append(crossing)
        return sustained

    @cached_property
    def _gain_at_rest(self) -> float:
        return float(self.nonlinearity.slope(self._bias(0.0)))

    @cached_property
    def may_rest(self) -> bool:
        """Whether the rest point attracts; or one beside it, where the nonlinearity holds itself saturated."""
        if any(crossing.frequency == 0 for crossing in self.sustained):
            return True
        is_relay = self.nonlinearity.kind == "sign" and bool(self.crossings)
        return not (is_relay or self.loop.grows([self._gain_at_rest]) or self.loop.rings_for_ever(self._gain_at_rest))

    @cached_property
    def may_diverge(self) -> bool:
        """Whether the loop is unstable for a signal so large that the nonlinearity passes next to nothing."""
        is_one_sided = math.isinf(self.nonlinearity.high - self.nonlinearity.low)
        if is_one_sided:
            return self.loop.grows([self.gain(_REACH * self.nonlinearity.level)])
        return self.loop.grows([min((crossing.gain for crossing in self.crossings), default=1.0) / 2])

    @cached_property
    def balances(self) -> list[Balance]:
        """Where 1 + N(a)·G = 0. At period 2 the signal is no sinusoid, so that cycle is left to `exact`."""
        inner = [crossing for crossing in self.sustained if 0 < crossing.frequency < math.pi]
        balances = [Balance(self._amplitude_for(gain), gain, omega) for gain, omega, _ in inner]
        return [balance for balance in balances if balance.amplitude > 0]

    @cached_property
    def sinusoidal(self) -> list[Cycle]:
        """The cycle of each balance, with the iterate taken for a sinusoid."""
        return [
            Cycle(float(size * gain * abs(self.loop.responses(omega)[1])), 2 * math.pi / omega, DESCRIBING_FUNCTION)
            for size, gain, omega in self.balances
        ]

    def _with_harmonics(self, balance: Balance) -> Cycle:
        """The cycle near this one in which further harmonics balance too.

        They matter deep in saturation: an integrator turns a square wave into a triangle, whose peak is π²/8 times
        that of its fundamental.
        """
        orders = np.arange(min(int(math.pi / balance.frequency), _HARMONICS) + 1)

        def unpacked(unknowns: Array) -> tuple[float, Array, Array]:
            """The frequency, and the harmonics of v and of u. The fundamental of v is real, which fixes the phase."""
            real, imaginary = unknowns[: len(orders)], np.r_[0, 0, unknowns[len(orders) + 1 :]]
            argument = balance.amplitude * (real + 1j * imaginary)
            value = np.fft.rfft(self.nonlinearity(np.fft.irfft(argument, _TURN, norm="forward")), norm="forward")
            return balance.frequency * unknowns[len(orders)], argument, value[: len(orders)]

        def imbalance(unknowns: Array) -> Array:
            omega, argument, value = unpacked(unknowns)
            own, fed = balanced_weights(self.loop.responses(omega * orders)[0])
            excess = (own * argument + fed * value) / self.nonlinearity.level
            return np.r_[excess.real, excess.imag[1:]]

        sinusoid = np.zeros(2 * len(orders) - 1)
        sinusoid[[0, 1, len(orders)]] = self._bias(balance.amplitude) / balance.amplitude, 0.5, 1.0
        with quietly():
            solution = scipy.optimize.root(imbalance, sinusoid, tol=_BALANCED)
        # Where the search fails, as at a relay's jump, the sinusoid's own harmonics are passed on to the iterate.
        moved = solution.x[[1, len(orders)]] / sinusoid[[1, len(orders)]]
        is_near = solution.success and (moved > 1 / _NEAR).all() and (moved < _NEAR).all()
        omega, _, value = unpacked(solution.x if is_near else sinusoid)
        to_iterate = np.r_[0, self.loop.responses(omega * orders[1:])[1]]
        x = np.fft.irfft(to_iterate * value, _TURN, norm="forward")
        return Cycle(float(np.ptp(x) / 2), float(2 * math.pi / omega), HARMONIC_BALANCE)

    @cached_property
    def exact(self) -> list[Cycle]:
        return [Cycle(amplitude, period, EXACT_ORBIT) for amplitude, period in stable_orbits(self.loop)]

    @cached_property
    def all(self) -> list[Cycle]:
        return [*self.sinusoidal, *map(self._with_harmonics, self.balances), *self.exact]
