"""What is being judged, and which models hold for it. Each such question is answered here, and nowhere else."""

from dataclasses import dataclass, field
from functools import cached_property

from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.certificates.api import is_quick_to_certify
from ctrl_momentum.checks import NotLinearError
from ctrl_momentum.comparison.api import scheduled_steps
from ctrl_momentum.linear.active_set import why_coupled
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.matrices import closed_size
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.linear.spectral import slowest_mode
from ctrl_momentum.methods.base import Method, required_step_name
from ctrl_momentum.methods.schedules import peak_step, plan
from ctrl_momentum.methods.tracing import trace_saturated
from ctrl_momentum.methods.visible import ON_CIRCLE, visible_phases
from ctrl_momentum.noise.sampling import MAX_SAMPLED_UNKNOWNS
from ctrl_momentum.noise.second_moments import MAX_MODES, has_batch_gains, noise_model
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.regression import Regression
from ctrl_momentum.runs.source import GradientSource

# Softmax's mini-batch model takes some thousands of passes of rows × unknowns² multiplications.
_MOST_SOFTMAX_WORK = 3e7


def why_no_model(method: Method, delay: int = 0) -> str:
    """Why the method has no linear model of its own, or "" if it has."""
    try:
        closed_size(visible_phases(method), delay)
    except NotLinearError as error:
        return str(error)
    return ""


def can_solve_batch_model(survey: CurvatureSurvey) -> bool:
    """Whether the exact mean-square model of mini-batches can be solved in seconds on this problem."""
    problem, unknowns = survey.problem, len(survey.start)
    if problem.term is not None:
        return False
    if isinstance(problem, Regression) and problem.outputs > 1 and problem.samples * unknowns**2 > _MOST_SOFTMAX_WORK:
        return False
    return unknowns <= MAX_SAMPLED_UNKNOWNS


def has_known_modes(survey: CurvatureSurvey) -> bool:
    """Whether there are orthogonal eigenvectors to model noise along, all of them known."""
    spectrum = survey.spectrum
    if survey.problem.term is not None:
        return False
    return spectrum.complete and not spectrum.is_game and not survey.is_flat and len(survey.start) <= MAX_MODES


@dataclass(frozen=True, eq=False)
class Case:
    """One method on one problem, under the conditions of its `source`, for so many `steps` if they are given."""

    method: Method
    survey: CurvatureSurvey
    source: GradientSource
    steps: int | None = field(default=None, kw_only=True)

    @property
    def problem(self) -> Problem:
        return self.source.problem

    @property
    def loss(self) -> str | None:
        """For a problem made from data, the name of the loss that every figure is for."""
        return getattr(self.problem.smooth, "loss_name", None)

    @property
    def delay(self) -> int:
        return self.source.delay

    @property
    def batch_size(self) -> int | None:
        return self.source.batch_size

    @cached_property
    def _last_step(self) -> int:
        return max((self.steps or scheduled_steps(self.method, self.source) or 0) - 1, 0)

    @cached_property
    def held_step(self) -> int | None:
        """Under a schedule, the step that the figures are for: its peak, or its last step if that is unstable."""
        if self.source.schedule is None:
            return None
        last = plan(self.method, self.source.schedule)(self._last_step)
        moves = not last.step_name() or getattr(last, required_step_name(last)) > 0
        if moves and not why_no_model(last, self.delay) and self._is_unstable(last):
            return self._last_step
        return peak_step(self.method, self.source.schedule, self._last_step + 1)

    def _is_unstable(self, method: Method) -> bool:
        if slowest_mode(method, self.survey.governing, self.delay)[0] > 1 + ON_CIRCLE:
            return True
        if not (self.survey.has_minimizer and self._can_model_batches(method) and not self.survey.is_flat):
            return False
        model = noise_model(method, self.problem, self.batch_size, delay=self.delay, replace=self.source.replace)
        return not model.stable

    @cached_property
    def held(self) -> Method:
        """The method that the figures are for: with its parameters as a schedule has them at `held_step`."""
        if self.held_step is None:
            return self.method
        return self.method.replace(**plan(self.method, self.source.schedule)(self.held_step).parameters)

    @property
    def ends_as_held(self) -> bool:
        """Whether the figures are also those of the end of the run, where they decide what becomes of it."""
        return self.held_step in (None, self._last_step)

    @property
    def changes_with_time(self) -> bool:
        return self.source.schedule is not None or self.method.period is None

    @property
    def step_size(self) -> float | None:
        name = self.method.step_name()
        return getattr(self.held, name) if name else None

    @cached_property
    def refusal(self) -> str:
        """Why the method has no linear model of its own, or "" if it has."""
        return why_no_model(self.held, self.delay) or self.coupling

    @cached_property
    def coupling(self) -> str:
        """Why a linear rule has a rate on this problem, but no loop at each curvature; or ""."""
        if self.problem.term is None or why_no_model(self.held, self.delay) or not self.survey.has_minimizer:
            return ""
        return why_coupled(self.held, self.problem, self.problem.minimizer_from(self.survey.start))

    @property
    def has_own_model(self) -> bool:
        return not self.refusal

    @property
    def is_model_exact(self) -> bool:
        """Whether the linear model holds all the way from the start, and not only near the minimiser."""
        return self.problem.quadratic and self.has_own_model and not self.batches_unmodelled

    @property
    def is_comparable(self) -> bool:
        """Whether a run can be set against the method's own model, which takes a minimiser to linearise at."""
        return self.has_own_model and self.survey.has_minimizer

    @cached_property
    def only_saturates(self) -> bool:
        """Whether the rule is linear but for a clip or a tanh, and so should come to rest as a linear one does."""
        try:
            return "sign" not in trace_saturated(self.held).kinds
        except NotLinearError:
            return False

    @property
    def has_side_by_side(self) -> bool:
        """Whether there are loops to predict or to measure. A network is judged by real training alone."""
        return True

    @cached_property
    def has_batch_model(self) -> bool:
        """Whether there are mini-batches, and a mean-square model that allows for them."""
        return self.has_own_model and self._can_model_batches(self.held)

    def _can_model_batches(self, method: Method) -> bool:
        if not (self.batch_size and can_solve_batch_model(self.survey)):
            return False
        return has_batch_gains(feedback_loop(method, delay=self.delay), len(self.survey.start))

    @property
    def batches_unmodelled(self) -> bool:
        """Whether there are mini-batches that the linear model of this rule leaves out."""
        return bool(self.batch_size) and self.has_own_model and not self.has_batch_model

    @property
    def has_noise_model(self) -> bool:
        """Whether there is noise, added or from batches, and a mean-square model to set noisy runs against."""
        is_affordable = not self.batch_size or can_solve_batch_model(self.survey)
        return self.source.random and self.is_comparable and is_affordable and has_known_modes(self.survey)

    @property
    def certifiable_range(self) -> tuple[float, float] | None:
        """The curvatures to seek a certificate for, or None if the rule or the problem allows no quick one."""
        is_fixed = self.has_own_model and self.source.schedule is None
        # Weight decay moves a run along flat directions, which the range of curvature leaves out.
        is_fixed = is_fixed and not (self.survey.spectrum.flat and weight_decay(self.method))
        return self.problem.curvature_bounds if is_fixed and is_quick_to_certify(self.method, self.delay) else None
