"""`measure_rows` and `run_rule`, made by the compiled kernel. Importing this imports LLVM.

Both raise `Untraceable` at the first step that a tape cannot hold. The driver must then make the runs from their start.
"""

import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.launch import Kept, Launch, Task
from ctrl_momentum.compiled.layout import LIMIT, STEPS
from ctrl_momentum.compiled.program import Step
from ctrl_momentum.compiled.steps import can_write
from ctrl_momentum.compiled.tape import Special, Untraceable
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.runs.feed import Feed
from ctrl_momentum.runs.recording import Record
from ctrl_momentum.runs.run import CHECK_EVERY, GREATEST_SCALE, GROWTH_LIMIT, Goal, Run, flushed_below, run_scale
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.runs.taping import Taping

# The kernel holds a run's states and delayed gradients for up to 32 cells at once: about 50 MB a thread at this size.
_MAX_KERNEL_VALUES = 200_000
# Ctrl-C cannot reach machine code, so a launch ends after this many operations: about 0.3 s for full groups of cells.
_MOST_WORK = 2e10
# However few the cells, a step takes as long as it does for this many.
_LEAST_CELLS = 32


def kernel_work(method: Method, source: GradientSource, start: State, tolerance: float | None = None) -> float:
    """The operations in one step of one run, or infinity if the kernel cannot make its first step."""
    size = len(start[0])
    try:
        _require_kernel(method, source, start)
        step = Taping(method, source, size, tolerance=tolerance).step(0).step
        _require_room(step, source, size)
    except Untraceable:
        return math.inf
    return _work(step, source, size) if step.queries and can_write(step) else math.inf


def _require_room(step: Step, source: GradientSource, size: int) -> None:
    if size * (len(step.state) + len(step.queries) * source.delay) > _MAX_KERNEL_VALUES:
        raise Untraceable("more values than the kernel holds")


def _work(step: Step, source: GradientSource, size: int) -> int:
    gradients = {
        Special.GRADIENT: source.problem.gradient_work(size),
        Special.BATCH_GRADIENT: 2 * size * (source.batch_size or 0),
        Special.STATE: 0,
        Special.TABLE: 0,
    }
    return sum([gradients.get(node.operation, size) for node in step.nodes])


def _require_kernel(method: Method, source: GradientSource, start: State) -> None:
    problem = source.problem.smooth
    if problem.gradient_form is None or (source.batch_size and problem.batch_form is None):
        raise Untraceable("a gradient that has no form")
    if source.in_flight is not None or (source.state0 is not None and method._special_steps):
        raise Untraceable("a run that is resumed with gradients in flight, or past a special first step")
    size = len(start[0]) if np.ndim(start[0]) == 1 else None
    if not all(isinstance(part, np.ndarray) and part.shape[-1:] == (size,) and part.dtype == float for part in start):
        raise Untraceable("a state that is no vector")


def _launch(
    method: Method,
    source: GradientSource,
    grid: tuple[int, ...],
    start: State,
    steps: int,
    kept: Kept | None = None,
    repeats: int = 1,
    **wanted: Any,
) -> Launch:
    source.problem.check_method(method)
    _require_kernel(method, source, start)
    problem, x0 = source.problem.smooth, start[0]
    scale, tiny = run_scale(source, x0, steps), flushed_below(method, source)
    task = Task(len(x0), steps, source.delay, CHECK_EVERY, scale, GREATEST_SCALE, GROWTH_LIMIT, tiny, **wanted)
    assert problem.gradient_form is not None
    return Launch(
        grid, start, task, problem.gradient_form, problem.batch_form if source.batch_size else None, kept, repeats
    )


def _advance(launch: Launch, taping: Taping, steps: int, feed: Feed, stop: Any = (False,), threads: int = 1) -> None:
    """Take so many steps, or fewer if every run ends or `stop[0]` is set."""

    def most_at_once(step: Step) -> float:
        work = max(_work(step, taping.source, taping.size), 1) * max(launch.cells, _LEAST_CELLS) * launch.repeats
        return min(_MOST_WORK / work, feed.most_steps(len(step.queries)))

    for program in taping.programs(steps, most_at_once):
        # The plan asked this of one cell, and another may have a longer delay.
        _require_room(program.kinds[0], taping.source, taping.size)
        launch.advance(program, feed.tables(program.steps, len(program.kinds[0].queries)), threads)
        if stop[0] or program.steps.stop == steps or not np.isnan(launch.values).any():
            return


def measure_grid(
    method: Method,
    source: GradientSource,
    grid: tuple[int, ...],
    start: State,
    goal: Goal,
    swept: dict[str, Array],
    stop: Array,
    threads: int = 1,
) -> Array:
    """The goal's measure, as [repeat, *grid], for a method whose parameters have the shape (*grid, 1).

    `swept` may give each repeat a seed, a noise and a factor on the curvature. The source's own noise must then be 1.
    """
    size = len(goal.x0)
    target = goal.target + (0.0 if source.drift is None else source.minimizer_offset(size)(goal.steps))
    feed = Feed(source, size, swept)
    settled = goal.settled_under(method, source)
    launch = _launch(method, source, grid, start, goal.steps, repeats=feed.repeats, target=target, settled=settled)
    _advance(launch, Taping(method, source, size, grid, goal.tolerance, swept), goal.updates, feed, stop, threads)
    return launch.values


def run_compiled(method: Method, source: GradientSource, state: State, steps: int, keep: int | None) -> Run:
    """As `run_rule`."""
    size, record = len(state[0]), Record(state[0], steps, keep)
    kept = Kept(record.keep, record.x, record.query)
    launch = _launch(method, source, (), state, record.steps, kept, target=np.zeros(size))
    _advance(launch, Taping(method, source, size), record.steps, Feed(source, size, {}))
    status, final = launch.single_run()
    return record.finish(method, source, final, int(status[STEPS]), status[LIMIT])
