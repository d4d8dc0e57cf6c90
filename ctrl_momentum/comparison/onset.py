"""The step from which a run holds the same coordinates as its minimiser, so that the linear model applies."""

from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.prediction import linear_prox
from ctrl_momentum.methods.base import State
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import Answers

# A proximal step is the linear one if it is within this share of its distance from the minimiser, or round-off.
_SHARE, _ROUNDINGS = 1e-5, 1e5


class Onset(NamedTuple):
    """That step, and the run's state there. `is_degenerate` if the minimiser only just holds some coordinate."""

    step: int
    state: State
    is_degenerate: bool = False


def linear_onset(run: Run, minimizer: Array) -> Onset | None:
    """From making the run again with its proximal steps watched. None for a smooth problem."""
    if not isinstance(problem := run.problem, Composite):
        return None
    linear, answers = linear_prox(problem, minimizer), Answers(run.source, len(minimizer))
    onset, state = 0, run.source.state_from(run.method, run.x[0].copy())

    def watched(point: Array, length: float) -> Array:
        nonlocal onset
        landed = problem.term.prox(point, length)
        allowed = _SHARE * np.abs(landed - minimizer).max() + _ROUNDINGS * problem.round_off * np.abs(point).max()
        if not np.abs(landed - linear(point, length)).max() <= allowed:
            onset = answers.clock.k + 1
        return landed

    def keep_state(k: int, reached: State) -> None:
        nonlocal state
        if k == onset:
            state = tuple(np.copy(part) for part in reached)

    answers.oracle = answers.oracle._replace(prox=watched)
    Driver(run.method, answers, tuple(np.copy(part) for part in state)).run(run.steps, keep_state)
    return Onset(onset, state, problem.face(minimizer).is_degenerate)
