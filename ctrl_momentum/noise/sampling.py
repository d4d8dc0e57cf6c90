"""The covariance of a mini-batch's gradient, in the Hessian's eigenbasis."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.cache import ProblemCache
from ctrl_momentum.problems.classification import ClassScores
from ctrl_momentum.problems.regression import dense
from ctrl_momentum.problems.spectrum import Product

#: The model holds a covariance for each pair of modes.
MAX_SAMPLED_UNKNOWNS = 1000
_MAX_SUMMARISED_FEATURES = 40
# Rows are taken this many at a time where each needs a matrix of its own.
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class RowMoments:
    """Row i's gradient at an offset e from the fixed point is a_i·(a_i·e) + rest_slope_i."""

    rows: Array
    rest_slopes: Array

    @cached_property
    def _summary(self) -> tuple[Array, Array] | None:
        """With many rows and few features, the fourth and third moments are smaller than the data."""
        count, size = self.rows.shape
        if size > _MAX_SUMMARISED_FEATURES or count < 2 * size**2:
            return None
        fourth, third = np.zeros((size**2, size**2)), np.zeros((size**2, size))
        for first in range(0, count, _ROWS_AT_ONCE):
            rows = self.rows[first : first + _ROWS_AT_ONCE]
            squares = (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
            fourth += squares.T @ squares
            third += squares.T @ self.rest_slopes[first : first + _ROWS_AT_ONCE]
        return fourth / count, third.reshape(size, size, size) / count

    def spread(self, Y: Array) -> Array:
        """The mean of a·a'·Y·a·a'."""
        if self._summary:
            return (self._summary[0] @ Y.ravel()).reshape(Y.shape)
        return (self.rows.T * np.einsum("ij,ij->i", self.rows @ Y, self.rows)) @ self.rows / len(self.rows)

    def cross(self, offset: Array) -> Array:
        """The mean of (a·e)·a·rest_slope'."""
        if self._summary:
            return np.tensordot(offset, self._summary[1], 1)
        return (self.rows.T * (self.rows @ offset)) @ self.rest_slopes / len(self.rows)

    @cached_property
    def at_rest(self) -> Array:
        """The mean of rest_slope·rest_slope'."""
        return self.rest_slopes.T @ self.rest_slopes / len(self.rest_slopes)


@dataclass(frozen=True, eq=False)
class ClassMoments(RowMoments):
    """The same with a score for each class, where row i's Hessian is slopes[i] ⊗ a_i·a_i'.

    The `rows` are the features as they stand, and the columns of `axes` are the eigenvectors.
    """

    problem: ClassScores
    slopes: Array
    axes: Array

    def spread(self, Y: Array) -> Array:
        classes, features = self.problem.outputs, self.problem.features
        blocks = (self.axes @ Y @ self.axes.T).reshape(classes, features, -1).swapaxes(0, 1).reshape(features, -1)
        score_spreads = np.empty_like(self.slopes)
        for first in range(0, len(self.rows), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            halves = (self.rows[part] @ blocks).reshape(-1, classes**2, features)
            score_spreads[part] = (halves @ self.rows[part, :, None]).reshape(-1, classes, classes)
        return self.axes.T @ self.problem.weighted_gram(self.slopes @ score_spreads @ self.slopes) @ self.axes

    def cross(self, offset: Array) -> Array:
        scores = self.problem.scores(self.axes @ offset, self.rows).T
        moved = (self.slopes @ scores[..., None]) * self.rows[:, None]
        return self.axes.T @ (moved.reshape(len(moved), -1).T @ self.rest_slopes) / len(moved)


@dataclass(frozen=True, eq=False)
class Sampling:
    """`mean` is the diagonal of the rows' mean Hessian, and `share` a batch's variance over a single row's."""

    moments: RowMoments
    mean: Array
    share: float

    def of_covariance(self, Y: Array) -> Array:
        """The batch gradient's covariance that is caused by the query point's covariance Y."""
        return self.share * (self.moments.spread(Y) - self.mean[:, None] * Y * self.mean)

    def at(self, offset: Array, Y: Any = 0.0) -> Array:
        """The batch gradient's covariance when the query point has this mean, and the covariance Y."""
        cross = self.moments.cross(offset)
        return self.of_covariance(Y + np.outer(offset, offset)) + self.share * (cross + cross.T + self.moments.at_rest)


# Each problem's last point, and its moments there. A search over rules asks for the same ones many times.
_LAST_MOMENTS: ProblemCache[tuple[Array, RowMoments]] = ProblemCache()


def sampling_of(problem: Any, point: Array, basis: tuple[Array, Product], size: int, replace: bool) -> Sampling:
    """The sampling of a regression's rows round `point`."""
    curvatures, project = basis
    last = _LAST_MOMENTS.get(problem)
    if last is not None and np.array_equal(last[0], point):
        moments = last[1]
    else:
        moments = _row_moments(problem, point, project(np.eye(len(point))))
        _LAST_MOMENTS.put(problem, (point, moments))
    share = 1 / size if replace else (problem.samples - size) / (size * max(problem.samples - 1, 1))
    return Sampling(moments, curvatures - problem.l2, share)


def _row_moments(problem: Any, point: Array, axes: Array) -> RowMoments:
    if isinstance(problem, ClassScores):
        rows = dense(problem.X)
        residuals = problem.residuals(problem.scores(point, rows), problem.y).T
        rest_slopes = (residuals[..., None] * rows[:, None]).reshape(len(rows), -1) @ axes
        # A shallow copy shares the data, and does not keep the problem alive from within its own cache entry.
        twin = copy.copy(problem)
        return ClassMoments(rows, rest_slopes - rest_slopes.mean(axis=0), twin, problem.row_curvatures(point), axes)
    rest_slopes = problem.X @ axes * problem.residuals(problem.X @ point, problem.y)[:, None]
    return RowMoments(problem.weighted_rows(point) @ axes, rest_slopes - rest_slopes.mean(axis=0))
