"""Rough costs of actual runs, in nanoseconds. They size tiles and choose what to compile, and never decide a value."""

import math

from ctrl_momentum.compiled.availability import llvm_is_available
from ctrl_momentum.sweeps.actual import REPEATED
from ctrl_momentum.sweeps.job import Job

#: A grid with fewer cells than this fills only a few of the kernel's groups, and cannot be shared among threads.
FEW_CELLS = 128

# Loading LLVM and compiling a kernel take about this long.
_WORTH_COMPILING = 1.5e8
# A sweep like an earlier one is probably one of many, so it is compiled if it takes this share of that. Under it, the
# kernel's set-up takes as long as NumPy does.
_SHARE_IF_REPEATED = 1 / 200
# The kinds of sweep that this process has made.
_SEEN: set[tuple[str, ...]] = set()

# One operation for one cell: in the kernel's lanes, in its single run, and in BLAS.
_KERNEL_OPERATION, _SINGLE_OPERATION, _BLAS_PRODUCT = 0.025, 0.3, 0.05
# Tracing a rule and handing it to the kernel.
_LAUNCH = 3e5
# Updating one value of a NumPy state.
_STATE_VALUE = 2
# Python's part of a step: for a cell that is stepped or whose gradient is called alone, and for a tile of rows.
_CELL_STEP, _TILE_STEP = 3000, 5000
# A gradient is a product with a large matrix if it takes this many multiplications, and this many for each unknown.
_LARGE_GRADIENT, _LARGE_ROW = 100_000, 10


def run_pace(job: Job, together: frozenset[str], is_portable: bool) -> tuple[bool, float]:
    """Whether to compile, and the time that a cell then takes.

    A plan that `is_portable` goes to an executor or a checkpoint, so it must not depend on what this process has done.
    """
    assert job.goal is not None
    assert job.problem is not None
    size, steps, batch_size = len(job.goal.x0), job.goal.updates, job.sample_settings["batch_size"]
    gradient_work = 2 * size * batch_size if batch_size else job.problem.gradient_work(size)
    launches = job.cells_apart(together)

    plain_step = _BLAS_PRODUCT * gradient_work + _STATE_VALUE * size * len(job.sample_method.states)
    plain_step += _TILE_STEP * launches / job.cells
    by_rows = together and (job.sample_method.rowwise or job.first_step_is_elementwise)
    if not (by_rows and job.problem.rowwise):
        plain_step += _CELL_STEP
    plain = plain_step * max(steps, 1)

    # With a large matrix and few cells, the kernel's spare lanes cost more than it gains on BLAS.
    suits_blas = gradient_work > max(_LARGE_GRADIENT, _LARGE_ROW * size) and job.cells / launches < FEW_CELLS
    if suits_blas or not (steps and _repays(job, plain * job.cells, is_portable) and llvm_is_available()):
        return False, plain
    operation = _KERNEL_OPERATION if job.cells > launches else _SINGLE_OPERATION
    compiled = operation * _kernel_work(job) * steps + _LAUNCH * job.cells_apart(together | REPEATED) / job.cells
    return (True, compiled) if compiled < math.inf else (False, plain)


def _repays(job: Job, plain: float, is_portable: bool) -> bool:
    kind = job.kind.__qualname__, type(job.problem).__name__, job.metric, *job.axes
    is_repeated = kind in _SEEN and not is_portable
    _SEEN.add(kind)
    return plain > _WORTH_COMPILING * (_SHARE_IF_REPEATED if is_repeated else 1)


def _kernel_work(job: Job) -> float:
    from ctrl_momentum.runs.compiled_runs import kernel_work

    assert job.goal is not None
    method, source = job.sample_method, job.sample_source
    return kernel_work(method, source, source.state_from(method, job.goal.x0), job.goal.tolerance)
