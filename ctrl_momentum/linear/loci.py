"""The curvatures that put a pole of any linear rule on a circle: its characteristic loci.

Over one period a rule is a time-invariant system with a port for each call. For each z, the curvatures that give it
a pole at z solve a small eigenproblem. As z goes round a circle they trace curves in the complex plane, and a margin
is the way from the present curvature to the nearest of them: along a ray for gain, and round an arc for phase.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.matrices import closed_size, lifted, multipliers, quietly, rates
from ctrl_momentum.methods.realization import Realization

#: With more calls in a period, the eigenproblems cost more than looking at the poles along the way itself.
MOST_TRACED_CALLS = 24
# The points of such a look, which on a ray lie about 1.5 % apart; and the states up to which it takes seconds.
_LOOKS, _MOST_LOOKED_STATES = 2000, 60
# Up to this many states, it is quicker to find the poles for every stretch of a ray than to skip some.
_FEW_STATES = 12
# A curvature this far above the range stands for an infinite one, whose direction is round-off.
_INFINITE = 1e4
# Curvatures are found best near the one that the loop is closed round. That lies amid the decades in use, and in a
# direction that has nothing special about it.
_SHIFT = 1e-3 * np.exp(1.4j)
# A crossing is bracketed to about 1e-6 rad, and then interpolated, which squares the error.
_HALVINGS = 16
# Angles to either side of each open-loop pole, where the loci move fastest: four to a decade.
_BESIDE_POLE = np.geomspace(1e-9, 0.3, 35)
# Stable ranges are looked for up to this many times the curvature at which one step's gain is 1.
_BEYOND = 1e3
# A cut below this share of the reach is the integrator's, at 0. Off the real axis a locus may touch the ray there,
# and round-off then spreads to its square root.
_AT_ZERO, _AT_ZERO_OFF_AXIS = 1e-13, 1e-10
# An edge is confirmed by the poles this share to either side of it.
_BESIDE_EDGE = 1e-9
# Halving ends at this share of the edge, some hundred roundings.
_FINEST = 3e-14


class Crossings(NamedTuple):
    """Curvatures that put a pole on the circle, and that pole's angle over one period."""

    curvatures: Array
    angles: Array


class Loci:
    """The loci of one rule. `reach` is the greatest size of curvature that matters."""

    def __init__(self, phases: list[Realization], delay: int, reach: float) -> None:
        self.phases, self.delay, self.reach = phases, delay, reach
        self.size, self.blocks = closed_size(phases, delay), lifted(phases, 0)
        ports = [port for rule in phases for port in rule.ports]
        self.is_gradient = np.array([port.kind == "gradient" for port in ports])[:, None]
        self.lengths = np.array([port.length for port in ports])[:, None]
        self.traced = len(ports) <= MOST_TRACED_CALLS
        if not self.traced and self.size > _MOST_LOOKED_STATES:
            raise InputError(
                f"with over {MOST_TRACED_CALLS} calls in a period, margins take at most {_MOST_LOOKED_STATES} states, "
                f"those of the delay included, and this loop has {self.size}; its poles and rate are still found"
            )
        resonances = np.unique(np.abs(np.angle(np.linalg.eigvals(self.blocks.A))))
        beside = np.add.outer(resonances, np.r_[_BESIDE_POLE, -_BESIDE_POLE]).ravel()
        # Delay turns the loci by half a turn for each period of it, and each of those gets 16 angles.
        even = np.linspace(0, math.pi, 64 + 16 * delay // len(phases))
        angles = np.r_[beside, even, _BESIDE_POLE[::4], math.pi - _BESIDE_POLE[::2]]
        self.angles = np.unique(angles[(angles > 0) & (angles < math.pi)])

    def cuts(self, direction: complex, rate: float) -> Array:
        """The sizes, ascending, of the curvatures in this direction that put a pole on the circle of this rate.

        There may be some more. Those with a real pole, which bound the narrow bands of parametric resonance, come
        straight from the eigenproblem.
        """
        radius = rate ** len(self.phases)
        if not 0 < radius < math.inf:
            return np.empty(0)
        candidates = self._curvatures(radius, np.array([0, math.pi])).ravel()
        if self.traced:
            whole_circle = bool(direction.imag)
            candidates = np.r_[
                candidates, self._crossings(radius, lambda at: (at / direction).imag, whole_circle).curvatures
            ]
        else:
            candidates = np.r_[candidates, direction * self.reach * np.geomspace(_AT_ZERO, 1, _LOOKS)]
        sizes = (candidates / direction).real
        return np.unique(sizes[sizes > 0])

    def of_size(self, size: float, whole_circle: bool) -> Crossings:
        """The curvatures of this size that put a pole on the unit circle; of a real rule, on its upper half will do."""
        if self.traced:
            return self._crossings(1.0, lambda at: np.abs(at) - size, whole_circle)

        def outside(turns: Array) -> Array:
            return (np.abs(multipliers(self.phases, size * np.exp(1j * turns), self.delay)) >= 1).sum(axis=-1)

        turns = np.linspace(-math.pi, math.pi, _LOOKS // 2)
        counts = outside(turns)
        changes = np.flatnonzero(np.diff(counts))
        low, high = turns[changes], turns[changes + 1]
        for _ in range(3 * _HALVINGS):
            middle = (low + high) / 2
            stays = outside(middle) == counts[changes]
            low, high = np.where(stays, middle, low), np.where(stays, high, middle)
        curvatures = size * np.exp(1j * low)
        poles = multipliers(self.phases, curvatures, self.delay)
        on_circle = np.take_along_axis(poles, np.abs(np.abs(poles) - 1).argmin(axis=-1, keepdims=True), axis=-1)
        return Crossings(curvatures, np.angle(on_circle[:, 0]))

    def least_at_highest_frequency(self) -> float:
        """The size of the smallest curvature that has a pole at −1."""
        return float(np.fmin(np.abs(self._curvatures(1.0, np.array([math.pi]))), np.inf).min())

    def _crossings(self, radius: float, side: Callable[[Array], Array], whole_circle: bool) -> Crossings:
        """Where `side` of a locus changes sign."""
        angles = np.r_[-math.pi, -self.angles[::-1], 0, self.angles, math.pi] if whole_circle else self.angles
        along = self._curvatures(radius, angles)
        before = along[:-1]
        after = _nearest(along[1:, None], before)
        in_range = np.abs(before) < self.reach + np.abs(after - before)
        rows, columns = np.nonzero(in_range & ((side(before) > 0) != (side(after) > 0)))
        if not len(rows):
            return Crossings(np.empty(0), np.empty(0))
        low, high, at_low, at_high = angles[rows], angles[rows + 1], before[rows, columns], after[rows, columns]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            at_middle = _nearest(self._curvatures(radius, middle), (at_low + at_high) / 2)
            stays = (side(at_middle) > 0) == (side(at_low) > 0)
            low, at_low = np.where(stays, middle, low), np.where(stays, at_middle, at_low)
            high, at_high = np.where(stays, high, middle), np.where(stays, at_high, at_middle)
        share = side(at_low) / (side(at_low) - side(at_high))
        # A bracket that has not closed is a jump from one locus to another, or through infinity.
        is_closed = np.abs(at_high - at_low) < 0.1 * np.abs(at_low)
        return Crossings((at_low + share * (at_high - at_low))[is_closed], (low + share * (high - low))[is_closed])

    def _curvatures(self, radius: float, angles: Array) -> Array:
        """For each angle, the curvatures with a pole there, and NaN for infinite ones.

        The unknowns are the state and the answers, in equations (fixed + curvature·varying)·unknowns = 0. They are
        solved about a curvature that has no pole where the open loop has.
        """
        A, B, C, D = self.blocks
        order, calls, shift = len(A), len(C), _SHIFT * self.reach
        z = radius * np.exp(1j * angles)[:, None, None]
        periods_ago, source = np.divmod(np.arange(calls) - self.delay * len(self.phases[0].ports), calls)
        arriving = np.vstack([B, D]) * z**periods_ago @ np.eye(calls)[source]
        given = np.concatenate([np.broadcast_to(np.vstack([A, C]), (len(z), order + calls, order)), arriving], axis=2)
        update, arguments, answers = given[:, :order], given[:, order:], np.eye(order + calls)[order:]
        fixed = np.where(self.is_gradient, answers, answers - arguments)
        varying = np.where(self.is_gradient, -arguments, self.lengths * answers)
        system = np.concatenate([z * np.eye(order, order + calls) - update, fixed + shift * varying], axis=1)
        if not np.isfinite(system).all():
            return np.full((len(angles), calls), complex(math.nan))
        # A mode that no curvature moves makes the system singular at its pole. A nudge keeps it solvable.
        system[:, :order, :order] += 1e-300j * np.eye(order)
        inverses = varying @ np.linalg.solve(system, answers.T[None])
        curvatures = shift - 1 / np.linalg.eigvals(np.where(np.isfinite(inverses), inverses, 0))
        return np.where(np.abs(curvatures) < _INFINITE * self.reach, curvatures, math.nan)


def _nearest(candidates: Array, targets: Array) -> Array:
    """For each target, the nearest of its candidates, which lie along the last axis."""
    gaps = np.fmin(np.abs(candidates - targets[..., None]), np.inf)
    return np.take_along_axis(np.broadcast_to(candidates, gaps.shape), gaps.argmin(axis=-1, keepdims=True), -1)[..., 0]


def stable_sizes(phases: list[Realization], delay: int, direction: complex = 1.0) -> Array:
    """The ranges of |curvature| in this direction that are stable, as low, high, low, high and so on."""
    gain = max(float(np.abs(rule.B).max(initial=0) * np.abs(rule.C).max(initial=0)) for rule in phases)
    reach = _BEYOND / (gain or 1.0)
    with quietly():
        loci = Loci(phases, delay, reach)
        cuts = loci.cuts(direction, 1.0)
    cuts = np.r_[0, cuts[cuts > reach * (_AT_ZERO_OFF_AXIS if direction.imag else _AT_ZERO)]]
    # One size within each stretch between cuts. An implicit rule may stay stable for ever, so two lie far beyond.
    far = max(2 * cuts[-1], reach)
    trials = np.r_[(cuts[:-1] + cuts[1:]) / 2, far, _INFINITE * far]
    tried, stable = _stable_among(loci, direction, trials)

    def is_stable(size: float) -> bool:
        return bool(rates(phases, direction * size, delay) < 1)

    edges = [0.0] if stable[0] else []
    for i in np.flatnonzero(np.diff(stable)):
        edges.append(_edge(is_stable, tried[i], tried[i + 1], stable[i], cuts))
    return np.array(edges + [math.inf] * int(stable[-1]))


def _stable_among(loci: Loci, direction: complex, sizes: Array) -> tuple[Array, Array]:
    """Enough of the sizes to meet every stable stretch, and whether each is stable."""
    if loci.size <= _FEW_STATES or not loci.traced:
        return sizes, rates(loci.phases, direction * sizes, loci.delay) < 1
    outside, i = {}, 0
    while i < len(sizes):
        outside[sizes[i]] = int((np.abs(multipliers(loci.phases, direction * sizes[i], loci.delay)) >= 1).sum())
        # Two poles at most come back at each cut.
        i += max(outside[sizes[i]] // 2, 1)
    return np.array(list(outside)), np.array(list(outside.values())) == 0


def _edge(is_stable: Callable[[float], bool], low: float, high: float, stable_below: bool, cuts: Array) -> float:
    """Where stability changes between two sizes: at a cut if the poles confirm that, or else found by halving."""
    between = cuts[(low < cuts) & (cuts < high)]
    for cut in between[:1] if stable_below else between[-1:]:
        if is_stable(cut * (1 - _BESIDE_EDGE)) == stable_below != is_stable(cut * (1 + _BESIDE_EDGE)):
            return float(cut)
    while high - low > _FINEST * high:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_stable(middle) == stable_below else (low, middle)
    return float(high)
