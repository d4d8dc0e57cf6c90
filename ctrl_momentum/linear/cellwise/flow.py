"""Branches and loops whose course differs from cell to cell.

NumPy goes on with only the cells that are still busy. So everything that a step reads, and that differs among the
cells, must reach it through `given` or `state`. Arrays there have the cells along their last axis.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.cellwise.arithmetic import TRACER, Value
from ctrl_momentum.linear.cellwise.trees import mapped

Step = Callable[[Any, Any], tuple[Any, Value]]


def repeat(step: Step, given: Any, state: Any, busy: Value = True, most: float = math.inf) -> Any:
    """The state after `state, busy = step(given, state)`, in each cell for as long as it is busy, or `most` times."""
    if tracer := TRACER.get():
        return tracer.repeat(step, given, state, busy, most)
    while most > 0:
        if isinstance(busy, np.ndarray):
            return _repeat_on_arrays(step, given, state, busy, most)
        if not busy:
            break
        state, busy = step(given, state)
        most -= 1
    return state


def when(condition: Value, function: Callable[..., Any], given: tuple[Any, ...], otherwise: Any) -> Any:
    """`function(*given)` in the cells where the condition holds, at no cost to the others."""
    if isinstance(condition, bool):
        return function(*given) if condition else otherwise
    return repeat(lambda given, _: (function(*given), False), given, otherwise, condition, most=1)


def in_line(tree: Any, shape: tuple[int, ...]) -> Any:
    """The tree with its arrays spread over a grid of this shape and then flattened."""

    def flattened(value: Value) -> Value:
        if not isinstance(value, (np.ndarray, np.generic)):
            return value
        return (
            value.item()
            if value.size == 1
            else (value if value.shape == shape else np.broadcast_to(value, shape)).ravel()
        )

    return mapped(flattened, tree)


def taken(tree: Any, cells: Array | slice) -> Any:
    """The values of these cells alone. What all cells share stays as it is."""
    return mapped(lambda leaf: leaf[..., cells] if isinstance(leaf, np.ndarray) and leaf.shape[-1] > 1 else leaf, tree)


def _repeat_on_arrays(step: Step, given: Any, state: Any, busy: Value, most: float) -> Any:
    # Once some cells have stopped, `whole` has every cell's state, and `state` only that of `cells`.
    cells, whole = None, None
    while most > 0 and (going := np.count_nonzero(busy)):
        if going < np.size(busy):
            kept = np.flatnonzero(busy)
            whole = _spread(state, len(busy)) if cells is None else _put(whole, cells, state)
            cells = kept if cells is None else cells[kept]
            given, state = taken((given, state), kept)
        state, busy = step(given, state)
        most -= 1
    return state if cells is None else _put(whole, cells, state)


def _spread(tree: Any, count: int) -> Any:
    """A copy in which every value has a place for each cell."""
    return mapped(lambda leaf: np.full((*np.shape(leaf)[:-1], count), float(leaf) if type(leaf) is int else leaf), tree)


def _put(whole: Any, cells: Array, part: Any) -> Any:
    mapped(lambda places, values: places.__setitem__((..., cells), values), whole, part)
    return whole
