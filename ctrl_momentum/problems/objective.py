"""A problem made of the user's own callables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import Product


class Objective(Problem):
    """Any function, given by its gradient.

    Parameters
    ----------
    gradient, value, hessian
        Functions of a 1-D array. Without `hessian`, curvature comes from differences of the gradient.
    minimizer
        Without it, Newton's method looks for one from the run's start.

    Examples
    --------
    >>> problem = cm.Objective(lambda x: np.sinh(x - 2))
    >>> problem.minimizer_from(np.zeros(1))
    array([2.])
    """

    def __init__(
        self,
        gradient: Callable[[Array], Any],
        value: Callable[[Array], Any] | None = None,
        hessian: Callable[[Array], Any] | None = None,
        minimizer: Any = None,
    ) -> None:
        for name, function in {"gradient": gradient, "value": value, "hessian": hessian}.items():
            if not callable(function) and (function is not None or name == "gradient"):
                raise InputError(f"{name} is a {type(function).__name__}; give a function of x")
        self._gradient, self._value, self._hessian = gradient, value, hessian
        self._minimizer = None if minimizer is None else np.array(finite("minimizer", minimizer), ndmin=1)
        self.dimension = None if self._minimizer is None else len(self._minimizer)
        if hessian is None:
            self.flatness, self.precision = 1e-9, 1e-10

    @property
    def _is_differenced(self) -> bool:
        return self._hessian is None

    def gradient(self, x: Array) -> Array:
        # A copy, because the callable may return its argument or a buffer that it reuses.
        g = np.array(self._gradient(x), dtype=float, ndmin=1)
        if g.shape != x.shape:
            raise InputError(f"the gradient has shape {g.shape} at a point of shape {x.shape}; they must match")
        return g

    def value(self, x: Array) -> Any:
        if self._value is None:
            return super().value(x)
        values = [np.asarray(self._value(point)).item() for point in x.reshape(-1, x.shape[-1])]
        return np.reshape(values, x.shape[:-1])[()]

    @property
    def has_value(self) -> bool:
        return self._value is not None

    def hessian_product(self, x: Array) -> Product:
        if self._hessian is None:
            return super().hessian_product(x)
        if self._round_off_near(x) > self.precision:
            # A Hessian from the same single-precision library is no more exact than the gradient.
            self.flatness = self.precision = 10 * self.round_off
        hessian = self._hessian(x)
        if len(x) == 1:
            hessian = np.reshape(hessian, (1, 1))
        if np.shape(hessian) != (len(x), len(x)):
            raise InputError(f"the Hessian has shape {np.shape(hessian)}; it must be {(len(x), len(x))}")
        return lambda v: hessian @ v

    @property
    def start(self) -> Array:
        """Zero, or all ones if zero is the minimiser."""
        if self._minimizer is None:
            raise InputError("an Objective with no minimizer= has no default start; give x0")
        return np.full(len(self._minimizer), 0.0 if self._minimizer.any() else 1.0)

    @property
    def scale(self) -> float:
        return 1.0 if self._minimizer is None else max(1.0, float(np.abs(self._minimizer).max()))

    @property
    def minimizer(self) -> Array:
        if self._minimizer is None:
            raise InputError("this Objective does not know its minimiser; pass minimizer=, or give x0")
        return self._minimizer

    def minimizer_from(self, x0: Array) -> Array:
        return self.stationary_point(x0) if self._minimizer is None else self._minimizer
