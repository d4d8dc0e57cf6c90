"""The setting to recommend: the linear model proposes safe candidates, and real runs choose among them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.safety import Candidate, Family, safe_candidates
from ctrl_momentum.advice.trial import TRIAL_GOAL, Trial, run_trial
from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.api import steps_to_show
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.methods.base import with_step
from ctrl_momentum.methods.momentum import HeavyBall, Nesterov
from ctrl_momentum.methods.sgd import TorchSGD
from ctrl_momentum.methods.splitting import ProjectedMomentum, ProximalGradient
from ctrl_momentum.problems.classification import Classifier

# However dear a step is, a trial may take this many.
_ALWAYS_AFFORDABLE_STEPS = 200
# A trial is planned for three decades more than its goal, so that its whole last quarter can lie below that.
_TRIAL_DECADES = 11
# A rate of 0 or 1 would ask for no steps or for endless ones.
_PLANNED_RATES = (0.1, 0.99)
# More momentum than would die away to this share within a trial could not be shown to work.
_MOMENTUM_LEFT = 1e-4
# Python's share of a step takes as long as this many multiplications.
_STEP_OVERHEAD = 100_000
# Trials of fewer multiplications than this are cheap enough to make several.
_CHEAP_TRIAL = 5e8
# Neighbouring momenta behave alike, so every other one of a family's six fastest is tried.
_SHORTLIST = slice(0, 6, 2)
# Once those have failed, about this many are tried from the whole range, and then a step up to 2,048 times smaller.
_SPREAD, _MOST_HALVINGS = 6, 11
# A run that is caught in a cycle shows it within this many steps.
_MOST_RANDOM_START_STEPS = 3000
# A run whose gradient stays under this share of its first is in no cycle: those swing about as widely as it began.
_CAPTURED = 1e-4
# With fewer values than this, a trial takes a small fraction of a second.
_SMALL_DATA = 100_000


def recommend(case: Case) -> Trial | None:
    """The safe heavy-ball or Nesterov tuning that does best in a real run. It keeps the user's weight decay."""
    survey = case.survey
    if survey.governing.least <= 0 or survey.turning:
        return None
    decay, most_momentum = _decay_to_keep(case), _most_momentum(case)
    heavy_ball, nesterov = (
        safe_candidates(survey, case.delay, case.batch_size, family, most_momentum, case.source.noise)
        for family in _families(case, decay)
    )
    ranked = sorted(heavy_ball + nesterov, key=lambda candidate: candidate.rate)
    if not ranked:
        return None
    steps = _trial_length(case, ranked[0].rate)

    def try_out(candidate: Candidate) -> Trial:
        return run_trial(candidate, case, decay, steps, survey.start)

    def works_from(start: Array, trial: Trial) -> bool:
        """If the trial reached its goal, a run of half its length usually shows that this start is captured too."""
        candidate, length = Candidate(trial.rate, trial.method), min(steps, _MOST_RANDOM_START_STEPS)
        if (
            trial.shrinkage <= TRIAL_GOAL
            and run_trial(candidate, case, decay, length // 2, start).shrinkage < _CAPTURED
        ):
            return True
        return run_trial(candidate, case, decay, length, start).works

    # On a quadratic the model is exact, so its first choice stands. Elsewhere the runs decide, if they are cheap.
    trial_work = steps * (case.problem.gradient_work(len(survey.start)) + _STEP_OVERHEAD)
    runs_decide = not case.problem.quadratic and trial_work < _CHEAP_TRIAL
    shortlist = heavy_ball[_SHORTLIST] + nesterov[_SHORTLIST] if runs_decide else ranked[:1]
    best_first = sorted(map(try_out, shortlist), key=lambda trial: (trial.steps, trial.loss))
    for trial in itertools.chain(best_first, map(try_out, _fallbacks(ranked, nesterov))):
        if trial.works and all(works_from(start, trial) for start in _random_starts(case)):
            return trial
    return None


def _decay_to_keep(case: Case) -> float:
    decay = weight_decay(case.held) if case.has_own_model else getattr(case.method, "coupled_decay", 0.0)
    # A rule that ignores a steady gradient has an infinite one, which is no penalty to keep.
    return float(f"{decay:.6g}") if math.isfinite(decay) else 0.0


def _families(case: Case, decay: float) -> tuple[Family, Family]:
    """Heavy ball and Nesterov; in PyTorch's form if they must carry a weight decay, or with a proximal step."""
    if case.problem.term is not None:
        return ProjectedMomentum, lambda step, _: ProximalGradient(step)
    if not decay:
        return HeavyBall, Nesterov
    return (
        lambda step, momentum: TorchSGD(step, momentum, weight_decay=decay),
        lambda step, momentum: TorchSGD(step, momentum, nesterov=momentum > 0, weight_decay=decay),
    )


def _most_momentum(case: Case) -> float:
    """A momentum β lets the error fall by no more than √β a step."""
    affordable = steps_to_show(1.0, case.problem, len(case.survey.start), kept=False)
    return _MOMENTUM_LEFT ** (2 / max(affordable, _ALWAYS_AFFORDABLE_STEPS))


def _trial_length(case: Case, rate: float) -> int:
    """The steps that show `rate` in about a second; but at least twice those that the goal needs, if they are few."""
    affordable = steps_to_show(rate, case.problem, len(case.survey.start), decades=_TRIAL_DECADES, kept=False)
    needed = math.log(TRIAL_GOAL) / math.log(np.clip(rate, *_PLANNED_RATES))
    return max(affordable, int(min(2 * needed, _ALWAYS_AFFORDABLE_STEPS)))


def _fallbacks(ranked: list[Candidate], nesterov: list[Candidate]) -> Iterator[Candidate]:
    """If the fastest fail, there is too much momentum, or the curvature on the way is greater than at either end.
    So slower candidates come next, and then ever smaller steps at a moderate momentum."""
    yield from ranked[1 :: max(len(ranked) // _SPREAD, 1)]
    rate, moderate = nesterov[len(nesterov) // 3] if nesterov else ranked[-1]
    step = getattr(moderate, str(moderate.step_name()))
    for halvings in range(1, _MOST_HALVINGS + 1):
        # At a small step, 1 − rate is in proportion to the step.
        yield Candidate(1 - (1 - rate) / 2**halvings, with_step(moderate, step / 2**halvings))


def _random_starts(case: Case) -> Iterator[Array]:
    """Where a framework would start a classifier: at random weights, not at zero. From there, momentum can be
    caught in a cycle that the run from zero never meets. Large problems get one such start, and small ones three."""
    problem, start = case.problem, case.survey.start
    if isinstance(problem, Classifier) and not start.any():
        rng, bound = np.random.default_rng(0), problem.features**-0.5
        for _ in range(3 if problem.X.size < _SMALL_DATA else 1):
            yield rng.uniform(-bound, bound, len(start))
