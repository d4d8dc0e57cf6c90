"""Where the search meets the check."""

import math

from ctrl_momentum.certificates.checking.proof import flaw
from ctrl_momentum.certificates.claim import Claim, Proof, require_size
from ctrl_momentum.certificates.search.rates import RateSearch
from ctrl_momentum.checks import InputError, whole

#: With this tolerance any rate below 1 will do, which takes a single solve.
ANY_RATE = 1.0
#: No float between this rate and 1 is left to prove.
SLOWEST_PROVABLE = 1 - 1e-14
#: The calls that a proof remembers at first, and if that settles nothing. The cost grows as their sixth power.
_USUAL_CALLS, _DEEPER_CALLS = 2, 5
#: With more calls than this in a period, the inequalities among them alone come first.
_MANY_CALLS = 8


def checked_proof(claim: Claim, memory: int, local_rate: float, tolerance: float) -> tuple[float, Proof] | None:
    """The best rate whose proof passes the exact check, and that proof."""
    if local_rate > SLOWEST_PROVABLE:
        return None
    search = RateSearch(claim, memory)
    for attempt in search.candidates(local_rate, tolerance):
        proof, rate = search.proof(attempt), float(attempt.rate)
        if flaw(proof, claim, rate) is None:
            return rate, proof
    return None


def memories_to_try(claim: Claim, memory: int | None) -> list[int]:
    """The user's `memory`, or the usual one and then a deeper one. It refuses a claim that is too large for any."""
    first, *deeper = _memories(claim, memory)
    require_size(claim, first)
    return [first, *filter(claim.fits, deeper)]


def _memories(claim: Claim, memory: int | None) -> list[int]:
    if claim.function_class == "sector":
        if memory:
            raise InputError("the sector-bounded class allows no memory; use function_class='smooth'")
        return [0]
    if memory is not None:
        return [whole("memory", memory)]
    calls = len(claim.calls)
    usual = math.ceil(_USUAL_CALLS / calls) if calls <= _MANY_CALLS and claim.fits(1) else 0
    # A delayed answer is of use to a proof only if the call that asked for it is remembered.
    deeper = max(math.ceil(_DEEPER_CALLS / calls), math.ceil(claim.delay / len(claim.steps)) + 1)
    return sorted({usual, deeper})
