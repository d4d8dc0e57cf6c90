"""One step of a linear rule as matrices, with a port for each call."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.forms import LinearForm, Row


def answer(port: int) -> int:
    """The variable that stands for the answer to a step's call of this number. States count from 0 upwards."""
    return -1 - port


#: The answer to the first call, which for most rules is the only one.
GRADIENT = answer(0)


class Port(NamedTuple):
    """One call: to "gradient", "resolvent" or "prox", at this `argument`. The last two take a step of some `length`.

    Where the tracer is asked for them, "clip", "sign" and "tanh" are ports too. Their values lie within `bounds`.
    """

    kind: str
    argument: Row
    length: Any = 0
    bounds: tuple[float, float] | None = None

    def gain(self, curvature: Any) -> Any:
        """The answer over the argument, on a quadratic with its minimiser at 0."""
        return curvature if self.kind == "gradient" else 1 / (1 + self.length * curvature)


class Blocks(NamedTuple):
    """state⁺ = A·state + B·answers, and arguments = C·state + D·answers. D is strictly lower triangular."""

    A: Array
    B: Array
    C: Array
    D: Array


@dataclass(frozen=True, eq=False)
class Realization:
    """A linear rule as state⁺ = A·state + B·u, where each u is the slope at a point of C·state + D·u.

    There is one u for each of `ports`, the calls of a step in their order. D is lower triangular, with a diagonal only
    at implicit ports. The iterate is the first state. With array-valued parameters the matrices gain the grid's axes
    in front.
    """

    states: tuple[str, ...]
    rows: tuple[Row, ...]
    ports: tuple[Port, ...]

    @classmethod
    def from_matrices(cls, states: tuple[str, ...], A: Array, B: Array, C: Array) -> "Realization":
        """The rule with one gradient call and these matrices, which may have a grid's axes in front."""
        return cls(states, (), (Port("gradient", {}),)).with_blocks(states, Blocks(A, B, C, 0 * C[..., :1]))

    def with_blocks(self, states: tuple[str, ...], blocks: Blocks) -> "Realization":
        """A rule with the same kinds of call, and other matrices."""
        variables = [*range(blocks.A.shape[-1]), *map(answer, range(len(self.ports)))]

        def sparse(*parts: Array) -> tuple[Row, ...]:
            matrix = np.concatenate(parts, axis=-1)
            rows = matrix.tolist() if matrix.ndim == 2 else np.moveaxis(matrix, (-2, -1), (0, 1))
            return tuple(
                {j: weight for j, weight in zip(variables, row, strict=True) if np.any(weight)} for row in rows
            )

        arguments = sparse(blocks.C, blocks.D)
        ports = tuple(port._replace(argument=row) for port, row in zip(self.ports, arguments, strict=True))
        return Realization(states, sparse(blocks.A, blocks.B), ports)

    @property
    def order(self) -> int:
        return len(self.rows)

    @property
    def port_names(self) -> tuple[str, ...]:
        """The kind of each call, numbered where there are several of a kind."""
        kinds = self.kinds
        return tuple(kind + f"_{kinds[:i].count(kind) + 1}" * (kinds.count(kind) > 1) for i, kind in enumerate(kinds))

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(port.kind for port in self.ports)

    @property
    def query(self) -> Row:
        """The first call's argument."""
        return self.ports[0].argument

    @property
    def A(self) -> Array:
        return self.in_slopes.blocks.A

    @property
    def B(self) -> Array:
        return self.in_slopes.blocks.B

    @property
    def C(self) -> Array:
        return self.in_slopes.blocks.C

    @property
    def D(self) -> Array:
        return self.in_slopes.blocks.D

    @cached_property
    def blocks(self) -> Blocks:
        """The matrices in terms of what each call returns, which is what a delay holds back."""
        order = self.order
        top, bottom = self.matrix[..., :order, :], self.matrix[..., order:, :]
        return Blocks(top[..., :order], top[..., order:], bottom[..., :order], bottom[..., order:])

    @cached_property
    def matrix(self) -> Array:
        """The `blocks` as one, from the state and the answers to the next state and the arguments."""
        rows, order = (*self.rows, *(port.argument for port in self.ports)), self.order
        weights = [weight for row in rows for weight in row.values()]
        grid = np.broadcast_shapes(*{weight.shape for weight in weights if isinstance(weight, np.ndarray)})
        zero = next((type(weight)(0) for weight in weights if isinstance(weight, Fraction | complex)), 0.0)
        matrix = np.full((*grid, len(rows), len(rows)), zero)
        for i, row in enumerate(rows):
            for variable, weight in row.items():
                matrix[..., i, variable if variable >= 0 else order + answer(variable)] = weight
        return matrix

    @property
    def in_slopes(self) -> "Realization":
        """The same step with every call a gradient: an implicit one returns its argument less length times slope."""
        if all(port.kind == "gradient" for port in self.ports):
            return self
        signals = {state: LinearForm({state: 1}) for state in range(self.order)}

        def substituted(row: Row) -> LinearForm:
            return sum((signals[variable] * weight for variable, weight in row.items()), LinearForm({}))

        ports = []
        for number, port in enumerate(self.ports):
            slope = LinearForm({answer(number): 1})
            point = substituted(port.argument) - slope * port.length
            signals[answer(number)] = slope if port.kind == "gradient" else point
            ports.append(Port("gradient", point.row))
        return Realization(self.states, tuple(substituted(row).row for row in self.rows), tuple(ports))


def is_single_loop(cycle: list[Realization]) -> bool:
    """Whether these steps of one period are a single step with a single gradient call."""
    return len(cycle) == 1 and cycle[0].kinds == ("gradient",)
