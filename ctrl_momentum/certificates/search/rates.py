"""Close in on the best rate that has a proof."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ctrl_momentum.certificates.claim import Claim, Proof
from ctrl_momentum.certificates.search.lmi import Lyapunov
from ctrl_momentum.certificates.search.solver import Program, Solution

#: The slowest rate tried is this near to 1, as a share of 1 − local rate. A slower proof would be of no use.
_LEAST_GAP_SHARE = 1e-6
#: Enough for bisection alone, at every other solve, to close the bracket to a billionth.
_MAX_SOLVES = 60
#: Newton's method has usually finished by this solve. After it, every other step bisects.
_NEWTON_SOLVES = 8
#: The slack has a kink at zero, and is nearly straight on the feasible side. So the first step goes this many
#: times as far as Newton's, to land well on that side.
_FIRST_STRIDE = 3
#: Later steps aim past the predicted crossing by this share of the tolerance, or of the step if that failed.
_AIM_PAST = 0.3
#: A feasible rate this near its predicted crossing, as a share of the tolerance, ends the search. The remainder
#: allows for the error of the prediction.
_NEAR_ENOUGH = 0.7


class Attempt(NamedTuple):
    """One solve. `crossing` is the rate at which the slack would be zero, going by its slope."""

    rate: float
    crossing: float
    solution: Solution

    @property
    def slack(self) -> float:
        return self.solution.slack


class RateSearch:
    """The search among Lyapunov functions with so much `memory`."""

    def __init__(self, claim: Claim, memory: int) -> None:
        self.lyapunov = Lyapunov(claim, memory)
        self.program = Program(self.lyapunov.conditions())
        self.power = 2 * len(claim.steps)

    def solve(self, rate: float) -> Attempt:
        solution = self.program.solve(rate**self.power)
        slope = self.power * rate ** (self.power - 1)
        return Attempt(rate, rate + solution.shortfall / slope if slope else math.nan, solution)

    def proof(self, attempt: Attempt) -> Proof:
        return self.lyapunov.proof(attempt.solution)

    def candidates(self, local_rate: float, tolerance: float) -> Iterator[Attempt]:
        """Attempts with a positive slack, best first. The best is within `tolerance` of 1 − rate of the optimum.

        The local rate is a free lower bound, and often the answer.
        """
        slowest = 1 - _LEAST_GAP_SHARE * (1 - local_rate)
        fastest = min(local_rate + tolerance * (1 - local_rate), slowest)
        first = self.solve(fastest)
        if first.slack > 0:
            yield first
        if fastest != slowest:
            yield from reversed(self._close_in(first, slowest, tolerance))

    def _close_in(self, first: Attempt, high: float, tolerance: float) -> list[Attempt]:
        """The feasible attempts on the way to the best rate between the first attempt's and `high`, slowest first.

        Newton's method on the slack needs a third of the solves of bisection, which is kept as a safeguard.
        """
        feasible: list[Attempt] = []
        low = first.rate
        rate = (low + high) / 2
        if first.crossing > low:
            rate = min(low + _FIRST_STRIDE * (first.crossing - low), rate)
        for count in range(_MAX_SOLVES):
            attempt = self.solve(rate)
            if attempt.slack > 0:
                feasible.append(attempt)
                high = rate
            else:
                low = rate
            precision = tolerance * (1 - high)
            if high - low <= precision or _is_nearly_best(attempt, precision):
                break
            rate = _newton_step(attempt, precision)
            is_bisections_turn = count > _NEWTON_SOLVES and count % 2
            if not feasible:
                # If even the slowest rate has no proof, one more solve settles the matter.
                rate = high
            elif is_bisections_turn or not low < rate < high:
                rate = (low + high) / 2
        return feasible


def _is_nearly_best(attempt: Attempt, precision: float) -> bool:
    return attempt.slack > 0 and 0 <= attempt.rate - attempt.crossing < _NEAR_ENOUGH * precision


def _newton_step(attempt: Attempt, precision: float) -> float:
    """The next rate to try: a little to the feasible side of the predicted crossing."""
    stride = precision if attempt.slack > 0 else max(precision, attempt.crossing - attempt.rate)
    return attempt.crossing + _AIM_PAST * stride
