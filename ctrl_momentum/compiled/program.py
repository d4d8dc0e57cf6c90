"""Some steps of a run as the kernel takes them: the few kinds of step that it is compiled for, and tables of values."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.tape import Node, Untraceable

# Each kind of step is compiled. This many leave room for a first step, a warm-up and a few places in a period.
_MOST_KINDS = 8
# So few rows, as of a short period, are read over and over, which repays a copy for each cell.
_FEW_ROWS = 16


class Step(NamedTuple):
    """A tape's operations, and the places on it of what a step gives."""

    nodes: tuple[Node, ...]
    state: tuple[int, ...]
    #: For each gradient call: its point and its answer.
    queries: tuple[int, ...]
    answers: tuple[int, ...]
    #: For each call, if a tolerance is watched: a sum that is at most 1 once that is met.
    watched: tuple[int, ...]


class Traced(NamedTuple):
    """The one `Step` that all these `steps` take. Each table broadcasts to [step, *grid, coordinate]."""

    steps: Array
    step: Step
    tables: list[Array]


class Varies(NamedTuple):
    """Along which axes a table's values change."""

    by_step: bool
    by_cell: bool
    by_coordinate: bool
    #: Whether the kernel picks out each cell's values itself, on its threads. A copy of each step for each cell, as
    #: of a schedule times the step size, would take longer to make than the runs do.
    is_gathered: bool

    @classmethod
    def of(cls, table: Array) -> "Varies":
        by_cell, by_coordinate = math.prod(table.shape[1:-1]) > 1, table.shape[-1] > 1
        return cls(
            len(table) > 1, by_cell, by_coordinate, by_cell and not (by_coordinate or 1 < len(table) <= _FEW_ROWS)
        )


class Program(NamedTuple):
    steps: range
    kinds: list[Step]
    #: For each kind, its tables. Those that vary by step have a row for each step, or set of steps, that differs.
    tables: list[list[Array]]
    #: For each step, the number of its kind and its row in that kind's tables. Empty if all the steps are the same.
    order: Array


def as_table(values: Array, shape: tuple[int, ...]) -> Array:
    """`values` with as many axes as this shape, to which they must broadcast."""
    padded = (1,) * (len(shape) - values.ndim) + values.shape
    if len(padded) > len(shape) or any(length not in (1, full) for length, full in zip(padded, shape, strict=True)):
        raise Untraceable(f"an array of shape {values.shape}")
    return values.reshape(padded)


def assemble(steps: range, traces: Iterable[Traced]) -> Program:
    """Join traces that between them cover `steps`."""
    by_kind: dict[Step, list[Traced]] = {}
    for traced in traces:
        by_kind.setdefault(traced.step, []).append(traced)
        if len(by_kind) > _MOST_KINDS:
            raise Untraceable("too many kinds of step")
    order = np.empty((len(steps), 2), dtype=np.int64)
    tables = []
    for number, alike in enumerate(by_kind.values()):
        heights = [max(map(len, traced.tables), default=1) for traced in alike]
        first_row = 0
        for traced, height in zip(alike, heights, strict=True):
            order[traced.steps - steps.start, 0] = number
            order[traced.steps - steps.start, 1] = first_row + np.arange(height)
            first_row += height
        tables.append([_stacked(parts, heights) for parts in zip(*(traced.tables for traced in alike), strict=True)])
    return Program(steps, list(by_kind), tables, order)


def _stacked(parts: tuple[Array, ...], heights: list[int]) -> Array:
    """One table from its parts in several traces. A row over cells or coordinates is kept once if all have the same.

    A single number is not: that would gain nothing, and rules whose numbers repeat elsewhere could not share code.
    """
    first = parts[0]
    if len(parts) == 1 or (len(first) == 1 < first.size and all(np.array_equal(first, part) for part in parts)):
        return first
    row = np.broadcast_shapes(*{part.shape[1:] for part in parts})
    stacked, top = np.empty((sum(heights), *row)), 0
    for part, height in zip(parts, heights, strict=True):
        stacked[top : top + height] = part
        top += height
    return stacked
