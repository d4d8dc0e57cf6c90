"""What the linear model says, from matrices and curvature only."""

import functools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.safety import batch_limit, floor_share, safe_candidates
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.certificates.api import certify
from ctrl_momentum.certificates.certificate import Certificate
from ctrl_momentum.comparison.frozen import FrozenModel
from ctrl_momentum.linear.active_set import coupled_rate
from ctrl_momentum.linear.certainty import slowest_known_mode
from ctrl_momentum.linear.loop import FeedbackLoop, feedback_loop
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.rest_point import fixed_point, weight_decay
from ctrl_momentum.linear.step_limit import stable_step_limit
from ctrl_momentum.linear.worst import WeakestLoops, weakest_loops
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import IN_THE_LIMIT
from ctrl_momentum.problems.composite import Composite
from ctrl_momentum.problems.quadratic import Quadratic
from ctrl_momentum.problems.spectrum import Spectrum
from ctrl_momentum.runs.run import distance

if TYPE_CHECKING:
    from ctrl_momentum.noise.second_moments import NoiseModel

_NO_MARGINS = Margins(math.nan, math.nan, math.nan, math.nan, (math.nan, math.nan))
# A mode that dies away this many times as fast as the slowest is gone before its ringing is seen.
_UNSEEN_SPEED = 1.5


class LentModels(Protocol):
    """The linear models that come with real runs: Adam has no preconditioner until it has stepped, and the
    mean-square model that noisy runs are set against is too dear to solve twice."""

    @property
    def frozen_model(self) -> FrozenModel | None: ...

    @property
    def noise_model(self) -> "NoiseModel | None": ...


@dataclass(frozen=True, eq=False)
class Prediction:
    """The model's figures for a case. Each is NaN where it does not apply."""

    case: Case
    lent: LentModels
    by_formulas: bool = field(default=False, kw_only=True)

    @property
    def curvature_max(self) -> float:
        return self.case.survey.spectrum.greatest

    @cached_property
    def _model_and_spectrum(self) -> tuple[Method | None, Spectrum]:
        method, survey = self.case.held, self.case.survey
        spectrum = survey.governing
        if self.case.is_comparable and not self.case.problem.quadratic and weight_decay(method):
            # Weight decay moves the point of rest, to where the curvature differs.
            return method, self.case.problem.spectrum(fixed_point(method, self.case.problem, survey.start))
        if self.case.has_own_model:
            return method, spectrum
        if frozen := self.lent.frozen_model:
            return frozen.method, frozen.spectrum
        return (method.stand_in(*survey.span) if spectrum.greatest > 0 else None), spectrum

    @property
    def model(self) -> Method | None:
        """The linear method that the predictions are for: the method itself, a stand-in for it, or None."""
        return self._model_and_spectrum[0]

    @property
    def is_frozen(self) -> bool:
        """Whether `model` is that of Adam or its kind with the preconditioner held, on preconditioned curvatures."""
        return isinstance(self.case.method, Preconditioned) and self.lent.frozen_model is not None

    @property
    def model_spectrum(self) -> Spectrum:
        """The curvatures that `model` sees."""
        return self._model_and_spectrum[1]

    @property
    def time_scope(self) -> str:
        """For a rule or a schedule that changes with time, the steps that the figures hold for."""
        step = self.case.held_step
        limits = {IN_THE_LIMIT: self.model and not self.model.period, f"as scheduled at step {step}": step is not None}
        return ", ".join(words for words, applies in limits.items() if applies)

    @property
    def scope(self) -> str:
        """What the poles, margins and step figures hold for, if that is less than the run that was asked about."""
        case = self.case
        limits = {
            "full batch": case.batch_size,
            self.time_scope: self.time_scope,
            "with the preconditioner frozen": self.is_frozen,
            "at the minimiser": not case.problem.quadratic and case.survey.has_minimizer,
            "at the start": not case.survey.has_minimizer,
            "least curvature not known": not case.survey.spectrum.settled,
        }
        return ", ".join(words for words, applies in limits.items() if applies)

    @cached_property
    def _slowest_mode(self) -> tuple[float, float, str]:
        if self.model is None:
            return math.nan, math.nan, ""
        return slowest_known_mode(self.model, self.model_spectrum, self.case.delay)

    @property
    def slowest(self) -> tuple[float, float]:
        """The full-batch local rate, and the curvature that sets it."""
        return self._slowest_mode[:2]

    @property
    def full_batch_rate(self) -> float:
        return self._slowest_mode[0]

    @property
    def slowest_curvature(self) -> float:
        return self._slowest_mode[1]

    @cached_property
    def slowest_curved(self) -> tuple[float, float]:
        """As `slowest`, without the flat directions. Only weight decay moves those, and the loss does not feel them."""
        if self.model is None or self.slowest_curvature or not len(self.model_spectrum.curvatures):
            return self.slowest
        return slowest_known_mode(self.model, replace(self.model_spectrum, flat=0), self.case.delay)[:2]

    @property
    def doubt(self) -> str:
        """Why the rate is not known although there is a model, or ""."""
        return self._slowest_mode[2]

    @property
    def rate(self) -> float:
        """The local rate; with mini-batches, in mean square."""
        if self.case.coupling:
            return self._coupled_rate
        return self.lent.noise_model.rate if self.lent.noise_model else self.full_batch_rate

    @cached_property
    def _coupled_rate(self) -> float:
        case, problem = self.case, cast(Composite, self.case.problem)
        return coupled_rate(case.held, problem, problem.minimizer_from(case.survey.start), case.delay)

    @cached_property
    def attainable_rate(self) -> float:
        """The local rate of the fastest safe heavy ball."""
        case = self.case
        if not case.survey.spectrum.is_real:
            return math.nan
        if case.source.random:
            return safe_candidates(case.survey, case.delay, case.batch_size, noise=case.source.noise)[0].rate
        return _attainable_between(*case.survey.span, case.delay)

    @property
    def stable(self) -> bool | None:
        """Whether the linear model is stable, in mean square if there are mini-batches; None if that is not known."""
        if self.model is None or self.doubt:
            return None
        return bool(self.lent.noise_model.stable if self.lent.noise_model else self.full_batch_rate < 1)

    @property
    def floor(self) -> float:
        """The steady mean squared distance that noise leaves."""
        return self.lent.noise_model.floor if self.lent.noise_model and self.case.ends_as_held else math.nan

    @property
    def loss_floor(self) -> float:
        return self.lent.noise_model.loss_floor if self.lent.noise_model else math.nan

    @property
    def floor_share(self) -> float:
        """The floor on the loss, as a share of what there is to gain from the start."""
        model = self.lent.noise_model
        return floor_share(model, self.case.survey.start) if model and self.case.ends_as_held else math.nan

    def loop(self, curvature: float) -> FeedbackLoop | None:
        """The model's loop at one curvature, if there is a model."""
        if self.model is None:
            return None
        loop = feedback_loop(self.model, curvature, self.case.delay)
        return loop.formulas if self.by_formulas else loop

    @cached_property
    def slowest_loop(self) -> FeedbackLoop | None:
        return None if self.doubt else self.loop(self.slowest_curvature)

    @cached_property
    def stiffest_loop(self) -> FeedbackLoop | None:
        spectrum = self.model_spectrum
        return self.loop(spectrum.greatest if spectrum.is_real else spectrum.samples()[-1])

    @cached_property
    def ringing(self) -> FeedbackLoop | None:
        """The loop whose oscillation a user would see and could cure, if there is one.

        The stiffest mode of a fast heavy ball always rings. That counts only once the momentum is so high that
        the slowest mode oscillates too. With no momentum, it counts once its zig-zag is as slow as any mode.
        """
        slow = self.slowest_loop
        if slow is None or slow.rings:
            return slow
        stiff = self.stiffest_loop
        if stiff and stiff.rule.order == 1 and stiff.rings and math.isclose(stiff.rate, slow.rate):
            return stiff
        is_seen = stiff and slow.period < math.inf and stiff.rings and stiff.rate > slow.rate**_UNSEEN_SPEED
        return stiff if is_seen else None

    @property
    def period(self) -> float:
        """The steps in one oscillation of the ringing mode; infinite if none rings."""
        return self.ringing.period if self.ringing else math.inf

    @cached_property
    def weakest(self) -> WeakestLoops | None:
        """The loops that govern the margins."""
        loop = self.loop(1.0)
        return weakest_loops(loop, self.model_spectrum) if loop else None

    @cached_property
    def margins(self) -> Margins:
        """The least margins over all curvatures, with the full batch."""
        return self.weakest.margins if self.weakest else _NO_MARGINS

    @property
    def gain_margin(self) -> float:
        return self.margins.gain

    def _step_limit(self, spectrum: Spectrum) -> float:
        if self.model is None or not (self.model.step_name() and self.case.method.step_name()):
            return math.nan
        return stable_step_limit(self.model, spectrum, self.case.delay)

    @cached_property
    def max_step_at_minimizer(self) -> float:
        """The largest stable step at the minimiser, with the full batch."""
        return self._step_limit(self.model_spectrum) if self.case.survey.has_minimizer else math.nan

    @cached_property
    def max_step_at_start(self) -> float:
        """The same for the positive curvature at the start. Negative curvature there only speeds the run away."""
        if self.case.problem.quadratic:
            return self.max_step_at_minimizer
        if isinstance(self.case.method, Preconditioned):
            return math.nan
        spectrum = self.case.survey.at_start
        return self._step_limit(spectrum.positive()) if spectrum.greatest > 0 else math.inf

    @cached_property
    def max_step_size(self) -> float:
        """The least of the limits at the start, at the minimiser, and in mean square for the batch size."""
        case = self.case
        limit = float(np.fmin(self.max_step_at_start, self.max_step_at_minimizer))
        if case.has_batch_model and limit > 0:
            return min(limit, batch_limit(case.survey, case.held, case.delay, case.batch_size, case.source.replace))
        return limit

    @property
    def headroom(self) -> float:
        """The factor by which the step could grow before it reaches `max_step_size`; or else the gain margin."""
        step = self.case.step_size
        if self.case.has_own_model and step is not None and self.max_step_size > 0:
            return self.max_step_size / step
        return self.gain_margin

    @cached_property
    def certificate(self) -> Certificate | None:
        """The worst case on all convex functions within this problem's range of curvature, if that is quick to find."""
        curvatures = self.case.certifiable_range
        return certify(self.case.method, *curvatures, self.case.delay) if curvatures else None

    @cached_property
    def fixed_point_shift(self) -> float:
        """How far weight decay moves the point where the method comes to rest."""
        method, problem, start = self.case.held, self.case.problem, self.case.survey.start
        if not self.case.is_comparable:
            return math.nan
        if not weight_decay(method):
            return 0.0
        return float(distance(fixed_point(method, problem, start) - problem.minimizer_from(start)))


@functools.lru_cache(64)
def _attainable_between(m: float, L: float, delay: int) -> float:
    return safe_candidates(CurvatureSurvey(Quadratic([m, L])), delay)[0].rate
