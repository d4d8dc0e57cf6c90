"""One run, with its iterates kept."""

import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, whole
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.calling import is_built_in
from ctrl_momentum.runs.driver import MAX_STEPS, Driver
from ctrl_momentum.runs.run import CHECK_EVERY, Run, divergence_limit, run_scale
from ctrl_momentum.runs.source import Answers, GradientSource

MAX_KEPT_VALUES = 5 * 10**8


class Record:
    """The arrays that a run fills: every `keep`-th iterate and query point, and the last iterate."""

    def __init__(self, x0: Array, steps: int, keep: int | None) -> None:
        self.steps = whole("steps", steps, most=MAX_STEPS)
        self.keep = whole("keep", keep or 0) or max(self.steps, 1)
        rows = -(-self.steps // self.keep)
        if rows * len(x0) > MAX_KEPT_VALUES:
            raise InputError(
                f"{rows:,} iterates of {len(x0):,} unknowns are over the limit of {MAX_KEPT_VALUES:,} kept "
                "values; take fewer steps, or give simulate() keep=k for every k-th or keep=0 for only the last"
            )
        self.x, self.query = np.empty((rows + 1, len(x0))), np.empty((rows, len(x0)))
        self.x[0] = x0

    def finish(self, method: Method, source: GradientSource, state: State, done: int, limit: Any) -> Run:
        """The run after `done` steps, cut at the first kept iterate past `limit` if it ended past it."""
        kept = np.append(np.arange(0, done, self.keep), done)
        count = len(kept)
        self.x[count - 1] = state[0]
        diverged = not np.abs(self.x[count - 1]).max() <= limit
        if diverged:
            sizes = np.abs(self.x[:count]).max(axis=1)
            first = int(np.argmin(sizes <= limit))
            count = first + bool(np.isfinite(sizes[first]))
        return Run(method, source, self.x[:count], self.query[: count - 1], kept[:count], state, diverged)


def run_rule(method: Method, source: GradientSource, state: State, steps: int, keep: int | None = 1) -> Run:
    """Iterate `method.update` on the source's gradient. Nothing here uses the tracer."""
    record = Record(state[0], steps, keep)
    iterates, queries, stride, limit = record.x, record.query, record.keep, math.inf

    if not is_built_in(method):
        # A step may make no call.
        queries.fill(np.nan)

    def keep_query(k: int, point: Array, _: Array) -> None:
        if not k % stride:
            queries[k // stride] = point

    def keep_iterate(k: int, state: State) -> bool:
        if not k % stride:
            iterates[k // stride] = state[0]
        return not k % CHECK_EVERY and not np.abs(state[0]).max() <= limit

    driver = Driver(method, Answers(source, len(state[0]), watch=keep_query), state)
    every = math.gcd(stride, CHECK_EVERY)
    try:
        if record.steps:
            driver.run(1, keep_iterate, every)
            limit = divergence_limit(run_scale(source, iterates[0], record.steps), driver.state[0])
            driver.run(record.steps, keep_iterate, every)
    except OverflowError:
        # Python's own floats raise, in a user's gradient say, where NumPy's give infinity.
        overflowed = np.full_like(iterates[0], np.inf), *driver.state[1:]
        return record.finish(method, source, overflowed, driver.k + 1, min(limit, 1e300))
    return record.finish(method, source, tuple(driver.state), driver.k, limit)
