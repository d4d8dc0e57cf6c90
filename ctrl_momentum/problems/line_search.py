"""How far to go along a step."""

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.spectrum import Product
from ctrl_momentum.roots import root_between


def downhill_length(gradient: Product, x: Array, step: Array, longest: float, tolerance: float) -> float:
    """The multiple of `step`, up to `longest`, at which the slope along −step changes sign."""

    def slope(t: float) -> float:
        return float(np.nan_to_num(gradient(x - t * step) @ step, nan=-1.0))

    if slope(0.0) <= 0:
        return 0.0
    low, high = 0.0, 1.0
    while slope(high) > 0:
        if high >= longest:
            return high
        low, high = high, 2 * high
    return root_between(slope, low, high, xtol=1e-300, rtol=tolerance)


def shortening_length(field: Product, x: Array, step: Array) -> float:
    """The first of 1, 1/2, 1/4 and so on at which −step makes the field shorter, or 0 if none soon does."""
    length = np.linalg.norm(field(x))
    return next((t for t in 0.5 ** np.arange(20) if np.linalg.norm(field(x - t * step)) < length), 0.0)
