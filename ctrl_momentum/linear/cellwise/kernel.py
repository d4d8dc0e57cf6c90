"""A formula as machine code that takes several cells at a time."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.machine import WIDTH, Index, Routine
from ctrl_momentum.compiled.threads import share
from ctrl_momentum.linear.cellwise.arithmetic import TRACER, Value
from ctrl_momentum.linear.cellwise.tracer import Tracer
from ctrl_momentum.linear.cellwise.trees import leaves, mapped

# Two registers for each value. These formulas keep many values at once, and more lanes would only spill them.
_WIDTH = WIDTH // 2 if WIDTH > 8 else WIDTH
# With shorter rows than this, too many lanes would overlap, and the cells are taken in one line.
_LEAST_COLUMNS = 4 * _WIDTH
# A thread takes so many cells of a row at a time.
_PIECE = 512
# In seconds: a call that repays waking other threads.
_WORTH_SHARING = 3e-4


class Kernel:
    """`formula` takes one value for each of so many inputs, and gives a tree of floats.

    The cells are taken as a table, so that an input that differs only by row, or only by column, need not be spread.
    """

    def __init__(self, formula: Callable[[list[Any]], Any], inputs: int) -> None:
        self._inputs = inputs
        routine = Routine(_WIDTH)
        tracer, rows, columns = Tracer(routine), routine.count("rows"), routine.count("columns")
        pieces_in_row = (columns + (_PIECE - 1)) // _PIECE
        with routine.repeat() as leave_if:
            piece = routine.array("pieces taken").take_next()
            leave_if(piece >= rows * pieces_in_row)
            row, start = piece // pieces_in_row, piece % pieces_in_row * _PIECE
            with routine.loop(start, (start + _PIECE).at_most(columns), _WIDTH) as first:
                # The last lanes of a row overlap those before them, rather than pass its end.
                results = self._write_cells(formula, tracer, row, first.at_most(columns - _WIDTH))
        self._code, self._cell_seconds = routine.compile(), math.inf
        self._results, self._outputs = mapped(lambda _: None, results), len(leaves(results))
        self._scratch_size, self._constants = tracer.scratch_vectors * _WIDTH, np.array(tracer.constants, dtype=float)

    def _write_cells(self, formula: Callable[[list[Any]], Any], tracer: Tracer, row: Index, column: Index) -> Any:
        routine = tracer.routine
        floats, layout = routine.table("floats"), routine.table("layout")
        places = [map(layout.integer, range(3 * number, 3 * number + 3)) for number in range(self._inputs)]
        given = [(floats + start + row * by_row + column * by_column)[0] for start, by_row, by_column in places]
        token = TRACER.set(tracer)
        try:
            results = formula(given)
        finally:
            TRACER.reset(token)
        for number, result in enumerate(leaves(results)):
            (routine.array("out") + (routine.count("rows") * number + row) * routine.count("columns") + column)[0] = (
                result
            )
        return results

    def __call__(self, values: list[Value], shape: tuple[int, ...], threads: int) -> Any:
        """The results for inputs that broadcast to this shape."""
        cells = math.prod(shape)
        if shape[-1] < _LEAST_COLUMNS:
            rows, columns = 1, max(cells, _WIDTH)
            floats, layout = _in_one_row(values, shape, columns)
        else:
            rows, columns = cells // shape[-1], shape[-1]
            floats, layout = _by_rows(values, shape)
        out = np.empty((self._outputs, rows * columns))
        arguments = {"rows": rows, "columns": columns, "floats": floats, "layout": layout, "out": out}
        arguments |= {"constants": self._constants, "pieces taken": np.zeros(1, np.int64)}
        began, threads = time.perf_counter(), threads if cells * self._cell_seconds > _WORTH_SHARING else 1
        share(lambda: self._code({**arguments, "scratch": np.empty(self._scratch_size)}), threads)
        self._cell_seconds = (time.perf_counter() - began) * threads / cells
        results = iter(out)
        return mapped(lambda _: next(results)[:cells].reshape(shape), self._results)


# These two give the inputs' floats in one array, and a layout with three numbers for each input: where it starts, and
# how far apart its floats are from row to row, and from column to column.


def _in_one_row(values: list[Value], shape: tuple[int, ...], columns: int) -> tuple[Array, Array]:
    cells, floats = math.prod(shape), np.empty((len(values), columns))
    grids = floats[:, :cells].reshape(len(values), *shape)
    for number, value in enumerate(values):
        grids[number] = value
    # Spare lanes repeat the last cell, so that they take no longer than it does.
    floats[:, cells:] = floats[:, cells - 1 : cells]
    return floats, np.array([(number * columns, 0, 1) for number in range(len(values))], np.int64)


def _by_rows(values: list[Value], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """An input that is the same along a row takes one vector for it, and one that all rows share takes one row."""
    layout, shapes, end = [], [], 0
    for value in values:
        size, columns = (value.size, value.shape[-1]) if isinstance(value, np.ndarray) and value.ndim else (1, 1)
        shapes.append((*(shape[:-1] if size > columns else ()), max(columns, _WIDTH)))
        layout.append((end, shapes[-1][-1] * (size > columns), columns > 1))
        end += math.prod(shapes[-1])
    floats = np.empty(end)
    for value, (start, _, _), own in zip(values, layout, shapes, strict=True):
        floats[start : start + math.prod(own)].reshape(own)[...] = value
    return floats, np.array(layout, np.int64)
