"""One optimizer on one curvature, as a feedback loop."""

import functools
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, number, whole
from ctrl_momentum.linear import systems
from ctrl_momentum.linear.formulas import margins, noise, poles, polynomials, response
from ctrl_momentum.linear.frequency import FrequencyResponse
from ctrl_momentum.linear.measures import Margins, StepInfo, StepResponse
from ctrl_momentum.linear.precise_step import PreciseStep
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.tracing import Realization
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import hidden_poles, visible_rule
from ctrl_momentum.results import Result, result

if TYPE_CHECKING:
    from control import StateSpace

MAX_DELAY = 500
MAX_RESPONSE_POINTS = 10_000
# A search for a stability limit ends on loops that are on the circle to round-off, and need no second look.
_CLEARLY_OUTSIDE = 1 + 1e-8

# The formulas divide by zero on purpose, as compiled code may.
quietly = functools.partial(np.errstate, all="ignore")


# One analysis builds the same loop many times over, so these two are kept by the loop's coefficients.
@functools.lru_cache(256)
def _rate_and_offsets(coefficients: bytes, curvature: float, delay: int) -> tuple[float, Array]:
    a, n, _ = np.frombuffer(coefficients).reshape(3, -1)
    offsets = np.full(len(a) - 1 + delay, np.nan, dtype=complex)
    with quietly():
        return float(poles.find_poles(a, n, curvature, delay, offsets)), offsets


@functools.lru_cache(256)
def _stable_ranges(coefficients: bytes, sign: float, delay: int) -> Array:
    a, n, _ = np.frombuffer(coefficients).reshape(3, -1)
    edges = np.empty(margins.capacity(len(a) - 1, delay))
    with quietly():
        return edges[: margins.stable_ranges(a, n, sign, delay, edges)]


def _steps(count: float) -> float:
    return int(count) if math.isfinite(count) else math.inf


def feedback_loop(method: Method, curvature: float = 1.0, delay: int = 0) -> "FeedbackLoop":
    """The loop that `method` closes round one eigenvalue of the Hessian.

    Parameters
    ----------
    curvature
        The eigenvalue, which is the plant's gain. It may be zero or negative.
    delay
        Steps between querying a gradient and using it.

    Examples
    --------
    >>> loop = cm.feedback_loop(cm.HeavyBall(step_size=0.1, beta=0.9))
    >>> round(loop.rate, 6), round(loop.margins.gain, 6), loop.step_info().settling_steps
    (0.948683, 38.0, 71)
    """
    rule = visible_rule(single(method))
    return FeedbackLoop(method, number("curvature", curvature), whole("delay", delay, most=MAX_DELAY), rule)


@result
class FeedbackLoop(Result):
    """A linear rule in feedback with one curvature. `feedback_loop` builds it; `plot` draws poles and zeros.

    Its systems and figures hold the modes that a run can show. The rest are its `hidden_poles`.
    """

    method: Method
    curvature: float
    delay: int
    rule: Realization
    shown = ("method", "curvature", "delay", "stable", "rate", "poles", "zeros", "damping", "margins")

    @cached_property
    def open(self) -> "StateSpace":
        """The open loop, from the error (minimiser − query point) to the query point."""
        return systems.open_loop(self.rule, self.curvature, self.delay)

    @cached_property
    def closed(self) -> "StateSpace":
        """The closed loop, from the minimiser to the iterate."""
        return systems.closed_loop(self.open)

    @cached_property
    def noise_transfer(self) -> "StateSpace":
        """The closed loop from noise on the gradient to the iterate."""
        return systems.noise_loop(self.rule, self.closed, self.delay)

    def initial_state(self, x0: float) -> Array:
        """The state of `closed` for a run from rest at `x0`, with the delay line full of the first gradient."""
        state = np.concatenate(self.method.start(np.array([number("x0", x0)])))
        if self.rule.order < len(state):
            state = minimal(self.method).from_full.astype(float) @ state
        return np.r_[state, np.full(self.delay, self.curvature * (self.rule.C @ state).item())]

    @cached_property
    def poles(self) -> Array:
        """The closed loop's poles, slowest first."""
        found = self.closed.poles()
        return found[np.lexsort((-found.imag, -np.abs(found)))]

    @cached_property
    def hidden_poles(self) -> Array:
        """The rule's other poles: the iterate never feels them, or neither the start nor the gradient excites them."""
        return hidden_poles(self.method)

    @cached_property
    def zeros(self) -> Array:
        """The open loop's zeros."""
        return systems.zeros(self.rule)

    @property
    def damping(self) -> Array:
        """The damping ratio of each of `poles`: 1 for no ringing, 0 on the unit circle, negative outside."""
        return systems.damping(self.poles)

    @property
    def rate(self) -> float:
        """The local rate: the factor by which the distance shrinks per step, in the long run."""
        return self._precise.rate if self._precise_overrules and self._precise else self._roots[0]

    @property
    def _precise_overrules(self) -> bool:
        """Whether the loop is stable, although rounding its polynomial throws a cluster of poles out of the circle."""
        return self._roots[0] > _CLEARLY_OUTSIDE and self._precise is not None and self._precise.stable

    @property
    def stable(self) -> bool:
        """Whether every pole is inside the unit circle."""
        return self.rate < 1

    @property
    def period(self) -> float:
        """The steps in one oscillation of the slowest pole, or infinity if it does not oscillate."""
        found = 1 + self._roots[1]
        slowest = found[np.abs(found) >= np.abs(found).max() * (1 - 1e-9)]
        angle = float(np.abs(np.angle(slowest)).max())
        # A double pole splits by about 1e-8, so an imaginary part alone is no oscillation.
        return 2 * math.pi / angle if self.rate > 1e-6 and angle > 1e-3 * abs(1 - self.rate) else math.inf

    @property
    def slowest_damping(self) -> float:
        """The damping ratio of the slowest pole."""
        decay = -math.log(max(self.rate, 1e-300))
        return decay / math.hypot(decay, 2 * math.pi / self.period) if decay else 0.0

    @property
    def rings(self) -> bool:
        """Whether the slowest pole oscillates visibly: damped below 0.7, and not gone within a step or two."""
        return self.period < math.inf and self.slowest_damping < 0.7 and self.rate > 0.2

    @property
    def integrators(self) -> int:
        """The system type: a minimiser that moves as a polynomial of lower degree is tracked with no error."""
        denominator = self.coefficients[0]
        return polynomials.divide_integrators(denominator, np.empty(len(denominator)))

    @cached_property
    def margins(self) -> Margins:
        """Gain, phase and delay margins."""
        if self._precise_overrules:
            raise InputError(
                f"{self.method} has slow poles too close together for its margins to be found in floating point; "
                "its rate and step_info() are exact"
            )
        a, n, _ = self.coefficients
        size, unstable = abs(self.curvature), (math.nan,) * 3
        with quietly():
            phase, steps, at = margins.phase_margins(a, n, self.curvature, self.delay) if self.stable else unstable
            if size == 0:
                gain, factors = (math.inf, (0.0, math.inf)) if self.stable else (0.0, (math.nan, math.nan))
            else:
                edges = self.stable_curvatures()
                gain = margins.gain_margin_within(edges, size)
                index = margins.nearest_range(edges, size)
                factors = tuple((edges[index : index + 2] / size).tolist() or [math.nan] * 2)
        return Margins(float(gain), float(phase), float(steps), float(at), factors)

    def stable_curvatures(self) -> Array:
        """The stable ranges of |curvature| with this loop's sign, as low, high, low, high and so on."""
        return _stable_ranges(self.coefficients.tobytes(), math.copysign(1, self.curvature), self.delay).copy()

    @property
    def noise_variance(self) -> float:
        """The steady variance of the iterate per unit variance of gradient noise; infinite if unstable."""
        return self._variance(self.coefficients[2])

    @property
    def query_noise_variance(self) -> float:
        """As `noise_variance`, for the query point."""
        return self._variance(self.coefficients[1])

    def _variance(self, output: Array) -> float:
        with quietly():
            return float(noise.noise_variance(*self._arguments(output))) if self.stable else math.inf

    @property
    def final_value(self) -> float:
        """Where the iterate settles when the minimiser is at 1. Weight decay pulls it below 1."""
        if self._precise:
            return self._precise.final_value
        a, n, output = self.coefficients
        if not self.stable:
            return math.nan
        return float(self.curvature * polynomials.value_at_one(output) / poles.gain_at_one(a, n, self.curvature))

    def step_info(self) -> StepInfo:
        """The figures of merit of the iterate's response when the minimiser jumps by 1."""
        if math.isnan(self.final_value) or self.final_value == 0:
            return StepInfo(math.inf, math.inf, math.nan, math.nan, self.final_value)
        peak, height = self._search(response.PEAK, response.LEAST_OVERSHOOT)
        early, late = (self._search(response.FIRST, level)[0] for level in (-0.9, -0.1))
        settling = self._search(response.LAST, response.SETTLING_BAND)[0] + 1
        overshoot, peak_step = (100 * float(height), int(peak)) if peak >= 0 else (0.0, math.nan)
        return StepInfo(overshoot, _steps(settling), _steps(late - early), peak_step, self.final_value)

    def _search(self, goal: int, level: float) -> tuple[float, float]:
        with quietly():
            if self._precise:
                return self._precise.search(goal, level)
            return response.search(*self._arguments(self.coefficients[2]), goal, level)

    @cached_property
    def _precise(self) -> PreciseStep | None:
        """The step response in long decimals, if floats would not do."""
        a, n, _ = self.coefficients
        loop = self.curvature, self.delay, self._roots[1]
        with quietly():
            return PreciseStep(self.method, *loop) if poles.crowded(a, n, *loop) else None

    def step_response(self, steps: int | None = None) -> StepResponse:
        """The iterate's response when the minimiser jumps by 1; by default, until well after it has settled.

        Past 10,000 steps it is sampled at even intervals.
        """
        info = self.step_info()
        if steps is None:
            steps = int(max(1.5 * info.settling_steps, 10)) if info.settling_steps < math.inf else 40
        stride = -(-whole("steps", steps, least=1) // MAX_RESPONSE_POINTS)
        return StepResponse(self.method, self.curvature, *systems.step(self.closed, int(steps), stride), info)

    def frequency_response(self, points: int = 600) -> FrequencyResponse:
        """The open loop's response up to π rad/step, for Bode and Nyquist plots."""
        slowest = np.nanmin([np.abs(self._roots[1]).min() or 1.0, self.margins.crossover, 0.3])
        omega = np.geomspace(slowest / 30, math.pi, whole("points", points, least=2))
        resonances = np.abs(np.angle(1 + self._roots[1]))
        omega = np.r_[omega, np.linspace(0, math.pi, 16 * self.delay + points // 6), resonances]
        omega = np.unique(omega[omega >= slowest / 30])
        return FrequencyResponse(self.method, self.curvature, omega, self.open_at(omega), self.margins)

    def open_at(self, omega: Any) -> Array:
        """The open loop's value at frequencies in rad/step."""
        a, n, _ = self.coefficients
        rest, offset = np.empty(len(a)), np.expm1(1j * np.asarray(omega))
        count = polynomials.divide_integrators(a, rest)
        with quietly():
            lag = np.polyval(rest[: len(a) - count], 1 + offset) * offset**count * (1 + offset) ** self.delay
            return self.curvature * np.polyval(n, 1 + offset) / lag

    @cached_property
    def sensitivity_peak(self) -> float:
        """The greatest 1/|1 + L|: the inverse of the Nyquist curve's distance from −1. Infinite if unstable."""
        if not self.stable:
            return math.inf
        omega = self.frequency_response().frequency
        clearance = np.r_[np.inf, np.abs(1 + self.open_at(omega)), np.inf]
        dips = np.flatnonzero((clearance[1:-1] <= clearance[:-2]) & (clearance[1:-1] <= clearance[2:]))
        low, high = np.r_[omega[0] / 1e6, omega][dips], np.r_[omega, math.pi][dips + 1]
        for _ in range(12):
            grid = np.linspace(low, high, 17)
            values = np.abs(1 + self.open_at(grid))
            best, width = grid[values.argmin(axis=0), np.arange(len(dips))], (high - low) / 16
            low, high = np.maximum(best - width, low), np.minimum(best + width, high)
        return float(1 / min(values.min(), clearance.min()))

    @cached_property
    def coefficients(self) -> Array:
        """The controller's denominator, and its numerators to the query point and to the iterate."""
        found = transfer(self.rule)
        coefficients = np.array([found.denominator, found.to_query, found.to_iterate], dtype=float)
        if not float(np.abs(coefficients).max()) * max(abs(self.curvature), 1) < 1e100:
            raise InputError(f"{self.method} at curvature {self.curvature:g} has a loop gain past 1e100")
        return coefficients

    @cached_property
    def _roots(self) -> tuple[float, Array]:
        return _rate_and_offsets(self.coefficients.tobytes(), self.curvature, self.delay)

    def _arguments(self, output: Array) -> tuple[Array, Array, Array, float, int, Array]:
        return self.coefficients[0], self.coefficients[1], output, self.curvature, self.delay, self._roots[1]
