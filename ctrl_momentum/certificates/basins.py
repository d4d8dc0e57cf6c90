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
#: A cycle that has drawn a twin in to this distance attracts.
_DRAWN_IN = 1e-12
#: The steps that are kept. A cycle must fit in them twice.
_TAIL = 160
#: A cycle goes this far out. A run that stays that far in for so many steps has reached the minimiser's bowl.
_AWAY, _HOME, _MOMENT = 0.5, 1e-3, 8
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
        own, nudged = np.split(driver.state[0], 2)
        is_kept = distance(gap) < _BESIDE * size
        # A run can linger on a cycle that repels it. So before the end, its twin must have been drawn in.
        is_drawn_in = distance(nudged - own) < _DRAWN_IN * size
        is_out = is_kept & (distance(np.array(tail)[-_MOMENT:]).max(axis=0) > _HOME * size)
        if not is_out.any():
            return None
        # A near start makes the better example, so none counts while a nearer one is undecided.
        is_decided = np.logical_and.accumulate(is_drawn_in | ~is_out) | (end == steps)
        ready = np.flatnonzero(is_out & is_decided)
        if cycle := _repeating(np.array(tail)[:, ready], size):
            return starts[ready[cycle[0]]], cycle[1]
    return None


def _starts(polygon: Array) -> Array:
    """By symmetry, one sector of the polygon holds every kind of start.

    Its mirror lines are left out, since only round-off would move a run off one.
    """
    turns = (np.arange(_DIRECTIONS) + 0.4) / _DIRECTIONS / len(polygon)
    return as_points(np.outer(_RADII, np.exp(2j * np.pi * turns)).ravel() * complex(*polygon[0]))


def _repeating(paths: Array, size: float) -> tuple[int, Array] | None:
    """The first of the `paths` that has the shortest period away from the minimiser, and its last turn."""
    # Whether any path was at its last point 1, 2, 3 … steps before.
    returns = (distance(paths[-2::-1] - paths[-1]) < _REPEATS * size).any(axis=1)
    for period in 2 + np.flatnonzero(returns[1 : len(paths) // 2 - 1]):
        turn, before = paths[-period:], paths[-2 * period : -period]
        repeats = (distance(turn - before).max(axis=0) < _REPEATS * size) & (distance(turn).max(axis=0) > _AWAY * size)
        if repeats.any():
            return int(repeats.argmax()), turn[:, repeats.argmax()]
    return None
