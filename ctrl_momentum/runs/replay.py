"""Set a tape against the rule itself, on made-up numbers.

A rule may treat a symbol unlike a vector, or an array of parameters unlike a number: by asking for its type, summing
it, or drawing random numbers. Its tape then says something else than it does, and must not be used.
"""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.program import Step, Traced
from ctrl_momentum.compiled.tape import Node, Special
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.calling import Implicit, Oracle, State
from ctrl_momentum.methods.cells import cell_of
from ctrl_momentum.methods.schedules import Schedule, stepper

# Where to look: a share of the way along the steps and along each axis of the grid, and the size of the state. A
# threshold, such as a clip or an epsilon, shows only in states that are large or small enough.
_PROBES = ((0.5, 1.0), (1.0, 1e6), (0.0, 1e-6))
# Powers and sums round differently in the two, and a difference of nearly equal numbers magnifies that.
_ROUND_OFF = 1e-9
_ON_NUMBERS: dict[Any, Any] = {
    Special.SUM: np.sum,
    Special.MAX: np.max,
    Special.MIN: np.min,
    Special.DELAY: np.positive,
    Special.NOISE: lambda: 0.0,
    Special.DRIFT: lambda: 0.0,
    Special.NOISE_LEVEL: lambda: 1.0,
    Special.CURVATURE: lambda: 1.0,
}


def is_faithful(
    traced: Traced, method: Method, schedule: Schedule | None, prox: Implicit | None, grid: tuple[int, ...], size: int
) -> bool:
    """Whether the tape gives what single cells of `method` do. `prox` is None if the tape leaves that unknown."""
    oracle = Oracle(_answer, _answer, prox or _answer)
    # Positive, since a state may be a square or a count; and with no two entries alike.
    state = 1 + np.sin(np.arange(len(method.states) * size).reshape(-1, size) + 1) / 2
    for share, scale in _PROBES:
        row, *cell = (int(share * (length - 1)) for length in (len(traced.steps), *grid))
        tables = [table[tuple(map(min, (row, *cell), np.subtract(table.shape, 1)))] for table in traced.tables]
        single = cell_of(method, (*cell, 0)) if grid else method
        with np.errstate(all="ignore"):
            replayed = _replayed(traced.step, tables, tuple(scale * state))
            real = stepper(single, oracle, schedule)(tuple(scale * state), int(traced.steps[row]))
            if not all(map(_is_close, replayed, real)):
                return False
    return True


def _answer(point: Array, length: Any = 0.0) -> Array:
    """Stands for the answer to any call. It has both signs, and about the size of the point."""
    return point * np.cos(2.0 * np.arange(len(point)) + 1) / (1 + length)


def _replayed(step: Step, tables: list[Array], state: State) -> list[Any]:
    values: list[Any] = []
    for node in step.nodes:
        values.append(_value(node, [values[place] for place in node.operands], tables, state))
    return [values[place] for place in step.state]


def _value(node: Node, operands: list[Any], tables: list[Array], state: State) -> Any:
    if node.operation is Special.STATE:
        return state[node.number]
    if node.operation is Special.TABLE:
        return tables[node.number]
    if node.operation in (None, Special.GRADIENT, Special.BATCH_GRADIENT):
        return _answer(*operands)
    return _ON_NUMBERS.get(node.operation, node.operation)(*operands)


def _is_close(replayed: Any, real: Any) -> bool:
    both_nan = np.isnan(replayed) & np.isnan(real)
    return bool(((replayed == real) | both_nan | (abs(replayed - real) <= _ROUND_OFF * abs(real))).all())
