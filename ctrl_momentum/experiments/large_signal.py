"""What real runs show of a rule that is not linear, or that changes with time: a rate, and a jump of size 1."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.experiments.bench import NO_READING, Poles, Reading
from ctrl_momentum.experiments.choice import flattest_direction
from ctrl_momentum.experiments.observed import RateEstimate, borne_out, observe
from ctrl_momentum.experiments.responses import SETTLING_BAND, Jump, figures_of_jump
from ctrl_momentum.methods.base import Method
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import GradientSource

# The run has each of these lengths in turn, until its last half has settled. Adam at its usual step needs the second.
_LENGTHS = (1000, 8000, 32_000)
# The multiplications that one run may take, which is a few seconds' worth; and the values that it may keep.
_MOST_WORK, _MOST_KEPT = 1e10, 2e7
# Past this many unknowns, an eigenvector is not worth finding.
_MOST_ALIGNED_UNKNOWNS = 3000


@dataclass(frozen=True, eq=False)
class LargeSignal:
    """The run starts at rest, a distance of 1 from `point`: along the flattest eigenvector, if that is known."""

    method: Method
    source: GradientSource
    point: Array
    gain_margin = phase_margin = crossover = max_delay = NO_READING
    frequency_response = None

    def at(self, curvature: complex) -> "LargeSignal":
        return self

    @cached_property
    def _direction(self) -> Array:
        problem, size = self.source.problem, len(self.point)
        if size <= _MOST_ALIGNED_UNKNOWNS and problem.eigenbasis(self.point) is not None:
            return flattest_direction(problem, self.point)
        return np.full(size, size**-0.5)

    def _along(self, run: Run) -> Array:
        return 1 + (run.x - self.point) @ self._direction

    def _unseen(self, run: Run) -> float:
        return float(np.abs(self._along(run)[run.steps // 2 :] - 1).max())

    @cached_property
    def _run(self) -> Run:
        size = len(self.point)
        affordable = max(int(min(_MOST_WORK / self.source.problem.gradient_work(size), _MOST_KEPT / size)), 12)
        for steps in np.unique(np.minimum(_LENGTHS, affordable)).tolist():
            run = run_rule(self.method, self.source, self.method.start(self.point - self._direction), steps)
            if run.ended or self._unseen(run) < SETTLING_BAND:
                break
        return run

    @cached_property
    def _estimate(self) -> RateEstimate:
        # A start along an eigenvector would hide the other modes.
        offset = np.random.default_rng(0).standard_normal(len(self.point))
        state = self.method.start(self.point - offset / np.linalg.norm(offset))
        iterates = run_rule(self.method, self.source, state, self._run.steps).x
        return borne_out(observe(iterates), iterates)

    @property
    def rate(self) -> Reading:
        estimate = self._estimate
        # A burst at the end of a run that stays bounded is no rate.
        is_shown = estimate.conclusive and (estimate.rate < 1 or self._run.diverged)
        return Reading(estimate.rate, estimate.uncertainty) if is_shown else NO_READING

    @property
    def poles(self) -> Poles:
        return Poles(np.empty(0, complex), np.empty(0))

    @cached_property
    def jump(self) -> Jump:
        run = self._run
        if run.diverged:
            return Jump(self._along(run), Reading(math.inf, 0.0), Reading(math.inf, 0.0))
        unseen = self._unseen(run)
        figures = figures_of_jump(self._along(run), 1.0, unseen, blur=self.source.problem.round_off**0.5)
        return figures if unseen < SETTLING_BAND else figures._replace(settling_steps=NO_READING)
