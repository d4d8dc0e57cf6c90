"""One deterministic run beside the linear model's prediction of it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.onset import Onset
from ctrl_momentum.comparison.rows import Row
from ctrl_momentum.comparison.side_by_side import (
    SideBySide,
    governing_loops,
    measured_beside,
    measured_late,
    predicted_rate,
)
from ctrl_momentum.experiments.observed import UNKNOWN, RateEstimate, is_conclusive, observe, slowest
from ctrl_momentum.linear.active_set import why_coupled
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.linear.measures import FORMULAS
from ctrl_momentum.linear.prediction import predict, steps_in_turn
from ctrl_momentum.linear.rest_point import weight_decay
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.schedules import plan, scheduled_names
from ctrl_momentum.methods.visible import ON_CIRCLE
from ctrl_momentum.problems.base import Problem
from ctrl_momentum.problems.spectrum import EPSILON, Spectrum
from ctrl_momentum.results import Result, readable, result
from ctrl_momentum.runs.run import Run, distance

if TYPE_CHECKING:
    import pandas as pd

# The loss is looked at on this many of a run's late iterates.
_LATE_LOOKS = 24
# A path agrees if it is off by under this share of the distance that is left, as a rate must match to 1 % of 1 − ρ.
_PATH_SHARE = 0.01
# A path that begins past this share of the run, or at round-off, has shown nothing.
_LATEST_ONSET = 0.9
# Round-off gathers over a run, to at most this many roundings of its largest iterate.
_GATHERED_ROUND_OFF = 1e5
# The coarser look at a growing run takes this share of its distance for round-off.
_BEND = 1e-5
_TOO_LITTLE = "The run says too little to judge"


class _Finding(NamedTuple):
    """What is made of a run, in words. It is not `decided` where there is nothing to judge by."""

    words: str
    decided: bool = True


def rates_agree(predicted: float, observed: float, uncertainty: float = 0.0) -> bool:
    """Whether 1 − ρ matches to 1 %, or to the uncertainty. That must itself be under a tenth of 1 − ρ."""
    tolerance = max(0.01 * abs(1 - predicted), uncertainty)
    return is_conclusive(predicted, uncertainty) and abs(predicted - observed) <= tolerance


def follows_path(run: Run, predicted: Array, errors: Array, first: int = 0) -> bool:
    """Whether a run that moves, at these distances from its rest point, keeps to the path from its `first` iterate."""
    # An oscillation passes through zero, so the distance that is left is the greatest of those to come.
    left = np.maximum.accumulate(errors[::-1])[::-1]
    round_off = _GATHERED_ROUND_OFF * run.problem.round_off * np.maximum.accumulate(distance(run.x))
    if first and (_PATH_SHARE * left[first] <= round_off[first] or first > _LATEST_ONSET * len(errors)):
        return False
    return bool(errors.any() and (distance(predicted - run.x) <= _PATH_SHARE * left + round_off)[first:].all())


def observe_run(run: Run, point: Array, first: int = 0) -> RateEstimate:
    """The run's rate, looked for along each of a few eigenvectors of the Hessian at `point` if they are known."""
    # A periodic rule has poles only from one period to the next.
    period = run.method.period or 1
    rows = slice(max(_last_change(run), first * (first < _LATEST_ONSET * run.steps)), None, period)
    x = (run.x - run.drifted)[rows]
    # A gradient in single precision leaves the iterates no more exact than that.
    sizes = np.abs(run.x[rows]).max(axis=1) * (run.problem.round_off / EPSILON)
    estimate = _observe_by_mode(run.problem, point, x, sizes)
    if estimate.rate > 1 + ON_CIRCLE and not run.problem.quadratic:
        # A bend adds the square of a growing pole, which outgrows it. A coarser look leaves that out.
        coarse = _observe_by_mode(run.problem, point, x, sizes + _BEND * distance(x - point) / EPSILON)
        estimate = coarse if coarse.conclusive and coarse.rate > 1 else estimate
    if run.problem.spectrum(point).flat and run.method.period and weight_decay(run.method):
        # The flat directions are along none of those eigenvectors, and weight decay moves them.
        estimate = slowest([estimate, observe(x, sizes)])
    if period == 1 or not estimate.rate > 0:
        return estimate
    pole = estimate.pole ** (1 / period)
    return RateEstimate(pole, estimate.uncertainty * abs(pole) / (period * estimate.rate))


def of_distance(estimate: RateEstimate, run: Run, point: Array) -> RateEstimate:
    """The estimate, unless it claims a growth that the run's distance from `point` does not show.

    It is fitted to the moves, and off a quadratic those also grow while a run gathers speed on its way in.
    """
    if run.problem.quadratic or not estimate.rate > 1 + ON_CIRCLE:
        return estimate
    errors = distance(run.x - run.drifted - point)
    earlier, later = (half.max(initial=0) for half in np.array_split(errors[len(errors) // 2 :], 2))
    # Its own pace would give the whole of this. Half allows for a swing, and for the distance that it began with.
    least_growth = len(errors) / 4 * math.log(estimate.rate) / 2
    moves_away = run.diverged or later * math.exp(-least_growth) > earlier
    return estimate if estimate.conclusive and moves_away else UNKNOWN


def _last_change(run: Run) -> int:
    """The step from which the schedule, if there is one, leaves the parameters as they are."""
    if run.source.schedule is None or not run.steps:
        return 0
    planned = plan(run.method, run.source.schedule)
    names, last = scheduled_names(run.method, run.source.schedule), planned(run.steps - 1)
    differs = (k for k in reversed(range(run.steps)) if any(getattr(planned(k), n) != getattr(last, n) for n in names))
    return next(differs, -1) + 1


def _observe_by_mode(problem: Problem, point: Array, x: Array, sizes: Array) -> RateEstimate:
    basis = problem.eigenbasis(point)
    if basis is None or not len(basis[0]):
        return observe(x, sizes)
    count, coordinates = len(basis[0]), basis[1](x)
    late = np.abs(np.diff(coordinates[-8:], axis=0)).max(axis=0, initial=0)
    chosen = {0, 1 % count, count - 1, *np.argsort(late)[-4:]}
    # Coordinates of a diagonal problem never mix, so each has only its own round-off, unless it is far from 0.
    is_apart = getattr(problem, "is_diagonal", False) and np.array_equal(sizes, np.abs(x).max(axis=1))
    return slowest(observe(coordinates[:, i], None if is_apart else sizes) for i in chosen)


@result
class Comparison(Result):
    """Model against actual. `table` has every figure of both. `plot` draws both errors or, with `kind` as "poles",
    "bode" or "step", measured points on the predicted curves.

    Attributes
    ----------
    predicted_rate, observed_rate
        The local rate, from matrices and the curvature at `point`; and the rate that the iterates show, or NaN.
    point
        Where the method should come to rest: the minimiser, unless weight decay moves it.
    doubt
        Why the predicted rate is not known, where it is NaN.
    scope
        For a rule or a schedule that changes with time, the steps that the predicted rate holds for.
    onset
        With a nonsmooth term, the step from which the run holds what the minimiser does, and its state there.
    """

    run: Run
    point: Array
    spectrum: Spectrum
    predicted_rate: float
    doubt: str = ""
    scope: str = ""
    onset: Onset | None = None
    stored = ("point", "predicted_errors", "actual_errors", "side_by_side")

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        predicted = "predicted_rate", *["scope"] * bool(self.scope)
        return "method", *predicted, "observed_rate", "uncertainty", "agrees", "reason"

    @property
    def method(self) -> Method:
        return self.run.method

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each figure: predicted, measured, whether they agree, and the prediction's source.

        The experiments are made when it is first asked for.
        """
        return self.side_by_side.table

    @cached_property
    def side_by_side(self) -> SideBySide:
        """The table's rows, and the loops and experiments behind them."""
        source = self.run.source
        held = self.method if source.schedule is None else plan(self.method, source.schedule)(self.run.steps - 1)
        if not self.doubt and why_coupled(held, source.problem, self.point):
            seen = measured_late(held, source.problem, self.point, self.spectrum, source.delay)
            return SideBySide((self.rate_row(None),), None, None, seen, self.scope)
        slowest, weakest = governing_loops(held, self.spectrum, source.delay)
        beside = measured_beside(slowest, weakest, source.problem, self.point, self.spectrum) if weakest else None
        return SideBySide((self.rate_row(slowest),), slowest, weakest, beside, self.scope)

    def rate_row(self, slowest: FeedbackLoop | None) -> Row:
        """This run's rate, beside that of the slowest loop."""
        rate, source = predicted_rate(slowest) if slowest else (self.predicted_rate, FORMULAS)
        curvature = slowest.curvature if slowest else math.nan
        note = "" if self._shows(self.predicted_rate) and self.agrees else self.reason
        agrees = self.agrees if self._finding.decided else None
        return Row("rate", rate, self.observed_rate, self.uncertainty, agrees, source, curvature, self.scope, note)

    @cached_property
    def _of_moves(self) -> RateEstimate:
        return observe_run(self.run, self.point, self.onset.step if self.onset else 0)

    @cached_property
    def estimate(self) -> RateEstimate:
        """The rate that the iterates show, and its uncertainty."""
        return of_distance(self._of_moves, self.run, self.point)

    @property
    def observed_rate(self) -> float:
        return self.estimate.rate

    @property
    def uncertainty(self) -> float:
        return self.estimate.uncertainty

    @property
    def agrees(self) -> bool:
        """Whether the run is clear enough to judge, and shows the predicted rate at the predicted point.

        A run that changes with time need have no one rate, so it also agrees if it follows the predicted path. So
        does one with a nonsmooth term, which may have few steps left to show a rate once it has found the active set.
        """
        return (self._shows(self.predicted_rate) and not self._settles_elsewhere) or self._follows_path

    @property
    def _changes_with_time(self) -> bool:
        source = self.run.source
        return self.method.period is None or source.schedule is not None or source.drift is not None

    @cached_property
    def _follows_path(self) -> bool:
        is_judged_by_path = self._changes_with_time or (self.onset is not None and not self._shows(self.predicted_rate))
        if not is_judged_by_path or self._is_degenerate:
            return False
        return follows_path(self.run, self.predicted, self.actual_errors, self._onset.step)

    @property
    def _is_degenerate(self) -> bool:
        return self.onset is not None and self.onset.is_degenerate

    @property
    def _onset(self) -> Onset:
        """The step at which the model's path begins, and the run's state there. Gradients in flight are not kept."""
        source = self.run.source
        if self.onset and not source.delay:
            return self.onset
        return Onset(0, source.state_from(self.method, self.run.x[0]))

    @property
    def actual(self) -> Array:
        """The real iterates."""
        return self.run.x

    @cached_property
    def predicted(self) -> Array:
        """The linear model's iterates from the same start.

        With a nonsmooth term they begin once the run holds the coordinates that the minimiser does, and are NaN before.
        """
        source, size, (first, state, _) = self.run.source, len(self.point), self._onset
        has_term = source.problem.term is not None
        rules = steps_in_turn(self.method, source.schedule, source.state0 is not None, has_term, first)
        arriving = source.delay, None if source.drift is None else source.offset(size), source.waiting(size)
        path = predict(rules, source.problem, self.point, state, self.run.steps - first, *arriving)
        return np.vstack([np.full((first, size), np.nan), path]) if first else path

    @property
    def actual_errors(self) -> Array:
        return distance(self.actual - self.point - self.run.drifted)

    @property
    def predicted_errors(self) -> Array:
        return distance(self.predicted - self.point - self.run.drifted)

    @property
    def reason(self) -> str:
        """Why the two agree or do not, in words."""
        return self._finding.words

    @cached_property
    def _finding(self) -> _Finding:
        if self._follows_path:
            onset = f" from step {self._onset.step}, when it has found the active set" * bool(self._onset.step)
            return _Finding(f"The run follows the predicted path, step by step{onset}.")
        run, predicted = self.run, self.predicted_rate
        if self.agrees:
            moved = " Weight decay moves the fixed point off the minimiser." if weight_decay(self.method) else ""
            return _Finding(f"The run shows the predicted rate, {readable(predicted)}.{moved}")
        if self._is_degenerate:
            return _Finding(
                f"A coordinate is only just held by {run.problem.term} at the minimiser. The model takes it as free, "
                f"and has the rate {readable(predicted)}; the run may hold it, and shows "
                f"{readable(self.observed_rate)}."
            )
        if self._changes_with_time:
            cause = "" if run.problem.quadratic else " The model holds only near the minimiser."
            return _Finding(
                f"The run leaves the predicted path and, changing with time, shows no one rate to judge by.{cause}"
            )
        if reason := self._why_not_comparable():
            return _Finding(reason, decided=False)
        if not run.problem.quadratic and (reason := self._nonlinear_reason()):
            return _Finding(reason)
        if reason := self._why_too_little():
            return _Finding(f"{_TOO_LITTLE}: {reason}", decided=False)
        return _Finding(self._why_rates_differ())

    def _why_not_comparable(self) -> str | None:
        if self.doubt:
            return f"There is no prediction to judge the run by: {self.doubt}."
        if self.run.diverged:
            return None
        if math.isnan(self._of_moves.rate):
            return f"{_TOO_LITTLE}: it is too short, or it starts at rest and never moves."
        if abs(self.predicted_rate - 1) <= (0 if self.run.problem.quadratic else ON_CIRCLE):
            return "The model has a pole on the unit circle, so it neither grows nor decays, and has no rate to match."
        return None

    def _why_too_little(self) -> str | None:
        observed = self.observed_rate
        if self.estimate.conclusive and not abs(observed - self.predicted_rate) <= self.uncertainty:
            return None
        shown = f"its rate is {readable(observed)} ± {self.uncertainty:.2g}"
        if math.isnan(observed):
            shown = "it shows no steady rate"
        return f"{shown}. {'It diverges within a few steps' if self.run.diverged else 'Run more steps'}."

    def _why_rates_differ(self) -> str:
        predicted, observed = self.predicted_rate, self.observed_rate
        if observed < predicted and self._shows(self._excited_rate()):
            return (
                f"The start does not excite the slowest mode (rate {predicted:.6g}), so the run shows the slowest "
                f"that it does excite ({observed:.6g}). Start elsewhere to see it."
            )
        if self.run.diverged and not self.run.problem.quadratic:
            return (
                f"Both diverge, but the run at {readable(observed)} and the model at {readable(predicted)}: "
                "the model holds only near the minimiser, and the run is far from it."
            )
        cause = (
            "modes lie too close together for this many steps to separate them"
            if self.run.problem.quadratic
            else "it has not yet come near enough to the minimiser for the linear model to hold"
        )
        return (
            f"The run and the model disagree: it shows {readable(observed)} against the predicted "
            f"{readable(predicted)}, as {cause}. Run more steps."
        )

    def _nonlinear_reason(self) -> str | None:
        run, predicted = self.run, self.predicted_rate
        local = "The model holds only near the minimiser"
        if predicted >= 1:
            return None if run.diverged else f"{local}. The run is driven off it, to where the curvature differs."
        if run.diverged:
            return f"{local}, where it is stable. The run diverges first, because the curvature on its way differs."
        if self._settles_elsewhere:
            return f"{local}, but the run settles at another stationary point, {self.actual_errors[-1]:.3g} away."
        if never_settles(run, predicted):
            return f"{local}, where it is stable. The run never gets there: it keeps circling where curvature differs."
        return None

    def _shows(self, rate: float) -> bool:
        return self.estimate.conclusive and rates_agree(rate, self.observed_rate, self.uncertainty)

    @cached_property
    def _settles_elsewhere(self) -> bool:
        rate = self._of_moves.rate
        if self.run.problem.quadratic or self.run.diverged or self.run.steps < 4 or rate >= 1 - 1e-9:
            return False
        errors = self.actual_errors
        stride = distance(np.diff(self.actual[-max(self.run.steps // 10, 3) :], axis=0)).max()
        left = 1e3 * stride / (1 - np.nan_to_num(rate))
        near = max(1e-6, 1000 * self.run.problem.round_off) * max(errors.max(), np.abs(self.point).max())
        return bool(errors[-1] > max(left, near))

    def _excited_rate(self) -> float:
        basis = self.run.problem.eigenbasis(self.point)
        if basis is None:
            return math.nan
        offsets = np.abs(basis[1](self.run.x[0] - self.point))
        excited = basis[0][offsets > 1e-9 * offsets.max(initial=0)]
        return local_rate(self.method, excited, self.run.source.delay) if len(excited) else math.nan


def never_settles(run: Run, rate: float) -> bool:
    """Whether the run still moves to and fro as much as it did, long after `rate` says that it should have calmed."""
    quarter = run.steps // 4
    if quarter < 8 or min(rate, 1) ** (2 * quarter) > 0.01:
        return False
    strides = distance(np.diff(run.x, axis=0))
    late = strides[-quarter:]
    round_off = max(1e-9, 1000 * run.problem.round_off) * np.abs(run.x).max()
    visible = late.max() > max(0.5 * strides[quarter : 2 * quarter].max(), round_off)
    return bool(visible and distance(run.x[-1] - run.x[-quarter - 1]) < 0.5 * late.sum())


def swings_above_start(run: Run) -> bool:
    """Whether the loss goes up and down in the run's last quarter, to above where it began.

    Added noise would do that to any run that starts near its minimiser, so such a run is not judged.
    """
    if run.source.noise or not run.problem.has_value or len(run.x) < 2 * _LATE_LOOKS or run.converged:
        return False
    # An odd stride sees both sides of a swing with period 2.
    stride = max(len(run.x) // (4 * _LATE_LOOKS), 1) | 1
    x = run.x - run.drifted
    with np.errstate(all="ignore"):
        first, *late = run.problem.value(np.vstack([x[0], x[::-stride][:_LATE_LOOKS]]))
    high = np.median(late) if run.source.batch_size else max(late)
    return bool(high > first + 1e-3 * abs(first) and (np.diff(late) > 0).any())
