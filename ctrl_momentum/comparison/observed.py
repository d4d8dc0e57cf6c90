"""Estimate poles from a trajectory alone, by a matrix pencil.

A straight line through the log error misses the rate whenever the run oscillates or has a double pole.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.results import Result, result

_MAX_ROWS, _MAX_CHANNELS = 500, 32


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
    return uncertainty < 0.1 * abs(1 - rate)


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
    given = np.asarray(iterates)
    if given.dtype.kind not in "fiu" or given.ndim not in (1, 2) or not given.size:
        raise InputError(f"iterates has shape {given.shape} and type {given.dtype}; give real (k,) or (k, n) data")
    epsilon = float(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
    x = given.astype(float, copy=False).reshape(len(given), -1)
    own = np.abs(x).max(axis=1)
    sound = np.logical_and.accumulate(own < 1e300)
    if np.isfinite(own[~sound]).any() and np.isnan(own[~sound][0]):
        raise InputError(f"iterates[{sound.sum()}] is nan, with finite ones after it; give an unbroken stretch")
    sizes = (own if sizes is None else sizes)[sound]
    moves = np.diff(x[sound], axis=0)
    floors = np.maximum(epsilon * np.maximum(sizes[:-1], sizes[1:]), 1e-290)
    levels = np.abs(moves).max(axis=1, initial=0) / floors
    # A resonant loop amplifies round-off, and can keep circling on it. Then the floor is where the run ends.
    last = levels[-max(len(levels) // 8, 1) :].max(initial=0)
    gain = max(last / 10, 1) if last < min(1e6, levels.max(initial=0) / 1e4) else 1
    floors, moving = gain * floors, np.flatnonzero(levels > 300 * gain)
    if not len(moving):
        return UNKNOWN
    length = moving[-1] + 1
    # A few steps at the floor show that a deadbeat run has really stopped.
    end = length + 8
    moves = main_channels(moves[:end], floors[:end])
    # A nonlinear run is only linear at its tail, but a linear one is clearest from its start.
    starts = sorted({int(share * length) for share in (0, 0.4, 0.65, 0.8)})
    fits = [_slowest_fit(moves[start:], floors[start:end]) for start in starts if start == 0 or length - start >= 12]
    fits = [fit for fit in fits if fit is not UNKNOWN]
    if len(fits) < 2:
        return fits[0] if fits else UNKNOWN
    # A fit is only as sure as its agreement with one that starts later.
    gaps = [min(abs(fit.rate - other.rate) for other in fits[i + 1 :] or fits[:i]) for i, fit in enumerate(fits)]
    fit, gap = min(zip(fits, gaps, strict=True), key=lambda pair: pair[0].uncertainty + pair[1])
    return RateEstimate(fit.pole, fit.uncertainty + gap)


def slowest(estimates: Iterable[RateEstimate]) -> RateEstimate:
    """The estimate that is surest to be slow."""
    known = [estimate for estimate in estimates if not math.isnan(estimate.rate)]
    return max(known, key=lambda estimate: estimate.rate - 2 * estimate.uncertainty, default=UNKNOWN)


def _spread(count: int, most: int) -> Array:
    """At most `most` of range(count): the first few, and then evenly."""
    if count <= most:
        return np.arange(count)
    return np.unique(np.r_[np.arange(most // 2), np.linspace(most // 2, count - 1, most - most // 2).astype(int)])


def main_channels(moves: Array, floors: Array, most: int = _MAX_CHANNELS) -> Array:
    """The strongest few directions. Any fixed mix of coordinates has the same poles."""
    most = int(np.clip(len(moves) // 12, 1, most))
    if moves.shape[1] <= most:
        return moves
    rows = np.unique(np.linspace(0, len(moves) - 1, 4 * most).astype(int))
    sample = moves[rows] / (np.abs(moves[rows]).max(axis=1) + 1e4 * floors[rows])[:, None]
    strengths, mixes = np.linalg.eigh(sample @ sample.T)
    directions = mixes[:, -most:][:, strengths[-most:] > 1e-14 * strengths[-1]].T @ sample
    return moves @ (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T


def _slowest_fit(moves: Array, floors: Array) -> RateEstimate:
    poles, residuals = pencil(moves, floors)
    if not len(poles):
        return UNKNOWN
    best = int(np.argmax(np.abs(poles) - 2 * np.minimum(residuals, 1e6)))
    return RateEstimate(complex(poles[best].real, abs(poles[best].imag)), float(residuals[best]))


def pencil(moves: Array, floors: Array) -> tuple[Array, Array]:
    """The eigenvalues of the one-step shift on the Hankel matrix's significant singular vectors, and their residuals.

    `moves` has a row for each step, and `floors` gives each row's round-off.
    """
    count, channels = moves.shape
    if count < 3:
        return np.empty(0), np.empty(0)
    reach = max(count // 3, 2 if count > 4 else 1)
    lags = _spread(reach, max(min(reach, 40 + 3 * channels) // channels, 2))
    window = _spread(count - reach, _MAX_ROWS)[:, None] + lags
    # Each row is divided by its round-off, so that a mode that only shows late counts in full.
    weights = np.maximum(floors[window], floors[window + 1]).max(axis=1, keepdims=True)
    now, then = (moves[window + shift].reshape(len(window), -1) / weights for shift in (0, 1))
    left, singular, right = np.linalg.svd(now, full_matrices=False)
    noise = max(10 * math.sqrt(now.size), 1e-11 * singular[0])
    if len(singular) >= 12:
        noise = max(noise, min(4 * singular[3 * len(singular) // 4], singular[0] / 2))
    rank = int((singular > noise).sum())
    if not rank:
        return np.empty(0), np.empty(0)
    left, shifted = left[:, :rank], then @ right[:rank].T / singular[:rank]
    poles, shapes = np.linalg.eig(left.T @ shifted)
    residuals = np.linalg.norm(shifted @ shapes - left @ shapes * poles, axis=0)
    # With as many modes as rows, any data would fit.
    return poles.astype(complex), residuals if rank < len(now) else np.full(rank, math.inf)
