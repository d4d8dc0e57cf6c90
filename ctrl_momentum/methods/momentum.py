"""Gradient descent and the three-parameter momentum family, with their tunings."""

import math
from dataclasses import dataclass
from typing import Self

from ctrl_momentum.checks import InputError, curvature_range, number
from ctrl_momentum.methods.base import Gradient, Method, State


def best_quadratic_rate(m: float, L: float) -> float:
    """q = (√κ − 1)/(√κ + 1): no linear time-invariant method is faster on all curvatures in [m, L]."""
    m, L = curvature_range(m, L)
    return (math.sqrt(L) - math.sqrt(m)) / (math.sqrt(L) + math.sqrt(m))


@dataclass(frozen=True)
class GradientDescent(Method):
    """Step against the gradient: pure integral control.

    Examples
    --------
    >>> cm.GradientDescent.optimal(m=1, L=3)
    GradientDescent(step_size=0.5)
    """

    step_size: float

    def update(self, state: State, gradient: Gradient) -> State:
        (x,) = state
        return (x - self.step_size * gradient(x),)

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """The step 2/(L + m), with rate (κ − 1)/(κ + 1) on smooth, strongly convex functions."""
        return cls(2 / sum(curvature_range(m, L)))


@dataclass(frozen=True)
class HeavyBall(Method):
    """Polyak's momentum: a velocity z that remembers past gradients.

    Examples
    --------
    >>> print(cm.HeavyBall.optimal(m=0.01, L=1.0))
    HeavyBall(step_size=3.30579, beta=0.669421)
    """

    step_size: float
    beta: float
    states = ("x", "z")
    _rests_at_zero = True

    def update(self, state: State, gradient: Gradient) -> State:
        x, z = state
        z = gradient(x) + self.beta * z
        return x - self.step_size * z, z

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """Polyak's tuning, with rate q on quadratics. It has almost no gain margin, and can cycle off them."""
        q = best_quadratic_rate(m, L)
        return cls(4 / (math.sqrt(L) + math.sqrt(m)) ** 2, q**2)

    @classmethod
    def robust(cls, m: float, L: float, rate: float) -> Self:
        """Robust heavy ball: give up speed on quadratics, `rate` in [q, 1), for margin and less noise."""
        _check_rate(rate, best_quadratic_rate(m, L), math.nextafter(1, 0))
        return cls((1 - rate) ** 2 / m, rate**2)


def _look_ahead(state: State, gradient: Gradient, step_size: float, beta: float, gamma: float) -> State:
    x, z = state
    coasting = beta * z
    # The step size multiplies last, so that two step sizes give exact multiples, whose proofs a map can share.
    z = gradient(x - step_size * (coasting if gamma is beta else gamma * z)) + coasting
    return x - step_size * z, z


@dataclass(frozen=True)
class Nesterov(Method):
    """Momentum that takes the gradient where the velocity is about to carry it."""

    step_size: float
    beta: float
    states = ("x", "z")
    _rests_at_zero = True

    def update(self, state: State, gradient: Gradient) -> State:
        return _look_ahead(state, gradient, self.step_size, self.beta, self.beta)

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """The best tuning on quadratics, with rate 1 − 2/√(3κ + 1)."""
        m, L = curvature_range(m, L)
        root = math.sqrt(3 * L / m + 1)
        return cls(4 / (3 * L + m), (root - 2) / (root + 2))

    @classmethod
    def standard(cls, m: float, L: float) -> Self:
        """The textbook tuning, step 1/L, with rate 1 − 1/√κ on quadratics."""
        q = best_quadratic_rate(m, L)
        return cls(1 / L, q)


@dataclass(frozen=True)
class GeneralMomentum(Method):
    """x⁺ = x + β(x − x₋) − s∇f(x + γ(x − x₋)). Heavy ball is γ = 0 and Nesterov γ = β."""

    step_size: float
    beta: float
    gamma: float
    states = ("x", "z")
    _rests_at_zero = True

    def update(self, state: State, gradient: Gradient) -> State:
        return _look_ahead(state, gradient, self.step_size, self.beta, self.gamma)

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """The best of the family on quadratics, which is Polyak's tuning."""
        polyak = HeavyBall.optimal(m, L)
        return cls(polyak.step_size, polyak.beta, 0.0)


@dataclass(frozen=True)
class RobustMomentum(GeneralMomentum):
    """The tunings from triple momentum to gradient descent, for smooth, strongly convex functions."""

    @classmethod
    def optimal(cls, m: float, L: float, rate: float | None = None) -> Self:
        """The tuning with this `rate`, from 1 − 1/√κ to 1 − 1/κ. The default is 1 − 1/κ^(5/8)."""
        m, L = curvature_range(m, L)
        kappa = L / m
        rate = 1 - kappa**-0.625 if rate is None else rate
        _check_rate(rate, 1 - kappa**-0.5, 1 - 1 / kappa)
        if kappa == 1:
            return cls(1 / L, 0.0, 0.0)
        shape = (1 - rate) ** 2 * (1 + rate)
        return cls(kappa * shape / L, kappa * rate**3 / (kappa - 1), rate**3 / ((kappa - 1) * shape))


@dataclass(frozen=True)
class TripleMomentum(GeneralMomentum):
    """The fastest known fixed tuning on smooth, strongly convex functions."""

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """The tuning with rate 1 − 1/√κ."""
        m, L = curvature_range(m, L)
        return cls(**RobustMomentum.optimal(m, L, rate=1 - math.sqrt(m / L)).parameters)


def _check_rate(rate: float, fastest: float, slowest: float) -> None:
    if not fastest - 1e-15 <= number("rate", rate) <= min(slowest + 1e-15, math.nextafter(1, 0)):
        raise InputError(f"rate is {rate}; for this m and L it must lie from {fastest:.6g} to {slowest:.6g}")
