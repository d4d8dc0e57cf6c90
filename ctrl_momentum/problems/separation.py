"""Whether a classifier's data is separable, in whole or in part, so that its loss has no minimum.

It is, exactly when some change of the weights lowers no margin and raises at least one. `margins` is the matrix,
dense or sparse, that takes the weights to the margins. Each function returns such a direction, or zeros.
"""

from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.problems.regression import dense

#: Past this margin the wrong class has a chance under 1e-6. Newton's method takes separable rows well beyond it.
CERTAIN_MARGIN = 14.0
# With unit columns, a direction that moves the margins by less than this moves them by round-off.
_UNMOVED = 1e-6


def one_sided_columns(margins: Any) -> Array:
    """The quick and common case: single weights that move every margin the same way."""
    raises, lowers = dense(margins.max(axis=0)).ravel() > 0, dense(margins.min(axis=0)).ravel() < 0
    return raises.astype(float) - lowers


def separating_direction(margins: Any, certain: Array) -> Array:
    """The general case, given which margins are `certain` where the gradient has vanished.

    The other rows hold each other in balance there, so the direction cannot move them. That leaves a small linear
    programme.
    """
    from scipy.optimize import linprog

    sizes = np.sqrt((margins * margins).sum(axis=0))
    sizes[sizes == 0] = 1.0
    doubtful = margins[~certain]
    strengths, axes = np.linalg.eigh(dense(doubtful.T @ doubtful) / np.outer(sizes, sizes))
    free = axes[:, strengths < _UNMOVED**2 * max(strengths[-1], 1.0)] / sizes[:, None]
    moves = margins[certain] @ free
    lengths = np.linalg.norm(moves, axis=1)
    moves = moves[lengths > _UNMOVED] / lengths[lengths > _UNMOVED, None]
    if not len(moves):
        return np.zeros(len(sizes))
    best = linprog(-moves.sum(axis=0), -moves, np.zeros(len(moves)), bounds=(-1, 1))
    return free @ best.x if best.success and (moves @ best.x).max() > 100 * _UNMOVED else np.zeros(len(sizes))
