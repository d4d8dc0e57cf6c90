"""Remove from a rule, in exact arithmetic, the modes that no run can show.

A mode shows if the start or the gradient excites it, and the iterate feels it, directly or through the answer
to a call. This is Kalman's decomposition, with a pair of subspaces for each step of the period.
"""

import functools
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.realization import Blocks, Realization
from ctrl_momentum.methods.tracing import Traced, trace_all
from ctrl_momentum.methods.transfer import transfer

# Powers of two scale a linear start with no rounding. Both signs, zero and far sizes show up any other start.
_STARTS = (1.0, 0.0, -2.0, 2.0**20, -(2.0**-20))


@dataclass(frozen=True, eq=False)
class Minimal:
    """The part of a rule that a run can show, in fractions. The iterate is still the first state.

    Attributes
    ----------
    phases
        The steps of one period.
    from_full, to_full
        The matrices that turn the rule's own state into this one and back, at the start of a period.
    hidden_poles
        The poles that were removed, over one period. No curvature or delay moves them.
    """

    phases: list[Realization]
    from_full: Array
    to_full: Array
    hidden_poles: Array


def minimal(method: Method) -> Minimal:
    """The part of `method` that a run from rest can show.

    A rule whose hidden poles are all at 0 is left whole. They change no figure, and heavy ball keeps its two
    poles as β passes through 0.
    """
    traced = trace_all(method, exact=True)
    # What the early steps of a time-varying rule excite is not known, so it may be anything.
    starts = _starts(method, traced) if method.period else _fractions(np.eye(len(method.states)))
    steps = [
        (*rule.matrix.flat, *((port.kind, port.length) for port in rule.ports)) for rule in traced.first + traced.cycle
    ]
    return _reduction(_Question((tuple(method.states), len(traced.first), *steps, tuple(starts.flat)), traced, starts))


@dataclass(frozen=True)
class _Question:
    """Equal for rules with the same exact matrices and starts, since a user's rule may change under one name."""

    key: tuple[Any, ...]
    traced: Traced = field(compare=False)
    starts: Array = field(compare=False)


# One analysis asks several times, and with thirty states each answer takes seconds.
@functools.lru_cache(maxsize=8)
def _reduction(question: _Question) -> Minimal:
    traced, states = question.traced, question.traced.cycle[0].states
    cycle, identity = [rule.blocks for rule in traced.cycle], _fractions(np.eye(len(states)))
    whole = Minimal(traced.cycle, identity, identity, np.empty(0))
    excited = _excited(question.starts, traced)
    if not all(basis[:, 0].any() for basis in excited):
        # The iterate is 0 whatever happens, so no smaller rule has it as a state.
        return whole
    picks = [identity[_pivots(basis)] for basis in excited]
    reached = _in_coordinates(cycle, picks, [basis.T for basis in excited])
    felt, every_call_matters = _felt(reached)
    from_full = [basis @ pick for basis, pick in zip(felt, picks, strict=True)]
    to_full = [basis[_pivots(kept)].T for basis, kept in zip(excited, felt, strict=True)]

    # The count of states that matter may change within a period, so the spare ones are held at zero.
    order = max(map(len, felt))
    from_full = [_padded(matrix, order) for matrix in from_full]
    to_full = [_padded(matrix.T, order).T for matrix in to_full]
    shown = _in_coordinates(cycle, from_full, to_full)
    hidden = _quotient(_characteristic(cycle), _characteristic(shown))
    if len(hidden) == 1 and every_call_matters:
        return whole
    names = tuple(states[i] for i in _pivots(max(from_full, key=lambda matrix: len(_pivots(matrix)))))
    phases = [rule.with_blocks(names, blocks) for rule, blocks in zip(traced.cycle, shown, strict=True)]
    return Minimal(phases, from_full[0], to_full[0], np.roots(np.array(hidden, dtype=float)))


def _starts(method: Method, traced: Traced) -> Array:
    """Rows that span the states from which a run starts."""
    starts = np.column_stack(np.broadcast_arrays(*method.start(np.array(_STARTS))))
    if type(method).start is Method.start and starts[0, 1:].any():
        # The default start is a least-squares solution, whose round-off would excite every mode.
        identity = _fractions(np.eye(len(method.states)))
        changes = np.vstack([(rule.A - identity)[1:] for rule in traced.cycle])
        rest = np.r_[Fraction(1), _least_squares(changes[:, 1:], -changes[:, 0])]
        if np.allclose(rest.astype(float), starts[0]):
            return rest[None]
    return _fractions(starts)


def _excited(starts: Array, traced: Traced) -> list[Array]:
    """For each step of the period, rows that span the states that a run can be in before it."""
    for rule in traced.first:
        starts = np.vstack([starts @ rule.blocks.A.T, rule.blocks.B.T])
    return _closure(starts, [(rule.blocks.A.T, rule.blocks.B.T) for rule in traced.cycle])


def _felt(cycle: list[Blocks]) -> tuple[list[Array], bool]:
    """For each step of the period, rows that span what later iterates take from the state; and whether every call
    has a part in that. A call's argument counts only if its answer does, so the calls are taken in round by round."""
    matters = [np.zeros(len(step.C), dtype=bool) for step in cycle]
    while True:
        backwards = [
            (step.A, np.vstack([_fractions(np.eye(1, step.A.shape[1])), step.C[calls]]))
            for step, calls in zip(reversed(cycle), reversed(matters), strict=True)
        ]
        first, *others = _closure(backwards[-1][1], backwards)
        felt, known = [first, *reversed(others)], sum(calls.sum() for calls in matters)
        for step, calls, after in zip(cycle, matters, [*felt[1:], first], strict=True):
            for call in reversed(range(len(calls))):
                calls[call] = (after @ step.B[:, call]).any() or step.D[calls, call].any()
        if sum(calls.sum() for calls in matters) == known:
            return felt, all(calls.all() for calls in matters)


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


def _in_coordinates(cycle: list[Blocks], into: list[Array], back: list[Array]) -> list[Blocks]:
    following = [*into[1:], into[0]]
    return [Blocks(W @ A @ V, W @ B, C @ V, D) for (A, B, C, D), W, V in zip(cycle, following, back, strict=True)]


def _characteristic(cycle: list[Blocks]) -> list[Any]:
    """The polynomial of the open loop's poles over one period, without those at 0."""
    A = functools.reduce(np.matmul, [step.A for step in reversed(cycle)])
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
