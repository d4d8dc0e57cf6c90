"""Threads that wait for work, since starting one takes as long as a small sweep."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "ctrl_momentum")


if hasattr(os, "register_at_fork"):
    # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(work: Callable[[], None], threads: int) -> None:
    """Call `work` on so many threads, this one among them. Each call must go on until nothing is left to do."""
    others = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        # One that has not yet begun would find nothing, and the pool may be busy with another sweep.
        for future in others:
            if not future.cancel():
                future.result()
