"""The figures of a single loop, from its polynomials: one gradient call, the same at every step, a real curvature."""

import functools
import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.formulas import margins, noise, poles, polynomials, response
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.precise_step import PreciseStep
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import trace_step
from ctrl_momentum.methods.transfer import transfer

# A search for a stability limit ends on loops that are on the circle to round-off, and need no second look.
_CLEARLY_OUTSIDE = 1 + 1e-8
# The formulas square their terms, which must not overflow.
_GREATEST_GAIN = 1e100


# One analysis builds the same loop many times over, so these two are kept by the loop's coefficients.
@functools.lru_cache(256)
def _rate_and_offsets(coefficients: bytes, curvature: float, delay: int) -> tuple[float, Array]:
    a, n, _ = np.frombuffer(coefficients).reshape(3, -1)
    offsets = np.full(len(a) - 1 + delay, np.nan, dtype=complex)
    with quietly():
        return float(poles.find_poles(a, n, curvature, delay, offsets)), offsets


@functools.lru_cache(256)
def _stable_ranges(coefficients: bytes, sign: float, delay: int) -> Array:
    a, n, _ = np.frombuffer(coefficients).reshape(3, -1)
    edges = np.empty(margins.capacity(len(a) - 1, delay))
    with quietly():
        return edges[: margins.stable_ranges(a, n, sign, delay, edges)]


class SingleLoop:
    """`rule` is the traced `method`, or its step `k`. The members are those of `LiftedLoop`."""

    def __init__(self, method: Method, k: int | None, rule: Realization, curvature: float, delay: int) -> None:
        self.method, self.k, self.rule, self.curvature, self.delay = method, k, rule, curvature, delay
        polynomials = transfer(rule)
        self.coefficients = np.array(
            [polynomials.denominator, polynomials.to_query, polynomials.to_iterate], dtype=float
        )
        if not float(np.abs(self.coefficients).max()) * max(abs(curvature), 1) < _GREATEST_GAIN:
            raise InputError(f"{method} at curvature {curvature:g} has a loop gain past 1e100")

    @cached_property
    def _roots(self) -> tuple[float, Array]:
        return _rate_and_offsets(self.coefficients.tobytes(), self.curvature, self.delay)

    @property
    def offsets(self) -> Array:
        return self._roots[1]

    @property
    def rate(self) -> float:
        if self._is_stuck:
            return max(self._roots[0], 1.0)
        return self._precise.rate if self.too_crowded and self._precise else self._roots[0]

    @property
    def exact_rule(self) -> Realization:
        return minimal(self.method).phases[0] if self.k is None else trace_step(self.method, self.k, exact=True)

    @cached_property
    def _is_stuck(self) -> bool:
        """Whether a pole is at exactly 1 whatever the curvature, which rounding may put just inside the circle."""
        if any(map(polynomials.value_at_one, self.coefficients[:2])):
            return False
        exact = transfer(self.exact_rule)
        return not sum(exact.denominator) and not sum(exact.to_query)

    @property
    def is_crowded(self) -> bool:
        """Whether slow poles lie so close together that floats cannot follow the step response."""
        return self._precise is not None

    @property
    def too_crowded(self) -> bool:
        """Whether the loop is stable, although rounding its polynomial throws a cluster of poles out of the circle."""
        return self._roots[0] > _CLEARLY_OUTSIDE and self._precise is not None and self._precise.stable

    @cached_property
    def _precise(self) -> PreciseStep | None:
        """The step response in long decimals, if floats would not do."""
        a, n, _ = self.coefficients
        loop = self.curvature, self.delay, self.offsets
        with quietly():
            if not poles.crowded(a, n, *loop):
                return None
            return PreciseStep(self.exact_rule, *loop)

    @property
    def stable_sizes(self) -> Array:
        if self._is_stuck:
            return np.empty(0)
        return _stable_ranges(self.coefficients.tobytes(), math.copysign(1, self.curvature), self.delay)

    @cached_property
    def _spare(self) -> tuple[float, float, float]:
        return margins.phase_margins(self.coefficients[0], self.coefficients[1], self.curvature, self.delay)

    @property
    def phase_margin(self) -> tuple[float, float]:
        return self._spare[0], self._spare[2]

    @property
    def delay_margin(self) -> float:
        return self._spare[1]

    @property
    def final_value(self) -> float:
        if self._precise:
            return self._precise.final_value
        a, n, output = self.coefficients
        if not self.rate < 1:
            return math.nan
        return float(self.curvature * polynomials.value_at_one(output) / poles.gain_at_one(a, n, self.curvature))

    def search(self, goal: int, level: float) -> tuple[float, float]:
        if self._precise:
            return self._precise.search(goal, level)
        a, n, output = self.coefficients
        return response.search(a, n, output, self.curvature, self.delay, self.offsets, goal, level)

    def variance(self, of_query: bool) -> float:
        a, n, output = self.coefficients
        return float(noise.noise_variance(a, n, n if of_query else output, self.curvature, self.delay, self.offsets))
