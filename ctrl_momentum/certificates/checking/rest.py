"""Does a rule stand still at the solution? A proof measures every signal from there."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ctrl_momentum.certificates.claim import Claim
from ctrl_momentum.checks import Array

#: In (1 + β)·x − β·x_before, the floats miss a sum of 1 by a rounding. A miss of this share of the terms counts as
#: none: it acts as a constant push, of the size of the round-off that a run makes at every step.
_ROUND_OFF = Fraction(1, 10**13)


def rests_at_solution(claim: Claim, levels: Sequence[int] | Array = ()) -> bool:
    """Whether some state comes back after a period with every call made at the solution x*, whatever the problem.

    With `levels`, the first states must be those multiples of x*, and the iterate must be x* at every step.
    """
    order = claim.order
    # A signal is a row on the unknown state, x*, and the slopes there of the nonsmooth and the second term.
    unit = np.eye(order + 3, dtype=object)
    first, (solution, nonsmooth, second) = unit[:order], unit[order:]
    nonsmooth = nonsmooth * claim.has_prox
    second = second * (claim.second_term is not None)
    smooth = -nonsmooth - second
    slopes = {"gradient": smooth, "resolvent": second if claim.second_term else smooth, "prox": nonsmooth}

    # Each equation is what a signal is, the size of the terms in that, and what it must be.
    equations = [(first[i], first[i], level * solution) for i, level in enumerate(levels)]
    state, sizes = first, first
    for step in claim.steps:
        if len(levels):
            equations.append((state[0], sizes[0], solution))
        answers = [smooth if call.kind == "gradient" else solution for call in step.calls]
        state = step.matrix @ np.vstack([state, *answers])
        sizes = np.abs(step.matrix) @ np.abs(np.vstack([sizes, *answers]))
        arguments = [solution + call.length * slopes[call.kind] for call in step.calls]
        equations += zip(state[order:], sizes[order:], arguments, strict=True)
        state, sizes = state[:order], sizes[:order]
    equations += zip(state, sizes, first, strict=True)
    actual, size, wanted = map(np.array, zip(*equations, strict=True))
    return _is_solvable(actual - wanted, size + np.abs(wanted), order)


def _is_solvable(rows: Array, sizes: Array, unknowns: int) -> bool:
    """Whether eliminating the first columns leaves only round-off. `sizes` holds the size of each entry's terms."""
    for column in range(unknowns):
        entries = zip(rows[:, column], sizes[:, column], strict=True)
        shares = [Fraction(abs(entry), size or 1) for entry, size in entries]
        if max(shares) <= _ROUND_OFF:
            continue
        pivot = shares.index(max(shares))
        factors = rows[:, column, None] / Fraction(rows[pivot, column])
        rows = np.delete(rows - factors * rows[pivot], pivot, axis=0)
        sizes = np.delete(sizes + np.abs(factors) * sizes[pivot], pivot, axis=0)
    return bool((np.abs(rows) <= _ROUND_OFF * sizes).all())
