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
#: From the infeasible side Newton's method converges fast, and mostly ends within so many steps if there is a proof.
_CLIMBING_SOLVES = 4
#: A step aims past the predicted crossing by this share of the tolerance.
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
        attempt = failed = first
        for count in range(_MAX_SOLVES):
            low = failed.rate
            aims = (_aim(each, tolerance) for each in (attempt, failed))
            rate = next((aim for aim in aims if low < aim < high), None)
            if not feasible and count and (rate is None or count >= _CLIMBING_SOLVES):
                # If even the slowest rate has no proof, one more solve settles the matter.
                rate = high
            elif rate is None or (count > _NEWTON_SOLVES and count % 2):
                rate = (low + high) / 2
            attempt = self.solve(rate)
            if attempt.slack > 0:
                feasible.append(attempt)
                high = rate
            else:
                failed = attempt
            precision = tolerance * (1 - high)
            if high - failed.rate <= precision or _is_nearly_best(attempt, precision):
                break
        return feasible


def _aim(attempt: Attempt, tolerance: float) -> float:
    """Newton's next rate: a little to the feasible side of the predicted crossing."""
    return attempt.crossing + _AIM_PAST * tolerance * (1 - attempt.crossing)


def _is_nearly_best(attempt: Attempt, precision: float) -> bool:
    return attempt.slack > 0 and 0 <= attempt.rate - attempt.crossing < _NEAR_ENOUGH * precision
