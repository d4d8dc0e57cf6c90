"""Which runs the compiled kernel can make, if numba is there. Deciding this does not import numba."""

import math

from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.runs.source import GradientSource

# The kernel holds a run's states and delayed gradients for up to 32 cells at once: about 50 MB a thread at this size.
_MAX_KERNEL_VALUES = 200_000


def kernel_takes_run(method: Method, source: GradientSource) -> bool:
    """Whether the gradient is exact, and the rule has the same coefficients at every step after the first."""
    is_resumed = source.state0 is not None and method._special_steps
    return source.only_delayed and not is_resumed and method._special_steps <= 1 and has_single_loop(method)


def kernel_work(method: Method, source: GradientSource, size: int) -> float:
    """The multiplications in one step of one run, or infinity if the kernel cannot make it."""
    order = len(method.states)
    fits = size * (order + source.delay) <= _MAX_KERNEL_VALUES
    if fits and source.problem.gradient_form is not None and kernel_takes_run(method, source):
        return source.problem.gradient_work(size) + 2 * size * order
    return math.inf
