"""A view of a problem that can be drawn: a curve for one unknown, or contours in a plane."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, NoMinimizerError
from ctrl_momentum.problems.base import Problem


@dataclass(frozen=True, eq=False)
class Plane:
    """The function's `heights` over `axes`, with a `path` and the minimiser, `target`, in the view's coordinates.

    With one unknown, `heights` is a curve and the view's second coordinate is the function's value.
    `locate` turns a place in the view into a point of the problem.
    """

    axes: list[Array]
    heights: Array
    levels: Array
    path: Array
    target: Array
    limits: list[tuple[float, float]]
    labels: tuple[str, str]
    centre: Array
    basis: Array

    def project(self, points: Array) -> Array:
        """The coordinates along `axes` of points given as rows."""
        return (points - self.centre) @ self.basis

    def locate(self, place: Any) -> Array:
        return self.centre + self.basis @ np.asarray(place, dtype=float)[: self.basis.shape[1]]


def plane(problem: Problem, path: Array, points: int = 120) -> Plane:
    """A view that holds `path`. With more than two unknowns it spans the flattest and the steepest direction."""
    try:
        target = problem.minimizer_from(path[0])
    except NoMinimizerError:
        target = path[-1]
    size = len(target)
    centre, basis, labels = np.zeros(size), np.eye(size, min(size, 2)), ("x₁", "x₂") if size > 1 else ("x", "f(x)")
    if size > 2:
        centre, labels = target, ("along the least curvature", "along the greatest curvature")
        eigenbasis = problem.eigenbasis(target) if size <= problem.dense_limit else None
        if eigenbasis is not None and len(eigenbasis[0]) > 1:
            basis = eigenbasis[1](np.eye(size))[:, [0, -1]]
        else:
            labels = ("x₁ − x₁*", "x₂ − x₂*")
    places, goal = (path - centre) @ basis, (target - centre) @ basis
    # A diverging path leaves the view rather than shrinking the problem to a dot.
    reach = 4 * (np.abs(places[0] - goal).max() or 1.0)
    near = np.vstack([places[np.abs(places - goal).max(axis=1) <= reach], goal])
    low, high = near.min(axis=0), near.max(axis=0)
    margin = 0.15 * np.where(high > low, high - low, reach / 4)
    limits = list(zip(low - margin, high + margin, strict=True))
    cheap = problem.rowwise and getattr(problem, "samples", 0) < 5000
    axes = [np.linspace(*limit, points if size <= 2 or cheap else 24) for limit in limits]
    with np.errstate(all="ignore"):
        if size == 1:
            heights = problem.value(axes[0][:, None])
            on_the_way = np.r_[problem.value(np.linspace(low, high, points)), problem.value(target)]
            bottom, top = min(heights.min(), on_the_way[-1]), on_the_way[np.isfinite(on_the_way)].max()
            limits.append((bottom - 0.07 * (top - bottom or 1), top + 0.3 * (top - bottom or 1)))
            places, goal = np.c_[places, problem.value(path)], np.r_[goal, problem.value(target)]
        else:
            heights = np.array([problem.value(centre + np.c_[axes[0], 0 * axes[0] + y] @ basis.T) for y in axes[1]])
    # Outside a constraint the value is infinite, and nothing is drawn.
    heights = np.where(np.isfinite(heights), heights, np.nan)
    inside = heights[np.isfinite(heights)]
    levels = np.unique(np.quantile(inside, np.linspace(0.08, 0.97, 12) ** 2)) if len(inside) else inside
    return Plane(axes, heights, levels, places, goal, limits, labels, centre, basis)
