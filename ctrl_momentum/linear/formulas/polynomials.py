"""Small polynomial tools."""

from collections.abc import Iterable, Sequence

from ctrl_momentum.linear.cellwise.arithmetic import Value, is_zero, where

EPSILON = 2.220446049250313e-16
Polynomial = Sequence[Value]


def sum_of(terms: Iterable[Value]) -> Value:
    """Their sum. An integer 0, which all cells share, costs no pass over them."""
    total = 0
    for term in terms:
        if type(term) is not int or term:
            total = term if type(total) is int and not total else total + term
    return total


def times(one: Value, other: Value) -> Value:
    """Their product, which is an integer 0 if either is."""
    return 0 if (type(one) is int and not one) or (type(other) is int and not other) else one * other


def without_leading_zeros(p: Polynomial) -> Polynomial:
    while len(p) > 1 and is_zero(p[0]):
        p = p[1:]
    return p


def evaluate(p: Polynomial, z: Value) -> Value:
    value, *rest = without_leading_zeros(p)
    for coefficient in rest:
        value = value * z + coefficient
    # A constant still becomes a value of z's kind.
    return value if rest else value + 0 * z


def magnitude(p: Polynomial) -> Value:
    return sum_of(map(abs, p))


def is_round_off(value: Value, scale: Value, terms: int) -> Value:
    return abs(value) <= 4 * terms * EPSILON * scale


def value_at_one(p: Polynomial) -> Value:
    """p(1), with the zero of an integrator or a differencer kept exact."""
    value = sum_of(p)
    return where(is_round_off(value, magnitude(p), len(p)), 0.0, value)
