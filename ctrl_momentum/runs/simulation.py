"""`simulate`: run an optimizer on a problem."""

import contextlib
from typing import Any

from ctrl_momentum.checks import whole
from ctrl_momentum.compiled.availability import llvm_is_available
from ctrl_momentum.compiled.tape import Untraceable
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.schedules import Schedule
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.runs.conditions import Conditions, takes_conditions
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import GradientSource

#: From this many steps, a rule on a small built-in problem runs in the compiled kernel.
LONG_RUN = 50_000
# Past this many multiplications a step, NumPy's overhead no longer matters.
_KERNEL_WORK = 8000


@takes_conditions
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
    conditions: Conditions | None = None,
) -> Run:
    """Run `method` on `problem`. The run ends early only if it diverges.

    Parameters
    ----------
    x0
        The point to start from, at rest.
    delay, noise, batch_size, schedule, seed, state0, in_flight, replace, drift
        As `Conditions` describes them. `conditions` gives them as one value.
    keep
        Keep every `keep`-th iterate; 0 or None keeps none. The first and the last are always kept.

    Examples
    --------
    >>> run = cm.simulate(cm.HeavyBall(0.1, 0.9), cm.Quadratic([1.0]), x0=[5.0], steps=100)
    >>> run.final
    array([0.01869367])
    """
    method = as_problem(problem).arranged(single(method))
    source = GradientSource(
        problem,
        delay=delay,
        noise=noise,
        batch_size=batch_size,
        replace=replace,
        seed=seed,
        schedule=schedule,
        drift=drift,
        state0=state0,
        in_flight=in_flight,
    )
    state, steps = source.first_state(method, x0), whole("steps", steps)
    if steps >= LONG_RUN and llvm_is_available():
        from ctrl_momentum.runs.compiled_runs import kernel_work, run_compiled

        if kernel_work(method, source, state) <= _KERNEL_WORK:
            with contextlib.suppress(Untraceable):
                return run_compiled(method, source, state, steps, keep)
    return run_rule(method, source, state, steps, keep)
