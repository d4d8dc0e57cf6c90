"""`certify`: prove a rate, or find a function on which the method fails."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.certificates.certificate import FUNCTION_CLASSES, MAX_SIZE, Certificate
from ctrl_momentum.certificates.counterexamples import find_cycle, unstable_quadratic, worst_quadratic
from ctrl_momentum.certificates.lmi import Search
from ctrl_momentum.checks import Array, InputError, curvature_range, finite, one_of, positive, whole
from ctrl_momentum.linear.matrices import with_delay
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.methods.base import Method, split_method
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.results import Result, result

MAX_MAP_CELLS = 250_000
_DEEPER_MEMORY = 5


def certify(
    method: Method,
    m: float,
    L: float,
    delay: int = 0,
    function_class: str = "smooth",
    memory: int | None = None,
    tolerance: float = 2e-5,
) -> Certificate:
    """The worst case of a linear rule on all m-strongly convex, L-smooth functions, in any dimension.

    A rate is returned only after its proof has passed a check in exact arithmetic. Failing that, the result holds
    a counterexample, or says "unknown". If the rule has hidden modes, the proof covers runs from rest.

    Parameters
    ----------
    function_class
        "smooth"; or "sector" for all functions, convex or not, whose gradient lies between m and L times the
        offset from the minimiser.
    memory
        The gradients that the Lyapunov function may depend on. More can give a slightly better rate. By default
        2, and more if that settles nothing.
    tolerance
        How near the rate is to the best provable one, as a share of 1 − rate.

    Examples
    --------
    >>> round(cm.certify(cm.TripleMomentum.optimal(1, 100), m=1, L=100).rate, 4)
    0.9
    >>> cm.certify(cm.HeavyBall.optimal(1, 25), m=1, L=25).counterexample.kind
    'cycle'
    """
    (m, L), tolerance = curvature_range(m, L), min(max(positive("tolerance", tolerance), 1e-10), 1.0)
    sector = one_of("function_class", function_class, FUNCTION_CLASSES) == "sector"
    loop = worst_quadratic(method, m, L, whole("delay", delay, most=MAX_SIZE))
    if sector and (memory or weight_decay(method)):
        raise InputError("the sector-bounded class allows no memory and no weight decay; use function_class='smooth'")
    depths = (
        [0] if sector else [2, max(_DEEPER_MEMORY, loop.delay + 1)] if memory is None else [whole("memory", memory)]
    )
    room = MAX_SIZE - len(method.states) - loop.delay
    if depths[0] > room:
        raise InputError(
            f"{len(method.states)} states, a delay of {delay} and a memory of {depths[0]} add up to over {MAX_SIZE}, "
            "the limit for a certificate"
        )
    claim = Certificate(method, minimal(method).matrices, m, L, function_class, loop.delay, loop.rate)
    if not loop.stable:
        return dataclasses.replace(claim, counterexample=unstable_quadratic(loop))
    if loop.rate > 1 - 1e-14:
        # No float between this rate and 1 is left to prove.
        return claim
    # A cycle and a proof exclude each other, and the cycle is the quicker to find.
    if cycle := find_cycle(method, m, L, loop.delay):
        return dataclasses.replace(claim, counterexample=cycle)
    if hidden_state_grows(method):
        # A proof would hold in exact arithmetic, but a real run can overflow.
        return claim
    for depth in (depth for depth in depths if depth <= room):
        search = Search(*with_delay(loop.rule, loop.delay), m, L, depth)
        for attempt in search.candidates(loop.rate, tolerance):
            if (
                certificate := dataclasses.replace(claim, rate=float(attempt.rate), proof=search.proof(attempt))
            ).check():
                return certificate
    return claim


@result
class CertificateMap(Result):
    """For each cell of two `axes`, its `status`, and whether it is `unstable` even on a quadratic."""

    method: str
    m: float
    L: float
    axes: dict[str, Array]
    status: Array
    unstable: Array
    shown = ("method", "m", "L", "axes", "counts")
    stored = ("status", "unstable")

    @property
    def counts(self) -> dict[str, int]:
        return {name: int((self.status == name).sum()) for name in ("certified", "counterexample", "unknown")}


def certificate_map(
    method: type[Method] | Method,
    m: float,
    L: float,
    delay: int = 0,
    function_class: str = "smooth",
    memory: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **parameters: Any,
) -> CertificateMap:
    """Where a method is certified, where it fails, and where neither is known, over two array-valued parameters."""
    kind, settings = split_method(method, parameters)
    axes = {k: finite(k, v) for k, v in parameters.items() if np.ndim(v) == 1 and not kind.takes_tuple(k)}
    shape = tuple(map(len, axes.values()))
    if len(axes) != 2 or math.prod(shape) > MAX_MAP_CELLS:
        raise InputError(
            f"give two 1-D arrays with at most {MAX_MAP_CELLS:,} cells between them; got the shape {shape}"
        )
    cells = []
    for values in itertools.product(*axes.values()):
        tuned = kind(**{**settings, **dict(zip(axes, values, strict=True))})
        certificate = certify(tuned, m, L, delay, function_class, memory, tolerance=1.0)
        cells.append((certificate.status, certificate.local_rate >= 1))
        if progress:
            progress(len(cells), math.prod(shape))
    status, unstable = (np.reshape(column, shape) for column in zip(*cells, strict=True))
    return CertificateMap(kind.__name__, m, L, axes, status, unstable)
