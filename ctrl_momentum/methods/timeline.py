"""The matrices of every step of a run under a schedule, traced for many steps at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.calling import Implicit, Oracle
from ctrl_momentum.methods.many_steps import FEW_STEPS, ROUND_OFF, ManySteps
from ctrl_momentum.methods.realization import Port
from ctrl_momentum.methods.schedules import Schedule, stepper
from ctrl_momentum.methods.tracing import trace_step

#: The most numbers that the matrices of all steps may hold: 800 MB.
MAX_ENTRIES = 10**8


class StepMatrix(NamedTuple):
    """What `predict` reads of a `Realization`. Its ports have no arguments, since the matrix holds those."""

    matrix: Array
    ports: tuple[Port, ...]
    kinds: tuple[str, ...]


class _Group(NamedTuple):
    """Steps that make the same calls, with a matrix and a row of the calls' lengths for each."""

    steps: Array
    kinds: tuple[str, ...]
    matrices: Array
    lengths: Array


class Timeline:
    """The first `steps` steps of `method` under `schedule`."""

    def __init__(self, method: Method, schedule: Schedule | None, steps: int) -> None:
        self.method, self.schedule, self.steps = method, schedule, steps
        if steps * trace_step(method, 0, schedule).matrix.size > MAX_ENTRIES:
            raise InputError(
                f"the matrices of {steps:,} steps of {method} hold over {MAX_ENTRIES:,} numbers; take fewer"
            )
        many = ManySteps(method, schedule, range(steps))
        #: The value of each scheduled parameter at each step.
        self.parameters = many.parameters
        self._groups = list(many.traced(self._together, self._one_by_one))

    def __iter__(self) -> Iterator[Any]:
        """Each step in turn, as a `StepMatrix`."""
        owners, each = np.empty(self.steps, dtype=int), []
        for number, group in enumerate(self._groups):
            owners[group.steps] = number
            each.append(_steps_of(group))
        return (next(each[number]) for number in owners.tolist())

    def coefficients(self) -> Array:
        """A row for each step, which is the same for two steps only if they do the same."""
        width = max(group.matrices[0].size + group.lengths[0].size for group in self._groups)
        table = np.zeros((self.steps, width))
        for group in self._groups:
            rows = np.hstack([group.matrices.reshape(len(group.steps), -1), group.lengths])
            table[group.steps, : rows.shape[1]] = rows
        return table

    def frozen(self, k: int) -> Method:
        """The rule that repeats step k for ever."""
        return FrozenStep(self.method, self.schedule, k)

    def _together(self, steps: Array, method: Method, k: Any) -> _Group | None:
        rule = trace_step(method, k)
        matrices = np.broadcast_to(rule.matrix, (len(steps), *rule.matrix.shape[-2:]))
        lengths = np.array([np.broadcast_to(port.length, len(steps)) for port in rule.ports], dtype=float)
        group = _Group(steps, rule.kinds, matrices, lengths.reshape(-1, len(steps)).T)
        return group if self._matches_single_steps(group) else None

    def _matches_single_steps(self, group: _Group) -> bool:
        places = np.linspace(0, len(group.steps) - 1, FEW_STEPS).astype(int)
        alone, *others = self._one_by_one(group.steps[places])
        pairs = (alone.matrices, group.matrices[places]), (alone.lengths, group.lengths[places])
        same_calls = not others and alone.kinds == group.kinds
        return same_calls and all(np.allclose(one, other, rtol=ROUND_OFF, atol=0) for one, other in pairs)

    def _one_by_one(self, steps: Array) -> list[_Group]:
        by_calls: dict[tuple[str, ...], list[Any]] = {}
        for k in steps.tolist():
            rule = trace_step(self.method, k, self.schedule)
            if rule.matrix.ndim != 2:
                raise NotLinearError(f"{self.method} treats its coordinates differently, so it has no one loop")
            by_calls.setdefault(rule.kinds, []).append((k, rule.matrix, [port.length for port in rule.ports]))
        columns = {kinds: [np.array(part) for part in zip(*rows, strict=True)] for kinds, rows in by_calls.items()}
        return [_Group(ks, kinds, matrices, lengths) for kinds, (ks, matrices, lengths) in columns.items()]


def _steps_of(group: _Group) -> Iterator[StepMatrix]:
    ports: tuple[Port, ...] = ()
    former = None
    for matrix, lengths in zip(group.matrices, group.lengths.tolist(), strict=True):
        if lengths != former:
            former = lengths
            ports = tuple(Port(kind, {}, length) for kind, length in zip(group.kinds, lengths, strict=True))
        yield StepMatrix(matrix, ports, group.kinds)


@dataclass(frozen=True, eq=False)
class FrozenStep(Method):
    """Step `k` of a rule, over and over."""

    rule: Method
    schedule: Any
    k: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", self.rule.states)

    def update(self, state: State, gradient: Gradient, resolvent: Implicit) -> State:
        return stepper(self.rule, Oracle(gradient, resolvent), self.schedule)(state, self.k)

    def start(self, x0: Array) -> State:
        return self.rule.start(x0)

    def __str__(self) -> str:
        return f"{self.rule} frozen at step {self.k}"

    @classmethod
    def parameter_names(cls) -> list[str]:
        return []
