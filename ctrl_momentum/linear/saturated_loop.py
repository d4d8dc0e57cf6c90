"""A rule with one clip, sign or tanh, as a linear system in feedback with that nonlinearity."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NotLinearError
from ctrl_momentum.linear import matrices, systems
from ctrl_momentum.linear.nonlinearity import Nonlinearity
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.forms import Row
from ctrl_momentum.methods.realization import Realization, answer
from ctrl_momentum.methods.tracing import trace_saturated
from ctrl_momentum.methods.visible import ON_CIRCLE

if TYPE_CHECKING:
    from control import StateSpace

# Responses are taken this far outside the unit circle, so that a pole on it gives a large number and no error.
# An integrator's is at frequency 0, where the round-off in a mean is multiplied by that number.
_OFF_CIRCLE, _OFF_INTEGRATOR = 1e-14, 1e-10
# A pole this near the unit circle is on it, to round-off. One this near 1 may be half of a double pole there.
_UNDAMPED, _SLOWEST_SWING = 1e-12, 1e-6


def saturated_loop(method: Method, curvature: float, delay: int) -> "SaturatedLoop":
    """Cut the rule open at its one nonlinearity."""
    rule, name = trace_saturated(method), type(method).__name__
    cuts = [number for number, port in enumerate(rule.ports) if port.bounds]
    if rule.matrix.ndim > 2:
        raise NotLinearError(f"{name} weighs its coordinates with an array, so it has no one loop; give it numbers")
    if not cuts:
        raise InputError(f"{name} has no clip, sign or tanh, so it has no limit cycle; feedback_loop() gives its poles")
    if len(cuts) > 1 and not _are_halves_of_a_clip(rule, cuts):
        raise NotLinearError(
            f"{name} has {len(cuts)} nonlinearities in a step ({', '.join(rule.kinds[cut] for cut in cuts[:4])}), and "
            "a limit cycle is predicted for one; simulate() still runs it"
        )
    lows, highs = np.array([rule.ports[cut].bounds for cut in cuts]).T
    low, high = float(lows.max()), float(highs.min())
    if not low < high or high == -low == math.inf:
        raise InputError(f"{name} clips from {low:g} to {high:g}; give a lower bound below the upper, and one finite")
    if not low <= 0 <= high:
        raise InputError(f"{name} clips from {low:g} to {high:g}, which never passes 0, so it has no rest to circle")
    opened = _with_state_for(rule, cuts)
    matrices.closed_size([opened], delay)
    return SaturatedLoop(opened, Nonlinearity(rule.kinds[cuts[0]], low, high), curvature, delay)


def _are_halves_of_a_clip(rule: Realization, cuts: list[int]) -> bool:
    """Whether there are two clips, and the second alone reads the first, as in minimum(maximum(v, low), high)."""
    if [rule.kinds[cut] for cut in cuts] != ["clip", "clip"]:
        return False
    rows = (*rule.rows, *(port.argument for port in rule.ports))
    inner = answer(cuts[0])
    return rule.ports[cuts[1]].argument == {inner: 1} and sum(inner in row for row in rows) == 1


def _with_state_for(rule: Realization, cuts: list[int]) -> Realization:
    """The linear rule with a last state that is read as the nonlinearity's value and written as its argument."""
    kept = [number for number in range(len(rule.ports)) if number not in cuts]
    renamed = {answer(cuts[-1]): rule.order} | {answer(old): answer(new) for new, old in enumerate(kept)}

    def rewritten(row: Row) -> Row:
        return {renamed.get(variable, variable): weight for variable, weight in row.items()}

    rows = (*rule.rows, rule.ports[cuts[0]].argument)
    ports = (rule.ports[number]._replace(argument=rewritten(rule.ports[number].argument)) for number in kept)
    return Realization((*rule.states, "cut"), tuple(map(rewritten, rows)), tuple(ports))


@dataclass(frozen=True, eq=False)
class SaturatedLoop:
    """The nonlinearity takes v and gives u, and the rest of the rule, with the curvature, makes v = −G(z)·u.

    `rule` is linear, and its last state stands for both: it is read as u, and written as v.
    """

    rule: Realization
    nonlinearity: Nonlinearity
    curvature: float
    delay: int

    @cached_property
    def matrices(self) -> tuple[Array, Array, Array]:
        """(A, B, C) with state⁺ = A·state + B·u and v = C·state."""
        closed, cut = matrices.closed_matrix(self.rule, self.curvature, self.delay), self.rule.order - 1
        rest = np.delete(np.arange(len(closed)), cut)
        return closed[np.ix_(rest, rest)], closed[rest, cut, None], closed[None, cut, rest]

    @cached_property
    def open(self) -> "StateSpace":
        """G, from the nonlinearity's value to minus its argument."""
        A, B, C = self.matrices
        return systems.discrete(A, B, -C, inputs="saturated", outputs="error")

    def responses(self, omega: Any) -> tuple[Array, Array]:
        """G, and the response of the iterate to u, at frequencies in rad/step.

        The delay is a factor on each answer here, so this solves for a few signals where `open` has many states.
        """
        omega, order = np.asarray(omega, dtype=float)[..., None], self.rule.order
        z = np.exp(1j * omega) * (1 + np.where(omega == 0, _OFF_INTEGRATOR, _OFF_CIRCLE))
        matrix, gains = self.rule.matrix, np.array([port.gain(self.curvature) for port in self.rule.ports])
        # Each signal is a factor times its row of the matrix, but for u, which is 1.
        factors = np.concatenate([np.repeat(1 / z, order - 1, axis=-1), 0 * z, gains * z**-self.delay], axis=-1)
        identity = np.eye(len(matrix))
        signals = np.linalg.solve(identity - factors[..., None] * matrix, identity[:, order - 1, None])[..., 0]
        return -signals @ matrix[order - 1], signals[..., 0]

    def first_argument(self, state: Array) -> float:
        """v at the first step of a run from this state of the rule."""
        closed = matrices.closed_matrix(self.rule, self.curvature, 0)
        return float(closed[-1, :-1] @ state)

    def grows(self, slopes: Any) -> bool:
        """Whether a disturbance grows, if the nonlinearity has these slopes in turn, over and over."""
        A, B, C = self.matrices
        if not np.any(slopes):
            return self._grows_when_cut
        product = np.eye(len(A))
        with matrices.quietly():
            for slope in slopes:
                product = A @ product + slope * B @ (C @ product)
        return not np.isfinite(product).all() or _is_outside(product)

    def rings_for_ever(self, slope: float) -> bool:
        """Whether, with this slope, the iterate shows a swing that neither grows nor fades."""
        A, B, C = self.matrices
        poles, shapes = np.linalg.eig(A + slope * B @ C)
        is_undamped = (np.abs(np.abs(poles) - 1) < _UNDAMPED) & (np.abs(poles - 1) > _SLOWEST_SWING)
        return bool((np.abs(shapes[0, is_undamped]) > ON_CIRCLE).any())

    @cached_property
    def _grows_when_cut(self) -> bool:
        return _is_outside(self.matrices[0])


def _is_outside(matrix: Array) -> bool:
    return bool(np.abs(np.linalg.eigvals(matrix)).max() > 1 + ON_CIRCLE)
