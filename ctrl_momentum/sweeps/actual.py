"""The values of a tile of actual runs: from the kernel where it can make them, and otherwise from the driver."""

import contextlib
import itertools

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.availability import llvm_is_available
from ctrl_momentum.compiled.tape import Untraceable
from ctrl_momentum.methods.cells import cell_of
from ctrl_momentum.runs.batched import measure_rows
from ctrl_momentum.sweeps.job import Job, Tile, shape_of

#: The conditions at several values of which the kernel can repeat a grid, in one launch.
REPEATED = frozenset({"seed", "noise", "curvature"})


def measure_tile(job: Job, tile: Tile, together: frozenset[str], compiled: bool, stop: Array, threads: int) -> Array:
    # A worker may lack LLVM although the machine that made the plan has it.
    if compiled and llvm_is_available():
        with contextlib.suppress(Untraceable):
            return _in_kernel(job, tile, together, stop, threads)
    rows = together - REPEATED
    if rows and not job.acts_by_rows:
        rows = frozenset()
    values = np.empty(shape_of(tile))
    cuts = [
        [slice(0, length)] if name in rows else [slice(i, i + 1) for i in range(length)]
        for name, length in zip(job.axes, values.shape, strict=True)
    ]
    for piece in itertools.product(*cuts):
        if stop[0]:
            break
        part = tuple(
            slice(whole.start + cut.start, whole.start + cut.stop) for whole, cut in zip(tile, piece, strict=True)
        )
        values[piece] = _in_driver(job, part, rows, stop)
    return values


def _in_driver(job: Job, tile: Tile, together: frozenset[str], stop: Array) -> Array:
    assert job.goal is not None
    settings = job.settings_over(tile, together)
    return measure_rows(
        job.method_of(settings), job.source_of(settings), shape_of(tile) if together else (), job.goal, stop
    )


def _in_kernel(job: Job, tile: Tile, together: frozenset[str], stop: Array, threads: int) -> Array:
    from ctrl_momentum.runs.compiled_runs import measure_grid

    assert job.goal is not None
    shape = shape_of(tile)
    repeated = {axis: name for axis, name in enumerate(job.axes) if name in together & REPEATED}
    settings = job.settings_over(tile, together - REPEATED) | dict.fromkeys(repeated.values(), 1)
    grid = tuple(1 if axis in repeated else length for axis, length in enumerate(shape)) if together - REPEATED else ()
    method, source = job.method_of(settings), job.source_of(settings)

    mixes_cells = grid and not (method.rowwise or job.first_step_is_elementwise)
    start = source.state_from(cell_of(method, (0,) * (len(grid) + 1)) if mixes_cells else method, job.goal.x0)
    meshes = (
        np.meshgrid(*(job.axes[name][tile[axis]] for axis, name in repeated.items()), indexing="ij") if repeated else ()
    )
    swept = {name: mesh.ravel() for name, mesh in zip(repeated.values(), meshes, strict=True)}
    values = measure_grid(method, source, grid, start, job.goal, swept, stop, threads)

    order = [*repeated, *(axis for axis in range(len(shape)) if axis not in repeated)]
    return values.reshape([shape[axis] for axis in order]).transpose(np.argsort(order) if repeated else order)
