"""A step for a problem with complex curvatures, where no formula gives one."""

import numpy as np

from ctrl_momentum.advice.safety import SAFE_MARGIN
from ctrl_momentum.checks import InputError
from ctrl_momentum.linear.spectral import mode_rates
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.problems.spectrum import Spectrum

# Steps are tried at these multiples of 1/|λ|: an eighth of an octave apart, down to what a near rotation needs.
_SHARES = np.geomspace(4, 1e-6, 177)


def with_game_step(method: Method, spectrum: Spectrum, delay: int) -> Method:
    """The fastest step that is still stable when it is a quarter larger."""
    curvatures = spectrum.samples()

    def rate(step: float) -> float:
        return float(mode_rates(with_step(method, step), curvatures, delay).max())

    best_step, best_rate = 0.0, 1.0
    for step in (float(f"{share / spectrum.greatest:.3g}") for share in _SHARES):
        own = rate(step)
        if own < best_rate and rate(SAFE_MARGIN * step) < 1:
            best_step, best_rate = step, own
        elif best_rate < own < 1 and step < best_step / 4:
            # Well below the best step, a smaller one is only slower.
            break
    if not best_step:
        raise InputError(
            f"no step makes {type(method).__name__} stable on this game; give one to see it fail, or try extragradient"
        )
    return with_step(method, best_step)
