"""Which runs the compiled kernel can make, if numba is there. Deciding this does not import numba."""

import math

from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import is_linear
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.runs.source import GradientSource

# The kernel holds a run's states and delayed gradients for up to 32 cells at once: about 50 MB a thread at this size.
_MAX_KERNEL_VALUES = 200_000


def kernel_takes_rule(method: Method) -> bool:
    """Whether the rule is linear, with the same coefficients at every step after the first."""
    return method.lead_in <= 1 and is_linear(method)


def kernel_work(method: Method, source: GradientSource, size: int) -> float:
    """The multiplications in one step of one run, or infinity if the kernel cannot make it."""
    order = len(method.states)
    fits = size * (order + source.delay) <= _MAX_KERNEL_VALUES
    if fits and source.exact and source.problem.gradient_form is not None and kernel_takes_rule(method):
        return source.problem.gradient_work(size) + 2 * size * order
    return math.inf


def gradient_work(problem: Problem, size: int) -> int:
    """`Problem.gradient_work`, as a function."""
    return problem.gradient_work(size)
