"""Estimate poles from a trajectory alone, by a matrix pencil.

A straight line through the log error misses the rate whenever the run oscillates or has a double pole.
The fit is to the moves from one iterate to the next, which have the same poles and do not depend on the limit.
A move's floor is its round-off, and its level is its size in floors.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.results import Result, result

#: An estimate can be judged by if its uncertainty is under this share of |1 − rate|.
_CONCLUSIVE_SHARE = 0.1
#: Poles are ranked by their modulus less this many uncertainties, so that a spurious one does not pass for the slowest.
CAUTION = 2
#: Residuals are capped for that ranking, so that poles whose residuals are infinite still rank by modulus.
_MAX_RESIDUAL = 1e6

#: A run's moves bear a rate out if their logarithm changes as it says: to this share, and to what a swing can hide.
_SAME_PACE, _SWING = 0.25, 0.7

# Finding the stretch of a run that holds information.
#: Past this size a run has blown up, and its differences could overflow.
_OVERFLOW = 1e300
#: No floor is lower, which keeps clear of the subnormal numbers and their lost digits.
_LEAST_FLOOR = 1e-290
#: A move above this level is motion, and not round-off that has added up over some steps.
_MOVING_LEVEL = 300
#: The last of this many parts of a run shows the level at which it ends.
_TAIL_PARTS = 8
#: A run ends in amplified round-off if its last level is under the first of these, and below its peak by the second.
_MAX_ROUND_OFF_LEVEL, _LEAST_FALL = 1e6, 1e4
#: The level of plain round-off. Only what exceeds it counts as amplification.
_PLAIN_ROUND_OFF_LEVEL = 10
#: A few steps at the floor show that a deadbeat run has really stopped.
_STEPS_AT_REST = 8
#: Where fits start, as shares of the motion. A nonlinear run is only linear at its tail, but a linear one is
#: clearest from its start.
_FIT_STARTS = (0, 0.4, 0.65, 0.8)
#: The fewest moves that give a fit, or one more channel of it, enough rows to tell modes from noise.
_LEAST_MOVES = 12

# Choosing channels.
#: With these bounds on the Hankel matrix, a fit costs about the same for any length and dimension of run.
_MAX_ROWS, _MAX_CHANNELS = 500, 32
#: The moves that are sampled for each direction sought, so that the directions do not hang on single moves.
_SAMPLES_PER_CHANNEL = 4
#: Sampled moves are scaled to unit size, except that those under this level, which are mostly round-off, stay small.
_CLEAR_LEVEL = 1e4
#: A direction whose squared strength is under this share of the greatest is the eigensolver's round-off.
_LEAST_STRENGTH = 1e-14

# The pencil.
#: The Hankel matrix's width, which bounds the modes that it can hold: so many columns, and more for each channel.
_BASE_COLUMNS, _COLUMNS_PER_CHANNEL = 40, 3
#: With entries in units of round-off, noise has a norm near √entries. A mode must be this many times that.
_ROUND_OFF_CLEARANCE = 10
#: Singular values under this share of the greatest have too few digits left to give a pole.
_LEAST_SINGULAR_SHARE = 1e-11
#: With this many singular values, the last quarter is taken for the data's own noise.
_ENOUGH_TO_SEE_NOISE = 12
#: A mode must be this many times as strong as that noise.
_NOISE_CLEARANCE = 4


@result
class RateEstimate(Result):
    """The observed rate: the modulus of the slowest `pole` that the data show.

    A trajectory that does not move gives NaN.
    """

    pole: complex
    uncertainty: float
    shown = ("rate", "uncertainty", "pole")

    @property
    def rate(self) -> float:
        return abs(self.pole)

    @property
    def conclusive(self) -> bool:
        """Whether the uncertainty is small enough, beside |1 − rate|, to judge by."""
        return is_conclusive(self.rate, self.uncertainty)


def is_conclusive(rate: float, uncertainty: float) -> bool:
    """Whether the uncertainty is under a tenth of |1 − rate|, which is what sets the pace of a run."""
    return uncertainty < _CONCLUSIVE_SHARE * abs(1 - rate)


UNKNOWN = RateEstimate(complex(math.nan), math.inf)


def estimate_rate(iterates: Any) -> float:
    """The per-step factor on distance that a (k,) or (k, n) array of iterates shows, or NaN if it shows none.

    Give signed coordinates, never a norm. The limit need not be known. `observe` adds the uncertainty.

    Examples
    --------
    >>> k = np.arange(100)
    >>> round(cm.estimate_rate(3 + 0.9**k * np.cos(k)), 8)
    0.9
    """
    return observe(iterates).rate


def observe(iterates: Any, sizes: Array | None = None) -> RateEstimate:
    """As `estimate_rate`, with the pole and its uncertainty. It cannot see a mode that the start does not excite.

    `sizes` gives each step's magnitude for round-off, where the iterates are a projection of larger ones.
    """
    moves, floors = _moves_and_floors(iterates, sizes)
    levels = np.abs(moves).max(axis=1, initial=0) / floors
    amplification = _round_off_amplification(levels)
    moving = np.flatnonzero(levels > _MOVING_LEVEL * amplification)
    if not len(moving):
        return UNKNOWN
    length = moving[-1] + 1
    end = length + _STEPS_AT_REST
    floors = amplification * floors[:end]
    moves = main_channels(moves[:end], floors)
    fits = [_slowest_fit(moves[start:], floors[start:]) for start in _fit_starts(length)]
    return _surest([fit for fit in fits if fit is not UNKNOWN])


def borne_out(estimate: RateEstimate, iterates: Array) -> RateEstimate:
    """The estimate, if it is conclusive and the run's late moves do shrink or grow at about that rate.

    A rule that is not linear can follow some pole for a stretch and then leave it, as a clipped run in a cycle does.
    """
    moves, floors = _moves_and_floors(iterates, None)
    sizes = np.abs(moves).max(axis=1, initial=0)
    quarter = (np.flatnonzero(sizes > _MOVING_LEVEL * floors).max(initial=0) + 1) // 4
    if not estimate.conclusive or quarter < _LEAST_MOVES // 4 or not estimate.rate:
        return estimate if estimate.conclusive else UNKNOWN
    earlier, later = sizes[2 * quarter : 4 * quarter].reshape(2, quarter).max(axis=1) + _LEAST_FLOOR
    shown, expected = math.log(later / earlier), quarter * math.log(estimate.rate)
    return estimate if abs(shown - expected) <= _SWING + _SAME_PACE * abs(expected) else UNKNOWN


def slowest(estimates: Iterable[RateEstimate]) -> RateEstimate:
    """The estimate that is surest to be slow."""
    known = [estimate for estimate in estimates if not math.isnan(estimate.rate)]
    return max(known, key=lambda estimate: estimate.rate - CAUTION * estimate.uncertainty, default=UNKNOWN)


def _moves_and_floors(iterates: Any, sizes: Array | None) -> tuple[Array, Array]:
    """The moves up to any overflow, a row for each, and their round-off in the precision that was given."""
    given = np.asarray(iterates)
    if given.dtype.kind not in "fiu" or given.ndim not in (1, 2) or not given.size:
        raise InputError(f"iterates has shape {given.shape} and type {given.dtype}; give real (k,) or (k, n) data")
    epsilon = float(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
    x = given.astype(float, copy=False).reshape(len(given), -1)
    magnitudes = np.abs(x).max(axis=1)
    usable = _before_overflow(magnitudes)
    sizes = (magnitudes if sizes is None else sizes)[usable]
    round_off = epsilon * np.maximum(sizes[:-1], sizes[1:])
    return np.diff(x[usable], axis=0), np.maximum(round_off, _LEAST_FLOOR)


def _before_overflow(magnitudes: Array) -> Array:
    """Which steps come before the run blows up. A NaN that finite steps follow is a gap in the data, and is refused."""
    usable = np.logical_and.accumulate(magnitudes < _OVERFLOW)
    rest = magnitudes[~usable]
    if np.isfinite(rest).any() and np.isnan(rest[0]):
        raise InputError(f"iterates[{usable.sum()}] is nan, with finite ones after it; give an unbroken stretch")
    return usable


def _round_off_amplification(levels: Array) -> float:
    """A resonant loop amplifies round-off, and can keep circling on it. Then the floor is where the run ends."""
    tail = max(len(levels) // _TAIL_PARTS, 1)
    last_level = levels[-tail:].max(initial=0)
    peak_level = levels.max(initial=0)
    if last_level < min(_MAX_ROUND_OFF_LEVEL, peak_level / _LEAST_FALL):
        return max(last_level / _PLAIN_ROUND_OFF_LEVEL, 1)
    return 1


def _fit_starts(length: int) -> list[int]:
    starts = sorted({int(share * length) for share in _FIT_STARTS})
    return [start for start in starts if start == 0 or length - start >= _LEAST_MOVES]


def _surest(fits: list[RateEstimate]) -> RateEstimate:
    """The best of fits that start ever later. Each is only as sure as its agreement with one that starts after it."""
    if len(fits) < 2:
        return fits[0] if fits else UNKNOWN
    checked = []
    for index, fit in enumerate(fits):
        # The last fit has only earlier ones to go by.
        others = fits[index + 1 :] or fits[:index]
        disagreement = min(abs(fit.rate - other.rate) for other in others)
        checked.append(RateEstimate(fit.pole, fit.uncertainty + disagreement))
    return min(checked, key=lambda fit: fit.uncertainty)


def main_channels(moves: Array, floors: Array, most: int = _MAX_CHANNELS) -> Array:
    """The moves along their strongest few directions. Any fixed mix of coordinates has the same poles."""
    channels = int(np.clip(len(moves) // _LEAST_MOVES, 1, most))
    if moves.shape[1] <= channels:
        return moves
    steps = np.unique(np.linspace(0, len(moves) - 1, _SAMPLES_PER_CHANNEL * channels).astype(int))
    scales = np.abs(moves[steps]).max(axis=1) + _CLEAR_LEVEL * floors[steps]
    sample = moves[steps] / scales[:, None]
    # The sample has few rows and may have very many columns, so its directions come from the small Gram matrix.
    strengths, mixes = np.linalg.eigh(sample @ sample.conj().T)
    significant = strengths[-channels:] > _LEAST_STRENGTH * strengths[-1]
    directions = mixes[:, -channels:][:, significant].conj().T @ sample
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return moves @ directions.conj().T


def _slowest_fit(moves: Array, floors: Array) -> RateEstimate:
    poles, residuals = pencil(moves, floors)
    if not len(poles):
        return UNKNOWN
    surely_above = np.abs(poles) - CAUTION * np.minimum(residuals, _MAX_RESIDUAL)
    index = int(np.argmax(surely_above))
    upper_pole = complex(poles[index].real, abs(poles[index].imag))
    return RateEstimate(upper_pole, float(residuals[index]))


def pencil(moves: Array, floors: Array) -> tuple[Array, Array]:
    """The eigenvalues of the one-step shift on the Hankel matrix's significant singular vectors, and their residuals.

    `moves` has a row for each step, and `floors` gives each row's round-off.
    """
    # Two moves would fit one pole, and leave nothing to check it by.
    if len(moves) <= 2 or not moves.size:
        return np.empty(0), np.empty(0)
    hankel, next_hankel = _hankel_pair(moves, floors)
    left, singular, right = np.linalg.svd(hankel, full_matrices=False)
    rank = int((singular > _noise_level(singular, hankel.size)).sum())
    if not rank:
        return np.empty(0), np.empty(0)
    basis = left[:, :rank]
    next_basis = next_hankel @ right[:rank].conj().T / singular[:rank]
    poles, shapes = np.linalg.eig(basis.conj().T @ next_basis)
    if rank == len(hankel):
        # With as many modes as rows, any data would fit.
        return poles.astype(complex), np.full(rank, math.inf)
    residuals = np.linalg.norm(next_basis @ shapes - basis @ shapes * poles, axis=0)
    return poles.astype(complex), residuals


def _hankel_pair(moves: Array, floors: Array) -> tuple[Array, Array]:
    """A matrix whose rows are windows on the moves, and the same one step later."""
    steps = _windows(*moves.shape)
    # Each row is divided by its round-off, so that a mode that only shows late counts in full.
    row_floors = np.maximum(floors[steps], floors[steps + 1]).max(axis=1, keepdims=True)
    hankel = moves[steps].reshape(len(steps), -1) / row_floors
    next_hankel = moves[steps + 1].reshape(len(steps), -1) / row_floors
    return hankel, next_hankel


def _windows(count: int, channels: int) -> Array:
    """The steps in each row of the Hankel matrix."""
    # A third of the data is the usual span for a pencil. An oscillation needs two lags, which five moves can afford.
    span = max(count // 3, 2 if count >= 5 else 1)
    columns = min(span, _BASE_COLUMNS + _COLUMNS_PER_CHANNEL * channels)
    lags = _spread(span, max(columns // channels, 2))
    starts = _spread(count - span, _MAX_ROWS)
    return starts[:, None] + lags


def _spread(count: int, most: int) -> Array:
    """At most `most` of range(count): the first few, for the fast modes, and then evenly, for the slow ones."""
    if count <= most:
        return np.arange(count)
    dense = most // 2
    sparse = np.linspace(dense, count - 1, most - dense).astype(int)
    return np.unique(np.r_[np.arange(dense), sparse])


def _noise_level(singular: Array, entries: int) -> float:
    """The singular value that a mode must exceed."""
    round_off = max(_ROUND_OFF_CLEARANCE * math.sqrt(entries), _LEAST_SINGULAR_SHARE * singular[0])
    if len(singular) < _ENOUGH_TO_SEE_NOISE:
        return round_off
    noise = singular[3 * len(singular) // 4]
    # However noisy the data, the strongest mode is kept, and its residual tells how little it is worth.
    return max(round_off, min(_NOISE_CLEARANCE * noise, singular[0] / 2))
