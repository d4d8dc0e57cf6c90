"""SGD with momentum exactly as PyTorch, Keras and optax write it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.base import Gradient, Method, State, require_k, unchecked


def with_decay(g: Any, x: Any, weight: Any) -> Any:
    """g + weight·x, at no cost when the weight is a plain zero."""
    return g if isinstance(weight, float) and not weight else g + weight * x


@dataclass(frozen=True)
class TorchSGD(Method):
    """`torch.optim.SGD`. With `nesterov`, x is the look-ahead point, as the stored parameters are.

    Examples
    --------
    >>> run = cm.simulate(cm.TorchSGD(0.1, momentum=0.9, nesterov=True), cm.Quadratic([1]), x0=[1], steps=2)
    >>> run.x.ravel()
    array([1.    , 0.81  , 0.5751])
    """

    lr: float
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    states = ("x", "buffer")
    period = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._special_steps:
            require_k(self, "the first step is not dampened")
        if self.nesterov and np.any(self.dampening):
            raise InputError(f"dampening is {self.dampening}; torch accepts nesterov only with dampening 0")

    def update(self, state: State, gradient: Gradient, k: int = 1) -> State:
        x, buffer = state
        g = with_decay(gradient(x), x, self.weight_decay)
        # torch does not dampen the gradient that it starts its buffer with, or any when there is no momentum.
        dampening = self.dampening * (self.momentum != 0) if k else 0.0
        buffer = with_decay(self.momentum * buffer + g, g, -dampening)
        return x - self.lr * (g + self.momentum * buffer if self.nesterov else buffer), buffer

    def start(self, x0: Array) -> State:
        return x0, np.zeros_like(x0)

    @property
    def _special_steps(self) -> int:
        return int(self.dampening != 0 if isinstance(self.dampening, float) else np.any(self.dampening))

    def _scheduled(self, k: int, planned: Callable[[int], Self]) -> Method:
        # torch leaves its buffer alone at a step with no momentum, and so starts it at the first step with some.
        if isinstance(self.momentum, float) and not self.momentum:
            return unchecked(_UNBUFFERED, lr=self.lr, weight_decay=self.weight_decay)
        if k and self._special_steps and not any(np.any(planned(before).momentum) for before in reversed(range(k))):
            return unchecked(self, dampening=0.0)
        return self


@dataclass(frozen=True)
class _Unbuffered(TorchSGD):
    def update(self, state: State, gradient: Gradient, k: int = 1) -> State:
        return super().update(state, gradient)[0], state[1]


_UNBUFFERED = _Unbuffered(1.0)


@dataclass(frozen=True)
class OptaxSGD(Method):
    """`optax.sgd`: PyTorch's rule without dampening. `weight_decay` is a chained `add_decayed_weights`."""

    learning_rate: float
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    states = ("x", "trace")
    dampening = 0.0

    @property
    def lr(self) -> float:
        return self.learning_rate

    def update(self, state: State, gradient: Gradient) -> State:
        return TorchSGD.update(self, state, gradient)  # type: ignore[arg-type]

    start = TorchSGD.start  # type: ignore[assignment]


@dataclass(frozen=True)
class KerasSGD(Method):
    """`keras.optimizers.SGD`. Its velocity holds the learning rate, and its weight decay is decoupled."""

    learning_rate: float
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    states = ("x", "velocity")

    def update(self, state: State, gradient: Gradient) -> State:
        x, velocity = state
        descent = self.learning_rate * gradient(x)
        x = with_decay(x, x, -self.learning_rate * self.weight_decay)
        velocity = self.momentum * velocity - descent
        return x + (self.momentum * velocity - descent if self.nesterov else velocity), velocity
