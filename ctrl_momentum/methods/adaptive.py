"""Rules that are not linear in the gradient."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.base import Gradient, Method, State, require_k
from ctrl_momentum.methods.momentum import GradientDescent, Nesterov
from ctrl_momentum.methods.sgd import TorchSGD, with_decay


@dataclass(frozen=True)
class SteepestDescent(Method):
    """Gradient descent with exact line search."""

    _refusal = (
        "its step depends on the gradient. GradientDescent.optimal(m, L) has the same worst-case rate; analyse that"
    )

    def update(self, state: State, gradient: Any) -> State:
        (x,) = state
        g = gradient(x)
        return (x - gradient.line_search(x, g) * g,)

    def stand_in(self, m: float, L: float) -> Method:
        return GradientDescent.optimal(m, L)


@dataclass(frozen=True)
class RestartedNesterov(Nesterov):
    """Nesterov's method that drops its velocity whenever that points uphill."""

    rowwise = True
    _refusal = "it branches on the gradient. Between restarts it is Nesterov(step_size, beta); analyse that"

    def update(self, state: State, gradient: Gradient) -> State:
        x, z = super().update(state, gradient)
        g = z - self.beta * state[1]
        return x, z * ((g * z).sum(axis=-1, keepdims=True) >= 0)

    def stand_in(self, m: float, L: float) -> Method:
        return Nesterov(self.step_size, self.beta)


class Preconditioned(Method):
    """A rule that divides by a running size of the gradient.

    With that divisor P frozen, it is the linear rule `frozen()` on the curvatures of P⁻¹H.
    """

    rowwise = True
    _refusal = (
        "it divides by a running size of the gradient. frozen_model(run) gives its frozen-preconditioner "
        "model at the end of a run"
    )

    @property
    def coupled_decay(self) -> float:
        """The weight decay that is added to the gradient, and so to the Hessian."""
        return self.parameters["weight_decay"]

    @abstractmethod
    def frozen(self) -> Method:
        """The linear rule that remains when the preconditioner is held fixed."""

    @abstractmethod
    def preconditioner(self, state: State, steps: int) -> Array:
        """The diagonal of P in `state`, reached after `steps` updates."""

    def _check_averages(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if np.min(value) < 0 or np.max(value) >= 1:
                raise InputError(f"{name} is {value}; it weighs a moving average, so it must lie in [0, 1)")


@dataclass(frozen=True)
class RMSprop(Preconditioned):
    """`torch.optim.RMSprop`, uncentred."""

    lr: float = 0.01
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    states = ("x", "buffer", "square")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_averages("alpha")

    def update(self, state: State, gradient: Gradient) -> State:
        x, buffer, square = state
        g = with_decay(gradient(x), x, self.weight_decay)
        square = self.alpha * square + (1 - self.alpha) * g * g
        move = g / (np.sqrt(square) + self.eps)
        if isinstance(self.momentum, float) and not self.momentum:
            # torch leaves its buffer alone, which shows if a schedule brings the momentum back.
            return x - self.lr * move, buffer, square
        buffer = move + self.momentum * buffer
        return x - self.lr * buffer, buffer, square

    def start(self, x0: Array) -> State:
        return x0, np.zeros_like(x0), np.zeros_like(x0)

    def frozen(self) -> Method:
        return TorchSGD(self.lr, self.momentum)

    def preconditioner(self, state: State, steps: int) -> Array:
        return np.sqrt(state[2]) + self.eps


@dataclass(frozen=True)
class FrozenAdam(Method):
    """Adam with its preconditioner held fixed: heavy ball with dampening β₁, and AdamW's decay."""

    lr: float
    beta1: float = 0.9
    weight_decay: float = 0.0
    states = ("x", "mean")

    def update(self, state: State, gradient: Gradient) -> State:
        x, mean = state
        mean = self.beta1 * mean + (1 - self.beta1) * gradient(x)
        return x * (1 - self.lr * self.weight_decay) - self.lr * mean, mean


@dataclass(frozen=True)
class Adam(Preconditioned):
    """`torch.optim.Adam`, whose weight decay is added to the gradient. `count` is its step counter at k = 0."""

    lr: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0
    count: int = field(default=1, repr=False)
    states = ("x", "mean", "square")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_averages("beta1", "beta2")
        require_k(self, "the bias correction is for step count + k")

    def update(self, state: State, gradient: Gradient, k: int) -> State:
        x, mean, square = state
        count = self.count + k
        x, g = self._decayed(x, gradient(x))
        mean = self.beta1 * mean + (1 - self.beta1) * g
        square = self.beta2 * square + (1 - self.beta2) * g * g
        step = self.lr / (1 - self.beta1**count)
        return x - step * mean / self.preconditioner((x, mean, square), count), mean, square

    def _decayed(self, x: Array, g: Array) -> tuple[Array, Array]:
        return x, with_decay(g, x, self.weight_decay)

    start = RMSprop.start

    def frozen(self) -> Method:
        return FrozenAdam(self.lr, self.beta1, self.weight_decay - self.coupled_decay)

    def preconditioner(self, state: State, steps: int) -> Array:
        return (state[2] / (1 - self.beta2**steps)) ** 0.5 + self.eps


@dataclass(frozen=True)
class AdamW(Adam):
    """`torch.optim.AdamW`, whose weight decay shrinks the iterate directly."""

    weight_decay: float = 0.01
    coupled_decay = 0.0

    def _decayed(self, x: Array, g: Array) -> tuple[Array, Array]:
        return x * (1 - self.lr * self.weight_decay), g
