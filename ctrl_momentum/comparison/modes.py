"""Split a noisy record into decaying modes, and say how sure each is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.observed import main_channels, pencil
from ctrl_momentum.problems.rounding import SINGLE_EPSILON, Digits
from ctrl_momentum.problems.spectrum import EPSILON

_REFITS = 12
# A mode counts if its energy is this many times the noise's variance: eight standard deviations.
_SIGNIFICANT = 64


@dataclass(frozen=True, eq=False)
class Modes:
    """The significant `poles` of a record, without their conjugates or the constant.

    `energies` compares them, `errors` are their standard errors, and `fitted` is the model of `signal`. `misfit` is
    the mean square of what the model leaves, in the units of `energies` per row.
    """

    signal: Array
    fitted: Array
    poles: Array
    energies: Array
    errors: Array
    misfit: float = math.inf


def round_off(values: Array) -> Array:
    """Each row's round-off, judged by the digits that the numbers were written with."""
    size, digits = np.abs(values).max(axis=1), Digits.of(values)
    relative = SINGLE_EPSILON / 2 if digits.single else 10.0 ** -int(digits.significant.max())
    absolute = 1e-290 if digits.decimals is None else 0.3 * 10.0**-digits.decimals
    return np.maximum(max(relative, EPSILON) * size, absolute)


def _fit(signal: Array, weights: Array, poles: Array) -> tuple[Array, Array]:
    """The weighted least-squares model, and the energy of each pole."""
    exponents = np.outer(np.arange(len(signal)), np.log(np.where(poles == 0, 1e-9, poles))) - np.log(weights)
    shapes = np.exp(exponents - exponents.real.max(axis=0))
    sizes = np.linalg.lstsq(shapes, signal / weights, rcond=1e-13)[0]
    return (shapes @ sizes).real * weights, (np.abs(shapes) ** 2).sum(axis=0) * (np.abs(sizes) ** 2).sum(axis=1)


def find_modes(values: Array) -> Modes:
    """The modes of a (k, n) record. Errors come from fitting again with the residuals' signs shuffled."""
    with np.errstate(all="ignore"):
        floors = maximum_filter1d(round_off(values), 9)
        signal = main_channels(values, floors, most=3)
        # Noise in a log is mostly in proportion to the value, and so is round-off.
        weights = maximum_filter1d(np.abs(signal).max(axis=1), 9)[:, None] + 30 * floors[:, None]
        poles = pencil(signal, floors / 3)[0]
        if not len(poles):
            return Modes(signal, 0 * signal, poles, np.empty(0), np.empty(0))
        fitted, energies = _fit(signal, weights, poles)
        residual = signal - fitted
        noise = max(float(np.mean((residual / weights) ** 2)), 1e-20)
        moves = np.abs(poles - 1) * len(signal) > 0.02
        keep = moves & (poles.imag >= 0) & (energies > _SIGNIFICANT * noise)
        rng, shifts = np.random.default_rng(0), []
        for _ in range(_REFITS):
            again = pencil(fitted + residual * rng.choice([-1, 1], (len(signal), 1)), floors / 3)[0]
            shifts.append(np.abs(poles[keep, None] - again).min(axis=1, initial=math.inf))
        errors = np.quantile(np.minimum(shifts, 1e6), 0.75, axis=0)
        return Modes(signal, fitted, poles[keep], energies[keep], errors, noise)
