"""Quadratics, on which the linear model is exact."""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.forms import Affine, GradientForm, Pairwise
from ctrl_momentum.problems.jacobians import ASYMMETRY, acts_symmetric
from ctrl_momentum.problems.regression import dense
from ctrl_momentum.problems.rounding import entry_errors
from ctrl_momentum.problems.spectrum import Product, Spectrum, dense_spectrum, diagonal_spectrum

_FOR_A_GAME = "for a game, give it as Game(jacobian), or --jacobian"
# Forming an operator's matrix takes a product for each unknown.
_MAX_PROBED_UNKNOWNS = 1000


class Quadratic(Problem):
    """f(x) = x'Hx/2.

    Parameters
    ----------
    hessian
        The diagonal as a 1-D array, or a symmetric dense matrix, SciPy sparse matrix or `LinearOperator`.
        If it was rounded, to single precision or a few digits, a curvature within that rounding of zero is flat.

    Examples
    --------
    >>> cm.Quadratic([[2, 1], [1, 2]]).spectrum().curvatures
    array([1., 3.])
    """

    quadratic = conservative = rowwise = True
    dense_limit = 3000
    _form_holds = True

    def __init__(self, hessian: Any) -> None:
        self.matrix = _checked(hessian)
        self.dimension = self.matrix.shape[0]
        self.is_dense = isinstance(self.matrix, np.ndarray) and self.matrix.ndim == 2
        self.is_diagonal = self.matrix.ndim == 1
        self._is_explicit = not hasattr(self.matrix, "matvec")
        if not self._is_explicit:
            self.dense_limit = _MAX_PROBED_UNKNOWNS
        elif not self.is_diagonal:
            self._tidy()

    def _tidy(self) -> None:
        """Take out the asymmetry and the curvature that only rounding made, so that real runs do not creep along it."""
        given = self.matrix
        if (given != given.T).sum():
            self.matrix = (given + given.T) / 2
        if given.shape[0] > self.dense_limit or (errors := entry_errors(dense(given))) is None:
            return
        self._spectrum = spectrum = dense_spectrum(dense(self.matrix), errors=errors)
        if spectrum.flat and spectrum.vectors is not None:
            rebuilt = spectrum.vectors * spectrum.curvatures @ spectrum.vectors.T
            self.matrix, self.is_dense = (rebuilt + rebuilt.T) / 2, True

    def gradient(self, x: Array) -> Array:
        if self.is_diagonal:
            return self.matrix * x
        return x @ self.matrix if self.is_dense else (self.matrix @ x.T).T

    def gradient_work(self, size: int) -> int:
        return size if self.is_diagonal else getattr(self.matrix, "nnz", size**2)

    def _gradient_form(self) -> GradientForm | None:
        if self.is_diagonal:
            return Pairwise(_diagonal_slopes, self.matrix)
        return Affine(self.matrix, np.zeros(len(self.matrix))) if self.is_dense else None

    def value(self, x: Array) -> Any:
        return (x * self.gradient(x)).sum(axis=-1) / 2

    def hessian_product(self, x: Array) -> Product:
        return self.gradient

    def hessian(self, x: Array) -> Array:
        return self.matrix if self.is_dense else self.gradient(np.eye(len(x)))

    @property
    def start(self) -> Array:
        """All ones for a diagonal; otherwise a fixed random point, since ones is often an eigenvector."""
        count = self.matrix.shape[0]
        return np.ones(count) if self.is_diagonal else np.random.default_rng(0).standard_normal(count)

    @property
    def scale(self) -> float:
        return 0.0

    @property
    def minimizer(self) -> Array:
        """The origin. With negative curvature it is a saddle."""
        return np.zeros(self.matrix.shape[0])

    def minimizer_from(self, x0: Array) -> Array:
        if self.is_diagonal:
            return np.where(self.matrix == 0, x0, 0.0)
        return super().minimizer_from(x0)

    def resolvent(self, point: Array, length: Any) -> Array:
        return point / (1 + length * self.matrix) if self.is_diagonal else super().resolvent(point, length)

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        if decay or self.is_diagonal:
            return self.minimizer if decay else self.minimizer_from(start)
        return super().stationary_point(start)

    def newton_step(self, x: Array, pull: Array, decay: float = 0.0) -> Array:
        if self.is_diagonal:
            return np.divide(pull, self.matrix + decay, out=np.zeros(len(x)), where=self.matrix + decay != 0)
        return super().newton_step(x, pull, decay)

    def eigenbasis(self, x: Array) -> tuple[Array, Product] | None:
        if not self.is_diagonal:
            return super().eigenbasis(x)
        order = np.argsort(self.matrix)
        order = order[self.matrix[order] != 0]
        return self.matrix[order], lambda points: points[..., order]

    def _spectrum_at(self, x: Array) -> Spectrum:
        if self.is_diagonal:
            return diagonal_spectrum(self.matrix)
        spectrum = super()._spectrum_at(x)
        if spectrum.complete or not self._is_explicit:
            return spectrum
        from ctrl_momentum.problems.shift_invert import with_exact_least

        return with_exact_least(spectrum, self.matrix)


def _diagonal_slopes(x: Any, y: Any, x_curvature: float, y_curvature: float) -> tuple[Any, Any]:
    return x_curvature * x, y_curvature * y


def _checked(hessian: Any) -> Any:
    sparse, operator = hasattr(hessian, "tocsr"), hasattr(hessian, "matvec")
    if sparse:
        hessian = hessian.tocsr()
        finite("the Hessian's stored entries", hessian.data if hessian.nnz else 0)
        hessian = hessian.astype(float)
    elif not operator:
        hessian = np.array(finite("hessian", hessian), ndmin=1)
        if hessian.ndim == 1:
            return hessian
    if hessian.ndim != 2 or hessian.shape[0] != hessian.shape[1]:
        raise InputError(f"the Hessian has shape {hessian.shape}; give a square matrix, or its diagonal in 1-D")
    if operator:
        if not acts_symmetric(lambda v: finite("the Hessian's product", hessian @ v), hessian.shape[0], 0.0):
            raise InputError(f"the Hessian is not symmetric; use (H + H')/2 or, {_FOR_A_GAME}")
        return hessian
    difference = abs(hessian - hessian.T)
    if difference.max() > ASYMMETRY * abs(hessian).max():
        i, j = np.unravel_index(difference.argmax(), hessian.shape)
        raise InputError(
            f"the Hessian is not symmetric: entry [{i}, {j}] is {hessian[i, j]:g} but [{j}, {i}] is "
            f"{hessian[j, i]:g}; give the full symmetric matrix, or (H + H')/2 or, {_FOR_A_GAME}"
        )
    if sparse and hessian.count_nonzero() == np.count_nonzero(hessian.diagonal()):
        return hessian.diagonal()
    return hessian
