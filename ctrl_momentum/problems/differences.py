"""Curvature from differences of the gradient, with steps that suit the function's scale and precision.

Too long a step reaches past the bend, and too short a one is lost in round-off. Between the two lies a range of steps
that all give the same answer, so steps are tried until two neighbours agree.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.spectrum import Product

# Steps are powers of two, so that x ± step is exact. Neighbours differ by this factor.
_RATIO = 4.0
# Enough to shrink a step by 1e-18, or to stretch one by 65,000.
_MOST_SHORTER, _MOST_LONGER = 30, 8
# Past the best step, round-off grows fourfold with each shortening. This much growth shows that it has taken over.
_PAST_THE_BEST = 100.0


class Slope(NamedTuple):
    """The gradient's derivative along a direction, the error of each entry, and the step that gave it."""

    value: Array
    errors: Array
    step: float

    @property
    def relative_error(self) -> float:
        size = np.abs(self.value).max()
        return float(np.nan_to_num(self.errors.max() / size, nan=np.inf)) if size else np.inf


def _central(gradient: Product, x: Array, direction: Array, step: float) -> Array:
    return (gradient(x + step * direction) - gradient(x - step * direction)) / (2 * step)


def _neighbours(gradient: Product, x: Array, direction: Array, steps: Array) -> Iterator[Slope]:
    """An estimate from each two successive steps, with their gap as its error."""
    tried = ((step, _central(gradient, x, direction, step)) for step in steps)
    for pair in itertools.pairwise(tried):
        (short, near), (_, far) = sorted(pair, key=lambda trial: trial[0])
        yield Slope(near, np.abs(near - far), short)


def slope_along(gradient: Product, x: Array, direction: Array, round_off: float) -> Slope:
    """The Hessian times `direction`, whose entries are at most 1."""
    size = float(np.abs(x * direction).max())
    # On a function of unit scale, this step balances the two errors, and leaves each near round_off^(2/3).
    usual = _RATIO * 2.0 ** np.round(np.log2(round_off ** (1 / 3) * max(size, 1.0)))
    goal = 100 * round_off ** (2 / 3)
    shorter = usual / _RATIO ** np.arange(_MOST_SHORTER)
    tried: list[Slope] = []
    with np.errstate(all="ignore"):
        for steps in (shorter[shorter >= 4 * round_off * size], usual * _RATIO ** np.arange(_MOST_LONGER)):
            best = np.inf
            for slope in _neighbours(gradient, x, direction, steps):
                tried.append(slope)
                if slope.relative_error <= goal:
                    return slope
                best = min(best, slope.relative_error)
                if not slope.value.any() or slope.relative_error > _PAST_THE_BEST * best:
                    break
            if not tried[0].value.any():
                # The gradient does not move at the usual step. Far away it may, but that is no curvature here.
                return tried[0]
    surest = min(tried, key=lambda slope: slope.relative_error)
    # With no agreement anywhere, the curvature vanishes or is unbounded, and the shortest step says which.
    return surest if surest.relative_error < 0.1 else min(tried, key=lambda slope: slope.step)


def differenced_jacobian(gradient: Product, x: Array, round_off: float) -> tuple[Array, Array]:
    """The gradient's Jacobian, with a step of its own for each coordinate, and the error of each entry."""
    slopes = [slope_along(gradient, x, unit, round_off) for unit in np.eye(len(x))]
    return np.array([slope.value for slope in slopes]).T, np.array([slope.errors for slope in slopes]).T


def differenced_product(gradient: Product, x: Array, round_off: float) -> tuple[Product, float]:
    """The Hessian's product, with the step that suits a random direction, and its relative error."""
    trial = slope_along(gradient, x, np.random.default_rng(0).uniform(-1, 1, len(x)), round_off)

    def product(v: Array) -> Array:
        return _central(gradient, x, v, trial.step / (np.abs(v).max() or 1.0))

    return product, trial.relative_error if trial.value.any() else 0.0
