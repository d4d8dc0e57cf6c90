"""The parts of a network's assessment. Real training on a copy gives the verdict, and the linear model explains it."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.measurement import Measurement
from ctrl_momentum.advice.prediction import Prediction
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.advice.verdict import Verdict
from ctrl_momentum.advice.wording import Words
from ctrl_momentum.methods.base import Method
from ctrl_momentum.networks.curvature import mean_curvature, random_direction, sharpest, spectrum_ends
from ctrl_momentum.networks.problem import TorchProblem
from ctrl_momentum.problems.spectrum import Product, Spectrum, symmetric_matrix
from ctrl_momentum.runs.run import Run
from ctrl_momentum.training.trials import Trainer, Training

# With this few parameters the whole Hessian costs no more than a search for its top.
_FEW_PARAMETERS = 40
# Each product is a pass through the network, so curvature is found to a few parts in a thousand only.
_TOLERANCE = 0.003
# Fast training ends with a margin of 1 to 2, and the estimate is rough. Outside this range the step is remarked on.
_RECKLESS_MARGIN, _CAUTIOUS_MARGIN = 0.7, 5


def _top_curvature(product: Product, tensors: list[Any]) -> tuple[float, float]:
    """The greatest eigenvalue, and its uncertainty."""
    start = random_direction(tensors)
    if len(start) <= _FEW_PARAMETERS:
        hessian = symmetric_matrix(product, len(start))
        return (float(np.linalg.eigvalsh(hessian)[-1]) if np.isfinite(hessian).all() else math.nan), 0.0
    top = sharpest(product, start, tolerance=_TOLERANCE)
    return top.value, top.uncertainty


class NetworkSurvey(CurvatureSurvey):
    """Most of what is said of a network needs only the top of its spectrum, so that is found on its own."""

    problem: TorchProblem

    @cached_property
    def top_at_start(self) -> tuple[float, float]:
        """The greatest curvature, and its uncertainty."""
        return _top_curvature(self.problem.hessian_product(self.start), self.problem.tensors)

    @cached_property
    def at_start(self) -> Spectrum:
        problem = self.problem
        if len(self.start) <= problem.dense_limit:
            return problem.spectrum(self.start)
        top = self.top_at_start
        return spectrum_ends(problem.hessian_product(self.start), problem.random_direction(), *top, _TOLERANCE)


@dataclass(frozen=True, eq=False)
class NetworkCase(Case):
    """The batches come from the `trainer`'s loader, not from the source, and have no mean-square model."""

    survey: NetworkSurvey
    trainer: Trainer

    @property
    def batch_size(self) -> int | None:
        problem = self.trainer.bench.problem
        return problem.rows_in_a_batch if problem.feed.is_sampled else None

    @property
    def has_side_by_side(self) -> bool:
        return False

    @property
    def is_comparable(self) -> bool:
        return not self.batch_size and not self.source.random and super().is_comparable


@dataclass(frozen=True, eq=False)
class NetworkPrediction(Prediction):
    """The full-batch margin of the user's own optimizer. Adam's has a meaning only if training `stayed_stable`."""

    case: NetworkCase
    stayed_stable: bool

    @property
    def curvature_max(self) -> float:
        return self.case.survey.top_at_start[0]

    @cached_property
    def _model_and_spectrum(self) -> tuple[Method | None, Spectrum]:
        return (self.case.method if self.case.has_own_model else None), self.case.survey.governing

    @property
    def margin_place(self) -> str:
        """Where `gain_margin` holds. Adam has no preconditioner until it has stepped."""
        loop = self.case.trainer.final_loop
        return "at the end" if loop and loop.is_preconditioned else "at the start"

    @cached_property
    def gain_margin(self) -> float:
        trainer, survey = self.case.trainer, self.case.survey
        loop = trainer.final_loop
        if loop is None or (loop.is_preconditioned and not self.stayed_stable):
            return math.nan
        if loop.divisor is None:
            top = self.curvature_max
        else:
            replica = survey.problem.replica_at(survey.start)
            replica = replica.load(trainer.replica) if loop.is_preconditioned else replica
            _, product = mean_curvature(replica, loop.tensors, survey.problem.batches)
            top, _ = _top_curvature(loop.scaled(product), loop.tensors)
        return loop.limit / top if top > 0 else math.inf

    @cached_property
    def max_step_size(self) -> float:
        return self.gain_margin * self.case.trainer.bench.setting.step_size

    @cached_property
    def max_step_at_start(self) -> float:
        return self.max_step_size if self.margin_place == "at the start" else math.nan


@dataclass(frozen=True, eq=False)
class NetworkMeasurement(Measurement):
    """The `training` that has been done, and the margin that it ended with."""

    case: NetworkCase
    training: Training
    final_margin: float

    @cached_property
    def run(self) -> Run:
        trainer = self.case.trainer
        kept = [step for step, x in trainer.iterates.items() if np.isfinite(x).all()]
        x = np.array([trainer.iterates[step] for step in kept], dtype=float)
        source = dataclasses.replace(self.case.source, problem=trainer.bench.problem)
        diverged = self.training.verdict == "unstable"
        return Run(self.case.method, source, x, x[:-1], np.array(kept), (x[-1],), diverged)


@dataclass(frozen=True, eq=False)
class NetworkVerdict(Verdict):
    """The trend of the real run, as for a log."""

    measurement: NetworkMeasurement

    @cached_property
    def name(self) -> str:
        return self.measurement.training.verdict

    @property
    def stable(self) -> bool:
        return bool(self.measurement.training.trend.stable)

    @cached_property
    def outcome(self) -> str:
        outcomes = {"unstable": "diverged", "collapsed": "collapsed", "rising": "never settled"}
        return outcomes.get(self.name, "still moving")


@dataclass(frozen=True, eq=False)
class NetworkWords(Words):
    """What the training did, on what batches and `schedule`, and how near the edge it ended."""

    verdict: NetworkVerdict
    schedule: str = ""

    @cached_property
    def headline(self) -> str:
        return self.verdict.measurement.training.sentences[0]

    @cached_property
    def explanation(self) -> list[str]:
        return [*self.verdict.measurement.training.sentences, *self._about_run(), *self._about_margin()]

    def _about_run(self) -> Iterator[str]:
        case, training = self.verdict.measurement.case, self.verdict.measurement.training
        batches = f"batches of {case.batch_size:,}" if case.batch_size else "all of the one batch given"
        yield (
            f"That is a real run of {training.steps:,} steps on a copy of the model, as "
            f"{case.trainer.bench.problem.reading.words} on {batches}."
        )
        if self.schedule:
            yield self.schedule

    def _about_margin(self) -> Iterator[str]:
        margin = self.verdict.measurement.final_margin
        kind = "mini-batch" if self.verdict.case.batch_size else "full-batch"
        opening = f"At its end, the {kind} margin is {float(f'{margin:.2g}'):,g}"
        if margin > _CAUTIOUS_MARGIN:
            yield f"{opening}, so the loop is far from instability and the step is cautious."
        elif margin >= _RECKLESS_MARGIN:
            yield f"{opening}, so the loop is near the edge of stability, as fast training usually is."
        elif margin > 0:
            yield f"{opening}, so the step is past the edge of stability, and the run may not survive."
        elif not self.verdict.stable:
            yield "A step that is too large for the curvature, or for the batches' noise, is the usual cause."
