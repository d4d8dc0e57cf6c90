"""The interface of a problem."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ctrl_momentum.checks import Array, InputError, NoMinimizerError, finite
from ctrl_momentum.problems.differences import differenced_jacobian, differenced_product
from ctrl_momentum.problems.forms import GradientForm, RowsForm
from ctrl_momentum.problems.jacobians import (
    acts_symmetric,
    is_symmetric,
    jacobian_spectrum,
    require_small_game,
)
from ctrl_momentum.problems.line_search import downhill_length, shortening_length
from ctrl_momentum.problems.rounding import SINGLE_EPSILON, Digits
from ctrl_momentum.problems.spectrum import (
    EPSILON,
    Product,
    Spectrum,
    dense_spectrum,
    extreme_spectrum,
    matrix_of,
)

if TYPE_CHECKING:
    from ctrl_momentum.problems.terms import Term

# Differences that are worse than this straddle a kink, and say nothing of the problem's precision elsewhere.
_ROUGHEST = 1e-4


class Problem(ABC):
    """Base of every function to minimise. Only `gradient` is required; the rest follows numerically."""

    #: The number of unknowns, or None where the start decides it.
    dimension: int | None = None
    #: True when the Hessian is the same everywhere, so that the linear model is exact.
    quadratic: ClassVar[bool] = False
    #: True when the function is known to be convex.
    convex: ClassVar[bool] = False
    #: True when `gradient` is known to be that of a function. Otherwise its Jacobian's symmetry is checked.
    conservative: ClassVar[bool] = False
    #: True when `gradient` also accepts points as the rows of a matrix.
    rowwise: ClassVar[bool] = False
    #: The most unknowns for which the whole Hessian is formed; past it, only its extreme eigenvalues are found.
    dense_limit: int = 500
    #: Below this share of the greatest curvature, with the axes equalised, a direction counts as flat.
    flatness: float = 0.0
    #: The relative accuracy of a Hessian-vector product.
    precision: float = EPSILON
    #: The relative round-off of the gradient. Where that is differenced, single precision is recognised.
    round_off: float = EPSILON
    #: For a problem read from a file: what was left out, or read by a rule.
    notes: tuple[str, ...] = ()
    #: The nonsmooth term of a `Composite`.
    term: "Term | None" = None
    #: Whether a Jacobian has been met that is not symmetric.
    _rotates = False

    @abstractmethod
    def gradient(self, x: Array) -> Array:
        """The gradient at `x`."""

    def gradients(self, points: Array) -> Array:
        """The gradient at one point, or at each row of `points`."""
        if self.rowwise or points.ndim == 1:
            return self.gradient(points)
        slopes = np.full(points.shape, np.inf)
        for i in np.flatnonzero(np.isfinite(points).all(axis=1)):
            with contextlib.suppress(OverflowError):
                slopes[i] = self.gradient(np.array(points[i]))
        return slopes

    @property
    def smooth(self) -> "Problem":
        """The problem without its nonsmooth term."""
        return self

    def stationarity(self, x: Array) -> Array:
        """What vanishes at a minimiser, at one point or each row: the gradient, or else its proximal form."""
        return self.stationarity_given(x, self.smooth.gradients(x))

    def stationarity_given(self, x: Array, gradient: Array) -> Array:
        """The same, where the gradient at `x` is at hand."""
        return gradient

    def check_method(self, method: Any) -> None:  # noqa: B027
        """Refuse a rule that would solve another problem than this one."""

    def gradient_work(self, size: int) -> int:
        """About how many multiplications one gradient of `size` unknowns takes. Long jobs are budgeted by it."""
        return size * getattr(self, "samples", 1)

    @property
    def gradient_form(self) -> GradientForm | None:
        """The gradient in a form that the compiled kernel can evaluate, if it has one."""
        return self._gradient_form() if self._vouches_for_form else None

    @property
    def batch_form(self) -> RowsForm | None:
        """The same for the gradient on a batch of rows."""
        return self._batch_form() if self._vouches_for_form else None

    @property
    def _vouches_for_form(self) -> bool:
        # A subclass can change the gradient through any method that it calls, so each class must vouch for itself.
        return vars(type(self)).get("_form_holds", False) and not vars(self).keys() & {"gradient", "batch_gradient"}

    def _batch_form(self) -> RowsForm | None:
        return None

    def _gradient_form(self) -> GradientForm | None:
        """This counts only for a class that sets `_form_holds = True` in its own body."""
        return None

    def value(self, x: Array) -> Any:
        """The function's value at `x`."""
        raise InputError(f"{self} has no value; give one as Objective(gradient, value=...)")

    @property
    def has_value(self) -> bool:
        """Whether `value` works."""
        return type(self).value is not Problem.value

    def hessian_product(self, x: Array) -> Product:
        """A function that multiplies a vector by the Hessian at `x`."""
        product, error = differenced_product(self.gradient, x, self._round_off_near(x))
        self.precision = max(self.precision, min(error, _ROUGHEST))
        return product

    def hessian(self, x: Array) -> Array:
        """The Hessian at `x`, as a dense matrix; for a game's field, the Jacobian."""
        return self._jacobian(x)[0]

    def _jacobian(self, x: Array) -> tuple[Array, Array | None]:
        """The Jacobian, and its entries' errors if it is differenced. Only asymmetry within those is averaged out."""
        errors, precision = None, self.precision
        if self._is_differenced:
            matrix, errors = differenced_jacobian(self.gradient, x, self._round_off_near(x))
            # The relative error of a central difference with the best step.
            precision = 10 * self.round_off ** (2 / 3)
        elif type(self).hessian is Problem.hessian:
            matrix, precision = matrix_of(self.hessian_product(x), len(x)), self.precision
        else:
            matrix = np.asarray(self.hessian(x))
        if not (self.conservative or is_symmetric(matrix, precision, errors)):
            self._rotates = True
            return matrix, errors
        return (matrix + matrix.T) / 2, None if errors is None else (errors + errors.T) / 2

    def _product_rotates(self, product: Product, size: int) -> bool:
        """Whether the Jacobian of a problem that is too large for its matrix to be formed is not symmetric."""
        rotates = not (self.conservative or acts_symmetric(product, size, self.precision))
        self._rotates |= rotates
        return rotates

    @property
    def _is_differenced(self) -> bool:
        """Whether the curvature comes from differences of the gradient."""
        kind = type(self)
        return kind.hessian_product is Problem.hessian_product and kind.hessian is Problem.hessian

    def _round_off_near(self, x: Array) -> float:
        """`round_off`, after a look at whether the gradient is computed in single precision."""
        if "round_off" not in vars(self):
            nudges = np.random.default_rng(0).uniform(0, 0.01, (3, len(x))) * np.maximum(np.abs(x), 1)
            with np.errstate(all="ignore"):
                gradients = np.array([np.array(self.gradient(x + nudge)) for nudge in nudges])
                digits = Digits.of(np.nan_to_num(gradients))
                once, again = gradients[0], self.gradient(x + nudges[0])
                is_noisy = np.abs(once - again).max() > _ROUGHEST * np.abs(once).max()
            if is_noisy and self._is_differenced:
                raise InputError(
                    f"the gradient of {self} differs from call to call, so it has no curvature to find; give the "
                    "exact gradient, and its noise as noise="
                )
            # Short values, such as a clipped gradient's, fit single precision without having been rounded to it.
            is_single = digits.single and digits.significant.max() > 9
            self.round_off = max(self.round_off, SINGLE_EPSILON * is_single)
        return self.round_off

    @property
    def start(self) -> Array:
        """The point that a run starts from when none is given."""
        if self.dimension is None:
            raise InputError(f"{self} does not know its number of unknowns; give x0")
        return np.zeros(self.dimension)

    @property
    def scale(self) -> float:
        """The rough size of the coordinates of interest, against which divergence is judged."""
        return 1.0

    def arranged(self, method: Any) -> Any:
        """`method`, with any settings that belong to particular unknowns laid out in this problem's order."""
        return method

    def point(self, x: Any, name: str = "x0") -> Array:
        """`x` as a checked point of this problem, or the default start for None."""
        point = self.start if x is None else np.atleast_1d(finite(name, x))
        if point.ndim != 1 or self.dimension not in (None, len(point)):
            wanted = "a flat list of numbers" if self.dimension is None else f"{self.dimension} numbers"
            raise InputError(f"{name} has shape {point.shape}, but {self} needs {wanted}")
        return np.array(point)

    @cached_property
    def minimizer(self) -> Array:
        """The minimiser; among many, the one nearest the default start."""
        return self.stationary_point(self.start)

    def minimizer_from(self, x0: Array) -> Array:
        """The minimiser that a run from `x0` is measured against. Flat directions keep their start."""
        return self.stationary_point(x0) if self.spectrum().flat else self.minimizer

    def minimizer_near(self, first: Array, last: Array) -> Array:
        """The minimiser that a run from `first` to `last` is measured against."""
        return self.minimizer_from(first)

    def spectrum(self, x: Any = None) -> Spectrum:
        """The curvatures at `x`, or at the minimiser."""
        if x is None or self.quadratic or x is vars(self).get("minimizer"):
            return self._spectrum
        return self._spectrum_at(self.point(x, "x"))

    @cached_property
    def _spectrum(self) -> Spectrum:
        return self._spectrum_at(self.start if self.quadratic else self.minimizer)

    @cached_property
    def curvature_bounds(self) -> tuple[float, float] | None:
        """The least and the greatest curvature anywhere, flat directions aside, if the function is known to be
        strongly convex and smooth."""
        if not self.quadratic:
            return None
        spectrum = self.spectrum()
        m, L = spectrum.least - spectrum.uncertainty[0], spectrum.greatest + spectrum.uncertainty[1]
        return (m, L) if m > 0 and spectrum.settled and not spectrum.is_game else None

    def eigenbasis(self, x: Array) -> tuple[Array, Product] | None:
        """The curvatures at `x` that are not flat, and a map from points (as rows) to coordinates along them.

        None if the problem is too large for its eigenvectors to be known.
        """
        spectrum = self.spectrum(x)
        vectors = spectrum.vectors
        return None if vectors is None else (spectrum.curvatures, lambda points: points @ vectors)

    def _spectrum_at(self, x: Array) -> Spectrum:
        if len(x) > self.dense_limit:
            product = self.hessian_product(x)
            if not self._product_rotates(product, len(x)):
                return extreme_spectrum(product, len(x), self.precision)
            require_small_game(len(x))
        hessian, errors = self._jacobian(x)
        if (finite("the Hessian", hessian) != hessian.T).any():
            return jacobian_spectrum(hessian, errors)
        spectrum = dense_spectrum(hessian, self.flatness, errors)
        if errors is None or spectrum.vectors is None or not len(spectrum.curvatures):
            return spectrum
        # To first order, an eigenvalue moves by v'·error·v.
        below, above = (float(np.linalg.norm(v[:, None] * errors * v)) for v in spectrum.vectors.T[[0, -1]])
        return dataclasses.replace(spectrum, uncertainty=(below, above))

    def resolvent(self, point: Array, length: Any) -> Array:
        """The implicit step: the x with x + length·∇f(x) = point. Rows of points may each have their own length."""
        if point.ndim > 1:
            lengths = np.broadcast_to(length, (len(point), 1)).ravel()
            return np.array([self.resolvent(*pair) for pair in zip(point, lengths, strict=True)])
        if not length or not np.isfinite(point).all():
            return point
        if self.quadratic:
            return point - self.newton_step(point, self.gradient(point), 1 / length)
        return self._newton(point, 1 / length, centre=point)

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        """Solve ∇f(x) + decay·x = 0 by Newton's method, going downhill from `start`."""
        return self._newton(start, decay, centre=0.0)

    def _newton(self, start: Array, decay: float, centre: Any) -> Array:
        """Solve ∇f(x) + decay·(x − centre) = 0."""
        x, former = start, np.inf

        def penalised_gradient(x: Array) -> Array:
            return self.gradient(x) + decay * (x - centre)

        with np.errstate(all="ignore"):
            for _ in range(100):
                step = self.newton_step(x, penalised_gradient(x), decay)
                size = np.abs(step).max() / max(np.abs(x).max(), self.scale, 1e-300)
                if not np.isfinite(size):
                    break
                # Round-off in the gradient, times the condition number, stops the steps from shrinking further.
                stalled = size >= former and size <= 1000 * self.round_off
                if size <= max(1e-9, 30 * self.round_off) or stalled or (self.quadratic and x is not start):
                    return x - step
                former = size
                if size > 1e-5 and not self.quadratic:
                    # A game has no downhill, so there a step must shorten the field.
                    length = shortening_length(penalised_gradient, x, step) if self._rotates else 0.0
                    step = step * (length or downhill_length(penalised_gradient, x, step, longest=1.0, tolerance=0.05))
                x = x - step
        raise NoMinimizerError(f"{self} has no minimiser that Newton's method can reach: {self._no_minimizer}")

    _no_minimizer = "it may be unbounded below or not smooth; if you know one, pass minimizer="

    def newton_step(self, x: Array, pull: Array, decay: float = 0.0) -> Array:
        """(H + decay)⁻¹·pull with the Hessian at `x`, leaving flat directions alone."""
        if len(x) <= self.dense_limit and np.isfinite(pull).all():
            spectrum = self.spectrum(x)
            vectors = spectrum.vectors
            if spectrum.jacobian is not None:
                return np.linalg.lstsq(spectrum.jacobian + decay * np.eye(len(x)), pull)[0]
            if vectors is not None:
                # Off quadratics, taking the curvature's size turns the step away from saddles and maxima.
                curvatures = spectrum.curvatures + decay
                along = vectors.T @ pull
                step = vectors @ (along / (curvatures if self.quadratic else np.abs(curvatures)))
                flat = pull - vectors @ along
                if decay:
                    return step + flat / decay
                return step if self.quadratic or len(along) else flat
        from scipy.sparse.linalg import LinearOperator, gmres, minres

        product = self.hessian_product(x)
        operator = LinearOperator((len(x),) * 2, matvec=lambda v: product(v) + decay * v, dtype=float)
        if self._product_rotates(product, len(x)):
            return gmres(operator, pull, rtol=1e-12, restart=200, maxiter=10)[0]
        step = minres(operator, pull, rtol=1e-12, maxiter=2000)[0]
        return step if self.quadratic or step @ pull > 0 else pull

    def line_search(self, x: Array, direction: Array) -> float:
        """The t at which f(x − t·direction) stops falling."""
        size = np.abs(direction).max()
        if size == 0 or not np.isfinite(size):
            return 0.0
        unit = direction / size
        curvature = unit @ self.hessian_product(x)(unit)
        if self.quadratic:
            return float(self.gradient(x) @ unit / curvature / size) if curvature > 0 else np.inf
        guess = unit @ unit / abs(curvature) if curvature else 1.0
        return guess * downhill_length(self.gradient, x, guess * direction, longest=2.0**200, tolerance=1e-14)

    def __repr__(self) -> str:
        unknowns = "" if self.dimension is None else f"{self.dimension:,} unknown{'s' * (self.dimension > 1)}"
        return f"{type(self).__name__}({unknowns})"


def as_problem(problem: Any) -> Problem:
    """Return `problem` if it is one."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem is a {type(problem).__name__}; wrap a Hessian in Quadratic(), or a gradient in Objective()"
        )
    return problem
