"""What real runs of the rule show."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ctrl_momentum.advice.case import Case
from ctrl_momentum.comparison.api import compare_exact, compare_noisy, scheduled_steps, steps_to_show
from ctrl_momentum.comparison.frozen import FrozenModel, frozen_model
from ctrl_momentum.comparison.single_run import Comparison, swings_above_start
from ctrl_momentum.experiments.observed import borne_out, observe
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.visible import ON_CIRCLE
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run

if TYPE_CHECKING:
    from ctrl_momentum.comparison.ensemble import EnsembleComparison
    from ctrl_momentum.noise.second_moments import NoiseModel

# The standard error of a mean over this many runs is a tenth of their scatter.
_NOISY_RUNS = 100
# With no model to set its length, a run is long enough to show a rate as slow as this.
_ASSUMED_RATE = 0.99
# A noisy loss comes in bursts, so its scatter is taken from as many iterates as these multiplications allow.
_SCATTER_WORK, _FEWEST_SCATTERED = 2e8, 25


class Floor(NamedTuple):
    """What noise leaves: a mean squared distance, a loss, and that loss's share of what there was to gain."""

    distance: float = math.nan
    loss: float = math.nan
    share: float = math.nan


@dataclass(frozen=True, eq=False)
class Measurement:
    """The real runs of a case, of `steps` steps or else as many as show its rate. Each is made when first needed."""

    case: Case
    steps: int | None

    @cached_property
    def comparison(self) -> Comparison | None:
        """The full-batch, noise-free run against the model."""
        if not (self.case.is_comparable or self.case.coupling):
            return None
        return compare_exact(self.case.method, self.case.source.without_noise(), self.case.survey.start, self.steps)

    @cached_property
    def ensemble(self) -> "EnsembleComparison | None":
        """Noisy runs against the mean-square model, where there is noise and such a model."""
        case = self.case
        return (
            compare_noisy(case.method, case.source, case.survey.start, self.steps, _NOISY_RUNS)
            if case.has_noise_model
            else None
        )

    @property
    def as_asked(self) -> "Comparison | EnsembleComparison | None":
        """Whichever of the two has the noise and batches asked for."""
        return self.ensemble if self.case.source.random else self.comparison

    @cached_property
    def run(self) -> Run:
        """One real run, with the noise and batches asked for."""
        if not self.case.source.random and self.comparison:
            return self.comparison.run
        method, start, steps = self.case.method, self.case.survey.start, self.steps
        if steps is None and self.ensemble:
            steps = len(self.ensemble.actual) - 1
        elif steps is None:
            steps = scheduled_steps(method, self.case.source) or steps_to_show(
                _ASSUMED_RATE, self.case.problem, len(start)
            )
        return run_rule(method, self.case.source, self.case.source.state_from(method, start), steps)

    @cached_property
    def rate(self) -> float:
        if self.case.source.schedule is not None:
            # The figures are for the schedule's peak, where a run does not stay long enough to show a rate.
            return math.nan
        if self.as_asked and not self.case.changes_with_time:
            return self.as_asked.observed_rate
        iterates = self.run.x - self.run.drifted
        rate = borne_out(observe(iterates), iterates).rate
        # A run that gathers speed on its way in, or ends in a burst, is not growing.
        return rate if rate <= 1 + ON_CIRCLE or self.run.diverged or self.case.is_model_exact else math.nan

    @property
    def floor(self) -> float:
        return self.ensemble.observed_floor if self.ensemble else math.nan

    @cached_property
    def scatter(self) -> Floor:
        """The floor that one noisy run shows, by how its last quarter scatters about its own mean."""
        case, run = self.case, self.run
        if not (case.source.random and case.survey.has_minimizer and case.problem.has_value) or run.diverged:
            return Floor()
        late = (run.x - run.drifted)[3 * len(run.x) // 4 :]
        work = late.shape[1] * getattr(case.problem.smooth, "samples", late.shape[1])
        # An odd stride sees both sides of a swing with period 2.
        late = late[:: int(len(late) / max(_SCATTER_WORK / work, _FEWEST_SCATTERED)) | 1]
        centre, start = late.mean(axis=0), case.survey.start
        first, least, at_centre = case.problem.value(np.array([start, case.problem.minimizer_from(start), centre]))
        loss = float(case.problem.value(late).mean() - at_centre)
        return Floor(float(late.var(axis=0).sum()), loss, float(loss / (first - least + 1e-300)))

    @cached_property
    def swings_above_start(self) -> bool:
        return swings_above_start(self.run)

    @cached_property
    def frozen_model(self) -> FrozenModel | None:
        """For Adam and its kind, the linear model with the preconditioner that the run ended with."""
        has_one = isinstance(self.case.method, Preconditioned) and not self.run.diverged and self.run.steps
        return frozen_model(self.run) if has_one else None

    @cached_property
    def noise_model(self) -> "NoiseModel | None":
        """The mean-square model of the case's `held` method, with the minimiser at rest."""
        if self.ensemble is None:
            return None
        model = self.ensemble.model
        if not model.is_steady:
            constant = dataclasses.replace(model.source, schedule=None, drift=None)
            model = dataclasses.replace(model, method=self.case.held, source=constant)
        return model if model.is_steady else None
