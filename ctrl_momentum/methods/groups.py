"""Several rules side by side, each on its own slice of the parameters."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.methods.base import Gradient, Method, State, unchecked
from ctrl_momentum.methods.calling import Oracle, bind


@dataclass(frozen=True)
class ParameterGroups(Method):
    """PyTorch's parameter groups: `methods[i]` updates the next `sizes[i]` coordinates.

    `step_size` multiplies every group's learning rate, so a schedule on it acts as `LambdaLR` does.
    `from_torch` records the identities of each group's tensors as `members`, so that a `TorchProblem` can give each
    tensor its own settings whatever the order of the groups.
    """

    methods: tuple[Method, ...]
    sizes: tuple[int, ...]
    step_size: float = 1.0
    members: tuple[frozenset[int], ...] = field(default=(), repr=False, compare=False)
    _refusal = "its groups have different settings. Analyse each of .methods on its own"

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.methods[0].states

    def over(self, tensors: list[Any]) -> "ParameterGroups":
        """The same settings, laid out for these tensors in this order. One that is in no group stays as it is."""
        owners = {
            member: method for method, members in zip(self.methods, self.members, strict=False) for member in members
        }
        if not any(id(tensor) in owners for tensor in tensors):
            return self
        resting = unchecked(self.methods[0], lr=0.0)
        methods = tuple(owners.get(id(tensor), resting) for tensor in tensors)
        return ParameterGroups(methods, tuple(tensor.numel() for tensor in tensors), self.step_size)

    def start(self, x0: Array) -> State:
        if len(x0) != sum(self.sizes):
            raise InputError(f"x0 has {len(x0)} entries, but the groups hold {sum(self.sizes)} parameters")
        return self.methods[0].start(x0)

    def update(self, state: State, gradient: Gradient, k: int) -> State:
        cuts = np.cumsum(self.sizes)[:-1]
        parts = zip(*(np.split(value, cuts) for value in state), strict=True)
        gradients = np.split(gradient(state[0]), cuts)
        updated = []
        for method, part, g in zip(self.methods, parts, gradients, strict=True):
            scaled = unchecked(method, lr=method.parameters["lr"] * self.step_size)
            updated.append(bind(scaled, Oracle(_constant(g)))(part, k))
        return tuple(np.concatenate(values) for values in zip(*updated, strict=True))

    @property
    def _special_steps(self) -> int:
        return max(method._special_steps for method in self.methods)


def _constant(g: Array) -> Gradient:
    return lambda _: g
