"""Which runs the compiled kernel can make. Deciding this does not import numba."""

import math
from typing import Any

from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import is_linear
from ctrl_momentum.problems.classification import LogisticRegression
from ctrl_momentum.problems.landscapes import CycleTrap, DoubleWell, Rosenbrock
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.regression import LeastSquares, MeanSquaredError, Regression
from ctrl_momentum.runs.source import GradientSource

_MAX_KERNEL_VALUES = 200_000


def gradient_work(problem: Any, size: int) -> int:
    """About how many multiplications one gradient takes."""
    if isinstance(problem, Quadratic):
        return size if problem.is_diagonal else getattr(problem.matrix, "nnz", size**2)
    if isinstance(problem, Regression):
        return size**2 if problem.normal_equations else 2 * problem.X.size * problem.outputs
    return size * getattr(problem, "samples", 1)


def kernel_work(method: Method, source: GradientSource, size: int) -> float:
    """The multiplications in one step of one run, or infinity if the kernel cannot make it."""
    problem: Any = source.problem
    # A subclass may have changed the gradient, so only the exact types are known.
    known = (
        type(problem) in (Rosenbrock, DoubleWell, CycleTrap)
        or (type(problem) in (LeastSquares, MeanSquaredError, LogisticRegression) and not problem.is_sparse)
        or (type(problem) is Quadratic and (problem.is_dense or problem.is_diagonal))
    )
    fits = size * (len(method.states) + source.delay) <= _MAX_KERNEL_VALUES
    if not (known and fits and source.exact and method.lead_in <= 1 and is_linear(method)):
        return math.inf
    return gradient_work(problem, size) + 2 * size * len(method.states)
