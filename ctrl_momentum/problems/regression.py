"""Linear models fitted to data: the problems that have mini-batches."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite, number, whole
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.forms import Affine, GradientForm, RowMean, RowsForm
from ctrl_momentum.problems.spectrum import Product, Spectrum, dense_spectrum


def dense(matrix: Any) -> Array:
    """A NumPy array, from one or from a SciPy sparse matrix."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _checked_features(X: Any) -> Any:
    if hasattr(X, "tocsr"):
        from scipy.sparse import csr_array

        matrix = csr_array(X, dtype=float, copy=True)
        finite("X's stored entries", matrix.data if matrix.nnz else 0)
        return matrix
    matrix = np.array(finite("X", X), order="C")
    return matrix[:, None] if matrix.ndim == 1 else matrix


class Regression(Problem):
    """The mean of a loss on X·w over the rows, plus l2·|w|²/2. X may be a SciPy sparse matrix."""

    rowwise = convex = conservative = True
    dense_limit = 3000
    # Columns that are collinear but for six printed digits leave an eigenvalue near 1e-12.
    flatness = 1e-11
    #: The loss's name for `read_data` and `--loss`, and its definition in words.
    loss_name: ClassVar[str]
    loss_words: ClassVar[str]
    #: The number of scores that the model gives each row.
    outputs = 1
    feature_names: tuple[str, ...] = ()
    #: For a problem read from a file: whether the features were standardised, and whether the last is all ones.
    standardized = intercept = False

    def __init__(self, X: Any, y: Any, l2: float = 0.0) -> None:
        self.X = _checked_features(X)
        y = np.asarray(y)
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
        if self.X.ndim != 2 or y.shape != self.X.shape[:1]:
            raise InputError(f"X has shape {self.X.shape} and y {y.shape}; give one target for each row of X")
        self.y = self._targets(y)
        self.l2 = number("l2", l2, least=0)
        self.samples, self.features = self.X.shape
        self.dimension = self.outputs * self.features
        self.is_sparse = not isinstance(self.X, np.ndarray)

    @abstractmethod
    def _targets(self, y: Array) -> Array: ...

    @abstractmethod
    def residuals(self, scores: Array, y: Array) -> Array:
        """The derivative of each row's loss by its score."""

    @abstractmethod
    def row_curvatures(self, x: Array) -> Any:
        """The second derivative of each row's loss by its score, or one number for all."""

    def weighted_rows(self, x: Array) -> Any:
        """Rows a_i such that row i's Hessian at `x` is a_i·a_i'."""
        roots = np.sqrt(self.row_curvatures(x))
        if np.ndim(roots) == 0 and roots == 1:
            return self.X
        return self.X * (roots[:, None] if np.ndim(roots) else roots)

    def linearised(self, x: Array) -> "Regression":
        """The quadratic, least at zero, whose rows have the Hessians that these have at `x`."""
        return LeastSquares(self.weighted_rows(x), np.zeros(self.samples), self.l2)

    def _mean_gradient(self, x: Array, X: Any, y: Array) -> Array:
        """The loss's gradient on one table of rows, or on a table for each point."""
        if X.ndim == 2:
            return self.residuals(x @ X.T, y) @ X / len(y)
        residuals = self.residuals((X @ x[..., None])[..., 0], y)
        return (residuals[..., None, :] @ X)[..., 0, :] / y.shape[-1]

    def gradient(self, x: Array) -> Array:
        return self._mean_gradient(x, self.X, self.y) + self.l2 * x

    def gradient_work(self, size: int) -> int:
        return size**2 if self.normal_equations else 2 * self.X.size * self.outputs

    def batch_gradient(self, x: Array, rows: Array) -> Array:
        """The gradient on these rows only. For several points, `rows` may hold a batch for each."""
        stacked = self.is_sparse and rows.ndim > 1
        X = dense(self.X[rows.ravel()]).reshape(*rows.shape, -1) if stacked else self.X[rows]
        return self._mean_gradient(x, X, self.y[rows]) + self.l2 * x

    def _batch_form(self) -> RowsForm | None:
        return None if self.is_sparse else RowMean(self.X, self.y, self.residuals, self.l2)

    def _gradient_form(self) -> GradientForm | None:
        return self._batch_form()

    def hessian(self, x: Array) -> Array:
        rows = self.weighted_rows(x)
        return dense(rows.T @ rows) / self.samples + self.l2 * np.eye(len(x))

    def hessian_product(self, x: Array) -> Product:
        if normal := self.normal_equations:
            return lambda v: v @ normal[0]
        weights = self.row_curvatures(x) / self.samples
        return lambda v: (v @ self.X.T * weights) @ self.X + self.l2 * v

    @cached_property
    def normal_equations(self) -> tuple[Array, Array] | None:
        """H and b with gradient H·w − b, where there are such and that is cheaper than a pass over the rows."""
        return None

    @cached_property
    def feature_sizes(self) -> Array:
        """The root mean square of each column."""
        squares = (self.X * self.X).sum(axis=0) if self.is_sparse else np.einsum("ij,ij->j", self.X, self.X)
        return np.sqrt(squares / self.samples)

    @cached_property
    def scale(self) -> float:
        sizes = self.feature_sizes[self.feature_sizes > 0]
        return float(np.abs(self.y).max() / sizes.min()) if len(sizes) else 1.0

    def _spectrum_at(self, x: Array) -> Spectrum:
        if self.outputs > 1 or not self.samples <= self.dense_limit < len(x):
            return super()._spectrum_at(x)
        # With more features than rows, the rows' Gram matrix has the same nonzero eigenvalues.
        rows = self.weighted_rows(x)
        curved = dense_spectrum(dense(rows @ rows.T) / self.samples, self.flatness).curvatures
        if self.l2:
            return Spectrum(np.r_[0.0, curved] + self.l2)
        return Spectrum(curved, flat=len(x) - len(curved))

    def __repr__(self) -> str:
        classes = f", {self.outputs} classes" if self.outputs > 1 else ""
        return f"{type(self).__name__}({self.samples:,} rows, {self.features:,} features{classes}, l2={self.l2:g})"


class LeastSquares(Regression):
    """|Xw − y|²/(2n) + l2·|w|²/2, on the features as given: no intercept is added.

    That is half the mean squared error of the frameworks, which is `MeanSquaredError`.

    Examples
    --------
    >>> cm.LeastSquares([[1, 0], [0, 2]], [1, 1]).minimizer
    array([1. , 0.5])
    """

    quadratic = True
    loss_name, loss_words = "least-squares", "half the mean squared error"
    #: The factor on half the squared error.
    weight: ClassVar[float] = 1.0
    _form_holds = True

    def _targets(self, y: Array) -> Array:
        return np.array(finite("y", y))

    @staticmethod
    def residuals(scores: Array, y: Array) -> Array:
        return scores - y

    def row_curvatures(self, x: Array) -> Any:
        return self.weight

    def value(self, x: Array) -> Any:
        return (self.weight * ((x @ self.X.T - self.y) ** 2).mean(axis=-1) + self.l2 * (x * x).sum(axis=-1)) / 2

    @cached_property
    def normal_equations(self) -> tuple[Array, Array] | None:
        if self.features > min(2 * self.samples, self.dense_limit):
            return None
        share = self.weight / self.samples
        return share * dense(self.X.T @ self.X) + self.l2 * np.eye(self.features), share * (self.y @ self.X)

    def hessian(self, x: Array) -> Array:
        return self.normal_equations[0] if self.normal_equations else super().hessian(x)

    def gradient(self, x: Array) -> Array:
        normal = self.normal_equations
        return x @ normal[0] - normal[1] if normal else super().gradient(x)

    def _gradient_form(self) -> GradientForm | None:
        return Affine(*self.normal_equations) if self.normal_equations else self._batch_form()

    def other_convention(self) -> "LeastSquares":
        """The same data and penalty under the other of `LeastSquares` and `MeanSquaredError`."""
        kind = LeastSquares if isinstance(self, MeanSquaredError) else MeanSquaredError
        # The rows are shared, and the constructor's checks and copy spared.
        twin = object.__new__(kind)
        for name in ("X", "y", "l2", "samples", "features", "dimension", "is_sparse", "scale"):
            setattr(twin, name, getattr(self, name))
        if self.normal_equations and not self.l2:
            (hessian, targets), factor = self.normal_equations, kind.weight / self.weight
            twin.normal_equations = factor * hessian, factor * targets
        return twin


class MeanSquaredError(LeastSquares):
    """|Xw − y|²/n + l2·|w|²/2: the stock regression loss of PyTorch and Keras. Its curvature is twice `LeastSquares`'.

    Examples
    --------
    >>> cm.MeanSquaredError([[1.0], [3.0]], [0, 0]).spectrum().greatest
    10.0
    """

    loss_name, loss_words, weight = "mse", "the mean squared error", 2.0
    _form_holds = True

    @staticmethod
    def residuals(scores: Array, y: Array) -> Array:
        return 2.0 * (scores - y)


def checked_batch_size(problem: Problem, batch_size: Any, replace: bool = True) -> int | None:
    """`batch_size` as an integer that this problem can serve, or None for the full batch."""
    if batch_size is None:
        return None
    if not isinstance(rows := problem.smooth, Regression):
        raise InputError(
            f"batch_size is {batch_size}, but {problem} has no rows to sample; use a problem made from data, or noise"
        )
    return whole("batch_size", batch_size, least=1, most=10**7 if replace else rows.samples)
