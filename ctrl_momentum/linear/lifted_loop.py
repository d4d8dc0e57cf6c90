"""The figures of any linear loop, from its matrices: several calls, a period, implicit steps, complex curvature."""

import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.lifted_step import MOST_DOUBLINGS, LiftedStep
from ctrl_momentum.linear.loci import MOST_TRACED_CALLS, Crossings, Loci, stable_sizes
from ctrl_momentum.methods.realization import Port, Realization

# The loci are solved about a thousandth of their reach, which this puts at the loop's own curvature.
_REACH = 1e3
# Whole delays are tried one by one until they add this many states, which takes about a second.
_MOST_TRIED_STATES = 200


class LiftedLoop:
    """One period as a single step."""

    def __init__(self, phases: list[Realization], curvature: complex, delay: int) -> None:
        self.phases, self.curvature, self.delay = phases, curvature, delay

    @cached_property
    def _multipliers(self) -> Array:
        return matrices.multipliers(self.phases, self.curvature, self.delay)

    @cached_property
    def rate(self) -> float:
        return float(matrices.rate_of(self._multipliers, len(self.phases)))

    @property
    def offsets(self) -> Array:
        """Each pole per step, less 1."""
        return matrices.poles_per_step(self._multipliers, len(self.phases)) - 1

    @cached_property
    def stable_sizes(self) -> Array:
        direction = self.curvature / abs(self.curvature) if self.curvature else 1.0
        return stable_sizes(self.phases, self.delay, direction)

    @cached_property
    def phase_margin(self) -> tuple[float, float]:
        """The least turn, in degrees, of every gradient that reaches instability; and the frequency of that pole."""
        crossings = self._crossings
        if not len(crossings.angles):
            return math.inf, math.nan
        turns = np.abs(np.angle(crossings.curvatures / self.curvature))
        return math.degrees(turns.min()), abs(crossings.angles[turns.argmin()]) / len(self.phases)

    @cached_property
    def _crossings(self) -> Crossings:
        if not self.curvature:
            return Crossings(np.empty(0), np.empty(0))
        size = abs(self.curvature)
        return Loci(self.phases, self.delay, _REACH * size).of_size(size, bool(self.curvature.imag))

    @cached_property
    def delay_margin(self) -> float:
        """In steps. A periodic rule knows no fraction of a step, so its margin is the whole steps that it survives."""
        period = len(self.phases)
        if period == 1:
            return float(np.minimum(self._spare_periods(self.delay), self._periods_to_jump(self.delay) - 1))
        if not matrices.delays_alike(self.phases) or period * len(self.phases[0].ports) > MOST_TRACED_CALLS:
            return math.nan
        # A delay of whole periods only turns the loci. So each remainder of the delay has a margin of its own.
        first_unstable = math.inf
        for extra in range(period):
            if extra < first_unstable:
                first_unstable = float(np.minimum(first_unstable, extra + period * self._periods_to_fail(extra)))
        return first_unstable - 1

    def _periods_to_fail(self, extra: int) -> float:
        """The whole periods of delay, on top of these `extra` steps, that first make the loop unstable."""
        delay = self.delay + extra
        if not matrices.rates(self.phases, self.curvature, delay) < 1:
            return 0
        return np.minimum(np.ceil(self._spare_periods(delay)), self._periods_to_jump(delay))

    @cached_property
    def _unit_gains(self) -> list[Realization]:
        return [_with_unit_gains(rule, self.curvature) for rule in self.phases]

    def _periods_to_jump(self, delay: int) -> float:
        """A fraction of a delay has no meaning at the highest frequency. Where the loop's gain is 1 or more there, a
        whole period more can jump past the loci, so each is tried until one is unstable."""
        if not Loci(self._unit_gains, delay, _REACH).least_at_highest_frequency() <= 1:
            return math.inf
        period = len(self.phases)
        for periods in range(1, _MOST_TRIED_STATES // (period * len(self.phases[0].ports)) + 2):
            if matrices.rates(self.phases, self.curvature, delay + periods * period) >= 1:
                return periods
        return math.nan

    def _spare_periods(self, delay: int) -> float:
        """The further delay, in periods, that turns the answers by just enough to put a pole on the circle."""
        if delay == self.delay and all(kind == "gradient" for rule in self.phases for kind in rule.kinds):
            factors, angles = self._crossings.curvatures / self.curvature, self._crossings.angles
        else:
            factors, angles = Loci(self._unit_gains, delay, _REACH).of_size(1.0, bool(self.curvature.imag))
        # A delay of one period multiplies the answers by exp(−i·angle).
        lags = -np.angle(factors) * np.sign(angles) % (2 * math.pi)
        return float(np.nan_to_num(lags / np.abs(angles), nan=np.inf, posinf=np.inf).min(initial=math.inf))

    @cached_property
    def _steps(self) -> list[matrices.ClosedStep]:
        return [matrices.closed_step(rule, self.curvature, self.delay) for rule in self.phases]

    @cached_property
    def _response(self) -> LiftedStep:
        return LiftedStep([step.state for step in self._steps], self.rate)

    @property
    def final_value(self) -> float:
        return self._response.final_value if self.rate < 1 else math.nan

    def search(self, goal: int, level: float) -> tuple[float, float]:
        return self._response.search(goal, level)

    def variance(self, of_query: bool) -> float:
        """With noise of its own on each call, as a mean over the period and, for query points, over the calls."""
        size = len(self._steps[0].state)

        def carried(rows: Array, covariance: Array) -> Array:
            own, noise = rows[:, :size], rows[:, size + 1 :]
            return own @ covariance @ own.conj().T + noise @ noise.conj().T

        covariance = np.zeros((size, size))
        for step in self._steps:
            covariance = carried(step.state, covariance)
        power = matrices.cycle_matrix(self.phases, self.curvature, self.delay)
        for _ in range(MOST_DOUBLINGS):
            if np.abs(power).max() > np.finfo(float).eps:
                covariance, power = covariance + power @ covariance @ power.conj().T, power @ power
        variances: list[complex] = []
        for rule, step in zip(self.phases, self._steps, strict=True):
            is_gradient = np.equal(rule.kinds, "gradient")[:, None] if rule.ports else True
            points = np.where(is_gradient, step.arguments, step.answers)
            variances.extend(np.diag(carried(points, covariance)) if of_query else [covariance[0, 0]])
            covariance = carried(step.state, covariance)
        return float(np.mean(variances).real)


def _with_unit_gains(rule: Realization, curvature: complex) -> Realization:
    """The rule that, at curvature 1, gets the answers that this one gets at `curvature`."""
    ports = [
        Port("gradient", {variable: port.gain(curvature) * weight for variable, weight in port.argument.items()})
        for port in rule.ports
    ]
    return Realization(rule.states, rule.rows, tuple(ports))
