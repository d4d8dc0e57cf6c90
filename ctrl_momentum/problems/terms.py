"""Nonsmooth terms: penalties and constraints, each known by its proximal step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError, finite
from ctrl_momentum.problems.faces import Face
from ctrl_momentum.results import readable

#: The Jacobian of a user's own proximal step takes two calls for each unknown, and all its eigenvalues.
MAX_DIFFERENCED_UNKNOWNS = 2000
# A coordinate that is this near to being held, as a share of its size, is on the edge to round-off.
_ON_THE_EDGE = 1e-11
# Differences are taken over this share of the point's size: short, so as not to reach a kink.
_DIFFERENCE = 2.0**-24
# Those differences are good to about 1e-8, so an eigenvalue this near to 0 or 1 is that.
_WHOLE = 1e-6
# A proximal step this short only projects: a penalty has no time to act.
_INSTANT = 1e-100


class Term(ABC):
    """A convex function h. One that `is_separable` acts on each coordinate alone, so each may have its own step."""

    is_separable = False
    has_value = True

    @abstractmethod
    def prox(self, point: Array, length: Any) -> Array:
        """The x that minimises h(x) + |x − point|²/(2·length), for one point or each row."""

    @abstractmethod
    def value(self, x: Array) -> Any:
        """h at one point, or at each row."""

    @abstractmethod
    def face(self, point: Array, length: Any) -> Face:
        """The Jacobian of `prox` at `point`."""

    def residual(self, x: Array, gradient: Array, length: Any) -> Array:
        """What one proximal gradient step takes off `x`, which is 0 only at a minimiser."""
        return x - self.prox(x - length * gradient, length)

    def inside(self, point: Array) -> Array:
        """The nearest point at which h is finite. A penalty leaves the point as it is."""
        return self.prox(point, _INSTANT)

    def sizes(self) -> list[int]:
        """The lengths of its settings that have one for each unknown."""
        return []


def _face_within(room: Array, scale: Array) -> Face:
    """Coordinates with `room` to move are free. So are those on the edge, since the free loop is the slower."""
    blur = _ON_THE_EDGE * scale
    free = np.flatnonzero(room >= -blur)
    return Face(len(room), free, np.ones(len(free)), bool((np.abs(room) <= blur).any()))


def _one_or_each(name: str, values: Any) -> Array:
    if values.ndim > 1:
        raise InputError(f"{name} has shape {values.shape}; give one number, or one for each unknown")
    return values


class L1(Term):
    """The lasso's penalty, weight·Σ|x|. `weight` is one number, or one for each unknown; 0 leaves an intercept free.

    Examples
    --------
    >>> cm.L1(1.0).prox(np.array([3.0, 0.5]), 1.0)
    array([2., 0.])
    """

    is_separable = True

    def __init__(self, weight: Any) -> None:
        self.weight = _one_or_each("weight", np.array(finite("weight", weight)))
        if self.weight.min() < 0:
            raise InputError(f"weight is {self.weight.min():g}; a negative one has no minimum")

    def prox(self, point: Array, length: Any) -> Array:
        reach = length * self.weight
        return point - np.minimum(np.maximum(point, -reach), reach)

    def value(self, x: Array) -> Any:
        return (self.weight * np.abs(x)).sum(axis=-1)

    def face(self, point: Array, length: Any) -> Face:
        reach = length * self.weight
        return _face_within(np.where(reach > 0, np.abs(point) - reach, np.inf), np.abs(point))

    def sizes(self) -> list[int]:
        return list(self.weight.shape)

    def __repr__(self) -> str:
        return f"L1({readable(self.weight[()])})"


class Box(Term):
    """The constraint low ≤ x ≤ high. Each bound is one number, or one for each unknown; None or infinity is no bound.

    Examples
    --------
    >>> cm.Box(0, None).prox(np.array([3.0, -0.5]), 1.0)
    array([3., 0.])
    """

    is_separable = True

    def __init__(self, low: Any = None, high: Any = None) -> None:
        self.low, self.high = _bound("low", low, -np.inf), _bound("high", high, np.inf)
        if len(set(self.sizes())) > 1:
            raise InputError(f"low has {len(self.low)} entries and high {len(self.high)}; they must match")
        if ((self.low > self.high) | (self.low == np.inf) | (self.high == -np.inf)).any():
            raise InputError(f"{self} holds no point; low must be at most high")

    def prox(self, point: Array, length: Any) -> Array:
        return np.minimum(np.maximum(point, self.low), self.high)

    def value(self, x: Array) -> Any:
        return np.where(((self.low <= x) & (x <= self.high)).all(axis=-1), 0.0, np.inf)[()]

    def face(self, point: Array, length: Any) -> Face:
        room = np.minimum(point - self.low, self.high - point)
        return _face_within(np.where(self.low < self.high, room, -np.inf), np.abs(point))

    def sizes(self) -> list[int]:
        return [*self.low.shape, *self.high.shape]

    def __repr__(self) -> str:
        return f"Box({readable(self.low[()])}, {readable(self.high[()])})"


def _bound(name: str, given: Any, missing: float) -> Array:
    entries = np.array(given, dtype=object)
    try:
        values = np.where(np.equal(entries, None), missing, entries).astype(float)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise InputError(f"{name} is {given!r}; give numbers, or None for no bound") from None
    if np.isnan(values).any():
        raise InputError(f"{name} holds nan; give numbers, or None for no bound")
    return _one_or_each(name, values)


class OwnTerm(Term):
    """A user's proximal step, which is given one point at a time, and the term's value if that is known."""

    def __init__(self, prox: Callable[[Array, float], Any], value: Callable[[Array], Any] | None) -> None:
        self._prox, self._value, self.has_value = prox, value, value is not None

    def prox(self, point: Array, length: Any) -> Array:
        if not isinstance(point, np.ndarray):
            # The kernel's tape passes a symbol.
            return self._prox(point.copy(), length)
        if point.ndim > 1:
            lengths = np.broadcast_to(length, (len(point), 1)).ravel()
            return np.array([self.prox(*pair) for pair in zip(point, lengths, strict=True)])
        if not np.isfinite(point).all():
            return point
        # Copies, because the callable may change its argument, or return a buffer that it reuses.
        x = np.array(self._prox(point.copy(), float(length)), dtype=float, ndmin=1)
        if x.shape != point.shape:
            raise InputError(f"the prox has shape {x.shape} at a point of shape {point.shape}; they must match")
        return x

    def value(self, x: Array) -> Any:
        if self._value is None:
            raise InputError("the nonsmooth term has no value; give one as Composite(problem, prox, value=...)")
        return np.reshape([float(self._value(point)) for point in x.reshape(-1, x.shape[-1])], x.shape[:-1])[()]

    def face(self, point: Array, length: Any) -> Face:
        if len(point) > MAX_DIFFERENCED_UNKNOWNS:
            raise InputError(
                f"the model of your own prox takes up to {MAX_DIFFERENCED_UNKNOWNS:,} unknowns, and there are "
                f"{len(point):,}; simulate() still runs it"
            )
        nudges = _DIFFERENCE * (np.abs(point).max() or 1.0) * np.eye(len(point))
        slopes = (self.prox(point + nudges, length) - self.prox(point - nudges, length)) / (2 * nudges[0, 0])
        kept, directions = np.linalg.eigh((slopes + slopes.T) / 2)
        # Equal eigenvalues are made exactly so, or the differences' error would mix the modes.
        groups = np.cumsum(np.diff(kept, prepend=kept[0]) > _WHOLE)
        kept = (np.bincount(groups, kept) / np.bincount(groups))[groups]
        is_free = kept > _WHOLE
        return Face(len(point), directions[:, is_free], np.where(np.abs(kept - 1) < _WHOLE, 1.0, kept)[is_free])

    def __repr__(self) -> str:
        return getattr(self._prox, "__qualname__", type(self._prox).__name__).rpartition("<locals>.")[2]
