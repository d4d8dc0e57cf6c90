"""The verdict on a setting, from what the model predicts and what real runs show."""

from dataclasses import dataclass
from functools import cached_property

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.measurement import Floor, Measurement
from ctrl_momentum.advice.prediction import Prediction
from ctrl_momentum.advice.safety import FLOOR_SHARE
from ctrl_momentum.comparison.single_run import never_settles
from ctrl_momentum.methods.adaptive import Preconditioned

# The outcomes of a real run that make a setting unstable, whatever the model says.
_FAILURES = ("diverged", "never settled", "swung above its starting loss")
# With less headroom than this, a tenth more curvature would tip the loop over.
_EDGE_MARGIN = 1.1
# A setting is sluggish if a safe tuning is this many times as fast, unless it halves the error at every step anyway.
_SLUGGISH_FACTOR, _BRISK_RATE = 3, 0.5
# Where the local rate says nothing, a run is expected to calm down about this fast.
_ASSUMED_RATE = 0.9


@dataclass(frozen=True, eq=False)
class Verdict:
    """A prediction and a measurement of one case, weighed together."""

    prediction: Prediction
    measurement: Measurement

    @property
    def case(self) -> Case:
        return self.prediction.case

    @property
    def agrees(self) -> bool | None:
        """Whether model and run agree; None if the method or problem has no model to compare."""
        compared = self.measurement.as_asked
        return compared.agrees if compared else None

    @cached_property
    def outcome(self) -> str:
        """What the real run did: "diverged", "never settled", "swung above its starting loss", "converged",
        "reached its floor" or "still moving"."""
        case, run = self.case, self.measurement.run
        if run.diverged:
            return "diverged"
        if not case.source.random and case.source.drift is None and run.converged:
            return "converged"
        if not case.is_model_exact or case.source.schedule is not None:
            if not (case.source.random or (case.changes_with_time and case.is_model_exact)) and never_settles(
                run, self._expected_rate
            ):
                return "never settled"
            if self.measurement.swings_above_start:
                return "swung above its starting loss"
        ensemble = self.measurement.ensemble
        return "reached its floor" if ensemble and ensemble.reaches(self.prediction.floor) else "still moving"

    @property
    def floor(self) -> Floor:
        """What the noise leaves: by the mean-square model or, for a rule that has none, in the real run."""
        prediction = self.prediction
        if self.case.has_own_model:
            return Floor(prediction.floor, prediction.loss_floor, prediction.floor_share)
        return self.measurement.scatter

    @property
    def _expected_rate(self) -> float:
        """The local rate says how soon a run should calm down only if the run comes near the minimiser."""
        prediction = self.prediction
        comes_near = self.case.has_own_model and prediction.full_batch_rate < 1 and not prediction.headroom < 1
        return prediction.full_batch_rate if comes_near else _ASSUMED_RATE

    @property
    def stable(self) -> bool | None:
        """Whether the model is stable and the real run bears that out. With no model of its own, the run decides.

        None if the curvature or the batches' noise is not known well enough, and the run has not decided it either.
        """
        case, prediction = self.case, self.prediction
        if not case.is_comparable:
            if self.outcome == "never settled" and not case.has_own_model and case.only_saturates:
                return False
            # Adam and its kind always jitter round a minimiser, which is no failure unless the loss shows it.
            return not (self.outcome == "diverged" or case.survey.is_saddle or self.measurement.swings_above_start)
        if self.outcome in _FAILURES:
            return False
        if not case.ends_as_held and prediction.stable is False and not case.survey.is_saddle:
            return self._outlives_its_peak
        if case.batches_unmodelled and prediction.stable is not False:
            return None
        if prediction.doubt:
            # On a convex problem, a lesser curvature only slows a loop that is stable at every lower gain.
            margins = prediction.margins
            only_slower = case.problem.convex and margins.stable_factors[0] == 0 and margins.gain > 1
            return True if only_slower or self.outcome == "converged" else None
        # A classifier's gradients are bounded, so rare bad batches only throw it about. The real run has decided.
        is_only_thrown = bool(case.batch_size) and not case.problem.quadratic and prediction.full_batch_rate < 1
        return is_only_thrown or prediction.stable

    @property
    def _outlives_its_peak(self) -> bool:
        """Whether a run whose schedule is unstable at its peak, and not at its end, ends nearer than it began."""
        errors = self.measurement.run.errors
        return bool(errors[-1] < errors[0])

    @cached_property
    def name(self) -> str:
        """One of "unstable", "at the edge", "noise-limited", "ringing", "sluggish", "well damped", "no minimum",
        "not modelled" where there is no linear model, and "unknown" where the curvature could not be found."""
        case, survey, prediction = self.case, self.case.survey, self.prediction
        if survey.is_flat and (case.problem.quadratic or not survey.has_minimizer):
            return "no minimum"
        if survey.is_flat:
            return "unstable" if self.outcome == "diverged" else "not modelled"
        if self.stable is False:
            return "unstable"
        if not survey.has_minimizer and (case.problem.convex or survey.spectrum.greatest <= 0):
            return "no minimum"
        if prediction.model is None:
            return "not modelled"
        if prediction.doubt or case.batches_unmodelled:
            return "unknown"
        if prediction.headroom < _EDGE_MARGIN and (case.has_own_model or isinstance(case.method, Preconditioned)):
            return "at the edge"
        if self.floor.share > FLOOR_SHARE:
            return "noise-limited"
        if prediction.ringing:
            return "ringing"
        rate = prediction.slowest_curved[0]
        if rate > _BRISK_RATE and survey.spectrum.least > 0 and rate**_SLUGGISH_FACTOR > prediction.attainable_rate:
            return "sluggish"
        return "well damped"
