"""The curvatures at which a periodic rule has a given rate.

Over one period the rule is a time-invariant system from p gradients to p query points, with a transfer matrix
G(z). A curvature has a pole at z if it is the inverse of an eigenvalue of G(z).
"""

import math

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.systems import cycle_matrix
from ctrl_momentum.methods.tracing import Realization

# A curvature this far above the range stands for an eigenvalue 0 of G, whose direction is round-off.
_INFINITE = 1e4
# Curvatures are found best near the one that the loop is closed round, so that lies amid the decades in use.
_SHIFT = 1e-3
# Enough halvings to place a crossing to 1e-13 rad.
_HALVINGS = 40
# Angles to either side of each open-loop pole, where G changes fastest: four to a decade.
_BESIDE_POLE = np.geomspace(1e-9, 0.3, 35)
# Stable ranges are looked for up to this many times the curvature at which one step's gain is 1.
_BEYOND = 1e3
# A cut below this share of the reach is the integrator's, at 0.
_AT_ZERO = 1e-13


def stable_curvatures(phases: list[Realization], delay: int) -> Array:
    """The stable ranges of positive curvature, as low, high, low, high and so on."""
    gain = max(float(np.abs(rule.B).max() * np.abs(rule.C).max()) for rule in phases)
    reach = _BEYOND / (gain or 1.0)
    with np.errstate(all="ignore"):
        cuts = Lifted(phases, delay, reach).cuts(1.0, 1.0)
    cuts = np.r_[0, cuts[cuts > _AT_ZERO * reach]]
    stable, i = np.zeros(len(cuts) + 1, dtype=bool), 1
    while i < len(cuts):
        poles = np.linalg.eigvals(cycle_matrix(phases, (cuts[i - 1] + cuts[i]) / 2, delay))
        outside = int((np.abs(poles) >= 1).sum())
        stable[i] = not outside
        # Two poles at most come back at each cut.
        i += max(outside // 2, 1)
    return cuts[stable[:-1] != stable[1:]]


class Lifted:
    """One period of a rule as a single step. `reach` is the greatest size of curvature that matters."""

    def __init__(self, phases: list[Realization], delay: int, reach: float) -> None:
        self.order, self.period, self.delay, self.reach = phases[0].order, len(phases), delay, reach
        size = self.order + self.period
        state, queries = np.eye(self.order, size), []
        for rule, gradient in zip(phases, np.eye(size)[self.order :], strict=True):
            queries.append(rule.C @ state)
            state = rule.A @ state + rule.B * gradient
        # From the state and the gradients that arrive, to the next state and the query points.
        self.matrix = np.vstack([state, *queries])
        resonances = np.unique(np.abs(np.angle(np.linalg.eigvals(state[:, : self.order]))))
        beside = np.add.outer(resonances, np.r_[_BESIDE_POLE, -_BESIDE_POLE]).ravel()
        # Delay turns G by half a turn for each period of it, and each of those gets 16 angles.
        even = np.linspace(0, math.pi, 64 + 16 * delay // self.period)
        angles = np.r_[beside, even, _BESIDE_POLE[::4], math.pi - _BESIDE_POLE[::2]]
        self.angles = np.unique(angles[(angles > 0) & (angles < math.pi)])
        #: The most cuts that there can be.
        self.capacity = (len(self.angles) + 1) * self.period

    def cuts(self, sign: float, rate: float) -> Array:
        """The sizes, ascending, of the curvatures of this sign that put a pole on the circle of this rate a step.

        There may be some more. Those with a real pole, which bound the narrow bands of parametric resonance, come
        from an eigenproblem. The others are where a curvature crosses the real axis as z goes round.
        """
        radius = rate**self.period
        if not 0 < radius < math.inf:
            return np.empty(0)
        ends = self._curvatures(radius, np.array([0, math.pi])).ravel()
        along = self._curvatures(radius, self.angles)
        before, after = along[:-1], along[1:]
        travel = np.abs(after - before)
        in_range = (sign * before.real > -travel) & (sign * before.real < self.reach + travel)
        rows, columns = np.nonzero(in_range & ((before.imag > 0) != (after.imag > 0)))
        low, high, crossing = self.angles[rows], self.angles[rows + 1], before[rows, columns]
        above = crossing.imag > 0
        for _ in range(_HALVINGS if len(rows) else 0):
            middle = (low + high) / 2
            crossing = self._curvatures(radius, middle)[np.arange(len(rows)), columns]
            stays = (crossing.imag > 0) == above
            low, high = np.where(stays, middle, low), np.where(stays, high, middle)
        sizes = sign * np.r_[ends, crossing].real
        return np.unique(sizes[sizes > 0])

    def _curvatures(self, radius: float, angles: Array) -> Array:
        """For each angle, the complex curvatures with a pole there, by real part, and NaN for infinite ones.

        They are found from the loop closed round an imaginary curvature, which has no pole where G has.
        """
        order, period, shift = self.order, self.period, 1j * _SHIFT * self.reach
        z = radius * np.exp(1j * angles)[:, None, None]
        periods_ago, source = np.divmod(np.arange(period) - self.delay, period)
        arriving = self.matrix[:, order:] * z**periods_ago @ np.eye(period)[source]
        system = np.concatenate([z * np.eye(order + period, order) - self.matrix[:, :order], -shift * arriving], axis=2)
        system[:, order:, order:] += np.eye(period)
        if not np.isfinite(system).all():
            return np.full((len(angles), period), complex(math.nan))
        curvatures = shift + 1 / np.linalg.eigvals(np.linalg.solve(system, arriving)[:, order:])
        return np.sort(np.where(np.abs(curvatures) < _INFINITE * self.reach, curvatures, math.nan), axis=1)
