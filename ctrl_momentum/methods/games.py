"""Rules for a game, whose field turns as well as pulls. Both add phase lead, which descent-ascent lacks."""

from dataclasses import dataclass

from ctrl_momentum.methods.base import Gradient, Method, State


@dataclass(frozen=True)
class Extragradient(Method):
    """Step with the field at the point where a plain step would land: two calls a step.

    Examples
    --------
    >>> round(cm.feedback_loop(cm.Extragradient(step_size=0.5), curvature=0.1 + 1j).rate, 5)
    0.83427
    """

    step_size: float

    def update(self, state: State, gradient: Gradient) -> State:
        (x,) = state
        ahead = x - self.step_size * gradient(x)
        return (x - self.step_size * gradient(ahead),)


@dataclass(frozen=True)
class OptimisticGradient(Method):
    """Step with the field extrapolated from its last two values: one call a step.

    Examples
    --------
    >>> round(cm.feedback_loop(cm.OptimisticGradient(step_size=0.3), curvature=1j).rate, 6)
    0.948683
    """

    step_size: float
    states = ("x", "previous_gradient")

    def update(self, state: State, gradient: Gradient) -> State:
        x, previous = state
        slope = gradient(x)
        return x - self.step_size * (2 * slope - previous), slope
