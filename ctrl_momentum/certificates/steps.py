"""A rule's steps in fractions: what it does to its signals, with no rounding."""

from fractions import Fraction

import numpy as np

from ctrl_momentum.certificates.claim import MAX_SIZE, Call, Claim, Proof, Step
from ctrl_momentum.checks import Array, NotLinearError, whole
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.calling import is_built_in
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import trace_all, trace_step
from ctrl_momentum.methods.visible import may_hide

# Powers of two scale a linear start with no rounding. Zero and the other sign show up any other start.
_STARTS = np.array([1.0, 0.0, -2.0])


def whole_steps(method: Method) -> tuple[Step, ...]:
    """The steps of one period, on the rule's whole state."""
    _require_a_period(single(method))
    whole("the period of a rule with a certificate", method.period, most=MAX_SIZE)
    # This refuses a rule that is not linear, makes no call or keeps a secret counter.
    trace_all(method)
    steps = traced_steps(method)
    if not is_built_in(method) and [step.calls for step in steps] != [step.calls for step in traced_steps(method)]:
        raise NotLinearError(
            f"the step lengths of {type(method).__name__} change from one call to the next; keep what it remembers "
            "in its states, and read the step's number from k"
        )
    return steps


def shown_steps(method: Method, claim: Claim) -> tuple[Step, ...]:
    """The claim's `whole_steps`, less the modes that no run from rest can show, where that is known."""
    # The modes are found on one smooth term, and another could bring a hidden one to light.
    if claim.has_prox or claim.second_term or not may_hide(method, trace_all(method).cycle):
        return claim.steps
    shown = minimal(method).phases
    # The argument of a call whose answer is dropped is not kept either, and a delay could still deliver that answer.
    return tuple(map(_step, shown)) if all(map(_uses_every_answer, shown)) else claim.steps


def steps_proved(method: Method, claim: Claim, proof: Proof) -> tuple[Step, ...]:
    """A proof may cover the claim's `whole_steps`, or only the part that a run from rest can show."""
    covers_whole = proof.basis.shape[:1] == (claim.states + claim.memory_of(proof) * claim.inputs,)
    return claim.steps if covers_whole else shown_steps(method, claim)


def start_levels(method: Method, order: int) -> Array | None:
    """The first state as multiples of x_0, among the `order` states of its steps. None if it is no such multiple."""
    starts = np.array(np.broadcast_arrays(*method.start(_STARTS.copy())))
    if not np.array_equal(starts, np.outer(starts[:, 0], _STARTS)):
        return None
    levels = np.array([Fraction(level) for level in starts[:, 0]], dtype=object)
    return levels if order == len(levels) else minimal(method).from_full @ levels


def _require_a_period(method: Method) -> None:
    if method.period is None:
        # A rule that is not linear either is refused for that.
        trace_step(method, 0)
        raise NotLinearError(
            f"{type(method).__name__} changes from step to step, since it reads k, and a certificate needs a rule "
            "that repeats; if it does, declare period = n"
        )


def traced_steps(method: Method) -> tuple[Step, ...]:
    """As `whole_steps`, for a rule whose like has passed its checks."""
    numbers = range(method._special_steps, method._special_steps + method.period)
    return tuple(_step(trace_step(method, k, exact=True, prox_port=True)) for k in numbers)


def _step(rule: Realization) -> Step:
    return Step(rule.matrix, tuple(Call(port.kind, Fraction(float(port.length))) for port in rule.ports))


def _uses_every_answer(rule: Realization) -> bool:
    return all(column.any() for column in rule.matrix[:, rule.order :].T)
