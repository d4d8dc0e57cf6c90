"""What is known of each term of a problem. Every signal is measured from its value at the fixed point.

A call meets its term at a point y, where the slope is m·y + spread·u. For any two calls i and j to one term, either
of which may be the fixed point, q(i, j) ≥ 0:

    term                 spread  q(i, j)
    smooth               L − m   φ_i − φ_j + u_j·(w_j − w_i), with w = y − u
    in a sector          L − m   the same, but only where i or j is the fixed point
    monotone             L       (u_i − u_j)·(y_i − y_j) for i < j; |y_i − y_j|² − |slope_i − slope_j|²/L² for i > j
    nonsmooth, convex    unit    φ_i − φ_j + u_j·(y_j − y_i)
    nonsmooth, monotone  unit    (u_i − u_j)·(y_i − y_j) for i < j

A nonsmooth term has m = 0, and any unit will do: it is the greater of L and 1 over the first proximal step's length.
The φ are function values: zero at the fixed point, and never negative. A monotone term has none, so they are all zero.
With relative noise δ the rule gets slope + δ·L·e, and q(i, i) = |slope_i|²/L² − |e_i|². Every other q is zero.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.checking.rational import Rational
from ctrl_momentum.certificates.claim import Call, Claim
from ctrl_momentum.checks import Array


class Meeting(NamedTuple):
    """One call's signals, each a matrix of one row."""

    term: str
    y: Rational
    u: Rational
    slope: Rational
    error: Rational | None


def term_of(claim: Claim, call: Call) -> str:
    if call.kind == "prox":
        return "nonsmooth"
    return "second" if call.kind == "resolvent" and claim.second_term else "first"


def slope_parts(claim: Claim, term: str) -> tuple[Fraction, Fraction]:
    """The term's m and spread."""
    if term == "nonsmooth":
        length = next(call.length for call in claim.calls if call.kind == "prox")
        return Fraction(0), max(Fraction(claim.L), 1 / length)
    m, L = map(Fraction, claim.second_term if claim.second_term and term == "second" else (claim.m, claim.L))
    return m, L if claim.function_class == "monotone" else L - m


def less_inequalities(
    claim: Claim, form: Rational, weights: Rational, table: Array, meetings: list[Meeting]
) -> tuple[Rational, Rational]:
    """A quadratic form and a weight on each φ, less Σ table(i, j)·q(i, j). The fixed point comes last in `table`."""
    for term in {meeting.term for meeting in meetings}:
        places = [i for i, meeting in enumerate(meetings) if meeting.term == term]
        own = table[np.ix_([*places, -1], [*places, -1])]
        y = Rational.stack([meetings[i].y for i in places])
        u = Rational.stack([meetings[i].u for i in places])
        if claim.function_class == "monotone":
            form -= u.T @ _differences(np.triu(own, 1)) @ y
            if term != "nonsmooth":
                m, L = slope_parts(claim, term)
                slope, pairs = y * (m / L) + u, _differences(np.tril(own, -1))
                form -= y.T @ pairs @ y - slope.T @ pairs @ slope
        else:
            if claim.function_class == "sector":
                own[:-1, :-1] = 0
            products, own_weights = _interpolation(own)
            form -= u.T @ products @ (y if term == "nonsmooth" else y - u)
            weights -= Rational.identity(len(meetings))[:, places] @ own_weights
    for multiplier, meeting in zip(np.diag(table), meetings, strict=False):
        if meeting.error is not None:
            slope = meeting.slope * (1 / Fraction(claim.L))
            form -= (slope.T @ slope - meeting.error.T @ meeting.error) * Fraction(multiplier)
    return form, weights


def _interpolation(table: Array) -> tuple[Rational, Rational]:
    """Σ table(i, j)·(φ_i − φ_j + u_j·(w_j − w_i)), as the M of u'·M·w and the weights on the φ."""
    exact = Rational.of(table)
    multipliers = exact.numerators
    taken, given = multipliers.sum(axis=0), multipliers.sum(axis=1)
    products = np.diag(taken) - multipliers.T
    return Rational(products[:-1, :-1], exact.denominator), Rational((given - taken)[:-1], exact.denominator)


def _differences(table: Array) -> Rational:
    """Σ table(i, j)·(a_i − a_j)·(b_i − b_j), as the M of a'·M·b."""
    exact = Rational.of(table)
    both_ways = exact.numerators + exact.numerators.T
    return Rational((np.diag(both_ways.sum(axis=0)) - both_ways)[:-1, :-1], exact.denominator)
