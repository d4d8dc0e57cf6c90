"""The linear rules that an identification gives."""

from dataclasses import dataclass
from typing import Any

from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.filters import Compensator


@dataclass(frozen=True)
class LeakyCompensator(Compensator):
    """A `Compensator` with weight decay.

    Its integrator's pole is at 1 − step_size·weight_decay, and `coupled_decay`·x is added to the gradient.
    """

    weight_decay: float = 0.0
    coupled_decay: float = 0.0

    def update(self, state: State, gradient: Gradient) -> State:
        x, *memory = super().update(state, lambda x: gradient(x) + self.coupled_decay * x)
        return x - self.step_size * self.weight_decay * state[0], *memory


@dataclass(frozen=True)
class PeriodicCompensator(Method):
    """An integrator behind a filter that repeats.

    The filter has slow states, which change once a period, and it holds the period's gradients so far. Row i of
    `moves` weighs those into step i's move, and each row of `carried` into one slow state of the next period.
    The decays are those of a `LeakyCompensator`.
    """

    moves: tuple[tuple[float, ...], ...]
    carried: tuple[tuple[float, ...], ...]
    step_size: float = 1.0
    weight_decay: float = 0.0
    coupled_decay: float = 0.0

    def _checked(self, name: str, value: Any) -> Any:
        return value if name in ("moves", "carried") else super()._checked(name, value)

    @property
    def period(self) -> int:
        return len(self.moves)

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("x", *(f"w{i + 1}" for i in range(len(self.carried))), *(f"g{i}" for i in range(self.period - 1)))

    def start(self, x0: Any) -> State:
        return x0, *(0 * x0 for _ in self.states[1:])

    def update(self, state: State, gradient: Gradient, k: int) -> State:
        x, *memory = state
        order, g = len(self.carried), gradient(x) + self.coupled_decay * x
        signals = [*memory[: order + k], g]

        def weighed(weights: tuple[float, ...]) -> Any:
            return sum((weight * signal for weight, signal in zip(weights, signals, strict=False)), 0 * g)

        x = x - self.step_size * (weighed(self.moves[k]) + self.weight_decay * x)
        kept = signals if k < self.period - 1 else [weighed(weights) for weights in self.carried]
        return x, *kept, *(0 * g for _ in memory[len(kept) :])
