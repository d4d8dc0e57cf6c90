"""Coordinates in which the solver can tell a small slack from none."""

import numpy as np

from ctrl_momentum.checks import Array

#: Each doubling of the Gramian's sum doubles its horizon, and 2^60 steps outlast any rate below 1 that a float holds.
_MAX_DOUBLINGS = 60
#: The sum stops once the power of A is this small, since the next terms go as its square.
_DIED_OUT = 1e-9
#: A direction that the gradient hardly reaches keeps this much spread, so that the coordinates stay invertible.
_LEAST_SPREAD = 1e-9


def balancing(A: Array, B: Array) -> Array:
    """Coordinates in which the states that the gradient can reach form a ball.

    For momentum this amounts to a velocity, and a position scaled by 1/√κ. It works for any rule, and makes the
    search independent of the units of m and L.
    """
    gramian = _reachability_gramian(A, B)
    reach = np.sqrt(np.diag(gramian))
    reach[reach == 0] = 1
    spread, axes = np.linalg.eigh(gramian / np.outer(reach, reach))
    gap = 1 - np.abs(np.linalg.eigvals(A)).max()
    return reach[:, None] * axes * np.sqrt(gap * np.maximum(spread, _LEAST_SPREAD))


def _reachability_gramian(A: Array, B: Array) -> Array:
    """The sum of A^k·B·B'·A'^k over all k, by doubling."""
    gramian, power = B @ B.T, A
    for _ in range(_MAX_DOUBLINGS):
        gramian = gramian + power @ gramian @ power.T
        power = power @ power
        if np.abs(np.diag(power)).max() < _DIED_OUT:
            break
    return gramian + power @ gramian @ power.T
