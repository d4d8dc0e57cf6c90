"""Momentum in the lecture's coordinates [x; z]."""

from typing import Any

import control
import numpy as np

from ctrl_momentum.checks import InputError
from ctrl_momentum.linear.systems import discrete
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.equivalence import momentum_form
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.quadratic import Quadratic

MAX_UNKNOWNS = 2000


def state_space(method: Method, curvature: Any = 1.0) -> control.StateSpace:
    """Heavy ball as [x; z]⁺ = R·[x; z], with R = [[1, −s], [λ, β − sλ]].

    Here z already holds the present gradient, so a run from rest starts at [x0; λ·x0]. The rule's own state,
    which `feedback_loop` uses, holds the previous z: the same poles in another matrix. The outputs are the
    states, and the input is the minimiser at the next step.

    Parameters
    ----------
    curvature
        One eigenvalue λ; or a Hessian, its diagonal or a problem, for the whole system of 2n states.

    Examples
    --------
    >>> cm.state_space(cm.HeavyBall(step_size=0.1, beta=0.9), curvature=2.0).A
    array([[ 1. , -0.1],
           [ 2. ,  0.7]])
    """
    form = momentum_form(method)
    if form.gamma:
        raise InputError(f"{method} looks ahead (γ = {form.gamma:g}), but R is heavy ball's; use feedback_loop()")
    problem = curvature if isinstance(curvature, Problem) else Quadratic(curvature)
    size = len(problem.minimizer)
    if size > MAX_UNKNOWNS:
        raise InputError(f"{size:,} unknowns are over the limit of {MAX_UNKNOWNS:,}; give one curvature at a time")
    H, identity = problem.hessian(problem.minimizer), np.eye(size)
    R = np.block([[identity, -form.step_size * identity], [H, form.beta * identity - form.step_size * H]])

    def names(*signals: str) -> list[str]:
        return [f"{signal}[{i}]" if size > 1 else signal for signal in signals for i in range(size)]

    states = names("x", "z")
    B = np.vstack([0 * H, -H])
    return discrete(R, B, np.eye(2 * size), states=states, outputs=states, inputs=names("minimizer"))
