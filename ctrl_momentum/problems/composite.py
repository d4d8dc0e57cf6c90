"""A smooth problem plus a penalty or a constraint."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, NoMinimizerError
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.problems.faces import AlongFace, Face
from ctrl_momentum.problems.proximal_newton import composite_minimizer, is_minimizer, safe_lengths
from ctrl_momentum.problems.spectrum import Product, Spectrum
from ctrl_momentum.problems.terms import OwnTerm, Term

# A run that ends this many times as far out as the minimiser has diverged, and is near no other.
_FAR = 1e6


class Composite(Problem):
    """f(x) + h(x). A rule's `gradient` and `resolvent` are those of f, and its `prox` is that of h.

    At the minimiser, h holds some directions and leaves the rest free. The curvatures are those along the free ones.

    Parameters
    ----------
    problem
        The smooth part, f.
    term
        `L1(weight)`, `Box(low, high)`, or your own function `prox(v, t)`: the x that minimises h(x) + |x − v|²/(2t).
    value
        With your own `prox`, a function that gives h.

    Examples
    --------
    >>> lasso = cm.Composite(cm.LeastSquares([[1, 0], [0, 2]], [3, 0.2]), cm.L1(0.5))
    >>> lasso.minimizer, lasso.spectrum().curvatures
    (array([2., 0.]), array([0.5]))
    """

    term: Term

    def __init__(
        self, problem: Problem, term: Term | Callable[[Array, float], Any], value: Callable[[Array], Any] | None = None
    ) -> None:
        self._smooth, self.term = as_problem(problem), _as_term(term, value)
        if problem.term is not None:
            raise InputError(f"{problem} has a nonsmooth term already; give one prox for the sum of the two")
        sizes = {*self.term.sizes(), problem.dimension} - {None}
        if len(sizes) > 1:
            raise InputError(
                f"{self.term} is for {self.term.sizes()[0]} unknowns, but {problem} has {problem.dimension}"
            )
        self.dimension = next(iter(sizes), None)
        self.dense_limit, self.notes = problem.dense_limit, problem.notes
        self._length: float | None = None
        self._minimizers: dict[bytes, Array] = {}

    # What only the smooth part decides. Some of these change once its gradient has been looked at.
    smooth = property(lambda self: self._smooth)
    rowwise = property(lambda self: self._smooth.rowwise)  # type: ignore[assignment]
    convex = property(lambda self: self._smooth.convex)  # type: ignore[assignment]
    round_off = property(lambda self: self._smooth.round_off)  # type: ignore[assignment]
    precision = property(lambda self: self._smooth.precision)  # type: ignore[assignment]
    curvature_bounds = property(lambda self: self._smooth.curvature_bounds)  # type: ignore[assignment]
    scale = property(lambda self: self._smooth.scale)

    def gradient(self, x: Array) -> Array:
        return self._smooth.gradient(x)

    def gradient_work(self, size: int) -> int:
        return self._smooth.gradient_work(size)

    def hessian_product(self, x: Array) -> Product:
        return self._smooth.hessian_product(x)

    def hessian(self, x: Array) -> Array:
        return self._smooth.hessian(x)

    def value(self, x: Array) -> Any:
        return self._smooth.value(x) + self.term.value(x)

    @property
    def has_value(self) -> bool:
        return self._smooth.has_value and self.term.has_value

    def check_method(self, method: Any) -> None:
        kind: Any = method if isinstance(method, type) else type(method)
        if "prox" not in inspect.signature(kind.update).parameters:
            raise InputError(
                f"{kind.__name__} takes no proximal step, so it would ignore {self.term}; use "
                "ProximalGradient, FISTA, ProjectedMomentum or DouglasRachford, or ask for prox in your rule's update"
            )

    @property
    def start(self) -> Array:
        """The smooth part's, moved inside any constraint."""
        is_sized_by_term = self._smooth.dimension is None and self.dimension is not None
        return self.term.inside(super().start if is_sized_by_term else self._smooth.start)

    @cached_property
    def minimizer(self) -> Array:
        return self.minimizer_from(self.start)

    def minimizer_from(self, x0: Array) -> Array:
        if (key := x0.tobytes()) not in self._minimizers:
            # One analysis asks many times from one start, and a sweep over starts must not fill the table.
            self._minimizers = {key: composite_minimizer(self._smooth, self.term, x0)}
        return self._minimizers[key]

    def stationary_point(self, start: Array, decay: float = 0.0) -> Array:
        if decay:
            raise NoMinimizerError(f"weight decay beside {self.term} is not modelled; give the problem an l2 penalty")
        return self.minimizer_from(start)

    def stationarity_given(self, x: Array, gradient: Array) -> Array:
        if self._length is None:
            # One short step for all coordinates, the same wherever it is asked for.
            anywhere = self.term.inside(np.zeros(x.shape[-1]))
            self._length = float(np.min(safe_lengths(self._smooth, self.term, anywhere)))
        return self.term.residual(x, gradient, self._length) / self._length

    def minimizer_near(self, first: Array, last: Array) -> Array:
        """The minimiser that a run is measured against. Of many, the term can take a run to any, so its end decides."""
        minimizer = self.minimizer_from(first)
        is_one_of_many = self.spectrum(minimizer).flat and np.abs(last).max() < _FAR * (np.abs(minimizer).max() or 1)
        return composite_minimizer(self._smooth, self.term, last) if is_one_of_many else minimizer

    def face(self, minimizer: Array, length: Any = None) -> Face:
        """The Jacobian of the proximal step of this `length` that ends at `minimizer`."""
        length = safe_lengths(self._smooth, self.term, minimizer) if length is None else length
        return self.term.face(minimizer - length * self.gradient(minimizer), length)

    def spectrum(self, x: Any = None) -> Spectrum:
        """At the minimiser, the curvatures along the free directions. Anywhere else, all those of the smooth part."""
        return (
            self._spectrum if x is None or x is vars(self).get("minimizer") else self._spectrum_at(self.point(x, "x"))
        )

    def _spectrum_at(self, x: Array) -> Spectrum:
        lengths = safe_lengths(self._smooth, self.term, x)
        if not is_minimizer(self._smooth, self.term, x, lengths):
            return self._smooth.spectrum(x)
        face = self.face(x, lengths)
        if not face.dimension:
            return Spectrum(np.empty(0))
        spectrum = AlongFace(self._smooth, x, face, lengths).spectrum()
        vectors = None if spectrum.vectors is None else face.lifted(spectrum.vectors.T).T
        return dataclasses.replace(spectrum, vectors=vectors)

    def __repr__(self) -> str:
        return f"Composite({self._smooth}, {self.term})"


def _as_term(term: Any, value: Callable[[Array], Any] | None) -> Term:
    if isinstance(term, type):
        raise InputError(f"{term.__name__} is a class; give it its settings, as in L1(0.1) or Box(0, 1)")
    if isinstance(term, Term):
        if value is not None:
            raise InputError(f"{term} knows its own value; leave value out")
        return term
    if callable(prox := getattr(term, "prox", term)):
        return OwnTerm(prox, value or getattr(term, "value", None))
    raise InputError(f"term is a {type(term).__name__}; give L1(weight), Box(low, high), or a function prox(v, t)")
