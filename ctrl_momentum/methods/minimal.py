"""Remove from a rule, in exact arithmetic, the modes that no run can show.

A mode shows if the start or the gradient excites it, and the iterate feels it, directly or through the query
point. This is Kalman's decomposition, with a pair of subspaces for each step of the period.
"""

import functools
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import Matrices, Realization, exact_phases
from ctrl_momentum.methods.transfer import transfer

# Powers of two scale a linear start with no rounding. Both signs, zero and far sizes show up any other start.
_STARTS = (1.0, 0.0, -2.0, 2.0**20, -(2.0**-20))


@dataclass(frozen=True, eq=False)
class Minimal:
    """The part of a rule that a run can show, in fractions. The iterate is still the first state.

    Attributes
    ----------
    phases
        (A, B, C) for each step of one period.
    from_full, to_full
        The matrices that turn the rule's own state into this one and back, at the start of a period.
    hidden_poles
        The poles that were removed, over one period. No curvature or delay moves them.
    """

    states: tuple[str, ...]
    phases: list[Matrices]
    from_full: Array
    to_full: Array
    hidden_poles: Array


def minimal(method: Method) -> Minimal:
    """The part of `method` that a run from rest can show.

    A rule whose hidden poles are all at 0 is left whole. They change no figure, and heavy ball keeps its two
    poles as β passes through 0.
    """
    phases = exact_phases(method)
    cycle, identity = phases[method.lead_in :], _fractions(np.eye(len(method.states)))
    whole = Minimal(tuple(method.states), cycle, identity, identity, np.empty(0))
    excited = _excited(_starts(method, phases[0][0]), phases[: method.lead_in], cycle)
    if not all(basis[:, 0].any() for basis in excited):
        # The iterate is 0 whatever happens, so no smaller rule has it as a state.
        return whole
    picks = [identity[_pivots(basis)] for basis in excited]
    reached = _in_coordinates(cycle, picks, [basis.T for basis in excited])
    felt = _felt(reached)
    from_full = [basis @ pick for basis, pick in zip(felt, picks, strict=True)]
    to_full = [basis[_pivots(kept)].T for basis, kept in zip(excited, felt, strict=True)]

    # The count of states that matter may change within a period, so the spare ones are held at zero.
    order = max(map(len, felt))
    from_full = [_padded(matrix, order) for matrix in from_full]
    to_full = [_padded(matrix.T, order).T for matrix in to_full]
    shown = _in_coordinates(cycle, from_full, to_full)
    hidden = _quotient(_characteristic(cycle), _characteristic(shown))
    if len(hidden) == 1:
        return whole
    names = tuple(method.states[i] for i in _pivots(max(from_full, key=lambda matrix: len(_pivots(matrix)))))
    return Minimal(names, shown, from_full[0], to_full[0], np.roots(np.array(hidden, dtype=float)))


def _starts(method: Method, A: Array) -> Array:
    """Rows that span the states from which a run starts."""
    starts = np.column_stack(np.broadcast_arrays(*method.start(np.array(_STARTS))))
    if type(method).start is Method.start and starts[0, 1:].any():
        # The default start is a least-squares solution, whose round-off would excite every mode.
        rest = np.r_[Fraction(1), _least_squares(_fractions(np.eye(len(A) - 1)) - A[1:, 1:], A[1:, 0])]
        if np.allclose(rest.astype(float), starts[0]):
            return rest[None]
    return _fractions(starts)


def _excited(starts: Array, lead_in: list[Matrices], cycle: list[Matrices]) -> list[Array]:
    """For each step of the period, rows that span the states that a run can be in before it."""
    for A, B, _ in lead_in:
        starts = np.vstack([starts @ A.T, B.T])
    return _closure(starts, [(A.T, B.T) for A, B, _ in cycle])


def _felt(cycle: list[Matrices]) -> list[Array]:
    """For each step of the period, rows that span what later iterates and query points take from the state."""
    backwards = [(A, np.vstack([_fractions(np.eye(1, A.shape[1])), C])) for A, _, C in reversed(cycle)]
    first, *others = _closure(backwards[-1][1], backwards)
    return [first, *reversed(others)]


def _closure(rows: Array, steps: list[tuple[Array, Array]]) -> list[Array]:
    """The span before each of `steps`, as they repeat for ever. A step maps the rows and adds some of its own."""
    basis = _echelon(rows)
    while True:
        spans = [basis]
        for matrix, added in steps:
            spans.append(_echelon(np.vstack([spans[-1] @ matrix, added])))
        basis = _echelon(np.vstack([basis, spans.pop()]))
        if len(basis) == len(spans[0]):
            return spans


def _in_coordinates(cycle: list[Matrices], into: list[Array], back: list[Array]) -> list[Matrices]:
    following = [*into[1:], into[0]]
    return [(W @ A @ V, W @ B, C @ V) for (A, B, C), W, V in zip(cycle, following, back, strict=True)]


def _characteristic(cycle: list[Matrices]) -> list[Any]:
    """The polynomial of the open loop's poles over one period, without those at 0."""
    A = functools.reduce(np.matmul, [A for A, _, _ in reversed(cycle)])
    rule = Realization.from_matrices((), A, 0 * A[:, :1], 0 * A[:1])
    return list(np.trim_zeros(transfer(rule).denominator, "b"))


def _quotient(top: list[Any], bottom: list[Any]) -> list[Any]:
    """One polynomial over a monic one that divides it."""
    rest, length = list(top), len(top) - len(bottom) + 1
    for i in range(length):
        for j in range(1, len(bottom)):
            rest[i + j] -= rest[i] * bottom[j]
    return rest[:length]


def _echelon(rows: Array) -> Array:
    """A basis of the span of `rows`, in reduced row echelon form."""
    rows, rank = rows.copy(), 0
    for column in range(rows.shape[1]):
        pivot = next((i for i in range(rank, len(rows)) if rows[i, column]), None)
        if pivot is not None:
            rows[[rank, pivot]] = rows[[pivot, rank]]
            rows[rank] = rows[rank] / rows[rank, column]
            for i in np.flatnonzero(rows[:, column]):
                if i != rank:
                    rows[i] -= rows[i, column] * rows[rank]
            rank += 1
    return rows[:rank]


def _pivots(basis: Array) -> list[int]:
    return [int(np.flatnonzero(row)[0]) for row in basis if row.any()]


def _least_squares(matrix: Array, target: Array) -> Array:
    """The least-squares solution of least norm, which is the one in the range of the Gram matrix."""
    gram = matrix.T @ matrix
    solved = _echelon(np.column_stack([gram @ gram, matrix.T @ target]))
    return gram[:, _pivots(solved)] @ solved[:, -1] + Fraction(0)


def _padded(rows: Array, count: int) -> Array:
    return np.vstack([rows, np.full((count - len(rows), rows.shape[1]), Fraction(0))])


def _fractions(values: Array) -> Array:
    return np.array([[Fraction(value) for value in row] for row in values.tolist()], dtype=object)
