"""Hand a traced rule and a problem to the kernel, and read back what it found."""

import math
import numbers
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.compiled import jit
from ctrl_momentum.compiled.lanes import WIDTH, aligned
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.tracing import GRADIENT, Realization, Row, trace_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.classification import sigmoid
from ctrl_momentum.problems.landscapes import Landscape
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.runs import kernel
from ctrl_momentum.runs.driver import Record
from ctrl_momentum.runs.run import Goal, Run, run_scale
from ctrl_momentum.runs.source import GradientSource

_NOTHING = np.empty((0, 0))


def _diagonal_slopes(x: Any, y: Any, first: float, second: float) -> tuple[Any, Any]:
    return first * x, second * y


def _padded(array: Array, *lengths: int) -> Array:
    padded = np.zeros(lengths)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _whole_blocks(count: int) -> int:
    return -(-count // kernel.BLOCK) * kernel.BLOCK


def _blocks(matrix: Array, columns: int) -> Array:
    rows = _padded(matrix, _whole_blocks(len(matrix)), columns)
    return np.ascontiguousarray(rows.reshape(-1, kernel.BLOCK, columns).swapaxes(1, 2))


def problem_data(problem: Any) -> tuple[int, Any, kernel.Data]:
    """The kind of gradient, its formula, and its arrays in the kernel's layout. Kept with the problem."""
    if "_kernel_data" not in vars(problem):
        problem._kernel_data = _problem_data(problem)
    return problem._kernel_data


def _problem_data(problem: Any) -> tuple[int, Any, kernel.Data]:
    size, none = problem.dimension, np.empty((0, 0, 0))
    if isinstance(problem, Landscape):
        return kernel.POINTWISE, problem.slopes, kernel.Data(np.full(2, problem.constant), none, none, 0.0)
    if isinstance(problem, Quadratic) and problem.is_diagonal:
        return kernel.POINTWISE, _diagonal_slopes, kernel.Data(_padded(problem.matrix, size + 1), none, none, 0.0)
    normal = (problem.matrix, np.zeros(size)) if isinstance(problem, Quadratic) else problem.normal_equations
    if normal:
        data = kernel.Data(_padded(normal[1], _whole_blocks(size)), _blocks(normal[0], size), none, 0.0)
        return kernel.DENSE, _diagonal_slopes, data
    rows = _whole_blocks(problem.samples)
    products = _blocks(problem.X, size), _blocks(problem.X.T / problem.samples, rows)
    return kernel.ROWS, problem.residuals, kernel.Data(_padded(problem.y, rows), *products, problem.l2)


def _formulas(phases: list[Realization]) -> tuple[str, str, list[list[Any]]]:
    """The query point and the next state as expressions, and the coefficients that they use in each phase."""
    used: list[list[Any]] = []

    def combination(rows: list[Row]) -> str:
        terms: list[str] = []
        # A unit term goes first and the gradient last, which makes the rest fused multiply-adds.
        for variable in sorted({v for row in rows for v in row}, key=lambda v: (v == GRADIENT, v)):
            values = [row.get(variable, 0) for row in rows]
            signal = "c" if variable == GRADIENT else f"b[{variable}]"
            if all(isinstance(value, numbers.Integral) and value == 1 for value in values):
                terms.insert(0, signal)
            else:
                terms.append(f"a[{len(used)}] * {signal}")
                used.append(values)
        return " + ".join(terms) or "0.0 * b[0]"

    query = combination([phase.query for phase in phases])
    update = ", ".join(combination([phase.rows[i] for phase in phases]) for i in range(phases[0].order))
    return query, f"({update},)", used


def _in_groups(value: Any, grid: tuple[int, ...], width: int) -> Array:
    """One value for each cell as [group, lane]. The last cell fills the spare lanes."""
    count = math.prod(grid)
    flat = np.empty(-(-count // width) * width)
    flat[:count].reshape(grid)[...] = value
    flat[count:] = flat[count - 1]
    return flat.reshape(-1, width)


def _launch(
    method: Method,
    problem: Problem,
    start: State,
    grid: tuple[int, ...],
    task: kernel.Task,
    stop: Array,
    *record: Array,
) -> tuple[Array, kernel.Work, int]:
    width, size, phases = WIDTH if grid else 1, task.size, trace_phases(method)
    query, update, used = _formulas(phases)
    groups, order, padded = -(-math.prod(grid) // width), len(start), _whole_blocks(size)
    rules = aligned(len(phases), groups, len(used), width)
    for i, values in enumerate(used):
        for phase, value in enumerate(values):
            rules[phase, :, i] = _in_groups(np.reshape(value, np.shape(value)[: len(grid)]), grid, width)
    shared = all(part.ndim == 1 for part in start)
    starts = np.zeros((1, padded, order, 1) if shared else (groups, padded, order, width))
    for j, part in enumerate(start):
        if shared:
            starts[0, :size, j, 0] = part
        else:
            starts[:, :size, j] = np.stack([_in_groups(part[..., i], grid, width) for i in range(size)], axis=1)
    shapes = [(padded * order,), (padded,), (padded,), (max(task.delay, 1), padded), (kernel.PANEL,)]
    work, statuses = kernel.Work._make([*(aligned(*shape, width) for shape in shapes), stop]), aligned(groups, 5, width)
    kind, formula, data = problem_data(problem)
    jit.allow([sigmoid], inline=True)
    iterate = kernel.kernel_for(kernel.Shape(order, len(used), query, update, kind, formula, width))
    done = iterate(rules, starts.reshape(len(starts), padded * order, -1), data, task, work, statuses, *record)
    return statuses, work, done


def measure_grid(method: Method, source: GradientSource, grid: tuple[int, ...], goal: Goal, stop: Array) -> Array:
    """The goal's measure for each cell of a method whose parameters have the shape (*grid, 1)."""
    x0, tolerance = goal.x0, -1.0 if goal.tolerance is None else goal.tolerance
    scale = run_scale(source, x0, goal.steps)
    task = kernel.Task(len(x0), goal.steps, source.delay, scale, goal.target, goal.settled, tolerance, 0)
    statuses, _, _ = _launch(method, source.problem, method.start(x0), grid, task, stop, _NOTHING, _NOTHING)
    if goal.tolerance is None:
        values = np.where(statuses[:, kernel.DIVERGED], np.inf, statuses[:, kernel.DISTANCE])
    else:
        values = statuses[:, kernel.REACHED]
    return values.reshape(-1)[: math.prod(grid)].reshape(grid)


def run_compiled(method: Method, source: GradientSource, state: State, steps: int, keep: int | None) -> Run:
    """As `run_rule`, from the traced coefficients."""
    record, size = Record(state[0], steps, keep), len(state[0])
    scale = run_scale(source, state[0], record.steps)
    task = kernel.Task(size, record.steps, source.delay, scale, np.zeros(size), -1.0, -1.0, record.keep)
    stop = np.zeros(1, dtype=bool)
    status, work, done = jit.interruptibly(
        stop, _launch, method, source.problem, state, (), task, stop, record.x, record.query
    )
    final = tuple(np.array(work.state.reshape(-1, len(state))[:size].T))
    return record.finish(method, source, final, done, status[0, kernel.LIMIT, 0])
