"""A pole map's points, joined into curves."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.locus import PoleMap

# A curve looks smooth with this many points, and no step longer than this share of the view's radius.
_MOST_VALUES, _SMOOTH = 400, 0.03
# Where two poles meet they move as a square root, so a long step is cut into these parts, this many times over.
_PARTS, _ROUNDS = 8, 3
# New points cost the cube of the number of poles; each round may spend this much.
_MOST_WORK = 2e6
# Farther than any two poles in view, so that a hidden mode is matched last.
_FAR = 1e6


def branches(pole_map: PoleMap, centre: complex, radius: float) -> tuple[Array, Array]:
    """Rising values, and the poles with one branch in each column, smooth within `radius` of `centre`."""
    values, rows = np.unique(pole_map.values, return_index=True)
    kept = np.unique(np.linspace(0, len(values) - 1, _MOST_VALUES).round().astype(int))
    values, poles = values[kept], _followed(pole_map.poles[rows[kept]])
    for _ in range(_ROUNDS):
        lengths = np.abs(np.diff(poles, axis=0))
        is_near = np.fmin(np.abs(poles[1:] - centre), np.abs(poles[:-1] - centre)) < 1.5 * radius + lengths
        coarse = np.flatnonzero((is_near & (lengths > _SMOOTH * radius)).any(axis=1))
        between = np.linspace(values[coarse], values[coarse + 1], _PARTS + 1)[1:-1].ravel()
        # A branch turns a corner where two poles meet, which halving alone would cut.
        between = np.r_[between, np.setdiff1d(pole_map.critical_values, values)]
        if not 0 < len(between) * poles.shape[1] ** 3 <= _MOST_WORK or len(values) > 2 * _MOST_VALUES:
            break
        try:
            added = pole_map.poles_at(between)
        except InputError:
            # The parameter takes only some values, such as whole numbers.
            break
        if added.shape[1] != poles.shape[1]:
            break
        values, order = np.unique(np.r_[values, between], return_index=True)
        poles = _followed(np.vstack([poles, added])[order])
    return values, poles


def _followed(poles: Array) -> Array:
    """Each row in the order that moves the poles least from the row before."""
    poles = poles.astype(complex)
    for before, row in itertools.pairwise(poles):
        distances = np.fmin(np.abs(before[:, None] - row), _FAR)
        row[:] = row[linear_sum_assignment(distances**2)[1]]
    return poles
