"""The linear model of a rule with a proximal step, about the minimiser of a problem with a nonsmooth term.

Near that point the term holds some directions and leaves the rest free. If the rule then stands still in the held
ones, each free curvature has its usual loop. Otherwise the directions are coupled, and only the whole matrix has poles.
"""

import functools
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.linear import matrices
from ctrl_momentum.methods.base import LATE_STEP, Method
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import trace_step
from ctrl_momentum.methods.visible import ON_CIRCLE, visible_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.composite import Composite

#: The most states of the whole closed matrix, whose eigenvalues then take several seconds.
MAX_WHOLE_STATES = 2000
# An eigenvector with less than this share in the iterate is hidden, as a wound-up velocity is.
_LEAST_SEEN = 1e-7
# The point of rest is the minimiser if a step from there is under this share of the gradient's own.
_AT_REST = 1e-7


def _cycle(method: Method) -> list[Realization]:
    """The steps of one period, with a port for each proximal step. A rule that has no model is refused."""
    visible_phases(method)
    first = method._special_steps
    steps = range(first, first + method.period) if method.period else [LATE_STEP]
    return [trace_step(method, k, prox_port=True) for k in steps]


def why_coupled(method: Method, problem: Problem, minimizer: Array) -> str:
    """Why the free curvatures have no loops of their own, or "" if they have, or the problem is smooth."""
    if not isinstance(problem, Composite):
        return ""
    problem.check_method(method)
    cycle, face = _cycle(method), problem.face(minimizer)
    _require_rest(method, problem, minimizer)
    if not face.dimension:
        return f"{problem.term} holds every coordinate at the minimiser, so no loop is left"
    if face.is_curved:
        return f"{problem.term} is curved at the minimiser, which couples the modes"
    if face.dimension < face.size and not _stands_still(cycle):
        return f"{type(method).__name__} couples the held coordinates to the free ones"
    return ""


def require_loops(method: Method, problem: Any) -> None:
    """Refuse figures that are taken curvature by curvature, if the modes are coupled."""
    if isinstance(problem, Composite) and (reason := why_coupled(method, problem, problem.minimizer)):
        raise NotLinearError(f"{reason}; local_rate() and compare() give its rate, and measure() its margins")


def _stands_still(cycle: list[Realization]) -> bool:
    """Whether, once every proximal step returns 0, the iterate and the query points are soon 0 whatever the slopes."""
    if any("resolvent" in rule.kinds for rule in cycle):
        return False
    rng = np.random.default_rng(0)
    state, settling = rng.normal(size=cycle[0].order), cycle[0].order + 1
    for period in range(2 * settling):
        for rule in cycle:
            A, B, C, D = rule.blocks
            is_gradient = np.equal(rule.kinds, "gradient") if rule.ports else np.empty(0, bool)
            answers = rng.normal(size=len(C)) * is_gradient
            seen = np.r_[state[0], (C @ state + D @ answers)[is_gradient]]
            if period >= settling and seen.any():
                return False
            state = A @ state + B @ answers
    return True


def prox_weight(method: Method) -> float:
    """The w for which the rule comes to rest where ∇f + w·∂h = 0. It is 1 unless a proximal step has a wrong length."""
    cycle = _cycle(method)
    if len(cycle) > 1 or "prox" not in cycle[0].kinds:
        return 1.0
    rule, is_prox = cycle[0].in_slopes, np.equal(cycle[0].kinds, "prox")
    # What the slopes add to the one combination of states that nothing else changes.
    directions, sizes, _ = np.linalg.svd(rule.A - np.eye(rule.order))
    if (sizes < ON_CIRCLE).sum() != 1:
        return 1.0
    pulls = directions[:, -1] @ rule.B
    weight = float(pulls[is_prox].sum() / pulls[~is_prox].sum())
    return weight if abs(weight - 1) > ON_CIRCLE else 1.0


def _require_rest(method: Method, problem: Composite, minimizer: Array) -> None:
    """A constraint is the same at any weight, but a penalty is not."""
    if (weight := prox_weight(method)) == 1:
        return
    slope = problem.gradient(minimizer)
    length = 1 / (problem.smooth.spectrum(minimizer).greatest or 1.0)
    step = problem.term.prox(minimizer - length * slope, weight * length) - minimizer
    if np.abs(step).max() > _AT_REST * length * np.abs(slope).max():
        raise NotLinearError(
            f"{type(method).__name__} weighs {problem.term} {weight:.4g} times as much as the gradient, so it does not "
            f"come to rest at the minimiser; divide the length of its proximal step by {weight:.4g}"
        )


def coupled_rate(method: Method, problem: Composite, minimizer: Array, delay: int = 0) -> float:
    """The rate per step of the slowest pole that the iterate shows, from the closed matrix of all coordinates."""
    cycle, size = _cycle(method), len(minimizer)
    lines = sum(kind != "prox" for kind in cycle[0].kinds)
    matrices.closed_size(cycle, delay)
    if (states := size * (cycle[0].order + delay * lines)) > MAX_WHOLE_STATES:
        raise NotLinearError(
            f"{why_coupled(method, problem, minimizer)}, and the whole loop has {states:,} states; the limit is "
            f"{MAX_WHOLE_STATES:,}. simulate() still runs it"
        )
    hessian, identity = np.asarray(problem.hessian(minimizer)), np.eye(size)

    @functools.cache
    def answer_per_argument(kind: str, length: float) -> Array:
        if kind == "prox":
            return problem.face(minimizer, length).passed(identity) if length else identity
        return hessian if kind == "gradient" else np.linalg.inv(identity + length * hessian)

    # Each signal is a matrix: its dependence on the states at the start of the period. The oldest answers come first.
    signals = np.eye(states).reshape(-1, size, states)
    for rule in cycle:
        A, B, C, D = rule.blocks
        state, waiting, answers = signals[: rule.order], list(signals[rule.order :]), np.zeros((len(C), size, states))
        for call, port in enumerate(rule.ports):
            argument = np.tensordot(C[call], state, 1) + np.tensordot(D[call], answers, 1)
            answers[call] = answer_per_argument(port.kind, port.length) @ argument
            if delay and port.kind != "prox":
                waiting.append(answers[call].copy())
                answers[call] = waiting.pop(0)
        signals = np.array([*(np.tensordot(A, state, 1) + np.tensordot(B, answers, 1)), *waiting])
    multipliers = _shown_multipliers(signals.tobytes(), states, size)
    if problem.spectrum(minimizer).flat:
        multipliers = multipliers[np.abs(multipliers - 1) > ON_CIRCLE]
    poles = matrices.poles_per_step(np.r_[multipliers, 0j], len(cycle))
    return float(np.abs(poles).max())


# A report asks for the same rate for its verdict and for its comparison.
@functools.lru_cache(1)
def _shown_multipliers(matrix: bytes, states: int, size: int) -> Array:
    """The eigenvalues of this square matrix whose vectors show in its first `size` states."""
    multipliers, shapes = np.linalg.eig(np.frombuffer(matrix).reshape(states, states))
    return multipliers[np.abs(shapes[:size]).max(axis=0) > _LEAST_SEEN]
