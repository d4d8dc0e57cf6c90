"""Look for a start at rest from which the real optimizer falls into a cycle."""

import collections

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.polygon import as_points
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.run import distance
from ctrl_momentum.runs.source import Answers, GradientSource

# Distances are in units of the polygon's radius.
#: The starts lie at these distances, in so many directions.
_RADII, _DIRECTIONS = np.geomspace(0.5, 500, 20), 12
#: Each has a twin this near, which must stay that near: some starts reach a cycle by way of chaos, and by luck.
_NUDGE, _BESIDE = 1e-8, 1e-2
#: The steps that are kept. A cycle must fit in them twice.
_TAIL = 160
#: A tail that goes this far out may be a cycle. One that stays that far in has reached the minimiser's quadratic bowl.
_AWAY, _HOME = 0.5, 1e-3
#: A cycle repeats to within this distance.
_REPEATS = 1e-6


def cycle_from_rest(
    method: Method, problem: Problem, delay: int, polygon: Array, steps: int
) -> tuple[Array, Array] | None:
    """A start, and the iterates of the cycle that it reaches within so many steps. That need not be the `polygon`."""
    size, starts = distance(polygon[0]), _starts(polygon)
    gap, tail = np.zeros_like(starts), collections.deque[Array](maxlen=_TAIL)

    def keep_tail_and_gap(_: int, state: State) -> None:
        own, nudged = state[0][: len(starts)], state[0][len(starts) :]
        tail.append(own.copy())
        np.maximum(gap, np.abs(nudged - own), out=gap)

    answers = Answers(GradientSource(problem, delay=delay), 2)
    driver = Driver(method, answers, method.start(np.vstack([starts, starts + _NUDGE * size])))
    for end in (*range(_TAIL, steps, _TAIL), steps):
        driver.run(end, keep_tail_and_gap)
        paths = np.array(tail)
        reach = np.where(distance(gap) < _BESIDE * size, distance(paths).max(axis=0), 0)
        if not (reach > _HOME * size).any():
            return None
    # A run can linger on a cycle that repels it, so only the last tail counts.
    away = reach > _AWAY * size
    cycle = _repeating(paths[:, away], _REPEATS * size)
    return (starts[away][cycle[0]], cycle[1]) if cycle else None


def _starts(polygon: Array) -> Array:
    """By symmetry, one sector of the polygon holds every kind of start.

    Its mirror lines are left out, since only round-off would move a run off one.
    """
    turns = (np.arange(_DIRECTIONS) + 0.4) / _DIRECTIONS / len(polygon)
    return as_points(np.outer(_RADII, np.exp(2j * np.pi * turns)).ravel() * complex(*polygon[0]))


def _repeating(paths: Array, tolerance: float) -> tuple[int, Array] | None:
    """The first of the `paths` that has the shortest period, and its last turn."""
    # How far each path was from its last point 1, 2, 3 … steps before.
    returns = (distance(paths[-2::-1] - paths[-1]) < tolerance).any(axis=1)
    for period in 2 + np.flatnonzero(returns[1 : len(paths) // 2 - 1]):
        repeats = distance(paths[-period:] - paths[-2 * period : -period]).max(axis=0) < tolerance
        if repeats.any():
            return int(repeats.argmax()), paths[-period:, repeats.argmax()]
    return None
