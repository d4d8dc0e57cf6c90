"""`certify`: prove a rate, or find a function on which the method fails."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.certificates.checking.scope import why_out_of_scope
from ctrl_momentum.certificates.claim import Claim, checked_claim
from ctrl_momentum.certificates.counterexamples import (
    USUAL_CYCLE,
    Counterexample,
    CycleTest,
    find_cycle,
    unstable_linear_problem,
    worst_linear_field,
    worst_quadratic,
)
from ctrl_momentum.certificates.lines import Finding, line_findings
from ctrl_momentum.certificates.proving import ANY_RATE, SLOWEST_PROVABLE, checked_proof, memories_to_try
from ctrl_momentum.certificates.search.motion import slowest_linear_rate
from ctrl_momentum.certificates.steps import shown_steps, whole_steps
from ctrl_momentum.checks import Array, InputError, finite, positive
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.methods.base import Method, split_method
from ctrl_momentum.methods.tracing import has_single_loop
from ctrl_momentum.methods.visible import hidden_state_grows
from ctrl_momentum.results import Result, result

MAX_MAP_CELLS = 250_000
#: The most cells that are settled together. Each takes some 20 kB meanwhile.
_LONGEST_LINE = 1000
#: The solver cannot tell rates apart that are nearer than this share of 1 − rate.
_LEAST_TOLERANCE = 1e-10
#: The most states, a delay's included, and calls in a period with which a search is still quick.
_QUICK_STATES, _QUICK_CALLS = 8, 4


def certify(
    method: Method,
    m: float,
    L: float,
    delay: int = 0,
    function_class: str = "smooth",
    memory: int | None = None,
    tolerance: float = 2e-5,
    *,
    relative_noise: float = 0.0,
    second_term: tuple[float, float] | None = None,
) -> Certificate:
    """The worst case of a linear rule on all m-strongly convex, L-smooth functions, in any dimension.

    A rate is returned only after its proof has passed a check in exact arithmetic. Failing that, the result holds
    a counterexample, or says "unknown". If the rule has hidden modes, the proof covers runs from rest. The rule may
    make several calls and have a period. If it calls `prox`, the proof covers every convex nonsmooth term as well.

    Parameters
    ----------
    function_class
        "smooth"; "sector" for all functions, convex or not, whose gradient lies between m and L times the offset
        from the minimiser; or "monotone" for all m-strongly monotone, L-Lipschitz fields, as in a game.
    memory
        The past steps, or periods, that the Lyapunov function may depend on. More can give a slightly better rate. By
        default 2 for a rule with one call, fewer for one with more, and more if that settles nothing.
    tolerance
        How near the rate is to the best provable one, as a share of 1 − rate.
    relative_noise
        Each gradient may be off by this share of its own size, in the worst way at every call.
    second_term
        For a splitting of three terms: the (m, L) of another smooth term, which answers the rule's `resolvent`.

    Examples
    --------
    >>> round(cm.certify(cm.TripleMomentum.optimal(1, 100), m=1, L=100).rate, 4)
    0.9
    >>> cm.certify(cm.HeavyBall.optimal(1, 25), m=1, L=25).counterexample.kind
    'cycle'
    >>> round(cm.certify(cm.Extragradient(0.5), m=0.1, L=1, function_class="monotone").rate, 4)
    0.9527
    """
    tolerance = min(max(positive("tolerance", tolerance), _LEAST_TOLERANCE), ANY_RATE)
    claim, memories = _posed(method, memory, m, L, function_class, delay, relative_noise, second_term)
    local_rate, counterexample = _limit_and_counterexample(method, claim)
    unproved = Certificate(method, **vars(claim), local_rate=local_rate, counterexample=counterexample)
    # With a hidden state that grows, a proof would hold in exact arithmetic, but a real run can overflow.
    if counterexample or hidden_state_grows(method):
        return unproved
    for depth in memories:
        if proved := checked_proof(claim, depth, local_rate, tolerance):
            return dataclasses.replace(unproved, rate=proved[0], proof=proved[1])
    return unproved


def proved_rate(method: Method, m: float, L: float, delay: int, memory: int, tolerance: float) -> float | None:
    """The `rate` of `certify` on smooth functions. It builds no counterexample, which suits a search among tunings."""
    claim, _ = _posed(method, memory, m, L, "smooth", delay, 0.0, None)
    local_rate = slowest_linear_rate(claim)
    if local_rate >= 1 or hidden_state_grows(method):
        return None
    # Only those who ask for any rate at all do so near the edge, where looking for a cycle first saves time.
    may_cycle = tolerance == ANY_RATE and claim.is_single_loop
    if may_cycle and CycleTest(feedback_loop(method, 1.0, delay), USUAL_CYCLE).room(m, L).max() > 0:
        return None
    proved = checked_proof(claim, memory, local_rate, tolerance)
    return proved[0] if proved else None


def _posed(method: Method, memory: int | None, *problems: Any) -> tuple[Claim, list[int]]:
    """The claim and the memories to try, if a proof could cover it. `problems` are as `checked_claim` takes them."""
    claim = checked_claim(whole_steps(method), *problems)
    memories = memories_to_try(claim, memory)
    claim = dataclasses.replace(claim, steps=shown_steps(method, claim))
    if reason := why_out_of_scope(claim):
        raise InputError(f"{type(method).__name__} gets no certificate here: {reason}")
    return claim, memories


def is_quick_to_certify(method: Method, delay: int) -> bool:
    """Whether `certify` takes this rule on smooth functions, and answers within a fraction of a second."""
    try:
        # Neither question depends on m and L.
        claim = checked_claim(whole_steps(method), 1, 1, "smooth", delay, 0, None)
    except InputError:
        return False
    if claim.states > _QUICK_STATES or len(claim.calls) > _QUICK_CALLS:
        return False
    return why_out_of_scope(dataclasses.replace(claim, steps=shown_steps(method, claim))) is None


def _limit_and_counterexample(method: Method, claim: Claim) -> tuple[float, Counterexample | None]:
    """The slowest rate on linear problems, and a problem on which the method fails, if one is found.

    Every class holds the smooth, strongly convex functions with exact gradients and no other term, so a failure on one
    of those counts for each. Nothing is built with noise or a further term.
    """
    if claim.second_term:
        return slowest_linear_rate(claim), None
    # On one function the worst quadratic is found exactly. Elsewhere it matters only if the sample shows a failure.
    rate = 0.0 if claim.is_one_function and claim.is_single_loop else slowest_linear_rate(claim)
    if claim.is_one_function or rate >= 1:
        loop = worst_quadratic(method, claim.m, claim.L, claim.delay)
        if loop.stable and claim.function_class == "monotone":
            loop = worst_linear_field(method, claim.m, claim.L, claim.delay)
        rate = max(rate, loop.rate)
        if not loop.stable:
            return rate, unstable_linear_problem(loop)
    # A cycle and a proof exclude each other, and the cycle is the quicker to find.
    may_cycle = claim.is_single_loop or (claim.has_prox and has_single_loop(method))
    return rate, find_cycle(method, claim.m, claim.L, claim.delay) if may_cycle and rate <= SLOWEST_PROVABLE else None


@result
class CertificateMap(Result):
    """For each cell of two `axes`, its `status`, and whether it is `unstable` even on a linear problem."""

    method: str
    m: float
    L: float
    axes: dict[str, Array]
    status: Array
    unstable: Array
    function_class: str = "smooth"
    relative_noise: float = 0.0
    shown = ("method", "m", "L", "function_class", "relative_noise", "axes", "counts")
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
    *,
    relative_noise: float = 0.0,
    second_term: tuple[float, float] | None = None,
    **parameters: Any,
) -> CertificateMap:
    """Where a method is certified, where it fails, and where neither is known, over two array-valued parameters.

    The other arguments are those of `certify`. A certified cell has an exactly checked proof that it converges;
    `certify` gives its rate. It is quickest if one of the two is the step size, since cells then share proofs.
    """
    kind, settings = split_method(method, parameters)
    axes = {k: finite(k, v) for k, v in parameters.items() if np.ndim(v) == 1 and not kind.takes_tuple(k)}
    shape = tuple(map(len, axes.values()))
    if len(axes) != 2 or math.prod(shape) > MAX_MAP_CELLS:
        raise InputError(
            f"give two 1-D arrays with at most {MAX_MAP_CELLS:,} cells between them; got the shape {shape}"
        )
    options = {"delay": delay, "function_class": function_class, "relative_noise": relative_noise}
    options |= {"m": m, "L": L, "second_term": second_term}
    # Along the step size, cells usually differ only in gain.
    across, along = sorted(axes, key=lambda name: name == kind.step_name())
    lines = np.array_split(axes[along], math.ceil(len(axes[along]) / _LONGEST_LINE))
    findings: list[Finding] = []
    for value, line in itertools.product(axes[across], lines):
        for finding in _findings([kind(**settings | {across: value, along: each}) for each in line], memory, options):
            findings.append(finding)
            if progress:
                progress(len(findings), math.prod(shape))
    by_line = (np.reshape(column, (-1, len(axes[along]))) for column in zip(*findings, strict=True))
    status, unstable = (table if [across, along] == list(axes) else table.T for table in by_line)
    return CertificateMap(kind.__name__, m, L, axes, status, unstable, function_class, float(relative_noise))


def _findings(tunings: list[Method], memory: int | None, options: dict[str, Any]) -> Iterator[Finding]:
    """Those of one line of a map, in order."""
    claim = checked_claim(whole_steps(tunings[0]), **options)
    known = line_findings(tunings, claim, memories_to_try(claim, memory)[0])
    for cell, method in enumerate(tunings):
        if cell in known:
            yield known[cell]
        else:
            certificate = certify(method, memory=memory, tolerance=ANY_RATE, **options)
            yield Finding(certificate.status, certificate.local_rate >= 1)
