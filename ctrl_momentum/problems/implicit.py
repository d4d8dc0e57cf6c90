"""The implicit steps of one run."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.base import Problem

# An old Jacobian is kept while each correction with it is this share of the one before, or less.
_CONTRACTION = 0.1
# At that pace, so many corrections reach round-off.
_MOST_CORRECTIONS = 17
# A correction of so few roundings is the last.
_ROUNDINGS = 100


class ImplicitSteps:
    """`Problem.resolvent`, by Newton's method with the Jacobian of an earlier step for as long as that serves."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        #: For each length of step, the inverse of I + length·Jacobian.
        self._inverses: dict[float, Array] = {}

    def __call__(self, point: Array, length: Any) -> Array:
        problem = self._problem
        if problem.quadratic or point.ndim > 1 or len(point) > problem.dense_limit:
            return problem.resolvent(point, length)
        if (solution := self._corrected(point, float(length))) is not None:
            return solution
        solution = problem.resolvent(point, length)
        if np.isfinite(solution).all():
            # A length that changes at every step would fill the table.
            self._inverses = dict(list(self._inverses.items())[-3:])
            self._inverses[float(length)] = np.linalg.pinv(np.eye(len(point)) + length * problem.hessian(solution))
        return solution

    def _corrected(self, point: Array, length: float) -> Array | None:
        if (inverse := self._inverses.get(length)) is None:
            return None
        x, former = point, np.inf
        for _ in range(_MOST_CORRECTIONS):
            correction = inverse @ (x + length * self._problem.gradient(x) - point)
            x, size = x - correction, np.abs(correction).max()
            if size <= _ROUNDINGS * self._problem.round_off * max(np.abs(x).max(), np.abs(point).max()):
                return x
            if not size < _CONTRACTION * former:
                return None
            former = size
        return None
