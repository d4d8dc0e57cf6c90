"""What is being judged, and which models hold for it. Each such question is answered here, and nowhere else."""

from dataclasses import dataclass
from functools import cached_property

from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.checks import NotLinearError
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.tracing import trace_phases
from ctrl_momentum.noise.sampling import MAX_SAMPLED_UNKNOWNS
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.regression import Regression
from ctrl_momentum.runs.source import GradientSource

# With more states than this, the delay's included, a certificate is no longer quick to find.
_MOST_CERTIFIED_STATES = 8
# Softmax's mini-batch model takes some thousands of passes of rows × unknowns² multiplications.
_MOST_SOFTMAX_WORK = 3e7


def why_no_model(method: Method) -> str:
    """Why the method has no linear model of its own, or "" if it has."""
    try:
        trace_phases(method)
    except NotLinearError as error:
        return str(error)
    return ""


def has_single_loop(model: Method) -> bool:
    """Whether a linear method is the same feedback loop at every step."""
    return model.period == 1


def can_solve_batch_model(survey: CurvatureSurvey) -> bool:
    """Whether the exact mean-square model of mini-batches can be solved in seconds on this problem."""
    problem, unknowns = survey.problem, len(survey.start)
    if isinstance(problem, Regression) and problem.outputs > 1 and problem.samples * unknowns**2 > _MOST_SOFTMAX_WORK:
        return False
    return unknowns <= MAX_SAMPLED_UNKNOWNS


@dataclass(frozen=True, eq=False)
class Case:
    """One method on one problem, with the delay, noise and batches of its gradients."""

    method: Method
    survey: CurvatureSurvey
    source: GradientSource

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
    def step_size(self) -> float | None:
        name = self.method.step_name()
        return getattr(self.method, name) if name else None

    @cached_property
    def refusal(self) -> str:
        """Why the method has no linear model of its own, or "" if it has."""
        return why_no_model(self.method)

    @property
    def has_own_model(self) -> bool:
        return not self.refusal

    @property
    def is_comparable(self) -> bool:
        """Whether a run can be set against the method's own model, which takes a minimiser to linearise at."""
        return self.has_own_model and self.survey.has_minimizer

    @property
    def has_batch_model(self) -> bool:
        """Whether there are mini-batches, and a mean-square model that allows for them."""
        return bool(self.batch_size) and self._has_own_loop and can_solve_batch_model(self.survey)

    @property
    def batches_unmodelled(self) -> bool:
        """Whether there are mini-batches that the linear model of this rule leaves out."""
        return bool(self.batch_size) and self.has_own_model and not self.has_batch_model

    @property
    def has_noise_model(self) -> bool:
        """Whether there is noise, added or from batches, and a mean-square model to set noisy runs against."""
        if not (self.source.random and self.is_comparable and self._has_own_loop):
            return False
        return self.survey.spectrum.complete and not self.survey.is_flat and not self.batches_unmodelled

    @property
    def certifiable_range(self) -> tuple[float, float] | None:
        """The curvatures to seek a certificate for, or None if the rule or the problem allows no quick one."""
        is_small = len(self.method.states) + self.delay <= _MOST_CERTIFIED_STATES
        return self.problem.curvature_bounds if self._has_own_loop and is_small else None

    @property
    def _has_own_loop(self) -> bool:
        return self.has_own_model and has_single_loop(self.method)
