"""Rough costs of a sweep, in nanoseconds. They size tiles and choose what to compile, and never decide a value."""

import math
from typing import NamedTuple

from ctrl_momentum.runs.eligibility import kernel_calls, kernel_work
from ctrl_momentum.sweeps.evaluation import ONE_CELL_AT_A_TIME, Route
from ctrl_momentum.sweeps.job import Job

#: A grid with fewer cells than this fills only a few of the kernel's groups, and cannot be shared among threads.
FEW_CELLS = 128

# One cell that needs an iterative solver or a search of its own.
_SEARCHED_CELL = 1e7
# One multiplication for one cell: in the kernel's registers, and in BLAS.
_KERNEL_PRODUCT, _BLAS_PRODUCT = 0.02, 0.05
# Tracing and storing one cell's coefficients for a further step of a period. This keeps a tile's memory in bounds.
_PHASE = 50
# Updating one value of a NumPy state.
_STATE_VALUE = 2
# Python's part of a step: for a cell whose gradient is called alone, and for a whole tile of rows.
_CELL_STEP, _TILE_STEP = 3000, 5000
# A gradient is a product with a large matrix if it takes this many multiplications, and this many for each unknown.
_LARGE_GRADIENT, _LARGE_ROW = 100_000, 10


class Costs(NamedTuple):
    """The time for one cell in compiled code, infinite if there is none for it; and the time without."""

    compiled: float
    plain: float
    #: What plain code takes however few the cells are.
    plain_overhead: float = 0.0


def estimate_costs(job: Job, route: Route, together: frozenset[str]) -> Costs:
    if route in ONE_CELL_AT_A_TIME:
        return Costs(math.inf, _SEARCHED_CELL)
    return _run_costs(job, together)


def _run_costs(job: Job, together: frozenset[str]) -> Costs:
    assert job.goal is not None
    assert job.problem is not None
    method, size, steps = job.sample_method, len(job.goal.x0), max(job.goal.steps, 1)
    gradient_work = job.problem.gradient_work(size)

    # With a large matrix and few cells, the kernel's spare lanes cost more than it gains on BLAS.
    suits_blas = gradient_work > max(_LARGE_GRADIENT, _LARGE_ROW * size) and job.cells < FEW_CELLS
    compiled_step = math.inf
    if together and not suits_blas:
        compiled_step = _KERNEL_PRODUCT * kernel_work(method, job.source_of(job.sample_settings), size)

    plain_step = _BLAS_PRODUCT * gradient_work + _STATE_VALUE * size * len(method.states)
    if not (together and job.problem.rowwise):
        plain_step += _CELL_STEP
    if compiled_step == math.inf:
        return Costs(math.inf, plain_step * steps, _TILE_STEP * job.goal.steps)
    calls = kernel_calls(method)
    compiled = compiled_step * steps + _PHASE * (method.period - 1)
    return Costs(compiled, plain_step * calls * steps, _TILE_STEP * calls * job.goal.steps)
