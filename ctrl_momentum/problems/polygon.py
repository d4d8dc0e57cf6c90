"""The function on which a method cycles."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, curvature_range, whole
from ctrl_momentum.problems.base import Problem


class PolygonBowl(Problem):
    """f(x) = L·|x|²/2 − (L − m)·dist(x, polygon)²/2, for the regular polygon round 0 with one `corner` given.

    Its gradient is m·x + (L − m)·projection(x). A projection on a convex set is firmly non-expansive, so f is
    m-strongly convex and L-smooth.
    """

    dimension, flatness = 2, 1e-9
    conservative = rowwise = True

    def __init__(self, sides: int, corner: Any, m: float, L: float) -> None:
        self.sides, self.corner = whole("sides", sides, least=3), self.point(corner, "corner")
        self.m, self.L = self.curvature_bounds = curvature_range(m, L)

    def projection(self, x: Array) -> Array:
        """The polygon's nearest point."""
        corner, half = complex(*self.corner), np.pi / self.sides
        point = (x[..., 0] + 1j * x[..., 1]) / corner
        normal = np.exp(1j * half * (2 * np.floor(np.angle(point) / (2 * half)) + 1))
        facing = point / normal
        nearest = np.minimum(facing.real, np.cos(half)) + 1j * np.clip(facing.imag, -np.sin(half), np.sin(half))
        return as_points(nearest * normal * corner)

    def gradient(self, x: Array) -> Array:
        return self.m * x + (self.L - self.m) * self.projection(x)

    def value(self, x: Array) -> Any:
        gaps = x - self.projection(x)
        return (self.L * (x * x).sum(axis=-1) - (self.L - self.m) * (gaps * gaps).sum(axis=-1)) / 2

    @property
    def start(self) -> Array:
        return 3 * self.corner

    @property
    def minimizer(self) -> Array:
        return np.zeros(2)


def as_points(numbers: Any) -> Array:
    """Complex numbers as points of the plane."""
    return np.stack([np.real(numbers), np.imag(numbers)], axis=-1)
