"""A game with a linear field, on which the linear model is exact."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.forms import Affine, GradientForm
from ctrl_momentum.problems.jacobians import require_small_game
from ctrl_momentum.problems.rounding import entry_errors
from ctrl_momentum.problems.spectrum import Product


class Game(Problem):
    """The field J·x, with its equilibrium at the origin. Its curvatures are the eigenvalues of J, which may be complex.

    For min over u and max over v of f(u, v), the field is (∂f/∂u, −∂f/∂v), so descent on it is descent-ascent.

    Parameters
    ----------
    jacobian
        A real square matrix, dense or sparse. If it was rounded, a direction within that rounding of flat is flat.

    Examples
    --------
    >>> game = cm.Game([[0.1, 1], [-1, 0.1]])
    >>> round(cm.local_rate(cm.GradientDescent(0.5), game), 6), round(cm.local_rate(cm.Extragradient(0.5), game), 6)
    (1.073546, 0.83427)
    """

    quadratic = rowwise = True
    _form_holds = True

    def __init__(self, jacobian: Any) -> None:
        if np.ndim(jacobian) != 2 or np.shape(jacobian)[0] != np.shape(jacobian)[1]:
            raise InputError(f"the Jacobian has shape {np.shape(jacobian)}; give a square matrix")
        require_small_game(np.shape(jacobian)[0], cure="simulate() still runs it as Objective(lambda x: jacobian @ x)")
        self.matrix = np.array(finite("jacobian", jacobian.toarray() if hasattr(jacobian, "toarray") else jacobian))
        self._drop_rounding()
        self.dimension = self.dense_limit = len(self.matrix)
        self._inverse: tuple[float, Array] = 0.0, np.eye(len(self.matrix))

    def _drop_rounding(self) -> None:
        """Players of unequal size leave flat directions, which the rounding of the entries must not turn into modes."""
        if (errors := entry_errors(self.matrix)) is None:
            return
        left, sizes, right = np.linalg.svd(self.matrix)
        is_real = sizes > np.linalg.norm(errors, 2)
        if not is_real.all():
            self.matrix = left[:, is_real] * sizes[is_real] @ right[is_real]

    def gradient(self, x: Array) -> Array:
        return x @ self.matrix.T

    def gradient_work(self, size: int) -> int:
        return size**2

    def _gradient_form(self) -> GradientForm:
        return Affine(self.matrix, np.zeros(len(self.matrix)))

    def hessian_product(self, x: Array) -> Product:
        return self.gradient

    def hessian(self, x: Array) -> Array:
        return self.matrix

    def resolvent(self, point: Array, length: Any) -> Array:
        if np.ndim(length):
            return super().resolvent(point, length)
        known, inverse = self._inverse
        if length != known:
            inverse = np.linalg.pinv(np.eye(len(self.matrix)) + length * self.matrix)
            self._inverse = length, inverse
        return point @ inverse.T

    @property
    def start(self) -> Array:
        """A fixed random point, which excites every mode."""
        return np.random.default_rng(0).standard_normal(len(self.matrix))

    @property
    def scale(self) -> float:
        return 0.0

    @property
    def minimizer(self) -> Array:
        """The equilibrium at the origin."""
        return np.zeros(len(self.matrix))

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        if decay or not self.spectrum().flat:
            return self.minimizer
        # A run moves only within the range of J, which need not be at right angles to the flat directions.
        return start - self.matrix @ np.linalg.lstsq(self.matrix @ self.matrix, self.gradient(start))[0]
