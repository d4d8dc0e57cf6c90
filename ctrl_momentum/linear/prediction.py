"""The trajectory that the linear model predicts, from matrices and curvature alone."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.methods.calling import unmoved
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.schedules import Schedule
from ctrl_momentum.methods.tracing import trace_all, trace_step
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.composite import Composite


def steps_in_turn(
    method: Method, schedule: Schedule | None = None, resumed: bool = False, prox_port: bool = False, first: int = 0
) -> Iterator[Realization]:
    """The matrices of each step of a run from the `first`, without end."""
    if schedule is not None or method.period is None:
        return (trace_step(method, k, schedule, resumed=resumed, prox_port=prox_port) for k in itertools.count(first))
    special, cycle = trace_all(method)
    steps = special + cycle
    if prox_port:
        steps = [trace_step(method, k, prox_port=True) for k in range(len(steps))]
    in_turn = itertools.chain([] if resumed else steps[: len(special)], itertools.cycle(steps[len(special) :]))
    return itertools.islice(in_turn, first, None)


def linear_prox(problem: Composite, minimizer: Array) -> Callable[[Array, float], Array]:
    """The proximal step, were the coordinates that it holds at `minimizer` held everywhere."""
    slope, face = problem.gradient(minimizer), lru_cache(4)(partial(problem.face, minimizer))
    return lambda point, length: (
        minimizer + face(length).passed(point - minimizer + length * slope) if length else point
    )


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
    prox = linear_prox(problem, point) if isinstance(problem, Composite) else unmoved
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
                answer = prox(argument, port.length) if port.kind == "prox" else slope + curvature(argument - centre)
                if port.kind == "resolvent":
                    move = problem.smooth.newton_step(point, answer, 1 / port.length) if port.length else 0.0
                    answer = argument - move
                fresh.append(answer)
                # Until the line is full, the first step's answers stand in. A proximal step is never late.
                signals[order + call] = line[0][call] if line and port.kind != "prox" else answer
            signals[:order] = matrix[:order] @ signals
            x[k // keep + 1] = signals[0]
            line.append(fresh)
            if len(line) > delay:
                del line[0]
    return np.where(np.isfinite(x), x, np.nan)
