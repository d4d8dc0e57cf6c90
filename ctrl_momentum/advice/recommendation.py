"""Settings to recommend, each tried in a real run before it is offered."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ctrl_momentum.advice.tuning import Terrain, safe_candidates
from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.api import steps_to_show
from ctrl_momentum.methods.base import Method, with_step
from ctrl_momentum.methods.momentum import HeavyBall, Nesterov
from ctrl_momentum.methods.sgd import TorchSGD
from ctrl_momentum.problems.classification import Classifier
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.driver import run_rule
from ctrl_momentum.runs.eligibility import gradient_work
from ctrl_momentum.runs.run import distance
from ctrl_momentum.runs.source import GradientSource

#: A trial is done when the gradient has shrunk by this factor.
TRIAL_GOAL = 1e-8
_LEAST_STEPS = 200
# A run that is caught in a cycle shows it within this many steps.
_MOST_PASTED_STEPS = 3000
# Python's share of a step takes as long as this many multiplications.
_STEP_OVERHEAD = 100_000
# With fewer values than this, a trial takes a small fraction of a second.
_SMALL_DATA = 100_000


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


def _try(
    method: Method, rate: float, terrain: Terrain, source: GradientSource, decay: float, steps: int, start: Array
) -> Trial:
    problem = terrain.problem
    looks = int(np.clip(min(4e6 / len(start), 2e8 / gradient_work(problem, len(start))), 4, 400))
    run = run_rule(method, source, method.start(start.copy()), steps, keep=-(-steps // looks))
    if run.diverged:
        return Trial(method, rate, run.steps, math.inf, math.inf, works=False)
    with np.errstate(all="ignore"):
        norms = np.array([distance(problem.gradient(x) + decay * x) for x in run.x])
        norms /= norms[0] or 1.0
        ends = run.x[[0, -1]]
        first, last = problem.value(ends) + decay * (ends**2).sum(axis=1) / 2 if problem.has_value else norms[[0, -1]]
    quarter = max(len(norms) // 4, 1)
    late = float(norms[-quarter:].max())
    # Once the local rate has had time to act, a run that is not calming down is caught in a cycle.
    judged = terrain.at_minimizer is not None and not source.random and rate ** (steps / 2) < 0.01
    stuck = judged and late > max(0.5 * norms[quarter : 2 * quarter].max(), TRIAL_GOAL, 1000 * problem.round_off)
    reached = run.kept_steps[np.argmax(norms <= TRIAL_GOAL)] if late <= TRIAL_GOAL else run.steps
    improved = last <= first or late <= TRIAL_GOAL or (source.noise > 0 and late < 1e6)
    return Trial(method, rate, int(reached), late, float(last), works=bool(improved and not stuck))


def recommend(terrain: Terrain, source: GradientSource, decay: float) -> Trial | None:
    """The safe heavy-ball or Nesterov tuning that does best in a real run. It keeps the user's weight `decay`."""
    if terrain.governing.least <= 0:
        return None
    kinds: list[Callable[[float, float], Method]] = [HeavyBall, Nesterov]
    if decay:
        kinds = [lambda s, b: TorchSGD(s, b, weight_decay=decay), lambda s, b: TorchSGD(s, b, 0, b > 0, decay)]
    problem, size = terrain.problem, len(terrain.start)
    # More momentum than a trial can see die away could not be shown to work.
    most = 1e-4 ** (2 / max(steps_to_show(1.0, problem, size, kept=False), _LEAST_STEPS))
    ranked = [safe_candidates(terrain, source.delay, source.batch_size, kind, most) for kind in kinds]
    candidates = sorted((pair for pairs in ranked for pair in pairs), key=lambda pair: pair[0])
    if not candidates:
        return None
    fastest = candidates[0][0]
    # However dear a step is, a trial gets twice the steps that its rate needs, up to _LEAST_STEPS.
    needed = min(2 * math.log(TRIAL_GOAL) / math.log(np.clip(fastest, 0.1, 0.99)), _LEAST_STEPS)
    steps = max(steps_to_show(fastest, problem, size, decades=11, kept=False), int(needed))
    # On a quadratic the model is exact, so its first choice stands. Elsewhere the runs decide, if they are cheap.
    several = not problem.quadratic and steps * (gradient_work(problem, size) + _STEP_OVERHEAD) < 5e8
    first = [pair for pairs in ranked for pair in pairs[:6:2]] if several else candidates[:1]

    def tried(rate: float, method: Method) -> Trial:
        return _try(method, rate, terrain, source, decay, steps, terrain.start)

    def works_as_pasted(trial: Trial) -> bool:
        length = min(steps, _MOST_PASTED_STEPS)
        others = (_try(trial.method, trial.rate, terrain, source, decay, length, x) for x in _pasted_starts(terrain))
        return trial.works and all(other.works for other in others)

    trials = sorted((tried(*pair) for pair in first), key=lambda trial: (trial.steps, trial.loss))
    # If those fail, the curvature on the way is greater than at either end, or there is too much momentum.
    others = candidates[1 :: max(len(candidates) // 6, 1)]
    rate, method = ranked[1][len(ranked[1]) // 3] if ranked[1] else candidates[-1]
    step = getattr(method, str(method.step_name()))
    gentler = [(1 - (1 - rate) / 2**halvings, with_step(method, step / 2**halvings)) for halvings in range(1, 12)]
    return next(filter(works_as_pasted, itertools.chain(trials, itertools.starmap(tried, others + gentler))), None)


def _pasted_starts(terrain: Terrain) -> Iterator[Array]:
    """Where a framework would start a classifier: at random weights, not at zero. From there, momentum can be
    caught in a cycle that the run from zero never meets. Large problems get one such start, and small ones three."""
    problem = terrain.problem
    if isinstance(problem, Classifier) and not terrain.start.any():
        rng, bound = np.random.default_rng(0), problem.features**-0.5
        for _ in range(3 if problem.X.size < _SMALL_DATA else 1):
            yield rng.uniform(-bound, bound, len(terrain.start))
