"""Rules with a proximal or an implicit step, for a smooth function plus a penalty or a constraint."""

from dataclasses import dataclass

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
