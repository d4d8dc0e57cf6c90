"""The periodic orbits of a saturated loop, solved exactly. For a relay this is Tsypkin's method."""

import math
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.nonlinearity import Nonlinearity
from ctrl_momentum.linear.saturated_loop import SaturatedLoop

#: The longest period that is solved. The work grows as its cube, and a longer cycle is nearly a sinusoid.
LONGEST_ORBIT = 300
#: Up to this period a relay's every pattern of signs is tried, and past it only the square wave.
LONGEST_PATTERN = 14
# An orbit's harmonics move its switches by under a step and this many radians from those of its fundamental.
_PHASE_SLACK = 0.35
# A square wave's fundamental is 4/π of its height, so a clip has no orbit where |G| is much below the inverse.
_LEAST_LOOP_GAIN = 0.7
# Newton's method ends as soon as it has found which steps are saturated; for a tanh, a few steps later.
_NEWTON_STEPS = 14
# An orbit is solved when its residual is this share of the nonlinearity's level: the round-off of a long sum.
_SOLVED = 1e-12
# Values that differ by less than this share are the same, and a smaller swing is none.
_SAME = 1e-7
# A relay's pattern may have two equal harmonics. A measured spectrum tells them apart by chance, within this share.
_AS_STRONG = 0.98
# G is that of an integrator if it is this many times greater at frequency 0 than at an orbit's.
_INTEGRATES = 1e6


def stable_orbits(loop: SaturatedLoop) -> list[tuple[float, float]]:
    """The amplitude of the iterate on each, and the period of its strongest harmonic. The smallest comes first."""
    is_relay = loop.nonlinearity.kind == "sign"
    periods = np.arange(2, LONGEST_ORBIT + 1)
    omega = 2 * np.pi / periods
    fundamental = loop.responses(omega)[0]
    is_near = np.abs(np.angle(-fundamental)) <= omega + _PHASE_SLACK
    is_tried = is_near | (periods <= LONGEST_PATTERN) if is_relay else is_near & (abs(fundamental) > _LEAST_LOOP_GAIN)
    orbits: list[tuple[float, float]] = []
    for period in periods[is_tried].tolist():
        gains, to_iterate = loop.responses(2 * np.pi * np.fft.rfftfreq(period))
        with quietly():
            signals = list(_switching(gains, period) if is_relay else _saturating(loop.nonlinearity, gains, period))
        for signal in signals:
            harmonics = np.r_[0, to_iterate[1:]] * np.fft.rfft(loop.nonlinearity(signal))
            amplitude = float(np.ptp(np.fft.irfft(harmonics, period)) / 2)
            orbit = amplitude, period / max(strongest(harmonics), 1)
            is_new = not any(
                math.isclose(amplitude, size, rel_tol=_SAME) and orbit[1] == steps for size, steps in orbits
            )
            if amplitude and is_new and not loop.grows(loop.nonlinearity.slope(signal)):
                orbits.append(orbit)
    return sorted(orbits)


def strongest(harmonics: Array) -> int:
    """The index of the greatest; of two that are as good as equal, the slower."""
    sizes = np.abs(harmonics)
    return int(np.argmax(sizes >= _AS_STRONG * sizes.max()))


def _response_to(values: Array, gains: Array) -> Array:
    """The periodic v = −G·u, less its mean, for each row of values of u."""
    return -np.fft.irfft(np.r_[0, gains[1:]] * np.fft.rfft(values), values.shape[-1])


def _integrates(gains: Array) -> bool:
    """Whether the loop holds any mean of v, so long as the mean of u is 0."""
    return bool(abs(gains[0]) > _INTEGRATES * abs(gains[1]))


def _centred(signals: Array, waves: Array) -> Array:
    """Each signal, shifted so that 0 best parts the steps at which its wave is high from those at which it is low."""
    least_high = np.where(waves > 0, signals, np.inf).min(axis=-1, keepdims=True)
    greatest_low = np.where(waves < 0, signals, -np.inf).max(axis=-1, keepdims=True)
    return signals - (least_high + greatest_low) / 2


def _switching(gains: Array, period: int) -> Array:
    """The signals v of this period, as rows, whose signs are the u that makes them."""
    if period <= LONGEST_PATTERN:
        # Any pattern can be turned to begin with +1 and end with −1.
        codes = 2 * np.arange(2 ** (period - 2)) + 1
        signs = 2.0 * (codes[:, None] >> np.arange(period) & 1) - 1
    else:
        signs = np.where(np.arange(period) < period / 2, 1.0, -1.0)[None]
    signals = _response_to(signs, gains) - gains[0].real * signs.mean(axis=1, keepdims=True)
    if _integrates(gains):
        is_balanced = signs.sum(axis=1) == 0
        signals, signs = _centred(signals, signs)[is_balanced], signs[is_balanced]
    return signals[(signals * signs).min(axis=1) > _SAME * np.abs(signals).max(axis=1)]


def _saturating(function: Nonlinearity, gains: Array, period: int) -> Iterator[Array]:
    """Signals v of this period with v + G·φ(v) = 0, by Newton's method from the responses to square waves."""
    from scipy.linalg import circulant

    own, fed = (circulant(np.fft.irfft(weights, period)) for weights in balanced_weights(gains))
    middle = np.nan_to_num((function.low + function.high) / 2, posinf=0, neginf=0)
    for wave in _square_waves(function, period):
        # Where the wave is 0, the nonlinearity is taken not to be saturated.
        signal = _response_to(function.level * wave, gains) * (wave != 0)
        if not function.is_odd and wave.all():
            signal = middle + _centred(signal, wave)
        for _ in range(_NEWTON_STEPS):
            residual = own @ (signal - signal.mean() * _integrates(gains)) + fed @ function(signal)
            if np.abs(residual).max() <= _SOLVED * function.level:
                if np.ptp(function(signal)) > _SAME * function.level:
                    yield signal
                break
            try:
                signal = signal - np.linalg.solve(own + fed * function.slope(signal), residual)
            except np.linalg.LinAlgError:
                break


def _square_waves(function: Nonlinearity, period: int) -> Iterator[Array]:
    """One that switches between two steps, one that passes through 0 at a step, and one that suits uneven bounds."""
    steps = np.arange(period)
    for shift in (0.5, 0.0):
        yield np.sign(np.sin(2 * np.pi * (steps + shift) / period).round(9))
    if not function.is_odd:
        # With a mean of 0, less time is spent at the farther bound.
        high, low = np.clip([function.high, -function.low], function.level / period, function.level * period)
        highs = int(np.clip(round(period * low / (high + low)), 1, period - 1))
        yield np.where(steps < highs, period - highs, -highs) / min(highs, period - highs)


def balanced_weights(gains: Array) -> tuple[Array, Array]:
    """Each harmonic's weights on v and u in v + G·u = 0, scaled since an integrator makes G all but infinite at 0."""
    scales = 1 / (np.abs(gains) + abs(gains[1]))
    return scales, scales * gains
