"""Everything that can be said about one method on one problem: the model's figures, and a real run."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.advice.tuning import Terrain
from ctrl_momentum.advice.wording import explain, headline, judge
from ctrl_momentum.certificates.api import certify
from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.checks import NotLinearError
from ctrl_momentum.comparison.api import compare, steps_to_show
from ctrl_momentum.comparison.frozen import frozen_model
from ctrl_momentum.comparison.observed import UNKNOWN, observe
from ctrl_momentum.comparison.single_run import Comparison, never_settles, swings_above_start
from ctrl_momentum.linear.certainty import slowest_known_mode
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.prediction import fixed_point, weight_decay
from ctrl_momentum.linear.spectral import stable_step_limit, worst_margins
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import trace_phases
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.regression import LeastSquares
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.driver import run_rule
from ctrl_momentum.runs.run import Run, distance
from ctrl_momentum.runs.source import GradientSource

_MAX_CERTIFIED_STATES = 8
#: The outcomes of a real run that make a setting unstable, whatever the model says.
FAILURES = ("diverged", "never settled", "swung above its starting loss")
_NO_MARGINS = Margins(math.nan, math.nan, math.nan, math.nan, (math.nan, math.nan))


@result
class Assessment(Result):
    """The figures behind a report. Each is computed when first asked for, and is NaN where it does not apply.

    Rates and margins are local: they hold at the minimiser, or at the start if there is none.
    """

    method: Method
    terrain: Terrain
    source: GradientSource
    steps: int | None
    shown = (
        *("method", "problem", "loss", "verdict", "stable"),
        *("predicted_rate", "observed_rate", "certified_rate", "agrees"),
        *("gain_margin", "phase_margin", "delay_margin", "curvature_min", "curvature_max", "max_step_size"),
    )
    stored = (
        *("explanation", "notes", "outcome", "model", "delay", "batch_size", "noise", "period", "flat_directions"),
        *("negative_directions", "curvature_uncertainty", "max_step_at_start", "max_step_at_minimizer"),
        *("predicted_floor", "observed_floor", "fixed_point_shift"),
    )

    @property
    def problem(self) -> Problem:
        return self.source.problem

    @property
    def loss(self) -> str | None:
        """For a problem made from data, the name of the loss that every figure is for."""
        return getattr(self.problem, "loss_name", None)

    @property
    def delay(self) -> int:
        return self.source.delay

    @property
    def batch_size(self) -> int | None:
        return self.source.batch_size

    @property
    def noise(self) -> float:
        return self.source.noise

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out of the problem's file."""
        return self.problem.notes

    @property
    def curvature_min(self) -> float:
        """The least curvature that is not flat."""
        return self.terrain.spectrum.least

    @property
    def curvature_max(self) -> float:
        return self.terrain.spectrum.greatest

    @property
    def curvature_uncertainty(self) -> tuple[float, float]:
        return self.terrain.spectrum.uncertainty

    @property
    def flat_directions(self) -> int:
        return self.terrain.spectrum.flat

    @property
    def negative_directions(self) -> int:
        return self.terrain.spectrum.negative

    @cached_property
    def refusal(self) -> str:
        """Why the method has no linear model of its own, or "" if it has."""
        try:
            trace_phases(self.method)
        except NotLinearError as error:
            return str(error)
        return ""

    @cached_property
    def _linear(self) -> tuple[Method | None, Spectrum]:
        spectrum = self.terrain.governing
        if not self.refusal:
            return self.method, spectrum
        if isinstance(self.method, Preconditioned) and not self.run.diverged and self.run.steps:
            frozen = frozen_model(self.run)
            return frozen.method, frozen.spectrum
        return (self.method.stand_in(*self.terrain.span) if spectrum.greatest > 0 else None), spectrum

    @property
    def model(self) -> Method | None:
        """The linear method that the predictions are for: the method itself, a stand-in for it, or None."""
        return self._linear[0]

    @property
    def model_spectrum(self) -> Spectrum:
        """The curvatures that `model` sees."""
        return self._linear[1]

    @cached_property
    def _slowest(self) -> tuple[float, float, str]:
        if self.model is None:
            return math.nan, math.nan, ""
        return slowest_known_mode(self.model, self.model_spectrum, self.delay)

    @property
    def slowest(self) -> tuple[float, float]:
        """The full-batch local rate, and the curvature that sets it."""
        return self._slowest[:2]

    @property
    def doubt(self) -> str:
        """Why the rate is not known although there is a model, or ""."""
        return self._slowest[2]

    @property
    def scope(self) -> str:
        """What the poles, margins and step figures hold for, if that is less than the run that was asked about."""
        limits = {
            "full batch": self.batch_size,
            "at the minimiser": not self.problem.quadratic and self.terrain.at_minimizer,
            "at the start": self.terrain.at_minimizer is None,
            "least curvature not known": not self.terrain.spectrum.settled,
        }
        return ", ".join(words for words, applies in limits.items() if applies)

    def loop(self, curvature: float) -> FeedbackLoop | None:
        """The model's loop at one curvature, if it has a single loop."""
        return feedback_loop(self.model, curvature, self.delay) if self.model and self.model.period == 1 else None

    @cached_property
    def ringing(self) -> FeedbackLoop | None:
        """The loop whose oscillation a user would see and could cure, if there is one.

        The stiffest mode of a fast heavy ball always rings. That counts only once the momentum is so high that
        the slowest mode oscillates too.
        """
        if self.doubt:
            return None
        slow, stiff = self.loop(self.slowest[1]), self.loop(self.model_spectrum.greatest)
        if slow is None or stiff is None or slow.rings:
            return slow
        return stiff if slow.period < math.inf and stiff.rings and stiff.rate > slow.rate**1.5 else None

    @property
    def period(self) -> float:
        """The steps in one oscillation of the ringing mode; infinite if none rings."""
        return self.ringing.period if self.ringing else math.inf

    @cached_property
    def margins(self) -> Margins:
        """The least margins over all curvatures, with the full batch."""
        if self.model is None or self.model.period > 1:
            return _NO_MARGINS
        return worst_margins(self.model, self.model_spectrum, self.delay)

    @property
    def gain_margin(self) -> float:
        return self.margins.gain

    @property
    def phase_margin(self) -> float:
        return self.margins.phase

    @property
    def delay_margin(self) -> float:
        return self.margins.delay

    def _step_limit(self, spectrum: Spectrum | None) -> float:
        if self.model is None or spectrum is None or not (self.model.step_name() and self.method.step_name()):
            return math.nan
        return stable_step_limit(self.model, spectrum, self.delay)

    @cached_property
    def max_step_at_minimizer(self) -> float:
        """The largest stable step at the minimiser, with the full batch."""
        return self._step_limit(self.terrain.at_minimizer and self.model_spectrum)

    @cached_property
    def max_step_at_start(self) -> float:
        """The same for the positive curvature at the start. Negative curvature there only speeds the run away."""
        if self.problem.quadratic:
            return self.max_step_at_minimizer
        spectrum = self.terrain.at_start
        if isinstance(self.method, Preconditioned):
            return math.nan
        return self._step_limit(spectrum.positive()) if spectrum.greatest > 0 else math.inf

    @property
    def has_batch_limit(self) -> bool:
        """Whether `max_step_size` allows for mini-batches, which takes a constant linear rule and few unknowns."""
        return bool(self.batch_size) and not self.refusal and self.method.period == 1 and self.terrain.models_batches

    @property
    def batches_unmodelled(self) -> bool:
        """Whether there are mini-batches that the linear model of this rule leaves out."""
        return bool(self.batch_size) and not self.refusal and not self.has_batch_limit

    @cached_property
    def max_step_size(self) -> float:
        """The least of the limits at the start, at the minimiser, and in mean square for the batch size."""
        limit = float(np.fmin(self.max_step_at_start, self.max_step_at_minimizer))
        if not (self.has_batch_limit and limit > 0):
            return limit
        return min(limit, self.terrain.batch_limit(self.method, self.delay, self.batch_size))

    @property
    def headroom(self) -> float:
        """The factor by which the step could grow before it reaches `max_step_size`; or else the gain margin."""
        name = self.method.step_name()
        if self.refusal or name is None or not self.max_step_size > 0:
            return self.gain_margin
        return self.max_step_size / getattr(self.method, name)

    @property
    def _comparable(self) -> bool:
        return not self.refusal and self.terrain.at_minimizer is not None

    @cached_property
    def comparison(self) -> Comparison | None:
        """The full-batch, noise-free run against the model."""
        if not self._comparable:
            return None
        found = compare(self.method, self.problem, self.terrain.start, self.steps, self.delay)
        assert isinstance(found, Comparison)
        return found

    @cached_property
    def ensemble(self) -> Any:
        """Noisy runs against the mean-square model, where there is noise and such a model."""
        spectrum = self.terrain.spectrum
        if not (self.source.random and self._comparable and self.method.period == 1 and spectrum.complete):
            return None
        if self.batches_unmodelled or (spectrum.greatest == 0 and not spectrum.negative):
            return None
        options: dict[str, Any] = {"batch_size": self.batch_size, "seed": self.source.seed, "runs": 100}
        return compare(self.method, self.problem, self.terrain.start, self.steps, self.delay, self.noise, **options)

    @cached_property
    def run(self) -> Run:
        """One real run, with the noise and batches asked for."""
        if self.comparison and not self.source.random:
            return self.comparison.run
        start, steps = self.terrain.start, self.steps
        if steps is None:
            steps = len(self.ensemble.actual) - 1 if self.ensemble else steps_to_show(0.99, self.problem, len(start))
        return run_rule(self.method, self.source, self.method.start(start), steps)

    @cached_property
    def _observed(self) -> Any:
        return self.ensemble or (None if self.source.random else self.comparison)

    @cached_property
    def predicted_rate(self) -> float:
        """The local rate; with mini-batches, in mean square."""
        return self.ensemble.predicted_rate if self.ensemble else self.slowest[0]

    @cached_property
    def observed_rate(self) -> float:
        if self._observed:
            return self._observed.observed_rate
        estimate = observe(self.run.x)
        return (estimate if estimate.conclusive else UNKNOWN).rate

    @property
    def agrees(self) -> bool | None:
        """Whether model and run agree; None if the method or problem has no model to compare."""
        return self._observed.agrees if self._observed else None

    @property
    def predicted_floor(self) -> float:
        """The steady mean squared distance that noise leaves."""
        return self.ensemble.predicted_floor if self.ensemble else math.nan

    @property
    def observed_floor(self) -> float:
        return self.ensemble.observed_floor if self.ensemble else math.nan

    @cached_property
    def certificate(self) -> Certificate | None:
        """The worst case on all convex functions within this problem's range of curvature, if that is quick to find."""
        small = len(self.method.states) + self.delay <= _MAX_CERTIFIED_STATES
        if self.refusal or self.method.period > 1 or not small or not self.problem.curvature_bounds:
            return None
        return certify(self.method, *self.problem.curvature_bounds, self.delay)

    @property
    def certified_rate(self) -> float | None:
        return self.certificate.rate if self.certificate else None

    @cached_property
    def fixed_point_shift(self) -> float:
        """How far weight decay moves the point where the method comes to rest."""
        if not self._comparable or not weight_decay(self.method):
            return 0.0 if self._comparable else math.nan
        start = self.terrain.start
        return float(distance(fixed_point(self.method, self.problem, start) - self.problem.minimizer_from(start)))

    @cached_property
    def outcome(self) -> str:
        """What the real run did: one of `FAILURES`, "converged", "reached its floor" or "still moving"."""
        run = self.run
        exact = self.problem.quadratic and not self.refusal and not self.batches_unmodelled
        if run.diverged:
            return "diverged"
        if not self.source.random and run.converged:
            return "converged"
        if not (exact or self.source.random):
            # The local rate says how soon a run should calm down only if the run comes near the minimiser.
            is_local = not self.refusal and self.slowest[0] < 1 and not self.headroom < 1
            if never_settles(run, self.slowest[0] if is_local else 0.9):
                return "never settled"
        if not exact and self._swings_above_start:
            return "swung above its starting loss"
        floor = self.predicted_floor < math.inf and self.ensemble.predicted[-1] < 2 * self.predicted_floor
        return "reached its floor" if floor else "still moving"

    @cached_property
    def _swings_above_start(self) -> bool:
        return swings_above_start(self.run)

    @cached_property
    def locally_stable(self) -> bool | None:
        """Whether the linear model is stable, in mean square if there are mini-batches; None if that is not known."""
        if self.model is None or self.doubt:
            return None
        return bool(self.ensemble.model.stable if self.ensemble else self.slowest[0] < 1)

    @property
    def stable(self) -> bool | None:
        """Whether the model is stable and the real run bears that out. With no model of its own, the run decides.

        None if the curvature or the batches' noise is not known well enough, and the run has not decided it either.
        """
        if self.refusal or self.terrain.at_minimizer is None:
            is_saddle = self.negative_directions and self.terrain.at_minimizer
            # Adam and its kind always jitter round a minimiser, which is no failure unless the loss shows it.
            return self.outcome != "diverged" and not is_saddle and not self._swings_above_start
        if self.outcome in FAILURES:
            return False
        if self.batches_unmodelled and self.locally_stable is not False:
            return None
        if self.doubt:
            # On a convex problem, a lesser curvature only slows a loop that is stable at every lower gain.
            only_slower = self.problem.convex and self.margins.stable_factors[0] == 0 and self.gain_margin > 1
            return True if only_slower or self.outcome == "converged" else None
        # A classifier's gradients are bounded, so rare bad batches only throw it about. The real run has decided.
        is_only_thrown = bool(self.batch_size) and not self.problem.quadratic and self.slowest[0] < 1
        return is_only_thrown or self.locally_stable

    @cached_property
    def verdict(self) -> str:
        """One of "unstable", "at the edge", "noise-limited", "ringing", "sluggish", "well damped", "no minimum",
        "not modelled" where there is no linear model, and "unknown" where the curvature could not be found."""
        return judge(self)

    @cached_property
    def under_other_loss(self) -> "Assessment | None":
        """For squared errors, the same settings with the loss doubled to the frameworks', or halved from theirs."""
        if not isinstance(self.problem, LeastSquares) or self.refusal:
            return None
        other = self.problem.other_convention()
        source = dataclasses.replace(self.source, problem=other)
        # On a quadratic the model is exact, so its verdict needs no more than a token run.
        return Assessment(self.method, Terrain(other, self.terrain.start), source, steps=4)

    @cached_property
    def headline(self) -> str:
        """The verdict and its cause, in plain words."""
        return headline(self)

    @cached_property
    def explanation(self) -> list[str]:
        """The verdict's reasons in plain words, the main one first."""
        return explain(self)
