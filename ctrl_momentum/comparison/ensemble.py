"""Many noisy runs beside the mean-square model."""

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.rows import Row
from ctrl_momentum.comparison.side_by_side import SideBySide, governing_loops, measured_beside
from ctrl_momentum.comparison.single_run import observe_run, of_distance, rates_agree
from ctrl_momentum.experiments.observed import is_conclusive
from ctrl_momentum.linear.measures import FORMULAS
from ctrl_momentum.methods.base import Method, State
from ctrl_momentum.noise.second_moments import NoiseModel
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.driver import Driver
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.source import Answers

if TYPE_CHECKING:
    import pandas as pd

_WINDOWS = 4
# Standard errors within which every window falls 99.9 % of the time.
_SIGMAS = 3.7
# Steps between two rounds of cloning, and the least rounds that give a rate its error bar.
_STRIDE, _LEAST_ROUNDS = 5, 40
# Runs have reached their floor when the model puts their last quarter within this factor of it.
_NEAR_FLOOR = 1.1


@result
class EnsembleComparison(Result):
    """The mean squared distance of many real runs, against the exact second moments.

    Attributes
    ----------
    predicted, actual, standard_error
        The mean squared distance at each step, and the standard error of the actual one.
    window_means
        Each run's (a column) mean squared distance over each quarter of the steps (a row).
    observed_rate, uncertainty
        How fast the root-mean-square gap closes between real runs that see the same noise and batches.
    """

    model: NoiseModel
    quadratic: bool
    predicted: Array
    actual: Array
    standard_error: Array
    window_means: Array
    observed_rate: float
    uncertainty: float
    shown = (
        *("method", "predicted_rate", "observed_rate", "uncertainty"),
        *("predicted_floor", "observed_floor", "floor_error", "agrees", "reason"),
    )
    stored = ("predicted", "actual", "standard_error", "side_by_side")

    @property
    def method(self) -> Method:
        return self.model.method

    @property
    def table(self) -> "pd.DataFrame":
        """As `Comparison.table`: the mean-square rate and the floor, then the figures without noise."""
        return self.side_by_side.table

    @cached_property
    def side_by_side(self) -> SideBySide:
        source, point = self.model.source, self.model.point
        if not self.model.is_steady:
            return SideBySide(self.rows, None, None, None)
        spectrum = source.problem.spectrum(point)
        slowest, weakest = governing_loops(self.method, spectrum, source.delay)
        seen = weakest and measured_beside(slowest, weakest, source.problem, point, spectrum)
        return SideBySide(self.rows, slowest, weakest, seen or None, "full batch" if source.batch_size else "")

    @property
    def rows(self) -> tuple[Row, Row]:
        """The mean-square rate and the floor, predicted and measured."""
        batches = self.model.source.batch_size
        scope = f"in mean square, batches of {batches}" if batches else "in mean square"
        is_undecided = self._curves_allow_agreement and not (
            self.agrees or is_conclusive(self.predicted_rate, self.uncertainty)
        )
        rate = self.predicted_rate, self.observed_rate, self.uncertainty, None if is_undecided else self.agrees
        floor = self.predicted_floor, self.observed_floor, self.floor_error
        is_at_floor = self.model.is_steady and self.model.stable and self.reaches(self.predicted_floor)
        waiting = "" if is_at_floor else "The runs have not reached a floor."
        return (
            Row("rate", *rate, FORMULAS, scope=scope, note="" if self.agrees else self.reason),
            Row("floor", *floor, self._curves_agree if is_at_floor else None, FORMULAS, scope=scope, note=waiting),
        )

    def reaches(self, floor: float) -> bool:
        """Whether the model has the runs at this floor for their last quarter."""
        return bool(self._windows[0][-1] < _NEAR_FLOOR * floor < math.inf)

    @property
    def predicted_rate(self) -> float:
        """The mean-square rate, as a factor on distance; NaN where the model has only the distance at each step."""
        return self.model.rate if self.model.is_steady else math.nan

    @property
    def predicted_floor(self) -> float:
        return self.model.floor if self.model.is_steady else math.nan

    @property
    def observed_floor(self) -> float:
        """The mean squared distance over the last quarter of the steps."""
        return float(self._windows[1][-1])

    @property
    def floor_error(self) -> float:
        """The standard error of `observed_floor`."""
        return float(self._windows[2][-1])

    @property
    def agrees(self) -> bool:
        """Whether the prediction lies within the error bars in every quarter, and any predicted rate is shown.

        Where an exact model grows without bound, rare runs carry the mean square, so the rate alone decides.
        """
        if not self.model.is_steady:
            return self._curves_agree
        return self._curves_allow_agreement and rates_agree(self.predicted_rate, self.observed_rate, self.uncertainty)

    @property
    def _curves_allow_agreement(self) -> bool:
        return self._curves_agree or (self.quadratic and self.model.is_steady and not self.model.stable)

    @property
    def reason(self) -> str:
        """Why the two agree or do not, in words."""
        if self.agrees and not self.model.is_steady:
            return "The runs follow the model within their error bars, step by step. No rate or floor is predicted."
        if self.agrees and not self._curves_agree:
            return (
                "The runs grow at the predicted rate. Rare ones carry the mean square, so these few fall short of it."
            )
        if self.agrees:
            settled = not self.model.stable or self.reaches(self.predicted_floor)
            return "The runs follow the model within their error bars." + (
                "" if settled else " They have not reached the floor yet."
            )
        rates = f"{self.observed_rate:.6g} ± {self.uncertainty:.2g} against the predicted {self.predicted_rate:.6g}"
        if self._curves_agree:
            if is_conclusive(self.predicted_rate, self.uncertainty):
                return f"The distances agree, but the rates disagree: the runs show {rates}. Run more steps."
            return f"The distances agree, but the runs say too little of the rate: {rates}. Run more steps."
        if not self.quadratic:
            return "The runs leave the error bars: the model holds only near the minimiser, and they spread further."
        if self.model.is_steady and not self.model.stable:
            return f"The mean square grows without bound through rare bad stretches, and the runs show {rates}."
        return "The runs leave the error bars. Near the step limit, rare large runs carry the mean square."

    @cached_property
    def _windows(self) -> tuple[Array, Array, Array]:
        with np.errstate(all="ignore"):
            predicted = np.array([part.mean() for part in np.array_split(self.predicted, _WINDOWS)])
            errors = self.window_means.std(axis=1, ddof=1) / math.sqrt(self.window_means.shape[1])
            return predicted, self.window_means.mean(axis=1), errors

    @property
    def _curves_agree(self) -> bool:
        predicted, actual, errors = self._windows
        # An iterate is off by some hundred roundings of its size, and a squared distance by what that adds to it.
        blur = 1e-13 * math.sqrt(self.predicted[0] + self.model.point @ self.model.point)
        with np.errstate(all="ignore"):
            round_off = 1e-9 * predicted + blur * (blur + 2 * np.sqrt(np.abs(predicted)))
            return bool((np.abs(predicted - actual) <= _SIGMAS * errors + round_off).all())


def compare_ensemble(model: NoiseModel, x0: Array, steps: int, runs: int) -> EnsembleComparison:
    """Run the rule itself `runs` times, as the rows of one state."""
    method, source = model.method, model.source
    mean, error, window_means = np.empty(steps + 1), np.empty(steps + 1), np.zeros((_WINDOWS, runs))
    lengths = [len(window) for window in np.array_split(mean, _WINDOWS)]
    window_of = np.repeat(np.arange(_WINDOWS), lengths)
    offset = None if source.drift is None else source.offset(len(x0))

    def note_distances(k: int, state: State) -> None:
        point = model.point if offset is None else model.point + offset(k)
        squares = (model.project(state[0] - point) ** 2).sum(axis=1)
        mean[k], error[k] = squares.mean(), squares.std(ddof=1) / math.sqrt(runs)
        window_means[window_of[k]] += squares / lengths[window_of[k]]

    first = source.state_from(method, x0)
    driver = Driver(method, Answers(source, len(x0), runs), tuple(np.tile(part, (runs, 1)) for part in first))
    note_distances(0, driver.state)
    driver.run(steps, note_distances)
    if not model.is_steady:
        rate = math.nan, math.inf
    elif model.sampling is None:
        # Two runs with the same added noise differ by a run with none.
        gap = run_rule(method, source.without_noise(), first, steps)
        estimate = of_distance(observe_run(gap, model.point), gap, model.point)
        rate = estimate.rate, estimate.uncertainty
    else:
        rate = _gap_rate(model, steps, runs)
    predicted = model.mean_square(x0, steps)
    return EnsembleComparison(model, source.problem.quadratic, predicted, mean, error, window_means, *rate)


def _gap_rate(model: NoiseModel, steps: int, runs: int) -> tuple[float, float]:
    """The gap between two runs on the same batches is a run on the same rows with zero targets.

    Its mean square is carried by ever rarer runs, so at intervals the large ones are cloned and the small dropped.
    """
    source, axes = model.source, model.project(np.eye(len(model.point)))
    problem: Any = source.problem
    rng = np.random.default_rng(source.seed)
    gaps = dataclasses.replace(source, problem=problem.linearised(model.point), noise=0.0, seed=rng, in_flight=None)
    answers = Answers(gaps, len(axes), runs)
    # Projected, so that the draw does not depend on the signs that a platform gives the eigenvectors.
    starts = rng.standard_normal((runs, len(axes))) @ axes @ axes.T
    driver = Driver(model.method, answers, model.method.start(starts))
    # Whole periods, so that the gap is always measured at the same place in one.
    stride = -(-_STRIDE // model.method.period) * model.method.period
    growth, before = list[float](), driver.state[0]

    def clone_the_large(k: int, state: State) -> bool:
        nonlocal before
        if k % stride:
            before = state[0].copy()
            return False
        squares = (state[0] ** 2 + before**2 + (state[0] - before) ** 2 / abs(1 - model.rate)).sum(axis=1)
        if not 0 < squares.mean() < np.inf:
            growth.clear()
            return True
        growth.append(math.log(squares.mean()) / (2 * stride))
        chosen = np.searchsorted(np.cumsum(squares) / squares.sum(), (rng.random() + np.arange(runs)) / runs)
        chosen = np.minimum(chosen, runs - 1)
        shrink = 1 / np.sqrt(squares[chosen, None])
        # Only the curved directions are kept, or round-off in a flat one would outlive the gap.
        driver.state = tuple(shrink * part[chosen] @ axes @ axes.T for part in state)
        answers.keep(chosen, shrink)
        return False

    driver.run(stride * max(steps // stride, _LEAST_ROUNDS), clone_the_large)
    if not growth:
        return math.nan, math.inf
    blocks = [part.mean() for part in np.array_split(growth[len(growth) // 3 :], 10)]
    rate = math.exp(np.mean(blocks))
    return rate, rate * _SIGMAS * float(np.std(blocks, ddof=1)) / math.sqrt(len(blocks))
