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
