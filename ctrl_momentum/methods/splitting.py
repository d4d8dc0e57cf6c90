"""Rules with a proximal or an implicit step, for a smooth function plus a penalty or a constraint."""

from dataclasses import dataclass

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.calling import Implicit


@dataclass(frozen=True)
class ProximalGradient(Method):
    """A gradient step, then the proximal step of the nonsmooth term. On a box that is projected descent.

    Examples
    --------
    >>> cm.feedback_loop(cm.ProximalGradient(step_size=0.5)).rate
    0.5
    """

    step_size: float

    def update(self, state: State, gradient: Gradient, prox: Implicit) -> State:
        (x,) = state
        return (prox(x - self.step_size * gradient(x), self.step_size),)


@dataclass(frozen=True)
class FISTA(Method):
    """Proximal gradient from a point that runs ahead by a momentum of k/(k + 3).

    Examples
    --------
    >>> round(cm.max_step_size(cm.FISTA(step_size=1.0), cm.Quadratic([0.1, 1])), 4)
    1.3333
    """

    step_size: float
    states = ("x", "previous")

    def update(self, state: State, gradient: Gradient, prox: Implicit, k: int) -> State:
        x, previous = state
        ahead = x + k / (k + 3) * (x - previous)
        return prox(ahead - self.step_size * gradient(ahead), self.step_size), x

    def start(self, x0: Array) -> State:
        return x0, x0.copy()


@dataclass(frozen=True)
class ProjectedMomentum(Method):
    """Heavy ball, then the proximal step. While a bound holds the iterate, its momentum can wind up.

    Parameters
    ----------
    anti_windup
        Take the momentum from the move that was really made. Without it, this is a clamp after PyTorch's step.

    Examples
    --------
    >>> pushed = cm.Composite(cm.Objective(lambda x: x - 3), cm.Box(-1, 1))
    >>> cm.simulate(cm.ProjectedMomentum(0.01, 0.9, anti_windup=False), pushed, x0=[0.0]).state
    (array([1.]), array([0.2]))
    """

    step_size: float
    beta: float
    anti_windup: bool = True
    states = ("x", "move")

    def update(self, state: State, gradient: Gradient, prox: Implicit) -> State:
        x, move = state
        move = self.beta * move - self.step_size * gradient(x)
        if self.anti_windup:
            landed = prox(x + move, self.step_size)
            return landed, landed - x
        # The move builds up to 1/(1 − β) gradient steps, and a penalty must be weighed as much.
        return prox(x + move, self.step_size / (1 - self.beta)), move


@dataclass(frozen=True)
class ProximalPoint(Method):
    """The implicit gradient step, which is stable at any size.

    Examples
    --------
    >>> cm.feedback_loop(cm.ProximalPoint(step_size=3.0)).rate
    0.25
    """

    step_size: float

    def update(self, state: State, resolvent: Implicit) -> State:
        (x,) = state
        return (resolvent(x, self.step_size),)


@dataclass(frozen=True)
class DouglasRachford(Method):
    """Reflect in the smooth term, then in the nonsmooth one, and average. This is ADMM with a penalty of 1/step_size.

    Parameters
    ----------
    averaging
        The weight of the reflected point: 1/2 is the usual method, and 1 is Peaceman and Rachford's.

    Examples
    --------
    >>> round(cm.feedback_loop(cm.DouglasRachford(step_size=0.5)).rate, 6)
    0.666667
    """

    step_size: float
    averaging: float = 0.5
    states = ("x", "z")

    def update(self, state: State, resolvent: Implicit, prox: Implicit) -> State:
        _, z = state
        smooth = resolvent(z, self.step_size)
        x = prox(2 * smooth - z, self.step_size)
        return x, z + 2 * self.averaging * (x - smooth)
