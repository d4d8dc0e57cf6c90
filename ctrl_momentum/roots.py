"""A root within a bracket: by SciPy, or by plain Python where there is none, as in a browser."""

import functools
import sys
from collections.abc import Callable
from typing import Any

# Brent's method stops at this share of the root, and can be asked for no less.
_FINEST = 4 * sys.float_info.epsilon
# Enough for a bracket that spans dozens of decades, even if rounds do no more than halve it.
_MOST_ROUNDS = 500


@functools.cache
def _brentq() -> Any:
    try:
        from scipy.optimize import brentq
    except ImportError:
        return None
    return brentq


def root_between(
    function: Callable[[float], float], low: float, high: float, xtol: float, rtol: float = _FINEST
) -> float:
    """Where `function` changes sign between `low` and `high`, to within xtol + rtol·|root|."""
    if brentq := _brentq():
        return brentq(function, low, high, xtol=xtol, rtol=rtol, maxiter=_MOST_ROUNDS, disp=False)
    return ridders_root(function, low, high, xtol, rtol)


def ridders_root(function: Callable[[float], float], low: float, high: float, xtol: float, rtol: float) -> float:
    """Ridders' method: the root of an exponential fit through the bracket's ends and its middle."""
    ends = [(low, function(low)), (high, function(high))]
    for _ in range(_MOST_ROUNDS):
        (low, at_low), (high, at_high) = ends
        if not (at_low and at_high) or abs(high - low) <= xtol + rtol * abs(low):
            break
        middle = (low + high) / 2
        at_middle = function(middle)
        # Divided through by the first value, so that no product overflows.
        share = at_middle / at_low
        guess = middle + (middle - low) * share / (share * share - at_high / at_low or 1.0) ** 0.5
        points = [*ends, (middle, at_middle)]
        if min(low, high) < guess < max(low, high):
            points.append((guess, function(guess)))
        points.sort()
        ends = next(points[i : i + 2] for i in range(len(points) - 1) if (points[i][1] > 0) != (points[i + 1][1] > 0))
    return min(ends, key=lambda end: abs(end[1]))[0]
