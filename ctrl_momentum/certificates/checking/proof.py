"""Check the proof of a rate, and of a bound.

Let X be the state `memory` periods ago, with any delayed answers, and then the inputs since: each call's u, followed by
its e if there is noise. `terms.py` explains those, the φ and the q. The proof is a function
V = (basis·X)'·lyapunov·(basis·X) + Σ values_i·φ_i, and non-negative multipliers, for which

    V − Σ positivity(i, j)·q(i, j)                     is positive definite in X, with no negative weight on a φ;
    rate^(2·period)·V − V⁺ − Σ decrease(i, j)·q(i, j)  is positive definite in X and the new inputs, likewise.

Then V bounds the squared state, and shrinks by rate² a step over every period. A bound adds, in the same way,

    level·|x_0|² ≥ V at the start, and V ≥ level·Σ |x_j|²/(constant·rate^j)², over the steps j of a period.
"""

import collections
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.checking.rational import Rational
from ctrl_momentum.certificates.checking.scope import why_out_of_scope
from ctrl_momentum.certificates.checking.terms import Meeting, less_inequalities, slope_parts, term_of
from ctrl_momentum.certificates.claim import Call, Claim, Envelope, Proof
from ctrl_momentum.checks import Array


class _Run(NamedTuple):
    """The state before each step and after the last, the calls, and the answers that a delay would hold back."""

    states: list[Rational]
    meetings: list[Meeting]
    answers: list[Rational]


def flaw(proof: Proof, claim: Claim, rate: float) -> str | None:
    """Why `proof` does not prove `rate` for this claim, or None if it does."""
    if reason := why_out_of_scope(claim) or _why_malformed(proof, claim):
        return reason
    if not 0 <= rate < 1:
        return "it does not claim a rate below 1"
    size, period = len(proof.basis), len(claim.steps)
    signals = Rational.identity(size + claim.inputs)
    run = _run(claim, signals, claim.delay)
    V = _form(proof, signals[:size])
    next_V = _form(proof, Rational.stack([run.states[period], signals[claim.states + claim.inputs :]]))

    remembered = run.meetings[: len(proof.values)]
    form, weights = less_inequalities(claim, V, Rational.of(proof.values), proof.positivity, remembered)
    if weights.has_negative() or not form[:size, :size].is_positive_definite():
        return "its Lyapunov function is not positive"
    shrinking = Fraction(rate) ** (2 * period)
    values, next_values = _values(proof, claim)
    if not _is_positive(claim, V * shrinking - next_V, values * shrinking - next_values, proof.decrease, run):
        return "its Lyapunov function does not shrink at that rate"
    return None


def is_bound(envelope: Envelope, claim: Claim, rate: float, start: Array) -> bool:
    """Whether `envelope` proves its bound, for runs whose first state is `start` times x_0."""
    proof, level = envelope.proof, Fraction(envelope.level)
    if level <= 0 or min(envelope.at_start.min(), envelope.at_iterates.min()) < 0 or flaw(proof, claim, rate):
        return False
    size = len(proof.basis)
    values, _ = _values(proof, claim)

    first = _first_signals(claim, start, size + claim.inputs - claim.states)
    allowance = first[:1].T @ first[:1] * level - _form(proof, first[:size])
    if not _is_positive(claim, allowance, values * Fraction(-1), envelope.at_start, _run(claim, first, claim.delay)):
        return False

    signals = Rational.identity(size + claim.inputs)
    run, excess = _run(claim, signals, claim.delay), _form(proof, signals[:size])
    for j, state in enumerate(run.states[: len(claim.steps)]):
        excess -= state[:1].T @ state[:1] * (level / (Fraction(envelope.constant) * Fraction(rate) ** j) ** 2)
    return _is_positive(claim, excess, values, envelope.at_iterates, run)


def _why_malformed(proof: Proof, claim: Claim) -> str | None:
    calls = len(claim.calls)
    memory = claim.memory_of(proof)
    size, remembered = claim.states + memory * claim.inputs, memory * calls
    shapes = [(size, size), (size, size), (remembered,), (remembered + 1,) * 2, (remembered + calls + 1,) * 2]
    parts = [proof.basis, proof.lyapunov, proof.values, proof.positivity, proof.decrease]
    if [part.shape for part in parts] != shapes or not all(np.isfinite(part).all() for part in parts):
        return "its matrices do not fit this method, delay and memory"
    if proof.positivity.min() < 0 or proof.decrease.min() < 0:
        return "a multiplier is negative"
    return None


def _form(proof: Proof, X: Rational) -> Rational:
    """The quadratic part of V."""
    coordinates = Rational.of(proof.basis) @ X
    return coordinates.T @ Rational.of(proof.lyapunov) @ coordinates


def _values(proof: Proof, claim: Claim) -> tuple[Rational, Rational]:
    """The weights of V, and of V⁺, on the φ of the remembered calls and the new ones."""
    none = [0] * len(claim.calls)
    return Rational.of([*proof.values, *none]), Rational.of([*none, *proof.values])


def _is_positive(claim: Claim, form: Rational, weights: Rational, table: Array, run: _Run) -> bool:
    form, weights = less_inequalities(claim, form, weights, table, run.meetings)
    return not weights.has_negative() and form.is_positive_definite()


def _first_signals(claim: Claim, start: Array, inputs: int) -> Rational:
    """The first state and so many inputs, as rows on x_0 and those inputs."""
    unit = Rational.identity(1 + inputs)
    state = Rational.of(start[:, None]) @ unit[:1]
    # The first step's own answers stand in for those that are not yet due.
    answers = _run(claim, Rational.stack([state, unit[1 : 1 + claim.inputs]]), delay=0).answers
    held_back = answers[: sum(call.kind != "prox" for call in claim.steps[0].calls)]
    return Rational.stack([state, *held_back * claim.delay, unit[1:]])


def _run(claim: Claim, signals: Rational, delay: int) -> _Run:
    """Step the rule from `signals`: its state, then the delayed answers, oldest first, then whole periods of inputs."""
    order, states = claim.order, claim.states if delay else claim.order
    rows = [signals[i : i + 1] for i in range(len(signals))]
    state, waiting, inputs = signals[:order], collections.deque(rows[order:states]), iter(rows[states:])
    run = _Run([signals[:states]], [], [])
    steps = [(Rational.of(step.matrix), step.calls) for step in claim.steps]
    for matrix, calls in steps * (len(rows[states:]) // claim.inputs):
        known = state
        for call in calls:
            argument = matrix[len(known) : len(known) + 1, : len(known)] @ known
            meeting, answer = _answer(claim, call, argument, inputs)
            run.meetings.append(meeting)
            if call.kind != "prox":
                run.answers.append(answer)
                waiting.append(answer)
                answer = waiting.popleft()
            known = Rational.stack([known, answer])
        state = (matrix[:order] @ known).reduced()
        run.states.append(Rational.stack([state, *waiting]))
    return run


def _answer(claim: Claim, call: Call, argument: Rational, inputs: Iterator[Rational]) -> tuple[Meeting, Rational]:
    """A gradient call returns the slope at its argument. The others return the y with y + length·slope = argument."""
    term, u = term_of(claim, call), next(inputs)
    m, spread = slope_parts(claim, term)
    error = next(inputs) if claim.relative_noise else None
    push = u * spread
    if error is not None:
        push += error * (Fraction(claim.relative_noise) * Fraction(claim.L))
    if call.kind == "gradient":
        y, answer = argument, argument * m + push
    else:
        y = answer = (argument - push * call.length) * (1 / (1 + call.length * m))
    return Meeting(term, y, u, y * m + u * spread, error), answer
