"""One optimizer on one curvature, as a feedback loop."""

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError, curvatures_of, number, whole
from ctrl_momentum.linear import matrices, systems, w_plane
from ctrl_momentum.linear.control_loop import ControlLoop, control_is_available
from ctrl_momentum.linear.formulas import margins, polynomials, response
from ctrl_momentum.linear.frequency import FrequencyResponse
from ctrl_momentum.linear.lifted_step import sampled_response
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import FORMULAS, PYTHON_CONTROL, Margins, StepInfo, StepResponse
from ctrl_momentum.linear.single_loop import SingleLoop
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import Realization, is_single_loop
from ctrl_momentum.methods.tracing import IN_THE_LIMIT, trace_step
from ctrl_momentum.methods.transfer import over_period, transfer, without_round_off, zeros_of
from ctrl_momentum.methods.visible import ON_CIRCLE, hidden_poles, visible_phases
from ctrl_momentum.results import Result, result

if TYPE_CHECKING:
    from control import StateSpace, TransferFunction

    from ctrl_momentum.linear.lifted_loop import LiftedLoop

MAX_DELAY = 500
MAX_RESPONSE_POINTS = 10_000
# A delay margin this near to a whole number is that number, at which the loop has a pole on the circle.
_WHOLE = 1e-9
# Whole delays are tried up to this length, where the poles of one take about ten milliseconds.
_LONGEST_TRIED_DELAY = 100


def _steps(count: float) -> float:
    return int(count) if math.isfinite(count) else math.inf


def feedback_loop(method: Method, curvature: complex = 1.0, delay: int = 0, k: int | None = None) -> "FeedbackLoop":
    """The loop that `method` closes round one eigenvalue of the Hessian.

    Parameters
    ----------
    curvature
        The eigenvalue, which is the plant's gain. It may be zero or negative or, for a game, complex.
    delay
        Steps between querying a gradient and using it.
    k
        Freeze a rule that changes with time at this step. By default a periodic rule is taken over its period, and
        any other in its limit as k grows.

    Examples
    --------
    >>> loop = cm.feedback_loop(cm.HeavyBall(step_size=0.1, beta=0.9))
    >>> round(loop.rate, 6), round(loop.margins.gain, 6), loop.step_info().settling_steps
    (0.948683, 38.0, 71)
    """
    gain = curvatures_of("curvature", curvature)
    if gain.ndim:
        raise InputError(f"curvature must be one number, got an array of shape {gain.shape}")
    # A rule that is the same at every step needs no freezing.
    k = None if k is None or (single(method).period == 1 and whole("k", k) >= method._special_steps) else whole("k", k)
    phases = visible_phases(single(method)) if k is None else [trace_step(method, k)]
    if not any(rule.ports for rule in phases):
        raise NotLinearError(f"{type(method).__name__} uses no gradient at step {k}, so it closes no loop there")
    matrices.closed_size(phases, whole("delay", delay, most=MAX_DELAY))
    return FeedbackLoop(method, gain.item(), int(delay), phases, k)


@result
class FeedbackLoop(Result):
    """A linear rule in feedback with one curvature. `feedback_loop` builds it; `plot` draws poles and zeros.

    Its systems and figures hold the modes that a run can show. The rest are its `hidden_poles`. A periodic rule's
    systems take one period as their step. With a complex curvature they hold real parts, then imaginary ones.

    A single loop's poles, margins, step figures and frequency response come from python-control, as far as it reaches.
    Each names its `source`. `formulas` is the same loop with every figure from this package's own formulas.
    """

    method: Method
    curvature: Any
    delay: int
    #: The rule's steps over one period.
    phases: list[Realization]
    k: int | None = None
    by_formulas: bool = False
    stored = ("poles_source",)

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        figures = "stable", "rate", "poles", "zeros", "damping", "margins"
        return "method", "curvature", "delay", *["scope"] * bool(self.scope), *figures

    @property
    def scope(self) -> str:
        """For a rule that changes with time, the steps that the figures hold for; otherwise ""."""
        if self.k is not None:
            return f"frozen at step {self.k}"
        return "" if self.method.period else IN_THE_LIMIT

    @property
    def rule(self) -> Realization:
        """The rule's matrices; of a periodic one, those of its first step."""
        return self.phases[0]

    @property
    def is_single(self) -> bool:
        """Whether this is one loop of real numbers, which has a frequency response and a transfer function."""
        return is_single_loop(self.phases) and not isinstance(self.curvature, complex)

    def at(self, curvature: complex) -> "FeedbackLoop":
        """The same rule and delay round another curvature."""
        return dataclasses.replace(self, curvature=complex(curvature) if curvature.imag else float(curvature.real))

    @cached_property
    def formulas(self) -> "FeedbackLoop":
        """The same loop without python-control's figures, for a search or a display that must be quick."""
        return dataclasses.replace(self, by_formulas=True)

    @cached_property
    def _control(self) -> ControlLoop | None:
        return ControlLoop(self._single) if self.is_single and not self.by_formulas else None

    @property
    def _loaded_control(self) -> ControlLoop | None:
        """For the figures that python-control gives of any single loop. Asking imports it."""
        return self._control if self._control and control_is_available() else None

    @cached_property
    def _figures(self) -> "SingleLoop | LiftedLoop":
        if self.is_single:
            return SingleLoop(self.method, self.k, self.rule, self.curvature, self.delay)
        from ctrl_momentum.linear.lifted_loop import LiftedLoop

        return LiftedLoop(self.phases, self.curvature, self.delay)

    @cached_property
    def _closed_steps(self) -> list[Array]:
        return [matrices.closed_step(rule, self.curvature, self.delay).state for rule in self.phases]

    @cached_property
    def open(self) -> "StateSpace":
        """The open loop, from the error (minimiser − query point) to the query point, with a port for each call."""
        if self.is_single:
            return systems.open_loop(self.rule, self.curvature, self.delay)
        return systems.lifted_open_loop(self.phases, self.curvature, self.delay)

    @cached_property
    def transfer_function(self) -> "TransferFunction":
        """A single open loop from its exact polynomials. `control.tf(loop.open)` invents zeros if there is a delay."""
        a, n, _ = self.coefficients
        return systems.transfer_function(self.curvature * without_round_off(n), without_round_off(a), self.delay)

    @cached_property
    def w_plane(self) -> "TransferFunction":
        """A single open loop as a continuous system, with z = (1 + w)/(1 − w). On this `control.margin` is right.

        Its frequency ν is ω = 2·atan(ν) rad/step. Where the gain margin is read at z = −1, a far pole and zero
        that all but cancel bring that crossover in from infinity. Its margins hold only if the loop is `stable`.

        Examples
        --------
        >>> import control
        >>> gain, phase, *_ = control.margin(cm.feedback_loop(cm.HeavyBall(0.1, 0.9)).w_plane)
        >>> print(f"{gain:.5f} {phase:.5f}")
        38.00000 18.19487
        """
        if (states := self.rule.order + self.delay) > w_plane.MOST_STATES:
            raise InputError(
                f"with {states} states, the delay's included, this loop's polynomials are too long for control.margin; "
                f"the limit is {w_plane.MOST_STATES}. Use `margins`"
            )
        polynomials = ControlLoop(self._single).polynomials_in_w(self.delay)
        highest = w_plane.value_at_infinity(*polynomials)
        is_limit = math.isclose(-highest * self.margins.stable_factors[1], 1)
        return (w_plane.with_last_crossover if is_limit else w_plane.in_w_plane)(*polynomials)

    @cached_property
    def closed(self) -> "StateSpace":
        """The closed loop, from the minimiser to the iterate."""
        if self.is_single:
            return systems.closed_loop(self.open)
        return systems.lifted_closed_loop(self._closed_steps, from_noise=False)

    @cached_property
    def noise_transfer(self) -> "StateSpace":
        """The closed loop from noise on the gradient to the iterate."""
        if self.is_single:
            return systems.noise_loop(self.rule, self.closed, self.delay)
        return systems.lifted_closed_loop(self._closed_steps, from_noise=True)

    def initial_state(self, x0: float) -> Array:
        """The state of `closed` for a run from rest at `x0`, with the delay line full of the first gradient."""
        state = np.concatenate(self.method.start(np.array([number("x0", x0)])))
        if self.rule.order < len(state):
            state = minimal(self.method).from_full.astype(float) @ state
        first_answers = matrices.closed_step(self.rule, self.curvature, 0, inputs=False).answers @ state
        state = np.r_[state, np.tile(first_answers, self.delay)]
        return np.r_[state.real, state.imag] if isinstance(self.curvature, complex) else state

    @cached_property
    def poles(self) -> Array:
        """The closed loop's poles, slowest first. A periodic rule's are per step: roots of those of `closed`."""
        if self._loaded_control:
            poles = self._loaded_control.poles
        else:
            multipliers = matrices.multipliers(self.phases, self.curvature, self.delay)
            poles = matrices.poles_per_step(multipliers, len(self.phases))
        return poles.astype(complex)[np.lexsort((-poles.imag, -np.abs(poles)))]

    @property
    def poles_source(self) -> str:
        """Where `poles` come from: "python-control", or "formulas"."""
        return PYTHON_CONTROL if self._loaded_control else FORMULAS

    @cached_property
    def hidden_poles(self) -> Array:
        """The rule's other poles: the iterate never feels them, or neither the start nor the gradient excites them."""
        return hidden_poles(self.method) if self.k is None else np.empty(0)

    @cached_property
    def zeros(self) -> Array:
        """The open loop's zeros. None are listed for a rule with several calls or a period."""
        return zeros_of(transfer(self.rule).to_query if is_single_loop(self.phases) else [1]).astype(complex)

    @property
    def damping(self) -> Array:
        """The damping ratio of each of `poles`: 1 for no ringing, 0 on the unit circle, negative outside."""
        return systems.damping(self.poles)

    @property
    def rate(self) -> float:
        """The local rate: the factor by which the distance shrinks per step, in the long run."""
        return self._figures.rate

    @property
    def stable(self) -> bool:
        """Whether every pole is inside the unit circle."""
        return self.rate < 1

    @property
    def period(self) -> float:
        """The steps in one oscillation of the slowest pole, or infinity if it does not oscillate."""
        poles = 1 + self._figures.offsets
        slowest = poles[np.abs(poles) >= np.abs(poles).max() * (1 - 1e-9)]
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
        denominator = np.array(transfer(over_period(self.phases)).denominator, dtype=float)
        return polynomials.divide_integrators(denominator, np.empty(len(denominator)))

    @cached_property
    def margins(self) -> Margins:
        """Gain, phase and delay margins."""
        if self._control and self._control.margins:
            return self._control.margins
        if isinstance(self._figures, SingleLoop) and self._figures.too_crowded:
            raise InputError(
                f"{self.method} has slow poles too close together for its margins to be found in floating point; "
                "its rate and step_info() are exact"
            )
        gain, factors = self._gain_margin()
        if not self.stable:
            return Margins(gain, math.nan, math.nan, math.nan, factors)
        with quietly():
            (phase, crossover), delay = self._figures.phase_margin, self._figures.delay_margin
        return Margins(gain, float(phase), float(delay), float(crossover), factors)

    @cached_property
    def max_delay(self) -> float:
        """The most whole steps of further delay that the loop survives, each of them; NaN if it is unstable."""
        if not math.isfinite(margin := self.margins.delay):
            return margin
        survived = max(math.ceil(margin * (1 - _WHOLE)) - 1, 0)
        # A whole step can jump over a short range of unstable delays, and some margins count whole steps already.
        while (delay := self.delay + survived + 1) * len(self.rule.ports) <= _LONGEST_TRIED_DELAY:
            if not matrices.rates(self.phases, self.curvature, delay) < 1 - ON_CIRCLE:
                return survived
            survived += 1
        return max(survived, int(margin) * (len(self.phases) > 1))

    def _gain_margin(self) -> tuple[float, tuple[float, ...]]:
        size = abs(self.curvature)
        if size == 0:
            return (math.inf, (0.0, math.inf)) if self.stable else (0.0, (math.nan, math.nan))
        edges = self._figures.stable_sizes
        index = margins.nearest_range(edges, size)
        with quietly():
            factors = (edges[index : index + 2] / size).tolist() or [math.nan] * 2
            return float(margins.gain_margin_within(edges, size)), tuple(factors)

    def figure(self, name: str) -> float:
        """One of the figures that `sweep` maps, by its name there, by formulas and at only its own cost."""
        if name in StepInfo.shown:
            return getattr(self._searched_step_info(), name)
        if name == "gain_margin":
            return self._gain_margin()[0]
        with quietly():
            if name == "phase_margin":
                return self._figures.phase_margin[0] if self.stable else math.nan
            if name == "delay_margin":
                return self._figures.delay_margin if self.stable else math.nan
        return getattr(self, name)

    def stable_curvatures(self) -> Array:
        """The stable ranges of |curvature| with this loop's sign or phase, as low, high, low, high and so on."""
        return self._figures.stable_sizes.copy()

    @property
    def noise_variance(self) -> float:
        """The steady variance of the iterate per unit variance of gradient noise; infinite if unstable."""
        with quietly():
            return self._figures.variance(of_query=False) if self.stable else math.inf

    @property
    def query_noise_variance(self) -> float:
        """As `noise_variance`, for the query point."""
        with quietly():
            return self._figures.variance(of_query=True) if self.stable else math.inf

    @property
    def final_value(self) -> float:
        """Where the iterate settles when the minimiser is at 1. Weight decay pulls it below 1."""
        return self._figures.final_value

    def step_info(self) -> StepInfo:
        """The figures of merit of the iterate's response when the minimiser jumps by 1."""
        return (self._control and self._control.step_info) or self._searched_step_info()

    def _searched_step_info(self) -> StepInfo:
        if np.isnan(self.final_value) or self.final_value == 0:
            return StepInfo(math.inf, math.inf, math.nan, math.nan, self.final_value)
        peak, height = self._search(response.PEAK, response.LEAST_OVERSHOOT)
        early, late = (self._search(response.FIRST, level)[0] for level in (-0.9, -0.1))
        settling = self._search(response.LAST, response.SETTLING_BAND)[0] + 1
        overshoot, peak_step = (100 * float(height), int(peak)) if peak >= 0 else (0.0, math.nan)
        return StepInfo(overshoot, _steps(settling), _steps(late - early), peak_step, self.final_value)

    def _search(self, goal: int, level: float) -> tuple[float, float]:
        with quietly():
            return self._figures.search(goal, level)

    def step_response(self, steps: int | None = None) -> StepResponse:
        """The iterate's response when the minimiser jumps by 1; by default, until well after it has settled.

        Past 10,000 steps it is sampled at even intervals.
        """
        info = self.step_info
        if steps is None:
            settling = info().settling_steps
            steps = int(max(1.5 * settling, 10)) if settling < math.inf else 40
        steps = whole("steps", steps, least=1)
        iterates = self._control.step_response(steps) if self._control and steps <= MAX_RESPONSE_POINTS else None
        if iterates is not None:
            return StepResponse(
                self.method, self.curvature, np.arange(steps + 1), iterates, info, PYTHON_CONTROL, self.delay
            )
        with quietly():
            sampled = sampled_response(self._closed_steps, steps, MAX_RESPONSE_POINTS)
        return StepResponse(self.method, self.curvature, sampled[0], sampled[1], info, delay=self.delay)

    def frequency_response(self, points: int = 600) -> FrequencyResponse:
        """The open loop's response up to π rad/step, for Bode and Nyquist plots."""
        offsets = self._single.offsets
        slowest = np.nanmin([np.abs(offsets).min() or 1.0, self.margins.crossover, 0.3])
        omega = np.geomspace(slowest / 30, math.pi, whole("points", points, least=2))
        resonances = np.abs(np.angle(1 + offsets))
        omega = np.r_[omega, np.linspace(0, math.pi, 16 * self.delay + points // 6), resonances]
        omega = np.unique(omega[omega >= slowest / 30])
        values = (self._loaded_control or self).open_at(omega)
        return FrequencyResponse(
            self.method, self.curvature, omega, values, self.margins, self.poles_source, self.delay
        )

    def open_at(self, omega: Any) -> Array:
        """The open loop's value at frequencies in rad/step, by formulas."""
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
        if not self.by_formulas:
            return self.formulas.sensitivity_peak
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

    @property
    def coefficients(self) -> Array:
        """The controller's denominator, and its numerators to the query point and to the iterate."""
        return self._single.coefficients

    @property
    def _single(self) -> SingleLoop:
        if not isinstance(self._figures, SingleLoop):
            raise NotLinearError(
                "a frequency response or a transfer function needs a single loop: one gradient call, the same at "
                "every step, at a real curvature. This loop has its poles, margins and step response, and `open`"
            )
        return self._figures
