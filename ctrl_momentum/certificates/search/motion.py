"""What one period of a rule does to its signals: on any problem of the class, and on its linear ones."""

import collections
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.claim import Call, Claim
from ctrl_momentum.certificates.search.classes import terms_of
from ctrl_momentum.checks import Array
from ctrl_momentum.linear.matrices import quietly, rate_of

#: The linear members that are tried of the first term, and of a second. The worst is nearly always an extreme one, and
#: to miss it costs only a few solves.
_MEMBERS, _SECOND_MEMBERS = 32, 3
#: The directions of a steady error: along the gradient, against it, and turned in between.
_ERROR_DIRECTIONS = np.exp(1j * np.linspace(0, np.pi, 5))


class Period(NamedTuple):
    """Signals as rows on the state and the inputs of one period."""

    next_state: Array
    iterates: Array
    #: Where each call meets its term.
    points: Array
    #: The answers that a delay holds back.
    answers: Array
    #: The size of each input, as a share of its term's L.
    shares: Array


def period_of(claim: Claim) -> Period:
    """One period, with every slope as m·y + L·(share·u + δ·e). The inputs' columns are for share·u, not u."""
    terms = terms_of(claim)
    signals = np.eye(claim.states + claim.inputs)
    inputs = iter(signals[claim.states :])
    points, answers, shares = [], [], []

    def respond(call: Call, argument: Array) -> Array:
        term, length = terms[call.kind], float(call.length)
        push = term.L * next(inputs)
        shares.append(term.share)
        if claim.relative_noise:
            push = push + claim.relative_noise * term.L * next(inputs)
            shares.append(1.0)
        point = (argument - length * push) / (1 + length * term.m)
        answer = term.m * point + push if call.kind == "gradient" else point
        points.append(point)
        if call.kind != "prox":
            answers.append(answer)
        return answer

    *before, after = _states(claim, signals[: claim.states], respond)
    return Period(after, np.array([state[0] for state in before]), *map(np.array, (points, answers, shares)))


def slowest_linear_rate(claim: Claim) -> float:
    """The slowest rate on a sample of the linear problems of the class. No proof can be faster."""
    return float(linear_rates(claim, terms_of(claim)["gradient"].linear_members(_MEMBERS)).max())


def linear_rates(claim: Claim, curvatures: Array) -> Array:
    """The rate at each curvature of the first term, with the worst of a sample of linear other terms and errors."""
    terms = terms_of(claim)
    choices = [
        curvatures,
        terms["resolvent"].linear_members(_SECOND_MEMBERS) if claim.second_term else [0],
        terms["prox"].linear_members(_MEMBERS) if claim.has_prox else [0],
        1 + claim.relative_noise * _ERROR_DIRECTIONS if claim.relative_noise else [1],
    ]
    first, second, nonsmooth, error = (grid.ravel() for grid in np.meshgrid(*choices, indexing="ij"))
    slopes = {"gradient": first * error, "resolvent": second if claim.second_term else first * error, "prox": nonsmooth}

    def respond(call: Call, argument: Array) -> Array:
        slope = slopes[call.kind]
        gain = slope if call.kind == "gradient" else 1 / (1 + float(call.length) * slope)
        return np.repeat(gain, claim.states) * argument

    with quietly():
        # A signal holds its coefficients for every member, one after the other.
        after = _states(claim, np.tile(np.eye(claim.states), len(first)), respond)[-1]
    matrices = after.reshape(claim.states, len(first), claim.states).swapaxes(0, 1)
    overflows = ~np.isfinite(matrices).all(axis=(1, 2))
    rates = np.full(len(first), np.inf)
    rates[~overflows] = rate_of(np.linalg.eigvals(matrices[~overflows]), len(claim.steps))
    return rates.reshape(len(curvatures), -1).max(axis=1)


def _states(claim: Claim, state: Array, respond: Callable[[Call, Array], Array]) -> list[Array]:
    """The state before each step of a period and after its last, with the delayed answers, oldest first."""
    order, states = claim.order, [state]
    for step in claim.steps:
        matrix = step.matrix.astype(float)
        known, waiting = list(states[-1][:order]), collections.deque(states[-1][order:])
        for row, call in zip(matrix[order:], step.calls, strict=True):
            answer = respond(call, row[: len(known)] @ known)
            if call.kind != "prox":
                waiting.append(answer)
                answer = waiting.popleft()
            known.append(answer)
        states.append(np.array(list(itertools.chain(matrix[:order] @ known, waiting))))
    return states
