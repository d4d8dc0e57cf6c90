"""One proof for several tunings that differ only in gain.

A rule that does on f what another does on c·f has the gain c beside it. If f is in the class of [m, L], then c·f is in
that of [low·m, high·L] for every c from low to high. So one proof on that class covers all those gains.
"""

import dataclasses
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ctrl_momentum.certificates.checking.proof import flaw
from ctrl_momentum.certificates.claim import Claim, Proof, Step

#: A state's number; or "point" or "slope", for what a call takes and returns.
Signal = int | str
#: The base's source has a unit that is so many times that of its target.
Link = tuple[Signal, Signal, Fraction]
_ONE = Fraction(1)


class Likeness(NamedTuple):
    """Each signal of a base rule is its unit times that of `steps`, up to a relative `miss` in their coefficients.

    The iterate and the points have the unit 1. Other states may have their own, as a sum of gradients has.
    """

    steps: tuple[Step, ...]
    units: dict[Signal, Fraction]
    miss: Fraction

    @property
    def gain(self) -> Fraction:
        return self.units["slope"]


def likeness(base: tuple[Step, ...], steps: tuple[Step, ...]) -> Likeness | None:
    """How nearly `steps` are `base` with a positive gain. None if they are not even of one form."""
    if list(map(_outline, base)) != list(map(_outline, steps)):
        return None
    links = [link for pair in zip(base, steps, strict=True) for link in _links(*pair)]
    units: dict[Signal, Fraction] = {0: _ONE, "point": _ONE}
    miss = Fraction(0)
    while links:
        waiting = []
        for source, target, ratio in links:
            if target in units:
                unit = ratio * units[target]
                if units.setdefault(source, unit) != unit:
                    miss = max(miss, abs(unit / units[source] - 1))
            elif source in units:
                units[target] = units[source] / ratio
            else:
                waiting.append((source, target, ratio))
        if len(waiting) == len(links):
            return None
        links = waiting
    return Likeness(steps, units, miss) if units.get("slope", 0) > 0 else None


def covers(proof: Proof, rate: float, claim: Claim, low: Fraction, high: Fraction, other: Likeness) -> bool:
    """Whether a checked proof of `widened(claim, low, high)` proves `rate` for another tuning on the claim's class.

    If rounding keeps that from being an exact multiple, the proof is put in its units and checked on its own steps.
    """
    if not low <= other.gain <= high:
        return False
    if not other.miss:
        return True
    held_back = [_answer(call.kind) for call in claim.steps[0].calls if call.kind != "prox"] * claim.delay
    basis = proof.basis.copy()
    basis[:, : claim.states] *= np.array([other.units.get(s, 1) for s in (*range(claim.order), *held_back)], float)
    own = widened(dataclasses.replace(claim, steps=other.steps), low / other.gain, high / other.gain)
    return flaw(dataclasses.replace(proof, basis=basis), own, rate) is None


def widened(claim: Claim, low: Fraction, high: Fraction) -> Claim:
    """The claim on a class that holds every problem of its own times every gain from `low` to `high`."""

    def ends(m: float, L: float) -> tuple[float, float]:
        # Rounded outwards, so that the class holds the exact products.
        return math.nextafter(float(low * Fraction(m)), 0), math.nextafter(float(high * Fraction(L)), math.inf)

    m, L = ends(claim.m, claim.L)
    return dataclasses.replace(claim, m=m, L=L, second_term=claim.second_term and ends(*claim.second_term))


def _outline(step: Step) -> tuple[object, ...]:
    """The kinds of call, and which numbers are not zero."""
    return [(call.kind, bool(call.length)) for call in step.calls], step.matrix.astype(bool).tolist()


def _links(base: Step, step: Step) -> list[Link]:
    """What each coefficient and each implicit step's length asks of the units."""
    states = range(len(step.matrix) - len(step.calls))
    targets: list[Signal] = [*states, *["point"] * len(step.calls)]
    sources: list[Signal] = [*states, *(_answer(call.kind) for call in step.calls)]
    places = zip(*step.matrix.nonzero(), strict=True)
    links = [(sources[j], targets[i], step.matrix[i, j] / base.matrix[i, j]) for i, j in places]
    lengths = [(ours.length, theirs.length) for ours, theirs in zip(step.calls, base.calls, strict=True)]
    return links + [("slope", "point", ours / theirs) for ours, theirs in lengths if ours]


def _answer(kind: str) -> Signal:
    return "slope" if kind == "gradient" else "point"
