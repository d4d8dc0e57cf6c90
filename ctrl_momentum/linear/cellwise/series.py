"""Elementary functions from plain arithmetic, for lanes. LLVM's own would call the C library once for each lane."""

import math
from typing import Any

import numpy as np

# Adding this and taking it away rounds a smaller size to a whole number. Any larger float is whole already.
_ROUNDER = 2.0**52
# Taylor's series, each to round-off on the interval to which its argument is reduced.
_ARCTAN = [(-1) ** k / (2 * k + 1) for k in range(20)]
_ARTANH = [1 / (2 * k + 1) for k in range(8)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]
# So many square roots bring the logarithm of any float below 0.18.
_SQUARE_ROOTS = 12


def _in_powers(series: list[float], x: Any) -> Any:
    value = series[-1]
    for coefficient in reversed(series[:-1]):
        value = value * x + coefficient
    return value


def floor(x: Any) -> Any:
    nearest = np.where(abs(x) < _ROUNDER, np.copysign((abs(x) + _ROUNDER) - _ROUNDER, x), x)
    return np.where(nearest > x, nearest - 1, nearest)


def log1p(x: Any) -> Any:
    return _logarithm(1 + x, x)


def log(x: Any) -> Any:
    return _logarithm(x, x - 1)


def _logarithm(x: Any, excess: Any) -> Any:
    """`excess` is x − 1, with its digits kept."""
    root = x
    for _ in range(_SQUARE_ROOTS):
        root = np.sqrt(root)
        excess = excess / (1 + root)
    share = excess / (1 + root)
    value = 2.0 ** (_SQUARE_ROOTS + 1) * share * _in_powers(_ARTANH, share * share)
    return np.where(x == math.inf, x, np.where(x == 0, -math.inf, value))


def arctan2(y: Any, x: Any) -> Any:
    is_steep = abs(y) > abs(x)
    short, long = np.where(is_steep, abs(x), abs(y)), np.where(is_steep, abs(y), abs(x))
    from_diagonal = short > math.tan(math.pi / 8) * long
    slope = np.where(from_diagonal, short - long, short) / np.where(from_diagonal, short + long, long)
    angle = slope * _in_powers(_ARCTAN, slope * slope)
    angle = np.where(from_diagonal, angle + math.pi / 4, np.where(long == 0, 0.0, angle))
    angle = np.where(is_steep, math.pi / 2 - angle, angle)
    return np.copysign(np.where(x < 0, math.pi - angle, angle), y)


def cosine_and_sine(angle: Any) -> tuple[Any, Any]:
    turns = angle * (0.5 / math.pi)
    quarter = (turns - floor(turns + 0.5)) * (math.pi / 2)
    cosine, sine = _in_powers(_COSINE, quarter * quarter), quarter * _in_powers(_SINE, quarter * quarter)
    for _ in range(2):
        cosine, sine = 1 - 2 * sine * sine, 2 * sine * cosine
    return cosine, sine
