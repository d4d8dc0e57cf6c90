"""Rules that are linear but for one clip or sign. `limit_cycle` predicts how they oscillate."""

from dataclasses import dataclass

import numpy as np

from ctrl_momentum.checks import InputError
from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.sgd import with_decay


@dataclass(frozen=True)
class ClippedMomentum(Method):
    """Heavy ball with each coordinate of the gradient clipped to ±`limit`, as `clip_grad_value_` does in PyTorch.

    Examples
    --------
    >>> cm.simulate(cm.ClippedMomentum(0.5, beta=0.5), cm.Quadratic([1]), x0=[10], steps=2).x.ravel()
    array([10.  ,  9.5 ,  8.75])
    """

    step_size: float
    beta: float = 0.9
    limit: float = 1.0
    states = ("x", "z")
    rowwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.min(self.limit) <= 0:
            raise InputError(f"limit is {np.min(self.limit):g}; it must be positive")

    def update(self, state: State, gradient: Gradient) -> State:
        x, z = state
        z = gradient(x).clip(-self.limit, self.limit) + self.beta * z
        return x - self.step_size * z, z


@dataclass(frozen=True)
class Signum(Method):
    """Step by the sign of the gradient's moving average: a relay. With `beta` 0 it is sign descent.

    Examples
    --------
    >>> cm.simulate(cm.Signum(0.5), cm.Quadratic([1]), x0=[10], steps=2).x.ravel()
    array([10. ,  9.5,  9. ])
    """

    step_size: float
    beta: float = 0.9
    states = ("x", "mean")
    rowwise = True

    def update(self, state: State, gradient: Gradient) -> State:
        x, mean = state
        mean = self.beta * mean + (1 - self.beta) * gradient(x)
        return x - self.step_size * np.sign(mean), mean


@dataclass(frozen=True)
class Lion(Method):
    """`optax.lion`: Signum with some of the fresh gradient mixed in, which is phase lead, and decoupled decay.

    There is no weight decay by default, where optax has 0.001.

    Examples
    --------
    >>> cm.simulate(cm.Lion(0.5, weight_decay=0.1), cm.Quadratic([1]), x0=[10], steps=2).x.ravel()
    array([10.  ,  9.  ,  8.05])
    """

    lr: float
    beta1: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0.0
    states = ("x", "mean")
    rowwise = True

    def update(self, state: State, gradient: Gradient) -> State:
        x, mean = state
        g = gradient(x)
        direction = np.sign(self.beta1 * mean + (1 - self.beta1) * g)
        mean = self.beta2 * mean + (1 - self.beta2) * g
        return x - self.lr * with_decay(direction, x, self.weight_decay), mean
