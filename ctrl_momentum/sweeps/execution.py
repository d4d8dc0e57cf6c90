"""Compute a job's tiles: here, on threads, or on any executor."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.compiled.threads import cores
from ctrl_momentum.sweeps.costs import FEW_CELLS
from ctrl_momentum.sweeps.job import Tile
from ctrl_momentum.sweeps.plan import Plan

if TYPE_CHECKING:
    from ctrl_momentum.sweeps.shipping import Parcel

Finished = Callable[[int, Array], None]
#: For an executor or a checkpoint, whose tiles must not depend on this machine's cores.
PORTABLE_PIECES = 16
# Tiles go to an executor in at most this many tasks, since each task has a cost of its own.
_MAX_MESSAGES = 256
# In seconds: a job that repays starting a thread, and one that repays the calls for more tiles than cores.
_WORTH_A_THREAD, _WORTH_BALANCING = 5e-4, 5e-3
# In seconds: a tile that repays waking a thread that waits.
_WORTH_WAKING = 6e-4
# Cells differ in cost, so with several tiles each the cores finish at about the same time.
_TILES_PER_CORE = 4
# On a state of fewer values, NumPy holds the GIL for most of a step.
_THREADED_VALUES = 20_000
# In seconds: how long Ctrl-C may go unanswered.
_BRIEF = 0.3
_BLAS_LOCK = threading.Lock()


def _gains_from_threads(plan: Plan) -> bool:
    """Whether threads help, and are safe: a user's own gradient may not be."""
    if plan.compiled:
        return plan.seconds > _WORTH_A_THREAD
    job = plan.job
    if job.goal is None or job.problem is None or not (plan.together and job.problem.rowwise):
        return False
    return job.cells >= FEW_CELLS and job.cells * len(job.goal.x0) > _THREADED_VALUES


def pieces_here(plan: Plan) -> int:
    """How many tiles it takes to keep this machine's cores busy."""
    if plan.shares_tiles or not _gains_from_threads(plan):
        return 1
    return cores() * (1 if plan.seconds < _WORTH_BALANCING else _TILES_PER_CORE)


@contextmanager
def _serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread while ours have the cores. The lock keeps two sweeps from restoring out of turn."""
    with ExitStack() as limits:
        # Without threadpoolctl the two kinds of thread compete, which costs only time.
        with suppress(ImportError):
            from threadpoolctl import threadpool_limits

            limits.enter_context(_BLAS_LOCK)
            limits.enter_context(threadpool_limits(1, user_api="blas"))
        yield


def run_here(plan: Plan, tiles: dict[int, Tile], finished: Finished) -> None:
    """Compute the tiles in this process. Kernels release the GIL, so plain threads use every core."""
    stop, waiting, lock = np.zeros(1, dtype=bool), iter(tiles.items()), threading.Lock()

    def work(threads: int = 1) -> None:
        for number, tile in waiting:
            values = plan.compute(tile, stop, threads)
            if stop[0]:
                return
            with lock:
                finished(number, values)

    if plan.shares_tiles and len(tiles) < cores() * _TILES_PER_CORE:
        work(cores() if plan.seconds > _WORTH_WAKING * len(tiles) else 1)
        return
    # Ctrl-C cannot reach compiled code, so this thread stays free unless the whole job is brief.
    joins = not plan.compiled or plan.seconds < _BRIEF
    threads = min(cores(), len(tiles)) if _gains_from_threads(plan) else 1
    extra_threads = threads - joins
    if extra_threads <= 0:
        work()
        return
    with nullcontext() if plan.compiled else _serial_blas(), ThreadPoolExecutor(extra_threads) as pool:
        try:
            futures = [pool.submit(work) for _ in range(extra_threads)]
            if joins:
                work()
            for future in as_completed(futures):
                future.result()
        finally:
            stop[0] = True


def _compute_all(plan: "Plan | Parcel", tiles: list[tuple[int, Tile]]) -> list[tuple[int, Array]]:
    return [(number, plan.compute(tile)) for number, tile in tiles]


def _itself(parcel: "Parcel") -> "Parcel":
    return parcel


def run_on(executor: Any, plan: Plan, tiles: dict[int, Tile], finished: Finished) -> None:
    """Compute the tiles on a `concurrent.futures` executor or a Dask client."""
    shared: Any = plan
    if hasattr(executor, "get_executor"):
        from ctrl_momentum.sweeps.shipping import Parcel

        # As a task's result the job travels once to each worker and, unlike scattered data, outlives a lost one.
        shared, executor = executor.submit(_itself, Parcel(plan), pure=False), executor.get_executor(pure=False)
    elif not isinstance(executor, Executor):
        raise InputError(
            f"executor is a {type(executor).__name__}; give a concurrent.futures executor or a Dask client"
        )
    numbered, size = list(tiles.items()), -(-len(tiles) // _MAX_MESSAGES) or 1
    futures = [executor.submit(_compute_all, shared, numbered[i : i + size]) for i in range(0, len(numbered), size)]
    try:
        for future in as_completed(futures):
            for number, values in future.result():
                finished(number, values)
    except CancelledError as error:
        raise ConnectionError(
            "the executor dropped the sweep; check that it still runs, and that a Dask scheduler and its workers "
            "have this version of ctrl_momentum"
        ) from error
    finally:
        for future in futures:
            future.cancel()
