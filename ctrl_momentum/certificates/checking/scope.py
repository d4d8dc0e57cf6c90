"""The claims that the inequalities of `terms.py` hold for."""

from ctrl_momentum.certificates.checking.rest import rests_at_solution
from ctrl_momentum.certificates.checking.terms import term_of
from ctrl_momentum.certificates.claim import Claim


def why_out_of_scope(claim: Claim) -> str | None:
    """Why no proof could cover this claim, or None if one could."""
    kinds = {call.kind for call in claim.calls}
    if not (0 < claim.m <= claim.L and 0 <= claim.relative_noise < 1):
        return "a proof needs 0 < m <= L and 0 <= relative_noise < 1"
    for call in claim.calls:
        if call.kind != "gradient" and call.length <= 0:
            return f"the rule takes a {call.kind} step of length {float(call.length):g}; it must be positive"
    if claim.delay and len({tuple(call.kind for call in step.calls) for step in claim.steps}) > 1:
        return "the rule's calls differ from step to step, so a delay has no linear model; leave the delay out"
    if claim.second_term and not kinds >= {"gradient", "resolvent"}:
        return "second_term is for a rule that calls both gradient and resolvent; leave it out"

    # Both of these measure the slope itself, not its change, so they need it to vanish where the run ends.
    needs_zero_slope = "relative noise" if claim.relative_noise else "the sector-bounded class"
    if claim.relative_noise or claim.function_class == "sector":
        if claim.has_prox or claim.second_term:
            return f"{needs_zero_slope} needs a gradient that is zero at the solution, so it allows no other term"
        if not rests_at_solution(claim):
            return f"{needs_zero_slope} needs a rule that rests at the minimiser, so it allows no weight decay"
    # An inequality between two calls measures both from one point. Calls to different terms have none.
    elif _calls_a_term_twice(claim) and not rests_at_solution(claim):
        return (
            "a rule with several calls or a period must stand still at the solution, with every call made there; "
            "weight decay, or a proximal step of another length than the gradient's, moves it off"
        )
    return None


def _calls_a_term_twice(claim: Claim) -> bool:
    return len({term_of(claim, call) for call in claim.calls}) < len(claim.calls)
