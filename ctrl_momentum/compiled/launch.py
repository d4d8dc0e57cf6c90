"""Hand programs and a problem to the kernel, and read back what became of each cell."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.gradients import arguments_of, loop_of, residual_rows
from ctrl_momentum.compiled.kernel import kernel_for
from ctrl_momentum.compiled.layout import STATUS_ROWS, Design, table_name
from ctrl_momentum.compiled.machine import WIDTH
from ctrl_momentum.compiled.program import Program, Varies, as_table
from ctrl_momentum.compiled.steps import bound_tables, can_write
from ctrl_momentum.compiled.tape import Untraceable
from ctrl_momentum.compiled.threads import share
from ctrl_momentum.methods.base import State
from ctrl_momentum.problems.forms import GradientForm, RowsForm

_FLOAT_BYTES, _CACHE_LINE_BYTES = 8, 64
# A group spans so many rows of the grid.
_PATCH_ROWS = 4
# A sweep has few shapes of tile, and few of table. Each takes a megabyte at most.
_GRIDS_KEPT = 16


class Task(NamedTuple):
    """What to compute, and when a run may end early."""

    size: int
    steps: int
    delay: int
    check_every: int
    #: A run diverges past `growth_limit` times `scale`, or times its first iterate if that is greater, up to a bound.
    scale: float
    greatest_scale: float
    growth_limit: float
    #: States this small are flushed to zero.
    tiny: float
    target: Array
    #: A run that stays this near the target has only round-off left. No distance is negative.
    settled: float = -1.0


class Kept(NamedTuple):
    """Rows for a single run's iterate and last query point, at every `keep`-th step."""

    keep: int
    iterates: Array
    queries: Array


class Launch:
    """The runs of a grid's cells, dealt into groups that advance together. An empty grid is a single run.

    The whole grid is run `repeats` times, each with the seed, noise and curvature that `advance` is handed for it.
    """

    def __init__(
        self,
        grid: tuple[int, ...],
        start: State,
        task: Task,
        gradient: GradientForm,
        batch_gradient: RowsForm | None = None,
        kept: Kept | None = None,
        repeats: int = 1,
    ) -> None:
        self.grid, self.task, self.cells = grid, task, math.prod(grid)
        self.width = WIDTH if self.cells > 1 else 1
        self.groups = -(-self.cells // self.width)
        self.repeats, self._residual_rows = repeats, residual_rows(batch_gradient or gradient)
        self._values = np.full((repeats, self.groups * self.width), np.nan)
        self._arguments = {**task._asdict(), "groups": repeats * self.groups, "grid_groups": self.groups}
        self._arguments["values"] = self._values
        self._arguments |= arguments_of(gradient, "gradient") | (kept._asdict() if kept else {})
        if isinstance(gradient, RowsForm):
            self._arguments["gradient.rows"] = len(gradient.y)
        if batch_gradient:
            self._arguments |= arguments_of(batch_gradient, "batch")
        tables = [as_table(np.asarray(part, dtype=float), (1, *grid, task.size)) for part in start]
        varies = tuple([self._hand_over(f"start {number}", table) for number, table in enumerate(tables)])
        loops = loop_of(gradient), batch_gradient and loop_of(batch_gradient)
        self._design = Design((), (), varies, *loops, kept is not None, task.check_every, self.width)
        self._records: Array | None = None

    @property
    def values(self) -> Array:
        """As [repeat, *grid]: the last distance from the target, or the steps to the tolerance. NaN until known."""
        return self._values.take(_lanes_of_cells(self.grid, self.width), axis=1, mode="clip")

    def single_run(self) -> tuple[Array, State]:
        """The status and the state of a single run."""
        assert self._records is not None
        size, order = self.task.size, self._design.order
        return self._records[:STATUS_ROWS], tuple(
            self._records[STATUS_ROWS:][: order * size].reshape(order, size).copy()
        )

    def advance(self, program: Program, conditions: dict[str, Any], threads: int = 1) -> None:
        """Take the program's steps, which follow those made so far. `conditions` has their noise, batches and drift."""
        design = self._design_for(program)
        kernel, size = kernel_for(design), self.task.size
        record_rows = design.record_rows(size, self.task.delay)
        groups = self.repeats * self.groups
        is_whole_run = len(program.steps) == self.task.steps + design.watches
        # A grid that takes all its steps at once needs a record only for the group that a thread is at.
        if self._records is None and (groups == 1 or not is_whole_run):
            self._records = _aligned(groups * record_rows * self.width)
        shared = self._arguments | conditions
        shared |= {"first": program.steps.start, "end": program.steps.stop, "order": program.order}
        shared["next_group"] = np.zeros(1, dtype=np.int64)

        def take_groups() -> None:
            is_lasting = self._records is not None
            records = self._records if is_lasting else _aligned(record_rows * self.width)
            own = {
                "work": _aligned(design.work_rows(size) * self.width),
                "residuals": _aligned(self._residual_rows * self.width),
            }
            kernel(shared | own | {"records": records, "record_rows": record_rows * is_lasting})

        share(take_groups, min(threads, groups))

    def _design_for(self, program: Program) -> Design:
        calls = {len(step.queries) for step in (*program.kinds, *self._design.kinds)}
        if len(calls) > 1 or 0 in calls or not all(map(can_write, program.kinds)):
            raise Untraceable("steps with no call, or unequal calls, or an operation that lanes lack")
        for step, own in zip(program.kinds, program.tables, strict=True):
            if any(np.isnan(own[number]).any() for number in bound_tables(step)):
                raise Untraceable("a bound that is NaN")
        tables = [
            tuple([self._hand_over(table_name(kind, number), table) for number, table in enumerate(own)])
            for kind, own in enumerate(program.tables)
        ]
        self._design = self._design._replace(kinds=tuple(program.kinds), tables=tuple(tables))
        return self._design

    def _hand_over(self, name: str, table: Array) -> Varies:
        """Make a table, which is as [row, *grid, coordinate], the argument of this name."""
        varies = Varies.of(table)
        if varies.is_gathered:
            places = _places(self.grid, self.width, table.shape[1:-1])
            self._arguments |= {f"{name}.places": places, f"{name}.columns": table.size // len(table)}
        if varies.by_cell and not varies.is_gathered:
            self._arguments[name] = self._dealt(table)
        else:
            self._arguments[name] = np.ascontiguousarray(table) if any(varies) else table.item()
        self._arguments[f"{name}.rows"] = len(table)
        return varies

    def _dealt(self, table: Array) -> Array:
        """As [group, row, coordinate, lane]. The last cell fills the spare lanes."""
        rows, coordinates = len(table), table.shape[-1]
        dealt = _aligned(self.groups * rows * coordinates * self.width)
        dealt = dealt.reshape(self.groups, rows, coordinates, self.width)
        places = _places(self.grid, self.width, table.shape[1:-1])
        by_cell = table.reshape(rows, -1, coordinates).take(places, axis=1, mode="clip")
        dealt[...] = by_cell.transpose(1, 0, 3, 2)
        return dealt


@functools.lru_cache(_GRIDS_KEPT)
def _places(grid: tuple[int, ...], width: int, shape: tuple[int, ...]) -> Array:
    """As [group, lane]: where each lane's cell is in an array of this shape, which broadcasts to the grid.

    A group runs until its last cell has ended, so it is a patch of neighbours, which tend to diverge together.
    """
    places = np.broadcast_to(np.arange(math.prod(shape), dtype=np.int64).reshape(shape), grid).squeeze()
    if places.ndim > 1:
        rows = places.reshape(-1, places.shape[-1])
        whole = len(rows) // _PATCH_ROWS * _PATCH_ROWS
        bands = rows[:whole].reshape(-1, _PATCH_ROWS, rows.shape[1]).swapaxes(1, 2)
        places = np.concatenate([bands.ravel(), rows[whole:].ravel()])
    return np.pad(places.ravel(), (0, -places.size % width), mode="edge").reshape(-1, width)


@functools.lru_cache(_GRIDS_KEPT)
def _lanes_of_cells(grid: tuple[int, ...], width: int) -> Array:
    """The reverse of `_places`."""
    cells = math.prod(grid)
    lanes = np.empty(cells, dtype=np.intp)
    lanes[_places(grid, width, grid).ravel()[:cells]] = np.arange(cells)
    return lanes.reshape(grid)


def _aligned(count: int) -> Array:
    """Room for floats that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(count + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // _FLOAT_BYTES
    return buffer[start : start + count]
