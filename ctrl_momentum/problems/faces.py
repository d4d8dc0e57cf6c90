"""The directions that a nonsmooth term leaves free at a point, and a smooth problem along them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Product


@dataclass(frozen=True, eq=False)
class Face:
    """The Jacobian of a proximal step: `kept` of each move along the `free` directions, and none of any other.

    `free` lists coordinates, or holds orthonormal directions as columns. A face on which less than the whole move is
    kept is curved. It `is_degenerate` if a coordinate is just on the point of being held.
    """

    size: int
    free: Array
    kept: Array
    is_degenerate: bool = False

    @property
    def dimension(self) -> int:
        return len(self.kept)

    @property
    def is_curved(self) -> bool:
        return bool((self.kept != 1).any())

    def along(self, points: Array) -> Array:
        """The free coordinates of a point, or of each row."""
        return points[..., self.free] if self.free.ndim == 1 else points @ self.free

    def free_lengths(self, lengths: Any) -> Any:
        """The proximal step's length along each free direction, from one length or one for each coordinate."""
        return self.along(lengths) if np.ndim(lengths) else lengths

    def lifted(self, moves: Array) -> Array:
        """The vectors, or rows, with these free coordinates."""
        if self.free.ndim == 2:
            return moves @ self.free.T
        points = np.zeros((*moves.shape[:-1], self.size))
        points[..., self.free] = moves
        return points

    def passed(self, moves: Array) -> Array:
        """What the proximal step leaves of a small move, or of each row."""
        return self.lifted(self.kept * self.along(moves))


class AlongFace(Problem):
    """The quadratic with the curvature that `smooth` has at `point` along a face, plus the face's own.

    `lengths` are those of the proximal step that gave the face.
    """

    quadratic = True

    def __init__(self, smooth: Problem, point: Array, face: Face, lengths: Any) -> None:
        self._smooth, self._point, self._face = smooth, point, face
        self._bend = (1 / face.kept - 1) / face.free_lengths(lengths)
        self._product = smooth.hessian_product(point)
        self.dimension, self.dense_limit = face.dimension, smooth.dense_limit
        self.flatness, self.precision = smooth.flatness, smooth.precision

    def gradient(self, x: Array) -> Array:
        return self._face.along(self._product(self._face.lifted(x))) + self._bend * x

    def hessian_product(self, x: Array) -> Product:
        return self.gradient

    def hessian(self, x: Array) -> Array:
        if self._face.size > self.dense_limit:
            return np.array([self.gradient(unit) for unit in np.eye(len(x))]).T
        rows = self._face.along(np.asarray(self._smooth.hessian(self._point)))
        return self._face.along(rows.T).T + np.diag(self._bend)
