"""Rules as a user would write them, and one tuning of each built-in linear method."""

from dataclasses import dataclass

import numpy as np

import ctrl_momentum as cm

#: A user's file: gradient descent times a gain. `top` is its line 3, and `gain` is on line 11.
RULE_FILE = """from dataclasses import dataclass
import ctrl_momentum as cm
{top}

@dataclass(frozen=True)
class Scaled(cm.Method):
    step_size: float

    def update(self, state, gradient):
        (x,) = state
        return (x - self.step_size * {gain} * gradient(x),)
"""


@dataclass(frozen=True)
class FourState(cm.Method):
    """Previous-iterate momentum on a smoothed gradient with a derivative term."""

    step_size: float
    beta: float = 0.5
    states = ("x", "x_prev", "smooth", "g_prev")

    def update(self, state, gradient):
        x, x_prev, smooth, g_prev = state
        g = gradient(x + 0.2 * (x - x_prev))
        smooth = 0.3 * smooth + 0.7 * g
        return x + self.beta * (x - x_prev) - self.step_size * (smooth + 0.4 * (g - g_prev)), x, smooth, g


def four_state_controller(z, step_size, beta=0.5):
    """Its transfer function from −gradient to the query point, by hand."""
    return step_size * (0.7 * z / (z - 0.3) + 0.4 * (1 - 1 / z)) * (1.2 * z - 0.2) / ((z - 1) * (z - beta))


@dataclass(frozen=True)
class Clipped(cm.Method):
    step_size: float
    beta: float = 0.5
    states = ("x", "x_prev")

    def update(self, state, gradient):
        x, x_prev = state
        g = gradient(x)
        return x + self.beta * (x - x_prev) - self.step_size * g / max(1.0, np.linalg.norm(g)), x


@dataclass(frozen=True)
class Extragradient(cm.Method):
    step_size: float

    def update(self, state, gradient):
        (x,) = state
        return (x - self.step_size * gradient(x - self.step_size * gradient(x)),)


@dataclass(frozen=True)
class Lookahead(cm.Method):
    """Descent whose iterate is pulled halfway back to the slow weights at the end of each period."""

    step_size: float
    period: int
    states = ("x", "slow")

    def update(self, state, gradient, k):
        x, slow = state
        x = x - self.step_size * gradient(x)
        if k == self.period - 1:
            x = slow = (x + slow) / 2
        return x, slow


@dataclass(frozen=True)
class LocalSteps(cm.Method):
    """Several descent steps, whose total move drives an outer momentum."""

    step_size: float
    beta: float = 0.5
    inner: int = 3
    states = ("x", "z")

    def update(self, state, gradient):
        x, z = state
        y = x
        for _ in range(self.inner):
            y = y - self.step_size * gradient(y)
        z = self.beta * z + (x - y)
        return x - z, z


@dataclass(frozen=True)
class Fista(cm.Method):
    step_size: float
    states = ("x", "previous")

    def update(self, state, gradient, prox, k):
        x, previous = state
        y = x + k / (k + 3) * (x - previous)
        return prox(y - self.step_size * gradient(y), self.step_size), x


@dataclass(frozen=True)
class ProximalPoint(cm.Method):
    step_size: float

    def update(self, state, resolvent):
        return (resolvent(state[0], self.step_size),)


def one_state(update, **members):
    """A rule with one state, from a function of the iterate, the gradient and k."""
    members["update"] = lambda self, state, gradient, k: (update(state[0], gradient, k),)
    return dataclass(frozen=True)(type("Rule", (cm.Method,), members))()


LINEAR = [
    cm.GradientDescent(0.3),
    cm.HeavyBall(0.1, 0.6),
    cm.Nesterov(0.1, 0.7),
    cm.GeneralMomentum(0.1, 0.6, 0.3),
    cm.TripleMomentum.optimal(1, 10),
    cm.RobustMomentum.optimal(1, 10),
    cm.QuasiHyperbolic(0.2, 0.8, 0.7),
    cm.PIDOptimizer(0.05, 0.7, 1.5),
    cm.AggregatedMomentum(0.05, (0.0, 0.5, 0.8)),
    cm.Compensator((0.1, -0.02), (1.0, -0.5)),
    cm.TorchSGD(0.1, 0.6, dampening=0.3, weight_decay=0.1),
    cm.TorchSGD(0.1, 0.6, nesterov=True),
    cm.KerasSGD(0.1, 0.6, nesterov=True, weight_decay=0.2),
    cm.OptaxSGD(0.1, 0.5),
    cm.FrozenAdam(0.2, 0.6, 0.1),
    FourState(0.1),
]


@dataclass(frozen=True)
class Untraceable(cm.Method):
    """The momentum family, with a clip that the tracer refuses."""

    step_size: float
    beta: float = 0.0
    gamma: float = 0.0
    states = ("x", "x_prev")

    def update(self, state, gradient):
        x, x_prev = state
        move = x - x_prev
        return x + self.beta * move - self.step_size * gradient(x + self.gamma * move).clip(-1, 1), x
