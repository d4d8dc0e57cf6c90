"""`simulate`: run an optimizer on a problem."""

from typing import Any

from ctrl_momentum.checks import whole
from ctrl_momentum.compiled.availability import numba_is_available
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.schedules import Schedule, rules_in_force
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.runs.driver import initial_state, run_rule
from ctrl_momentum.runs.eligibility import kernel_work
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import GradientSource

#: From this many steps, a linear rule on a small built-in problem runs in the compiled kernel.
LONG_RUN = 50_000
# Past this many multiplications a step, NumPy's overhead no longer matters.
_KERNEL_WORK = 8000


def simulate(
    method: Method,
    problem: Problem,
    x0: Any = None,
    steps: int = 200,
    delay: int = 0,
    noise: float = 0.0,
    batch_size: int | None = None,
    schedule: Schedule | None = None,
    seed: int | None = None,
    *,
    state0: Any = None,
    in_flight: Any = None,
    replace: bool = True,
    drift: Any = None,
    keep: int | None = 1,
) -> Run:
    """Run `method` on `problem`. The run ends early only if it diverges.

    Parameters
    ----------
    x0, state0
        The point to start from, at rest; or a full state, as one vector for each of `method.states`.
    delay
        Step k uses the gradient queried at step k − delay, or at step 0 while k < delay.
    in_flight
        The `delay` gradients that are already on their way at the start, oldest first.
    noise
        The standard deviation of Gaussian noise added to each coordinate of the gradient.
    batch_size, replace
        Rows in each mini-batch, drawn afresh at every step, with or without replacement.
    schedule
        The step size at step k, as a function or a sequence; or a dict of such by parameter name.
    drift
        The minimiser's velocity per step, or a function of k that gives its offset.
    keep
        Keep every `keep`-th iterate; 0 or None keeps none. The first and the last are always kept.

    Examples
    --------
    >>> run = cm.simulate(cm.HeavyBall(0.1, 0.9), cm.Quadratic([1.0]), x0=[5.0], steps=100)
    >>> run.final
    array([0.01869367])
    """
    method = as_problem(problem).arranged(single(method))
    source = GradientSource(problem, delay, noise, batch_size, replace, drift, seed, in_flight)
    state, steps = initial_state(method, problem, x0, state0), whole("steps", steps)
    plain = schedule is None and (state0 is None or not method.lead_in)
    suits_kernel = steps >= LONG_RUN and plain and kernel_work(method, source, len(state[0])) <= _KERNEL_WORK
    if suits_kernel and numba_is_available():
        from ctrl_momentum.runs.compiled_runs import run_compiled

        return run_compiled(method, source, state, steps, keep)
    return run_rule(method, source, state, steps, rules_in_force(method, schedule, resumed=state0 is not None), keep)
