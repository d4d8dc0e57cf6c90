"""Verdicts and advice on a network. They come from real training on a copy, and the linear model explains them."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.advice.assessment import Assessment
from ctrl_momentum.advice.diagnosis import Diagnosis
from ctrl_momentum.advice.network_parts import (
    NetworkCase,
    NetworkMeasurement,
    NetworkPrediction,
    NetworkSurvey,
    NetworkVerdict,
    NetworkWords,
)
from ctrl_momentum.advice.step_search import CANDIDATE_RUNS, Search, search
from ctrl_momentum.checks import whole
from ctrl_momentum.methods.base import Method
from ctrl_momentum.networks.feeds import Split
from ctrl_momentum.networks.problem import SAMPLE_ROWS, TorchProblem
from ctrl_momentum.progress import Progress, progress_bar
from ctrl_momentum.results import result
from ctrl_momentum.runs.source import GradientSource
from ctrl_momentum.training.settings import Setting
from ctrl_momentum.training.trials import Bench, Trainer, Training

#: A run's length by default: enough for a step size to show how it fares, and cheap enough to repeat.
STEPS = 300
# A default run is stretched to three times its warm-up, or to its schedule's end, up to this length.
_MOST_DEFAULT_STEPS = 3000
# Fewer steps than this show no trend, even where a schedule ends sooner.
_FEWEST_DEFAULT_STEPS = 30
_MOST_STEPS = 10**6


def judge_network(
    setting: Setting,
    problem: TorchProblem,
    source: GradientSource,
    x0: Any,
    steps: int | None,
    advise: bool,
    progress: Progress | None,
) -> "NetworkAssessment":
    """Train a copy with the user's setting and, to `advise`, with a few others. Nothing is left to be run later
    that a change to the model would alter."""
    steps = _usual_steps(setting) if steps is None else whole("steps", steps, least=1, most=_MOST_STEPS)
    seed = int(np.random.default_rng(source.seed).integers(2**31))
    start, is_sampled = problem.point(x0), problem.feed.is_sampled
    budget = math.floor(steps * (1 + advise * (CANDIDATE_RUNS + (not is_sampled))))
    done = itertools.count(1)
    with nullcontext(progress) if progress else progress_bar("Training a copy, steps", lines=True) as report:

        def count_step() -> None:
            report(next(done), budget)  # type: ignore[misc]

        bench = Bench(problem, setting, problem.feed.split(steps, seed), start, steps, seed, count_step)
        # With one batch, the user's own run is on all of it, and another is made without the rows held out.
        whole_batch = Split(problem.feed.sample(1) * steps, [])
        everything = bench if is_sampled else dataclasses.replace(bench, split=whole_batch)
        own = Trainer(everything, 1.0, keep_iterates=True).run_to(steps)
        training = own.result()
        margin = own.margin() if training.works else math.nan
        trials = None
        if advise and bench.held_out and not math.isnan(setting.step_size):
            baseline = training if is_sampled else Trainer(bench, 1.0).run_to(steps).result()
            trials = search(bench, baseline, margin, may_raise=_steps_to_peak(setting) < 0.8 * steps)
    trained = problem.restricted(setting.tensors, SAMPLE_ROWS)
    survey = NetworkSurvey(trained, problem.part_of(start, trained.tensors))
    shared = setting.method(), survey, dataclasses.replace(source, problem=trained), steps, own, training, margin
    schedule = setting.schedule.words if setting.schedule else ""
    if not advise:
        return NetworkAssessment(*shared, schedule)
    winner = trials and trials.winner
    advice = (setting.method(winner.factor), setting.lines(winner.factor, problem.model)) if winner else (None, {})
    return NetworkDiagnosis(*shared, schedule, trials, *advice)


def _steps_to_peak(setting: Setting) -> int:
    return setting.schedule.steps_to_peak if setting.schedule else 0


def _usual_steps(setting: Setting) -> int:
    left = setting.schedule.steps_left if setting.schedule else math.inf
    if left <= _MOST_DEFAULT_STEPS:
        return max(int(left), _FEWEST_DEFAULT_STEPS)
    return min(max(STEPS, 3 * _steps_to_peak(setting)), _MOST_DEFAULT_STEPS)


@result
class NetworkAssessment(Assessment):
    """An `Assessment` of a network. Its `verdict` is the trend of a real run on a copy, as for a log.

    Attributes
    ----------
    training
        That run: its losses, its trend, and its loss on batches that it did not train on.
    final_margin
        The factor by which the step could grow at the end of the run, by the linear model: with the mini-batches,
        or with the full batch if that is what it trains on. NaN if the run failed or the optimizer is not modelled.
    verdict
        One of "unstable", "collapsed", "rising", "spiking", "level" and "falling".
    run
        The real run's iterates, in the order of the problem's parameters. Its `values` are on all the batches.
    curvature_max
        The greatest curvature at the start.
    gain_margin
        The full-batch margin, which mini-batches and the growth of curvature in training both lower. It holds at the
        start; or for Adam, which has no preconditioner until it has stepped, at the end.
    max_step_size
        The step at which `gain_margin` would be 1. It is an upper bound: real training often fails well below it.
    """

    terrain: NetworkSurvey
    trainer: Trainer
    training: Training
    final_margin: float
    schedule: str
    shown = ("method", "problem", "verdict", "stable", "training", "batch_margin", "gain_margin", "curvature_max")  # type: ignore[assignment]
    stored = (*Assessment.shown, *Assessment.stored)  # type: ignore[assignment]

    @cached_property
    def case(self) -> NetworkCase:
        return NetworkCase(self.method, self.terrain, self.source, self.trainer)

    @cached_property
    def prediction(self) -> NetworkPrediction:
        return NetworkPrediction(self.case, self.measurement, stayed_stable=bool(self.training.trend.stable))

    @cached_property
    def measurement(self) -> NetworkMeasurement:
        return NetworkMeasurement(self.case, self.steps, self.training, self.final_margin)

    @cached_property
    def _verdict(self) -> NetworkVerdict:
        return NetworkVerdict(self.prediction, self.measurement)

    @cached_property
    def _words(self) -> NetworkWords:
        return NetworkWords(self._verdict, schedule=self.schedule)

    @property
    def batch_margin(self) -> float:
        """`final_margin`, where the run has mini-batches."""
        return self.final_margin if self.batch_size else math.nan


@result
class NetworkDiagnosis(NetworkAssessment, Diagnosis):
    """A `NetworkAssessment`, and advice in the user's own optimizer class. `trials` holds the runs compared."""

    trials: Search | None
    advised: Method | None
    lines: dict[str, str]
    shown = (*NetworkAssessment.shown, "recommended")  # type: ignore[assignment]
    stored = (*NetworkAssessment.stored, "trial", "candidates", "frameworks", "scaling")  # type: ignore[assignment]

    @property
    def trial(self) -> Any:
        """The recommended setting's real run."""
        return self.trials.winner if self.trials else None

    @property
    def candidates(self) -> tuple[Training, ...]:
        return self.trials.candidates if self.trials else ()

    @property
    def recommended(self) -> Method | None:
        """The user's method with a step that beat theirs on held-out batches. None means: keep yours."""
        return self.advised

    @property
    def frameworks(self) -> dict[str, str]:
        return self.lines

    def _advice(self) -> Iterator[str]:
        yield from self._budget()
        yield self._recommendation()

    def _budget(self) -> Iterator[str]:
        if self.trials is None:
            return
        runs = {self.training, self.trials.own, *self.candidates}
        tried = "; ".join(f"at {run.step_size:.3g}, {_score(run)}" for run in self.candidates) or "none"
        yield (
            f"The budget was {self.steps:,} steps a run, and {sum(run.steps for run in runs):,} were used in all; give "
            f"steps= the length of your training to compare over that. The held-out loss of the steps tried: {tried}."
        )
        if not self.batch_size:
            yield "If you train on mini-batches, give your DataLoader: their noise changes which step is best."
        if _steps_to_peak(self.trainer.bench.setting) >= 0.8 * self.trainer.bench.steps:
            yield "The run ends within the warm-up, so it does not test the highest rate, and no higher one was tried."

    def _recommendation(self) -> str:
        if self.trials is None:
            reason = "the method has no step size" if self.trainer.bench.held_out else "too few rows could be held out"
            return f"No other setting was tried, because {reason}."
        own, winner = self.trials.own, self.trial
        if winner is None and own.works:
            return f"Keep yours: its held-out loss is {_score(own)}, and no step tried beat that beyond chance."
        if winner is None:
            return "No setting is recommended, because none of the steps tried worked either."
        schedule = self.trainer.bench.setting.schedule
        how = ""
        if schedule and schedule.is_under_way:
            how = " That is for going on from these weights and this point of the schedule, and not for a new run."
        elif schedule and schedule.scheduler:
            how = f" Multiply the rates given to your scheduler, such as max_lr, by {winner.factor:.3g} too."
        return (
            f"Recommended: a step of {winner.step_size:.3g}, which is {winner.factor:.3g} times yours. "
            f"Its held-out loss is {_score(winner)}, where yours is {_score(own)}.{how}"
        )


def _score(run: Training) -> str:
    if not run.works:
        return f"none, as the run {'collapsed' if run.verdict == 'collapsed' else 'failed'}"
    accuracy = "" if math.isnan(run.held_out_accuracy) else f" ({100 * run.held_out_accuracy:.1f} % right)"
    return f"{run.held_out_loss:.3g}{accuracy}"
