"""Hand a rule and a problem to the kernel, and read back what became of each cell."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled import kernel
from ctrl_momentum.compiled.gradients import PANEL, packed_gradient, whole_blocks
from ctrl_momentum.compiled.numba_lanes import WIDTH, aligned
from ctrl_momentum.compiled.patterns import Pattern, split_rule
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.tracing import trace_all
from ctrl_momentum.problems.base import Problem

_NOTHING_KEPT = np.empty((0, 0)), np.empty((0, 0))


class Groups(NamedTuple):
    """The cells of a grid, dealt into groups that advance together. An empty grid is a single run."""

    grid: tuple[int, ...]

    @property
    def width(self) -> int:
        return WIDTH if self.grid else 1

    @property
    def number(self) -> int:
        return -(-math.prod(self.grid) // self.width)

    def deal(self, value: Any) -> Array:
        """One value for each cell as [group, lane]. The last cell fills the spare lanes."""
        cells = math.prod(self.grid)
        flat = np.empty(self.number * self.width)
        flat[:cells].reshape(self.grid)[...] = value
        flat[cells:] = flat[cells - 1]
        return flat.reshape(-1, self.width)

    def gather(self, dealt: Array) -> Array:
        """The reverse of `deal`."""
        return dealt.reshape(-1)[: math.prod(self.grid)].reshape(self.grid)


class Outcome(NamedTuple):
    """The status of every group, as [group, row, lane]; and the last group's steps and final state."""

    groups: Groups
    statuses: Array
    steps: int
    #: As [coordinate, part of the rule's own state, lane].
    state: Array

    def distances(self) -> Array:
        """Each cell's last distance from the target, which is infinite if it diverged."""
        diverged, distance = self.statuses[:, kernel.DIVERGED], self.statuses[:, kernel.DISTANCE]
        return self.groups.gather(np.where(diverged, np.inf, distance))

    def steps_to_tolerance(self) -> Array:
        reached = self.statuses[:, kernel.REACHED]
        return self.groups.gather(np.where(reached == kernel.DIVERGED_FIRST, np.inf, reached))

    def divergence_limits(self) -> Array:
        return self.groups.gather(self.statuses[:, kernel.LIMIT])


def launch(
    method: Method,
    problem: Problem,
    start: State,
    grid: tuple[int, ...],
    task: kernel.Task,
    stop: Array,
    kept: tuple[Array, Array] = _NOTHING_KEPT,
) -> Outcome:
    """Run each cell of a method whose parameters have the shape (*grid, 1). `kept` takes iterates and query points."""
    first, cycle = trace_all(method)
    groups, phases = Groups(grid), first + cycle
    pattern, coefficients = split_rule(phases, is_periodic=len(cycle) > 1)
    task = task._replace(special_steps=len(first))
    gradient = packed_gradient(problem)
    iterate = kernel.kernel_for(pattern.text, pattern.order, gradient.evaluate, gradient.formula, groups.width)

    rules = _dealt_coefficients(coefficients, len(phases), groups)
    starts = _dealt_starts(start, task.size, pattern.order, groups)
    work = _work_arrays(task, pattern, groups.width, kept, stop)
    statuses = aligned(groups.number, kernel.STATUS_ROWS, groups.width)
    steps = iterate(rules, starts, gradient.data, task, work, statuses)
    state = work.state.reshape(-1, pattern.order, groups.width)
    return Outcome(groups, statuses, steps, state[: task.size, : len(start)])


def _dealt_coefficients(coefficients: list[list[Any]], phases: int, groups: Groups) -> Array:
    """As [group, phase, coefficient, lane]."""
    rules = aligned(groups.number, phases, len(coefficients), groups.width)
    for i, values in enumerate(coefficients):
        for phase, value in enumerate(values):
            without_coordinates = np.reshape(value, np.shape(value)[: len(groups.grid)])
            rules[:, phase, i] = groups.deal(without_coordinates)
    return rules


def _dealt_starts(start: State, size: int, order: int, groups: Groups) -> Array:
    """As [group, row of the state, lane], with one group and one lane if all cells start alike."""
    is_shared = all(part.ndim == 1 for part in start)
    number, width = (1, 1) if is_shared else (groups.number, groups.width)
    starts = np.zeros((number, whole_blocks(size), order, width))
    for j, part in enumerate(start):
        if is_shared:
            starts[0, :size, j, 0] = part
        else:
            starts[:, :size, j] = np.stack([groups.deal(part[..., i]) for i in range(size)], axis=1)
    return starts.reshape(number, -1, width)


def _work_arrays(
    task: kernel.Task, pattern: Pattern, width: int, kept: tuple[Array, Array], stop: Array
) -> kernel.Work:
    size = whole_blocks(task.size)
    return kernel.Work(
        state=aligned(size * pattern.order, width),
        query=aligned(size, width),
        gradient=aligned(size, width),
        delay_lines=aligned(pattern.calls, max(task.delay, 1), size, width),
        residuals=aligned(PANEL, width),
        kept_iterates=kept[0],
        kept_queries=kept[1],
        stop=stop,
    )
