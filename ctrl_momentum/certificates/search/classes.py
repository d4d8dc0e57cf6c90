"""The classes that a term of a problem may belong to. Each supplies its inequalities, and its linear members.

`checking/terms.py` explains the notation. A signal is a row of coefficients, and a form is the matrix of a product of
two signals.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ctrl_momentum.certificates.claim import Claim
from ctrl_momentum.checks import Array


def product(a: Array, b: Array) -> Array:
    """The forms of a·b, for stacks of signals."""
    return a[:, :, None] * b[:, None, :]


@dataclass(frozen=True, eq=False)
class FunctionClass(ABC):
    """Terms whose slope at y is m·y + share·L·u."""

    m: float
    L: float
    #: Whether each q(i, j) also holds φ_i − φ_j.
    has_values: ClassVar[bool] = True
    #: Whether the inequalities give two calls at one point the same slope.
    fixes_repeats: ClassVar[bool] = True

    @property
    def share(self) -> float:
        return 1.0

    def pairs(self, points: int) -> Array:
        """Which (i, j) have an inequality, among so many points. The fixed point comes last."""
        return ~np.eye(points, dtype=bool)

    @abstractmethod
    def forms(self, y: Array, u: Array, i: Array, j: Array) -> Array:
        """The quadratic part of each q(i, j)."""

    @abstractmethod
    def linear_members(self, count: int) -> Array:
        """Slopes of linear terms of the class: its extremes, and about `count` in all."""


class Smooth(FunctionClass):
    """m-strongly convex, L-smooth functions."""

    @property
    def share(self) -> float:
        return (self.L - self.m) / self.L

    def forms(self, y: Array, u: Array, i: Array, j: Array) -> Array:
        w = y - u
        return product(u[j], w[j] - w[i])

    def linear_members(self, count: int) -> Array:
        return self.m + (self.L - self.m) * np.linspace(0, 1, count) ** 2


class Sector(Smooth):
    """Functions whose gradient lies between m and L times the offset from the minimiser."""

    fixes_repeats = False

    def pairs(self, points: int) -> Array:
        pairs = super().pairs(points)
        pairs[:-1, :-1] = False
        return pairs


class Monotone(FunctionClass):
    """m-strongly monotone, L-Lipschitz fields."""

    has_values = False

    def forms(self, y: Array, u: Array, i: Array, j: Array) -> Array:
        move, change = y[i] - y[j], u[i] - u[j]
        slope_change = self.m / self.L * move + change
        lipschitz = product(move, move) - product(slope_change, slope_change)
        return np.where((i < j)[:, None, None], product(change, move), lipschitz)

    def linear_members(self, count: int) -> Array:
        """The rim of the region Re λ ≥ m, |λ| ≤ L, where the slowest rate lies. Conjugates have the same rate."""
        angles = np.linspace(0, math.acos(self.m / self.L), count // 2 + 1)
        heights = np.linspace(0, self.L * math.sin(angles[-1]), count // 2 + 1)
        return np.r_[self.m + 1j * heights, self.L * np.exp(1j * angles)]


class Convex(FunctionClass):
    """Convex functions, smooth or not. Their L is only a unit."""

    fixes_repeats = False

    def forms(self, y: Array, u: Array, i: Array, j: Array) -> Array:
        return product(u[j], y[j] - y[i])

    def linear_members(self, count: int) -> Array:
        """No term, and a constraint that holds the point fast."""
        return np.array([0, math.inf])


class MaximalMonotone(Convex):
    """Monotone operators, with no bound on their slope."""

    has_values = False

    def pairs(self, points: int) -> Array:
        return np.triu(super().pairs(points))

    def forms(self, y: Array, u: Array, i: Array, j: Array) -> Array:
        return product(u[i] - u[j], y[i] - y[j])


_CLASSES: dict[str, tuple[type[Smooth | Monotone], type[Convex]]] = {
    "smooth": (Smooth, Convex),
    "sector": (Sector, Convex),
    "monotone": (Monotone, MaximalMonotone),
}


def terms_of(claim: Claim) -> dict[str, FunctionClass]:
    """The term that answers each kind of call. Two kinds may share one."""
    smooth, nonsmooth = _CLASSES[claim.function_class]
    first = smooth(claim.m, claim.L)
    terms: dict[str, FunctionClass] = {"gradient": first}
    terms["resolvent"] = smooth(*claim.second_term) if claim.second_term else first
    if claim.has_prox:
        length = next(call.length for call in claim.calls if call.kind == "prox")
        terms["prox"] = nonsmooth(0.0, max(claim.L, 1 / float(length)))
    return terms
