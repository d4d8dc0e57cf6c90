"""The trajectory that the linear model predicts, from matrices and curvature alone."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.schedules import Schedule
from ctrl_momentum.methods.tracing import trace_all, trace_step
from ctrl_momentum.problems.base import Problem


def steps_in_turn(method: Method, schedule: Schedule | None = None, resumed: bool = False) -> Iterator[Realization]:
    """The matrices of each step of a run, without end."""
    if schedule is not None or method.period is None:
        return (trace_step(method, k, schedule, resumed=resumed) for k in itertools.count())
    first, cycle = trace_all(method)
    return itertools.chain([] if resumed else first, itertools.cycle(cycle))


def same_calls(rules: Iterator[Realization], delay: int) -> Iterator[Realization]:
    """`rules`, as long as a delay has a model: each step must make the calls of the one before."""
    kinds = None
    for rule in rules:
        if delay and kinds not in (None, rule.kinds):
            raise NotLinearError("the rule's calls differ from step to step, so a delay has no linear model")
        kinds = rule.kinds
        yield rule


def predict(
    rules: Iterator[Realization],
    problem: Problem,
    point: Array,
    state0: State,
    steps: int,
    delay: int = 0,
    offset: Callable[[int], Any] | None = None,
    in_flight: Array | None = None,
    keep: int = 1,
) -> Array:
    """The iterates, were the gradient linear about `point`. Rows past overflow are NaN.

    `offset` gives the minimiser's drift, and `in_flight` the gradients that are on their way at the start.
    Every `keep`-th iterate is kept, and the last.
    """
    curvature, slope = problem.hessian_product(point), problem.gradient(point)
    order, x = len(state0), np.empty((math.ceil(steps / keep) + 1, len(point)))
    # The state, and then the answer that arrives for each call.
    signals, x[0] = np.array(state0), state0[0]
    line = [] if in_flight is None else [[gradient] for gradient in in_flight]
    with np.errstate(all="ignore"):
        for k, rule in zip(range(steps), same_calls(rules, delay), strict=False):
            matrix, fresh = rule.matrix, []
            if len(signals) != len(matrix):
                signals = np.vstack([signals[:order], np.zeros((len(rule.ports), len(point)))])
            centre = point if offset is None else point + offset(k)
            for call, port in enumerate(rule.ports):
                argument = matrix[order + call] @ signals
                answer = slope + curvature(argument - centre)
                if port.kind != "gradient":
                    answer = argument - problem.newton_step(point, answer, 1 / port.length) if port.length else argument
                fresh.append(answer)
                # Until the line is full, the first step's answers stand in.
                signals[order + call] = line[0][call] if line else answer
            signals[:order] = matrix[:order] @ signals
            x[k // keep + 1] = signals[0]
            line.append(fresh)
            if len(line) > delay:
                del line[0]
    return np.where(np.isfinite(x), x, np.nan)
