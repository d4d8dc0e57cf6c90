"""Cut a grid into tiles: large enough to hide the cost of a call, and small enough to share out and to save."""

import itertools

import numpy as np

from ctrl_momentum.sweeps.costs import FEW_CELLS
from ctrl_momentum.sweeps.job import Job, Tile
from ctrl_momentum.sweeps.plan import Plan

# Progress moves, and a checkpoint grows, after about this long.
_TILE_NANOSECONDS = 2e8
# Each of a tile's coefficients then takes a megabyte at most.
_MAX_TILE_CELLS = 1 << 17
# The kernel advances up to this many cells together, so a tile is a multiple where it can be.
_GROUP = 32
# A tile that the kernel takes in several launches holds its states between them: 128 MB at most.
_MAX_KERNEL_VALUES = 1 << 24
# Each seed's draws are made before the kernel starts, on one thread. With more tiles, the threads share that too.
_MOST_SEEDS = 8
# NumPy needs this many runs in one state to hide its overhead.
_LEAST_ROWS = 256
# A NumPy state of this many values stays in the processor's cache.
_MAX_STATE_VALUES = 1 << 16
# The states of a tile may be a quarter of the size of the matrix that multiplies them.
_MATRIX_OVER_STATE = 4


def cut_into_tiles(plan: Plan, pieces: int) -> list[Tile]:
    """Blocks of the grid that each take a fraction of a second, and about `pieces` of them at least."""
    room = _cells_per_tile(plan, pieces)
    cuts = []
    for name, values in reversed(plan.job.axes.items()):
        size = len(values)
        length = _length_along(size, min(room, _MOST_SEEDS) if name == "seed" else room) if name in plan.together else 1
        room /= length
        cuts.append([slice(first, min(first + length, size)) for first in range(0, size, length)])
    return list(itertools.product(*reversed(cuts)))


def _cells_per_tile(plan: Plan, pieces: int) -> float:
    cells = min(_TILE_NANOSECONDS / plan.cell_nanoseconds, _MAX_TILE_CELLS, plan.job.cells / pieces)
    if plan.job.goal is None:
        return cells
    if plan.compiled:
        return max(min(cells, _MAX_KERNEL_VALUES / _values_held(plan.job)), _GROUP)
    return min(max(cells, _LEAST_ROWS), _most_rows(plan.job))


def _values_held(job: Job) -> int:
    """About how many values one run holds, in its states and its delay line."""
    assert job.goal is not None
    delay = int(np.max(job.axes.get("delay", job.sample_settings["delay"])))
    return len(job.goal.x0) * (len(job.sample_method.states) + delay)


def _most_rows(job: Job) -> float:
    """Runs in one NumPy state: what fits the cache, or more where a pass over a matrix should serve many."""
    assert job.goal is not None
    assert job.problem is not None
    size = len(job.goal.x0)
    sharing_a_pass = min(FEW_CELLS, job.problem.gradient_work(size) / size / _MATRIX_OVER_STATE)
    return max(_MAX_STATE_VALUES / size, sharing_a_pass)


def _length_along(size: int, room: float) -> int:
    """A tile's length on an axis of `size` cells, when it has room for this many."""
    most = max(int(room), 1)
    if most >= size:
        return size
    return most if most < _GROUP else most - most % _GROUP
