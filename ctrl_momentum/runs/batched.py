"""Many runs of any rule at once, as the rows of one NumPy state."""

import contextlib
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, State, grid_parameters, unchecked
from ctrl_momentum.methods.cells import read_only
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.run import CHECK_EVERY, Goal, distance, divergence_limit, flushed_below, run_scale
from ctrl_momentum.runs.source import Answers, GradientSource

# With fewer unknowns than this, NumPy's inner loops should run along the cells.
_FEW_UNKNOWNS = 64


def measure_rows(method: Method, source: GradientSource, grid: tuple[int, ...], goal: Goal, stop: Array) -> Array:
    """The goal's measure for each cell of a method whose parameters have the shape (*grid, 1).

    With an empty grid the state is one plain vector, which suits any rule. Every cell sees the same noise.
    """
    batch = _Batch(method, source, grid, goal, stop)
    # Python's own floats raise on overflow. The cells that are left then keep their infinite value.
    with contextlib.suppress(OverflowError):
        batch.run()
    return batch.values.reshape(grid)


class _Batch:
    """The driver's observer for a grid. It notes each cell's value, and drops the cell's row once that is known."""

    def __init__(self, method: Method, source: GradientSource, grid: tuple[int, ...], goal: Goal, stop: Array) -> None:
        self.method, self.source, self.grid, self.goal, self.stop = method, source, grid, goal, stop
        count, size = math.prod(grid), len(goal.x0)
        self.values = np.full(count, np.inf)
        #: The cells that the state's rows stand for.
        self.cells = np.arange(count)
        self.limits, self.calm_checks = np.full(count, np.inf), np.zeros(count)
        self.layout = np.asfortranarray if size < _FEW_UNKNOWNS else np.ascontiguousarray
        state = source.state_from(method, goal.x0)
        if grid:
            state = tuple(
                self.layout(np.broadcast_to(part, (*grid, size)).reshape(count, size).copy()) for part in state
            )
        self.answers = Answers(source, size, watch=None if goal.tolerance is None else self._note_tolerance)
        self.driver = Driver(self._method_of_rows(), self.answers, state)

    def run(self) -> None:
        goal, driver = self.goal, self.driver
        if goal.steps:
            driver.run(1)
            self.limits[:] = divergence_limit(run_scale(self.source, goal.x0, goal.steps), driver.state[0])
            driver.run(goal.steps, self._check, CHECK_EVERY)
            self._check(driver.k, driver.state)
        if not len(self.cells) or self.stop[0]:
            return
        if goal.tolerance is None:
            self.values[self.cells] = distance(driver.state[0] - goal.target - self._offset(goal.steps))
        else:
            driver.run(goal.updates)

    def _offset(self, k: int) -> Any:
        return 0.0 if self.source.drift is None else self.source.minimizer_offset(len(self.goal.x0))(k)

    def _note_tolerance(self, k: int, points: Array, slopes: Array) -> None:
        tolerance = self.goal.tolerance or 0.0
        problem = self.source.problem
        exact = problem.stationarity(points - self._offset(k)) if self.source.random or problem.term else slopes
        within = self.cells[np.reshape(np.einsum("...i,...i", exact, exact) <= tolerance**2, -1)]
        self.values[within] = np.minimum(self.values[within], k)

    def _check(self, k: int, state: State) -> bool:
        """Drop the cells that have diverged or are done. Return whether to stop."""
        goal, cells = self.goal, self.cells
        if not len(cells):
            return True
        x = state[0].reshape(len(cells), -1)
        sound = np.abs(x).max(axis=1) <= self.limits[cells]
        if goal.tolerance is not None:
            live = sound & np.isinf(self.values[cells])
        elif (settled := goal.settled_under(self.method, self.source)) < 0:
            live = sound
        else:
            # Twice in a row, since an oscillating run may cross the minimiser just at a check.
            is_calm = np.abs(x - goal.target).max(axis=1) <= settled
            self.calm_checks[cells] = np.where(is_calm, self.calm_checks[cells] + 1, 0)
            live = sound & (self.calm_checks[cells] < 2)
            self.values[cells[sound & ~live]] = distance(x[sound & ~live] - goal.target)
        self.cells = cells[live]
        if self.grid:
            tiny = flushed_below(self.method, self.source)
            self.driver.state = tuple(self.layout(part[live] * ~(np.abs(part[live]) <= tiny)) for part in state)
        if self.grid and not live.all():
            self.answers.keep(live)
            self.driver.use(self._method_of_rows())
        return self.stop[0] or not live.any()

    def _method_of_rows(self) -> Method:
        """The method with each array of parameters cut down to a column for the present cells."""
        arrays = grid_parameters(self.method) if self.grid else {}
        columns = {name: np.broadcast_to(values, (*self.grid, 1)).reshape(-1, 1) for name, values in arrays.items()}
        return unchecked(self.method, **{name: read_only(column[self.cells]) for name, column in columns.items()})
