"""The trajectory that the linear model predicts, from matrices and curvature alone."""

import itertools
import math
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.polynomials import value_at_one
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import trace_phases
from ctrl_momentum.methods.transfer import over_period, transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Product

T = TypeVar("T")


def weight_decay(method: Method) -> float:
    """The w for which the method comes to rest where ∇f + w·x = 0.

    An integrator makes it 0. It is infinite if a steady gradient does not move the query point.
    """
    leak, to_query, _ = _steady_gains(method)
    if not leak:
        return 0.0
    return leak / to_query if to_query else math.inf


def _steady_gains(method: Method) -> list[float]:
    """The controller's denominator and its two numerators, at z = 1."""
    polynomials = transfer(over_period(visible_phases(method)))
    parts = polynomials.denominator, polynomials.to_query, polynomials.to_iterate
    return [float(value_at_one(np.array(part, dtype=float))) for part in parts]


def fixed_point(method: Method, problem: Problem, x0: Array | None = None) -> Array:
    """Where a linear `method` comes to rest on `problem`: the minimiser, unless weight decay moves it.

    Examples
    --------
    >>> problem = cm.LeastSquares([[1.0]], [1.0])
    >>> cm.fixed_point(cm.TorchSGD(lr=0.1, momentum=0.9, weight_decay=0.25), problem)
    array([0.8])
    """
    start, decay = problem.point(x0), weight_decay(method)
    if not decay:
        return problem.minimizer_from(start)
    leak, to_query, to_iterate = _steady_gains(method)
    if not to_query:
        return 0.0 - to_iterate / leak * problem.gradient(np.zeros_like(start))
    return problem.stationary_point(start, decay) * (to_iterate / to_query)


def in_turn(method: Method, phases: list[T]) -> Iterator[T]:
    """One of `phases`, which match `method.phases()`, for each step, without end."""
    return itertools.chain(phases[: method.lead_in], itertools.cycle(phases[method.lead_in :]))


def predict(method: Method, curvature: Product, point: Array, slope: Array, x0: Array, steps: int, delay: int) -> Array:
    """The iterates from rest at `x0`, were the gradient slope + curvature(y − point). Rows past overflow are NaN."""
    matrices = in_turn(method, [(np.hstack([rule.A, rule.B]), rule.C[0]) for rule in trace_phases(method)])
    state, x = np.array([*method.start(x0), x0]), np.empty((steps + 1, len(x0)))
    x[0], line = x0, []
    with np.errstate(all="ignore"):
        for k, (update, query) in zip(range(steps), matrices, strict=False):
            line.append(slope + curvature(query @ state[:-1] - point))
            state[-1] = line.pop(0) if len(line) > delay else line[0]
            state[:-1] = update @ state
            x[k + 1] = state[0]
    return np.where(np.isfinite(x), x, np.nan)
