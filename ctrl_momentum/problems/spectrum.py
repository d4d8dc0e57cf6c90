"""The eigenvalues of a Hessian, with flat and negative directions told apart."""

import contextlib
from collections.abc import Callable

import numpy as np

from ctrl_momentum.checks import Array, InputError, curvature_range
from ctrl_momentum.results import Result, result

EPSILON = float(np.finfo(float).eps)
Product = Callable[[Array], Array]
# However rough the products, a curvature above this share of the greatest is real.
_MOST_FLAT = 1e-4
#: An eigenvalue has converged when it is known to this share of itself, which leaves the steps needed within 5 % too.
SETTLED = 0.05


@result
class Spectrum(Result):
    """The curvatures of a problem at one point.

    Attributes
    ----------
    curvatures
        The eigenvalues that are not flat, ascending. Unless `complete`, only the extreme ones. A game's may be
        complex; they then ascend in size, and `least` and `greatest` are sizes.
    flat
        The number of directions with no curvature. Unless `complete`, 1 stands for at least one.
    vectors
        Unit eigenvectors as columns, one for each curvature, where they were computed.
    uncertainty
        For the first and the last curvature, a distance within which a true eigenvalue lies.
    jacobian
        The gradient's Jacobian, where that is not symmetric and so is no Hessian.
    """

    curvatures: Array
    flat: int = 0
    complete: bool = True
    vectors: Array | None = None
    uncertainty: tuple[float, float] = (0.0, 0.0)
    jacobian: Array | None = None
    shown = ("least", "greatest", "condition_number", "flat", "negative", "complete", "uncertainty")

    @classmethod
    def between(cls, m: float, L: float) -> "Spectrum":
        """Any curvature from m to L."""
        return cls(np.array(curvature_range(m, L)), complete=False)

    @property
    def is_real(self) -> bool:
        return self.curvatures.dtype.kind != "c"

    @property
    def is_game(self) -> bool:
        """Whether the gradient is that of no function."""
        return self.jacobian is not None or not self.is_real

    def _end(self, index: int) -> float:
        value = self.curvatures[index] if len(self.curvatures) else 0.0
        return float(value if self.is_real else abs(value))

    @property
    def least(self) -> float:
        """The least curvature that is not flat: negative at a saddle, and 0 if all is flat."""
        return self._end(0)

    @property
    def greatest(self) -> float:
        return self._end(-1)

    @property
    def span(self) -> str:
        """The range of the curvatures, in words."""
        ends = f"{self.least:.4g}" + (f" to {self.greatest:.4g}" if self.greatest > self.least else "")
        return ends if self.is_real else f"{ends} in size, complex"

    @property
    def negative(self) -> int:
        """The number of negative curvatures found."""
        return int((self.curvatures.real < 0).sum())

    @property
    def condition_number(self) -> float:
        """L/m over the curved directions. NaN if any curvature is negative, or there is none."""
        return self.greatest / self.least if self.least > 0 else np.nan

    @property
    def settled(self) -> bool:
        """Whether both ends have converged. A negative least curvature is a saddle however roughly it is known."""
        below, above = self.uncertainty
        is_saddle = self.least < 0 and not self.complete
        return (is_saddle or below <= SETTLED * abs(self.least)) and above <= SETTLED * abs(self.greatest)

    def positive(self) -> "Spectrum":
        """The part that a tuning can act on."""
        if self.greatest <= 0:
            raise InputError("the problem has no positive curvature, so no step size converges on it")
        if not self.is_real and (self.curvatures.real >= 0).any():
            return Spectrum(ascending(self.curvatures[self.curvatures.real >= 0]))
        if self.least > 0:
            return Spectrum(self.curvatures, complete=self.complete, uncertainty=self.uncertainty)
        return Spectrum(self.curvatures[self.curvatures > 0], complete=self.complete)

    def samples(self, count: int = 65) -> Array:
        """Each distinct curvature if all are known, or else `count` points over their range."""
        if not len(self.curvatures):
            return np.zeros(1)
        if not self.is_real:
            # A real rule does the same on two conjugates.
            return ascending(np.unique(self.curvatures.real + 1j * np.abs(self.curvatures.imag)))
        if self.complete or self.least <= 0:
            return np.unique(self.curvatures)
        ends = self.least, self.greatest
        return np.unique(np.r_[np.geomspace(*ends, count // 2 + 1), np.linspace(*ends, count // 2 + 2)])


def ascending(values: Array) -> Array:
    """Real values in order, or complex ones in order of size."""
    return values[np.argsort(np.abs(values), kind="stable")] if values.imag.any() else np.sort(values.real)


def diagonal_spectrum(diagonal: Array) -> Spectrum:
    """The spectrum of a diagonal matrix, where only an exact zero is flat."""
    return Spectrum(ascending(diagonal[diagonal != 0]), flat=int((diagonal == 0).sum()))


def matrix_of(product: Product, size: int) -> Array:
    """The matrix that `product` multiplies by."""
    return np.array([product(unit) for unit in np.eye(size)]).T


def symmetric_matrix(product: Product, size: int) -> Array:
    """The Hessian that `product` multiplies by, with the asymmetry of round-off averaged out."""
    matrix = matrix_of(product, size)
    return (matrix + matrix.T) / 2


def dense_spectrum(hessian: Array, flatness: float = 0.0, errors: Array | None = None) -> Spectrum:
    """Every eigenvalue. One is flat if, once the axes are equalised, it is under `flatness`, round-off, or what the
    `errors` of the entries could make.

    Equalising keeps the signs of the eigenvalues, and tells collinear features from merely small ones.
    """
    flatness = max(flatness, 16 * len(hessian) * EPSILON)
    values, vectors = np.linalg.eigh(hessian)
    if np.abs(values).min() > max(max(flatness, 1e-10) * np.abs(values).max(), _reach(errors)):
        return Spectrum(values, vectors=vectors)
    size = np.sqrt(np.abs(np.diag(hessian)))
    size[size == 0] = size.max() or 1.0
    equalised, axes = np.linalg.eigh(hessian / np.outer(size, size))
    doubt = 0.0 if errors is None else _reach(errors / np.outer(size, size))
    curved = np.abs(equalised) > max(flatness * np.abs(equalised).max(), doubt)
    if (equalised[curved] > 0).all():
        # The singular values of a square root resolve curvatures far below round-off in the Hessian.
        root = np.sqrt(equalised[curved, None]) * axes[:, curved].T * size
        _, singular, rows = np.linalg.svd(root, full_matrices=False)
        return Spectrum(singular[::-1] ** 2, flat=int((~curved).sum()), vectors=rows[::-1].T)
    keep = np.sort(np.argsort(np.abs(values))[(~curved).sum() :])
    return Spectrum(values[keep], flat=int((~curved).sum()), vectors=vectors[:, keep])


def _reach(errors: Array | None) -> float:
    """How far independent errors of up to these sizes move an eigenvalue: a random matrix's norm is about twice its
    longest row, and a uniform error's standard deviation is 0.58 of its bound."""
    return 0.0 if errors is None else 1.5 * float(np.linalg.norm(errors, axis=1).max())


def extreme_spectrum(product: Product, dimension: int, precision: float = EPSILON) -> Spectrum:
    """The ends of the spectrum from Hessian-vector products that are accurate to `precision`."""
    start = np.random.default_rng(0).standard_normal(dimension)
    size = float(np.linalg.norm(product(start)) / np.linalg.norm(start))
    if size == 0:
        return Spectrum(np.empty(0), flat=dimension)
    budget = int(np.clip(1e8 / dimension, 100, 5000))
    tolerance = float(np.clip(100 * precision, 1e-10, _MOST_FLAT))
    greatest, above, _ = greatest_eigenvalue(product, start, size, tolerance, budget)
    size = max(size, abs(greatest))
    floor = min(1000 * precision, _MOST_FLAT) * size

    def least_from(vector: Array) -> tuple[float, float]:
        value, error, _ = greatest_eigenvalue(lambda v: -product(v), vector, size, tolerance, budget)
        return -value, error

    least, below = least_from(start)
    flat = abs(least) <= floor or (abs(least) <= below and below <= 1e-8 * size)
    if flat:
        # Lanczos stays within the range of the Hessian if it starts there, until round-off leaks out.
        least, below = _least_curved(product, product(start), size, floor, budget)
    if abs(greatest) <= floor:
        return Spectrum(np.array([least]), flat=1, complete=False, uncertainty=(below, below))
    return Spectrum(np.sort([least, greatest]), flat=int(flat), complete=False, uncertainty=(below, above))


def _least_curved(product: Product, start: Array, size: float, floor: float, budget: int) -> tuple[float, float]:
    for tolerance in (1e-6, 1e-4, 1e-3, 1e-2, 1e-1):
        value, error, _ = greatest_eigenvalue(lambda v: -product(v), start, size, tolerance, budget)
        if abs(value) > max(floor, error):
            break
    return (-value if abs(value) > max(floor, error) else max(floor, error)), error


def greatest_eigenvalue(
    product: Product, start: Array, size: float, tolerance: float, budget: int, basis: int = 20
) -> tuple[float, float, Array]:
    """The greatest eigenvalue, its residual and its vector, by ARPACK's Lanczos method.

    `size` is roughly the operator's norm. ARPACK returns nothing when it misses its tolerance, so the
    tolerance is tightened in stages, and the last stage that met it within `budget` products is kept.
    """
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    def shifted(v: Array) -> Array:
        # ARPACK's tolerance is relative to the eigenvalue; the shift makes it relative to `size`.
        nonlocal budget
        budget -= 1
        return product(v) + 2 * size * v

    dimension, vector = len(start), start / np.linalg.norm(start)
    if dimension <= basis:
        # ARPACK needs more dimensions than it has Lanczos vectors.
        values, vectors = np.linalg.eigh([product(unit) for unit in np.eye(dimension, dtype=start.dtype)])
        return float(values[-1]), 0.0, vectors[:, -1]
    operator = LinearOperator((dimension, dimension), matvec=shifted, dtype=start.dtype)
    stages = [*(stage for stage in (1e-2, 1e-3, 1e-4, 1e-6, 1e-8) if stage > tolerance), tolerance]
    with contextlib.suppress(ArpackNoConvergence):
        for stage in stages:
            if budget > 0:
                restarts = max(2 * budget // basis, 1) if stage < stages[0] else None
                eigenpairs = eigsh(operator, 1, which="LA", v0=vector, ncv=basis, tol=stage / 3, maxiter=restarts)
                vector = eigenpairs[1][:, 0]
    image = product(vector)
    value = float(vector @ image)
    return value, float(np.linalg.norm(image - value * vector)), vector
