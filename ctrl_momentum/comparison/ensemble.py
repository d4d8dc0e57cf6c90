"""Many noisy runs beside the mean-square model."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.comparison.observed import is_conclusive
from ctrl_momentum.comparison.single_run import observe_run, rates_agree
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.schedules import rules_in_force
from ctrl_momentum.noise.second_moments import NoiseModel
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.driver import run_rule
from ctrl_momentum.runs.source import DelayLine, GradientSource

_WINDOWS = 4
# Standard errors within which every window falls 99.9 % of the time.
_SIGMAS = 3.7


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
    stored = ("predicted", "actual", "standard_error")

    @property
    def method(self) -> Method:
        return self.model.method

    @property
    def predicted_rate(self) -> float:
        """The mean-square rate, as a factor on distance."""
        return self.model.rate

    @property
    def predicted_floor(self) -> float:
        return self.model.floor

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
        """Whether the rates agree, and the prediction lies within the error bars in every quarter."""
        return self._curves_agree and rates_agree(self.predicted_rate, self.observed_rate, self.uncertainty)

    @property
    def reason(self) -> str:
        """Why the two agree or do not, in words."""
        if self.agrees:
            settled = not self.model.stable or self._windows[0][-1] < 1.1 * self.predicted_floor
            return "The runs follow the model within their error bars." + (
                "" if settled else " They have not reached the floor yet."
            )
        if self._curves_agree:
            rates = f"{self.observed_rate:.6g} ± {self.uncertainty:.2g} against the predicted {self.predicted_rate:.6g}"
            if is_conclusive(self.predicted_rate, self.uncertainty):
                return f"The distances agree, but the rates disagree: the runs show {rates}. Run more steps."
            return f"The distances agree, but the runs say too little of the rate: {rates}. Run more steps."
        if not self.quadratic:
            return "The runs leave the error bars: the model holds only near the minimiser, and they spread further."
        if not self.model.stable:
            return "The mean square grows without bound through rare bad stretches, which few runs meet."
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
        round_off = 1e-9 * predicted + 1e-26 * (self.predicted[0] + self.model.point @ self.model.point)
        with np.errstate(all="ignore"):
            return bool((np.abs(predicted - actual) <= _SIGMAS * errors + round_off).all())


def compare_ensemble(model: NoiseModel, source: GradientSource, x0: Array, steps: int, runs: int) -> EnsembleComparison:
    """Run the rule itself `runs` times, as the rows of one state."""
    method = model.method
    state, gradient = method.start(np.tile(x0, (runs, 1))), source.open(len(x0), runs)
    mean, error, sums = np.empty(steps + 1), np.empty(steps + 1), np.zeros((_WINDOWS, runs))
    windows = np.array_split(np.arange(steps + 1), _WINDOWS)
    rules = rules_in_force(method)
    with np.errstate(all="ignore"):
        for total, window in zip(sums, windows, strict=True):
            for k in window:
                squares = (model.project(state[0] - model.point) ** 2).sum(axis=1)
                mean[k], error[k] = squares.mean(), squares.std(ddof=1) / math.sqrt(runs)
                total += squares / len(window)
                state = next(rules).update(state, gradient)
    if model.sampling is None:
        # Two runs with the same added noise differ by a run with none.
        quiet = run_rule(method, GradientSource(source.problem, source.delay), method.start(x0), steps)
        estimate = observe_run(quiet, model.point)
        rate = estimate.rate, estimate.uncertainty
    else:
        rate = _gap_rate(model, source, steps, runs)
    return EnsembleComparison(model, source.problem.quadratic, model.mean_square(x0, steps), mean, error, sums, *rate)


def _gap_rate(model: NoiseModel, source: GradientSource, steps: int, runs: int) -> tuple[float, float]:
    """The gap between two runs on the same batches is a run on the same rows with zero targets.

    Its mean square is carried by ever rarer runs, so at intervals the large ones are cloned and the small dropped.
    """
    problem: Any = source.problem
    gaps, axes = problem.linearised(model.point), model.project(np.eye(len(model.point)))
    rng, size = np.random.default_rng(source.seed), len(model.curvatures)
    fresh = GradientSource(gaps, batch_size=source.batch_size, replace=source.replace, seed=rng).open(len(axes), runs)
    state, line = model.method.start(rng.standard_normal((runs, size))), DelayLine(source.delay)

    def gradient(x: Array) -> Array:
        # The state is kept along the curved eigenvectors, or round-off in a flat direction would outlive it.
        return line.swap(fresh(x @ axes.T) @ axes)

    growth, stride = [], 5
    with np.errstate(all="ignore"):
        for _ in range(max(steps // stride, 40)):
            for _ in range(stride):
                before, state = state[0], model.method.update(state, gradient)
            squares = (state[0] ** 2 + before**2 + (state[0] - before) ** 2 / abs(1 - model.rate)).sum(axis=1)
            if not 0 < squares.mean() < np.inf:
                return math.nan, math.inf
            growth.append(math.log(squares.mean()) / (2 * stride))
            chosen = np.searchsorted(np.cumsum(squares) / squares.sum(), (rng.random() + np.arange(runs)) / runs)
            chosen = np.minimum(chosen, runs - 1)
            state = tuple(part[chosen] / np.sqrt(squares[chosen, None]) for part in state)
            line.keep(chosen, 1 / np.sqrt(squares[chosen, None]))
    blocks = [part.mean() for part in np.array_split(growth[len(growth) // 3 :], 10)]
    rate = math.exp(np.mean(blocks))
    return rate, rate * _SIGMAS * float(np.std(blocks, ddof=1)) / math.sqrt(len(blocks))
