"""One optimizer on one curvature, as a feedback loop."""

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError, curvatures_of, number, whole
from ctrl_momentum.linear import matrices, systems, w_plane
from ctrl_momentum.linear.control_figures import ControlFigures
from ctrl_momentum.linear.formula_figures import FormulaFigures
from ctrl_momentum.linear.formulas.controller import Controller, controller_of
from ctrl_momentum.linear.frequency import FrequencyResponse, least_clearance, telling_frequencies
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.measures import Margins, StepInfo, StepResponse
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
# A delay margin this near to a whole number is that number, at which the loop has a pole on the circle.
_WHOLE = 1e-9
# Whole delays are tried up to this length, where the poles of one take about ten milliseconds.
_LONGEST_TRIED_DELAY = 100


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
    def _figures(self) -> ControlFigures | FormulaFigures:
        """Whichever answers for the figures that both can give."""
        return (
            ControlFigures(self._single, self._formulas) if self.is_single and not self.by_formulas else self._formulas
        )

    @cached_property
    def _formulas(self) -> FormulaFigures:
        return FormulaFigures(self._loop, self.phases)

    @cached_property
    def _loop(self) -> "SingleLoop | LiftedLoop":
        if self.is_single:
            return SingleLoop(self.method, self.k, self.rule, self.curvature, self.delay)
        from ctrl_momentum.linear.lifted_loop import LiftedLoop

        return LiftedLoop(self.phases, self.curvature, self.delay)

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
        polynomials = ControlFigures(self._single, self._formulas).polynomials_in_w(self.delay)
        highest = w_plane.value_at_infinity(*polynomials)
        is_limit = math.isclose(-highest * self.margins.stable_factors[1], 1)
        return (w_plane.with_last_crossover if is_limit else w_plane.in_w_plane)(*polynomials)

    @cached_property
    def closed(self) -> "StateSpace":
        """The closed loop, from the minimiser to the iterate."""
        if self.is_single:
            return systems.closed_loop(self.open)
        return systems.lifted_closed_loop(self._formulas.closed_steps, from_noise=False)

    @cached_property
    def noise_transfer(self) -> "StateSpace":
        """The closed loop from noise on the gradient to the iterate."""
        if self.is_single:
            return systems.noise_loop(self.rule, self.closed, self.delay)
        return systems.lifted_closed_loop(self._formulas.closed_steps, from_noise=True)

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
        poles = self._figures.poles
        return poles.astype(complex)[np.lexsort((-poles.imag, -np.abs(poles)))]

    @property
    def poles_source(self) -> str:
        """Where `poles` come from: "python-control", or "formulas"."""
        return self._figures.source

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
        return self._loop.rate

    @property
    def stable(self) -> bool:
        """Whether every pole is inside the unit circle."""
        return self.rate < 1

    @property
    def period(self) -> float:
        """The steps in one oscillation of the slowest pole, or infinity if it does not oscillate."""
        poles = 1 + self._loop.offsets
        slowest = poles[np.abs(poles) >= np.abs(poles).max() * (1 - 1e-9)]
        angle = float(np.abs(np.angle(slowest)).max())
        # A double pole splits by about 1e-8, so an imaginary part alone is no oscillation.
        return 2 * math.pi / angle if self.rate > 1e-6 and angle > 1e-3 * min(abs(1 - self.rate), 1) else math.inf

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
        return len(controller_of(transfer(over_period(self.phases)), 0).integrates)

    @cached_property
    def margins(self) -> Margins:
        """Gain, phase and delay margins."""
        return self._figures.margins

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

    def figure(self, name: str) -> float:
        """One of the figures that `sweep` maps, by its name there, by formulas and at only its own cost."""
        if name in StepInfo.shown:
            return getattr(self._formulas.step_info, name)
        if name in ("gain_margin", "phase_margin"):
            return getattr(self._formulas, name)[0]
        return self._formulas.delay_margin if name == "delay_margin" else getattr(self, name)

    def stable_curvatures(self) -> Array:
        """The stable ranges of |curvature| with this loop's sign or phase, as low, high, low, high and so on."""
        return self._loop.stable_sizes.copy()

    @property
    def noise_variance(self) -> float:
        """The steady variance of the iterate per unit variance of gradient noise; infinite if unstable."""
        with quietly():
            return self._loop.variance(of_query=False) if self.stable else math.inf

    @property
    def query_noise_variance(self) -> float:
        """As `noise_variance`, for the query point."""
        with quietly():
            return self._loop.variance(of_query=True) if self.stable else math.inf

    @property
    def final_value(self) -> float:
        """Where the iterate settles when the minimiser is at 1. Weight decay pulls it below 1."""
        return self._loop.final_value

    def step_info(self) -> StepInfo:
        """The figures of merit of the iterate's response when the minimiser jumps by 1."""
        return self._figures.step_info

    def step_response(self, steps: int | None = None) -> StepResponse:
        """The iterate's response when the minimiser jumps by 1; by default, until well after it has settled.

        Past 10,000 steps it is sampled at even intervals.
        """
        info = self.step_info
        if steps is None:
            settling = info().settling_steps
            steps = int(max(1.5 * settling, 10)) if settling < math.inf else 40
        times, iterates, source = self._figures.step_response(whole("steps", steps, least=1))
        return StepResponse(self.method, self.curvature, times, iterates, info, source, self.delay)

    def frequency_response(self, points: int = 600) -> FrequencyResponse:
        """The open loop's response up to π rad/step, for Bode and Nyquist plots."""
        omega = telling_frequencies(
            self._single.offsets, self.margins.crossover, self.delay, whole("points", points, least=2)
        )
        values = self._figures.open_at(omega)
        return FrequencyResponse(
            self.method, self.curvature, omega, values, self.margins, self.poles_source, self.delay
        )

    def open_at(self, omega: Any) -> Array:
        """The open loop's value at frequencies in rad/step, by formulas."""
        return self._single.open_at(np.asarray(omega))

    @cached_property
    def sensitivity_peak(self) -> float:
        """The greatest 1/|1 + L|: the inverse of the Nyquist curve's distance from −1. Infinite if unstable."""
        if not self.stable:
            return math.inf
        if not self.by_formulas:
            return self.formulas.sensitivity_peak
        return 1 / least_clearance(self.open_at, self.frequency_response().frequency)

    @property
    def coefficients(self) -> Array:
        """The controller's denominator, and its numerators to the query point and to the iterate."""
        return np.array(self._single.coefficients)

    @property
    def controller(self) -> Controller:
        """A single loop's polynomials and delay, as the formulas take them."""
        return self._single.controller

    @property
    def _single(self) -> SingleLoop:
        if not isinstance(self._loop, SingleLoop):
            raise NotLinearError(
                "a frequency response or a transfer function needs a single loop: one gradient call, the same at "
                "every step, at a real curvature. This loop has its poles, margins and step response, and `open`"
            )
        return self._loop
