"""Threads that wait for work, since starting one takes as long as a small sweep."""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Linux wakes a thread on the core of the one that woke it, and leaves both there for some tens of milliseconds. So
# where threads can be held to cores, each has its own, and a caller wakes those on other cores than its own.
_CAN_PIN = hasattr(os, "sched_setaffinity")


def _usable_cores() -> list[int]:
    return list(os.sched_getaffinity(0) if _CAN_PIN else range(os.cpu_count() or 1))


def cores() -> int:
    """The cores that this process may use."""
    return len(_usable_cores())


@functools.cache
def _core_finder() -> Callable[[], int]:
    import ctypes

    return ctypes.PyDLL(None).sched_getcpu if _CAN_PIN else lambda: 0


def _pin(core: int) -> None:
    # A sandbox may forbid this, which costs only time.
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, {core})


@functools.cache
def _thread_on(core: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "ctrl_momentum", functools.partial(_pin, core) if _CAN_PIN else None)


if hasattr(os, "register_at_fork"):
    # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_thread_on.cache_clear)


def share(work: Callable[[], None], threads: int) -> None:
    """Call `work` on up to so many threads, this one among them. Each call must go on until nothing is left to do."""
    if threads == 1:
        return work()
    own_core = _core_finder()()
    other_cores = [core for core in _usable_cores() if core != own_core]
    others = [_thread_on(core).submit(work) for core in other_cores[: threads - 1]]
    try:
        return work()
    finally:
        # One that has not yet begun would find nothing, and its thread may be busy with another sweep.
        for future in others:
            if not future.cancel():
                future.result()
