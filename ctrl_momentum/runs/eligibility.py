"""Which runs the compiled kernel can make, if numba is there. Deciding this does not import numba."""

import math

from ctrl_momentum.checks import NotLinearError
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import trace_all
from ctrl_momentum.runs.source import GradientSource

# The kernel holds a run's states and delayed gradients for up to 32 cells at once: about 50 MB a thread at this size.
_MAX_KERNEL_VALUES = 200_000
# Each call has its own compiled code, with a term for each earlier call. This many take a Runge–Kutta step twice over.
_MAX_CALLS = 8
# Each step of a period is traced, and its coefficients are stored, for every cell of a tile.
_MAX_PERIOD = 64


def kernel_calls(method: Method) -> int:
    """The gradient calls in each step of a rule that the kernel takes; 0 for any other rule.

    It takes a linear rule with a period, whose steps all make the same number of calls, and none to a resolvent.
    """
    if method.period is None or method.period > _MAX_PERIOD or method._special_steps > 1:
        return 0
    try:
        first, cycle = trace_all(method)
    except NotLinearError:
        return 0
    calls = len(cycle[0].ports)
    steps_are_alike = all(step.kinds == ("gradient",) * calls for step in first + cycle)
    return calls if steps_are_alike and calls <= _MAX_CALLS else 0


def kernel_takes_run(method: Method, source: GradientSource) -> bool:
    """Whether the kernel takes both the rule and the conditions of the run."""
    return _takes_conditions(method, source) and kernel_calls(method) > 0


def kernel_work(method: Method, source: GradientSource, size: int) -> float:
    """The multiplications in one step of one run, or infinity if the kernel cannot make it."""
    if source.problem.gradient_form is None or not _takes_conditions(method, source):
        return math.inf
    calls = kernel_calls(method)
    # The answers to a step's earlier calls are held as states.
    order = len(method.states) + calls - 1
    if not calls or size * (order + calls * source.delay) > _MAX_KERNEL_VALUES:
        return math.inf
    return calls * (source.problem.gradient_work(size) + 2 * size * order)


def _takes_conditions(method: Method, source: GradientSource) -> bool:
    """The gradient must be exact, and a rule with a special first step must begin with it."""
    is_resumed = source.state0 is not None and method._special_steps
    return source.only_delayed and not is_resumed
