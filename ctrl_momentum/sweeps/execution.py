"""Compute a job's tiles: here, on threads, or on any executor."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.sweeps.job import Job, Tile

if TYPE_CHECKING:
    from ctrl_momentum.sweeps.shipping import Parcel

Finished = Callable[[int, Array], None]
_MAX_MESSAGES = 256
_BLAS_LOCK = threading.Lock()


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread while ours have the cores. The lock keeps two sweeps from restoring out of turn."""
    from threadpoolctl import threadpool_limits

    with _BLAS_LOCK, threadpool_limits(1, user_api="blas"):
        yield


def run_here(job: Job, tiles: dict[int, Tile], finished: Finished) -> None:
    """Compute the tiles in this process. Kernels release the GIL, so plain threads use every core."""
    # Unlike numba's own threads, these survive a fork and can be used from several callers at once.
    stop, waiting, lock = np.zeros(1, dtype=bool), iter(tiles.items()), threading.Lock()

    def work() -> None:
        for number, tile in waiting:
            values = job.compute(tile, stop)
            if stop[0]:
                return
            with lock:
                finished(number, values)

    # Ctrl-C cannot reach compiled code, so this thread stays free unless the whole job is brief.
    joins = not job.compiled or job.seconds < 0.3
    helpers = (min(cores(), len(tiles)) if job.threadable else 1) - joins
    if helpers <= 0:
        work()
        return
    with nullcontext() if job.compiled else _serial_blas(), ThreadPoolExecutor(helpers) as pool:
        try:
            futures = [pool.submit(work) for _ in range(helpers)]
            if joins:
                work()
            for future in as_completed(futures):
                future.result()
        finally:
            stop[0] = True


def _compute_all(job: "Job | Parcel", tiles: list[tuple[int, Tile]]) -> list[tuple[int, Array]]:
    return [(number, job.compute(tile)) for number, tile in tiles]


def _itself(parcel: "Parcel") -> "Parcel":
    return parcel


def run_on(executor: Any, job: Job, tiles: dict[int, Tile], finished: Finished) -> None:
    """Compute the tiles on a `concurrent.futures` executor or a Dask client."""
    shared: Any = job
    if hasattr(executor, "get_executor"):
        from ctrl_momentum.sweeps.shipping import Parcel

        # As a task's result the job travels once to each worker and, unlike scattered data, outlives a lost one.
        shared, executor = executor.submit(_itself, Parcel(job), pure=False), executor.get_executor(pure=False)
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
