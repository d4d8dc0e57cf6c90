"""Solve PEPit's semidefinite program with Clarabel, and estimate the answer's error.

PEPit's own route goes through cvxpy, which takes longer than the solver; it also prints, and reports no error.
"""

import math
from typing import NamedTuple

import clarabel
import numpy as np
import scipy.sparse

from ctrl_momentum.checks import Array

#: A careful solve asks for more than Clarabel usually gets, so that it goes on for as long as it makes progress.
_USUAL_TOLERANCE, _CAREFUL_TOLERANCE = 1e-9, 1e-10
_NO_BOUND = (clarabel.SolverStatus.PrimalInfeasible, clarabel.SolverStatus.AlmostPrimalInfeasible)


class Program(NamedTuple):
    """Maximise `objective` where each of `inequalities` is at most 0. The `watched` rows are only evaluated.

    A row holds weights on the lower triangle of a Gram matrix of this `order`, on some values, and on the number 1.
    """

    order: int
    objective: scipy.sparse.csr_array
    inequalities: scipy.sparse.csr_array
    watched: scipy.sparse.csr_array


class Solution(NamedTuple):
    """The maximum, which is infinite if the solver finds no bound; its estimated `error`; and the watched values."""

    value: float
    error: float
    watched: Array


def triangle_place(i: int, j: int) -> int:
    """Where a symmetric matrix's entry is in its lower triangle, row by row."""
    return i * (i + 1) // 2 + j if i > j else j * (j + 1) // 2 + i


def solve(program: Program, carefully: bool) -> Solution:
    """Find the weighted sum of the inequalities that gives the least bound.

    Clarabel gets four more digits from this dual form than from the Gram matrix's. Its status is not trusted: the error
    comes from how far its answer misses each condition.
    """
    i, j = np.tril_indices(program.order)
    values = program.objective.shape[1] - len(i) - 1
    # Clarabel holds a matrix's entries off the diagonal times √2.
    packing = np.r_[np.where(i == j, 1, math.sqrt(0.5)), np.ones(values)]
    objective = program.objective.toarray()[0, :-1] * packing
    if not (scale := np.abs(objective).max()):
        return Solution(0.0, 0.0, np.zeros(program.watched.shape[0]))
    rows = _normalised(program.inequalities)
    count, cost = rows.shape[0], -rows[:, [-1]].toarray()[:, 0]
    A = -scipy.sparse.vstack([(rows[:, :-1] * packing).T, scipy.sparse.eye_array(count)], format="csc")
    b = np.r_[-objective / scale, np.zeros(count)]
    cones = [clarabel.PSDTriangleConeT(program.order), clarabel.ZeroConeT(values), clarabel.NonnegativeConeT(count)]
    no_quadratic_cost = scipy.sparse.csc_array((count, count))
    answer = clarabel.DefaultSolver(no_quadratic_cost, cost, A, b, cones, _settings(carefully)).solve()
    if answer.status in _NO_BOUND:
        return Solution(math.inf, math.inf, np.full(program.watched.shape[0], math.nan))
    weights, slack, worst = np.array(answer.x), np.array(answer.s), np.array(answer.z)
    with np.errstate(all="ignore"):
        bound, attained = cost @ weights, -b @ worst
        # The slack and the worst case are inside their cones, so only the two equations can be missed.
        missed_bound = np.abs(A @ weights + slack - b)
        missed_class = np.abs(A.T @ worst + cost)
        error = abs(bound - attained) + missed_bound @ np.abs(worst) + missed_bound.max() + missed_class @ abs(weights)
        watched = program.watched[:, :-1] @ (worst[: len(packing)] * packing)
    return Solution(float(bound * scale), float(error * scale), watched)


def _normalised(rows: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """The rows that say something, each with a largest weight of 1."""
    largest = abs(rows).max(axis=1).toarray().ravel()
    kept = np.flatnonzero(largest)
    return scipy.sparse.csr_array(rows[kept] / largest[kept, None])


def _settings(carefully: bool) -> clarabel.DefaultSettings:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    # Completing the Gram matrix from its blocks would cost digits.
    settings.chordal_decomposition_enable = False
    tolerance = _CAREFUL_TOLERANCE if carefully else _USUAL_TOLERANCE
    settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = tolerance
    # Refining each linear solve takes nearly half the time, and a well-scaled program does without it.
    settings.iterative_refinement_enable = carefully
    return settings
