"""What a problem's rate is known to be, where only the ends of its spectrum were looked for."""

import numpy as np

from ctrl_momentum.linear.spectral import slowest_mode
from ctrl_momentum.methods.base import Method
from ctrl_momentum.problems.spectrum import SETTLED, Spectrum

# A band of curvatures may share one rate, to round-off.
_SAME_RATE = 1e-9


def slowest_known_mode(method: Method, spectrum: Spectrum, delay: int) -> tuple[float, float, str]:
    """The rate and curvature of the slowest mode that is known to exist; and why a slower one may, or ""."""
    rate, curvature = slowest_mode(method, spectrum, delay)
    doubt = ""
    if not spectrum.complete:
        worst, between = rate, curvature
        rate, curvature = slowest_mode(method, Spectrum(spectrum.curvatures, spectrum.flat), delay)
        if rate < 1 and worst > rate * (1 + _SAME_RATE):
            doubt = (
                f"only the least and the greatest curvature were found, and this method would be "
                f"{'unstable' if worst >= 1 else 'slower'} at one near {between:.3g}, which may or may not exist"
            )
    blows_up_at_top = (
        rate >= 1 and curvature == spectrum.greatest and spectrum.uncertainty[1] < SETTLED * abs(curvature)
    )
    if not spectrum.settled and not blows_up_at_top:
        doubt = "the least curvature did not converge, and may be far below its estimate"
        if spectrum.complete:
            doubt = "differences of the gradient do not settle on a curvature, so the function is not smooth enough"
    return (np.nan if doubt else rate), curvature, doubt
