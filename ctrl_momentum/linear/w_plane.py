"""A single open loop in the w-plane, z = (1 + w)/(1 − w), where python-control's margins are right.

In z it drops the phase crossover at z = −1, and loses the gain crossover of a small step. The unit circle's point at
ω rad/step is w = i·tan(ω/2).
"""

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.transfer import Transfer

if TYPE_CHECKING:
    from control import TransferFunction

#: Past this many states, the delay's included, the roots of the polynomials lose digits.
MOST_STATES = 32
# The pair that makes z = −1 visible lies this far out, and changes the loop's gain there by twice the inverse.
_FAR_OUT = 1e8


def polynomials_in_w(exact: Transfer, curvature: float, delay: int) -> tuple[Array, Array]:
    """The numerator and the denominator. They are mapped in fractions and rounded once, so an integrator is exact."""
    numerator = [0] * delay + [Fraction(curvature) * Fraction(value) for value in exact.to_query]
    denominator = [Fraction(value) for value in exact.denominator] + [0] * delay
    return _mapped(numerator), _mapped(denominator)


def _mapped(polynomial: list[Any]) -> Array:
    """(1 − w)ⁿ·p((1 + w)/(1 − w)) by Horner's rule, in whole numbers over a common denominator."""
    common = math.lcm(*(Fraction(value).denominator for value in polynomial))
    first, *rest = (int(value * common) for value in polynomial)
    total, power = np.array([first], dtype=object), np.array([1], dtype=object)
    for coefficient in rest:
        power = np.convolve(power, np.array([-1, 1], dtype=object))
        total = np.convolve(total, np.array([1, 1], dtype=object)) + coefficient * power
    return np.array([value / common for value in total])


def in_w_plane(numerator: Array, denominator: Array) -> "TransferFunction":
    """The continuous system with these polynomials."""
    import control

    return control.tf(numerator, denominator, dt=0, inputs="error", outputs="query")


def value_at_infinity(numerator: Array, denominator: Array) -> float:
    """The loop's value at w = ∞, which is z = −1."""
    return float(numerator[0] / denominator[0]) if denominator[0] else math.inf


def with_last_crossover(numerator: Array, denominator: Array) -> "TransferFunction":
    """The same system, with its phase crossover at z = −1 brought in from w = ∞ to where `control.margin` looks.

    Far out the loop is L(∞)·(1 + lean/w), so its phase nears −180° from one side and never crosses. A pole and a zero
    that all but cancel lean it the other way, further out still.
    """
    lean = numerator[1] / numerator[0] - denominator[1] / denominator[0]
    size = max(abs(lean), 1)
    pole = _FAR_OUT * size
    zero = pole - math.copysign(2 * size, lean)
    return in_w_plane(np.convolve(numerator, [1 / zero, 1]), np.convolve(denominator, [1 / pole, 1]))
