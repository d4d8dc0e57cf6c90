"""`measure_rows` and `run_rule`, made by the compiled kernel. Importing this imports numba."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled.jit import interruptibly
from ctrl_momentum.compiled.kernel import Task
from ctrl_momentum.compiled.launch import launch
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.runs.recording import Record
from ctrl_momentum.runs.run import CHECK_EVERY, GROWTH_LIMIT, TINY, Goal, Run, run_scale
from ctrl_momentum.runs.source import GradientSource


def _task(source: GradientSource, x0: Array, steps: int, **wanted: Any) -> Task:
    """A task that ends its runs by the same tests as the NumPy loops do."""
    return Task(len(x0), steps, source.delay, CHECK_EVERY, run_scale(source, x0, steps), GROWTH_LIMIT, TINY, **wanted)


def measure_grid(method: Method, source: GradientSource, grid: tuple[int, ...], goal: Goal, stop: Array) -> Array:
    """The goal's measure for each cell of a method whose parameters have the shape (*grid, 1)."""
    task = _task(source, goal.x0, goal.steps, target=goal.target, settled=goal.settled)
    if goal.tolerance is not None:
        task = task._replace(tolerance=goal.tolerance)
    outcome = launch(method, source.problem, source.state_from(method, goal.x0), grid, task, stop)
    return outcome.distances() if goal.tolerance is None else outcome.steps_to_tolerance()


def run_compiled(method: Method, source: GradientSource, state: State, steps: int, keep: int | None) -> Run:
    """As `run_rule`, from the traced coefficients."""
    x0 = state[0]
    record = Record(x0, steps, keep)
    task = _task(source, x0, record.steps, target=np.zeros(len(x0)), keep=record.keep)
    stop = np.zeros(1, dtype=bool)
    outcome = interruptibly(stop, launch, method, source.problem, state, (), task, stop, (record.x, record.query))
    final = tuple(np.array(outcome.state[..., 0].T))
    return record.finish(method, source, final, outcome.steps, outcome.divergence_limits())
