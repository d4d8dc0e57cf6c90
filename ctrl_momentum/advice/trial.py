"""Try a candidate setting in a real run, and say whether it worked."""

import dataclasses
import math

import numpy as np

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.safety import Candidate
from ctrl_momentum.checks import Array
from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import distance

#: A trial is done when the gradient has shrunk by this factor.
TRIAL_GOAL = 1e-8
# Each iterate that is kept takes memory, and a full gradient to judge. These bound the numbers and multiplications.
_MOST_KEPT_NUMBERS, _MOST_JUDGING_WORK = 4e6, 2e8
# A run is judged by its quarters, so it needs an iterate in each.
_FEWEST_KEPT, _MOST_KEPT = 4, 400
# The local rate has had time to act if it would shrink the error this much in half of the run.
_CLEAR_DECAY = 0.01
# A run that is calming down at least halves its gradient from the second quarter to the last.
_CALMING = 0.5
# A gradient within this many round-offs of zero can fall no further.
_ROUND_OFFS = 1000
# Added noise may hold the loss above a good start's, so there only this much growth of the gradient is a failure.
_BLOW_UP = 1e6


@result
class Trial(Result):
    """A real run of a candidate from the user's start.

    `shrinkage` is the gradient's norm near the end over that at the start, and `steps` is when it first fell
    below 1e-8 of that, or else the length of the run. `rate` is the candidate's local rate.
    """

    method: Method
    rate: float
    steps: int
    shrinkage: float
    loss: float
    works: bool
    shown = ("method", "rate", "steps", "shrinkage")


def run_trial(candidate: Candidate, case: Case, decay: float, steps: int, start: Array) -> Trial:
    """Run `candidate` in place of the case's method. The loss and the gradient include the weight `decay`."""
    rate, method = candidate
    problem = case.problem
    affordable = min(_MOST_KEPT_NUMBERS / len(start), _MOST_JUDGING_WORK / problem.gradient_work(len(start)))
    kept = int(np.clip(affordable, _FEWEST_KEPT, _MOST_KEPT))
    # The advice is for a constant setting, from rest.
    source = dataclasses.replace(case.source, schedule=None, drift=None, state0=None, in_flight=None)
    run = run_rule(method, source, method.start(start.copy()), steps, keep=math.ceil(steps / kept))
    if run.diverged:
        return Trial(method, rate, run.steps, math.inf, math.inf, works=False)

    with np.errstate(all="ignore"):
        gradient_norms = np.array([distance(problem.stationarity(x) + decay * x) for x in run.x])
        gradient_norms /= gradient_norms[0] or 1.0
        if problem.has_value:
            ends = run.x[[0, -1]]
            first_loss, last_loss = problem.value(ends) + decay * (ends**2).sum(axis=1) / 2
        else:
            first_loss, last_loss = gradient_norms[[0, -1]]
    quarter = max(len(gradient_norms) // 4, 1)
    shrinkage = float(gradient_norms[-quarter:].max())
    reached_goal = shrinkage <= TRIAL_GOAL
    steps_taken = run.kept_steps[np.argmax(gradient_norms <= TRIAL_GOAL)] if reached_goal else run.steps

    only_jitters = case.source.noise > 0 and shrinkage < _BLOW_UP
    works = last_loss <= first_loss or reached_goal or only_jitters
    should_be_calm = case.survey.has_minimizer and not case.source.random and rate ** (steps / 2) < _CLEAR_DECAY
    # Along a flat direction only weight decay pulls, at a pace of its own.
    if should_be_calm and not (decay and case.survey.spectrum.flat):
        second_quarter = gradient_norms[quarter : 2 * quarter].max()
        is_caught_in_a_cycle = shrinkage > max(_CALMING * second_quarter, TRIAL_GOAL, _ROUND_OFFS * problem.round_off)
        works = works and not is_caught_in_a_cycle
    return Trial(method, rate, int(steps_taken), shrinkage, float(last_loss), bool(works))
