"""The complex curvatures that a method can stabilise, with a game's eigenvalues among them."""

import cmath
import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.spectral import spectrum_for
from ctrl_momentum.linear.worst import worst_loop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result

# The map has up to this many points a side, and fewer for a loop with many states, so that it takes under a second.
_MOST_POINTS, _POINTS_TIMES_STATES, _FEWEST_POINTS = 201, 900, 21
# Even the fewest points take some ten seconds with so many states.
_MOST_STATES = 128
# The view holds the whole stable region unless that would leave the eigenvalues under this share of its width.
_LEAST_SHARE = 0.15
# The room that is left round what the view holds.
_ROOM = 1.25


@result
class ComplexRegion(Result):
    """The local rate at each complex curvature: `rates` has a row for each `imaginary` part, a column for each `real`.

    Attributes
    ----------
    weakest
        The eigenvalue with the least phase margin or, if any is unstable, the slowest.
    phase_margin, limit
        The angle in degrees by which it can turn about the origin, and the point of the boundary that it then reaches.
        Both are NaN if it is unstable.
    """

    method: Method
    delay: int
    real: Array
    imaginary: Array
    rates: Array
    eigenvalues: Array
    weakest: complex
    rate: float
    phase_margin: float
    limit: complex
    shown = ("method", "delay", "stable", "rate", "weakest", "phase_margin")
    stored = ("limit", "eigenvalues", "real", "imaginary", "rates")

    @property
    def stable(self) -> bool:
        return self.rate < 1


def complex_region(method: Method, problem: Any, delay: int = 0) -> ComplexRegion:
    """The region of the complex plane on which `method` converges, round a game or a list of eigenvalues.

    A complex eigenvalue is a plant with phase, so the phase margin is the angle from it to the region's edge.

    Examples
    --------
    >>> region = cm.complex_region(cm.GradientDescent(1.0), [1.0])
    >>> round(region.phase_margin, 6), round(region.limit.real, 6)
    (60.0, 0.5)
    """
    spectrum, loop = spectrum_for(method, problem), feedback_loop(method, delay=delay).formulas
    if (size := matrices.closed_size(loop.phases, delay)) > _MOST_STATES:
        raise InputError(
            f"with its delay this loop has {size} states, and a region takes at most {_MOST_STATES}; "
            "local_rate() and worst_margins() still give its figures"
        )
    slowest = worst_loop(loop, spectrum, "rate")
    weakest = worst_loop(loop, spectrum, "phase_margin") if slowest.stable else slowest
    phase_margin = weakest.figure("phase_margin")
    eigenvalues = spectrum.curvatures.astype(complex)
    states = size * len(loop.phases)
    count = int(np.clip(_POINTS_TIMES_STATES // states, _FEWEST_POINTS, _MOST_POINTS)) | 1
    real, imaginary = _axes(loop, eigenvalues, count)
    rates = _rates(loop, real, imaginary)
    weakest_point, limit = complex(weakest.curvature), _limit(weakest, phase_margin)
    return ComplexRegion(
        method, loop.delay, real, imaginary, rates, eigenvalues, weakest_point, slowest.rate, phase_margin, limit
    )


def _rates(loop: FeedbackLoop, real: Array, imaginary: Array) -> Array:
    """A real rule does the same on two conjugates, so only the upper half is computed."""
    upper = real + 1j * imaginary[len(imaginary) // 2 :, None]
    rates = matrices.rates(loop.phases, upper.ravel(), loop.delay).reshape(upper.shape)
    return np.vstack([rates[:0:-1], rates])


def _axes(loop: FeedbackLoop, eigenvalues: Array, count: int) -> tuple[Array, Array]:
    """A square view of the origin, the eigenvalues, and the stable points of a coarse look round them."""
    size = float(np.abs(eigenvalues).max(initial=0)) or 1.0
    # The radii are spaced by ratio, since the region may be far smaller than the eigenvalues.
    radii = size * np.geomspace(_LEAST_SHARE, 1 / _LEAST_SHARE, _FEWEST_POINTS)
    around = np.outer(radii, np.exp(1j * np.linspace(0, math.pi, _FEWEST_POINTS))).ravel()
    is_stable = matrices.rates(loop.phases, around, loop.delay) < 1
    # An implicit rule is stable without end, and it is the unstable part that has a size.
    held = around[~is_stable] if is_stable[-_FEWEST_POINTS:].mean() > 0.5 else around[is_stable]
    points = np.r_[0, size, 1j * size, eigenvalues, held]
    low, high, top = points.real.min(), points.real.max(), np.abs(points.imag).max()
    side = _ROOM * max((high - low) / 2, top) * np.linspace(-1, 1, count)
    return (low + high) / 2 + side, side


def _limit(loop: FeedbackLoop, degrees: float) -> complex:
    if not math.isfinite(degrees):
        return complex(math.nan, math.nan)
    turned = [loop.curvature * cmath.exp(1j * math.radians(sign * degrees)) for sign in (1, -1)]
    gaps = np.abs(matrices.rates(loop.phases, np.array(turned), loop.delay) - 1)
    return turned[int(gaps[1] < gaps[0] and bool(loop.curvature.imag))]
