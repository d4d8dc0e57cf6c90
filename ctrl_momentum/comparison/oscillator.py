"""A momentum rule as a mass, a damper and a spring, set against its real run."""

import dataclasses
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ctrl_momentum.checks import Array, InputError, number, whole
from ctrl_momentum.linear.exact_loop import exact_loop, mass_damper_spring
from ctrl_momentum.linear.formula_figures import MAX_RESPONSE_POINTS
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.methods.base import LATE_STEP, Method
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.timeline import FrozenStep
from ctrl_momentum.methods.tracing import trace_step
from ctrl_momentum.methods.transfer import characteristic
from ctrl_momentum.problems.objective import Objective
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.simulation import simulate

if TYPE_CHECKING:
    from control import StateSpace

# A last coefficient this small is a pole at 0 that the rounding of the rule's own constants has moved.
_ROUND_OFF = 1e-15
# Exact arithmetic on more states or calls takes seconds, and such a rule hardly has only two poles.
_MOST_STATES, _MOST_CALLS = 12, 100
# A loop that does not settle is followed for as long as its step response is.
_UNSETTLED_STEPS = 40
# Enough for a smooth curve.
_POINTS_DRAWN = 800


def continuous(method: Method, curvature: float = 1.0, k: int | None = None) -> "Oscillator":
    """`method` on one curvature as mass·x″ + damping·x′ + stiffness·x = 0, with one step as the unit of time.

    In central differences that equation is exactly the rule. As a differential equation it is near the rule while
    the stiffness is small beside the mass. Any linear rule with at most two poles away from 0, and no period, has one.

    Parameters
    ----------
    k
        Freeze a rule that changes with time at this step. By default it is taken in its limit as k grows.

    Examples
    --------
    >>> ball = cm.continuous(cm.HeavyBall(step_size=0.125, beta=0.75), curvature=2.0)
    >>> ball.mass, ball.damping, ball.stiffness
    (0.875, 0.25, 0.25)
    """
    loop = feedback_loop(method, number("curvature", curvature), k=k)
    if loop.rule.order > _MOST_STATES or len(loop.rule.ports) > _MOST_CALLS:
        raise InputError(
            f"{type(method).__name__} has {loop.rule.order} states and {len(loop.rule.ports)} calls a step; a mass on "
            f"a spring is sought in up to {_MOST_STATES} and {_MOST_CALLS}. feedback_loop() analyses it as it is"
        )
    try:
        return _oscillator(loop)
    except ZeroDivisionError:
        raise InputError(f"at curvature {curvature:g} the implicit step of {method} has no solution") from None
    except InputError as error:
        raise InputError(f"{method} is no oscillator: {error}. feedback_loop() analyses it as it is") from None


def _oscillator(loop: FeedbackLoop) -> "Oscillator":
    """In fractions, since at a small step the stiffness is a small difference of coefficients near 1."""
    rule = minimal(loop.method).phases[0] if loop.k is None else trace_step(loop.method, loop.k, exact=True)
    ports = tuple(port._replace(length=Fraction(port.length)) for port in rule.ports)
    curvature = Fraction(loop.curvature)
    closed = exact_loop([dataclasses.replace(rule, ports=ports)], curvature)
    polynomial = characteristic(closed.rows)
    while abs(polynomial[-1]) < _ROUND_OFF:
        polynomial.pop()
    mass, damping, stiffness = mass_damper_spring(polynomial, len(loop.phases))
    if not mass:
        raise InputError(f"its mass is 0 at curvature {loop.curvature:g}")
    # Moving the minimiser by 1 is a noise of −curvature on every slope. Coefficient i acts 1 − i steps ahead.
    taps = [tap for call in range(len(ports)) for tap in enumerate(closed.numerator({0: 1}, call))]
    pull = curvature * sum(weight for _, weight in taps)
    drag = curvature * sum((1 - i) * weight for i, weight in taps)
    return Oscillator(loop, *map(float, (mass, damping, stiffness, pull, drag)))


@result
class Oscillator(Result):
    """mass·x″ + damping·x′ + stiffness·x = pull·r + drag·r′, where r is the minimiser. `continuous` builds it.

    `plot` draws its poles beside the rule's, and its response against the real run.

    Attributes
    ----------
    loop
        The rule's own discrete loop.
    pull
        The stiffness of the spring to the minimiser: all of it, but for weight decay.
    drag
        It is 0 for the momentum family, and γ·s·λ for a rule that stores its look-ahead point.
    """

    loop: FeedbackLoop
    mass: float
    damping: float
    stiffness: float
    pull: float
    drag: float
    stored = ("pull", "drag")

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        figures = (
            "mass",
            "damping",
            "stiffness",
            "natural_frequency",
            "damping_ratio",
            "poles",
            "stable",
            "rule_is_stable",
        )
        return "method", "curvature", *["scope"] * bool(self.scope), *figures

    @property
    def method(self) -> Method:
        return self.loop.method

    @property
    def curvature(self) -> float:
        return self.loop.curvature

    @property
    def scope(self) -> str:
        """For a rule that changes with time, the steps that the figures hold for; otherwise ""."""
        return self.loop.scope

    @property
    def natural_frequency(self) -> float:
        """√(stiffness/mass), in rad/step; NaN if the spring pushes away."""
        return (self.stiffness / self.mass) ** 0.5 if self.stiffness / self.mass >= 0 else np.nan

    @property
    def damping_ratio(self) -> float:
        """Below 1 the oscillator rings."""
        return self.damping / (2 * self.mass * self.natural_frequency) if self.stiffness else np.nan

    @property
    def stable(self) -> bool:
        """Whether the oscillator comes to rest."""
        return self.damping / self.mass > 0 and self.stiffness / self.mass > 0

    @property
    def rule_is_stable(self) -> bool:
        """Whether the rule does. It also needs stiffness < 4·mass, a limit that continuous time does not have."""
        return self.loop.stable

    @cached_property
    def system(self) -> "StateSpace":
        """The continuous system from the minimiser to the position. Its momentum is mass·x′ − drag·r."""
        import control

        decay = self.damping / self.mass
        A = [[0, 1 / self.mass], [-self.stiffness, -decay]]
        B = [[self.drag / self.mass], [self.pull - decay * self.drag]]
        names = {"states": ["position", "momentum"], "inputs": "minimizer", "outputs": "position"}
        return control.ss(A, B, [[1, 0]], 0, dt=0, remove_useless_states=False, **names)

    @cached_property
    def poles(self) -> Array:
        """The poles in the s-plane, slowest first. Their exponentials are near the rule's poles at small steps."""
        poles = self.system.poles().astype(complex)
        return poles[np.lexsort((-poles.imag, -poles.real))]

    @property
    def _rule(self) -> Method:
        """The real rule, at the step that the oscillator is for."""
        if not self.scope:
            return self.method
        return FrozenStep(self.method, None, LATE_STEP if self.loop.k is None else self.loop.k)

    def response(self, steps: int | None = None) -> "OscillatorResponse":
        """The oscillator and the real optimizer after the minimiser jumps from 0 to 1; by default, until they settle.

        The rule rests between steps −1 and 0, so the oscillator is let go half a step before step 0.
        """
        if steps is None:
            settling = self.loop.formulas.step_info().settling_steps
            steps = int(np.clip(1.5 * settling, 10, MAX_RESPONSE_POINTS)) if settling < np.inf else _UNSETTLED_STEPS
        steps = whole("steps", steps, least=1, most=MAX_RESPONSE_POINTS)
        import control

        bowl = Objective(lambda x: self.curvature * (x - 1), minimizer=[1.0])
        actual = simulate(self._rule, bowl, x0=[0.0], steps=steps).x[:, 0]
        per_step = 2 * max(1, _POINTS_DRAWN // (2 * steps))
        times = np.arange(per_step * (len(actual) - 1) + per_step // 2 + 1) / per_step
        with np.errstate(all="ignore"):
            position = control.step_response(self.system, times, squeeze=True).outputs
            gap = np.abs(position[per_step // 2 :: per_step] - actual).max()
        return OscillatorResponse(times - 0.5, position, actual, float(gap))


@result
class OscillatorResponse(Result):
    """The oscillator's `position` at `times`, the `actual` iterate at each step, and the largest `gap` between them."""

    times: Array
    position: Array
    actual: Array
    gap: float
    shown = ("times", "position", "actual", "gap")
