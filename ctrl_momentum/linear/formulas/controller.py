"""A rule's polynomials and a delay, in the form that the formulas take."""

import itertools
from typing import NamedTuple

import numpy as np

from ctrl_momentum.linear.cellwise.arithmetic import Value, anywhere, is_zero, negation, power, where
from ctrl_momentum.linear.cellwise.trees import mapped
from ctrl_momentum.linear.formulas.polynomials import (
    Polynomial,
    evaluate,
    is_round_off,
    magnitude,
    sum_of,
    times,
    value_at_one,
)
from ctrl_momentum.methods.transfer import Transfer


class Controller(NamedTuple):
    """The open loop is curvature·numerator(z)/(denominator(z)·z^delay). `controller_of` builds it."""

    #: These three are equally long. The first is monic, and the others start with 0.
    denominator: Polynomial
    numerator: Polynomial
    #: The numerator to the iterate, where the other is to the query point.
    output: Polynomial
    delay: int
    #: The denominator is `rest`, times z − 1 for each of `integrates` that is true.
    rest: Polynomial
    integrates: list[Value]

    @property
    def order(self) -> int:
        return len(self.denominator) - 1

    @property
    def pole_count(self) -> int:
        return self.order + self.delay

    @property
    def leak(self) -> Value:
        """The denominator at z = 1, which an integrator makes exactly 0."""
        return where(self.integrates[0] if self.integrates else False, 0.0, sum_of(self.denominator))

    def gain_at_one(self, curvature: Value) -> Value:
        """The characteristic polynomial at z = 1."""
        return sum_of([self.leak, curvature * sum_of(self.numerator)])

    def characteristic(self, curvature: Value) -> Polynomial:
        """denominator(z)·z^delay + curvature·numerator(z)."""
        waiting = [0] * self.delay
        fed = [times(curvature, coefficient) for coefficient in self.numerator]
        return [sum_of(terms) for terms in zip([*self.denominator, *waiting], [*waiting, *fed], strict=True)]

    def with_integrators(self, value: Value, offset: Value) -> Value:
        """`value`, times `offset` once for each integrator."""
        for integrates in self.integrates:
            value = where(integrates, value * offset, value)
        return value

    def open_loop(self, offset: Value) -> tuple[Value, Value]:
        """The numerator and the denominator, with its delay, at z = 1 + offset."""
        z = 1 + offset
        down = self.with_integrators(evaluate(self.rest, z), offset)
        return evaluate(self.numerator, z), down * power(z, self.delay) if self.delay else down


def controller_of(rule: Transfer, delay: int) -> Controller:
    """For one tuning, or for a grid of them."""
    denominator, numerator, output = mapped(_plain, (rule.denominator, rule.to_query, rule.to_iterate))
    while delay and not is_zero(magnitude(numerator)) and _is_zero_at_origin(numerator) and _is_zero_at_origin(output):
        # A zero at the origin cancels a step of delay, which leaves a pole fewer to find.
        numerator, output, delay = [0, *numerator[:-1]], [0, *output[:-1]], delay - 1
    return Controller(denominator, numerator, output, int(delay), *_without_integrators(denominator))


def _is_zero_at_origin(p: Polynomial) -> bool:
    return not anywhere(negation(is_round_off(p[-1], magnitude(p), 1)))


def _plain(coefficient: Value) -> Value:
    """A float or an array; or an integer for a 0 or a 1 that every cell shares, which spares the formulas work."""
    if isinstance(coefficient, np.ndarray) and coefficient.ndim:
        return coefficient if coefficient.flat[-1] or coefficient.any() else 0
    return (
        int(coefficient)
        if (isinstance(coefficient, int) and coefficient == 1) or not coefficient
        else float(coefficient)
    )


def _without_integrators(rest: Polynomial) -> tuple[Polynomial, list[Value]]:
    integrates: list[Value] = []
    still: Value = True
    while len(rest) > 1 and anywhere(still := still & (value_at_one(rest) == 0)):
        divided = list(itertools.accumulate(rest[:-1]))
        if anywhere(negation(still)):
            rest = [where(still, new, old) for new, old in zip([0.0, *divided], rest, strict=True)]
        else:
            rest, still = divided, True
        integrates.append(still)
    return rest, integrates
