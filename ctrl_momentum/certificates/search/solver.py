"""Conditions on quadratic forms, as a problem for Clarabel.

A solver's "optimal" and "infeasible" both mislead on these problems. So each solve maximises a slack, which is
then measured again from the returned numbers, and only guides the search.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array

#: Near the best rate the slack is tiny, and its sign must still be right.
_SOLVER_TOLERANCE = 1e-10
#: The slack's size only steers the search, so three digits will do.
_SOLVER_RELATIVE_GAP = 1e-3


class Condition(NamedTuple):
    """(fixed + parameter·scaled)·shared − inequalities·multipliers must be positive.

    Each column is `packed`, with a form of this `size`. The multipliers are the condition's own, and not negative.
    """

    size: int
    fixed: Array
    scaled: Array
    inequalities: Array


class Solution(NamedTuple):
    """A positive `slack` makes the unknowns worth checking. `shortfall` is the change in the parameter that would bring
    the slack to zero, going by its slope."""

    slack: float
    shortfall: float
    shared: Array
    multipliers: list[Array]


class Program:
    """Conditions on the same shared unknowns, laid out once for every value of the parameter.

    The unknowns are the shared ones, each condition's multipliers, and the slack. The rows are a normalisation, the
    signs of the multipliers, and each condition.
    """

    def __init__(self, conditions: list[Condition]) -> None:
        import clarabel

        counts = [condition.inequalities.shape[1] for condition in conditions]
        self.sizes = [condition.size for condition in conditions]
        self.shared, *self.multipliers, slack = _slices([conditions[0].fixed.shape[1], *counts, 1])
        _, signs, *self.rows = _slices([1, sum(counts), *(len(condition.fixed) for condition in conditions)])

        self.fixed, self.scaled = np.zeros((2, self.rows[-1].stop, slack.stop))
        self.fixed[signs, self.shared.stop : slack.start] = np.eye(sum(counts))
        self.cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(sum(counts))]
        for condition, rows, multipliers in zip(conditions, self.rows, self.multipliers, strict=True):
            weights = len(condition.fixed) - len(_triangle(condition.size)[0])
            self.fixed[rows, self.shared] = condition.fixed
            self.scaled[rows, self.shared] = condition.scaled
            self.fixed[rows, multipliers] = -condition.inequalities
            # Every weight and every eigenvalue is at least the slack.
            self.fixed[rows, slack] = -packed(np.eye(condition.size)[None], np.ones((1, weights)))
            self.cones += [clarabel.NonnegativeConeT(weights), clarabel.PSDTriangleConeT(condition.size)]

        # Any multiple of a proof is a proof, so the first condition's trace and weights are made to add up to 1.
        first = self.fixed[self.rows[0]]
        self.fixed[0, : slack.start] = -first[:, slack.start] @ first[:, : slack.start]
        self._prepare_solver()

    def _prepare_solver(self) -> None:
        """Clarabel minimises cost·x such that offset − constraints·x lies in the cones."""
        import clarabel
        import scipy.sparse

        height, width = self.fixed.shape
        self.no_quadratic_cost = _empty_matrix(width)
        self.cost = -np.eye(1, width, width - 1)[0]
        self.offset = -np.eye(1, height)[0]
        self.nonzero_by_column = ((self.fixed != 0) | (self.scaled != 0)).T
        rows = np.nonzero(self.nonzero_by_column)[1]
        starts = np.append(0, self.nonzero_by_column.sum(axis=1).cumsum())
        self.constraints = scipy.sparse.csc_matrix((np.ones(len(rows)), rows, starts), shape=(height, width))
        self.settings = clarabel.DefaultSettings()
        self.settings.verbose = False
        self.settings.max_threads = 1
        self.settings.tol_feas = _SOLVER_TOLERANCE
        self.settings.tol_gap_abs = _SOLVER_TOLERANCE
        self.settings.tol_gap_rel = _SOLVER_RELATIVE_GAP

    def solve(self, parameter: float) -> Solution:
        """The best slack at this value of the parameter. The dual solution gives its slope."""
        import clarabel

        conditions = self.fixed + parameter * self.scaled
        self.constraints.data[:] = -conditions.T[self.nonzero_by_column]
        solution = clarabel.DefaultSolver(
            self.no_quadratic_cost, self.cost, self.constraints, self.offset, self.cones, self.settings
        ).solve()
        unknowns = np.array(solution.x)
        slope = np.array(solution.z) @ self.scaled @ unknowns
        if not (np.isfinite(unknowns).all() and np.isfinite(slope)):
            return Solution(-math.inf, math.nan, unknowns[self.shared], [])
        shortfall = -unknowns[-1] / slope if slope else math.nan

        # The solver can leave a multiplier just below zero, which the exact check would refuse.
        unknowns[self.shared.stop :] = np.maximum(unknowns[self.shared.stop :], 0)
        unknowns[-1] = 0
        values = conditions @ unknowns
        slack = min(_least(values[rows], size) for rows, size in zip(self.rows, self.sizes, strict=True))
        return Solution(slack, shortfall, unknowns[self.shared], [unknowns[own] for own in self.multipliers])


def packed(forms: Array, weights: Array) -> Array:
    """A column for each form: its weights on the φ, then its symmetric part as Clarabel's scaled upper triangle."""
    i, j, factor = _triangle(forms.shape[-1])
    return np.hstack([weights, (forms[:, i, j] + forms[:, j, i]) / (2 * factor)]).T


def _least(column: Array, size: int) -> float:
    """The least weight or eigenvalue in a packed column."""
    i, j, factor = _triangle(size)
    lower_triangle = np.zeros((size, size))
    lower_triangle[j, i] = column[-len(factor) :] * factor
    return float(column[: -len(factor)].min(initial=np.linalg.eigvalsh(lower_triangle)[0]))


@functools.cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """Clarabel's order of the upper triangle, and the factor that turns each packed entry back."""
    j, i = np.tril_indices(size)
    return i, j, np.where(i == j, 1, math.sqrt(0.5))


@functools.cache
def _empty_matrix(size: int) -> Any:
    import scipy.sparse

    return scipy.sparse.csc_matrix((size, size))


def _slices(lengths: list[int]) -> list[slice]:
    """Consecutive slices of these lengths."""
    ends = itertools.accumulate(lengths, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]
