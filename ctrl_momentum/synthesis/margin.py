"""Gain margins that hold on every smooth, strongly convex function of a class.

If f has curvature in [m, L], then c·f has it in [m, margin·L] for every factor c from 1 to the margin. So one
certificate on the wider class covers them all. Stable poles do not: a method can cycle well inside its local margin.
"""

import math
from typing import NamedTuple

from ctrl_momentum.certificates.api import certify
from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.certificates.proving import ANY_RATE
from ctrl_momentum.methods.base import Method
from ctrl_momentum.synthesis.specification import Specification

#: How near the widest margin is to the edge of what can be proved, as a share of it. Each halving costs a proof.
_RESOLUTION = 1e-3


class ProvedMargin(NamedTuple):
    """The method converges with its gradient scaled by anything from 1 to `factor`, as `certificate` shows."""

    factor: float
    certificate: Certificate


def prove_margin(method: Method, spec: Specification, factor: float, memory: int | None) -> ProvedMargin | None:
    """This gain margin with its checked proof, or None if none is found."""
    # Rounded up, so that the class holds the exact product.
    greatest_curvature = math.nextafter(factor * spec.L, math.inf)
    certificate = certify(method, spec.m, greatest_curvature, spec.delay, memory=memory, tolerance=ANY_RATE)
    return ProvedMargin(factor, certificate) if certificate.proof else None


def widest_margin(method: Method, spec: Specification, known: ProvedMargin, local_margin: float) -> ProvedMargin:
    """Bisect from a margin that is proved up to the local one, at which a quadratic of the class already fails."""
    widest, unproved = known, local_margin
    while unproved > widest.factor * (1 + _RESOLUTION):
        factor = math.sqrt(widest.factor * unproved)
        if proved := prove_margin(method, spec, factor, known.certificate.memory):
            widest = proved
        else:
            unproved = factor
    return widest
