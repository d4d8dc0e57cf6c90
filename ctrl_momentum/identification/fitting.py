"""From a measured kernel to a linear rule with few states."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.identification.experiments import Decay, OpenLoop
from ctrl_momentum.identification.rules import LeakyCompensator, PeriodicCompensator
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.filters import Compensator

#: The longest period that is looked for, and the most states that a filter is given.
MAX_PERIOD, MAX_ORDER = 32, 8
# A period must explain this share of the kernel's energy. Scatter and drift give a hundredth of that.
_PERIODIC_SHARE = 1e-3
# A multiple of the period explains as much as the period does, and by chance a little more.
_NEARLY_ALL = 0.9
# A filter is good enough when its pulse and step responses are this near, beyond what scatter accounts for.
_TOLERANCE = 0.01
# An error is put down to scatter up to this many standard errors.
_CHANCE = 2.0


@dataclass(frozen=True, eq=False)
class Steady:
    """A kernel as it is at the end of its run, with a row for each step of the period.

    `drift` is the share by which the gain grew over the steps that were measured.
    """

    kernel: Array
    scatter: float
    drift: float

    @property
    def period(self) -> int:
        return len(self.kernel)


def steady(opened: OpenLoop, declared: int | None) -> Steady:
    """Average over the periods, and follow any trend to the last one. A `declared` period above 1 is believed."""
    period = declared if declared and declared > 1 else _period(opened.kernel)
    aligned = opened.kernel[-opened.first % period :]
    cycles = aligned[: len(aligned) // period * period].reshape(-1, period, aligned.shape[1])
    mean = cycles.mean(axis=0)
    # The weights that give a parabola's value at each end of the run, from the samples between.
    basis = np.vander((np.arange(len(cycles)) + 0.5) / len(cycles), 3)
    to_start, to_end = np.vander([0.0, 1.0], 3) @ np.linalg.pinv(basis)
    gains = np.tensordot(cycles, mean) / np.sum(mean**2)
    gain, drift = to_end @ gains, float(to_end @ gains / (to_start @ gains) - 1)
    # Following each weight's own trend triples the scatter, so it is done only if the kernel's shape has changed.
    last, scatter = np.tensordot(to_end, cycles, 1), opened.scatter * float(np.linalg.norm(to_end))
    if np.linalg.norm(last - gain * mean) > _CHANCE * scatter * mean.size**0.5:
        return Steady(last, scatter, drift)
    return Steady(gain * mean, abs(gain) * opened.scatter / len(cycles) ** 0.5, drift)


def _period(kernel: Array) -> int:
    recent = kernel[:, :MAX_PERIOD]
    varying = recent - recent.mean(axis=0)

    def explained(period: int) -> float:
        """The energy of the steps' means, less what chance alone would give them."""
        energy = sum(np.sum(varying[i::period].mean(axis=0) ** 2) for i in range(period)) / period
        return energy - (period - 1) * np.sum(varying**2) / len(varying) ** 2

    energies = np.array([explained(period) for period in range(1, MAX_PERIOD + 1)])
    if energies.max() < _PERIODIC_SHARE * np.sum(recent**2) / len(recent):
        return 1
    return 1 + int(np.argmax(energies >= _NEARLY_ALL * energies.max()))


def _lifted(kernel: Array) -> Array:
    """The pulse response with a period as the step: [move's place, gradient's place, periods between them]."""
    period, lags = kernel.shape
    move, gradient, between = np.ogrid[:period, :period, : lags // period]
    lag = between * period + move - gradient
    return np.where(lag >= 0, kernel[move, lag], 0.0)


def filter_of(measured: Steady) -> tuple[Array, Array, Array, Array]:
    """(A, B, C, D) of the filter with the fewest states that has this kernel, or else of the nearest one."""
    import control

    pulse, period = _lifted(measured.kernel), measured.period
    half = (pulse.shape[-1] - 1) // 2
    candidates = [(np.zeros((0, 0)), np.zeros((0, period)), np.zeros((period, 0)), pulse[..., 0])]
    misfits = [_misfit(candidates[0], pulse, measured.scatter)]
    if misfits[0] > 1:
        # The realisation is balanced, so each of lower order is a corner of it.
        with np.errstate(all="ignore"):
            full: Any = control.eigensys_realization(pulse, MAX_ORDER, half, half, dt=1)[0]
        while misfits[-1] > 1 and (order := len(candidates)) <= full.nstates:
            candidates.append((full.A[:order, :order], full.B[:order], full.C[:, :order], full.D))
            misfits.append(_misfit(candidates[-1], pulse, measured.scatter))
    return candidates[int(np.argmin(misfits))]


def _misfit(matrices: tuple[Array, ...], pulse: Array, scatter: float) -> float:
    """The greater of the errors in the pulse response and in the step response, over what is allowed for each."""
    A, B, C, D = matrices
    error = pulse.copy()
    error[..., 0] -= D
    with np.errstate(all="ignore"):
        for k in range(1, pulse.shape[-1]):
            error[..., k] -= C @ B
            B = A @ B
        chance = _CHANCE * scatter * pulse.size**0.5
        in_pulse = np.linalg.norm(error) / (_TOLERANCE * np.linalg.norm(pulse) + chance)
        step, step_error = (np.abs(values.sum(axis=(0, 1)).cumsum()).max() for values in (pulse, error))
        return float(np.nan_to_num(np.maximum(in_pulse, step_error / (_TOLERANCE * step + chance)), nan=np.inf))


def polynomials(A: Array, B: Array, C: Array, D: Array) -> tuple[Array, Array]:
    """The numerator and the denominator from a gradient that is held over the period to the sum of its moves."""
    denominator = np.atleast_1d(np.poly(np.linalg.eigvals(A)).real)
    pulse = [D.sum(), *((C @ np.linalg.matrix_power(A, k) @ B).sum() for k in range(len(A)))]
    return np.convolve(denominator, pulse)[: len(denominator)], denominator


def as_rule(matrices: tuple[Array, Array, Array, Array], decay: Decay, step_size: float) -> Method:
    """The filter behind an integrator. With the real optimizer's `step_size`, its limits are in the user's units."""
    A, B, C, D = matrices
    decays = decay.leak / step_size, decay.coupled
    if len(D) > 1:
        moves, carried = (np.hstack([C, D]) / step_size).tolist(), np.hstack([A, B]).tolist()
        return PeriodicCompensator(tuple(map(tuple, moves)), tuple(map(tuple, carried)), step_size, *decays)
    numerator, denominator = polynomials(*matrices)
    coefficients = tuple(numerator / step_size), tuple(denominator), step_size
    return LeakyCompensator(*coefficients, *decays) if any(decays) else Compensator(*coefficients)
