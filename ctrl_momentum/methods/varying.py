"""Momentum whose coefficients change from step to step."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ctrl_momentum.checks import Array, InputError, curvature_range, number
from ctrl_momentum.methods.base import Gradient, Method, State
from ctrl_momentum.methods.momentum import HeavyBall


def _heavy_ball(state: State, gradient: Gradient, step_size: float, beta: float) -> State:
    """Heavy ball on the last move v, which unlike z keeps its meaning when the step size changes."""
    x, v = state
    v = beta * v - step_size * gradient(x)
    return x + v, v


@dataclass(frozen=True)
class Chebyshev(Method):
    """Chebyshev iteration: on quadratics in [m, L], the least worst-case error after every step."""

    m: float
    L: float
    states = ("x", "v")
    rowwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        curvature_range(np.max(self.m), np.min(self.L))

    def update(self, state: State, gradient: Gradient, k: int) -> State:
        q = (self.L**0.5 - self.m**0.5) / (self.L**0.5 + self.m**0.5)
        # The ratio of successive Chebyshev polynomials, in closed form. It tends to Polyak's 1 + q².
        weight = (1 + q**2) * (1 + q ** (2.0 * k)) / (1 + q ** (2.0 * k + 2)) if k else 1.0
        return _heavy_ball(state, gradient, weight * 2 / (self.L + self.m), weight - 1)

    def start(self, x0: Array) -> State:
        return x0, np.zeros_like(x0)

    def stand_in(self, m: float, L: float) -> Method:
        return HeavyBall.optimal(self.m, self.L)

    @classmethod
    def optimal(cls, m: float, L: float) -> Self:
        """The iteration for curvatures in [m, L]."""
        return cls(m, L)


@dataclass(frozen=True)
class CyclicHeavyBall(Method):
    """Heavy ball whose step is `step_size` times each of `pattern` in turn."""

    step_size: float
    beta: float
    pattern: tuple[float, ...] = (1.0, 0.5)
    states = ("x", "v")
    rowwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.pattern) <= 0:
            raise InputError(f"pattern is {self.pattern}; every factor on the step must be positive")

    @property
    def period(self) -> int:
        return len(self.pattern)

    def update(self, state: State, gradient: Gradient, k: int) -> State:
        return _heavy_ball(state, gradient, self.step_size * self.pattern[k % self.period], self.beta)

    start = Chebyshev.start

    @classmethod
    def optimal(cls, m: float, L: float, gap: float = 0.0) -> Self:
        """The best two-step cycle when the middle fraction `gap` of [m, L] holds no eigenvalue.

        Its rate is √β. An eigenvalue inside the gap can diverge.
        """
        m, L = curvature_range(m, L)
        if number("gap", gap, least=0) >= 1:
            raise InputError(f"gap is {gap}; it is a fraction of [m, L], so it must be below 1")
        low_end, high_start = (L + m - gap * (L - m)) / 2, (L + m + gap * (L - m)) / 2
        inner, outer = (low_end * high_start) ** 0.5, (m * L) ** 0.5
        beta = (inner - outer) / (inner + outer)
        return cls((1 + beta) / low_end, beta, (1.0, low_end / high_start))
