"""Settle a line of a map's cells together, where they differ only in gain. Doubtful cells are left to `certify`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.checking.gains import Likeness, covers, likeness, widened
from ctrl_momentum.certificates.checking.scope import why_out_of_scope
from ctrl_momentum.certificates.claim import Claim, Proof
from ctrl_momentum.certificates.counterexamples import USUAL_CYCLE, CycleTest
from ctrl_momentum.certificates.proving import ANY_RATE, checked_proof
from ctrl_momentum.certificates.search.classes import terms_of
from ctrl_momentum.certificates.search.motion import slowest_linear_rate
from ctrl_momentum.certificates.steps import traced_steps
from ctrl_momentum.checks import Array
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method

#: A figure this near its threshold is doubtful. Round-off moves a double pole by 1e-8.
_DOUBT = 1e-6
#: The linear members on which an instability is looked for. Nearly always an extreme one shows it.
_MEMBERS = 2
#: A rule that multiplies its step size by another parameter misses being a multiple by a few roundings.
_ROUND_OFF = 1e-14
#: Gains further apart than this share no proof, and their products could leave the range of floats.
_WIDEST = 1e12
#: Away from the edge, proofs are easy, so each span is this many times as long as the last.
_GROWTH = 8


class Finding(NamedTuple):
    """A cell's `status`, and whether it is `unstable` even on a linear problem."""

    status: str
    unstable: bool


def line_findings(tunings: list[Method], claim: Claim, memory: int) -> dict[int, Finding]:
    """What can be told together, by the cell's number. `claim` gives the class, and the first tuning's steps."""
    return {} if why_out_of_scope(claim) else dict(_Line(tunings, claim, memory).findings())


class _Line:
    def __init__(self, tunings: list[Method], claim: Claim, memory: int) -> None:
        self.tunings, self.claim, self.memory = tunings, claim, memory
        self.loop = feedback_loop(tunings[0], 1.0, claim.delay)
        self.cycles = CycleTest(self.loop, USUAL_CYCLE) if claim.is_single_loop else None

    def findings(self) -> Iterator[tuple[int, Finding]]:
        multiples = dict(self._multiples())
        cells = np.array(sorted(multiples, key=lambda cell: multiples[cell].gain), dtype=int)
        gains = np.array([multiples[cell].gain for cell in cells], dtype=float)
        unstable = self._are_unstable(gains)
        fails = unstable | self._cycle(gains)
        for cell, is_unstable in zip(cells[fails], unstable[fails], strict=True):
            yield cell, Finding("counterexample", is_unstable)
        hopeful = cells[~fails]
        for place in self._proved([multiples[cell] for cell in hopeful]):
            yield hopeful[place], Finding("certified", False)

    def _multiples(self) -> Iterator[tuple[int, Likeness]]:
        """The cells that are the first one with another gain."""
        for cell, method in enumerate(self.tunings):
            if method.period != len(self.claim.steps):
                continue
            like = likeness(self.claim.steps, traced_steps(method))
            if like and like.miss <= _ROUND_OFF and 1 / _WIDEST < like.gain < _WIDEST:
                yield cell, like

    def _are_unstable(self, gains: Array) -> Array:
        """Which gains surely have an unstable linear problem, on which a run can start."""
        claim = self.claim
        if claim.second_term or (claim.delay and not claim.is_single_loop):
            return np.zeros(len(gains), dtype=bool)
        curvatures = np.outer(gains, terms_of(claim)["gradient"].linear_members(_MEMBERS))
        rates = matrices.rates(self.loop.phases, curvatures.ravel(), claim.delay)
        return rates.reshape(curvatures.shape).max(axis=1) > 1 + _DOUBT

    def _cycle(self, gains: Array) -> Array:
        """Which gains surely have a cycle, although every linear problem is stable."""
        if not (self.cycles and self.claim.is_one_function):
            return np.zeros(len(gains), dtype=bool)
        m, L = gains[:, None] * self.claim.m, gains[:, None] * self.claim.L
        low, high = self.loop.stable_curvatures().reshape(-1, 2).T
        is_stable = ((low < (1 - _DOUBT) * m) & (high > (1 + _DOUBT) * L)).any(axis=1)
        return is_stable & (self.cycles.room(m, L).max(axis=1) > _DOUBT)

    def _proved(self, multiples: list[Likeness]) -> Iterator[int]:
        """The places, among ascending gains, that shared proofs cover. Spans shrink where the rule is near failing."""
        end = span = len(multiples)
        while end:
            start = max(end - span, 0)
            low, high = multiples[start].gain, multiples[end - 1].gain
            if proved := self._proof(widened(self.claim, low, high)):
                rate, proof = proved
                yield from (i for i in range(start, end) if covers(proof, rate, self.claim, low, high, multiples[i]))
                end, span = start, _GROWTH * span
            elif end - start > 1:
                span = (end - start) // 2
            else:
                end, span = start, 1

    def _proof(self, claim: Claim) -> tuple[float, Proof] | None:
        if self.cycles and self.cycles.room(claim.m, claim.L).max() > 0:
            return None
        return checked_proof(claim, self.memory, slowest_linear_rate(claim), ANY_RATE)
