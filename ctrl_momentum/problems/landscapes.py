"""Small functions on which the linear model is only local, or wrong."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, number
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.forms import Pairwise
from ctrl_momentum.problems.spectrum import Product


class Landscape(Problem):
    """A function of one or two unknowns whose gradient is a formula, which the kernels can compile."""

    rowwise = True
    constant = 0.0

    @staticmethod
    @abstractmethod
    def slopes(x: Any, y: Any, constant: float, _: float) -> tuple[Any, Any]:
        """The derivatives by the first and the last coordinate. With one unknown, only the first counts."""

    def gradient(self, x: Array) -> Array:
        columns = x.T
        return np.array(self.slopes(columns[0], columns[-1], self.constant, 0.0)[: self.dimension]).T

    def _gradient_form(self) -> Pairwise:
        return Pairwise(self.slopes, np.full(2, self.constant))

    def hessian_product(self, x: Array) -> Product:
        hessian = self.hessian(x)
        return lambda v: v @ hessian


class Rosenbrock(Landscape):
    """f = (1 − x)² + 100(y − x²)², a curved valley with its minimum at (1, 1)."""

    dimension = 2
    _form_holds = True

    @staticmethod
    def slopes(x: Any, y: Any, constant: float, _: float) -> tuple[Any, Any]:
        above = y - x * x
        return 2 * (x - 1) - 400 * x * above, 200 * above

    def value(self, x: Array) -> Any:
        return (1 - x[..., 0]) ** 2 + 100 * (x[..., 1] - x[..., 0] ** 2) ** 2

    def hessian(self, x: Array) -> Array:
        return np.array([[2 - 400 * x[1] + 1200 * x[0] ** 2, -400 * x[0]], [-400 * x[0], 200]])

    @property
    def start(self) -> Array:
        return np.array([-1.2, 1.0])

    @property
    def minimizer(self) -> Array:
        return np.ones(2)


class DoubleWell(Landscape):
    """f = (x² − 1)² + tilt·x. With a positive tilt the left well is the deeper."""

    dimension = 1
    _form_holds = True

    def __init__(self, tilt: float = 0.3) -> None:
        self.constant = number("tilt", tilt)

    @staticmethod
    def slopes(x: Any, y: Any, constant: float, _: float) -> tuple[Any, Any]:
        slope = 4 * x * (x * x - 1) + constant
        return slope, slope

    def value(self, x: Array) -> Any:
        return (x[..., 0] ** 2 - 1) ** 2 + self.constant * x[..., 0]

    def hessian(self, x: Array) -> Array:
        return np.array([12 * x**2 - 4])

    @property
    def start(self) -> Array:
        return np.array([1.8])

    @cached_property
    def minimizer(self) -> Array:
        """The bottom of the deeper well."""
        return self.stationary_point(np.array([2.0 if self.constant < 0 else -2.0]))


class CycleTrap(Landscape):
    """Lessard, Recht and Packard's convex function, with curvature 25, then 1 on [1, 2), then 25.

    Heavy ball with Polyak's tuning for [1, 25] has perfect poles on it, and cycles for ever from 3.3.
    """

    dimension = 1
    _form_holds = True
    curvature_bounds = (1.0, 25.0)

    @staticmethod
    def slopes(x: Any, y: Any, constant: float, _: float) -> tuple[Any, Any]:
        slope = 25 * x - 24 * np.minimum(np.maximum(x - 1, 0.0), 1.0)
        return slope, slope

    def value(self, x: Array) -> Any:
        t = x[..., 0]
        return 12.5 * t**2 - 12 * np.maximum(t - 1, 0) ** 2 + 12 * np.maximum(t - 2, 0) ** 2

    def hessian(self, x: Array) -> Array:
        return np.array([[1.0 if 1 <= x[0] < 2 else 25.0]])

    @property
    def start(self) -> Array:
        return np.array([3.3])

    @property
    def minimizer(self) -> Array:
        return np.zeros(1)
