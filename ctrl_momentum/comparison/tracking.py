"""A moving minimiser as a reference to track."""

import math
from typing import Any

import numpy as np

from ctrl_momentum.checks import Array, finite
from ctrl_momentum.comparison.api import steps_to_show
from ctrl_momentum.linear.loop import feedback_loop
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.tracing import require_single_loop
from ctrl_momentum.problems.base import Problem, as_problem
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.recording import run_rule
from ctrl_momentum.runs.run import Run, distance
from ctrl_momentum.runs.source import GradientSource


@result
class Tracking(Result):
    """How far the iterate trails a minimiser that moves at constant velocity.

    `system_type` counts the integrators: with none the lag grows for ever, with one it is constant, and with
    two or more the query point has none. The lags are vectors, minimiser − iterate.
    """

    run: Run
    system_type: int
    predicted_lag: Array
    actual_lag: Array
    shown = ("system_type", "predicted_error", "actual_error", "agrees")
    stored = ("predicted_lag", "actual_lag")

    @property
    def predicted_error(self) -> float:
        """The steady distance; infinite with no integrator or an unstable loop."""
        return float(distance(self.predicted_lag)) if np.isfinite(self.predicted_lag).all() else math.inf

    @property
    def actual_error(self) -> float:
        """The distance at the end of the run."""
        return float(distance(self.actual_lag))

    @property
    def agrees(self) -> bool:
        """Whether the lags match to 1 % or, where none is predicted to be steady, the error keeps growing."""
        errors = self.run.errors
        if self.predicted_error == math.inf:
            return self.run.diverged or bool(errors[-1] > 1.5 * errors[len(errors) // 2])
        tolerance = 0.01 * self.predicted_error + 1e-6 * errors.max()
        return bool(distance(self.predicted_lag - self.actual_lag) <= tolerance)


def track(
    method: Method, problem: Problem, velocity: Any, x0: Any = None, steps: int | None = None, delay: int = 0
) -> Tracking:
    """The steady error to a ramp, predicted and actual. The run starts at the minimiser unless `x0` is given.

    Examples
    --------
    >>> found = cm.track(cm.HeavyBall(0.1, 0.9), cm.Quadratic([2.0]), velocity=0.01)
    >>> found.system_type, round(found.predicted_error, 8), round(found.actual_error, 8)
    (1, 0.005, 0.005)
    """
    require_single_loop(single(method), "the lag behind a ramp")
    loop = feedback_loop(method, delay=delay)
    start = as_problem(problem).minimizer.copy() if x0 is None else problem.point(x0)
    point = problem.minimizer_from(start)
    source = GradientSource(problem, delay=delay, drift=finite("velocity", velocity))
    velocity = np.broadcast_to(source.offset(len(start))(1), start.shape)
    rate = local_rate(method, problem.spectrum(point), delay)
    lag = np.full(len(start), math.inf)
    if loop.integrators and rate < 1:
        # Minus the closed loop's slope at z = 1, which a delay does not change.
        a, n, output = (np.polyval(np.polyder(p), 1) for p in loop.coefficients)
        _, n_sum, output_sum = loop.coefficients.sum(axis=1)
        inertia = a / n_sum if loop.integrators == 1 else 0.0
        lag = inertia * problem.newton_step(point, velocity) + (n / n_sum - output / output_sum) * velocity
    steps = steps_to_show(rate, problem, len(start), decades=10) if steps is None else steps
    run = run_rule(method, source, method.start(start), steps)
    return Tracking(run, loop.integrators, lag, point + run.steps * velocity - run.final)
