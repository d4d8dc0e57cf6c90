"""Where a linear rule comes to rest."""

import math

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.formulas.polynomials import value_at_one
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.realization import Realization, is_single_loop
from ctrl_momentum.methods.transfer import over_period, transfer
from ctrl_momentum.methods.visible import visible_phases
from ctrl_momentum.problems.base import Problem

# Some ten thousand roundings, which the solvers reach.
_TOLERANCE = 1e-12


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
    return [value_at_one(list(map(float, part))) for part in parts]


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
    point, phases = problem.stationary_point(start, decay) * (to_iterate / to_query), visible_phases(method)
    return point if is_single_loop(phases) or not point.any() else _periodic_point(phases, problem, point)


def _periodic_point(phases: list[Realization], problem: Problem, guess: Array) -> Array:
    """The iterate that a period brings back. With weight decay, its calls need not be made at one point."""
    from scipy.optimize import root

    def change(flat: Array) -> Array:
        state = flat.reshape(phases[0].order, -1)
        for rule in phases:
            A, B, C, D = rule.blocks
            answers = np.zeros((len(C), len(guess)))
            for call, port in enumerate(rule.ports):
                point = C[call] @ state + D[call] @ answers
                answers[call] = (
                    problem.gradient(point) if port.kind == "gradient" else problem.resolvent(point, port.length)
                )
            state = A @ state + B @ answers
        return state.ravel() - flat

    first = np.tile(guess, phases[0].order)
    solver = "hybr" if len(first) <= problem.dense_limit else "krylov"
    return root(change, first, method=solver, tol=_TOLERANCE).x[: len(guess)]
