"""The figures of a single loop, from its polynomials: one gradient call, the same at every step, a real curvature."""

import functools
import math
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.cellwise.rows import Row, as_array, each
from ctrl_momentum.linear.formulas import margins, poles, reflections, response
from ctrl_momentum.linear.formulas.controller import Controller, controller_of
from ctrl_momentum.linear.formulas.polynomials import value_at_one
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.precise_loop import PreciseLoop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.minimal import minimal
from ctrl_momentum.methods.realization import Realization
from ctrl_momentum.methods.tracing import trace_step
from ctrl_momentum.methods.transfer import Transfer, transfer

# A search for a stability limit ends on loops that are on the circle to round-off, and need no second look.
_CLEARLY_OUTSIDE = 1 + 1e-8
# The formulas square their terms, which must not overflow.
_GREATEST_GAIN = 1e100
# Up to so many poles, LAPACK's rough roots take less time than the rounds of iteration that they save.
_MOST_GUESSED = 60

Coefficients = tuple[tuple[float, ...], ...]


# One analysis builds the same loop many times over, so these are kept by the loop's coefficients.
@functools.lru_cache(256)
def _controller(coefficients: Coefficients, delay: int) -> Controller:
    return controller_of(Transfer(*map(list, coefficients)), delay)


@functools.lru_cache(256)
def _rate_and_poles(coefficients: Coefficients, delay: int, curvature: float) -> tuple[float, Row]:
    controller, guesses = _controller(coefficients, delay), None
    with quietly():
        if not poles.has_closed_form(controller) and controller.pole_count <= _MOST_GUESSED:
            companion = np.eye(controller.pole_count, k=-1)
            companion[0] = np.negative(controller.characteristic(curvature)[1:])
            guesses = [pole - 1 + 0j for pole in sorted(np.linalg.eigvals(companion).tolist(), key=abs, reverse=True)]
        found = poles.find_poles(controller, curvature, guesses)
        return poles.rate_from(controller, curvature, found), found


@functools.lru_cache(256)
def _stable_ranges(coefficients: Coefficients, delay: int, sign: float) -> Array:
    with quietly():
        edges = margins.stable_ranges(_controller(coefficients, delay), sign)
    tops = {low: high for low, high in zip(edges[::2], edges[1::2], strict=True) if low < math.inf}
    return np.ravel(list(tops.items()))


@functools.lru_cache(256)
def _phase_margins(coefficients: Coefficients, delay: int, curvature: float) -> tuple[float, float, float]:
    return margins.phase_margins(_controller(coefficients, delay), curvature)


class SingleLoop:
    """`rule` is the traced `method`, or its step `k`. It has the members of `LiftedLoop`, and some more."""

    def __init__(self, method: Method, k: int | None, rule: Realization, curvature: float, delay: int) -> None:
        self.method, self.k, self.rule, self.curvature, self.delay = method, k, rule, float(curvature), delay
        polynomials = transfer(rule)
        parts = polynomials.denominator, polynomials.to_query, polynomials.to_iterate
        self.coefficients = tuple(tuple(map(float, part)) for part in parts)
        greatest = _GREATEST_GAIN / max(abs(curvature), 1)
        if not all(abs(coefficient) < greatest for part in self.coefficients for coefficient in part):
            raise InputError(f"{method} at curvature {curvature:g} has a loop gain past 1e100")

    @cached_property
    def controller(self) -> Controller:
        return _controller(self.coefficients, self.delay)

    @cached_property
    def _roots(self) -> tuple[float, Row]:
        return _rate_and_poles(self.coefficients, self.delay, self.curvature)

    @cached_property
    def offsets(self) -> Array:
        """Each pole, less 1. Those at the origin that the controller leaves out are among them."""
        offsets = np.full(self.rule.order + self.delay, -1 + 0j)
        offsets[: self.controller.pole_count] = as_array(each(lambda pole: pole.offset, self._roots[1]))
        return offsets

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
        if not self.controller.integrates or value_at_one(self.controller.numerator):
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
    def _precise(self) -> PreciseLoop | None:
        """The loop in long decimals, if floats would not do."""
        with quietly():
            if not poles.crowded(self.controller, self.curvature, self._roots[1]):
                return None
            return PreciseLoop(self.exact_rule, self.curvature, self.delay, self.offsets)

    @property
    def stable_sizes(self) -> Array:
        if self._is_stuck:
            return np.empty(0)
        return _stable_ranges(self.coefficients, self.delay, math.copysign(1, self.curvature))

    def open_at(self, omega: Array) -> Array:
        with quietly():
            up, down = self.controller.open_loop(np.expm1(1j * omega))
            return self.curvature * up / down

    @property
    def _spare(self) -> tuple[float, float, float]:
        return _phase_margins(self.coefficients, self.delay, self.curvature)

    @property
    def phase_margin(self) -> tuple[float, float]:
        return self._spare[0], self._spare[2]

    @property
    def delay_margin(self) -> float:
        return self._spare[1]

    @cached_property
    def final_value(self) -> float:
        if self._precise:
            return self._precise.final_value
        if not self.rate < 1:
            return math.nan
        return self.curvature * value_at_one(self.controller.output) / self.controller.gain_at_one(self.curvature)

    @cached_property
    def _transient(self) -> response.Transient:
        return response.transient_of(self.controller, self.curvature, self._roots[1])

    def search(self, goal: int, level: float) -> tuple[float, float]:
        return self._precise.search(goal, level) if self._precise else response.search(self._transient, goal, level)

    def variance(self, of_query: bool) -> float:
        if self._precise:
            return self._precise.variance(of_query)
        numerator = self.controller.numerator if of_query else self.controller.output
        return reflections.noise_variance(self.controller, self.curvature, numerator)
