"""Search for the least constant C in |x_k − x*| ≤ C·rate^k·|x_0 − x*|.

The function that proves the best rate may be nearly flat along the iterate, and then gives a C in the thousands. So
this looks afresh, among all the functions that prove that rate.
"""

import math
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.certificates.claim import Claim, Envelope
from ctrl_momentum.certificates.search.lmi import Inequalities, Lyapunov
from ctrl_momentum.certificates.search.solver import Condition, Program, Solution
from ctrl_momentum.checks import Array

#: A try asks for this share of the 1/C² at which the last one's slack is predicted to vanish.
_BACK_OFF = 0.98
#: With no such prediction, or once so many predictions have failed, 1/C² falls to this share instead.
_RETREAT, _PREDICTED_TRIES = 0.1, 8
#: The search ends when 1/C² is at least this share of the best, so that C is within an eighth of it.
_NEAR_ENOUGH = 0.8
#: Enough to retreat to a C of 1e12, where a bound says nothing.
_MOST_TRIES = 36


def envelopes(claim: Claim, memory: int, rate: float, start: Array) -> Iterator[Envelope]:
    """Candidates for the exact check, best first. The first state is `start` times x_0."""
    lyapunov = Lyapunov(claim, memory)
    at_start = lyapunov.inequalities(len(lyapunov.calls), lyapunov.first_signals(start))
    for parameter, solution in reversed(_close_in(Program(_conditions(lyapunov, rate, at_start)))):
        level = solution.shared[-1]
        tables = at_start.table(solution, 2), lyapunov.recent.table(solution, 3)
        yield Envelope(parameter**-0.5, lyapunov.proof(solution), level, *tables)


def _conditions(lyapunov: Lyapunov, rate: float, at_start: Inequalities) -> list[Condition]:
    """Two conditions for the rate, one for the start, and one for a period's iterates. The parameter is 1/C²."""
    positivity, decrease = lyapunov.conditions()
    V, first = decrease.scaled, at_start.coordinates
    first_V = lyapunov.columns(first[: lyapunov.size], len(lyapunov.calls))
    x0 = np.eye(first.shape[1])[0]
    iterates = lyapunov.iterates @ lyapunov.recent.coordinates
    squares = sum(lyapunov.square(iterate / rate**j) for j, iterate in enumerate(iterates))
    return [
        _with_level(positivity),
        _with_level(decrease._replace(fixed=decrease.fixed + rate ** (2 * len(lyapunov.claim.steps)) * V)),
        _with_level(Condition(len(x0), -first_V, first_V, at_start.columns), fixed=lyapunov.square(x0)),
        _with_level(decrease._replace(fixed=V), scaled=-squares),
    ]


def _close_in(program: Program) -> list[tuple[float, Solution]]:
    """The values of 1/C² that have a positive slack, on the way up to the greatest. No C is below 1."""
    feasible = []
    low, high, failed, parameter = 0.0, 1.0, 1.0, _BACK_OFF
    for count in range(_MOST_TRIES):
        solution = program.solve(parameter)
        crossing = float(parameter + solution.shortfall)
        is_predicted = solution.slack <= 0 and count < _PREDICTED_TRIES and low < crossing < parameter
        if solution.slack > 0:
            feasible.append((parameter, solution))
            low = parameter
            # A slack that promises more than has already failed shows that the prediction was wrong.
            high = failed if crossing > failed else high
        else:
            failed = parameter
            high = crossing if is_predicted else parameter
        if low >= _NEAR_ENOUGH * high:
            break
        parameter = math.sqrt(low * high) if low else high * (_BACK_OFF if is_predicted else _RETREAT)
    return feasible


def _with_level(condition: Condition, fixed: Array | float = 0.0, scaled: Array | float = 0.0) -> Condition:
    """The condition with the level as a last unknown, which is the only one that the parameter scales."""
    column = np.zeros((len(condition.fixed), 1))
    return condition._replace(
        fixed=np.hstack([condition.fixed, column + fixed]),
        scaled=np.hstack([0 * condition.fixed, column + scaled]),
    )
