"""The one result that users hold: a front over a case's prediction, measurement, verdict and words."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from ctrl_momentum.advice.case import Case
from ctrl_momentum.advice.measurement import Measurement
from ctrl_momentum.advice.pairing import side_by_side_of
from ctrl_momentum.advice.prediction import Prediction
from ctrl_momentum.advice.survey import CurvatureSurvey
from ctrl_momentum.advice.verdict import Verdict
from ctrl_momentum.advice.wording import Words
from ctrl_momentum.comparison.side_by_side import SideBySide
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.methods.base import Method
from ctrl_momentum.problems.regression import LeastSquares
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.source import GradientSource

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
# On a quadratic the model is exact, so its verdict needs no more than a token run.
_TOKEN_STEPS = 4


def _from(part: str, member: cached_property[T] | Callable[[Any], T]) -> cached_property[T]:
    """A property that gives `member` of one of the assessment's parts, with that member's type and docstring."""
    # To mypy, a plain property looked up on its class is the function itself.
    getter = member.func if isinstance(member, cached_property) else cast(property, member).fget
    assert getter is not None
    name = getter.__name__

    def read(assessment: "Assessment") -> T:
        # By name, since a network's parts are subclasses.
        return getattr(getattr(assessment, part), name)

    read.__doc__ = member.__doc__
    return cached_property(read)


@result
class Assessment(Result):
    """The figures behind a report. Each is computed when first asked for, and is NaN where it does not apply.

    Rates and margins are local: they hold at the minimiser, or at the start if there is none.
    """

    method: Method
    terrain: CurvatureSurvey
    source: GradientSource
    steps: int | None
    by_formulas: bool = dataclasses.field(default=False, kw_only=True)
    shown = (
        *("method", "problem", "loss", "verdict", "stable"),
        *("predicted_rate", "observed_rate", "certified_rate", "agrees"),
        *("gain_margin", "phase_margin", "delay_margin", "curvature_min", "curvature_max", "max_step_size"),
    )
    stored = (
        *("explanation", "notes", "outcome", "model", "delay", "batch_size", "noise", "period", "flat_directions"),
        *("negative_directions", "curvature_uncertainty", "max_step_at_start", "max_step_at_minimizer"),
        *("predicted_floor", "observed_floor", "fixed_point_shift", "scope", "side_by_side"),
    )

    @property
    def formulas(self) -> Self:
        """The same assessment without python-control's figures, for a display that must be quick."""
        return dataclasses.replace(self, by_formulas=True)

    @cached_property
    def case(self) -> Case:
        """What is judged, and which models hold for it."""
        return Case(self.method, self.terrain, self.source, steps=self.steps)

    @cached_property
    def prediction(self) -> Prediction:
        """What the linear model says."""
        return Prediction(self.case, lent=self.measurement, by_formulas=self.by_formulas)

    @cached_property
    def measurement(self) -> Measurement:
        """What real runs show."""
        return Measurement(self.case, self.steps)

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict(self.prediction, self.measurement)

    @cached_property
    def _words(self) -> Words:
        if not (isinstance(self.problem, LeastSquares) and self.case.has_own_model and self.source.schedule is None):
            return Words(self._verdict)
        # The frameworks' squared error is twice the textbooks', which can change the verdict on a step.
        problem = self.problem.other_convention()
        survey, source = CurvatureSurvey(problem, self.terrain.start), dataclasses.replace(self.source, problem=problem)
        return Words(self._verdict, Assessment(self.method, survey, source, _TOKEN_STEPS).formulas._verdict)

    problem = _from("case", Case.problem)
    loss = _from("case", Case.loss)
    delay = _from("case", Case.delay)
    batch_size = _from("case", Case.batch_size)
    refusal = _from("case", Case.refusal)

    model = _from("prediction", Prediction.model)
    scope = _from("prediction", Prediction.scope)
    model_spectrum = _from("prediction", Prediction.model_spectrum)
    curvature_max = _from("prediction", Prediction.curvature_max)
    slowest = _from("prediction", Prediction.slowest)
    predicted_rate = _from("prediction", Prediction.rate)
    predicted_floor = _from("prediction", Prediction.floor)
    locally_stable = _from("prediction", Prediction.stable)
    ringing = _from("prediction", Prediction.ringing)
    period = _from("prediction", Prediction.period)
    margins = _from("prediction", Prediction.margins)
    gain_margin = _from("prediction", Prediction.gain_margin)
    max_step_at_minimizer = _from("prediction", Prediction.max_step_at_minimizer)
    max_step_at_start = _from("prediction", Prediction.max_step_at_start)
    max_step_size = _from("prediction", Prediction.max_step_size)
    certificate = _from("prediction", Prediction.certificate)
    fixed_point_shift = _from("prediction", Prediction.fixed_point_shift)

    comparison = _from("measurement", Measurement.comparison)
    ensemble = _from("measurement", Measurement.ensemble)
    run = _from("measurement", Measurement.run)
    observed_rate = _from("measurement", Measurement.rate)
    observed_floor = _from("measurement", Measurement.floor)

    agrees = _from("_verdict", Verdict.agrees)
    outcome = _from("_verdict", Verdict.outcome)
    stable = _from("_verdict", Verdict.stable)
    verdict = _from("_verdict", Verdict.name)

    headline = _from("_words", Words.headline)
    explanation = _from("_words", Words.explanation)

    @cached_property
    def side_by_side(self) -> SideBySide:
        """Each predicted figure beside the measured one. The experiments are made when its rows are asked for."""
        return side_by_side_of(self.prediction, self.measurement)

    @property
    def table(self) -> "pd.DataFrame":
        """Those rows as a table, like `Comparison.table`."""
        return self.side_by_side.table

    def loop(self, curvature: float) -> FeedbackLoop | None:
        """The model's loop at one curvature, if there is a model."""
        return self.prediction.loop(curvature)

    @property
    def phase_margin(self) -> float:
        return self.margins.phase

    @property
    def delay_margin(self) -> float:
        return self.margins.delay

    @property
    def certified_rate(self) -> float | None:
        return self.certificate.rate if self.certificate else None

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
    def curvature_uncertainty(self) -> tuple[float, float]:
        return self.terrain.spectrum.uncertainty

    @property
    def flat_directions(self) -> int:
        return self.terrain.spectrum.flat

    @property
    def negative_directions(self) -> int:
        return self.terrain.spectrum.negative
